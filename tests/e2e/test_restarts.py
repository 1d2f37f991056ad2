"""Restart policies, and draining. test_node.py has them across a reboot."""

from support.node import wait_for

POLITE = ("sh", "-c", "trap 'echo bye; exit 0' TERM; echo hello; sleep infinity & wait")


def tries(node, name):
    return node.inspect(name)["restart"]["count"]


def await_running(node, name, count):
    wait_for(lambda: tries(node, name) == count and node.zonectl("logs", name).stdout == b"hello\n",
             "a restart")


def test_a_failing_zone_is_tried_so_often_and_keeps_its_last_two_logs(node, zone, sources):
    name = zone("--restart", "on-failure:2", "--network", "default", "-e", "WORD=kept",
                "-v", f"{sources('pwd').strip()}:/shared",
                command=("sh", "-c", "echo >>/shared/runs; echo $WORD $(wc -l </shared/runs); exit 3"))
    identity = node.inspect(name)["id"]
    wait_for(lambda: tries(node, name) == 2 and node.inspect(name)["state"] == "stopped",
             "the last try to end")
    node.sh("systemctl restart zoned")
    assert node.zonectl("wait", identity).stdout == b"3\n"
    assert [node.zonectl("logs", each).stdout for each in (name, f"{name}/previous")] == [b"kept 3\n",
                                                                                          b"kept 2\n"]
    assert len(node.inspect(name)["containers"]) == 2 and tries(node, name) == 2
    assert b"zone.start" in node.sh(f"journalctl -o cat HEDGE_ZONE_ID={identity}").stdout


def test_a_drain_is_graceful_and_only_a_users_stop_is_final(node, zone, sources):
    shared = sources("mkdir data; pwd").strip() + "/data"
    name = zone("--restart", "unless-stopped", "-v", f"{shared}:/data", command=POLITE)
    await_running(node, name, 0)
    # Nobody waits for this one, which is the last to go.
    zone("--rm", command=("sh", "-c", "trap 'sleep 3; exit' TERM; sleep infinity & wait"))
    node.zonectl("drain")
    try:
        assert node.zonectl("logs", name).stdout == b"hello\nbye\n"
        node.sh("systemctl restart zoned")
        assert b"the node is drained" in node.zonectl("run", "busybox", "true", check=False).stderr
        assert tries(node, name) == 0
        sources("rmdir data; ln -s /etc data")
    finally:
        node.zonectl("drain", "--undo")

    # A try that fails loses neither the zone nor its log.
    wait_for(lambda: "could not be restarted" in node.inspect(name)["reason"], "a try to fail")
    sources("rm data; mkdir data")
    wait_for(lambda: node.zonectl("logs", name).stdout == b"hello\n", "a try to succeed")
    assert node.zonectl("logs", f"{name}/previous").stdout == b"hello\nbye\n"

    count = tries(node, name)
    node.sh(f"xl destroy {node.inspect(name)['domain']}")
    await_running(node, name, count + 1)
    node.zonectl("stop", name)
    node.sh("systemctl restart zoned; sleep 2")
    assert (node.inspect(name)["state"], tries(node, name)) == ("stopped", count + 1)
