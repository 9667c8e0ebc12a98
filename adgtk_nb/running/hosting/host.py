"""Making runs on this machine: a work item goes in, and its record comes out."""

import itertools
import os
import shutil
import time
from collections import ChainMap
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

from ...blueprint.schema.task import Task
from ...blueprint.schema.values import variant_label
from ...formatting import join, shorten
from ...gateway.destinations import NO_KEY
from ...gateway.limits import Clock
from ...gateway.server import Gateway
from ...gateway.sessions import Session
from ...kernels import Kernels
from ...markup import markdown_text
from ...redaction import DEFAULT_KEY, secret_values
from ...scenario import workspace
from ...scenario.results import measured
from ...scenario.spec import RunSpec
from ...store.events import RunEnd
from ...store.layout import NOTEBOOK, WORKSPACE
from ...store.manifest import Manifest, now
from ...store.views.derived_files import write_conclusion
from ...store.writing import begin_folder
from ..jobs import Job
from ..work import Record, Work
from .active_run import ActiveRun
from .environment import software
from .kernel_line import KernelLine
from .kernel_pool import KernelPool
from .outcomes import CANCELLED, classify_outcome, runtime_down, runtime_fault, to_make_alone
from .read_log import ReadLog
from .runtimes import RuntimeDown, Runtimes

_NOT_FINITE = ("nan", "inf", "-inf")  # as Jupyter sends such a number, since JSON has none
_FOR_OPENAI = ("OPENAI_CUSTOM_HEADERS", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID")


class Host:
    """Kernels, managed runtimes and the gateway for one execution. Any number of threads may use it."""

    largest_batch = 1  # a shared kernel takes its runs one by one, as workers come free

    def __init__(
        self, root: Path, logs: Path, scratch: Path, gateway: Gateway, cancelled: Event, remote: bool = False
    ) -> None:
        self._root, self._scratch, self._remote = root, scratch.resolve(), remote
        self._gateway, self._cancelled = gateway, cancelled
        self._software, self._numbers = software(), itertools.count(1)
        self._kernels, self._pool, self._runtimes = Kernels(), KernelPool(), Runtimes(root, logs, cancelled)
        self._changing_data: set[str | None] = set()  # the batches whose runs need a fresh process each

    def close(self) -> None:
        with ExitStack() as stack:
            for part in (self._runtimes, self._gateway, self._kernels, self._pool):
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
        timeout, retries = job.blueprint.timeout_seconds, job.blueprint.run_retries
        secrets = secret_values(job.spec.secrets, self._root)
        run = ActiveRun(work, Clock(timeout, retries), secrets, self._gateway.limits)
        with ExitStack() as stack:
            managed, connection = None, job.spec.connection
            if job.launch:
                try:
                    managed = stack.enter_context(self._runtimes.use(job.launch, secrets, retries))
                except RuntimeDown as error:
                    ending = CANCELLED if self._cancelled.is_set() else runtime_down(str(error))
                    if not work.is_regrade:
                        run.manifest.folder = begin_folder(results, run.manifest)
                    record = run.record(ending)
                    write_conclusion(Path(run.manifest.folder))
                    return record
                connection = connection and replace(connection, base_url=managed.base_url)

            session = Session(
                run.add,
                run.clock,
                task_id=work.task.id,
                repetition=work.repetition,
                retries=job.blueprint.retries,
                connection=connection,
                runtime=job.runtime,
                replies=work.replies,
                secrets=secrets,
                variables=ChainMap(dict(job.notebook.environment), os.environ),
                signals=job.signals,
                observed=job.observed,
            )
            own = {**work.spec, "gateway": self._gateway.open(session), "workspace": self._new_workspace()}
            if work.task.folder:
                own["task"] = replace(work.task, folder=self._root / work.task.folder)
            stack.callback(shutil.rmtree, own["workspace"].parent, ignore_errors=True)
            stack.callback(self._gateway.end, own["gateway"])
            spec = replace(job.spec, project_root=self._root, connection=connection, **own)

            shares = job.batch and not work.alone and job.batch not in self._changing_data
            key = (job.batch, connection and connection.base_url) if shares else None
            start = partial(self._start, job, spec, run.manifest, results)
            kernel = stack.enter_context(pool.use(key, spec.overlaps, start))
            if kernel.folder:
                run.manifest.folder = str(kernel.folder)
                own["folder"] = run.manifest.files
            ending = self._solve(job, run, kernel, own)

            self._wait_for_replies(session)
            _warn_of_absent_files(run, kernel)
            kernel.reads.note_writes()
            kernel.reads.save(Path(run.manifest.folder), work.is_regrade)
            whole, changes = job.blueprint.isolation.keep_workspace, not run.events.answer
            if not work.is_regrade and (whole or changes):  # an answer has stored the changes along with it
                stored = replace(spec, folder=run.manifest.files, shared=bool(job.batch))
                workspace.keep(stored, run.add, whole=whole, changes=changes)
            ending = runtime_fault(managed, ending, run.events) if managed else ending
            has_reads = kernel.reads or run.manifest.grading_reads
            return run.record(ending, kernel.reads.regrade_id if has_reads else None)

    def _new_workspace(self) -> Path:
        return self._scratch / str(next(self._numbers)) / WORKSPACE

    def _solve(self, job: Job, run: ActiveRun, kernel: KernelLine, own: dict[str, Any]) -> RunEnd:
        started, began = now(), time.monotonic()
        outcome = kernel.solve(run, own)
        if run.events.changed_data:
            self._changing_data.add(job.batch)
        if outcome is None:
            return to_make_alone("KernelLost", "its shared kernel failed")
        is_late = run.clock.expired or kernel.setup_clock.expired
        deadline = job.blueprint.timeout_seconds if is_late else None
        ending = classify_outcome(outcome, deadline, run.events, self._root)
        manifest = run.manifest
        if not manifest.status:  # a regrade leaves these as they are
            manifest.timestamp_start, manifest.timestamp_end = started, now()
            manifest.active_seconds = round(run.clock.elapsed, 3)
            for name, value in measured(outcome.scraps).items():
                manifest.result_metrics[name] = None if value in _NOT_FINITE else value
            if job.batch:  # the kernel's start is no part of one run's duration
                began = max(began, kernel.ready_at)
            else:
                manifest.environment = manifest.environment | {"kernel": outcome.kernel}
            manifest.duration_seconds = round(time.monotonic() - began, 3)
        change = run.events.changed_data
        if change and change["is_spoilt"]:
            return to_make_alone("SharedData", f"another run had changed `{change['variable']}`")
        return ending

    def _wait_for_replies(self, session: Session) -> None:
        """A request that the run has left open is being paid for, so its reply is still stored."""
        session.is_over = True
        while session.open_requests and not (session.clock.expired or self._cancelled.is_set()):
            time.sleep(0.002)

    def _start(self, job: Job, spec: RunSpec, first: Manifest, results: Path) -> KernelLine:
        if not first.status:
            first.folder = begin_folder(results, first)
            spec = replace(spec, folder=first.files)
        if job.batch:  # what it loads is the same, whichever run comes first
            spec = replace(spec, run_id=None, gateway=None, folder=None, task=Task(), seed=0)
            spec = replace(spec, shared=True, workspace=self._new_workspace())
        notebook = replace(
            job.notebook,
            output=None if first.status else Path(first.folder, NOTEBOOK),
            workspace=spec.workspace,
            import_root=self._root,
            run_environment=_client_variables(spec),
            seed=spec.seed,
            secrets=secret_values(spec.secrets, self._root),
            heading=_heading(first),
        )
        given = {*notebook.environment, *notebook.run_environment}
        reads = ReadLog(self._root, spec.secrets, given, self._remote)
        for name in job.grading_files:
            reads.add("grading", f"file:{name}")
        setup_clock = Clock(job.blueprint.timeout_seconds, 0)
        return KernelLine(self._kernels, notebook, spec, reads, setup_clock, self._cancelled)


def _warn_of_absent_files(run: ActiveRun, kernel: KernelLine) -> None:
    """Code that does without a file gives no sign of it. One that the run went on to make is its own."""
    missed, kernel.left_behind = kernel.left_behind, {}
    names = join(sorted(name for path, name in list(missed.items()) if name and not Path(path).exists()))
    if names:
        message = f"the code found no {names}, since a run starts in an empty folder; use `inputs`"
        run.add(
            "observation",
            {"timestamp": now(), "tags": [], "kind": "warn", "message": message, "absent": names},
        )


def _heading(first: Manifest) -> str:
    name = markdown_text(first.experiment_name)
    variant = markdown_text(shorten(variant_label(first.factors), 300))
    if first.shares_folder:
        return f"## Runs of {name}\n\nVariant {variant}. Each run is a line of [runs.jsonl](runs.jsonl)."
    task = f" · task {markdown_text(first.task_id)}" if first.task_id else ""
    return f"## Run {first.run_id} of {name}\n\nVariant {variant}{task} · [report](conclusion/report.md)"


def _client_variables(spec: RunSpec) -> dict[str, str]:
    """So that a plain client in the run reaches the runtime, and sends it nothing meant for another."""
    variables = {}
    if getproxies():
        variables["no_proxy"] = ",".join(filter(None, [getproxies().get("no"), "127.0.0.1"]))
    if not spec.connection:
        return variables
    base_url, key = spec.connection.base_url, os.environ.get(spec.connection.api_key_env or "", NO_KEY)
    variables["OPENAI_BASE_URL"] = base_url
    keys = [DEFAULT_KEY]
    if spec.connection.api == "messages" or "ANTHROPIC_API_KEY" not in os.environ:
        variables["ANTHROPIC_BASE_URL"] = base_url.rstrip("/").removesuffix("/v1")
        keys.append("ANTHROPIC_API_KEY")
    variables |= {name: key for name in keys if name not in spec.secrets}
    if urlsplit(base_url).hostname != "api.openai.com":
        variables |= {name: "" for name in _FOR_OPENAI if name in os.environ and name not in spec.declared}
    return variables
