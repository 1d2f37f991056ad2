"""The same programs in a zone, under runc with and without Xen, under gVisor, and under Kata."""

import contextlib
from collections import defaultdict

from bench import gvisor, machines, meltdown
from bench.cri import CONTAINERD, OURS, Client
from bench.machines import BARE, KATA, ROOT
from bench.pods import Pod, ShellFailure, import_image, open_shell
from bench.report import Row, compare, progress, usual_turns
from bench.workloads import IMAGE, LIMITS, START_SERVERS, WORKLOADS, Subject, Workload, archive
from support.node import Node
from tools.cluster.cri import Cri

ROUNDS = usual_turns(5)
ZONE, GVISOR = "zone", gvisor.WITHOUT_XEN


def start_subjects(stack: contextlib.ExitStack, client: Client,
                   handlers: dict[str, str]) -> dict[str, Subject]:
    def pod(handler: str) -> Pod:
        socket = OURS if handler == "hedge" else CONTAINERD
        return Pod(client, handler, IMAGE, {}, limits=LIMITS, socket=socket)

    import_image(client.node, archive(), for_zones=ZONE in handlers)
    caller = stack.enter_context(open_shell(client.node, pod("").shell_command()))
    subjects = {}
    for name, handler in handlers.items():
        progress(f"Preparing the pod for {name}")
        made = pod(handler)
        address = made.address()
        command = gvisor.shell_command(made, network=True) if name == GVISOR else made.shell_command()
        subjects[name] = Subject(stack.enter_context(open_shell(client.node, command)), address, caller)
        subjects[name].shell.run(START_SERVERS)
    return subjects


def take_turns(workload: Workload, subjects: dict[str, Subject]) -> list[Row]:
    """The first round warms the caches, and the emulator."""
    times: dict[str, list[float]] = defaultdict(list)
    failures = []
    for _ in range(ROUNDS + 1):
        for name, subject in list(subjects.items()):
            try:
                times[name].append(workload.run(subject))
            except ShellFailure as failure:
                if name not in (GVISOR, KATA):
                    raise
                del subjects[name]
                failures.append(Row(workload.name, name, workload.unit, 0, 0, 0, 0, None,
                                    failure=f"failed, and is left out: {str(failure).splitlines()[0]}"))
    progress(f"{workload.name}: " + ", ".join(f"{name} {times[name][-1]:.4g}" for name in subjects))
    peers = [peer for peer in (BARE, ROOT, GVISOR, KATA) if peer in subjects]
    return [compare(workload.name, peer, workload.unit, times[ZONE][1:], times[peer][1:],
                    workload.targets.get(peer)) for peer in peers] + failures


def measure(node: Node) -> list[Row]:
    root_zone = machines.prepare(node)
    with machines.without_xen() as bare, Cri(root_zone.cri_socket) as cri, contextlib.ExitStack() as stack:
        gvisor.install(bare)
        kata = {KATA: "kata"} if machines.add_kata(bare) else {}
        subjects = {**start_subjects(stack, Client(node, cri), {ZONE: "hedge", ROOT: ""}),
                    **start_subjects(stack, Client(bare, cri), {BARE: "", GVISOR: "", **kata})}
        rows = [row for workload in WORKLOADS for row in take_turns(workload, subjects)]
    if node.mode == "pvh":
        return rows
    node.zonectl("node", "rm")
    return rows + meltdown.measure()
