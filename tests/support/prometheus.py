"""Debian's Prometheus, on loopback. It is only unpacked, since its service would listen everywhere."""

import contextlib
import http.client
import json
import select
import socketserver
import subprocess
import tempfile
import threading
import urllib.parse
from pathlib import Path

from support import oci
from support.node import BUILD, DEADLINE, free_port, wait_for

MONITORING = BUILD / "stage/usr/share/hedge/monitoring"
ENDPOINT = "127.0.0.1:9779"


@oci.alone_in_cache("test-prometheus")
def programs():
    home = oci.CACHE / "test-prometheus"
    if not home.exists():
        with tempfile.TemporaryDirectory(dir=oci.CACHE) as work:
            oci.run("sh", "-ec", "apt-get download prometheus; dpkg-deb --extract *.deb .", cwd=work)
            Path(work, "usr/bin").rename(home)
    return home


class Forwarding(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionRefusedError), self.server.node.dial(self.server.target) as tunnel:
            other = {tunnel: self.request, self.request: tunnel}
            while data := (end := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[end].sendall(data)


@contextlib.contextmanager
def reachable(node, target=ENDPOINT):
    """Gives an address on this machine's loopback that leads to one in the root zone."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forwarding) as server:
        server.daemon_threads = True
        server.node, server.target = node, target
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def fetch(address, path, method="GET"):
    """The status and the text, or 0 if nothing answers."""
    with contextlib.closing(http.client.HTTPConnection(address, timeout=DEADLINE)) as connection:
        try:
            connection.request(method, path)
            response = connection.getresponse()
        except ConnectionError:
            return 0, ""
        return response.status, response.read().decode()


@contextlib.contextmanager
def scraping(target):
    """Gives a function from a query to its result."""
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        status, text = fetch(address, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        assert status == 200, text
        return json.loads(text)["data"]["result"]

    with tempfile.TemporaryDirectory() as home:
        Path(home, "prometheus.yml").write_text(json.dumps({
            "global": {"scrape_interval": "4s", "evaluation_interval": "2s"},
            "rule_files": [str(MONITORING / "alerts.yaml")],
            "scrape_configs": [{"job_name": "hedge", "static_configs": [{"targets": [target]}]}]}))
        with subprocess.Popen([programs() / "prometheus", "--config.file=prometheus.yml",
                               "--storage.tsdb.path=data",
                               f"--web.listen-address={address}", "--log.level=warn"], cwd=home) as server:
            try:
                wait_for(lambda: fetch(address, "/-/ready")[0] == 200, "Prometheus to start")
                yield query
            finally:
                server.kill()
