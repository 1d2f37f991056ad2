"""What layers mean, as the kernel sees it once the disk is mounted."""
import os
import random
import struct
import tarfile

import pytest

from support import oci
from support.oci import Image, directory, entry, file, hardlink, symlink, tar


@pytest.fixture
def unpack(store, mount):
    return lambda *layers, **options: mount(store.load(Image(*layers, **options))["disk"])


def paths(root):
    return sorted(oci.describe_tree(root))[1:]


def varied_layers():
    noise = random.Random(1).randbytes
    long_name = "/".join(["d" * 200] * 5)
    sizes = (0, 1, 4095, 131071, 131072, 131073, 262144, 1_000_000)
    lower = tar(
        directory(".", 0o751, uid=3, gid=4),
        directory("home", 0o2750, uid=70000, gid=4_000_000, xattrs={"user.note": b"on a directory"}),
        file("home/setuid", b"x", 0o4755, uid=1),
        file("ping", b"x", 0o755, uid=5, xattrs={"security.capability": oci.BIND_SERVICE_CAPABILITY,
                                                 "user.binary": bytes(range(256))}),
        *(file(f"sizes/{size}", noise(size)) for size in sizes),
        *(file(f"zeros/{size}", bytes(size)) for size in sizes),
        *(file(f"many/{number}", b"%d" % number * 40, mtime=number) for number in range(3000)),
        file(long_name, b"long"), symlink("far", long_name, uid=9), hardlink("many/far-too", long_name),
        file("café"), file("cafe\u0301", b"decomposed"), file("bad\udcff\udcfe", b"not UTF-8"),
        symlink("to-bad", "bad\udcff\udcfe"), hardlink("also-bad", "bad\udcff\udcfe"),
        entry("fifo", tarfile.FIFOTYPE, 0o600), entry("null", tarfile.CHRTYPE, 0o666, devmajor=1, devminor=3),
        entry("disk", tarfile.BLKTYPE, 0o660, devmajor=259, devminor=70000),
        file("was-file"), file("was-directory/inner"), file("gone/deep/file"))
    upper = tar(directory("was-file"), file("was-directory", b"now a file"), file(".wh.gone"),
                directory("home", 0o700), hardlink("sizes/again", "sizes/131073"), file("many/.wh.7"),
                file("gnu/" + "n" * 255, b"GNU", uid=20_000_000), form=tarfile.GNU_FORMAT)
    return lower, upper, tar()


def test_tree_equals_umocis(store, mount):
    image = Image(*varied_layers())
    disk = store.load(image)["disk"]
    layout = store.directory / "layout"
    layout.mkdir()
    oci.run("tar", "-xC", layout, input=oci.archive(image, "test"))
    expected = oci.describe_tree(oci.umoci_unpack(layout, "test", store.directory / "bundle"))
    assert oci.describe_tree(mount(disk)) == expected
    assert oci.run("unsquashfs", "-cat", disk, "was-directory") == b"now a file"


def test_compression_does_not_change_the_disk(store):
    layers, disks = varied_layers(), set()
    for methods in (["plain"], ["gzip"], ["zstd"], ["zstd", "plain", "gzip"]):
        with open(store.load(Image(*layers, methods=methods))["disk"], "rb") as disk:
            content = disk.read()
        assert len(content) % 4096 == 0
        assert store.listing()[0]["disk_digest"] == oci.digest(content)
        disks.add(content)
        store.image("rm", "test")
    assert len(disks) == 1


def test_whiteouts(unpack):
    root = unpack(tar(file("a/x"), file("b/y"), file("b/sub/y"), file("c/y"), file("d/y")),
                  tar(file("a/.wh.x"), file("b/z"), file("b/sub/z"), file("b/.wh..wh..opq"),
                      file("c/.wh..wh..opq"), file("c/z"), file("d/y"), file("d/.wh.y"), file("e/.wh.none")))
    assert paths(root) == ["a", "b", "b/sub", "b/sub/z", "b/z", "c", "c/z", "d", "d/y"]


def test_hard_link_outlives_its_first_name(unpack):
    root = unpack(tar(file("first", b"content")), tar(hardlink("second", "first")), tar(file(".wh.first")))
    assert paths(root) == ["second"]
    assert (root / "second").read_bytes() == b"content"
    assert (root / "second").stat().st_nlink == 1


def test_many_layers_and_a_repeated_one(unpack):
    layers = [tar(file(str(number))) for number in range(127)]
    assert len(paths(unpack(*layers, tar(file(".wh.0")), layers[0]))) == 127


@pytest.mark.parametrize("parents", [[], [directory("var/run")]], ids=["through", "over"])
def test_file_below_a_link(unpack, parents):
    root = unpack(tar(directory("run"), symlink("var/run", "../run")),
                  tar(*parents, file("var/run/app/x", b"x")))
    assert (root / "var/run/app/x").read_bytes() == b"x"
    assert (root / "var/run").is_symlink() == (not parents)


def test_links_and_absolute_names_stay_inside(unpack):
    root = unpack(tar(symlink("up", "../../.."), file("up/a"), symlink("top", "/"), file("top/b"),
                      file("/c")))
    assert paths(root) == ["a", "b", "c", "top", "up"]


@pytest.mark.parametrize("form", [["--format=gnu"], ["--format=pax", "--sparse-version=0.1"],
                                  ["--format=pax", "--sparse-version=1.0"]], ids=" ".join)
def test_sparse_file(store, unpack, form):
    with open(store.directory / "holes", "wb") as holes:
        for offset in (5000, 1 << 20, 9_000_001):
            os.pwrite(holes.fileno(), b"island", offset)
        holes.truncate(20_000_003)
    root = unpack(oci.run("tar", "-cS", *form, "-C", store.directory, "holes"))
    assert (root / "holes").read_bytes() == (store.directory / "holes").read_bytes()
    assert (root / "holes").stat().st_blocks < 2000


def test_empty_and_unpadded_layers(unpack):
    root = unpack(b"", tar(), tar(file("last", b"12345"))[:512 + 5], methods=["plain", "gzip", "gzip"])
    assert (root / "last").read_bytes() == b"12345"


def acl(*tags):
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", tag, 4, 1) for tag in tags)


def test_attributes_that_must_not_or_need_not_be_kept(unpack):
    root = unpack(tar(directory("d", xattrs={"trusted.overlay.opaque": b"y", "trusted.other": b"1"}),
                      file("f", xattrs={"system.posix_acl_access": acl(1, 4, 32)}),
                      file("g", pax={"SCHILY.acl.access": "user::rw-,group::r--,other::r--"})))
    assert [os.listxattr(root / name) for name in "dfg"] == [["trusted.other"], [], []]


def test_foreign_attributes_are_ignored(unpack):
    foreign = {"com.apple.provenance": b"1", "com.apple.ResourceFork": b"1" * 70000, "system.nfs4_acl": b"1"}
    root = unpack(tar(file("a", xattrs=foreign), file("b", xattrs={**foreign, "user.kept": b"1"}),
                      file("c", pax={"LIBARCHIVE.xattr.com.apple.quarantine": "MQ"})))
    assert [os.listxattr(root / name) for name in "abc"] == [[], ["user.kept"], []]


@pytest.mark.parametrize("method", ["plain", "gzip"])
def test_text_acls_are_ignored_and_leave_the_mode(unpack, method):
    masked = {"SCHILY.acl.access": "user::rw-,user:7:rw-,group::rwx,mask::r--,other::---"}
    records = [masked, {"SCHILY.acl.access": "user::rwx,group::rwx,other::rwx"},
               {"SCHILY.acl.default": "user::rwx,group:7:r-x,group::r-x,mask::r-x,other::---"},
               {"SCHILY.acl.ace": "owner@:rwxp--aARWcCos:-------:allow"}, {"SCHILY.acl.access": "nonsense"}]
    sparse = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": "9001", **masked}
    root = unpack(tar(*(file(str(number), b"x" * number, 0o4640, pax=records[number % len(records)])
                        for number in range(600)),
                      file("holes", b"1\n9000\n1\n".ljust(512, b"\0") + b"x", 0o4640, pax=sparse)),
                  methods=[method])
    assert {(path.stat().st_mode, *os.listxattr(path)) for path in root.iterdir()} == {(0o104640,)}
    assert (root / "holes").read_bytes() == bytes(9000) + b"x"


@pytest.mark.parametrize("name, files", [("user.n", 511), ("user.n", 1535), ("user.unused", 1536)])
def test_attribute_sets_that_fill_their_blocks(store, mount, name, files):
    """With the disk's own unused set, these come to a multiple of 512."""
    values = [b"%d" % number for number in range(1, files + 1)]
    disk = store.load(Image(tar(*(file(value.decode(), xattrs={name: value}) for value in values))))["disk"]
    with open(disk, "rb") as content:
        table, = struct.unpack("<Q", os.pread(content.fileno(), 8, 56))
        sets, = struct.unpack("<I", os.pread(content.fileno(), 4, table + 8))
    assert sets % 512 == 1
    root = mount(disk)
    assert [os.getxattr(root / value.decode(), name) for value in values] == values


BAD_LAYERS = {
    "link outside": (tar(hardlink("a", "../passwd")), "outside the image"),
    "whiteout outside": (tar(file(".wh...")), "outside its directory"),
    "link to nothing": (tar(hardlink("a", "b")), "hard link to b, which is not in the image"),
    "link to a directory": (tar(directory("b"), hardlink("a", "b")), "hard link to the directory"),
    "loop": (tar(symlink("a", "b"), symlink("b", "a"), file("a/x")), "a/x: symbolic links form a loop"),
    "depth": (tar(file("d/" * 600 + "x")), "deeper than the limit"),
    "long name": (tar(file("n" * 256)), "longer than the limit"),
    "below a file": (tar(file("a"), file("a/b")), "a is not a directory"),
    "binary ACL": (tar(file("shared", xattrs={"system.posix_acl_access": acl(1, 2, 4, 16, 32)})),
                   "shared: it has a POSIX ACL"),
    "default ACL": (tar(directory("d", xattrs={"system.posix_acl_default": acl(1, 4, 32)})), "POSIX ACL"),
    "huge attribute": (tar(file("a", xattrs={"user.huge": b"1" * 65537})), "user.huge"),
    "whiteout device": (tar(entry("w", tarfile.CHRTYPE, 0)), "character device 0:0"),
    "owner": (tar(file("a", uid=1 << 32)), "owner or group is out of range"),
    "cut in a file": (tar(file("a", b"x" * 2000))[:1024], "cut off"),
    "cut in the last block": (tar(file("a", b"x" * 500))[:1000], "cut off"),
    "cut in a header": (tar(file("a"), file("b"))[:600], "cut off"),
    "no tar": (b"text " * 1000, "not a tar archive"),
    "terminal escape": (tar(file("../\x1b[2J")), "../?[2J"),
}


@pytest.mark.parametrize("fault", BAD_LAYERS)
def test_bad_layer(store, fault):
    layer, cause = BAD_LAYERS[fault]
    assert cause in store.fails("import", "-", input=oci.archive(Image(layer)))


def test_limits(store):
    store.start(images={"max_size": "4MiB", "max_files": 100})
    with open(store.directory / "hole", "wb") as hole:
        hole.truncate(3 << 20)
    sparse = oci.run("tar", "-cS", "-C", store.directory, "hole")
    for layers in ([tar(file("a", bytes(5 << 20)))], [tar(file("a", bytes(3 << 20)))] * 2, [sparse] * 2,
                   [tar(file("a")) + bytes(5 << 20)]):
        assert "4 MiB (images.max_size)" in store.fails("import", "-", input=oci.archive(Image(*layers)))
    padded = oci.compress(oci.archive(Image(tar())) + bytes(5 << 20), "gzip")
    assert "images.max_size" in store.fails("import", "-", input=padded)
    crowd = tar(*(file(f"{number}/a") for number in range(51)))
    assert "100 files (images.max_files)" in store.fails("import", "-", input=oci.archive(Image(crowd)))


@pytest.mark.parametrize("size", [3 << 20, 6 << 20], ids=["while unpacking", "while receiving"])
def test_full_disk(store, mount, size):
    store.state = mount("none", "-t", "tmpfs", "-o", "size=5m")
    store.start()
    large = oci.archive(Image(tar(file("a", os.urandom(size)))))
    assert "No space left on device" in store.fails("import", "-", input=large)
    assert "disk" in store.load(Image(tar(file("a"))))
