"""A Deployment of nginx in zones, behind a Service."""
import json

import pytest

from support import nginx, oci
from support.cluster import container, pod, pod_template, resource, zones_of
from support.node import wait_for

VERSIONS = ("v1", "v2")
LABELS = {"app": "web"}


def deployment(version):
    probe = {"periodSeconds": 3, "timeoutSeconds": 30, "failureThreshold": 60}
    server = container("nginx", None, f"nginx:{version}", readinessProbe={"httpGet": {"port": 80}, **probe},
                       startupProbe={"grpc": {"port": nginx.GRPC_PORT}, **probe})
    return resource("apps/v1", "Deployment", "web", spec={
        "replicas": 2, "selector": {"matchLabels": LABELS},
        "strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}},
        "template": pod_template(pod("web", server, labels=LABELS))})


def roll_out(kube, version):
    """Returns the new pods."""
    kube.apply(deployment(version))
    kube.kubectl("rollout", "status", "deployment/web", "--timeout=170s")
    listed = json.loads(kube.kubectl("get", "pods", "--selector=app=web", "--output=json").stdout)["items"]
    return [seen for seen in listed if "deletionTimestamp" not in seen["metadata"]]


def wait_for_answers(kube, client, address, version, servers):
    """kube-proxy learns of the servers a little later, and picks one at random."""
    expected = {f"{version} {seen['metadata']['name']}" for seen in servers}
    url = f"http://[{address}]/" if ":" in address else f"http://{address}/"
    script = f"for i in 1 2 3 4 5 6 7 8; do timeout 20 wget -qO- {url} || exit; done"

    def all_answer():
        asked = kube.kubectl("exec", client, "--", "sh", "-c", script, check=False)
        return asked.returncode == 0 and set(asked.stdout.decode().splitlines()) == expected
    wait_for(all_answer, f"{client} to get {expected} from {url}")


@pytest.fixture(scope="module")
def images(node, cluster):
    tagged = {f"nginx:{version}": nginx.image(version) for version in VERSIONS}
    yield lambda: node.zonectl("image", "import", "-", input=oci.pack(oci.layout(tagged)))
    node.zonectl("image", "rm", *tagged, check=False)


def test_nginx_answers_both_kinds_of_pod_and_rolls(node, images, kube):
    kube.apply(pod("zone"), pod("runc", runtime=None), resource("v1", "Service", "web", spec={
        "selector": LABELS, "ipFamilyPolicy": "RequireDualStack", "ports": [{"port": 80}]}))
    images()
    old = roll_out(kube, "v1")
    assert [len(zones_of(node, seen)) for seen in old] == [1, 1]
    assert len(zones_of(node, kube.wait_ready("zone"))) == 1
    assert zones_of(node, kube.wait_ready("runc")) == []

    ipv4, ipv6 = kube.get("service/web")["spec"]["clusterIPs"]
    server = old[0]["metadata"]["name"]
    for client, address in (("runc", ipv4), ("zone", ipv4), ("zone", ipv6), (server, ipv4)):
        wait_for_answers(kube, client, address, "v1", old)
    access_log = kube.logs(server)
    for client in ("runc", "zone"):
        assert f"::ffff:{kube.get(client)['status']['podIP']} - - " in access_log

    new = roll_out(kube, "v2")
    for client in ("runc", "zone"):
        wait_for_answers(kube, client, ipv4, "v2", new)
    wait_for(lambda: not any(zones_of(node, seen) for seen in old), "the old zones to stop")
