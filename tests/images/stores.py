"""zone-cri's image service between zoned's store and a real containerd, all on sockets of the test's own."""
import json
import os
import subprocess
import tempfile
from pathlib import Path

from support import oci
from support.node import BUILD, wait_for
from tools.cluster.cri import Cri, CriFailure

IN_ZONE, IN_RUNC = {"hostname": "zone"}, {}


def containerd_programs():
    """Debian's, unpacked and not installed: the package would start a service, and replace Docker's."""
    home = oci.CACHE / "test-containerd"
    if not home.exists():
        oci.CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=oci.CACHE) as work:
            oci.run("apt-get", "download", "containerd", cwd=work)
            oci.run("dpkg-deb", "--extract", next(Path(work).glob("*.deb")), f"{work}/root")
            os.rename(f"{work}/root/usr/bin", home)
    return home


def answers(socket, method):
    """With a new client, since one that has failed to connect waits seconds before it tries again."""
    try:
        with Cri(socket) as cri:
            return bool(cri.call(method))
    except CriFailure:
        return False


class Containerd:
    def __init__(self, directory):
        directory.mkdir()
        self.directory, self.socket, self.process = directory, directory / "sock", None
        (directory / "config.toml").write_text(f"""version = 2
            root = "{directory}/root"
            state = "{directory}/state"
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            grpc.address = "{self.socket}"
            [plugins."io.containerd.grpc.v1.cri"]
            cni.conf_dir = "{directory}/cni"
            containerd.snapshotter = "native"
        """)

    def start(self):
        with open(self.directory / "log", "ab") as log:
            self.process = subprocess.Popen([containerd_programs() / "containerd", "--config",
                                             self.directory / "config.toml"], stdout=log, stderr=log, env={})
        wait_for(lambda: answers(self.socket, "ListImages"), "containerd")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def ctr(self, *args, **options):
        return oci.run(containerd_programs() / "ctr", "-a", self.socket, "-n", "k8s.io", *args, **options)

    def images(self):
        with Cri(self.socket) as cri:
            return {image["id"]: image for image in cri.call("ListImages")["images"]}

    def load(self, image, name):
        self.ctr("images", "import", "--no-unpack", "-", input=oci.archive(image, name))
        wait_for(lambda: name in self.images().get(image.id, {}).get("repo_tags", []), "it to be listed")


class ImageService:
    def __init__(self, store, containerd):
        self.store, self.containerd, self.directory, self.process = store, containerd, store.directory, None

    def start(self, path=None, kernel=None, **kubernetes):
        """Starts afresh, with that PATH and with these settings."""
        self.stop()
        settings = {"state_directory": str(self.store.state), "zones": {"kernel": kernel},
                    "kubernetes": {"containerd": str(self.containerd.socket), **kubernetes}}
        (self.directory / "cri.yaml").write_text(json.dumps(settings))
        paths = [self.directory / name for name in ("cri.yaml", "cri.sock", "api")]
        with open(self.directory / "log", "ab") as log:
            self.process = subprocess.Popen(
                [BUILD / "tests/cri-rig", *paths],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True,
                env={"PATH": str(path or containerd_programs())})
        wait_for(lambda: answers(self.directory / "cri.sock", "ImageFsInfo"), "the image service")
        self.cri = Cri(self.directory / "cri.sock")

    def stop(self):
        if self.process and self.process.returncode is None:
            self.cri.__exit__()
            assert not self.children()
            self.process.communicate(timeout=30)
            assert self.process.returncode == 0, self.store.log()

    def children(self):
        return Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()

    def provide(self, store, reference, times=1):
        """Asks that many times at once, and returns the one answer that all got."""
        print(f"{store} {reference}\n" * times, end="", file=self.process.stdin, flush=True)
        [answer] = {self.process.stdout.readline() for _ in range(times)}
        assert answer, self.store.log()
        return json.loads(answer)

    def pull(self, reference, pod, timeout=120, **auth):
        request = {"image": {"image": reference}, "sandbox_config": pod, "auth": auth or None}
        return self.cri.call("PullImage", request, timeout)["image_ref"]

    def status(self, reference):
        return self.cri.call("ImageStatus", {"image": {"image": reference}}).get("image")

    def tags(self):
        return {image["id"]: sorted(image["repo_tags"]) for image in self.cri.call("ListImages")["images"]}

    def remove(self, reference):
        self.cri.call("RemoveImage", {"image": {"image": reference}})
