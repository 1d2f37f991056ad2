"""All that a zone can hold in the root zone and in Xen."""

import re
from collections import Counter

from support.node import BUILD, wait_for

PROGRAM = "/var/tmp/holdings"
ALL = ".+"

# Grants need no place of their own: one that is still mapped keeps its dead domain in Xen's list.
# Where tests/e2e/holdings.c looks, how, and what counts of each name or line that it finds there.
PLACES = {
    "/hedge": ("xenstore", ALL),
    "/local/domain": ("xenstore", ALL),
    "/local/domain/0/backend/vbd": ("xenstore", ALL),
    "/local/domain/0/backend/vif": ("xenstore", ALL),
    # The directory of the network namespaces becomes a mount with the first of them, for good.
    "/proc/mounts": ("lines", "^(?!tmpfs /run/netns ).+"),
    "/proc/interrupts": ("lines", "blkif-backend|evtchn:zone.*"),
    "/run/netns/*": ("names", "hedge-.+"),
    "/proc/[0-9]*/comm": (
        "lines", "^zone-(warden|image|share|names|tunnel|memory)|xvd[ab]|^vif[0-9]|^containerd-shim"),
    "/sys/block/loop*/loop/backing_file": ("lines", ALL),
    "/sys/block/dm-*/dm/name": ("lines", ALL),
    "/sys/bus/xen-backend/devices/*": ("names", ALL),
    "/sys/class/net/*": ("names", "(veth|vif|cali).*"),
    "/sys/fs/cgroup/hedge/*/": ("names", ALL),
    "/run/hedge/wardens/*": ("names", ALL),
    "/run/hedge/filters/*": ("names", ALL),
    "/var/lib/hedge/zones/*": ("names", ALL),
    "/var/lib/hedge/networks/*": ("names", ALL),
    "/var/lib/hedge/loans/*": ("names", ALL),
    "/var/lib/cni/networks/*/[0-9a-f]*": ("names", ALL),
}


def install_holdings(node):
    node.sh(f"cat >{PROGRAM}; chmod +x {PROGRAM}", input=(BUILD / "tests/holdings").read_bytes())


def holdings(node):
    asked = [word for place, (how, _) in PLACES.items() for word in (how, place)]
    held = Counter()
    for line in node.zonectl("node", "exec", "--", PROGRAM, *asked).stdout.decode().splitlines():
        place, text = line.split("\t", 1)
        if counted := re.search(ALL if place == "domain" else PLACES[place][1], text):
            held[place, counted[0]] += 1
    return held


def assert_holdings(node, expected):
    # The kernel frees a few things after the call that released them has returned.
    try:
        wait_for(lambda: holdings(node) == expected, "the node to be as it was", deadline=30)
    except AssertionError:
        held = holdings(node)
        assert held == expected, f"left behind: {list(held - expected)}; missing: {list(expected - held)}"
