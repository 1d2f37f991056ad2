"""What the parts of the cluster tool share."""

import os
import socket
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Optional, TypeVar

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("HEDGE_BUILD", HERE.parents[1] / "build")).absolute()
PROGRAMS = BUILD / "cluster/bin"

# The files in root-zone/ name these too.
NODE_NAME = "hedge-node"
NODE_ADDRESSES = ("10.250.0.1", "fd00:10:250::1")
SERVICE_RANGES = "10.96.0.0/16,fd00:10:96::/112"
API_SERVICE_ADDRESS = "10.96.0.1"

# Long enough for a busy machine under emulation.
DEADLINE = 300

T = TypeVar("T")


class Failure(Exception):
    """Its text is for the user."""


def run(*command: Any, input: Optional[bytes] = None, **options: Any) -> bytes:
    if "stdin" not in options:
        options["input"] = input or b""
    result = subprocess.run(command, capture_output=True, **options)
    if result.returncode != 0:
        said = result.stderr[-4000:].decode(errors="replace").strip()
        raise Failure(f"{Path(command[0]).name} exited with {result.returncode}: {said}")
    return bytes(result.stdout)


def wait_for(condition: Callable[[], T], what: str, deadline: float = DEADLINE) -> T:
    end = time.monotonic() + deadline
    while not (result := condition()):
        if time.monotonic() > end:
            raise Failure(f"waited {deadline:.0f} s for {what}")
        time.sleep(0.2)
    return result


def free_ports(count: int) -> list[int]:
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


def find_programs() -> Path:
    """Fetches those that this machine lacks. Returns the directory that has them all."""
    if subprocess.run([HERE / "find-programs", PROGRAMS], stdin=subprocess.DEVNULL).returncode != 0:
        raise Failure("Kubernetes' programs are missing")
    return PROGRAMS
