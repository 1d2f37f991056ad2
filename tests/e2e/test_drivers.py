"""Driver zones, with Linux's drivers for an emulated card and disk. The tests build on each other."""

import json

import pytest

from support import drivers, oci
from support.drivers import CARD, DECLARED, DISK, OUTSIDE
from support.holdings import assert_holdings, holdings, install_holdings
from support.node import wait_for

pytestmark = pytest.mark.soak

BLOCK = 256 << 10
# Each block holds its number, and is written once. The zone's own cache is out of the way.
WRITE_BLOCKS = f"""n=0
    while [ ! -e /stop ]; do
        yes $n | dd of=/dev/data bs={BLOCK} seek=$n count=1 iflag=fullblock oflag=direct status=none
        echo $n; n=$((n + 1)); sleep 0.3
    done"""
READ_BLOCK = """while [ ! -e /stop ]; do
    dd if=/dev/data bs=1M skip=63 count=1 iflag=direct status=none of=/block; cmp /block /first
    done"""
SEND = f"while [ ! -e /stop ]; do head -c 256k /dev/urandom; sleep 0.1; done | tee /sent | nc {OUTSIDE} 9"
RECEIVE = "systemd-run -q ip netns exec outside0 /var/tmp/busybox nc -l -p 9 -e dd of=/var/tmp/got"


@pytest.fixture(scope="module")
def served(assert_no_faults, tmp_path_factory):
    disk = tmp_path_factory.mktemp("drivers") / "disk"
    with drivers.equipped_node(disk=disk) as made:
        assert bound_drivers(made) == ["e1000e", "nvme"]
        install_holdings(made)
        made.at_rest, made.disk = holdings(made), disk
        made.path = drivers.start_drivers(made)
        made.settings = DECLARED + f"volumes: {{allowed_paths: ['{made.path}']}}\n"
        made.configure(made.settings)
        yield made
        assert_no_faults(made)


def bound_drivers(node):
    listed = {each["address"]: each for each in json.loads(node.zonectl("device", "ls", "-o", "json").stdout)}
    return [listed[address]["driver"] for address in (CARD, DISK)]


def zone_ids(node):
    return [node.inspect(name)["id"] for name in ("driver-uplink", "driver-data")]


def assert_serves(node):
    ping = f"/var/tmp/busybox ping -c1 -W2 {OUTSIDE}"
    wait_for(lambda: node.sh(ping, check=False).returncode == 0, "an answer")
    node.sh(f"dd if={node.path} of=/dev/null count=1 iflag=direct")


def test_the_root_zone_has_their_service_and_not_their_devices(served):
    assert bound_drivers(served) == ["pciback", "pciback"]
    assert served.sh("cat /sys/class/net/uplink/address").stdout.decode().strip() == drivers.CARDS_MAC
    assert int(served.sh(f"blockdev --getsize64 {served.path}").stdout) == drivers.DISK_BYTES
    assert_serves(served)
    assert b"is a driver zone" in served.zonectl("quarantine", "driver-uplink", check=False).stderr


def test_a_transfer_outlives_a_crash_and_rules_still_hold(served):
    def received():
        return int(served.sh("stat -c %s /var/tmp/got || echo 0").stdout)

    def await_progress():
        before = received()
        wait_for(lambda: received() > before + (1 << 20), "the transfer to go on")

    served.sh(RECEIVE)
    others = zone_ids(served)[1]
    served.zonectl("run", "-d", "--name", "sender", "--network", "default", "--allow", f"{OUTSIDE}:9",
                   "busybox", "sh", "-ec", f"{SEND}; sha256sum </sent")
    await_progress()
    drivers.crash(served, "uplink")
    await_progress()
    assert served.zonectl("exec", "sender", "ping", "-c1", "-w3", OUTSIDE, check=False).returncode == 1
    served.zonectl("policy", "--allow", OUTSIDE, "sender")
    served.zonectl("exec", "sender", "sh", "-ec", f"ping -c1 -w60 {OUTSIDE}; touch /stop")
    assert served.zonectl("wait", "sender").stdout == b"0\n"
    assert served.zonectl("logs", "sender").stdout == served.sh("sha256sum </var/tmp/got").stdout
    assert zone_ids(served)[1] == others
    served.zonectl("rm", "sender")


def test_a_packet_waits_for_the_next_zone(served):
    assert_serves(served)
    # Otherwise the packet might wait for ARP, which gives up.
    served.sh(f"ip neighbour change {OUTSIDE} dev uplink nud permanent")
    served.configure(served.settings.replace("kind: network", "kind: network, kernel: absent"))
    wait_for(lambda: drivers.figures(served, "up")["uplink"] == 0 and "absent" in drivers.complaints(served),
             "the zone to go")
    with served.spawn("node", "exec", "--", "/var/tmp/busybox", "ping", "-c1", "-W180", OUTSIDE) as ping:
        wait_for(lambda: b"backlog 0b" not in served.sh("tc -s qdisc show dev uplink").stdout, "its packet")
        served.configure(served.settings)
    assert ping.returncode == 0
    wait_for(lambda: b"noqueue" in served.sh("tc qdisc show dev uplink").stdout, "the queue to go")


def test_no_request_fails_and_no_write_is_lost_in_a_crash(served):
    def written():
        return len(served.zonectl("logs", "writer").stdout.split())

    def await_progress():
        before = written()
        wait_for(lambda: written() > before + 2, "the writes to go on")

    served.sh(f"head -c 1M /dev/urandom | dd of={served.path} bs=1M seek=63 iflag=fullblock oflag=direct")
    script = f"dd if=/dev/data bs=1M skip=63 of=/first status=none; ({READ_BLOCK}) & {WRITE_BLOCKS}; wait $!"
    served.zonectl("run", "-d", "--name", "writer", "-v", f"{served.path}:/dev/data",
                   "busybox", "sh", "-ec", script)
    for _ in range(2):
        await_progress()
        drivers.crash(served, "data")
    await_progress()
    served.zonectl("exec", "writer", "touch", "/stop")
    assert served.zonectl("wait", "writer").stdout == b"0\n", served.zonectl("logs", "writer").stderr
    content = served.disk.read_bytes()
    for number in range(written()):
        assert content[number * BLOCK:][:BLOCK] == (b"%d\n" % number * BLOCK)[:BLOCK]
    served.zonectl("rm", "writer")


def test_they_outlast_the_daemons_and_a_drain(served):
    before = zone_ids(served)
    served.sh("systemctl restart zone-net zoned zone-orchestrator; zonectl drain; zonectl config reload")
    drivers.await_service(served)
    assert zone_ids(served) == before
    assert_serves(served)
    served.zonectl("rm", "-f", "driver-uplink", "driver-data")
    wait_for(lambda: set(drivers.figures(served, "starts_total").values()) == {1}, "new zones")
    assert_serves(served)
    served.zonectl("drain", "--undo")


def test_a_disk_that_is_still_open_does_not_keep_its_driver_from_coming_back(served):
    served.sh(f"systemd-run -q --unit=holder -p StandardInput=file:{served.path} sleep infinity")
    served.configure(served.settings.replace("  data:", "  # data:"))
    wait_for(lambda: not served.sh("ls /dev/hedge").stdout, "the disk to go")
    served.configure(served.settings)
    drivers.await_service(served)
    assert_serves(served)
    served.sh("systemctl stop holder")


def test_a_changed_driver_is_replaced_and_a_dropped_one_leaves_nothing(served):
    before = zone_ids(served)
    served.configure(served.settings.replace("network,", "network, kernel: absent,"))
    wait_for(lambda: drivers.figures(served, "up") == {"uplink": 0, "data": 1}, "it alone to be down")
    wait_for(lambda: "driver uplink: the image absent is missing" in drivers.complaints(served), "the reason")
    served.configure(served.settings.replace("network,", "network, memory: 64MiB,"))
    drivers.await_service(served)
    assert served.inspect("driver-uplink")["memory_bytes"] == 64 << 20 and zone_ids(served)[1] == before[1]
    assert_serves(served)

    served.sh("systemctl stop zone-orchestrator; echo 'pool: {most: 0}' >/etc/hedge/hedge.yaml\n"
              "systemctl start zone-orchestrator")
    left = "ls -d /dev/hedge/* /sys/block/nbd* /sys/class/net/uplink"
    wait_for(lambda: not served.zone_ids() and not served.sh(left, check=False).stdout, "all to go")
    assert_holdings(served, served.at_rest)


def test_another_kernel_serves_as_well(served):
    served.zonectl("image", "import", oci.debian_kernel_archive("--drivers=e1000e,nvme"), timeout=600)
    served.configure(DECLARED.replace("storage,", "storage, kernel: debian-kernel, memory: 256MiB,"))
    wait_for(lambda: b"debian-kernel" in served.zonectl("inspect", "driver-data", check=False).stdout,
             "its zone")
    drivers.await_service(served)
    assert served.inspect("driver-data")["kernel"] == "debian-kernel"
    served.sh(f"dd of={served.path} bs=4k iflag=fullblock oflag=direct conv=fsync", input=b"Debian! " * 512)
    assert served.disk.read_bytes()[:4096] == b"Debian! " * 512


def test_at_boot_they_start_before_the_zones_that_need_them(served):
    served.configure(served.settings)
    wait_for(lambda: served.sh(f"dd if={served.path} count=1 iflag=direct", check=False).stdout, "the disk")
    served.zonectl("run", "-d", "--name", "user", "--restart", "always", "-v", f"{served.path}:/dev/data",
                   "busybox", "sh", "-c", "trap exit TERM; sleep infinity & wait")
    served.down()
    served.up()
    # What systemd starts after zone-orchestrator, as it does kubelet, finds them serving.
    served.sh("systemctl start zone-orchestrator")
    assert drivers.figures(served, "up") == {"uplink": 1, "data": 1}, drivers.complaints(served)[-2000:]
    assert "kubelet.service" in served.sh("systemctl show -P Before zone-orchestrator").stdout.decode()
    read = ("exec", "user", "head", "-c", "8", "/dev/data")
    wait_for(lambda: served.zonectl(*read, check=False).stdout == b"Debian! ", "its user to be back")
