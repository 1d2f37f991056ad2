"""The same CRI client against zone-cri, and against containerd with runc."""

import dataclasses
import os
import statistics
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bench.report import Row, compare, progress
from support.node import BUILD, Node
from tools.cluster.cri import Cri
from tools.cluster.root_zone import RootZone

PODS = int(os.environ.get("HEDGE_BENCH_PODS", 20))
CONTAINERS_PER_POD = 2
ROUNDS = 5
OURS = "/run/hedge/cri.sock"
CONTAINERD = "/run/containerd/containerd.sock"
CLIENT = "/root/cri-client"
LOGS = "/var/log/pods/bench"
LISTING = f"list {PODS} pods and {PODS * CONTAINERS_PER_POD} containers"


@dataclasses.dataclass
class Pod:
    id: str
    containers: list[str]
    start_ms: float


class Client:
    """Timed calls are made inside the root zone. Others go through the node's link."""

    def __init__(self, node: Node, cri: Cri) -> None:
        self.node = node
        self.cri = cri
        node.sh(f"mkdir -p {LOGS}; cat >{CLIENT}; chmod +x {CLIENT}",
                input=(BUILD / "bench/cri-client").read_bytes())

    def timed(self, socket: str, method: str, request: dict[str, Any], count: int = 1) -> tuple[float, Any]:
        """Returns the mean in milliseconds, and the last answer."""
        output = self.node.sh(f"exec {CLIENT} {socket} {method} {count}",
                              input=self.cri.encode(method, request)).stdout
        times, _, answer = output.partition(b"\n")
        return statistics.mean(map(int, times.split())) / 1000, self.cri.decode(method, answer)

    def start_pod(self, socket: str, handler: str) -> Pod:
        uid = str(uuid.uuid4())
        labels = {"io.kubernetes.pod.name": "bench", "io.kubernetes.pod.namespace": "default",
                  "io.kubernetes.pod.uid": uid}
        config = {"metadata": {"name": "bench", "namespace": "default", "uid": uid}, "labels": labels,
                  "annotations": {"hedge/memory": "64"}, "log_directory": LOGS, "linux": {}}
        taken, made = self.timed(socket, "RunPodSandbox", {"config": config, "runtime_handler": handler})
        pod = Pod(made["pod_sandbox_id"], [], taken)
        for name in map("c{}".format, range(CONTAINERS_PER_POD)):
            creating, made = self.timed(socket, "CreateContainer", {
                "pod_sandbox_id": pod.id, "sandbox_config": config,
                "config": {"metadata": {"name": name}, "image": {"image": "busybox"}, "linux": {},
                           "command": ["sleep", "infinity"], "log_path": f"{uid}-{name}",
                           "labels": {**labels, "io.kubernetes.container.name": name}}})
            pod.containers.append(made["container_id"])
            pod.start_ms += creating + self.timed(socket, "StartContainer", made)[0]
        return pod

    def remove(self, pod: Pod) -> None:
        for method in ("StopPodSandbox", "RemovePodSandbox"):
            self.cri.call(method, {"pod_sandbox_id": pod.id})

    def remove_all(self, pods: list[Pod]) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self.remove, pods))

    def listings(self, socket: str) -> list[float]:
        def once() -> float:
            for_pods, pods = self.timed(socket, "ListPodSandbox", {}, 20)
            for_containers, containers = self.timed(socket, "ListContainers", {}, 20)
            assert [pod["state"] for pod in pods["items"]] == ["SANDBOX_READY"] * PODS
            assert [container["state"] for container in containers["containers"]] == \
                ["CONTAINER_RUNNING"] * PODS * CONTAINERS_PER_POD
            return for_pods + for_containers
        return [once() for _ in range(ROUNDS)]

    def execs(self, socket: str, pods: list[Pod]) -> list[float]:
        results = [self.timed(socket, "ExecSync", {"container_id": pod.containers[0], "cmd": ["true"]}, 3)
                   for pod in pods[:ROUNDS]]
        assert all(answer["exit_code"] == 0 for _, answer in results)
        return [taken for taken, _ in results]

    def mebibytes(self, pattern: str) -> list[float]:
        script = f"for pid in $(pgrep '{pattern}'); do grep ^Pss: /proc/$pid/smaps_rollup; done"
        return [sum(int(line.split()[1]) for line in self.node.sh(script).stdout.splitlines()) / 1024]


def start_runc_pods(client: Client) -> dict[str, list[Pod]]:
    """Half go through zone-cri. The order ABBA cancels out that each start finds the node fuller."""
    progress("Warming the caches")
    client.remove(client.start_pod(OURS, ""))
    pods: dict[str, list[Pod]] = {OURS: [], CONTAINERD: []}
    for number in range(PODS):
        progress(f"Starting pod {number + 1} of {PODS} under runc")
        socket = OURS if number % 4 in (0, 3) else CONTAINERD
        pods[socket].append(client.start_pod(socket, ""))
    return pods


def measure_with(client: Client) -> list[Row]:
    progress(f"Starting {PODS} pods in zones")
    with ThreadPoolExecutor(2) as pool:
        zones = list(pool.map(lambda _: client.start_pod(OURS, "hedge"), range(PODS)))
    progress("Measuring them")
    our_lists = client.listings(OURS)
    our_execs, our_memory = client.execs(OURS, zones), client.mebibytes("^zone")
    client.node.sh(f"xl pause {client.node.inspect(zones[0].id)['domain']}")
    frozen_lists = client.listings(OURS)
    client.remove_all(zones)

    pods = start_runc_pods(client)
    progress("Measuring them")
    their_lists, forwarded_lists = client.listings(CONTAINERD), client.listings(OURS)
    their_execs = client.execs(CONTAINERD, pods[CONTAINERD])
    their_memory = client.mebibytes("^containerd")
    forwarded_starts, their_starts = ([pod.start_ms for pod in pods[socket]] for socket in (OURS, CONTAINERD))

    return [compare("start a runc pod through zone-cri", "containerd, directly", "ms", forwarded_starts,
                    their_starts, 1.1),
            compare(LISTING, "containerd", "ms", our_lists, their_lists, 1.0),
            compare("the same, with one zone frozen", "containerd", "ms", frozen_lists, their_lists, 1.0),
            compare("the same, all under runc", "containerd, directly", "ms", forwarded_lists, their_lists),
            compare("exec of true", "containerd", "ms", our_execs, their_execs, 1.0),
            compare("memory of daemons and wardens", "containerd and its shims", "MiB", our_memory,
                    their_memory, 1.0)]


def measure(node: Node) -> list[Row]:
    root_zone = RootZone(node.home / "nodes" / node.name, node.env)
    root_zone.set_up()
    with Cri(root_zone.cri_socket) as cri:
        return measure_with(Client(node, cri))
