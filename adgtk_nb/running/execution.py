"""An execution: a plan being carried out in the background."""

import logging
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from ..planning.variants import Variant
from ..redaction import redact, redact_folder, secret_values
from ..schema.task import Task
from ..schema.values import to_json
from ..store import tracking
from ..store.manifests import conclude
from ..store.reading import Manifest, read_manifest
from ..store.writing import unfinished_runs
from . import remote
from .accounts import Entry, tally
from .host import Host
from .jobs import Job, regrade_job, run_job
from .machine import lacks
from .past import Past
from .progress import Progress, State
from .recording import Performer, Recorder, changed_verdicts
from .resume import Ledger, Slot
from .schedule import Watch, blocks, most_alive

if TYPE_CHECKING:
    import pandas as pd

Step = Callable[[Performer], None]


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
        self.id = tracking.new_execution_id()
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
        self._most = most_alive(jobs, self._experiment.blueprint.limits.max_runtimes)
        logs = tracking.log_folder(self._experiment.root, self.id)
        self._open: Callable[[], Performer]
        if executor is None:
            lacking, self._workers = lacks(jobs), workers or 1
            self._open = partial(Host, self._experiment.root, logs, self._most)
        else:
            cluster = remote.cluster()
            lacking, self._workers = cluster.lacks(executor, jobs), workers or cluster.capacity(executor)
            self._open = partial(
                cluster.Cluster, executor, self._experiment.root, self._pinned_paths(), logs, self._most
            )
        if lacking:
            raise AdgtkError("\n".join(lacking))
        if executor is None and (note := kernel_note(jobs[0].source)):
            warnings.warn(f"{plan.name}: {note}", stacklevel=5)
        self._watch = Watch(self._pinned_paths())
        threading.Thread(target=self._main, name=f"execution of {plan.name}", daemon=True).start()

    @property
    def progress(self) -> Progress:
        """The `state`, the runs `finished` of `total`, `cost`, `failures` and `passes` just now."""
        return self._progress

    @property
    def runs(self) -> "pd.DataFrame":
        """This execution's rows so far. With `resume`, the earlier runs that stand are among them."""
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

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except AdgtkError as error:
            self._halt("failed", str(error))
        except OSError as error:
            where = f" ({error.filename})" if error.filename else ""
            advice = "what had finished is kept; mend that, then resume"
            self._halt("failed", f"results cannot be written: {error.strerror or error}{where}; {advice}")
        except BaseException as error:
            self._bug = self._bug or error
            self._halt("failed", f"{type(error).__name__}: {error}")

    def _main(self) -> None:
        self._guarded(self._under_lock)
        state, message = self._end or ("done", self._progress.message)
        self._update(state=state, message=message)
        self._over.set()

    def _under_lock(self) -> None:
        root, name = self._experiment.root, self._experiment.name
        lock = tracking.experiment_lock(root, name)
        while not self._cancelled.is_set():
            with suppress(Timeout), lock.acquire(timeout=0.2):
                try:
                    for folder in unfinished_runs(root, name):
                        redact_folder(folder, self._secrets)
                        conclude(folder)
                    self._carry_out()
                finally:
                    self._guarded(partial(tracking.update_index, root, name))
                return
            self._update(message=f"waiting for another execution of {name} to end")

    def _carry_out(self) -> None:
        self._update(message="")
        ledger = Ledger(self._experiment, self._resume)
        self._recorder = Recorder(ledger, self.id, self.plan.pins)
        rounds = list(self._regrades(ledger) if self._regrade is not None else self._rounds(ledger))
        total = sum(map(len, rounds))
        self._update(state="running", total=total, began=time.monotonic(), cost=0 if ledger.prices else None)
        if total:
            with closing(self._open()) as performer:
                for steps in rounds:
                    self._in_parallel(steps, performer)

    def _rounds(self, ledger: Ledger) -> Iterator[Sequence[Step]]:
        standing, missing, _ = ledger.weighed
        ungraded = [(slot, run) for slot, run in standing if ledger.needs_grading(slot.task, run)]
        if missing or ungraded:
            stored = redact(
                self.plan.to_dict() | {"blueprint": to_json(self._experiment.blueprint.to_dict())},
                self._secrets,
            )
            tracking.store_plan(self._experiment.root, stored, self.id, ledger.first_repetition)
        for run, reason in ledger.asides():
            self._recorder.amend(run, set_aside=reason)
        for run in ledger.deposed():
            self._recorder.amend(run, baseline=False)
        passes = {variant.label: (0, 0) for variant in self._experiment.variants}
        for slot, run in standing:
            if ledger.needs_labels(slot.variant, run):
                self._recorder.relabel(slot.variant, run)
            tally(passes, slot.variant.label, run.verdict)
        self._folders += [run.folder for _, run in standing]
        self._update(standing=len(standing), passes=passes)
        yield [partial(self._regrade_one, s.task, run, s.variant, ledger.overrule) for s, run in ungraded]
        ordered = blocks(
            missing,
            lambda slot: self._recorder.job(slot.variant).launch,
            self._most,
            self._experiment.blueprint.seed,
        )
        yield from ([partial(self._run_one, slot) for slot in block] for block in ordered)

    def _regrades(self, ledger: Ledger) -> Iterator[Sequence[Step]]:
        tasks = {task.id: task for task in self._regrade or ()}
        runs = [run for run in reversed(ledger.past) if run.counts and (run.gradable or run.overrulable)]
        current = [
            (tasks[r.task_id], r)
            for r in runs
            if r.task_id in tasks and ledger.hashes(tasks[r.task_id])[0] == r.task_hash
        ]
        if stale := len(runs) - len(current):
            self._update(
                message=f"left as they were, since their tasks have changed or gone: {count(stale, 'run')}"
            )
        yield [partial(self._regrade_one, task, run, None, True) for task, run in current]

    def _in_parallel(self, steps: Sequence[Step], performer: Performer) -> None:
        queue = iter(steps)

        def work() -> None:
            while step := self._next(queue):
                self._guarded(partial(step, performer))

        threads = [
            threading.Thread(target=work, name=f"execution of {self.plan.name}", daemon=True)
            for _ in steps[: self._workers]
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _next(self, queue: Iterator[Step]) -> Step | None:
        with self._lock:
            if self._end or not (step := next(queue, None)):
                return None
            budget, spent = self._experiment.blueprint.limits.max_cost, self._progress.cost or 0
            if budget is not None and spent >= budget:
                advice = "resume to go on, which may spend as much again"
                self._halt(
                    "stopped", f"the budget is spent: {money(spent)} of `max_cost` {money(budget)}; {advice}"
                )
            elif edited := self._watch.edited():
                name = (
                    edited.relative_to(self._experiment.root)
                    if edited.is_relative_to(self._experiment.root)
                    else edited
                )
                self._halt("failed", f"{name} was changed during the execution; plan again and resume")
            return None if self._end else step

    def _run_one(self, slot: Slot, performer: Performer) -> None:
        folder, manifest, record = self._recorder.run(slot, performer, self._cancelled.is_set)
        self._folders.append(str(folder))
        self._count(Entry(self._experiment.blueprint, manifest, record, slot.variant))

    def _regrade_one(
        self, task: Task, run: Past, variant: Variant | None, overrule: bool, performer: Performer
    ) -> None:
        before, after, record = self._recorder.regrade(task, run, overrule, performer, self._cancelled.is_set)
        self._changes += changed_verdicts(before, after)
        self._count(Entry(self._experiment.blueprint, after, record, variant, before["verdict"]))

    def _count(self, entry: Entry) -> None:
        with self._lock:
            self._end = self._end or entry.halt()
            self._update(**entry.added_to(self._progress))
