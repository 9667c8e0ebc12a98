"""Making runs on this machine. All that happens goes into the run's journal, its ending last."""

import os
import pickle
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..kernels import Kernels, NotebookJob
from ..redaction import DEFAULT_KEY, redact_folder, secret_values
from ..scenario import workspace
from ..scenario.model_requests import NO_KEY, backoff
from ..scenario.results import measured
from ..scenario.spec import SPEC_VARIABLE, RunSpec
from ..schema.descriptors import Runtime
from ..store.atomic import now
from ..store.journal import Journal, RunEnd, failure, read_journal
from ..store.reading import NOTEBOOK
from ..store.writing import WORKSPACE
from .jobs import Job
from .machine import software
from .outcomes import CANCELLED, classify_outcome
from .rate_limits import TICK, Clock, PermitServer, RateLimit
from .runtimes import ManagedRuntime, RuntimeDown, Runtimes

Stop = Callable[[], bool]


class Host:
    """Kernels, managed runtimes and rate limits for one execution. Any number of threads may use it."""

    def __init__(
        self,
        root: Path,
        logs: Path,
        most_runtimes: int,
        make_limit: Callable[[Runtime], RateLimit] = RateLimit,
    ) -> None:
        self._root, self._make_limit, self._software = root, make_limit, software()
        self._limits: dict[str, RateLimit] = {}
        self._kernels = Kernels()
        self._runtimes = Runtimes(root, logs, most_runtimes)
        self._permits = PermitServer()

    def close(self) -> None:
        with ExitStack() as stack:
            for part in (self._runtimes, self._permits, self._kernels):
                stack.callback(part.close)

    def execute(self, job: Job, folder: Path, should_stop: Stop) -> None:
        journal = Journal(folder, secret_values(job.spec.secrets))
        for attempt in range(job.spec.retries + 1):
            if attempt:
                journal.add("attempt")
            ending, worth_retrying = self._attempt(job, journal, folder, should_stop)
            if not worth_retrying or attempt == job.spec.retries or _sleep(backoff(attempt), should_stop):
                break
        redact_folder(folder, journal.secrets)
        journal.add("ending", ending)

    def _attempt(self, job: Job, journal: Journal, folder: Path, should_stop: Stop) -> tuple[RunEnd, bool]:
        with ExitStack() as stack:
            managed = None
            if job.launch:
                try:
                    managed = stack.enter_context(
                        self._runtimes.use(job.launch, journal.secrets, job.spec.retries, should_stop)
                    )
                except RuntimeDown as error:
                    return failure("infrastructure_error", "RuntimeDown", str(error)), True
                if managed is None:
                    return CANCELLED, False
            clock = Clock(job.timeout, job.spec.retries)
            scratch = Path(
                stack.enter_context(
                    tempfile.TemporaryDirectory(prefix="adgtk-nb-", ignore_cleanup_errors=True)
                )
            )
            spec = self._place(job, folder, scratch.resolve() / "workspace", managed)
            spec = replace(
                spec, permits=stack.enter_context(self._permits.admit(clock, self._limit(job.runtime)))
            )
            (scratch / "run.pickle").write_bytes(pickle.dumps(spec))
            workspace.fill(spec.workspace, spec.task, self._root, spec.inputs)

            started, began = now(), time.monotonic()
            notebook = NotebookJob(
                source=job.source,
                output=None if spec.stored else folder / NOTEBOOK,
                workspace=spec.workspace,
                import_root=self._root,
                parameters=job.parameters,
                environment=job.variables,
                run_environment={SPEC_VARIABLE: str(scratch / "run.pickle"), **_client_variables(job, spec)},
                seed=spec.seed,
                secrets=journal.secrets,
                kernel=job.kernel,
                preload=job.preload,
            )
            ended = self._kernels.execute(
                notebook, started=clock.go, should_stop=lambda: clock.expired or should_stop()
            )
            facts: RunEnd = {
                "outcome": "completed",
                "timestamp_start": started,
                "timestamp_end": now(),
                "duration_seconds": round(time.monotonic() - began, 3),
                "active_seconds": round(clock.elapsed, 3),
                "scraps": measured(ended.scraps),
                "environment": self._software | {"kernel": ended.kernel},
            }
            if job.keep_workspace:
                _keep_workspace(spec, folder, journal)
            ending, worth_retrying = classify_outcome(
                ended, job.timeout if clock.expired else None, journal, folder, self._root
            )
            if managed and (fault := _runtime_fault(managed, ending, folder)):
                ending, worth_retrying = failure("infrastructure_error", "RuntimeDown", fault), True
            return facts | ending, worth_retrying

    def _place(self, job: Job, folder: Path, cwd: Path, managed: ManagedRuntime | None) -> RunSpec:
        """The job's spec with this machine's paths and addresses."""
        spec, task = job.spec, job.spec.task
        if task.folder:
            task = replace(task, folder=self._root / task.folder.relative_to(spec.project_root))
        connection = (
            replace(spec.connection, base_url=managed.base_url)
            if managed and spec.connection
            else spec.connection
        )
        return replace(
            spec, task=task, project_root=self._root, folder=folder, workspace=cwd, connection=connection
        )

    def _limit(self, runtime: Runtime | None) -> RateLimit | None:
        if runtime is None:
            return None
        return self._limits.get(runtime.id) or self._limits.setdefault(runtime.id, self._make_limit(runtime))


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


def _sleep(seconds: float, should_stop: Stop) -> bool:
    """Whether it was told to stop."""
    until = time.monotonic() + seconds
    while time.monotonic() < until and not should_stop():
        time.sleep(TICK)
    return should_stop()


def _client_variables(job: Job, spec: RunSpec) -> Mapping[str, str]:
    """So that a plain `OpenAI()` in the run reaches the runtime, and sends it no other server's key."""
    if not spec.connection:
        return {}
    key = (
        {}
        if DEFAULT_KEY in job.required
        else {DEFAULT_KEY: os.environ.get(spec.connection.api_key_env or "", NO_KEY)}
    )
    return {"OPENAI_BASE_URL": spec.connection.base_url, **key}


def _runtime_fault(managed: ManagedRuntime, ending: RunEnd, folder: Path) -> str | None:
    """A dead runtime takes the blame, unless the run had all its answers by then."""
    if ending["outcome"] in ("cancelled", "evaluation_error"):
        return None
    # A broken connection is seen a moment before the exit.
    fault = managed.fault(wait=0 if ending["outcome"] in ("completed", "timeout") else 0.5)
    return None if fault and ending["outcome"] == "completed" and read_journal(folder).response else fault
