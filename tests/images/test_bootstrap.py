"""The Debian image that other tests use comes from where this machine's packages do."""
import hashlib
import subprocess

import pytest

from support import oci

PACKAGES = b"Package: a\nVersion: 1\nArchitecture: all\n"


def serve_release(request):
    codename = request.kind
    return request.name == "Release" and request.reply(200, (
        f"Origin: Debian\nCodename: {codename}\nComponents: main\nDate: Sat, 10 Jun 2023 00:00:00 UTC\n"
        f"SHA256:\n {hashlib.sha256(PACKAGES).hexdigest()} {len(PACKAGES)} main/binary-amd64/Packages\n"
    ).encode())


def test_own_sources_and_proxy(mock, tmp_path, monkeypatch):
    mirror, proxy = mock(), mock()
    proxy.content["Packages"], proxy.intercept = PACKAGES, serve_release
    for name in ("etc/apt/apt.conf.d", "var/lib/apt/lists/partial", "var/cache/apt"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "etc/apt/sources.list").write_text("".join(
        f"deb [trusted=yes] {mirror.url}/debian {codename} main\n" for codename in ("bookworm", "trixie")))
    (tmp_path / "apt.conf").write_text(f'Dir "{tmp_path}";\nAcquire::http::Proxy "{proxy.url}";\n')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    with pytest.raises(AssertionError, match="no source"):
        oci.bootstrap_debian(tmp_path / "root.tar", "--simulate")
    oci.run("apt-get", "update")
    proxy.seen.clear()
    with pytest.raises(subprocess.CalledProcessError):  # the mirror is not signed
        oci.bootstrap_debian(tmp_path / "root.tar", "--simulate")
    assert {(kind, headers["Host"]) for kind, _, headers in proxy.seen} == {("bookworm", mirror.host)}
    assert not mirror.seen
