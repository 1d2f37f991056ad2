"""zoned and wardens die at awkward moments, and zones do not notice."""

import itertools
import json
import subprocess

import pytest

from support import strikes
from support.node import wait_for

COUNT_UNTIL_TOLD = "i=0; until [ -e /enough ]; do echo $((i += 1)); echo e$i >&2; usleep 5000; done; exit 7"


def zoned_answers(node):
    return node.zonectl("ps", check=False).returncode == 0


def kill_zoned(node):
    node.sh("kill -KILL $(systemctl show -P MainPID zoned)")


def warden_pid(node, zone_id):
    return node.sh(f"cat /sys/fs/cgroup/hedge/{zone_id}/cgroup.procs").stdout.decode().strip()


def end_warden(node, zone_id, signal="KILL"):
    pid = wait_for(lambda: warden_pid(node, zone_id), "a warden")
    node.sh(f"kill -{signal} {pid}")
    wait_for(lambda: warden_pid(node, zone_id) != pid, "the warden to end")


def wait_for_more_output(node, name):
    def size():
        return len(node.zonectl("logs", name, check=False).stdout)
    before = wait_for(size, "output")
    wait_for(lambda: size() > before, "more output")


def assert_counted(stdout, stderr):
    count = len(stdout.split())
    assert count > 0
    assert stdout.split() == [b"%d" % n for n in range(1, count + 1)]
    assert stderr.split() == [b"e%d" % n for n in range(1, count + 1)]


def test_killing_zoned_and_wardens_loses_and_repeats_no_line(node, repeat, tmp_path):
    with open(tmp_path / "out", "wb") as out, open(tmp_path / "err", "wb") as err:
        run = node.spawn("run", "--name", "counter", "busybox", "sh", "-c", COUNT_UNTIL_TOLD,
                         stdout=out, stderr=err)
    wait_for_more_output(node, "counter")
    before = node.inspect("counter")
    for _ in range(repeat(quick=2, soak=25)):
        for disturb in (lambda: end_warden(node, before["id"]),
                        lambda: kill_zoned(node),
                        lambda: end_warden(node, before["id"], "TERM")):
            disturb()
            wait_for_more_output(node, "counter")

    node.sh("systemctl stop zoned")
    end_warden(node, before["id"])
    node.sh("systemctl start zoned")
    wait_for_more_output(node, "counter")

    # An environment may hold secrets, so it is not stored.
    before["containers"][0]["process"]["env"] = []
    assert node.inspect("counter")["containers"] == before["containers"]
    node.zonectl("exec", "counter", "touch", "/enough", check=False)
    assert run.wait(120) == 7
    logs = node.zonectl("logs", "counter")
    assert_counted(logs.stdout, logs.stderr)
    assert (tmp_path / "out").read_bytes() == logs.stdout


def test_an_exit_is_kept_while_zoned_and_the_warden_are_both_dead(node, zone):
    # It ends by itself once the warden has had time to die, and its last output has to wait in the zone.
    name = zone(command=("sh", "-c", "until [ -e /go ]; do sleep 0.2; done; sleep 6; seq 1000; exit 9"))
    info = node.inspect(name)
    node.zonectl("exec", name, "touch", "/go")
    node.sh(f"systemctl stop zoned; echo 1 >/sys/fs/cgroup/hedge/{info['id']}/cgroup.kill; sleep 8; "
            "systemctl start zoned")
    assert node.zonectl("wait", name).stdout == b"9\n"
    assert node.zonectl("logs", name).stdout.split() == [b"%d" % n for n in range(1, 1001)]


def check_that_a_slow_client_misses_nothing(node, name):
    run = node.spawn("run", "--zone", name, "--name", "slow", "busybox",
                     "head", "-c", "20000000", "/dev/zero", stdout=subprocess.PIPE)
    assert run.stdout.read(1) == b"\0"
    # Unread, the log fills and the container has to wait.
    wait_for(lambda: len(node.zonectl("logs", f"{name}/slow").stdout) > 700000, "the log to fill")
    assert len(run.stdout.read()) == 20000000 - 1
    assert run.wait(120) == 0
    assert 0 < len(node.zonectl("logs", f"{name}/slow").stdout) <= 1 << 20


def check_that_a_stalled_client_does_not_make_a_kill_cost_the_zone(node, name):
    run = node.spawn("run", "--zone", name, "--name", "stalled", "busybox", "yes", stdout=subprocess.PIPE)
    assert run.stdout.read(2) == b"y\n"
    sizes = []
    # Until then, segments go while ls looks at them.
    wait_for(lambda: sizes.append(node.sh("ls -l /var/lib/hedge/zones/*/logs", check=False).stdout)
             or sizes[-3:] == sizes[-1:] * 3, "the container to be held back")
    node.zonectl("kill", f"{name}/stalled")
    assert node.inspect(name)["state"] == "running"
    run.communicate(timeout=120)
    assert run.returncode == 137


def test_an_attached_client_holds_its_container_back_when_the_log_is_small(node, zone):
    with node.configured("zones:\n  log_size: 1M\n"):
        name = zone()
        check_that_a_slow_client_misses_nothing(node, name)
        check_that_a_stalled_client_does_not_make_a_kill_cost_the_zone(node, name)


def test_input_goes_on_through_a_new_warden_with_a_warning(node):
    run = node.spawn("run", "-i", "--name", "echo", "busybox", "cat",
                     stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    run.stdin.write(b"one\n")
    run.stdin.flush()
    assert run.stdout.readline() == b"one\n"
    end_warden(node, node.inspect("echo")["id"])
    assert b"may not have arrived" in run.stderr.readline()
    assert run.communicate(b"two\n", timeout=120)[0] == b"two\n"
    assert run.returncode == 0


@pytest.fixture
def zoned_dies_during(node):
    """Gives a function that runs an action with zoned set to die at a call, and says whether it did."""
    def run(function, occurrence, action):
        strikes.arm(node, function, occurrence)
        action()
        died = strikes.has_struck(node, function)
        wait_for(lambda: zoned_answers(node), "zoned to be back")
        return died

    with strikes.installed(node):
        yield run


def is_whole_or_gone(node):
    zones = json.loads(node.zonectl("ps", "-a", "-o", "json").stdout)
    if zones and zones[0]["state"] == "running":
        return node.zonectl("exec", "victim", "true", check=False).returncode == 0
    return not zones or (zones[0]["state"] == "stopped" and zones[0]["containers"][0]["exit"]["code"] == 137)


def test_zoned_dies_at_each_step_of_a_life(node, assert_nothing_held, zoned_dies_during, repeat):
    def live():
        for command in (["run", "-d", "--name", "victim", "-m", "64M", "busybox", "sleep", "infinity"],
                        ["stop", "-t", "0", "victim"], ["rm", "victim"]):
            if node.zonectl(*command, check=False).returncode != 0:
                return

    # A thread starts each slow step, connect each request to the zone, and ioctls are inside the slow steps.
    for function, stride in ("pthread_create", 1), ("connect", 1), ("ioctl", repeat(quick=23, soak=1)):
        deaths = 0
        for occurrence in itertools.count(1, stride):
            if not zoned_dies_during(function, occurrence, live):
                break
            deaths += 1
            wait_for(lambda: is_whole_or_gone(node), f"the zone to settle after {function} {occurrence}")
            node.remove_zones()
            assert_nothing_held()
        assert deaths >= 3, function
