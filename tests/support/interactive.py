"""zonectl or kubectl on pipes or a terminal. A client is whatever has `spawn`."""

import contextlib
import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time

from support.node import DEADLINE


def read_until(stream, wanted):
    """Returns the output up to and with `wanted`, and takes no more than that."""
    seen = b""
    deadline = time.monotonic() + DEADLINE
    while not seen.endswith(wanted):
        assert select.select([stream], [], [], max(0, deadline - time.monotonic()))[0], seen
        byte = os.read(stream.fileno(), 1)
        assert byte, seen
        seen += byte
    return seen


@contextlib.contextmanager
def running(client, *args, **options):
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    with client.spawn(*args, **{**pipes, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


def resize(terminal, rows, columns):
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


@contextlib.contextmanager
def on_terminal(client, *args):
    """Yields the process and the keyboard side of its terminal, which must be left as it was found."""
    keyboard_fd, device_fd = pty.openpty()
    with open(keyboard_fd, "r+b", 0) as keyboard, open(device_fd, "r+b", 0) as device:
        resize(keyboard, 31, 101)
        before = termios.tcgetattr(device)
        with running(client, *args, stdin=device, stdout=device, stderr=device, start_new_session=True,
                     preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) as process:
            yield process, keyboard
        assert termios.tcgetattr(device) == before
