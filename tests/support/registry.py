"""Debian's docker-registry on loopback, with TLS and a password."""
import base64
import hashlib
import http.client
import json
import os
import ssl
import subprocess
import time
import urllib.parse
from pathlib import Path

from support import oci
from support.node import free_port

USER, PASSWORD = "tester", "s3cret:with colon"


def make_certificate(directory):
    """Returns the paths of a self-signed certificate for loopback and of its key."""
    certificate, key = Path(directory) / "ca.crt", Path(directory) / "key.pem"
    oci.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
            "-days", "30", "-subj", "/CN=Hedge test registry", "-keyout", key, "-out", certificate,
            "-addext", "subjectAltName=IP:127.0.0.1,DNS:registry.test", stderr=subprocess.DEVNULL)
    return certificate, key


def basic(user, password):
    return base64.b64encode(f"{user}:{password}".encode()).decode()


def docker_config(directory, host, **entry):
    """Writes Docker's config.json, and returns the environment variable that points to it."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    (Path(directory) / "config.json").write_text(json.dumps({"auths": {host: entry}}))
    return {"DOCKER_CONFIG": str(directory)}


class Registry:
    """A context manager that keeps its files in `directory`."""

    def __init__(self, directory, port=None):
        self.directory = Path(directory)
        self.port = port or free_port()
        self.host = f"127.0.0.1:{self.port}"
        self.certificate, key = make_certificate(directory)
        (self.directory / "htpasswd").write_bytes(
            oci.run("htpasswd", "-inB", USER, input=PASSWORD.encode()))
        (self.directory / "registry.yml").write_text(json.dumps({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.directory / "data")}},
            "http": {"addr": self.host, "tls": {"certificate": str(self.certificate), "key": str(key)}},
            "auth": {"htpasswd": {"realm": "test", "path": str(self.directory / "htpasswd")}},
        }))

    def __enter__(self):
        with open(self.directory / "log", "wb") as log:
            self.process = subprocess.Popen(["docker-registry", "serve", self.directory / "registry.yml"],
                                            stdout=log, stderr=log)
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.request("GET", "/v2/")
                return self
            except ConnectionError:
                time.sleep(0.05)
        self.__exit__()
        raise RuntimeError("the registry did not start: " + (self.directory / "log").read_text())

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def login(self, password=PASSWORD):
        directory = self.directory / ("docker-" + oci.digest(password.encode())[7:15])
        return docker_config(directory, self.host, auth=basic(USER, password))

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPSConnection(self.host, blocksize=1 << 20,
                                                 context=ssl.create_default_context(cafile=self.certificate))
        connection.request(method, path, body,
                           {"Authorization": "Basic " + basic(USER, PASSWORD), **(headers or {})})
        response = connection.getresponse()
        text = response.read()
        connection.close()
        assert response.status < 300, text
        return response

    def push_blob(self, repository, blob):
        """Takes bytes or a file, and returns the digest and the size."""
        if isinstance(blob, bytes):
            digest, size = oci.digest(blob), len(blob)
        else:
            digest = "sha256:" + hashlib.file_digest(blob, "sha256").hexdigest()
            size = os.fstat(blob.fileno()).st_size
            blob.seek(0)
        started = self.request("POST", f"/v2/{repository}/blobs/uploads/")
        place = urllib.parse.urlsplit(started.getheader("Location"))
        self.request("PUT", f"{place.path}?{place.query}&digest={digest}", blob, {"Content-Length": size})
        return digest, size

    def push_manifest(self, repository, tag, media_type, manifest):
        self.request("PUT", f"/v2/{repository}/manifests/{tag}", manifest, {"Content-Type": media_type})
        return f"{self.host}/{repository}:{tag}"

    def push(self, image, repository, tag="latest"):
        """Takes an oci.Image or oci.Index, and returns the reference."""
        for child in image.children:
            self.push(child, repository, oci.digest(child.manifest))
        for blob in image.blobs.values():
            self.push_blob(repository, blob)
        return self.push_manifest(repository, tag, image.media_type, image.manifest)

    def push_large(self, repository, mebibytes):
        """Pushes busybox under a plain layer of that much noise, in files of 1 MiB below /large."""
        path, noise = self.directory / "large.tar", os.urandom(1 << 20)
        with open(path, "wb") as layer:
            for number in range(mebibytes):
                layer.write(oci.file(f"large/{number}", noise)[0].tobuf() + noise[number:] + noise[:number])
            layer.write(bytes(1024))
        with open(path, "rb") as layer:
            layers = [self.push_blob(repository, oci.busybox_layer()), self.push_blob(repository, layer)]
        path.unlink()
        config = oci.Image(rootfs={"type": "layers", "diff_ids": [digest for digest, _ in layers]}).config
        self.push_blob(repository, config)
        return self.push_manifest(repository, "latest", oci.OCI + "manifest.v1+json", json.dumps({
            "schemaVersion": 2, "config": oci.descriptor(oci.OCI + "config.v1+json", config),
            "layers": [{"mediaType": oci.OCI + "layer.v1.tar", "digest": digest, "size": size}
                       for digest, size in layers]}).encode())

    def blob_path(self, digest):
        return self.directory / "data/docker/registry/v2/blobs/sha256" / digest[7:9] / digest[7:] / "data"
