"""Zones that move between two nodes while they run."""

import contextlib
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import oci, software, strikes
from support.confinement import HELPERS_USER, NO_CAPABILITIES, confinements
from support.counting import COUNTER, assert_counts_on, fetch
from support.holdings import assert_holdings, holdings, install_holdings
from support.node import wait_for
from support.pair import ADDRESSES, PORT, SHARED_DISK, SHARED_DISK_BYTES, give_certificate, temporary_pair
from support.pod_zone import Pod, refusal
from support.redis_writer import SERVER, Writer
from support.resources import IMAGE, install_probes
from support.zone_api import ZoneApi

KILL_ZONED = "systemctl kill --signal=KILL zoned"


@pytest.fixture(scope="module")
def pair(assert_no_faults):
    with temporary_pair() as made:
        made.each(lambda node: node.remove_zones())
        made.each(install_holdings)
        made.at_rest = {node: holdings(node) for node in made.nodes}
        yield made
        made.each(assert_no_faults)


@pytest.fixture(autouse=True)
def no_leaks(pair):
    yield
    pair.each(lambda node: node.sh("systemctl start zoned") and node.remove_zones())
    pair.each(lambda node: assert_holdings(node, pair.at_rest[node]))


def migrate_until(pair, source, name, step):
    """Returns the process, once it has reported that step."""
    moving = source.spawn("migrate", name, "--to", pair.other(source).name, stderr=subprocess.PIPE,
                          stdout=subprocess.DEVNULL)
    said = b""
    while step not in said:
        line = moving.stderr.readline()
        assert line, said
        said += line
    return moving


def count_running_domains(node):
    states = [line.split()[-2] for line in node.sh("xl list").stdout.splitlines()[2:]]
    return sum(not set(state) & set(b"psd") for state in states)


def settled_place(pair, name):
    """Waits until one node has the zone, awake, and the other nothing."""
    def only_place():
        pair.each(lambda node: node.sh("systemctl start zoned"))
        places = [node for node in pair.nodes if node.zone_ids()]
        assert places, "the zone is lost"
        return len(places) == 1 and not {"sleep", "migration"} & {
            key for key, value in places[0].inspect(name).items() if value} and places[0]
    return wait_for(only_place, "the zone to settle on one node")


def test_redis_moves_there_and_back_also_when_a_zoned_is_killed(pair, repeat):
    a, b = pair.nodes
    a.zonectl("image", "import", "-", input=oci.archive(software.servers(), "redis:1"))
    a.zonectl("run", "-d", "--name", "redis", "--network", "default", "redis:1", *SERVER)
    before = a.inspect("redis")
    client = Writer(a, before["addresses"][0])
    assert client.ask("DEBUG POPULATE 50 key 1048576") == "+OK"
    for number in range(50):
        assert client.ask(f"SETRANGE key:{number} {number * 20000} {number}") == ":1048576"
    values = "EVAL \"local all = '' for n = 0, 49 do " \
             "all = all .. redis.sha1hex(redis.call('get', 'key:' .. n)) " \
             "end return {ok = redis.sha1hex(all)}\" 0"
    digest = client.ask(values)

    said = a.zonectl("migrate", "redis", "--to", "b").stderr
    assert b"image " in said and b"memory: round 1" in said and not a.zone_ids()
    client.assert_goes_on()
    assert all(b.inspect("redis")[key] == before[key] for key in ("id", "addresses", "mac", "created_at"))
    assert before["addresses"][0].encode() in a.sh("ls /var/lib/cni/networks/lan").stdout

    for victim in b, a:
        with migrate_until(pair, b, "redis", b"memory: round 1") as moving:
            victim.sh(KILL_ZONED)
            assert moving.wait() != 0
        assert settled_place(pair, "redis") is b
        client.assert_goes_on()

    place = b
    for kills_source in repeat((), (True, False)):
        with migrate_until(pair, place, "redis", b"handing over") as moving:
            (place if kills_source else pair.other(place)).sh(f"{KILL_ZONED}; systemctl start zoned")
            moving.communicate()
        place = settled_place(pair, "redis")
        client.assert_goes_on()

    assert b"image " not in place.zonectl("migrate", "redis", "--to", pair.other(place).name).stderr
    client.assert_goes_on()
    assert client.ask(values) == digest and len(digest) == 41
    client.close()


@pytest.mark.parametrize("mode", ["pv", pytest.param("pvh", marks=pytest.mark.soak)])
def test_disks_logs_and_policy_follow_a_zone(pair, mode):
    a, b = pair.nodes
    # Each write goes to the disk at once, to a place of its own, and is read back from there.
    scribble = ("n=0; until [ -e /tmp/stop ]; do n=$((n + 1)); printf %4096d $n | "
                "dd of=/marks bs=4k seek=$((n * 1001)) iflag=fullblock oflag=direct conv=notrunc 2>&-; "
                "sleep 0.3; done; "
                "for i in $(seq $n); do dd if=/marks bs=4k skip=$((i * 1001)) count=1 iflag=direct 2>&- | "
                "grep -qx \" *$i\" || echo lost $i; done; echo checked $n")
    a.zonectl("run", "-d", "--name", "web", "--mode", mode, "--network", "default",
              "--deny", "192.0.2.0/24", "-p", "8080:80", "busybox", *COUNTER)
    a.zonectl("run", "-d", "--zone", "web", "--name", "writer", "busybox", "sh", "-c", scribble)
    address, = a.inspect("web")["addresses"]
    a.zonectl("migrate", "web", "--to", "B")

    b.zonectl("exec", "web/writer", "touch", "/tmp/stop")
    b.zonectl("wait", "web/writer")
    words = b.zonectl("logs", "web/writer").stdout.split()
    assert words[0] == b"checked" and int(words[1]) > 5
    assert_counts_on(b, "web")
    assert fetch(a, address).startswith(b"1\n") and address.encode() in b.sh("iptables -t nat -S").stdout
    b.zonectl("exec", "web", "nc", "-w", "1", "192.0.2.1", "9", check=False)
    assert b"deny 192.0.2.0/24" in b.zonectl("flows", "web").stdout
    b.zonectl("sleep", "web")
    a.sh("ip neighbour flush dev lan0")
    assert fetch(a, address).startswith(b"1\n")


@pytest.mark.soak
def test_a_zone_gets_a_new_address_on_a_network_that_is_not_shared(pair):
    a, b = pair.nodes
    a.configure(pair.settings(a).replace('["lan"]', "[]"))
    a.zonectl("run", "-d", "--name", "web", "--network", "default", "busybox", *COUNTER)
    old, = a.inspect("web")["addresses"]
    assert b"so it has a new address" in a.zonectl("migrate", "web", "--to", "b").stderr
    new, = b.inspect("web")["addresses"]
    assert new != old and fetch(a, new).startswith(b"1\n")
    assert b.zonectl("exec", "web", "hostname", "-i").stdout.split() == [new.encode()]
    assert old.encode() not in a.sh("ls /var/lib/cni/networks/lan").stdout.split()
    a.configure(pair.settings(a))


def test_a_block_device_follows_only_if_the_target_has_the_same(pair):
    a, b = pair.nodes
    link, allowing = "/var/tmp/disk", "volumes: {allowed_paths: [/dev]}\n"
    # Within the first MiB, by which the target knows the device.
    scribble = ("n=0; until [ -e /tmp/stop ]; do n=$((n + 1)); printf %512d $n | "
                "dd of=/dev/data seek=$n iflag=fullblock oflag=direct 2>&-; sleep 0.3; done; echo $n")
    pair.each(lambda node: node.sh(f"ln -sf {SHARED_DISK} {link}"))
    a.configure(pair.settings(a) + allowing)
    a.zonectl("run", "-d", "--name", "writer", "-v", f"{link}:/dev/data", "busybox", "sh", "-c", scribble)
    assert "would give away the node" in a.complaint("migrate", "writer", "--to", "b")

    b.configure(pair.settings(b) + allowing)
    b.sh(f"rm {link}")
    assert f"the block device {link}" in a.complaint("migrate", "writer", "--to", "b")
    b.sh(f"test ! -e {link}")
    b.sh(f"truncate -s {SHARED_DISK_BYTES} {link}.img; ln -sf $(losetup -f --show {link}.img) {link}")
    assert f"{link} does not hold what the zone left on it" in a.complaint("migrate", "writer", "--to", "b")
    assert settled_place(pair, "writer") is a
    b.sh(f"losetup -d $(readlink {link}); rm {link}.img; ln -sf {SHARED_DISK} {link}")

    a.zonectl("migrate", "writer", "--to", "b")
    b.zonectl("exec", "writer", "sh", "-c", "sleep 1; touch /tmp/stop")
    b.zonectl("wait", "writer")
    count = int(b.zonectl("logs", "writer").stdout)
    written = (pair.home / "shared.img").read_bytes()[512:512 * (count + 1)]
    assert written.split() == [b"%d" % (number + 1) for number in range(count)]
    pair.each(lambda node: node.configure(pair.settings(node)))


def test_a_zone_that_outruns_the_link_is_cancelled_or_finishes(pair):
    a, b = pair.nodes
    install_probes(a)
    a.zonectl("run", "-d", "--name", "busy", IMAGE, "sh", "-c",
              "while :; do load-probe touch 24; done")
    wait_for(lambda: a.zonectl("logs", "busy").stdout, "its first round")
    with migrate_until(pair, a, "busy", b"memory: round 1") as moving:
        assert "is being migrated" in a.complaint("sleep", "busy")
        moving.send_signal(signal.SIGINT)
    assert settled_place(pair, "busy") is a
    # It then goes on under a zoned that has not seen it start.
    a.sh("systemctl restart zoned")
    said = a.complaint("migrate", "busy", "--to", "b", "--max-pause", "20ms")
    assert "changes its memory or disks too fast" in said
    assert settled_place(pair, "busy") is a
    a.zonectl("migrate", "busy", "--to", "b")
    rounds = len(b.zonectl("logs", "busy").stdout)
    wait_for(lambda: len(b.zonectl("logs", "busy").stdout) > rounds, "more rounds")


@pytest.mark.parametrize("decision", ["the target's", pytest.param("here", marks=pytest.mark.soak),
                                      pytest.param("there", marks=pytest.mark.soak)])
def test_a_zone_stays_paused_until_somebody_knows_where_it_is(pair, decision):
    a, b = pair.nodes
    a.zonectl("run", "-d", "--name", "counter", "busybox", *COUNTER)
    with strikes.installed(b):
        # The next zoned will not listen, and this one dies as it makes its decision durable.
        b.sh("cat >/etc/hedge/hedge.yaml", input=(b.pool_settings + pair.settings(b, listens=False)).encode())
        with migrate_until(pair, a, "counter", b"memory: round 1") as moving:
            strikes.arm(b, "fdatasync", 1)
            wait_for(lambda: a.inspect("counter")["migration"]["is_in_doubt"], "the doubt")
            moving.kill()
        assert strikes.has_struck(b, "fdatasync")
        b.sh("systemctl start zoned")
        assert_counts_on(b, "counter")
        a.sh(f"{KILL_ZONED}; systemctl restart zoned")
        assert b"(in doubt)" in a.zonectl("ps").stdout
        advice = a.complaint("exec", "counter", "true")
        assert "zonectl migrate --settle here counter" in advice
        assert advice == a.complaint("rm", "-f", "counter") == a.complaint("stop", "counter")
        question = advice.split('"')[1].split()[1:]
        assert b"--settle there" in b.zonectl(*question).stdout
        assert "ask on b" in a.complaint(*question)
        mistyped = question[-1][:-1] + ("1" if question[-1].endswith("0") else "0")
        for wrong in a.inspect("counter")["id"], mistyped:
            assert "is not a migration's id" in b.complaint(*question[:-1], wrong)
        assert b"---ss-" in a.sh("xl list").stdout
        if decision == "here":
            b.remove_zones()
        if decision != "the target's":
            a.zonectl("migrate", "counter", "--settle", decision)
        b.configure(pair.settings(b))
    place = settled_place(pair, "counter")
    assert place is (a if decision == "here" else b)
    assert_counts_on(place, "counter")


def test_strangers_and_what_cannot_move_are_refused(pair):
    a, b = pair.nodes
    a.zonectl("run", "-d", "--name", "idle", "busybox", "sleep", "infinity")
    assert "c is not among migration.peers" in a.complaint("migrate", "idle", "--to", "c")
    assert "is not in doubt" in a.complaint("migrate", "idle", "--settle", "here")
    assert "is not a pod's" in a.complaint("migrate", "idle", "--to", "b", "--pod", "heir")
    a.zonectl("run", "-d", "--name", "sharer", "-v", "/var/tmp:/v", "busybox", "sleep", "infinity")
    assert "it shares /var/tmp with the node" in a.complaint("migrate", "sharer", "--to", "b")
    a.zonectl("rm", "-f", "sharer")
    for node, name, authority, cause in ((a, "a", "other", "the peer refuses this node"),
                                         (a, "c", "ca", "the peer refuses this node"),
                                         (b, "c", "ca", "certificate is refused: hostname mismatch")):
        give_certificate(node, pair.home, name, authority)
        try:
            assert cause in a.complaint("migrate", "idle", "--to", "b")
        finally:
            give_certificate(node, pair.home, node.name)
    with a.dial(f"{ADDRESSES['b']}:{PORT}"):
        tunnel = (HELPERS_USER, NO_CAPABILITIES, 1)
        wait_for(lambda: confinements(b, "zone-tunnel") == {tunnel}, "what reads a stranger to be confined")
    b.zonectl("drain")
    assert "b says: the node is drained" in a.complaint("migrate", "idle", "--to", "b")
    b.zonectl("drain", "--undo")
    b.configure("")
    assert "Connection refused" in a.complaint("migrate", "idle", "--to", "b")
    b.configure(pair.settings(b))
    assert settled_place(pair, "idle") is a


@pytest.mark.soak
@pytest.mark.parametrize("event", ["quarantine", "drain"])
def test_a_quarantine_or_a_drain_of_the_target_calls_it_off(pair, event):
    a, b = pair.nodes
    a.zonectl("run", "-d", "--name", "counter", "--network", "default", "busybox", *COUNTER)
    with migrate_until(pair, a, "counter", b"memory: round 1") as moving:
        a.zonectl("quarantine", "counter") if event == "quarantine" else b.zonectl("drain")
        assert event.encode() in moving.communicate()[1] and moving.returncode == 1
    a.zonectl("release", "counter") if event == "quarantine" else b.zonectl("drain", "--undo")
    assert settled_place(pair, "counter") is a
    assert_counts_on(a, "counter")


@pytest.mark.soak
def test_a_pod_is_taken_over_from_another_node_once(pair):
    a, b = pair.nodes

    def pod(name, namespace="shop", **fields):
        pairs = {"K8S_POD_NAMESPACE": namespace, "K8S_POD_NAME": name, "K8S_POD_UID": name}
        return {"id": str(uuid.uuid4()), "name": name, **fields,
                "network": {"cni_args": [{"name": key, "value": value} for key, value in pairs.items()]}}

    with contextlib.ExitStack() as stack:
        source, target = (
            stack.enter_context(contextlib.closing(ZoneApi(pair.home / f"nodes/{node.name}/api.sock")))
            for node in pair.nodes)
        source.call("Create", **pod("old"))
        a.zonectl("run", "-d", "--zone", "old", "busybox", *COUNTER)
        assert "none of migration.peers" in refusal(target.call, "Create", **pod("new", migrate_from="gone"))
        a.zonectl("migrate", "old", "--to", "b", "--pod", "new")
        said = refusal(target.call, "Create", **pod("new", namespace="other", migrate_from="old"))
        assert "none of migration.peers" in said
        # A try that fails spends the grant too.
        with ThreadPoolExecutor() as pool:
            trying = pool.submit(refusal, target.call, "Create", **pod("new", migrate_from="old"))
            wait_for(lambda: a.inspect("old")["migration"], "it to leave")
            b.zonectl("drain")
            assert "drain" in trying.result()
        b.zonectl("drain", "--undo")
        assert "has no grant for this pod" in refusal(target.call, "Create", **pod("new", migrate_from="old"))

        a.zonectl("migrate", "old", "--to", "b", "--pod", "new")
        zone = target.call("Create", **pod("new", migrate_from="old")).zone
        assert_counts_on(b, "new")
        assert fetch(a, zone.addresses[0]).startswith(b"1\n") and zone.addresses[0].startswith("192.0.2.1")
        assert target.call("Create", **pod("new", migrate_from="old")).zone.id == zone.id
        said = refusal(source.call, "Create", **{**pod("old"), "name": "again"})
        assert "a pod on b has taken it over" in said
        b.remove_zones()
        assert not target.call("Create", **pod("new", migrate_from="old")).zone.taken_over_at

        claim = "/var/lib/kubelet/claim"
        a.sh(f"mkdir -p {claim}; ln -sf {SHARED_DISK} {claim}/raw")
        raw = {"kind": "DEVICE", "source": f"{claim}/raw", "access": "WRITE", "own_directory": claim}
        Pod(source, **pod("raw")).start("main", mounts=[{"volume": raw, "destination": "/dev/data"}])
        said = a.complaint("migrate", "raw", "--to", "b", "--pod", "heir")
        assert f"it has the raw block volume {claim}/raw" in said


@pytest.mark.soak
@pytest.mark.parametrize("victim", ["source", "target"])
def test_a_zoned_can_die_at_each_step(pair, victim):
    pair.a.zonectl("run", "-d", "--name", "counter", "--network", "default", "busybox", *COUNTER)
    source = pair.a
    with strikes.installed(pair.a), strikes.installed(pair.b):
        for occurrence in range(1, 100):
            struck = source if victim == "source" else pair.other(source)
            strikes.arm(struck, "step", occurrence)
            source.zonectl("migrate", "counter", "--to", pair.other(source).name, check=False)
            has_struck = strikes.has_struck(struck, "step")
            assert sum(count_running_domains(node) for node in pair.nodes) <= 1
            source = settled_place(pair, "counter")
            assert_counts_on(source, "counter")
            assert fetch(pair.other(source), source.inspect("counter")["addresses"][0]).startswith(b"1\n")
            if not has_struck:
                break
    assert occurrence > 8 and not has_struck


@pytest.mark.soak
@pytest.mark.parametrize("step", [b"memory: round 1", b"handing over"])
def test_the_link_can_fail(pair, step):
    a, b = pair.nodes
    a.zonectl("run", "-d", "--name", "counter", "busybox", *COUNTER)
    with migrate_until(pair, a, "counter", step) as moving:
        b.sh("ip link set eth0 down")
        try:
            said = moving.communicate()[1].decode()
            assert sum(count_running_domains(node) for node in pair.nodes) <= 1
        finally:
            b.sh("ip link set eth0 up")
    assert "the connection to b was lost" in said or "is paused until b says" in said
    assert_counts_on(settled_place(pair, "counter"), "counter")


@pytest.mark.soak
def test_a_checkpoint_is_restored_after_both_nodes_were_rebooted(pair, mode, tmp_path):
    a, b = pair.nodes
    a.zonectl("run", "-d", "--name", "counter", "--mode", mode, "busybox", *COUNTER)
    a.zonectl("migrate", "counter", "--to", "b")
    b.zonectl("sleep", "counter")
    b.zonectl("checkpoint", "counter", tmp_path / "file")
    pair.each(lambda node: node.down())
    pair.up()
    pair.at_rest[a] = holdings(a)
    assert b.inspect("counter")["state"] == "stopped"
    b.remove_zones()
    pair.at_rest[b] = holdings(b)
    for node in pair.nodes:
        node.zonectl("restore", "--name", "again", tmp_path / "file")
        assert_counts_on(node, "again")
