"""IDM beside libxenvchan, between the root zone and one guest."""

from collections import defaultdict

from bench import peers
from bench.report import Row, compare
from support.node import Node

ROUNDS = 15
# Those of channel/main.c. Each turns microseconds into its unit by a thousandth.
TRIALS = {"trips": ("round trip of 64 bytes", "us"), "from-zone": ("256 MiB from the zone", "ms"),
          "to-zone": ("256 MiB to the zone", "ms")}


def measure(node: Node) -> list[Row]:
    peers.install(node)
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for line in peers.call(node, "channels", ROUNDS + 1).splitlines():
        trial, channel, microseconds = line.split()
        times[trial, channel].append(int(microseconds) / 1000)
    return [compare(name, "libxenvchan", unit, times[trial, "idm"][1:], times[trial, "vchan"][1:], 1.15)
            for trial, (name, unit) in TRIALS.items()]
