"""Giving each notebook a fresh kernel, from a few fork servers where that is safe."""

import contextlib
import functools
import importlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Self

from ..errors import AdgtkError
from ..redaction import redact
from .choice import CAN_FORK, Choice, check_start, choose, own_modules
from .jobs import TICK, Ending, KernelGone, NotebookJob, Stopped
from .processes import ColdKernel, ForkServer, Kernel

MOST_SERVERS = 8
START_SECONDS = 180

# The first two tie a kernel to the caller's Jupyter server; the third stops ipykernel from
# capturing what subprocesses write.
_NOT_INHERITED = ("JPY_PARENT_PID", "JPY_INTERRUPT_EVENT", "PYTEST_CURRENT_TEST")

Key = tuple[frozenset[tuple[str, str]], tuple[str, ...]]


class Kernels:
    """Executes notebooks, from any number of threads. Close it to end its fork servers.

    >>> with Kernels() as kernels:
    ...     kernels.execute(NotebookJob(text, output, workspace, root)).kind
    'finished'
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._servers: dict[Key, ForkServer] = {}
        self._recent: deque[int] = deque(maxlen=8 * MOST_SERVERS)
        self._choose = functools.lru_cache(16)(choose)
        self._closed = False
        # papermill takes a second to import: meanwhile a server starts, and a stop is heard.
        self._importing = threading.Thread(target=importlib.import_module, args=(f"{__package__}.client",))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the servers. A notebook that is still executing ends as `stopped`."""
        with self._lock:
            self._closed = True
            while self._servers:
                self._servers.popitem()[1].close()

    def execute(
        self,
        job: NotebookJob,
        *,
        started: Callable[[], None] = lambda: None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> Ending:
        """Execute a notebook and save it. When this returns, nothing that it started is left.

        `started` is called just before the first cell, and `should_stop` twenty times a second.
        An OSError from saving is raised.
        """

        def stopping() -> bool:
            return self._closed or should_stop()

        try:
            choice = self._choose(job.source)
            check_start(choice, job.kernel)
        except AdgtkError as error:
            return Ending("no_kernel", type(error).__name__, str(error))
        with self._lock:
            if self._importing.ident is None:
                self._importing.start()
        warm = CAN_FORK and job.kernel != "cold" and not choice.spec
        ending = self._attempt(job, choice, warm, started, stopping)
        if ending.kind == "no_kernel" and ending.kernel.get("start") != "cold" and warm:
            # No cell has run. If the fault is not the server's, a cold start shows what it is.
            choice = replace(choice, note=_joined(choice.note, "no kernel could be forked"))
            ending = self._attempt(job, choice, False, started, stopping)
        texts = ("error_type", "message", "traceback", "scraps")
        return replace(ending, **{name: redact(getattr(ending, name), job.secrets) for name in texts})

    def _attempt(
        self,
        job: NotebookJob,
        choice: Choice,
        warm: bool,
        started: Callable[[], None],
        stop: Callable[[], bool],
    ) -> Ending:
        deadline = time.monotonic() + START_SECONDS

        def wait_until(ready: Callable[[], bool]) -> None:
            while not stop():
                if ready():
                    return
                if time.monotonic() > deadline:
                    raise KernelGone(f"it did not answer in {START_SECONDS} seconds")
                time.sleep(TICK / 5)
            raise Stopped

        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        environment |= job.environment
        with contextlib.ExitStack() as stack:
            try:
                kernel: Kernel | None = (
                    self._fork(job, choice, environment, wait_until, stack) if warm else None
                )
                if warm and not kernel:
                    choice = replace(choice, note=_joined(choice.note, "every fork server was taken"))
                kernel = kernel or ColdKernel(choice, environment | dict(job.run_environment), job.workspace)
                stack.callback(kernel.kill)
                wait_until(lambda: not self._importing.is_alive())
            except Stopped:
                return Ending("stopped", message="stopped before the kernel started")
            except (OSError, ValueError, KernelGone) as error:
                return Ending("no_kernel", type(error).__name__, f"the kernel did not start: {error}")

            from .client import execute

            ending = execute(job, choice, kernel, started, stop, deadline)
        about = {
            "start": kernel.start,
            "name": choice.name,
            "requested": choice.requested,
            "note": choice.note,
        }
        return replace(ending, kernel={key: value for key, value in about.items() if value})

    def _fork(
        self,
        job: NotebookJob,
        choice: Choice,
        environment: dict[str, str],
        wait_until: Callable[[Callable[[], bool]], None],
        stack: contextlib.ExitStack,
    ) -> Kernel | None:
        own = own_modules(job.workspace, job.import_root)
        wanted = tuple(name for name in (*choice.imports, *job.preload) if name.partition(".")[0] not in own)
        for modules in (wanted, ()):  # a library may bring in a module that the project shadows
            if not (server := self._server((frozenset(environment.items()), modules), stack)):
                return None
            wait_until(lambda: server.loaded() is not None or not server.alive())
            if (loaded := server.loaded()) is None:
                raise KernelGone("the fork server ended")
            if not own & loaded:
                return server.take()
        return None

    def _server(self, key: Key, stack: contextlib.ExitStack) -> ForkServer | None:
        with self._lock:
            if self._closed:
                raise Stopped
            self._recent.append(hash(key))
            if key in self._servers and not self._servers[key].alive():
                self._servers.pop(key).close()
            if key not in self._servers:
                if len(self._servers) >= MOST_SERVERS and not self._make_room(key):
                    return None
                self._servers[key] = ForkServer(dict(key[0]), key[1])
            server = self._servers[key]
            server.users += 1
        stack.callback(self._release, server)
        return server

    def _make_room(self, key: Key) -> bool:
        """Close a server only for one in clearly more demand: in shuffled order, LRU would always miss."""
        demand = {
            old: self._recent.count(hash(old)) for old, server in self._servers.items() if not server.users
        }
        least = min(demand, key=demand.__getitem__, default=None)
        if least is None or self._recent.count(hash(key)) < 2 * demand[least] + 3:
            return False
        self._servers.pop(least).close()
        return True

    def _release(self, server: ForkServer) -> None:
        with self._lock:
            server.users -= 1


def _joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))
