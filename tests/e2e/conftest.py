"""All tests share one node. Each must leave it as it found it, once its zones are removed."""

import itertools
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.cluster import KUBELET_SETTINGS, Cluster
from support.holdings import assert_holdings, holdings, install_holdings
from support.node import Node, temporary_node, wait_for
from support.pod_zone import SOURCES
from support.resources import install_probes
from support.runtime import LOGS, Runtime
from support.zone_api import ZoneApi
from tools.cluster.cluster import LocalCluster

SOAKING = bool(os.environ.get("HEDGE_SOAK"))

# QEMU translates a program anew at each new address, which is a third of what its start costs.
FIXED_ADDRESSES = "cd /etc/sysctl.d; echo kernel.randomize_va_space=0 >tests.conf; sysctl -p tests.conf"

# A daemon is restarted so soon that a test may not notice.
FAULTS = "Sanitizer|: runtime error: |was ended by SIG(ILL|SEGV|SYS)|zone[-a-z]*.[0-9]+.:? (trap|segfault)"


def pytest_configure():
    """A run in the background ignores these, and so would the programs that tests send them to."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(config, items):
    left_out = [] if SOAKING else [item for item in items if item.get_closest_marker("soak")]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
    # The cluster starts once, and slows all else down, so its tests come last.
    items.sort(key=lambda item: item.path.name.startswith("test_kube_"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and report.when != "teardown" and "cluster" in item.funcargs:
        report.sections += item.funcargs["cluster"].evidence()


@pytest.fixture(scope="session")
def assert_no_faults():
    def check(node):
        faults = node.sh(f"journalctl --output=cat | grep -E -A 25 '{FAULTS}' || true").stdout
        assert not faults, faults.decode()
    return check


@pytest.fixture(scope="session")
def node(assert_no_faults):
    """HEDGE_TEST_NODE=NAME:PORT uses a node that is up with --offline --forward PORT, and leaves it up."""
    if existing := os.environ.get("HEDGE_TEST_NODE"):
        name, port = existing.split(":")
        home = Path(os.environ.get("HEDGE_HOME", Path.home() / ".local/state/hedge"))
        borrowed = Node(home, name, int(port))
        borrowed.set_pool(False)
        yield borrowed
    else:
        with temporary_node() as made:
            made.sh(FIXED_ADDRESSES)
            yield made
            assert_no_faults(made)


@pytest.fixture(scope="session")
def assert_nothing_held(node):
    # An interrupted run may have left some on a borrowed node.
    node.remove_zones()
    install_holdings(node)
    at_rest = holdings(node)
    return lambda: assert_holdings(node, at_rest)


@pytest.fixture(autouse=True)
def no_leaks(request, node, assert_nothing_held):
    yield
    if not {"cluster", "lasting_zones"} & set(request.fixturenames):
        node.remove_zones()
        assert_nothing_held()


@pytest.fixture(scope="module")
def lasting_zones(node, assert_nothing_held):
    """Starts zones side by side, from their names and their arguments to `run`, for all tests of a file to
    share. Leaks are then sought once, at the file's end."""
    def start(**zones):
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: node.zonectl("run", "-d", "--name", name, *zones[name]), zones))
    yield start
    node.remove_zones()
    assert_nothing_held()


@pytest.fixture(scope="session")
def cluster(node, assert_nothing_held):
    """For test_kube_*.py. kubelet takes up to a minute to remove a pod, so leaks are sought once, at the end,
    and the last file's pods are removed for it. Until then the pool is on, as it is for users."""
    made = Cluster(node)
    borrowed = "HEDGE_TEST_NODE" in os.environ
    if made.local.directory.exists():
        made.local.down(keep_programs=True)
    try:
        made.local.up(KUBELET_SETTINGS)
        without_pods = holdings(node)
        node.set_pool(True)
        yield made
        if not borrowed:
            wait_for(lambda: made.namespaces_with_pods() <= {made.last_namespace}, "kubelet to remove pods")
        made.local.root_zone.remove_pods()
        node.set_pool(False)
        assert_holdings(node, without_pods)
    finally:
        made.local.down(keep_programs=borrowed)
    assert_nothing_held()


@pytest.fixture
def kube(cluster):
    """A namespace for one test."""
    with cluster.namespace() as made:
        yield made


@pytest.fixture(scope="module")
def module_kube(cluster):
    """A namespace for the pods that a file's tests share."""
    with cluster.namespace() as made:
        yield made


@pytest.fixture(scope="module")
def probes(node):
    """For each file anew, since a test of garbage collection removes the image."""
    install_probes(node)


@pytest.fixture(params=["pv", "pvh"])
def mode(request):
    return request.param


@pytest.fixture
def both_modes(node, mode):
    """Runs a test twice, with each mode as the default of `zonectl run`."""
    node.env["HEDGE_MODE"] = mode
    yield
    del node.env["HEDGE_MODE"]


@pytest.fixture
def zone(node):
    numbers = itertools.count(1)

    def start(*options, image="busybox", command=("sleep", "infinity")):
        name = f"zone{next(numbers)}"
        node.zonectl("run", "-d", "--name", name, *options, image, *command)
        return name
    return start


@pytest.fixture(scope="module")
def root_zone(node, assert_nothing_held):
    """With containerd, and without kubelet."""
    made = LocalCluster(node.env).root_zone
    made.set_up()
    node.sh(f"mkdir -p {LOGS}")
    yield made
    node.sh(f"rm -r {LOGS}")
    made.tear_down(keep_programs=True)


@pytest.fixture
def cri(root_zone):
    with Runtime(root_zone.cri_socket) as runtime:
        runtime.wait_ready()
        yield runtime
        root_zone.sh("systemctl start zoned containerd")
        runtime.wait_ready()
        for pod in runtime.pods():
            runtime.call("RemovePodSandbox", {"pod_sandbox_id": pod})


@pytest.fixture
def api(node):
    made = ZoneApi(node.home / "nodes" / node.name / "api.sock")
    yield made
    made.close()


@pytest.fixture
def sources(node):
    """Runs a script in the directory where support.pod_zone.mount looks for volumes."""
    node.sh(f"rm -rf {SOURCES}; mkdir {SOURCES}")
    yield lambda script, **options: node.sh(f"cd {SOURCES}\n{script}", **options).stdout.decode()
    node.sh(f"rm -r {SOURCES}")


@pytest.fixture
def repeat():
    return lambda quick, soak: soak if SOAKING else quick
