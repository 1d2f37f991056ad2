"""Programs that outlive the command that started them."""

import contextlib
import os
import select
import signal
import subprocess
from pathlib import Path
from typing import Optional

from tools.cluster.common import PROGRAMS


def _identity(pid: int) -> Optional[str]:
    """What no other process has, now or after a reboot. None if it has ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    started = fields[18]
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return None if state == "Z" else f"{pid} {started} {boot}"


class Background:
    """Runs in `directory`, which also gets its log and a record of its process."""

    def __init__(self, directory: Path, name: str) -> None:
        self.directory = directory
        self.name = name
        self.log = directory / f"{name}.log"
        self.record = directory / f"{name}.process"

    def start(self, options: dict[str, object]) -> None:
        command = [str(PROGRAMS / self.name), *(f"--{key}={value}" for key, value in options.items())]
        with open(self.log, "wb") as log:
            # Without our environment, in which a proxy or an ETCD_ variable could lead it astray.
            env: dict[str, str] = {}
            self.process = subprocess.Popen(command, cwd=self.directory, env=env, stdin=subprocess.DEVNULL,
                                            stdout=log, stderr=log, start_new_session=True, umask=0o077)
        self.record.write_text(_identity(self.process.pid) or "")

    def pid(self) -> Optional[int]:
        """None unless it runs."""
        recorded = self.record.read_text() if self.record.exists() else ""
        pid = int(recorded.split()[0]) if recorded else None
        return pid if pid and _identity(pid) == recorded else None

    def kill(self) -> None:
        pid = self.pid()
        if pid is None:
            return
        with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb") as process:
            # Asking again shows that the number was still its own when we opened it.
            if self.pid() == pid:
                signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                select.select([process], [], [])

    def last_words(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])
