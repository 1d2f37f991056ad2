"""Rules, flows and quarantine on Xen's own network card. tests/filter has the filter's finer points."""

import json
import subprocess
import time

import pytest

from support import oci
from support.node import DEADLINE, wait_for
from support.surroundings import (NEAR, NETWORKED, OUTSIDE, RESOLVER, flows, inside, probe_image, refusal,
                                  surrounded, wait_denied, wait_ready)

SECRET = "the-password"


@pytest.fixture(scope="module", autouse=True)
def probe_imported(node):
    node.zonectl("image", "import", "-", input=probe_image())
    yield
    node.zonectl("image", "rm", "probe")
    node.sh("ip link del hedge0")


@pytest.fixture
def surroundings(node, no_leaks):
    with surrounded(node):
        yield


def attempt(node, name, script):
    """For what would hang."""
    inside(node, name, f"({script}) </dev/null >/dev/null 2>&1 &")


def error_of(node, *arguments):
    result = node.zonectl(*arguments, check=False)
    assert result.returncode != 0
    return result.stderr.decode()


def test_rules_hold_against_a_privileged_container(node, zone, surroundings, tmp_path):
    assert 'the rule "allow 10.0.0.1/8": its range starts at 10.0.0.0' in refusal(
        node, "--allow", "10.0.0.1/8")
    assert "a policy needs a network" in refusal(node, "--deny", "*")
    name = zone(*NETWORKED, "--privileged", "--allow", f"*.example.org:7,{NEAR}", "--egress-bandwidth",
                "100M", image="probe")
    capture = tmp_path / "frames.pcap"
    capturing = node.spawn("capture", "-w", capture, name)
    following = node.spawn("flows", "-f", name, stdout=subprocess.PIPE)
    assert following.stdout.readline().split()[:3] == [b"OPENED", b"ZONE", b"PROTOCOL"]
    wait_for(capture.exists, "the capture to begin")

    attempt(node, name, f"nc {OUTSIDE} 7 & nc {NEAR} 7")
    wait_denied(node, name, "no rule allows it", peer_address=OUTSIDE)
    wait_denied(node, name, "service of the node", peer_address=NEAR)
    assert next(line for line in following.stdout
                if NEAR.encode() in line).endswith(b" service of the node\n")
    following.kill()
    following.communicate()

    node.sh("systemctl stop zone-net")
    said = inside(node, name, f"nslookup -type=a a.example.org; net-probe tcp {OUTSIDE} 7 3000000; "
                              f"net-probe udp {OUTSIDE} 7 30000; ! nslookup -type=a evil.test 2>&1")
    assert f"Address: {OUTSIDE}" in said and "NXDOMAIN" in said
    attempt(
        node, name,
        f"ip address add 10.87.99.99/16 dev eth0; ip route add {OUTSIDE} via 10.87.0.1 src 10.87.99.99;"
        f"nc {OUTSIDE} 7")
    node.sh("systemctl start zone-net")
    wait_denied(node, name, "forged address", zone_address="10.87.99.99")
    wait_denied(node, name, "no rule allows it", host="evil.test", peer_address=RESOLVER)
    [long] = [flow for flow in flows(node, name) if flow["received_bytes"] > 3000000]
    assert (long["host"], long["rule"], long["verdict"]) == ("a.example.org", "allow *.example.org:7",
                                                             "allowed")
    [usage] = json.loads(node.zonectl("top", "-o", "json", name).stdout)
    assert usage["traffic"]["sent_bytes"] > 3000000 and usage["traffic"]["denied_packets"] > 0

    inside(node, name, f"ip route del {OUTSIDE}")
    shown = node.zonectl("policy", "--deny", f"{OUTSIDE}/tcp", name).stdout.decode()
    assert shown.splitlines() == [f"egress: deny {OUTSIDE}/tcp", "ingress: no rules of its own",
                                  "egress bandwidth: 100000000 bits a second"]
    attempt(node, name, f"nc {OUTSIDE} 7")
    wait_denied(node, name, f"deny {OUTSIDE}/tcp")
    inside(node, name, "nslookup -type=a evil.test")

    node.zonectl("rm", "-f", name)
    assert capturing.wait(DEADLINE) == 0
    assert f"> {NEAR}.7: Flags [S]" in oci.run("tcpdump", "-Z", "root", "-nr", capture).decode()
    assert flows(node, name), "they outlast their zone"


def test_a_name_opens_its_address_only_for_its_ttl_and_no_denied_range(node, zone, surroundings):
    name = zone(*NETWORKED, "--allow", "*.example.org:7", image="probe")
    assert inside(node, name, "echo passed | nc 5.example.org 7") == "passed\n"
    attempt(node, name, f"while echo | nc {OUTSIDE} 7; do sleep 1; done")
    # The address's own TTL is longer than this waits. The CNAME's is not.
    wait_denied(node, name, "no rule allows it", peer_address=OUTSIDE)
    assert inside(node, name, "echo again | nc 5.example.org 7") == "again\n"

    node.zonectl("policy", "--allow", "*.example.org:7", "--deny", "198.51.100.0/24", name)
    attempt(node, name, "nc a.example.org 7")
    wait_denied(node, name, "deny 198.51.100.0/24")


def test_a_zone_only_narrows_what_the_node_allows(node, zone, surroundings):
    with node.configured(f"network: {{egress: '{OUTSIDE}:7-8', ingress_bandwidth: 800k}}"):
        name = zone(*NETWORKED, "--allow", "*:7,*:9", "--ingress-bandwidth", "1G", image="probe")
        attempt(node, name, f"nc {OUTSIDE} 8 & nc {OUTSIDE} 9")
        wait_denied(node, name, "no rule allows it", peer_port=8)
        wait_denied(node, name, "node: no rule allows it", peer_port=9)
        began = time.monotonic()
        inside(node, name, f"net-probe tcp {OUTSIDE} 7 400000")
        assert time.monotonic() - began > 3, "a limit is never passed, however slow the machine is"


def test_the_cnis_own_rules_apply_on_top(node, zone, surroundings):
    """As Calico and kube-router enforce a NetworkPolicy: in the FORWARD chain of the node."""
    name = zone(*NETWORKED, "--allow", OUTSIDE, image="probe")
    rule = f"FORWARD -s {node.inspect(name)['addresses'][0].split('/')[0]} -p tcp -j REJECT"
    ask = f"echo passed | nc {OUTSIDE} 7 2>&1 || true"
    node.sh(f"iptables -I {rule}")
    try:
        assert "refused" in inside(node, name, ask)
    finally:
        node.sh(f"iptables -D {rule}")
    assert inside(node, name, ask) == "passed\n"


def test_a_zone_without_a_network_dials_its_endpoints(node, zone, surroundings):
    assert 'the endpoint "db=x:1"' in refusal(node, "--dial", "db=x:1")
    assert "cannot go with --network" in refusal(node, *NETWORKED, "--dial", "db:1")
    assert "neither ingress rules nor limits" in refusal(node, "--dial", "db:1", "--packet-rate", "9")
    node.sh("systemd-run --quiet --unit greeter systemd-socket-activate -l /run/greeter -a --inetd "
            "echo hello; until [ -S /run/greeter ]; do sleep 0.1; done")
    assert "by its real path, /run/greeter" in refusal(node, "--dial", "db:1=unix:/var/run/greeter")
    neighbour = zone(*NETWORKED, "--allow-from", OUTSIDE, image="probe")
    [address] = node.inspect(neighbour)["addresses"]
    endpoints = (f"far:70={OUTSIDE}:7", "a.example.org:7", f"near:7={NEAR}:7", "greeter:1=unix:/run/greeter",
                 "api:1=unix:/run/hedge/zoned.sock", f"neighbour:7={address.split('/')[0]}:7",
                 "range:7=198.18.5.9:7")
    name = zone(*(f"--dial={endpoint}" for endpoint in endpoints), image="probe")
    assert inside(node, name, "ls /sys/class/net; net-probe tcp 127.0.1.1 70 3000000 >/dev/null; "
                              "echo one | nc a.example.org 7; nc greeter 1") == "lo\none\nhello\n"
    assert inside(node, name, "echo | nc near 7 || true; echo | nc api 1 || true") == ""
    wait_denied(node, name, "service of the node", peer_address=NEAR)
    wait_denied(node, name, "service of the node", peer_address="/run/hedge/zoned.sock", protocol="unix")
    # All of a range on loopback is the node's.
    node.sh("ip address add 198.18.5.1/24 dev lo")
    attempt(node, name, "nc range 7")
    wait_denied(node, name, "service of the node", peer_address="198.18.5.9")
    node.sh("ip address delete 198.18.5.1/24 dev lo")
    attempt(node, name, "nc neighbour 7")
    wait_denied(node, neighbour, "no rule allows it", zone_port=7)
    assert {(flow["host"], flow["sent_bytes"], flow["received_bytes"]) for flow in flows(node, name)
            if flow["peer_address"] == OUTSIDE} == {("", 3000000, 3000000), ("a.example.org", 4, 4)}

    node.sh("systemctl stop greeter; rm -f /run/greeter; systemctl restart zoned")
    attempt(node, name, "sleep 900 | nc far 70")
    wait_for(lambda: any(flow["open"] for flow in flows(node, name)), "a connection that stays")
    node.zonectl("policy", "--allow", "*.example.org", name)
    wait_denied(node, name, "no rule allows it", peer_address=OUTSIDE, open=False)
    assert inside(node, name, "echo two | nc a.example.org 7") == "two\n"
    attempt(node, name, "sleep 900 | nc a.example.org 7")
    wait_for(lambda: any(flow["open"] for flow in flows(node, name)), "another that stays")
    node.zonectl("quarantine", name)
    wait_for(lambda: not any(flow["open"] for flow in flows(node, name)), "the cut")
    node.zonectl("release", name)
    assert inside(node, name, "echo three | nc a.example.org 7") == "three\n"


def test_a_rule_quarantines_a_zone_whose_evidence_is_then_taken(node, zone, tmp_path):
    with node.configured("quarantine: {on_forgery: true}\nheartbeat: {interval: 1s, deadline: 2s}"):
        name = zone(*NETWORKED, "--privileged", image="probe")
        assert "is not in quarantine" in error_of(node, "evidence", "-w", tmp_path / "early.tar", name)
        # The secret is put together there, so only the zone's own memory has it.
        assert "was put in quarantine" in error_of(node, "exec", name, "sh", "-ec", """
            echo dropped >/malware; sync; echo drowssap-eht | rev >/dev/shm/secret
            ip address add 10.87.99.99 dev eth0; arping -U -I eth0 10.87.99.99""")
        assert node.inspect(name)["quarantine"]["reason"] == "forged neighbour (quarantine.on_forgery)"
        assert b"(quarantined)" in node.zonectl("ps").stdout
        archive = tmp_path / "evidence.tar"
        node.zonectl("evidence", "-w", archive, name, timeout=2 * DEADLINE)
    for verb in ("rm", "-f", name), ("stop", name), ("kill", name), ("exec", name, "true"), ("update", "-m",
                                                                                             "99m", name):
        assert "is in quarantine, until zonectl release: forged neighbour" in error_of(node, *verb)
    assert node.inspect(name)["quarantine"]["paused"] and b"p---" in node.sh("xl list").stdout

    read = oci.run(
        "sh", "-ec", f"""cd {tmp_path}; tar -xf evidence.tar; cd {name}-evidence; sha256sum -c SHA256SUMS
        qemu-img check container-*.qcow2; qemu-img convert container-*.qcow2 disk; readelf -S memory.core
        /usr/sbin/debugfs -R 'cat /upper/malware' disk""").decode()
    assert read.count(": OK") == 6 and "No errors" in read and ".xen_pages" in read and read.endswith(
        "dropped\n")
    taken = tmp_path / f"{name}-evidence"
    assert SECRET.encode() in (taken / "memory.core").read_bytes()
    assert "forged neighbour" in (taken / "flows.jsonl").read_text()
    assert "zone.quarantine" in (taken / "events.jsonl").read_text()
    assert json.loads((taken / "zone.json").read_text())["zone"]["name"] == name

    node.zonectl("release", name)
    assert inside(node, name, "cat /dev/shm/secret") == SECRET + "\n"


def test_a_quarantined_zone_outlasts_its_containers_and_a_crash(node, zone):
    until_cut = "ping -c 1 -W 60 10.87.0.1; echo ready; while ping -c 3 -W 3 10.87.0.1; do sleep 1; done"
    ending = zone(*NETWORKED, "--rm", image="probe", command=("sh", "-c", until_cut))
    crashing = zone(*NETWORKED, "--privileged", image="probe",
                    command=("sh", "-c", until_cut + "; echo c >/proc/sysrq-trigger"))
    for name in ending, crashing:
        wait_ready(node, name)
    node.zonectl("quarantine", "--reason", "case 7", ending, crashing)
    node.zonectl("wait", ending)
    wait_for(lambda: node.inspect(crashing)["quarantine"]["deferred_end"], "the crash")
    assert node.inspect(ending)["domain"] and node.inspect(crashing)["domain"]
    node.zonectl("release", ending, crashing)
    wait_for(lambda: len(node.zone_ids()) == 1, "the first to be removed")
    assert "its kernel crashed" in node.inspect(crashing)["reason"]


def test_a_bandwidth_limit_holds_the_zone_back_at_its_back_end(node, zone):
    name = zone(*NETWORKED, "--egress-bandwidth", "8M")
    key = f"/local/domain/0/backend/vif/{node.inspect(name)['domain']}/0/rate"

    def rate():
        return node.sh(f"xenstore-read {key}", check=False).stdout

    assert rate() == b"62500,50000\n"
    with node.configured("network: {egress_bandwidth: 4M}\n"):
        wait_for(lambda: rate() == b"31250,50000\n", "the node's lower limit")
    node.zonectl("policy", "--egress-bandwidth", "none", name)
    assert rate() == b""
