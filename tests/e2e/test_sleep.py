"""A zone that sleeps, and what wakes it."""

import subprocess
import time

import pytest

from support import strikes
from support.confinement import HELPERS_USER, NO_CAPABILITIES, confinements
from support.counting import COUNTER, assert_counts_on, fetch
from support.node import wait_for
from support.pod_zone import SOURCES
from support.resources import node_status


@pytest.fixture
def counter(node, zone, no_leaks):
    yield zone("--network", "default", "--cpus", "2", command=COUNTER)
    node.remove_zones()
    node.sh("ip link del hedge0")


def is_asleep(node, name):
    return bool(node.inspect(name).get("sleep"))


@pytest.mark.usefixtures("both_modes")
def test_a_sleeping_zone_holds_no_memory_and_a_packet_an_exec_or_a_stop_wakes_it(node, counter):
    address, = node.inspect(counter)["addresses"]
    node.zonectl("exec", counter, "dd", "if=/dev/urandom", "of=/dev/shm/grown", "bs=1M", "count=40")
    digest = node.zonectl("exec", counter, "md5sum", "/dev/shm/grown").stdout
    node.zonectl("sleep", counter)
    assert node_status(node)["held_memory_bytes"] == 0 and b"(asleep)" in node.zonectl("ps").stdout
    assert node.inspect(counter)["state"] == "running" and node.zonectl("logs", counter).stdout[:2] == b"1\n"

    watcher = (HELPERS_USER, NO_CAPABILITIES, 1)
    wait_for(lambda: watcher in confinements(node, "zone-net"), "what watches for its packets to be confined")

    node.sh("ip neighbour flush dev hedge0; systemctl restart zoned")
    assert is_asleep(node, counter)
    assert fetch(node, address).startswith(b"1\n2\n")
    assert_counts_on(node, counter)

    node.zonectl("sleep", counter)
    assert node.zonectl("exec", counter, "md5sum", "/dev/shm/grown").stdout == digest
    node.zonectl("sleep", counter)
    node.zonectl("stop", "-t", "60", counter)
    assert node.zonectl("wait", counter).stdout == b"3\n"


def test_a_zone_that_cannot_be_saved_goes_on(node, counter):
    directory = f"/var/lib/hedge/zones/{node.inspect(counter)['id']}"
    node.sh(f"ln -s /dev/full {directory}/memory")
    assert b"save zone" in node.zonectl("sleep", counter, check=False).stderr
    assert_counts_on(node, counter)
    assert fetch(node, node.inspect(counter)["addresses"][0]).startswith(b"1\n")
    node.zonectl("sleep", counter)
    node.zonectl("rm", "-f", counter)


def test_a_zone_wakes_without_zone_net_keeps_its_pin_and_is_stopped_if_it_cannot_wake(node, counter):
    node.zonectl("update", "--pin", "1", counter)
    pin = node.inspect(counter)["pin"]
    node.zonectl("sleep", counter)
    lines = node.zonectl("logs", counter).stdout.count(b"\n")
    node.sh("systemctl stop zone-net")
    try:
        with node.spawn("wake", counter) as waking:
            wait_for(lambda: node.zonectl("logs", counter).stdout.count(b"\n") > lines + 3, "it to go on")
            node.sh("systemctl start zone-net")
    finally:
        node.sh("systemctl start zone-net")
    assert waking.returncode == 0 and node.inspect(counter)["pin"] == pin
    assert fetch(node, node.inspect(counter)["addresses"][0]).startswith(b"1\n")

    node.zonectl("sleep", counter)
    node.sh(f"truncate --size=1M /var/lib/hedge/zones/{node.inspect(counter)['id']}/memory")
    assert b"copy its memory" in node.zonectl("wake", counter, check=False).stderr
    node.zonectl("stop", counter)
    assert node.zonectl("wait", counter).stdout == b"137\n"


def test_what_copies_a_zones_memory_is_confined(node, zone):
    name = zone()
    node.zonectl("sleep", name)
    memory = f"/var/lib/hedge/zones/{node.inspect(name)['id']}/memory"
    node.sh(f"mv {memory} {memory}.saved; mkfifo {memory}")
    feed = f"exec >{memory}; read _; cat {memory}.saved"
    with node.spawn("wake", name) as waking:
        with node.spawn("node", "exec", "--", "sh", "-c", feed, stdin=subprocess.PIPE):
            wait_for(lambda: confinements(node, "zone-memory") == {("0", NO_CAPABILITIES, 1)}, "that")
    assert waking.returncode == 0


def test_only_an_idle_zone_falls_asleep_by_itself(node, zone, sources):
    idle = zone("--sleep-after", "5s")
    busy = zone("--sleep-after", "5s", command=("sh", "-c", "while :; do :; done"))
    for _ in range(2):
        wait_for(lambda: is_asleep(node, idle), "the idle zone to sleep")
        node.zonectl("exec", idle, "sleep", "6")
    events = node.zonectl("events", "--no-follow", "--since", node.inspect(busy)["created_at"]).stdout
    assert events.count(b"zone.sleep") == 2
    said = node.zonectl("run", "--sleep-after", "1m", "--volume", f"{SOURCES}:/v", "busybox", check=False)
    assert f"is to sleep cannot share {SOURCES}" in said.stderr.decode()


def test_a_zone_that_only_a_packet_has_woken_falls_asleep_again(node, zone):
    name = zone("--network", "default", "--sleep-after", "5s",
                command=("sh", "-c", "echo 1 >/tmp/count; httpd -f -h /tmp"))
    wait_for(lambda: is_asleep(node, name), "it to sleep")
    assert fetch(node, node.inspect(name)["addresses"][0]) == b"1\n"
    events = ("events", "--no-follow", "--since", node.inspect(name)["created_at"])
    wait_for(lambda: node.zonectl(*events).stdout.count(b"zone.sleep") == 2, "it to sleep again")
    node.remove_zones()
    node.sh("ip link del hedge0")


@pytest.mark.soak
def test_a_zone_gains_nothing_by_dawdling_on_its_way_to_sleep(node, zone):
    def is_falling():
        return (node.inspect(name).get("sleep") or {}).get("phase") == "falling"

    def limits():
        return node.sh(f"cat /sys/fs/cgroup/hedge/{info['id']}-disks/io.max", check=False).stdout

    # A pause stands for the dawdling, and must not cost it a heartbeat.
    with node.configured("zones: {disk_rate: 2MiB}\nheartbeat: {interval: 5m, deadline: 10m}"):
        name = zone("--sleep-after", "10s", "--cpus", "0.2")
        info = node.inspect(name)
        node.sh(f"xl pause {info['domain']}")
        wait_for(is_falling, "it to begin falling asleep")
        time.sleep(5)
        assert limits().count(b"wbps=2097152") == 2
        assert node.sh(f"xl sched-credit2 -d {info['domain']}").stdout.split()[-1] == b"100"
        node.sh(f"xl unpause {info['domain']}")
        wait_for(lambda: not is_falling(), "it to sleep")
        began = time.monotonic()
        node.zonectl("wake", name)
        wait_for(lambda: limits().count(b"wbps=2097152") == 2, "its new domain's disks to be limited")
        wait_for(lambda: is_asleep(node, name), "it to sleep again")
        assert time.monotonic() - began > 20, "5 s of a whole CPU are 20 s more than a fifth allows"


def test_a_shared_directory_is_refused_by_name(node, zone, sources, tmp_path):
    name = zone("--volume", f"{SOURCES}:/v")
    for words in ("sleep", name), ("checkpoint", name, tmp_path / "file"):
        assert f"it shares {SOURCES} with the node" in node.zonectl(*words, check=False).stderr.decode()
    assert not list(tmp_path.iterdir()) and not is_asleep(node, name)


@pytest.mark.soak
def test_zoned_can_die_at_each_step_of_a_checkpoint(node, counter, tmp_path):
    with strikes.installed(node):
        for occurrence in range(1, 100):
            strikes.arm(node, "step", occurrence)
            node.zonectl("checkpoint", counter, tmp_path / str(occurrence), check=False)
            has_struck = strikes.has_struck(node, "step")
            node.sh("systemctl start zoned")
            wait_for(lambda: not is_asleep(node, counter), "the zone to wake by itself")
            assert_counts_on(node, counter)
            if not has_struck:
                break
        assert occurrence > 3 and not has_struck
