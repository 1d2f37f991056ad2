"""Each daemon, the wardens and the power fail at each step of a pod's pull, start, stop and removal."""

import contextlib
import itertools
import json
import os
import random
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import oci, strikes
from support.holdings import assert_holdings, holdings, install_holdings
from support.mock_registry import MockRegistry
from support.node import wait_for
from support.runtime import LOGS, Runtime
from tools.cluster.cri import CriFailure

pytestmark = pytest.mark.soak

STRIDE = int(os.environ.get("HEDGE_SOAK_STRIDE", 1))
LIVES = int(os.environ.get("HEDGE_SOAK_LIVES", 1000))
DAEMONS = ("zoned", "zone-net", "zone-cri", "zone-orchestrator")
# zone-orchestrator has no part in a pod's life, so it shares a turn.
VICTIMS = {"zoned": "", "zone-net": strikes.unit("zone-net"), "zone-cri": strikes.unit("zone-cri"),
           "wardens": f"{strikes.WARDENS} {strikes.unit('zone-orchestrator')}"}
DATABASES = ("zones.db", "cri.db", "images/images.db")


@pytest.fixture
def image(node):
    """On a node without containerd, so that a boot needs no set-up."""
    with MockRegistry(port=node.registry_port) as registry:
        name = registry.add(oci.Image(oci.busybox_layer(), oci.tar(oci.file("mark", b"whole"))))
        node.sh(f"mkdir -p {LOGS} /etc/cni/net.d; cat >/etc/cni/net.d/crashes.conflist", input=json.dumps({
            "cniVersion": "1.0.0", "name": "crashes", "plugins": [
                {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.77.0.0/24"}}]}).encode())
        with node.configured("kubernetes: {containerd: none}\n"
                             f"registries: {{'{registry.host}': {{plain_http: yes}}}}", restart=True):
            yield name
        node.sh(f"rm -r {LOGS} /etc/cni/net.d/crashes.conflist")


def await_health(node):
    wait_for(lambda: node.zonectl("status", check=False).returncode == 0, "the daemons to be back")


def runtime_of(node):
    return Runtime(node.home / "nodes" / node.name / "cri.sock")


def live(node, image):
    """Gives up at the first failure. Returns whether the pull was reported done, and the image ran."""
    pulled = ran = False
    with runtime_of(node) as cri, contextlib.suppress(CriFailure):
        cri.call("PullImage", {"image": {"image": image}})
        pulled = True
        pod = cri.run_pod("victim")
        ran = cri.sh(cri.start(pod, "main", image={"image": image}), "cat /mark") == (0, "whole")
        for method in "StopPodSandbox", "RemovePodSandbox":
            cri.call(method, {"pod_sandbox_id": pod})
    return pulled, ran


def is_settled(cri):
    """A pod that counts as ready has to work."""
    try:
        return all(cri.sh(each, "cat /mark") == (0, "whole")
                   for each in cri.containers(state={"state": "CONTAINER_RUNNING"}))
    except CriFailure:
        return False


def is_cleared(cri):
    try:
        for pod in cri.pods():
            cri.call("RemovePodSandbox", {"pod_sandbox_id": pod})
    except CriFailure:
        return False
    return True


def clear_up(node, image, pulled, is_proven=False):
    await_health(node)
    with runtime_of(node) as cri:
        wait_for(lambda: is_settled(cri), "the pod to be whole or gone")
        wait_for(lambda: is_cleared(cri) and not node.zone_ids(), "the pod to be removed")
    if pulled or node.zonectl("image", "ls").stdout.count(image.rsplit(":", 1)[0].encode()):
        if not is_proven:
            assert node.zonectl("run", "--rm", "--pull", "never", image, "cat", "/mark").stdout == b"whole"
        wait_for(lambda: node.zonectl("image", "rm", image, check=False).returncode == 0,
                 "the image to be free")


def stored_files(node):
    return node.sh("cd /var/lib/hedge/images; find . -type f ! -name 'images.db*' | sort").stdout


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_kill_at_each_step_leaves_a_pod_whole_or_gone(node, image, assert_nothing_held, victim):
    stored = stored_files(node)
    with strikes.installed(node):
        for step in itertools.count(1 + list(VICTIMS).index(victim) % STRIDE, STRIDE):
            strikes.arm(node, "step", step, VICTIMS[victim])
            pulled, ran = live(node, image)
            has_struck = strikes.has_struck(node, "step")
            clear_up(node, image, pulled, is_proven=ran and victim != "zoned")
            assert_nothing_held()
            wait_for(lambda: stored_files(node) == stored, "the image's files to go")
            if not has_struck:
                break
    assert step > 20


def assert_sound(node, database, directory):
    for part in "", "-wal":
        (directory / f"db{part}").write_bytes(node.sh(f"cat /var/lib/hedge/{database}{part}").stdout)
    with contextlib.closing(sqlite3.connect(directory / "db")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_power_cut_at_each_step_loses_no_pulled_image_and_no_lasting_zone(node, image, tmp_path):
    node.zonectl("run", "-d", "--name", "lasting", "--restart", "always", "busybox", "sleep", "infinity")
    node.sh("sync")
    for step in itertools.count(1, STRIDE):
        strikes.install(node)
        strikes.arm(node, "step", step, strikes.POWER)
        pulled, _ = live(node, image)
        was_cut = strikes.has_struck(node, "step")
        if was_cut:
            wait_for(lambda: node.zonectl("node", "status", check=False).returncode, "the node to be off")
            node.up()
        wait_for(lambda: node.inspect("lasting")["state"] == "running", "the lasting zone to be back")
        node.zonectl("rm", "-f", "lasting")
        clear_up(node, image, pulled)
        install_holdings(node)
        wait_for(lambda: not [held for held in holdings(node) if held[0].startswith("/var/lib/")],
                 "its files to go")
        for database in DATABASES:
            assert_sound(node, database, tmp_path)
        if not was_cut:
            break
        node.zonectl("run", "-d", "--name", "lasting", "--restart", "always", "busybox", "sleep", "infinity")
    assert step > 20


def footprints(node):
    """Each daemon's private memory in KiB, and its descriptors."""
    script = "".join(f"cd /proc/$(systemctl show -P MainPID {name})\n"
                     "awk '/^RssAnon/ { print $2 }' status; ls fd | wc -l\n"
                     for name in DAEMONS)
    numbers = list(map(int, node.sh(script).stdout.split()))
    return dict(zip(DAEMONS, zip(numbers[::2], numbers[1::2])))


def test_a_thousand_lives_with_random_kills_leak_nothing(node, image):
    """Daemons are killed in the first half. In the second only wardens are, so that growth can show."""
    dice = random.Random(1)
    at_rest = holdings(node)

    def pods_life(number):
        with runtime_of(node) as cri, contextlib.suppress(CriFailure):
            pod = cri.run_pod(f"life{number}")
            cri.start(pod, "main")
            cri.call("RemovePodSandbox", {"pod_sandbox_id": pod})
            return True
        # As kubelet would, or they would fill the node.
        await_health(node)
        with runtime_of(node) as cri, contextlib.suppress(CriFailure):
            for pod in cri.call("ListPodSandbox")["items"]:
                if pod["metadata"]["uid"] == f"life{number}":
                    cri.call("RemovePodSandbox", {"pod_sandbox_id": pod["id"]})

    def one_life(number):
        """Every fourth is a pod's, with a network. The others are `zonectl run`'s."""
        if (node.zonectl("run", "--rm", "busybox", "echo", "lived", check=False).stdout == b"lived\n"
                if number % 4 else pods_life(number)):
            return True
        await_health(node)

    def live_through(count, victims):
        with ThreadPoolExecutor(2) as pool:
            lives = [pool.submit(one_life, number) for number in range(count)]
            while not all(life.done() for life in lives):
                time.sleep(dice.uniform(1, 30))
                victim = dice.choice(victims)
                node.sh("pkill -KILL -x zone-warden" if victim == "wardens" else
                        f"systemctl kill --kill-who=main --signal=KILL {victim}", check=False)
                node.zonectl("metrics", check=False)
        assert sum(bool(life.result()) for life in lives) > count / 2
        clear_up(node, image, pulled=False)
        assert_holdings(node, at_rest)
        return footprints(node)

    live_through(LIVES // 2, [*DAEMONS, "wardens"])
    before, after = live_through(LIVES // 4, ["wardens"]), live_through(LIVES // 4, ["wardens"])
    for name in DAEMONS:
        assert after[name][0] <= before[name][0] + 512, (before, after)
        assert after[name][1] <= before[name][1] + 2, (before, after)
