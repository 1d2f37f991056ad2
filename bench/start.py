"""A cold start beside xl and runc, and what an idle zone costs the root zone."""

import time
from collections import defaultdict

from bench import peers as root_zone
from bench import gvisor, pod_start
from bench.report import Row, compare, progress, usual_turns
from support.node import Node

RUNS = usual_turns(10)
IDLE_ZONES = 8
IDLE_SECONDS = 30
HEARTBEAT_SECONDS = 5
SMALL_ZONE_MIB = 64
BOOT_MIB = 48  # of any zone
PROCESS_BUDGET_KIB = 2048
XL = "xl create, to init"


class Peers:
    def __init__(self, node: Node) -> None:
        self.node = node
        root_zone.install(node)

        # xl's guests are given what a real zone turns out to have.
        node.zonectl("run", "-d", "--name", "model", "busybox", "sleep", "infinity")
        self.command_line, *self.sectors = node.zonectl(
            "exec", "model", "cat", "/proc/cmdline", "/sys/block/xvda/size", "/sys/block/xvdb/size"
        ).stdout.decode().splitlines()
        self.mode = node.inspect("model")["mode"]
        node.remove_zones()

    def call(self, *words: object) -> list[float]:
        return [float(word) for word in root_zone.call(self.node, *words).split()]

    def milliseconds(self, *words: object) -> list[float]:
        # The last peer's pages are still being scrubbed, which must not be the next one's cost.
        time.sleep(2)
        return [microseconds / 1000 for microseconds in self.call(*words)]

    def describe_guest(self, name: str) -> None:
        self.call("xl_describe", name, BOOT_MIB, self.command_line, *self.sectors, self.mode)


def our_phases(peers: Peers) -> dict[str, float]:
    """A zone's record goes with it, so the phases come from a run without --rm."""
    [running] = peers.milliseconds("timed", "zonectl", "run", "--network=none", "--name", "phases",
                                   "busybox", "true")
    phases = {phase["name"]: int(phase["duration_ns"]) / 1e6
              for phase in peers.node.inspect("phases")["start_phases"]}
    peers.node.remove_zones()
    return {**phases, "zonectl, the program and its exit": running - sum(phases.values())}


def measure_starts(peers: Peers) -> list[Row]:
    peers.describe_guest("guest")
    times: dict[str, list[float]] = defaultdict(list)
    phases: dict[str, list[float]] = defaultdict(list)
    for run in range(RUNS + 1):
        progress(f"Run {run} of {RUNS}" if run else "Warming the caches")
        taken = {}
        [taken["zone"]] = peers.milliseconds("zone_start")
        [taken["toolstack"]] = peers.milliseconds("toolstack_start", "guest", peers.command_line, peers.mode)
        taken["xl"], taken["xl alone"] = peers.milliseconds("xl_start", "guest")
        peers.node.sh("xl destroy guest")
        [taken["runc"]] = peers.milliseconds("runc_start")
        [taken["runsc"]] = peers.milliseconds("timed", *gvisor.RUNSC.split(), "--network=none", "run",
                                              "--bundle=bundle", "bench")
        for results, sample in ((times, taken), (phases, our_phases(peers))):
            for name, value in sample.items():
                results[name] += [value] if run else []
    return [compare("cold run --rm, start to exit", XL, "ms", times["zone"], times["xl"], target=1.0),
            compare("cold run --rm, start to exit", "runc run, in the root zone", "ms", times["zone"],
                    times["runc"]),
            compare("cold run --rm, start to exit", "runsc run, in the root zone", "ms", times["zone"],
                    times["runsc"]),
            compare("toolstack", "xl create, to its exit", "ms", times["toolstack"], times["xl alone"], 0.25),
            *(compare(f"phase: {name}", XL, "ms", samples, times["xl"]) for name, samples in phases.items())]


def wakeups_per_minute(peers: Peers, *patterns: str) -> list[float]:
    def count() -> list[tuple[float, float]]:
        return [(peers.call("wakeups", pattern)[0], time.monotonic()) for pattern in patterns]

    before = count()
    time.sleep(IDLE_SECONDS)
    return [(late - early) * 60 / (ended - began) / IDLE_ZONES
            for (early, began), (late, ended) in zip(before, count())]


def measure_idle(peers: Peers) -> list[Row]:
    node = peers.node
    progress(f"Idling {IDLE_ZONES} zones of {SMALL_ZONE_MIB} MiB, then as many xl guests")
    empty, daemon_empty = peers.call("kernel_memory")[0], peers.call("resident_memory", "zoned")[0]
    for _ in range(IDLE_ZONES):
        node.zonectl("run", "-d", "--memory", f"{SMALL_ZONE_MIB}M", "busybox", "sleep", "infinity")
    time.sleep(2 * HEARTBEAT_SECONDS)
    our_wakeups, our_backend_wakeups = wakeups_per_minute(peers, "^zone", "xvd[ab]")
    daemon_share = max(peers.call("resident_memory", "zoned")[0] - daemon_empty, 0) / IDLE_ZONES
    processes = [warden + daemon_share for warden in peers.call("resident_memory", "zone-warden")]
    our_kernel = (peers.call("kernel_memory")[0] - empty) / IDLE_ZONES
    node.remove_zones()

    for number in range(IDLE_ZONES):
        peers.describe_guest(f"idle{number}")
    empty = peers.call("kernel_memory")[0]
    for number in range(IDLE_ZONES):
        peers.call("xl_start", f"idle{number}")
    [their_backend_wakeups] = wakeups_per_minute(peers, "xvd[ab]")
    their_kernel = (peers.call("kernel_memory")[0] - empty) / IDLE_ZONES
    for number in range(IDLE_ZONES):
        node.sh(f"xl destroy idle{number}")

    return [compare("idle zone: its processes' memory", "the budget", "KiB", processes,
                    [PROCESS_BUDGET_KIB], 1.0),
            compare("idle zone: kernel memory, back ends included", "xl guest", "KiB", [our_kernel],
                    [their_kernel]),
            compare("idle zone: wake-ups of daemons and warden", "its heartbeats", "/min", [our_wakeups],
                    [60 / HEARTBEAT_SECONDS]),
            compare("idle zone: wake-ups of Linux's blkback", "xl guest", "/min", [our_backend_wakeups],
                    [their_backend_wakeups])]


def measure(node: Node) -> list[Row]:
    peers = Peers(node)
    gvisor.install(node)
    return measure_starts(peers) + measure_idle(peers) + pod_start.measure(node)
