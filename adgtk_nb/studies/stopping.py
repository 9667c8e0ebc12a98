"""What `stop_early` decided, from its rule applied again to the stored runs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..blueprint.schema.blueprint import StopEarly
from ..blueprint.schema.task import Task
from ..stats.columns import numbers
from ..stats.measurements import declaration, usable
from ..stats.methods.stopping_rule import Rule, in_stopping_order, look, replay
from ..store.manifest import Manifest
from .analysis import Analysis
from .display_names import Scale


@dataclass(frozen=True)
class Stopping:
    request: StopEarly
    scale: Scale  # of the metric that decides
    variants: pd.DataFrame  # `name`, `tasks` that ran, `saved` runs, and the `decision`, if any
    n_planned: int  # runs
    is_unfinished: bool  # the rule needs runs that are not made yet


def replayed(analysis: Analysis, latest: Manifest) -> Stopping | None:
    """`analysis` is by variant, and of the rule's metric. None if no decision was left to the rule."""
    request, planned = StopEarly.model_validate(latest.blueprint["stop_early"]), latest.planned_tasks or 0
    names, repetitions = analysis.summary["name"].tolist(), latest.blueprint.get("repetitions", 1)
    runs = analysis.named(analysis.runs, analysis.runs[analysis.by])
    # An execution without `resume` adds repetitions, and decides by its own alone.
    first = runs["repetition"].max() - repetitions + 1
    runs = runs[(runs["repetition"] >= first) & (runs["outcome"] != "cancelled")]
    was_completed = runs["planned_tasks"].isna().any() and len(runs) >= len(names) * planned * repetitions
    if len(names) < 2 or runs.empty or was_completed:
        return None

    known = runs.reindex(columns=["task_id", "task_cluster"]).astype(object).fillna("")
    known = known.drop_duplicates("task_id")
    tasks = [Task(id=id, input="", cluster=cluster or None) for id, cluster in known.to_numpy()]
    tasks, clusters = in_stopping_order(tasks, latest.blueprint.get("seed", 0))
    ranks = {task.id: rank for rank, task in enumerate(tasks)}
    repetition = (runs["repetition"] - first).astype(int)
    cells = runs["name"].map(names.index), runs["task_id"].map(ranks), repetition
    shape = len(names), len(tasks), repetitions
    scores, made = np.full(shape, np.nan), np.zeros(shape, dtype=bool)
    scores[cells] = np.where(usable(runs, analysis.metric), numbers(runs, analysis.metric), np.nan)
    made[cells] = True
    reached = made[:, :planned].all(axis=2).cumprod(axis=1).sum(axis=1)

    baseline = names.index(analysis.differences["against"][0])
    lower_is_better = declaration(runs, analysis.metric)["direction"] == "lower_is_better"
    rule = Rule(request.goal, planned, request.margin, lower_is_better, baseline, clusters)
    early = final = replay(scores, reached, rule)
    if not early.is_decided and reached[list(early.running)].min() == planned:
        final = look(scores[:, :planned], rule, early)
    needed = np.array([early.needs(variant, planned) for variant in range(len(names))])
    decisions = {variant: drop.phrase(names[drop.rival]) for variant, drop in final.dropped.items()}
    variants = analysis.summary[["name"]].assign(
        tasks=reached,
        saved=(planned - np.maximum(reached, needed)) * repetitions,
        decision=[decisions.get(variant, "") for variant in range(len(names))],
    )
    is_unfinished = bool((reached < needed).any())
    return Stopping(request, analysis.scale, variants, len(names) * planned * repetitions, is_unfinished)
