"""One executed notebook, and the line to it. `scenario/process/runner_line.py` is the other end.

A kernel connects with its token and gets its `RunSpec`. It then sends its runs' events, a line of JSON
each. A shared kernel also says when it is ready, is sent each run's own fields, and reports each end.
"""

import hmac
import json
import pickle
import secrets
import socket
import threading
import time
from collections import ChainMap
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...gateway.limits import Clock
from ...kernels import Kernels, NotebookJob, NotebookOutcome
from ...scenario import workspace
from ...scenario.spec import SPEC_VARIABLE, RunSpec
from .active_run import ActiveRun
from .read_log import ReadLog

TICK = 0.05
ANSWER_SECONDS = 1.5  # a shared kernel that takes longer to give up a run is blocked by one of its runs

_NO_SOLVE_TASKS = "the notebook ended and never called solve_tasks; call it, or set `isolation.process: run`"


class KernelLine:
    """The notebook starts with its first run. If it is shared, any number of threads may give it more.

    Attributes:
        folder: where its notebook and runs are stored; None for regrades.
        reads: what the user's code has read in it.
        left_behind: by path, the project's files that the code has looked for in its own folder in vain.
        retired: it is to get no further run, since it has ended or holds a run that hangs.
        setup_clock: the cells before `solve_tasks` have a deadline of their own.
    """

    def __init__(
        self,
        kernels: Kernels,
        notebook: NotebookJob,
        spec: RunSpec,
        reads: ReadLog,
        clock: Clock,
        cancelled: threading.Event,
    ) -> None:
        self._kernels, self._notebook, self._spec, self._cancelled = kernels, notebook, spec, cancelled
        self.folder = notebook.output.parent if notebook.output else None
        self.reads, self.setup_clock = reads, clock
        self._secrets, self.left_behind = dict(notebook.secrets), dict[str, str | None]()
        self._has_changed_data = False
        self.retired, self.users, self.ready_at = False, 0, 0.0
        self._runs: dict[str, ActiveRun] = {}
        self._overlapped: set[str] = set()  # the runs that have not had the kernel to themselves
        self._lock, self._ready, self._ended = threading.Lock(), threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None
        self._line: socket.socket | None = None
        self._killed = False
        self._ending = NotebookOutcome("stopped")
        self._error: BaseException | None = None

    @property
    def takes_runs(self) -> bool:
        return not (self.retired or self._has_changed_data)

    def solve(self, run: ActiveRun, own: dict[str, Any]) -> NotebookOutcome | None:
        """How the run ended; None if the kernel died or was blocked, and another run may be to blame."""
        id = run.manifest.run_id
        with self._lock:
            self._runs[id] = run
            run.secrets |= self._secrets
            if not self._thread:
                self._thread = threading.Thread(target=self._run_notebook, daemon=True)
                self._thread.start()
        try:
            while not self._ready.wait(TICK):
                if self._cancelled.is_set():
                    return NotebookOutcome("stopped")
            if not self.ready_at:
                return self._own_ending()
            with self._lock:
                if len(self._runs) > 1 or self.retired:
                    self._overlapped.update(self._runs)
            self._send(id, own)
            run.clock.go()
            return self._wait(id, run)
        finally:
            with self._lock:
                del self._runs[id]
                self._overlapped.discard(id)

    def _wait(self, id: str, run: ActiveRun) -> NotebookOutcome | None:
        while not (self._ended.is_set() or run.woken.wait(TICK)):
            run.save_if_due()
            if run.clock.expired or self._cancelled.is_set():
                self.retired = True
                if self._spec.overlaps and self._send(id, None) and run.woken.wait(ANSWER_SECONDS):
                    break
                self._kill()
        return run.ending or (None if id in self._overlapped else self._own_ending())

    def _own_ending(self) -> NotebookOutcome:
        if self._error:
            raise self._error
        if self._spec.shared and self._ending.kind == "finished":
            return replace(self._ending, kind="error", error_type="AdgtkError", message=_NO_SOLVE_TASKS)
        return self._ending

    def _send(self, id: str, own: dict[str, Any] | None) -> bool:
        """A run for a shared kernel to make, or with None to give up. False if the kernel is not shared."""
        if self._line:
            message = pickle.dumps((id, own))
            with self._lock, suppress(OSError):  # a dead kernel shows as its notebook's end
                self._line.sendall(message)
        return self._line is not None

    def _run_notebook(self) -> None:
        spec, token = self._spec, secrets.token_hex(16)
        readers: list[threading.Thread] = []
        with socket.create_server(("127.0.0.1", 0)) as listener:
            threading.Thread(target=self._accept, args=(listener, token, readers), daemon=True).start()
            address = f"{listener.getsockname()[1]}:{token}"
            notebook = replace(
                self._notebook,
                run_environment={**self._notebook.run_environment, SPEC_VARIABLE: address},
                secrets=ChainMap(self._secrets),  # which may grow while it is read
                started=self.setup_clock.go if spec.shared else self._now_ready,
                should_stop=lambda: self._killed or self.setup_clock.expired,
            )
            try:
                workspace.fill(spec.workspace, spec.task, spec.project_root, spec.inputs)
                self._ending = self._kernels.execute(notebook)
                if spec.shared and spec.overlaps:  # its runs share one working directory, and so its files
                    workspace.store_changes(replace(spec, folder=self.folder))
            except BaseException as error:  # as from a full disk; a run's thread raises it
                self._error = error
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
        for reader in readers:
            reader.join(ANSWER_SECONDS)
        with self._lock:
            self.retired = True
            self._ended.set()
            self._ready.set()
            for run in self._runs.values():
                run.woken.set()

    def _now_ready(self) -> None:
        self.ready_at = time.monotonic()
        self._ready.set()

    def _accept(self, listener: socket.socket, token: str, readers: list[threading.Thread]) -> None:
        """The processes that a notebook starts connect too."""
        with suppress(OSError):
            while True:
                line, _ = listener.accept()
                readers.append(threading.Thread(target=self._read, args=(line, token), daemon=True))
                readers[-1].start()

    def _read(self, line: socket.socket, token: str) -> None:
        with line, line.makefile("rb") as messages, suppress(OSError, ValueError):
            if not hmac.compare_digest(messages.read(len(token)), token.encode()):
                return
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            line.sendall(pickle.dumps(self._spec))
            for message in messages:
                id, event, data = json.loads(message)
                run = self._runs.get(id)
                if event == "ready":
                    self._line = line
                    self.setup_clock.pause()
                    self._now_ready()
                elif event == "read":
                    self.reads.add(*data)
                    if self.folder:  # at once, since the execution may be killed
                        self.reads.save(self.folder)
                elif event == "secrets":
                    for known in (self._secrets, *(other.secrets for other in list(self._runs.values()))):
                        known |= data
                elif event == "left_behind":
                    self.left_behind |= data
                elif run and event == "ended":
                    run.ending = NotebookOutcome(*data)
                    run.woken.set()
                elif run:
                    self._has_changed_data |= event == "changed_data"
                    run.add(event, data)

    def _kill(self) -> None:
        self._killed = self.retired = True
        if self._thread:
            self._ended.wait()

    def let_end(self) -> None:
        """Let a shared notebook go on from `solve_tasks` to its end, unless it holds a run that hangs."""
        if self._line and not self.retired:
            self.setup_clock.go()
            with suppress(OSError):
                self._line.shutdown(socket.SHUT_WR)
        else:
            self._killed = True

    def wait_for_end(self) -> None:
        while self._thread and not (self._ended.wait(TICK) or self._cancelled.is_set()):
            pass
        self._kill()
