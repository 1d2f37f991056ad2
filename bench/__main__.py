import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench import (change, cri, idm, migrate, move, network, operate, pool, report, resources, runtime, start,
                   storage)
from support.node import BUILD, temporary_node

QEMU = "qemu-system-x86_64"
BENCHMARKS = {"start": start.measure, "runtime": runtime.measure, "idm": idm.measure, "cri": cri.measure,
              "network": network.measure, "storage": storage.measure, "resources": resources.measure,
              "operate": operate.measure, "pool": pool.measure, "move": move.measure,
              "migrate": migrate.measure, "change": change.measure}
IN_BOTH_MODES = ("start", "runtime", "network", "storage", "move", "migrate")


def describe_machine(status: Any) -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    qemu = shutil.which(QEMU, path=BUILD / "node/qemu") or QEMU
    version = re.findall(r"\d+\.\d+", subprocess.check_output([qemu, "--version"], text=True))[0]
    how = "Under KVM" if status["accelerator"] == "kvm" else f"**Emulated**, by QEMU {version} without KVM"
    return f"{how}, on {len(os.sched_getaffinity(0))} cores ({model})."


def run(name: str, mode: str) -> tuple[list[report.Row], Any]:
    with temporary_node() as node:
        status = json.loads(node.zonectl("node", "status", "-o", "json").stdout)
        node.set_mode(mode)
        rows = BENCHMARKS[name](node)
        # Cutting its power is quicker than any cleaning up.
        node.zonectl("node", "rm", check=False)
    report.save(rows, BUILD / "bench" / f"{name}{'' if mode == 'pv' else '-' + mode}.json")
    return rows, status


def main(names: list[str]) -> int:
    if unknown := sorted(set(names) - set(BENCHMARKS)):
        print(f"no benchmark is called {', '.join(unknown)}; there are: {', '.join(BENCHMARKS)}",
              file=sys.stderr)
        return 2
    for name in names or BENCHMARKS:
        rows, status = run(name, "pv")
        as_pvh = run(name, "pvh")[0] if name in IN_BOTH_MODES and not os.environ.get("ONLY_PV") else []
        text = f"{describe_machine(status)}\n\n{report.table(rows, as_pvh)}\n"
        print(f"\n{name}: {text}")
        (BUILD / "bench" / f"{name}.md").write_text(text)
    return 0


sys.exit(main(sys.argv[1:]))
