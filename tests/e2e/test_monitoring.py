"""zone-orchestrator: metrics for a real Prometheus, health, and reloads."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from support import oci, prometheus
from support.make import CHECKOUT
from support.node import CONFIGURATION, wait_for
from support.pod_zone import Pod
from support.prometheus import MONITORING, fetch, reachable

AWKWARD = 'a"b\\c{d}'


def services(node):
    status = json.loads(node.zonectl("status", "-o", "json", check=False).stdout)
    return {service["name"]: service for service in status["services"]}


def families(text):
    return set(re.findall(r"^# TYPE (\w+)", text, re.M))


def whole_scrape(scrape):
    """On a slow machine, a daemon may miss one."""
    def is_whole(text):
        return "hedge_scrape_complete 1" in text and not re.search("^hedge_daemon_up.* 0$", text, re.M)
    return wait_for(lambda: is_whole(text := scrape()) and text, "a whole scrape")


def test_the_alerts_pass_their_tests_and_each_has_its_remedy():
    oci.run(prometheus.programs() / "promtool", "test", "rules", Path(__file__).with_name("alerts-test.yaml"),
            stdout=None)
    for alert in re.findall(r"alert: (\w+)", (MONITORING / "alerts.yaml").read_text()):
        assert alert in (CHECKOUT / "docs/operations.md").read_text()
        assert alert in Path(__file__).with_name("alerts-test.yaml").read_text()


def test_prometheus_scrapes_a_node(node, api):
    pod = Pod(api, name="watched", network={"policy": {"egress": ["198.51.100.1"]}, "cni_args": [
        {"name": "K8S_POD_NAMESPACE", "value": "shop"}, {"name": "K8S_POD_NAME", "value": AWKWARD}]})
    pod.run("work", "head -c 3000000 /dev/zero >file; sync; ping -c1 -W1 198.51.100.2 || true")
    pod.start("restless", "while sleep 0.3; do :; done")
    node.zonectl("pull", "127.0.0.1:1/absent", check=False)
    # Paused, it could not answer if a scrape asked it anything.
    wait_for(lambda: b"hedge_zone_heartbeat_time_seconds{" in node.zonectl("metrics").stdout, "a heartbeat")
    node.zonectl("quarantine", "--pause", "watched")
    try:
        with reachable(node) as address, prometheus.scraping(address) as query:
            text = whole_scrape(lambda: fetch(address, "/metrics")[1])
            subprocess.run([prometheus.programs() / "promtool", "check", "metrics"], input=text.encode(),
                           check=True)
            assert families(text) == families(whole_scrape(lambda: node.zonectl("metrics").stdout.decode()))
            assert [fetch(address, *asked)[0] for asked in (("/",), ("/metrics", "POST"))] == [404, 405]

            def value(expression):
                return float(wait_for(lambda: query(expression), expression)[0]["value"][1])

            labels = wait_for(lambda: query("hedge_zone_cpu_seconds_total > 0"), "a scrape")[0]["metric"]
            assert [labels[name] for name in ("zone", "id", "namespace", "pod")] == ["watched", pod.id,
                                                                                     "shop", AWKWARD]
            assert value("sum(hedge_daemon_up) == 4") and value("hedge_zone_memory_limit_bytes") == 128 << 20
            assert value("hedge_zone_disk_written_bytes_total") >= 3000000
            for counted in ("zone_network_dropped_packets_total", "zone_disk_read_bytes_total",
                            'zone_start_phase_duration_seconds_sum{phase="boot"}',
                            "image_pull_duration_seconds_count"):
                assert value(f"hedge_{counted}") > 0
            assert value('ALERTS{alertname="HedgeZoneQuarantined", alertstate="firing"}') == 1

            panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
            expressions = [target["expr"] for panel in panels for target in panel["targets"]]
            for expression in expressions:
                query(expression.replace("$node", ".*"))
    finally:
        node.zonectl("release", "watched")
    # To the zone, the pause was time taken from it.
    wait_for(lambda: re.search(rb"steal_seconds_total{.*} [0.]*[1-9]", node.zonectl("metrics").stdout),
             "stolen time")
    used = re.findall(r"hedge_\w+", " ".join(expressions) + (MONITORING / "alerts.yaml").read_text())
    assert {re.sub("_(bucket|count)$", "", name) for name in used} <= families(text)
    assert families(text) == set(re.findall(r"`(hedge_\w+)`", (CHECKOUT / "docs/metrics.md").read_text()))


def test_a_hung_daemon_is_restarted_and_a_stopped_one_is_not(node):
    with node.configured("health: {interval: 1s, deadline: 8s}\n"), reachable(node) as address:
        before = services(node)
        node.sh("systemctl stop zone-cri; systemctl kill --kill-who=main --signal=STOP zoned zone-net")
        try:
            for name in "zoned", "zone-net":
                wait_for(lambda: (now := services(node)[name])["healthy"]
                         and now["hangs"] > before[name]["hangs"], f"{name} to be restarted")
            wait_for(lambda: fetch(address, "/readyz") == (503, "zone-cri: it is not running\n"), "/readyz")
            assert node.zonectl("status", check=False).returncode == 1
            logged = node.sh("journalctl -o cat HEDGE_EVENT=daemon.hung HEDGE_DAEMON=zoned").stdout
            assert b"zoned has not answered" in logged
        finally:
            node.sh("systemctl kill --signal=CONT zoned zone-net; systemctl start zone-cri")
        wait_for(lambda: fetch(address, "/healthz") == fetch(address, "/readyz") == (200, "ok\n"), "health")


@pytest.mark.soak
def test_a_daemon_that_hangs_again_is_left_alone_for_longer(node):
    with node.configured("health: {interval: 1s, deadline: 4s}\n", restart=True):
        for hangs in 1, 2, 3:
            node.sh("systemctl kill --kill-who=main --signal=STOP zone-net")
            wait_for(lambda: (now := services(node)["zone-net"])["healthy"] and now["hangs"] == hangs,
                     "zone-net to be restarted")
    logged = node.sh("journalctl -n 3 -o short-monotonic HEDGE_EVENT=daemon.hung HEDGE_DAEMON=zone-net")
    killed_at = [float(time) for time in re.findall(rb"^\[ *([\d.]+)\]", logged.stdout, re.MULTILINE)]
    assert killed_at[1] - killed_at[0] > 7.5 and killed_at[2] - killed_at[1] > 15.5


@pytest.mark.soak
def test_systemd_restarts_a_hung_orchestrator(node):
    override = "/run/systemd/system/zone-orchestrator.service.d"
    restart = "systemctl daemon-reload; systemctl restart zone-orchestrator"
    node.sh(f"mkdir {override}; printf '[Service]\\nWatchdogSec=5\\n' >{override}/soon.conf; {restart}")
    try:
        restarts = "systemctl show -P NRestarts zone-orchestrator"
        assert node.sh(f"sleep 8; {restarts}").stdout == b"0\n"
        node.sh("systemctl kill --signal=STOP zone-orchestrator")
        wait_for(lambda: node.sh(restarts).stdout == b"1\n", "the watchdog")
        wait_for(lambda: node.zonectl("status", check=False).returncode == 0, "health")
    finally:
        node.sh(f"rm -r {override}; {restart}")


def test_a_reload_restarts_nothing_and_a_bad_file_changes_nothing(node, zone):
    def reload(text):
        return node.sh(f"cat >{CONFIGURATION}; zonectl config reload", input=text.encode(),
                       check=False).stderr.decode()

    starts = {name: service["started_at"] for name, service in services(node).items()}
    with node.configured("zones: {memory: 100MiB}\nmetrics: {listen: '127.0.0.1:9780'}\n"):
        assert "stay as they were" in reload("state_directory: /elsewhere\n")
        assert "Cannot assign requested address" in reload("metrics: {listen: '203.0.113.1:9779'}\n")
        assert 'did you mean "memory"' in reload("zones: {memroy: 1g}\n")
        assert node.sh("systemctl reload zoned", check=False).returncode != 0
        assert "memroy" in services(node)["zoned"]["configuration_problem"]
        assert node.inspect(zone())["memory_bytes"] == 100 << 20
        with reachable(node) as old, reachable(node, "127.0.0.1:9780") as new:
            assert fetch(old, "/metrics")[0] == 0
            assert 'rejected{daemon="zoned"} 1' in whole_scrape(lambda: fetch(new, "/metrics")[1])
    for name, service in services(node).items():
        assert (service["started_at"], service["configuration_problem"]) == (starts[name], "")
