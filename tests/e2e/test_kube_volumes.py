"""The node's and the cluster's storage, as kubelet hands it to a pod in a zone."""

import pytest

from support.cluster import container, pod, resource
from support.node import wait_for
from tools.cluster.common import NODE_NAME

HOME = "/var/lib/kube-volumes-test"
ON_THE_NODE = {"required": {"nodeSelectorTerms": [{"matchFields": [
    {"key": "metadata.name", "operator": "In", "values": [NODE_NAME]}]}]}}


def claimed(name, path, mode):
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": "", "volumeMode": mode}
    return (resource("v1", "PersistentVolume", name, spec={
                **common, "capacity": {"storage": "1Mi"}, "local": {"path": path},
                "nodeAffinity": ON_THE_NODE}),
            resource("v1", "PersistentVolumeClaim", name, spec={
                **common, "volumeName": name, "resources": {"requests": {"storage": "1Mi"}}}))


def mount(name, path, **fields):
    return {"name": name, "mountPath": path, **fields}


def host_path(name, path):
    return {"name": name, "hostPath": {"path": path}}


STORING = pod(
    "storing",
    container("main", volumeDevices=[{"name": "raw", "devicePath": "/dev/raw"}],
              volumeMounts=[mount("files", "/files"), mount("file", "/etc/setting", readOnly=True),
                            mount("tree", "/tree", mountPropagation="HostToContainer"),
                            mount("tree", "/sealed", readOnly=True, recursiveReadOnly="Enabled"),
                            mount("image", "/image")]),
    container("user", securityContext={"runAsUser": 1001, "runAsGroup": 1002},
              volumeMounts=[mount("files", "/part", subPath="s")]),
    securityContext={"fsGroup": 123},
    volumes=[*({"name": name, "persistentVolumeClaim": {"claimName": name}} for name in ("files", "raw")),
             host_path("file", f"{HOME}/setting"), host_path("tree", f"{HOME}/tree"),
             {"name": "image", "image": {"reference": "busybox", "pullPolicy": "IfNotPresent"}}])

# Its subPath is a part of /etc, though its volume is harmless by name.
PRYING = pod("prying", container("main", volumeMounts=[mount("disguise", "/v", subPath="systemd")]),
             restartPolicy="Never", volumes=[host_path("disguise", f"{HOME}/disguise")])

GREEDY = pod("greedy",
             container("root", "dd if=/dev/zero of=/large bs=1M count=12; exec sleep infinity",
                       resources={"limits": {"ephemeral-storage": "8Mi"}}))

HOARDING = pod("hoarding",
               container("main", "dd if=/dev/zero of=/v/large bs=1M count=20 conv=fsync; exec sleep infinity",
                         volumeMounts=[mount("v", "/v")]),
               volumes=[{"name": "v", "emptyDir": {"sizeLimit": "16Mi"}}])


@pytest.fixture(scope="module")
def storage(cluster):
    device = cluster.node.sh(f"""
        mkdir {HOME}; cd {HOME}; mkdir -p files tree/early tree/late; echo blue >setting; ln -s /etc disguise
        mount -t tmpfs early tree/early; truncate -s 1M raw.img; losetup --find --show raw.img
        """).stdout.decode().strip()
    yield device
    cluster.kubectl("delete", "persistentvolumes", "files", "raw", "--wait=false", "--ignore-not-found")
    cluster.node.sh(f"cd {HOME}; umount tree/early; umount tree/late || true; losetup -d {device};"
                    f"rm -r {HOME}")


@pytest.fixture(scope="module")
def home(storage, module_kube):
    module_kube.apply(*claimed("files", f"{HOME}/files", "Filesystem"), *claimed("raw", storage, "Block"),
                      STORING, PRYING, GREEDY, HOARDING)
    module_kube.wait_ready("storing")
    return module_kube


def test_a_pod_gets_claims_host_paths_and_images(node, home):
    def sh(script, name="main"):
        return home.sh("storing", script, name).splitlines()

    inode, = sh("echo mine >/part/f; stat -c %d:%i /part/f", "user")
    assert sh("""
        stat -c '%d:%i %u:%g' /files/s/f; cat /etc/setting; /image/bin/busybox echo from the image
        echo raw | dd of=/dev/raw conv=fsync
        for d in /tree/early /sealed/early /image; do touch $d/new 2>/dev/null && echo $d; done; true
        """) == [f"{inode} 1001:123", "blue", "from the image", "/tree/early"]
    assert node.sh(f"cd {HOME}; cat files/s/f; head -n 1 raw.img; mount -t tmpfs late tree/late;"
                   "touch tree/late/young").stdout == b"mine\nraw\n"
    assert sh("until test -e /tree/late/young; do sleep 0.2; done; ls /sealed/late") == []


def test_a_path_that_gives_away_the_node_is_refused_in_the_events(home):
    assert "it leads to /etc/systemd, a part of /etc" in home.wait_event("prying", "give away the node")


def test_disks_count_towards_limits(home):
    assert "ephemeral local storage usage exceeds" in home.wait_event("greedy", "8Mi").lower()
    assert 'Usage of EmptyDir volume "v" exceeds' in home.wait_event("hoarding", "16Mi")


def test_kubelet_can_unmount_a_pods_volumes_once_it_has_gone(node, home, storage):
    home.kubectl("delete", "pods", "--all")
    left = f"pgrep -a zone-share; grep kubernetes.io~local-volume /proc/mounts; losetup -j {storage}; true"
    wait_for(lambda: not node.sh(f"set +e; {left}").stdout, "the volumes to be let go of")
