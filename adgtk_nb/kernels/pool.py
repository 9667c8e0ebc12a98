"""Giving each notebook a fresh kernel: forked from one of a few servers where that is safe, else cold."""

import contextlib
import functools
import json
import os
import re
import threading
from dataclasses import replace
from typing import Self

from ..redaction import redact
from .kernel_processes import ColdKernel, ForkServer, Kernel
from .kernelspecs import CAN_FORK, KernelChoice, choose_kernel
from .notebook_job import NotebookJob, NotebookOutcome

MAX_SERVERS = 8

# The first two tie a kernel to the caller's Jupyter server; the third stops ipykernel from
# capturing what subprocesses write.
_NOT_INHERITED = ("JPY_PARENT_PID", "JPY_INTERRUPT_EVENT", "PYTEST_CURRENT_TEST")
# Importing these opens no device and leaves no thread that a forked child would wait for.
_LIBRARIES = {
    *("anthropic", "matplotlib", "numpy", "openai", "pandas", "PIL", "pyarrow", "pydantic"),
    *("requests", "scipy", "seaborn", "sklearn", "statsmodels", "torch", "yaml"),
}
_IMPORT = re.compile(
    r"(?:^|;)[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|[\w., \t]+)", re.MULTILINE
)
_SETS_VARIABLES = re.compile(
    r"environ\[[^\n]*\]\s*=(?!=)|environ\.(?:setdefault|update|pop)|%(?:set_)?env|dotenv"
)


class Kernels:
    """Executes notebooks, from any number of threads. Close it to end its fork servers.

    >>> with Kernels() as kernels:
    ...     kernels.execute(NotebookJob(text, output, workspace, root)).kind
    'finished'
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._servers: dict[object, ForkServer] = {}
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

    def execute(self, job: NotebookJob) -> NotebookOutcome:
        """Execute a notebook and save it, which may raise OSError. Nothing that it started is left."""
        choice = choose_kernel(job.source, job.kernel)
        if CAN_FORK and job.kernel != "cold" and not choice.spec:
            ending = self._attempt(job, choice, "warm")
            if ending.kind != "no_kernel":
                return ending
            # No cell has run. If the fault is not the server's, a cold start shows what it is.
            choice = replace(choice, note="; ".join(filter(None, [choice.note, "no kernel could be forked"])))
        return self._attempt(job, choice, "cold")

    def _attempt(self, job: NotebookJob, choice: KernelChoice, start: str) -> NotebookOutcome:
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        environment |= job.environment
        kernel: Kernel
        try:
            if start == "warm":
                kernel = self._server(
                    environment, (*_library_imports(job.source), *job.preload)
                ).take_kernel()
            else:
                kernel = ColdKernel(choice, environment | dict(job.run_environment), job.workspace)
        except (OSError, ValueError) as error:
            return NotebookOutcome("no_kernel", type(error).__name__, f"the kernel did not start: {error}")
        with contextlib.closing(kernel):
            from .papermill_client import Client  # a slow import, while the kernel starts

            ending = Client(job, choice, kernel, lambda: self._closed or job.should_stop()).execute_and_save()
        facts = {"start": start, "name": choice.name, "requested": choice.requested, "note": choice.note}
        texts = ("error_type", "message", "traceback", "scraps")
        redacted = {name: redact(getattr(ending, name), job.secrets) for name in texts}
        return replace(ending, kernel={key: value for key, value in facts.items() if value}, **redacted)

    def _server(self, environment: dict[str, str], modules: tuple[str, ...]) -> ForkServer:
        """Libraries read variables at import, so each environment has its own server."""
        key = (frozenset(environment.items()), modules)
        with self._lock:
            if key in self._servers and not self._servers[key].alive():
                self._servers.pop(key).close()
            if key not in self._servers:
                if self._closed or len(self._servers) >= MAX_SERVERS:
                    raise OSError("no fork server is free")
                self._servers[key] = ForkServer(environment, modules)
            return self._servers[key]


@functools.lru_cache(16)
def _library_imports(source: str) -> tuple[str, ...]:
    """The known libraries' modules that the notebook seems to import. A wrong guess only costs time."""
    cells = json.loads(source.removeprefix("\ufeff")).get("cells", [])
    code = "\n".join("".join(cell.get("source", "")) for cell in cells if cell.get("cell_type") == "code")
    # What is imported after the notebook sets a variable must see that variable.
    code = _SETS_VARIABLES.split(code, maxsplit=1)[0]
    found: set[str] = set()
    for package, names in _IMPORT.findall(code):
        for words in filter(None, map(str.split, names.strip("()").split(","))):
            found |= {package, f"{package}.{words[0]}"} if package else {words[0]}
    return tuple(sorted(name for name in found if name.partition(".")[0] in _LIBRARIES))
