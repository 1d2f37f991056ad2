"""The CRI's image service, which shows zoned's and containerd's stores as one."""
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from images.stores import IN_RUNC, IN_ZONE, Containerd, ImageService
from support import oci
from support.oci import Image, Index, file, tar
from support.registry import PASSWORD, USER, basic
from tools.cluster.cri import CriFailure

ONE = Image(tar(file("one", b"1")), run_config={"User": "1000:2000"})
TWO = Image(tar(file("two", b"2")), docker=True, run_config={"User": "web:web"})
ARM = Image(tar(file("arm")), architecture="arm64")
APP = "docker.io/library/app:latest"


@pytest.fixture
def containerd(store):
    running = Containerd(store.directory / "containerd")
    running.start()
    yield running
    running.stop()


@pytest.fixture
def service(store, containerd):
    running = ImageService(store, containerd)
    running.start()
    yield running
    running.stop()


def refusal(call, *args, **options):
    with pytest.raises(CriFailure) as caught:
        call(*args, **options)
    return caught.value


def test_a_pull_goes_to_the_pods_store_and_is_copied_on_demand(service, store, containerd, mock):
    registry = mock()
    indexes = [Index(("linux/arm64", ARM), ("linux/amd64", image)) for image in (ONE, TWO)]
    names = [registry.add(index, tag) for index, tag in zip(indexes, ("one", "two"))]
    digests = [f"{registry.host}/app@{oci.digest(index.manifest)}" for index in indexes]
    assert [service.pull(names[0], IN_ZONE), service.pull(names[1], IN_RUNC)] == [ONE.id, TWO.id]
    assert store.names() == names[:1] and list(containerd.images()) == [TWO.id]
    requests = len(registry.seen)

    for target in ("zoned", "containerd"):
        for image, name, digest in zip((ONE, TWO), names, digests):
            provided = service.provide(target, image.id, times=5)
            assert provided == {"id": image.id, "tag": name, "digest": digest}
            for spelling in (name, digest, image.id, image.id[7:19]):
                found = service.status(spelling)
                assert [found["id"], *found["repo_tags"], *found["repo_digests"]] == [image.id, name, digest]
                assert service.provide(target, spelling)["id"] == image.id
    assert store.names() == names and set(containerd.images()) == {ONE.id, TWO.id}
    assert store.log().count("copied image") == 2 and len(registry.seen) == requests
    assert service.tags() == {ONE.id: names[:1], TWO.id: names[1:]}


def test_what_kubelet_reads_of_an_image(service, store):
    kernel = oci.kernel_image(oci.elf_kernel(1, 6))
    root = Image(tar(file("root")))
    (store.builtin / "root.tar").write_bytes(oci.archive(root, "root:latest"))
    store.start()
    for image, name in ((ONE, "one:latest"), (TWO, "two:latest"), (kernel, "kernel:latest")):
        store.load(image, name)
    assert not service.status("kernel")["pinned"]
    service.start(kernels=["kern*"])
    found = [service.status(name) for name in ("one", "library/two", "docker.io/root:latest", "kernel")]
    assert [(image.get("uid"), image["username"], image["pinned"]) for image in found] == [
        ({"value": "1000"}, "", False), (None, "web", False), (None, "", True), (None, "", True)]
    assert int(found[0]["size"]) == len(ONE.manifest + ONE.config + ONE.layers[0]) + os.path.getsize(
        store.ask("find one")["disk"])
    for absent in ("three", "", "--help", "UPPER case", "sha256:" + "0" * 64):
        assert service.status(absent) is None
        assert "no such image" in service.provide("containerd", absent)["error"]
    listed = service.cri.call("ListImages", {"filter": {"image": {"image": "two"}}})["images"]
    assert listed == [found[1]]


def test_large_nameless_image_goes_there_and_back(service, store, containerd, mount):
    noise = os.urandom(6 << 20)
    image = Image(tar(file("noise", noise)), tar(), tar(), docker=True)
    store.image("import", "-", input=oci.archive(image, "latest"))
    assert service.provide("containerd", image.id) == {"id": image.id, "tag": image.id, "digest": image.id}
    store.image("rm", image.id)
    assert service.provide("zoned", image.id)["id"] == image.id
    assert (mount(store.ask("find " + image.id)["disk"]) / "noise").read_bytes() == noise


def test_a_tag_means_the_newest_pull_or_import(service, store, containerd):
    three = Image(tar(file("three")))
    store.load(ONE, APP)
    containerd.load(TWO, APP)
    assert service.status("app")["id"] == TWO.id and service.tags() == {ONE.id: [], TWO.id: [APP]}
    assert service.provide("containerd", ONE.id)["tag"] == ONE.id, "a copy must not take the tag back"
    assert service.status("app")["id"] == TWO.id
    store.load(three, APP)
    service.start()
    assert service.tags() == {ONE.id: [], TWO.id: [], three.id: [APP]}
    assert service.provide("containerd", "app")["id"] == three.id


def test_a_name_goes_before_a_built_in_name_and_before_an_id(service, store, containerd):
    containerd.load(TWO, APP)
    containerd.load(TWO, f"docker.io/library/{ONE.id[7:11]}:latest")
    (store.builtin / "app.tar").write_bytes(oci.archive(ONE, APP))
    store.start()
    assert service.status("app")["id"] == service.status(ONE.id[7:11])["id"] == TWO.id


def test_credentials(service, store, registry, mock):
    store.start(registries={registry.host: {"ca_file": str(registry.certificate)}})
    name = registry.push(ONE, "secret")
    for auth in ({"username": USER, "password": PASSWORD, "server_address": f"https://{registry.host}/v1/"},
                 {"auth": basic(USER, PASSWORD)}):
        assert service.pull(name, IN_ZONE, **auth) == ONE.id
    for auth, cause in (({"username": USER, "password": "hunter2"}, "wrong user name, password"),
                        ({"auth": basic(USER, PASSWORD), "server_address": "x.test"}, "needs credentials"),
                        ({"auth": "hunter2!"}, "not USER:PASSWORD in base64"),
                        ({"registry_token": "hunter2\r\n"}, "control character")):
        complaint = refusal(service.pull, name, IN_ZONE, **auth).text
        assert cause in complaint and "hunter2" not in complaint + store.log()

    def demand_token(request):
        if request.name == "token":
            return request.reply(200, b'{"token": "pass"}') if request.fields.get("refresh_token") == "me" \
                else request.reply(401)
        return request.headers["Authorization"] != "Bearer pass" and request.reply(
            401, headers={"WWW-Authenticate": f'Bearer realm="{tokens.url}/token"'})
    tokens = mock()
    tokens.intercept, name = demand_token, tokens.add(TWO)
    assert service.pull(name, IN_ZONE, registry_token="pass") == TWO.id
    assert service.pull(name, IN_ZONE, identity_token="me") == TWO.id
    assert "password or token" in refusal(service.pull, name, IN_ZONE, registry_token="no").text


def test_no_pod_replaces_a_kernel(service, store, containerd, mock):
    registry = mock()
    kernel = oci.kernel_image(oci.elf_kernel(1, 6))
    default, stored = registry.add(ONE, "default"), registry.add(ONE, "stored")
    store.load(kernel, stored)
    service.start(kernel=default)
    for name in (default, stored):
        assert "a pod cannot replace" in refusal(service.pull, name, IN_ZONE).text
        assert not registry.seen
    for name in (default, stored, registry.add(ONE, "other")):
        assert service.pull(name, IN_RUNC) == ONE.id
    assert service.provide("zoned", stored)["id"] == ONE.id
    assert {image["id"]: image["names"] for image in store.listing()} == {
        kernel.id: [stored], ONE.id: [f"{registry.host}/app:other"]}


def test_a_cancelled_pull_ends(service, store, mock):
    registry = mock()
    registry.intercept = lambda request: registry.closing.wait()
    pull = refusal(service.pull, registry.add(ONE), IN_ZONE, timeout=1)
    assert pull.code == "DEADLINE_EXCEEDED"
    store.wait_until(lambda: store.snapshot() == ([], [], []))


def test_pull_through_containerd(service, store, containerd, mock):
    registry = mock()
    service.start(pull_through_containerd=True)
    assert service.pull(registry.add(ONE), IN_ZONE) == ONE.id
    assert store.names() == containerd.images()[ONE.id]["repo_tags"] == [registry.add(ONE)]
    assert all("containerd" in headers["User-Agent"] for _, _, headers in registry.seen)


def test_a_node_without_containerd(service, store, mock):
    service.start(containerd="none")
    name = mock().add(ONE)
    assert service.pull(name, IN_RUNC) == service.provide("zoned", name)["id"] == ONE.id
    assert service.tags() == {ONE.id: [name]}
    assert "no containerd" in service.provide("containerd", name)["error"]
    assert "no such image" in service.provide("zoned", TWO.id)["error"]
    service.remove(name)
    assert store.files() == []


def test_either_store_may_be_down(service, store, containerd, mock):
    store.load(ONE, "one:latest")
    containerd.load(TWO, APP)
    before = service.tags()

    containerd.stop()
    assert service.tags() == before and service.status("app") is None
    assert service.status("one")["id"] == service.provide("zoned", "one")["id"] == ONE.id
    assert "containerd is not running" in service.provide("zoned", TWO.id)["error"]
    assert "containerd is not running" in refusal(service.remove, TWO.id).text
    containerd.start()

    store.stop()
    assert service.tags() == before and service.provide("containerd", "app")["id"] == TWO.id
    assert "zoned is not running" in service.provide("containerd", ONE.id)["error"]
    containerd.stop()
    service.start()
    assert refusal(service.tags).code == refusal(service.status, "one").code == "UNAVAILABLE"

    store.start()
    assert refusal(service.tags).code == "UNAVAILABLE"
    assert service.pull(mock().add(TWO), IN_ZONE) == service.provide("zoned", TWO.id)["id"]


def test_a_copy_that_fails_says_why_and_leaves_nothing(service, store, containerd):
    store.load(ONE, "one:latest")
    containerd.load(TWO, APP)
    before = store.snapshot()
    containerd.ctr("content", "delete", oci.digest(TWO.layers[0]))
    complaint = service.provide("zoned", TWO.id)["error"]
    assert "from containerd to zoned: ctr: " in complaint and "not found" in complaint
    store.wait_until(lambda: store.snapshot() == before)

    (store.state / "images/blobs/sha256" / oci.digest(ONE.layers[0])[7:]).unlink()
    assert "read blob" in service.provide("containerd", ONE.id)["error"]
    service.start(path=store.builtin)
    assert "run containerd's ctr: No such file" in service.provide("containerd", ONE.id)["error"]
    assert list(containerd.images()) == [TWO.id]


def test_removal(service, store, containerd):
    for name in ("one:latest", "one:again"):
        store.load(ONE, name)
    service.provide("containerd", ONE.id)
    store.ask("use " + ONE.id)
    assert "in use by zone web" in refusal(service.remove, ONE.id).text
    assert len(store.names()) == 2 and ONE.id in containerd.images()
    store.ask("use")
    for reference in ("one", "one", ONE.id):
        service.remove(reference)
    assert store.files() == [] and containerd.images() == {} and service.tags() == {}


def test_usage_is_always_known(service, store, containerd):
    def usage():
        [filesystem] = service.cri.call("ImageFsInfo")["image_filesystems"]
        assert Path(filesystem["fs_id"]["mountpoint"]).is_dir() and "inodes_used" in filesystem
        return int(filesystem["used_bytes"]["value"])

    store.load(ONE)
    stored = sum((store.state / "images" / name).stat().st_size for name in store.files())
    assert usage() == stored
    store.stop()
    with closing(sqlite3.connect(store.state / "images/images.db")) as db:
        db.executescript("DROP TABLE repo_digests; DROP INDEX blobs_by_id; ALTER TABLE blobs DROP size;"
                         "ALTER TABLE images DROP unpacked_size; ALTER TABLE names DROP named_at;"
                         "PRAGMA user_version = 1")
    store.start()
    assert usage() == stored, "after an upgrade from format 1"

    store.stop()
    containerd.stop()
    assert usage() == stored
    shutil.rmtree(store.state)
    service.start()
    assert usage() == 0
