"""Pods that ask kubelet for a GPU, and get an emulated display card. The tests build on each other."""

import re

import pytest

from support import oci
from support.cluster import KUBELET_SETTINGS, Cluster, container, pod, zones_of
from support.drivers import IOMMU
from support.node import BUILD, temporary_node, wait_for

pytestmark = pytest.mark.soak

CARD, NO_CARD = "0000:01:00.0", "0000:02:00.0"
CARD_BYTES = 16 << 20
HARDWARE = f"""{IOMMU}
    -device pcie-root-port,id=first,chassis=1,addr=0x10 -device pcie-root-port,id=second,chassis=2,addr=0x11
    -device bochs-display,bus=first,vgamem={CARD_BYTES},romfile= -device nvme,bus=second,serial=none"""
WIPER = "hedge/driver:default"
ONE = {"limits": {"hedge/gpu": 1}}


@pytest.fixture(scope="module")
def equipped(assert_no_faults):
    with temporary_node(HEDGE_QEMU_OPTIONS=" ".join(HARDWARE.split())) as node:
        for archive in "driver-kernel.tar", "driver.tar":
            node.zonectl("image", "import", BUILD / "images" / archive)
        program = oci.file("bin/card-probe", (BUILD / "tests/card-probe").read_bytes(), mode=0o755)
        image = oci.Image(oci.busybox_layer(), oci.tar(program), methods=("plain",))
        node.zonectl("image", "import", "-", input=oci.archive(image, "card:latest"))
        declare(node, f"wiper: '{WIPER}'")
        made = Cluster(node)
        try:
            made.local.up(KUBELET_SETTINGS)
            await_offer(made, 1, 1)
            yield made
        finally:
            made.local.down()
        assert_no_faults(node)


def declare(node, settings, address=CARD):
    node.configure(f"gpus:\n  '{address[5:]}': {{{settings}}}\n")


def await_offer(cluster, declared, healthy):
    def is_offered(seen):
        return [seen["status"][kind].get("hedge/gpu") for kind in ("capacity", "allocatable")] == wanted
    wanted = [str(declared), str(healthy)]
    cluster.watch("nodes", "--selector=", is_offered, f"{healthy} healthy GPUs of {declared}")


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
    await_offer(equipped, 1, 0)
    equipped.sh("writer", "touch /stop")
    assert patterned_bytes(equipped, "writer") == CARD_BYTES
    wait_for(lambda: "has not been wiped since" in refusal(node, CARD), "the card to wait for its wipe")
    node.sh("systemctl start zone-orchestrator")
    assert patterned_bytes(equipped, "reader") == 0


def test_without_a_wipe_it_finds_all(equipped):
    declare(equipped.node, "wiper: None")
    equipped.apply(probing("careless", "fill"))
    assert patterned_bytes(equipped, "careless") == CARD_BYTES
    equipped.apply(probing("curious"))
    assert patterned_bytes(equipped, "curious") == CARD_BYTES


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
    await_offer(equipped, 1, 0)
    assert re.search("wipe of the GPU .* has failed: .*the card shows no memory", refusal(node, NO_CARD))
    assert f'hedge_gpu_healthy{{gpu="{NO_CARD}"}} 0'.encode() in node.zonectl("metrics").stdout

    node.sh("systemctl restart kubelet")
    declare(node, f"wiper: '{WIPER}'")
    await_offer(equipped, 1, 1)
