"""A kernel's line to its runner. The other end, `running/hosting/kernel_line.py`, describes the messages."""

import json
import os
import pickle
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..spec import SPEC_VARIABLE, RunSpec

_lines: dict[int, "RunnerLine"] = {}  # by process, since one that is forked needs its own


class RunnerLine:
    def __init__(self) -> None:
        port, _, token = os.environ[SPEC_VARIABLE].partition(":")
        self._socket = socket.create_connection(("127.0.0.1", int(port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(token.encode())
        self._incoming, self._sending = self._socket.makefile("rb"), threading.Lock()
        self.spec: RunSpec = pickle.load(self._incoming)

    def send(self, run_id: str | None, event: str, data: Any = None) -> None:
        message = json.dumps([run_id, event, data], allow_nan=False).encode() + b"\n"
        with self._sending:
            self._socket.sendall(message)

    def work(self) -> Iterator[tuple[str, dict[str, Any] | None]]:
        """Each run's id and the fields of its spec, or None to give it up, until the runner has no more."""
        self.send(None, "ready")
        with suppress(EOFError):
            while True:
                yield pickle.load(self._incoming)


def runner_line() -> RunnerLine:
    if os.getpid() not in _lines:
        _lines[os.getpid()] = RunnerLine()
    return _lines[os.getpid()]
