"""etcd, the API server, the controller manager and the scheduler, on this machine's loopback."""

import http.client
import json
import os
import ssl
from pathlib import Path

from tools.cluster.background import Background
from tools.cluster.common import NODE_ADDRESSES, SERVICE_RANGES, Failure, free_ports, wait_for
from tools.cluster.credentials import kubeconfig

# Nothing watches over the node: it is the only one, and its pods have nowhere else to go.
CONTROLLERS = ("cronjob,daemonset,deployment,endpointslice,garbagecollector,job,namespace,replicaset,"
               "root-ca-cert-publisher,serviceaccount,statefulset,clusterrole-aggregation,"
               "persistentvolume-binder,pv-protection,pvc-protection")


class ControlPlane:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.port_file = directory / "port"
        self.programs = [Background(directory, name)
                         for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")]
        self.etcd, self.api_server, *self.controllers = self.programs

    @property
    def port(self) -> int:
        return int(self.port_file.read_text())

    def begin(self, tunnel: Path) -> None:
        """Starts etcd and the API server, unless both run. `tunnel` is the socket into the root zone."""
        if self.etcd.pid() and self.api_server.pid():
            return
        self.stop()
        port, etcd_port, peer_port = free_ports(3)
        self.port_file.write_text(f"{port}\n")
        for user in ("admin", "kube-controller-manager", "kube-scheduler"):
            (self.directory / f"{user}.kubeconfig").write_text(kubeconfig(user, f"127.0.0.1:{port}"))
        self._start_etcd(f"https://127.0.0.1:{etcd_port}", f"https://127.0.0.1:{peer_port}")
        self._start_api_server(f"https://127.0.0.1:{etcd_port}", tunnel)

    def finish(self) -> None:
        """Waits for the API server, and starts those of its clients that do not run."""
        wait_for(self._is_ready, f"the API server, whose log is {self.api_server.log}")
        own_options: list[dict[str, object]] = [
            {"controllers": CONTROLLERS, "use-service-account-credentials": "true", "root-ca-file": "ca.crt"},
            {}]
        for program, options in zip(self.controllers, own_options):
            if not program.pid():
                program.start({"kubeconfig": f"{program.name}.kubeconfig", "leader-elect": "false",
                               "secure-port": 0, **options})

    def stop(self) -> None:
        # etcd has written all that it has acknowledged, and the others keep nothing.
        for program in reversed(self.programs):
            program.kill()

    def _start_etcd(self, url: str, peer_url: str) -> None:
        tls = {"cert-file": "etcd.crt", "key-file": "etcd.key", "trusted-ca-file": "etcd-ca.crt",
               "client-cert-auth": "true"}
        self.etcd.start({
            "data-dir": "etcd", "listen-client-urls": url, "advertise-client-urls": url,
            "listen-peer-urls": peer_url, "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}", "enable-grpc-gateway": "false", "logger": "zap",
            **tls, **{f"peer-{key}": value for key, value in tls.items()}})

    def _start_api_server(self, etcd_url: str, tunnel: Path) -> None:
        # A relative path, since a socket's address is short.
        transport = {"uds": {"udsName": os.path.relpath(tunnel.resolve(), self.directory.resolve())}}
        (self.directory / "egress.json").write_text(json.dumps({
            "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster",
                                  "connection": {"proxyProtocol": "HTTPConnect", "transport": transport}}]}))
        self.api_server.start({
            "bind-address": "127.0.0.1", "secure-port": self.port,
            "tls-cert-file": "kube-apiserver.crt", "tls-private-key-file": "kube-apiserver.key",
            "client-ca-file": "ca.crt", "anonymous-auth": "false", "authorization-mode": "Node,RBAC",
            "enable-admission-plugins": "NodeRestriction",
            "disable-admission-plugins": "TaintNodesByCondition",
            "feature-gates": "ImageVolume=true",
            "allow-privileged": "true", "enable-priority-and-fairness": "false", "profiling": "false",
            "etcd-servers": etcd_url, "etcd-cafile": "etcd-ca.crt",
            "etcd-certfile": "etcd-client.crt", "etcd-keyfile": "etcd-client.key",
            "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
            "service-account-key-file": "service-accounts.key",
            "service-account-signing-key-file": "service-accounts.key",
            "service-cluster-ip-range": SERVICE_RANGES,
            "advertise-address": NODE_ADDRESSES[0], "endpoint-reconciler-type": "none",
            "egress-selector-config-file": "egress.json", "kubelet-preferred-address-types": "InternalIP",
            "kubelet-certificate-authority": "ca.crt",
            "kubelet-client-certificate": "kube-apiserver.crt", "kubelet-client-key": "kube-apiserver.key"})

    def _is_ready(self) -> bool:
        for program in (self.etcd, self.api_server):
            if not program.pid():
                raise Failure(f"{program.name} has ended; the end of {program.log}:\n{program.last_words()}")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.directory / "ca.crt")
        context.load_cert_chain(self.directory / "admin.crt", self.directory / "admin.key")
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=10)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()
