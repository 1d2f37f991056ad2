"""A zone's CPUs: its cap, its pins, and the vCPUs that follow its load."""

import subprocess

import pytest

from support.node import wait_for
from support.resources import IMAGE, SPIN, domain_of, node_status, others_time, probe, weight_and_cap

IDLE = (IMAGE, "sleep", "infinity")
# The readings of a CPU's time and of the clock are up to a millisecond apart, and each is rounded.
NO_TIME = 5


@pytest.fixture(scope="module", autouse=True)
def zones(probes, lasting_zones):
    lasting_zones(wide=("--cpus", "2", *IDLE), pinned=IDLE, other=IDLE)


def refusal(node, *args):
    result = node.zonectl("update", *args, check=False)
    assert result.returncode == 1
    return result.stderr.decode()


def affinities(node):
    rows = map(str.split, node.sh("xl vcpu-list").stdout.decode().splitlines())
    return {(row[1], row[2]): row[6] for row in rows}


def start_spinning(node, zone, name="spin"):
    node.zonectl("run", "-d", "--zone", zone, "--name", name, IMAGE, *SPIN)


def test_limits_are_caps(node):
    assert weight_and_cap(node, "other") == (256, 100)
    node.zonectl("update", "--cpus", "1.25", "other")
    assert (weight_and_cap(node, "other"), domain_of(node, "other").vcpus) == ((256, 125), 2)
    node.zonectl("update", "--cpus", "1", "other")
    assert node.zonectl("exec", "other", "nproc").stdout == b"1\n"
    assert "from 0.01 to 2 CPUs" in refusal(node, "--cpus", "3", "other")
    assert "nothing to change" in refusal(node, "other")


def test_a_pinned_cpu_runs_nothing_else(node, zone):
    assert node_status(node)["exclusive_pinning"]
    start_spinning(node, "other")
    node.sh(f"xl vcpu-pin {node.inspect('other')['domain']} all 1")
    before = affinities(node)
    assert others_time(node, 1, "pinned") > 500

    node.zonectl("update", "--pin", "1", "pinned")
    assert abs(others_time(node, 1, "pinned")) <= NO_TIME
    assert affinities(node) == before
    assert "CPU 0 is kept for the root zone" in refusal(node, "--pin", "0-1", "pinned")
    assert "the node has only CPUs 0-1" in refusal(node, "--pin", "5,", "pinned")
    assert "zone pinned is pinned to CPU 1" in refusal(node, "--pin", "1-1", "other")
    assert "0 of the node's 2 CPUs can still be pinned" in refusal(node, "--pin", "1", "other")
    assert "is not a list of CPUs" in refusal(node, "--pin", "3-1", "other")
    for cpus, cause in ("0", "not permitted"), ("1", "busy"):
        with pytest.raises(AssertionError, match=cause):
            probe(node, "claim", node.inspect("other")["domain"], cpus)

    later = zone(image=IMAGE, command=SPIN)
    node.sh("systemctl restart zoned")
    assert node.inspect("pinned")["pin"] == {"reason": "manual", "cpus": "1"}
    assert abs(others_time(node, 1, "pinned")) <= NO_TIME
    node.zonectl("update", "--unpin", "pinned")
    assert others_time(node, 1, "pinned") > 500

    # Xen ends a dead zone's claim by itself.
    node.zonectl("update", "--pin", "1,", later)
    dead, heir = (node.inspect(name)["domain"] for name in (later, "pinned"))
    try:
        node.sh(f"systemctl stop zoned; xl destroy {dead}")
        assert probe(node, "claim", heir, "1") == "1"
    finally:
        node.sh("systemctl start zoned")
    assert others_time(node, 1, "pinned") > 500
    node.zonectl("rm", "-f", later, "other/spin")
    assert affinities(node) == before
    node.sh(f"xl vcpu-pin {node.inspect('other')['domain']} all all")


def test_a_busy_zone_is_pinned_until_it_is_idle(node):
    with node.configured("resources:\n  shared_cpus: 1\n"):
        start_spinning(node, "pinned")
        assert wait_for(lambda: node.inspect("pinned")["pin"], "the pin") == {"reason": "busy", "cpus": "1"}
        node.zonectl("rm", "-f", "pinned/spin")
        wait_for(lambda: not node_status(node)["pinned_cpus"], "the pin to end")


def test_cpus_go_when_idle_and_come_back(node):
    wait_for(lambda: domain_of(node, "wide").vcpus == 1, "a CPU to be unplugged")
    # Programs count them as they start.
    assert node.zonectl("exec", "wide", "nproc").stdout == b"2\n"


def test_a_pod_without_a_limit_plugs_cpus_under_load(node, api, mode):
    terms = {"unlimited_cpus": True, "cpu_request_millis": 500}
    name = api.call("Create", name="open", terms=terms, mode=mode).zone.name
    assert (weight_and_cap(node, name), domain_of(node, name).vcpus) == ((128, 0), 1)
    node.zonectl("run", "-d", "--zone", name, IMAGE, "sh", "-c", "{0} & {0}".format(" ".join(SPIN)))
    wait_for(lambda: domain_of(node, name).vcpus == 2, "a CPU to be plugged")
    wait_for(lambda: weight_and_cap(node, name) == (64, 0), "its weight to be spread")
    node.zonectl("rm", "-f", name)


def test_a_pod_gains_no_weight_by_plugging_cpus_unannounced(node, api):
    terms = {"unlimited_cpus": True, "cpu_request_millis": 500}
    name = api.call("Create", name="quiet", terms=terms).zone.name
    node.zonectl("run", "-d", "--zone", name, "--privileged", IMAGE, "sh", "-c",
                 "while :; do echo 1 >/sys/devices/system/cpu/cpu1/online; sleep 3; done")
    wait_for(lambda: weight_and_cap(node, name) == (64, 0), "its weight to be spread")
    node.zonectl("rm", "-f", name)


@pytest.mark.soak
def test_the_clock_never_stands_still(node):
    """Xen's own clock would, now and then, on a vCPU that has moved. Four zones on two CPUs keep moving."""
    script = "cd /sys/devices/system/clocksource/*0; echo xen >current_clocksource; load-probe clock 30000"
    run = ("run", "--rm", "--privileged", IMAGE, "sh", "-c", script)
    watchers = [node.spawn(*run, stdout=subprocess.PIPE) for _ in range(4)]
    assert [watcher.communicate()[0] for watcher in watchers] == [b"0\n"] * 4
