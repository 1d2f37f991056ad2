"""Frames and DNS messages, built by hand so that they can be wrong."""

import socket
import struct
from ipaddress import ip_address

ICMP, IGMP, TCP, UDP, ICMP6 = 1, 2, 6, 17, 58
HOP_BY_HOP, ROUTING, FRAGMENT, DESTINATION = 0, 43, 44, 60
SYN, RST, ACK = 2, 4, 16
A, CNAME, AAAA = 1, 5, 28


def packed(address: str) -> bytes:
    return ip_address(address).packed


def checksum(data: bytes) -> bytes:
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + b"\0" * (len(data) % 2)))
    return struct.pack("!H", 0xffff - (total % 0xffff or 0xffff) or 0xffff)


def ip(source: str, destination: str, protocol: int, payload: bytes, fragment: int = 0, options: bytes = b"",
       hops: int = 64) -> bytes:
    """With the Ethernet type before it. `fragment` is IPv4's field."""
    addresses = packed(source) + packed(destination)
    if ":" in source:
        return b"\x86\xdd" + struct.pack("!IHBB", 6 << 28, len(payload), protocol, hops) + addresses + payload
    size = 20 + len(options)
    start = struct.pack("!BBHHHBB", 0x40 + size // 4, 0, size + len(payload), 7, fragment, hops, protocol)
    return b"\x08\x00" + start + checksum(start + addresses + options) + addresses + options + payload


def udp(source: int, destination: int, payload: bytes = b"hello") -> bytes:
    return struct.pack("!HHHH", source, destination, 8 + len(payload), 0) + payload


def tcp(source: int, destination: int, flags: int = SYN) -> bytes:
    return struct.pack("!HHIIBBHHH", source, destination, 1, 0, 0x50, flags, 1024, 0, 0)


def icmp(kind: int, body: bytes = b"") -> bytes:
    return struct.pack("!BBHI", kind, 0, 0, 0) + body


def extension(following: int) -> bytes:
    return bytes([following, 0, 1, 4, 0, 0, 0, 0])


def fragment_header(following: int, offset: int, more: bool) -> bytes:
    return struct.pack("!BBHI", following, 0, offset | more, 7)


def arp(mac: bytes, sender: str, target: str, operation: int = 2) -> bytes:
    start = struct.pack("!HHHBBH", 0x806, 1, 0x800, 6, 4, operation)
    return start + mac + packed(sender) + bytes(6) + packed(target)


def dns_name(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def query(name: str, kind: int = A) -> bytes:
    return struct.pack("!6H", 0x1234, 0x100, 1, 0, 0, 0) + dns_name(name) + struct.pack("!HH", kind, 1)


def answer(asked: bytes, records: list[tuple[str, str, int]]) -> bytes:
    """Each record is a name, an address or another name, and a TTL."""
    out = asked[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0) + asked[12:]
    for name, value, ttl in records:
        try:
            kind, data = AAAA if ":" in value else A, packed(value)
        except ValueError:
            kind, data = CNAME, dns_name(value)
        out += dns_name(name) + struct.pack("!HHIH", kind, 1, ttl, len(data)) + data
    return out


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET
