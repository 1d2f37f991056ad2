"""What a pod is given, and what kubelet learns of it: files, names, ports, logs and statistics."""
import json
import subprocess
import threading

import pytest

from support.cluster import container, pod, resource
from support.node import DEADLINE, wait_for
from tools.cluster.common import API_SERVICE_ADDRESS, NODE_ADDRESSES, NODE_NAME

MIB = 1 << 20
HOST_PORT = 18080
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
USER = {"runAsUser": 1001, "runAsGroup": 1002}


def settings(**data):
    return resource("v1", "ConfigMap", "settings", data=data)


def mount(name, path, **fields):
    return {"name": name, "mountPath": path, **fields}


LABELS = {"items": [{"path": "meta/labels", "fieldRef": {"fieldPath": "metadata.labels"}}]}
FURNISHED = pod(
    "furnished",
    container("main", "mkdir /www; hostname >/www/name; exec httpd -f -p 8080 -h /www",
              ports=[{"containerPort": 8080, "hostPort": HOST_PORT}],
              resources={"limits": {"memory": "64Mi", "cpu": "500m"}},
              env=[{"name": "ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
              volumeMounts=[mount("settings", "/settings"), mount("secret", "/secret"),
                            mount("settings", "/etc/colour", subPath="colour"),
                            mount("disk", "/disk"), mount("memory", "/memory"),
                            mount("downward", "/downward"), mount("projected", "/projected")]),
    container("user", "trap exit TERM; echo begin; sleep infinity & wait", securityContext=USER,
              resources={"limits": {"memory": "32Mi"}},
              volumeMounts=[mount("disk", "/part", subPath="s"), mount("memory", "/memory")]),
    annotations={}, automountServiceAccountToken=True, hostname="kitchen", subdomain="house",
    hostAliases=[{"ip": "192.0.2.7", "hostnames": ["pantry"]}], securityContext={"fsGroup": 123},
    dnsConfig={"nameservers": ["192.0.2.53"], "searches": ["example.test"],
               "options": [{"name": "attempts", "value": "1"}]},
    volumes=[{"name": "settings", "configMap": {"name": "settings"}},
             {"name": "secret", "secret": {"secretName": "secret", "defaultMode": 0o440}},
             {"name": "downward", "downwardAPI": LABELS},
             {"name": "projected", "projected": {"sources": [{"downwardAPI": LABELS},
                                                             {"secret": {"name": "secret"}}]}},
             {"name": "disk", "emptyDir": {}},
             {"name": "memory", "emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}}])


@pytest.fixture(scope="module")
def home(module_kube):
    module_kube.apply(settings(colour="red", shape="round"), FURNISHED,
                      resource("v1", "Secret", "secret", stringData={"password": "open sesame"}))
    module_kube.wait_ready("furnished")
    return module_kube


def sh(kube, script, container="main"):
    return kube.sh("furnished", script, container)


def test_names_and_addresses(home):
    ipv4, ipv6 = (entry["ip"] for entry in home.get("furnished")["status"]["podIPs"])
    names, hosts, resolver, links = sh(home, "hostname; cat /etc/hostname; echo $HOSTNAME $ADDRESS; echo --; "
                                       "cat /etc/hosts; echo --; cat /etc/resolv.conf; echo --; "
                                       "ip address show eth0").split("--\n")
    assert names.split() == ["kitchen", "kitchen", "kitchen", ipv4]
    assert f"{ipv4}\tkitchen.house.{home.name}.svc.cluster.local\tkitchen\n" in hosts
    assert "192.0.2.7\tpantry\n" in hosts
    lines = [line.split() for line in resolver.splitlines()]
    assert [words[1] for words in lines if words[0] == "nameserver"] == ["10.0.2.3", "192.0.2.53"]
    values = {words[0]: words[1:] for words in lines}
    assert (values["search"][0], values["search"][-1]) == (f"{home.name}.svc.cluster.local", "example.test")
    assert sorted(values["options"]) == ["attempts:1", "ndots:5"]
    assert f"inet {ipv4}/24" in links and f"inet6 {ipv6}/64" in links


def test_host_port(node, home):
    ask = f"exec 3<>/dev/tcp/{NODE_ADDRESSES[0]}/{HOST_PORT}; cat >&3; cat <&3"
    answer = node.zonectl("node", "exec", "--", "bash", "-ec", ask, input=b"GET /name HTTP/1.0\r\n\r\n")
    assert answer.stdout.endswith(b"\r\n\r\nkitchen\n")


def test_the_service_account(home):
    token, namespace, authority = sh(home, f"cd {ACCOUNT}; for name in token namespace ca.crt; "
                                     "do cat $name; echo; done", "user").split("\n", 2)
    assert namespace == home.name and authority.startswith("-----BEGIN CERTIFICATE-----")
    review = json.dumps(resource("authentication.k8s.io/v1", "TokenReview", "", spec={"token": token}))
    answer = home.kubectl("create", "--raw=/apis/authentication.k8s.io/v1/tokenreviews", "--filename=-",
                          input=review.encode())
    user = json.loads(answer.stdout)["status"]["user"]
    assert user["username"] == f"system:serviceaccount:{home.name}:default"
    # The pod has no client for TLS, but it can make the API server say so.
    said = sh(home, f"echo $KUBERNETES_SERVICE_HOST; wget -O- http://{API_SERVICE_ADDRESS}:443/ 2>&1 || true")
    assert said.startswith(API_SERVICE_ADDRESS) and "400 Bad Request" in said


def test_a_secret(home):
    assert sh(home, "cd /secret; stat -Lc '%a %u:%g' password; cat password") == "440 0:123\nopen sesame"
    assert "Read-only file system" in sh(home, "! touch /secret/new 2>&1")


def test_a_config_map_follows_its_changes(home):
    assert sh(home, "cat /settings/colour /settings/shape /etc/colour") == "redroundred"
    home.apply(settings(colour="blue", size="large"))
    # A change to the pod makes kubelet look now, and not in a minute.
    home.kubectl("annotate", "pod", "furnished", "changed=yes")
    wait_for(lambda: sh(home, "ls /settings").split() == ["colour", "size"], "the new keys")
    assert sh(home, "cat /settings/colour /settings/size /etc/colour") == "bluelargered"


def test_downward_and_projected_volumes_follow_the_pod(home):
    assert sh(home, "cat /downward/meta/labels /projected/password") == "open sesame"
    home.kubectl("label", "pod", "furnished", "room=attic")
    wait_for(lambda: sh(home, "cat /downward/meta/labels /projected/meta/labels") == 'room="attic"' * 2,
             "the label")


def test_empty_dirs_are_shared_by_containers(home):
    sh(home, "echo one >/part/file; echo two >/memory/file; echo three >/dev/shm/file", "user")
    assert sh(home, "cat /disk/s/file /memory/file /dev/shm/file; stat -c %u:%g /disk/s/file /memory/file; "
              "stat -fc '%b' /memory").split() == ["one", "two", "three", "1001:123", "1001:123", "2048"]


def test_limits(home):
    assert sh(home, "cd /sys/fs/cgroup; cat memory.max cpu.max").split() == [str(64 * MIB), "50000", "100000"]


def test_the_summary(home):
    sh(home, "dd if=/dev/zero of=/written bs=1M count=3 conv=fsync; "
             "dd if=/dev/zero of=/dev/shm/held bs=1M count=8")

    def figures():
        summary = home.kubectl("get", f"--raw=/api/v1/nodes/{NODE_NAME}/proxy/stats/summary").stdout
        whole, = (entry for entry in json.loads(summary)["pods"] if entry["podRef"]["namespace"] == home.name)
        containers = {entry["name"]: entry for entry in whole["containers"]}
        main = containers.get("main")
        if main and main["memory"]["workingSetBytes"] > 8 * MIB and main["rootfs"]["usedBytes"] > 3 * MIB:
            return whole, main, containers["user"]
    whole, main, user = wait_for(figures, "the summary to show what the container has used")
    assert main["memory"]["workingSetBytes"] <= 64 * MIB
    assert 0 < user["memory"]["workingSetBytes"] < 8 * MIB
    assert main["memory"]["workingSetBytes"] < whole["memory"]["workingSetBytes"] < (64 + 32 + 64) * MIB
    assert 0 < main["cpu"]["usageCoreNanoSeconds"] < whole["cpu"]["usageCoreNanoSeconds"]
    assert whole["network"]["rxBytes"] > 0 and whole["network"]["txBytes"] > 0
    assert whole["process_stats"]["process_count"] >= 3


def test_logs_are_followed_across_a_rotation(node, home):
    directory = f"/var/log/pods/{home.name}_furnished_*/user"
    lines = [f"{number:01000}\n".encode() for number in range(1, 1111)]

    def write(first, last):
        sh(home, f"printf '%01000d\\n' $(seq {first} {last}) >/proc/1/fd/1", "user")

    with home.spawn("logs", "furnished", "--container=user", "--follow", stdout=subprocess.PIPE) as follower:
        timer = threading.Timer(DEADLINE, follower.kill)
        timer.start()
        try:
            assert follower.stdout.readline() == b"begin\n"
            write(1, 1100)
            assert [follower.stdout.readline() for _ in range(1100)] == lines[:1100]
            wait_for(lambda: node.sh(f"cd {directory}; ls 0.log.* 0.log", check=False).returncode == 0,
                     "kubelet to rotate the log")
            write(1101, 1110)
            assert [follower.stdout.readline() for _ in range(10)] == lines[1100:]
            home.kubectl("exec", "furnished", "--container=user", "--", "kill", "1", check=False)
            assert follower.stdout.read() == b"" and follower.wait() == 0
        finally:
            timer.cancel()
            follower.kill()
    assert node.sh(f"cd {directory}; cat 0.log.* 0.log | wc -l; tail -1 0.log | cut -d' ' -f2-").stdout == (
        b"1111\nstdout F " + lines[-1])
