"""A pod that sleeps, and kubelet's own checkpoints."""

import json

from support.cluster import container, container_status, is_ready, pod, zones_of
from support.counting import COUNTER, assert_counts_on, fetch
from support.node import wait_for
from tools.cluster.common import NODE_NAME


def test_a_pod_stays_running_through_a_checkpoint_and_a_sleep(node, kube):
    volume = {"volumeMounts": [{"name": "www", "mountPath": "/www"}]}
    kube.apply(pod("counter", container("main", COUNTER[2], **volume), volumes=[{"name": "www", "emptyDir": {}}]))
    seen = kube.wait_ready("counter")
    zone, = zones_of(node, seen)

    call = f"--raw=/api/v1/nodes/{NODE_NAME}/proxy/checkpoint/{kube.name}/counter/main?timeout=170"
    path, = json.loads(kube.kubectl("create", call, "--filename=-", input=b"").stdout)["items"]
    assert node.sh(f"stat -c %a {path}; zonectl restore --name copy {path}; rm {path}").stdout.startswith(b"600\n")
    assert node.zonectl("exec", "copy", "head", "-n", "2", "/www/count").stdout == b"1\n2\n"
    assert_counts_on(node, "copy")
    node.zonectl("rm", "-f", "copy")

    node.zonectl("sleep", zone["id"])
    logged = kube.logs("counter").split()
    assert node.inspect(zone["id"])["sleep"] and fetch(node, seen["status"]["podIP"]).startswith(b"1\n")
    numbers = wait_for(lambda: len(now := kube.logs("counter").split()) > len(logged) + 5 and now, "more of its log")
    assert numbers == [str(number + 1) for number in range(len(numbers))]
    node.zonectl("sleep", zone["id"])
    assert kube.sh("counter", "echo awake") == "awake\n"
    seen = kube.get("counter")
    assert is_ready(seen) and container_status(seen, "main")["restartCount"] == 0
