"""Heartbeats: what counts as a zone's own silence, and what comes of it. The last tests end the zones."""

import json
import time

import pytest

from support.node import wait_for

DEADLINE_S = 4


@pytest.fixture(scope="module", autouse=True)
def zones_with_a_short_deadline(node, lasting_zones):
    with node.configured(f"heartbeat:\n  interval: 500ms\n  deadline: {DEADLINE_S}s\n  alert_zones: 2\n"):
        lasting_zones(paused=("busybox", "sleep", "infinity"),
                      silent=("--privileged", "--cpus", "1", "busybox", "sleep", "infinity"))
        yield


def hang(node, name):
    """A kernel that has panicked, and waits before saying so, answers nothing."""
    node.zonectl("exec", name, "sh", "-c",
                 "echo 100000 >/proc/sys/kernel/panic; (sleep 1; echo c >/proc/sysrq-trigger) &")


def events_since(node, since):
    lines = node.zonectl("events", "--since", f"{since:.0f}", "--no-follow", "-o", "json").stdout.splitlines()
    return [(event["kind"], event["zone_name"]) for event in map(json.loads, lines)]


def node_time(node):
    return int(node.sh("date +%s").stdout)


def wait_for_state(node, name, state):
    wait_for(lambda: node.inspect(name)["state"] == state, f"{name} to be {state}")


def test_many_silent_zones_raise_an_alert_and_are_kept(node):
    names = ["paused", "silent"]
    since = node_time(node)
    wardens = node.sh("pgrep -x zone-warden").stdout.decode().split()
    # A new zoned gets no word from a stopped warden, so both zones look silent from one moment.
    node.sh(f"kill -STOP {' '.join(wardens)}; systemctl restart zoned")
    wait_for(lambda: ("alert", "") in events_since(node, since), "the alert")
    time.sleep(2 * DEADLINE_S)
    assert [node.inspect(name)["state"] for name in names] == ["unresponsive"] * 2
    node.sh(f"kill -CONT {' '.join(wardens)}")
    wait_for(lambda: ("alert.clear", "") in events_since(node, since), "the alert to clear")
    for name in names:
        wait_for_state(node, name, "running")
        node.zonectl("exec", name, "true")


def test_a_silent_zone_is_removed_but_not_for_time_spent_paused_or_waiting_for_a_cpu(node, repeat):
    paused, silent = (node.inspect(name)["domain"] for name in ("paused", "silent"))
    since = node_time(node)
    node.sh(f"xl pause {paused}")
    hang(node, "silent")
    node.sh(f"xl sched-credit2 -d {silent} -c 2")
    time.sleep(repeat(quick=3 * DEADLINE_S, soak=60))
    assert node.inspect("paused")["state"] == "running"
    assert node.inspect("silent")["state"] != "stopped"

    node.sh(f"xl unpause {paused}")
    before = node_time(node)
    clock = int(node.zonectl("exec", "paused", "date", "+%s").stdout)
    assert before - 1 <= clock <= node_time(node) + 1
    assert ("zone.unresponsive", "paused") not in events_since(node, since)

    # From here on the panicked kernel spins, which slows all else down.
    node.sh(f"xl sched-credit2 -d {silent} -c 0")
    assert node.zonectl("wait", "silent").stdout == b"137\n"
    info = node.inspect("silent")
    assert (info["state"], info["domain"]) == ("stopped", 0)
    assert f"unresponsive for {DEADLINE_S} s" in info["reason"]
    events = events_since(node, since)
    assert events.index(("zone.unresponsive", "silent")) < events.index(("zone.stop", "silent"))
    wait_for_state(node, "paused", "running")


def test_stop_ends_a_zone_that_does_not_answer(node):
    name = "paused"
    node.sh(f"xl pause {node.inspect(name)['domain']}")
    node.zonectl("stop", "-t", "1", name)
    info = node.inspect(name)
    assert (info["state"], info["containers"][0]["exit"]["code"]) == ("stopped", 137)
    assert "after SIGKILL" in info["reason"]
