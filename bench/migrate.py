"""How long a zone stands still when it moves to another node, beside an xl guest."""

import subprocess
import time
from collections import defaultdict
from typing import Callable

from bench import peers as root_zone
from bench.report import Row, compare_turns, progress
from bench.start import Peers
from support import oci
from support.node import BUILD, Node
from support.pair import ADDRESSES, Pair, temporary_pair

TURNS = 8
WATCHER = ADDRESSES["a"]
XL_GUEST = "192.0.2.200"


def watch(pair: Pair, move: Callable[[], object]) -> tuple[float, float]:
    """Returns the pause and the whole time, in ms."""
    with pair.a.spawn("node", "exec", "--", "/root/bench/ticker", "watch", stdin=subprocess.PIPE,
                      stdout=subprocess.PIPE) as watcher:
        assert watcher.stdout and watcher.stdout.readline() == b"ready\n"
        began = time.monotonic()
        move()
        whole = time.monotonic() - began
        return int(watcher.communicate(timeout=60)[0]) / 1000, whole * 1000


def take_turn(pair: Pair, source: Node) -> dict[str, float]:
    target = pair.other(source)
    source.zonectl("run", "-d", "--name", "ticker", "--network", "default", "ticker",
                   "/ticker", "send", WATCHER)
    # Until then its balloon and its caches have not settled.
    time.sleep(3)
    ours = watch(pair, lambda: source.zonectl("migrate", "ticker", "--to", target.name))
    target.remove_zones()
    source.sh("xl create -qe /root/bench/guest.cfg")
    time.sleep(3)
    theirs = watch(pair, lambda: root_zone.call(source, "xl_migrate", "guest", ADDRESSES[target.name]))
    target.sh("xl destroy guest")
    return dict(zip(("pause", "whole", "xl pause", "xl whole"), ours + theirs))


def measure(node: Node) -> list[Row]:
    node.zonectl("node", "rm")
    ticker = oci.file("ticker", (BUILD / "bench/ticker").read_bytes(), mode=0o755)

    def prepare(each: Node) -> None:
        each.mode = node.mode
        each.configure(pair.settings(each) + f"network: {{node_access: allow {WATCHER}}}\n")
        each.zonectl("image", "import", "-", input=oci.archive(oci.Image(oci.tar(ticker)), "ticker:latest"))
        Peers(each).describe_guest("guest")
        root_zone.call(each, "xl_ticker", "guest", WATCHER, XL_GUEST)
        root_zone.call(each, "xl_accept_migrations")

    times: dict[str, list[float]] = defaultdict(list)
    with temporary_pair() as pair:
        pair.each(prepare)
        for turn in range(-2, TURNS):
            taken = take_turn(pair, pair.nodes[turn % 2])
            progress(f"{'Warming up' if turn < 0 else f'Turn {turn + 1} of {TURNS}'}: {taken}")
            for name, figure in taken.items():
                times[name] += [figure] if turn >= 0 else []
    return [compare_turns("migration's pause", "xl migrate", "ms", times["pause"], times["xl pause"], 1.0),
            compare_turns("the whole migration", "xl migrate", "ms", times["whole"], times["xl whole"])]
