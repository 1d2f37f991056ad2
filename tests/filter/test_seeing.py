"""Flow records, counters and captures."""

import socket
import subprocess
import time

import pytest

from support.filter_rig import FAR, FAR_TOO, Refusal

UDP = socket.SOCK_DGRAM


def test_a_flow_is_followed_listed_and_kept_after_its_zone(rig, zone):
    made = zone(egress=[FAR])
    answers = rig.stream(flows={"zone": made.name, "follow": True})
    next(answers)
    followed = (flow for answer in answers for flow in answer.flows.flows)
    near, far = made.connect(rig.listen("outside", FAR, 80))
    opened = next(followed)
    assert (opened.pod, opened.zone_name, opened.protocol, opened.open) == ("default/web", made.name, "tcp",
                                                                            True)
    assert (opened.zone_address, opened.zone_port) == near.getsockname()
    assert abs(opened.opened_at / 1e9 - time.time()) < 600

    near.sendall(bytes(50000))
    with far.makefile("rb") as received:
        received.read(50000)
    [listed] = made.flows()
    assert listed.open and 50000 < listed.sent_bytes and listed.received_bytes < 10000
    near.close()
    far.close()
    ended = next(followed)
    assert not ended.open and ended.sent_bytes > listed.sent_bytes and ended.rule == f"allow {FAR}"

    client = rig.open(made.name, FAR, UDP)
    for address in FAR_TOO, FAR_TOO, FAR_TOO, FAR:
        client.sendto(b"", (address, 9))
    [traffic] = rig.ask(traffic={}).traffic.zones
    assert traffic.zone == made.id
    assert traffic.traffic.denied_packets == 3 and traffic.traffic.sent_bytes > 50000
    made.remove()
    kept = [(flow.peer_address, flow.sent_packets, flow.open) for flow in made.flows()
            if flow.protocol == "udp"]
    assert sorted(kept) == [(FAR, 1, False), (FAR_TOO, 3, False)]
    with pytest.raises(Refusal, match="no zone with a network is or lately was called nobody"):
        rig.ask(flows={"zone": "nobody"})


def test_a_flood_loses_only_its_own_records_and_they_are_counted(rig, zone):
    flooder, quiet = zone(egress=[FAR]), zone(egress=[FAR])
    flooder.connect(rig.listen("outside", FAR, 80))
    client = rig.open(flooder.name, FAR, UDP)

    def account():
        answers = [answer.flows for answer in rig.stream(flows={"zone": flooder.id})]
        return (sum(flow.sent_packets for batch in answers for flow in batch.flows if flow.verdict),
                sum(lost.count for batch in answers for lost in batch.lost))
    sent = 0
    while not account()[1]:
        for _ in range(5000):
            client.sendto(b"", (FAR_TOO, 9))
        sent += 5000
    assert sum(account()) == sent
    assert quiet.reach(FAR_TOO, 9, UDP) == ("denied", "no rule allows it")


def test_tcpdump_reads_a_capture(rig, zone):
    made = zone(egress=[FAR])
    answers = rig.stream(zone=made.id, capture={})
    header = next(answers).captured
    made.connect(rig.listen("outside", FAR, 80))
    made.reach(FAR_TOO, 9, UDP)
    made.remove()
    capture = header + b"".join(answer.captured for answer in answers)
    shown = subprocess.run(["tcpdump", "-ntt", "-Z", "root", "-r", "-", "ip"], input=capture,
                           capture_output=True, check=True).stdout.decode()
    for part in f"> {FAR}.80: Flags [S]", f"{FAR}.80 > {made.address}", f"> {FAR_TOO}.9: UDP":
        assert part in shown
    assert abs(float(shown.split()[0]) - time.time()) < 600
