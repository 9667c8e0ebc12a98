"""One execution of a scenario notebook that makes many runs. `scenario/batch.py` is the other end."""

import hmac
import itertools
import pickle
import secrets
import shutil
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..atomic_files import link, make_read_only, write_text
from ..kernels import NotebookOutcome
from ..scenario.spec import RunSpec
from ..store.reading import NOTEBOOK
from .rate_limits import TICK, Clock

Stop = Callable[[], bool]
# Executes the notebook, given the address for `solve_tasks`, and `started` and `should_stop`.
Execute = Callable[[tuple[int, bytes], Callable[[], None], Stop], NotebookOutcome]

ANSWER_SECONDS = 1.5  # a kernel that takes longer to give up a run is blocked by one of its runs

_NO_SOLVE_TASKS = "the notebook ended and never called solve_tasks; call it, or set `isolation.process: run`"


@dataclass
class _Run:
    ended: threading.Event = field(default_factory=threading.Event)
    result: Any = None  # None, "abandoned", or an error's type, message and traceback
    alone: bool = True


class SharedKernel:
    """It starts at once, and takes runs from any number of threads until it is closed.

    Args:
        home: its folder, where `execute` saves the executed notebook.
        notebook: the file that its runs link to. Until the kernel has ended, it has the cells alone.

    Attributes:
        retired: it is to get no further run, since it has ended or holds a run that hangs.
        setup_clock: the cells before `solve_tasks` have a deadline of their own.
    """

    def __init__(
        self, execute: Execute, timeout: float | None, cancelled: threading.Event, home: Path, notebook: Path
    ) -> None:
        self._cancelled, self._home, self._notebook = cancelled, home, notebook
        self.retired, self.users, self.ready_at = False, 0, 0.0
        self.setup_clock = Clock(timeout, 0)
        self._folders: set[Path] = set()
        self._runs: dict[int, _Run] = {}
        self._numbers, self._lock = itertools.count(), threading.Lock()
        self._ready, self._ended = threading.Event(), threading.Event()
        self._line: socket.socket | None = None
        self._killed = False
        self._ending = NotebookOutcome("stopped")
        self._error: BaseException | None = None
        self._token = secrets.token_bytes(16)
        listener = socket.create_server(("127.0.0.1", 0))
        address = listener.getsockname()[1], self._token
        threading.Thread(target=self._execute, args=(execute, address), daemon=True).start()
        threading.Thread(target=self._listen, args=(listener,), daemon=True).start()

    def _execute(self, execute: Execute, address: tuple[int, bytes]) -> None:
        try:
            self._ending = execute(
                address, self.setup_clock.go, lambda: self._killed or self.setup_clock.expired
            )
        except BaseException as error:  # as from a full disk; a run's thread raises it
            self._error = error
        self.retired = True
        self._ended.set()

    def _listen(self, listener: socket.socket) -> None:
        with listener:
            listener.settimeout(TICK)
            while not (self._line or self._ended.is_set()):
                with suppress(OSError):
                    self._line = self._accept(listener)
        if not self._line:
            return
        self.setup_clock.pause()
        self.ready_at = time.monotonic()
        self._ready.set()
        with self._line.makefile("rb") as results, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                number, result = pickle.load(results)
                if run := self._runs.get(number):
                    run.result = result
                    run.ended.set()
        self.retired = True

    def _accept(self, listener: socket.socket) -> socket.socket | None:
        line = listener.accept()[0]
        line.settimeout(10)
        if not hmac.compare_digest(line.recv(len(self._token)), self._token):
            line.close()
            return None
        line.settimeout(None)
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return line

    def solve(self, spec: RunSpec, clock: Clock) -> NotebookOutcome | None:
        """How the run ended; None if the kernel died or was blocked, and another run may be to blame."""
        while not self._ready.wait(TICK / 5):
            if self._ended.is_set():
                return self._own_ending()
            if self._cancelled.is_set():
                return NotebookOutcome("stopped")
        run, number = _Run(), next(self._numbers)
        with self._lock:
            run.alone = not (self._runs or self.retired)
            for other in self._runs.values():
                other.alone = False
            self._runs[number] = run
        try:
            self._send(number, spec.own_fields())
            clock.go()
            return self._wait(number, run, clock)
        finally:
            with self._lock:
                del self._runs[number]

    def _wait(self, number: int, run: _Run, clock: Clock) -> NotebookOutcome | None:
        while not run.ended.wait(TICK):
            if self._ended.is_set():
                return self._own_ending() if run.alone else None
            if clock.expired or self._cancelled.is_set():
                self.retired = True
                self._send(number, None)
                if not run.ended.wait(ANSWER_SECONDS):
                    self._kill()
                    return NotebookOutcome("stopped") if run.alone else None
        if run.result == "abandoned":
            return NotebookOutcome("stopped")
        return NotebookOutcome("error", *run.result) if run.result else NotebookOutcome("finished")

    def _send(self, number: int, own: dict[str, Any] | None) -> None:
        assert self._line
        message = pickle.dumps((number, own))
        with self._lock, suppress(OSError):  # a dead kernel shows as its notebook's end
            self._line.sendall(message)

    def _own_ending(self) -> NotebookOutcome:
        if self._error:
            raise self._error
        if self._ending.kind == "finished":
            return replace(self._ending, kind="error", error_type="AdgtkError", message=_NO_SOLVE_TASKS)
        return self._ending

    def link_notebook(self, folder: Path) -> None:
        link(self._notebook, folder / NOTEBOOK)
        self._folders.add(folder)

    def _kill(self) -> None:
        self._killed = self.retired = True
        self._ended.wait()

    def close(self) -> None:
        """Let the notebook go on from `solve_tasks` to its end, unless it holds a run that hangs."""
        if self._line and not self.retired:
            self.setup_clock.go()
            with suppress(OSError):
                self._line.shutdown(socket.SHUT_WR)
            while not (self._ended.wait(TICK) or self._cancelled.is_set()):
                pass
        self._kill()
        if self._line:
            self._line.close()
        with suppress(OSError):  # the runs are recorded, and a full disk must not undo that
            write_text(self._notebook, (self._home / NOTEBOOK).read_text(encoding="utf-8"))
            make_read_only(self._notebook)
            for folder in self._folders:
                link(self._notebook, folder / NOTEBOOK)
        self._notebook.unlink(missing_ok=True)
        shutil.rmtree(self._home, ignore_errors=True)
