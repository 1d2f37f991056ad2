"""What the pool's refilling costs a start."""

from bench import machines
from bench.cri import OURS
from bench.pod_start import Peer, await_pool
from bench.report import Row, compare_turns, in_turns
from support.node import Node
from tools.cluster.cri import Cri

TURNS = 12
SMALL, LARGE = 2, 16


def measure(node: Node) -> list[Row]:
    def start(size: int) -> float:
        """The large pool lacks more zones than it can boot meanwhile."""
        node.configure(f"pool: {{least: {size}, most: {size}}}\n")
        await_pool(node, 1 if size == LARGE else None)
        return ours.start()[0].output

    with Cri(machines.prepare(node).cri_socket) as cri:
        ours = Peer(node, cri, OURS, "hedge")
        times = in_turns({"full": lambda: start(SMALL), "refilling": lambda: start(LARGE)}, TURNS)
    assert await_pool(node, 1)["cold_starts"] == 0
    return [compare_turns("warm pod, while the pool refills", "with a full pool", "ms", times["refilling"],
                          times["full"])]
