"""A zone that meets a quota is held back alone, and counted. For Xen's, see test_kube_rogues.py."""

import time

import pytest

from support.block_devices import raw_device, raw_mount
from support.node import wait_for
from support.pod_zone import SOURCES, Pod
from support.quotas import quotas_hit

WRITE = "dd if=/dev/zero of=/written oflag=direct conv=notrunc"


def seconds_for(node, name, script):
    began = time.monotonic()
    node.zonectl("exec", name, "sh", "-ec", script)
    return time.monotonic() - began


def await_limit(node, name, text, disks=2):
    group = f"/sys/fs/cgroup/hedge/{node.inspect(name)['id']}-disks"
    script = f"grep -c '{text}' {group}/io.max; wc -l <{group}/cgroup.procs"
    wait_for(lambda: node.sh(script, check=False).stdout.split() == [b"%d" % disks] * 2,
             f"{text} on each disk")


def test_logs_are_held_to_their_rate_and_nothing_is_lost(node, zone):
    script = "until [ -e /go ]; do sleep 0.2; done; head -c 1048576 /dev/zero; echo end; sleep infinity"
    noisy, quiet = zone(command=("sh", "-c", script)), zone(command=("sh", "-c", "echo hello; sleep inf"))
    with node.configured("zones: {log_rate: 256KiB}"):
        began = time.monotonic()
        node.zonectl("exec", noisy, "touch", "/go")
        wait_for(lambda: node.zonectl("logs", noisy).stdout == bytes(1 << 20) + b"end\n", "all of its log")
        assert time.monotonic() - began > 3, "a limit is never passed, however slow the machine is"
    assert quotas_hit(node, noisy) == {"log_rate"} and not quotas_hit(node, quiet)


def test_disks_are_held_to_their_rate_and_size(node, zone):
    older = zone()
    with node.configured("zones: {disk_rate: 2MiB, disk_size: 64MiB}"):
        newer = zone()
        for name in older, newer:
            await_limit(node, name, "wbps=2097152")
        assert seconds_for(node, newer, f"{WRITE} bs=1M count=8") > 3
        node.sh("systemctl restart zoned")
        await_limit(node, newer, "rbps=2097152")
        assert seconds_for(node, newer, "dd if=/written of=/dev/null iflag=direct bs=1M") > 3
        node.zonectl("exec", newer, "sh", "-c", f"{WRITE} bs=1M count=50 >/dev/null 2>&1 &")
        wait_for(lambda: quotas_hit(node, newer) == {"disk_rate"}, "a scrape to find it at the rate")

        node.configure("zones: {disk_operations: 50}")
        await_limit(node, older, "wbps=max riops=50 wiops=50")
        assert not quotas_hit(node, older)
        assert seconds_for(node, older, f"{WRITE} bs=4k count=200") > 3
    wait_for(lambda: not node.sh("cat /sys/fs/cgroup/hedge/*-disks/io.max").stdout, "the limits to be lifted")

    full = node.zonectl("exec", newer, "sh", "-c", "! dd if=/dev/zero of=/more bs=1M && sync")
    assert b"No space left" in full.stderr
    assert "disk_size" in quotas_hit(node, newer) and "disk_size" not in quotas_hit(node, older)


@pytest.mark.soak
def test_a_block_device_that_comes_later_is_held_to_the_rate(node, api, sources):
    with node.configured("zones: {disk_rate: 1MiB}"), raw_device(sources):
        pod = Pod(api)
        await_limit(node, pod.id, "wbps=1048576")
        pod.start("main", mounts=[raw_mount("/dev/data")])
        await_limit(node, pod.id, "wbps=1048576", disks=3)
        began = time.monotonic()
        pod.exec("main", "dd if=/dev/zero of=/dev/data oflag=direct bs=256k count=16")
        assert time.monotonic() - began > 3
        node.remove_zones()


@pytest.mark.soak
def test_a_file_server_runs_out_of_descriptors_for_its_zone_alone(node, zone, sources):
    sources("echo here >file")
    greedy, modest = (zone("--volume", f"{SOURCES}:/v") for _ in range(2))
    # Each shell may hold 1,000, and says whether it got them.
    holder = "for n in $(seq 20 1000); do eval \"exec $n</v/file\"; done; echo held; exec sleep infinity"
    script = f"for n in $(seq 17); do (sh -c '{holder}' 2>&1 &) | head -n 1; done"
    said = node.zonectl("exec", greedy, "sh", "-c", script, timeout=600).stdout.decode().splitlines()
    assert said[:16] == ["held"] * 16 and "Too many open files in system" in said[16]
    assert node.zonectl("exec", modest, "cat", "/v/file").stdout == b"here\n"
    assert quotas_hit(node, greedy) == {"open_files"} and not quotas_hit(node, modest)


@pytest.mark.soak
def test_execs_have_a_limit_for_each_zone(node, zone):
    crowded, other = zone("--memory", "512M"), zone()
    execs = []
    try:
        for _ in range(128):
            execs.append(node.spawn("exec", crowded, "sh", "-c", "echo; exec sleep infinity", stdout=-1))
            assert execs[-1].stdout.readline() == b"\n"
        assert b"limit of 128 execs" in node.zonectl("exec", crowded, "true", check=False).stderr
        node.zonectl("exec", other, "true")
        assert quotas_hit(node, crowded) == {"streams"} and not quotas_hit(node, other)
    finally:
        for each in execs:
            each.kill()
            each.communicate()
