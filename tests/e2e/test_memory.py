"""A zone holds what it uses, within its limit and what the node has."""

import json
import subprocess

import pytest

from support.node import wait_for
from support.resources import IMAGE, MIB, PROBE, domain_of, memory_left, node_status, pages_left_readable

pytestmark = pytest.mark.usefixtures("probes")


def sh(node, zone, script):
    return node.zonectl("exec", zone, "sh", "-ec", script).stdout.decode().split()


def hold(node, zone, mebibytes):
    """Returns a process that keeps them until /tmp/keep is removed."""
    script = f"touch /tmp/keep; exec load-probe touch {mebibytes} /tmp/keep"
    holder = node.spawn("exec", zone, "sh", "-c", script, stdout=subprocess.PIPE)
    assert holder.stdout.readline().startswith(b"touched")
    return holder


def refusal(node, *args):
    result = node.zonectl(*args, check=False)
    assert result.returncode != 0
    return result.stderr.decode()


@pytest.mark.usefixtures("both_modes")
def test_a_zone_grows_to_its_limit_and_shrinks_back(node, zone, mode):
    name = zone("--memory", "1g", "--network", "default", image=IMAGE)
    # Under PVH, Xen's eight special pages and the ACPI tables come on top.
    assert domain_of(node, name).memory <= 48 * MIB + (mode == "pvh") * 9 * 4096
    total, *buffers = sh(node, name,
                         "awk '/MemTotal/ { print $2 }' /proc/meminfo; cat /proc/sys/net/ipv4/tcp_mem")
    assert 950 * MIB < int(total) * 1024 < 1024 * MIB
    assert buffers == ["12288", "16384", "24576"]
    assert sh(node, name, "load-probe threads 2000") == ["2000"]

    holder = hold(node, name, 900)
    # Xen allows 1 MiB above the limit, of which a PVH zone uses some.
    assert 900 * MIB < domain_of(node, name).memory <= 1024 * MIB + (mode == "pvh") * MIB
    sh(node, name, "rm /tmp/keep")
    assert holder.wait() == 0
    wait_for(lambda: domain_of(node, name).memory < 128 * MIB, "the zone to give its memory back")

    node.zonectl("update", "--memory", "160m", name)
    assert domain_of(node, name).allowed_memory <= 160 * MIB
    assert sh(node, name, "cat /proc/sys/net/ipv4/tcp_mem")[1] == "2560"
    hog = node.zonectl("run", "--zone", name, "--name", "hog", IMAGE, "load-probe", "touch", "170",
                       check=False)
    assert hog.returncode == 137
    assert node.inspect(f"{name}/hog")["containers"][0]["exit"]["reason"] == "OOMKilled"

    node.zonectl("update", "--memory", "300m", name)
    assert sh(node, name, "load-probe touch 200")[0] == "touched"
    assert "a zone that could have 1 GiB needs at least 68 MiB" in refusal(node, "update", "-m", "48m", name)
    assert "not enough memory" in refusal(node, "update", "-m", "1t", name)


def test_pages_that_a_running_zone_gives_back_are_scrubbed(node):
    assert pages_left_readable(node) == 0


@pytest.mark.usefixtures("both_modes")
def test_a_lowered_limit_holds_whatever_the_zone_does(node, zone):
    with node.configured("resources:\n  shrink_deadline: 10s\n"):
        name = zone("--memory", "256m", image=IMAGE)
        holder = hold(node, name, 150)
        node.zonectl("update", "--memory", "128m", name)
        assert holder.wait() == 137
        wait_for(lambda: domain_of(node, name).memory <= 128 * MIB, "the zone to shrink")

        holder = hold(node, name, 70)
        node.sh(f"xl pause {node.inspect(name)['domain']}")
        assert "it still held" in refusal(node, "update", "--memory", "64m", name)
        assert "10 s after its limit became 64 MiB" in node.inspect(name)["reason"]
        holder.wait()


def test_a_full_machine_refuses_newcomers_and_takes_from_those_above_their_request(node, zone):
    since = node.sh("date +%s").stdout.decode().strip()
    with memory_left(node, 500):
        owed = zone("--memory", "400m", "--memory-reservation", "250m", image=IMAGE)
        greedy = zone("--memory", "420m", image=IMAGE)
        assert node_status(node)["requested_memory_bytes"] == (250 + 48) * MIB
        said = refusal(node, "run", "-m", "300m", "--memory-reservation", "300m", IMAGE, "true")
        assert "300 MiB is requested, and other zones have been promised 298 MiB of 46" in said

        taker = hold(node, greedy, 335)
        assert "not enough memory: 48 MiB is wanted" in refusal(node, "run", IMAGE, "true")
        assert taker.poll() is None

        entitled = hold(node, owed, 180)
        assert taker.wait() == 137
        events = node.zonectl("events", "--since", since, "--no-follow", "-o", "json").stdout.splitlines()
        assert {event["zone_name"] for event in map(json.loads, events)
                if event["kind"] == "zone.pressure"} == {greedy}

        # It gets what is left, and is stopped only there.
        assert node.zonectl("exec", greedy, "load-probe", "touch", "335", check=False).returncode == 137
        assert entitled.poll() is None
    wait_for(lambda: node.zonectl("exec", greedy, "load-probe", "touch", "335", check=False).returncode == 0,
             "the zone to have its whole limit again")
    sh(node, owed, "rm /tmp/keep")
    assert entitled.wait() == 0


def test_a_zone_waits_for_memory_while_zoned_is_down(node, zone):
    name = zone("--memory", "256m", image=IMAGE, command=(
        "sh", "-c", "trap 'load-probe touch 150; exit $?' USR1; echo ready; sleep infinity & wait"))
    domain = node.inspect(name)["domain"]
    wait_for(lambda: node.zonectl("logs", name).stdout, "the trap")
    node.sh(f"""{PROBE} allow {domain} 64
        zonectl exec {name} sh -c '(sleep 2; kill -USR1 1) >/dev/null 2>&1 &'; systemctl stop zoned
        until [ "$(xl list {domain} | awk 'END {{ print $3 }}')" -ge 63 ]; do sleep 0.2; done; sleep 3
        systemctl start zoned""")
    assert node.zonectl("wait", name).stdout == b"0\n"
