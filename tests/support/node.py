"""A throw-away offline node, for tests and benchmarks."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, TypeVar

BUILD = Path(os.environ.get("HEDGE_BUILD", Path(__file__).resolve().parents[2] / "build"))
ZONECTL = str(BUILD / "bin/zonectl")
CONFIGURATION = "/etc/hedge/hedge.yaml"
RESTART_DAEMONS = "sync; cd /usr/lib/systemd/system; systemctl restart zone*.service"

# Long enough for a busy machine under emulation; only a failing test waits this long.
DEADLINE = float(os.environ.get("HEDGE_TEST_DEADLINE", 180))

Completed = subprocess.CompletedProcess[bytes]
T = TypeVar("T")


def wait_for(condition: Callable[[], T], what: str, deadline: float = DEADLINE) -> T:
    end = time.monotonic() + deadline
    while not (result := condition()):
        if time.monotonic() > end:
            raise AssertionError(f"waited {deadline:.0f} s for {what}")
        time.sleep(0.2)
    return result


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Node:
    def __init__(self, home: Path, name: str, registry_port: int) -> None:
        self.home = home
        self.name = name
        self.registry_port = registry_port
        self.pool_settings = self.mode = ""
        self.env = {key: value for key, value in os.environ.items() if key != "HEDGE_SOCKET"}
        self.env.update(HEDGE_HOME=str(home), HEDGE_NODE=name, HEDGE_NETWORK="none",
                        DOCKER_CONFIG=str(home / "docker"))

    def zonectl(self, *args: Any, input: Optional[bytes] = None, check: bool = True,
                timeout: float = DEADLINE, env: Optional[dict[str, str]] = None) -> Completed:
        result = subprocess.run([ZONECTL, *args], input=input or b"", capture_output=True, timeout=timeout,
                                env={**self.env, **(env or {})})
        if check and result.returncode != 0:
            said = (result.stdout[-1000:] + result.stderr[-2000:]).decode(errors="replace")
            raise AssertionError(f"zonectl {args} exited with {result.returncode}: {said}")
        return result

    def spawn(self, *args: Any, **options: Any) -> "subprocess.Popen[bytes]":
        options.setdefault("stdin", subprocess.DEVNULL)
        options["env"] = {**self.env, **options.get("env", {})}
        return subprocess.Popen([ZONECTL, *args], **options)

    def complaint(self, *args: Any) -> str:
        return self.zonectl(*args, check=False).stderr.decode()

    def sh(self, script: str, input: Optional[bytes] = None, check: bool = True,
           timeout: float = DEADLINE) -> Completed:
        """Runs a script in the root zone."""
        return self.zonectl("node", "exec", "--", "sh", "-ec", script, input=input, check=check,
                            timeout=timeout)

    def inspect(self, name: str) -> Any:
        return json.loads(self.zonectl("inspect", name).stdout)[0]

    def up(self, *options: str) -> None:
        self.zonectl("node", "up", "--offline", "--forward", str(self.registry_port), *options, timeout=900)

    def dial(self, address: str) -> socket.socket:
        """Connects to IP:PORT from the root zone."""
        tunnel = socket.socket(socket.AF_UNIX)
        tunnel.settimeout(DEADLINE)
        tunnel.connect(str(self.home / "nodes" / self.name / "tunnel.sock"))
        tunnel.sendall(f"CONNECT {address} HTTP/1.1\r\n\r\n".encode())
        answer = b""
        while not answer.endswith(b"\r\n\r\n") and (more := tunnel.recv(1)):
            answer += more
        if b" 200 " not in answer:
            tunnel.close()
            raise ConnectionRefusedError(f"{address}: {answer!r}")
        return tunnel

    def down(self) -> None:
        self.zonectl("node", "down")

    def zone_ids(self) -> set[str]:
        return {line.split("/")[0] for line in self.zonectl("ps", "-aq").stdout.decode().split()}

    def remove_zones(self) -> None:
        if zones := self.zone_ids():
            # Some may be going by themselves.
            self.zonectl("rm", "-f", *zones, check=False)

    def configure(self, text: str, restart: bool = False) -> None:
        """`restart` is for the settings that a reload cannot change."""
        finish = RESTART_DAEMONS if restart else "zonectl config reload"
        text = text if text.startswith("pool:") else self.pool_settings + text
        mode_settings = f"zones: {{mode: {self.mode}}}\n" if self.mode else ""
        self.sh(f"mkdir -p /etc/hedge; cat >{CONFIGURATION}; {finish}", input=(mode_settings + text).encode())

    @contextlib.contextmanager
    def configured(self, text: str, restart: bool = False) -> Iterator[None]:
        """Runs the daemons with this hedge.yaml for a while."""
        try:
            self.configure(text, restart)
            yield
        finally:
            self.configure("", restart)

    def set_mode(self, mode: str) -> None:
        """For pods too."""
        self.mode = mode
        self.configure("")

    def set_pool(self, on: bool) -> None:
        """Warm zones come and go by themselves, and would hide what a test has left behind."""
        self.pool_settings = "" if on else "pool: {most: 0}\n"
        self.configure("")
        if not on:
            listed = "ls /var/lib/hedge/zones"
            wait_for(lambda: len(self.sh(listed).stdout.split()) == len(self.zone_ids()), "the pool to go")


@contextlib.contextmanager
def temporary_node(**environment: str) -> Iterator[Node]:
    with tempfile.TemporaryDirectory(prefix="hedge-") as home:
        node = Node(Path(home), "test", free_port())
        node.env.update(environment)
        try:
            node.up()
            if environment.get("HEDGE_XEN") != "none":
                node.set_pool(False)
            yield node
        finally:
            node.zonectl("node", "down", check=False)
