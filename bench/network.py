"""What the filter costs a zone, beside a Xen interface that is on the bridge itself."""

import contextlib
from collections import defaultdict

from bench import machines, profiling, workloads
from bench.cri import CONTAINERD, Client
from bench.pods import Pod, import_image, open_shell
from bench.report import Row, compare, progress
from bench.workloads import IMAGE, LIMITS, START_SERVERS, Subject, figure
from support.node import Node
from tools.cluster.cri import Cri

ROUNDS, FLOODS = 10, 6
BARE, FEW, MANY = "a bare interface", "10 rules", "1,000 rules"
CALM, READ, UNREAD = "without the flood", "a flood that the node reads", "a flood that nothing reads"
# Leaving the namespace takes the filter off it. The CNI's own port has the same MAC address, and goes down.
MAKE_BARE = """
port=$(ip -n hedge-$zone -o link show eth0 | sed 's/^[^@]*@if//; s/:.*//')
set -- $(ip -o link | sed -n "s/^$port: \\([^@]*\\).* master \\([^ ]*\\).*/\\1 \\2/p")
vif=$(ip netns exec hedge-$zone sh -c 'cd /sys/class/net; echo vif*')
ip link set $1 down; ip -n hedge-$zone link set $vif netns 1; ip link set $vif master $2 up
"""


def round_trip(subject: Subject) -> float:
    return figure(subject.client.run(f"ping -q -A -c 300 {subject.address}"), r"= [\d.]+/#/")


MEASURES = {"iperf3, to the zone": ("ms/MiB", workloads.iperf(""), 1 / 0.9),
            "iperf3, from the zone": ("ms/MiB", workloads.iperf("--reverse"), 1 / 0.9),
            "ping": ("ms", round_trip, 1.1),
            "nginx": ("ms", workloads.nginx, None)}


def give_rules(node: Node, pod: Pod, count: int) -> None:
    """As many in each direction. The one that lets the client in is the last."""
    others = [f"100.64.{number // 8}.{number % 8 * 32}/27:{number + 1}" for number in range(count - 1)]
    rules = ",".join([*others, f"{pod.address().rsplit('.', 1)[0]}.0/24"])
    node.zonectl("policy", "--allow", rules, "--allow-from", rules, pod.id)


def measure_flood(quiet: Subject, flooder: Subject, victim: str) -> list[Row]:
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(FLOODS):
        times[CALM].append(round_trip(quiet))
        flooder.shell.run(f"iperf3 --client {victim} --udp --bitrate 0 --length 64 --time 600 "
                          ">/dev/null 2>&1 & sleep 2")
        times[READ].append(round_trip(quiet))
        flooder.client.run("busybox killall -STOP iperf3")
        times[UNREAD].append(round_trip(quiet))
        flooder.client.run("busybox killall -CONT iperf3")
        flooder.shell.run("kill $!; wait $! || true; sleep 2")
    return [compare(f"ping, beside {kind}", CALM, "ms", times[kind], times[CALM], 2)
            for kind in (UNREAD, READ)]


def measure(node: Node) -> list[Row]:
    with Cri(machines.prepare(node).cri_socket) as cri, contextlib.ExitStack() as stack:
        # Otherwise its table of connections is full after a few turns of nginx.
        node.sh("modprobe nf_conntrack; sysctl net.netfilter.nf_conntrack_max=65536")
        client = Client(node, cri)
        import_image(node, workloads.archive())
        runc = Pod(client, "", IMAGE, {}, limits=LIMITS, socket=CONTAINERD)
        caller = stack.enter_context(open_shell(node, runc.shell_command()))
        pods = {name: Pod(client, "hedge", IMAGE, {}, limits=LIMITS) for name in (BARE, FEW, MANY)}
        subjects = {name: Subject(stack.enter_context(open_shell(node, pod.shell_command())), pod.address(),
                                  caller)
                    for name, pod in pods.items()}
        node.sh(f"zone={pods[BARE].id}\n{MAKE_BARE}")
        give_rules(node, pods[FEW], 10)
        give_rules(node, pods[MANY], 1000)
        for shell in caller, *(subject.shell for subject in subjects.values()):
            shell.run(START_SERVERS)
        rows = []
        for name, (unit, run, target) in MEASURES.items():
            progress(name)
            times: dict[str, list[float]] = defaultdict(list)
            for _ in range(ROUNDS + 1):
                for kind, subject in subjects.items():
                    times[kind].append(run(subject))
            rows += [compare(f"{name}, {FEW}", BARE, unit, times[FEW][1:], times[BARE][1:],
                             target and round(target, 2)),
                     compare(f"{name}, {MANY}", FEW, unit, times[MANY][1:], times[FEW][1:], 1.05)]
        progress("Flooding")
        rows += measure_flood(subjects[FEW], subjects[MANY], runc.address())
        progress("Profiling")
        rows += profiling.measure(node)
    return rows
