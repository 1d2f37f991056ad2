"""The Debian packages, on a machine that boots through GRUB."""

import json
import subprocess

import pytest

from support import oci
from support.make import CHECKOUT, make
from support.node import BUILD, wait_for
from support.server import PATIENCE, debian_server
from tools.cluster.common import find_programs

pytestmark = pytest.mark.soak

# Without an API server there is no RuntimeClass, so a namespace stands for it.
KUBELET = """cd /root; mkdir -p /etc/containerd /etc/cni/net.d /etc/kubernetes/pods /var/lib/kubelet
mv kubelet /usr/bin/; mv cni.conflist /etc/cni/net.d/; mv containerd.toml /etc/containerd/config.toml
systemctl restart containerd
for image in pause busybox; do ctr --namespace k8s.io images import $image.tar; done
cat >/var/lib/kubelet/config.yaml <<END
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, staticPodPath: /etc/kubernetes/pods,
 enableServer: false, authentication: {webhook: {enabled: false}}, authorization: {mode: AlwaysAllow},
 makeIPTablesUtilChains: false, resolvConf: ""}
END
cat >/etc/systemd/system/kubelet.service <<'END'
[Unit]
After=containerd.service
[Service]
Environment=GOMAXPROCS=1
ExecStart=/usr/bin/kubelet \\
    --config=/var/lib/kubelet/config.yaml
Restart=always
[Install]
WantedBy=multi-user.target
END
systemctl enable --now kubelet"""
POD = """cat >/etc/kubernetes/pods/%(name)s.yaml <<END
---
{apiVersion: v1, kind: Pod, metadata: {name: %(name)s, namespace: %(name)s},
 spec: {terminationGracePeriodSeconds: 1,
 containers: [{name: main, image: busybox, imagePullPolicy: Never,
   command: [sh, -c, "trap exit TERM; uname -r; sleep inf & wait"]}]}}
END"""
# A Xen that panics, for want of an IOMMU, with another build id.
BREAK_XEN = """cd /usr/lib/hedge-xen; cp xen.gz build-id /root/; old=$(cat build-id); new=0000${old#????}
zcat /root/xen.gz | perl -0777 -pe 's/scrub-domheap credit2/dom0=pvh      credit2/' | gzip -1 >xen.gz
echo $new >build-id; hedge-boot install"""
FOR_EMULATION = r"printf 'HEDGE_XEN_OPTIONS=spec-ctrl=eager-fpu\r\n' >>/etc/default/hedge-xen; update-grub"
ON_A_SERVER = "hedge hedge-hypervisor hedge-kernel zonectl"
THE_MACHINE = "grep '^[^#]' /boot/grub/grub.cfg; ls /boot; grub-editenv - list; systemctl cat kubelet"


@pytest.fixture(autouse=True)
def no_leaks():
    """The shared node is not used."""


@pytest.fixture(scope="module")
def packages():
    make("deb")
    return {path.name.split("_")[0]: path for path in (BUILD / "deb").glob("*.deb")}


def test_lintian_has_no_complaint(packages):
    oci.run(CHECKOUT / "tools/build/install-packages", "lintian")
    result = subprocess.run(["lintian", "--allow-root", "--fail-on", "error,warning", *packages.values()],
                            capture_output=True, text=True)
    assert result.returncode == 0 and len(packages) == 5, result.stdout + result.stderr


def test_the_packaged_node_runs_a_zone(packages, tmp_path):
    """They are installed for real, in a view of this machine that goes with the test."""
    script = f"""for top in etc usr var; do
            cd {tmp_path}; mkdir $top $top.work
            mount -t overlay -o lowerdir=/$top,upperdir=$PWD/$top,workdir=$PWD/$top.work overlay /$top
        done
        dpkg --install {packages['zonectl']} {packages['hedge-node']} >&2
        export HEDGE_HOME={tmp_path}/home; trap 'zonectl node rm >&2' EXIT
        zonectl node up --offline >&2; zonectl run --rm --network none busybox uname -r
        . /usr/share/bash-completion/completions/zonectl
        for line in 'conf' 'config re' 'run --rest' 'run bus'; do
            COMP_WORDS=(zonectl $line); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _zonectl zonectl "${{COMP_WORDS[-1]}}"; echo "${{COMPREPLY[*]}}"
        done"""
    release, *completed = oci.run("unshare", "--mount", "bash", "-ec", script).decode().split()
    assert release.endswith("-hedge") and completed == ["config", "reload", "--restart", "busybox"]


def status(server):
    return json.loads(server.sh("zonectl status -o json", check=False))


def kernels_of(server, pod, count=1):
    """Waits until that many of its containers have run, and returns what the last one said."""
    script = f"cat /var/log/pods/{pod}_*/main/{count - 1}.log 2>/dev/null || true"
    return wait_for(lambda: server.sh(script), f"the pod {pod} to run", PATIENCE).split()[-1]


def check_a_first_boot(server):
    assert server.sh("systemctl --failed --no-legend") == ""
    rated = server.sh("systemd-analyze security hedge-confirm-boot.service | grep Overall")
    assert " OK" in rated
    assert all(service["healthy"] for service in status(server)["services"])
    assert status(server)["exclusive_pinning"] and not status(server)["reboot_pending"]
    assert server.sh("zonectl run --rm busybox uname -r").endswith("-hedge\n")
    server.sh("zonectl run -d --restart always --name kept busybox sleep inf")
    assert "ID_FS_TYPE" not in server.sh("udevadm settle; udevadm info /dev/dm-* /dev/loop[0-9]*")


def check_that_kubelet_uses_hedge(server):
    server.sh("echo 'kubernetes: {force_namespaces: zoned}' >>/etc/hedge/hedge.yaml; zonectl config reload\n"
              + POD % {"name": "zoned"})
    assert kernels_of(server, "zoned").endswith("-hedge")
    assert 'namespace="zoned",pod="zoned-server"' in server.sh("zonectl metrics")
    server.sh("rm /etc/kubernetes/pods/zoned.yaml")


def check_an_upgrade(server):
    before, domain = status(server)["services"], server.sh("zonectl inspect kept | grep domain")
    said = server.sh("dpkg --install /root/later.package /root/hedge-kernel_*.deb")
    assert said.count("upgraded, and healthy") == 4
    assert all(new["release"] != old["release"] for new, old in zip(status(server)["services"], before))
    assert server.sh("zonectl inspect kept | grep domain") == domain


def later_release(package, directory):
    oci.run("sh", "-ec", f"""dpkg-deb --raw-extract {package} tree; echo >>tree/usr/sbin/zoned
        rm tree/DEBIAN/md5sums; sed -i 's/^Version: .*/&.1/' tree/DEBIAN/control
        dpkg-deb -Zgzip --build tree later""", cwd=directory)
    return directory / "later"


def check_that_a_bad_xen_is_left_behind(server):
    server.sh(BREAK_XEN)
    assert status(server)["reboot_pending"] and not status(server)["xen_fell_back"]
    server.reboot()
    assert "Panic on CPU" in server.serial_log.read_text(errors="replace")
    assert status(server)["xen_fell_back"] and "hedge_xen_fell_back 1" in server.sh("zonectl metrics")
    wait_for(lambda: "Up " in server.sh("zonectl ps | grep kept", check=False), "the zone to be back")
    assert server.sh("grep -c 'Xen version' /var/lib/hedge/logs/xen.log") == "2\n"


def check_a_purge(server):
    server.sh(f"dpkg --purge {ON_A_SERVER}")
    assert server.sh("find /etc /usr /var/lib -xdev -name '*hedge*' ! -path '*/hedge-cluster*'") == ""


def test_a_server_with_kubelet_becomes_a_node_and_itself_again(packages, tmp_path):
    cluster = CHECKOUT / "tools/cluster/root-zone"
    files = {"kubelet": find_programs() / "kubelet", "pause.tar": BUILD / "cluster/pause.tar",
             "busybox.tar": BUILD / "images/busybox.tar", "cni.conflist": cluster / "10-cluster.conflist",
             "containerd.toml": cluster / "containerd.toml",
             "later.package": later_release(packages["hedge"], tmp_path)}
    with debian_server([path for name, path in packages.items() if name != "hedge-node"], files) as server:
        server.sh(f"{KUBELET}\n{POD % {'name': 'plain'}}")
        release, before = kernels_of(server, "plain"), server.sh(THE_MACHINE)

        server.sh(f"dpkg --install /root/*.deb\n{FOR_EMULATION}")
        assert "installed, but not running" in server.sh("zonectl doctor")
        server.reboot()
        check_a_first_boot(server)
        assert kernels_of(server, "plain", 2) == release
        check_that_kubelet_uses_hedge(server)
        check_an_upgrade(server)
        check_that_a_bad_xen_is_left_behind(server)

        server.sh(f"dpkg --remove {ON_A_SERVER}")
        server.reboot()
        assert server.sh(THE_MACHINE) == before
        server.sh("[ ! -e /proc/xen ]; [ -s /var/lib/hedge/zones.db ]\n" + POD % {"name": "later"})
        assert kernels_of(server, "later") == release
        check_a_purge(server)


def test_a_plain_server_becomes_a_node(packages):
    with debian_server([path for name, path in packages.items() if name != "hedge-node"], {}) as server:
        server.sh(f"dpkg --purge containerd; dpkg --install /root/*.deb\n{FOR_EMULATION}")
        server.reboot()
        check_a_first_boot(server)
        server.sh(f"dpkg --remove {ON_A_SERVER}")
        check_a_purge(server)
