"""Installs peers.sh in the root zone, and calls its functions."""

import shlex
from pathlib import Path

from support.node import BUILD, Node

BUILT = ("kernel/vmlinux", "bench/marker-init.cpio", "bench/channel-probe", "bench/channel-probe.cpio",
         "bench/toolstack-client", "bench/ticker", "bench/ticker.cpio")


def call(node: Node, *words: object) -> str:
    script = f". /root/bench/peers.sh; {shlex.join(map(str, words))}"
    return node.zonectl("node", "exec", "--", "bash", "-ec", script, timeout=600).stdout.decode()


def install(node: Node) -> None:
    node.sh("mkdir -p /root/bench")
    scripts = Path(__file__).parent.glob("*.sh")
    for path in (*scripts, *(BUILD / name for name in BUILT), Path("/bin/busybox")):
        node.sh(f"cat >/root/bench/{path.name}", input=path.read_bytes())
    call(node, "prepare")
