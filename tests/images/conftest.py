"""The real image store, helper and zonectl, as root on this machine. Only zones are left out."""
import contextlib
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support import oci
from support.mock_registry import MockRegistry
from support.node import BUILD
from support.registry import Registry


class Store:
    build = BUILD

    def __init__(self, directory):
        self.directory = directory
        self.state, self.builtin = directory / "state", directory / "builtin"
        self.builtin.mkdir()
        self.process = None

    def start(self, env=None, etc=None, **settings):
        """Starts afresh, with these sections of hedge.yaml, and with the directory `etc` laid over /etc."""
        self.stop()
        path = self.directory / "hedge.yaml"
        path.write_text(json.dumps({"state_directory": str(self.state), **settings}))
        command = [BUILD / "tests/store-rig", path, self.directory / "api", BUILD / "bin/zone-image",
                   self.builtin]
        if etc:
            command = ["unshare", "--mount", "sh", "-c",
                       'mount -t overlay -o "lowerdir=$0:/etc" overlay /etc && exec "$@"', etc, *command]
        with open(self.directory / "log", "ab") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                            stderr=log, env=env or {}, text=True)
        self.ask("use")

    def stop(self):
        if self.process and self.process.returncode is None:
            self.process.communicate(timeout=30)
            assert self.process.returncode == 0, self.log()

    def log(self):
        return (self.directory / "log").read_text()

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, self.log()
        return json.loads(answer)

    def spawn(self, *args, env=None):
        env = {"HEDGE_SOCKET": str(self.directory / "api"), "DOCKER_CONFIG": str(self.directory),
               **(env or {})}
        return subprocess.Popen([BUILD / "bin/zonectl", "image", *args], env=env, stdin=subprocess.PIPE,
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def image(self, *args, input=None, env=None, status=0):
        """Runs `zonectl image`, and returns its output, or its complaint if it is meant to fail."""
        client = self.spawn(*args, env=env)
        out, err = client.communicate(input, timeout=120)
        assert bool(client.returncode) == bool(status), err.decode() + self.log()
        return (err if status else out).decode()

    def fails(self, *args, **options):
        """Returns the complaint, after checking that the store is as it was."""
        before = self.snapshot()
        complaint = self.image(*args, status=1, **options)
        assert self.snapshot() == before
        return complaint

    def load(self, image, name="test:latest"):
        self.image("import", "-", input=oci.archive(image, name))
        return self.ask("find " + name)

    def listing(self):
        return json.loads(self.image("ls", "-o", "json"))

    def names(self):
        return sorted(name for image in self.listing() for name in image["names"])

    def files(self):
        return sorted(str(path.relative_to(self.state / "images"))
                      for part in ("blobs/sha256", "unpacked", "staging")
                      for path in (self.state / "images" / part).iterdir())

    def helpers(self):
        found = []
        for children in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found += children.read_text().split()
        return found

    def snapshot(self):
        return self.listing(), self.files(), self.helpers()

    @staticmethod
    def wait_until(condition):
        deadline = time.monotonic() + 30
        while not (value := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.01)
        return value


@pytest.fixture
def store():
    assert os.geteuid() == 0, "these tests need root, as zoned does"
    with tempfile.TemporaryDirectory(prefix="hedge-") as directory:
        store = Store(Path(directory))
        store.start()
        yield store
        store.stop()


@pytest.fixture
def mount(store):
    """mount(SOURCE, OPTION...) returns where it was mounted."""
    with contextlib.ExitStack() as mounts:
        def mount(source, *options):
            point = Path(tempfile.mkdtemp(dir=store.directory))
            oci.run("mount", *(options or ("-t", "squashfs", "-o", "loop,ro")), source, point)
            mounts.callback(oci.run, "umount", "--lazy", point)
            return point
        yield mount


@pytest.fixture(scope="session")
def registry():
    with tempfile.TemporaryDirectory(prefix="hedge-") as directory, Registry(directory) as running:
        yield running


@pytest.fixture
def mock():
    """mock() starts a MockRegistry."""
    with contextlib.ExitStack() as servers:
        yield lambda **options: servers.enter_context(MockRegistry(**options))
