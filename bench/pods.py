"""Pods made through the CRI as kubelet would, and a shell in each."""

import contextlib
import select
import subprocess
import uuid
from typing import Any, Iterator, Mapping

from bench.cri import OURS, Client
from support.node import DEADLINE, Node

KUBELET_PODS = "/var/lib/kubelet/pods"
EMPTY_DIR = "volumes/kubernetes.io~empty-dir/scratch"
USUAL_VOLUMES = {
    "/var/run/secrets/kubernetes.io/serviceaccount": "volumes/kubernetes.io~projected/token",
    "/settings": "volumes/kubernetes.io~configmap/settings",
    "/empty": EMPTY_DIR,
    "/etc/hosts": "etc-hosts",
    "/dev/termination-log": "containers/main/message",
}
FILL_USUAL_VOLUMES = f"""
fill() (
    mkdir -p $1/..version; cd $1; ln -s ..version ..data; shift
    for name; do printf %1024s >..data/$name; ln -s ..data/$name .; done
)
fill volumes/kubernetes.io~projected/token token ca.crt namespace
fill volumes/kubernetes.io~configmap/settings settings.yaml
mkdir -p {EMPTY_DIR} containers/main; cp /etc/hosts etc-hosts; : >containers/main/message
"""


class ShellFailure(Exception):
    pass


class Shell:
    """One that stays, since an exec for each command would cost more than the command."""

    END = b"-- done --\n"

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.input, self.output = process.stdin, process.stdout

    def run(self, script: str) -> str:
        with contextlib.suppress(BrokenPipeError):
            self.input.write(f"set -e; {script}\necho ".encode() + self.END)
        said = b""
        while not said.endswith(self.END):
            if not select.select([self.output], [], [], DEADLINE)[0]:
                raise ShellFailure(f"no answer within {DEADLINE:.0f} s")
            if not (more := self.output.read(1 << 16)):
                raise ShellFailure(said.decode(errors="replace").strip() or "it ended without a word")
            said += more
        return said.removesuffix(self.END).decode()


@contextlib.contextmanager
def open_shell(node: Node, command: str) -> Iterator[Shell]:
    with node.spawn("node", "exec", "--", "sh", "-ec", command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT, bufsize=0) as process:
        try:
            yield Shell(process)
        finally:
            process.kill()


class Pod:
    """Has one idle container. `shared` is a directory of the node, to be its /shared."""

    def __init__(self, client: Client, handler: str, image: str, volumes: dict[str, str],
                 shared: str = "", limits: Mapping[str, int] = {}, socket: str = OURS) -> None:
        self.client = client
        self.handler = handler
        self.socket = socket
        uid = str(uuid.uuid4())
        self.directory = f"{KUBELET_PODS}/{uid}"
        client.node.sh(f"mkdir -p {self.directory} {shared}; cd {self.directory}\n{FILL_USUAL_VOLUMES}")
        mounts = [{"container_path": inside, "host_path": f"{self.directory}/{outside}"}
                  for inside, outside in volumes.items()]
        mounts += [{"container_path": "/shared", "host_path": shared}] if shared else []
        linux = {"resources": limits} if limits else {}
        sandbox = {"metadata": {"name": "bench", "namespace": "default", "uid": uid}, "linux": linux,
                   "log_directory": self.directory}
        self.start_ms = 0.0
        self.id = self.call("RunPodSandbox", config=sandbox, runtime_handler=handler)["pod_sandbox_id"]
        self.container = self.call("CreateContainer", pod_sandbox_id=self.id, sandbox_config=sandbox, config={
            "metadata": {"name": "main"}, "image": {"image": image}, "command": ["sleep", "infinity"],
            "log_path": "log", "mounts": mounts, "linux": linux})["container_id"]
        self.call("StartContainer", container_id=self.container)

    def call(self, method: str, **request: Any) -> Any:
        taken, answer = self.client.timed(self.socket, method, request)
        self.start_ms += taken
        return answer

    def shell_command(self) -> str:
        if self.handler == "hedge":
            return f"exec zonectl exec -i {self.id} sh"
        if self.handler:
            return f"exec ctr --namespace k8s.io task exec --exec-id shell {self.container} sh"
        return f"exec runc --root /run/containerd/runc/k8s.io exec {self.container} sh"

    def address(self) -> str:
        status = self.client.timed(self.socket, "PodSandboxStatus", {"pod_sandbox_id": self.id})[1]["status"]
        return str(status["network"]["ip"])

    def remove(self) -> None:
        for method in ("StopPodSandbox", "RemovePodSandbox"):
            self.client.timed(self.socket, method, {"pod_sandbox_id": self.id})
        self.client.node.sh(f"rm -r {self.directory}")


def import_image(node: Node, archive: bytes, for_zones: bool = True) -> None:
    ours = "zonectl image import image.tar" if for_zones else "true"
    node.sh(f"cd /root; cat >image.tar\n{ours} & ctr --namespace k8s.io images import image.tar; wait $!\n"
            "rm image.tar", input=archive, timeout=600)
