"""Security contexts through the CRI, after the cases of cri-tools' validation suite."""

from pathlib import Path

import pytest

from support import oci
from support.node import BUILD, wait_for
from support.runtime import LOGS, PODS, refusal

MIB = 1 << 20
IMAGE = "localhost/secured:1"
HOST_PORT = 18081
# Past 2**31, as half of kubelet's are.
UIDS, GIDS = ([{"container_id": 0, "host_id": first, "length": 65536}] for first in (3000000000, 4000000000))
OWN_USERS = {"userns_options": {"mode": "POD", "uids": UIDS, "gids": GIDS}}
SERVE = "mkdir /www; hostname >/www/name; exec httpd -f -p 80 -h /www"


@pytest.fixture(scope="module")
def image(node):
    program = Path("/bin/busybox").read_bytes()
    layer = oci.tar(
        oci.file("etc/passwd", b"root:x:0:0::/:\napp:x:1234:2345::/:\n"),
        oci.file("etc/group", b"listed:x:3456:app\n"), oci.file("owned", b"old\n", uid=1234, gid=2345),
        oci.file("set-id-probe", (BUILD / "tests/view-probe").read_bytes(), 0o4755),
        oci.file("capable/grep", program, 0o755, xattrs={"security.capability": oci.BIND_SERVICE_CAPABILITY}))
    node.zonectl("image", "import", "-", input=oci.archive(oci.Image(oci.busybox_layer(), layer), IMAGE))
    yield
    node.zonectl("image", "rm", IMAGE)


def secured(namespaces={}, resources={}, **context):
    return {"image": {"image": IMAGE}, "linux": {"resources": resources, "security_context": {
        "namespace_options": {"pid": "CONTAINER", **namespaces}, **context}}}


def words(cri, container, script):
    code, text = cri.sh(container, f"exec 2>&1; set -e; {script}")
    assert code == 0, text
    return text.split()


def fetch_name(node, address, port):
    ask = f"exec 3<>/dev/tcp/{address}/{port}; cat >&3; cat <&3"
    answer = node.zonectl("node", "exec", "--", "bash", "-ec", ask, input=b"GET /name HTTP/1.0\r\n\r\n",
                          check=False)
    return answer.stdout.decode().partition("\r\n\r\n")[2]


def check_users(cri, pod):
    effective_user = "/set-id-probe | awk '/^status Uid/ {print $4}'"
    merged = cri.start(pod, "merged", **secured(run_as_username="app", supplemental_groups=[7]))
    assert words(cri, merged, f"id -G; {effective_user}") == ["2345", "7", "3456", "0"]
    strict = cri.start(pod, "strict", **secured(run_as_user={"value": 1234}, supplemental_groups=[7],
                                                supplemental_groups_policy="Strict", no_new_privs=True))
    # The pod's sysctl opens this port to it.
    assert words(cri, strict, f"id -G; {effective_user}; httpd -p 127.0.0.2:81") == ["2345", "7", "1234"]
    for container, groups in (merged, ["2345", "3456", "7"]), (strict, ["2345", "7"]):
        user = cri.status(container)["user"]["linux"]
        assert (user["uid"], user["gid"], sorted(user["supplemental_groups"])) == ("1234", "2345", groups)
    assert "nobody-here" in refusal(cri.start, pod, "unknown", **secured(run_as_username="nobody-here"))
    assert "needs a user" in refusal(cri.create, pod, "groups", **secured(run_as_group={"value": 5}))


def check_privileges(cri, pod, plain):
    assert words(cri, plain, "! brctl addbr made 2>&-; ! hostname other 2>&-; ls /dev/fuse 2>&- || :") == []
    privileged = cri.start(pod, "privileged", **secured(privileged=True, seccomp={}))
    # As a container engine does, it makes a cgroup beside its own.
    assert words(cri, privileged, """brctl addbr made; : </dev/fuse; grep Seccomp: /proc/self/status
        cd /sys/fs/cgroup; mkdir engine; echo $$ >engine/cgroup.procs; cat engine/memory.max
        grep -o nsdelegate /proc/mounts""") == ["Seccomp:", "0", "max", "nsdelegate"]


def check_limits(cri, pod, plain):
    cri.call("UpdateContainerResources", {"container_id": plain, "linux": {"unified": {"pids.max": "77"}}})
    assert words(cri, plain, "cat /sys/fs/cgroup/pids.max") == ["77"]
    for name, value, cause in [("memory.absent", "1", "has no cgroup setting memory.absent"),
                               ("memory.high", "lots", 'memory.high to "lots"'),
                               ("memory.x/../../pids.max", "1", "is no file of cpu, memory or pids")]:
        assert cause in refusal(cri.call, "UpdateContainerResources",
                                {"container_id": plain, "linux": {"unified": {name: value}}})
    limit = {"memory_limit_in_bytes": 15 * MIB, "memory_swap_limit_in_bytes": 15 * MIB}
    hungry = cri.wait_exited(cri.start(pod, "hungry", "dd if=/dev/zero of=/dev/null bs=20M",
                                       **secured(resources=limit)))
    assert (hungry["exit_code"], hungry["reason"]) == (137, "OOMKilled")
    assert "huge pages" in refusal(cri.run_pod, "huge", linux={
        "resources": {"hugepage_limits": [{"page_size": "2MB", "limit": 2 * MIB}]}})


def check_statistics(cri, pod, plain):
    def listed(**filter):
        answer = cri.call("ListContainerStats", {"filter": filter})
        return [one["attributes"]["id"] for one in answer["stats"]]
    assert listed(id=plain) == listed(label_selector={"role": "web"}) == [plain]
    assert set(listed(pod_sandbox_id=pod)) >= cri.containers(state={"state": "CONTAINER_RUNNING"})


def test_users_privileges_and_limits(node, image, cri):
    pod = cri.run_pod(
        "secured", port_mappings=[{"container_port": 80, "host_port": HOST_PORT}],
        linux={"sysctls": {"net.ipv4.ip_unprivileged_port_start": "80", "kernel.shm_rmid_forced": "1",
                           "fs.mqueue.msg_max": "100"}})
    plain = cri.start(pod, "plain", SERVE, labels={"role": "web"}, **secured())
    assert words(cri, plain, "cd /proc/sys; cat net/ipv4/ip_unprivileged_port_start kernel/shm_rmid_forced "
                 "fs/mqueue/msg_max /proc/self/uid_map") == ["80", "1", "100", "0", "0", "4294967295"]
    assert wait_for(lambda: fetch_name(node, "127.0.0.1", HOST_PORT), "the host port") == "secured\n"
    check_users(cri, pod)
    check_privileges(cri, pod, plain)
    check_limits(cri, pod, plain)
    check_statistics(cri, pod, plain)
    # Running containers go with their pod.
    cri.call("RemoveContainer", {"container_id": plain})
    cri.call("RemovePodSandbox", {"pod_sandbox_id": pod})
    assert not cri.containers()


def test_features_are_offered_for_zones_alone(cri):
    status = cri.call("Status")
    assert {one["name"]: set(one["features"].values()) for one in status["runtime_handlers"]} == {
        "": {False}, "hedge": {True}, "edera": {True}}
    assert status["features"]["supplemental_groups_policy"]
    assert "needs a zone, or containerd 2" in refusal(cri.call, "CreateContainer", {
        "pod_sandbox_id": "f" * 64, "config": secured(supplemental_groups_policy="Strict")})


@pytest.fixture
def mapped_mounts(node):
    volumes = {"/disk": "empty-dir/disk", "/memory": "empty-dir/memory", "/secret": "secret/keys",
               "/claim": "csi/claim"}
    home = f"{PODS}/mapped/volumes"
    node.sh(f"""for path in {' '.join(volumes.values())}; do mkdir -p {home}/kubernetes.io~$path; done
        cd {home}
        mount -t tmpfs -o mode=755 tmpfs *dir/memory; cd *secret/keys; echo hush >key; chmod 400 key""")
    yield [{"container_path": inside, "host_path": f"{home}/kubernetes.io~{path}", "uidMappings": UIDS,
            "gidMappings": GIDS} for inside, path in volumes.items()]
    node.sh(f"umount {home}/*dir/memory; rm -r {PODS}/mapped")


def check_the_pods_root(node, cri, pod, root):
    assert words(cri, root, """cat /proc/self/uid_map /proc/1/gid_map /secret/key /proc/sys/kernel/msgmax
        echo new >>/owned; touch /disk/file /memory/file /memory/deeper/file; chown 7:8 /disk/file
        touch /claim/root /claim/given; chown 7:8 /claim/given; mkdir /claim/app; chown 1234 /claim/app
        stat -c %u:%g /owned /disk/file; echo logged >/proc/1/fd/1; echo piped >/dev/stdout
        stat -c %u:%g / /bin/sh /etc/hosts /dev /dev/shm /disk /memory/* /secret/key /claim/root | uniq
        ping -c 1 127.0.0.1 >/dev/null""") == [
        "0", "3000000000", "65536", "0", "4000000000", "65536",
        "hush", "4321", "1234:2345", "7:8", "piped", "0:0"]
    address = cri.pod_status(pod)["network"]["ip"]
    assert wait_for(lambda: fetch_name(node, address, 80), "the pod to answer") == "mapped\n"
    wait_for(lambda: b"logged" in node.sh(f"cat {LOGS}/root.log").stdout, "the log")


def test_a_user_namespace(node, image, mapped_mounts, cri):
    def run_pod(options):
        return cri.run_pod("mapped", linux={
            "security_context": {"namespace_options": options},
            "sysctls": {"kernel.msgmax": "4321", "net.ipv4.ping_group_range": "2345 2345"}})
    assert "all below 4294967295" in refusal(run_pod, {"userns_options": {
        "uids": UIDS, "gids": [{"host_id": 4294967290, "length": 65536}]}})
    pod = run_pod(OWN_USERS)
    nested = {**mapped_mounts[0], "container_path": "/memory/deeper"}
    root = cri.start(pod, "root", SERVE, mounts=[*mapped_mounts, nested], **secured(OWN_USERS))
    check_the_pods_root(node, cri, pod, root)

    app = cri.start(pod, "app", tty=True, mounts=mapped_mounts, **secured(
        {**OWN_USERS, "pid": "POD"}, run_as_username="app", readonly_rootfs=True, seccomp={}))
    assert words(cri, app, """touch /claim/app/file; id -u; stat -c %u:%g /disk/file /dev/console
        ! cat /secret/key 2>&-
        awk '/^Uid/ {print $2}' /proc/1/status; /capable/grep CapEff /proc/self/status
        cat /proc/sys/net/ipv4/ping_group_range""") == [
        "1234", "7:8", "1234:5", "65535", "CapEff:", "0000000000000400", "2345", "2345"]

    owners = node.sh(f"cd {mapped_mounts[-1]['host_path']}; stat -c %u:%g root given app/file").stdout
    assert owners.split() == [b"0:0", b"7:8", b"1234:2345"]

    # Its privileges end at the namespace.
    mighty = cri.start(pod, "mighty", **secured(OWN_USERS, privileged=True))
    assert words(cri, mighty, """mount -t tmpfs none /tmp; brctl addbr made; hostname other
        unshare -pfm --mount-proc readlink /proc/self
        for act in 'head -c 1 /dev/xvda' 'mknod /node b 202 0' 'sysctl -w vm.swappiness=1'; do
            $act 2>&1 | grep -cE 'not permitted|denied'
        done""") == ["1"] * 4

    assert "user 70000 is outside the user namespace" in refusal(
        cri.start, pod, "far", **secured(OWN_USERS, run_as_user={"value": 70000}))
    assert "must be those of its pod" in refusal(cri.create, pod, "outsider", **secured())
