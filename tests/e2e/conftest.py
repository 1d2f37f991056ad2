"""All tests share one node. Each must leave it as it found it, once its zones are removed."""

import itertools
import os
from pathlib import Path

import pytest

from support.node import Node, temporary_node, wait_for

# All that a zone can hold in the root zone and in Xen.
HOLDINGS = r"""
xl list | awk 'NR > 1 { print "domain", $2 }'
for path in /hedge /local/domain /local/domain/0/backend/vbd /local/domain/0/backend/vif; do
    xenstore-list -p $path 2>&- || true
done
# The directory of the network namespaces becomes a mount with the first of them, for good.
grep -v '^tmpfs /run/netns ' /proc/mounts
cat /sys/block/loop*/loop/backing_file /sys/block/dm-*/dm/name 2>/dev/null || true
find /var/lib/hedge/zones /run/hedge/wardens /sys/bus/xen-backend/devices -mindepth 1 -maxdepth 1
find /sys/fs/cgroup/hedge -mindepth 1 -type d 2>/dev/null || true
grep -E -o 'blkif-backend|evtchn:zone.*' /proc/interrupts || true
pgrep -l '^zone-(warden|image)|xvd[ab]|^vif[0-9]|^containerd-shim' || true
ip -o link show type veth | cut -d: -f2
find /var/lib/cni/networks -type f ! -name lock ! -name 'last_reserved_ip.*' 2>/dev/null || true
"""


def holdings(node):
    return sorted(node.sh(HOLDINGS).stdout.decode().splitlines())


@pytest.fixture(scope="session")
def node():
    """HEDGE_TEST_NODE=NAME:PORT uses a node that is up with --offline --forward PORT, and leaves it up."""
    if existing := os.environ.get("HEDGE_TEST_NODE"):
        name, port = existing.split(":")
        yield Node(Path(os.environ.get("HEDGE_HOME", Path.home() / ".local/state/hedge")), name, int(port))
    else:
        with temporary_node() as made:
            yield made


@pytest.fixture(scope="session")
def assert_nothing_held(node):
    at_rest = holdings(node)

    def check():
        # The kernel frees a few things after the call that released them has returned.
        try:
            wait_for(lambda: holdings(node) == at_rest, "the node to be as it was", deadline=30)
        except AssertionError:
            assert holdings(node) == at_rest
    return check


@pytest.fixture(autouse=True)
def no_leaks(node, assert_nothing_held):
    yield
    node.remove_zones()
    assert_nothing_held()


@pytest.fixture
def zone(node):
    numbers = itertools.count(1)

    def start(*options, image="busybox", command=("sleep", "infinity")):
        name = f"zone{next(numbers)}"
        node.zonectl("run", "-d", "--name", name, *options, image, *command)
        return name
    return start


@pytest.fixture
def repeat():
    return lambda quick, soak: soak if os.environ.get("HEDGE_SOAK") else quick
