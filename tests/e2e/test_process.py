"""What a process in a zone gets, and how its input, output and exit reach the user."""
import signal
import time

import pytest

from support.interactive import on_terminal, read_until, resize, running

ZONE, SMALL = "shared", "small"
SEQ = "".join(f"{n}\n" for n in range(1, 200001)).encode()
DOCKER_CAPABILITIES = "00000000a80425fb"
PATIENCE = 60
# Since Linux 5.18 this reads 256 exactly when getrandom no longer blocks.
FIRST_ACT = "echo $(cat /proc/sys/kernel/random/entropy_avail; head -c 16 /dev/random | md5sum) >/facts"
# Far quicker than seq under emulation, so that the exit comes closer behind the output.
PRINT_SEQ = "cat /dev/shm/seq"


@pytest.fixture(scope="module", autouse=True)
def zones(node, lasting_zones):
    lasting_zones(shared=("busybox", "sh", "-c", f"{FIRST_ACT}; exec sleep infinity"),
                  small=("--memory", "64Mi", "busybox", "sh", "-c",
                         f"{FIRST_ACT}; mkfifo /go; read -r _ </go; tail /dev/zero"))
    shell(node, ZONE, "cat >/dev/shm/seq", "-i", input=SEQ)


def attempt(node, target, script, *options, **keywords):
    return node.zonectl("exec", *options, target, "sh", "-c", script, check=False, **keywords)


def shell(node, target, script, *options, **keywords):
    """The output of a script that has to succeed."""
    result = attempt(node, target, script, *options, **keywords)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode().strip()


def wait_for_file(node, target, path):
    return shell(node, target, f"until [ -s {path} ]; do sleep 0.2; done; cat {path}", timeout=PATIENCE)


def add_container(node, name, *options, command=("sleep", "infinity")):
    node.zonectl("run", "-d", "--zone", ZONE, "--name", name, *options, "busybox", *command)
    return f"{ZONE}/{name}"


def exit_of(node, target):
    """Waits for ZONE or ZONE/CONTAINER, and returns its code and reason."""
    node.zonectl("wait", target, check=False, timeout=PATIENCE)
    zone_name, _, name = target.partition("/")
    container = next(c for c in node.inspect(zone_name)["containers"] if name in ("", c["name"]))
    return container["exit"].get("code", 0), container["exit"]["reason"]


def test_entropy_and_clock(node):
    def node_time():
        return int(node.sh("date +%s").stdout)

    samples = set()
    for name in ZONE, SMALL:
        before = node_time()
        now = int(shell(node, name, "date +%s"))
        assert before - 1 <= now <= node_time() + 1
        bits, sample, _ = wait_for_file(node, name, "/facts").split()
        assert bits == "256"
        samples.add(sample)
    assert len(samples) == 2


def test_exit_statuses(node):
    assert attempt(node, ZONE, "exit 42").returncode == 42
    assert attempt(node, ZONE, "kill -9 $$").returncode == 137
    for program, code in ("nonesuch", 127), ("/no/such", 127), ("/etc/hosts", 126), ("/etc", 126):
        result = node.zonectl("exec", ZONE, program, check=False)
        assert result.returncode == code
        assert program.encode() in result.stderr
    for program, code in ("nonesuch", 127), ("/etc", 126):
        result = node.zonectl("run", "--rm", "--zone", ZONE, "busybox", program, check=False)
        assert result.returncode == code
        assert program.encode() in result.stderr
    late = node.zonectl("exec", "--timeout", "200ms", ZONE, "sleep", "600", check=False)
    assert late.returncode == 137 and b"timed out" in late.stderr


def test_an_exec_hears_of_its_clients_signals_and_troubles(node):
    script = "trap 'exit 9' INT; echo ready; while :; do sleep 0.2; done"
    with running(node, "exec", ZONE, "sh", "-c", script) as client:
        read_until(client.stdout, b"ready\n")
        client.send_signal(signal.SIGINT)
        assert client.wait(PATIENCE) == 9
    with running(node, "exec", ZONE, *PRINT_SEQ.split()) as client:
        read_until(client.stdout, b"1\n")
        client.stdout.close()
        assert (client.wait(PATIENCE), client.stderr.read()) == (141, b"")
    with open("/dev/full", "wb") as full, running(node, "exec", ZONE, "echo", stdout=full) as client:
        assert client.wait(PATIENCE) == 125
        assert b"No space left" in client.stderr.read()


def test_no_output_is_lost(node, repeat):
    for round_number in range(repeat(quick=2, soak=50)):
        stream, redirect = [("stdout", ""), ("stderr", ">&2")][round_number % 2]
        script = f"{PRINT_SEQ} {redirect}"
        assert getattr(attempt(node, ZONE, script), stream) == SEQ

        with running(node, "exec", ZONE, "sh", "-c", script) as client:
            pieces = []
            while piece := getattr(client, stream).read(16384):
                pieces.append(piece)
                time.sleep(0.02)
            assert b"".join(pieces) == SEQ
            assert client.wait(PATIENCE) == 0

        result = node.zonectl("run", "--rm", "--zone", ZONE, "busybox", "sh", "-c", script)
        assert getattr(result, stream) == SEQ


def test_input_and_output_pass_unchanged(node):
    short = add_container(node, "short", command=("printf", "abc"))
    assert exit_of(node, short) == (0, "Completed")
    assert node.zonectl("logs", short).stdout == b"abc"

    data = bytes(range(256)) * 8192
    assert attempt(node, ZONE, "sleep 1; cat", "-i", input=data).stdout == data
    assert shell(node, ZONE, "wc -c", "-i", input=b"abc") == "3"
    assert shell(node, ZONE, "head -c 1 | wc -c", "-i", input=data) == "1"
    assert shell(node, ZONE, "cat", timeout=PATIENCE) == ""
    result = node.zonectl("run", "--rm", "-i", "--zone", ZONE, "busybox", "wc", "-c", input=b"abc")
    assert result.stdout == b"3\n"


def test_an_exec_does_not_wait_for_its_children(node):
    assert shell(node, ZONE, "sleep 4242 & echo ok", timeout=PATIENCE) == "ok"
    assert "sleep 4242" in shell(node, ZONE, "ps")
    late_writer = f"(until [ -e /go ]; do sleep 0.2; done; {PRINT_SEQ}; echo $? >/late) &"
    assert shell(node, ZONE, late_writer) == ""
    shell(node, ZONE, "touch /go")
    assert wait_for_file(node, ZONE, "/late") == "0"


def test_a_lost_client_ends_input_and_hangs_up_a_terminal(node):
    script = f"echo ready; cat; {PRINT_SEQ}; echo $? >/status"
    with running(node, "exec", "-i", ZONE, "sh", "-c", script) as client:
        read_until(client.stdout, b"ready")
    assert wait_for_file(node, ZONE, "/status") == "0"

    script = "trap 'echo hup >/signal; exit' HUP; echo ready; while :; do sleep 0.2; done"
    with running(node, "exec", "-t", ZONE, "sh", "-c", script) as client:
        read_until(client.stdout, b"ready")
    assert wait_for_file(node, ZONE, "/signal") == "hup"


def test_many_execs_leave_nothing_behind(node, repeat):
    name = add_container(node, "busy")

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


def test_running_out_of_memory(node, repeat):
    for number in range(repeat(quick=1, soak=50)):
        hog = add_container(node, f"hog{number}", "--memory", "64Mi", command=("tail", "/dev/zero"))
        assert exit_of(node, hog) == (137, "OOMKilled")
        node.zonectl("rm", hog)
    pretender = add_container(node, "pretender", command=("sh", "-c", "exit 137"))
    assert exit_of(node, pretender) == (137, "Error")


def test_terminals(node):
    assert shell(node, ZONE, "tty; echo $TERM; echo own >/dev/tty", "-t") == "/dev/pts/0\r\nxterm\r\nown"
    assert shell(node, ZONE, "[ -t 0 ] || [ -t 1 ] || echo ${TERM-none}") == "none"

    script = "stty size; until stty size | grep -q '40 120'; do sleep 0.2; done; echo resized; wc -c; exit 7"
    for start in ("exec", "-it", ZONE), ("run", "--rm", "-it", "--zone", ZONE, "busybox"):
        with on_terminal(node, *start, "sh", "-c", script) as (client, terminal):
            read_until(terminal, b"31 101")
            resize(terminal, 40, 120)
            read_until(terminal, b"resized")
            terminal.write(b"abc\r\x04")
            read_until(terminal, b"4\r\n")
            assert client.wait(PATIENCE) == 7

    script = "echo ready; exec sleep 600"
    with on_terminal(node, "exec", "-it", ZONE, "sh", "-c", script) as (client, terminal):
        read_until(terminal, b"ready")
        terminal.write(b"\x03")
        assert client.wait(PATIENCE) == 128 + signal.SIGINT


def test_signals(node):
    script = "trap 'echo usr1 >/seen' USR1; trap 'exit 5' TERM; echo 1 >/ready; while :; do sleep 0.2; done"
    trapper = add_container(node, "trapper", command=("sh", "-c", script))
    wait_for_file(node, trapper, "/ready")
    node.zonectl("kill", "-s", "USR1", trapper)
    assert wait_for_file(node, trapper, "/seen") == "usr1"

    with running(node, "exec", trapper, "sh", "-c", "echo ready; exec sleep 600") as client:
        read_until(client.stdout, b"ready")
        node.zonectl("stop", trapper)
        assert client.wait(PATIENCE) == 137
    assert exit_of(node, trapper) == (5, "Error")
    assert attempt(node, trapper, "true").returncode != 0


def test_users(node):
    name = add_container(node, "users")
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


def test_a_process_starts_clean(node):
    name = add_container(node, "clean", "-e", "A=1", "-e", "B=2", "-w", "/new/place")
    variables = node.zonectl("exec", "-e", "B=3", name, "env").stdout.decode().splitlines()
    environment = dict(line.split("=", 1) for line in variables)
    assert sorted(environment) == ["A", "B", "HOME", "HOSTNAME", "PATH"]
    assert (environment["A"], environment["B"], environment["HOSTNAME"]) == ("1", "3", ZONE)

    facts = shell(node, name, "pwd; umask; ulimit -n; cat /proc/1/oom_score_adj /etc/hostname; ls /proc/1/fd")
    assert facts.split() == ["/new/place", "0022", "1048576", "0", ZONE, "0", "1", "2"]
    assert shell(node, name, "echo $PWD", "-w", "/tmp") == "/tmp"
    for process in "1", "self":
        text = node.zonectl("exec", name, "cat", f"/proc/{process}/status").stdout.decode()
        status = {key: value.strip() for key, _, value in (line.partition(":") for line in text.splitlines())}
        assert status["SigBlk"] == status["SigIgn"] == status["CapInh"] == "0" * 16
        assert status["CapEff"] == status["CapBnd"] == DOCKER_CAPABILITIES

    # Across filesystems mv would copy, and the directory would get another inode number.
    before, after = shell(node, name, "stat -c %i /etc; mv /etc /moved; stat -c %i /moved").split()
    assert before == after


def test_containers_share_only_network_and_shm(node):
    second = add_container(node, "second", "--memory", "256Mi", "--cpus", "0.5")
    kinds = "mnt", "pid", "ipc", "uts", "cgroup", "net"

    def namespaces(target, process):
        return shell(node, target, "; ".join(f"readlink /proc/{process}/ns/{kind}" for kind in kinds)).split()

    theirs = namespaces(second, "1")
    assert namespaces(second, "self") == theirs
    assert [kind for kind, a, b in zip(kinds, namespaces(ZONE, "1"), theirs) if a == b] == ["net"]
    limits = shell(node, second, "cat /proc/self/cgroup /sys/fs/cgroup/memory.max /sys/fs/cgroup/cpu.max")
    assert limits.splitlines() == ["0::/", "268435456", "50000 100000"]

    shell(node, ZONE, "echo shared >/dev/shm/note; touch /private; ping -c 1 127.0.0.1")
    seen = shell(node, second, "cat /dev/shm/note; ls /private; df -k /dev/shm | awk 'END {print $2}'")
    assert seen.split() == ["shared", "65536"]

    # The next container gets the same partition, and none of what was on it.
    shell(node, second, "touch /old")
    node.zonectl("rm", "-f", second)
    assert shell(node, add_container(node, "third"), "[ -e /old ] || echo fresh") == "fresh"


def test_only_a_privileged_container_reaches_the_zone(node):
    privileged = add_container(node, "privileged", "--privileged")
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
    assert shell(node, ZONE, script) == ""
    assert shell(node, privileged, script).split() == list(acts)


def test_the_same_zonectl_works_in_the_root_zone(node):
    inside = node.sh(f"zonectl run -i --zone {ZONE} --name inner busybox cat", input=b"inside\n")
    assert inside.stdout == node.zonectl("logs", f"{ZONE}/inner").stdout == b"inside\n"


def test_a_zone_of_64_mib_runs_busybox_and_survives_running_out_of_processes_and_memory(node):
    assert 32 * 1024 < int(shell(node, SMALL, "grep MemTotal /proc/meminfo").split()[1]) <= 64 * 1024

    script = "mkfifo /f; (while :; do : </f & done) 2>/dev/null; echo full; exec sleep 600"
    with running(node, "run", "--zone", SMALL, "--name", "greedy", "busybox", "sh", "-c", script) as client:
        read_until(client.stdout, b"full")
    node.zonectl("rm", "-f", f"{SMALL}/greedy")
    assert shell(node, SMALL, "echo alive") == "alive"

    assert node.zonectl("exec", SMALL, "tail", "/dev/zero", check=False, timeout=PATIENCE).returncode == 137
    attempt(node, SMALL, "echo >/go")
    assert exit_of(node, SMALL) == (137, "OOMKilled")
