"""What pinning saves a zone beside busy neighbours, and what a node full of idle pods costs."""

import time
from collections import defaultdict
from typing import NamedTuple

from bench.cri import Client
from bench.pods import USUAL_VOLUMES, Pod
from bench.report import Row, compare, progress
from support.node import Node, temporary_node
from support.resources import IMAGE, MIB, SPIN, debians_xen, domains, install_probes
from tools.cluster.cri import Cri
from tools.cluster.root_zone import RootZone

ROUNDS = 5
WORK_MS = 3000
NEIGHBOURS = 3
FEW, MANY = 4, 40
IDLE_POD_MIB = 48
SETTLING_SECONDS = 20
IDLE_SECONDS = 30


def microseconds_for_a_round(node: Node) -> float:
    return 1000 * WORK_MS / int(node.zonectl("exec", "worker", "load-probe", "work", str(WORK_MS)).stdout)


def measure_neighbours(node: Node, xen: str) -> list[Row]:
    install_probes(node)
    node.zonectl("run", "-d", "--name", "worker", IMAGE, "sleep", "infinity")
    neighbours = []
    for number in range(NEIGHBOURS):
        node.zonectl("run", "-d", "--name", f"busy{number}", IMAGE, *SPIN)
        neighbours.append(node.inspect(f"busy{number}")["domain"])
        node.sh(f"xl pause {neighbours[-1]}")

    def tell_neighbours(verb: str) -> None:
        node.sh("; ".join(f"xl {verb} {domain}" for domain in neighbours))

    times: dict[str, list[float]] = defaultdict(list)
    for number in range(ROUNDS):
        progress(f"Neighbours on {xen}: round {number + 1} of {ROUNDS}")
        times["alone"].append(microseconds_for_a_round(node))
        tell_neighbours("unpause")
        times["unpinned"].append(microseconds_for_a_round(node))
        node.zonectl("update", "--pin", "1", "worker")
        times["pinned"].append(microseconds_for_a_round(node))
        node.zonectl("update", "--unpin", "worker")
        tell_neighbours("pause")
    node.remove_zones()
    return [compare(f"work beside {NEIGHBOURS} busy zones, {how}, on {xen}", "the same, alone", "us",
                    times[how], times["alone"],
                    round(1 / 0.9, 2) if (how, xen) == ("pinned", "our Xen") else None)
            for how in ("pinned", "unpinned")]


class Idleness(NamedTuple):
    daemons_mib: list[float]
    wardens_mib: list[float]
    root_percent: list[float]
    zones_percent: list[float]
    largest_zone_mib: list[float]


def watch_idleness(client: Client) -> Idleness:
    """In percent of a CPU, as Xen counts it."""
    time.sleep(SETTLING_SECONDS)
    before, began = domains(client.node), time.monotonic()
    time.sleep(IDLE_SECONDS)
    after, seconds = domains(client.node), time.monotonic() - began
    root, *zones = [(after[domain].cpu_ns - before[domain].cpu_ns) / 1e7 / seconds
                    for domain in sorted(after)]
    return Idleness(client.mebibytes("^zone(d|-cri|-net)$"), client.mebibytes("^zone-warden"),
                    [root], [sum(zones)],
                    [max((domain.memory / MIB for number, domain in after.items() if number), default=0)])


def measure_density(client: Client) -> list[Row]:
    progress("Warming the caches")
    Pod(client, "hedge", "busybox", USUAL_VOLUMES).remove()
    idleness, starts = {0: watch_idleness(client)}, []
    for count in range(1, MANY + 1):
        progress(f"Starting pod {count} of {MANY}")
        starts.append(Pod(client, "hedge", "busybox", USUAL_VOLUMES).start_ms)
        if count in (FEW, MANY):
            idleness[count] = watch_idleness(client)
    few, many, peer = idleness[FEW], idleness[MANY], f"with {FEW}"
    return [compare(f"the largest of {MANY} idle pods without a limit", "the budget", "MiB",
                    many.largest_zone_mib, [IDLE_POD_MIB], 1.0),
            compare(f"start of the last {FEW} of {MANY} pods", f"the first {FEW}", "ms",
                    starts[-FEW:], starts[:FEW]),
            compare(f"{MANY} pods: the daemons' memory", peer, "MiB", many.daemons_mib, few.daemons_mib),
            compare(f"{MANY} pods: the wardens' memory", peer, "MiB", many.wardens_mib, few.wardens_mib),
            compare(f"{MANY} pods: the zones' idle CPU", peer, "%", many.zones_percent, few.zones_percent),
            compare(f"{MANY} pods: the root zone's idle CPU", peer, "%", many.root_percent, few.root_percent),
            compare(f"{FEW} pods: the root zone's idle CPU", "with none", "%", few.root_percent,
                    idleness[0].root_percent)]


def measure(node: Node) -> list[Row]:
    ours = measure_neighbours(node, "our Xen")
    root_zone = RootZone(node.home / "nodes" / node.name, node.env)
    root_zone.set_up()
    with Cri(root_zone.cri_socket) as cri:
        density = measure_density(Client(node, cri))
    node.zonectl("node", "rm")
    with debians_xen() as xen, temporary_node(HEDGE_XEN=str(xen)) as stock:
        return [*ours, *measure_neighbours(stock, "Debian's Xen"), *density]
