"""A node with devices that QEMU emulates behind an IOMMU, and driver zones for them."""

import contextlib
import re
import tempfile
from pathlib import Path
from typing import Iterator, Optional

from support.node import BUILD, Node, temporary_node, wait_for

CARD, DISK = "0000:01:00.0", "0000:02:00.0"
CARDS_MAC = "02:00:00:00:e1:01"
OURS, OUTSIDE = "192.0.2.2", "192.0.2.1"
DISK_BYTES = 64 << 20
DECLARED = f"""drivers:
  uplink: {{kind: network, device: '{CARD}'}}
  data: {{kind: storage, device: '{DISK}'}}
"""
IOMMU = "-device intel-iommu,intremap=on,eim=on"
DISPLAY_BYTES = 16 << 20
DISPLAY_CARD = f"bochs-display,vgamem={DISPLAY_BYTES},romfile="

# The card's wire ends in a namespace of the root zone, which nothing else leads to.
REACH_OUTSIDE = """modprobe virtio_net; ip netns add outside{number}
ip link set $(ls /sys/bus/pci/devices/*:1{number}.0/virtio*/net) netns outside{number} name wire
ip -n outside{number} address add {address}/24 dev wire; ip -n outside{number} link set wire up"""


def behind_ports(*devices: str) -> str:
    """QEMU's options for an IOMMU, and for these on the buses from 1."""
    return IOMMU + "".join(f" -device pcie-root-port,id=port{bus},chassis={bus},addr={bus + 7:x}"
                           f" -device {device},bus=port{bus}" for bus, device in enumerate(devices, 1))


def card_and_disk(number: int, disk: Path) -> str:
    """They get the buses 2 * number + 1 and the next."""
    with disk.open("wb") as file:
        file.truncate(DISK_BYTES)
    return f"""
        -device pcie-root-port,id=card{number},chassis={2 * number + 1},addr={2 * number + 8:x}
        -device pcie-root-port,id=disk{number},chassis={2 * number + 2},addr={2 * number + 9:x}
        -netdev hubport,id=near{number},hubid={number} -netdev hubport,id=far{number},hubid={number}
        -device e1000e,bus=card{number},netdev=near{number},romfile=,mac={CARDS_MAC[:-1]}{number + 1}
        -device virtio-net-pci,netdev=far{number},romfile=,addr=1{number}
        -drive if=none,id=drive{number},format=raw,file={disk}
        -device nvme,bus=disk{number},drive=drive{number},serial=disk{number}"""


@contextlib.contextmanager
def equipped_node(pairs: int = 1, disk: Optional[Path] = None) -> Iterator[Node]:
    """`disk` is the file behind its first disk."""
    with tempfile.TemporaryDirectory() as directory:
        files = [disk or Path(directory, "first"), Path(directory, "second")][:pairs]
        hardware = IOMMU + "".join(card_and_disk(*each) for each in enumerate(files))
        with temporary_node(HEDGE_QEMU_OPTIONS=" ".join(hardware.split())) as node:
            node.sh("sysctl -q kernel.randomize_va_space=0; modprobe -a e1000e nvme\n" +
                    REACH_OUTSIDE.format(number=0, address=OUTSIDE))
            node.sh("cat >/var/tmp/busybox; chmod +x /var/tmp/busybox",
                    input=Path("/bin/busybox").read_bytes())
            for archive in "driver-kernel.tar", "driver.tar":
                node.zonectl("image", "import", BUILD / "images" / archive)
            yield node


def figures(node: Node, family: str) -> dict[str, int]:
    metrics = node.zonectl("metrics").stdout.decode()
    found = re.findall(rf'^hedge_driver_{family}{{driver="(.*)"}} (\d+)', metrics, re.MULTILINE)
    return {name: int(value) for name, value in found}


def complaints(node: Node) -> str:
    return node.sh("journalctl -o cat HEDGE_EVENT=driver.down").stdout.decode()


def await_service(node: Node) -> None:
    try:
        wait_for(lambda: set(figures(node, "up").values()) == {1}, "the driver zones")
    except AssertionError as failure:
        raise AssertionError(f"{failure}: {complaints(node)[-2000:]}") from None


def start_drivers(node: Node) -> str:
    """Returns the path of the disk."""
    node.configure(DECLARED)
    await_service(node)
    path = node.sh(f"ip address add {OURS}/24 dev uplink; ip link set uplink up; echo /dev/hedge/data/*")
    return path.stdout.decode().strip()


def crash(node: Node, driver: str) -> None:
    """Returns when the next zone serves."""
    before = figures(node, "starts_total")[driver]
    node.zonectl("run", "--zone", f"driver-{driver}", "--privileged", "busybox",
                 "sh", "-c", "echo c >/proc/sysrq-trigger", check=False)
    wait_for(lambda: figures(node, "starts_total")[driver] > before, "another zone")
    await_service(node)
