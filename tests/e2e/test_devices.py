"""Zones that are given PCI devices, which QEMU emulates behind an IOMMU."""

import hashlib
import json
import random
import tempfile
from pathlib import Path

import pytest

from support import oci
from support.holdings import assert_holdings, holdings, install_holdings
from support.node import BUILD, temporary_node, wait_for

soak = pytest.mark.soak

CARD, DISK, TWINS = "0000:01:00.0", "0000:02:00.0", ("0000:00:12.0", "0000:00:12.1")
HARDWARE = """-device intel-iommu,intremap=on,eim=on
    -device pcie-root-port,id=first,chassis=1,addr=0x10 -device pcie-root-port,id=second,chassis=2,addr=0x11
    -netdev hubport,id=card,hubid=0 -device e1000e,bus=first,netdev=card,romfile=
    -netdev hubport,id=root,hubid=0 -device virtio-net-pci,netdev=root,romfile=,addr=0x13
    -drive if=none,id=disk,format=raw,file={disk} -device nvme,bus=second,drive=disk,serial=disk
    -drive if=none,id=spare,driver=null-co,read-zeroes=on,size=4M
    -device virtio-blk-pci,drive=spare,addr=0x14
    -device nvme,serial=twin0,addr=0x12.0,multifunction=on -device nvme,serial=twin1,addr=0x12.1"""
OURS, DEBIANS = "hedge/kernel:drivers", "debian-kernel"
WITH_DRIVERS = ("--kernel", OURS, "--privileged")

# NVMe's configuration register, in the one device that the zone has.
FIND_REGISTER = """cd /sys/bus/pci/devices/*
    [ ! -e driver ] || basename $PWD >driver/unbind
    echo 1 >enable; register=$(($(head -c 18 resource) + 0x14))"""


@pytest.fixture(scope="module")
def machine(assert_no_faults):
    with tempfile.NamedTemporaryFile() as disk:
        disk.truncate(16 << 20)
        with temporary_node(HEDGE_QEMU_OPTIONS=" ".join(HARDWARE.format(disk=disk.name).split())) as made:
            made.disk = Path(disk.name)
            made.zonectl("image", "import", oci.debian_kernel_archive("--drivers=e1000e,nvme"), timeout=600)
            made.zonectl("image", "import", BUILD / "images/driver-kernel.tar")
            install_holdings(made)
            made.at_rest = holdings(made)
            yield made
            assert_no_faults(made)


@pytest.fixture
def equipped(machine):
    yield machine
    machine.remove_zones()
    assert_holdings(machine, machine.at_rest)


def devices(node):
    return {each["address"]: each for each in json.loads(node.zonectl("device", "ls", "-o", "json").stdout)}


def refusal(node, *options):
    return node.complaint("run", "--rm", *options, "busybox", "true")


def test_without_an_iommu_devices_are_listed_and_refused(node, zone):
    listing = node.zonectl("device", "ls")
    assert b"the root zone uses its disk /dev/vda" in listing.stdout and b"no IOMMU" in listing.stderr
    address = next(iter(devices(node)))
    assert "Xen has no IOMMU" in refusal(node, "--device", address)
    assert "is not a PCI address" in refusal(node, "--device", "00:20.0")
    assert "for a device file such as /dev/fuse use -v" in refusal(node, "--device", "/dev/fuse")
    assert "already runs cannot be given a device" in refusal(node, "--zone", zone(), "--device", address)


@soak
def test_what_a_zone_cannot_have_is_refused_with_the_reason(equipped):
    boot_disk = equipped.sh("basename $(realpath /sys/block/vda/device/..)").stdout.decode().strip()
    for address, reason in ((boot_disk, "the root zone uses its disk /dev/vda"),
                            ("00:13.0", "a virtio device may bypass the IOMMU"),
                            (TWINS[0], f"cannot separate {TWINS[0]} from {TWINS[1]}"),
                            ("00:10.0", "0000:00:10.0 is not among"),
                            ("00:1E.0", "0000:00:1e.0 is not among")):
        assert reason in refusal(equipped, *WITH_DRIVERS, "--device", address)
    assert "built-in kernel has no drivers" in refusal(equipped, "--device", CARD)
    assert "cannot be PVH" in refusal(equipped, *WITH_DRIVERS, "--device", CARD, "--mode", "pvh")
    assert "cannot sleep" in refusal(equipped, *WITH_DRIVERS, "--device", CARD, "--sleep-after", "1m")
    assert f"only with {TWINS[1]}".encode() in equipped.zonectl("device", "ls").stdout
    assert devices(equipped)[boot_disk]["driver"] == "virtio-pci"

    with equipped.configured("volumes: {allowed_paths: [/dev]}"):
        equipped.zonectl("run", "-d", "--name", "user", "-v", "/dev/vdb:/dev/data", "busybox", "sleep", "inf")
        for verb in "sleep", "wake":
            equipped.zonectl(verb, "user")
            assert "zone user has a disk of" in refusal(equipped, *WITH_DRIVERS, "--device", "00:14.0")


@soak
def test_a_card_in_another_namespace_is_in_use(equipped):
    equipped.sh("modprobe virtio_net; ip netns add other; ip link set eth0 netns other")
    obstacle = devices(equipped)["0000:00:13.0"]["obstacle"]
    equipped.sh("ip -n other link set eth0 netns 1; ip netns delete other")
    assert "in another network namespace" in obstacle


# The largest has memory on both sides of the addresses that the machine keeps for devices.
@soak
@pytest.mark.parametrize("kernel, memory", [(OURS, "64m"), (OURS, "2200m"), (DEBIANS, "256m")])
def test_a_zone_drives_a_network_card_and_a_disk(equipped, kernel, memory):
    content = random.Random(memory).randbytes(4 << 20)
    equipped.sh("modprobe virtio_net; ip address replace 192.0.2.1/24 dev eth0; ip link set eth0 up")
    assert "interface eth0 is up" in devices(equipped)["0000:00:13.0"]["obstacle"]
    equipped.zonectl("run", "-d", "--name", "driver", "--kernel", kernel, "--privileged", "--memory", memory,
                     "--device", CARD[5:], "--device", DISK,
                     "busybox", "sh", "-ec", """ip address add 192.0.2.2/24 dev eth0; ip link set eth0 up
                     nc -l -p 9 >/got; dd if=/got of=/dev/nvme0n1 bs=1M conv=fsync; sha256sum /got""")
    assert {(devices(equipped)[each]["driver"], devices(equipped)[each]["zone"])
            for each in (CARD, DISK)} == {("pciback", "driver")}
    assert f"zone driver has the device {DISK}" in refusal(equipped, *WITH_DRIVERS, "--device", DISK)
    assert f"since it has the device {CARD}" in equipped.complaint("sleep", "driver")
    equipped.sh("systemctl restart zoned")

    send = "bash -c 'cat >/dev/tcp/192.0.2.2/9'"
    wait_for(lambda: not equipped.sh(send, input=content, check=False).returncode, "the card's link")
    assert equipped.zonectl("wait", "driver").stdout == b"0\n"
    assert hashlib.sha256(content).hexdigest().encode() in equipped.zonectl("logs", "driver").stdout
    assert equipped.disk.read_bytes().startswith(content)
    equipped.sh("ip link set eth0 down")


@soak
def test_a_device_outlives_its_zones_crash_and_is_reset(equipped):
    equipped.zonectl("run", "-d", "--name", "first", *WITH_DRIVERS, "--device", DISK,
                     "busybox", "sleep", "infinity")
    # The first write stops the controller, which clears the register.
    mark = f"{FIND_REGISTER}; devmem $register 32 0; devmem $register 32 0x00460000; devmem $register"
    assert equipped.zonectl("exec", "first", "sh", "-ec", mark).stdout == b"0x00460000\n"
    equipped.zonectl("exec", "first", "sh", "-c", "echo c >/proc/sysrq-trigger", check=False)
    wait_for(lambda: equipped.inspect("first")["state"] == "stopped", "the crash to be noticed")
    assert (devices(equipped)[DISK]["driver"], devices(equipped)[DISK]["zone"]) == ("pciback", "")

    # Without its driver, which would write that register itself.
    equipped.zonectl("image", "import", oci.debian_kernel_archive("--drivers=e1000e"), timeout=600)
    look = f"{FIND_REGISTER}; devmem $register"
    seen = equipped.zonectl("run", "--rm", "--kernel", DEBIANS, "--privileged", "--device", DISK,
                            "busybox", "sh", "-ec", look)
    assert seen.stdout == b"0x00000000\n"
