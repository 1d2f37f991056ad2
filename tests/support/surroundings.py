"""Hosts for zones to talk to, inside the node, and an image to do it with."""

import contextlib
import json
import re
from pathlib import Path

from support import oci
from support.node import BUILD, wait_for

PROBE = BUILD / "tests/net-probe"
NETWORKED = ("--network", "default")
# Two addresses of the root zone, and one beyond it that has no route back to any zone.
NEAR, NEAR_TOO, OUTSIDE = "192.0.2.1", "192.0.2.2", "198.51.100.2"
# The one that the node's resolv.conf names. Here it is beside OUTSIDE, which is its answer to every query.
RESOLVER = "10.0.2.3"

SURROUNDINGS = f"""
cat >/usr/local/bin/net-probe; chmod +x /usr/local/bin/net-probe
mkdir -p /etc/cni/net.d /opt/cni/bin
ip netns add outside
ip -batch - <<END
link add name outward up type veth peer name inward netns outside
address add 198.51.100.1/24 dev outward
address add {NEAR} dev outward
address add {NEAR_TOO} dev outward
route add 169.254.1.1 dev outward
route add {RESOLVER} dev outward
END
ip -n outside -batch - <<END
link set inward up
address add {OUTSIDE}/24 dev inward
address add {RESOLVER} dev inward
END
systemd-run --quiet --unit echoes -p StandardOutput=truncate:/run/echoes sh -c '
    ip netns exec outside net-probe resolve {RESOLVER} 53 {OUTSIDE} &
    net-probe echo {NEAR} 7 & net-probe echo {NEAR_TOO} 7 & ip netns exec outside net-probe echo {OUTSIDE} 7'
until [ "$(grep -sc ready /run/echoes)" = 4 ]; do sleep 0.2; done
"""


def probe_image():
    """busybox and net-probe, and this machine's ping and iptables with their libraries."""
    programs = {"net-probe": PROBE, "ping": "/usr/bin/ping", "iptables-nft": "/usr/sbin/xtables-nft-multi",
                "iptables-legacy": "/usr/sbin/xtables-legacy-multi"}
    extensions = [path for name in ("REDIRECT", "NAT", "DNAT", "owner", "tcp", "standard")
                  for path in Path("/usr/lib/x86_64-linux-gnu/xtables").glob(f"lib*t_{name}.so")]
    libraries = set(re.findall(r"(/\S+) \(0x", oci.run("ldd", *programs.values(), *extensions).decode()))
    files = {**{f"bin/{name}": path for name, path in programs.items()}, "bin/busybox": "/bin/busybox",
             **{str(path)[1:]: path for path in (*libraries, *extensions)}}
    applets = set(oci.run("busybox", "--list").decode().split()) - {"busybox", *programs}
    layer = oci.tar(*(oci.file(name, Path(path).read_bytes(), 0o755) for name, path in files.items()),
                    *(oci.symlink(f"bin/{applet}", "busybox") for applet in applets), oci.directory("run"))
    return oci.archive(oci.Image(layer, methods=("plain",)), "probe:latest")


@contextlib.contextmanager
def surrounded(node):
    node.sh(SURROUNDINGS, input=PROBE.read_bytes())
    yield
    node.sh("systemctl stop echoes; ip link del outward; ip netns del outside; "
            "rm /usr/local/bin/net-probe /run/echoes")


def inside(node, name, script):
    return node.zonectl("exec", name, "sh", "-ec", script).stdout.decode()


def refusal(node, *options):
    result = node.zonectl("run", *options, "busybox", "true", check=False)
    assert result.returncode == 125
    return result.stderr.decode()


def wait_ready(node, name):
    wait_for(lambda: b"ready" in node.zonectl("logs", name).stdout, f"{name} to listen")


def flows(node, name):
    return [json.loads(line) for line in node.zonectl("flows", "-o", "json", name).stdout.splitlines()]


def wait_denied(node, name, rule, **fields):
    wanted = {"verdict": "denied", "rule": rule, **fields}.items()
    wait_for(lambda: any(wanted <= flow.items() for flow in flows(node, name)), f"a denial by {rule}")
