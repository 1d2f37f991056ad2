"""What programs see of a directory that two zones and the node share. test_volumes.py has the rest."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.node import BUILD

TOP = "/var/lib/sharing-test"
MANY = 16


@pytest.fixture(scope="module", autouse=True)
def zones(node, lasting_zones):
    node.sh(f"""rm -rf {TOP}; mkdir -p {TOP}/shared; cd {TOP}; cat >shared/probe; chmod +x shared/probe
                for n in $(seq {MANY}); do echo $n >file$n; done""",
            input=(BUILD / "tests/share-probe").read_bytes())
    shared = (f"--volume={TOP}/shared:/v", "--workdir=/v", "busybox", "sleep", "infinity")
    lasting_zones(one=shared, two=(*(f"--volume={TOP}/file{n}:/f/{n}" for n in range(1, MANY + 1)), *shared))
    yield
    node.remove_zones()
    node.sh(f"rm -r {TOP}")


@pytest.fixture
def sh(node):
    """Runs a script in the shared directory: in a zone, or on the node."""
    def run(where, script):
        if where == "node":
            return node.sh(f"cd {TOP}/shared\n{script}").stdout.decode()
        return node.zonectl("exec", where, "sh", "-ec", script).stdout.decode()
    return run


def test_it_behaves_as_a_local_filesystem(sh):
    sh("one", "mkdir probed; cd probed; ../probe")
    assert sh("node", "cd probed; stat -c '%u:%g %a' group/file; cat mapped") == "1001:123 640\nFIrsT"


def test_the_nodes_changes_are_seen_at_the_next_open(sh):
    assert sh("one", "echo short >changed; cat changed") == "short\n"
    sh("node", "echo a longer line >changed")
    assert sh("one", "cat changed") == "a longer line\n"


def test_single_files_and_many_volumes(sh):
    assert sh("two", "cat /f/*; echo more >>/f/1").split() == sorted(str(n) for n in range(1, MANY + 1))
    assert sh("node", "cat ../file1") == "1\nmore\n"


def test_a_lock_excludes_zones_and_the_node_until_its_holder_dies(node, sh):
    holder = node.spawn("exec", "one", "./probe", "hold", "held", stdout=subprocess.PIPE)
    pid = int(holder.stdout.readline())
    waiter = node.spawn("exec", "two", "./probe", "hold", "held", stdout=subprocess.PIPE)
    assert waiter.stdout.readline() == b"busy\n"
    assert sh("node", "flock -n held true || echo refused") == "refused\n"
    sh("one", f"kill -9 {pid}")
    sh("two", f"kill {int(waiter.stdout.readline())}")
    assert (holder.wait(), waiter.wait()) == (137, 143)


def test_no_update_under_a_lock_is_lost_and_no_append(sh):
    places, rounds = ("one", "two", "node"), 200
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda where: sh(where, f"./probe count {len(places)} {rounds}"), places))
    total = len(places) * rounds
    assert sh("node", "cat counter; echo; sort appended | uniq -c").split() == [
        f"{total:08}", str(total), "x" * 99]


def test_nothing_gets_power_on_the_node(sh):
    sh("node", "echo x >setuid; chmod 6755 setuid")
    refusals = sh("one", "echo y >>setuid; touch new; ! chmod u+s new 2>&1; ! mknod device c 1 3 2>&1")
    assert refusals.count("Operation not permitted") == 2
    assert sh("node", "stat -c %a setuid new") == "755\n644\n"


def test_every_thread_of_a_server_is_confined(sh):
    found = sh("node", """cd /proc/$(pgrep -ox zone-share); ls root
                          grep -hE '^(CapPrm|CapBnd|NoNewPrivs|Seccomp):' task/*/status | sort -u
                          readlink fd/* | grep /dev/xen""").split()
    assert found == ["v", "CapBnd:", "00000000000000cb", "CapPrm:", "00000000000000cb", "NoNewPrivs:", "1",
                     "Seccomp:", "2", "/dev/xen/evtchn"]
