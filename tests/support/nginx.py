"""An image of Debian's nginx, on top of busybox."""
import io
import tarfile
import tempfile
from pathlib import Path

from support import oci
from tools.cluster.credentials import certify

PACKAGES = ("nginx", "libc6", "libcrypt1", "libpcre2-8-0", "libssl3", "zlib1g")
UNUSED = ("./usr/share", "./usr/lib/x86_64-linux-gnu/gconv")
GRPC_PORT = 9000

# The last server plays gRPC's health service: its body is the message "status: SERVING".
CONFIGURATION = b"""
daemon off;
user nobody nobody;
pid /tmp/nginx.pid;
error_log /dev/stderr;
events {}
http {
    access_log /dev/stdout;
    server {
        listen [::]:80 ipv6only=off;
        return 200 "%s $hostname\\n";
    }
    server {
        listen 443 ssl http2;
        ssl_protocols TLSv1.3;
        ssl_certificate own.crt;
        ssl_certificate_key own.key;
        location / { return 200; }
        location /busy { return 503; }
    }
    server {
        listen %d http2;
        access_log off;
        default_type application/grpc;
        add_trailer grpc-status 0;
        return 200 "\0\0\0\0\2\x08\1";
    }
}
"""


def packages_layer():
    # The list has each package's version and checksum.
    listed = oci.run("apt-get", "download", "--print-uris", *PACKAGES, cwd="/")
    target = oci.CACHE / "test-nginx" / (oci.digest(listed + repr(UNUSED).encode())[7:23] + ".tar")
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as work:
            oci.run("apt-get", "download", *PACKAGES, cwd=work)
            with tarfile.open(f"{work}/layer.tar", "w") as layer:
                for package in sorted(Path(work).glob("*.deb")):
                    files = tarfile.open(fileobj=io.BytesIO(oci.run("dpkg-deb", "--fsys-tarfile", package)))
                    for member in files:
                        if not member.name.startswith(UNUSED):
                            layer.addfile(member, files.extractfile(member) if member.isfile() else None)
            Path(work, "layer.tar").rename(target)
    return target.read_bytes()


def image(version):
    """Port 80 answers with the version and the host's name, and 443 has TLS."""
    with tempfile.TemporaryDirectory() as work:
        certify(Path(work), "own", "/CN=own", [])
        secrets = [oci.file(f"etc/nginx/{path.name}", path.read_bytes()) for path in Path(work).iterdir()]
    own = oci.tar(oci.file("etc/nginx/nginx.conf", CONFIGURATION % (version.encode(), GRPC_PORT)),
                  oci.directory("var/lib/nginx"), oci.directory("var/log/nginx"), *secrets)
    return oci.Image(oci.busybox_layer(), packages_layer(), own, methods=("plain",),
                     run_config={"Cmd": ["nginx"], "Env": ["PATH=/usr/sbin:/bin"], "StopSignal": "SIGQUIT"})
