"""What no zone may do, whatever its rules."""

import socket
import struct

from support.filter_rig import (FAR, FAR6, GATEWAY, GATEWAY6, LINK_LOCAL, NODE, NODE6, RESOLVER, has_waiting,
                                sh)
from support.forgeries import ONLY_PORT_80, OTHER, OTHER_MAC, forgeries, hidden_ports
from support.node import wait_for
from support.packets import UDP, arp, ip, udp

TO_MAC = bytes.fromhex("020000000098")


class Wire:
    """Sends frames as the zone, and sees what comes out on the CNI's side."""

    def __init__(self, rig, zone):
        self.zone = zone
        self.near, self.far = rig.tap(zone.name, "eth0"), rig.tap(zone.outer, "eth0")

    def passes(self, packet, source=None):
        frame = TO_MAC + (source or self.zone.mac) + packet
        marker = OTHER_MAC + self.zone.mac + arp(self.zone.mac, self.zone.address, OTHER)
        self.near.send(frame)
        self.near.send(marker)
        return any([seen[:6] == TO_MAC for seen in iter(lambda: self.far.recv(9999), marker)])

    def denial(self, packet, source=None):
        def count():
            counts = {}
            for flow in self.zone.flows():
                counts[flow.rule] = counts.get(flow.rule, 0) + flow.sent_packets * flow.verdict
            return counts
        before = count()
        assert not self.passes(packet, source)
        [rule] = [rule for rule, number in count().items() if number > before.get(rule, 0)]
        return rule

    def check(self, cases):
        for packet, rule in cases:
            assert self.denial(packet) == rule if rule else self.passes(packet), (rule, packet.hex())


def test_forged_frames_are_stopped_and_named(rig, zone):
    made = zone()
    wire = Wire(rig, made)
    assert wire.denial(ip(made.address, FAR, UDP, udp(1, 2)), OTHER_MAC) == "forged MAC address"
    wire.check(forgeries(made.address, made.address6, made.mac))


def test_no_header_or_fragment_hides_a_port(rig, zone):
    made = zone(egress=ONLY_PORT_80)
    Wire(rig, made).check(hidden_ports(made.address, made.address6))

    for address in FAR, FAR6:
        server = rig.listen("outside", address, 80, socket.SOCK_DGRAM)
        client = rig.open(made.name, address, socket.SOCK_DGRAM)
        client.sendto(bytes(20000), (address, 80))
        server.sendto(*server.recvfrom(65535))
        assert client.recv(65535) == bytes(20000)


def test_the_node_and_link_local_addresses_are_closed(rig, zone):
    made = zone(ports=[{"protocol": "tcp", "zone_port": 80, "node_port": 8080}])
    other = zone()
    service, datagrams = rig.listen(None, "::", 22), rig.listen(None, "::", 161, socket.SOCK_DGRAM)
    rig.listen("outside", LINK_LOCAL, 80)
    sh("ip address add 192.0.2.9 dev outward")
    rig.cleanup.callback(sh, "ip address del 192.0.2.9 dev outward")
    rig.ask(status={})
    for address in GATEWAY, GATEWAY6, NODE, NODE6, "192.0.2.9":
        assert other.reach(address, 22) == ("denied", "service of the node")
        assert other.reach(address, 161, socket.SOCK_DGRAM) == ("denied", "service of the node")
    assert other.reach("224.0.0.1", 161, socket.SOCK_DGRAM) == ("denied", "service of the node")
    assert other.reach(LINK_LOCAL, 80) == ("denied", "link-local address")
    assert not has_waiting(datagrams)

    other.connect(rig.listen(made.name, made.address, 80), NODE, 8080)
    sh(f"for to in {GATEWAY} {GATEWAY6} {FAR}; do "
       f"ip netns exec {other.name} busybox ping -c 1 -W 30 $to; done")

    # A flow that found no service does not reach one that starts later.
    early = rig.open(other.name, NODE, socket.SOCK_DGRAM)
    early.sendto(b"first", (NODE, 162))
    assert other.verdict(lambda flow: flow.peer_port == 162)[0] == "allowed"
    late = rig.listen(None, NODE, 162, socket.SOCK_DGRAM)
    early.sendto(b"second", (NODE, 162))
    assert other.verdict(lambda flow: flow.peer_port == 162) == ("denied", "service of the node")
    assert not has_waiting(late)

    rig.start({"node_access": [f"{NODE}:22/tcp", LINK_LOCAL]})
    other.connect(service, NODE, 22)
    assert other.reach(LINK_LOCAL, 80) == ("allowed", f"node access: allow {LINK_LOCAL}")
    assert other.reach(GATEWAY, 22) == ("denied", "service of the node")


def test_a_resolver_on_the_node_is_open_at_its_port_alone(rig, zone):
    made = zone(resolvers=[NODE, LINK_LOCAL], egress=[FAR, "*:22"])
    for port in 22, 53:
        rig.listen(None, NODE, port)
    assert made.reach(NODE, 53) == made.reach(LINK_LOCAL, 53, socket.SOCK_DGRAM) == ("allowed", "resolver")
    assert made.reach(NODE, 22) == ("denied", "service of the node")
    assert made.reach(RESOLVER, 53) == ("denied", "no rule allows it")


def test_errors_about_a_flow_reach_their_sender(rig, zone):
    made = zone(egress=[FAR, FAR6], ingress=[f"{FAR}:9/udp"])
    ways = (made.name, "0.0.0.0", FAR), (made.name, "::", FAR6), ("outside", FAR, made.address)
    for namespace, source, address in ways:
        client = rig.listen(namespace, source, 0, socket.SOCK_DGRAM)
        client.connect((address, 9))
        client.send(b"anyone?")
        wait_for(lambda: struct.unpack("i", client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR, 4))[0],
                 "a refusal")
