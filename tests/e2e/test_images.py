"""Images as zones see them. tests/images covers the store and the helper more widely, without Xen."""
import ast
import contextlib
import inspect
import os
import subprocess
import time

import pytest

from support import oci
from support.node import wait_for
from support.oci import Image, directory, file, hardlink, symlink, tar
from support.pod_zone import SOURCES
from support.registry import Registry
from support.resources import node_status

STORE = "/var/lib/hedge/images"
# What a container's runtime mounts or writes.
NOT_FROM_THE_IMAGE = ("dev", "proc", "sys", "etc/hostname", "etc/hosts", "etc/resolv.conf", "etc/mtab")


def image_ids(node):
    return set(node.zonectl("image", "ls", "-q", "--no-trunc").stdout.decode().split())


def store_state(node):
    files = node.sh(f"cd {STORE}; find blobs unpacked staging | sort; pgrep -x zone-image || true").stdout
    return image_ids(node), files


@pytest.fixture(autouse=True)
def no_images_left(node):
    before = image_ids(node)
    yield
    if added := image_ids(node) - before:
        node.remove_zones()
        node.zonectl("image", "rm", *added)


@pytest.fixture(scope="module")
def registry(node, tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry"), node.registry_port) as running:
        yield running


@contextlib.contextmanager
def trusting(node, registry):
    place = f"/etc/hedge/certs.d/{registry.host}"
    node.sh(f"mkdir -p {place}; cat >{place}/ca.crt", input=registry.certificate.read_bytes())
    try:
        yield
    finally:
        node.sh(f"rm -r {place}")


def load(node, image, name="test:latest"):
    node.zonectl("image", "import", "-", input=oci.archive(image, name))
    return name


def complaint(node, *args, **options):
    """Of a command that must fail and leave the store as it was."""
    before = store_state(node)
    result = node.zonectl(*args, check=False, **options)
    assert result.returncode != 0
    assert store_state(node) == before
    return result.stderr.decode()


def shell(node, zone, script, *options):
    return node.zonectl("exec", *options, zone, "sh", "-ec", script).stdout.decode().split()


def tangled_layers():
    numbered = [tar(file(f"numbers/{number}")) for number in range(127)]
    lower = tar(file("a/x"), file("b/y"), file("c/y"), file("first", b"linked\n"), directory("run"),
                symlink("var/run", "../run"), symlink("var/lock", "../run"),
                directory("opaque", xattrs={"trusted.overlay.opaque": b"y"}), file("opaque/kept"))
    upper = tar(file("a/.wh.x"), file("b/z"), file("b/.wh..wh..opq"), file("c/.wh..wh..opq"), file("c/z"),
                hardlink("second", "first"), file("var/run/app/x", b"through\n"), directory("var/lock"),
                file("var/lock/app/x", b"over\n"))
    return lower, upper, tar(file(".wh.first")), *numbered, numbered[0]


def check_the_tangled_layers(node, name):
    assert shell(node, name, "find /a /b /c /opaque -mindepth 1") == ["/b/z", "/c/z", "/opaque/kept"]
    assert shell(node, name, "test ! -e /first; cat /second /var/run/app/x /var/lock/app/x") == [
        "linked", "through", "over"]
    assert shell(node, name, "ls /numbers | wc -l") == ["127"]


def layer_of_accounts():
    with open("/bin/busybox", "rb") as program:
        capable = file("capable/httpd", program.read(), 0o755, uid=7,
                       xattrs={"security.capability": oci.BIND_SERVICE_CAPABILITY})
    return tar(file("etc/passwd", b"root:x:0:0::/:/bin/sh\napp:x:1234:2345::/:/bin/sh\n"),
               file("etc/group", b"root:x:0:\napp:x:2345:\nextra:x:3456:app\n"),
               capable, hardlink("capable/grep", "capable/httpd"))


def check_users_and_file_capabilities(node, name):
    for options in ([], ["-u", "1234"]):
        assert shell(node, name, "id -u; id -G", *options) == ["1234", "2345", "3456"]
    script = "grep CapEff /proc/self/status; /capable/grep CapEff /proc/self/status; /capable/httpd -p 80"
    assert [int(value, 16) for value in shell(node, name, script, "-u", "101")[1::2]] == [0, 1 << 10]
    unknown = node.zonectl("exec", "-u", "stranger", name, "true", check=False)
    assert unknown.returncode != 0 and b"stranger" in unknown.stderr


def test_layers_and_users_reach_a_zone_whose_image_stays_while_in_use(node, zone):
    name = zone(image=load(node, Image(oci.busybox_layer(), *tangled_layers(), layer_of_accounts(),
                                       methods=["plain", "gzip", "zstd"], run_config={"User": "app"})))
    first = node.inspect(name)["containers"][0]["image_id"]
    assert f"in use by zone {name}" in complaint(node, "image", "rm", "test")
    load(node, Image(tar(file("successor"))))
    check_the_tangled_layers(node, name)
    check_users_and_file_capabilities(node, name)
    assert first in image_ids(node)
    node.remove_zones()
    wait_for(lambda: first not in image_ids(node), "the nameless image to go with its last zone")


def test_debian_with_python(node, registry, tmp_path, repeat):
    layout = oci.debian_python_layout(slim=repeat(quick=True, soak=False))
    reference = registry.push(oci.read_layout(layout), "debian/python")
    with trusting(node, registry):
        node.zonectl("image", "pull", reference, env=registry.login(), timeout=600)
    program = (f"import hashlib, os, stat\n{inspect.getsource(oci.describe_tree)}\n"
               f"print(describe_tree('', {NOT_FROM_THE_IMAGE}))")
    seen = node.zonectl("run", "--rm", reference, "python3", "-Bc", program, timeout=600).stdout
    unpacked = oci.umoci_unpack(layout, "latest", tmp_path / "bundle")
    assert ast.literal_eval(seen.decode()) == oci.describe_tree(unpacked, NOT_FROM_THE_IMAGE)


def resident_peaks(node):
    """Maps each process of zoned and its helpers to its name and its highest resident size in KiB."""
    script = r"""for pid in $(pgrep -x 'zoned|zone-image'); do
        awk -v pid=$pid '/^Name/ { name = $2 } /^VmHWM/ { print pid, name, $2 }' /proc/$pid/status || true
    done"""
    return {pid: (name, int(peak))
            for pid, name, peak in map(str.split, node.sh(script).stdout.decode().splitlines())}


def test_large_image_in_little_memory(node, registry, repeat):
    mebibytes = repeat(104, 1024)
    reference = registry.push_large("large", mebibytes)
    node.sh("echo 5 >/proc/$(pgrep -x zoned)/clear_refs")
    peaks, deadline = {}, time.monotonic() + 2400
    with trusting(node, registry):
        client = node.spawn("image", "pull", "-q", reference, env=registry.login(), stderr=subprocess.PIPE)
        while client.poll() is None and time.monotonic() < deadline:
            peaks.update(resident_peaks(node))
            time.sleep(1)
        client.kill()
    assert client.wait() == 0, client.stderr.read()
    peaks.update(resident_peaks(node))
    helpers = [peak for name, peak in peaks.values() if name == "zone-image"]
    assert len(helpers) == 2, "one helper downloads, then one unpacks"
    assert max(peak for name, peak in peaks.values() if name == "zoned") + max(helpers) < 100 * 1024
    last = node.zonectl("run", "--rm", reference, "sh", "-c", f"wc -c </large/{mebibytes - 1}")
    assert last.stdout == b"1048576\n"


def test_debians_kernel(node, zone, sources):
    node.zonectl("image", "import", oci.debian_kernel_archive(), timeout=600)
    sources("echo shared >file")
    name = zone("--kernel", "debian-kernel", "--privileged", "--network", "default", "--cpus", "2",
                "--volume", SOURCES + ":/v")
    assert shell(node, name, "echo back >>/v/file; cat /v/file") == ["shared", "back"]
    # It is not elastic, so it is led to each new size.
    for limit in 600, 200:
        node.zonectl("update", "--memory", f"{limit}m", name)
        wait_for(lambda: abs(node_status(node)["held_memory_bytes"] -
                             (limit << 20)) <= 1 << 20, f"the zone to hold {limit} MiB")
    assert shell(node, name, "uname -r")[0].endswith("-amd64")
    assert "dummy" not in shell(node, name, "cat /proc/modules")
    assert "dummy" in shell(node, name, "ip link add probe type dummy; cat /proc/modules")
    assert shell(node, name, "ls /sys/class/net/eth0/queues; ping -c 1 10.87.0.1")[:2] == ["rx-0", "tx-0"]
    node.sh("ip link del hedge0")


def test_kernel_without_pv_support(node):
    pvh_only = load(node, oci.kernel_image(oci.elf_kernel(18)))
    assert "has no Xen PV support" in complaint(node, "run", "--kernel", pvh_only, "busybox", "true")
    pv_only = load(node, oci.kernel_image(oci.elf_kernel(1)))
    assert "has no Xen PVH support" in complaint(node, "run", "--mode", "pvh", "--kernel", pv_only, "busybox")
    assert "is not a kernel image" in complaint(node, "run", "--kernel", "busybox", "busybox", "true")
    assert node.zonectl("ps", "-aq").stdout == b""


def test_broken_archives(node):
    for data, cause in oci.broken_archives().values():
        assert cause in complaint(node, "image", "import", "-", input=data)


def test_expansion_past_the_limit(node):
    with node.configured("images:\n  max_size: 8MiB\n"):
        bomb = oci.archive(Image(tar(file("zeros", bytes(9 << 20)))))
        assert "8 MiB (images.max_size)" in complaint(node, "image", "import", "-", input=bomb)


def test_full_disk(node):
    node.sh(f"mount -t tmpfs -o size=1m,mode=700 none {STORE}/staging")
    try:
        large = oci.archive(Image(tar(file("noise", os.urandom(2 << 20)))))
        assert "No space left on device" in complaint(node, "image", "import", "-", input=large)
    finally:
        node.sh(f"umount {STORE}/staging")


def test_failed_pulls(node, registry):
    image = Image(tar(file("noise", os.urandom(1000))))
    reference = registry.push(image, "spoilt")
    registry.blob_path(oci.digest(image.layers[0])).write_bytes(image.layers[0][::-1])

    def pull(name, login):
        return complaint(node, "image", "pull", name, env=login)

    assert "is not trusted" in pull(reference, registry.login())
    with trusting(node, registry):
        assert "wrong user name, password" in pull(reference, registry.login("wrong"))
        assert "not found" in pull(registry.host + "/spoilt:absent", registry.login())
        assert "wrong digest" in pull(reference, registry.login())
