"""Making the runs that a kernel is given: its only one, or many at once. See `running/shared_kernel.py`."""

import pickle
import random
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..components.importing import is_installed
from ..formatting import count, shorten
from ..redaction import redact
from . import event_loop
from .context import RunContext, run_context

_LONGEST_MESSAGE, _LONGEST_TRACEBACK = 2_000, 20_000


def for_each_run(body: Callable[[], Any]) -> None:
    """Call `body` in the context of each run. In a shared kernel, each has a thread and its own errors."""
    context = run_context()
    if not context.spec.batch:
        body()
        return
    port, token = context.spec.batch
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(token)
        made = _Batch(context, body, connection).serve()
    print(f"{count(made, 'run')} in this kernel; each has its own folder and manifest")


class _Batch:
    def __init__(self, shared: RunContext, body: Callable[[], Any], connection: socket.socket) -> None:
        self._shared, self._body, self._connection = shared, body, connection
        self._sending = threading.Lock()
        self._running: dict[int, RunContext] = {}

    def serve(self) -> int:
        """Until the runner has no more. Returns how many runs were started."""
        started = 0
        with self._connection.makefile("rb") as from_runner, suppress(EOFError):
            while True:
                number, own_fields = pickle.load(from_runner)
                if own_fields is None:
                    self._abandon(number)
                    continue
                context = RunContext(replace(self._shared.spec, **own_fields), self._shared.built)
                if not self._running:  # runs at once share the generators, and must not reset them
                    _seed(context.spec.seed)
                self._running[number] = context
                threading.Thread(target=self._run, args=(number, context), daemon=True).start()
                started += 1
        return started

    def _run(self, number: int, context: RunContext) -> None:
        failure = None
        try:
            with context.activated():
                self._body()
        except BaseException as error:
            kind = type(error).__name__
            message = redact(f"the run raised {kind}: {error}{_own_line(error)}", context.secrets)
            trace = redact(traceback.format_exc(), context.secrets)
            failure = (
                kind,
                shorten(message, _LONGEST_MESSAGE),
                shorten(trace, _LONGEST_TRACEBACK, middle=True),
            )
        del self._running[number]
        if not context.over:
            context.over = True
            self._report(number, failure)

    def _abandon(self, number: int) -> None:
        """A thread cannot be killed, so it is cut off from its record. The reply shows that we are alive."""
        if context := self._running.get(number):
            context.over = True
            event_loop.when_free(lambda: self._report(number, "abandoned"))

    def _report(self, number: int, result: Any) -> None:
        with self._sending, suppress(OSError):
            self._connection.sendall(pickle.dumps((number, result)))


def _own_line(error: BaseException) -> str:
    """The last line of the user's code that the error came through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        is_ours = Path(frame.filename).is_relative_to(Path(__file__).parents[1])
        if frame.line and not (is_ours or is_installed(frame.filename)):
            return f" (in {frame.name}, line {frame.lineno}: {frame.line})"
    return ""


def _seed(seed: int) -> None:
    random.seed(seed)
    for module, function in (("numpy.random", "seed"), ("torch", "manual_seed")):
        if seeder := getattr(sys.modules.get(module), function, None):
            seeder(seed)
