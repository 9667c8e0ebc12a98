"""An execution from plan to results. Start reading at `Runner.execute`."""

import shutil
import sys
import tempfile
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from ..blueprint.planning.plan import Plan
from ..blueprint.schema.digests import digest
from ..errors import AdgtkError
from ..formatting import count
from ..gateway.limits import Limits, backoff
from ..gateway.server import Gateway
from ..kernels import choose_kernel
from ..redaction import redact, secret_values
from ..store.metrics import spent
from ..store.plans import StoredPlan, append_plans, says_the_same
from ..store.tracking_folder import experiment_lock, update_index
from ..store.views.derived_files import write_conclusion
from ..store.writing import record_killed_runs
from .hosting.environment import missing_requirements
from .hosting.host import Host
from .jobs import Job, distinct_jobs, make_job
from .pinned_files import PinnedFiles
from .preparing import Preparer
from .resuming.resume import ResumePlan
from .scheduler import Batch, batch_size, phases, split
from .tally import BUDGET_SPENT, Tally
from .work import Work

if TYPE_CHECKING:
    from .cluster import Cluster


class Runner:
    """Creating one checks that this machine, or the Dask cluster of `client`, can make the plan's runs.

    With `regrade` it grades every stored answer, and makes no run.
    """

    def __init__(
        self,
        plan: Plan,
        workers: int | None,
        client: Any,
        *,
        resume: bool = True,
        retry_failed: bool = False,
        regrade: bool = False,
    ) -> None:
        assert plan.experiment
        experiment = self.experiment = plan.experiment
        self.id = f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{uuid.uuid4().hex[:4]}"  # it sorts by time
        self.tally = Tally(experiment)
        self._pins, self._client = plan.pins, client
        self._resume, self._retry_failed, self._regrade = resume, retry_failed, regrade
        paths = [*(pin.path for pin in plan._pins.values()), *(task.folder for task in experiment.tasks)]
        self._pinned = PinnedFiles(filter(None, paths))
        variants = {variant.id: variant for variant in experiment.variants}
        self._job = cache(lambda id: make_job(experiment, variants.get(id)))  # of a variant, or of regrades
        for variant in experiment.variants:  # now, since the notebook goes on and may change them
            experiment.cell_objects(variant)
        jobs = [self._job(None)] if regrade else distinct_jobs(experiment)
        self._secrets = secret_values({name for job in jobs for name in job.spec.secrets}, experiment.root)
        self._check_machines(jobs)
        # An adaptive cluster may have no worker yet.
        self._workers = workers or (client and sum(client.nthreads().values())) or 1

    def _check_machines(self, jobs: list[Job]) -> None:
        if self._client is None:
            missing = missing_requirements(jobs)
        else:
            from .cluster import missing_on_workers

            missing = missing_on_workers(self._client, jobs)
        if missing:
            raise AdgtkError("\n".join(missing))
        kernel = choose_kernel(jobs[0].notebook.source, "auto") if self._client is None else None
        if kernel and kernel.requested not in ("", kernel.name):
            warning = f"the kernel {kernel.requested!r} is not installed, so runs use {sys.executable}"
            warnings.warn(f"{self.experiment.name}: {warning}", stacklevel=6)

    def execute(self) -> None:
        """Wait for the experiment's lock, unless stopped first, and carry out the plan."""
        root, name, tally = self.experiment.root, self.experiment.name, self.tally
        lock = experiment_lock(root, name)
        while not lock.is_locked:
            if tally.halted:
                return
            try:
                lock.acquire(timeout=0.2)
            except Timeout:
                tally.update(message=f"waiting for another execution of {name} to end")
        try:
            tally.update(message="")
            self._carry_out()
        finally:
            with suppress(OSError):  # it is derived, and a full disk has an error of its own
                if tally.progress.total:
                    update_index(root, name)
            lock.release()

    def _carry_out(self) -> None:
        """Make the plan's missing runs, and grade again those whose grading is out of date."""
        experiment, tally = self.experiment, self.tally
        record_killed_runs(experiment.root, experiment.name, self._secrets)
        resume = ResumePlan(experiment, self._secrets, self._resume, self._retry_failed)
        regrades, missing = self._to_do(resume)
        plan = self._store_plan(resume, has_work=bool(regrades or missing))
        tally.spent_before = sum(map(spent, resume.earlier))
        tally.begin([] if self._regrade else resume.reused_runs, len(regrades) + len(missing))
        if not (regrades or missing):
            return
        preparer = Preparer(resume, plan, self._secrets, self._regrade)
        with self._open_executor() as executor:
            size = partial(batch_size, executor.largest_batch, self._workers)
            self._work_through(split(regrades, size(len(regrades))), preparer, executor)
            for folder in {work.manifest.folder for work in regrades if work.manifest}:
                write_conclusion(Path(folder))
            for stage in self._stages(resume, missing):
                for phase in phases(experiment, stage, self._job, size(len(stage))):
                    self._work_through(phase, preparer, executor)

    def _to_do(self, resume: ResumePlan) -> tuple[list[Work], list[Work]]:
        """The runs to grade again, and those to make."""
        if self._regrade:
            regrades, left = resume.all_regrades()
            if left:
                message = f"left as they were, since their tasks have changed or gone: {count(left, 'run')}"
                self.tally.update(message=message)
            return regrades, resume.reruns_for_regrade()
        if not self._resume and resume.first_repetition > 1:
            added = f"this adds repetition {resume.first_repetition}, with new seeds"
            self.tally.update(message=f"{added}; `resume` would reuse the earlier runs instead")
        return resume.to_regrade, resume.missing

    def _store_plan(self, resume: ResumePlan, has_work: bool) -> StoredPlan:
        plan = replace(resume.today, execution_id=self.id, pins=redact(self._pins, {}))
        if has_work or not (resume.plans and says_the_same(plan, resume.plans[-1])):
            append_plans(self.experiment.root / "results", self.experiment.name, [plan])
        return plan

    @contextmanager
    def _open_executor(self) -> Iterator["Host | Cluster"]:
        experiment, tally = self.experiment, self.tally
        root, network = experiment.root, experiment.blueprint.isolation.network
        logs = root / ".tracking/logs" / self.id
        if self._client is not None:
            from .cluster import Cluster

            with closing(Cluster(self._client, experiment, self._pinned.paths, logs, tally)) as cluster:
                yield cluster
            return
        # The lock is ours, so any other folder with this prefix was left by a killed execution.
        prefix = f"adgtk-nb-{digest([str(root), experiment.name])[-12:]}-"
        for left in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
            shutil.rmtree(left, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as scratch:
            gateway = Gateway(Limits(tally.budget), lambda what: tally.update(trouble=what), not network)
            with closing(Host(root, logs, Path(scratch), gateway, tally.cancelled)) as host:
                yield host

    def _stages(self, resume: ResumePlan, missing: list[Work]) -> Iterator[list[Work]]:
        """The runs to make. Under `stop_early`, each stage depends on the results of those before it."""
        tally = self.tally
        if not (missing and self.experiment.blueprint.stop_early):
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

    def _work_through(self, batches: list[Batch], preparer: Preparer, executor: "Host | Cluster") -> None:
        waiting = deque(batches)

        def work() -> None:
            while batch := self._next_batch(waiting, preparer):
                while batch:
                    batch = self._attempt(batch, preparer, executor)

        # Daemon threads, since those of a ThreadPoolExecutor would hold up Python's exit.
        threads = [
            threading.Thread(target=self.tally.halt_on_error, args=(work,), daemon=True)
            for _ in batches[: self._workers]
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _next_batch(self, waiting: deque[Batch], preparer: Preparer) -> Batch | None:
        """None if there is no more, or the execution may not go on."""
        tally = self.tally
        with tally.lock:
            if not waiting:
                return None
            # With the budget spent beforehand, stored replies still serve; the gateway refuses the rest.
            cost, budget = tally.progress.cost or 0, tally.budget
            if budget is not None and cost >= budget and (cost or not preparer.may_be_free(waiting[0][0])):
                tally.halt("stopped", BUDGET_SPENT)
            edited = self._pinned.edited()
            if edited:
                name = self.experiment.factory.relative(edited)
                tally.halt("failed", f"{name} was changed during the execution; plan again and resume")
            return None if tally.halted else waiting.popleft()

    def _attempt(self, batch: Batch, preparer: Preparer, executor: "Host | Cluster") -> Batch:
        """Make these runs once. Returns those that get another attempt."""
        job = self._job(None if batch[0].is_regrade else batch[0].variant)
        records = executor.execute(job, [preparer.prepared(work) for work in batch])
        tally, again, wait = self.tally, [], 0.0
        for work, record in zip(batch, records, strict=False):  # a cancel leaves some without a record
            preparer.learn(record.manifest)
            tally.spend(record)
            variable = record.manifest.changed_data
            if variable and job.batch and not tally.halted:
                tally.update(message=f"runs change `{variable}`, so each got a fresh process")
            for message in record.manifest.warnings_of("absent")[:1]:
                tally.update(message=message)
            how = None if tally.cancelled.is_set() else record.ending.get("again")
            retries_used = work.attempt - 1 - work.alone
            if how == "alone":
                again.append(work._replace(attempt=work.attempt + 1, alone=True))
            elif how == "later" and retries_used < job.blueprint.run_retries:
                again.append(work._replace(attempt=work.attempt + 1))
                wait = backoff(retries_used)
            else:
                tally.count(work, record)
        return [] if again and tally.cancelled.wait(wait) else again
