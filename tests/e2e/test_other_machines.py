"""Pinning and placement on other hypervisors and hardware. Each test boots a node of its own."""

import subprocess

import pytest

from support import oci
from support.node import BUILD, temporary_node
from support.resources import (IMAGE, PROBE, SPIN, debians_xen, install_probes, node_status,
                               pages_left_readable, probe)

pytestmark = pytest.mark.soak


@pytest.fixture(autouse=True)
def no_leaks():
    """The shared node is not used."""


def hard_affinity(node, zone):
    return node.sh(f"xl vcpu-list {node.inspect(zone)['domain']}").stdout.decode().splitlines()[1].split()[6]


def test_a_thousand_claims_trip_no_assertion():
    with temporary_node(HEDGE_XEN=str(BUILD / "hypervisor/debug/xen")) as node:
        assert b"debug=y" in node.sh("xl dmesg").stdout
        install_probes(node)
        for options in (), ("--cpus", "0.5"):
            node.zonectl("run", "-d", *options, IMAGE, *SPIN)
        lives = 0
        with node.spawn("node", "exec", "--", PROBE, "churn", "1000", stderr=subprocess.PIPE) as churn:
            while churn.poll() is None:
                node.zonectl("run", "--rm", "busybox", "true", timeout=600)
                lives += 1
            assert churn.returncode == 0, churn.stderr.read()
        assert lives >= 2
        assert not any(word in node.sh("xl dmesg").stdout for word in (b"Assertion", b"WARN at", b"BUG at"))


def test_a_stock_xen_gets_plain_affinity():
    with debians_xen() as xen, temporary_node(HEDGE_XEN=str(xen)) as node:
        assert b"stock" in node.zonectl("status").stdout and not node_status(node)["exclusive_pinning"]
        node.zonectl("run", "-d", "--name", "pinned", "busybox", "sleep", "infinity")
        node.zonectl("update", "--pin", "1", "pinned")
        node.zonectl("run", "-d", "--name", "later", "busybox", "sleep", "infinity")
        assert (hard_affinity(node, "pinned"), hard_affinity(node, "later")) == ("1", "0")
        node.zonectl("rm", "-f", "pinned")
        assert hard_affinity(node, "later") in ("all", "0-1")


@pytest.mark.parametrize("feature, lacks", [("svm", "hardware virtualisation"), ("npt", "nested paging")])
def test_pvh_is_refused_where_it_cannot_run(feature, lacks):
    with temporary_node(HEDGE_QEMU_OPTIONS=f"-global max-x86_64-cpu.{feature}=off") as node:
        refused = node.zonectl("run", "--mode", "pvh", "busybox", check=False)
        assert f"PVH needs {lacks}" in refused.stderr.decode()
        chosen = node.zonectl("run", "--mode", "auto", "busybox", "cat", "/sys/hypervisor/guest_type")
        assert chosen.stdout == b"PV\n"


def test_the_search_for_unscrubbed_pages_finds_them_where_scrubbing_is_off():
    with temporary_node(HEDGE_XEN_OPTIONS="no-scrub-domheap") as node:
        install_probes(node)
        assert pages_left_readable(node) > 10000


def test_siblings_go_together_and_a_zone_stays_on_one_node():
    """Two sockets of one core and two threads. QEMU emulates threads only for an Intel processor."""
    numa = " ".join(f"-object memory-backend-ram,id=m{n},size=2G "
                    f"-numa node,memdev=m{n},cpus={2 * n}-{2 * n + 1}"
                    for n in range(2))
    machine = f"-smp 4,sockets=2,threads=2 {numa} -global max-x86_64-cpu.vendor=GenuineIntel"
    with temporary_node(HEDGE_QEMU_OPTIONS=machine, HEDGE_XEN_OPTIONS="dom0_max_vcpus=1") as node:
        install_probes(node)
        assert node_status(node)["numa_nodes"] == 2
        for name in "first", "second":
            node.zonectl("run", "-d", "--name", name, "-m", "1g", "--memory-reservation", "1g",
                         IMAGE, "sleep", "inf")
        zones = [node.inspect(name) for name in ("first", "second")]
        assert sorted(zone["numa_node"] for zone in zones) == [[0], [1]]
        pages = node.sh("xl dmesg --clear >/dev/null; xl debug-keys u; xl dmesg").stdout.decode()
        for zone in zones:
            assert f"Node {1 - zone['numa_node'][0]}: 0" in pages.split(f"Domain {zone['domain']} ")[1][:120]

        assert probe(node, "claim", zones[0]["domain"], "3") == "2-3"
        probe(node, "claim", zones[0]["domain"], "")
        node.zonectl("update", "--pin", "1", "first")
        assert node.inspect("first")["pin"]["cpus"] == "2-3"
        assert b"CPU 0-1 is kept" in node.zonectl("update", "--pin", "1,", "second", check=False).stderr


def test_pvh_zones_survive_a_neighbour_that_reloads_its_fpu():
    """tools/node/fetch-qemu has the cause."""
    program = oci.file("bin/fpu-probe", (BUILD / "tests/fpu-probe").read_bytes(), mode=0o755)
    image = oci.Image(oci.busybox_layer(), oci.tar(program), methods=("plain",))
    with temporary_node() as node:
        node.zonectl("image", "import", "-", input=oci.archive(image, "fpu:latest"))
        for name in "one", "two":
            node.zonectl("run", "-d", "--name", name, "--mode", "pvh", "fpu", "fpu-probe")
        assert [node.zonectl("wait", name).stdout for name in ("one", "two")] == [b"0\n"] * 2
