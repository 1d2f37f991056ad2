"""The Makefile's own targets, on what has been built."""

import os
import subprocess
from pathlib import Path

from support.node import BUILD

CHECKOUT = Path(__file__).resolve().parents[2]


def make(*arguments):
    subprocess.run(["make", "-C", CHECKOUT, "-o", "all", f"BUILD={BUILD}", *arguments], check=True,
                   umask=0o077, env={**os.environ, "MAKEFLAGS": ""})
