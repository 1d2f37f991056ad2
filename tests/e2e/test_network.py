"""Zones on networks that real CNI plugins make. tests/unit/net-attach.c has more of their failures."""

import json
import re
import subprocess

import pytest

from support.node import wait_for
from support.surroundings import (NEAR, NEAR_TOO, NETWORKED, OUTSIDE, PROBE, inside, probe_image, refusal,
                                  surrounded, wait_ready)

TEN_MIB = 10 << 20

# Beyond Calico's shape, it has a gateway that answers no ARP, and a tc filter that accepts every frame.
CALICO = f"""#!/bin/sh -e
if [ $CNI_COMMAND = DEL ]; then ip link del cali0 || true; exit; fi
ns=${{CNI_NETNS##*/}}
ip link add name cali0 address ee:ee:ee:ee:ee:ee up type veth \\
    peer name eth0 address 02:00:00:00:00:07 netns $ns
echo 1 >/proc/sys/net/ipv4/conf/cali0/proxy_arp
echo 1 >/proc/sys/net/ipv4/conf/cali0/forwarding
echo 0 >/proc/sys/net/ipv4/neigh/cali0/proxy_delay
ip route add 10.65.0.7 dev cali0
ip -n $ns -batch - <<END
link set eth0 up
address add 10.65.0.7/32 dev eth0
route add 169.254.1.1 dev eth0 scope link
route add default via 169.254.1.1
neighbour add 169.254.2.2 lladdr ee:ee:ee:ee:ee:ee dev eth0
route add {NEAR_TOO} via 169.254.2.2 dev eth0 onlink mtu 1450
route add ::/0 dev eth0
route add prohibit {OUTSIDE} table 7
rule add to {OUTSIDE} table 7 priority 100
END
tc -n $ns -batch - <<END
qdisc add dev eth0 clsact
filter add dev eth0 ingress protocol all u32 match u32 0 0 action pass
END
echo '{{"cniVersion": "1.0.0"}}'
"""

# Each ADD lasts until it is told to end.
HELD = """#!/bin/sh
[ $CNI_COMMAND = ADD ] || exit 0
echo ADD >>/run/held
until [ -e /run/held.over ]; do sleep 0.2; done
echo '{"cniVersion": "1.0.0"}'
"""


@pytest.fixture(scope="module", autouse=True)
def probe_imported(node):
    node.zonectl("image", "import", "-", input=probe_image())
    yield
    node.zonectl("image", "rm", "probe")


@pytest.fixture(autouse=True)
def no_configuration_left(node, no_leaks):
    yield
    node.remove_zones()
    node.sh("rm -f /etc/cni/net.d/test.* /opt/cni/bin/test /run/held*; ip link del hedge0 2>&- || true")


@pytest.fixture
def surroundings(node, no_leaks):
    with surrounded(node), node.configured("network: {node_access: 192.0.2.0/24:7}"):
        yield


def configure(node, *plugins, script=""):
    text = json.dumps({"cniVersion": "1.0.0", "name": "test", "plugins": plugins})
    node.sh("mkdir -p /etc/cni/net.d /opt/cni/bin; cat >/opt/cni/bin/test; chmod +x /opt/cni/bin/test; "
            f"echo '{text}' >/etc/cni/net.d/test.conflist", input=script.encode())


def checksum_errors(snmp):
    rows = [line.split() for line in snmp.splitlines()]
    counts = {names[0]: values[names.index("InCsumErrors")]
              for names, values in zip(rows[::2], rows[1::2]) if "InCsumErrors" in names}
    return counts["Tcp:"], counts["Udp:"]


def test_the_default_network(node, zone, surroundings):
    name = zone(*NETWORKED, "-p", "8007:7", "-p", f"{NEAR}:8008:7/udp", "--privileged", image="probe",
                command=("net-probe", "echo", "0.0.0.0", "7"))
    info = node.inspect(name)
    [address] = info["addresses"]
    assert address.startswith("10.87.")
    names = inside(node, name, "hostname; hostname -i; cat /etc/resolv.conf; ls /sys/class/net/eth0/queues")
    assert names.split() == [name, address, "nameserver", "10.0.2.3", "rx-0", "tx-0"]
    assert f"port 8007/tcp is already published by zone {name}" in refusal(node, *NETWORKED, "-p", "8007:80")

    # Neither daemon carries a packet.
    wait_ready(node, name)
    before = node.sh("systemctl kill --signal KILL zone-net zoned; systemctl stop zone-net; "
                     "cat /proc/net/snmp")
    after = node.sh(f"net-probe tcp {address} 7 {TEN_MIB}; net-probe udp {address} 7 30000; "
                    f"net-probe tcp 127.0.0.1 8007; net-probe udp {NEAR} 8008; "
                    "ip netns exec outside net-probe tcp 198.51.100.1 8007; "
                    "systemctl start zone-net zoned; cat /proc/net/snmp")
    assert checksum_errors(after.stdout.decode()) == checksum_errors(before.stdout.decode())
    snmp = inside(node, name, f"net-probe tcp {OUTSIDE} 7 1000000; net-probe udp {OUTSIDE} 7 1400; "
                              f"net-probe tcp {NEAR} 8007; cat /proc/net/snmp")
    assert checksum_errors(snmp) == ("0", "0")

    # As a service mesh does it: what user 1337 sends is left alone, and all else comes to its sidecar.
    node.zonectl("run", "-d", "--zone", name, "--name", "sidecar", "-u", "1337", "probe",
                 "net-probe", "original", "127.0.0.1", "15001")
    wait_ready(node, f"{name}/sidecar")
    rule = "-t nat -A OUTPUT -p tcp -m owner ! --uid-owner 1337 -j REDIRECT --to-ports 15001"
    seen = inside(node, name, f"iptables-nft {rule} -d {NEAR}; nc {NEAR} 7; "
                              f"iptables-legacy {rule} -d {NEAR_TOO}; nc {NEAR_TOO} 9")
    assert seen.split() == [f"{NEAR}:7", f"{NEAR_TOO}:9"]
    inside(node, f"{name}/sidecar", f"net-probe tcp {NEAR} 7 100")

    node.zonectl("rm", "-f", name)
    assert info["id"].encode() not in node.sh("iptables-save; ls /var/lib/hedge/networks").stdout


def test_calicos_shape_and_whole_records(node, zone, surroundings):
    configure(node, {"type": "test"}, script=CALICO)
    name = zone(*NETWORKED, image="probe",
                command=("sh", "-c", f"net-probe udp {NEAR_TOO} 7; echo ready $?; sleep infinity"))
    wait_ready(node, name)
    assert node.zonectl("logs", name).stdout == b"ready 0\n", "the first packet arrives"
    seen = inside(node, name, f"""
        net-probe tcp {NEAR} 7 100000
        /bin/ping -q -c 1 -W 60 -M do -s 1422 {NEAR_TOO}
        /bin/ping -c 1 -M do -s 1423 {NEAR_TOO} 2>&1 || net-probe udp {OUTSIDE} 7 2>&1 || true
        ip link show eth0; ip neigh; ip -6 route; ip rule""")
    for part in ("message too long, mtu=1450", "connect: Permission denied", "mtu 1500", "default dev eth0",
                 "ether 02:00:00:00:00:07", "169.254.2.2 dev eth0 lladdr ee:ee:ee:ee:ee:ee .*PERMANENT",
                 "169.254.1.1 dev eth0 lladdr ee:ee:ee:ee:ee:ee", f"100:\tfrom all to {OUTSIDE} lookup 7"):
        assert re.search(part, seen)
    info = node.inspect(name)
    assert info["addresses"] == ["10.65.0.7"]
    passed = node.sh(f"tc -s -n hedge-{info['id']} filter show dev eth0 ingress").stdout
    assert int(re.search(rb"Sent (\d+) bytes", passed)[1]) > 100000


def test_ptp_with_both_families_and_jumbo_frames(node, zone):
    ranges = [[{"subnet": "fd00:66::/64", "rangeStart": "fd00:66::7", "rangeEnd": "fd00:66::7"}],
              [{"subnet": "10.66.0.0/24", "rangeStart": "10.66.0.7", "rangeEnd": "10.66.0.7"}]]
    single = {"cniVersion": "0.3.1", "name": "test", "type": "ptp", "mtu": 9000,
              "ipam": {"type": "host-local", "ranges": ranges}}
    node.sh("mkdir -p /etc/cni/net.d; cat >/etc/cni/net.d/test.conf",
            input=json.dumps(single, indent=2).replace("\n", "\r\n").encode("utf-8-sig"))
    assert "no plugin of the CNI network test has the capability" in refusal(node, *NETWORKED, "-p", "80:80")
    name = zone(*NETWORKED, image="probe", command=("net-probe", "echo", "fd00:66::7", "7"))
    wait_ready(node, name)
    assert node.inspect(name)["addresses"] == ["10.66.0.7", "fd00:66::7"]
    inside(node, name, "/bin/ping -c 1 -W 60 -M do -s 8972 10.66.0.1; "
                       "/bin/ping -c 1 -W 60 -M do -s 8952 fd00:66::1; "
                       f"grep -x 'fd00:66::7.{name}' /etc/hosts")
    node.sh("cat >/root/net-probe; chmod +x /root/net-probe; /root/net-probe tcp fd00:66::7 7 1000000; "
            "/root/net-probe udp fd00:66::7 7 20000; rm /root/net-probe", input=PROBE.read_bytes())


def test_refusals_name_their_cause(node):
    configure(node, {"type": "bridge", "bridge": "hedge0",
                     "ipam": {"type": "host-local", "subnet": "10.0.0.0/33"}})
    assert "plugin bridge failed (ADD): invalid CIDR address: 10.0.0.0/33" in refusal(node, *NETWORKED)
    assert "-p needs a network, and HEDGE_NETWORK is none" in refusal(node, "-p", "80:80")
    assert "cannot share the host network" in refusal(node, "--net", "host")
    assert "cannot go with --zone" in refusal(node, "--zone", "any", "-p", "80:80")


def test_daemons_die_while_a_plugin_runs(node):
    configure(node, {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.66.0.0/24"}},
              {"type": "test"}, script=HELD)
    held = "until [ -e /run/held ]; do sleep 0.5; done"

    def start():
        return node.spawn("run", "-d", *NETWORKED, "busybox", "sleep", "infinity", stdout=subprocess.PIPE)

    # Then the plugins are undone and run again. Meanwhile the zone waits for longer than two heartbeats.
    run = start()
    node.sh(f"{held}; systemctl kill --signal KILL zone-net; sleep 15; touch /run/held.over")
    survivor = run.communicate(timeout=180)[0].decode().strip()
    assert run.returncode == 0
    assert node.sh("cat /run/held; rm /run/held*").stdout == b"ADD\nADD\n"

    # Then that zone is given up, and its plugin, which never ends, is killed.
    run = start()
    node.sh(f"{held}; systemctl kill --signal KILL zoned")
    run.communicate(timeout=180)
    assert run.returncode == 125
    wait_for(lambda: node.sh("ls /var/lib/hedge/networks").stdout.decode().split() == [survivor],
             "the second network to go")
    inside(node, survivor, "ping -c 1 -W 60 10.66.0.1")

    # A zone without a record is removed, and its network too, even if zone-net is down at first.
    node.sh("systemctl stop zoned zone-net; rm /var/lib/hedge/zones.db*; "
            "systemctl start zoned; systemctl start zone-net")
    wait_for(lambda: not node.zonectl("ps", "-aq").stdout, "the zone without a record to go")
