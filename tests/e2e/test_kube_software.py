"""Unchanged software from Debian's packages, as pods."""
import contextlib
import json

import pytest

from support import oci, software
from support.cluster import container, pod, resource, zones_of
from support.node import DEADLINE, wait_for
from tools.cluster.common import NODE_NAME

DIRECTORIES = "/srv/software-test"
NGINX_CONFIGURATION = """
user nobody nobody;
pid /tmp/nginx.pid;
error_log /dev/stderr;
events {}
http { server { return 200 %s; } }
"""
# As a reloading sidecar would.
NGINX = """
inotifywait -m -e moved_to --format %f /settings | while read name; do
    [ $name != ..data ] || kill -HUP 1
done &
exec nginx -c /settings/nginx.conf -g 'daemon off;'
"""
# A second connection reads the row from the log, and then the first is killed before it can checkpoint.
SQLITE_WRITE = """
sqlite3 {database} 'pragma journal_mode=wal'
sqlite3 {database} 'create table t(v)' 'insert into t values (42)' \
    '.system sqlite3 {database} .dump | grep INSERT ; kill -9 $PPID' 'select 1' || test -s {database}-wal
"""
SQLITE_READ = "sqlite3 {database} 'pragma journal_mode' 'pragma integrity_check' 'select v from t'"
POSTGRES = """
[ -e /data/cluster/PG_VERSION ] || initdb --wal-segsize=1 --data-checksums /data/cluster
exec postgres -D /data/cluster
"""
PROJECT = {
    "Makefile": "CFLAGS = -O2 -Wall -Werror\nanswer: answer.o product.o\n",
    "answer.c": '#include <stdio.h>\nint product(int, int);\n'
                'int main(void) { printf("%d\\n", product(6, 7)); }\n',
    "product.c": "int product(int a, int b) { return a * b; }\n",
}
GIT_SERVER = """
git init -q -b main /tmp/project; cd /tmp/project; cp /project/* .; git add .
git -c user.name=Test -c user.email=test@example.test commit -qm 'Compute the answer'
exec git daemon --export-all --base-path=/tmp
"""
CLONE_AND_BUILD = """
cd /work; git clone -q git://127.0.0.1/project; cd project; git fsck; git log --format=%s
make -s -j2 CC=gcc; ./answer; git status --short
"""
# containerd runs apart, as in Debian: dockerd would give its own only 15 s to start.
DOCKERD = """
containerd &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
exec dockerd --containerd /run/containerd/containerd.sock --storage-driver overlay2
"""
# The build's step fetches its page from the pod, across Docker's bridge.
DOCKER_BUILD = """
mkdir /tmp/context /tmp/pages; cd /tmp/context; cp /bin/busybox .
echo built >/tmp/pages/word; httpd -p 81 -h /tmp/pages
cat >Dockerfile <<END
FROM scratch
COPY busybox /
RUN ["/busybox", "wget", "http://172.17.0.1:81/word"]
CMD ["/busybox", "httpd", "-f", "-h", "/"]
END
docker build --tag site .
docker run --detach --publish 8080:80 site
"""


def mounts(*names):
    return [{"name": name, "mountPath": "/" + name} for name in names]


def config_map(name, data):
    return resource("v1", "ConfigMap", name, data=data)


def nginx_settings(word):
    return config_map("nginx", {"nginx.conf": NGINX_CONFIGURATION % word})


def answer(kube, name, script, container=None):
    """Waits until the script succeeds, as it does once its server listens."""
    def attempt():
        with contextlib.suppress(AssertionError):
            return kube.sh(name, script, container)
    return wait_for(attempt, f"{name} to answer {script}")


def long_sh(kube, name, script):
    return kube.kubectl("exec", name, "--", "sh", "-ec", script, timeout=2 * DEADLINE).stdout.decode()


@pytest.fixture(scope="module")
def image(node, cluster):
    """Imports one of support.software, and returns its name."""
    names = []

    def imported(make):
        names.append(f"{make.__name__}:debian")
        node.zonectl("image", "import", "-", input=oci.archive(make(), names[-1]), timeout=2 * DEADLINE)
        return names[-1]
    yield imported
    node.zonectl("image", "rm", *names, check=False)


@pytest.fixture(scope="module")
def directories(node):
    node.sh(f"rm -rf {DIRECTORIES}; mkdir -p {DIRECTORIES}/shared {DIRECTORIES}/postgres")
    yield
    node.sh(f"rm -r {DIRECTORIES}")


@pytest.fixture(scope="module")
def servers(directories, image, module_kube):
    name = image(software.servers)
    module_kube.apply(nginx_settings("red"), pod(
        "servers",
        container("nginx", NGINX, name, volumeMounts=mounts("settings")),
        container("redis", "exec redis-server --dir /disk", name, volumeMounts=mounts("disk")),
        container("sqlite", "trap exit TERM; sleep infinity & wait", name,
                  volumeMounts=mounts("disk", "memory", "shared")),
        volumes=[{"name": "settings", "configMap": {"name": "nginx"}}, {"name": "disk", "emptyDir": {}},
                 {"name": "memory", "emptyDir": {"medium": "Memory"}},
                 {"name": "shared", "hostPath": {"path": f"{DIRECTORIES}/shared"}}]))
    module_kube.wait_ready("servers")
    return module_kube


@pytest.fixture
def persistent_volume(directories, cluster):
    this_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE_NAME]}
    cluster.apply(resource("v1", "PersistentVolume", "postgres", spec={
        "local": {"path": f"{DIRECTORIES}/postgres"}, "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [this_node]}]}}}))
    yield "postgres"
    cluster.kubectl("delete", "persistentvolume", "postgres", "--wait=false")


def test_nginx_reloads_when_its_config_map_changes(servers):
    ask = "wget -qO- http://127.0.0.1/"
    assert answer(servers, "servers", ask, "nginx") == "red"
    wait_for(lambda: "Watches established" in servers.logs("servers", "--container=nginx"), "the watch")
    servers.apply(nginx_settings("blue"))
    # A change to the pod makes kubelet look now, and not in a minute.
    servers.kubectl("annotate", "pod", "servers", "changed=yes")
    wait_for(lambda: servers.sh("servers", ask, "nginx") == "blue", "nginx to reload")
    assert [status["restartCount"] for status in servers.get("servers")["status"]["containerStatuses"]
            if status["name"] == "nginx"] == [0]


def test_redis_saves_and_reloads(servers):
    assert answer(servers, "servers", "redis-cli set saved 42", "redis") == "OK\n"
    # BGSAVE forks, and the child renames its file into place.
    servers.sh("servers", "redis-cli bgsave; until [ -e /disk/dump.rdb ]; do sleep 0.2; done\n"
               "redis-cli set unsaved 43", "redis")
    servers.kubectl("exec", "servers", "-c", "redis", "--", "redis-cli", "shutdown", "nosave", check=False)
    servers.wait_restarted("servers", "redis")
    assert answer(servers, "servers", "redis-cli -e mget saved unsaved", "redis") == "42\n\n"


def test_sqlite_keeps_a_write_ahead_log_on_every_kind_of_storage(servers):
    def on_each(script, *places):
        scripts = (script.format(database=f"/{place}/rows.db") for place in places)
        return servers.sh("servers", "\n".join(scripts), "sqlite")

    volumes = ("disk", "memory", "shared")
    assert on_each(SQLITE_WRITE, "root", *volumes) == "wal\nINSERT INTO t VALUES(42);\n" * 4
    # A container's root filesystem ends with it, as under runc.
    assert on_each(SQLITE_READ, "root") == "wal\nok\n42\n"
    servers.kubectl("exec", "servers", "-c", "sqlite", "--", "kill", "1", check=False)
    servers.wait_restarted("servers", "sqlite")
    assert on_each(SQLITE_READ, *volumes) == "wal\nok\n42\n" * 3


@pytest.mark.soak
def test_postgresql_keeps_committed_rows_when_its_zone_is_destroyed(node, image, persistent_volume, kube):
    claim = resource("v1", "PersistentVolumeClaim", "data", spec={
        "volumeName": persistent_volume, "storageClassName": "", "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}}})
    user = software.POSTGRES_USER
    kube.apply(claim, pod(
        "postgres", container("main", POSTGRES, image(software.postgres), volumeMounts=mounts("data")),
        annotations={}, securityContext={"runAsUser": user, "runAsGroup": user, "fsGroup": user,
                                         "fsGroupChangePolicy": "OnRootMismatch"},
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))

    def wait_for_server():
        wait_for(lambda: "ready to accept connections" in kube.logs("postgres"), "PostgreSQL", 4 * DEADLINE)

    [zone] = zones_of(node, kube.wait_ready("postgres"))
    wait_for_server()
    kube.sh("postgres", """psql -v ON_ERROR_STOP=1 <<END
        create table t (v int primary key);
        insert into t select generate_series(1, 1000);
        checkpoint;
        insert into t select generate_series(1001, 2000);
        begin; insert into t select generate_series(2001, 3000); rollback;\nEND""")
    node.sh(f"xl destroy {zone['domain']}")

    kube.wait_restarted("postgres", "main")
    wait_for_server()
    assert "automatic recovery in progress" in kube.logs("postgres")
    assert kube.sh("postgres", "psql -Atc 'select count(*), sum(v) from t'") == "2000|2001000\n"
    assert [other["id"] != zone["id"] for other in zones_of(node, kube.get("postgres"))] == [True]


@pytest.mark.soak
def test_git_clones_and_gcc_builds_in_an_empty_dir(image, kube):
    kube.apply(config_map("project", PROJECT), pod(
        "build",
        container("main", GIT_SERVER, image(software.compiler), volumeMounts=mounts("project", "work")),
        annotations={}, volumes=[{"name": "project", "configMap": {"name": "project"}},
                                 {"name": "work", "emptyDir": {}}]))
    kube.wait_ready("build")
    answer(kube, "build", "git ls-remote git://127.0.0.1/project")
    assert long_sh(kube, "build", CLONE_AND_BUILD).splitlines() == [
        "Compute the answer", "42", "?? answer", "?? answer.o", "?? product.o"]


@pytest.mark.soak
def test_a_privileged_pod_runs_dockerd_and_builds_an_image(node, image, kube):
    kube.apply(pod(
        "docker", container("main", DOCKERD, image(software.docker), securityContext={"privileged": True},
                            volumeMounts=[{"name": "state", "mountPath": "/var/lib/docker"}]),
        annotations={"hedge/memory": "512"}, volumes=[{"name": "state", "emptyDir": {}}]))
    address = kube.wait_ready("docker")["status"]["podIP"]
    wait_for(lambda: "API listen on" in kube.logs("docker"), "dockerd")
    engine = json.loads(kube.sh("docker", "docker info --format '{{json .}}'"))
    assert (engine["Driver"], dict(engine["DriverStatus"])["Backing Filesystem"]) == ("overlay2", "extfs")
    assert "Successfully tagged site:latest" in long_sh(kube, "docker", DOCKER_BUILD)

    ask = ("node", "exec", "--", "bash", "-ec", f"exec 3<>/dev/tcp/{address}/8080; cat >&3; cat <&3")
    page = wait_for(lambda: node.zonectl(*ask, input=b"GET /word HTTP/1.0\r\n\r\n", check=False).stdout,
                    "the published port to answer")
    assert page.endswith(b"\r\n\r\nbuilt\n")
