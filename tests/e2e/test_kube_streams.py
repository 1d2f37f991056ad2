"""kubectl exec, attach, cp, debug and port-forward, and a plain WebSocket client, all on one pod."""

import base64
import contextlib
import hashlib
import json
import random
import re
import socket
import struct
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest
import websocket

from support.cluster import container, container_status, pod
from support.interactive import on_terminal, read_until, resize, running
from support.node import DEADLINE, wait_for
from tools.cluster.cri import CriFailure

POD = "streams"
ALL_BYTES = bytes(range(256))
NOISE = random.Random(1).randbytes(1 << 20)
NUMBERS = "".join(f"{number}\n" for number in range(1, 200001)).encode()
WEB_PORT, HASH_PORT, CLOSED_PORT = 8080, 8081, 8082
SERVERS = f"""
mkdir /tmp/www; seq 200000 >/tmp/www/numbers; echo hello >/tmp/www/hello
nc -ll -p {HASH_PORT} -e sha256sum &
exec httpd -f -p 127.0.0.1:{WEB_PORT} -h /tmp/www
"""


@pytest.fixture(scope="module")
def kube(module_kube):
    module_kube.apply(pod(
        POD, container("main", SERVERS),
        container("echo", 'while read -r line; do echo "out $line"; echo "err $line" >&2; done', stdin=True),
        container("once", "wc -c", stdin=True, stdinOnce=True),
        container("shell", "exec sh", stdin=True, stdinOnce=True, tty=True), restartPolicy="Never"))
    module_kube.wait_ready(POD)
    wait_until(module_kube, f"[ $(netstat -ltn | grep -cE ':({WEB_PORT}|{HASH_PORT}) ') = 2 ]")
    return module_kube


@pytest.fixture(params=["spdy", "websocket"])
def protocol(request, monkeypatch):
    for verb in ("REMOTE_COMMAND", "PORT_FORWARD"):
        monkeypatch.setenv(f"KUBECTL_{verb}_WEBSOCKETS", str(request.param == "websocket").lower())
    return request.param


def wait_until(kube, test):
    kube.sh(POD, f"until {test}; do sleep 0.2; done", container="main")


def exec_args(*command, options=()):
    return ["exec", POD, "--container=main", *options, "--", *command]


def run(kube, script, input=None):
    options = [] if input is None else ["-i"]
    result = kube.kubectl(*exec_args("sh", "-c", script, options=options), input=input, check=False)
    return result.returncode, result.stdout, result.stderr


def test_exec_gives_both_outputs_and_the_exit_code(kube, protocol):
    assert run(kube, "printf abc; echo oops >&2; exit 42") == (
        42, b"abc", b"oops\ncommand terminated with exit code 42\n")
    assert run(kube, "kill -9 $$")[0] == 137


def test_exec_names_a_program_that_cannot_start(kube, protocol):
    result = kube.kubectl(*exec_args("no-such-program"), check=False)
    assert result.returncode == 1 and b"no-such-program" in result.stderr


def test_exec_input_arrives_unchanged_and_ends(kube, protocol):
    assert run(kube, "cat", input=ALL_BYTES + NOISE) == (0, ALL_BYTES + NOISE, b"")
    assert run(kube, "wc -c", input=b"abc") == (0, b"3\n", b"")
    assert run(kube, "cat") == (0, b"", b"")


def test_exec_output_is_whole_though_input_is_unread(kube, protocol):
    assert run(kube, "cat /tmp/www/numbers >&2", input=NOISE * 4) == (0, b"", NUMBERS)


def test_exec_output_waits_for_a_slow_reader(kube, protocol, repeat):
    for _ in range(repeat(1, 25)):
        with running(kube, *exec_args("cat", "/tmp/www/numbers")) as process:
            seen = b""
            while piece := process.stdout.read(32768):
                seen += piece
                time.sleep(0.02)
            assert seen == NUMBERS and process.wait(DEADLINE) == 0


def test_exec_does_not_wait_for_a_background_child(kube, protocol):
    code, child, _ = run(kube, "sleep 600 & echo $!")
    assert code == 0 and run(kube, f"kill {int(child)}")[0] == 0


def test_exec_on_a_terminal_follows_its_size(kube, protocol):
    script = 'for size in "31 101" "40 120"; do until [ "$(stty size)" = "$size" ]; do sleep 0.1; done; ' \
             'echo "is $size"; done; read -r code; exit $code'
    with on_terminal(kube, *exec_args("sh", "-c", script, options=["-it"])) as (process, keyboard):
        read_until(keyboard, b"is 31 101\r\n")
        resize(keyboard, 40, 120)
        read_until(keyboard, b"is 40 120\r\n")
        keyboard.write(b"7\r")
        assert process.wait(DEADLINE) == 7


def test_a_client_that_goes_away_ends_its_exec(kube, protocol):
    script = f"echo ready; cat; touch /tmp/left-{protocol}"
    with running(kube, *exec_args("sh", "-c", script, options=["-i"])) as process:
        read_until(process.stdout, b"ready\n")
    wait_until(kube, f"test -e /tmp/left-{protocol}")


def test_cp_both_ways(kube, protocol, tmp_path):
    (tmp_path / "sent").mkdir()
    (tmp_path / "sent/a file").write_bytes(NOISE)
    kube.kubectl("cp", "--container=main", str(tmp_path / "sent"), f"{POD}:/tmp/{protocol}")
    kube.kubectl("cp", "--container=main", f"{POD}:/tmp/{protocol}", str(tmp_path / "back"))
    assert (tmp_path / "back/a file").read_bytes() == NOISE


def test_attach_shows_new_output_and_leaves_the_input_open(kube, protocol):
    for line in (b"first\n", b"second\n"):
        with running(kube, "attach", POD, "--container=echo", "-i", "--quiet") as process:
            process.stdin.write(line)
            assert read_until(process.stdout, b"\n") == b"out " + line
            assert read_until(process.stderr, b"\n") == b"err " + line
            process.stdin.close()
            assert process.wait(DEADLINE) == 0


def test_attach_ends_an_input_that_is_for_one_client(kube):
    assert kube.kubectl("attach", POD, "--container=once", "-i", input=b"abc").stdout == b"3\n"


def test_attach_to_a_terminal_after_another_client_has_left(cluster, kube):
    with open_websocket(cluster, kube, "attach", "v4.channel.k8s.io", container="shell", stdin="true",
                        stdout="true", tty="true") as connection:
        connection.send_binary(b"\0kept=$((6 * 7)); echo set-$kept\n")
        shown = b""
        while b"set-42" not in shown:
            shown += connection.recv()[1:]
    with on_terminal(kube, "attach", POD, "--container=shell", "-it") as (process, keyboard):
        keyboard.write(b'until [ "$(stty size)" = "31 101" ]; do sleep 0.1; done; exit $kept\n')
        assert process.wait(DEADLINE) == 0
    seen = kube.wait(POD, lambda seen: "terminated" in container_status(seen, "shell")["state"])
    assert container_status(seen, "shell")["state"]["terminated"]["exitCode"] == 42


def test_debug_sees_its_targets_processes(kube, protocol):
    with running(kube, "debug", POD, "--target=main", "--image=busybox", "--image-pull-policy=IfNotPresent",
                 "--profile=general", "--quiet", "-i", "--", "sh") as process:
        process.stdin.write(b"cat /proc/1/comm /proc/1/root/tmp/www/hello; exit\n")
        assert re.fullmatch(rb"(httpd|busybox|exe)\nhello\n", read_until(process.stdout, b"hello\n"))
        assert process.wait(DEADLINE) == 0


@contextlib.contextmanager
def forwarding(kube, *ports):
    """Yields kubectl and a local port for each."""
    mappings = [f":{port}" for port in ports]
    with running(kube, "port-forward", POD, "--address=127.0.0.1", *mappings) as process:
        yield process, [int(re.search(rb":(\d+) ->", read_until(process.stdout, b"\n"))[1]) for _ in ports]


def exchange(port, request, half_close=True):
    with socket.create_connection(("127.0.0.1", port), DEADLINE) as connection:
        connection.sendall(request)
        if half_close:
            connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def test_port_forward_reaches_the_zones_loopback(kube, protocol):
    with forwarding(kube, WEB_PORT, HASH_PORT, CLOSED_PORT) as (process, (web, hasher, closed)):
        with ThreadPoolExecutor() as pool:
            large = pool.submit(exchange, web, b"GET /numbers HTTP/1.0\r\n\r\n", half_close=False)
            small = [pool.submit(exchange, web, b"GET /hello HTTP/1.0\r\n\r\n") for _ in range(3)]
            assert exchange(hasher, NOISE).split()[0].decode() == hashlib.sha256(NOISE).hexdigest()
        assert large.result().endswith(b"\r\n\r\n" + NUMBERS)
        assert all(answer.result().endswith(b"\r\n\r\nhello\n") for answer in small)

        with socket.create_connection(("127.0.0.1", closed)):
            assert process.wait(DEADLINE) == 1
        assert re.search(rf"-> {CLOSED_PORT}: .*refused", process.stderr.read().decode())


def open_websocket(cluster, kube, verb, subprotocol, **query):
    directory = cluster.local.directory
    url = (f"wss://127.0.0.1:{cluster.local.control_plane.port}/api/v1/namespaces/{kube.name}/pods/{POD}/"
           f"{verb}?{urllib.parse.urlencode(query, doseq=True)}")
    return contextlib.closing(websocket.create_connection(
        url, DEADLINE, subprotocols=subprotocol and [subprotocol], http_no_proxy=["*"], sslopt={
            "ca_certs": str(directory / "ca.crt"), "certfile": str(directory / "admin.crt"),
            "keyfile": str(directory / "admin.key")}))


def exec_websocket(cluster, kube, subprotocol, script, **streams):
    return open_websocket(cluster, kube, "exec", subprotocol, container="main", command=["sh", "-c", script],
                          stdin="true", stdout="true", **streams)


def read_channels(connection):
    """What each channel carries, until the server closes."""
    channels = {}
    while message := connection.recv():
        if isinstance(message, str):
            message = bytes([int(message[0])]) + base64.b64decode(message[1:])
        channels[message[0]] = channels.get(message[0], b"") + message[1:]
    return channels


@pytest.mark.parametrize("subprotocol", ["v4.channel.k8s.io", "v4.base64.channel.k8s.io", "channel.k8s.io",
                                         "base64.channel.k8s.io", None])
def test_websocket_exec(cluster, kube, subprotocol):
    with exec_websocket(cluster, kube, subprotocol, "head -c 256; echo oops >&2; exit 3",
                        stderr="true") as connection:
        if "base64" in str(subprotocol):
            connection.send("0" + base64.b64encode(ALL_BYTES).decode())
        else:
            connection.send_binary(b"\0" + ALL_BYTES)
        channels = read_channels(connection)
    assert (channels[1], channels[2]) == (ALL_BYTES, b"oops\n")
    if str(subprotocol).startswith("v4"):
        assert json.loads(channels[3])["details"]["causes"] == [{"reason": "ExitCode", "message": "3"}]
    else:
        assert channels[3] == b"command terminated with exit code 3"


def test_websocket_input_outlasts_a_client_that_closes_at_once(cluster, kube):
    """Before v5, closing is the only way to end the input."""
    script = "cat >/tmp/part; mv /tmp/part /tmp/whole"
    with exec_websocket(cluster, kube, "v4.channel.k8s.io", script) as sender:
        sender.send_binary(b"\0" + NOISE)
        sender.close(timeout=DEADLINE)
    wait_until(kube, "test -e /tmp/whole")
    assert run(kube, "cat /tmp/whole")[1] == NOISE


def test_websocket_terminal_is_hung_up_with_its_client(cluster, kube):
    script = "trap 'touch /tmp/hung-up; exit' HUP; echo ready; while :; do sleep 0.2; done"
    with exec_websocket(cluster, kube, "v4.channel.k8s.io", script, tty="true") as connection:
        assert connection.recv() == b"\1"
        assert connection.recv().startswith(b"\1r")
    wait_until(kube, "test -e /tmp/hung-up")


def test_websocket_port_forward_goes_on_past_a_refused_port(cluster, kube):
    with open_websocket(cluster, kube, "portforward", "v4.channel.k8s.io",
                        ports=f"{CLOSED_PORT},{WEB_PORT}") as connection:
        connection.send_binary(b"\2GET /hello HTTP/1.0\r\n\r\n")
        channels = read_channels(connection)
    closed, web = struct.pack("<H", CLOSED_PORT), struct.pack("<H", WEB_PORT)
    assert channels[0] == closed and channels[1].startswith(closed) and b"refused" in channels[1]
    assert channels[2].startswith(web + b"HTTP/") and channels[2].endswith(b"hello\n") and channels[3] == web


def test_streams_and_many_execs_leave_nothing_behind(cluster, node, kube, repeat):
    wait_for(lambda: b"zone-cri" not in node.sh("ss -Htp").stdout, "zone-cri to close its connections")
    container_id = container_status(kube.get(POD), "echo")["containerID"].split("://")[1]

    def holdings():
        return node.sh("ls /proc/$(pidof zone-cri)/fd | wc -l").stdout, kube.sh(POD, "ps | wc -l", "echo")

    def execute(number):
        request = {"container_id": container_id, "cmd": ["sh", "-c", "exit 5"]}
        if number % 5:
            assert cri.call("ExecSync", request)["exit_code"] == 5
        else:
            with pytest.raises(CriFailure, match="DEADLINE_EXCEEDED"):
                cri.call("ExecSync", {**request, "cmd": ["sleep", "600"], "timeout": 1})

    with cluster.cri() as cri, ThreadPoolExecutor(4) as pool:
        execute(1)
        before = holdings()
        list(pool.map(execute, range(repeat(10, 1000))))
        wait_for(lambda: all(int(now) <= int(then) for now, then in zip(holdings(), before)), "the counts")
