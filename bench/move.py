"""Saving and restoring beside xl's, waking beside a cold start, and what a sleeping zone holds."""

from collections import defaultdict

from bench.report import Row, compare, compare_turns, progress
from bench.start import PROCESS_BUDGET_KIB, Peers
from support.node import Node

TURNS = 8
SLEEPERS = 6
FILE = "/var/tmp/saved"
IDLE = ("busybox", "sleep", "infinity")


def take_turn(peers: Peers) -> dict[str, float]:
    def timed(*words: str) -> float:
        return peers.milliseconds("timed", *words)[0]

    node = peers.node
    taken = {"start": timed("zonectl", "run", "-d", "--network=none", "--name=idle", *IDLE),
             "sleep": timed("zonectl", "sleep", "idle"), "wake": timed("zonectl", "wake", "idle"),
             "checkpoint": timed("zonectl", "checkpoint", "--stop", "idle", FILE)}
    node.remove_zones()
    taken["restore"] = timed("zonectl", "restore", FILE)
    node.remove_zones()
    node.sh(f"rm {FILE}; sync")
    taken["xl save"] = timed("xl", "save", "guest", FILE)
    taken["xl restore"] = timed("xl", "restore", "-e", FILE)
    node.sh(f"rm {FILE}; sync")
    return taken


def measure_sleepers(peers: Peers) -> Row:
    """Of the root zone's memory, all that is not cache."""
    def held() -> float:
        of_processes = int(peers.node.sh("grep AnonPages /proc/meminfo").stdout.split()[1])
        return peers.call("kernel_memory")[0] + of_processes

    def add_sleepers(count: int) -> None:
        for _ in range(count):
            zone = peers.node.zonectl("run", "-d", "--network=default", *IDLE).stdout.decode().strip()
            peers.node.zonectl("sleep", zone)

    add_sleepers(1)
    before = held()
    add_sleepers(SLEEPERS)
    return compare("sleeping zone with a network: the root zone's memory", "the budget", "KiB",
                   [(held() - before) / SLEEPERS], [PROCESS_BUDGET_KIB], 1.0)


def measure(node: Node) -> list[Row]:
    peers = Peers(node)
    peers.describe_guest("guest")
    peers.call("xl_start", "guest")
    times: dict[str, list[float]] = defaultdict(list)
    for turn in range(TURNS + 1):
        progress(f"Turn {turn} of {TURNS}" if turn else "Warming the caches")
        for name, figure in take_turn(peers).items():
            times[name] += [figure] if turn else []
    node.sh("xl destroy guest")
    pairs = (("sleep", "sleep", "xl save", "xl save"),
             ("checkpoint --stop", "checkpoint", "xl save", "xl save"),
             ("restore", "restore", "xl restore", "xl restore"), ("wake", "wake", "a cold start", "start"))
    rows = [compare_turns(name, peer, "ms", times[ours], times[theirs], 1.0)
            for name, ours, peer, theirs in pairs]
    return [*rows, measure_sleepers(peers)]
