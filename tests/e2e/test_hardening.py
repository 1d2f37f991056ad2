"""The root zone: what its programs may do, and who may call them. And what Xen tells a zone."""

import re

import pytest

from support import oci
from support.node import BUILD

STAGE = BUILD / "stage/usr"
UNITS = sorted(path.name for path in (STAGE / "lib/systemd/system").glob("*.service"))
DAEMONS = ("zoned", "zone-net", "zone-cri", "zone-orchestrator", "hedge-xenstored")
AS_NOBODY = "setpriv --reuid 65534 --regid 65534"
DOMID_SELF = 0x7ff0
SYS_MODULE, SYS_RAWIO, SYS_BOOT = (1 << bit for bit in (16, 17, 22))


def test_every_unit_is_rated_ok_and_runs_confined(node):
    rated = node.sh(f"systemd-analyze security {' '.join(UNITS)} | grep Overall").stdout.decode()
    levels = [float(level) for level in re.findall(r"service: ([\d.]+)", rated)]
    assert len(levels) == len(UNITS) >= 8 and max(levels) < 5, rated

    said = node.sh(f"""for pid in $(systemctl show -P MainPID {' '.join(DAEMONS)}); do
        echo $(grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/$pid/status | cut -f2) \\
             $([ -w /proc/$pid/root/etc -o -w /proc/$pid/root/usr ] && echo writable || echo read-only)
        done""").stdout.decode()
    for name, line in zip(DAEMONS, said.splitlines(), strict=True):
        capabilities, *rest = line.split()
        assert not int(capabilities, 16) & (SYS_MODULE | SYS_RAWIO | SYS_BOOT), name
        assert rest == ["1", "2", "read-only"], name


def test_zone_net_writes_only_the_networks_settings_and_shows_its_namespaces(node, zone):
    name = node.inspect(zone("--network", "default"))["id"]
    said = node.sh(f"""stat -f -c %T /run/netns/hedge-{name}
        nsenter -m -t $(systemctl show -P MainPID zone-net) \\
            sh -c 'for f; do [ ! -w $f ] || echo $f; done' - \\
            /root /sys/fs/cgroup /proc/sys/kernel/core_pattern /proc/sys/net/ipv4/ip_forward""")
    assert said.stdout.split() == [b"nsfs", b"/proc/sys/net/ipv4/ip_forward"]
    node.remove_zones()
    node.sh("ip link del hedge0")


def test_nothing_listens_beyond_loopback(node):
    listening = [line.split()[4] for line in node.sh("ss -Hltun").stdout.decode().splitlines()]
    assert "127.0.0.1:9779" in listening and all(each.startswith("127.0.0.1:") for each in listening)


@pytest.mark.unsanitized
@pytest.mark.parametrize("program", [
    "bin/zonectl", *(f"sbin/{name}" for name in DAEMONS[:4]),
    *(f"libexec/hedge/zone-{name}"
      for name in ("warden", "image", "share", "names", "tunnel", "memory"))])
def test_a_program_is_built_hardened(program):
    said = oci.run("readelf", "--wide", "--segments", "--dynamic", "--syms", STAGE / program).decode()
    assert re.search(r"Flags: NOW PIE", said) and "GNU_RELRO" in said
    assert re.search(r"GNU_STACK .* RW  ", said)
    assert "__stack_chk_fail" in said and re.search(r"printf_chk", said)


def test_the_api_is_roots_and_a_configured_groups(node):
    def is_served(groups):
        return node.sh(f"{AS_NOBODY} {groups} zonectl ps", check=False).returncode == 0

    assert not is_served("--groups users")
    with node.configured("api: {group: users}"):
        assert is_served("--groups mail,users") and not is_served("--groups mail")
        node.sh("chmod 666 /run/hedge/zoned.sock")
        assert not is_served("--groups mail"), "by its credentials"
        with pytest.raises(AssertionError, match='there is no group "nobody-at-all"'):
            node.configure("api: {group: nobody-at-all}")
        assert is_served("--groups users")
    assert not is_served("--groups users")
    assert node.sh("stat -c %a /run/hedge/zoned.sock").stdout == b"600\n"


def test_it_has_no_modules_but_those_that_it_needs(node):
    shipped = set(re.findall(r"(\S+)\.ko:", node.sh("cat /lib/modules/*/modules.dep").stdout.decode()))
    assert "kernel/drivers/net/xen-netback/xen-netback" in shipped and len(shipped) < 140
    said = node.sh("modprobe --all dccp rds tipc cramfs udf n_hdlc", check=False).stderr
    assert said.count(b"not found") == 6


@pytest.mark.soak
def test_no_hypercall_tells_of_another_zone_or_reaches_its_grants(node, zone):
    def allowed(domain):
        return node.zonectl("exec", curious, "/probe", str(domain)).stdout.decode().split()

    node.zonectl("image", "import", oci.debian_kernel_archive(), timeout=600)
    curious, other = zone("--kernel", "debian-kernel", "--privileged"), zone()
    module = node.sh("cat $(modinfo --filename xen-privcmd)").stdout
    node.zonectl("exec", "-i", curious, "sh", "-ec", """cat >/privcmd.ko; insmod /privcmd.ko unrestricted=1
        mkdir -p /dev/xen
        [ -e /dev/xen/privcmd ] || mknod /dev/xen/privcmd c $(tr : ' ' </sys/class/misc/xen!privcmd/dev)""",
                 input=module)
    node.zonectl("exec", "-i", curious, "sh", "-c", "cat >/probe; chmod +x /probe",
                 input=(BUILD / "tests/hypercall-probe").read_bytes())
    assert allowed(node.inspect(other)["domain"]) == []
    assert allowed(0) == ["grant-map", "grant-copy"]
    assert {"memory", "memory-limit", "event-channels", "grant-table"} <= set(allowed(DOMID_SELF))
