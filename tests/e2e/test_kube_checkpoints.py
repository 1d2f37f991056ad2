"""A pod that sleeps, and kubelet's own checkpoints."""

import json
import re

from support.cluster import container, container_status, is_ready, pod, zones_of
from support.counting import COUNTER, assert_counts_on, fetch
from support.node import wait_for
from tools.cluster.common import NODE_NAME


def test_a_pod_stays_running_through_a_checkpoint_and_a_sleep(node, kube):
    volume = {"volumeMounts": [{"name": "www", "mountPath": "/www"}]}
    kube.apply(pod("counter", container("main", COUNTER[2], **volume),
                   volumes=[{"name": "www", "emptyDir": {}}]))
    seen = kube.wait_ready("counter")
    zone, = zones_of(node, seen)

    call = f"--raw=/api/v1/nodes/{NODE_NAME}/proxy/checkpoint/{kube.name}/counter/main?timeout=170"
    path, = json.loads(kube.kubectl("create", call, "--filename=-", input=b"").stdout)["items"]
    said = node.sh(f"stat -c %a {path}; zonectl restore --name copy {path}; rm {path}").stdout
    assert said.startswith(b"600\n")
    try:
        assert_counts_on(node, "copy")
    finally:
        node.zonectl("rm", "-f", "copy")

    node.zonectl("sleep", zone["id"])
    logged = kube.logs("counter").split()
    assert node.inspect(zone["id"])["sleep"] and fetch(node, seen["status"]["podIP"]).startswith(b"1\n")
    numbers = wait_for(lambda: len(now := kube.logs("counter").split()) > len(logged) + 5 and now,
                       "more of its log")
    assert numbers == [str(number + 1) for number in range(len(numbers))]
    node.zonectl("sleep", zone["id"])
    assert kube.sh("counter", "echo awake") == "awake\n"
    seen = kube.get("counter")
    assert is_ready(seen) and container_status(seen, "main")["restartCount"] == 0


def test_probes_are_answered_for_an_idle_pod_unless_they_fail(node, kube):
    def server(name, path):
        # Emulated, more frequent probes would take the tenth of a CPU above which a zone is not idle.
        often = {"periodSeconds": 6, "timeoutSeconds": 30}
        script = "mkdir /www; echo 1 | tee /www/count >/www/hook; trap exit TERM; httpd -f -vv -h /www & wait"
        main = container("main", script, readinessProbe={"httpGet": {"port": 80, "path": path}, **often},
                         livenessProbe={"tcpSocket": {"port": 80}, **often, "initialDelaySeconds": 20},
                         lifecycle={"preStop": {"httpGet": {"port": 80, "path": "/hook"}}})
        side = container("side", "trap exit TERM; sleep infinity & wait",
                         readinessProbe={"exec": {"command": ["true"]}, **often, "periodSeconds": 12})
        return pod(name, main, side, annotations={"hedge/sleep-after": "15s"},
                   terminationGracePeriodSeconds=60)

    def probes_passed():
        metrics = kube.kubectl("get", f"--raw=/api/v1/nodes/{NODE_NAME}/proxy/metrics/probes").stdout.decode()
        counts = re.findall(r'^prober_probe_total.*pod="idle".*"successful"} (\d+)', metrics, re.M)
        return [int(count) for count in counts]

    def has_slept():
        return node.inspect(zone["id"]).get("sleep")

    kube.apply(server("idle", "/count"), server("unready", "/missing"))
    seen = kube.wait_ready("idle")
    zone, = zones_of(node, seen)
    # A command is known for a probe once it has run twice.
    wait_for(lambda: len(counts := probes_passed()) == 3 and min(counts) >= 2, "each probe to have run twice")
    since = wait_for(has_slept, "the pod to fall asleep")["since"]
    before = probes_passed()
    wait_for(lambda: all(now > then + 1 for now, then in zip(probes_passed(), before)), "each probe to pass")
    assert has_slept()["since"] == since and is_ready(kube.get("idle"))
    unready, = zones_of(node, kube.get("unready"))
    events = node.zonectl("events", "--no-follow", "--since", "10m").stdout.decode().splitlines()
    sleeps = " ".join(line for line in events if "zone.sleep" in line)
    assert zone["name"] in sleeps and unready["name"] not in sleeps

    assert fetch(node, seen["status"]["podIP"]) == b"1\n"
    wait_for(has_slept, "the pod to fall asleep again")
    # kubelet removes the log with the pod.
    node.sh(f"ln -f /var/log/pods/{kube.name}_idle_*/main/0.log /var/log/pods/kept")
    kube.kubectl("delete", "pod", "idle")
    assert b"url:/hook" in node.sh("cat /var/log/pods/kept; rm /var/log/pods/kept").stdout
