"""What Xen says that zones hold, and workloads that make them hold it."""

import contextlib
import gzip
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from support import oci
from support.node import BUILD, Node, wait_for

MIB = 1 << 20
PROBE = "/var/tmp/xen-probe"
IMAGE = "load"
SPIN = ("load-probe", "work", "3600000")


class Domain(NamedTuple):
    memory: int
    allowed_memory: int
    vcpus: int
    cpu_ns: int


def install_probes(node: Node) -> None:
    """xen-probe in the root zone, and the image `load`, which is busybox and load-probe."""
    node.sh(f"cat >{PROBE}; chmod +x {PROBE}", input=(BUILD / "tests/xen-probe").read_bytes())
    program = oci.file("bin/load-probe", (BUILD / "tests/load-probe").read_bytes(), mode=0o755)
    image = oci.Image(oci.busybox_layer(), oci.tar(program, oci.directory("tmp")), methods=("plain",))
    node.zonectl("image", "import", "-", input=oci.archive(image, f"{IMAGE}:latest"))


def probe(node: Node, *words: Any) -> str:
    return node.zonectl("node", "exec", "--", PROBE, *map(str, words)).stdout.decode().strip()


def domains(node: Node) -> dict[int, Domain]:
    rows = [[int(word) for word in line.split()] for line in probe(node, "domains").splitlines()]
    return {row[0]: Domain(*row[1:]) for row in rows}


def domain_of(node: Node, zone: str) -> Domain:
    return domains(node)[node.inspect(zone)["domain"]]


def weight_and_cap(node: Node, zone: str) -> tuple[int, int]:
    weight, cap = node.sh(f"xl sched-credit2 -d {node.inspect(zone)['domain']}").stdout.split()[-2:]
    return int(weight), int(cap)


def others_time(node: Node, cpu: int, zone: str) -> int:
    """Of two seconds, the milliseconds in which that CPU was neither idle nor running the zone."""
    busy, own = map(int, probe(node, "time", cpu, node.inspect(zone)["domain"], 2000).split())
    return busy - own


def node_status(node: Node) -> Any:
    return json.loads(node.zonectl("status", "-o", "json").stdout)


@contextlib.contextmanager
def memory_left(node: Node, mebibytes: int) -> Iterator[None]:
    """Makes the machine nearly full, without the time that touching its memory would take."""
    with node.spawn("node", "exec", "--", PROBE, "leave", str(mebibytes), stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE) as holder:
        assert holder.stdout and holder.stdout.readline() == b"set aside\n"
        yield


def pages_left_readable(node: Node) -> int:
    """Of those that a zone marks and then gives back uncleared, how many the next domain can read."""
    node.zonectl("run", "-d", "--name", "careless", "--privileged", "-m", "400m", IMAGE, "sleep", "infinity")
    node.zonectl("exec", "careless", "sh", "-ec",
                 "echo 0 >/sys/devices/system/xen_memory/xen_memory0/scrub_pages; load-probe touch 250")
    wait_for(lambda: domain_of(node, "careless").memory < 150 * MIB, "the zone to give its memory back")
    status = node_status(node)
    found, searched = map(int, probe(node, "search", "load-probe was here").split(" of "))
    assert searched * 4096 > int(status["zone_memory_bytes"]) - 200 * MIB
    return found


@contextlib.contextmanager
def debians_xen() -> Iterator[Path]:
    """The hypervisor that Debian builds, without Hedge's patches."""
    with tempfile.TemporaryDirectory(prefix="hedge-xen-") as directory:
        home = Path(directory)
        subprocess.run("apt-get download xen-hypervisor-4.17-amd64 && dpkg-deb --extract *.deb .", shell=True,
                       cwd=home, check=True, capture_output=True)
        packed, = home.glob("boot/xen-*.gz")
        (home / "xen").write_bytes(gzip.decompress(packed.read_bytes()))
        yield home / "xen"
