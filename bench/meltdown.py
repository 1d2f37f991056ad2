"""What the mitigations of Meltdown cost a system call, in a zone and under runc without Xen."""

import contextlib
import re
from collections import defaultdict

from bench import machines, workloads
from bench.cri import CONTAINERD, OURS, Client
from bench.machines import BARE
from bench.pods import Pod, Shell, import_image, open_shell
from bench.report import Row, compare, progress
from support.node import Node, temporary_node
from tools.cluster.cri import Cri

CALLS = 1000000
ROUNDS = 5
ZONE = "zone"


def xen_isolates(node: Node) -> bool:
    said = re.search(r"XPTI .*DomU (\w+)", node.sh("xl dmesg").stdout.decode(errors="replace"))
    assert said, "Xen's log does not say whether XPTI is on"
    return said[1] == "enabled"


def linux_isolates(node: Node) -> bool:
    return b"pti" in node.sh("grep -m 1 ^flags /proc/cpuinfo").stdout.split()


def start_shells(stack: contextlib.ExitStack, setting: str) -> dict[str, Shell]:
    """The setting is forced, since neither kernel isolates page tables on a CPU without the flaw."""
    progress(f"Booting two machines with the mitigations {setting}")
    node = stack.enter_context(temporary_node(HEDGE_XEN_OPTIONS=f"xpti={setting}"))
    stack.callback(node.zonectl, "node", "rm")
    cri = stack.enter_context(Cri(machines.prepare(node).cri_socket))
    bare = stack.enter_context(machines.without_xen(HEDGE_LINUX_OPTIONS=f"pti={setting}"))
    assert xen_isolates(node) == linux_isolates(bare) == (setting == "on"), "the setting had no effect"
    shells = {}
    for name, machine, handler, socket in (ZONE, node, "hedge", OURS), (BARE, bare, "", CONTAINERD):
        import_image(machine, workloads.perf_archive(), for_zones=name == ZONE)
        pod = Pod(Client(machine, cri), handler, workloads.IMAGE, {}, limits=workloads.LIMITS, socket=socket)
        shells[name] = stack.enter_context(open_shell(machine, pod.shell_command()))
    return shells


def measure() -> list[Row]:
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    with contextlib.ExitStack() as stack:
        shells = {(name, setting): shell for setting in ("on", "off")
                  for name, shell in start_shells(stack, setting).items()}
        for shell in shells.values():
            workloads.microseconds_per_call(shell, "getpgid", 1000)
        for number in range(ROUNDS):
            progress(f"System calls: round {number + 1} of {ROUNDS}")
            for key, shell in shells.items():
                each = workloads.microseconds_per_call(shell, "getpgid", CALLS // ROUNDS)
                seconds[key].append(each * CALLS / 1e6)
    name = f"{CALLS:,} system calls"
    return [*(compare(f"{name}, mitigations {setting}", BARE, "s", seconds[ZONE, setting],
                      seconds[BARE, setting]) for setting in ("on", "off")),
            *(compare(f"the same, {where}, mitigations on", "with them off", "s", seconds[who, "on"],
                      seconds[who, "off"]) for who, where in ((ZONE, "in a zone"), (BARE, f"under {BARE}")))]
