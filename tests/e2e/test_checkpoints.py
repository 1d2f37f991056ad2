"""Checkpoints, and the zones that are restored from them. tests/unit/checkpoint-archive.c has more damage."""

import time

import pytest

from support import oci
from support.block_devices import raw_device, raw_mount
from support.counting import COUNTER, assert_counts_on, fetch
from support.node import temporary_node, wait_for
from support.pod_zone import Pod, mount


@pytest.mark.usefixtures("both_modes")
def test_a_zone_goes_on_and_so_do_its_copies(node, zone, tmp_path):
    file = tmp_path / "file"
    original = zone("--network", "default", command=COUNTER)
    node.zonectl("checkpoint", original, file)
    assert file.stat().st_mode & 0o777 == 0o600 and file.stat().st_size < 32 << 20
    assert "exists already" in node.complaint("checkpoint", original, file)
    assert f"the name {original} is already in use" in node.complaint("restore", file)

    node.zonectl("restore", "--name", "first", file)
    node.zonectl("restore", "--name", "second", "-", input=file.read_bytes())
    addresses = set()
    for name in original, "first", "second":
        address, = node.inspect(name)["addresses"]
        addresses.add(address)
        assert fetch(node, address).startswith(b"1\n")
        assert_counts_on(node, name)
        assert node.zonectl("exec", name, "sh", "-c", "ip -o -4 address | grep -c eth0").stdout == b"1\n"
        assert node.zonectl("exec", name, "hostname", "-i").stdout.split() == [address.encode()]
    assert len(addresses) == 3
    node.remove_zones()
    node.sh("ip link del hedge0")


@pytest.mark.usefixtures("both_modes")
def test_copies_find_the_clock_right_and_draw_different_numbers(node, zone, tmp_path):
    script = "while :; do read -r id </proc/sys/kernel/random/uuid; echo $id $(date +%s); sleep 0.05; done"
    name = zone(command=("sh", "-c", script))
    node.zonectl("checkpoint", "--stop", name, tmp_path / "file")
    assert node.inspect(name)["reason"] == "it was checkpointed"
    known = len(node.zonectl("logs", name).stdout.splitlines())
    draws = []
    for copy in "first", "second":
        time.sleep(2)
        began = int(node.sh("date +%s").stdout)
        node.zonectl("restore", "--name", copy, tmp_path / "file")
        lines = wait_for(lambda: node.zonectl("logs", copy).stdout.split(b"\n")[known:-1][10:], "more draws")
        assert began <= int(lines[0].split()[1]) <= int(node.sh("date +%s").stdout)
        draws.append({line.split()[0] for line in node.zonectl("logs", copy).stdout.splitlines()[known + 3:]})
    assert not draws[0] & draws[1]


def test_a_pod_is_restored_with_every_kind_of_volume(node, api, sources, tmp_path, mode):
    sources("mkdir config disk memory; echo old >config/key; echo copied >file")
    pod = Pod(api, name="pod", mode=mode)
    image = {"volume": {"kind": "IMAGE", "source": "busybox"}, "destination": "/image", "read_only": True}
    pod.start("main", mounts=[mount("MIRROR", "config", "/config"), mount("COPY", "file", "/copy"), image,
                              mount("DISK", "disk", "/disk"), mount("MEMORY", "memory", "/memory")])
    assert pod.run("done", "echo gone") == "gone\n"
    pod.exec("main", "echo kept >/memory/file; echo flushed >/disk/file; sync")
    node.zonectl("checkpoint", "pod", tmp_path / "file")
    pod.exec("main", "echo later >/disk/file; sync")

    pod.id = node.zonectl("restore", "--name", "copy", tmp_path / "file").stdout.decode().strip()
    sources("echo new >config/key")
    pod.wait_until("main", "grep -q new /config/key")
    assert pod.exec("main", "cat /copy /memory/file; ls /image/bin/sh").split() == [
        "copied", "kept", "/image/bin/sh"]
    assert pod.run("joined", "dd if=/d/file iflag=direct bs=4k 2>&-",
                   mounts=[{"volume": pod.call("Get", "main").containers[0].mounts[3].volume,
                            "destination": "/d"}]) == "flushed\n"
    assert node.zonectl("logs", "copy/done").stdout == b"gone\n"
    disk = pod.call("Get", "main").containers[0].mounts[3].volume.source
    node.zonectl("stop", "-t", "0", "copy")
    node.sh(f"test -s {disk}/hedge-volume.ext4")


def test_a_copy_keeps_a_hosts_file_that_was_changed(node, zone, tmp_path):
    name = zone("--network", "default")
    hosts = node.zonectl("exec", name, "sh", "-c", "echo 192.0.2.1 own >>/etc/hosts; cat /etc/hosts").stdout
    node.zonectl("checkpoint", name, tmp_path / "file")
    node.zonectl("restore", "--name", "copy", tmp_path / "file")
    assert node.zonectl("exec", "copy", "cat", "/etc/hosts").stdout == hosts
    node.remove_zones()
    node.sh("ip link del hedge0")


@pytest.mark.parametrize("mode", ["pv", pytest.param("pvh", marks=pytest.mark.soak)])
def test_a_block_device_is_taken_up_again_only_if_it_is_the_same(node, api, sources, tmp_path, mode):
    file = tmp_path / "file"
    pod = Pod(api, name="pod", mode=mode)

    def write_and_read(word):
        pod.exec("main", f"echo {word} | dd of=/dev/data conv=fsync")
        assert sources("head -n 1 raw.img") == f"{word}\n"

    with raw_device(sources) as device:
        # The zone keeps this container's disk, ahead of the next one.
        pod.run("done", "head -c 1 /dev/view", mounts=[raw_mount("/dev/view", "READ")])
        node.zonectl("rm", "pod/done")
        pod.start("main", mounts=[raw_mount("/dev/data")])
        node.zonectl("sleep", "pod")
        assert len(node.inspect("pod")["sleep"]["block_devices"]["items"]) == 2
        write_and_read("woken")

        node.zonectl("sleep", "pod")
        sources("cp raw.img other.img; mv own/raw own/real; ln -s $(losetup -f --show other.img) own/raw")
        said = node.complaint("wake", "pod")
        sources("losetup -d $(readlink own/raw); mv own/real own/raw")
        assert "own/raw is no longer the block device that the zone was given" in said
        sources(f"echo other | dd of={device} conv=fsync")
        assert "own/raw does not hold what the zone left on it" in node.complaint("wake", "pod")
        sources(f"echo woken | dd of={device} conv=fsync")
        node.zonectl("checkpoint", "pod", file)
        assert "own/raw, which zone pod has" in node.complaint("restore", "--name", "copy", file)
        node.zonectl("rm", "-f", "pod")

        sources(f"echo other | dd of={device} conv=fsync")
        assert "own/raw does not hold what the zone left on it" in node.complaint("restore", file)
        sources(f"truncate -s 2M raw.img; losetup -c {device}")
        assert "own/raw is smaller than the zone knows it" in node.complaint("restore", file)
        sources(f"truncate -s 8M raw.img; losetup -c {device}; echo woken | dd of={device} conv=fsync")
        pod.id = node.zonectl("restore", file).stdout.decode().strip()
        write_and_read("restored")
        node.zonectl("rm", "-f", "pod")


def test_a_restored_zone_publishes_its_ports_again(node, zone, tmp_path):
    node.zonectl("checkpoint", "--stop", zone("--network", "default", "-p", "8080:80"), tmp_path / "file")
    node.zonectl("restore", "--name", "first", tmp_path / "file")
    said = node.complaint("restore", "--name", "second", tmp_path / "file")
    assert "already published by zone first" in said
    node.remove_zones()
    node.sh("ip link del hedge0")


def test_what_cannot_be_restored_is_refused_before_anything_is_made(node, zone, tmp_path):
    archive = oci.archive(oci.Image(oci.busybox_layer(), oci.tar(oci.file("own", b"1"))), "own:1")
    node.zonectl("image", "import", "-", input=archive)
    node.zonectl("checkpoint", "--stop", zone(image="own:1"), tmp_path / "file")
    node.remove_zones()
    node.zonectl("image", "rm", "own:1")
    since = node.sh("date +%s.%N").stdout.decode().strip()
    whole = (tmp_path / "file").read_bytes()
    middle = len(whole) // 2
    for data, cause in ((whole, "it needs the image own:1"), (whole[:-1], "is cut off"), (b"", "is cut off"),
                        (whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1:], "is damaged"),
                        (archive, "is not a checkpoint")):
        assert cause in node.zonectl("restore", "-", input=data, check=False).stderr.decode()
    assert node.zonectl("events", "--no-follow", "--since", since).stdout == b""

    node.zonectl("image", "import", "-", input=archive)
    node.zonectl("restore", tmp_path / "file")
    assert node.zonectl("exec", "zone1", "cat", "/own").stdout == b"1"
    node.remove_zones()
    node.zonectl("image", "rm", "own:1")


@pytest.mark.parametrize("mode, change, cause", [
    ("pv", "avx2=off", "lacks features that the zone had: AVX2"),
    pytest.param("pvh", "avx2=off", "lacks features that the zone had: AVX2", marks=pytest.mark.soak),
    pytest.param("pv", "vendor=GenuineIntel", "this node's is from GenuineIntel", marks=pytest.mark.soak)])
def test_a_zone_goes_only_to_a_cpu_with_all_that_its_first_had(node, zone, tmp_path, mode, change, cause):
    node.zonectl("checkpoint", "--stop", zone("--mode", mode), tmp_path / "ours")
    with temporary_node(HEDGE_QEMU_OPTIONS=f"-global max-x86_64-cpu.{change}") as other:
        since = other.sh("date +%s.%N").stdout.decode().strip()
        assert cause in other.complaint("restore", tmp_path / "ours")
        assert other.zonectl("events", "--no-follow", "--since", since).stdout == b""
        assert other.sh("ls /var/lib/hedge/zones").stdout == b""
        if "vendor" in change:
            return
        other.zonectl("run", "-d", "--name", "counter", "--mode", mode, "busybox", *COUNTER)
        for source, target in (other, node), (node, other):
            file = tmp_path / str(source.registry_port)
            source.zonectl("checkpoint", "--stop", "counter", file)
            source.remove_zones()
            target.zonectl("restore", file)
            assert_counts_on(target, "counter")
