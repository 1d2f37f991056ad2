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
STARTS = min(10, PODS)
ROUNDS = 5
OURS = "/run/hedge/cri.sock"
CONTAINERD = "/run/containerd/containerd.sock"
CLIENT = "/root/cri-client"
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
        node.sh(f"cat >{CLIENT}; chmod +x {CLIENT}", input=(BUILD / "bench/cri-client").read_bytes())

    def timed(self, socket: str, method: str, request: dict[str, Any], count: int = 1) -> tuple[float, Any]:
        """Returns the mean in milliseconds, and the last answer."""
        output = self.node.sh(f"exec {CLIENT} {socket} {method} {count}",
                              input=self.cri.encode(method, request)).stdout
        times, _, answer = output.partition(b"\n")
        return statistics.mean(map(int, times.split())) / 1000, self.cri.decode(method, answer)

    def start_pod(self, socket: str, handler: str, containers: int) -> Pod:
        uid = str(uuid.uuid4())
        labels = {"io.kubernetes.pod.name": "bench", "io.kubernetes.pod.namespace": "default",
                  "io.kubernetes.pod.uid": uid}
        config = {"metadata": {"name": "bench", "namespace": "default", "uid": uid}, "labels": labels,
                  "annotations": {"hedge/memory": "64"}, "log_directory": f"/var/log/pods/{uid}", "linux": {}}
        taken, made = self.timed(socket, "RunPodSandbox", {"config": config, "runtime_handler": handler})
        pod = Pod(made["pod_sandbox_id"], [], taken)
        self.node.sh(f"mkdir -p {config['log_directory']}")
        for name in map("c{}".format, range(containers)):
            creating, made = self.timed(socket, "CreateContainer", {
                "pod_sandbox_id": pod.id, "sandbox_config": config,
                "config": {"metadata": {"name": name}, "image": {"image": "busybox"}, "log_path": name,
                           "command": ["sleep", "infinity"], "linux": {},
                           "labels": {**labels, "io.kubernetes.container.name": name}}})
            pod.containers.append(made["container_id"])
            pod.start_ms += creating + self.timed(socket, "StartContainer", made)[0]
        return pod

    def start_pods(self, socket: str, handler: str) -> list[Pod]:
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(lambda _: self.start_pod(socket, handler, CONTAINERS_PER_POD), range(PODS)))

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
            assert (len(pods["items"]), len(containers["containers"])) == (PODS, PODS * CONTAINERS_PER_POD)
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


def measure_forwarding(client: Client) -> Row:
    times: dict[str, list[float]] = {OURS: [], CONTAINERD: []}
    for run in range(STARTS + 1):
        progress(f"Starts under runc: run {run} of {STARTS}" if run else "Warming the caches")
        for socket, samples in times.items():
            pod = client.start_pod(socket, "", 1)
            client.remove(pod)
            samples += [pod.start_ms] if run else []
    return compare("start a runc pod through zone-cri", "containerd, directly", "ms", times[OURS],
                   times[CONTAINERD], 1.1)


def measure_full_node(client: Client) -> list[Row]:
    progress(f"Starting {PODS} pods under runc")
    pods = client.start_pods(OURS, "")
    their_lists, forwarded_lists = client.listings(CONTAINERD), client.listings(OURS)
    their_execs, their_memory = client.execs(CONTAINERD, pods), client.mebibytes("^containerd")
    client.remove_all(pods)

    progress(f"Starting {PODS} pods in zones")
    pods = client.start_pods(OURS, "hedge")
    our_lists = client.listings(OURS)
    our_execs, our_memory = client.execs(OURS, pods), client.mebibytes("^zone")
    client.node.sh(f"xl pause {client.node.inspect(pods[0].id)['domain']}")
    frozen_lists = client.listings(OURS)
    client.remove_all(pods)

    return [compare(LISTING, "containerd", "ms", our_lists, their_lists, 1.0),
            compare("the same, with one zone frozen", "containerd", "ms", frozen_lists, their_lists, 1.0),
            compare("the same, all under runc", "containerd, directly", "ms", forwarded_lists, their_lists),
            compare("exec of true", "containerd", "ms", our_execs, their_execs, 1.0),
            compare("memory of daemons and wardens", "containerd and its shims", "MiB", our_memory,
                    their_memory, 1.0)]


def measure(node: Node) -> list[Row]:
    root_zone = RootZone(node.home / "nodes" / node.name, node.env)
    root_zone.set_up()
    try:
        with Cri(root_zone.cri_socket) as cri:
            client = Client(node, cri)
            return [measure_forwarding(client), *measure_full_node(client)]
    finally:
        root_zone.tear_down(keep_programs=True)
