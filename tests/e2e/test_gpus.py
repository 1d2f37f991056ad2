"""Pods that ask kubelet for a GPU, and get an emulated display card. The tests build on each other."""

import re

import pytest

from support import oci
from support.cluster import cluster_offering, container, pod, zones_of
from support.drivers import DISPLAY_BYTES, DISPLAY_CARD, behind_ports
from support.node import BUILD, temporary_node, wait_for

pytestmark = pytest.mark.soak

CARD, NO_CARD = "0000:01:00.0", "0000:02:00.0"
PARTITIONED = "0000:03:00.0"
HARDWARE = behind_ports(DISPLAY_CARD, "nvme,serial=none", "igb,romfile=")
WIPER = "hedge/driver:default"
ONE = {"limits": {"hedge/gpu": 1}}


@pytest.fixture(scope="module")
def equipped(assert_no_faults):
    with temporary_node(HEDGE_QEMU_OPTIONS=HARDWARE) as node:
        for archive in "driver-kernel.tar", "driver.tar":
            node.zonectl("image", "import", BUILD / "images" / archive)
        program = oci.file("bin/card-probe", (BUILD / "tests/card-probe").read_bytes(), mode=0o755)
        image = oci.Image(oci.busybox_layer(), oci.tar(program), methods=("plain",))
        node.zonectl("image", "import", "-", input=oci.archive(image, "card:latest"))
        declare(node, f"wiper: '{WIPER}'")
        with cluster_offering(node, "hedge/gpu", 1) as made:
            yield made
        assert_no_faults(node)


def declare(node, settings, address=CARD):
    node.configure(f"gpus:\n  '{address[5:]}': {{{settings}}}\n")


def probing(name, *words, then="true"):
    script = f"echo 1 >$(echo /sys/bus/pci/devices/*/enable); card-probe {' '.join(words)}; {then}"
    return pod(name, container("main", script, "card", resources=ONE, securityContext={"privileged": True}),
               restartPolicy="Never")


def patterned_bytes(kube, name):
    kube.wait_finished(name)
    return int(kube.logs(name))


def refusal(node, address):
    return node.zonectl("run", "--rm", "--kernel", "hedge/kernel:drivers", "--device", address,
                        "busybox", "true", check=False).stderr.decode()


def test_the_next_pod_finds_nothing_of_the_last(equipped):
    node = equipped.node
    equipped.apply(probing("writer", "fill", then="until [ -e /stop ]; do sleep 1; done"))
    assert zones_of(node, equipped.wait_ready("writer"))[0]["devices"] == [CARD]
    equipped.apply(probing("reader"))
    equipped.wait_event("reader", "Insufficient hedge/gpu")

    node.sh("systemctl stop zone-orchestrator")
    equipped.await_offer("hedge/gpu", 1, 0)
    equipped.sh("writer", "touch /stop")
    assert patterned_bytes(equipped, "writer") == DISPLAY_BYTES
    wait_for(lambda: "has not been wiped since" in refusal(node, CARD), "the card to wait for its wipe")
    node.sh("systemctl start zone-orchestrator")
    assert patterned_bytes(equipped, "reader") == 0


def test_without_a_wipe_it_finds_all(equipped):
    declare(equipped.node, "wiper: None")
    equipped.apply(probing("careless", "fill"))
    assert patterned_bytes(equipped, "careless") == DISPLAY_BYTES
    equipped.apply(probing("curious"))
    assert patterned_bytes(equipped, "curious") == DISPLAY_BYTES


def test_only_the_container_that_asked_gets_the_drivers_files(equipped):
    equipped.node.zonectl("image", "import", oci.debian_kernel_archive("--drivers=bochs"), timeout=600)
    declare(equipped.node, f"wiper: '{WIPER}', kernel: debian-kernel")
    equipped.apply(pod("plain", container("asks", resources=ONE), container("other"),
                       annotations={"hedge/memory": "256"}, securityContext={"runAsUser": 1000}))
    equipped.wait_ready("plain")
    driver = "true <>/dev/dri/card0; basename $(realpath /sys/class/drm/card0/device/driver)"
    assert equipped.sh("plain", driver, "asks") == "bochs-drm\n"
    assert "dri" not in equipped.sh("plain", "ls /dev", "other").split()
    equipped.kubectl("delete", "pod", "plain")


def test_a_runc_pod_is_refused(equipped):
    equipped.apply(pod("bare", container("main", resources=ONE), runtime=None))
    equipped.wait_event("bare", "hedge/gpu needs a zone")
    equipped.kubectl("delete", "pod", "bare")


def test_a_card_whose_wipe_fails_is_not_handed_out(equipped):
    node = equipped.node
    declare(node, f"wiper: '{WIPER}'", NO_CARD)
    equipped.await_offer("hedge/gpu", 1, 0)
    assert re.search("wipe of the GPU .* has failed: .*the card shows no memory", refusal(node, NO_CARD))
    assert f'hedge_gpu_healthy{{gpu="{NO_CARD}"}} 0'.encode() in node.zonectl("metrics").stdout

    node.sh("systemctl restart kubelet")
    declare(node, f"wiper: '{WIPER}'")
    equipped.await_offer("hedge/gpu", 1, 1)


def test_sr_iov_functions_are_handed_out_as_partitions(equipped):
    """QEMU has no GPU with functions, so a network card stands in, and a wiper that does nothing."""
    node = equipped.node
    image = oci.Image(oci.busybox_layer(), methods=("plain",), run_config={"Cmd": ["true"]})
    node.zonectl("image", "import", "-", input=oci.archive(image, "idle-wiper:latest"))
    declare(node, "wiper: None", PARTITIONED)
    functions = node.sh(f"""modprobe pci-pf-stub; cd /sys/bus/pci/devices/{PARTITIONED}
        echo pci-pf-stub >driver_override; echo {PARTITIONED} >/sys/bus/pci/drivers_probe
        echo 2 >sriov_numvfs; realpath virtfn* | xargs -n1 basename""").stdout.decode().split()
    assert "zonectl config reload" in refusal(node, functions[0])
    declare(node, "wiper: idle-wiper", PARTITIONED)
    equipped.await_offer("hedge/gpu", 2, 2)
    names = "left", "right"
    privileged = container("main", resources=ONE, securityContext={"privileged": True})
    equipped.apply(*(pod(name, privileged) for name in names))
    taken = [zones_of(node, equipped.wait_ready(name))[0]["devices"] for name in names]
    assert sorted(taken) == [[function] for function in functions]
    for name in names:
        assert equipped.sh(name, "cat /sys/bus/pci/devices/*/device") == "0x10ca\n"
    wiped = node.sh("journalctl -o cat HEDGE_EVENT=gpu.wiped").stdout.decode()
    assert all(function in wiped for function in functions)
