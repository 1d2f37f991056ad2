"""These tests move their own process into new namespaces, so they have a run of pytest to themselves."""

import os

import pytest

from support.filter_rig import Rig, Zone


@pytest.fixture(scope="session")
def lasting_rig(tmp_path_factory):
    # On one CPU, frames pass through a veth pair in the order in which they were sent.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    made = Rig(tmp_path_factory.mktemp("filter"))
    yield made
    made.kill()


@pytest.fixture
def rig(lasting_rig):
    yield lasting_rig
    lasting_rig.cleanup.close()
    if lasting_rig.is_configured:
        lasting_rig.start()
    assert os.listdir("/run/hedge/filters") == []


@pytest.fixture
def zone(rig):
    return lambda **options: Zone(rig, **options)
