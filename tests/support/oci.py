"""Builds layers, images and archives, sound or broken, and describes unpacked trees."""
import contextlib
import fcntl
import gzip
import hashlib
import io
import json
import os
import stat
import struct
import subprocess
import tarfile
import tempfile
from pathlib import Path
from types import SimpleNamespace

from support.node import BUILD

OCI = "application/vnd.oci.image."
DOCKER = "application/vnd.docker."
CACHE = Path(os.environ.get("HEDGE_CACHE") or
             Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hedge")
REPOSITORY = Path(__file__).resolve().parents[2]
MTIME = 1_600_000_000
BIND_SERVICE_CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)
# An emulated node pulls and reads about 1 MiB a second.
SLIM_PYTHON = ("--include=python3-minimal,iputils-ping",
               '--customize-hook=cd "$1"; rm -rf usr/share/doc usr/share/info usr/share/locale usr/share/man '
               "usr/share/perl* usr/lib/*/*perl* usr/lib/*/gconv var/cache var/lib/dpkg/info")


def run(*command, stdout=subprocess.PIPE, **options):
    return subprocess.run([str(word) for word in command], check=True, stdout=stdout, **options).stdout


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def entry(name, kind, mode, data=b"", xattrs=None, pax=None, **fields):
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.size, info.mtime = kind, mode, len(data), MTIME
    info.pax_headers = dict(pax or {})
    for key, value in (xattrs or {}).items():
        info.pax_headers["SCHILY.xattr." + key] = value.decode("utf-8", "surrogateescape")
    for key, value in fields.items():
        setattr(info, key, value)
    return info, data


def file(name, data=b"", mode=0o644, **fields):
    return entry(name, tarfile.REGTYPE, mode, data, **fields)


def directory(name, mode=0o755, **fields):
    return entry(name, tarfile.DIRTYPE, mode, **fields)


def symlink(name, target, **fields):
    return entry(name, tarfile.SYMTYPE, 0o777, linkname=target, **fields)


def hardlink(name, target):
    return entry(name, tarfile.LNKTYPE, 0o644, linkname=target)


def tar(*entries, form=tarfile.PAX_FORMAT):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=form, encoding="utf-8") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def compress(data, method):
    if method == "gzip":
        return gzip.compress(data, 1, mtime=0)
    return data if method == "plain" else run(method, "-c", input=data)


def descriptor(media_type, data, **more):
    return {"mediaType": media_type, "digest": digest(data), "size": len(data), **more}


class Image:
    """`layers` are tar archives, and `methods` say in turn how they are compressed."""

    def __init__(self, *layers, methods=("gzip",), docker=False, run_config=None, **config):
        self.config = json.dumps({
            "architecture": "amd64", "os": "linux", "config": run_config or {},
            "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}, **config,
        }).encode()
        self.id = digest(self.config)
        self.layers, descriptors = [], []
        for position, layer in enumerate(layers):
            method = methods[position % len(methods)]
            self.layers.append(compress(layer, method))
            oci_type = OCI + "layer.v1.tar" + ("" if method == "plain" else "+" + method)
            descriptors.append(descriptor(DOCKER + "image.rootfs.diff.tar.gzip" if docker else oci_type,
                                          self.layers[-1]))
        self.media_type = DOCKER + "distribution.manifest.v2+json" if docker else OCI + "manifest.v1+json"
        config_type = DOCKER + "container.image.v1+json" if docker else OCI + "config.v1+json"
        self.manifest = json.dumps({"schemaVersion": 2, "mediaType": self.media_type, "layers": descriptors,
                                    "config": descriptor(config_type, self.config)}).encode()
        self.blobs = {digest(blob): blob for blob in [self.config, *self.layers]}
        self.children = []


class Index:
    """Takes pairs of a platform, such as "linux/amd64/v3", and an image."""

    def __init__(self, *members, docker=False):
        self.media_type = DOCKER + "distribution.manifest.list.v2+json" if docker else OCI + "index.v1+json"
        self.children = [image for _, image in members]
        self.blobs = {}
        self.manifest = json.dumps({"schemaVersion": 2, "mediaType": self.media_type, "manifests": [
            descriptor(image.media_type, image.manifest,
                       platform=dict(zip(("os", "architecture", "variant"), platform.split("/"))))
            for platform, image in members]}).encode()


def all_blobs(image):
    blobs = {digest(image.manifest): image.manifest, **image.blobs}
    for child in image.children:
        blobs.update(all_blobs(child))
    return blobs


def layout(images):
    """The files of an OCI layout, for a dict of names and images."""
    index = {"schemaVersion": 2, "manifests": [
        descriptor(image.media_type, image.manifest, annotations={"org.opencontainers.image.ref.name": name})
        for name, image in images.items()]}
    files = {"blobs/sha256/" + name[7:]: blob
             for image in images.values() for name, blob in all_blobs(image).items()}
    return {**files, "oci-layout": b'{"imageLayoutVersion":"1.0.0"}',
            "index.json": json.dumps(index).encode()}


def pack(files):
    return tar(*(file(name, data) for name, data in files.items()))


def archive(image, name="test:latest"):
    return pack(layout({name: image}))


def docker_archive(images):
    """Docker's layout before version 25, in which a repeated layer is a symbolic link."""
    entries, listing, seen = [], [], {}
    for name, image in images.items():
        paths = [f"{image.id[7:19]}{position}/layer.tar" for position in range(len(image.layers))]
        for path, layer in zip(paths, image.layers):
            first = seen.setdefault(layer, path)
            entries.insert(0, file(path, layer) if first == path else symlink(path, "../" + first))
        entries.append(file(image.id[7:] + ".json", image.config))
        listing.append({"Config": image.id[7:] + ".json", "RepoTags": [name], "Layers": paths})
    return tar(*entries, file("manifest.json", json.dumps(listing).encode()))


def broken_archives():
    """Maps the name of a fault to an archive that has it, and to words that its message must have."""
    good = Image(tar(file("data", os.urandom(100_000))))
    files = layout({"test:latest": good})
    files["blobs/sha256/" + digest(good.layers[0])[7:]] = good.layers[0][:-1] + b"x"
    whole = archive(good)
    return {
        "wrong digest": (pack(files), "wrong digest"),
        "cut off": (whole[:len(whole) // 2], "cut off"),
        "another architecture": (archive(Image(tar(file("a")), architecture="arm64")), "linux/arm64"),
        "path outside": (archive(Image(tar(file("a/../../escaped")))), "outside the image"),
    }


def busybox_layer():
    """The layer of the built-in image, to put under a test's own."""
    with tarfile.open(BUILD / "images/busybox.tar") as built:
        return built.extractfile(max(built, key=lambda member: member.size)).read()


def elf_kernel(*xen_notes, machine=62):
    """The least that looks like a kernel with Xen's notes of those types."""
    notes = b"".join(struct.pack("<III4sQ", 4, 8, kind, b"Xen", 0) for kind in xen_notes)
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 2, machine, 1, 0, 64, 0, 0,
                         64, 56, 1, 0, 0, 0)
    return header + struct.pack("<IIQQQQQQ", 4, 0, 120, 0, 0, len(notes), len(notes), 4) + notes


def kernel_image(kernel, *more, metadata=b"KERNEL_ARCH=x86_64\nKERNEL_VERSION=6.1.0\n"):
    return Image(tar(file("kernel/image", kernel), file("kernel/metadata", metadata), *more))


@contextlib.contextmanager
def alone_in_cache(name):
    """`make test` may ask for one thing from two processes at once."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@alone_in_cache("test-kernels")
def debian_kernel_archive(*options):
    """Debian's stock kernel and its modules, as the image debian-kernel:latest. Returns its path."""
    depends = run("apt-cache", "depends", "linux-image-amd64", env={**os.environ, "LC_ALL": "C"}).split()
    package = depends[depends.index(b"Depends:") + 1].decode()
    scripts = [REPOSITORY / "tools/images" / name for name in ("pack-kernel", "oci.sh")]
    home = CACHE / "test-kernels" / package
    recipe = b"".join(script.read_bytes() for script in scripts) + " ".join(options).encode()
    packed = home / (digest(recipe)[7:23] + ".tar")
    if not packed.exists():
        home.mkdir(parents=True, exist_ok=True)
        if not any(home.glob("*.deb")):
            run("apt-get", "download", package, cwd=home)
        run(scripts[0], *options, "--deb", next(home.glob("*.deb")), "debian-kernel:latest", packed)
    return packed


def bootstrap_debian(target, *options):
    """Runs mmdebstrap with this machine's bookworm sources and proxies, neither of which it would look up."""
    sources = set()
    for codename in ("bookworm", "bookworm-updates", "bookworm-security"):
        sources.update(run("apt-get", "indextargets", "--format", f"deb $(REPO_URI) {codename} main",
                           "Origin: Debian", "Codename: " + codename, "Component: main").splitlines())
    assert sources, "apt knows no source of Debian bookworm; run apt-get update"
    with tempfile.NamedTemporaryFile() as settings:
        run("apt-config", "dump", "--no-empty", "--format", '%f "%v";%n', "Acquire::http", "Acquire::https",
            stdout=settings)
        # A proxy's address may hold a password, so it stays out of the command line and the image.
        run("mmdebstrap", "--variant=essential", "--aptopt=" + settings.name,
            '--customize-hook=rm -f "$1/etc/apt/apt.conf.d/99mmdebstrap"', *options, "bookworm", target, "-",
            input=b"\n".join(sorted(sources)) + b"\n")


@alone_in_cache("test-debian-python")
def debian_python_layout(slim=False):
    """An OCI layout, tagged latest, of Debian with python3, by mmdebstrap and buildah. Returns its path."""
    target = CACHE / ("test-debian-python-slim" if slim else "test-debian-python")
    if target.exists():
        return target
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        bootstrap_debian(f"{work}/root.tar", *(SLIM_PYTHON if slim else ["--include=python3,iputils-ping"]))
        buildah = ["buildah", "--root", f"{work}/root", "--runroot", f"{work}/run", "--storage-driver", "vfs"]
        container = run(*buildah, "from", "scratch").decode().strip()
        run(*buildah, "add", container, f"{work}/root.tar", "/")
        run(*buildah, "config", "--cmd", "python3", container)
        run(*buildah, "commit", "--disable-compression=false", container, f"oci:{work}/layout:latest")
        os.rename(f"{work}/layout", target)
    return target


def read_layout(path):
    """The first image of an OCI layout, with what a registry needs of an Image."""
    entry = json.loads((path / "index.json").read_bytes())["manifests"][0]
    blobs = {"sha256:" + blob.name: blob.read_bytes() for blob in (path / "blobs/sha256").iterdir()}
    return SimpleNamespace(media_type=entry["mediaType"], manifest=blobs.pop(entry["digest"]), blobs=blobs,
                           children=[])


def umoci_unpack(layout_directory, name, target):
    run("umoci", "unpack", "--image", f"{layout_directory}:{name}", target)
    return Path(target) / "rootfs"


def describe_tree(root, skip=()):
    """Maps each path to all that an image says about it. Self-contained, so that a zone can run it."""
    described, first_names, pending = {}, {}, [""]
    while pending:
        name = pending.pop()
        path = f"{root}/{name}"
        status = os.lstat(path)
        facts = {"mode": status.st_mode, "owner": [status.st_uid, status.st_gid],
                 "xattrs": {key: os.getxattr(path, key, follow_symlinks=False).hex()
                            for key in os.listxattr(path, follow_symlinks=False)}}
        if stat.S_ISDIR(status.st_mode):
            children = (os.path.join(name, child) for child in sorted(os.listdir(path)))
            pending += [child for child in children if child not in skip]
        else:
            facts.update(mtime=int(status.st_mtime), links=status.st_nlink, device=status.st_rdev,
                         same_as=first_names.setdefault(status.st_ino, name))
        if stat.S_ISLNK(status.st_mode):
            facts["target"] = os.readlink(path)
        if stat.S_ISREG(status.st_mode):
            with open(path, "rb") as content:
                facts["md5"] = hashlib.file_digest(content, "md5").hexdigest()
        described[name] = facts
    return described
