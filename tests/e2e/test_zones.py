"""A zone's size, its disks, and the ways that starting or running one can go wrong."""

import contextlib
import json
import subprocess

from support.node import wait_for


def refusal(node, *args):
    result = node.zonectl(*args, check=False)
    assert result.returncode == 125, result
    return result.stderr.decode()


def test_a_zone_is_a_pv_domain_with_its_own_kernel(node, zone):
    name = zone()
    info = node.inspect(name)
    release, guest_type = node.zonectl(
        "exec", name, "sh", "-c", "uname -r; cat /sys/hypervisor/guest_type").stdout.decode().split()
    assert release.startswith("6.12.") and release == info["kernel_version"]
    assert release != node.sh("uname -r").stdout.decode().strip()
    assert guest_type == "PV"
    assert info["id"] in node.sh(f"xl list -v {info['domain']}").stdout.decode()
    assert [phase["name"] for phase in info["start_phases"]] == ["build", "boot", "container"]


def test_the_product_links_no_libxl(node):
    libraries = node.sh("ldd /usr/sbin/zoned").stdout.decode()
    assert "libxenguest" in libraries and "libxenlight" not in libraries


def test_busybox_runs_in_64_mib(node):
    total = node.zonectl("run", "--rm", "--memory", "64M", "busybox", "grep", "MemTotal", "/proc/meminfo")
    assert 32 * 1024 < int(total.stdout.split()[1]) <= 64 * 1024


def test_a_128_mib_zone_writes_512_mib_to_its_root(node):
    script = "set -e; dd if=/dev/zero of=/big bs=1M count=512; echo end >>/big; wc -c </big; tail -c 4 /big"
    result = node.zonectl("run", "--rm", "--memory", "128M", "busybox", "sh", "-c", script, timeout=600)
    assert result.stdout.split() == [b"536870916", b"end"]


def test_cpus_are_vcpus_and_a_cap_in_xen(node, zone):
    name = zone("--cpus", "1.5")
    assert node.zonectl("exec", name, "nproc").stdout == b"2\n"
    assert node.sh(f"xl sched-credit2 -d {node.inspect(name)['domain']}").stdout.split()[-1] == b"150"


def test_zones_share_an_image_but_not_their_writes(node, zone):
    first, second = zone("--privileged"), zone()
    node.zonectl("exec", first, "sh", "-c", "echo changed >/etc/passwd")
    attempt = node.zonectl("exec", first, "dd", "if=/dev/zero", "of=/dev/xvda", "count=1", "conv=fsync",
                           check=False)
    assert attempt.returncode != 0
    assert node.zonectl("exec", second, "cat", "/etc/passwd").stdout.startswith(b"root:")


def test_zones_start_side_by_side(node):
    runs = [node.spawn("run", "--rm", "-m", "64M", "busybox", "echo", str(n), stdout=subprocess.PIPE)
            for n in range(5)]
    assert [run.communicate(timeout=300)[0] for run in runs] == [b"%d\n" % n for n in range(5)]
    assert [run.returncode for run in runs] == [0] * 5


def test_a_warden_is_confined(node, zone):
    zone(), zone()
    pids = node.sh("pgrep -x zone-warden").stdout.decode().split()
    users = set()
    for pid in pids:
        lines = node.sh(f"cat /proc/{pid}/status").stdout.decode().splitlines()
        status = {key: value.strip() for key, value in (line.split(":", 1) for line in lines)}
        users.add(status["Uid"])
        assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        seen = node.sh(f"ls -l /proc/{pid}/fd /proc/{pid}/root; cat /proc/{pid}/cgroup").stdout.decode()
        assert "gntdev" not in seen and "zoned.service" not in seen
        assert "/logs" in seen
    assert len(users) == 2 and not any(user.startswith("0") for user in users)


def test_a_crashed_kernel_takes_only_its_own_zone(node, zone):
    neighbour = zone()
    result = node.zonectl("run", "--name", "doomed", "--privileged", "busybox", "sh", "-c",
                          "echo c >/proc/sysrq-trigger", check=False)
    assert result.returncode == 137
    assert b"its kernel crashed" in result.stderr and b"sysrq triggered crash" in result.stderr
    assert b"Kernel panic - not syncing: sysrq triggered crash" in node.zonectl("console", "doomed").stdout
    assert node.inspect("doomed")["state"] == "stopped"
    assert node.zonectl("exec", neighbour, "echo", "alive").stdout == b"alive\n"


def test_a_domain_destroyed_under_a_job_never_reads_as_success(node, zone):
    name = zone()
    node.zonectl("run", "-d", "--zone", name, "--name", "second", "busybox", "sleep", "infinity")
    node.sh(f"xl destroy {node.inspect(name)['domain']}")
    assert node.zonectl("wait", name, f"{name}/second").stdout.split() == [b"137", b"137"]
    info = node.inspect(name)
    assert (info["state"], info["domain"]) == ("stopped", 0)
    assert "destroyed from outside" in info["reason"]


def test_sizes_that_cannot_work_are_refused(node):
    assert "too little memory" in refusal(node, "run", "--memory", "16M", "busybox", "true")
    assert "not enough memory" in refusal(node, "run", "--memory", "1T", "busybox", "true")
    assert "not enough memory" in refusal(node, "run", "--memory", "3900M", "busybox", "true")
    assert "CPUs" in refusal(node, "run", "--cpus", "31", "busybox", "true")
    assert node.zonectl("ps", "-aq").stdout == b""


def test_a_missing_kernel_leaves_nothing_and_a_retry_works(node, assert_nothing_held):
    assert "no-such-kernel" in refusal(node, "run", "--name", "again", "--pull", "never",
                                       "--kernel", "no-such-kernel", "busybox", "true")
    assert "not a kernel image" in refusal(node, "run", "--name", "again", "--kernel", "busybox", "busybox")
    assert_nothing_held()
    node.zonectl("run", "--rm", "--name", "again", "busybox", "true")


def test_the_built_in_kernel_is_never_pulled(node):
    node.zonectl("image", "rm", "hedge/kernel:default")
    try:
        assert "import /usr/share/hedge/kernel.tar" in refusal(node, "run", "busybox", "true")
    finally:
        node.sh("zonectl image import /usr/share/hedge/kernel.tar")


def test_a_list_stays_small_whatever_the_commands_are(node, zone):
    name = zone("-e", "LARGE=" + "x" * 100000, command=("sh", "-c", "sleep infinity", "y" * 100000))
    listing = node.zonectl("--node", node.name, "ps", "-o", "json", env={"HEDGE_NODE": "other"}).stdout
    assert name.encode() in listing and len(listing) < 4000
    assert node.inspect(name)["containers"][0]["process"]["args"][3] == "y" * 100000


def test_failed_container_starts_leave_nothing_in_the_zone_or_the_node(node, zone, repeat):
    name = zone("--privileged")

    def held():
        return (node.zonectl("exec", name, "cat", "/proc/partitions").stdout,
                node.sh("dmsetup table | sort; losetup -nO BACK-FILE | sort; "
                        "find /var/lib/hedge/zones -type f | sort; cat /proc/mounts").stdout)

    before = held()
    for _ in range(repeat(quick=20, soak=200)):
        assert node.zonectl("run", "--zone", name, "busybox", "/missing", check=False).returncode == 127
    wait_for(lambda: held() == before, "the zone to hold what it did", deadline=30)
    assert len(node.inspect(name)["containers"]) == 1


def test_stopping_and_removing_twice_is_harmless(node, zone):
    name = zone()
    for _ in range(2):
        node.zonectl("stop", "-t", "0", name)
    removals = [node.spawn("rm", "-f", name) for _ in range(2)]
    assert [removal.wait(120) for removal in removals] == [0, 0]
    node.zonectl("rm", "-f", name)


@contextlib.contextmanager
def small_state_directory(node):
    node.sh("mkdir -p /mnt/small; mount -t tmpfs -o size=160M small /mnt/small")
    try:
        with node.configured("state_directory: /mnt/small/hedge\n"):
            yield
            node.remove_zones()
    finally:
        node.sh("umount /mnt/small")


def test_a_full_disk_is_named_and_can_be_recovered_from(node, zone):
    with small_state_directory(node):
        running = zone()
        node.sh("fallocate -l $(($(df -B1 --output=avail /mnt/small | tail -n 1) - 8000000)) /mnt/small/most")
        assert "No space left on device" in refusal(node, "run", "busybox", "true")
        node.sh("cat /dev/zero >/mnt/small/rest", check=False)
        assert "No space left on device" in refusal(node, "run", "busybox", "true")
        listed = json.loads(node.zonectl("ps", "-a", "-o", "json").stdout)
        assert [entry["name"] for entry in listed] == [running]
        node.zonectl("rm", "-f", running)
        assert node.sh("ls /mnt/small/hedge/zones").stdout == b""
        node.sh("rm /mnt/small/most /mnt/small/rest")
        node.zonectl("run", "--rm", "busybox", "true")


def test_a_misspelt_configuration_key_is_named_with_its_file_and_line(node):
    result = node.sh("cat >/tmp/bad.yaml; zoned --config /tmp/bad.yaml",
                     input=b"zones:\n  cpus: 1\n  memroy: 1G\n", check=False)
    assert result.returncode == 78
    assert all(word in result.stderr.decode() for word in ("/tmp/bad.yaml:3", "memroy", "memory"))


def test_only_root_reaches_the_api(node):
    result = node.sh("setpriv --reuid 65534 --regid 65534 --clear-groups zonectl ps", check=False)
    assert result.returncode == 1 and b"ermission denied" in result.stderr
