"""Packets that a zone might send, each with the rule that has to stop it, or with None."""

from support.filter_rig import FAR, FAR6, GATEWAY, GATEWAY6, LINK_LOCAL
from support.packets import (DESTINATION, FRAGMENT, HOP_BY_HOP, ICMP, ICMP6, IGMP, ROUTING, TCP, UDP, arp,
                             extension, fragment_header, icmp, ip, packed, tcp, udp)

OTHER_MAC = bytes.fromhex("020000000099")
OTHER, OTHER6 = "10.1.9.9", "fd00:1::99"
MORE_FRAGMENTS = 0x2000
ONLY_PORT_80 = (f"{FAR}:80", f"[{FAR6}]:80")


def discovery(source, kind, target, mac):
    return ip(source, "ff02::1", ICMP6, icmp(kind, packed(target) + b"\2\1" + mac), hops=255)


def in_order(packets):
    return [(packet, rule) for rule, some in packets.items() for packet in some]


def forgeries(own, own6, mac):
    """For a zone without rules."""
    return in_order({
        None: [ip(own, FAR, UDP, udp(1, 2)), ip(own6, FAR6, UDP, udp(1, 2)), arp(mac, own, OTHER),
               arp(mac, "0.0.0.0", own, 1), discovery(own6, 136, own6, mac),
               discovery(own6, 135, OTHER6, mac),
               ip(own, "224.0.0.22", IGMP, icmp(0x22), hops=1, options=b"\x94\4\0\0"),
               ip("::", "ff02::16", HOP_BY_HOP, extension(ICMP6) + icmp(143), hops=1)],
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
        "service of the node": [ip(own, "224.0.0.5", 89, bytes(24)), ip(own, GATEWAY, 47, bytes(24))],
        "link-local address": [ip(own, LINK_LOCAL, TCP, tcp(1, 80)), ip(own6, "fe80::7", TCP, tcp(1, 80))],
    })


def hidden_ports(own, own6):
    """For a zone whose rules are ONLY_PORT_80."""
    options = extension(DESTINATION) + extension(TCP)
    # netback copies a frame's first 128 bytes, and leaves the rest in the zone's memory.
    long_option = bytes([TCP, 31, 1, 252]) + bytes(252)
    return [*in_order({
        None: [ip(own6, FAR6, HOP_BY_HOP, options + tcp(1, 80)),
               ip(own6, FAR6, DESTINATION, long_option + tcp(2, 80))],
        "no rule allows it": [ip(own6, FAR6, HOP_BY_HOP, options + tcp(1, 81)),
                              ip(own6, FAR6, DESTINATION, long_option + tcp(2, 81)),
                              ip(own, FAR, TCP, tcp(1, 81) + bytes(4), MORE_FRAGMENTS),
                              ip(own6, FAR6, FRAGMENT,
                                 fragment_header(TCP, 0, True) + tcp(1, 81) + bytes(4))],
        "stray fragment": [ip(own, FAR, TCP, bytes(16), 3), ip(own, FAR, TCP, tcp(1, 80)[:8], MORE_FRAGMENTS),
                           ip(own6, FAR6, FRAGMENT, fragment_header(TCP, 24, False) + bytes(16))],
        "IP options or extension headers": [
            ip(own, FAR, TCP, tcp(1, 80), options=b"\x83\7\4" + packed(GATEWAY) + b"\0"),
            ip(own6, FAR6, ROUTING, extension(TCP) + tcp(1, 80)),
            ip(own6, FAR6, DESTINATION, extension(DESTINATION) * 4 + extension(TCP) + tcp(1, 80)),
            ip(own6, FAR6, FRAGMENT, fragment_header(DESTINATION, 0, True) + extension(TCP) + tcp(1, 80))],
    }),
        (ip(own, FAR, TCP, tcp(1, 80) + bytes(4), MORE_FRAGMENTS), None),
        (ip(own, FAR, TCP, bytes(16), 1), "stray fragment"),  # it would rewrite the flags
        (ip(own, FAR, TCP, bytes(16), 3), None)]
