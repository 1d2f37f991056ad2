import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench import (change, cri, drivers, idm, migrate, move, network, operate, pool, report, resources,
                   runtime, start, storage)
from support.drivers import equipped_node
from support.node import BUILD, Node, temporary_node

QEMU = "qemu-system-x86_64"
BENCHMARKS = {"start": start.measure, "runtime": runtime.measure, "idm": idm.measure, "cri": cri.measure,
              "network": network.measure, "storage": storage.measure, "resources": resources.measure,
              "operate": operate.measure, "pool": pool.measure, "move": move.measure,
              "migrate": migrate.measure, "change": change.measure, "drivers": drivers.measure}
IN_BOTH_MODES = ("start", "runtime", "network", "storage", "move", "migrate")


def describe_machine(status: Any) -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    qemu = shutil.which(QEMU, path=BUILD / "node/qemu") or QEMU
    version = re.findall(r"\d+\.\d+", subprocess.check_output([qemu, "--version"], text=True))[0]
    how = "Under KVM" if status["accelerator"] == "kvm" else f"**Emulated**, by QEMU {version} without KVM"
    brevity = ", with `BRIEF=1`" if report.IS_BRIEF else ""
    return f"{how}, on {len(os.sched_getaffinity(0))} cores ({model}){brevity}."


def show_logs(node: Node) -> None:
    """They go with the node, and alone tell why it has died."""
    for log in sorted((node.home / "nodes" / node.name).glob("*.log")):
        print(f"The end of {log.name}:\n{log.read_text(errors='replace')[-8000:]}", file=sys.stderr)


def run(name: str, mode: str) -> None:
    with equipped_node(pairs=2) if name == "drivers" else temporary_node() as node:
        status = json.loads(node.zonectl("node", "status", "-o", "json").stdout)
        node.set_mode(mode)
        try:
            rows = BENCHMARKS[name](node)
        except Exception:
            show_logs(node)
            raise
        # Cutting its power is quicker than any cleaning up.
        node.zonectl("node", "rm", check=False)
    title = name if mode == "pv" else f"{name}-{mode}"
    text = f"{describe_machine(status)}\n\n{report.table(report.cells(rows))}\n"
    print(f"\n{title}: {text}")
    report.save(rows, BUILD / "bench" / f"{title}.json")
    (BUILD / "bench" / f"{title}.md").write_text(text)


def refuse(reason: str) -> int:
    print(reason, file=sys.stderr)
    return 2


def main(names: list[str], only_mode: str) -> int:
    if unknown := sorted(set(names) - set(BENCHMARKS)):
        return refuse(f"no benchmark is called {', '.join(unknown)}; there are: {', '.join(BENCHMARKS)}")
    if only_mode not in ("", "pv", "pvh"):
        return refuse(f"MODE is pv or pvh, not {only_mode}")
    if only_mode == "pvh" and set(names) - set(IN_BOTH_MODES):
        return refuse(f"only these run with PVH zones: {', '.join(IN_BOTH_MODES)}")
    for name in names or BENCHMARKS:
        for mode in ("pv", "pvh") if name in IN_BOTH_MODES else ("pv",):
            if only_mode in ("", mode):
                run(name, mode)
    return 0


sys.exit(main(sys.argv[1:], os.environ.get("MODE", "").lower()))
