"""OpenCL through a GPU zone. The zone has an emulated display card, and PoCL's CPU device does the work."""

import contextlib
import re
import select
import subprocess

import pytest

from support import drivers
from support.cluster import cluster_offering, container, pod, zones_of
from support.node import BUILD, DEADLINE, temporary_node, wait_for

pytestmark = pytest.mark.soak

IMAGE, PROBES = "hedge/opencl:default", "/var/tmp/probes"
OUT_OF_RESOURCES = -5
ONE = {"limits": {"hedge/gpu-share": 1}}
USER = ("run", "-i", "--gpu-share", "Compute", "-v", f"{PROBES}:/probes:ro")
LIST_SERVERS = """for process in $(pidof pocld); do cd /proc/$process
    awk '/^Uid/ { print $2 }' status; cat cgroup; for kind in net pid mnt ipc; do readlink ns/$kind; done
done"""
SERVER_TRAITS = 6


def declare(node, more=""):
    node.configure(f"volumes: {{allowed_paths: [{PROBES}]}}\ndrivers:\n  compute: "
                   f"{{kind: GPU, device: '{drivers.CARD}', shares: 2, quota: 8MiB{more}}}\n")


@pytest.fixture(scope="module")
def equipped(assert_no_faults):
    with temporary_node(HEDGE_QEMU_OPTIONS=drivers.behind_ports(drivers.DISPLAY_CARD)) as node:
        for archive in "driver-kernel.tar", "opencl.tar":
            node.zonectl("image", "import", BUILD / "images" / archive, timeout=600)
        node.sh(f"install -D /dev/stdin {PROBES}/opencl-probe",
                input=(BUILD / "tests/opencl-probe").read_bytes())
        declare(node)
        drivers.await_service(node)
        yield node
        assert_no_faults(node)


class Program:
    """A run of opencl-probe."""

    def __init__(self, process):
        self.process = process

    def tell(self, word):
        self.process.stdin.write(f"{word}\n".encode())

    def hear(self):
        assert select.select([self.process.stdout], [], [], 2 * DEADLINE)[0], "the probe says nothing"
        return self.process.stdout.readline().decode().strip()

    def ask(self, word):
        self.tell(word)
        return self.hear()


@contextlib.contextmanager
def programs(spawn, *commands):
    """They start at once."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "bufsize": 0}
    started = [Program(spawn(*command, **streams)) for command in commands]
    try:
        assert [each.hear() for each in started] == ["a device of 8 MiB"] * len(started)
        yield started
    finally:
        for each in started:
            each.process.kill()
            each.process.communicate()


def list_servers(node):
    return node.zonectl("exec", "driver-compute", "sh", "-c", LIST_SERVERS, check=False).stdout.split()


def refusal(node, *words):
    return node.zonectl(*words, check=False).stderr.decode()


def test_a_zone_has_its_share_until_it_stops(equipped):
    node = equipped
    assert node.inspect("driver-compute")["devices"] == [drivers.CARD]
    assert "has no driver" in refusal(node, "run", "--gpu-share", "other", "busybox")
    assert "cannot sleep" in refusal(node, *USER, "--sleep-after", "1m", "busybox")
    for name in "first", "second":
        node.zonectl(*USER, "-d", "--name", name, IMAGE, "busybox", "sleep", "1d")
    gpu_zone = node.inspect("driver-compute")["id"]
    node.sh("systemctl restart zoned zone-orchestrator")
    drivers.await_service(node)
    assert node.inspect("driver-compute")["id"] == gpu_zone
    assert "every share of the GPU Compute is taken" in refusal(node, *USER, "busybox")
    assert "it has a share of a GPU" in refusal(node, "sleep", "first")
    node.zonectl("stop", "-t", "0", "first")
    node.zonectl(*USER, "--rm", "busybox", "true")


def test_after_a_crash_under_load_a_program_waits_for_the_gpu_zone(equipped):
    node = equipped
    command = ("exec", "-i", "second", "/probes/opencl-probe")
    with programs(node.spawn, command) as (busy,):
        assert busy.ask("1 " * 5000) == "right"
        node.zonectl("run", "--zone", "driver-compute", "--privileged", "busybox",
                     "sh", "-c", "echo c >/proc/sysrq-trigger", check=False)
    with programs(node.spawn, command) as (program,):
        assert program.ask(5) == "right"
    assert drivers.figures(node, "starts_total") == {"compute": 1}
    node.zonectl("rm", "-f", "first", "second")


def test_quarantine_cuts_the_channel(equipped):
    node = equipped
    node.zonectl(*USER, "-d", "--name", "suspect", IMAGE,
                 "sh", "-c", "mkfifo /idle; /probes/opencl-probe <>/idle")
    wait_for(lambda: len(list_servers(node)) == SERVER_TRAITS, "its server")
    node.zonectl("quarantine", "suspect")
    wait_for(lambda: not list_servers(node), "its server to go")
    node.zonectl("release", "suspect")
    node.zonectl("rm", "-f", "suspect")


@pytest.fixture(scope="module")
def kubernetes(equipped):
    with cluster_offering(equipped, "hedge/gpu-share", 2) as made:
        yield made


def user(name, resources=ONE, **more):
    main = container("main", image=IMAGE, resources=resources,
                     volumeMounts=[{"name": "probes", "mountPath": "/probes", "readOnly": True}])
    return pod(name, main, annotations={"hedge/memory": "256"},
               volumes=[{"name": "probes", "hostPath": {"path": PROBES}}], **more)


def test_two_pods_compute_at_once_and_apart(kubernetes):
    names = "steady", "wild"
    kubernetes.apply(*map(user, names))
    for name in names:
        kubernetes.wait_ready(name)
    kubernetes.apply(user("third"))
    kubernetes.wait_event("third", "Insufficient hedge/gpu-share")
    kubernetes.kubectl("delete", "pod", "third")

    commands = [("exec", "-i", name, "--", "/probes/opencl-probe") for name in names]
    with programs(kubernetes.spawn, *commands) as (steady, wild):
        for seed in range(1, 6):
            steady.tell(seed)
            wild.tell(100 * seed)
            assert (steady.hear(), wild.hear()) == ("right", "right")

        listed = list_servers(kubernetes.node)
        assert len(set(listed)) == 2 * SERVER_TRAITS and b"0" not in listed
        # Each look leaves its buffers full, and frees them.
        assert [each.ask("look") for each in (steady, wild, wild, steady)] == ["0 left over"] * 4

        # Its running result takes part of the eighth.
        for kind in "hoard", "images":
            assert wild.ask(kind) == f"7 MiB, then {OUT_OF_RESOURCES}"
            assert (steady.ask(7), wild.ask(8)) == ("right", "right")

        assert re.search("server disconnect|error .* on read", wild.ask("crash"))
        assert steady.ask(9) == "right"
        assert b"has ended with signal 11" in kubernetes.node.zonectl("logs", "driver-compute").stderr

        kubernetes.kubectl("delete", "pod", "wild")
        kubernetes.node.pool_settings = "pool: {least: 1, most: 1}\n"
        declare(kubernetes.node)
        wait_for(lambda: b"1/1" in kubernetes.node.zonectl("pool").stdout, "a warm zone")
        kubernetes.apply(user("next"))
        zone, = zones_of(kubernetes.node, kubernetes.wait_ready("next"))
        assert kubernetes.node.inspect(zone["id"])["start_phases"][0]["name"] == "claim"
        with programs(kubernetes.spawn, ("exec", "-i", "next", "--", "/probes/opencl-probe")) as (heir,):
            assert (heir.ask("look"), heir.ask(1), steady.ask(10)) == ("0 left over", "right", "right")
    kubernetes.kubectl("delete", "pod", "steady", "next")


def test_what_cannot_have_a_share_is_told(kubernetes):
    for name, made, words in (
            ("bare", pod("bare", container("main", resources=ONE), runtime=None), "gpu-share needs a zone"),
            ("greedy", user("greedy", {"limits": {"hedge/gpu-share": 2}}), "only one hedge/gpu-share"),
            ("early", pod("early", initContainers=[container("init", "true", resources=ONE)]),
             "only if another container asks for it too")):
        kubernetes.apply(made)
        kubernetes.wait_event(name, words)
        kubernetes.kubectl("delete", "pod", name)


def test_a_gpu_zone_that_cannot_serve_offers_nothing(kubernetes):
    node = kubernetes.node
    declare(node, ", files: /dev/dri/*")
    wait_for(lambda: "there is no device file /dev/dri/*" in drivers.complaints(node), "the reason")
    kubernetes.await_offer("hedge/gpu-share", 2, 0)
