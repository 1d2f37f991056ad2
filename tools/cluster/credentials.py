"""The cluster's keys and certificates, and the kubeconfig files that name them."""

import json
from pathlib import Path

from tools.cluster.common import API_SERVICE_ADDRESS, NODE_ADDRESSES, NODE_NAME, run

API_SERVER_NAMES = (f"IP:127.0.0.1,IP:{NODE_ADDRESSES[0]},IP:{API_SERVICE_ADDRESS},DNS:kubernetes,"
                    "DNS:kubernetes.default,DNS:kubernetes.default.svc,"
                    "DNS:kubernetes.default.svc.cluster.local")

AUTHORITY = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]

# Name, authority, subject, and the names that it serves. etcd has an authority of its own, since it lets
# every certificate of that authority do everything.
CERTIFICATES = [
    ("etcd", "etcd-ca", "/CN=etcd", "IP:127.0.0.1"),
    ("etcd-client", "etcd-ca", "/CN=kube-apiserver", ""),
    ("kube-apiserver", "ca", "/CN=kube-apiserver", API_SERVER_NAMES),
    ("kube-controller-manager", "ca", "/CN=system:kube-controller-manager", ""),
    ("kube-scheduler", "ca", "/CN=system:kube-scheduler", ""),
    ("kube-proxy", "ca", "/CN=system:kube-proxy", ""),
    ("kubelet", "ca", f"/O=system:nodes/CN=system:node:{NODE_NAME}",
     ",".join(f"IP:{address}" for address in NODE_ADDRESSES)),
    ("admin", "ca", "/O=system:masters/CN=admin", ""),
]


def certify(directory: Path, name: str, subject: str, extensions: list[str], *options: str) -> None:
    run("openssl", "req", "-config", "/dev/null", "-x509", "-days", "3650", "-subj", subject, "-noenc",
        "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key",
        "-out", f"{name}.crt", *options, *(word for text in extensions for word in ("-addext", text)),
        cwd=directory)


def make_credentials(directory: Path) -> None:
    """Does nothing if they are there."""
    made_last = directory / "service-accounts.key"
    if made_last.exists():
        return
    for name in ("ca", "etcd-ca"):
        certify(directory, name, f"/CN=Hedge cluster {name}", AUTHORITY)
    for name, authority, subject, serves in CERTIFICATES:
        extensions = ["extendedKeyUsage=clientAuth"]
        if serves:
            extensions = ["extendedKeyUsage=clientAuth,serverAuth", f"subjectAltName={serves}"]
        certify(directory, name, subject, extensions, "-CA", f"{authority}.crt", "-CAkey", f"{authority}.key")
    run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", made_last)


def kubeconfig(user: str, server: str) -> str:
    """For a file beside that user's key and certificate."""
    return json.dumps({
        "apiVersion": "v1", "kind": "Config", "current-context": "hedge",
        "clusters": [{"name": "hedge",
                      "cluster": {"server": f"https://{server}", "certificate-authority": "ca.crt"}}],
        "users": [{"name": user, "user": {"client-certificate": f"{user}.crt", "client-key": f"{user}.key"}}],
        "contexts": [{"name": "hedge", "context": {"cluster": "hedge", "user": user}}],
    }, indent=2)
