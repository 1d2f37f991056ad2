"""Which zone a pod gets, and what its owner is told when it gets none."""
import json

import pytest

from support import oci
from support.cluster import container, pod, zones_of
from support.node import BUILD

MIB = 1 << 20
BROKEN_NETWORK = "/etc/cni/net.d/00-broken.conflist"

# A pod, and words that its events must have.
REFUSED = [
    (pod("wordy", annotations={"hedge/memory": "lots"}), 'annotation hedge/memory: "lots" is neither'),
    (pod("misspelt", annotations={"dev.edera/kernal": "x"}), 'did you mean "kernel"?'),
    (pod("greedy", container("main", resources={"limits": {"memory": "64Mi"}})),
     "128 MiB exceeds the pod's memory limit of 64 MiB"),
    (pod("forbidden", annotations={"hedge/kernel": "busybox"}), "does not allow the kernel busybox"),
    (pod("host-network", hostNetwork=True), "cannot have hostNetwork"),
    (pod("host-pid", hostPID=True), "cannot have hostPID"),
    (pod("host-ipc", hostIPC=True), "cannot have hostIPC"),
    (pod("forced", runtime=None, hostPID=True), "cannot have hostPID"),
]


@pytest.fixture(scope="module")
def kernel(node):
    """The name of an allowed kernel that does not exist: no registry runs on the tests' port."""
    name = f"127.0.0.1:{node.registry_port}/kernels/other:1"
    yield name
    node.zonectl("image", "rm", name, check=False)


@pytest.fixture(scope="module")
def strict(node, cluster, kernel):
    """A namespace all of whose pods are for zones."""
    policy = {"force_namespaces": ["stri*"], "kernels": [kernel.replace("other:1", "*")]}
    with node.configured(json.dumps({"kubernetes": policy})), cluster.namespace("strict") as made:
        yield made


def assert_described(kube, name, text):
    assert "Failed to create pod sandbox" in kube.wait_event(name, text)
    assert text in kube.describe(name)


def test_refusals_name_their_cause(node, strict):
    strict.apply(*(made for made, _ in REFUSED))
    try:
        for made, cause in REFUSED:
            assert_described(strict, made["metadata"]["name"], cause)
        assert b".strict." not in node.zonectl("ps", "-a", "-o", "json").stdout
    finally:
        strict.kubectl("delete", "pods", "--all", "--wait=false")


def test_pods_start_once_their_network_and_kernel_are_there(node, strict, kernel):
    plugin = {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.245.0.0/99"}}
    node.sh(f"cat >{BROKEN_NETWORK}",
            input=json.dumps({"cniVersion": "1.0.0", "name": "broken", "plugins": [plugin]}).encode())
    try:
        strict.apply(pod("plain", runtime=None), pod("chosen", runtime="edera", annotations={
            "dev.edera/kernel": kernel, "dev.edera/memory": "600"}))
        assert_described(strict, "chosen", f"pull the kernel {kernel}")
        assert_described(strict, "plain", "invalid CIDR address: 10.245.0.0/99")
    finally:
        node.sh(f"rm {BROKEN_NETWORK}")
    # Ours, but for the builder's name in /proc/version.
    other = (BUILD / "kernel/vmlinux").read_bytes().replace(b"hedge@hedge", b"other@hedge")
    node.zonectl("image", "import", "-", input=oci.archive(oci.kernel_image(other), kernel))

    zone, = zones_of(node, strict.wait_ready("plain"))
    assert zone["terms"]["unlimited_memory"] and int(zone["memory_bytes"]) > 2048 * MIB
    assert "hedge@hedge" in strict.sh("plain", "cat /proc/version")

    zone, = zones_of(node, strict.wait_ready("chosen"))
    assert int(zone["memory_bytes"]) == 600 * MIB
    version, memory = strict.sh("chosen", "cat /proc/version; grep MemTotal /proc/meminfo").splitlines()
    assert "other@hedge" in version
    assert 550 * MIB < int(memory.split()[1]) * 1024 <= 600 * MIB
