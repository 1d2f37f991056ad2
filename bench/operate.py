"""How soon zoned answers again after a kill, beside containerd, and what a scrape costs the zones."""

import time
from concurrent.futures import ThreadPoolExecutor

from bench import machines
from bench.cri import CLIENT, CONTAINERD, OURS, PODS, Client
from bench.report import Row, compare, in_turns, progress
from support.node import Node
from support.resources import domains, install_probes
from tools.cluster.cri import Cri

TURNS, SCRAPES = 5, 20
QUESTIONS = {"zoned": "zonectl ps -q", "containerd": f"{CLIENT} {CONTAINERD} ListPodSandbox 1 </dev/null"}
# containerd's own unit waits 5 s, which is not containerd's doing.
RESTART_AT_ONCE = """cd /run/systemd/system/containerd.service.d
printf '[Service]\\nRestartSec=100ms\\n' >at-once.conf; systemctl daemon-reload"""


def recover(node: Node, unit: str) -> float:
    time.sleep(3)
    script = f"""pid=$(systemctl show -P MainPID {unit}); began=$EPOCHREALTIME; kill -KILL $pid
        until {QUESTIONS[unit]} >/dev/null 2>&1; do sleep 0.1; done; echo $began $EPOCHREALTIME"""
    began, ended = map(float, node.zonectl("node", "exec", "--", "bash", "-ec", script).stdout.split())
    return (ended - began) * 1000


def zones_load(node: Node, script: str) -> float:
    """The milliseconds of CPU time that all zones take in each second of it, by Xen's count."""
    def read() -> tuple[int, float]:
        return sum(domain.cpu_ns for number, domain in domains(node).items() if number), time.monotonic()

    early, began = read()
    node.sh(script)
    late, ended = read()
    return (late - early) / 1e6 / (ended - began)


def measure(node: Node) -> list[Row]:
    with Cri(machines.prepare(node).cri_socket) as cri, ThreadPoolExecutor(2) as pool:
        client = Client(node, cri)
        progress(f"Starting {PODS} pods of each kind")
        list(pool.map(lambda kind: client.start_pod(*kind), [(OURS, "hedge"), (CONTAINERD, "")] * PODS))
    install_probes(node)
    node.sh(RESTART_AT_ONCE)
    times = in_turns({"zoned": lambda: recover(node, "zoned"),
                      "containerd": lambda: recover(node, "containerd")}, TURNS)
    scrapes = f"sleep 10 & for _ in $(seq {SCRAPES}); do zonectl metrics >/dev/null; done; wait"
    loads = in_turns({"scraped": lambda: zones_load(node, scrapes),
                      "alone": lambda: zones_load(node, "sleep 10")}, TURNS)
    return [compare(f"zoned answers after a kill, with {PODS} zones", f"containerd, with {PODS} pods", "ms",
                    times["zoned"], times["containerd"], 1),
            compare(f"the zones' CPU time during {SCRAPES} scrapes", "without them", "ms/s", loads["scraped"],
                    loads["alone"])]
