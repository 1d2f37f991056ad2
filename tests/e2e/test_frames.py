"""Frames that a privileged container makes by hand, through Xen's own network card, in both families."""

import json
import subprocess
from collections import Counter

import pytest

from support.filter_rig import FAR, FAR6, GATEWAY, NETWORK
from support.forgeries import ONLY_PORT_80, OTHER, OTHER_MAC, forgeries, hidden_ports
from support.node import wait_for
from support.packets import UDP, arp, ip, udp
from support.surroundings import NETWORKED, PROBE, flows, inside, probe_image

# No interface has such an address, so the frames go no further than the bridge. The sixth byte is a number.
TO_MAC = bytes.fromhex("0200000077")


@pytest.fixture(scope="module", autouse=True)
def network(node):
    node.zonectl("image", "import", "-", input=probe_image())
    configuration = {**NETWORK, "plugins": [{**NETWORK["plugins"][0], "bridge": "frames0"}]}
    node.sh("cat >/var/tmp/net-probe; chmod +x /var/tmp/net-probe; mkdir -p /etc/cni/net.d\n"
            f"echo '{json.dumps(configuration)}' >/etc/cni/net.d/frames.conflist", input=PROBE.read_bytes())
    yield
    node.sh("rm /var/tmp/net-probe /etc/cni/net.d/frames.conflist; ip link del frames0")
    node.zonectl("image", "rm", "probe")


class Sender:
    def __init__(self, node, zone, *options):
        self.node, self.name = node, zone(*NETWORKED, "--privileged", *options, image="probe")
        info = node.inspect(self.name)
        self.namespace = f"hedge-{info['id']}"
        self.own, self.own6 = (address.split("/")[0] for address in info["addresses"])
        self.mac = bytes.fromhex(inside(node, self.name, "cat /sys/class/net/eth0/address").replace(":", ""))

    def frame(self, number, packet, source=None):
        return (TO_MAC + bytes([number]) + (source or self.mac) + packet).hex()

    def passed(self, packets, source=None):
        """Which of them come out on the CNI's side."""
        frames = [self.frame(number, packet, source) for number, packet in enumerate(packets, 1)]
        last = self.frame(0, arp(self.mac, self.own, OTHER))
        with self.node.spawn("node", "exec", "--", "nsenter", f"--net=/run/netns/{self.namespace}",
                             "/var/tmp/net-probe", "watch", TO_MAC.hex(), stdout=subprocess.PIPE) as watcher:
            assert watcher.stdout.readline() == b"ready\n"
            inside(self.node, self.name, f"net-probe send {' '.join(frames)}")
            # A packet rate can stop this one too.
            wait_for(lambda: inside(self.node, self.name, f"net-probe send {last}") or
                     watcher.poll() is not None, "the last frame")
            numbers = watcher.stdout.read().split()
        assert watcher.returncode == 0
        return [b"%d" % number in numbers for number in range(1, len(frames) + 1)]

    def denials(self):
        counts = Counter()
        for flow in flows(self.node, self.name):
            if flow["verdict"] == "denied":
                counts[flow["rule"]] += flow["sent_packets"]
        return +counts

    def check(self, cases):
        before = self.denials()
        assert self.passed(packet for packet, _ in cases) == [not rule for _, rule in cases]
        assert self.denials() - before == Counter(rule for _, rule in cases if rule)


def test_no_forgery_header_or_fragment_gets_through(node, zone):
    sender = Sender(node, zone)
    sender.check(forgeries(sender.own, sender.own6, sender.mac))
    assert sender.passed([ip(sender.own, FAR, UDP, udp(1, 2))], OTHER_MAC) == [False]
    node.zonectl("policy", "--allow", ",".join(ONLY_PORT_80), sender.name)
    cases = hidden_ports(sender.own, sender.own6)
    sender.check(cases)

    node.sh("systemctl stop zone-net")
    try:
        assert sender.passed(packet for packet, _ in cases) == [not rule for _, rule in cases]
    finally:
        node.sh("systemctl start zone-net")


def test_ingress_rules_in_both_families_and_a_count_of_lost_records(node, zone):
    sender = Sender(node, zone)
    callee = Sender(node, zone, "--allow-from", f"{sender.own}:80,[{sender.own6}]:81", "--deny", "*")
    packets = [ip(source, destination, UDP, udp(1, port)) for port in (80, 81)
               for source, destination in ((sender.own, callee.own), (sender.own6, callee.own6))]
    node.zonectl("exec", sender.name, "net-probe", "send",
                 *((callee.mac + sender.mac + packet).hex() for packet in packets))
    expected = {(sender.own, 80, "allowed"), (sender.own, 81, "denied"), (sender.own6, 80, "denied"),
                (sender.own6, 81, "allowed")}
    wait_for(lambda: expected <= {(flow["peer_address"], flow["zone_port"], flow["verdict"])
                                  for flow in flows(node, callee.name)}, "each of these verdicts")

    # Sent quickly they are over the rate of records, and slowly they fill the ring.
    node.sh("systemctl stop zone-net")
    try:
        frame = callee.frame(1, ip(callee.own, FAR, UDP, udp(1, 2, b"")))
        inside(node, callee.name, f"yes {frame} | head -n 9000 | xargs net-probe send")
    finally:
        node.sh("systemctl start zone-net")
    assert f"records of zone {callee.name} were lost" in node.zonectl("flows", callee.name).stderr.decode()


def test_a_full_table_and_a_packet_rate_hold_back_only_their_zone(node, zone):
    with node.configured("network: {flows: 16}"):
        full, other = Sender(node, zone), Sender(node, zone)
        passed = full.passed(ip(full.own6, FAR6, UDP, udp(1, port)) for port in range(1, 41))
        assert all(passed[:16]) and full.denials() == {"too many flows": passed.count(False)}
        inside(node, other.name, f"ping -c 1 -W 60 {GATEWAY}")
        assert other.denials() == {}
    node.zonectl("policy", "--packet-rate", "2", other.name)
    passed = other.passed([ip(other.own, FAR, UDP, udp(1, 2))] * 100)
    assert passed.count(False) > 50 and other.denials()["packet rate"] >= passed.count(False)


def test_too_many_denials_lead_to_quarantine(node, zone):
    with node.configured("quarantine: {denials_per_minute: 5}"):
        noisy = Sender(node, zone, "--allow", ONLY_PORT_80[0])
        frames = [noisy.frame(1, ip(noisy.own, FAR, UDP, udp(1, port))) for port in range(1, 21)]
        node.zonectl("exec", noisy.name, "net-probe", "send", *frames, check=False)
        quarantine = wait_for(lambda: node.inspect(noisy.name).get("quarantine"), "its quarantine")
    node.zonectl("release", noisy.name)
    assert "quarantine.denials_per_minute" in quarantine["reason"]
