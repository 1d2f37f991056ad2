"""How a zone sets a pod's containers apart, and what they share. One zone serves every check."""

import itertools
import random
from pathlib import Path

import pytest

from support import oci
from support.node import wait_for
from support.pod_zone import MIB, Pod, mount, refusal, shell

KILL, NET_BIND_SERVICE, SYS_PTRACE, UNKNOWN_CAPABILITY = (1 << bit for bit in (5, 10, 19, 63))
IMAGE = "confined:latest"
IN_POD = {"processes": "SHARED", "share_ipc": True}

STATUS = """grep -E '^(Uid|Groups|Cap...|NoNewPrivs):' /proc/self/status
            echo Oom: $(cat /proc/self/oom_score_adj)
            for kind in pid ipc uts; do echo $kind: $(readlink /proc/self/ns/$kind); done"""


def fields(text):
    pairs = (line.split(":", 1) for line in text.splitlines())
    return {name: " ".join(value.split()) for name, value in pairs}


def capabilities(status):
    return [int(status[f"Cap{kind}"], 16) for kind in ("Bnd", "Eff", "Inh", "Amb")]


@pytest.fixture
def image(node):
    program = Path("/bin/busybox").read_bytes()
    layer = oci.tar(
        oci.file("etc/passwd", b"root:x:0:0::/:\napp:x:1234:2345::/:\n"),
        oci.file("etc/group", b"listed:x:3456:app\n"),
        oci.symlink("var/run", "/run"),
        oci.file("capable/grep", program, 0o755, xattrs={"security.capability": oci.BIND_SERVICE_CAPABILITY}))
    node.zonectl("image", "import", "-", input=oci.archive(oci.Image(oci.busybox_layer(), layer), IMAGE))
    yield
    node.remove_zones()
    node.zonectl("image", "rm", IMAGE)


def start_app(pod):
    pod.start("app", image=IMAGE, memory_bytes=32 * MIB, mounts=[
        mount("MEMORY", "memory", "/var/run/config/inner/memory"),
        mount("MIRROR", "config", "/var/run/config", read_only=True),
        mount("MIRROR", "config", "/single", sub_path="link"),
        mount("MEMORY", "memory", "/part", sub_path="made/deep"),
        mount("MEMORY", "memory", "/frozen"),
    ], confinement={
        "capabilities": KILL | NET_BIND_SERVICE | UNKNOWN_CAPABILITY, "ambient_capabilities": KILL,
        "no_new_privileges": True, "read_only_root": True, "extra_groups": [7],
        "masked_paths": ["/proc/uptime", "/proc/bus", "/missing"], "read_only_paths": ["/frozen", "/missing"],
        "oom_score_adj": -500, "cpu_weight": 40, **IN_POD,
        "cgroup_settings": [{"name": "memory.oom.group", "value": "1"}],
    }, process=shell(f"({STATUS}) >/dev/shm/new; mv /dev/shm/new /dev/shm/app; exec sleep 4242",
                     user="app:5", directory="/new/directory"))


def exec_in_app(pod, process):
    return list(pod.api.stream("Exec", [{"exec": {"target": f"{pod.id}/app", "process": process}}]))


def check_credentials(pod):
    """Returns the app's status."""
    pod.wait_until("app", "[ -e /dev/shm/app ]")
    status = fields(pod.exec("app", STATUS))
    assert status == fields(pod.exec("app", "cat /dev/shm/app"))
    assert capabilities(status) == [KILL | NET_BIND_SERVICE, KILL, KILL, KILL]
    assert [status[name] for name in ("Uid", "Groups", "NoNewPrivs", "Oom")] == [
        "1234 1234 1234 1234", "5 7 3456", "1", "-500"]
    # With no_new_privileges, only the first program can have its file's capabilities.
    capable = exec_in_app(pod, {"args": [b"/capable/grep", b"CapEff", b"/proc/self/status"]})
    assert int(fields(pod.text_of(capable))["CapEff"], 16) == NET_BIND_SERVICE
    return status


def check_mounts(pod, sources):
    script = """pwd; cat /single /proc/uptime; stat -f -c %T /proc/bus; stat -c %a /part
        echo shared >/part/file; cat /run/config/inner/memory/made/deep/file
        grep -q /proc/keys /proc/mounts || echo unmasked
        for path in /tmp/x /frozen/x /run/config/x; do touch $path 2>&1 | grep -o Read-only; done"""
    assert pod.exec("app", script).split() == [
        "/new/directory", "one", "tmpfs", "2777", "shared", "unmasked", *["Read-only"] * 3]
    sources("echo two >config/key; rm config/doomed")
    pod.wait_until("app", "[ ! -e /run/config/doomed ]")
    assert pod.exec("app", "cat /single /run/config/inner/memory/made/deep/file") == "two\nshared\n"

    assert "working directory" in refusal(exec_in_app, pod, shell("true", directory="/proc/1/root"))
    pod.exec("app", "ln -s / /part/absolute; ln -s ../../.. /part/up")
    for sub_path, destination, cause in [("made/deep/absolute", "/v", "leads out of the volume"),
                                         ("made/deep/up/new", "/v", "leads out of the volume"),
                                         ("", "/bin/sh", "a directory cannot cover a file")]:
        bad = mount("MEMORY", "memory", destination, sub_path=sub_path)
        assert cause in refusal(pod.start, "bad", mounts=[bad])


def check_what_a_pod_shares(pod, app):
    script = f"""{STATUS}; echo Shm: $(ls /dev/shm) $(stat -f -c %b /dev/shm)
        echo First: $(cat /proc/1/comm) $(stat -c %u /proc/1) $(ls -a /proc/1/root/../..)
        echo Sysctl: $(cat /proc/sys/kernel/msgmax); echo Etc: $(ls /etc) $(cat /etc/hostname)
        sleep 4343 >&- 2>&- & echo Left: $!"""
    peer = fields(pod.run("peer", "", image=IMAGE, process=shell(script, user="app"),
                          mounts=[mount("MIRROR", "config", "/etc/other"), mount("COPY", "etc", "/etc")],
                          confinement={"capabilities": SYS_PTRACE, "ambient_capabilities": SYS_PTRACE,
                                       "extra_groups": [7], "only_extra_groups": True, **IN_POD}))
    assert [peer[kind] for kind in ("pid", "ipc", "uts")] == [app[kind] for kind in ("pid", "ipc", "uts")]
    assert [peer[name] for name in ("Groups", "Shm", "Sysctl", "Etc")] == [
        "7 9", "app 16384", "4321", "group hostname hosts other passwd resolv.conf pod"]
    assert peer["First"] == "pause 65535 . .."
    # What it left behind is killed, and then collected.
    pod.wait_until("app", f"[ ! -e /proc/{peer['Left']} ]")
    pod.call("Remove", "peer")


def check_a_target(pod, app):
    plain = fields(pod.exec("plain", f"{STATUS}; echo Sysctl: $(cat /proc/sys/kernel/msgmax)"))
    assert all(plain[kind] != app[kind] for kind in ("pid", "ipc", "uts"))
    assert (plain["CapEff"], plain["Sysctl"]) == ("00000000a80425fb", "8192")

    target = {"processes": "TARGET", "process_target": "plain", "masked_paths": ["/proc/uptime"]}
    pod.start("debug", privileged=True, confinement=target)
    debug = fields(pod.exec("debug", f"{STATUS}; echo Uptime: $(cat /proc/uptime)"))
    assert debug["pid"] == plain["pid"] and debug["Uptime"] and capabilities(debug)[1] & SYS_PTRACE
    assert "not permitted" in pod.exec("debug", "! echo max 2>&1 >/sys/fs/cgroup/memory.max")
    pod.call("Kill", "plain", signal=9)
    assert pod.call("Wait", "debug").code == 137
    assert "not running" in refusal(pod.start, "late", confinement=target)


def dial(pod, port, inputs):
    outputs = pod.api.stream("Dial", itertools.chain([{"dial": {"zone": pod.id, "port": port}}], inputs))
    return b"".join(output.output for output in outputs)


def check_dialling(pod):
    pod.wait_until("plain", "[ $(netstat -ltn | grep -c :808) = 3 ]")
    data = random.Random(1).randbytes(MIB)
    chunks = [{"data": data[at:at + 65536]} for at in range(0, len(data), 65536)]
    assert dial(pod, 8080, [*chunks, {"data_end": {}}]) == data
    assert b"200 OK" in dial(pod, 8081, [{"data": b"GET /passwd HTTP/1.0\r\n\r\n"}, {"data_end": {}}])
    assert "broke" in refusal(dial, pod, 8082, itertools.repeat(chunks[0]))


def check_limits(pod):
    def figures():
        rows = pod.api.call("Usage").zones[0].reported_containers
        return next((row for row in rows if row.name == "plain" and row.figures.written_files > 100), None)
    row = wait_for(figures, "the figures of what was written")
    assert 2 * MIB <= row.figures.written_bytes < 3 * MIB and row.figures.written_files < 120
    assert 0 < row.figures.anonymous_bytes <= row.memory_bytes and row.figures.page_faults > 0
    assert 0 < row.figures.working_set_bytes < row.memory_bytes

    limits = "cd /sys/fs/cgroup; cat cpu.weight memory.max"
    assert pod.exec("app", limits).split() == ["40", str(32 * MIB)]
    pod.call("Update", "app", cpu_weight=300)
    assert pod.exec("app", limits).split() == ["300", str(32 * MIB)]
    exec_in_app(pod, shell("tail /dev/zero"))
    assert pod.call("Wait", "app").reason == "OOMKilled"


def test_a_pods_containers_are_confined_and_share_what_they_ask_for(image, api, sources):
    sources("""mkdir config memory etc; chmod 2777 memory; echo one >config/key; ln -s key config/link
               touch config/doomed; echo app:x:8:9::/: >etc/passwd; echo listed:x:10:app >etc/group""")
    # The send buffer is smaller than one message of a dial.
    pod = Pod(api, hostname="pod", sysctls=[{"name": "kernel.msgmax", "value": "4321"},
                                            {"name": "net.ipv4.tcp_wmem", "value": "4096 32768 32768"}])
    pod.start("plain", """head -c 2097152 /dev/zero >/written; touch $(seq 100); httpd -p [::1]:8081 -h /etc
                          nc -ll -p 8082 -e true & exec nc -ll -p 8080 -e cat""")
    start_app(pod)
    app = check_credentials(pod)
    check_mounts(pod, sources)
    check_what_a_pod_shares(pod, app)
    check_dialling(pod)
    check_limits(pod)
    check_a_target(pod, app)
