"""Rules by address and port, limits, and the cutting off of a zone."""

import ipaddress
import random
import socket
import time

import pytest

from support import packets
from support.filter_rig import (FAR, FAR6, FAR6_TOO, FAR_TOO, GATEWAY, NODE, RESOLVER, Refusal, exchange,
                                has_waiting, sh)
from support.node import wait_for
from support.packets import ACK, TCP, ip, tcp, udp

UDP = socket.SOCK_DGRAM
UNLISTED = ("denied", "no rule allows it")


def test_lists_in_both_directions(rig, zone):
    made = zone(egress=["192.0.2.0/24:80-90/tcp", f"deny {FAR_TOO}", f"[{FAR6}]:443", "*:123/udp"],
                ingress=[f"{FAR}:80", "2001:db8::/32", f"deny {FAR6_TOO}"])
    assert made.reach(FAR, 85) == ("allowed", "allow 192.0.2.0/24:80-90/tcp")
    assert made.reach(FAR6, 443) == ("allowed", f"allow [{FAR6}]:443")
    assert made.reach(FAR6_TOO, 123, UDP) == made.reach(FAR, 123, UDP) == ("allowed", "allow *:123/udp")
    assert made.reach(FAR_TOO, 85) == made.reach(FAR_TOO, 123, UDP) == ("denied", f"deny {FAR_TOO}")
    assert made.reach(FAR, 91) == made.reach(FAR, 85, UDP) == made.reach(FAR6_TOO, 443) == UNLISTED
    assert made.reach(RESOLVER, 53, UDP) == ("allowed", "resolver")

    assert made.be_reached("outside", FAR, 80) == ("allowed", f"allow {FAR}:80")
    assert made.be_reached("outside", FAR6, 81) == ("allowed", "allow 2001:db8::/32")
    assert made.be_reached("outside", FAR6_TOO, 81) == ("denied", f"deny {FAR6_TOO}")
    assert made.be_reached("outside", FAR, 81) == made.be_reached("outside", FAR_TOO, 80) == UNLISTED


def test_answers_pass_and_so_do_the_nodes_probes(rig, zone):
    made = zone(egress=["deny *"], ingress=[f"{FAR}:80"],
                ports=[{"protocol": "tcp", "zone_port": 81, "node_port": 81}])
    server = rig.listen(made.name, made.address, 80)
    for namespace in "outside", None:
        client = rig.open(namespace, FAR, socket.SOCK_STREAM)
        client.connect((made.address, 80))
        with server.accept()[0] as accepted:
            exchange(client, accepted)
    assert made.be_reached(None, GATEWAY, 81) == ("allowed", "from the node")

    # What the node only passes on under its own address is no probe.
    sh("iptables -t nat -A POSTROUTING -p tcp --dport 81 -j MASQUERADE")
    rig.cleanup.callback(sh, "iptables -t nat -D POSTROUTING -p tcp --dport 81 -j MASQUERADE")
    client = rig.open("outside", FAR, socket.SOCK_STREAM)
    client.bind((FAR, 4444))
    client.setblocking(False)
    client.connect_ex((NODE, 81))
    assert made.verdict(lambda flow: (flow.peer_address, flow.peer_port) == (GATEWAY, 4444)) == UNLISTED


def test_a_pod_can_only_narrow_the_nodes_rules(rig, zone):
    made = zone(egress=["*:80", "*:81", "*:82"], resolvers=[FAR_TOO])
    rig.start({"egress": [f"{FAR}:81-83", "deny *:82"], "ingress": ["deny *:22"]})
    assert made.reach(FAR, 81) == ("allowed", "allow *:81")
    assert made.reach(FAR, 80) == made.reach(FAR_TOO, 53) == ("denied", "node: no rule allows it")
    assert made.reach(FAR, 82) == ("denied", "node: deny *:82")
    assert made.reach(FAR, 83) == UNLISTED
    assert made.be_reached("outside", FAR, 22) == ("denied", "node: deny *:22")


def test_a_change_applies_to_open_connections_and_outlasts_zone_net(rig, zone):
    made = zone()
    kept, cut = (made.connect(rig.listen("outside", address, 80)) for address in (FAR, FAR_TOO))
    made.change(egress=[FAR])
    with pytest.raises(Refusal, match='the rule "10.0.0.0/33": its prefix length is not from 0 to 32'):
        made.change(egress=["*", "10.0.0.0/33"])
    rig.kill()
    for end in cut:
        end.send(b"late")
    exchange(*kept)
    made.connect(rig.listen("outside", FAR, 81))
    assert not any(map(has_waiting, cut))
    rig.start()
    assert made.verdict(
        lambda flow: flow.peer_address == FAR_TOO and flow.sent_packets and flow.verdict) == UNLISTED


def test_many_nested_rules_decide_as_a_plain_reading_does(rig, zone):
    chance = random.Random(7)
    rules = []
    for _ in range(1000):
        network = ipaddress.ip_network((0xcb000000 + chance.getrandbits(16), chance.randint(19, 32)),
                                       strict=False)
        port = chance.randint(1, 40)
        rules.append((chance.random() < 0.2, network, port, port + chance.randint(0, 3)))
    made = zone(egress=[
        f"{'deny' if denies else 'allow'} {network}:{first}-{last}" for denies, network, first, last in rules
    ])
    client, expected = rig.open(made.name, FAR, UDP), {}
    for _ in range(400):
        _, network, first, _ = chance.choice(rules)
        address = network[chance.randrange(network.num_addresses)] + chance.randint(0, 1)
        port = first + chance.randint(0, 2)
        found = {denies for denies, network, first, last in rules
                 if address in network and first <= port <= last}
        expected[str(address), port] = found == {False}
        client.sendto(b"", (str(address), port))
    assert 50 < sum(expected.values()) < 350

    def decided():
        seen = {(flow.peer_address, flow.peer_port): not flow.verdict
                for flow in made.flows() if flow.protocol == "udp"}
        return len(seen) == len(expected) and seen
    assert wait_for(decided, "all flows") == expected


def test_a_full_table_stops_only_that_zones_new_flows(rig, zone):
    rig.start({"flows": 16})
    full, other = zone(), zone()
    server = rig.listen("outside", FAR, 80)
    connections = [full.connect(server) for _ in range(16)]
    assert full.reach(FAR, 81) == ("denied", "too many flows")
    other.connect(server)
    exchange(*connections[0])
    for near, far in connections:
        near.close()
        far.close()
    rig.kill()
    full.connect(server)


def test_limits_on_packets_and_bandwidth(rig, zone):
    """A limit is never passed, however slow the machine is."""
    made = zone(packets_per_second=100)
    server, client = rig.listen("outside", FAR, 9, UDP), rig.open(made.name, FAR, UDP)
    began = time.monotonic()
    for _ in range(200):
        client.sendto(b"", (FAR, 9))
    most = 100 * (time.monotonic() - began + 0.2)
    server.recv(1)
    assert sum(flow.sent_packets for flow in made.flows() if not flow.verdict) <= most
    assert most > 200 or made.verdict(lambda flow: flow.verdict) == ("denied", "packet rate")

    rig.start({"egress_bandwidth": "4M"})
    made.change(egress_bits_per_second=10**9, ingress_bits_per_second=4_000_000)
    near, far = made.connect(rig.listen("outside", FAR, 80))
    for sender, receiver in (near, far), (far, near):
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        began, left = time.monotonic(), 200000
        sender.sendall(bytes(left))
        while left:
            left -= len(receiver.recv(left))
        assert time.monotonic() - began > (200000 - 25000) / 500000
    made.change()
    assert sh(f"tc -n {made.outer} qdisc").count("tbf") == 1


def test_quarantine_cuts_open_connections_until_it_ends(rig, zone):
    made = zone()
    near, far = made.connect(rig.listen("outside", FAR, 80))
    made.change(quarantined=True)
    near.send(b"x")
    far.send(b"x")
    wait_for(lambda: {flow.direction for flow in made.flows() if flow.rule == "quarantine"} == {0, 1},
             "both denials")
    assert made.be_reached(None, GATEWAY, 80) == ("denied", "quarantine")
    assert not has_waiting(near) and not has_waiting(far)
    made.change()
    assert near.recv(1) == far.recv(1) == b"x"


def test_the_filter_cuts_a_zone_off_by_itself(rig, zone):
    rig.start(quarantine={"denials_per_minute": 5, "on_forgery": True})
    noisy, forger = zone(egress=[FAR]), zone()
    server = rig.listen("outside", FAR, 80)
    alarms = rig.stream(alarms={})
    client = rig.open(noisy.name, FAR, UDP)
    noisy.connect(server)
    for _ in range(5):
        client.sendto(b"", (FAR_TOO, 9))
    noisy.connect(server)
    for _ in range(20):
        client.sendto(b"", (FAR_TOO, 9))
    alarm = next(alarms).alarm
    assert alarm.zone == noisy.id and "denials_per_minute), the last by: no rule allows it" in alarm.reason

    forger.connect(server)
    rig.kill()
    forger.ip("address add 10.1.9.9/16 dev eth0")
    rig.listen(forger.name, "10.1.9.9", 0, UDP).sendto(b"", (FAR, 9))
    rig.start(quarantine={"on_forgery": True})
    alarms = rig.stream(alarms={})
    standing = {alarm.zone: alarm.reason for alarm in (next(alarms).alarm, next(alarms).alarm)}
    assert standing[forger.id] == "forged address (quarantine.on_forgery)" and noisy.id in standing
    assert noisy.reach(FAR, 80) == forger.reach(FAR, 80) == ("denied", "quarantine")
    noisy.change()
    assert noisy.reach(FAR, 80) == ("denied", "quarantine"), "only zoned's own quarantine takes over"
    noisy.change(quarantined=True)
    noisy.change()
    noisy.connect(rig.listen("outside", FAR, 81))


def test_a_flow_that_has_lapsed_does_not_come_back_as_an_incoming_one(rig, zone):
    made = zone(egress=["deny *", "deny evil.test"])
    wire = rig.tap(None, "cni0")
    seen = rig.tap(made.name, "eth0")
    for protocol, segment in (TCP, tcp(80, 5000, ACK)), (packets.UDP, udp(53, 5000)), (TCP, tcp(81, 5000)):
        wire.send(made.mac + bytes.fromhex("020000000001") + ip(RESOLVER, made.address, protocol, segment))
    assert next(frame for frame in iter(lambda: seen.recv(999), None) if frame[12:14] == b"\x08\0")[35] == 81


def test_a_neighbours_broadcasts_take_no_room_in_a_table(rig, zone):
    rig.start({"flows": 16})
    made, wire = zone(), rig.tap(None, "cni0")
    listener = rig.listen(made.name, "0.0.0.0", 99, UDP)
    for port in range(1, 100):
        wire.send(b"\xff" * 6 + bytes.fromhex("020000000001") +
                  ip(FAR, "10.1.255.255", packets.UDP, udp(9, port)))
    assert listener.recv(9) == b"hello" and made.flows() == []
