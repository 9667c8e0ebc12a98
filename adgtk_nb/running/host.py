"""Making runs on this machine. All that happens goes into the run's journal, its ending last."""

import itertools
import os
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from ..atomic_files import write_text
from ..blueprint.schema.task import Task
from ..kernels import Kernels, NotebookJob, NotebookOutcome
from ..redaction import DEFAULT_KEY, redact, secret_values
from ..scenario import workspace
from ..scenario.http_client import NO_KEY, backoff
from ..scenario.results import measured
from ..scenario.spec import SPEC_VARIABLE, RunSpec, write_spec
from ..store.journal import Journal, RunEnd, failure, read_journal
from ..store.manifest import now, replies_in
from ..store.reading import NOTEBOOK
from ..store.writing import WORKSPACE, redact_own_files
from .environment import software
from .jobs import Job
from .outcomes import CANCELLED, classify_outcome
from .rate_limits import Admission, Clock, Limits, PermitServer
from .runtimes import ManagedRuntime, RuntimeDown, Runtimes
from .shared_kernel import SharedKernel, Stop
from .shared_kernel_pool import SharedKernels

_FOR_OPENAI = ("OPENAI_CUSTOM_HEADERS", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID")
_OUT_OF_BUDGET = failure("cancelled", "Cancelled", "the budget was spent before its next request")


class Host:
    """Kernels, managed runtimes and limits for one execution. Any number of threads may use it."""

    batch_size = 1  # a shared kernel takes its runs one by one, as workers come free

    def __init__(
        self,
        root: Path,
        logs: Path,
        scratch: Path,
        most_runtimes: int,
        limits: Limits,
        cancelled: threading.Event,
    ) -> None:
        self._root, self._logs, self._scratch = root, logs, scratch.resolve()
        self._limits, self._cancelled, self._software = limits, cancelled, software()
        self._numbers = itertools.count(1)
        self._kernels, self._shared = Kernels(), SharedKernels()
        self._runtimes = Runtimes(root, logs, most_runtimes, cancelled)
        self._permits = PermitServer()

    def close(self) -> None:
        with ExitStack() as stack:
            for part in (self._runtimes, self._permits, self._kernels, self._shared):
                stack.callback(part.close)

    def execute(self, runs: list[tuple[Job, Path]]) -> None:
        for job, folder in runs:
            journal = Journal(folder, secret_values(job.spec.secrets))
            ending = CANCELLED if self._cancelled.is_set() else self._with_retries(job, journal, folder)
            redact_own_files(folder, journal.secrets)
            journal.add("ending", ending)

    def _with_retries(self, job: Job, journal: Journal, folder: Path) -> RunEnd:
        retries = 0
        while True:
            ending, worth_retrying = self._attempt(job, journal, folder)
            if ending is None:  # in a kernel of its own, it shows whether this run is to blame
                job = replace(job, batch=f"alone-{next(self._numbers)}", ends_batch=True)
            elif not worth_retrying or retries == job.spec.retries or self._cancelled.wait(backoff(retries)):
                return ending
            else:
                retries += 1
            if self._cancelled.is_set():
                return CANCELLED
            job = job.on(replies={**job.spec.replies, **replies_in(read_journal(folder).observation)})
            journal.add("attempt")

    def _attempt(self, job: Job, journal: Journal, folder: Path) -> tuple[RunEnd | None, bool]:
        """How it ended, or None if its shared kernel failed, and whether another attempt could help."""
        with ExitStack() as stack:
            managed = None
            if job.launch:
                try:
                    runtime = self._runtimes.use(job.launch, journal.secrets, job.spec.retries)
                    managed = stack.enter_context(runtime)
                except RuntimeDown as error:
                    if self._cancelled.is_set():
                        return CANCELLED, False
                    return failure("infrastructure_error", "RuntimeDown", str(error)), True
            home = self._scratch / str(next(self._numbers))
            stack.callback(shutil.rmtree, home, ignore_errors=True)
            admission = Admission(Clock(job.timeout, job.spec.retries), self._limits, job.runtime)
            permits = stack.enter_context(self._permits.admit(admission))
            job = self._placed(job, managed, folder=folder, workspace=home / WORKSPACE, permits=permits)

            started, began, clock = now(), time.monotonic(), admission.clock
            if job.batch:
                ended, expired, ready = self._in_shared_kernel(job, clock, folder)
                began = max(began, ready)  # the kernel's start is no part of one run's duration
            else:
                output = None if job.spec.stored else folder / NOTEBOOK
                ended = self._execute_notebook(
                    job, output, clock.go, lambda: clock.expired or self._cancelled.is_set()
                )
                expired = clock.expired
            if ended is None:
                return None, False
            kernel = {"start": "shared"} if job.batch else ended.kernel
            facts: RunEnd = {
                "outcome": "completed",
                "timestamp_start": started,
                "timestamp_end": now(),
                "duration_seconds": round(time.monotonic() - began, 3),
                "active_seconds": round(clock.elapsed, 3),
                "scraps": measured(ended.scraps),
                "environment": self._software | {"kernel": kernel},
            }
            if job.keep_workspace:
                _keep_workspace(job.spec, folder, journal)
            if admission.refused:  # whatever the scenario made of that, it did not have its chance
                return facts | _OUT_OF_BUDGET, False
            deadline = job.timeout if expired else None
            ending, worth_retrying = classify_outcome(ended, deadline, journal, folder, self._root)
            if managed and (fault := _runtime_fault(managed, ending, folder)):
                ending, worth_retrying = failure("infrastructure_error", "RuntimeDown", fault), True
            return facts | ending, worth_retrying

    def _placed(self, job: Job, managed: ManagedRuntime | None, **own: object) -> Job:
        """The job with this machine's paths and addresses."""
        spec = job.spec
        if spec.task.folder:
            own["task"] = replace(
                spec.task, folder=self._root / spec.task.folder.relative_to(spec.project_root)
            )
        if managed and spec.connection:
            own["connection"] = replace(spec.connection, base_url=managed.base_url)
        return job.on(project_root=self._root, **own)

    def _execute_notebook(
        self, job: Job, output: Path | None, started: Callable[[], None], stop: Stop
    ) -> NotebookOutcome:
        spec = job.spec
        workspace.fill(spec.workspace, spec.task, self._root, spec.inputs)
        written = write_spec(spec, spec.workspace.with_name("run.spec"))
        notebook = NotebookJob(
            source=job.source,
            output=output,
            workspace=spec.workspace,
            import_root=self._root,
            parameters=job.parameters,
            environment=job.variables,
            run_environment={SPEC_VARIABLE: written, **_client_variables(job)},
            seed=spec.seed,
            secrets=secret_values(spec.secrets),
            kernel=job.kernel,
            heading=job.heading,
            preload=job.preload,
        )
        return self._kernels.execute(notebook, started=started, should_stop=stop)

    def _in_shared_kernel(
        self, job: Job, clock: Clock, folder: Path
    ) -> tuple[NotebookOutcome | None, bool, float]:
        """How the run ended, whether it or the kernel's set-up passed the deadline, and when that ended."""
        key = job.batch, job.spec.connection and job.spec.connection.base_url
        with self._shared.use(key, partial(self._start_shared, job), job.ends_batch) as kernel:
            ended = kernel.solve(job.spec, clock)
            if ended and not job.spec.stored:
                kernel.link_notebook(folder)
            return ended, clock.expired or kernel.setup_clock.expired, kernel.ready_at

    def _start_shared(self, job: Job) -> SharedKernel:
        home = self._scratch / f"kernel-{next(self._numbers)}"

        def execute(address: tuple[int, bytes], started: Callable[[], None], stop: Stop) -> NotebookOutcome:
            without_run = job.on(task=Task(), folder=None, permits=None, stored=None, replies={})
            batch = without_run.on(batch=address, workspace=home / WORKSPACE)
            return self._execute_notebook(batch, home / NOTEBOOK, started, stop)

        notebook = self._logs / f".{home.name}.ipynb"  # on the file system of the runs, for hard links
        write_text(notebook, redact(job.source, secret_values(job.spec.secrets)))
        return SharedKernel(execute, job.timeout, self._cancelled, home, notebook)


def _keep_workspace(spec: RunSpec, folder: Path, journal: Journal) -> None:
    shutil.rmtree(folder / WORKSPACE, ignore_errors=True)  # an earlier attempt's
    (folder / WORKSPACE).mkdir(exist_ok=True)
    try:
        workspace.copy_files(spec.workspace, folder / WORKSPACE)
        if not read_journal(folder).answer:
            workspace.store_changes(spec)
    except PermissionError as error:  # the agent's doing, which is no reason to stop the others
        message = f"the workspace is kept only in part: {error}"
        journal.add("observation", {"timestamp": now(), "tags": [], "kind": "warn", "message": message})


def _client_variables(job: Job) -> Mapping[str, str]:
    """So that a plain `OpenAI()` in the run reaches the runtime, and sends it nothing meant for another."""
    if not (connection := job.spec.connection):
        return {}
    variables = {"OPENAI_BASE_URL": connection.base_url}
    if DEFAULT_KEY not in job.spec.secrets:
        variables[DEFAULT_KEY] = os.environ.get(connection.api_key_env or "", NO_KEY)
    if urlsplit(connection.base_url).hostname != "api.openai.com":
        variables |= {
            name: "" for name in _FOR_OPENAI if name in os.environ and name not in job.spec.declared
        }
    return variables


def _runtime_fault(managed: ManagedRuntime, ending: RunEnd, folder: Path) -> str | None:
    """A dead runtime takes the blame, unless the run had all its answers by then."""
    if ending["outcome"] in ("cancelled", "evaluation_error"):
        return None
    # A broken connection is seen a moment before the exit.
    fault = managed.fault(wait=0 if ending["outcome"] in ("completed", "timeout") else 0.5)
    if fault and ending["outcome"] == "completed" and read_journal(folder).response:
        return None
    return fault
