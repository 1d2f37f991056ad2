"""Starts with this tree's programs and units, beside those of the commit BASE, on one node."""

import os
import shutil
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

from bench import machines, peers
from bench.cri import OURS
from bench.pod_start import Peer, await_pool
from bench.report import Row, compare_turns, progress
from support.node import BUILD, Node
from tools.cluster.cri import Cri

TURNS = 8
STARTS_IN_A_TURN = 3
IMAGES = ("images/kernel.tar", "images/busybox.tar")
TARGET = 1.05


def build(commit: str) -> Path:
    """It gets this tree's images, which would otherwise be imported anew at each turn."""
    tree = BUILD / "bench" / commit
    (tree / "build/images").mkdir(parents=True, exist_ok=True)
    files = subprocess.check_output(["git", "archive", commit])
    subprocess.run(["tar", "-xC", tree], input=files, check=True)
    for image in IMAGES:
        shutil.copy(BUILD / image, tree / "build" / image)
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "-C", tree, "-fMakefile", "-f-", "staged",
                    *(f"--old-file=build/{image}" for image in IMAGES)], input=b"staged: $(STAGED)\n",
                   env={**os.environ, "MAKEFLAGS": ""}, stdout=subprocess.DEVNULL, check=True)
    return tree / "build"


def take_turn(pods: Peer) -> dict[str, float]:
    """The first start of each kind is not counted, since QEMU has to translate the new programs."""
    def warm_pod() -> float:
        await_pool(pods.node)
        return pods.start()[0].output

    def cold_run() -> float:
        return float(peers.call(pods.node, "zone_start")) / 1000

    figures = {}
    for name, start in ("warm pod", warm_pod), ("cold run --rm, start to exit", cold_run):
        pods.node.set_pool(start is warm_pod)
        figures[name] = statistics.median([start() for _ in range(STARTS_IN_A_TURN + 1)][1:])
    return figures


def measure(node: Node) -> list[Row]:
    named = os.environ.get("BASE") or "HEAD"
    commit = subprocess.check_output(["git", "rev-parse", "--short", named], text=True).strip()
    progress(f"Building {commit}")
    builds = [BUILD, build(commit)]
    peers.install(node)
    times: dict[str, dict[Path, list[float]]] = defaultdict(lambda: defaultdict(list))
    with Cri(machines.prepare(node).cri_socket) as cri:
        for turn in range(TURNS):
            progress(f"Turn {turn + 1} of {TURNS}")
            for each in builds if turn % 2 else reversed(builds):
                subprocess.run([each / "bin/zonectl", "node", "sync"], env=node.env, check=True)
                for name, figure in take_turn(Peer(node, cri, OURS, "hedge")).items():
                    times[name][each].append(figure)
    return [compare_turns(name, f"commit {commit}", "ms", taken[builds[0]], taken[builds[1]], TARGET)
            for name, taken in times.items()]
