"""Making runs on this machine: a work item goes in, and its record comes out."""

import itertools
import os
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..blueprint.schema.task import Task
from ..formatting import shorten
from ..kernels import Kernels, NotebookJob, NotebookOutcome
from ..markup import markdown_text
from ..redaction import DEFAULT_KEY, secret_values
from ..scenario import workspace
from ..scenario.http_client import NO_KEY
from ..scenario.results import measured
from ..scenario.spec import SPEC_VARIABLE, RunSpec
from ..store.derived_files import write_conclusion
from ..store.events import RunEnd, failure
from ..store.layout import NOTEBOOK, WORKSPACE
from ..store.manifest import Manifest, now
from ..store.writing import begin_folder
from .active_run import ActiveRun
from .environment import software
from .jobs import Job
from .kernel_line import KernelLine
from .kernel_pool import KernelPool
from .outcomes import CANCELLED, classify_outcome, runtime_fault
from .rate_limits import Admission, Clock, Limits, PermitServer
from .runtimes import RuntimeDown, Runtimes
from .work import Record, Work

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
        self._root, self._scratch = root, scratch.resolve()
        self._limits, self._cancelled, self._software = limits, cancelled, software()
        self._numbers = itertools.count(1)
        self._kernels, self._pool = Kernels(), KernelPool()
        self._runtimes = Runtimes(root, logs, most_runtimes, cancelled)
        self._permits = PermitServer()

    def close(self) -> None:
        with ExitStack() as stack:
            for part in (self._runtimes, self._permits, self._kernels, self._pool):
                stack.callback(part.close)

    def execute(self, job: Job, batch: list[Work]) -> list[Record]:
        results = self._root / "results"
        return [self._make(job, work, self._pool, results) for work in batch if not self._cancelled.is_set()]

    def execute_apart(self, job: Job, batch: list[Work], results: Path) -> list[Record]:
        """In kernels of their own, so that the folders are complete when this returns."""
        with closing(KernelPool()) as pool:
            return [self._make(job, work, pool, results) for work in batch if not self._cancelled.is_set()]

    def _make(self, job: Job, work: Work, pool: KernelPool, results: Path) -> Record:
        assert work.manifest
        if not work.is_regrade:
            work.manifest.shares_folder = bool(job.batch)
            work.manifest.environment = work.manifest.environment | self._software
        run = ActiveRun(work.manifest, Clock(job.timeout, job.run_retries), secret_values(job.spec.secrets))
        with ExitStack() as stack:
            managed, connection = None, job.spec.connection
            try:
                if job.launch:
                    managed = stack.enter_context(
                        self._runtimes.use(job.launch, run.secrets, job.run_retries)
                    )
                    connection = connection and replace(connection, base_url=managed.base_url)
            except RuntimeDown as error:
                down = failure("infrastructure_error", "RuntimeDown", str(error)) | {"again": "later"}
                return record_unstarted(run, work, results, CANCELLED if self._cancelled.is_set() else down)
            home = self._scratch / str(next(self._numbers))
            stack.callback(shutil.rmtree, home, ignore_errors=True)
            admission = Admission(run.clock, self._limits, job.runtime)
            own: dict[str, Any] = dict(
                work.spec, run_id=run.manifest.run_id, task=self._placed(work.task), seed=work.seed
            )
            own |= {"repetition": work.repetition, "workspace": home / WORKSPACE}
            own["permits"] = stack.enter_context(self._permits.admit(admission))
            spec = replace(job.spec, project_root=self._root, connection=connection, **own)

            key = (job.batch, connection and connection.base_url) if job.batch and not work.alone else None
            kernel = stack.enter_context(
                pool.use(key, partial(self._start, job, spec, run.manifest, results))
            )
            if kernel.folder:
                run.manifest.folder = str(kernel.folder)
                own["folder"] = run.manifest.files
            ending = self._solve(job, run, kernel, own)
            if job.keep_workspace:
                workspace.keep(replace(spec, folder=run.manifest.files), run.add, not run.events.answer)
            if admission.refused:  # whatever the scenario made of that, it did not have its chance
                ending |= _OUT_OF_BUDGET
            elif managed:
                ending |= runtime_fault(managed, ending, run.events) or ending
            run.add("ending", ending)
            return run.record(work.regraded_as)

    def _solve(self, job: Job, run: ActiveRun, kernel: KernelLine, own: dict[str, object]) -> RunEnd:
        started, began = now(), time.monotonic()
        outcome = kernel.solve(run, own)
        if outcome is None:
            return failure("infrastructure_error", "KernelLost", "its shared kernel failed") | {
                "again": "alone"
            }
        passed_deadline = run.clock.expired or kernel.setup_clock.expired
        ending = classify_outcome(outcome, job.timeout if passed_deadline else None, run.events, self._root)
        ending["timestamp_start"], ending["timestamp_end"] = started, now()
        ending["active_seconds"], ending["scraps"] = round(run.clock.elapsed, 3), measured(outcome.scraps)
        if job.batch:  # the kernel's start is no part of one run's duration
            began = max(began, kernel.ready_at)
        else:
            ending["environment"] = {"kernel": outcome.kernel}
        ending["duration_seconds"] = round(time.monotonic() - began, 3)
        return ending

    def _placed(self, task: Task) -> Task:
        return replace(task, folder=self._root / task.folder) if task.folder else task

    def _start(self, job: Job, spec: RunSpec, first: Manifest, results: Path) -> KernelLine:
        folder = None
        if not first.status:
            first.folder = begin_folder(results, first)
            folder, spec = Path(first.folder), replace(spec, folder=first.files)
        if job.batch:
            home = self._scratch / f"kernel-{next(self._numbers)}" / WORKSPACE
            spec = replace(spec, shared=True, run_id=None, task=Task(), folder=None, workspace=home)

        def execute(address: str, started: Callable[[], None], stop: Callable[[], bool]) -> NotebookOutcome:
            workspace.fill(spec.workspace, spec.task, self._root, spec.inputs)
            notebook = NotebookJob(
                source=job.source,
                output=folder and folder / NOTEBOOK,
                workspace=spec.workspace,
                import_root=self._root,
                parameters=job.parameters,
                environment=job.variables,
                run_environment={SPEC_VARIABLE: address, **_client_variables(spec)},
                seed=spec.seed,
                secrets=secret_values(spec.secrets),
                kernel=job.kernel,
                heading=_heading(first),
                preload=job.preload,
            )
            return self._kernels.execute(notebook, started=started, should_stop=stop)

        return KernelLine(spec, execute, folder, Clock(job.timeout, 0), self._cancelled)


def record_unstarted(run: ActiveRun, work: Work, results: Path, ending: RunEnd) -> Record:
    """Of a run that got no kernel."""
    if not work.is_regrade:
        run.manifest.folder = begin_folder(results, run.manifest)
    run.add("ending", ending)
    record = run.record(work.regraded_as)
    write_conclusion(Path(run.manifest.folder))
    return record


def _heading(first: Manifest) -> str:
    name, variant = markdown_text(first.experiment_name), markdown_text(shorten(first.variant_label, 300))
    if first.shares_folder:
        return f"## Runs of {name}\n\nVariant {variant}. Each run is a line of [runs.jsonl](runs.jsonl)."
    task = f" · task {markdown_text(first.task_id)}" if first.task_id else ""
    return f"## Run {first.run_id} of {name}\n\nVariant {variant}{task} · [report](conclusion/report.md)"


def _client_variables(spec: RunSpec) -> Mapping[str, str]:
    """So that a plain `OpenAI()` in the run reaches the runtime, and sends it nothing meant for another."""
    if not (connection := spec.connection):
        return {}
    variables = {"OPENAI_BASE_URL": connection.base_url}
    if DEFAULT_KEY not in spec.secrets:
        variables[DEFAULT_KEY] = os.environ.get(connection.api_key_env or "", NO_KEY)
    if urlsplit(connection.base_url).hostname != "api.openai.com":
        variables |= {name: "" for name in _FOR_OPENAI if name in os.environ and name not in spec.declared}
    return variables
