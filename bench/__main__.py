import json
import sys

from bench import cri, report, resources, start, storage
from support.node import BUILD, temporary_node

BENCHMARKS = {"start": start.measure, "cri": cri.measure, "storage": storage.measure,
              "resources": resources.measure}


def main(names: list[str]) -> int:
    if unknown := sorted(set(names) - set(BENCHMARKS)):
        print(f"no benchmark is called {', '.join(unknown)}; there are: {', '.join(BENCHMARKS)}",
              file=sys.stderr)
        return 2
    for name in names or BENCHMARKS:
        with temporary_node() as node:
            status = json.loads(node.zonectl("node", "status", "-o", "json").stdout)
            rows = BENCHMARKS[name](node)
            # Cutting its power is quicker than any cleaning up.
            node.zonectl("node", "rm", check=False)
        machine = "under KVM" if status["accelerator"] == "kvm" else "EMULATED"
        print(f"\n{name}, {machine}\n{report.table(rows)}")
        report.save(rows, BUILD / "bench" / f"{name}.json")
    return 0


sys.exit(main(sys.argv[1:]))
