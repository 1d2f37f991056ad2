"""New daemons and kernels under running zones."""

import hashlib
import json
import subprocess

import pytest

from support import oci
from support.node import BUILD, wait_for

NEW = "/var/tmp/release"
DAEMONS = ["zone-net", "zoned", "zone-cri", "zone-orchestrator"]
# A byte after a program's end makes another release of it.
COPY = f"""mkdir -p {NEW}/sbin {NEW}/libexec; cd {NEW}; cp /usr/sbin/zone[d-]* sbin
cp -r /usr/libexec/hedge libexec; echo >>sbin/zoned"""
# It passes its check, migrates its database as a later release would, and then fails.
# Its second try hangs, so the first end must not be missed.
FAILING_ZONED = f"""cat >{NEW}/sbin/zoned <<'END'
#!/bin/sh
[ $# = 0 ] || exit 0
cd /var/lib/hedge
[ ! -e zones.db.before-migration ] || exec sleep infinity
for part in '' -wal; do cp -n zones.db$part zones.db.before-migration$part; done
echo 'a later format' >zones.db
exit 1
END"""
COUNT = "i=0; until [ -e /enough ]; do echo $((i += 1)); usleep 100000; done"
# Its program has the socket as its streams, and the log as descriptor 3.
NETCAT = ("sh", "-c", 'exec nc "$@" 3>&1', "nc")


def status(node):
    return json.loads(node.zonectl("status", "-o", "json").stdout)


def releases(node):
    return {service["release"] for service in status(node)["services"]}


@pytest.fixture
def new_release(node):
    node.sh(COPY)
    yield
    node.sh(f"rm -rf {NEW} /var/lib/hedge/zones.db.rolled-back*; zonectl upgrade")


def test_an_upgrade_and_a_rollback_lose_no_byte(node, zone, new_release):
    sender = zone("--network", "default",
                  command=(*NETCAT, "-l", "-p", "9", "-e", "sh", "-c", f"{COUNT} | tee /dev/fd/3"))
    receiver = zone("--network", "default", command=(
        *NETCAT, node.inspect(sender)["addresses"][0], "9", "-e", "sh", "-c", "md5sum >&3"))
    with node.spawn("logs", "-f", sender, stdout=subprocess.PIPE) as follower:
        streamed = follower.stdout.readline()
        old, = releases(node)

        said = node.sh(f"zonectl upgrade {NEW}").stdout.decode().splitlines()
        assert said[:4] == [f"{name}: upgraded, and healthy" for name in DAEMONS]
        new, = releases(node)
        assert new != old and status(node)["pending_release"] == old

        failed = node.sh(f"{FAILING_ZONED}\nzonectl upgrade {NEW}", check=False)
        assert failed.returncode == 1 and b"failed, and was undone: zoned: it ended at once" in failed.stderr
        assert b"put back /var/lib/hedge/zones.db" in failed.stdout and releases(node) == {new}

        failed = node.sh(f"echo 'not a program' >{NEW}/sbin/zone-cri; zonectl upgrade {NEW}", check=False)
        assert b"nothing was changed" in failed.stderr and releases(node) == {new}
        node.sh(f"[ -d /var/lib/hedge/releases/{old} ]")

        node.zonectl("exec", sender, "touch", "/enough", check=False)
        streamed += follower.stdout.read()
    assert follower.returncode == 0 and len(streamed.split()) > 100
    assert streamed.split() == [b"%d" % number for number in range(1, len(streamed.split()) + 1)]
    assert node.zonectl("wait", receiver).stdout == b"0\n"
    assert node.zonectl("logs", receiver).stdout.split()[0].decode() == hashlib.md5(streamed).hexdigest()


def test_old_kernels_show_and_a_revoked_one_cannot_start(node, zone):
    def import_kernel(version):
        metadata = f"KERNEL_ARCH=x86_64\nKERNEL_VERSION={version}\nKERNEL_ELASTIC=1\n".encode()
        image = oci.kernel_image((BUILD / "kernel/vmlinux").read_bytes(), metadata=metadata)
        node.zonectl("image", "import", "-", input=oci.archive(image, "ageing:latest"))

    import_kernel("6.12.1")
    publishing = ("--network", "default", "-p", "8099:80")
    name = zone("--kernel", "ageing", "--restart", "always", *publishing)
    assert status(node)["superseded_kernel_zones"] == []
    with node.configured("zones: {revoked_kernels: ['6.12.[01]']}\n"):
        refused = node.zonectl("run", "--kernel", "ageing", "busybox", "true", check=False)
        assert b"the kernel ageing (6.12.1) is revoked" in refused.stderr
        import_kernel("6.12.2")
        assert status(node)["superseded_kernel_zones"] == status(node)["revoked_kernel_zones"] == [name]
        wait_for(lambda: b"zones_on_superseded_kernels 1\n" in node.zonectl("metrics").stdout, "the metric")

    # Nor does it restart. Meanwhile another zone can take its port, and keeps it.
    with node.configured("zones: {revoked_kernels: ['6.12.[12]']}\n"):
        node.sh(f"xl destroy {node.inspect(name)['domain']}")
        wait_for(lambda: "is revoked" in node.inspect(name)["reason"], "a restart to be refused")
        other = zone(*publishing)
    wait_for(lambda: f"published by zone {other}" in node.inspect(name)["reason"], "the port to be refused")
    node.zonectl("rm", "-f", name)
    node.zonectl("image", "rm", "ageing")
