"""Names, removal, built-in images, crashes, and the helper's confinement."""
import errno
import os
import select
import shutil
from pathlib import Path

from support import oci
from support.oci import Image, file, tar

BASE = tar(file("base"))
ONE, TWO = Image(BASE, tar(file("one"))), Image(BASE, tar(file("two")))


def test_find_by_name_and_id(store):
    store.load(ONE, "one:latest")
    for reference in ("one", "docker.io/library/one:latest", ONE.id, ONE.id[7:], ONE.id[7:13]):
        assert store.ask("find " + reference)["id"] == ONE.id
    assert [store.ask("find " + reference)["errno"] for reference in ("one:2", TWO.id, "One")] == [
        errno.ENOENT, errno.ENOENT, errno.EINVAL]


def test_removal_keeps_what_others_need(store):
    store.load(ONE, "one:1")
    alone = store.files()
    store.load(ONE, "one:2")
    store.load(TWO, "two:1")
    assert "Deleted" not in store.image("rm", "one:1")
    assert "Deleted: " + TWO.id in store.image("rm", "two:1")
    assert store.files() == alone
    store.image("rm", ONE.id[7:19])
    assert store.snapshot() == ([], [], [])
    assert "no such image" in store.fails("rm", "one:2")


def test_image_in_use(store):
    disk = Path(store.load(ONE)["disk"])
    store.ask("use " + ONE.id)
    assert "in use by zone web" in store.fails("rm", "test")
    assert store.load(TWO)["id"] == TWO.id
    assert store.ask("find " + ONE.id)["disk"] == str(disk) and disk.exists()
    assert "in use by zone web" in store.fails("rm", ONE.id)
    store.ask("use")
    store.wait_until(lambda: not disk.exists())


def test_files_end_up_roots_and_read_only(store):
    store.load(ONE)
    statuses = [(store.state / "images" / name).stat() for name in store.files()]
    assert {(status.st_uid, status.st_gid, status.st_mode & 0o7777) for status in statuses} == {(0, 0, 0o444)}


def test_built_in_images(store, mount):
    for name in ("busybox.tar", "kernel.tar"):
        shutil.copy(store.build / "images" / name, store.builtin)
    (store.builtin / "broken.tar").write_bytes(b"no archive")
    store.start()
    store.start()
    assert store.log().count("imported") == 2 and "broken.tar" in store.log()
    root = mount(store.ask("find busybox")["disk"])
    assert oci.run("/usr/sbin/chroot", root, "/bin/id", "-un") == b"root\n"
    kernel = store.ask("kernel hedge/kernel:default")
    assert Path(kernel["elf"]).read_bytes() == (store.build / "kernel/vmlinux").read_bytes()
    assert kernel["version"] == (store.build / "kernel/release").read_text().strip()


def test_busybox_is_reproducible(store):
    oci.run(oci.REPOSITORY / "tools/images/pack-busybox", store.directory / "again.tar", umask=0o077)
    assert (store.directory / "again.tar").read_bytes() == (store.build / "images/busybox.tar").read_bytes()


def test_upgrade_respects_the_users_changes(store):
    def ship(image):
        for name in ("kept", "replaced", "removed"):
            (store.builtin / f"{name}.tar").write_bytes(oci.archive(image, name + ":latest"))
            os.utime(store.builtin / f"{name}.tar", (0, 0))
        store.start()

    ship(ONE)
    mine = store.load(Image(tar(file("mine"))), "replaced:latest")
    store.image("rm", "removed")
    ship(TWO)
    assert [store.ask("find " + name).get("id") for name in ("kept", "replaced", "removed")] == [
        TWO.id, mine["id"], None]
    store.wait_until(lambda: len(store.listing()) == 2)


def begin_import(store):
    """Returns a client that has sent part of an archive, and its helper's directory in /proc."""
    client = store.spawn("import", "-")
    client.stdin.write(oci.archive(Image(tar(file("a", os.urandom(2 << 20)))))[:1 << 20])
    client.stdin.flush()
    store.wait_until(lambda: any((store.state / "images/staging").glob("*/partial")))
    return client, Path("/proc") / store.helpers()[0]


def test_helper_is_confined_and_ends_with_its_call(store):
    client, helper = begin_import(store)
    status = dict(line.split(":", 1) for line in (helper / "status").read_text().splitlines())
    assert set(status["Uid"].split() + status["Gid"].split() + status["Groups"].split()) == {"1900000000"}
    assert [int(status[key]) for key in ("CapPrm", "CapEff", "NoNewPrivs", "Seccomp")] == [0, 0, 1, 2]
    assert (helper / "root").readlink().parent == store.state / "images/staging"
    client.kill()
    client.communicate()
    store.wait_until(lambda: not helper.exists() and not store.files())


def test_killed_helper(store):
    client, helper = begin_import(store)
    os.kill(int(helper.name), 9)
    assert b"ended by signal 9" in client.communicate(timeout=30)[1]
    assert store.snapshot() == ([], [], [])


def test_crash(store):
    store.load(ONE)
    before = store.snapshot()
    client, helper = begin_import(store)
    gone = os.pidfd_open(int(helper.name))
    store.process.kill()
    store.process.communicate()
    assert select.select([gone], [], [], 30)[0]
    os.close(gone)
    client.communicate(timeout=30)
    for stray in ("blobs/sha256/" + TWO.id[7:], f"unpacked/{TWO.id[7:]}.squashfs"):
        (store.state / "images" / stray).touch()
    store.start()
    assert store.snapshot() == before


def test_few_helpers_at_once(store):
    clients = [store.spawn("import", "-") for _ in range(6)]
    store.wait_until(lambda: len(store.helpers()) == 3)
    clients.pop().kill()
    assert store.listing() == [] and len(store.helpers()) == 3
    for client in clients:
        client.stdin.write(oci.archive(ONE))
        client.stdin.close()
    assert [client.wait(timeout=60) for client in clients] == [0] * 5
    assert len(store.listing()) == 1
