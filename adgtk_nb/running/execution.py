"""An execution: a plan being carried out in the background."""

import logging
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from ..errors import AdgtkError
from ..formatting import count, money
from ..kernels import kernel_note
from ..planning.plan import Plan
from ..redaction import redact, redact_folder, secret_values
from ..schema.task import Task
from ..schema.values import to_json
from ..store import executions
from ..store.concluding import conclude
from ..store.manifest import Manifest
from ..store.reading import read_manifest
from ..store.writing import unfinished_runs
from . import budget, remote
from .host import Host
from .jobs import Job, regrade_job, run_job
from .machine import missing_requirements
from .pinned_files import PinnedFiles
from .progress import Failure, Progress, State
from .recording import Executor, Recorded, Recorder, changed_verdicts
from .resume import PlannedRun, Regrade, ResumePlan
from .scheduler import Scheduler, in_order

if TYPE_CHECKING:
    import pandas as pd

Work = PlannedRun | Regrade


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
        executor: Any = None,
        regrade: list[Task] | None = None,
    ) -> None:
        assert plan._experiment
        self.plan = plan
        self.id = executions.new_execution_id()
        self._experiment, self._table, self._resume, self._regrade = plan._experiment, table, resume, regrade
        self._progress, self._lock = Progress(), threading.RLock()
        self._folders: list[str] = []
        self._changes: list[dict[str, Any]] = []  # the verdicts that regrading changed
        self._listeners: list[Callable[[Progress], None]] = []
        self._cancelled, self._over = threading.Event(), threading.Event()
        self._end: tuple[State, str] | None = None
        self._bug: BaseException | None = None

        jobs = [regrade_job(self._experiment)] if regrade is not None else self._sample_jobs()
        self._secrets = secret_values({name for job in jobs for name in job.spec.secrets})
        self._most = self._experiment.blueprint.limits.max_runtimes
        if not all(job.launch.has_own_port for job in jobs if job.launch):
            self._most = 1  # two runtimes cannot share a fixed port
        logs = executions.log_folder(self._experiment.root, self.id)
        self._open: Callable[[], Executor]
        if executor is None:
            missing, self._workers = missing_requirements(jobs), workers or 1
            self._open = partial(Host, self._experiment.root, logs, self._most)
        else:
            cluster = remote.cluster()
            missing, self._workers = (
                cluster.missing_requirements(executor, jobs),
                workers or cluster.capacity(executor),
            )
            self._open = partial(
                cluster.Cluster, executor, self._experiment.root, self._pinned_paths(), logs, self._most
            )
        if missing:
            raise AdgtkError("\n".join(missing))
        if executor is None and (note := kernel_note(jobs[0].source)):
            warnings.warn(f"{plan.name}: {note}", stacklevel=5)
        self._pinned = PinnedFiles(self._pinned_paths())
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

    def cancel(self) -> None:
        """Stop, and return once it has. Finished runs are kept; started ones are recorded as `cancelled`."""
        self._halt("cancelled", "the execution was cancelled; resume it to make the remaining runs")
        self._cancelled.set()
        if not threading.current_thread().name.startswith("execution of"):  # a listener may call this
            self._over.wait()

    def watch(self, listener: Callable[[Progress], None]) -> None:
        """Call `listener(progress)` now and at each change, from the execution's threads."""
        with self._lock:
            self._listeners.append(listener)
            listener(self._progress)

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
                try:
                    listener(self._progress)
                except Exception:  # a broken view must not cost a paid run
                    logging.getLogger(__name__).exception("a listener of %r failed", self)

    def _halt(self, state: State, message: str) -> None:
        """Start no further run. The first reason counts."""
        with self._lock:
            self._end = self._end or (state, message)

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
        state, message = self._end or ("done", self._progress.message)
        self._update(state=state, message=message)
        self._over.set()

    def _under_lock(self) -> None:
        root, name = self._experiment.root, self._experiment.name
        lock = executions.experiment_lock(root, name)
        while not self._cancelled.is_set():
            with suppress(Timeout), lock.acquire(timeout=0.2):
                try:
                    for folder in unfinished_runs(root, name):
                        redact_folder(folder, self._secrets)
                        conclude(folder)
                    self._carry_out()
                finally:
                    self._halt_on_error(partial(executions.update_index, root, name))
                return
            self._update(message=f"waiting for another execution of {name} to end")

    def _carry_out(self) -> None:
        self._update(message="")
        resume = ResumePlan(self._experiment, self._resume)
        self._recorder = Recorder(resume, self.id, self.plan.pins)
        phases = self._run_phases(resume) if self._regrade is None else self._regrade_phases(resume)
        total = sum(map(len, phases))
        self._update(state="running", total=total, began=time.monotonic(), cost=0 if resume.prices else None)
        if not total:
            return
        scheduler = Scheduler(phases)
        with closing(self._open()) as executor:
            name, work = f"execution of {self.plan.name}", partial(self._work, scheduler, executor)
            threads = [
                threading.Thread(target=work, name=name, daemon=True)
                for _ in range(min(total, self._workers))
            ]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()

    def _run_phases(self, resume: ResumePlan) -> list[list[Any]]:
        experiment = self._experiment
        if resume.missing or resume.to_regrade:
            plan = self.plan.to_dict() | {"blueprint": to_json(experiment.blueprint.to_dict())}
            executions.store_plan(
                experiment.root, redact(plan, self._secrets), self.id, resume.first_repetition
            )
        self._recorder.update_earlier_runs()
        passes = {variant.label: (0, 0) for variant in experiment.variants}
        for planned, run in resume.reusable:
            _tally(passes, planned.variant.label, run.verdict)
            self._folders.append(run.folder)
        self._update(standing=len(resume.reusable), passes=passes)

        def runtime_of(planned: PlannedRun) -> str | None:
            launch = self._recorder.of(planned.variant).job.launch
            return launch.key if launch else None

        return [
            resume.to_regrade,
            *in_order(resume.missing, runtime_of, self._most, experiment.blueprint.seed),
        ]

    def _regrade_phases(self, resume: ResumePlan) -> list[list[Any]]:
        regrades, stale = resume.all_regrades(self._regrade or [])
        if stale:
            self._update(
                message=f"left as they were, since their tasks have changed or gone: {count(stale, 'run')}"
            )
        return [regrades]

    def _work(self, scheduler: Scheduler[Work], executor: Executor) -> None:
        while not self._end and (work := scheduler.next()):
            try:
                self._halt_on_error(partial(self._do, work, executor))
            finally:
                scheduler.done()

    def _do(self, work: Work, executor: Executor) -> None:
        with self._lock:
            self._check_limits()
        if self._end:
            return
        if isinstance(work, Regrade):
            self._count(self._recorder.regrade(work, executor, self._cancelled.is_set))
        else:
            self._count(self._recorder.run(work, executor, self._cancelled.is_set))

    def _check_limits(self) -> None:
        limit, spent = self._experiment.blueprint.limits.max_cost, self._progress.cost or 0
        if limit is not None and spent >= limit:
            advice = "resume to go on, which may spend as much again"
            self._halt(
                "stopped", f"the budget is spent: {money(spent)} of `max_cost` {money(limit)}; {advice}"
            )
        elif edited := self._pinned.edited():
            name = self._experiment.factory.relative(edited)
            self._halt("failed", f"{name} was changed during the execution; plan again and resume")

    def _count(self, run: Recorded) -> None:
        blueprint, manifest, events = self._experiment.blueprint, run.manifest, run.events
        with self._lock:
            if run.before:
                self._changes += changed_verdicts(run.before, manifest)
            else:
                self._folders.append(run.folder)
            if events.fatal:
                self._halt("failed", f"the execution stopped early: {events.fatal}")
            elif message := budget.why_uncountable(blueprint, run):
                self._halt("stopped", message)
            now = self._progress
            passes, failures = dict(now.passes), now.failures
            if run.variant:
                _tally(
                    passes, run.variant.label, manifest.verdict, run.before.verdict if run.before else None
                )
            error = (events.ending.get("error") if events.ending else None) or manifest.error
            if error and error["type"] != "Cancelled":
                outcome = str(manifest.outcome) if manifest.error else "evaluation_error"
                failures += (Failure(manifest.run_id, outcome, error["message"], bool(events.fatal)),)
            self._update(
                finished=now.finished + 1,
                regraded=now.regraded + (run.before is not None),
                cost=None if now.cost is None else now.cost + sum(filter(None, budget.costs(blueprint, run))),
                passes=passes,
                failures=failures,
            )


def _tally(
    passes: dict[str, tuple[int, int]], label: str, verdict: str | None, instead_of: str | None = None
) -> None:
    passed, graded = passes[label]
    passed += (verdict == "pass") - (instead_of == "pass")
    passes[label] = passed, graded + (verdict in ("pass", "fail")) - (instead_of in ("pass", "fail"))
