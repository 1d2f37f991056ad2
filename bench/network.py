"""What the filter costs a zone, beside a Xen interface that is on the bridge itself."""

import contextlib
import functools
import re
import statistics

from bench import machines, profiling, workloads
from bench.cri import CONTAINERD, Client
from bench.pods import Pod, import_image, open_shell
from bench.report import Row, compare_turns, in_turns, progress, usual_turns
from bench.workloads import IMAGE, LIMITS, START_SERVERS, Subject, figure
from support.node import Node
from tools.cluster.cri import Cri

TURNS, PINGS, FLOODS = map(usual_turns, (20, 120, 8))
BARE, FEW, MANY = "a bare interface", "10 rules", "1,000 rules"
CALM, BUSY = "an idle zone", "a zone that only computes"
FLOOD, LIMITED = "a flood", "a flood under a limit of 250 kbit/s"
# Leaving the namespace takes the filter off it. The CNI's own port has the same MAC address, and goes down.
MAKE_BARE = """
port=$(ip -n hedge-$zone -o link show eth0 | sed 's/^[^@]*@if//; s/:.*//')
set -- $(ip -o link | sed -n "s/^$port: \\([^@]*\\).* master \\([^ ]*\\).*/\\1 \\2/p")
vif=$(ip netns exec hedge-$zone sh -c 'cd /sys/class/net; echo vif*')
ip link set $1 down; ip -n hedge-$zone link set $vif netns 1; ip link set $vif master $2 up
"""
# Linux deals the interfaces out to its CPUs in turn, which would set the zones apart.
INTERRUPT_ONE_CPU = """for irq in $(awk -F: '/vif.*-tx/ { print $1 }' /proc/interrupts); do
    echo 0 >/proc/irq/$irq/smp_affinity_list; done"""


def round_trip(subject: Subject) -> float:
    return figure(subject.client.run(f"ping -q -A -c 150 {subject.address}"), r"= [\d.]+/#/")


def usual_round_trip(subject: Subject) -> float:
    """Brief, since the machine's speed changes within a second."""
    said = subject.client.run(f"ping -A -c 25 {subject.address} >/tmp/pings; cat /tmp/pings")
    return statistics.median(map(float, re.findall(r"time=([\d.]+)", said)))


MEASURES = {"iperf3, to the zone": ("ms/MiB", workloads.iperf("--bytes 16M"), TURNS, 1 / 0.9),
            "iperf3, from the zone": ("ms/MiB", workloads.iperf("--bytes 16M --reverse"), TURNS, 1 / 0.9),
            "ping": ("ms", usual_round_trip, PINGS, 1.1)}


def give_rules(node: Node, pod: Pod, count: int) -> None:
    """As many in each direction. The one that lets the client in is the last."""
    others = [f"100.64.{number // 8}.{number % 8 * 32}/27:{number + 1}" for number in range(count - 1)]
    rules = ",".join([*others, f"{pod.address().rsplit('.', 1)[0]}.0/24"])
    node.zonectl("policy", "--allow", rules, "--allow-from", rules, pod.id)


def measure_flood(node: Node, quiet: Subject, flooder: Subject, zone: str, victim: str) -> list[Row]:
    def beside(command: str, limit: str = "none") -> float:
        node.zonectl("policy", "--egress-bandwidth", limit, zone)
        flooder.shell.run(f"{command} >/dev/null 2>&1 & sleep 1.5")
        taken = round_trip(quiet)
        node.zonectl("policy", "--egress-bandwidth", "none", zone)
        flooder.shell.run("kill $!; wait $! || true; sleep 0.5")
        return taken

    flood = f"iperf3 --client {victim} --udp --bitrate 0 --length 64 --time 600"
    times = in_turns({CALM: lambda: beside("sleep 600"), BUSY: lambda: beside("sh -c 'while :; do :; done'"),
                      FLOOD: lambda: beside(flood), LIMITED: lambda: beside(flood, "250k")}, FLOODS)
    return [compare_turns(f"ping, beside {kind}", f"beside {CALM}", "ms", times[kind], times[CALM], target)
            for kind, target in ((BUSY, None), (FLOOD, 2), (LIMITED, 2))]


def measure(node: Node) -> list[Row]:
    with Cri(machines.prepare(node).cri_socket) as cri, contextlib.ExitStack() as stack:
        client = Client(node, cri)
        import_image(node, workloads.archive())
        runc = Pod(client, "", IMAGE, {}, limits=LIMITS, socket=CONTAINERD)
        caller = stack.enter_context(open_shell(node, runc.shell_command()))
        pods = {name: Pod(client, "hedge", IMAGE, {}, limits=LIMITS) for name in (BARE, FEW, MANY)}
        subjects = {name: Subject(stack.enter_context(open_shell(node, pod.shell_command())), pod.address(),
                                  caller)
                    for name, pod in pods.items()}
        node.sh(f"zone={pods[BARE].id}\n{MAKE_BARE}{INTERRUPT_ONE_CPU}")
        give_rules(node, pods[FEW], 10)
        give_rules(node, pods[MANY], 1000)
        for shell in caller, *(subject.shell for subject in subjects.values()):
            shell.run(START_SERVERS)
        rows = []
        for name, (unit, run, turns, target) in MEASURES.items():
            progress(name)
            times = in_turns({kind: functools.partial(run, subject) for kind, subject in subjects.items()},
                             turns)
            rows += [compare_turns(f"{name}, {FEW}", BARE, unit, times[FEW], times[BARE], round(target, 2)),
                     compare_turns(f"{name}, {MANY}", FEW, unit, times[MANY], times[FEW], 1.05)]
        progress("Flooding")
        rows += measure_flood(node, subjects[FEW], subjects[MANY], pods[MANY].id, runc.address())
        progress("Profiling")
        rows += profiling.measure(node)
    return rows
