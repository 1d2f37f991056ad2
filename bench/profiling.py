"""What a profile costs the zone that it looks at, beside perf inside that zone."""

from collections import defaultdict

from bench.pods import Shell, open_shell
from bench.report import Row, compare
from bench.workloads import IMAGE, figure
from support.node import Node

ROUNDS = 12
ALONE, OUTSIDE, INSIDE = "without a profile", "zonectl profile", "perf record inside the zone"
WORK = {"computing": "sysbench --time=0 cpu --cpu-max-prime=50000 --events=40 run",
        "system calls": "perf bench syscall basic --loop 30000"}


def milliseconds(shell: Shell, command: str) -> float:
    return 1000 * figure(shell.run(command), r"[Tt]otal time: +#")


def measure(node: Node) -> list[Row]:
    node.zonectl("run", "-d", "--name", "profiled", "--privileged", "--cpus", "1", "-m", "512m", IMAGE,
                 "sleep", "infinity")
    rows = []
    with open_shell(node, "exec zonectl exec -i profiled sh") as zone, open_shell(node, "exec sh") as root:
        for name, command in WORK.items():
            times: dict[str, list[float]] = defaultdict(list)
            for _ in range(ROUNDS + 1):
                times[ALONE].append(milliseconds(zone, command))
                root.run("zonectl profile -t 1h profiled >/dev/null 2>&1 & sleep 1")
                times[OUTSIDE].append(milliseconds(zone, command))
                root.run("kill -INT $!; wait $!")
                times[INSIDE].append(
                    milliseconds(zone, f"perf record -q -F 99 -g -e cpu-clock -o /perf.data {command}"))
            rows += [compare(f"{name}, under {kind}", ALONE, "ms", times[kind][1:], times[ALONE][1:], target)
                     for kind, target in ((OUTSIDE, 1.05), (INSIDE, None))]
    return rows
