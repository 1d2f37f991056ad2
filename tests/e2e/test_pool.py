"""Zones that are booted ahead: what a start gets from one, and how the pool keeps itself."""

import json
import re
import time

import pytest

from support import oci
from support.node import BUILD, wait_for
from support.resources import IMAGE, MIB, domain_of, memory_left, node_status

POOL = "pool: {least: 1, most: 2}\n"
KERNEL = BUILD / "kernel/vmlinux"
NETWORK = ("--network", "default")


def pools(node):
    return json.loads(node.zonectl("pool", "-o", "json").stdout)


def await_full(node):
    """Returns the warm zones' domains."""
    def domains_if_full():
        listed = pools(node)
        if listed[0]["ready"] and all(pool["ready"] == pool["wanted"] for pool in listed):
            paused = paused_domains(node)
            return len(paused) == sum(pool["ready"] for pool in listed) and paused
    return wait_for(domains_if_full, "the pool to fill")


def paused_domains(node):
    """Not memory_left's large one. A domain that was idle also counts as blocked, until its timer fires."""
    rows = map(str.split, node.sh("xl list").stdout.decode().splitlines()[2:])
    return {int(row[1]) for row in rows if row[4].endswith("p---") and 0 < int(row[2]) <= 48}


def was_warm(node, zone):
    return node.inspect(zone)["start_phases"][0]["name"] == "claim"


def import_kernel(node, program, mark=b""):
    metadata = b"KERNEL_ARCH=x86_64\nKERNEL_VERSION=6.12.0\nKERNEL_ELASTIC=1\n"
    image = oci.kernel_image(program, oci.file("mark", mark), metadata=metadata)
    node.zonectl("image", "import", "-", input=oci.archive(image, "other-kernel:latest"))


@pytest.fixture(scope="module", autouse=True)
def pool(node, probes, lasting_zones):
    with node.configured(POOL):
        yield
        node.remove_zones()


def test_a_warm_zone_is_hidden_and_becomes_the_zone_that_was_asked_for(node, zone):
    warm = await_full(node)
    identity = node.sh("ls /var/lib/hedge/zones").stdout.decode().strip()
    assert len(warm) == 1 and node.zonectl("ps", "-aq").stdout == b""
    assert b"no such zone" in node.zonectl("rm", "-f", identity[:8], check=False).stderr
    events = node.zonectl("events", "--since", "1h", "--no-follow", "-o", "json").stdout
    assert identity.encode() not in events
    assert (node_status(node)["requested_memory_bytes"], node_status(node)["running_zones"]) == (0, 0)

    node.sh("systemctl kill --signal=KILL zoned; systemctl restart zoned")
    assert await_full(node) == warm

    name = zone(*NETWORK, "--memory", "300m", "--cpus", "2", image=IMAGE)
    assert was_warm(node, name)
    assert (node.inspect(name)["id"], {node.inspect(name)["domain"]}) == (identity, warm)
    began = int(node.sh("date +%s").stdout)
    said = node.zonectl("exec", name, "sh", "-ec", """date +%s; hostname; nproc
        ping -c1 $(ip route | awk '/default/ { print $3; exit }') >/dev/null
        load-probe touch 200""").stdout.decode().split()
    # It lay paused for longer than this leaves room for.
    assert began - 1 <= int(said[0]) <= int(node.sh("date +%s").stdout) + 1
    assert said[1:4] == [name, "2", "touched"]
    assert domain_of(node, name).allowed_memory <= 300 * MIB

    # No zone serves twice, also after a restart.
    node.sh("systemctl restart zoned")
    assert node.inspect(name)["state"] == "running" and not warm & await_full(node)
    node.zonectl("rm", "-f", name)


def test_an_empty_pool_means_a_cold_start_and_demand_enlarges_it(node, api):
    await_full(node)
    reserved = [api.call("Reserve", network={}).id for _ in range(3)]
    names = [api.call("Create", id=identity, network={}).zone.name for identity in reserved]
    assert was_warm(node, names[0]) and not was_warm(node, names[-1])
    assert pools(node)[0]["wanted"] == 2
    node.zonectl("rm", "-f", *names)


def test_the_pool_yields_its_memory(node, zone):
    await_full(node)
    with memory_left(node, 40):
        # Without a network, it cannot have a warm zone itself.
        assert not was_warm(node, zone("--memory", "48m"))
        wait_for(lambda: "the node has only" in pools(node)[0]["problem"], "the pool to say why it is empty")
        wait_for(lambda: not paused_domains(node), "the warm zones to go")
    node.remove_zones()


def test_a_pool_follows_its_kernel(node, zone):
    default = await_full(node)
    import_kernel(node, KERNEL.read_bytes(), b"first")
    node.zonectl("run", "--rm", *NETWORK, "--kernel", "other-kernel", "busybox", "true")
    first = await_full(node) - default
    assert len(first) == 1 and pools(node)[1]["kernel"] == "other-kernel"

    import_kernel(node, KERNEL.read_bytes(), b"second")
    wait_for(lambda: await_full(node) - default - first and not first & paused_domains(node),
             "its replacement")
    node.zonectl("image", "rm", "other-kernel")
    # The demand for the default kernel may lapse meanwhile.
    wait_for(lambda: paused_domains(node) <= default, "its pool to go")
    assert len(pools(node)) == 1


def kernel_that_distrusts_the_cpu():
    """As with random.trust_cpu=off, its generator counts as unseeded until it is given entropy."""
    address = int(re.search(rb"(\w+) d trust_cpu\n", oci.run("nm", KERNEL))[1], 16)
    segments = re.findall(rb"LOAD +(\w+) (\w+) \w+ (\w+)", oci.run("readelf", "-lW", KERNEL))
    program = bytearray(KERNEL.read_bytes())
    for offset, start, size in ([int(word, 16) for word in segment] for segment in segments):
        if start <= address < start + size:
            program[offset + address - start] = 0
    return bytes(program)


def test_a_warm_zone_is_seeded_at_its_claim(node, zone):
    import_kernel(node, kernel_that_distrusts_the_cpu())
    with node.configured(POOL + "zones: {kernel: other-kernel}"):
        await_full(node)
        time.sleep(2)
        began = time.monotonic()
        name = zone(*NETWORK, "--privileged")
        said = node.zonectl("exec", name, "sh", "-ec", "echo looked >/dev/kmsg; dmesg").stdout.decode()
        since_the_claim = time.monotonic() - began
        assert was_warm(node, name)
        node.zonectl("rm", "-f", name)
    node.zonectl("image", "rm", "other-kernel")
    node.configure(POOL)
    seeded, looked = (float(re.search(rf"([\d.]+)\] {line}", said)[1])
                      for line in ("random: crng init done", "looked"))
    assert 0 < looked - seeded < since_the_claim


def test_a_start_pauses_the_zone_that_is_booting_for_the_pool(node, zone):
    def is_one_held():
        """One that is being built is paused too, but only for a moment."""
        paused = paused_domains(node)
        time.sleep(2)
        return len(paused & paused_domains(node)) > pools(node)[0]["ready"]

    # It keeps a start under way.
    node.sh("mkdir -p /etc/cni/net.d /opt/cni/bin; cat >/opt/cni/bin/slow; chmod +x /opt/cni/bin/slow\n"
            """echo '{"cniVersion": "1.0.0", "name": "slow", "type": "slow"}' >/etc/cni/net.d/slow.conf""",
            input=b"#!/bin/sh\n[ $CNI_COMMAND = ADD ] || exit 0\n"
                  b"while [ -e /etc/cni/net.d/slow.conf ]; do sleep 0.5; done; exit 1\n")
    await_full(node)
    node.configure("pool: {least: 4, most: 4}\n")
    with node.spawn("run", "--rm", *NETWORK, "busybox", "true"):
        try:
            wait_for(is_one_held, "a zone that is paused, and not ready")
        finally:
            node.sh("rm /etc/cni/net.d/slow.conf /opt/cni/bin/slow")
    assert len(await_full(node)) == 4 and not pools(node)[0]["problem"]
    node.configure(POOL)


def test_a_pod_gets_a_warm_zone(node, cri):
    await_full(node)
    pod = cri.run_pod("warm")
    container = cri.start(pod, "main")
    assert was_warm(node, pod) and cri.pod_status(pod)["network"]["ip"]
    assert cri.sh(container, "hostname") == (0, "warm\n")
