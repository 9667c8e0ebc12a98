"""An execution: a plan being carried out in the background."""

import logging
import shutil
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from ..blueprint.planning.plan import Plan
from ..blueprint.schema.task import Task
from ..blueprint.schema.values import to_json
from ..errors import AdgtkError
from ..formatting import count, money
from ..kernels import missing_kernel_warning
from ..redaction import redact, secret_values
from ..store import executions
from ..store.final_manifest import conclude
from ..store.manifest import Manifest
from ..store.reading import read_manifest
from ..store.writing import redact_own_files, unfinished_runs
from . import remote
from .environment import missing_requirements
from .host import Host
from .jobs import Job, regrade_job, run_job
from .pinned_files import PinnedFiles
from .progress import Progress, State
from .progress_updates import Tally, add_verdict
from .rate_limits import Limits
from .recording import Executor, Recorded, Recorder, changed_verdicts
from .resume import PlannedRun, Regrade, ResumePlan
from .scheduler import Batch, Phase, Scheduler

if TYPE_CHECKING:
    import pandas as pd

_BUDGET_SPENT: tuple[State, str] = ("stopped", "the budget is spent")
_CANCELLED: tuple[State, str] = (
    "cancelled",
    "the execution was cancelled; resume it to make the remaining runs",
)
_under_way: list["Execution"] = []  # in this process
_own_thread = threading.local()  # `active` where waiting for an execution would hold it up


def executions_under_way(root: Path) -> list["Execution"]:
    return [execution for execution in list(_under_way) if execution.root == root]


class Execution:
    """Runs under way, from `Project.start`.

    Example:
        execution = lab.start("depth", workers=4, resume=True)
        execution.runs       # the rows so far
        execution.wait()     # or execution.cancel()
    """

    def __init__(
        self,
        plan: Plan,
        table: Callable[[Iterable[Manifest]], "pd.DataFrame"],
        *,
        workers: int | None,
        resume: bool,
        retry_failed: bool = False,
        executor: Any = None,
        regrade: list[Task] | None = None,
    ) -> None:
        assert plan._experiment
        self.plan, self.root = plan, plan._experiment.root
        self.id = executions.new_execution_id()
        self._experiment, self._table, self._resume, self._regrade = plan._experiment, table, resume, regrade
        self._progress, self._lock = Progress(), threading.RLock()
        self._folders: list[str] = []
        self._changes: list[dict[str, Any]] = []  # the verdicts that regrading changed
        self._listeners: list[Callable[[Progress], None]] = []
        self._cancelled, self._over = threading.Event(), threading.Event()
        self._end: tuple[State, str] | None = None
        self._bug: BaseException | None = None
        self._conclusion = ""  # of `stop_early`

        jobs = [regrade_job(self._experiment)] if regrade is not None else self._sample_jobs()
        self._secrets = secret_values({name for job in jobs for name in job.spec.secrets})
        self._most_runtimes = self._experiment.blueprint.limits.max_runtimes
        if not all(job.launch.has_own_port for job in jobs if job.launch):
            self._most_runtimes = 1  # two runtimes cannot share a fixed port
        self._shares_kernels = any(job.batch for job in jobs)
        self._client, self._retry_failed = executor, retry_failed
        if executor is None:
            missing, self._workers = missing_requirements(jobs), workers or 1
        else:
            cluster = remote.cluster()
            missing = cluster.missing_requirements(executor, jobs)
            self._workers = workers or cluster.capacity(executor)
        if missing:
            raise AdgtkError("\n".join(missing))
        if executor is None and (note := missing_kernel_warning(jobs[0].source)):
            warnings.warn(f"{plan.name}: {note}", stacklevel=5)
        self._pinned, self._tally = PinnedFiles(self._pinned_paths()), Tally(self._experiment)
        _under_way.append(self)
        threading.Thread(target=self._run_to_end, name=f"execution of {plan.name}", daemon=True).start()

    @property
    def progress(self) -> Progress:
        """The `state`, the runs `finished` of `total`, `cost`, `failures` and `passes` just now."""
        return self._progress

    @property
    def runs(self) -> "pd.DataFrame":
        """This execution's rows so far. With `resume`, the earlier runs that it reuses are among them."""
        return self._table(filter(None, map(read_manifest, list(self._folders))))

    def wait(self, timeout: float | None = None) -> "pd.DataFrame":
        """Block until it has ended, and return `runs`. An interrupt cancels it.

        Raises:
            AdgtkError: it could not go on, as with a bad key. What had finished is kept.
            TimeoutError: it is still running after `timeout` seconds.
        """
        self._join(timeout)
        return self.runs

    def stop(self) -> None:
        """Start no further run, and return at once. Those under way may finish, so no request is wasted."""
        self._halt(*_CANCELLED)

    def cancel(self) -> None:
        """Stop, and return once it has. Finished runs are kept; started ones are recorded as `cancelled`."""
        self.stop()
        self._cancelled.set()
        if not getattr(_own_thread, "active", False):  # a listener may call this
            self._over.wait()

    def watch(self, listener: Callable[[Progress], None]) -> None:
        """Call `listener(progress)` now and at each change, from the execution's threads."""
        with self._lock:
            self._listeners.append(listener)
            self._tell(listener)

    def _tell(self, listener: Callable[[Progress], None]) -> None:
        was_active = getattr(_own_thread, "active", False)  # a listener that calls `stop` is told again
        _own_thread.active = True
        try:
            listener(self._progress)
        except Exception:  # a broken view must not cost a paid run
            logging.getLogger(__name__).exception("a listener of %r failed", self)
        finally:
            _own_thread.active = was_active

    def __repr__(self) -> str:
        now = self._progress
        return f"<execution of {self.plan.name}: {now.state}, {now.finished:,} of {now.total:,}>"

    def _join(self, timeout: float | None = None, meanwhile: Callable[[], None] = lambda: None) -> None:
        until = time.monotonic() + (float("inf") if timeout is None else timeout)
        try:
            # Short waits, since Windows hears Ctrl-C only between them.
            while not self._over.wait(min(0.1, max(0, until - time.monotonic()))):
                meanwhile()
                if time.monotonic() >= until:
                    raise TimeoutError(f"{self!r} has not ended after {timeout:g} s")
        except KeyboardInterrupt:
            self.cancel()
            raise
        if self._bug:
            raise self._bug
        if self._progress.state == "failed":
            raise AdgtkError(self._progress.message)

    def _sample_jobs(self) -> list[Job]:
        distinct = {
            (v.server, v.agent, repr([v.agent_parameters, list(v.variables)])): v
            for v in self._experiment.variants
        }
        return [run_job(self._experiment, variant) for variant in distinct.values()]

    def _pinned_paths(self) -> list[Path]:
        folders = [task.folder for task in self._regrade or self._experiment.tasks]
        return list(filter(None, [*(pin.path for pin in self.plan._pins.values()), *folders]))

    def _update(self, **changes: Any) -> None:
        with self._lock:
            self._progress = replace(self._progress, **changes)
            for listener in self._listeners:
                self._tell(listener)

    def _halt(self, state: State, message: str) -> None:
        """Start no further run. The first reason counts."""
        with self._lock:
            if not (self._end or self._progress.ended):
                self._end = state, message
                self._update(stopping=True)

    def _halt_on_error(self, action: Callable[[], None]) -> None:
        try:
            action()
        except AdgtkError as error:
            self._halt("failed", str(error))
        except OSError as error:
            where = f" ({error.filename})" if error.filename else ""
            advice = "what had finished is kept; fix that, then resume"
            self._halt("failed", f"results cannot be written: {error.strerror or error}{where}; {advice}")
        except BaseException as error:
            self._bug = self._bug or error
            self._halt("failed", f"{type(error).__name__}: {error}")

    def _run_to_end(self) -> None:
        self._halt_on_error(self._under_lock)
        if self._end == _CANCELLED and 0 < self._progress.total == self._progress.finished:
            self._end = None  # it came too late to leave anything undone
        state, message = self._end or ("done", self._conclusion or self._progress.message)
        limit, spent = self._experiment.blueprint.limits.max_cost, self._progress.cost or 0
        if self._end == _BUDGET_SPENT:  # the sum is known only now that all requests are answered
            advice = "resume to go on, which may spend as much again"
            message = f"the budget is spent: {money(spent)} of `max_cost` {money(limit or 0)}; {advice}"
        _under_way.remove(self)
        self._update(state=state, message=message, held_until=0, stopping=False)
        self._over.set()

    def _under_lock(self) -> None:
        root, name = self._experiment.root, self._experiment.name
        lock = executions.experiment_lock(root, name)
        while not self._end:
            with suppress(Timeout), lock.acquire(timeout=0.2):
                try:
                    for folder in unfinished_runs(root, name):
                        redact_own_files(folder, self._secrets)
                        conclude(folder)
                    self._carry_out()
                finally:
                    self._halt_on_error(partial(executions.update_index, root, name))
                return
            self._update(message=f"waiting for another execution of {name} to end")

    def _carry_out(self) -> None:
        experiment = self._experiment
        self._update(message="")
        resume = ResumePlan(experiment, self._resume, self._retry_failed)
        with ExitStack() as stack:
            scratch = executions.new_scratch_folder(experiment.root, experiment.name)
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            self._recorder = stack.enter_context(closing(Recorder(resume, self.id, self.plan.pins, scratch)))
            if self._regrade is None:
                self._take_over(resume)
                regrades, missing = resume.to_regrade, resume.missing
            else:
                regrades, missing = self._all_regrades(resume), []
            total, cost = len(regrades) + len(missing), 0 if resume.prices else None
            self._update(state="running", total=total, began=time.monotonic(), cost=cost)
            if not total:
                return
            executor = stack.enter_context(closing(self._open_executor(scratch)))
            scheduler = Scheduler(
                job_of=lambda variant: self._recorder.of(variant).job,
                ranks=resume.ranks,
                seed=experiment.blueprint.seed,
                workers=self._workers,
                largest_batch=executor.batch_size,
                most_runtimes=self._most_runtimes,
                shares_kernels=self._shares_kernels,
            )
            self._run_phase(scheduler.regrade_phase(regrades), executor)
            if self._end:
                return
            for stage in self._stages(resume, missing):
                for phase in scheduler.phases(stage):
                    self._run_phase(phase, executor)

    def _stages(self, resume: ResumePlan, missing: list[PlannedRun]) -> Iterator[list[PlannedRun]]:
        """The runs to make. Under `stop_early`, each stage depends on the results of those before it."""
        if not (missing and self._experiment.blueprint.stop_early):
            yield missing
            return
        from .early_stopping import EarlyStopping

        stopping, read = EarlyStopping(resume, self._table), 0
        for look in stopping.looks:
            if self._end:  # the runs before this look are not all made
                return
            stopping.add(self._folders[read:])
            read, now = len(self._folders), self._progress
            saved = len(missing) - len(stopping.needed(missing))
            self._update(total=now.total + now.saved - saved, saved=saved, dropped=stopping.dropped)
            self._conclusion = stopping.conclusion
            yield stopping.before(look, missing)

    def _open_executor(self, scratch: Path) -> Executor:
        experiment, cancelled = self._experiment, self._cancelled
        logs = executions.log_folder(experiment.root, self.id)
        if self._client is not None:
            return remote.cluster().Cluster(self._client, experiment, self._pinned.paths, logs, cancelled)
        limits = Limits(experiment.blueprint.limits.max_cost, self._on_hold)
        return Host(experiment.root, logs, scratch, self._most_runtimes, limits, cancelled)

    def _on_hold(self, seconds: float) -> None:
        self._update(held_until=max(self._progress.held_until, time.monotonic() + seconds))

    def _take_over(self, resume: ResumePlan) -> None:
        """Store the plan, and count the earlier runs that it reuses."""
        experiment = self._experiment
        if resume.missing or resume.to_regrade:
            plan = self.plan.to_dict() | {"blueprint": to_json(experiment.blueprint.to_dict())}
            executions.store_plan(
                experiment.root, redact(plan, self._secrets), self.id, resume.first_repetition
            )
        self._recorder.update_earlier_runs()
        passes = {variant.label: (0, 0) for variant in experiment.variants}
        for planned, run in resume.reusable:
            add_verdict(passes, planned.variant, run.verdict)
            self._folders.append(run.folder)
        self._update(standing=len(resume.reusable), passes=passes)
        if not self._resume and resume.first_repetition > 1:
            added = f"this adds repetition {resume.first_repetition}, with new seeds"
            self._update(message=f"{added}; `resume` would reuse the earlier runs instead")

    def _all_regrades(self, resume: ResumePlan) -> list[Regrade]:
        regrades, stale = resume.all_regrades(self._regrade or [])
        if stale:
            self._update(
                message=f"left as they were, since their tasks have changed or gone: {count(stale, 'run')}"
            )
        return regrades

    def _run_phase(self, phase: Phase, executor: Executor) -> None:
        work, name = partial(self._work, deque(phase), executor), f"execution of {self.plan.name}"
        # Daemon threads, since those of a ThreadPoolExecutor would hold up Python's exit.
        threads = [
            threading.Thread(target=self._halt_on_error, args=(work,), name=name, daemon=True)
            for _ in range(min(len(phase), self._workers))
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _work(self, waiting: deque[Batch], executor: Executor) -> None:
        while batch := self._next_batch(waiting):
            begun = [self._recorder.begin(work) for work in batch]
            executor.execute([(run.job, run.folder) for run in begun])
            for run in begun:
                self._count(run.finish())

    def _next_batch(self, waiting: deque[Batch]) -> Batch | None:
        """None if there is no more, or the execution may not go on."""
        limit = self._experiment.blueprint.limits.max_cost
        with self._lock:
            if not waiting:
                return None
            if limit is not None and (self._progress.cost or 0) >= limit:
                self._halt(*_BUDGET_SPENT)
            elif edited := self._pinned.edited():
                name = self._experiment.factory.relative(edited)
                self._halt("failed", f"{name} was changed during the execution; plan again and resume")
            return None if self._end else waiting.popleft()

    def _count(self, run: Recorded) -> None:
        with self._lock:
            if run.before:
                self._changes += changed_verdicts(run.before, run.manifest)
            else:
                self._folders.append(run.folder)
            if not self._end and (reason := self._tally.reason_to_stop(run)):
                self._halt(*reason)
            if run.events.ending and run.events.ending["outcome"] == "cancelled":
                self._halt(*_BUDGET_SPENT)  # unless it was cancelled, nothing else cuts a run short
            self._update(**self._tally.changes(self._progress, run))
