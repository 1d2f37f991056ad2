"""The lives of pods and their containers. The pods start together, so that their waits overlap."""
import datetime
import json
import time

import pytest

from support.cluster import container, container_status, pod, pod_template, resource, zones_of
from support.node import wait_for

SHARED = {"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}
VOLUMES = [{"name": "shared", "emptyDir": {}}]
IDLE = "sleep infinity & wait"
SERVE = "mkdir /www; echo ok >/www/ready; exec httpd -f -p 8080 -h /www"
GRACE_SECONDS = 15


def shell(script):
    return {"exec": {"command": ["sh", "-c", script]}}


def probe(action, **settings):
    """Periods have to be short: a kubelet that has just started puts the first probe off by up to one."""
    return {**action, "periodSeconds": 4, "timeoutSeconds": 60, "failureThreshold": 1, **settings}


def say(text):
    return f"echo {text} >>/dev/termination-log"


def limited(name, script, memory="16Mi", **fields):
    return container(name, script, resources={"limits": {"memory": memory}}, **fields)


def job(made):
    made["spec"]["restartPolicy"] = "Never"
    return resource("batch/v1", "Job", made["metadata"]["name"],
                    spec={"backoffLimit": 0, "template": pod_template(made)})


LIFE = pod(
    "life",
    container("web", f"echo web >>/shared/order; {SERVE}", **SHARED,
              readinessProbe=probe({"httpGet": {"port": 8080, "path": "/ready"}})),
    container("crashing", "if mkdir /shared/crashed 2>&-; then touch /left; echo last words; "
              f"{say('bye')}; exit 3; fi; ls /left 2>&-; echo second life; {IDLE}", **SHARED),
    container("checked", f"trap 'exit 9' TERM; {IDLE}", livenessProbe=probe(shell("test ! -e /sick"))),
    initContainers=[
        container("first", "echo first >>/shared/order", **SHARED),
        container("sidecar", "echo sidecar >>/shared/order; exec httpd -f -p 8081", **SHARED,
                  restartPolicy="Always",
                  startupProbe=probe({"tcpSocket": {"port": 8081}}, periodSeconds=2, failureThreshold=90)),
        container("second", "wget -O- 127.0.0.1:8081/shared/order && echo second >>/shared/order", **SHARED)],
    volumes=VOLUMES, terminationGracePeriodSeconds=GRACE_SECONDS)

LEAVING = pod(
    "leaving",
    container("polite", f"trap '{say('TERM')}; exit 0' TERM; {IDLE}",
              lifecycle={"postStart": shell(say("postStart")), "preStop": shell(say("preStop"))}),
    container("stubborn", f"trap '{say('TERM')}' TERM; while :; do {IDLE}; done",
              readinessProbe=probe(shell("sleep 600"), timeoutSeconds=1, periodSeconds=10)),
    terminationGracePeriodSeconds=GRACE_SECONDS)

# Without annotations, the zone's size comes from the limits.
FAILING = pod("failing", limited("code", "echo out; echo err >&2; exit 42",
                                 terminationMessagePolicy="FallbackToLogsOnError"),
              limited("hungry", "tail /dev/zero", "64Mi"), limited("pretender", "exit 137"),
              limited("absent", None, command=["/no/such/program"]), annotations={})
SUCCEEDING = pod(
    "succeeding",
    container("main", "printf abc; exec >/dev/termination-log; cat /proc/self/uid_map; id -G; "
              "touch /shared/file; stat -c %u:%g /shared/file /etc/hosts", **SHARED),
    volumes=VOLUMES, hostUsers=False,
    securityContext={"runAsUser": 7, "runAsGroup": 8, "fsGroup": 9, "supplementalGroupsPolicy": "Strict"})


@pytest.fixture(scope="module")
def pods(module_kube):
    module_kube.apply(LIFE, LEAVING, job(FAILING), job(SUCCEEDING))
    return module_kube


def finished_job(kube, name, outcome):
    """Returns the Job's only pod."""
    seen = kube.wait(f"job/{name}", lambda seen: {"Complete", "Failed"} & conditions(seen), "to end")
    assert outcome in conditions(seen)
    listed = kube.kubectl("get", "pods", f"--selector=job-name={name}", "--output=json")
    only, = json.loads(listed.stdout)["items"]
    return only


def conditions(seen):
    return {condition["type"] for condition in seen["status"].get("conditions", ())}


def ending(seen, name):
    return container_status(seen, name)["state"]["terminated"]


def test_a_job_completes_and_its_zone_stops(node, pods):
    seen = finished_job(pods, "succeeding", "Complete")
    assert (ending(seen, "main")["exitCode"], ending(seen, "main")["reason"]) == (0, "Completed")
    wait_for(lambda: not zones_of(node, seen), "the zone to stop")
    assert pods.logs(seen["metadata"]["name"]) == "abc"


def test_a_pod_has_the_user_namespace_that_kubelet_gives_it(pods):
    seen = finished_job(pods, "succeeding", "Complete")
    inside, outside, *rest = ending(seen, "main")["message"].split()
    assert (inside, rest) == ("0", ["65536", "8", "9", "7:9", "0:0"]) and int(outside) >= 65536


def test_a_failing_job_reports_how_each_container_ended(pods):
    seen = finished_job(pods, "failing", "Failed")
    assert {name: (ending(seen, name)["exitCode"], ending(seen, name)["reason"])
            for name in ("code", "hungry", "pretender", "absent")} == {
        "code": (42, "Error"), "hungry": (137, "OOMKilled"), "pretender": (137, "Error"),
        "absent": (128, "StartError")}
    assert sorted(ending(seen, "code")["message"].split()) == ["err", "out"]
    assert "/no/such/program" in ending(seen, "absent")["message"]


def test_an_exec_probe_times_out(pods):
    assert "Readiness probe failed" in pods.wait_event("leaving", "timed out")


def test_hooks_and_the_grace_period(node, pods):
    pods.wait("leaving", lambda seen: all(container_status(seen, name).get("started")
                                          for name in ("polite", "stubborn")), "to start")
    # The finalizer keeps the last status for us.
    pods.kubectl("patch", "pod", "leaving", "--patch", '{"metadata": {"finalizers": ["test/keep"]}}')
    try:
        asked = time.time()
        pods.kubectl("delete", "pod", "leaving", "--wait=false")
        seen = pods.wait_finished("leaving")
    finally:
        pods.kubectl("patch", "pod", "leaving", "--patch", '{"metadata": {"finalizers": null}}')
    polite, stubborn = ending(seen, "polite"), ending(seen, "stubborn")
    assert (polite["exitCode"], polite["message"]) == (0, "postStart\npreStop\nTERM\n")
    assert (stubborn["exitCode"], stubborn["reason"], stubborn["message"]) == (137, "Error", "TERM\n")
    # Its time is in whole seconds.
    assert datetime.datetime.fromisoformat(stubborn["finishedAt"]).timestamp() > asked + GRACE_SECONDS - 2
    assert zones_of(node, seen) == []


def test_init_containers_and_a_sidecar_come_first(node, pods):
    seen = pods.wait_ready("life")
    assert pods.sh("life", "cat /shared/order", "web").split() == ["first", "sidecar", "second", "web"]
    assert ending(seen, "first")["reason"] == ending(seen, "second")["reason"] == "Completed"
    assert "running" in container_status(seen, "sidecar")["state"]
    assert container_status(seen, "web")["user"]["linux"]["uid"] == 0
    assert pods.logs("life", "--container=second").count("first\nsidecar\n") == 1
    assert len(zones_of(node, seen)) == 1


def test_a_container_restarts_afresh(pods):
    last = pods.wait_restarted("life", "crashing")["lastState"]["terminated"]
    assert (last["exitCode"], last["reason"], last["message"]) == (3, "Error", "bye\n")
    assert pods.logs("life", "--container=crashing", "--previous") == "last words\n"
    assert wait_for(lambda: pods.logs("life", "--container=crashing"), "its output") == "second life\n"


def test_probes_take_a_container_out_of_service_or_restart_it(pods):
    assert container_status(pods.wait_ready("life"), "checked")["restartCount"] == 0
    pods.sh("life", "touch /sick", "checked")
    pods.sh("life", "mv /www/ready /www/away", "web")
    pods.wait("life", lambda seen: not container_status(seen, "web")["ready"], "to be out of service")
    assert "404" in pods.wait_event("life", "Readiness probe failed: HTTP")
    pods.sh("life", "mv /www/away /www/ready", "web")
    assert pods.wait_restarted("life", "checked")["lastState"]["terminated"]["exitCode"] == 9
    assert container_status(pods.wait_ready("life"), "web")["restartCount"] == 0
