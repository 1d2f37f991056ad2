"""What no zone may do, whatever its rules."""

import socket
import struct

from support.filter_rig import (FAR, FAR6, GATEWAY, GATEWAY6, LINK_LOCAL, NODE, NODE6, RESOLVER, has_waiting,
                                sh)
from support.node import wait_for
from support.packets import (DESTINATION, FRAGMENT, HOP_BY_HOP, ICMP, ICMP6, IGMP, ROUTING, TCP, UDP, arp,
                             extension, fragment_header, icmp, ip, packed, tcp, udp)

OTHER_MAC, TO_MAC = bytes.fromhex("020000000099"), bytes.fromhex("020000000098")
OTHER, OTHER6 = "10.1.9.9", "fd00:1::99"
MORE_FRAGMENTS = 0x2000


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


def discovery(source, kind, target, mac):
    return ip(source, "ff02::1", ICMP6, icmp(kind, packed(target) + b"\2\1" + mac), hops=255)


def test_forged_frames_are_stopped_and_named(rig, zone):
    made = zone()
    wire, own, own6, mac = Wire(rig, made), made.address, made.address6, made.mac
    for honest in (ip(own, FAR, UDP, udp(1, 2)), ip(own6, FAR6, UDP, udp(1, 2)), arp(mac, own, OTHER),
                   arp(mac, "0.0.0.0", own, 1), discovery(own6, 136, own6, mac),
                   discovery(own6, 135, OTHER6, mac),
                   ip(own, "224.0.0.22", IGMP, icmp(0x22), hops=1, options=b"\x94\4\0\0"),
                   ip("::", "ff02::16", HOP_BY_HOP, extension(ICMP6) + icmp(143), hops=1)):
        assert wire.passes(honest)
    assert wire.denial(ip(own, FAR, UDP, udp(1, 2)), OTHER_MAC) == "forged MAC address"
    stopped = {
        "forged address": [ip(OTHER, FAR, UDP, udp(1, 2)), ip(OTHER6, FAR6, UDP, udp(1, 2)),
                           ip("fe80::99", "ff02::1", ICMP6, icmp(128)), ip("::", FAR6, UDP, udp(1, 2)),
                           ip("0.0.0.0", "255.255.255.255", UDP, udp(68, 67))],
        "forged neighbour": [arp(mac, GATEWAY, own), arp(OTHER_MAC, own, GATEWAY),
                             arp(mac, "0.0.0.0", OTHER, 1),
                             discovery(own6, 136, GATEWAY6, mac), discovery(own6, 136, own6, OTHER_MAC),
                             discovery(own6, 135, GATEWAY6, OTHER_MAC), discovery("::", 135, OTHER6, mac)],
        "acting as a router": [ip(own6, "ff02::1", ICMP6, icmp(134)), ip(own6, OTHER6, ICMP6, icmp(137)),
                               ip(own6, "ff02::1", DESTINATION, extension(ICMP6) + icmp(134)),
                               ip(own6, "ff02::1", FRAGMENT, fragment_header(ICMP6, 0, True) + icmp(134)),
                               ip(own6, "ff02::1", ICMP6, icmp(130)), ip(own, OTHER, ICMP, icmp(5)),
                               ip(own, "224.0.0.1", ICMP, icmp(9)), ip(own, "224.0.0.1", IGMP, icmp(0x11))],
        "acting as a DHCP server": [ip(own, "255.255.255.255", UDP, udp(67, 68)),
                                    ip(own, OTHER, UDP, udp(9, 68)),
                                    ip(own6, OTHER6, UDP, udp(547, 546))],
        "neither IP nor ARP": [b"\x88\xcc" + bytes(50), b"\x81\0\0\5" + ip(own, FAR, UDP, udp(1, 2))],
        "malformed": [ip(own, FAR, TCP, tcp(1, 2)[:12]), ip(own6, f"::ffff:{FAR}", UDP, udp(1, 2)),
                      ip(own, FAR, IGMP, icmp(0x22)), b"\x08\0" + bytes(30)],
        "ICMP error without a flow": [ip(own, FAR, ICMP, icmp(3, ip(FAR, own, UDP, udp(5, 6))[2:]))],
        "service of the node": [ip(own, "224.0.0.5", 89, bytes(24)), ip(own, NODE, 47, bytes(24))],
    }
    for rule, packets in stopped.items():
        assert [wire.denial(packet) for packet in packets] == [rule] * len(packets)


def test_no_header_or_fragment_hides_a_port(rig, zone):
    made = zone(egress=[f"{FAR}:80", f"[{FAR6}]:80"])
    wire, own, own6 = Wire(rig, made), made.address, made.address6
    options = extension(DESTINATION) + extension(TCP)
    assert wire.passes(ip(own6, FAR6, HOP_BY_HOP, options + tcp(1, 80)))
    stopped = {
        "no rule allows it": [ip(own6, FAR6, HOP_BY_HOP, options + tcp(1, 81)),
                              ip(own, FAR, TCP, tcp(1, 81) + bytes(4), MORE_FRAGMENTS),
                              ip(own6, FAR6, FRAGMENT,
                                 fragment_header(TCP, 0, True) + tcp(1, 81) + bytes(4))],
        "stray fragment": [ip(own, FAR, TCP, bytes(16), 3), ip(own, FAR, TCP, tcp(1, 80)[:8], MORE_FRAGMENTS),
                           ip(own6, FAR6, FRAGMENT, fragment_header(TCP, 24, False) + bytes(16))],
        "IP options or extension headers": [
            ip(own, FAR, TCP, tcp(1, 80), options=b"\x83\7\4" + packed(NODE) + b"\0"),
            ip(own6, FAR6, ROUTING, extension(TCP) + tcp(1, 80)),
            ip(own6, FAR6, DESTINATION, extension(DESTINATION) * 4 + extension(TCP) + tcp(1, 80)),
            ip(own6, FAR6, FRAGMENT, fragment_header(DESTINATION, 0, True) + extension(TCP) + tcp(1, 80))],
    }
    for rule, packets in stopped.items():
        assert [wire.denial(packet) for packet in packets] == [rule] * len(packets)
    assert wire.passes(ip(own, FAR, TCP, tcp(1, 80) + bytes(4), MORE_FRAGMENTS))
    assert wire.denial(ip(own, FAR, TCP, bytes(16), 1)) == "stray fragment", "it would rewrite the flags"
    assert wire.passes(ip(own, FAR, TCP, bytes(16), 3))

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
