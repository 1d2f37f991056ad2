"""Small images of Debian's programs: the files that are named, and the libraries that they link."""
import io
import os
import re
import tarfile
import tempfile
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Sequence

from support import oci

LIBRARIES = ("lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu")
LOADER = "lib64/ld-linux-x86-64.so.2"
# Makes apt list all that a package depends on, installed here or not.
NOTHING_INSTALLED = ("--no-install-recommends", "-o", "Dir::State::status=/dev/null")


def with_dependencies(packages: Sequence[str]) -> list[str]:
    """The names of the packages' files, which have their versions."""
    listed = oci.run("apt-get", "install", "--print-uris", "-qq", *NOTHING_INSTALLED,
                     "-o", "Dir::Cache::archives=" + tempfile.gettempdir(), *packages)
    return sorted(line.split()[1] for line in listed.decode().splitlines())


def linked_by(tree: Path, name: str) -> list[str]:
    with open(tree / name, "rb") as file:
        if file.read(4) != b"\x7fELF":
            return []
    dynamic = oci.run("readelf", "--dynamic", tree / name).decode()
    places = [*re.findall(r"\(RUNPATH\).*\[/(.*)\]", dynamic), *LIBRARIES]
    libraries = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    return [LOADER, *(next(f"{place}/{each}" for place in places if os.path.lexists(tree / place / each))
                      for each in libraries)]


def needed_for(tree: Path, patterns: Sequence[str], without: Sequence[str]) -> list[str]:
    pending: list[str] = []
    found: set[str] = set()
    for pattern in patterns:
        matches = [str(path.relative_to(tree)) for path in tree.glob(pattern)]
        assert matches, f"the packages have no {pattern}"
        pending += matches
    while pending:
        name = pending.pop()
        if name in found or not os.path.lexists(tree / name) or any(fnmatch(name, each) for each in without):
            continue
        found.add(name)
        if (tree / name).is_symlink():
            pending.append(os.path.normpath(Path("/", name).parent / os.readlink(tree / name))[1:])
        elif (tree / name).is_dir():
            pending += [f"{name}/{child}" for child in os.listdir(tree / name)]
        else:
            pending += linked_by(tree, name)
    return sorted(found | {str(parent) for name in found for parent in Path(name).parents[:-1]})


def as_roots(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mtime, entry.uid, entry.gid, entry.uname, entry.gname = oci.MTIME, 0, 0, "", ""
    return entry


def pack(tree: Path, names: Sequence[str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name in names:
            archive.add(tree / name, name, recursive=False, filter=as_roots)
    return packed.getvalue()


def layer(packages: Sequence[str], patterns: Sequence[str], without: Sequence[str] = ()) -> bytes:
    """A tar archive of what the patterns match in those packages and their dependencies."""
    files = with_dependencies(packages)
    key = oci.digest(repr((files, patterns, without)).encode() + Path(__file__).read_bytes())
    target: Path = oci.CACHE / "test-debian-layers" / f"{packages[0]}-{key[7:23]}.tar"
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as work:
            tree = Path(work, "tree")
            oci.run("apt-get", "download", *(name.split("_")[0] for name in files), cwd=work)
            for package in Path(work).glob("*.deb"):
                oci.run("dpkg-deb", "--extract", package, tree)
            Path(work, "layer.tar").write_bytes(pack(tree, needed_for(tree, patterns, without)))
            Path(work, "layer.tar").rename(target)
    return target.read_bytes()


def image(debian_layer: bytes, *entries: Any, path: str = "/usr/sbin:/usr/bin:/sbin:/bin") -> Any:
    """That layer on top of busybox, and under these further entries."""
    return oci.Image(oci.busybox_layer(), debian_layer, oci.tar(*entries), methods=("plain",),
                     run_config={"Env": ["PATH=" + path]})
