"""Kubernetes on the tests' node, driven through kubectl as a user would."""

import contextlib
import itertools
import json
import subprocess
import threading

from support.node import DEADLINE
from tools.cluster.cluster import LocalCluster
from tools.cluster.cri import Cri
from tools.cluster.root_zone import HOME, kubelet_drop_in

# Logs are rotated early, so that a test need not write ten MiB to see it.
KUBELET_SETTINGS = {"containerLogMaxSize": "1Mi"}
UNITS = ("zoned", "zone-net", "zone-cri", "containerd", "kubelet", "kube-proxy")


def container(name, script="exec sleep infinity", image="busybox", **fields):
    """With script=None, it runs the image's own command."""
    command = {"command": ["sh", "-c", script]} if script else {}
    return {"name": name, "image": image, "imagePullPolicy": "IfNotPresent", **command, **fields}


def pod(name, *containers, runtime="hedge", annotations=None, labels=None, **spec):
    """A zone of 128 MiB, or runc's pod for runtime=None. Without containers, it gets an idle "main"."""
    if annotations is None:
        annotations = {"hedge/memory": "128"} if runtime else {}
    return {"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "annotations": annotations, "labels": labels or {}},
            "spec": {"runtimeClassName": runtime, "containers": list(containers) or [container("main")],
                     "terminationGracePeriodSeconds": 1, "automountServiceAccountToken": False, **spec}}


def container_status(seen, name):
    """Of a container of any kind in that pod; empty until kubelet has reported it."""
    kinds = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
    return next((status for kind in kinds for status in seen["status"].get(kind, ())
                 if status["name"] == name), {})


def pod_template(made):
    """For a Job or a Deployment."""
    return {"metadata": {key: made["metadata"][key] for key in ("annotations", "labels")},
            "spec": made["spec"]}


def resource(version, kind, name, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def zones_of(node, seen):
    """The zones of that pod that have not stopped, as `zonectl inspect` shows them."""
    start = "{name}.{namespace}.".format(**seen["metadata"])
    return [zone for zone in json.loads(node.zonectl("ps", "-a", "-o", "json").stdout)
            if zone["name"].startswith(start) and zone["state"] != "stopped"]


def is_ready(seen):
    return any(condition["type"] == "Ready" and condition["status"] == "True"
               for condition in seen["status"].get("conditions", ()))


class Namespace:
    """A resource is named as for kubectl, "deployment/web". A bare name is a pod's."""

    def __init__(self, program, name):
        self.name = name
        self.command = [str(program), "--namespace", name]

    def kubectl(self, *args, input=None, check=True, timeout=DEADLINE):
        result = subprocess.run([*self.command, *args], input=input or b"", capture_output=True,
                                timeout=timeout)
        if check and result.returncode != 0:
            said = (result.stdout[-1000:] + result.stderr[-2000:]).decode(errors="replace")
            raise AssertionError(f"kubectl {args} exited with {result.returncode}: {said}")
        return result

    def spawn(self, *args, **options):
        options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.Popen([*self.command, *args], **options)

    def apply(self, *manifests):
        self.kubectl("apply", "--server-side", "--filename=-",
                     input=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}).encode())

    def get(self, resource):
        return json.loads(self.kubectl("get", *self._split(resource), "--output=json").stdout)

    def describe(self, resource):
        return self.kubectl("describe", *self._split(resource)).stdout.decode()

    def logs(self, name, *options):
        return self.kubectl("logs", name, *options).stdout.decode()

    def sh(self, name, script, container=None):
        """Runs a script in a pod, and returns its output."""
        chosen = ["--container", container] if container else []
        return self.kubectl("exec", name, *chosen, "--", "sh", "-ec", script).stdout.decode()

    def watch(self, kind, selector, condition, what, deadline=DEADLINE):
        """Returns the first object of that kind that meets the condition, now or after a change."""
        seen = {}
        with self.spawn("get", kind, selector, "--watch", r'--output=jsonpath={@}{"\n"}',
                        stdout=subprocess.PIPE) as process:
            timer = threading.Timer(deadline, process.kill)
            timer.start()
            try:
                for seen in map(json.loads, process.stdout):
                    if condition(seen):
                        return seen
            finally:
                timer.cancel()
                process.kill()
        raise AssertionError(f"waited for {what}; last seen: {seen.get('status') or seen.get('message')}")

    def wait(self, resource, condition, what="to change", deadline=DEADLINE):
        kind, name = self._split(resource)
        return self.watch(kind, f"--field-selector=metadata.name={name}", condition, f"{resource} {what}",
                          deadline)

    def wait_ready(self, name):
        return self.wait(name, is_ready, "to be ready")

    def wait_finished(self, name):
        return self.wait(name, lambda seen: seen["status"]["phase"] in ("Succeeded", "Failed"), "to finish")

    def wait_restarted(self, name, container, count=1):
        """Returns the container's status, once it runs after that many restarts."""
        def has_restarted(seen):
            status = container_status(seen, container)
            return status.get("restartCount", 0) >= count and "running" in status["state"]
        return container_status(self.wait(name, has_restarted, f"to restart {container}"), container)

    def wait_event(self, name, text):
        """Returns the message of that pod's first event that has the text."""
        event = self.watch("events", f"--field-selector=involvedObject.name={name}",
                           lambda seen: text in seen["message"], f"an event of {name} with {text!r}")
        return event["message"]

    @staticmethod
    def _split(resource):
        return resource.split("/") if "/" in resource else ["pod", resource]


class Cluster(Namespace):
    """Also stands for the namespace `default`."""

    def __init__(self, node):
        self.node = node
        self.local = LocalCluster(node.env)
        self.numbers = itertools.count(1)
        self.last_namespace = None
        super().__init__(self.local.kubectl, "default")

    def cri(self):
        """For `with`: a client of zone-cri."""
        return Cri(self.local.root_zone.cri_socket)

    def namespaces_with_pods(self):
        """As the runtime has them."""
        with self.cri() as cri:
            return {pod["metadata"]["namespace"] for pod in cri.call("ListPodSandbox")["items"]}

    @contextlib.contextmanager
    def namespace(self, name=None):
        """A new namespace, whose pods have ended when it is left."""
        made = Namespace(self.local.kubectl, name or f"test{next(self.numbers)}")
        self.kubectl("create", "namespace", made.name)
        try:
            made.wait("serviceaccount/default", bool, "to be made")
            yield made
        finally:
            self.last_namespace = made.name
            self.kubectl("delete", "namespace", made.name, "--wait=false")
            made.kubectl("delete", "pods", "--all", "--grace-period=1")

    def await_offer(self, resource, declared, healthy):
        """Of a device plugin."""
        def is_offered(seen):
            return [seen["status"][kind].get(resource) for kind in ("capacity", "allocatable")] == wanted
        wanted = [str(declared), str(healthy)]
        self.watch("nodes", "--selector=", is_offered, f"{healthy} healthy {resource} of {declared}")

    @contextlib.contextmanager
    def kubelet_configured(self, **settings):
        """Runs kubelet with these further keys of a KubeletConfiguration for a while."""
        path = f"{HOME}/kubelet.d/20-test.conf"
        try:
            self.node.sh(f"cat >{path}; systemctl restart kubelet", input=kubelet_drop_in(settings))
            yield
        finally:
            self.node.sh(f"rm -f {path}; systemctl restart kubelet")

    def evidence(self):
        """Pairs of a title and a text, for the report of a failed test."""
        for kind in ("pods", "events"):
            listed = self.kubectl("get", kind, "--all-namespaces", check=False).stdout.decode()
            yield kind, "\n".join(line[:400] for line in listed.splitlines()[-60:])
        script = "".join(f"journalctl --no-pager --no-hostname -q -b -n 20 -u {unit} | cut -c1-400\n"
                         for unit in UNITS)
        yield "root zone", self.node.sh(script + "zonectl ps -a", check=False).stdout.decode(errors="replace")


@contextlib.contextmanager
def cluster_offering(node, resource, count):
    """On a node of the caller's own, once a device plugin offers that many."""
    made = Cluster(node)
    try:
        made.local.up(KUBELET_SETTINGS)
        made.await_offer(resource, count, count)
        yield made
    finally:
        made.local.down()
