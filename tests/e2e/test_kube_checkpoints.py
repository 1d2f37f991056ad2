"""A pod that sleeps, and kubelet's own checkpoints."""

import json
import re
import subprocess

from support import nginx, oci
from support.cluster import container, container_status, is_ready, pod, zones_of
from support.counting import COUNTER, assert_counts_on, fetch
from support.node import wait_for
from tools.cluster.common import NODE_NAME


def probes_passed(kube, name):
    metrics = kube.kubectl("get", f"--raw=/api/v1/nodes/{NODE_NAME}/proxy/metrics/probes").stdout.decode()
    counts = re.findall(rf'^prober_probe_total.*pod="{name}".*"successful"}} (\d+)', metrics, re.M)
    return [int(count) for count in counts]


def assert_probed_asleep(node, kube, name, zone):
    def sleeps_through_them():
        since = wait_for(lambda: node.inspect(zone["id"]).get("sleep"), "the pod to fall asleep")["since"]
        before = probes_passed(kube, name)
        wait_for(lambda: all(now > then + 1 for now, then in zip(probes_passed(kube, name), before)),
                 "each probe to pass")
        return (node.inspect(zone["id"]).get("sleep") or {}).get("since") == since

    # A probe that is under way as the pod falls asleep wakes it.
    assert any(sleeps_through_them() for _ in range(4)) and is_ready(kube.get(name))


def count_events(node, kind, zone):
    events = node.zonectl("events", "--no-follow", "--since", "10m").stdout.decode().splitlines()
    return sum(kind in line and zone["name"] in line for line in events)


def last_log(node, kube, name):
    """Deletes the pod. kubelet removes the log with it."""
    hold = f"exec 3< $(ls /var/log/pods/{kube.name}_{name}_*/main/0.log); echo; read _; cat <&3"
    with node.spawn("node", "exec", "--", "sh", "-c", hold,
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        kube.kubectl("delete", "pod", name)
        return holder.communicate(b"\n")[0]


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

    kube.apply(server("idle", "/count"), server("unready", "/missing"))
    seen = kube.wait_ready("idle")
    zone, = zones_of(node, seen)
    # A command is known for a probe once it has run twice.
    wait_for(lambda: len(counts := probes_passed(kube, "idle")) == 3 and min(counts) >= 2,
             "each probe to have run twice")
    assert_probed_asleep(node, kube, "idle", zone)
    unready, = zones_of(node, kube.get("unready"))
    assert count_events(node, "zone.sleep", zone) and not count_events(node, "zone.sleep", unready)

    assert fetch(node, seen["status"]["podIP"]) == b"1\n"
    wait_for(lambda: node.inspect(zone["id"]).get("sleep"), "the pod to fall asleep again")
    assert b"url:/hook" in last_log(node, kube, "idle")


def test_probes_by_grpc_and_https_are_answered_too(node, kube):
    def server(name, path):
        often = {"periodSeconds": 6, "timeoutSeconds": 30}
        https = {"port": 443, "scheme": "HTTPS"}
        grpc = {"grpc": {"port": nginx.GRPC_PORT}, "initialDelaySeconds": 12}
        main = container("main", None, "nginx:tls", livenessProbe={**grpc, **often},
                         readinessProbe={"httpGet": {**https, "path": path}, **often},
                         lifecycle={"preStop": {"httpGet": {**https, "path": "/hook"}}})
        return pod(name, main, annotations={"hedge/sleep-after": "15s"}, terminationGracePeriodSeconds=60)

    def trials(name):
        """kubelet speaks HTTP/2 with nginx."""
        return kube.logs(name).count(' HTTP/1.1" ')

    node.zonectl("image", "import", "-", input=oci.archive(nginx.image("v1"), "nginx:tls"))
    kube.apply(server("secure", "/"), server("busy", "/busy"))
    zone, = zones_of(node, kube.wait_ready("secure"))
    wait_for(lambda: trials("secure"), "the probe that has woken the pod to be tried")
    assert_probed_asleep(node, kube, "secure", zone)
    assert len(probes_passed(kube, "secure")) == 2

    wait_for(lambda: trials("busy") > 1, "the probe that fails to be tried, and tried again")
    busy, = zones_of(node, kube.get("busy"))
    assert count_events(node, "zone.sleep", busy) == count_events(node, "zone.wake", busy)
    assert len(probes_passed(kube, "busy")) == 1 and not is_ready(kube.get("busy"))
    assert b"GET /hook " in last_log(node, kube, "secure")
    kube.kubectl("delete", "pod", "busy")
    node.zonectl("image", "rm", "nginx:tls", check=False)
