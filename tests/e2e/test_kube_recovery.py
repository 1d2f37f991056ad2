"""Pods outlive the daemons around them, and kubelet learns the truth when a zone does not."""
import contextlib

import pytest

from support.cluster import container, container_status, pod, zones_of
from support.node import wait_for

# The shell reads from a pipe that stays empty, to pause without starting a program.
COUNT = "mkfifo /pause; exec 3<>/pause; while :; do echo $((n += 1)); read -t 0.2 <&3; done"
MORTAL = "trap 'echo last words; echo bye >/dev/termination-log; exit 7' USR1; sleep infinity & wait"


@pytest.fixture(scope="module")
def pods(module_kube):
    module_kube.apply(pod("steady", container("counter", COUNT), container("mortal", MORTAL)),
                      pod("runc", runtime=None), pod("job", restartPolicy="Never"), pod("server"))
    for name in ("steady", "runc", "job", "server"):
        module_kube.wait_ready(name)
    return module_kube


def zone_of(node, kube, name):
    only, = zones_of(node, kube.get(name))
    return only


def counted(kube):
    """How far the log has come, or 0 while kubelet cannot tell."""
    shown = kube.kubectl("logs", "steady", "--container=counter", check=False)
    numbers = shown.stdout.decode().split() if shown.returncode == 0 else []
    if not all(map(str.isdigit, numbers)):
        return 0
    assert numbers == [str(number + 1) for number in range(len(numbers))]
    return len(numbers)


def wait_for_more_lines(kube):
    before = wait_for(lambda: counted(kube), "the log")
    wait_for(lambda: counted(kube) > before, "the log to grow")


@contextlib.contextmanager
def killed(node, *units):
    """They get SIGKILL, and stay down for a while."""
    names = " ".join(units)
    try:
        node.sh(f"for unit in {names}; do kill -KILL $(systemctl show -P MainPID $unit); done; "
                f"systemctl stop {names}")
        yield
    finally:
        node.sh(f"systemctl start {names}")


def identities(kube):
    return [(seen["status"]["podIP"], container_status(seen, name)["containerID"],
             container_status(seen, name)["state"], container_status(seen, name)["restartCount"])
            for seen, name in ((kube.get("steady"), "counter"), (kube.get("runc"), "main"))]


def end_mortal(node, kube):
    zone = zone_of(node, kube, "steady")
    name, = (entry["name"] for entry in zone["containers"]
             if entry["name"].startswith("mortal.") and entry["state"] == "running")
    node.zonectl("kill", "--signal", "USR1", f"{zone['id']}/{name}")
    node.zonectl("wait", f"{zone['id']}/{name}", check=False)


def test_killing_a_daemon_restarts_no_container_and_loses_no_line(node, pods):
    before = identities(pods)
    for unit in ("zoned", "zone-net", "kubelet"):
        with killed(node, unit):
            pass
        wait_for_more_lines(pods)

    with killed(node, "zone-cri"):
        end_mortal(node, pods)
    last = pods.wait_restarted("steady", "mortal")["lastState"]["terminated"]
    assert (last["exitCode"], last["message"]) == (7, "bye\n")
    assert pods.logs("steady", "--container=mortal", "--previous") == "last words\n"

    # That kubelet replaces a container shows that it has looked at the pod since.
    with killed(node, "containerd"):
        end_mortal(node, pods)
        pods.wait_restarted("steady", "mortal", 2)
        wait_for_more_lines(pods)
    assert pods.sh("runc", "echo alive") == "alive\n"
    assert identities(pods) == before


def test_a_destroyed_zone_fails_a_job_and_is_replaced_for_a_server(node, pods):
    zones = [zone_of(node, pods, name) for name in ("job", "server")]
    node.sh("\n".join(f"xl destroy {zone['domain']}" for zone in zones))
    seen = pods.wait_finished("job")
    assert seen["status"]["phase"] == "Failed"
    assert container_status(seen, "main")["state"]["terminated"]["exitCode"] == 137
    assert pods.wait_restarted("server", "main")["lastState"]["terminated"]["exitCode"] == 137
    assert zone_of(node, pods, "server")["id"] != zones[1]["id"]
    assert zones_of(node, seen) == []


def test_a_frozen_zone_holds_up_nothing_and_can_be_deleted(node, pods):
    seen = pods.wait_ready("server")
    node.sh(f"xl pause {zone_of(node, pods, 'server')['domain']}")
    wait_for_more_lines(pods)
    pods.kubectl("delete", "pod", "server")
    assert zones_of(node, seen) == []
