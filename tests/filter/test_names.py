"""Rules by host name, with a resolver that the test itself plays."""

import os
import signal
import socket
import struct
from pathlib import Path

import pytest

from support.filter_rig import (FAR, FAR6, FAR_TOO, LINK_LOCAL, NODE, OTHER_RESOLVER, RESOLVER, RESOLVER6,
                                exchange, has_waiting, sh)
from support.node import wait_for
from support.packets import answer, query

UDP = socket.SOCK_DGRAM
UNLISTED = ("denied", "no rule allows it")
NO_SUCH_NAME = 3


class Resolver:
    def __init__(self, rig, zone, address=RESOLVER):
        self.server = rig.listen("outside", address, 53, UDP)
        self.client = rig.open(zone.name, address, UDP)
        self.client.connect((address, 53))

    def teach(self, name, *records):
        """Returns the answer's code, as the zone gets it."""
        self.client.send(query(name))
        asked, sender = self.server.recvfrom(512)
        self.server.sendto(answer(asked, list(records)), sender)
        return self.client.recv(65535)[3] & 15

    def is_blocked(self, name):
        self.client.send(query(name))
        refusal = self.client.recv(512)
        return refusal[3] & 15 == NO_SUCH_NAME and refusal[12:] == query(name)[12:] and not has_waiting(
            self.server)


def name_filters(zone):
    """The parent, and its confined child."""
    return sorted(map(int, sh(f"ip netns pids {zone.outer}").split()),
                  key=lambda pid: "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text() and
                  "CapEff:\t0000000000000000" in Path(f"/proc/{pid}/status").read_text())


@pytest.mark.parametrize("address", [RESOLVER, RESOLVER6])
def test_an_answer_opens_its_addresses_for_that_rule(rig, zone, address):
    made = zone(egress=["*.example.org:443", "deny bad.example.org", "example.net", f"deny {FAR_TOO}:22"])
    resolver = Resolver(rig, made, address)
    assert made.reach(FAR, 443) == UNLISTED
    assert resolver.teach("A.b.Example.org", ("a.b.example.org", "cdn.test", 300), ("cdn.test", FAR, 300),
                          ("cdn.test", FAR6, 300), ("elsewhere.test", FAR_TOO, 300)) == 0
    made.connect(rig.listen("outside", FAR, 443))
    assert made.reach(FAR6, 443) == ("allowed", "allow *.example.org:443")
    assert made.reach(FAR, 80) == made.reach(FAR_TOO, 443) == UNLISTED
    assert {flow.host
            for flow in made.flows() if flow.peer_port == 443 and not flow.verdict} == {"a.b.example.org"}

    for name in "example.org", "badexample.org", "example.org.evil.test", "a.example.net", "bad.example.org":
        assert resolver.is_blocked(name)
    assert made.verdict(lambda flow: flow.host == "bad.example.org") == ("denied", "deny bad.example.org")
    assert made.verdict(lambda flow: flow.host == "a.example.net") == UNLISTED
    assert resolver.teach("x.example.org", ("x.example.org", "bad.example.org", 9)) == NO_SUCH_NAME

    rig.listen(None, NODE, 22)
    resolver.teach("example.net",
                   *(("example.net", taught, 300) for taught in (FAR_TOO, LINK_LOCAL, NODE, OTHER_RESOLVER)))
    assert made.reach(FAR_TOO, 80) == ("allowed", "allow example.net")
    assert made.reach(FAR_TOO, 22) == ("denied", f"deny {FAR_TOO}:22")
    assert made.reach(LINK_LOCAL, 80) == ("denied", "link-local address")
    assert made.reach(NODE, 22) == ("denied", "service of the node")
    assert made.reach(OTHER_RESOLVER, 53, UDP) == ("denied", "not the resolver")


def test_only_an_answer_to_a_query_teaches(rig, zone):
    made = zone(egress=["*.example.org"])
    resolver = Resolver(rig, made)
    resolver.client.send(query("a.example.org"))
    sender = resolver.server.recvfrom(512)[1]
    for server, name in (rig.listen("outside", OTHER_RESOLVER, 53, UDP), "a"), (resolver.server, "b"):
        server.sendto(answer(query(f"{name}.example.org"), [(f"{name}.example.org", FAR, 300)]), sender)
    resolver.client.recv(512)
    resolver.client.send(answer(query("a.example.org"), [("a.example.org", FAR, 300)]))
    assert made.verdict(
        lambda flow: flow.verdict and flow.peer_address == RESOLVER) == ("denied", "malformed")
    assert made.reach(FAR, 80) == UNLISTED

    many = [("c.example.org", f"203.0.113.{number}", 300) for number in range(100)]
    resolver.teach("c.example.org", *many)
    assert made.reach("203.0.113.9", 80)[0] == "allowed", "it was in the first fragment"


def test_an_address_closes_with_its_ttl_but_its_connections_stay(rig, zone):
    made = zone(egress=["a.example.org", "b.example.org"])
    resolver = Resolver(rig, made)
    resolver.teach("b.example.org", ("b.example.org", FAR_TOO, 300))
    server = rig.listen("outside", FAR, 80)
    resolver.teach("a.example.org", ("a.example.org", "cdn.test", 3), ("cdn.test", FAR, 300))
    connection = made.connect(server)
    wait_for(lambda: made.reach(FAR, 81) == UNLISTED, "the TTL to pass")
    made.change(egress=["a.example.org", "b.example.org", "c.example.org"])
    exchange(*connection)
    assert made.reach(FAR_TOO, 80) == ("allowed", "allow b.example.org")
    made.change(egress=["c.example.org"])
    connection[0].send(b"x")
    assert made.reach(FAR_TOO, 80) == UNLISTED and not has_waiting(connection[1])
    made.change()
    assert name_filters(made) == []


def test_queries_over_tcp(rig, zone):
    made = zone(egress=["*.example.org"])
    server = rig.listen("outside", RESOLVER, 53)
    client = rig.open(made.name, RESOLVER, socket.SOCK_STREAM)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.connect((RESOLVER, 53))

    def framed(message):
        return struct.pack("!H", len(message)) + message
    with server.accept()[0] as accepted, accepted.makefile("rb") as queries, client.makefile("rb") as answers:
        asked = query("a.example.org")
        for piece in framed(asked)[:2], asked:
            client.send(piece)
        assert queries.read(len(framed(asked))) == framed(asked)
        large = framed(answer(asked,
                              [("a.example.org", f"203.0.113.{number}", 300) for number in range(200)]))
        for piece in large[:1000], large[1000:]:
            accepted.sendall(piece)
        assert answers.read(len(large)) == large
        assert made.reach("203.0.113.199", 80) == ("allowed", "allow *.example.org")

        client.send(framed(query("secret.evil.test")))
        with pytest.raises(ConnectionResetError):
            client.recv(1)
        assert not has_waiting(accepted)


def test_the_nodes_names_come_only_from_the_nodes_resolvers(rig, zone):
    rig.start({"egress": ["*.example.org", OTHER_RESOLVER], "resolvers": [RESOLVER]})
    made = zone(resolvers=[OTHER_RESOLVER], egress=["a.example.org", "evil.test", OTHER_RESOLVER])
    assert made.reach(OTHER_RESOLVER, 53, UDP) == ("denied", "not the resolver")
    resolver = Resolver(rig, made)
    assert resolver.is_blocked("evil.test") and resolver.is_blocked("b.example.org")
    resolver.teach("a.example.org", ("a.example.org", FAR, 300))
    assert made.reach(FAR, 80) == ("allowed", "allow a.example.org")


def test_the_name_filter_outlasts_zone_net_and_fails_closed(rig, zone):
    made = zone(egress=["example.org"])
    resolver = Resolver(rig, made)
    rig.kill()
    resolver.teach("example.org", ("example.org", FAR, 300))
    made.connect(rig.listen("outside", FAR, 80))
    parent, child = name_filters(made)
    assert Path(f"/proc/{child}/status").read_text().count("\t1900000000") == 8
    os.kill(child, signal.SIGKILL)
    # Until it has gone, it can still take a query with it.
    wait_for(lambda: not Path(f"/proc/{child}").exists(), "the child to end")
    assert resolver.is_blocked("evil.test")

    os.kill(parent, signal.SIGKILL)
    wait_for(lambda: not sh(f"ip netns pids {made.outer}"), "the child to end too")
    resolver.client.send(query("example.org"))
    rig.start()
    assert resolver.is_blocked("evil.test"), "and the query before it never arrived"
    assert made.verdict(lambda flow: flow.host == "evil.test") == UNLISTED
