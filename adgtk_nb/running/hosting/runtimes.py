"""Starting, watching and stopping managed runtimes."""

import http.client
import itertools
import os
import random
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from ...errors import AdgtkError
from ...kernels import process_guard
from ...redaction import redact_bytes
from ..jobs import RuntimeLaunch

_CANCELLED = "the execution was cancelled"
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class RuntimeDown(AdgtkError):
    """It did not start, it died, or the wait for it was cancelled. The message says which."""


def _free_port() -> int:
    """One below those that the system hands out, which any socket could be given while the server loads."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_768)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class ManagedRuntime:
    """One runtime's process."""

    def __init__(self, launch: RuntimeLaunch, root: Path, log: Path, secrets: Mapping[str, str]) -> None:
        port = _free_port()

        def filled(text: str) -> str:
            for name, value in {"port": port, "python": sys.executable, "project": root}.items():
                text = text.replace(f"{{{name}}}", str(value))
            return text

        self.runtime, self.users = launch.runtime, 0
        self.base_url = filled(str(self.runtime.base_url))
        self._health = urljoin(self.base_url.rstrip("/") + "/", filled(self.runtime.health or "models"))
        if "{port}" not in str(self.runtime.base_url) and self._answers():
            raise RuntimeDown(
                f"runtime {self.runtime.id!r} cannot start, since {urlsplit(self.base_url).netloc} is taken; "
                "use {port} in its descriptor, or `lifecycle: external`"
            )
        self._tail: deque[str] = deque(maxlen=15)
        self._ready, self._deadline = False, time.monotonic() + self.runtime.start_timeout_seconds
        log.parent.mkdir(parents=True, exist_ok=True)
        env = {"PYTHONUNBUFFERED": "1", **os.environ, **launch.variables}
        self._process = process_guard.start(
            list(map(filled, self.runtime.command)), env=env, cwd=root, stdout=subprocess.PIPE
        )
        self._logging = threading.Thread(target=self._keep_log, args=(log, secrets), daemon=True)
        self._logging.start()

    def _keep_log(self, log: Path, secrets: Mapping[str, str]) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                line = redact_bytes(line, secrets)
                self._tail.append(line.decode(errors="replace").rstrip()[-500:])
                with suppress(OSError), log.open("ab") as file:  # a full disk must not block the pipe
                    file.write(line)

    def _answers(self) -> bool:
        key = os.environ.get(self.runtime.api_key_env or "")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        try:
            with _direct.open(urllib.request.Request(self._health, headers=headers), timeout=2):
                return True
        except (OSError, http.client.HTTPException):
            return False

    def fault(self, wait: float = 0) -> str | None:
        """If it has ended, or does within `wait` seconds, a message with the end of its log."""
        self._logging.join(wait)
        if self._process.poll() is None and self._logging.is_alive():
            return None
        self._process.stop()
        what = "died" if self._ready else "failed to start"
        return self._with_log(f"{what} (exit status {self._process.poll()})")

    def _with_log(self, what: str) -> str:
        self._logging.join(1)
        log = "ends:" if self._tail else "is empty"
        return "\n".join([f"runtime {self.runtime.id!r} {what}; its log {log}", *self._tail])

    def wait_until_ready(self, cancelled: threading.Event) -> None:
        while not self._ready:
            if cancelled.is_set():
                raise RuntimeDown(_CANCELLED)
            if time.monotonic() > self._deadline:
                self._process.stop()
                path, seconds = urlsplit(self._health).path, self.runtime.start_timeout_seconds
                raise RuntimeDown(self._with_log(f"did not answer at {path} in {seconds:g} s"))
            fault = self.fault(0.1)
            if fault:
                raise RuntimeDown(fault)
            if self._answers():
                self._ready = True

    def stop(self) -> None:
        self._process.stop()
        self._logging.join(2)


class Runtimes:
    """The managed runtimes on one machine: one for each environment, and only a few alive at once."""

    def __init__(self, root: Path, logs: Path, cancelled: threading.Event) -> None:
        self._root, self._logs, self._cancelled = root, logs, cancelled
        self._changed = threading.Condition()
        self._alive: dict[str, ManagedRuntime] = {}  # the longest unused first
        self._failed_starts: dict[str, dict[ManagedRuntime, str]] = {}
        self._numbers = itertools.count(1)

    @contextmanager
    def use(
        self, launch: RuntimeLaunch, secrets: Mapping[str, str], retries: int
    ) -> Iterator[ManagedRuntime]:
        """A runtime that is ready."""
        with self._changed:
            failures = self._failed_starts.setdefault(launch.key, {})
            if len(failures) > retries:  # no run waits for what has failed at every try
                raise RuntimeDown(list(failures.values())[-1])
            while not (managed := self._claim(launch, secrets)):
                if self._cancelled.is_set():
                    raise RuntimeDown(_CANCELLED)
                self._changed.wait(0.1)
        try:
            try:
                managed.wait_until_ready(self._cancelled)
            except RuntimeDown as error:
                raise RuntimeDown(failures.setdefault(managed, str(error))) from None
            yield managed
        finally:
            with self._changed:
                managed.users -= 1
                self._changed.notify_all()

    def _claim(self, launch: RuntimeLaunch, secrets: Mapping[str, str]) -> ManagedRuntime | None:
        self._alive = {key: managed for key, managed in self._alive.items() if not managed.fault()}
        if launch.key not in self._alive:
            if len(self._alive) >= launch.most_alive:
                idle = [key for key, other in self._alive.items() if not other.users]
                if not idle:
                    return None
                self._alive.pop(idle[0]).stop()
            name = re.sub(r"[^\w.-]", "_", launch.runtime.id)[:100]
            log = self._logs / f"{name}-{next(self._numbers)}.log"
            self._alive[launch.key] = ManagedRuntime(launch, self._root, log, secrets)
        managed = self._alive[launch.key] = self._alive.pop(launch.key)
        managed.users += 1
        return managed

    def close(self) -> None:
        with self._changed:
            while self._alive:
                self._alive.popitem()[1].stop()
