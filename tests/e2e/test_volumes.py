"""What of the node a zone is given, and on which terms: directories, files, devices and images."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.block_devices import raw_device, raw_mount
from support.node import wait_for
from support.pod_zone import MIB, SOURCES, Pod, mount, refusal
from support.zone_api import Refusal

SERVERS = "pgrep -x zone-share"
RESTART_ZONED = "systemctl kill --signal=KILL zoned; systemctl restart zoned"


def shared(source, destination, access="WRITE", kind="SHARED", **options):
    """`source` is absolute, or among the test's sources."""
    source = source if source.startswith("/") else f"{SOURCES}/{source}"
    return {"volume": {"kind": kind, "source": source, "access": access, **options},
            "destination": destination, "read_only": access != "WRITE"}


def cause(pod, *mounts):
    """Why a container with these mounts does not start."""
    try:
        return pod.outputs("", "true", mounts=mounts)[-1].exit.message
    except Refusal as refused:
        return refused.details()


def writable(pod, name, *directories):
    script = f"for d in {' '.join(directories)}; do touch $d/new 2>/dev/null && echo $d; done; true"
    return pod.exec(name, script).split()


@pytest.fixture
def filesystem(sources):
    """The path of a loop device of 16 MiB, whose ext4 is mounted at `claim`."""
    device = sources("""
        truncate -s 16M claim.img; mke2fs -q -t ext4 -O ^resize_inode,meta_bg claim.img; mkdir claim
        mount -o loop claim.img claim; findmnt -n -o SOURCE claim""").strip()
    yield device
    sources("fsfreeze -u claim || true; umount claim || true")


def test_zonectl_shares_directories_and_files(node, sources):
    sources("mkdir data; echo from the node >data/in; echo one >setting; ln -s data link")
    ran = node.zonectl(
        "run", "--rm", "--privileged", "-v", f"{SOURCES}/link:/data", "-v", f"{SOURCES}/new/below:/new",
        "--volume", f"{SOURCES}/setting:/etc/setting:ro", "-v", "/dev/full:/full", "busybox", "sh", "-ec", """
        cat /data/in /etc/setting; echo from the zone >/data/out; echo made >/new/file
        stat -c %t:%T /full; true </full
        mount -o remount,rw,bind /etc/setting; grep /etc/setting /proc/mounts | cut -d' ' -f4 | cut -c1-2
        (echo two >/etc/setting) 2>&1 | sed 's/.*: //'""")
    assert ran.stdout.decode().splitlines() == ["from the node", "one", "1:7", "rw", "Read-only file system"]
    assert sources("cat data/out new/below/file setting") == "from the zone\nmade\none\n"


def test_what_would_give_away_the_node_is_refused(node, api, sources):
    sources("mkdir data jail jail/etc; ln -s /etc/systemd link; mknod disk b 7 0; mount --bind /etc jail/etc")
    try:
        pod = Pod(api)
        for source, why in {
            "/": "it holds /etc, which would give away the node (see volumes.allowed_paths)",
            "link": "it leads to /etc/systemd, a part of /etc",
            "jail": f"its mount {SOURCES}/jail/etc: it leads to /etc",
            "/var/lib/hedge/images": "a part of /var/lib/hedge",
            "/etc/not-there-yet": "it leads to /etc/not-there-yet",
            "/run/hedge/zoned.sock": "it is a socket of the node's kernel",
            "/dev/vda": "a part of /dev",
            "disk": "is a block device outside /dev",
            "/dev/kmsg": "/dev/kmsg is a character device of the node's kernel",
        }.items():
            assert why in cause(pod, shared(source, "/v", create_missing=True))
        assert "No such file or directory" in cause(pod, shared("missing", "/v"))
        assert sources("ls -d /etc/not-there-yet missing 2>/dev/null || true") == ""

        with node.configured("volumes:\n  allowed_paths: [/etc/systemd/, /dev/vda]\n"
                             f"  readable_paths: /usr/share\n  only_paths: {SOURCES}/data\n"):
            api.reconnect()
            mounts = [shared("link", "/a"), shared("/usr/share/doc", "/b", "READ"), shared("data", "/c")]
            assert pod.run("allowed", "ls -d /a/system /b/systemd", mounts=mounts).split() == [
                "/a/system", "/b/systemd"]
            assert "allows it only read-only" in cause(pod, shared("/usr/share/doc", "/v"))
            assert "is not among volumes.only_paths" in cause(pod, shared("/srv", "/v"))
            assert "the node itself uses /dev/vda" in cause(pod, shared("/dev/vda", "/v"))
    finally:
        sources("umount jail/etc")


def test_read_only_and_propagation_are_as_under_runc(api, sources):
    sources("mkdir -p tree/early tree/late plain; mount -t tmpfs early tree/early; touch tree/early/old")
    try:
        pod = Pod(api)
        pod.start("reader", mounts=[shared("tree", "/all", "READ"), shared("tree", "/top", "READ_TOP"),
                                    shared("tree", "/slave", follows_mounts=True),
                                    shared("plain", "/plain", "READ_TOP")])
        places = ("/all", "/all/early", "/top", "/top/early", "/slave", "/plain")
        assert writable(pod, "reader", *places) == ["/top/early", "/slave"]

        sources("mount -t tmpfs late tree/late; touch tree/late/young")
        pod.wait_until("reader", "test -e /slave/late/young")
        assert pod.exec("reader", "ls /all/early/old /all/late /top/late").split() == [
            "/all/early/old", "/all/late:", "/top/late:"]
        sources("umount tree/late")
        pod.wait_until("reader", "! test -e /slave/late/young")

        # A later writer gets the reader's filesystem, and not a second view of it.
        pod.start("writer", mounts=[shared("plain", "/plain")])
        assert (writable(pod, "writer", "/plain"), writable(pod, "reader", "/plain")) == (["/plain"], [])
        assert len({pod.exec(name, "stat -c %d:%i /plain/new") for name in ("reader", "writer")}) == 1

        # Each server sees its volume and nothing else, and goes with the last container that uses it.
        seen = sources(f"for p in $({SERVERS}); do ls /proc/$p/root; cut -d' ' -f5 /proc/$p/mountinfo; done")
        assert set(seen.split()) == {"v", "/", "/v", "/v/early"}
        pod.call("Stop", "reader", grace_ms=1)
        wait_for(lambda: len(sources(SERVERS).split()) == 1, "the reader's servers to end")
    finally:
        sources("umount tree/early; umount tree/late || true")


def test_a_volume_grows_hangs_alone_and_keeps_what_was_synced(node, api, sources, filesystem):
    sources("mkdir other")
    with ThreadPoolExecutor() as pool:
        pod, neighbour = pool.map(lambda _: Pod(api), range(2))
        pod.start("main", mounts=[shared("claim", "/claim")])

        def size():
            return int(pod.exec("main", "echo $(($(stat -f -c '%b * %S' /claim)))"))
        assert size() < 16 * MIB
        sources(f"truncate -s 64M claim.img; losetup -c {filesystem}; resize2fs {filesystem}")
        assert size() > 48 * MIB

        # Neither zoned nor the warden is on a file's way.
        pod.exec("main", "(exec 3>/claim/open; until test -e /go; do sleep 0.2; done; echo kept >&3)"
                         " >&- 2>&- &")
        node.sh(f"pkill -KILL -x zone-warden; {RESTART_ZONED}")
        api.reconnect()
        pod.wait_until("main", "touch /go; grep -q kept /claim/open")

        sources("fsfreeze -f claim")
        stalled = pool.submit(pod.exec, "main", "echo row | dd of=/claim/table conv=fsync")
        wait_for(lambda: "D" in sources("ps -o stat= -C zone-share"), "the write to hang")
        assert neighbour.run("main", "echo fine | tee /v/f", mounts=[shared("other", "/v")]) == "fine\n"
        assert pod.exec("main", "echo alive") == "alive\n" and not stalled.done()
        sources("fsfreeze -u claim")
        stalled.result()

    # The copy has only what reached the device.
    domain = api.call("Get", target=pod.id).domain
    sources(f"xl destroy {domain}; cp claim.img copy.img; e2fsck -p copy.img || test $? = 1")
    assert sources("debugfs -R 'cat /table' copy.img") == "row\n"
    pod.call("Wait", "main")
    assert sources("umount claim; losetup -j claim.img") == ""

    neighbour.start("second", mounts=[shared("other", "/other")])
    sources(f"kill -KILL $({SERVERS})")
    assert f"the file server of its volume {SOURCES}/other ended" in neighbour.call("Wait", "second").message


def test_block_devices_images_and_what_a_zone_takes_of_the_disk(node, api, sources):
    pod = Pod(api)
    image = {"volume": {"kind": "IMAGE", "source": "busybox"}, "destination": "/image", "read_only": True}
    with raw_device(sources) as device:
        pod.start("main", mounts=[raw_mount("/dev/data"), raw_mount("/dev/view", "READ"), image,
                                  {**image, "destination": "/bin2", "sub_path": "bin"}])
        assert pod.exec("main", """
            head -n 1 /dev/data; echo from the zone | dd of=/dev/data conv=fsync
            blockdev --getsize64 /dev/data
            blockdev --getro /dev/view; echo x 2>/dev/null | dd of=/dev/view conv=fsync || echo refused
            """).splitlines() == ["from the node", str(4 * MIB), "1", "refused"]
        assert sources("head -n 1 raw.img") == "from the zone\n"
        sources(f"truncate -s 8M raw.img; losetup -c {device}")
        pod.wait_until("main", f"head -c 1 /dev/data; test $(blockdev --getsize64 /dev/data) = {8 * MIB}")
        assert "a part of /dev" in cause(pod, shared("own/raw", "/dev/data2", "READ_TOP", "DEVICE"))
        assert "it is not a device" in cause(pod, shared("own", "/dev/data", kind="DEVICE"))

    assert pod.exec("main", "/image/bin/busybox echo one; /bin2/busybox echo two").split() == ["one", "two"]
    assert writable(pod, "main", "/image", "/bin2") == []
    assert "only be mounted read-only" in refusal(pod.start, "bad", mounts=[{**image, "read_only": False}])
    absent = {**image, "volume": {"kind": "IMAGE", "source": "absent"}}
    assert "absent" in refusal(pod.start, "bad", mounts=[absent])
    assert "disagree" in refusal(pod.start, "bad", mounts=[mount("SHARED", "own", "/v", read_only=True)])

    def taken():
        return api.call("Usage").zones[0].disks[0].bytes
    pod.exec("main", "dd if=/dev/zero of=/large bs=1M count=8; sync")
    wait_for(lambda: taken() >= 8 * MIB, "the node to count the file")
    pod.exec("main", "rm /large")
    wait_for(lambda: taken() < 2 * MIB, "its space to come back")
