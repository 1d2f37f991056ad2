"""A pod's rules, and its quarantine, as kubelet lives with them."""

import json

from support.cluster import container, container_status, is_ready, pod, zones_of
from support.node import wait_for
from tools.cluster.common import API_SERVICE_ADDRESS, NODE_ADDRESSES

KUBELET_PORT = 10250
PROBE = {"tcpSocket": {"port": 80}, "periodSeconds": 2, "timeoutSeconds": 30, "failureThreshold": 1000}


def test_a_pods_rules_and_its_quarantine(node, kube):
    rules = {"hedge/egress": f"{API_SERVICE_ADDRESS}:443,\r\n*:{KUBELET_PORT}", "hedge/ingress": "deny *",
             "kubernetes.io/egress-bandwidth": "80M", "kubernetes.io/ingress-bandwidth": "90M"}
    kube.apply(pod("bad", annotations={"hedge/egress": "*:443, 10.0.0.0/33"}),
               pod("web", container("main", "exec httpd -f", readinessProbe=PROBE), annotations=rules))
    assert 'annotation hedge/egress: the rule "10.0.0.0/33"' in kube.wait_event("bad", "hedge/egress")
    before = kube.wait_ready("web")
    [name] = [zone["name"] for zone in zones_of(node, before)]
    shaping = node.sh(f"tc -n hedge-{node.inspect(name)['id']} qdisc").stdout
    assert b"rate 80Mbit" in shaping and b"rate 90Mbit" in shaping
    kube.sh(
        "web", f"nc -w 150 {API_SERVICE_ADDRESS} 443 -e true; "
        f"(nc {NODE_ADDRESSES[0]} {KUBELET_PORT} & nc {API_SERVICE_ADDRESS} 80) </dev/null >/dev/null 2>&1 &")

    def decisions():
        flows = map(json.loads, node.zonectl("flows", "-o", "json", name).stdout.splitlines())
        return {(flow["pod"].split("/")[1], flow["verdict"], flow["rule"]) for flow in flows}
    expected = {("web", "allowed", "from the node"), ("web", "allowed", f"allow {API_SERVICE_ADDRESS}:443"),
                ("web", "denied", "service of the node"), ("web", "denied", "no rule allows it")}
    wait_for(lambda: decisions() >= expected, "each of these decisions")

    node.zonectl("quarantine", "--pause", name)
    try:
        kube.wait("web", lambda seen: not is_ready(seen), "to turn not ready")
        node.zonectl("release", name)
        after = kube.wait_ready("web")
        assert container_status(after, "main")["containerID"] == container_status(before,
                                                                                  "main")["containerID"]

        node.zonectl("quarantine", "--reason", "case 7", name)
        kube.kubectl("delete", "pod", "web", "--wait=false")
        kube.wait("web", lambda seen: "deletionTimestamp" in seen["metadata"] and not is_ready(seen),
                  "to be deleted")
        assert "case 7" in kube.wait_event("web", "is in quarantine")
        assert node.inspect(name)["containers"][0]["state"] == "running"
    finally:
        node.zonectl("release", name, check=False)
