"""zonectl as a user meets it: verbs, options, exit codes, JSON, signals and terminals."""

import hashlib
import io
import json
import os
import re
import signal
import tarfile
from concurrent.futures import ThreadPoolExecutor

from support.interactive import on_terminal, read_until, resize, running

PATIENCE = 90
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z"
VERBS = ["run", "exec", "attach", "ps", "inspect", "logs", "stop", "kill", "wait", "rm", "console", "events",
         "top", "update", "status", "pool", "policy", "flows", "capture", "profile", "quarantine",
         "evidence", "release", "image pull", "image import", "image ls", "image rm",
         "doctor", "config check", "config reload", "metrics", "drain", "upgrade", "support-bundle",
         "version", "help", "device ls"]
# Nothing listens there, and no name has to be looked up.
UNREACHABLE_IMAGE = "127.0.0.1:1/absent:1"
# A shell runs its traps only between commands, or in `wait`.
IDLE = "echo ready; while :; do sleep 600 & wait; done"
MISTAKES = [
    ("lgos web", 1, 'did you mean "logs"?'),
    ("image improt x", 1, 'did you mean "image import"?'),
    ("config chek", 1, 'did you mean "config check"?'),
    ("config check /nonexistent", 1, "No such file"),
    ("--node other doctor", 1, "about the machine that it runs on"),
    ("ps --al", 1, "did you mean --all?"),
    ("run", 125, "expected IMAGE"),
    ("run --link db busybox", 125, "Docker's option --link is not supported"),
    ("run --restart busybox true", 125, '"busybox" is not no, always, unless-stopped or on-failure'),
    ("run --restart always --rm busybox", 125, "cannot both be restarted and be removed"),
    ("run --memory lots busybox", 125, '"lots" is not a size'),
    ("run -it busybox sh", 125, "the input device is not a TTY"),
    (f"run --pull never {UNREACHABLE_IMAGE}", 125, "no such image"),
    (f"run {UNREACHABLE_IMAGE}", 125, "pulling it"),
    (f"run --pull always {UNREACHABLE_IMAGE}", 125, "127.0.0.1"),
    (f"pull {UNREACHABLE_IMAGE}", 1, "127.0.0.1"),
    ("exec nowhere true", 125, "no such zone: nowhere"),
    ("logs nowhere", 1, "no such zone: nowhere"),
    ("kill -s NOPE web", 1, "is not a signal"),
    ("image import /nonexistent", 1, "No such file"),
    ("--node never-made ps", 1, "never-made"),
    ("ps --node never-made", 1, "never-made"),
]


def text(node, *args, **options):
    return node.zonectl(*args, **options).stdout.decode()


def fails(node, code, message, *args, **options):
    result = node.zonectl(*args, check=False, **options)
    assert result.returncode == code, result.stderr
    assert message in result.stderr.decode()
    return result


def tar_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def saved_image(tag):
    layer = tar_of({"greeting": b"hello"})
    rootfs = {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]}
    config = json.dumps({"architecture": "amd64", "os": "linux", "config": {}, "rootfs": rootfs}).encode()
    config_name = hashlib.sha256(config).hexdigest() + ".json"
    manifest = [{"Config": config_name, "RepoTags": [tag], "Layers": ["layer.tar"]}]
    return tar_of({"layer.tar": layer, config_name: config, "manifest.json": json.dumps(manifest).encode()})


def test_every_verb_has_help(node):
    for verb in VERBS:
        shown = text(node, "help", *verb.split())
        assert shown.startswith(f"Usage: zonectl {verb} ")
        assert text(node, *verb.split(), "--help") == text(node, *verb.split(), "-h") == shown
        assert f"\n  {verb} " in text(node, "--help")


def test_mistakes_are_explained(node):
    def make(line, code, message):
        assert fails(node, code, message, *line.split(), input=b"").stdout == b""

    # Each pull waits between its tries.
    with ThreadPoolExecutor(len(MISTAKES)) as pool:
        list(pool.map(make, *zip(*MISTAKES)))


def test_run_passes_streams_and_exit_code(node):
    everything = bytes(range(256)) * 1024
    result = node.zonectl("run", "--rm", "-i", "busybox", "sh", "-c", "cat; echo oops >&2; exit 42",
                          input=everything, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (42, everything, b"oops\n")
    assert text(node, "ps", "-aq") == ""


def test_run_options_reach_the_zone(node, tmp_path):
    variables = tmp_path / "env"
    variables.write_bytes(b"# comment\r\nA=file\r\nB=file\r\n")
    printed = text(node, "run", "--name", "options", "-e", "B=option", "-e", "HOME", "--env-file",
                   str(variables), "-u", "12:34", "-w", "/tmp", "-m", "96m", "--cpus", "1.5", "--privileged",
                   "--kernel", "hedge/kernel:default", "--entrypoint", "sh", "busybox",
                   "-c", 'echo "$A $B $HOME $PWD"; id -u; id -g')
    assert printed == f"file option {os.environ['HOME']} /tmp\n12\n34\n"
    zone = node.inspect("options")
    assert (zone["memory_bytes"], zone["cpu_millis"]) == (96 << 20, 1500)
    container, = zone["containers"]
    assert container["privileged"] is True
    assert (container["state"], container["exit"]["code"]) == ("exited", 0)
    assert re.fullmatch(TIME, container["exited_at"])


def test_lists_and_the_life_of_a_zone(node):
    zone_id = text(node, "run", "-d", "--name", "web", "busybox", "sleep", "infinity").strip()
    side = text(node, "run", "-d", "--zone", "web", "--name", "side", "busybox", "sh", "-c", "exit 3\n#\033")
    assert side == "web/side\n"
    assert text(node, "wait", "web/side") == "3\n"
    assert text(node, "ps", "-q", "--no-trunc") == zone_id + "\n"
    heading, first, second = text(node, "ps", "-a").splitlines()
    assert heading.split()[-1] == "NAME"
    assert re.fullmatch(rf'{zone_id[:8]} +\S*busybox\S* +"sleep infinity" .* ago +Up .* web', first)
    assert re.search(r'"sh -c exit 3\?#\?" .* Exited \(3\) .* ago +web/side$', second)
    listed, = json.loads(text(node, "ps", "-o", "json"))
    assert (listed["id"], listed["state"], listed["stopped_at"]) == (zone_id, "running", None)
    partly = fails(node, 1, "nowhere", "inspect", "nowhere", zone_id[:8])
    assert [zone["name"] for zone in json.loads(partly.stdout)] == ["web"]

    usage, = json.loads(text(node, "top", "-o", "json"))
    assert usage["name"] == "web" and usage["cpu_percent"] >= 0
    assert re.match(r"NAME .*REPORTED.*\nweb +\d+\.\d%", text(node, "top", "web"))
    console = node.zonectl("console", "web").stdout

    fails(node, 1, "running", "rm", "web")
    assert fails(node, 1, "nowhere", "stop", "-t", "0", "nowhere", "web").stdout == b"web\n"
    assert text(node, "wait", "web", "web/side") == "137\n3\n"
    assert text(node, "ps", "-q") == ""
    assert node.zonectl("console", "-f", zone_id).stdout.startswith(console)
    assert text(node, "rm", "web") == "web\n"
    assert text(node, "rm", "-f", "web") == ""

    events = [json.loads(line) for line in text(node, "events", "--no-follow", "-o", "json").splitlines()]
    exits = [e["exit"]["code"] for e in events if (e["zone_id"], e["kind"]) == (zone_id, "container.exit")]
    assert exits == [3, 137]
    assert re.search(rf"^{TIME} container.exit web/side \(3, Error\)",
                     text(node, "events", "--since", "1h", "--no-follow"), re.MULTILINE)


def test_logs_attach_and_kill(node, zone):
    name = zone("-i", command=("sh", "-c", "trap 'exit 5' USR1; seq 3; read -r x; echo $x >&2; " + IDLE))
    with running(node, "logs", "-f", name) as follower:
        assert read_until(follower.stdout, b"3\n") == b"1\n2\n3\n"
        assert text(node, "logs", "--tail", "2", name) == "2\n3\n"
        assert re.fullmatch(rf"({TIME} \d\n){{3}}", text(node, "logs", "-t", name))
        with running(node, "attach", name) as attached:
            attached.stdin.write(b"typed\n")
            assert read_until(attached.stdout, b"\n") == b"ready\n"
            assert text(node, "kill", "-s", "usr1", name) == name + "\n"
            assert (attached.wait(PATIENCE), attached.stderr.read()) == (5, b"typed\n")
        assert follower.communicate(timeout=PATIENCE) == (b"ready\n", b"typed\n")
        assert follower.returncode == 0
    fails(node, 1, "has exited", "attach", name)


def test_signals_are_passed_on_until_the_third_interrupt(node):
    script = f"for s in INT TERM HUP QUIT USR1 USR2; do trap \"echo $s\" $s; done; {IDLE}"
    with running(node, "run", "--name", "stubborn", "busybox", "sh", "-c", script) as process:
        read_until(process.stdout, b"ready\n")
        for name in ("TERM", "HUP", "QUIT", "USR1", "USR2", "INT", "INT"):
            process.send_signal(signal.Signals["SIG" + name])
            read_until(process.stdout, name.encode() + b"\n")
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
        assert b"zonectl kill stubborn" in process.stderr.read()
    assert node.inspect("stubborn")["state"] == "running"
    for verb in (["logs", "-f", "stubborn"], ["events", "--since", "0"]):
        with running(node, *verb) as process:
            read_until(process.stdout, b"\n")
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == -signal.SIGINT


def test_an_interrupted_start_leaves_nothing(node):
    name = f"hasty-{os.getpid()}"
    with running(node, "events", "--since", "0") as events:
        with running(node, "run", "--name", name, "busybox", "sleep", "infinity") as process:
            read_until(events.stdout, f"zone.create {name}".encode())
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == 130
        read_until(events.stdout, f"zone.remove {name}".encode())
    assert text(node, "ps", "-aq") == ""


def test_terminals(node):
    script = 'stty size; while read -r line; do eval "$line"; done'
    await_size = b'until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; echo re"sized"\r'
    with on_terminal(node, "run", "-it", "--name", "tty", "busybox", "sh", "-c", script) as (process, keys):
        read_until(keys, b"31 101\r\n")
        resize(keys, 40, 120)
        keys.write(await_size)
        read_until(keys, b"resized")
        keys.write(b"\x10\x11")
        assert process.wait(PATIENCE) == 0
    with on_terminal(node, "exec", "-it", "tty", "sh", "-c", "echo ready; exec cat") as (process, keys):
        read_until(keys, b"ready\r\n")
        keys.write(b"\x03")
        assert process.wait(PATIENCE) == 130
    with on_terminal(node, "top") as (process, keys):
        for _ in range(2):
            read_until(keys, b"\033[JNAME")
        keys.write(b"\x03")
        assert process.wait(PATIENCE) == -signal.SIGINT
    with on_terminal(node, "attach", "tty") as (process, keys):
        keys.write(b"exit 7\r")
        assert process.wait(PATIENCE) == 7


def test_images(node, tmp_path):
    archive = tmp_path / "saved.tar"
    archive.write_bytes(saved_image("cli-test:1"))
    assert "docker.io/library/cli-test:1\n" in text(node, "image", "import", str(archive))
    again = node.zonectl("image", "import", "-", "--tag", "cli-test:2", input=archive.read_bytes())
    assert b"cli-test:2\n" in again.stdout and b"\033" not in again.stderr
    image, = [image for image in json.loads(text(node, "images", "-o", "json"))
              if "docker.io/library/cli-test:2" in image["names"]]
    short_id = image["id"].removeprefix("sha256:")[:12]
    assert re.search(rf"^cli-test +2 +{short_id} ", text(node, "image", "ls"), re.MULTILINE)
    assert short_id in text(node, "images", "-q").split()
    removed = fails(node, 1, "never-there", "rmi", "cli-test:1", "never-there", "cli-test:2").stdout.decode()
    assert removed.count("Untagged: ") == 2 and removed.endswith(f"Deleted: {image['id']}\n")
    fails(node, 1, "zonectl: ", "image", "import", "-", input=b"no archive\n" * 400000)


def test_clients_outlast_a_restart_of_zoned(node):
    script = "seq 1000; read -r x; seq 1001 2000; exit 4"
    expected = "".join(f"{n}\n" for n in range(1, 2001)).encode()
    with running(node, "run", "-i", "--name", "steady", "busybox", "sh", "-c", script) as run:
        run_start = read_until(run.stdout, b"\n1000\n")
        with running(node, "wait", "steady") as wait, running(node, "logs", "-f", "steady") as logs:
            logs_start = read_until(logs.stdout, b"\n1000\n")
            node.sh("systemctl restart zoned")
            run.stdin.write(b"go\n")
            assert (run_start + run.communicate(timeout=PATIENCE)[0], run.returncode) == (expected, 4)
            assert logs_start + logs.communicate(timeout=PATIENCE)[0] == expected
            assert wait.communicate(timeout=PATIENCE)[0] == b"4\n"
