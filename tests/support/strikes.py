"""Failures at exact steps of zoned's work: see tests/e2e/die-at.c."""

import contextlib

from support.node import BUILD

OVERRIDE = "/run/systemd/system/zoned.service.d"
SETTINGS = "'[Service]' Environment=LD_PRELOAD=/run/die-at.so ProtectKernelTunables=no"
POWER = "b /proc/sysrq-trigger"
WARDENS = "1 /sys/fs/cgroup/hedge/cgroup.kill"


def unit(name):
    return f"1 /sys/fs/cgroup/system.slice/{name}.service/cgroup.kill"


def install(node):
    node.sh(f"mkdir -p /run/die-at {OVERRIDE}; cat >/run/die-at.so; "
            f"printf '%s\\n' {SETTINGS} >{OVERRIDE}/die-at.conf; "
            "systemctl daemon-reload; systemctl restart zoned",
            input=(BUILD / "tests/die-at.so").read_bytes())


@contextlib.contextmanager
def installed(node):
    install(node)
    try:
        yield
    finally:
        node.sh(f"rm -rf /run/die-at {OVERRIDE}; systemctl daemon-reload; systemctl restart zoned")


def arm(node, function, occurrence, instead=""):
    node.sh(f"cd /run/die-at; printf %s '{instead}' >instead; truncate --size {occurrence} {function}")


def has_struck(node, function):
    """Disarms it, if not."""
    return node.sh(f"rm /run/die-at/{function}", check=False).returncode != 0
