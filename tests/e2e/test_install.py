"""Hedge outside the checkout, and the checks that come before a first start."""

import json
import os
import shutil
import subprocess
import tempfile

import pytest

from support import oci
from support.make import CHECKOUT, make
from support.node import BUILD, DEADLINE

NOBODY = 65534
FIRST_STEPS = """sha256sum --quiet -c SHA256SUMS; tar -xf hedge-*.tar.gz; cd hedge-*/
trap 'bin/zonectl node rm >&2' EXIT
bin/zonectl node up --offline >&2; bin/zonectl run --rm --network none busybox uname -r"""


def test_the_doctor_examines_a_node(node):
    def examine():
        result = node.sh("zonectl doctor -o json", check=False)
        return result.returncode, {found["subject"]: found for found in json.loads(result.stdout)}

    code, findings = examine()
    assert code == 0, findings
    assert findings["Xen"]["text"] == "4.17 runs, and this is its root zone"
    assert {findings[subject]["grade"] for subject in ("Modules", "Memory", "Firmware")} == {"ok"}
    try:
        node.sh("cd /etc/hedge; cp hedge.yaml saved; echo 'zones: {memroy: 1g}' >hedge.yaml")
        code, findings = examine()
        assert code == 1 and "memroy" in findings["Configuration"]["text"] and "Xen" in findings
        assert b"hedge.yaml:1" in node.sh("! zonectl config check").stderr
    finally:
        node.sh("cd /etc/hedge; mv saved hedge.yaml")
    assert node.sh("zonectl config check").stdout == b"/etc/hedge/hedge.yaml is valid\n"


def test_install_and_uninstall(node, tmp_path):
    where = f"DESTDIR={tmp_path}/a b", "PREFIX=/opt/x"
    make("install", *where)
    prefix = tmp_path / "a b/opt/x"
    said = subprocess.check_output([prefix / "bin/zonectl", "run", "--rm", "busybox", "echo", "hello"],
                                   env=node.env, timeout=DEADLINE)
    assert said == b"hello\n"
    assert (prefix / "lib/hedge/node/root.ext4").stat().st_blocks * 512 < 1 << 30
    assert oci.run("find", prefix, "!", "-perm", "-004") == b""
    make("uninstall", *where)
    assert oci.run("find", prefix, "!", "-type", "d") == b""


@pytest.mark.soak
def test_an_ordinary_user_gets_from_the_archive_to_a_zone():
    make("dist")
    with tempfile.TemporaryDirectory() as home:
        shutil.copytree(BUILD / "dist", home, dirs_exist_ok=True)
        oci.run("chown", "-R", str(NOBODY), home)
        said = subprocess.check_output(["sh", "-ec", FIRST_STEPS], cwd=home, user=NOBODY, group=NOBODY,
                                       extra_groups=[], env={"HOME": home, "PATH": "/usr/bin"})
    assert said.endswith(b"-hedge\n")


@pytest.mark.soak
def test_a_clone_installs_a_zonectl_that_outlives_it(tmp_path):
    environment = {**os.environ, "MAKEFLAGS": "", "HEDGE_HOME": str(tmp_path / "home")}
    said = subprocess.check_output(["sh", "-ec", f"""git clone -q file://{CHECKOUT} clone
        make -C clone install PREFIX={tmp_path}/prefix >&2; rm -rf clone; PATH={tmp_path}/prefix/bin:$PATH
        trap 'zonectl node rm >&2' EXIT
        zonectl node up --offline >&2; zonectl run --rm --network none busybox uname -r"""], cwd=tmp_path,
                                   env=environment)
    assert said.endswith(b"-hedge\n")
