"""zone-cri, driven as kubelet drives it."""

import base64

import pytest

from support.node import wait_for
from tools.cluster.cri import Cri, CriFailure

LOGS = "/var/log/cri-test"
PODS = "/var/lib/kubelet/pods"


class Runtime(Cri):
    def __init__(self, socket):
        super().__init__(socket)
        self.configs = {}

    def run_pod(self, name, handler="hedge", namespace="default", **fields):
        config = {"metadata": {"name": name, "namespace": namespace, "uid": name}, "hostname": name,
                  "log_directory": LOGS, "annotations": {"hedge/memory": "96"}, **fields}
        made = self.call("RunPodSandbox", {"config": config, "runtime_handler": handler})["pod_sandbox_id"]
        self.configs[made] = config
        return made

    def create(self, pod, name, script="exec sleep infinity", **fields):
        config = {"metadata": {"name": name}, "image": {"image": "busybox"}, "log_path": f"{name}.log",
                  "command": ["sh", "-c", script],
                  "linux": {"security_context": {"namespace_options": {"pid": "CONTAINER"}}}, **fields}
        request = {"pod_sandbox_id": pod, "config": config, "sandbox_config": self.configs[pod]}
        return self.call("CreateContainer", request)["container_id"]

    def start(self, *args, **fields):
        made = self.create(*args, **fields)
        self.call("StartContainer", {"container_id": made})
        return made

    def status(self, container):
        return self.call("ContainerStatus", {"container_id": container})["status"]

    def pod_status(self, pod):
        return self.call("PodSandboxStatus", {"pod_sandbox_id": pod})["status"]

    def wait_exited(self, container):
        wait_for(lambda: self.status(container)["state"] == "CONTAINER_EXITED", "a container to exit")
        return self.status(container)

    def pods(self, **filter):
        return {pod["id"] for pod in self.call("ListPodSandbox", {"filter": filter})["items"]}

    def containers(self, **filter):
        return {one["id"] for one in self.call("ListContainers", {"filter": filter})["containers"]}

    def sh(self, container, script, timeout=0):
        answer = self.call("ExecSync",
                           {"container_id": container, "cmd": ["sh", "-c", script], "timeout": timeout})
        return answer["exit_code"], base64.b64decode(answer["stdout"]).decode()

    def conditions(self):
        try:
            return {one["type"]: one["status"] for one in self.call("Status")["status"]["conditions"]}
        except CriFailure:
            return {}

    def wait_ready(self):
        wait_for(lambda: set(self.conditions().values()) == {True}, "the runtime to be ready")


def refusal(action, *args, **fields):
    with pytest.raises(CriFailure) as caught:
        action(*args, **fields)
    return f"{caught.value.code}: {caught.value.text}"
