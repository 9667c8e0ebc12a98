"""Giving each notebook a fresh kernel: forked from one of a few servers where that is safe, else cold."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Self

from ..errors import AdgtkError
from ..redaction import redact
from .kernel_processes import ColdKernel, ForkServer, Kernel
from .kernelspecs import CAN_FORK, KernelChoice, choose_kernel
from .notebook_job import KernelDied, NotebookJob, NotebookOutcome
from .preloading import library_imports

MAX_SERVERS = 8

# The first two tie a kernel to the caller's Jupyter server; the third stops ipykernel from
# capturing what subprocesses write.
_NOT_INHERITED = ("JPY_PARENT_PID", "JPY_INTERRUPT_EVENT", "PYTEST_CURRENT_TEST")


class Kernels:
    """Executes notebooks, from any number of threads. Close it to end its fork servers.

    >>> with Kernels() as kernels:
    ...     kernels.execute(NotebookJob(text, output, workspace, root)).kind
    'finished'
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._servers: dict[object, ForkServer] = {}
        self._choose_kernel = functools.lru_cache(16)(choose_kernel)
        self._closed = False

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
    ) -> NotebookOutcome:
        """Execute a notebook and save it. When this returns, nothing that it started is left.

        `started` is called just before the first cell, and `should_stop` twenty times a second.
        An OSError from saving is raised.
        """

        def stopping() -> bool:
            return self._closed or should_stop()

        try:
            choice = self._choose_kernel(job.source, job.kernel)
        except AdgtkError as error:
            return NotebookOutcome("no_kernel", type(error).__name__, str(error))
        warm = CAN_FORK and job.kernel != "cold" and not choice.spec
        ending = self._attempt(job, choice, warm, started, stopping)
        if warm and ending.kind == "no_kernel":
            # No cell has run. If the fault is not the server's, a cold start shows what it is.
            note = "; ".join(filter(None, [choice.note, "no kernel could be forked"]))
            ending = self._attempt(job, replace(choice, note=note), False, started, stopping)
        texts = ("error_type", "message", "traceback", "scraps")
        return replace(ending, **{name: redact(getattr(ending, name), job.secrets) for name in texts})

    def _attempt(
        self,
        job: NotebookJob,
        choice: KernelChoice,
        warm: bool,
        started: Callable[[], None],
        should_stop: Callable[[], bool],
    ) -> NotebookOutcome:
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        environment |= job.environment
        kernel: Kernel
        try:
            if warm:
                kernel = self._server(environment, (*library_imports(job.source), *job.preload)).take_kernel()
            else:
                kernel = ColdKernel(choice, environment | dict(job.run_environment), job.workspace)
        except (OSError, ValueError, KernelDied) as error:
            return NotebookOutcome("no_kernel", type(error).__name__, f"the kernel did not start: {error}")
        with contextlib.closing(kernel):
            from .papermill_client import execute_notebook  # a slow import, while the kernel starts

            ending = execute_notebook(job, choice, kernel, started, should_stop)
        facts = {
            "start": kernel.start,
            "name": choice.name,
            "requested": choice.requested,
            "note": choice.note,
        }
        return replace(ending, kernel={key: value for key, value in facts.items() if value})

    def _server(self, environment: dict[str, str], modules: tuple[str, ...]) -> ForkServer:
        """Libraries read variables at import, so each environment has its own server."""
        key = (frozenset(environment.items()), modules)
        with self._lock:
            if key in self._servers and not self._servers[key].alive():
                self._servers.pop(key).close()
            if key not in self._servers:
                if self._closed or len(self._servers) >= MAX_SERVERS:
                    raise KernelDied("no fork server is free")
                self._servers[key] = ForkServer(environment, modules)
            return self._servers[key]
