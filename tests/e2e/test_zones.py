"""A zone's size, its disks, and the ways that starting one can go wrong."""

import contextlib
import json
import subprocess

import pytest


def refusal(node, *args):
    result = node.zonectl(*args, check=False)
    assert result.returncode == 125, result
    return result.stderr.decode()


def test_the_product_links_no_libxl(node):
    libraries = node.sh("ldd /usr/sbin/zoned").stdout.decode()
    assert "libxenguest" in libraries and "libxenlight" not in libraries


@pytest.mark.usefixtures("both_modes")
def test_a_128_mib_zone_writes_512_mib_to_its_root(node, repeat):
    # Still more than its memory goes through the page cache, which is many times slower once it is full.
    cached = repeat(quick=160, soak=512)
    script = (f"set -e; dd if=/dev/zero of=/big bs=1M count={512 - cached} oflag=direct; "
              f"dd if=/dev/zero bs=1M count={cached} >>/big; echo end >>/big; "
              "stat -c %s /big; tail -c 4 /big")
    result = node.zonectl("run", "--rm", "--memory", "128M", "busybox", "sh", "-c", script, timeout=600)
    assert result.stdout.split() == [b"536870916", b"end"]


@pytest.mark.soak
@pytest.mark.usefixtures("both_modes")
def test_zones_come_and_go_side_by_side(node):
    runs = [node.spawn("run", "--rm", "-m", "64M", "busybox", "echo", str(n), stdout=subprocess.PIPE)
            for n in range(5)]
    assert [run.communicate(timeout=300)[0] for run in runs] == [b"%d\n" % n for n in range(5)]
    assert [run.returncode for run in runs] == [0] * 5


@pytest.mark.usefixtures("both_modes")
def test_sizes_that_cannot_work_are_refused(node):
    assert "too little memory" in refusal(node, "run", "--memory", "16M", "busybox", "true")
    assert "not enough memory" in refusal(node, "run", "--memory", "1T", "busybox", "true")
    assert "not enough memory" in refusal(node, "run", "--memory", "3900M", "busybox", "true")
    assert "CPUs" in refusal(node, "run", "--cpus", "31", "busybox", "true")
    assert node.zonectl("ps", "-aq").stdout == b""


def test_each_mode_is_what_it_says(node):
    for asked, given in ("pv", "PV"), ("PVH", "PVH"), ("auto", "PVH"):
        said = node.zonectl("run", "--name", asked, "--mode", asked, "busybox",
                            "cat", "/sys/hypervisor/guest_type")
        assert said.stdout.decode().strip() == given and node.inspect(asked)["mode"] == given.lower()
    assert '"hvm" is not pv, pvh or auto' in refusal(node, "run", "--mode", "hvm", "busybox")


def test_a_missing_kernel_leaves_nothing_and_a_retry_works(node, assert_nothing_held):
    assert "no-such-kernel" in refusal(node, "run", "--name", "again", "--pull", "never",
                                       "--kernel", "no-such-kernel", "busybox", "true")
    assert "not a kernel image" in refusal(node, "run", "--name", "again", "--kernel", "busybox", "busybox")
    assert_nothing_held()
    node.zonectl("run", "--rm", "--name", "again", "busybox", "true")


def test_the_built_in_kernel_is_never_pulled(node):
    node.zonectl("image", "rm", "hedge/kernel:default")
    try:
        assert "import /usr/share/hedge/kernel.tar" in refusal(node, "run", "busybox", "true")
    finally:
        node.sh("zonectl image import /usr/share/hedge/kernel.tar")


@contextlib.contextmanager
def small_state_directory(node):
    node.sh("mkdir -p /mnt/small; mount -t tmpfs -o size=160M small /mnt/small")
    try:
        with node.configured("state_directory: /mnt/small/hedge\n", restart=True):
            yield
            node.remove_zones()
    finally:
        node.sh("umount /mnt/small")


def test_a_full_disk_is_named_and_can_be_recovered_from(node, zone):
    with small_state_directory(node):
        running = zone()
        node.sh("fallocate -l $(($(df -B1 --output=avail /mnt/small | tail -n 1) - 8000000)) /mnt/small/most")
        assert "No space left on device" in refusal(node, "run", "busybox", "true")
        node.sh("cat /dev/zero >/mnt/small/rest", check=False)
        assert "No space left on device" in refusal(node, "run", "busybox", "true")
        listed = json.loads(node.zonectl("ps", "-a", "-o", "json").stdout)
        assert [entry["name"] for entry in listed] == [running]
        node.zonectl("rm", "-f", running)
        assert node.sh("ls /mnt/small/hedge/zones").stdout == b""
        node.sh("rm /mnt/small/most /mnt/small/rest")
        node.zonectl("run", "--rm", "busybox", "true")


def test_a_misspelt_configuration_key_is_named_with_its_file_and_line(node):
    result = node.sh("cat >/tmp/bad.yaml; zoned --config /tmp/bad.yaml",
                     input=b"zones:\n  cpus: 1\n  memroy: 1G\n", check=False)
    assert result.returncode == 78
    assert all(word in result.stderr.decode() for word in ("/tmp/bad.yaml:3", "memroy", "memory"))


def test_only_root_reaches_the_api(node):
    result = node.sh("setpriv --reuid 65534 --regid 65534 --clear-groups zonectl ps", check=False)
    assert result.returncode == 1 and b"ermission denied" in result.stderr
