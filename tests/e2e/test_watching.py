"""What a zone says of itself, beside what is seen from outside."""

import json
import signal
import subprocess

import pytest

from support.node import DEADLINE, wait_for

READ_NOISE = "dd if=/dev/urandom of=/dev/null bs=1M"
# The kernel runs that helper among zone-init's own mounts.
HIDE_CPU_TIME = """echo '|/proc/%P/root/bin/busybox mount -o bind /dev/null /proc/uptime' \
    >/proc/sys/kernel/core_pattern; sh -c 'kill -SEGV $$' || true"""


def stacks_in(output):
    return {
        frames: int(count)
        for frames, count in (line.split(" ") for line in output.decode().splitlines())
    }


def events_of(node, name, *options):
    lines = node.zonectl("events", "--no-follow", "-o", "json", *options).stdout.splitlines()
    return [event for event in map(json.loads, lines) if event["zone_id"] == name]


@pytest.mark.usefixtures("both_modes")
def test_a_profile_names_what_the_kernel_does(node, zone):
    name = zone("--cpus", "1", command=READ_NOISE.split())
    stacks = stacks_in(node.zonectl("profile", "-t", "2s", name).stdout)
    reading = sum(count for frames, count in stacks.items()
                  if ";do_syscall_64;" in frames and ";urandom_read_iter" in frames)
    assert sum(stacks.values()) / 2 < reading <= 2 * 99 + 1, stacks

    with node.spawn("profile", "-t", "1h", "-F", "999", name, stdout=subprocess.PIPE) as long:
        wait_for(lambda: node.sh("ls /var/lib/hedge/zones/*/sampled", check=False).stdout, "it to begin")
        assert b"profiled already" in node.zonectl("profile", name, check=False).stderr
        long.send_signal(signal.SIGINT)
        assert stacks_in(long.communicate(timeout=DEADLINE)[0]) and long.returncode == 0

    # As a zoned leaves it that is killed in the middle of a sample.
    seen = node.inspect(name)
    node.sh(
        f"systemctl stop zoned; touch /var/lib/hedge/zones/{seen['id']}/sampled; xl pause {seen['domain']}; "
        "systemctl start zoned")
    node.zonectl("exec", name, "kill", "-0", "1")


def test_the_processes_that_start_are_the_zones_own_word(node, zone):
    name = zone()
    zone_id = node.inspect(name)["id"]
    node.zonectl("exec", name, "sh", "-c", "sleep 2", "a\033[2Jb")
    [event
     ] = wait_for(lambda: [event for event in events_of(node, zone_id) if event["message"].startswith("sh ")],
                  "its event")
    assert (event["kind"], event["container"], event["message"], event["reported_by_zone"]) == (
        "process.start", "main", "sh -c sleep 2 a?[2Jb", True)
    assert f"process.start {name}/main (the zone says): sh -c".encode() in node.zonectl(
        "events", "--no-follow").stdout
    node.zonectl("exec", name, "sh", "-c", "for i in $(seq 200); do /bin/true; done")
    wait_for(lambda: any(event["kind"] == "process.untold" for event in events_of(node, zone_id)),
             "a count of the rest")
    assert not any(event["reported_by_zone"] for event in events_of(node, zone_id, "--no-processes"))


def test_a_false_report_and_a_broken_protocol_lead_to_quarantine(node, zone):
    def reason(name):
        return (node.inspect(name).get("quarantine") or {}).get("reason")

    with node.configured("quarantine: {on_false_report: true, on_protocol_violation: true, pause: true}\n"
                         "heartbeat: {interval: 250ms, deadline: 60s}"):
        liar = zone("--privileged", command=READ_NOISE.split())
        node.zonectl("exec", liar, "sleep", "8")
        assert not reason(liar)
        node.zonectl("exec", liar, "sh", "-c", HIDE_CPU_TIME, check=False)
        assert "less than half of the CPU time" in wait_for(lambda: reason(liar), "the audit")

        broken = node.inspect(zone())
        node.sh(f"xenstore-write /local/domain/{broken['domain']}/data/idm nonsense; "
                f"kill -KILL $(pgrep -f '[z]one-warden.*{broken['id']}')")
        assert "IDM protocol" in wait_for(lambda: reason(broken["id"]), "the new warden's word")
    node.zonectl("release", liar)

    node.sh(f"xl destroy {broken['domain']}")
    wait_for(lambda: node.inspect(broken["id"])["state"] == "stopped", "it to be missed")
    assert node.sh(f"cd /var/lib/hedge; ls evidence/{broken['id']}; rm -r evidence").stdout == b"main.ext4\n"
