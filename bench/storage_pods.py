"""The pods of the storage benchmark, made through the CRI as kubelet would, and a shell in each."""

import contextlib
import json
import select
import subprocess
import uuid
from typing import Any, Iterator

from bench.cri import OURS, Client
from support import software
from support.node import DEADLINE, Node

HOME = "/srv/storage-bench"
IMAGE = "docker.io/library/storage-bench:latest"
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
RUNSC = f"{HOME}/usr/bin/runsc --root {HOME}/runsc --network=none --ignore-cgroups"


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
                 shared: str = "") -> None:
        self.client = client
        self.handler = handler
        uid = str(uuid.uuid4())
        self.directory = f"{KUBELET_PODS}/{uid}"
        client.node.sh(f"mkdir -p {self.directory} {shared}; cd {self.directory}\n{FILL_USUAL_VOLUMES}")
        mounts = [{"container_path": inside, "host_path": f"{self.directory}/{outside}"}
                  for inside, outside in volumes.items()]
        mounts += [{"container_path": "/shared", "host_path": shared}] if shared else []
        sandbox = {"metadata": {"name": "bench", "namespace": "default", "uid": uid}, "linux": {},
                   "log_directory": self.directory}
        self.start_ms = 0.0
        self.id = self.call("RunPodSandbox", config=sandbox, runtime_handler=handler)["pod_sandbox_id"]
        self.container = self.call("CreateContainer", pod_sandbox_id=self.id, sandbox_config=sandbox, config={
            "metadata": {"name": "main"}, "image": {"image": image}, "command": ["sleep", "infinity"],
            "log_path": "log", "mounts": mounts, "linux": {}})["container_id"]
        self.call("StartContainer", container_id=self.container)

    def call(self, method: str, **request: Any) -> Any:
        taken, answer = self.client.timed(OURS, method, request)
        self.start_ms += taken
        return answer

    def shell_command(self) -> str:
        if self.handler:
            return f"exec zonectl exec -i {self.id} sh"
        return f"exec runc --root /run/containerd/runc/k8s.io exec {self.container} sh"

    def remove(self) -> None:
        for method in ("StopPodSandbox", "RemovePodSandbox"):
            self.client.cri.call(method, {"pod_sandbox_id": self.id})
        self.client.node.sh(f"rm -r {self.directory}")


def install(node: Node) -> None:
    """The image goes into both stores, and gVisor into HOME."""
    node.sh(f"mkdir -p {HOME}; cd {HOME}; cat >image.tar\n"
            "zonectl image import image.tar & ctr --namespace k8s.io images import image.tar; wait $!\n"
            "rm image.tar", input=software.fio_archive(IMAGE), timeout=600)
    node.sh(f"tar -xmC {HOME}", input=software.gvisor_layer())


def gvisor_shell_command(node: Node, model: Pod, shared: str) -> str:
    """It runs on the root filesystem of that pod of runc's."""
    bundle = {
        "ociVersion": "1.0.0",
        "process": {"args": ["sh"], "cwd": "/", "env": ["PATH=/usr/bin:/bin"],
                    "capabilities": {kind: ["CAP_CHOWN", "CAP_FOWNER", "CAP_DAC_OVERRIDE"]
                                     for kind in ("bounding", "effective", "permitted")}},
        "root": {"path": f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{model.container}/rootfs"},
        "mounts": [{"destination": "/shared", "type": "bind", "source": shared, "options": ["rbind", "rw"]}],
    }
    node.sh(f"mkdir -p {shared}; cat >{HOME}/config.json", input=json.dumps(bundle).encode())
    return f"cd {HOME}; exec {RUNSC} run bench"
