"""What the zone API offers to pods: zones that stay open, volumes, and output that waits for its reader."""

import hashlib
import random
import uuid

from support.node import wait_for
from support.pod_zone import MIB, Pod, mount, refusal
from support.zone_api import pieces

# As kubelet writes a configMap: publish VERSION KEY=VALUE...
PUBLISH = r"""
publish() {
    cd config; old=$(readlink ..data || true); new=..$1; shift; mkdir $new
    for pair; do printf %s "${pair#*=}" >"$new/${pair%%=*}"; done
    ln -s $new ..data_tmp; mv -T ..data_tmp ..data
    for name in *; do [ -e "$name" ] || rm -f "$name"; done
    for pair; do [ -L "${pair%%=*}" ] || ln -s "..data/${pair%%=*}" "${pair%%=*}"; done
    [ -z "$old" ] || rm -r "$old"; cd ..
}
"""


def inotify_watches(node):
    descriptors = node.sh("cat /proc/$(systemctl show -P MainPID zoned)/fdinfo/* 2>&- || true")
    return descriptors.stdout.count(b"inotify")


def test_a_create_that_fails_says_why_and_leaves_nothing(api):
    assert "not a UUID" in refusal(api.call, "Create", id="7")
    assert "hostname" in refusal(api.call, "Create", hostname="two words")
    assert "not the name of a sysctl" in refusal(api.call, "Create", sysctls=[{"name": "net/../../x"}])
    assert api.call("Create", kernel="example.org/kernel:1").missing_image == "example.org/kernel:1"
    assert "net.no_such" in refusal(api.call, "Create", sysctls=[{"name": "net.no_such", "value": "1"}])
    assert not api.call("List").zones


def test_a_zone_stays_open_for_the_containers_that_come_and_go(api):
    wanted = str(uuid.uuid4())
    pod = Pod(api, id=wanted, owner="a test", hostname="host.example",
              sysctls=[{"name": "net.ipv4.ip_unprivileged_port_start", "value": "80"}])
    assert (pod.id, pod.info.owner, pod.info.state) == (wanted, "a test", pod.info.RUNNING)
    assert "already in use" in refusal(api.call, "Create", id=wanted)

    script = "hostname; cat /proc/sys/net/ipv4/ip_unprivileged_port_start; grep CapEff /proc/self/status"
    outputs = pod.outputs("first", script, confinement={"capabilities": 0x400})
    assert pod.text_of(outputs).split() == ["host.example", "80", "CapEff:", "0000000000000400"]
    first = pod.call("Get", "first").containers[0]
    assert (outputs[0].time, outputs[-1].time) == (first.started_at, first.exited_at)
    assert "is running" in refusal(api.call, "Remove", target=pod.id)

    pod.start("server", """trap 'echo new; exit 3' USR1; head -c 1000000 /dev/zero >/written
              nc -ll -p 8080 -e sha256sum & echo old; wait""", stop_signal=10, memory_bytes=32 * MIB)
    pod.wait_until("server", "netstat -ltn | grep -q :8080")
    data = random.Random(1).randbytes(300000)
    chunks = [{"data": data[at:at + 60000]} for at in range(0, len(data), 60000)]
    answers = list(api.stream("Dial", [{"dial": {"zone": pod.id, "port": 8080}}, *chunks, {"data_end": {}}]))
    assert answers[0].HasField("started") and answers[-1].HasField("output_end")
    assert b"".join(answer.output for answer in answers)[:64].decode() == hashlib.sha256(data).hexdigest()
    assert "refused" in refusal(list, api.stream("Dial", [{"dial": {"zone": pod.id, "port": 8081}}]))

    pod.call("Update", "server", memory_bytes=48 * MIB, cpu_millis=900)
    assert pod.exec("server", "cd /sys/fs/cgroup; cat memory.max cpu.max") == f"{48 * MIB}\n90000 100000\n"
    assert pod.call("Get", "server").containers[0].memory_limit == 48 * MIB
    assert "to 128 MiB" in refusal(pod.call, "Update", "server", memory_bytes=129 * MIB)

    def usage():
        zone = api.call("Usage").zones[0]
        return any(row.figures.written_bytes >= 1000000 for row in zone.reported_containers) and zone
    used = wait_for(usage, "the server's figures")
    assert used.reported_at > first.exited_at and used.reported_containers[0].figures.working_set_bytes > 0

    late = pod.attach("server", only_new_output=True)
    assert next(late).HasField("started")
    pod.call("Stop", "server", grace_ms=60000)
    outputs = list(pieces(late))
    assert (b"".join(output.output for output in outputs), outputs[-1].exit.code) == (b"new\n", 3)

    api.call("Stop", target=pod.id)
    assert api.call("Get", target=pod.id).state == pod.info.STOPPED
    assert "not running" in refusal(pod.start, "too-late")


def check_that_mirrors_follow_their_sources(pod, sources):
    sources(PUBLISH + "publish 2 kept=two added=new")
    pod.wait_until("app", "[ ! -e /config/..1 ]")
    assert pod.exec("app", "cat /config/kept /config/added; ls /config") == "twonewadded\nkept\n"
    sources("echo edited >hosts")
    pod.wait_until("app", "grep -q edited /etc/hosts")
    sources("echo replaced >hosts.new; mv hosts.new hosts")
    pod.wait_until("app", "grep -q replaced /etc/hosts")


def check_that_a_copy_is_read_back_and_made_anew(pod, sources):
    message = [mount("COPY", "message", "/dev/termination-log")]
    assert pod.run("writer", "cd /dev; cat termination-log; echo bye >termination-log", mounts=message) == "1"
    assert pod.call("ReadFile", "writer", destination="/dev/termination-log", last_bytes=3).data == b"ye\n"
    assert "no COPY" in refusal(pod.call, "ReadFile", "app", destination="/etc/hosts")
    assert sources("cat message; printf 2 >message") == "1"
    assert pod.run("reader", "cat /dev/termination-log", mounts=message) == "2"


def check_that_a_disk_gives_space_back(pod, sources):
    def used():
        return int(sources("du -m disk").split()[0])
    pod.exec("app", "dd if=/dev/zero of=/disk/large bs=1M count=12 conv=fsync")
    assert used() >= 12
    pod.exec("app", "rm /disk/large; sync")
    wait_for(lambda: used() <= 6, "the disk's file to shrink")


def check_that_bad_mounts_are_refused(pod):
    for bad, cause in [(mount("MIRROR", "missing", "/v"), "missing at /v: No such file"),
                       (mount("COPY", "with-pipe", "/v"), "pipe is a socket, pipe or device"),
                       (mount("COPY", "huge", "/v"), "limit of 16 MiB"),
                       (mount("DISK", "hosts", "/v"), "not a directory"),
                       (mount("DISK", "planted", "/v"), "hedge-volume.ext4"),
                       (mount("MIRROR", "hosts", "/v", sub_path="a"), "no sub-path"),
                       (mount("MIRROR", "config", "/v", sub_path="../a"), "not a path within"),
                       (mount("MIRROR", "config", "/"), "root filesystem")]:
        assert cause in refusal(pod.start, "bad", mounts=[bad])
    # Nor does a refusal spoil the container's other volumes.
    spare = mount("DISK", "spare", "/spare")
    assert "missing" in refusal(pod.start, "bad", mounts=[spare, mount("COPY", "missing", "/v")])
    pod.run("good", "touch /spare/f", mounts=[spare])


def test_volumes_reach_containers_follow_changes_and_go_without_trace(node, api, sources):
    large = random.Random(2).randbytes(1500000)
    sources(PUBLISH + """mkdir config tree disk spare memory with-pipe planted
            publish 1 kept=one removed=gone
            cat >tree/large; chown 5:6 tree/large; chmod 640 tree/large; ln -s /etc/hostname tree/link
            echo first >hosts; printf 1 >message; chown 0:123 disk; chmod 2777 disk; chmod 1770 memory
            mkfifo with-pipe/pipe; truncate -s 17M huge; ln -s ../huge planted/hedge-volume.ext4""",
            input=large)
    watches = inotify_watches(node)
    pod = Pod(api)
    disk, memory = mount("DISK", "disk", "/disk"), mount("MEMORY", "memory", "/memory", 8 * MIB)
    pod.run("init", "mkdir /disk/s; echo hi >/disk/s/f; echo there >/memory/f", mounts=[disk, memory])
    pod.call("Remove", "init")
    pod.start("app", mounts=[
        disk, memory, mount("DISK", "disk", "/part", sub_path="s"), mount("MIRROR", "hosts", "/etc/hosts"),
        mount("MIRROR", "config", "/config", read_only=True), mount("COPY", "tree", "/tree")])
    assert pod.exec("app", """cat /part/f /memory/f /etc/hosts /config/removed; echo; readlink /tree/link
        stat -c %u:%g:%a /tree/large /disk /memory; ls /disk; stat -f -c %b /memory
        touch /config/x 2>&- || echo read-only; sha256sum </tree/large""").split() == [
        "hi", "there", "first", "gone", "/etc/hostname", "5:6:640", "0:123:2777", "0:0:1770", "s", "2048",
        "read-only", hashlib.sha256(large).hexdigest(), "-"]

    check_that_mirrors_follow_their_sources(pod, sources)
    check_that_a_copy_is_read_back_and_made_anew(pod, sources)
    check_that_a_disk_gives_space_back(pod, sources)
    check_that_bad_mounts_are_refused(pod)

    # A restart of zoned brings what changed meanwhile, and spares what did not.
    pod.exec("app", "echo own >/etc/hosts")
    sources(PUBLISH + "systemctl stop zoned; publish 3 kept=three; systemctl start zoned")
    api.reconnect()
    pod.wait_until("app", "grep -q three /config/kept")
    sources("printf four >config/..3/kept")
    pod.wait_until("app", "grep -q four /config/kept")
    assert pod.exec("app", "cat /etc/hosts") == "own\n"
    assert pod.call("ReadFile", "reader", destination="/dev/termination-log", last_bytes=9).data == b"2"

    successor = Pod(api)
    assert "in use" in refusal(successor.start, "early", mounts=[disk])
    pod.exec("app", "echo last >>/disk/s/f")
    pod.call("Remove", "app", force=True)
    wait_for(lambda: inotify_watches(node) == watches, "the mirrors to go with their container")
    api.call("Stop", target=pod.id)
    assert successor.run("heir", "cat /disk/s/f", mounts=[disk]) == "hi\nlast\n"


def test_a_dead_zone_ends_its_containers_while_its_network_cannot_be_released(node, api):
    pod = Pod(api, network={"dns": {"servers": ["127.0.0.1"]}})
    pod.start("app")
    try:
        node.sh(f"systemctl stop zone-net; xl destroy {pod.info.domain}")
        assert pod.call("Wait", "app").reason == "ZoneStopped"
        pod.call("Remove", "app")
        zone = api.call("Get", target=pod.id)
        assert zone.state == zone.STOPPED and zone.addresses
    finally:
        node.sh("systemctl start zone-net")
    api.call("Stop", target=pod.id)
    assert not api.call("Get", target=pod.id).addresses
    node.sh("ip link del hedge0 2>&- || true")


def test_unread_output_waits_through_restarts_and_for_a_reader_that_comes_back(node, api):
    size = 14000000
    with node.configured("zones:\n  log_size: 8M\n"):
        pod = Pod(api)
        pod.start("flood", f"dd if=/dev/zero bs=50000 count={size // 50000} 2>&-", keep_unread_output=True)
        logs = f"/var/lib/hedge/zones/{pod.id}/logs"
        wait_for(lambda: int(node.sh(f"du -sb {logs}", check=False).stdout.split()[0]) > 7.5 * MIB,
                 "the log to fill")
        node.sh(f"systemctl stop zoned; echo 1 >/sys/fs/cgroup/hedge/{pod.id}/cgroup.kill; "
                "systemctl start zoned")
        api.reconnect()
        assert pod.exec("flood", "echo waiting") == "waiting\n"

        count = position = 0
        for stop_after in (3000000, 7000000, size):
            reader = pod.attach("flood", after_position=position)
            for piece in pieces(reader):
                count, position = count + len(piece.output), piece.position
                if stop_after < count:
                    break
            reader.cancel()
        assert (count, piece.exit.reason) == (size, "Completed")
