"""Kernel images."""
import errno
import struct
from pathlib import Path

import pytest

from support import oci
from support.oci import elf_kernel, file, kernel_image

PV, PVH = 1, 18
KERNEL = elf_kernel(6, PV, PVH)


def bzimage(*compressor):
    payload = oci.run(*compressor, input=KERNEL)
    payload += b"" if compressor[0] == "gzip" else struct.pack("<I", len(KERNEL))
    setup = bytearray(1024)
    struct.pack_into("<B16x4sH", setup, 0x1f1, 1, b"HdrS", 0x20f)
    struct.pack_into("<II", setup, 0x248, 100, len(payload))
    return bytes(setup) + bytes(100) + payload + b"the rest of the decompressor"


def prepare(store, image):
    store.load(image)
    return store.ask("kernel test")


def cpio_names(path):
    return oci.run("cpio", "--quiet", "-t", "-F", path).decode().split()


@pytest.mark.parametrize("compressor", [["gzip"], ["xz", "--check=crc32", "--x86", "--lzma2"],
                                        ["zstd", "--ultra", "-22"], ["lz4", "-l"]],
                         ids=lambda words: words[0])
def test_bzimage(store, compressor):
    kernel = prepare(store, kernel_image(bzimage(*compressor)))
    assert Path(kernel["elf"]).read_bytes() == KERNEL
    assert (kernel["version"], kernel["modules"], kernel["addons"]) == ("6.1.0", None, None)


UNUSABLE = {
    "no kernel": (oci.Image(), "test is not a kernel image: no /kernel/image"),
    "no metadata": (oci.Image(oci.tar(file("kernel/image", KERNEL))), "no /kernel/metadata"),
    "no notes": (kernel_image(elf_kernel()), "test has no Xen PV support"),
    "PVH only": (kernel_image(elf_kernel(6, PVH)), "has no Xen PV support: it boots only as PVH"),
    "ARM file": (kernel_image(elf_kernel(PV, machine=183)), "architecture"),
    "ARM metadata": (kernel_image(KERNEL, metadata=b"KERNEL_ARCH=aarch64\nKERNEL_VERSION=1"), "aarch64"),
    "no version": (kernel_image(KERNEL, metadata=b"KERNEL_ARCH=x86_64"), "KERNEL_VERSION"),
    "empty": (kernel_image(b""), "empty"),
    "text": (kernel_image(b"text" * 500), "neither an ELF file nor a bzImage"),
    "cut-off ELF": (kernel_image(KERNEL[:-8]), "cut off"),
    "cut-off bzImage": (kernel_image(bzimage("gzip")[:1130]), "cut off"),
    "bad addons": (kernel_image(KERNEL, file("kernel/addons.squashfs", b"x" * 500)), "not a SquashFS"),
}


@pytest.mark.parametrize("fault", UNUSABLE)
def test_unusable_kernel(store, fault):
    image, cause = UNUSABLE[fault]
    answer = prepare(store, image)
    assert answer["errno"] == errno.EINVAL and cause in answer["error"]
    assert [name for name in store.files() if name.startswith("unpacked")] == [
        f"unpacked/{image.id[7:]}.squashfs"]


def test_compressed_modules(store):
    modules = store.directory / "addons/modules"
    modules.mkdir(parents=True)
    (modules / "modules.dep").write_text("ext4.ko.xz: jbd2.ko.zst crc16.ko.gz\nother.ko:\n")
    for name, method in {"ext4.ko.xz": "xz", "jbd2.ko.zst": "zstd", "crc16.ko.gz": "gzip"}.items():
        (modules / name).write_bytes(oci.compress(name.encode(), method))
    addons = store.directory / "addons.squashfs"
    oci.run("mksquashfs", modules.parent, addons, "-nopad", "-comp", "xz")
    kernel = prepare(store, kernel_image(KERNEL, file("kernel/addons.squashfs", addons.read_bytes())))
    assert cpio_names(kernel["modules"]) == [
        "modules", "modules/000-crc16.ko", "modules/001-jbd2.ko", "modules/002-ext4.ko"]
    assert oci.run("cpio", "--quiet", "-i", "--to-stdout", "-F", kernel["modules"]) == (
        b"crc16.ko.gzjbd2.ko.zstext4.ko.xz")
    assert Path(kernel["addons"]).stat().st_size == 4096


def test_debians_kernel(store, mount):
    store.image("import", oci.debian_kernel_archive())
    kernel = store.ask("kernel debian-kernel")
    assert f"Linux version {kernel['version']} ".encode() in Path(kernel["elf"]).read_bytes()
    loaded = [name[len("modules/000-"):-len(".ko")] for name in cpio_names(kernel["modules"])]
    assert {"xen-blkfront", "xen-evtchn", "xen-gntalloc", "squashfs", "overlay"} <= set(loaded)
    assert max(loaded.index(name) for name in ("jbd2", "mbcache", "crc32c_generic")) < loaded.index("ext4")
    assert "drivers/net/xen-netfront.ko" in (mount(kernel["addons"]) / "modules/modules.dep").read_text()
