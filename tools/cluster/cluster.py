"""A Kubernetes cluster whose only node is a Hedge node."""

import contextlib
import fcntl
import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any, Iterator, Mapping

from tools.cluster.common import DEADLINE, HERE, NODE_NAME, PROGRAMS, Failure, find_programs, run
from tools.cluster.control_plane import ControlPlane
from tools.cluster.credentials import make_credentials
from tools.cluster.root_zone import RootZone, node_files


def _hedge_home(env: Mapping[str, str]) -> Path:
    """As zonectl finds it."""
    for variable, suffix in (("HEDGE_HOME", ""), ("XDG_STATE_HOME", "hedge"), ("HOME", ".local/state/hedge")):
        if env.get(variable):
            return Path(env[variable], suffix).absolute()
    raise Failure("nowhere to keep clusters: set HOME or HEDGE_HOME")


class LocalCluster:
    def __init__(self, env: Mapping[str, str] = os.environ) -> None:
        """It belongs to the node that zonectl would use in that environment."""
        self.name = env.get("HEDGE_NODE") or "default"
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", self.name):
            raise Failure(f"HEDGE_NODE: {self.name!r} is not a node's name")
        self.directory = _hedge_home(env) / "clusters" / self.name
        self.kubectl = self.directory / "kubectl"
        self.control_plane = ControlPlane(self.directory)
        self.root_zone = RootZone(_hedge_home(env) / "nodes" / self.name, env)

    def up(self, kubelet_settings: Mapping[str, Any] = {}) -> None:
        """Starts what does not run, and returns when the node can take pods."""
        if not self.root_zone.is_up():
            raise Failure(f"node {self.name} is not up")
        if not self.root_zone.tunnel_socket.exists():
            raise Failure(f"node {self.name} was started by an earlier zonectl; take it down first")
        find_programs()
        with self._alone():
            self.directory.mkdir(mode=0o700, exist_ok=True)
            make_credentials(self.directory)
            self._write_kubectl()
            self.control_plane.begin(self.root_zone.tunnel_socket)
            self.root_zone.outside_port.touch(mode=0o600)
            self.root_zone.outside_port.write_text(f"{self.control_plane.port}\n")
            self.root_zone.install_programs()
            self.root_zone.set_up(node_files(self.directory, kubelet_settings))
            self.control_plane.finish()
            self.root_zone.sh("systemctl start kubelet kube-proxy")
            self.apply(HERE / "plumbing.yaml", HERE / "runtime-classes.yaml")
            self._wait_for_node()

    def down(self, keep_programs: bool = False) -> bool:
        """Returns whether the node was up, so that it could be cleaned too."""
        with self._alone():
            self.control_plane.stop()
            if self.directory.exists():
                shutil.rmtree(self.directory)
            if cleaned := self.root_zone.is_up():
                self.root_zone.tear_down(keep_programs)
            return cleaned

    def apply(self, *manifests: Path) -> None:
        run(self.kubectl, "apply", "--server-side", "--force-conflicts", "--validate=false",
            *(f"--filename={path}" for path in manifests))

    def wait(self, resource: str, condition: str) -> None:
        run(self.kubectl, "wait", resource, f"--for={condition}", f"--timeout={DEADLINE}s")

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        self.directory.parent.mkdir(parents=True, exist_ok=True)
        lock = os.open(self.directory.parent, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    def _write_kubectl(self) -> None:
        directory, program = shlex.quote(str(self.directory)), shlex.quote(os.readlink(PROGRAMS / "kubectl"))
        self.kubectl.write_text(f"#!/bin/sh\nKUBECONFIG={directory}/admin.kubeconfig "
                                f'KUBECACHEDIR={directory}/cache exec {program} "$@"\n')
        self.kubectl.chmod(0o700)

    def _wait_for_node(self) -> None:
        boot = self.root_zone.sh("cat /proc/sys/kernel/random/boot_id").strip()
        node = f"node/{NODE_NAME}"
        try:
            self.wait(node, "create")
            # Until then, its conditions may be those of an earlier boot.
            self.wait(node, f"jsonpath={{.status.nodeInfo.bootID}}={boot}")
            self.wait(node, "condition=Ready")
        except Failure as failure:
            log = self.root_zone.sh("journalctl --no-pager -b -n 20 -u kubelet -u zone-cri")
            raise Failure(f"the node is not ready: {failure}\n{log}") from None
        self.wait("serviceaccount/default", "create")
