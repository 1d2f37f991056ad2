"""What a profile costs the zone that it looks at, beside perf inside that zone."""

from bench.pods import Shell, open_shell
from bench.report import Row, compare_turns, in_turns, usual_turns
from bench.workloads import IMAGE, figure
from support.node import Node

TURNS = usual_turns(10)
ALONE, OUTSIDE, INSIDE = "without a profile", "zonectl profile", "perf record inside the zone"
ELSEWHERE = "a profile of another, idle zone"
WORK = {"computing": "sysbench --time=0 cpu --cpu-max-prime=50000 --events=40 run",
        "system calls": "perf bench syscall basic --loop 30000"}


def milliseconds(shell: Shell, command: str) -> float:
    return 1000 * figure(shell.run(command), r"[Tt]otal time: +#")


def take_turns(zone: Shell, root: Shell, command: str) -> dict[str, list[float]]:
    def while_profiling(target: str) -> float:
        root.run(f"zonectl profile -t 1h {target} >/dev/null 2>&1 & sleep 0.7")
        taken = milliseconds(zone, command)
        # zoned finishes the round that it has begun.
        root.run("kill -INT $!; wait $!; sleep 0.7")
        return taken

    recorded = f"perf record -q -F 99 -g -e cpu-clock -o /perf.data {command}"
    return in_turns({ALONE: lambda: milliseconds(zone, command), OUTSIDE: lambda: while_profiling("profiled"),
                     ELSEWHERE: lambda: while_profiling("other"),
                     INSIDE: lambda: milliseconds(zone, recorded)}, TURNS)


def measure(node: Node) -> list[Row]:
    for name in "profiled", "other":
        node.zonectl("run", "-d", "--name", name, "--privileged", "--cpus", "1", "-m", "512m", IMAGE, "sleep",
                     "infinity")
    rows = []
    with open_shell(node, "exec zonectl exec -i profiled sh") as zone, open_shell(node, "exec sh") as root:
        for name, command in WORK.items():
            times = take_turns(zone, root, command)
            rows += [compare_turns(f"{name}, under {kind}", ALONE, "ms", times[kind], times[ALONE], target)
                     for kind, target in ((OUTSIDE, 1.05), (ELSEWHERE, None), (INSIDE, None))]
    return rows
