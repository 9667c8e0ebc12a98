"""`stop_early` in an execution: the scores so far, and which runs are still needed.

Only a blueprint that has the key imports this module, since it loads pandas and scipy.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..errors import AdgtkError
from ..formatting import count, join
from ..stats.columns import find_column, numbers
from ..stats.measurements import declaration, usable
from ..stats.methods.stopping_rule import Rule, Standing, in_stopping_order, look, replay
from ..store.manifest import Manifest
from ..store.views.tables import runs_frame
from .resuming.resume import ResumePlan
from .work import Work


class EarlyStopping:
    """Applies the rule to the runs that it is given. Call it from one thread at a time."""

    def __init__(self, resume: ResumePlan) -> None:
        experiment, blueprint = resume.experiment, resume.experiment.blueprint
        assert blueprint.stop_early
        self._resume, self._request = resume, blueprint.stop_early
        self._variants, self._tasks = experiment.variants, len(experiment.tasks)
        self._numbers = {variant.id: number for number, variant in enumerate(self._variants)}
        ordered, clusters = in_stopping_order(experiment.tasks, blueprint.seed)
        self._ranks = {task.id: rank for rank, task in enumerate(ordered)}
        baseline = next((number for number, variant in enumerate(self._variants) if variant.baseline), 0)
        self._rule = Rule(self._request.goal, self._tasks, self._request.margin, False, baseline, clusters)
        # No run comes before the last of these. It is where the runs of the last tasks are added.
        self.looks = [*self._rule.looks, self._tasks, self._tasks + 1]
        shape = len(self._variants), self._tasks, blueprint.repetitions
        self._scores, self._made = np.full(shape, np.nan), np.zeros(shape, dtype=bool)
        self._standing = Standing(tuple(self._numbers.values()))
        self._has_metric = False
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
        reached = self._made.all(axis=2).cumprod(axis=1).sum(axis=1)
        self._standing = replay(self._scores, reached, self._rule, self._standing)

    def _values(self, runs: pd.DataFrame) -> np.ndarray:
        metric = self._request.metric
        try:
            find_column(runs, metric)
        except AdgtkError as error:
            if (runs["outcome"] == "completed").any():
                self._not_found = error
            return np.full(len(runs), np.nan)
        lower_is_better = declaration(runs, metric).get("direction") == "lower_is_better"
        self._has_metric, self._rule = True, replace(self._rule, lower_is_better=lower_is_better)
        return np.where(usable(runs, metric), numbers(runs, metric), np.nan)

    def before(self, end: int, missing: list[Work]) -> list[Work]:
        """The runs to make before one of `looks`, once all runs before the previous one are added."""
        if self._standing.looked and self._not_found and not self._has_metric:
            raise AdgtkError(f"`stop_early` cannot decide, since {self._not_found}")
        start = max((tasks for tasks in self.looks if tasks < end), default=0)
        return [run for run in self.needed(missing) if start <= self._ranks[run.task.id] < end]

    def needed(self, runs: list[Work]) -> list[Work]:
        """Those that no decision so far leaves out."""
        needs = {id: self._standing.needs(number, self._tasks) for id, number in self._numbers.items()}
        return [run for run in runs if self._ranks[run.task.id] < needs[run.variant]]

    @property
    def dropped(self) -> dict[str, str]:
        """When and why each variant that lost was dropped, by its label. `conclusion` names the others."""
        return {
            self._label(variant): f"after {count(drop.tasks, 'task')}: {drop.phrase(self._label(drop.rival))}"
            for variant, drop in self._standing.dropped.items()
            if drop.reason == "worse"
        }

    @property
    def conclusion(self) -> str:
        """What was found, and what could not be. Empty until the rule or the last task ends it."""
        standing, tasks = self._standing, count(self._tasks, "task")
        if standing.is_decided:
            when = f"stopped early after {standing.looked:,} of {tasks}"
        elif self._made[list(standing.running)].all():
            when, standing = f"after all {tasks}", look(self._scores, self._rule, standing)
        else:
            return ""
        found = self._best(standing) if self._rule.goal == "best" else self._differences(standing)
        lost = int(np.isnan(self._scores[list(standing.running)]).sum())
        if lost and not standing.is_decided:
            found += f"; {count(lost, 'run')} gave no result, and no decision may depend on those"
        return f"{when}: {found}"

    def _best(self, standing: Standing) -> str:
        running = join(map(self._label, standing.running))
        if standing.is_decided:
            return f"{running} is the best"
        return f"{running} are still tied, since no difference between them is clear"

    def _differences(self, standing: Standing) -> str:
        found: dict[str, list[str]] = {}
        for variant in range(len(self._variants)):
            drop, baseline = standing.dropped.get(variant), self._label(self._rule.baseline)
            if variant != self._rule.baseline:
                phrase = drop.phrase(baseline) if drop else f"not clearly different from {baseline}"
                found.setdefault(phrase, []).append(self._label(variant))
        return "; ".join(
            f"{join(labels)} {'is' if len(labels) == 1 else 'are'} {phrase}"
            for phrase, labels in found.items()
        )

    def _label(self, variant: int) -> str:
        return self._variants[variant].label
