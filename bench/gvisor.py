"""Debian's runsc. It comes without a shim for containerd, so it borrows runc's shim, or a pod of runc's."""

import json
from pathlib import Path
from typing import Any

from bench import machines
from bench.pods import Pod
from support import software
from support.node import Node

NAME = "gVisor"
WITHOUT_XEN = f"{NAME} without Xen"
HANDLER = "runsc"
HOME = "/srv/gvisor"
RUNSC = f"{HOME}/usr/bin/runsc --root {HOME}/state --ignore-cgroups"
DELETE = f"{RUNSC} delete --force bench"
TASKS = "/run/containerd/io.containerd.runtime.v2.task/k8s.io"
CAPABILITIES = [f"CAP_{name}" for name in ("CHOWN", "FOWNER", "DAC_OVERRIDE", "SETUID", "SETGID")]


def install(node: Node) -> None:
    node.sh(f"mkdir -p {HOME}; tar -xmC {HOME}", input=software.gvisor_layer())


def add_handler(bare: Node) -> None:
    install(bare)
    bare.sh(f"cd {HOME}; cat >as-runc; chmod +x as-runc",
            input=Path(__file__).with_name("runsc-as-runc").read_bytes())
    machines.add_handler(bare, HANDLER, f'{machines.RUNC_SHIM}\noptions.BinaryName = "{HOME}/as-runc"')


def shell_command(model: Pod, shared: str = "", network: bool = False) -> str:
    """It runs on that pod's root filesystem, and with `network` takes its address away."""
    node, task = model.client.node, f"{TASKS}/{model.container}"
    bundle: dict[str, Any] = {
        "ociVersion": "1.0.0",
        "process": {"args": ["sh"], "cwd": "/", "env": ["PATH=/usr/sbin:/usr/bin:/bin"],
                    "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), CAPABILITIES)},
        "root": {"path": f"{task}/rootfs"},
    }
    if shared:
        bundle["mounts"] = [{"destination": "/shared", "type": "bind", "source": shared,
                             "options": ["rbind", "rw"]}]
    if network:
        pid = int(node.sh(f"cat {task}/init.pid").stdout)
        bundle["linux"] = {"namespaces": [{"type": "network", "path": f"/proc/{pid}/ns/net"}]}
    node.sh(f"mkdir -p {HOME} {shared}; cat >{HOME}/config.json", input=json.dumps(bundle).encode())
    return f"cd {HOME}; exec {RUNSC} --network={'sandbox' if network else 'none'} run bench"
