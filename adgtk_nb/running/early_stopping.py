"""`stop_early` in an execution: the scores so far, and which runs are still needed.

Only a blueprint that has the key imports this module, since it loads pandas and scipy.
"""

import numpy as np
import pandas as pd

from ..blueprint.planning.interim_looks import looks
from ..errors import AdgtkError
from ..formatting import count
from ..stats.columns import find_column, numbers
from ..stats.measurements import declaration, usable
from ..stats.stopping_rule import Rule, Standing, replay
from ..store.manifest import Manifest
from ..store.tables import runs_frame
from .resume import ResumePlan
from .work import Work


class EarlyStopping:
    """Applies the rule to the runs that it is given. Call it from one thread at a time."""

    def __init__(self, resume: ResumePlan) -> None:
        experiment, blueprint = resume.experiment, resume.experiment.blueprint
        assert blueprint.stop_early
        self._resume, self._request = resume, blueprint.stop_early
        self._variants, self._tasks = experiment.variants, len(experiment.tasks)
        self.looks = [*looks(self._tasks), self._tasks]  # and the end
        self._numbers = {variant.id: number for number, variant in enumerate(self._variants)}
        self._ranks = resume.ranks
        shape = len(self._variants), self._tasks, blueprint.repetitions
        self._scores, self._made = np.full(shape, np.nan), np.zeros(shape, dtype=bool)
        self._standing = Standing(tuple(self._numbers.values()))
        self._lower_is_better: bool | None = None  # None until a run has the metric
        self._not_found: AdgtkError | None = None

    def add(self, manifests: list[Manifest]) -> None:
        """Add these runs, and take every look that has its runs now."""
        runs = runs_frame(manifests)
        if runs.empty:
            return
        runs.attrs["declared_metrics"] = self._resume.experiment.declared_metrics
        cells = (
            [self._numbers[variant] for variant in runs["variant_id"]],
            [self._ranks[task] for task in runs["task_id"]],
            runs["repetition"].to_numpy(dtype=int) - self._resume.first_repetition,
        )
        self._made[cells], self._scores[cells] = True, self._values(runs)
        baseline = next((n for n, variant in enumerate(self._variants) if variant.baseline), 0)
        goal, margin = self._request.goal, self._request.margin
        rule = Rule(goal, self._tasks, margin, bool(self._lower_is_better), baseline)
        reached = self._made.all(axis=2).cumprod(axis=1).sum(axis=1)
        self._standing = replay(self._scores, reached, rule, self._standing)

    def _values(self, runs: pd.DataFrame) -> np.ndarray:
        metric = self._request.metric
        try:
            find_column(runs, metric)
        except AdgtkError as error:
            if (runs["outcome"] == "completed").any():
                self._not_found = error
            return np.full(len(runs), np.nan)
        self._lower_is_better = declaration(runs, metric).get("direction") == "lower_is_better"
        return np.where(usable(runs, metric), numbers(runs, metric), np.nan)

    def before(self, look: int, missing: list[Work]) -> list[Work]:
        """The runs to make before one of `looks`, once all runs before the previous one are added."""
        if self._standing.looked and self._not_found and self._lower_is_better is None:
            raise AdgtkError(f"`stop_early` cannot decide, since {self._not_found}")
        start = max((tasks for tasks in self.looks if tasks < look), default=0)
        return [run for run in self.needed(missing) if start <= self._ranks[run.task.id] < look]

    def needed(self, runs: list[Work]) -> list[Work]:
        """Those that no decision so far leaves out."""
        needs = {id: self._standing.needs(number, self._tasks) for id, number in self._numbers.items()}
        return [run for run in runs if self._ranks[run.task.id] < needs[run.variant]]

    @property
    def dropped(self) -> dict[str, str]:
        """When and why each variant was dropped, by its label."""
        labels = [variant.label for variant in self._variants]
        return {
            labels[variant]: f"after {count(drop.tasks, 'task')}: {drop.phrase(labels[drop.rival])}"
            for variant, drop in self._standing.dropped.items()
        }

    @property
    def conclusion(self) -> str:
        """Empty unless the rule has ended the experiment."""
        if not self._standing.is_decided:
            return ""
        answer = "every difference from the baseline is decided"
        if self._request.goal == "best":
            answer = f"{self._variants[self._standing.running[0]].label} is the best"
        return f"stopped early after {self._standing.looked:,} of {count(self._tasks, 'task')}: {answer}"
