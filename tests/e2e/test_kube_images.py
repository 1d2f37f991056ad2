"""Images as kubelet sees them: one store, for zones and runc. tests/images has the details, without Xen."""

import base64
import json
import re

import pytest

from support import oci
from support.cluster import container, container_status, pod, resource
from support.node import wait_for
from support.registry import PASSWORD, USER, Registry
from tools.cluster.common import NODE_NAME
from tools.cluster.cri import CriFailure
from tools.cluster.root_zone import HOME

RUNTIMES = {"zone": "hedge", "runc": None}
CTR = "ctr --namespace k8s.io"
# Not to be evicted when the disk is called full.
KEPT = {"priorityClassName": "system-node-critical", "imagePullSecrets": [{"name": "login"}]}


def image_saying(word):
    return oci.Image(oci.busybox_layer(), oci.tar(oci.file("word", word.encode())), run_config={
        "Cmd": ["/bin/sh", "-c", "echo $(cat /word) $(id -u); exec sleep infinity"], "User": "1234",
        "Env": ["PATH=/bin"]})


def listed(cluster):
    with cluster.cri() as cri:
        return {image["id"] for image in cri.call("ListImages")["images"]}


def removes(cluster, images):
    with cluster.cri() as cri:
        try:
            for image in images:
                cri.call("RemoveImage", {"image": {"image": image}})
            return True
        except CriFailure as failure:
            assert "in use" in failure.text
            return False


@pytest.fixture(scope="session")
def leftover_images(cluster):
    """Removed at the very end, since they stay in use for up to a minute after their pods have gone."""
    images = set()
    yield images
    wait_for(lambda: removes(cluster, images), "kubelet to remove the images' containers")


@pytest.fixture(scope="module")
def registry(cluster, node, tmp_path_factory, leftover_images):
    """Trusted by zoned and containerd."""
    before = listed(cluster)
    with Registry(tmp_path_factory.mktemp("registry"), node.registry_port) as running:
        ours, theirs = (f"/etc/{name}/certs.d/{running.host}" for name in ("hedge", "containerd"))
        node.sh(f"""mkdir -p {ours} {theirs}; cat >{ours}/ca.crt
            printf '[host."https://{running.host}"]\\nca = "{ours}/ca.crt"\\n' >{theirs}/hosts.toml""",
                input=running.certificate.read_bytes())
        yield running
    node.sh(f"rm -r {ours} {theirs}")
    leftover_images.update(listed(cluster) - before)


@pytest.fixture(scope="module")
def kube(cluster, node, registry):
    """A pod of each kind, with an image that kubelet pulls for it and one that zonectl has imported."""
    node.zonectl("image", "import", "-", input=oci.archive(image_saying("imported"), "imported:1"))
    logins = {f"{registry.host}/{repository}": {"username": USER, "password": password}
              for repository, password in (("app", PASSWORD), ("locked", "hunter2"))}
    with cluster.namespace() as made:
        made.apply(
            resource("v1", "Secret", "login", type="kubernetes.io/dockerconfigjson",
                     stringData={".dockerconfigjson": json.dumps({"auths": logins})}),
            *(pod(name, container("pulled", None, registry.push(image_saying(name), "app", name)),
                  container("imported", None, "imported:1", imagePullPolicy="Never"), runtime=runtime, **KEPT)
              for name, runtime in RUNTIMES.items()))
        for name in RUNTIMES:
            made.wait_ready(name)
        yield made


def said(kube, name, container):
    return wait_for(lambda: kube.logs(name, "--container", container), f"{container} to speak")


def add_container(kube, name, container, image, policy):
    added = {"name": container, "image": image, "imagePullPolicy": policy}
    kube.kubectl("patch", "pod", name, "--subresource=ephemeralcontainers",
                 "--patch", json.dumps({"spec": {"ephemeralContainers": [added]}}))


def test_a_pulled_and_an_imported_image_run_under_both(kube, registry):
    for name in RUNTIMES:
        assert said(kube, name, "pulled") == f"{name} 1234\n"
        assert said(kube, name, "imported") == "imported 1234\n"
        status = container_status(kube.get(name), "pulled")
        assert status["image"] == f"{registry.host}/app:{name}"
        assert status["imageID"] == f"{registry.host}/app@{oci.digest(image_saying(name).manifest)}"


def test_an_image_that_was_pulled_for_one_kind_runs_under_the_other(kube, registry):
    others = dict(zip(RUNTIMES, reversed(RUNTIMES)))
    for name, other in others.items():
        add_container(kube, name, "other", f"{registry.host}/app:{other}", "Never")
    for name, other in others.items():
        kube.wait(name, lambda seen: "running" in container_status(seen, "other").get("state", ()))
        assert said(kube, name, "other") == f"{other} 1234\n"


def test_a_failed_pull_shows_its_cause(kube, registry):
    images = {"missing": f"{registry.host}/app:missing", "locked": registry.push(image_saying(""), "locked")}
    causes = {("zone", "missing"): "not found", ("zone", "locked"): "wrong user name, password",
              ("runc", "locked"): "401 Unauthorized"}
    for name, fault in causes:
        add_container(kube, name, fault, images[fault], "Always")
    for (name, fault), cause in causes.items():
        event = kube.wait_event(name, f'Failed to pull image "{images[fault]}"')
        assert cause in event and "hunter2" not in event
        assert event in kube.describe(name)


def test_no_login_is_in_a_log_or_a_database(node, kube):
    """After the pulls above, good and bad. The pods' namespace shows that the right places are searched."""
    places = "journalctl --output=cat; cat $(find /var/lib/hedge -name '*.db*' -o -name '*.log')"
    logins = [base64.b64encode(f"{USER}:{password}".encode()) for password in (PASSWORD, "hunter2")]
    written = node.sh(places).stdout
    assert kube.name.encode() in written
    secrets = (PASSWORD.encode(), b"hunter2", b'"imagePullSecrets":', *logins)
    assert not [word for word in secrets if word in written]


def test_garbage_collection_empties_both_stores_of_what_no_pod_uses(cluster, node, kube):
    unused = [image_saying(word) for word in ("ours", "theirs", "both")]
    for number, image in enumerate(unused):
        archive = oci.archive(image, f"docker.io/library/unused:{number}")
        if number != 1:
            node.zonectl("image", "import", "-", input=archive)
        if number != 0:
            node.sh(f"{CTR} images import --no-unpack -", input=archive)
    garbage = {image.id for image in unused}
    wait_for(lambda: garbage <= listed(cluster), "the images to be listed")

    try:
        # kubelet's own round comes only every five minutes, but it collects at once when a disk is full.
        with cluster.kubelet_configured(evictionHard={"imagefs.available": "99.9%"}, imageMinimumGCAge="1ms"):
            wait_for(lambda: not garbage & listed(cluster), "kubelet to remove the images")
    finally:
        node.sh(f"{CTR} images import {HOME}/pause.tar")
        cluster.wait(f"node/{NODE_NAME}", lambda seen: not seen["spec"].get("taints"), "to take pods again")

    for names in (node.zonectl("image", "ls").stdout, node.sh(f"{CTR} images list --quiet").stdout):
        assert b"unused" not in names and b"imported" in names
    assert {image_saying(word).id for word in (*RUNTIMES, "imported")} <= listed(cluster)
    assert {b"busybox", b"kernel"} <= set(re.findall(rb"\w+", node.zonectl("image", "ls").stdout))
