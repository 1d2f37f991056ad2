"""What is left to go by after a crash, a full disk or a damaged database."""

import io
import os
import tarfile

import pytest

from support import oci
from support.node import wait_for

STATE = "/var/lib/hedge"


def test_a_dead_zones_console_and_xens_log_reach_a_bundle_without_secrets(node, zone):
    settings = "registries: {r.example: {mirrors: ['https://me:SECRET1@m.example']}} # SECRET2\n"
    with node.configured(settings):
        zone("-e", "KEY=SECRET3", command=("sh", "-c", "echo SECRET4; sleep infinity"))
        node.zonectl("run", "--rm", "--name", "crashed", "--privileged", "busybox", "sh", "-c",
                     r"printf '<0>\\033[2Jlast words\n' >/dev/kmsg; echo c >/proc/sysrq-trigger", check=False)
        wait_for(lambda: len(node.zone_ids()) == 1, "the zone to go")
        console = node.zonectl("console", "crashed").stdout
        assert b"its kernel crashed" in console and b"last words" in console and b"\x1b" not in console
        packed = node.sh("cd $(mktemp -d); cat $(zonectl support-bundle); rm -r $PWD").stdout
    with tarfile.open(fileobj=io.BytesIO(packed)) as bundle:
        files = {member.name.split("/", 1)[1]: bundle.extractfile(member).read() for member in bundle}
    assert [name for name, text in files.items() if b"SECRET" in text] == []
    assert b"m.example" in files["hedge.yaml"] and b"Xen version" in files["logs/xen.log"]
    assert b"zone1" in files["zones.json"] and b"its kernel crashed" in files["journal.txt"]
    assert console in files.values()


def test_kept_consoles_stay_within_their_limit(node):
    with node.configured("zones: {kept_consoles: 1k}\n"):
        node.sh(f"mkdir -p {STATE}/logs/consoles; head -c 1000 /dev/zero >{STATE}/logs/consoles/old.log")
        node.zonectl("run", "--rm", "--name", "talker", "--privileged", "busybox", "sh", "-c",
                     "echo '<0>something' >/dev/kmsg; sleep 1")
        wait_for(lambda: not node.zone_ids(), "the zone to go")
        assert node.sh(f"ls {STATE}/logs/consoles | cut -d_ -f2").stdout == b"talker.log\n"


def test_a_full_disk_is_named_and_zones_can_still_be_removed(node, zone):
    name = zone()
    try:
        node.sh("for size in 100G 1G 10M 100k 4k; do fallocate -l $size /var/tmp/filler-$size || :; done")
        large = oci.archive(oci.Image(oci.tar(oci.file("large", os.urandom(12 << 20))), methods=("plain",)))
        for command in ("run", "busybox", "true"), ("image", "import", "-"):
            result = node.zonectl(*command, input=large, check=False)
            assert result.returncode != 0 and b"No space left on device" in result.stderr
        node.sh("systemctl restart zoned")
        assert node.zonectl("exec", name, "echo", "alive").stdout == b"alive\n"
        node.zonectl("rm", "-f", name)
    finally:
        node.sh("rm /var/tmp/filler-*")
    node.zonectl("run", "--rm", "busybox", "true")


@pytest.mark.parametrize("daemon, database",
                         [("zoned", "zones.db"), ("zoned", "images/images.db"), ("zone-cri", "cri.db")])
def test_a_damaged_database_is_left_alone_until_its_backup_is_back(node, daemon, database):
    path = f"{STATE}/{database}"
    kept = node.zonectl("image", "ls", "-q").stdout
    node.sh(f"systemctl stop {daemon}; mkdir /var/tmp/backup; mv {path}* /var/tmp/backup\n"
            f"yes | head -c 8192 >{path}")
    try:
        assert node.sh(f"systemctl start {daemon}", check=False).returncode != 0
        said = node.sh(f"systemctl show -P StatusText -P SubState {daemon}").stdout.decode()
        assert f"{path} is damaged" in said and "failed" in said.split()
        node.sh(f"yes | head -c 8192 | cmp - {path}")
    finally:
        node.sh(f"mv /var/tmp/backup/* $(dirname {path}); rmdir /var/tmp/backup; systemctl start {daemon}")
    assert node.zonectl("image", "ls", "-q").stdout == kept
