"""fio and tar in a zone, under runc and under gVisor, and what volumes add to a pod's start."""

import contextlib
import json
import time
from collections import defaultdict
from typing import NamedTuple

from bench import gvisor
from bench.cri import Client
from bench.pods import EMPTY_DIR, USUAL_VOLUMES, Pod, Shell, ShellFailure, import_image, open_shell
from bench.report import Row, compare, progress
from support import software
from support.node import Node
from tools.cluster.cri import Cri
from tools.cluster.root_zone import RootZone

HOME = "/srv/storage-bench"
IMAGE = "docker.io/library/storage-bench:latest"
# Each place gets this many rounds, and then more until its time is up.
ROUNDS_LEAST = 2
PLACE_SECONDS = 45
STARTS = 5
FILE_MIB = 32
RANDOM_BLOCKS = 512
ZONE, RUNC, GVISOR = "zone", "runc", gvisor.NAME

FIO = (f"fio --output-format=json --eta=never --thread --clocksource=clock_gettime --gtod_reduce=1 "
       f"--disk_util=0 --ioengine=psync --fallocate=none --stonewall --size={FILE_MIB}m")
RANDOMLY = f"--filename=random --bs=4k --number_ios={RANDOM_BLOCKS}"
READS = {"sequential read": "--rw=read --filename=sequential --bs=1m",
         "random read": f"--rw=randread {RANDOMLY}"}
WRITES = {"random write": f"--rw=randwrite {RANDOMLY}",
          "sequential write": "--rw=write --filename=new --bs=1m --create_on_open=1"}
UNPACK = "unpack a source tree"

# fio drops its files from its own kernel's cache. Beneath a shared directory lies the root zone's too.
EMPTY_THE_CACHE = f"""sync
for file in {HOME}/shared/*/sequential {HOME}/shared/*/random; do
    dd if=$file iflag=nocache count=0 status=none
done"""


class Place(NamedTuple):
    name: str
    path: str
    synced: bool
    targets: dict[str, float]


# A zone does not sync a root filesystem, which ends with its container, so runc is not asked to either.
ROOT = Place("root filesystem", "/root", False, {RUNC: 1.15})
EMPTY = Place("emptyDir", "/empty", True, {RUNC: 1.15})
SHARED = Place("shared directory", "/shared", True, {RUNC: 2.0, GVISOR: 1.0})
PLACES = (ROOT, EMPTY, SHARED)


def lay_out(shell: Shell, place: Place) -> None:
    shell.run(f"cd {place.path}; for name in sequential random; do\n"
              f"dd if=/dev/zero of=$name bs=1M count={FILE_MIB} 2>/dev/null; done")


def run_once(root_zone: Shell, shell: Shell, place: Place, number: int) -> dict[str, float]:
    """Milliseconds for each job."""
    shell.run(f"cd {place.path}; rm -f new; sync")
    root_zone.run(EMPTY_THE_CACHE)
    jobs = {**READS, **{name: f"{job} --end_fsync={place.synced:d}" for name, job in WRITES.items()}}
    output = shell.run(" ".join([FIO, *(f"--name='{name}' {job}" for name, job in jobs.items())]))
    taken = {job["jobname"]: float(job["read"]["runtime"] + job["write"]["runtime"])
             for job in json.loads(output[output.index("{"):])["jobs"]}
    shell.run(f"mkdir tree{number}; sync")
    root_zone.run("sync")
    output = shell.run(f"echo $EPOCHREALTIME; /bin/tar -xf /source.tar -C tree{number}; echo $EPOCHREALTIME")
    began, ended = map(float, output.split())
    return {**taken, UNPACK: (ended - began) * 1000}


def measure_place(root_zone: Shell, shells: dict[str, Shell], place: Place) -> list[Row]:
    peers = [peer for peer in place.targets if peer in shells]
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    number, end = 0, time.monotonic() + PLACE_SECONDS
    while (number := number + 1) <= ROUNDS_LEAST or time.monotonic() < end:
        progress(f"{place.name}: round {number}")
        for runtime in (ZONE, *peers):
            for job, taken in run_once(root_zone, shells[runtime], place, number).items():
                times[job][runtime].append(taken)
    return [compare(f"{place.name}: {job}", peer, "ms", samples[ZONE], samples[peer], place.targets[peer])
            for peer in peers for job, samples in times.items()]


def measure_files(client: Client) -> list[Row]:
    node = client.node
    with contextlib.ExitStack() as stack:
        root_zone = stack.enter_context(open_shell(node, "exec sh"))
        pods, shells, failures = {}, {}, []
        for runtime, handler in ((ZONE, "hedge"), (RUNC, "")):
            progress(f"Preparing the {runtime} pod")
            pods[runtime] = Pod(client, handler, IMAGE, {"/empty": EMPTY_DIR}, f"{HOME}/shared/{runtime}")
            stack.callback(pods[runtime].remove)
            shells[runtime] = stack.enter_context(open_shell(node, pods[runtime].shell_command()))
            for place in PLACES:
                lay_out(shells[runtime], place)
            run_once(root_zone, shells[runtime], EMPTY, 0)

        progress("Preparing gVisor")
        stack.callback(node.sh, gvisor.DELETE, check=False)
        shell = stack.enter_context(
            open_shell(node, gvisor.shell_command(pods[RUNC], shared=f"{HOME}/shared/{GVISOR}")))
        try:
            shell.run("fio --version")
            lay_out(shell, SHARED)
            shells[GVISOR] = shell
        except ShellFailure as failure:
            progress(f"gVisor failed: {failure}")
            failures.append(Row(SHARED.name, GVISOR, "ms", 0, 0, 0, 0, SHARED.targets[GVISOR],
                                failure="does not run: " + str(failure).splitlines()[0]))
        rows = [row for place in PLACES for row in measure_place(root_zone, shells, place)]
    return rows + failures


def measure_starts(client: Client) -> Row:
    furnished: list[float] = []
    bare: list[float] = []
    kinds: list[tuple[dict[str, str], list[float]]] = [(USUAL_VOLUMES, furnished), ({}, bare)]
    for number in range(STARTS + 1):
        progress(f"Starts: round {number} of {STARTS}" if number else "Warming up")
        for volumes, samples in kinds:
            pod = Pod(client, "hedge", "busybox", volumes)
            pod.remove()
            samples += [pod.start_ms] if number else []
    return compare("start a pod with its usual volumes", "the same without", "ms", furnished, bare, 1.1)


def measure(node: Node) -> list[Row]:
    root_zone = RootZone(node.home / "nodes" / node.name, node.env)
    root_zone.set_up()
    with Cri(root_zone.cri_socket) as cri:
        client = Client(node, cri)
        starts = measure_starts(client)
        progress("Importing the image")
        import_image(node, software.fio_archive(IMAGE))
        gvisor.install(node)
        return [*measure_files(client), starts]
