"""The machines that are compared: a node, and one like it that has no Xen."""

import contextlib
import os
import subprocess
from pathlib import Path
from typing import Iterator

from bench.report import progress
from support.node import BUILD, Node, temporary_node
from tools.cluster.root_zone import HOME, RootZone

BARE, ROOT, KATA = "runc without Xen", "runc in the root zone", "Kata without Xen"
KATA_HOME = Path(os.environ.get("HEDGE_BENCH_KATA", "/opt/kata"))
KATA_SHIM = "bin/containerd-shim-kata-v2"
RUNTIMES = 'plugins."io.containerd.grpc.v1.cri".containerd.runtimes'
RUNC_SHIM = 'runtime_type = "io.containerd.runc.v2"'
# The cluster holds containerd to one thread, which suits only an emulated root zone.
STOCK_CONTAINERD = """sed -i /GOMAXPROCS/d /run/systemd/system/containerd.service.d/cluster.conf
systemctl daemon-reload; systemctl restart containerd"""


def prepare(node: Node) -> RootZone:
    """Starts containerd, and gives it busybox."""
    root_zone = RootZone(node.home / "nodes" / node.name, node.env)
    root_zone.set_up()
    for name in "start-client", "cri-client":
        node.sh(f"cat >/root/{name}; chmod +x /root/{name}", input=(BUILD / "bench" / name).read_bytes())
    node.sh("ctr --namespace k8s.io images import -", input=(BUILD / "images/busybox.tar").read_bytes())
    return root_zone


@contextlib.contextmanager
def without_xen(**environment: str) -> Iterator[Node]:
    with temporary_node(HEDGE_XEN="none", **environment) as node:
        prepare(node)
        node.sh(STOCK_CONTAINERD)
        yield node
        node.zonectl("node", "rm")


def add_handler(bare: Node, name: str, settings: str) -> None:
    """containerd forgets runc once its file names any other runtime."""
    bare.sh(f"""cd {HOME}; grep -q runtimes.runc containerd.toml || printf '%s\\n' '[{RUNTIMES}.runc]' \\
        '{RUNC_SHIM}' >>containerd.toml; cat >>containerd.toml; systemctl restart containerd""",
            input=f"[{RUNTIMES}.{name}]\n{settings}\n".encode())


def add_kata(bare: Node) -> bool:
    """Copies this machine's Kata, if it has one, to be the runtime handler `kata`."""
    if not (KATA_HOME / KATA_SHIM).exists():
        return False
    if bare.sh("modprobe kvm_intel || modprobe kvm_amd", check=False).returncode:
        progress("Leaving Kata out: it needs nested virtualisation")
        return False
    files = subprocess.run(["tar", "-cC", KATA_HOME, "."], stdout=subprocess.PIPE, check=True).stdout
    bare.sh(f"mkdir -p /opt/kata; tar -xmC /opt/kata; ln -s /opt/kata/{KATA_SHIM} /usr/local/bin/\n"
            "modprobe vhost_vsock", input=files, timeout=600)
    add_handler(bare, "kata", 'runtime_type = "io.containerd.kata.v2"')
    return True
