"""Where an experiment's variants stand, by the rule of `stop_early`, whether or not it had the key."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..blueprint.schema.blueprint import StopEarly
from ..blueprint.schema.task import Task
from ..datasets.selection import seeded_order
from ..errors import AdgtkError
from ..stats.measurements import Measurements, find_column, measurements
from ..stats.stopping_rule import Rule, Standing, look, replay
from .analysis import Analysis, Grouping, latest_stopping_blueprint, variant_columns


@dataclass(frozen=True)
class Standings:
    """Variants are numbered as the levels of `analysis`."""

    analysis: Analysis  # by variant, of the metric that decides
    rule: Rule
    scores: np.ndarray  # as the rule takes them
    reached: np.ndarray
    early: Standing  # after the early looks
    final: Standing  # after the last task, if the runs got there

    @property
    def saved(self) -> list[int]:
        """For each variant, the runs that the rule leaves out and that were not made."""
        tasks, repetitions = self.rule.tasks, self.scores.shape[2]
        return [
            (tasks - max(reached, self.early.needs(variant, tasks))) * repetitions
            for variant, reached in enumerate(self.reached.tolist())
        ]

    @property
    def leader(self) -> int:
        """Of the variants still in the running, the best on the tasks that they all have."""
        running = list(self.final.running)
        means = pd.DataFrame(self.scores[running, : self.reached[running].min()].reshape(len(running), -1))
        signed = means.mean(axis=1) * (-1 if self.rule.lower_is_better else 1)
        return running[int(signed.fillna(-np.inf).argmax())]


def own_rule(analysis: Analysis) -> StopEarly | None:
    """The `stop_early` under which the runs were made, if they are of one experiment."""
    if not analysis.data.has_looks or analysis.runs["experiment_name"].nunique() > 1:
        return None
    blueprint, _ = latest_stopping_blueprint(analysis.runs)
    return StopEarly.model_validate(blueprint["stop_early"])


def own_margin(analysis: Analysis) -> float | None:
    """The margin of the experiment's `stop_early`, if that is about the analysis's metric."""
    rule = own_rule(analysis)
    return rule.margin if rule and analysis.metric in (rule.metric, f"metric_{rule.metric}") else None


def standings(analysis: Analysis) -> Standings | None:
    """None where the rule does not apply: to several experiments, or without tasks or a direction."""
    if request := own_rule(analysis):
        return _replayed(analysis, request)
    data = analysis.data
    by_variant = data.variant.max() + 1 == len(analysis.levels) > 1
    if data.has_looks or analysis.corrected_by or not (by_variant and analysis.scale.sign):
        return None
    scores, sizes = _scores(data, data.task, np.ones(len(data.task), dtype=bool))
    scores = scores[:, sizes.all(axis=0)]
    if (tasks := scores.shape[1]) < 2:
        return None
    rule = Rule("best", tasks, lower_is_better=analysis.scale.sign < 0)
    start = Standing(tuple(range(len(scores))))
    final = look(scores, rule, start, is_only_look=True, is_rate=data.is_rate)
    return Standings(analysis, rule, scores, np.full(len(scores), tasks), start, final)


def _replayed(analysis: Analysis, request: StopEarly) -> Standings | None:
    runs = analysis.runs
    blueprint, planned = latest_stopping_blueprint(runs)
    try:
        metric = find_column(runs, request.metric)
    except AdgtkError:  # the execution ended at its first look, and said why
        return None
    grouping = Grouping(variant_columns(runs), None, analysis.grouping.experiment)
    analysis = Analysis(analysis.evidence, grouping, measurements(runs, metric, grouping.by))
    if len(analysis.levels) < 2:
        return None
    tasks = [Task(id=id, input="") for id in runs["task_id"].unique()]
    ranks = {task.id: rank for rank, task in enumerate(seeded_order(tasks, blueprint.get("seed", 0)))}
    repetitions = blueprint.get("repetitions", 1)
    # An execution without `resume` adds repetitions, and decides by its own alone.
    made = (runs["repetition"] > runs["repetition"].max() - repetitions) & (runs["outcome"] != "cancelled")
    if not made.any():
        return None
    scores, sizes = _scores(analysis.data, runs["task_id"].map(ranks).to_numpy(int), made.to_numpy(bool))
    rule = Rule(request.goal, planned, request.margin, analysis.data.lower_is_better, analysis.baseline_level)
    reached = (sizes[:, :planned] >= repetitions).cumprod(axis=1).sum(axis=1)
    early = final = replay(scores, reached, rule)
    if not early.is_decided and reached[list(early.running)].min() == planned:
        final = look(scores[:, :planned], rule, early)
    return Standings(analysis, rule, scores, reached, early, final)


def _scores(data: Measurements, task: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chosen runs' scores by variant, task and repetition, and their number by variant and task."""
    cell = data.level[chosen], task[chosen]
    values = np.where(data.usable, data.value, np.nan)[chosen]
    repetition = pd.Series(values).groupby(list(cell)).cumcount().to_numpy()
    sizes = np.zeros((len(data.levels), task.max() + 1), dtype=int)
    np.add.at(sizes, cell, 1)
    # A repetition that was never asked for is not lost, so it takes the task's mean.
    scores = np.full((*sizes.shape, sizes.max()), np.nan)
    scores[cell] = pd.Series(values).groupby(list(cell)).transform("mean").to_numpy()[:, None]
    scores[*cell, repetition] = values
    return scores, sizes
