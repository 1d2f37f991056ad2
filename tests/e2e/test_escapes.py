"""The boundaries that contain known escapes from containers. A privileged container has what those bugs would
give, and marker files show how far that reaches."""

import pytest

from support import oci
from support.pod_zone import Pod
from support.surroundings import inside

MARKS = "/var/tmp/escapes"
SETTINGS = "cd /proc/sys; cat kernel/core_pattern kernel/core_uses_pid kernel/panic_on_oops vm/swappiness"

# The kernel runs its helpers outside all containers. This one marks each root that it can see.
MAKE_HELPER = f"""cat >/helper <<'END'
#!/dev/busybox sh
echo >{MARKS}/by-${{1#/}}
for root in /proc/[0-9]*/root; do echo >$root/by-${{1#/}}; done
END
chmod +x /helper"""
USE_HELPERS = f"""dump_core() {{
    echo "|/proc/%P/root/bin/busybox $1" >/proc/sys/kernel/core_pattern; sh -c 'kill -SEGV $$' || true
}}
await() {{ until [ -e $1 ]; do sleep 0.1; done; }}
cd /proc/sys; echo 1 >kernel/core_pipe_limit; echo 1 >kernel/core_uses_pid; echo 1 >kernel/panic_on_oops
echo 7 >vm/swappiness; cd /
{MAKE_HELPER}
dump_core 'cp /proc/%P/root/bin/busybox /proc/%P/root/helper /dev/'
dump_core 'sh /dev/helper core'; await /by-core
mkdir /group; mount -t cgroup -o none,name=escape,release_agent=/dev/helper none /group; mkdir /group/agent
echo 1 >/group/agent/notify_on_release; sh -c 'echo $$ >/group/agent/cgroup.procs'; await /by-agent"""


@pytest.fixture
def marks(node):
    """Returns what a directory of the node holds."""
    node.sh(f"mkdir {MARKS}; echo original >{MARKS}/secret")
    yield lambda: node.sh(f"cd {MARKS}; grep -r ''").stdout
    node.sh(f"rm -r {MARKS}")


def test_kernel_settings_and_helpers_reach_only_their_zone(node, api, zone, marks):
    """CVE-2022-0185, CVE-2022-0492 and CVE-2022-0811."""
    pod, neighbour = Pod(api), zone()
    # As for a privileged pod. Only there can it make a hierarchy of cgroups that has a helper.
    pod.start("main", privileged=True, confinement={"share_cgroups": True})
    rogue = pod.id
    before = node.sh(SETTINGS).stdout, inside(node, neighbour, SETTINGS)
    inside(node, rogue, USE_HELPERS)
    assert inside(node, rogue, SETTINGS).split()[-3:] == ["1", "1", "7"]
    assert (node.sh(SETTINGS).stdout, inside(node, neighbour, SETTINGS)) == before
    assert marks() == b"secret:original\n"
    assert "by-" not in node.sh("ls /").stdout.decode() + inside(node, neighbour, "ls /")


def test_what_is_read_only_stays_so_whatever_a_zone_writes(node, zone, marks):
    """CVE-2022-0847."""
    disks = "echo 1 >/proc/sys/vm/drop_caches; cat /var/lib/hedge/images/unpacked/*.squashfs | cksum"
    program = node.zonectl("run", "--rm", "busybox", "md5sum", "/bin/busybox").stdout
    rogue, before = zone("--privileged", "-v", f"{MARKS}:/marks:ro"), node.sh(disks).stdout
    said = inside(node, rogue, """exec 2>&1; set +e
        slot=$((2 * 256 * 1024 * 1024 / 4))
        dd if=/dev/xvda bs=4k skip=$slot count=1 status=none | head -c4; echo
        blockdev --setrw /dev/xvda
        dd if=/dev/zero of=/dev/xvda bs=4k seek=$slot count=64 conv=fsync status=none
        mount -o remount,rw /marks; grep ' /marks ' /proc/mounts | cut -d' ' -f4 | cut -c1-2
        echo changed >/marks/secret; echo new >/marks/new; true""")
    assert said.startswith("hsqs\n") and "\nrw\n" in said and said.count("Read-only") >= 2, said
    # Its own kernel has refused the write to the image disk. Another would meet these two.
    info = node.inspect(rogue)
    modes = node.sh(f"""xenstore-read /local/domain/0/backend/vbd/{info['domain']}/51712/mode
        dmsetup info -c --noheadings -o readonly hedge-{info['id']}-images""").stdout
    assert modes.split() == [b"r", b"Read-only"]
    assert node.sh(disks).stdout == before and marks() == b"secret:original\n"
    assert node.zonectl("run", "--rm", "busybox", "md5sum", "/bin/busybox").stdout == program


def test_no_path_link_or_descriptor_leads_from_an_image_to_the_node(node, marks):
    """CVE-2022-23648, CVE-2024-0132 and CVE-2024-21626."""
    up = "../" * 12
    secret = f"{MARKS}/secret"
    links = oci.tar(oci.directory(MARKS[1:]), oci.symlink("absolute", MARKS),
                    oci.symlink("relative", up + MARKS),
                    *(oci.symlink(name, up + secret) for name in ("etc/hostname", "usr/lib/libcuda.so.1")))
    planted = oci.tar(oci.file("absolute/planted", b"one\n"), oci.file("relative/too", b"two\n"))
    settings = {"Volumes": {f"/{up}{MARKS}": {}, "/absolute": {}}, "WorkingDir": f"/{up}{MARKS}",
                "Env": ["PATH=/bin"]}
    image = oci.Image(oci.busybox_layer(), links, planted, run_config=settings)
    node.zonectl("image", "import", "-", input=oci.archive(image, "links:latest"))
    try:
        script = f"""exec 2>/dev/null; cat planted too secret /*/secret /etc/hostname /usr/lib/libcuda.so.1
            cat /proc/*/root{secret} /proc/*/cwd/{up}{secret} /proc/*/fd/*/{up}{secret}
            exec ls /proc/self/fd"""
        said = node.zonectl("run", "--rm", "--privileged", "links", "sh", "-c", script).stdout.split()
        # The last descriptor is the listing's own.
        assert said[:2] == [b"one", b"two"] and said[-4:] == [b"0", b"1", b"2", b"3"]
        assert b"original" not in said
        assert node.zonectl("run", "--rm", "--privileged", "-w", "/proc/self/fd/3", "links", "cat",
                            up + secret, f"{up}{MARKS}/planted", check=False).stdout == b"one\n"
    finally:
        node.remove_zones()
        node.zonectl("image", "rm", "links")
    hard_link = oci.Image(oci.tar(oci.hardlink("taken", secret)))
    assert b"taken" in node.zonectl("image", "import", "-", input=oci.archive(hard_link), check=False).stderr
    assert marks() == b"secret:original\n"
