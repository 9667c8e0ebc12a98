"""An execution as users hold it: a plan being carried out in the background."""

import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..blueprint.planning.plan import Plan
from ..errors import AdgtkError
from ..formatting import brief
from .progress import Progress, ProgressBar
from .runner import Runner
from .tally import CANCELLED

if TYPE_CHECKING:
    import pandas as pd

_under_way: list["Execution"] = []  # in this process


def executions_under_way(root: Path) -> list["Execution"]:
    return [execution for execution in list(_under_way) if execution.root == root]


class Execution:
    """Runs under way, from `Project.start`.

    Example:
        execution = lab.start("depth", workers=4)
        execution.runs       # the rows so far
        execution.wait()     # or execution.cancel()
    """

    def __init__(self, plan: Plan, workers: int | None, executor: Any = None, **how: bool) -> None:
        if workers is not None and (not isinstance(workers, int) or workers < 1):
            raise AdgtkError(f"`workers` is a whole number from 1 up, not {brief(workers)}")
        runner = Runner(plan, workers, executor, **how)
        self.plan, self.root, self.id = plan, runner.experiment.root, runner.id
        self._tally, self._over = runner.tally, threading.Event()
        _under_way.append(self)
        threading.Thread(target=self._run_to_end, args=(runner,), daemon=True).start()

    def _run_to_end(self, runner: Runner) -> None:
        self._tally.halt_on_error(runner.execute)
        _under_way.remove(self)
        self._tally.end()
        self._over.set()

    def __repr__(self) -> str:
        now = self.progress
        return f"<execution of {self.plan.name}: {now.state}, {now.finished:,} of {now.total:,}>"

    @property
    def progress(self) -> Progress:
        """The `state`, the runs `finished` of `total`, `cost`, `failures` and `passes` just now."""
        with self._tally.lock:
            return replace(self._tally.progress, passes=self._tally.passes)

    @property
    def runs(self) -> "pd.DataFrame":
        """This execution's rows so far. With `resume`, the earlier runs that it reuses are among them."""
        from ..store.views.tables import runs_frame

        return runs_frame(self._tally.runs)

    @property
    def changed_verdicts(self) -> "pd.DataFrame":
        """A row for each run or item that it has regraded to another verdict."""
        from ..store.views.tables import changed_verdicts

        return changed_verdicts(self._tally.regraded)

    def wait(self, timeout: float | None = None, *, progress_bar: bool = False) -> "pd.DataFrame":
        """Block until it has ended, and return `runs`. An interrupt cancels it.

        Raises:
            AdgtkError: it could not go on, as with a bad key. What had finished is kept.
            TimeoutError: it is still running after `timeout` seconds.
        """
        until = time.monotonic() + (float("inf") if timeout is None else timeout)
        bar = ProgressBar(self.plan.name) if progress_bar else None
        try:
            while not self._over.wait(0.1):
                if bar:
                    bar.draw(self._tally.progress)
                if time.monotonic() >= until:
                    raise TimeoutError(f"{self!r} has not ended after {timeout:g} s")
        except KeyboardInterrupt:
            self.cancel()
            raise
        finally:
            if bar:
                bar.close(self._tally.progress)
        if self._tally.bug:
            raise self._tally.bug
        if self.progress.state == "failed":
            raise AdgtkError(self.progress.message)
        return self.runs

    def stop(self) -> None:
        """Start no further run, and return at once. Those under way may finish, so no request is wasted."""
        self._tally.halt("cancelled", CANCELLED)

    def cancel(self) -> None:
        """Stop, and return once it has. Finished runs are kept; started ones are recorded as `cancelled`."""
        self.stop()
        self._tally.cancelled.set()
        self._over.wait()
