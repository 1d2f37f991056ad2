"""A pod that takes another's zone over. The cluster has one node, which is its own peer."""

import pytest

from support.cluster import container, container_status, is_ready, pod, resource, zones_of
from support.counting import COUNTER, fetch
from support.node import wait_for
from support.pair import give_certificate, migration_settings


@pytest.fixture
def own_peer(node, tmp_path):
    give_certificate(node, tmp_path, "self")
    with node.configured(migration_settings("127.0.0.1", {"self": "127.0.0.1"})):
        yield


def test_a_pod_takes_a_zone_over_with_a_grant_and_the_old_pod_ends(node, kube, own_peer):
    def counter(name, **annotations):
        mounts = {"volumeMounts": [{"name": "www", "mountPath": "/www"},
                                   {"name": name, "mountPath": "/config"}]}
        return pod(name, container("main", COUNTER[2], **mounts),
                   annotations={"hedge/memory": "128", "hedge/mode": "Auto", **annotations},
                   initContainers=[container("first", "echo once >>/www/inits", **mounts)],
                   volumes=[{"name": "www", "emptyDir": {}}, {"name": name, "configMap": {"name": name}}])

    kube.apply(*(resource("v1", "ConfigMap", name, data={"whose": name}) for name in ("old", "new")),
               counter("old"))
    old = kube.wait_ready("old")
    zone, = zones_of(node, old)
    assert zone["mode"] == "pvh"
    assert b"name that with --pod" in node.zonectl("migrate", zone["id"], "--to", "self", check=False).stderr
    node.zonectl("migrate", zone["id"], "--to", "self", "--pod", "another")
    kube.apply(counter("new", **{"hedge/migrate-from": "old"}))
    advice = kube.wait_event("new", "has no grant for this pod")
    assert f"zonectl migrate --to self --pod new {zone['name']}" in advice and is_ready(kube.get("old"))

    logged = len(kube.logs("old").split())
    node.zonectl("migrate", zone["name"], "--to", "self", "--pod", "new")
    new = kube.wait_ready("new")
    assert new["status"]["podIP"] != old["status"]["podIP"]
    numbers = fetch(node, new["status"]["podIP"]).decode().split()
    assert len(numbers) > logged and numbers == [str(number + 1) for number in range(len(numbers))]
    wait_for(lambda: kube.logs("new").split()[:len(numbers)] == numbers, "its whole log")
    wait_for(lambda: kube.sh("new", "cat /config/whose") == "new", "its own ConfigMap")
    assert kube.sh("new", "cat /www/inits") == "once\n"
    own_names = "hostname; grep -w $(hostname) /etc/hosts | head -n 1"
    wait_for(lambda: kube.sh("new", own_names).split() == ["new", new["status"]["podIP"], "new"], "its name")

    kube.wait_event("old", "has taken it over: delete it")
    assert not zones_of(node, old) and not is_ready(kube.get("old"))
    assert "ZoneMoved" in str(container_status(kube.get("old"), "main"))
    kube.kubectl("delete", "pod", "old")
    # A container that starts anew finds the emptyDir that came along.
    kube.sh("new", "kill 1")
    kube.wait_restarted("new", "main")
    assert kube.sh("new", "cat /www/inits") == "once\n"
    assert container_status(kube.get("new"), "main")["lastState"]["terminated"]["exitCode"] == 3
