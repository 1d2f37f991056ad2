"""The images of test_kube_software.py, and of the storage benchmark."""
from support import debian, oci

POSTGRES_USER = 999


def servers():
    """nginx, Redis and SQLite, which share most of their libraries."""
    return debian.image(
        debian.layer(("nginx", "inotify-tools", "redis-server", "sqlite3"),
                     ("usr/sbin/nginx", "usr/bin/inotifywait", "usr/bin/redis-server", "usr/bin/redis-cli",
                      "usr/bin/sqlite3")),
        oci.directory("var/lib/nginx"), oci.directory("var/log/nginx"))


def postgres():
    home = "usr/lib/postgresql/15"
    return debian.image(
        debian.layer(("postgresql-15",),
                     (*(f"{home}/bin/{name}" for name in ("postgres", "initdb", "psql", "pg_isready")),
                      *(f"{home}/lib/{name}.so" for name in ("plpgsql", "dict_snowball")),
                      "usr/share/postgresql/15", "usr/share/zoneinfo/UTC"), without=("*/man",)),
        oci.file("etc/passwd", f"postgres:x:{POSTGRES_USER}:{POSTGRES_USER}::/tmp:/bin/sh\n".encode()),
        oci.directory("var/run/postgresql", uid=POSTGRES_USER), path=f"/{home}/bin:/bin")


def compiler():
    """git, make and gcc."""
    gcc, libraries = "usr/lib/gcc/x86_64-linux-gnu/12", "usr/lib/x86_64-linux-gnu"
    return debian.image(debian.layer(
        ("gcc", "libc6-dev", "make", "git"),
        (*(f"usr/bin/{name}" for name in ("gcc", "as", "ld", "make", "git")),
         *(f"{gcc}/{name}" for name in ("cc1", "collect2", "liblto_plugin.so", "crt*.o", "libgcc*",
                                        "include/std*.h")),
         *(f"{libraries}/{name}" for name in ("*crt?.o", "libc.so", "libc_nonshared.a")),
         "lib/*/libgcc_s.so.1", "usr/include/*.h", "usr/include/x86_64-linux-gnu", "usr/lib/git-core/git",
         "usr/lib/git-core/git-daemon", "usr/share/git-core/templates")))


def docker():
    return debian.image(
        debian.layer(("docker.io",),
                     ("usr/sbin/dockerd", "usr/bin/docker", "usr/*bin/docker-proxy", "usr/bin/containerd",
                      "usr/bin/containerd-shim-runc-v2", "usr/*bin/runc", "usr/sbin/iptables-nft",
                      "usr/lib/x86_64-linux-gnu/xtables")),
        oci.symlink("usr/sbin/iptables", "iptables-nft"))


def fio_archive(name):
    """fio, GNU tar, and as /source.tar the C library's headers."""
    source = debian.layer(("libc6-dev",), ("usr/include/*.h", "usr/include/x86_64-linux-gnu"))
    return oci.archive(debian.image(debian.layer(("fio", "tar"), ("usr/bin/fio", "bin/tar")),
                                    oci.file("source.tar", source)), name)


def gvisor_layer():
    return debian.layer(("runsc",), ("usr/bin/runsc",))
