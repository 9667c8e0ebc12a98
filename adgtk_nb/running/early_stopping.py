"""`stop_early` in an execution: which runs are still needed, and what was found.

Only a blueprint that has the key imports this module, since it loads pandas and scipy.
"""

from collections import defaultdict

import numpy as np

from ..errors import AdgtkError
from ..formatting import count, join
from ..stats.columns import find_column
from ..stats.stopping_rule import Race, Standing
from ..store.manifest import Manifest
from ..store.views.tables import runs_frame
from .resuming.resume import ResumePlan
from .work import Work


class EarlyStopping(Race):
    """Applies the rule to the runs that it is given. Call it from one thread at a time."""

    def __init__(self, resume: ResumePlan) -> None:
        variants, tasks = resume.experiment.variants, resume.experiment.tasks
        labels = {variant.id: variant.label for variant in variants}
        baseline = next((number for number, variant in enumerate(variants) if variant.baseline), 0)
        super().__init__(dict(resume.experiment.blueprint), labels, baseline, tasks, len(tasks))
        # No run comes before the last of these. It is where the runs of the last tasks are added.
        self.looks = [*self.rule.looks, len(tasks), len(tasks) + 1]
        self._resume = resume
        self._not_found: AdgtkError | None = None

    def add(self, manifests: list[Manifest]) -> None:
        """Add these runs, and take every look that has its runs now."""
        runs, metric = runs_frame(manifests), self.request.metric
        if runs.empty:
            return
        runs.attrs["declared_metrics"] = self._resume.experiment.declared_metrics
        try:
            find_column(runs, metric)
        except AdgtkError as error:
            runs[metric] = np.nan
            if (runs["outcome"] == "completed").any():
                self._not_found = error
        self.score(runs, metric, self._resume.first_repetition)

    def before(self, end: int, missing: list[Work]) -> list[Work]:
        """The runs to make before one of `looks`, once all runs before the previous one are added."""
        if self.standing.looked and self._not_found and np.isnan(self.scores).all():
            raise AdgtkError(f"`stop_early` cannot decide, since {self._not_found}")
        start = max((tasks for tasks in self.looks if tasks < end), default=0)
        return [run for run in self.needed(missing) if start <= self.ranks[run.task.id] < end]

    def needed(self, runs: list[Work]) -> list[Work]:
        """Those that no decision so far leaves out."""
        needs = dict(zip(self.numbers, self.needs, strict=True))
        return [run for run in runs if self.ranks[run.task.id] < needs[run.variant]]

    @property
    def dropped(self) -> dict[str, str]:
        """When and why each variant that lost was dropped, by its label. `conclusion` names the others."""
        return {
            self.labels[variant]: f"after {count(drop.tasks, 'task')}: {self.phrase(drop)}"
            for variant, drop in self.standing.dropped.items()
            if drop.reason == "worse"
        }

    @property
    def conclusion(self) -> str:
        """What was found, and what could not be. Empty until the rule or the last task ends it."""
        if not self.is_over:
            return ""
        final, tasks = self.final, count(self.rule.tasks, "task")
        if self.standing.is_decided:
            return f"stopped early after {final.looked:,} of {tasks}: {self._found(final)}"
        found, lost = self._found(final), np.isnan(self.scores[list(final.running)]).sum()
        if lost and not final.is_decided:
            found += f"; {count(lost, 'run')} gave no result, and no decision may depend on those"
        return f"after all {tasks}: {found}"

    def _found(self, final: Standing) -> str:
        if self.rule.goal == "best":
            result = "is the best" if final.is_decided else "are still tied, since no difference is clear"
            return f"{join(self.labels[variant] for variant in final.running)} {result}"
        alike, undecided = defaultdict(list), f"not clearly different from {self.labels[self.rule.baseline]}"
        for variant, label in enumerate(self.labels):
            if variant != self.rule.baseline:
                drop = final.dropped.get(variant)
                alike[self.phrase(drop) if drop else undecided].append(label)
        return "; ".join(f"{join(own)} {'are' if own[1:] else 'is'} {words}" for words, own in alike.items())
