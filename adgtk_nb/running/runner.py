"""An execution from plan to results. Start reading at `Runner.execute`."""

import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from filelock import Timeout

from ..blueprint.planning.experiment import Experiment
from ..blueprint.schema.digests import digest
from ..formatting import count
from ..gateway.limits import Limits, backoff
from ..gateway.server import Gateway
from ..redaction import redact
from ..store.metrics import spent
from ..store.plans import StoredPlan, append_plans, says_the_same
from ..store.tracking_folder import experiment_lock, update_index
from ..store.views.derived_files import write_conclusion
from ..store.writing import record_killed_runs
from .hosting.host import Host
from .jobs import Job, regrade_job, run_job
from .pinned_files import PinnedFiles
from .preparing import Preparer
from .resuming.resume import ResumePlan
from .scheduler import Batch, Scheduler
from .tally import BUDGET_SPENT, Tally
from .work import Executor, Work


@dataclass(frozen=True)
class Options:
    workers: int
    resume: bool = True
    retry_failed: bool = False
    regrade: bool = False  # grade every stored answer, and make no run
    client: Any = None  # of Dask
    most_runtimes: int = 1


class Runner:
    def __init__(
        self,
        id: str,
        experiment: Experiment,
        pins: dict[str, str],
        pinned: PinnedFiles,
        options: Options,
        tally: Tally,
    ) -> None:
        self._id, self._experiment, self._pins, self._pinned = id, experiment, pins, pinned
        self._options, self._tally = options, tally
        variants = {variant.id: variant for variant in experiment.variants}
        self._run_job = cache(lambda id: run_job(experiment, variants[id]))
        self._regrade_job = cache(partial(regrade_job, experiment))

    def execute(self, secrets: dict[str, str]) -> None:
        """Make the plan's missing runs, and grade again those whose grading is out of date."""
        experiment, options, tally = self._experiment, self._options, self._tally
        with self._experiments_turn() as has_turn:
            if not has_turn:
                return
            record_killed_runs(experiment.root, experiment.name, secrets)
            resume = ResumePlan(experiment, secrets, options.resume, options.retry_failed)
            regrades, missing = self._to_do(resume)
            plan = self._store_plan(resume, has_work=bool(regrades or missing))
            tally.spent_before = sum(map(spent, resume.earlier))
            tally.begin([] if options.regrade else resume.reusable, len(regrades) + len(missing))
            if not (regrades or missing):
                return
            preparer = Preparer(resume, plan, secrets, overrule=options.regrade or resume.overrule)
            with self._open_executor() as executor:
                scheduler = Scheduler(
                    resume.ranks,
                    experiment.blueprint.seed,
                    options.workers,
                    executor.batch_size,
                    options.most_runtimes,
                )
                self._work_through(scheduler.regrade_phase(regrades), preparer, executor)
                for folder in {work.manifest.folder for work in regrades if work.manifest}:
                    write_conclusion(Path(folder))
                for stage in self._stages(resume, missing):
                    for phase in scheduler.phases(stage, self._run_job):
                        self._work_through(phase, preparer, executor)

    @contextmanager
    def _experiments_turn(self) -> Iterator[bool]:
        """Hold the experiment's lock. False if the execution was stopped while it waited for that."""
        root, name = self._experiment.root, self._experiment.name
        lock = experiment_lock(root, name)
        while not (self._tally.halted or lock.is_locked):
            try:
                lock.acquire(timeout=0.2)
            except Timeout:
                self._tally.update(message=f"waiting for another execution of {name} to end")
        try:
            self._tally.update(message="")
            yield lock.is_locked
        finally:
            with suppress(OSError):  # it is derived, and a full disk has an error of its own
                if self._tally.progress.total:
                    update_index(root, name)
            lock.release()

    def _to_do(self, resume: ResumePlan) -> tuple[list[Work], list[Work]]:
        """The runs to grade again, and those to make."""
        if self._options.regrade:
            regrades, left = resume.all_regrades()
            if left:
                message = f"left as they were, since their tasks have changed or gone: {count(left, 'run')}"
                self._tally.update(message=message)
            return regrades, resume.reruns_for_regrade()
        if not self._options.resume and resume.first_repetition > 1:
            added = f"this adds repetition {resume.first_repetition}, with new seeds"
            self._tally.update(message=f"{added}; `resume` would reuse the earlier runs instead")
        return resume.to_regrade, resume.missing

    def _store_plan(self, resume: ResumePlan, has_work: bool) -> StoredPlan:
        plan = replace(resume.today, execution_id=self._id, pins=redact(self._pins, {}))
        if has_work or not (resume.plans and says_the_same(plan, resume.plans[-1])):
            append_plans(self._experiment.root / "results", self._experiment.name, [plan])
        return plan

    @contextmanager
    def _open_executor(self) -> Iterator[Executor]:
        experiment, cancelled = self._experiment, self._tally.cancelled
        logs = experiment.root / ".tracking/logs" / self._id
        if self._options.client is not None:
            from .cluster import Cluster

            with closing(
                Cluster(
                    self._options.client, experiment, self._pinned.paths, logs, self._tally.budget, cancelled
                )
            ) as cluster:
                yield cluster
            return
        # The lock is ours, so any other folder with this prefix was left by a killed execution.
        prefix = f"adgtk-nb-{digest([str(experiment.root), experiment.name])[-12:]}-"
        for left in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
            shutil.rmtree(left, ignore_errors=True)
        has_no_network = not experiment.blueprint.isolation.network
        gateway = Gateway(Limits(self._tally.budget), self._tally.tell_trouble, with_socket=has_no_network)
        with (
            tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as scratch,
            closing(
                Host(experiment.root, logs, Path(scratch), self._options.most_runtimes, gateway, cancelled)
            ) as host,
        ):
            yield host

    def _stages(self, resume: ResumePlan, missing: list[Work]) -> Iterator[list[Work]]:
        """The runs to make. Under `stop_early`, each stage depends on the results of those before it."""
        tally = self._tally
        if not (missing and self._experiment.blueprint.stop_early):
            yield missing
            return
        from .early_stopping import EarlyStopping

        stopping, read = EarlyStopping(resume), 0
        for look in stopping.looks:
            if tally.halted:  # the runs before this look are not all made
                return
            runs, now = tally.runs, tally.progress
            stopping.add(runs[read:])
            read, saved = len(runs), len(missing) - len(stopping.needed(missing))
            tally.update(total=now.total + now.saved - saved, saved=saved, dropped=stopping.dropped)
            tally.conclusion = stopping.conclusion
            yield stopping.before(look, missing)

    def _work_through(self, batches: list[Batch], preparer: Preparer, executor: Executor) -> None:
        work = partial(self._work, deque(batches), preparer, executor)
        # Daemon threads, since those of a ThreadPoolExecutor would hold up Python's exit.
        threads = [
            threading.Thread(target=self._tally.halt_on_error, args=(work,), daemon=True)
            for _ in range(min(len(batches), self._options.workers))
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _work(self, waiting: deque[Batch], preparer: Preparer, executor: Executor) -> None:
        while batch := self._next_batch(waiting, preparer):
            job = self._regrade_job() if batch[0].is_regrade else self._run_job(batch[0].variant)
            while batch:
                batch = self._attempt(job, batch, preparer, executor)

    def _attempt(self, job: Job, batch: Batch, preparer: Preparer, executor: Executor) -> Batch:
        """Make these runs once. Returns those that get another attempt."""
        again, wait = [], 0.0
        records = executor.execute(job, [preparer.prepared(work) for work in batch])
        for work, record in zip(batch, records, strict=False):
            preparer.learn(record)
            if record.manifest.changed_data and job.batch and not self._tally.halted:
                message = f"runs change `{record.manifest.changed_data}`, so each got a fresh process"
                self._tally.update(message=message)
            how = record.ending.get("again")
            retries_used = work.attempt - 1 - work.alone
            if (
                self._tally.cancelled.is_set()
                or not how
                or (how == "later" and retries_used >= job.run_retries)
            ):
                self._tally.count(work, record)
                continue
            self._tally.spend(record)
            again.append(work._replace(attempt=work.attempt + 1, alone=work.alone or how == "alone"))
            if how == "later":
                wait = backoff(retries_used)
        return [] if again and self._tally.cancelled.wait(wait) else again

    def _next_batch(self, waiting: deque[Batch], preparer: Preparer) -> Batch | None:
        """None if there is no more, or the execution may not go on."""
        budget, tally = self._tally.budget, self._tally
        with tally.lock:
            if not waiting:
                return None
            # With the budget spent beforehand, stored replies still serve; the gateway refuses the rest.
            cost = tally.progress.cost or 0
            if budget is not None and cost >= budget and (cost or not preparer.may_be_free(waiting[0][0])):
                tally.halt(*BUDGET_SPENT)
            elif edited := self._pinned.edited():
                name = self._experiment.factory.relative(edited)
                tally.halt("failed", f"{name} was changed during the execution; plan again and resume")
            return None if tally.halted else waiting.popleft()
