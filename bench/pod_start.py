"""A pod's start through the CRI, warm, cold and in a burst, beside containerd with and without Xen."""

import dataclasses
import json
import statistics
import time
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, NamedTuple, Optional

from bench import gvisor, machines
from bench.cri import CONTAINERD, OURS
from bench.machines import BARE, KATA, ROOT
from bench.pods import FILL_USUAL_VOLUMES, KUBELET_PODS, USUAL_VOLUMES
from bench.report import Row, Statistic, compare, percentile_95, progress, usual_turns
from support import oci
from support.node import Node, wait_for
from tools.cluster.cri import Cri

ROUNDS = usual_turns(5)
STARTS_IN_A_ROUND = 2
BURST = 10
TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount"


class Start(NamedTuple):
    """When each step was over, in milliseconds from the first call."""
    sandbox: float
    output: float


@dataclasses.dataclass
class Peer:
    node: Node
    cri: Cri  # only encodes
    socket: str
    handler: str = ""

    def describe_pod(self) -> str:
        uid = str(uuid.uuid4())
        directory = f"{KUBELET_PODS}/{uid}"
        sandbox = {"metadata": {"name": "bench", "namespace": "default", "uid": uid}, "linux": {},
                   "log_directory": directory}
        token = {"container_path": TOKEN, "host_path": f"{directory}/{USUAL_VOLUMES[TOKEN]}",
                 "readonly": True}
        container = {"metadata": {"name": "main"}, "image": {"image": "busybox"}, "log_path": "log",
                     "command": ["sh", "-c", "echo started; exec sleep infinity"], "mounts": [token],
                     "linux": {}}
        running = self.cri.encode("RunPodSandbox", {"config": sandbox, "runtime_handler": self.handler})
        creating = self.cri.encode("CreateContainer", {"sandbox_config": sandbox, "config": container})
        requests = oci.tar(oci.file("sandbox", running), oci.file("container", creating))
        self.node.sh(f"mkdir -p {directory}; cd {directory}; tar -xm\n{FILL_USUAL_VOLUMES}", input=requests)
        return directory

    def remove(self, pod: str) -> None:
        self.node.sh(f"exec /root/cri-client {self.socket} RemovePodSandbox 1",
                     input=self.cri.encode("RemovePodSandbox", {"pod_sandbox_id": pod}))

    def start(self, count: int = 1) -> list[Start]:
        """Leaves no pod behind."""
        directories = " ".join(self.describe_pod() for _ in range(count))
        # What came before must not be this one's cost.
        time.sleep(1)
        output = self.node.sh(f"exec /root/start-client {self.socket} {directories}").stdout
        rows = [line.split() for line in output.decode().splitlines()]
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(self.remove, (row[0] for row in rows)))
        self.node.sh(f"rm -r {directories}")
        return [Start(*(int(word) / 1000 for word in row[1:])) for row in rows]


def await_pool(node: Node, count: Optional[int] = None) -> Any:
    """Until it has that many zones, or else is full."""
    def stocked() -> Any:
        pool = json.loads(node.zonectl("pool", "-o", "json").stdout)[0]
        return pool if (pool["ready"] >= count if count else pool["ready"] == pool["wanted"]) else None
    return wait_for(stocked, "the pool to fill")


def take_turns(ours: Peer, peers: dict[str, Peer]) -> tuple[dict[str, list[Start]], Any]:
    """A burst counts as its last start. Also returns the pool that it began with."""
    starts: dict[str, list[Start]] = defaultdict(list)
    for number in range(ROUNDS):
        progress(f"Pods: round {number + 1} of {ROUNDS}")
        ours.node.set_pool(True)
        await_pool(ours.node)
        ours.start()
        for _ in range(STARTS_IN_A_ROUND):
            await_pool(ours.node)
            starts["warm"] += ours.start()
        pool = await_pool(ours.node)
        assert pool["cold_starts"] == 0
        starts["burst"].append(max(ours.start(BURST), key=lambda start: start.output))
        ours.node.set_pool(False)
        ours.start()
        starts[f"burst of {BARE}"].append(max(peers[BARE].start(BURST), key=lambda start: start.output))
        for _ in range(STARTS_IN_A_ROUND):
            for name, peer in {"cold": ours, **peers}.items():
                starts[name] += peer.start()
    return starts, pool


def tabulate(starts: dict[str, list[Start]], pool: Any) -> list[Row]:
    def row(name: str, ours: str, theirs: str, target: Optional[float] = None,
            part: Callable[[Start], float] = lambda start: start.output,
            statistic: Statistic = statistics.median) -> Row:
        our_times, their_times = ([part(start) for start in starts[side]] for side in (ours, theirs))
        return compare(name, theirs.removeprefix("burst of "), "ms", our_times, their_times, target,
                       statistic)

    def details(name: str, ours: str, theirs: str) -> list[Row]:
        return [row(f"{name}, 95th percentile", ours, theirs, statistic=percentile_95),
                row(f"{name}, phase: sandbox", ours, theirs, part=lambda start: start.sandbox),
                row(f"{name}, phase: container", ours, theirs,
                    part=lambda start: start.output - start.sandbox)]

    rows = []
    others = [peer for peer in (ROOT, gvisor.WITHOUT_XEN, KATA) if peer in starts]
    for kind, target in ("warm", 1.1), ("cold", 2.0):
        rows += [row(f"{kind} pod", kind, BARE, target), *details(f"{kind} pod", kind, BARE),
                 *(row(f"{kind} pod", kind, peer) for peer in others)]
    size = f"{pool['ready']} warm zones of {int(pool['memory_bytes']) >> 20} MiB in all"
    return [*rows, row(f"burst of {BURST}, with {size}", "burst", f"burst of {BARE}", 2.0),
            *details("burst", "burst", f"burst of {BARE}")]


def measure(node: Node) -> list[Row]:
    root_zone = machines.prepare(node)
    with machines.without_xen() as bare, Cri(root_zone.cri_socket) as cri:
        ours = Peer(node, cri, OURS, "hedge")
        gvisor.add_handler(bare)
        peers = {BARE: Peer(bare, cri, CONTAINERD), ROOT: Peer(node, cri, CONTAINERD),
                 gvisor.WITHOUT_XEN: Peer(bare, cri, CONTAINERD, gvisor.HANDLER)}
        if machines.add_kata(bare):
            peers[KATA] = Peer(bare, cri, CONTAINERD, "kata")
        progress("Pods: warming the caches")
        for peer in peers.values():
            peer.start()
        return tabulate(*take_turns(ours, peers))
