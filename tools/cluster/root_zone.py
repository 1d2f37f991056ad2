"""The cluster's part in the root zone: containerd, kubelet, kube-proxy and their network."""

import hashlib
import io
import json
import os
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Mapping

from tools.cluster.common import BUILD, HERE, NODE_ADDRESSES, PROGRAMS, Failure, run, wait_for
from tools.cluster.credentials import kubeconfig
from tools.cluster.cri import Cri, CriFailure

HOME = "/var/lib/hedge-cluster"


class RootZone:
    def __init__(self, directory: Path, env: Mapping[str, str]) -> None:
        """Takes the node's directory, and the environment in which zonectl finds that node."""
        self.env = env
        self.cri_socket = directory / "cri.sock"
        self.tunnel_socket = directory / "tunnel.sock"
        self.outside_port = directory / "outside-port"

    def is_up(self) -> bool:
        try:
            return bool(run(BUILD / "bin/zonectl", "node", "status", env=self.env))
        except Failure:
            return False

    def sh(self, script: str, **options: Any) -> str:
        return run(BUILD / "bin/zonectl", "node", "exec", "--", "sh", "-ec", script, env=self.env,
                   **options).decode(errors="replace")

    def install_programs(self) -> None:
        for name in ("kubelet", "kube-proxy"):
            target = f"{HOME}/bin/{name}"
            with open(PROGRAMS / name, "rb") as program:
                status = os.fstat(program.fileno())
                size, changed = status.st_size, int(status.st_mtime)
                if self.sh(f"stat -c '%s %Y' {target} || true") != f"{size} {changed}\n":
                    self.sh(f"mkdir -p {HOME}/bin; cat >{target}.new; chmod 755 {target}.new\n"
                            f"touch -d @{changed} {target}.new; mv {target}.new {target}", stdin=program)

    def set_up(self, files: Mapping[str, bytes] = {}) -> None:
        """Installs root-zone/ with these further files, and starts containerd. It can be repeated."""
        archive = _pack({**files, "pause.tar": (BUILD / "cluster/pause.tar").read_bytes()})
        stamp = f"/run/hedge-cluster.{hashlib.sha256(archive).hexdigest()[:16]}.installed"
        self.sh(f"if [ -e {stamp} ]; then exec systemctl start containerd kube-api.socket; fi\n"
                f"rm -f /run/hedge-cluster.*.installed; install -d -m 700 {HOME}; tar -xmC {HOME}\n"
                f"{HOME}/set-up; : >{stamp}", input=archive)

    def remove_pods(self) -> None:
        """Stops kubelet, and removes every pod through the CRI."""
        if not self.sh("[ ! -e /run/systemd/system/kubelet.service ] || "
                       "{ systemctl stop kubelet kube-proxy; systemctl start containerd; echo stopped; }"):
            return
        with Cri(self.cri_socket) as cri, ThreadPoolExecutor(8) as pool:
            def remove(pod: dict[str, Any]) -> None:
                for method in ("StopPodSandbox", "RemovePodSandbox"):
                    cri.call(method, {"pod_sandbox_id": pod["id"]})
            wait_for(lambda: _can_list(cri), "zone-cri to list the pods", deadline=60)
            list(pool.map(remove, cri.call("ListPodSandbox")["items"]))

    def tear_down(self, keep_programs: bool = False) -> None:
        self.outside_port.unlink(missing_ok=True)
        self.remove_pods()
        self.sh(f"[ ! -e {HOME}/tear-down ] || {HOME}/tear-down")
        if not keep_programs:
            self.sh(f"rm -rf {HOME}")


def node_files(credentials: Path, kubelet_settings: Mapping[str, Any]) -> dict[str, bytes]:
    """What kubelet and kube-proxy need of a cluster, for RootZone.set_up."""
    files = {name: (credentials / name).read_bytes()
             for name in ("ca.crt", "kubelet.crt", "kubelet.key", "kube-proxy.crt", "kube-proxy.key")}
    for user in ("kubelet", "kube-proxy"):
        files[f"{user}.kubeconfig"] = kubeconfig(user, f"{NODE_ADDRESSES[0]}:6443").encode()
    return {**files, "kubelet.d/10-extra.conf": kubelet_drop_in(kubelet_settings)}


def kubelet_drop_in(settings: Mapping[str, Any]) -> bytes:
    return json.dumps({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
                       **settings}).encode()


def _can_list(cri: Cri) -> bool:
    try:
        return bool(cri.call("ListPodSandbox"))
    except CriFailure:
        return False


def _pack(more: Mapping[str, bytes]) -> bytes:
    """Its bytes depend on the files' contents alone."""
    source = HERE / "root-zone"
    files = {str(path.relative_to(source)): path.read_bytes() for path in source.rglob("*") if path.is_file()}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in sorted({**files, **more}.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()
