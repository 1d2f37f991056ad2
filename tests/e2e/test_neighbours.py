"""Zones that start side by side: what each is, and what keeps them apart. The last tests end some."""

import pytest

from support.node import wait_for

IDLE = ("busybox", "sleep", "infinity")


@pytest.fixture(scope="module", autouse=True)
def zones(lasting_zones):
    lasting_zones(privileged=("--privileged", *IDLE), capped=("--cpus", "1.5", *IDLE),
                  wordy=("-e", "LARGE=" + "x" * 100000,
                         "busybox", "sh", "-c", "sleep infinity", "y" * 100000))


def test_a_zone_is_a_pv_domain_with_its_own_kernel(node):
    name = "privileged"
    info = node.inspect(name)
    release, guest_type = node.zonectl(
        "exec", name, "sh", "-c", "uname -r; cat /sys/hypervisor/guest_type").stdout.decode().split()
    assert release.startswith("6.12.") and release == info["kernel_version"]
    assert release != node.sh("uname -r").stdout.decode().strip()
    assert guest_type == "PV"
    assert info["id"] in node.sh(f"xl list -v {info['domain']}").stdout.decode()
    assert [phase["name"] for phase in info["start_phases"]] == ["build", "boot", "container"]


def test_cpus_are_vcpus_and_a_cap_in_xen(node):
    name = "capped"
    assert node.zonectl("exec", name, "nproc").stdout == b"2\n"
    assert node.sh(f"xl sched-credit2 -d {node.inspect(name)['domain']}").stdout.split()[-1] == b"150"


def test_zones_share_an_image_but_not_their_writes(node):
    first, second = "privileged", "capped"
    node.zonectl("exec", first, "sh", "-c", "echo changed >/etc/passwd")
    attempt = node.zonectl("exec", first, "dd", "if=/dev/zero", "of=/dev/xvda", "count=1", "conv=fsync",
                           check=False)
    assert attempt.returncode != 0
    assert node.zonectl("exec", second, "cat", "/etc/passwd").stdout.startswith(b"root:")


def test_a_warden_is_confined(node):
    pids = node.sh("pgrep -x zone-warden").stdout.decode().split()
    users = set()
    for pid in pids[:2]:
        lines = node.sh(f"cat /proc/{pid}/status").stdout.decode().splitlines()
        status = {key: value.strip() for key, value in (line.split(":", 1) for line in lines)}
        users.add(status["Uid"])
        assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        seen = node.sh(f"ls -l /proc/{pid}/fd /proc/{pid}/root; cat /proc/{pid}/cgroup").stdout.decode()
        assert "gntdev" not in seen and "zoned.service" not in seen
        assert "/logs" in seen
    assert len(users) == 2 and not any(user.startswith("0") for user in users)


def test_a_list_stays_small_whatever_the_commands_are(node):
    name = "wordy"
    listing = node.zonectl("--node", node.name, "ps", "-o", "json", env={"HEDGE_NODE": "other"}).stdout
    assert name.encode() in listing and len(listing) < 12000
    assert node.inspect(name)["containers"][0]["process"]["args"][3] == "y" * 100000


def test_failed_container_starts_leave_nothing_in_the_zone_or_the_node(node, repeat):
    name = "privileged"

    def held():
        return (node.zonectl("exec", name, "cat", "/proc/partitions").stdout,
                node.sh("dmsetup table | sort; losetup -nO BACK-FILE | sort; "
                        "find /var/lib/hedge/zones -type f | sort; cat /proc/mounts").stdout)

    before = held()
    for _ in range(repeat(quick=20, soak=200)):
        assert node.zonectl("run", "--zone", name, "busybox", "/missing", check=False).returncode == 127
    wait_for(lambda: held() == before, "the zone to hold what it did", deadline=30)
    assert len(node.inspect(name)["containers"]) == 1


def test_a_crashed_kernel_takes_only_its_own_zone(node):
    result = node.zonectl("run", "--name", "doomed", "--privileged", "busybox", "sh", "-c",
                          "echo c >/proc/sysrq-trigger", check=False)
    assert result.returncode == 137
    assert b"its kernel crashed" in result.stderr and b"sysrq triggered crash" in result.stderr
    assert b"Kernel panic - not syncing: sysrq triggered crash" in node.zonectl("console", "doomed").stdout
    assert node.inspect("doomed")["state"] == "stopped"
    assert node.zonectl("exec", "privileged", "echo", "alive").stdout == b"alive\n"


def test_a_domain_destroyed_under_a_job_never_reads_as_success(node):
    name = "wordy"
    node.zonectl("run", "-d", "--zone", name, "--name", "second", "busybox", "sleep", "infinity")
    node.sh(f"xl destroy {node.inspect(name)['domain']}")
    assert node.zonectl("wait", name, f"{name}/second").stdout.split() == [b"137", b"137"]
    info = node.inspect(name)
    assert (info["state"], info["domain"]) == ("stopped", 0)
    assert "destroyed from outside" in info["reason"]


def test_stopping_and_removing_twice_is_harmless(node):
    name = "capped"
    for _ in range(2):
        node.zonectl("stop", "-t", "0", name)
    removals = [node.spawn("rm", "-f", name) for _ in range(2)]
    assert [removal.wait(120) for removal in removals] == [0, 0]
    node.zonectl("rm", "-f", name)
