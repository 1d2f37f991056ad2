"""What a process in a zone gets, and how its input, output and exit reach the user."""
import fcntl
import os
import pty
import select
import signal
import struct
import termios
import time
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE

SEQ = "".join(f"{n}\n" for n in range(1, 200001)).encode()
DOCKER_CAPABILITIES = "00000000a80425fb"
PATIENCE = 60


def attempt(node, target, script, *options, **keywords):
    return node.zonectl("exec", *options, target, "sh", "-c", script, check=False, **keywords)


def shell(node, target, script, *options, **keywords):
    """The output of a script that has to succeed."""
    result = attempt(node, target, script, *options, **keywords)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode().strip()


def wait_for_file(node, target, path):
    return shell(node, target, f"until [ -s {path} ]; do sleep 0.2; done; cat {path}", timeout=PATIENCE)


def add_container(node, zone_name, name, *options, command=("sleep", "infinity")):
    node.zonectl("run", "-d", "--zone", zone_name, "--name", name, *options, "busybox", *command)
    return f"{zone_name}/{name}"


def exit_of(node, target):
    """Waits for ZONE or ZONE/CONTAINER, and returns its code and reason."""
    node.zonectl("wait", target, check=False, timeout=PATIENCE)
    zone_name, _, name = target.partition("/")
    container = next(c for c in node.inspect(zone_name)["containers"] if name in ("", c["name"]))
    return container["exit"].get("code", 0), container["exit"]["reason"]


@contextmanager
def running(node, *args, **options):
    with node.spawn(*args, **{"stdin": DEVNULL, **options}) as client:
        try:
            yield client
        finally:
            client.kill()


def read_until(fd, text):
    seen = b""
    while text not in seen:
        assert select.select([fd], [], [], PATIENCE)[0], f"no {text} in {seen}"
        data = os.read(fd, 4096)
        assert data, f"no {text} in {seen}"
        seen += data


def set_size(terminal, rows, columns):
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


@contextmanager
def on_terminal(node, *args):
    """Runs zonectl on a terminal of 30 by 100, and yields it and the terminal's other end."""
    master, slave = pty.openpty()
    try:
        set_size(master, 30, 100)
        with running(node, *args, stdin=slave, stdout=slave, stderr=slave) as client:
            yield client, master
    finally:
        os.close(master)
        os.close(slave)


def test_exit_statuses(node, zone):
    name = zone()
    assert attempt(node, name, "exit 42").returncode == 42
    assert attempt(node, name, "kill -9 $$").returncode == 137
    for program, code in ("nonesuch", 127), ("/no/such", 127), ("/etc/hosts", 126), ("/etc", 126):
        result = node.zonectl("exec", name, program, check=False)
        assert result.returncode == code
        assert program.encode() in result.stderr
    result = node.zonectl("run", "--rm", "--zone", name, "busybox", "nonesuch", check=False)
    assert result.returncode == 127
    assert b"nonesuch" in result.stderr


def test_no_output_is_lost(node, zone, repeat):
    name = zone()
    for round_number in range(repeat(quick=2, soak=50)):
        stream, redirect = [("stdout", ""), ("stderr", ">&2")][round_number % 2]
        script = f"seq 200000 {redirect}"
        assert getattr(attempt(node, name, script), stream) == SEQ

        with running(node, "exec", name, "sh", "-c", script, **{stream: PIPE}) as client:
            pieces = []
            while piece := getattr(client, stream).read(16384):
                pieces.append(piece)
                time.sleep(0.02)
            assert b"".join(pieces) == SEQ
            assert client.wait(PATIENCE) == 0

        result = node.zonectl("run", "--rm", "--zone", name, "busybox", "sh", "-c", script)
        assert getattr(result, stream) == SEQ


def test_input_and_output_pass_unchanged(node, zone):
    name = zone()
    short = add_container(node, name, "short", command=("printf", "abc"))
    assert exit_of(node, short) == (0, "Completed")
    assert node.zonectl("logs", short).stdout == b"abc"

    data = bytes(range(256)) * 8192
    assert attempt(node, name, "sleep 1; cat", "-i", input=data).stdout == data
    assert shell(node, name, "wc -c", "-i", input=b"abc") == "3"
    assert shell(node, name, "head -c 1 | wc -c", "-i", input=data) == "1"
    assert shell(node, name, "cat", timeout=PATIENCE) == ""
    result = node.zonectl("run", "--rm", "-i", "--zone", name, "busybox", "wc", "-c", input=b"abc")
    assert result.stdout == b"3\n"


def test_an_exec_does_not_wait_for_its_children(node, zone):
    name = zone()
    assert shell(node, name, "sleep 600 & echo ok", timeout=PATIENCE) == "ok"
    assert "sleep 600" in shell(node, name, "ps")
    late_writer = "(until [ -e /go ]; do sleep 0.2; done; seq 200000; echo $? >/status) &"
    assert shell(node, name, late_writer) == ""
    shell(node, name, "touch /go")
    assert wait_for_file(node, name, "/status") == "0"


def test_a_lost_client_ends_input_and_hangs_up_a_terminal(node, zone):
    name = zone()
    script = "echo ready; cat; seq 200000; echo $? >/status"
    with running(node, "exec", "-i", name, "sh", "-c", script, stdin=PIPE, stdout=PIPE) as client:
        read_until(client.stdout.fileno(), b"ready")
    assert wait_for_file(node, name, "/status") == "0"

    script = "trap 'echo hup >/signal; exit' HUP; echo ready; while :; do sleep 0.2; done"
    with running(node, "exec", "-t", name, "sh", "-c", script, stdout=PIPE) as client:
        read_until(client.stdout.fileno(), b"ready")
    assert wait_for_file(node, name, "/signal") == "hup"


def test_many_execs_leave_nothing_behind(node, zone, repeat):
    name = zone()

    def descriptors():
        # PID 1 is out of sight, so count the open files of the whole zone.
        in_zone = int(shell(node, name, "cat /proc/sys/fs/file-nr").split()[0])
        daemons = "for pid in $(pidof zoned zone-warden); do ls /proc/$pid/fd; done | wc -l"
        return in_zone, int(node.zonectl("node", "exec", "--", "sh", "-c", daemons).stdout)

    zone_before, node_before = descriptors()
    for number in range(repeat(quick=40, soak=1000)):
        if number % 5 == 0:
            result = node.zonectl("exec", "--timeout", "100ms", name, "sleep", "600", check=False)
            assert result.returncode == 137
        else:
            node.zonectl("exec", *(["-t"] if number % 2 else []), name, "true")
    zone_after, node_after = descriptors()
    # The kernel counts files in batches of 32, and a daemon may not have seen the last client go.
    assert zone_after <= zone_before + 32
    assert node_after <= node_before + 3
    assert node.zonectl("exec", name, "cat", "/sys/fs/cgroup/pids.current").stdout == b"2\n"


def test_running_out_of_memory(node, zone, repeat):
    name = zone()
    for number in range(repeat(quick=2, soak=50)):
        hog = add_container(node, name, f"hog{number}", "--memory", "64Mi", command=("tail", "/dev/zero"))
        assert exit_of(node, hog) == (137, "OOMKilled")
        node.zonectl("rm", hog)
    pretender = add_container(node, name, "pretender", command=("sh", "-c", "exit 137"))
    assert exit_of(node, pretender) == (137, "Error")


def test_the_smallest_zone_survives_its_containers(node, zone):
    script = "until [ -e /go ]; do sleep 1; done; tail /dev/zero"
    name = zone("--memory", "64Mi", command=("sh", "-c", script))
    assert node.zonectl("exec", name, "tail", "/dev/zero", check=False, timeout=PATIENCE).returncode == 137
    attempt(node, name, "touch /go")
    assert exit_of(node, name) == (137, "OOMKilled")


def test_a_zone_survives_running_out_of_processes(node, zone):
    name = zone("--memory", "64Mi")
    script = "mkfifo /f; (while :; do : </f & done) 2>/dev/null; echo full; exec sleep 600"
    args = "run", "--zone", name, "--name", "greedy", "busybox", "sh", "-c", script
    with running(node, *args, stdout=PIPE) as client:
        read_until(client.stdout.fileno(), b"full")
    node.zonectl("rm", "-f", f"{name}/greedy")
    assert shell(node, name, "echo alive") == "alive"


def test_terminals(node, zone):
    name = zone()
    assert shell(node, name, "tty; echo $TERM; echo own >/dev/tty", "-t") == "/dev/pts/0\r\nxterm\r\nown"
    assert shell(node, name, "[ -t 0 ] || [ -t 1 ] || echo ${TERM-none}") == "none"

    script = "stty size; until stty size | grep -q '40 120'; do sleep 0.2; done; echo resized; wc -c; exit 7"
    for start in ("exec", "-it", name), ("run", "--rm", "-it", "--zone", name, "busybox"):
        with on_terminal(node, *start, "sh", "-c", script) as (client, terminal):
            read_until(terminal, b"30 100")
            set_size(terminal, 40, 120)
            client.send_signal(signal.SIGWINCH)
            read_until(terminal, b"resized")
            os.write(terminal, b"abc\r\x04")
            read_until(terminal, b"4\r\n")
            assert client.wait(PATIENCE) == 7

    script = "echo ready; exec sleep 600"
    with on_terminal(node, "exec", "-it", name, "sh", "-c", script) as (client, terminal):
        read_until(terminal, b"ready")
        os.write(terminal, b"\x03")
        assert client.wait(PATIENCE) == 128 + signal.SIGINT


def test_signals(node, zone):
    name = zone()
    script = "trap 'echo usr1 >/seen' USR1; trap 'exit 5' TERM; echo 1 >/ready; while :; do sleep 0.2; done"
    trapper = add_container(node, name, "trapper", command=("sh", "-c", script))
    wait_for_file(node, trapper, "/ready")
    node.zonectl("kill", "-s", "USR1", trapper)
    assert wait_for_file(node, trapper, "/seen") == "usr1"

    with running(node, "exec", trapper, "sh", "-c", "echo ready; exec sleep 600", stdout=PIPE) as client:
        read_until(client.stdout.fileno(), b"ready")
        node.zonectl("stop", trapper)
        assert client.wait(PATIENCE) == 137
    assert exit_of(node, trapper) == (5, "Error")
    assert attempt(node, trapper, "true").returncode != 0


def test_users(node, zone):
    name = zone()
    shell(node, name, r"printf 'app:x:1234:2345::/home/app:/bin/sh\r\n' >/etc/passwd; "
                      r"printf 'extra:x:3456:app\r\n' >/etc/group")
    identify = "echo $(id -u) $(awk '/^Gid/ {print $2} /^Groups/ {print $2, $3}' /proc/self/status) $HOME"
    app = "1234 2345 2345 3456 /home/app"
    users = {"app": app, "1234": app, "app:extra": "1234 3456 3456 /home/app", "77:88": "77 88 88 /"}
    for user, expected in users.items():
        assert shell(node, name, f"{identify} >/dev/stdout", "-u", user) == expected
    assert shell(node, name, "grep CapEff /proc/self/status", "-u", "app").split()[1] == "0" * 16
    unknown = attempt(node, name, "true", "-u", "ghost")
    assert unknown.returncode != 0
    assert b"ghost" in unknown.stderr

    shell(node, name, "rm /etc/passwd; mkfifo /etc/passwd")
    assert node.zonectl("exec", "-u", "5", name, "echo", "ok", timeout=PATIENCE).stdout == b"ok\n"


def test_a_process_starts_clean(node, zone):
    name = zone("-e", "A=1", "-e", "B=2", "-w", "/new/place")
    variables = node.zonectl("exec", "-e", "B=3", name, "env").stdout.decode().splitlines()
    environment = dict(line.split("=", 1) for line in variables)
    assert sorted(environment) == ["A", "B", "HOME", "HOSTNAME", "PATH"]
    assert (environment["A"], environment["B"], environment["HOSTNAME"]) == ("1", "3", name)

    facts = shell(node, name, "pwd; umask; ulimit -n; cat /proc/1/oom_score_adj /etc/hostname; ls /proc/1/fd")
    assert facts.split() == ["/new/place", "0022", "1048576", "0", name, "0", "1", "2"]
    for process in "1", "self":
        text = node.zonectl("exec", name, "cat", f"/proc/{process}/status").stdout.decode()
        status = {key: value.strip() for key, _, value in (line.partition(":") for line in text.splitlines())}
        assert status["SigBlk"] == status["SigIgn"] == status["CapInh"] == "0" * 16
        assert status["CapEff"] == status["CapBnd"] == DOCKER_CAPABILITIES

    # Across filesystems mv would copy, and the directory would get another inode number.
    before, after = shell(node, name, "stat -c %i /etc; mv /etc /moved; stat -c %i /moved").split()
    assert before == after


def test_entropy_and_clock(node, zone):
    # Since Linux 5.18 this reads 256 exactly when getrandom no longer blocks.
    first_act = "cat /proc/sys/kernel/random/entropy_avail; head -c 16 /dev/random | md5sum"
    command = "sh", "-c", f"facts=$({first_act}); echo $facts >/facts; sleep infinity"
    names = [zone(command=command) for _ in range(2)]

    def node_time():
        return int(node.zonectl("node", "exec", "--", "date", "+%s").stdout)

    samples = set()
    for name in names:
        before = node_time()
        now = int(shell(node, name, "date +%s"))
        assert before - 1 <= now <= node_time() + 1
        bits, sample, _ = wait_for_file(node, name, "/facts").split()
        assert bits == "256"
        samples.add(sample)
    assert len(samples) == 2


def test_containers_share_only_network_and_shm(node, zone):
    name = zone()
    second = add_container(node, name, "second", "--memory", "256Mi", "--cpus", "0.5")
    kinds = "mnt", "pid", "ipc", "uts", "cgroup", "net"

    def namespaces(target, process):
        return shell(node, target, "; ".join(f"readlink /proc/{process}/ns/{kind}" for kind in kinds)).split()

    theirs = namespaces(second, "1")
    assert namespaces(second, "self") == theirs
    assert [kind for kind, a, b in zip(kinds, namespaces(name, "1"), theirs) if a == b] == ["net"]
    limits = shell(node, second, "cat /proc/self/cgroup /sys/fs/cgroup/memory.max /sys/fs/cgroup/cpu.max")
    assert limits.splitlines() == ["0::/", "268435456", "50000 100000"]

    shell(node, name, "echo shared >/dev/shm/note; touch /private; ping -c 1 127.0.0.1")
    seen = shell(node, second, "cat /dev/shm/note; ls /private; df -k /dev/shm | awk 'END {print $2}'")
    assert seen.split() == ["shared", "65536"]

    # The next container gets the same partition, and none of what was on it.
    shell(node, second, "touch /old")
    node.zonectl("rm", "-f", second)
    assert shell(node, add_container(node, name, "third"), "[ -e /old ] || echo fresh") == "fresh"


def test_only_a_privileged_container_reaches_the_zone(node, zone):
    name = zone()
    privileged = add_container(node, name, "privileged", "--privileged")
    acts = {
        "sysctl": "echo 1 >/proc/sys/vm/overcommit_memory",
        "cgroup": "mkdir /sys/fs/cgroup/inner",
        "mount": "mkdir /m && mount -t tmpfs none /m",
        "masked": "grep -q . /proc/timer_list",
        "disk": "head -c 1 /dev/xvda",
        "fuse": ": </dev/fuse",
        "root-node": "mknod /disk b 202 0 && head -c 1 /disk",
        "dev-node": "mknod /dev/disk b 202 0 && head -c 1 /dev/disk",
    }
    script = "".join(f"({act}) >/dev/null 2>&1 && echo {label}; " for label, act in acts.items()) + "true"
    assert shell(node, name, script) == ""
    assert shell(node, privileged, script).split() == list(acts)
