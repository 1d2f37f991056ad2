"""Zones that misbehave as only their own kernel could, beside a pod that has to go on serving."""

import json

import pytest

from support import oci
from support.cluster import container, is_ready, pod, zones_of
from support.holdings import holdings
from support.node import BUILD, wait_for
from support.pod_zone import SOURCES
from support.quotas import quotas_hit

soak = pytest.mark.soak

DAEMONS = ("zoned", "zone-net", "zone-cri", "zone-orchestrator", "hedge-xenstored")
GROWTH_MAX_KIB = 4096
WARDEN_MAX_KIB = 16384
RATES = {"flood_of_events": "event_rate", "flood_of_console": "console_rate"}
SERVER = "mkdir /www; echo served >/www/index.html; exec httpd -f -h /www"


@pytest.fixture(scope="module")
def neighbour(node, module_kube):
    program = oci.file("bin/rogue", (BUILD / "tests/rogue").read_bytes(), mode=0o755)
    image = oci.Image(oci.busybox_layer(), oci.tar(program), methods=("plain",))
    node.zonectl("image", "import", "-", input=oci.archive(image, "rogue:latest"))
    module_kube.apply(pod("neighbour", container("main", SERVER)))
    seen = module_kube.wait_ready("neighbour")
    node.set_pool(False)
    yield seen
    node.set_pool(True)
    node.zonectl("image", "rm", "rogue")


class Rogue:
    def __init__(self, node, kube, neighbour):
        self.node, self.kube, self.neighbour = node, kube, neighbour
        self.held, self.memory = holdings(node), self.daemons_memory()

    def daemons_memory(self):
        script = f"""for pid in $(systemctl show -P MainPID {' '.join(DAEMONS)}); do
            grep RssAnon /proc/$pid/status; done"""
        return [int(word) for word in self.node.sh(script).stdout.split()[1::3]]

    def start(self, *words, network="none"):
        self.node.zonectl("run", "-d", "--name", "rogue", "--privileged", "--cpus", "0.5", "--memory", "512M",
                          "--network", network, "rogue", "rogue", *map(str, words))
        self.info = self.node.inspect("rogue")

    def await_word(self, start):
        script = f"xenstore-read /local/domain/{self.info['domain']}/data/rogue || true"
        return wait_for(lambda: (said := self.node.sh(script).stdout.decode()).startswith(start) and said,
                        f"the rogue to say {start}").split()[1:]

    def hand_over_the_link(self):
        self.await_word("announced")
        self.node.sh(f"echo 1 >/sys/fs/cgroup/hedge/{self.info['id']}/cgroup.kill")

    def await_state(self, state):
        return wait_for(lambda: (info := self.node.inspect("rogue"))["state"] == state and info,
                        f"the rogue to be {state}")

    def wardens_memory(self):
        script = f"grep RssAnon /proc/$(cat /sys/fs/cgroup/hedge/{self.info['id']}/cgroup.procs)/status"
        return int(self.node.sh(script).stdout.split()[1])

    def assert_no_harm(self):
        address = self.neighbour["status"]["podIP"]
        fetch = f"exec 3<>/dev/tcp/{address}/80; printf 'GET / HTTP/1.0\\n\\n' >&3; cat <&3"
        assert self.node.zonectl("node", "exec", "--", "bash", "-c", fetch).stdout.endswith(b"served\n")
        assert self.kube.sh("neighbour", "echo here") == "here\n"
        kubelet, = json.loads(self.kube.kubectl("get", "nodes", "--output=json").stdout)["items"]
        assert is_ready(kubelet)
        for name, before, now in zip(DAEMONS, self.memory, self.daemons_memory(), strict=True):
            assert now <= before + GROWTH_MAX_KIB, name


@pytest.fixture
def rogue(cluster, node, module_kube, neighbour):
    made = Rogue(node, module_kube, neighbour)
    yield made
    node.zonectl("rm", "-f", "rogue")
    # The last file's pods may still be going.
    wait_for(lambda: not holdings(node) - made.held, "all that the rogue held to go")


@pytest.mark.parametrize("misdeed, cause", [
    ("wrong_index", "bytes are in the ring"),
    ("others_exit", "container 99, which was never created"),
    pytest.param("oversized_message", "too large", marks=soak),
    pytest.param("message_out_of_order", "out of order", marks=soak),
    pytest.param("bad_announcement", "data/idm", marks=soak)])
def test_a_zone_that_breaks_the_protocol_is_stopped(rogue, misdeed, cause):
    rogue.start(misdeed)
    rogue.hand_over_the_link()
    reason = rogue.await_state("stopped")["reason"]
    assert "broke the IDM protocol" in reason and cause in reason and reason.isprintable()
    rogue.assert_no_harm()


@soak
@pytest.mark.parametrize("withheld", ["announcement", "epoch", "hello"])
def test_a_zone_that_stalls_a_handshake_is_stopped(node, rogue, withheld):
    with node.configured("heartbeat: {deadline: 15s}"):
        rogue.start(f"withheld_{withheld}")
        rogue.hand_over_the_link()
        rogue.await_state("unresponsive")
        rogue.assert_no_harm()
        assert "unresponsive" in rogue.await_state("stopped")["reason"]


@pytest.mark.parametrize("misdeed, uses_the_link", [
    ("flood_of_logs", True),
    pytest.param("flood_of_events", True, marks=soak),
    pytest.param("flood_of_console", False, marks=soak),
    pytest.param("flood_of_disk_writes", False, marks=soak),
    pytest.param("flood_of_xenstore_writes", False, marks=soak),
    pytest.param("never_reading", True, marks=soak),
    ("never_stopping", True)])
def test_a_zone_that_goes_on_and_on_can_still_be_stopped(node, rogue, repeat, misdeed, uses_the_link):
    rogue.start(misdeed)
    if uses_the_link:
        rogue.hand_over_the_link()
    rogue.await_word("busy")
    for _ in range(repeat(quick=1, soak=5)):
        rogue.assert_no_harm()
        assert node.inspect("rogue")["state"] == "running" and rogue.wardens_memory() < WARDEN_MAX_KIB
    if quota := RATES.get(misdeed):
        wait_for(lambda: quota in quotas_hit(node, "rogue"), f"{quota} to be counted")
    node.zonectl("stop", "-t", "1", "rogue")
    info = rogue.await_state("stopped")
    assert info["containers"][0]["exit"]["code"] == 137
    assert ("after SIGKILL" in info["reason"]) == uses_the_link


@soak
def test_a_zone_that_stalls_its_devices_handshakes_can_be_removed(rogue):
    rogue.start("half_closed_devices", network="default")
    rogue.await_word("busy")
    rogue.assert_no_harm()


@soak
def test_a_zone_that_stalls_its_way_to_sleep_is_not_saved(node, rogue):
    """Paused, it is as deaf as a kernel that ignores the order."""
    rogue.start("never_stopping")
    rogue.hand_over_the_link()
    rogue.await_word("busy")
    with node.configured("zones: {start_timeout: 10s}"):
        node.sh(f"xl pause {rogue.info['domain']}")
        assert b"close its link" in node.zonectl("sleep", "rogue", check=False).stderr
        wait_for(lambda: not node.inspect("rogue").get("sleep"), "it to go on or be stopped")
    rogue.assert_no_harm()


@soak
def test_a_zone_that_gives_its_file_server_no_pages_is_stopped(node, rogue, sources):
    rogue.start("never_reading")
    rogue.hand_over_the_link()
    rogue.await_word("busy")
    with node.configured("zones: {start_timeout: 10s}"):
        node.zonectl("run", "--zone", "rogue", "--volume", f"{SOURCES}:/v", "busybox", "true", check=False)
        assert "within 10 s" in rogue.await_state("stopped")["reason"]
    rogue.assert_no_harm()


@soak
def test_a_zone_that_keeps_reconnecting_a_limited_disk_is_stopped(node, neighbour, rogue):
    rogue.held["/sys/fs/cgroup/hedge/*/", zones_of(node, neighbour)[0]["id"] + "-disks"] = 1
    with node.configured("zones: {disk_rate: 8MiB}"):
        rogue.start("reconnecting_a_disk")
        assert "keeps reconnecting its disks" in rogue.await_state("stopped")["reason"]
        rogue.assert_no_harm()


@soak
def test_a_zone_that_takes_all_it_can_get_meets_its_own_quotas(node, neighbour, rogue):
    rogue.start("hoarding")
    ports, watches, nodes, grants = map(int, rogue.await_word("got"))
    assert 900 < ports < 1024 and 100 < watches <= 129 and 900 < nodes <= 1000 and 30000 < grants < 32768
    assert quotas_hit(node, "rogue") == {"event_channels", "grants", "xenstore_nodes", "xenstore_watches"}
    assert not quotas_hit(node, zones_of(node, neighbour)[0]["name"])
    rogue.assert_no_harm()
    assert node.zonectl("run", "--rm", "busybox", "echo", "started").stdout == b"started\n"


def test_a_zone_can_neither_see_nor_signal_another(node, neighbour, rogue):
    zone, = zones_of(node, neighbour)
    rogue.start("prying", zone["domain"])
    assert rogue.await_word("got") == ["name", "root-port"]
