"""An ordinary Debian 12 machine in QEMU, which boots through GRUB and has no network card."""

import base64
import contextlib
import os
import re
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

from support import oci
from support.node import BUILD, wait_for

PATIENCE = 900
PARTITION_START, DISK_SIZE = 1 << 20, 16 << 30
SYSTEM = ("apt", "containerd", "grub-pc", "initramfs-tools", "iproute2", "linux-image-amd64", "procps",
          "systemd-sysv", "udev", "zstd")
# As for a node: see tools/node/machine.c.
CPU = "max,-smap,-rdtscp,-pku,-mpx,-la57,-erms,-fsrm,-fzrm,-fsrs,-fsrc"
FILES = {
    "etc/fstab": "LABEL=root / ext4 defaults 0 0\n",
    "etc/hostname": "server\n",
    "etc/default/grub.d/cloud.cfg": 'GRUB_TIMEOUT=0\nGRUB_TERMINAL=serial\nGRUB_SERIAL_COMMAND=serial\n'
                                    'GRUB_CMDLINE_LINUX="console=ttyS0 cryptomgr.notests"\n',
    # Only for the first boot, until update-grub has run.
    "boot/grub/grub.cfg": "linux /vmlinuz root=LABEL=root console=ttyS0 quiet cryptomgr.notests\n"
                          "initrd /initrd.img\nboot\n",
    "etc/systemd/system/control.service": "[Service]\nExecStart=/bin/bash /usr/local/bin/control\n",
    # systemd would stop waiting for the port after 90 s, which a busy machine can need.
    "usr/local/bin/control": """until [ -e /dev/virtio-ports/control ]; do sleep 1; done
exec 3<>/dev/virtio-ports/control
systemctl is-system-running --wait
echo booted >&3
while :; do
    read -r -u 3 script || { sleep 1; continue; }
    bash -ec "$(base64 -d <<<"$script")" </dev/null &>/run/said 3>&-
    echo "$? $(base64 -w0 /run/said)" >&3
done
""",
}
SMALL_INITRD = """mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"
echo MODULES=list >"$1/etc/initramfs-tools/conf.d/small"
printf '%s\\n' virtio_pci virtio_blk crc32c_generic ext4 >"$1/usr/share/initramfs-tools/modules.d/small"
"""
EMBED_GRUB = """cp -r /usr/lib/grub/i386-pc /boot/grub/; grub-editenv - create
mkdir -p /etc/systemd/system/multi-user.target.wants
ln -s ../control.service /etc/systemd/system/multi-user.target.wants/
grub-mkimage -O i386-pc -p '(hd0,msdos1)/boot/grub' -o /tmp/core biosdisk part_msdos ext2; cat /tmp/core"""


def dependencies(packages):
    """Those from Debian, which apt would fetch for a machine that is online."""
    fields = b",".join(oci.run("dpkg-deb", "--field", package, "Depends") for package in packages).decode()
    return {name for name in re.findall(r"(?:^|,)\s*([\w.+-]+)", fields)
            if not name.startswith(("hedge", "zonectl"))}


def make_disk(path, tree, packages):
    oci.bootstrap_debian(tree, "--include=" + ",".join(packages), "--setup-hook=" + SMALL_INITRD)
    for name, text in FILES.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    core = oci.run("chroot", tree, "sh", "-ec", EMBED_GRUB)
    sectors = (DISK_SIZE - PARTITION_START) // 512
    table = struct.pack("<6xB3xB3xII48xH", 0x80, 0x83, PARTITION_START // 512, sectors, 0xaa55)
    with open(path, "wb") as disk:
        disk.write((tree / "boot/grub/i386-pc/boot.img").read_bytes()[:440] + table + core)
        disk.truncate(DISK_SIZE)
    oci.run("/usr/sbin/mke2fs", "-q", "-t", "ext4", "-L", "root", "-d", tree,
            "-E", f"offset={PARTITION_START},assume_storage_prezeroed=1", path, f"{sectors // 2}k")


@oci.alone_in_cache("test-server")
def cached_disk(packages):
    key = oci.digest(repr((packages, FILES, SMALL_INITRD, EMBED_GRUB)).encode())[7:23]
    path = oci.CACHE / "test-server" / key
    if not path.exists():
        oci.run("rm", "-rf", path.parent)
        path.parent.mkdir()
        with tempfile.TemporaryDirectory(dir=path.parent) as work:
            make_disk(Path(work, "disk"), Path(work, "tree"), packages)
            Path(work, "disk").rename(path)
    return path


class Server:
    def __init__(self, home):
        self.serial_log = home / "serial.log"
        self.socket = socket.socket(socket.AF_UNIX)
        wait_for(lambda: self.socket.connect_ex(str(home / "control")) == 0, "QEMU to start")
        self.socket.settimeout(PATIENCE)
        self.lines = self.socket.makefile("rb")

    def send(self, script):
        self.socket.sendall(base64.b64encode(script.encode()) + b"\n")

    def sh(self, script, check=True):
        self.send(script)
        status, said = self.lines.readline().split(b" ")
        said = base64.b64decode(said).decode(errors="replace")
        assert status == b"0" or not check, said
        return said

    def await_boot(self):
        try:
            while (line := self.lines.readline()) != b"booted\n":
                assert line, "the machine has stopped"
        except TimeoutError:
            raise AssertionError(self.serial_log.read_text(errors="replace")[-4000:]) from None

    def reboot(self):
        self.send("systemctl reboot")
        self.await_boot()


def start(home, packages, files):
    """`files` maps names in /root to paths here, and is for `tar -xf /dev/vdb`."""
    disk = cached_disk(sorted({*SYSTEM, *dependencies(packages)}))
    oci.run("cp", "--sparse=always", disk, home / "disk")
    (home / "files").write_bytes(oci.tar(*(oci.file(name, path.read_bytes(), 0o755)
                                           for name, path in files.items())))
    qemu = BUILD / "node/qemu"
    return subprocess.Popen([
        qemu / "qemu-system-x86_64", "-L", qemu, "-nodefaults", "-machine", "q35,sata=off,smbus=off",
        "-accel", "tcg,thread=multi", "-cpu", CPU, "-smp", str(min(2, len(os.sched_getaffinity(0)))),
        "-m", "4G", "-display", "none", "-nic", "none",
        "-serial", "file:serial.log", "-device", "virtio-rng-pci",
        "-drive", "file=disk,if=virtio,format=raw", "-drive", "file=files,if=virtio,format=raw",
        "-chardev", "socket,id=control,path=control,server=on,wait=off", "-device", "virtio-serial-pci",
        "-device", "virtserialport,chardev=control,name=control"], cwd=home, stdin=subprocess.DEVNULL)


@contextlib.contextmanager
def debian_server(packages, files):
    """It has what the packages depend on. They and the files are in /root."""
    with tempfile.TemporaryDirectory(prefix="hedge-") as home, \
            start(Path(home), packages, {**{path.name: path for path in packages}, **files}) as qemu:
        try:
            server = Server(Path(home))
            server.await_boot()
            server.sh("tar -xmf /dev/vdb -C /root; update-grub")
            yield server
        finally:
            qemu.kill()
