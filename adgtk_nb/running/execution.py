"""An execution as users hold it: a plan being carried out in the background."""

import threading
import time
import uuid
import warnings
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..blueprint.planning.experiment import Experiment
from ..blueprint.planning.plan import Plan
from ..errors import AdgtkError
from ..formatting import brief
from ..kernels import missing_kernel_warning
from ..redaction import secret_values
from .hosting.environment import missing_requirements
from .jobs import Job, regrade_job, run_job
from .pinned_files import PinnedFiles
from .progress import Progress, ProgressBar
from .runner import Options, Runner
from .tally import CANCELLED, Tally

if TYPE_CHECKING:
    import pandas as pd

_WORDS = {True: "pass", False: "fail", None: "unknown"}
_under_way: list["Execution"] = []  # in this process


def executions_under_way(root: Path) -> list["Execution"]:
    return [execution for execution in list(_under_way) if execution.root == root]


class Execution:
    """Runs under way, from `Project.start`.

    Example:
        execution = lab.start("depth", workers=4, resume=True)
        execution.runs       # the rows so far
        execution.wait()     # or execution.cancel()
    """

    def __init__(self, plan: Plan, workers: int | None, executor: Any = None, **how: bool) -> None:
        experiment = plan.experiment
        assert experiment
        if workers is not None and (not isinstance(workers, int) or workers < 1):
            raise AdgtkError(f"`workers` is a whole number from 1 up, not {brief(workers)}")
        self.plan, self.root = plan, experiment.root
        self.id = f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{uuid.uuid4().hex[:4]}"  # it sorts by time
        jobs = [regrade_job(experiment)] if how.get("regrade") else _distinct_jobs(experiment)
        for variant in experiment.variants:  # now, since the notebook goes on and may change them
            experiment.cell_objects(variant)
        if executor is None:
            missing = missing_requirements(jobs)
        else:
            from . import cluster

            missing = cluster.missing_requirements(executor, jobs)
            workers = workers or cluster.capacity(executor)
        if missing:
            raise AdgtkError("\n".join(missing))
        if executor is None and (note := missing_kernel_warning(jobs[0].source)):
            warnings.warn(f"{plan.name}: {note}", stacklevel=4)
        has_fixed_port = any(job.launch and not job.launch.has_own_port for job in jobs)
        most_runtimes = 1 if has_fixed_port else experiment.blueprint.limits.max_runtimes
        options = Options(workers or 1, client=executor, most_runtimes=most_runtimes, **how)
        paths = [*(pin.path for pin in plan._pins.values()), *(task.folder for task in experiment.tasks)]
        self._tally, self._over = Tally(experiment), threading.Event()
        runner = Runner(
            self.id, experiment, plan.pins, PinnedFiles(filter(None, paths)), options, self._tally
        )
        secrets = secret_values({name for job in jobs for name in job.spec.secrets})
        _under_way.append(self)
        threading.Thread(
            target=self._run_to_end, args=(runner, secrets), name=repr(self), daemon=True
        ).start()

    def _run_to_end(self, runner: Runner, secrets: dict[str, str]) -> None:
        self._tally.halt_on_error(lambda: runner.execute(secrets))
        _under_way.remove(self)
        self._tally.end()
        self._over.set()

    def __repr__(self) -> str:
        now = self.progress
        return f"<execution of {self.plan.name}: {now.state}, {now.finished:,} of {now.total:,}>"

    @property
    def progress(self) -> Progress:
        """The `state`, the runs `finished` of `total`, `cost`, `failures` and `passes` just now."""
        return self._tally.progress

    @property
    def runs(self) -> "pd.DataFrame":
        """This execution's rows so far. With `resume`, the earlier runs that it reuses are among them."""
        from ..store.views.tables import runs_frame

        return runs_frame(self._tally.runs)

    @property
    def changed_verdicts(self) -> "pd.DataFrame":
        """A row for each run or item that it has regraded to another verdict."""
        import pandas as pd

        rows = []
        for before, run in sorted(self._tally.regraded, key=lambda pair: int(pair[1].run_id)):
            verdicts = [(run.task_id, before.verdict, run.verdict, run.output)]
            for old, new in zip(before.items, run.items, strict=True):
                verdicts.append((new["task_id"], _WORDS[old["passed"]], _WORDS[new["passed"]], new["output"]))
            for task, was, now, output in verdicts:
                if was != now:
                    rows.append(
                        [
                            run.experiment_name,
                            run.run_id,
                            task,
                            run.variant_id,
                            run.repetition,
                            was,
                            now,
                            output,
                        ]
                    )
        ids = ["experiment_name", "run_id", "task_id", "variant_id", "repetition"]
        return pd.DataFrame(rows, columns=[*ids, "verdict_before", "verdict", "output"])

    def wait(self, timeout: float | None = None, *, progress_bar: bool = False) -> "pd.DataFrame":
        """Block until it has ended, and return `runs`. An interrupt cancels it.

        Raises:
            AdgtkError: it could not go on, as with a bad key. What had finished is kept.
            TimeoutError: it is still running after `timeout` seconds.
        """
        until = time.monotonic() + (float("inf") if timeout is None else timeout)
        with ProgressBar(self.plan.name, lambda: self.progress, shown=progress_bar) as bar:
            try:
                # Short waits, since Windows hears Ctrl-C only between them.
                while not self._over.wait(min(0.1, max(0, until - time.monotonic()))):
                    bar.draw()
                    if time.monotonic() >= until:
                        raise TimeoutError(f"{self!r} has not ended after {timeout:g} s")
            except KeyboardInterrupt:
                self.cancel()
                raise
        if self._tally.bug:
            raise self._tally.bug
        if self.progress.state == "failed":
            raise AdgtkError(self.progress.message)
        return self.runs

    def stop(self) -> None:
        """Start no further run, and return at once. Those under way may finish, so no request is wasted."""
        self._tally.halt(*CANCELLED)

    def cancel(self) -> None:
        """Stop, and return once it has. Finished runs are kept; started ones are recorded as `cancelled`."""
        self.stop()
        self._tally.cancelled.set()
        if not getattr(self._tally.telling, "active", False):
            self._over.wait()

    def watch(self, listener: Callable[[Progress], None]) -> None:
        """Call `listener(progress)` now and at each change, from the execution's threads."""
        with self._tally.lock:
            self._tally.listeners.append(listener)
            self._tally.tell(listener)


def _distinct_jobs(experiment: Experiment) -> list[Job]:
    """Enough of them to show all that the runs need of a machine."""
    distinct = {
        (variant.server, variant.agent, repr([variant.agent_parameters, list(variant.variables)])): variant
        for variant in experiment.variants
    }
    return [run_job(experiment, variant) for variant in distinct.values()]
