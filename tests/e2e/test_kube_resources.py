"""Kubernetes counts the whole machine, and its requests and limits reach Xen."""

import json

import pytest

from support.cluster import container, container_status, pod, pod_template, resource, zones_of
from support.node import wait_for
from support.resources import IMAGE, MIB, domain_of, node_status, weight_and_cap

pytestmark = pytest.mark.usefixtures("probes")


def sized(name, script="exec sleep infinity", runtime="hedge", labels=None, **resources):
    return pod(name, container("main", script, IMAGE, resources=resources), runtime=runtime, annotations={},
               labels=labels)


def deployment(name, replicas, request):
    template = pod_template(sized(name, labels={"app": name}, requests={"memory": request}))
    return resource("apps/v1", "Deployment", name, spec={
        "replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template})


def resize(kube, name, **resources):
    change = {"spec": {"containers": [{"name": "main", "resources": resources}]}}
    kube.kubectl("patch", "pod", name, "--subresource=resize", "--patch", json.dumps(change))
    return kube.wait(name, lambda seen: container_status(seen, "main")["resources"] == resources,
                     "to be resized")


def test_a_pod_is_resized_in_place_and_pinned_while_it_has_whole_cpus(node, kube):
    small, large = {"cpu": "500m", "memory": "64Mi"}, {"cpu": "1", "memory": "320Mi"}
    kube.apply(sized("sized", requests=small, limits=small))
    zone = zones_of(node, kube.wait_ready("sized"))[0]["name"]
    assert weight_and_cap(node, zone) == (128, 55)
    assert node_status(node)["requested_memory_bytes"] == (64 + 64) * MIB

    resize(kube, "sized", requests=large, limits=large)
    assert node.inspect(zone)["pin"] == {"reason": "guaranteed", "cpus": "1"}
    assert kube.sh("sized", "load-probe touch 300").startswith("touched")

    wait_for(lambda: domain_of(node, zone).memory < 128 * MIB, "the zone to give its memory back")
    seen = resize(kube, "sized", requests=small, limits=small)
    assert container_status(seen, "main")["restartCount"] == 0
    wait_for(lambda: domain_of(node, zone).allowed_memory <= 140 * MIB, "the lower limit to reach Xen")
    assert (node.inspect(zone)["pin"], weight_and_cap(node, zone)) == (None, (128, 55))


def test_the_scheduler_counts_the_machine_and_runc_cannot_exhaust_the_root_zone(node, cluster, kube):
    status = node_status(node)
    kube.apply(deployment("fits", 2, "1100Mi"), deployment("exceeds", 1, "4Gi"),
               sized("hog", "exec load-probe touch 1000", runtime=None))
    kube.wait("deployment/fits", lambda seen: seen["status"].get("readyReplicas") == 2, "to be ready")
    assert 2 * 1100 * MIB > status["root_zone_memory_bytes"]
    # The request comes through the OOM score, to a thousandth of the machine.
    assert 0 <= 2 * (1100 + 64) * MIB - node_status(node)["requested_memory_bytes"] < 2 * 5 * MIB
    kube.watch("pods", "--selector=app=exceeds", lambda seen: any(
        "Insufficient memory" in condition.get("message", "")
        for condition in seen["status"].get("conditions", ())),
        "the scheduler to find no room")

    def was_killed(seen):
        states = container_status(seen, "main")
        return any(states.get(when, {}).get("terminated", {}).get("exitCode") == 137
                   for when in ("state", "lastState"))
    kube.wait("hog", was_killed, "to be killed")
    kube.kubectl("delete", "pod", "hog")
    for name in kube.kubectl("get", "pods", "--selector=app=fits", "--output=name").stdout.decode().split():
        assert kube.sh(name, "load-probe touch 100").startswith("touched")
    conditions = {one["type"]: one["status"]
                  for one in cluster.get("node/hedge-node")["status"]["conditions"]}
    assert (conditions["Ready"], conditions["MemoryPressure"]) == ("True", "False")
    kube.kubectl("delete", "deployments", "--all")


def test_runcs_pods_are_held_to_the_root_zones_memory(node, cluster):
    memory = int(node.sh("grep MemTotal /proc/meminfo").stdout.split()[1]) * 1024
    wait_for(lambda: int(node.sh("cat /sys/fs/cgroup/kubepods/memory.max").stdout) < memory, "their limit")
