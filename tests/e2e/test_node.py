"""zonectl node: exec, forwarding, sync, status and the life cycle."""

import hashlib
import json
import os
import pty
import re
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

import pytest

from support.node import BUILD, DEADLINE, ZONECTL, wait_for

MIB = 1 << 20


@pytest.fixture(scope="module", autouse=True)
def no_leaks(node, assert_nothing_held):
    """Once for all of these, since they are quick and only the last keeps a zone."""
    yield
    node.remove_zones()
    assert_nothing_held()


def execute(node, *command, **options):
    return node.zonectl("node", "exec", "--", *command, check=False, **options)


def start(node, script):
    """Starts a script whose first line of output says that it is ready."""
    process = node.spawn("node", "exec", "--", "sh", "-c", script, stdin=PIPE, stdout=PIPE)
    process.first_line = process.stdout.readline().strip().decode()
    return process


def status(node, **options):
    result = node.zonectl("node", "status", "-o", "json", check=False, **options)
    return result.returncode, json.loads(result.stdout)


def test_the_root_zone_runs_on_xen_and_has_finished_starting(node):
    assert node.sh("cat /proc/xen/capabilities").stdout == b"control_d\n"
    assert node.sh("xenstore-read /local/domain/0/domid").stdout == b"0\n"
    node.sh("systemctl is-active --quiet multi-user.target; systemctl is-active --quiet hedge-xenstored")
    assert b"XSM Framework" in node.sh("xl dmesg").stdout
    assert b"SILO" in node.sh("xl dmesg").stdout


def test_the_clock_is_right(node):
    before = time.time()
    inside = float(node.sh("date +%s.%N").stdout)
    assert before - 1 < inside < time.time() + 1


def test_an_offline_node_has_no_network_card(node):
    assert node.sh("ls /sys/class/net").stdout == b"lo\n"
    assert b"0x02" not in node.sh("cat /sys/bus/pci/devices/*/class").stdout


def test_exec_keeps_streams_apart_and_arguments_whole(node):
    result = execute(node, "sh", "-c", 'printf "[%s]" "$@"; echo trouble >&2', "sh", "a b", "", "--help")
    assert (result.returncode, result.stdout, result.stderr) == (0, b"[a b][][--help]", b"trouble\n")


def test_exec_carries_any_bytes_and_the_end_of_input(node):
    data = os.urandom(8 * MIB)
    assert execute(node, "cat", input=data).stdout == data


def test_exec_survives_a_command_that_ignores_its_input(node):
    assert execute(node, "sh", "-c", "exit 4", input=bytes(8 * MIB)).returncode == 4


@pytest.mark.parametrize("command, code", [
    (["true"], 0),
    (["sh", "-c", "exit 255"], 255),
    (["sh", "-c", "kill -KILL $$"], 137),
    (["/etc/passwd"], 126),
    (["no-such-program"], 127),
])
def test_exec_exit_codes(node, command, code):
    result = execute(node, *command)
    assert result.returncode == code
    assert (command[0].encode() in result.stderr) == (code in (126, 127))


def test_exec_does_not_wait_for_the_background(node):
    pid = int(node.sh("sleep 1000 & echo $!").stdout)
    node.sh(f"kill {pid}")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_overtakes_unread_input(node, number):
    with start(node, f"trap 'exit 9' {number:d}; echo ready; while :; do sleep 1; done") as process:
        os.set_blocking(process.stdin.fileno(), False)
        with pytest.raises(BlockingIOError):
            while True:
                os.write(process.stdin.fileno(), bytes(MIB))
                time.sleep(0.02)
        process.send_signal(number)
        assert process.wait(DEADLINE) == 9


def test_the_command_ends_with_its_client(node):
    with start(node, "trap '' HUP; echo $$; exec sleep 1000") as process:
        process.kill()
    wait_for(lambda: node.sh(f"kill -0 {process.first_line}", check=False).returncode, "the command to end")


def test_exec_with_a_terminal(node):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (31, 97))
    before = termios.tcgetattr(slave)
    with node.spawn("node", "exec", "-t", "--", "sh", "-c", "stty size; exec sleep 1000",
                    stdin=slave, stdout=PIPE) as process:
        assert process.stdout.readline() == b"31 97\r\n"
        os.write(master, b"\x03")
        assert process.wait(DEADLINE) == 128 + signal.SIGINT
    assert termios.tcgetattr(slave) == before
    os.close(master)
    os.close(slave)


def test_many_commands_run_beside_a_stalled_one(node):
    inputs = [os.urandom(200_000) for _ in range(16)]
    with start(node, "yes") as stalled, ThreadPoolExecutor(len(inputs)) as pool:
        assert list(pool.map(lambda data: execute(node, "cat", input=data).stdout, inputs)) == inputs
        stalled.stdout.close()
        assert stalled.wait(DEADLINE) == 128 + signal.SIGPIPE


def test_a_forwarded_port_leads_to_this_machine(node):
    data = os.urandom(16 * MIB)
    server = socket.create_server(("127.0.0.1", node.registry_port))
    server.settimeout(DEADLINE)
    script = f"md5sum </dev/tcp/127.0.0.1/{node.registry_port}"
    with server, node.spawn("node", "exec", "--", "bash", "-c", script, stdout=PIPE) as process:
        with server.accept()[0] as connection:
            connection.sendall(data)
        assert process.stdout.read().split()[0].decode() == hashlib.md5(data).hexdigest()


def test_only_the_owner_can_reach_a_node(node):
    directory = node.home / "nodes" / node.name
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert [path.name for path in directory.iterdir() if path.stat().st_mode & 0o077] == []


def test_another_user_is_turned_away(node):
    with tempfile.TemporaryDirectory() as shared:
        program = shutil.copy(ZONECTL, shared)
        for directory in (shared, node.home, node.home / "nodes"):
            os.chmod(directory, 0o755)
        for command in (["ps"], ["node", "exec", "--", "true"]):
            result = subprocess.run([program, *command], user=65534, env=node.env, capture_output=True)
            assert result.returncode != 0 and b"ermission denied" in result.stderr


def test_the_first_run_shows_both_kernels_and_what_to_type(node):
    shown = subprocess.run([Path(__file__).parents[2] / "tools/build/first-run", ZONECTL], env=node.env,
                           stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
    assert re.search(r"root zone +Linux 6\.1\..*\n.*the zone +Linux 6\.12\..*-hedge\n.* \d+ ms", shown)
    assert "zonectl run -it --rm busybox" in shown


# In a network namespace of its own, where the node's "outside" is one server on loopback.
ONLINE_NODE = """
ip link set lo up
/usr/bin/python3 -m http.server --bind 127.0.0.1 8000 >/dev/null 2>&1 &
trap 'kill $!; "$0" node rm >&2' EXIT
"$0" node up --cpus 1 --memory 1536M >&2
"$0" node exec -- bash -c 'xl info nr_cpus; xl info total_memory
    exec 3<>/dev/tcp/10.0.2.2/8000; printf "HEAD / HTTP/1.0\\r\\n\\r\\n" >&3; head -n 1 <&3'
"$0" run --rm busybox echo ran
"""


@pytest.mark.soak
def test_a_second_node_has_its_own_size_and_a_network(node):
    result = subprocess.run(["unshare", "--net", "sh", "-ec", ONLINE_NODE, ZONECTL], stdout=PIPE, text=True,
                            stdin=subprocess.DEVNULL, env={**node.env, "HEDGE_NODE": "second"}, check=True)
    cpus, mebibytes, answer, ran = result.stdout.splitlines()
    assert (cpus, answer, ran) == ("1", "HTTP/1.0 200 OK", "ran")
    assert 1500 < int(mebibytes) <= 1536


def test_a_home_too_long_for_a_socket_address_works(node, tmp_path):
    home = tmp_path / ("long" * 40)
    home.symlink_to(node.home)
    assert execute(node, "true", env={"HEDGE_HOME": str(home)}).returncode == 0


def test_status(node):
    code, shown = status(node)
    assert (code, shown["name"], shown["state"], shown["offline"]) == (0, node.name, "up", True)
    assert shown["forwards"] == [node.registry_port]
    assert shown["accelerator"].encode() in node.zonectl("node", "status").stdout
    assert status(node, env={"HEDGE_NODE": "absent"}) == (1, {"name": "absent", "state": "down"})


@pytest.mark.parametrize("verb", ["up", "down", "status", "exec", "sync", "rm"])
def test_help(node, verb):
    assert f"Usage: zonectl node {verb}".encode() in node.zonectl("node", verb, "--help").stdout


@pytest.mark.parametrize("arguments, code, cause", [
    ("fly", 1, 'unknown command "fly"'),
    ("up --offline --cpus 0", 1, "--cpus"),
    ("up --offline --cpus", 1, "--cpus needs a value"),
    ("up --offline --memory 100m", 1, "at least 1 GiB"),
    ("up --offline --forward 70000", 1, "--forward"),
    ("up --offline --name ../elsewhere", 1, "node name"),
    ("up --offline --cpus 63", 1, "another setting of --cpus"),
    ("status --offline", 1, "unknown option --offline"),
    ("status other", 1, 'unexpected argument "other"'),
    ("status -o yaml", 1, "yaml"),
    ("sync --name absent", 1, "zonectl node up --name absent"),
    ("exec --name absent -- true", 125, "is not up"),
    ("exec", 125, "no command"),
])
def test_mistakes_are_explained(node, arguments, code, cause):
    result = node.zonectl("node", *arguments.split(), check=False)
    assert result.returncode == code
    assert cause in result.stderr.decode()


@pytest.fixture
def own_build(tmp_path):
    """A build directory that a test may change, with a function that runs its zonectl."""
    (tmp_path / "bin").mkdir()
    shutil.copy(ZONECTL, tmp_path / "bin")

    def run(node, *args):
        return subprocess.run([tmp_path / "bin/zonectl", "node", *args], capture_output=True, text=True,
                              env=node.env, timeout=DEADLINE)
    return tmp_path, run


def test_sync_installs_replaces_and_removes(node, own_build):
    build, run = own_build
    shutil.copytree(BUILD / "stage", build / "stage", symlinks=True)
    program = build / "stage/usr/local/bin/synced"
    program.parent.mkdir(parents=True)
    daemon = node.sh("systemctl show -P InvocationID zoned").stdout
    try:
        for word in ("one", "two"):
            program.write_text(f"#!/bin/sh\necho {word}\n")
            program.chmod(0o755)
            assert "1 file changed" in run(node, "sync").stdout
            assert node.sh("synced").stdout.decode() == f"{word}\n"
        assert node.sh("systemctl show -P InvocationID zoned").stdout != daemon
    finally:
        node.zonectl("node", "sync")
    assert execute(node, "synced").returncode == 127


def test_a_failed_boot_says_why_and_leaves_nothing_running(node, own_build):
    build, run = own_build
    assert "make node-image" in run(node, "up", "--offline", "--name", "broken").stderr
    for name in ("hypervisor/xen", "node/image-id", "node/agent.cpio", "node/base.cpio", "node/vmlinux",
                 "node/root.ext4"):
        (build / name).parent.mkdir(exist_ok=True)
        (build / name).write_text("nonsense")
    result = run(node, "up", "--offline", "--name", "broken")
    assert result.returncode == 1
    assert "machine.log" in result.stderr and "the machine stopped" in result.stderr
    assert run(node, "status", "--name", "broken").returncode == 1
    assert run(node, "rm", "--name", "broken").returncode == 0
    assert not (node.home / "nodes/broken").exists()


def test_up_is_repeatable_and_down_ends_zones_but_keeps_the_disk_and_their_logs(node, zone):
    polite = ("sh", "-c", "trap 'echo after; exit 7' TERM; echo before; sleep infinity & wait")
    name, always, stopped = (zone("--restart", policy, command=polite)
                             for policy in ("no", "always", "unless-stopped"))
    wait_for(lambda: all(node.zonectl("logs", each).stdout for each in (name, always, stopped)), "output")
    node.zonectl("stop", always, stopped)
    boot = node.sh("echo kept >/etc/survivor; cat /proc/sys/kernel/random/boot_id").stdout
    node.up()
    assert node.sh("cat /proc/sys/kernel/random/boot_id").stdout == boot
    node.down()
    try:
        assert status(node) == (1, {"name": node.name, "state": "down"})
        assert not list((node.home / "nodes" / node.name).glob("*.sock"))
        node.down()
    finally:
        node.up()
    assert node.sh("cat /proc/sys/kernel/random/boot_id").stdout != boot
    assert node.sh("cat /etc/survivor; rm /etc/survivor").stdout == b"kept\n"
    assert node.zonectl("wait", name).stdout == b"7\n"
    assert node.zonectl("logs", name).stdout == b"before\nafter\n"
    wait_for(lambda: node.inspect(always)["state"] == "running", "the zone to come back")
    assert node.inspect(stopped)["state"] == "stopped"
    assert int(node.sh("grep -c 'Xen version' /var/lib/hedge/logs/xen.log").stdout) >= 2
