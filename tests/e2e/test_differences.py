"""What a container sees under runc and in a zone. docs/kubernetes.md has to explain every difference."""

import base64
import fnmatch
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import oci
from support.node import BUILD
from support.runtime import LOGS, PODS

MIB = 1 << 20
IMAGE = "localhost/view-probe:1"
UID = "compared"
HOME = f"{PODS}/{UID}"
MOUNT_FLAGS = ("ro", "nosuid", "nodev", "noexec")

# What kubelet sends with every container that is not privileged.
HIDDEN = {
    "masked_paths": ["/proc/asound", "/proc/acpi", "/proc/interrupts", "/proc/kcore", "/proc/keys",
                     "/proc/latency_stats", "/proc/timer_list", "/proc/timer_stats", "/proc/sched_debug",
                     "/proc/scsi", "/sys/firmware", "/sys/devices/virtual/powercap"],
    "readonly_paths": ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"]}
DISK, MEMORY, SECRET = (f"{HOME}/volumes/kubernetes.io~{path}"
                        for path in ("empty-dir/disk", "empty-dir/memory", "secret/keys"))
HOST = "/var/lib/differences-test"
VOLUMES = {"/volumes/disk": DISK, "/volumes/memory": MEMORY, "/dev/shm": MEMORY, "/volumes/secret": SECRET,
           "/volumes/host": f"{HOST}/directory", "/volumes/host-file": f"{HOST}/file",
           "/volumes/host-read-only": f"{HOST}/read-only"}


def spec(security={}, resources={}, mounts=(), pid="CONTAINER", **fields):
    return {"image": {"image": IMAGE}, "command": [], **fields,
            "mounts": [{"container_path": "/etc/hosts", "host_path": f"{HOME}/etc-hosts"}, *mounts],
            "linux": {"security_context": {"namespace_options": {"pid": pid}, **HIDDEN, **security},
                      "resources": {"cpu_shares": 2, "cpu_period": 100000, "oom_score_adj": 1000,
                                    "unified": {"memory.oom.group": "1"}, **resources}}}


SPECS = {
    "default": spec(),
    "user": spec({"run_as_user": {"value": 1234}, "run_as_group": {"value": 5}, "supplemental_groups": [7, 8],
                  "no_new_privs": True, "seccomp": {}, "capabilities": {"drop_capabilities": ["ALL"]}},
                 working_dir="/made/up", envs=[{"key": "COLOUR", "value": "blue"}], stdin=True),
    "limited": spec({"readonly_rootfs": True, "seccomp": {}, "capabilities": {
        "add_capabilities": ["SYS_ADMIN"], "drop_capabilities": ["NET_RAW", "NET_BIND_SERVICE"]}},
        {"memory_limit_in_bytes": 32 * MIB, "memory_swap_limit_in_bytes": 32 * MIB, "cpu_shares": 512,
         "cpu_quota": 25000, "cpu_period": 50000, "oom_score_adj": -997,
         "unified": {"memory.high": str(30 * MIB), "memory.min": str(MIB), "pids.max": "50"}}),
    "privileged": spec({"privileged": True, "masked_paths": [], "readonly_paths": []}),
    "terminal": spec({"run_as_username": "app"}, pid="POD", tty=True, stdin=True),
    "volumes": spec(mounts=[{"container_path": inside, "host_path": path,
                             "readonly": path.endswith(("keys", "read-only"))}
                            for inside, path in VOLUMES.items()]),
}


@pytest.fixture
def surroundings(node, cri):
    layer = oci.tar(
        oci.file("probe", (BUILD / "tests/view-probe").read_bytes(), 0o755), oci.directory("etc"),
        oci.file("etc/passwd", b"root:x:0:0::/root:\napp:x:1234:2345::/home/app:\n"),
        oci.file("etc/group", b"root:x:0:\nlisted:x:3456:app,root\n"),
        oci.file("owned", mode=0o4750, uid=9, gid=10))
    image = oci.Image(layer, run_config={"Entrypoint": ["/probe"], "Env": ["COLOUR=red", "SHAPE=round"]})
    node.zonectl("image", "import", "-", input=oci.archive(image, IMAGE))
    node.sh(f"""mkdir -p {DISK} {MEMORY} {SECRET} {HOST}/directory {HOST}/read-only; chmod 777 {DISK}
        mount -t tmpfs -o size=256m tmpfs {MEMORY}; mount -t tmpfs tmpfs {SECRET}; echo secret >{SECRET}/key
        echo 127.0.0.1 localhost >{HOME}/etc-hosts
        cd {HOST}; touch file; chown 9:10 file; chmod 2775 directory""")
    cgroup_options = node.sh("findmnt -no FS-OPTIONS /sys/fs/cgroup").stdout.decode().strip()
    yield
    for pod in cri.pods():
        cri.call("RemovePodSandbox", {"pod_sandbox_id": pod})
    cri.call("RemoveImage", {"image": {"image": IMAGE}})
    # runc's mount in a privileged container changes the options of the node's own.
    node.sh(f"""mount -o remount,{cgroup_options} /sys/fs/cgroup
        umount {MEMORY} {SECRET}; rm -r {HOME} {HOST}""")


def facts_in(lines):
    facts = {name: " ".join(value.split()) for name, value in (line.split("\t", 1) for line in lines)}
    assert "try unshare-user" in facts, "the probe did not finish"
    return facts


def observe(node, cri, handler):
    logs = f"{LOGS}/{handler or 'runc'}"
    node.sh(f"mkdir {logs}")
    pod = cri.run_pod(
        UID, handler, log_directory=logs, annotations={"hedge/memory": "128"},
        dns_config={"servers": ["192.0.2.53"], "searches": ["a.test", "b.test"], "options": ["ndots:5"]},
        linux={"sysctls": {"kernel.msgmax": "4321", "net.ipv4.ip_local_port_range": "2000 3000"},
               "security_context": {"privileged": True}})
    waiting = cri.start(pod, "exec", **{**SPECS["user"], "args": ["wait"]})
    for container in [cri.start(pod, name, **fields) for name, fields in SPECS.items()]:
        assert cri.wait_exited(container)["exit_code"] == 0
    seen = {name: [] for name in SPECS}
    for line in node.sh(f"cd {logs}; grep . *.log").stdout.decode().split("\n")[:-1]:
        seen[line.split(".")[0]].append(line.split(" ", 3)[3])
    answer = cri.call("ExecSync", {"container_id": waiting, "cmd": ["/probe"]})
    seen["exec"] = base64.b64decode(answer["stdout"]).decode().splitlines()
    return {name: facts_in(lines) for name, lines in seen.items()}


def mount_facts(path, value):
    kind, flags, propagation = value.split()
    flags = flags.split(",")
    return {f"type {path}": kind, f"propagation {path}": propagation,
            f"atime {path}": [flag for flag in flags if "atime" in flag],
            **{f"{flag} {path}": flag in flags for flag in MOUNT_FLAGS}}


def differences(ours, theirs):
    """A mount that both have is compared flag by flag."""
    for name in sorted(ours.keys() | theirs.keys()):
        kind, path = name.split(" ", 1)
        if kind == "mount" and name in ours and name in theirs:
            yield from differences(mount_facts(path, ours[name]), mount_facts(path, theirs[name]))
        elif ours.get(name) != theirs.get(name):
            yield name, ours.get(name), theirs.get(name)


def explained():
    """The patterns in the first column of the table, each for a fact or for "SPEC: FACT"."""
    section = (oci.REPOSITORY / "docs/kubernetes.md").read_text().split("\n### What a process sees\n")[1]
    rows = [line.strip("|").split("|") for line in section.split("\n#")[0].splitlines() if line[:3] == "| `"]
    assert all(row[-1].strip() for row in rows), "a row gives no reason"
    return {pattern for row in rows for pattern in re.findall("`(.*?)`", row[0])}


def test_every_difference_from_runc_is_explained(node, cri, surroundings):
    with ThreadPoolExecutor() as pool:
        in_zone, in_runc = pool.map(lambda handler: observe(node, cri, handler), ["hedge", ""])
    patterns, used, unexplained = explained(), set(), []
    for name in in_zone:
        for fact, ours, theirs in differences(in_zone[name], in_runc[name]):
            matching = {one for one in patterns if fnmatch.filter([fact, f"{name}: {fact}"], one)}
            used |= matching
            if not matching:
                unexplained.append(f"{name}: {fact} is {ours!r}, and under runc {theirs!r}")
    assert not unexplained, "\n".join(unexplained)
    assert used == patterns, "the table lists differences that are gone"
