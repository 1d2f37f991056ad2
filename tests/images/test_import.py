"""Archives in their several layouts."""
import json

import pytest

from support import oci
from support.oci import Image, Index, file, tar

BASE = tar(file("base"))
ONE, TWO = Image(BASE, tar(file("one")), methods=["plain"]), Image(BASE, tar(file("two")), methods=["plain"])
BOTH = {"one:1": ONE, "example.test/two:2": TWO}
NAMES = ["docker.io/library/one:1", "example.test/two:2"]


@pytest.mark.parametrize("method", ["plain", "gzip", "zstd", "xz", "bzip2"])
def test_oci_archive(store, method):
    store.image("import", "-", input=oci.compress(oci.pack(oci.layout(BOTH)), method))
    assert store.names() == NAMES


def test_entries_in_any_order(store):
    files = {"./" + name: data for name, data in reversed(oci.layout(BOTH).items())}
    store.image("import", "-", input=oci.pack(files))
    assert store.names() == NAMES


def test_old_docker_archive(store, mount):
    store.image("import", "-", input=oci.docker_archive(BOTH))
    assert store.names() == NAMES
    found = store.ask("find example.test/two:2")
    assert found["id"] == TWO.id
    assert sorted(path.name for path in mount(found["disk"]).iterdir()) == ["base", "two"]


def test_new_docker_archive(store):
    files = oci.layout({"1": ONE})
    index = json.loads(files["index.json"])
    index["manifests"][0]["annotations"]["io.containerd.image.name"] = NAMES[0]
    files["index.json"] = json.dumps(index).encode()
    files["manifest.json"] = json.dumps([{
        "Config": "blobs/sha256/" + ONE.id[7:], "RepoTags": None,
        "Layers": ["blobs/sha256/" + oci.digest(layer)[7:] for layer in ONE.layers]}]).encode()
    store.image("import", "-", input=oci.pack({**files, "index.json": b'{"manifests":null}'}))
    assert [(image["id"], image["names"]) for image in store.listing()] == [(ONE.id, [])]
    store.image("import", "-", input=oci.pack(files))
    assert store.names() == NAMES[:1]


@pytest.mark.parametrize("present", [True, False], ids=["present", "absent"])
def test_attestation_beside_its_image(store, present):
    proof = Image(b"{}", architecture="unknown", os="unknown")
    files = oci.layout({"proof": proof, "one:1": ONE})
    index = json.loads(files["index.json"])
    index["manifests"][0]["annotations"] = {"io.containerd.manifest.subject": oci.digest(ONE.manifest)}
    if not present:
        del files["blobs/sha256/" + oci.digest(proof.manifest)[7:]]
    store.image("import", "-", input=oci.pack({**files, "index.json": json.dumps(index).encode()}))
    assert [(image["id"], image["names"]) for image in store.listing()] == [(ONE.id, NAMES[:1])]


def test_index_whose_other_platforms_are_absent(store):
    arm = Image(tar(), architecture="arm64")
    files = oci.layout({"multi:1": Index(("linux/arm64", arm), ("linux/amd64", ONE))})
    del files["blobs/sha256/" + oci.digest(arm.manifest)[7:]]
    store.image("import", "-", input=oci.pack(files))
    assert store.ask("find multi:1")["id"] == ONE.id


def test_tag(store):
    store.image("import", "-", "--tag", "mine", input=oci.archive(ONE))
    assert store.names() == ["docker.io/library/mine:latest"]
    assert "holds 2 images" in store.fails("import", "-", "--tag", "x", input=oci.docker_archive(BOTH))
    assert "lower case" in store.fails("import", "-", "--tag", "Mine", input=oci.archive(ONE))


def test_how_to_run_it(store):
    found = store.load(Image(run_config={"Entrypoint": ["a", ""], "Cmd": None, "Env": ["A=é"], "User": "app",
                                         "WorkingDir": "/w", "StopSignal": "SIGINT"}))
    del found["id"], found["disk"]
    assert found == {"entrypoint": ["a", ""], "command": [], "env": ["A=é"], "user": "app", "directory": "/w",
                     "stop_signal": "SIGINT"}


def test_keys_in_any_case(store):
    image = Image(BASE, Config={"entrypoint": ["a"], "Cmd": ["early"], "cmd": ["late"], "ENV": ["A=b"],
                                "user": "app", "workingdir": "/w", "stopsignal": "SIGINT"},
                  RootFS={"Diff_IDs": [oci.digest(BASE)]})
    image.manifest = image.manifest.replace(b'"layers"', b'"Layers"').replace(b'"digest"', b'"Digest"')
    found = store.load(image)
    del found["id"], found["disk"]
    assert found == {"entrypoint": ["a"], "command": ["late"], "env": ["A=b"], "user": "app",
                     "directory": "/w", "stop_signal": "SIGINT"}


def test_nul_where_it_does_not_matter(store):
    image = Image(run_config={"Labels": {"a\0": "\\\0\0"}, "Cmd": ["\\u0000"], "Cmd\0": ["other"]},
                  history=[{"created_by": "printf \0"}])
    image.manifest = json.dumps({**json.loads(image.manifest), "annotations": {"note": "\0"}}).encode()
    assert store.load(image)["command"] == ["\\u0000"]


WRONG_DIFF_ID = Image(BASE, rootfs={"diff_ids": [oci.digest(b"")]})
BROKEN = {
    **oci.broken_archives(),
    "empty": (b"", "empty"),
    "no tar": (b"text " * 1000, "not a tar archive"),
    "a root filesystem": (BASE, "no index.json or manifest.json"),
    "cut-off gzip": (oci.compress(oci.archive(ONE), "gzip")[:-30], "cut off"),
    "missing blob": (oci.pack({name: data for name, data in oci.layout(BOTH).items() if data != BASE}),
                     "lacks"),
    "bad JSON": (oci.pack({"index.json": b"{"}), "index.json: not valid JSON"),
    "wrong diff_id": (oci.archive(WRONG_DIFF_ID), "diff_id: wrong digest"),
    "second image bad": (oci.docker_archive({"a:1": ONE, "b:1": WRONG_DIFF_ID}), "diff_id: wrong digest"),
    "too few diff_ids": (oci.archive(Image(BASE, rootfs={})), "lists 1 layers"),
    "another OS": (oci.archive(Image(BASE, os="windows")), "windows/amd64"),
    "bad command": (oci.archive(Image(run_config={"Cmd": [1]})), "Cmd"),
    **{"NUL in " + key: (oci.archive(Image(run_config={key: "a\0b"})),
                         key + " in the image's configuration has a NUL")
       for key in ("Entrypoint", "Cmd", "Env", "User", "WorkingDir", "StopSignal")},
    "NUL in the OS": (oci.archive(Image(os="linux\0")), "wrong architecture or OS"),
    "NUL in a diff_id": (oci.archive(Image(BASE, rootfs={"diff_ids": [oci.digest(BASE) + "\0"]})),
                         "not a SHA-256"),
    "another OS in capitals": (oci.archive(Image(OS="windows")), "windows/amd64"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_broken_archive(store, fault):
    data, cause = BROKEN[fault]
    assert cause in store.fails("import", "-", input=data)
