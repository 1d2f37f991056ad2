"""Block devices of the node, for zones."""

import contextlib

from support.pod_zone import SOURCES


@contextlib.contextmanager
def raw_device(sources):
    """A loop device of 4 MiB, to which the link own/raw leads as kubelet's would."""
    device = sources("truncate -s 4M raw.img; losetup --find --show raw.img").strip()
    try:
        sources(f"mkdir own; ln -s {device} own/raw; echo from the node | dd of=own/raw conv=fsync")
        yield device
    finally:
        sources(f"losetup -d {device}")


def raw_mount(destination, access="WRITE"):
    volume = {"kind": "DEVICE", "source": f"{SOURCES}/own/raw", "access": access,
              "own_directory": f"{SOURCES}/own"}
    return {"volume": volume, "destination": destination, "read_only": access != "WRITE"}
