"""A client that counts its writes to a Redis, over one connection that it never makes again."""

import socket
import threading
import time
from typing import Optional

from support.node import Node, wait_for

SERVER = ("redis-server", "--protected-mode", "no", "--enable-debug-command", "yes", "--save", "")


class Writer:
    def __init__(self, node: Node, address: str) -> None:
        def connect() -> Optional[socket.socket]:
            try:
                return node.dial(f"{address}:6379")
            except ConnectionRefusedError:
                return None

        connection = wait_for(connect, "Redis to listen")
        assert connection
        self.stream = connection.makefile("rwb")
        connection.close()
        self.acknowledged = 0
        self.problem: Optional[Exception] = None
        self.lock = threading.Lock()
        self.is_done = threading.Event()
        self.thread = threading.Thread(target=self._write, daemon=True)
        self.thread.start()

    def ask(self, command: str) -> str:
        with self.lock:
            self.stream.write(f"{command}\r\n".encode())
            self.stream.flush()
            return self.stream.readline().decode().strip()

    def _write(self) -> None:
        try:
            while not self.is_done.is_set():
                answer = self.ask("INCR count")
                assert answer == f":{self.acknowledged + 1}", f"{answer!r} after {self.acknowledged} writes"
                self.acknowledged += 1
                time.sleep(0.05)
        except (OSError, AssertionError) as problem:
            self.problem = problem

    def assert_goes_on(self) -> None:
        before = self.acknowledged
        wait_for(lambda: self.problem or self.acknowledged > before + 2, "more writes")
        assert not self.problem, self.problem

    def close(self) -> None:
        self.is_done.set()
        self.thread.join()
        self.stream.close()
