"""Two nodes that share a disk, and with their zones a private link, set up to migrate to each other."""

import contextlib
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Iterator

from support.node import Node, free_port
from tools.cluster.credentials import AUTHORITY, certify

ADDRESSES = {"a": "192.0.2.1", "b": "192.0.2.2"}
POOLS = {"a": ("192.0.2.10", "192.0.2.99"), "b": ("192.0.2.100", "192.0.2.199")}
MTU = 9000
PORT = 9780
SHARED_DISK_BYTES = 16 << 20
SHARED_DISK = "/dev/$(grep -l shared /sys/block/vd*/serial | cut -d/ -f4)"
FILES = "/etc/hedge/migration"

JOIN_LINK = """modprobe -a virtio_net bridge; [ ! -e /sys/class/net/lan0 ] || exit 0
sysctl -q kernel.randomize_va_space=0
ip link add lan0 address 02:00:00:00:00:0{name} mtu {mtu} type bridge
ip link set eth0 mtu {mtu} master lan0 up
ip address add {address}/24 dev lan0; ip link set lan0 up"""


def give_certificate(node: Node, directory: Path, name: str, authority: str = "ca") -> None:
    """The node trusts "ca" in that directory, whoever has signed for it."""
    for each in {"ca", authority}:
        if not (directory / f"{each}.crt").exists():
            certify(directory, each, f"/CN={each}", AUTHORITY)
    certify(directory, name, f"/CN={name}", [f"subjectAltName=DNS:{name}"],
            "-CA", f"{authority}.crt", "-CAkey", f"{authority}.key")
    for source, target in (f"{name}.crt", "node.crt"), (f"{name}.key", "node.key"), ("ca.crt", "ca.crt"):
        # As an editor on Windows would save them.
        text = b"\xef\xbb\xbf" + (directory / source).read_bytes().replace(b"\n", b"\r\n")
        node.sh(f"mkdir -p {FILES}; cat >{FILES}/{target}", input=text)


def migration_settings(listen: str, peers: dict[str, str], **more: object) -> str:
    return "migration: " + json.dumps({
        "listen": f"{listen}:{PORT}" if listen else "none", "ca_file": f"{FILES}/ca.crt",
        "certificate": f"{FILES}/node.crt", "key": f"{FILES}/node.key",
        "peers": {name: {"address": f"{address}:{PORT}"} for name, address in peers.items()}, **more}) + "\n"


class Pair:
    def __init__(self, home: Path) -> None:
        self.home = home
        home.mkdir(exist_ok=True)
        with open(home / "shared.img", "ab") as disk:
            disk.truncate(SHARED_DISK_BYTES)
        self.a, self.b = self.nodes = [Node(home, name, free_port()) for name in ADDRESSES]
        for node in self.nodes:
            node.pool_settings = "pool: {most: 0}\n"
            node.env["HEDGE_QEMU_OPTIONS"] = (
                f"-netdev dgram,id=lan,local.type=unix,local.path={home}/{node.name}.link,"
                f"remote.type=unix,remote.path={home}/{self.other(node).name}.link "
                f"-device virtio-net-pci,netdev=lan,romfile=,mac=02:00:00:00:01:0{node.name} "
                f"-drive if=none,id=shared,format=raw,file.locking=off,file={home}/shared.img "
                "-device virtio-blk-pci,drive=shared,serial=shared,addr=0x10")  # after the root disk

    def other(self, node: Node) -> Node:
        return self.b if node is self.a else self.a

    def each(self, action: Callable[[Node], object]) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(action, self.nodes))

    def settings(self, node: Node, listens: bool = True) -> str:
        other = self.other(node).name
        return migration_settings(ADDRESSES[node.name] if listens else "", {other: ADDRESSES[other]},
                                  shared_networks=["lan"])

    def up(self) -> None:
        """Each gets one CPU, since two emulated ones are very slow on one core."""
        def boot(node: Node) -> None:
            if node.zonectl("node", "status", check=False).returncode:
                node.up("--cpus", "1", "--memory", "2g")

        self.each(boot)
        for node in self.nodes:
            give_certificate(node, self.home, node.name)
        self.each(self._set_up)

    def _set_up(self, node: Node) -> None:
        first, last = POOLS[node.name]
        ranges = [[{"subnet": "192.0.2.0/24", "rangeStart": first, "rangeEnd": last}]]
        network = {"cniVersion": "0.4.0", "name": "lan", "plugins": [
            {"type": "bridge", "bridge": "lan0", "mtu": MTU,
             "ipam": {"type": "host-local", "ranges": ranges}},
            {"type": "portmap", "capabilities": {"portMappings": True}}]}
        node.sh("mkdir -p /etc/cni/net.d; cat >/etc/cni/net.d/lan.conflist\n"
                + JOIN_LINK.format(name=node.name, address=ADDRESSES[node.name], mtu=MTU),
                input=json.dumps(network).encode())
        node.configure(self.settings(node))


@contextlib.contextmanager
def temporary_pair() -> Iterator[Pair]:
    """HEDGE_TEST_PAIR=DIRECTORY keeps the nodes there, and leaves them up."""
    kept = os.environ.get("HEDGE_TEST_PAIR")
    with tempfile.TemporaryDirectory(prefix="hedge-") as home:
        pair = Pair(Path(kept or home))
        try:
            pair.up()
            yield pair
        finally:
            if not kept:
                pair.each(lambda node: node.zonectl("node", "rm", check=False))
