"""Which variants `stop_early` drops, as a pure function of their scores. docs/statistics.md explains it.

`scores` has the axes variant, task (in the order of running) and repetition, and NaN for a lost run.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..blueprint.planning.interim_looks import looks, significance_level
from ..blueprint.schema.blueprint import StopEarly
from ..blueprint.schema.digests import digest_text
from ..blueprint.schema.task import Task
from ..datasets.selection import seeded_order
from .columns import numbers
from .measurements import declaration, usable
from .methods.intervals import Arm, Estimate, paired, unseen_shift

Reason = Literal["worse", "better", "within the margin"]

_MOST_RIVALS = 5  # the leaders that a variant is tested against; more would take long in a large matrix
_HOPELESS = 1.4  # standard errors; a smaller gap is not worth the time of a test


@dataclass(frozen=True)
class Rule:
    goal: Literal["best", "difference"]
    tasks: int  # in the plan
    margin: float | None = None
    lower_is_better: bool = False
    baseline: int = 0
    clusters: np.ndarray | None = None  # a number for each task, from `in_stopping_order`

    @property
    def looks(self) -> list[int]:
        """After how many tasks the rule looks: each time at the end of a cluster."""
        if self.clusters is None:
            return looks(self.tasks)
        ends = np.searchsorted(self.clusters, self.clusters, side="right")
        found = {int(ends[tasks - 1]) for tasks in looks(self.tasks) if tasks <= len(ends)}
        return sorted(found - {self.tasks})


def in_stopping_order(tasks: list[Task], seed: int) -> tuple[list[Task], np.ndarray]:
    """The tasks in their seeded order but cluster by cluster, and a rising number for each one's cluster."""
    keys = {task.id: digest_text(f"{seed}:{task.cluster or task.id}") for task in tasks}
    ordered = sorted(seeded_order(tasks, seed), key=lambda task: keys[task.id])
    return ordered, np.unique([keys[task.id] for task in ordered], return_inverse=True)[1]


class Drop(NamedTuple):
    tasks: int
    reason: Reason
    rival: int  # the variant that it was compared with


@dataclass(frozen=True)
class Standing:
    """The decisions so far."""

    running: tuple[int, ...]  # the variants that were not dropped
    dropped: Mapping[int, Drop] = field(default_factory=dict)
    looked: int = 0  # the tasks at the latest look

    @property
    def is_decided(self) -> bool:
        """The last variant has nothing to be compared with, so it stops too."""
        return len(self.running) < 2

    def needs(self, variant: int, tasks: int) -> int:
        """How many of the plan's `tasks` the variant needs, if nothing more is dropped."""
        if variant in self.dropped:
            return self.dropped[variant].tasks
        return self.looked if self.is_decided else tasks


class Race:
    """The rule applied to tables of runs: to an execution's as they come in, or again to stored ones."""

    def __init__(
        self, keys: Mapping[str, Any], labels: dict[str, str], baseline: int, tasks: list[Task], planned: int
    ) -> None:
        """`keys` are the blueprint's, and `labels` the variants' by id. Not all `tasks` need be known."""
        self.request = StopEarly.model_validate(keys["stop_early"])
        ordered, clusters = in_stopping_order(tasks, keys.get("seed", 0))
        self.rule = Rule(self.request.goal, planned, self.request.margin, False, baseline, clusters)
        self.labels = list(labels.values())
        self.numbers = {id: number for number, id in enumerate(labels)}
        self.ranks = {task.id: rank for rank, task in enumerate(ordered)}
        self.repetitions = keys.get("repetitions", 1)
        self.scores = np.full((len(labels), len(tasks), self.repetitions), np.nan)
        self.made = np.zeros(self.scores.shape, dtype=bool)
        self.standing = Standing(tuple(range(len(labels))))

    def score(self, runs: pd.DataFrame, metric: str, first_repetition: int) -> None:
        """Add these runs, and take every early look that has its runs now."""
        repetitions = runs["repetition"].astype(int) - first_repetition
        cells = runs["variant_id"].map(self.numbers), runs["task_id"].map(self.ranks), repetitions
        self.made[cells] = True
        self.scores[cells] = np.where(usable(runs, metric), numbers(runs, metric), np.nan)
        lower_is_better = declaration(runs, metric)["direction"] == "lower_is_better"
        self.rule = replace(self.rule, lower_is_better=lower_is_better)
        self.standing = replay(self.scores, self.reached, self.rule, self.standing)

    @property
    def reached(self) -> np.ndarray:
        return self.made[:, : self.rule.tasks].all(axis=2).cumprod(axis=1).sum(axis=1)

    @property
    def needs(self) -> np.ndarray:
        return np.array([self.standing.needs(variant, self.rule.tasks) for variant in self.numbers.values()])

    @property
    def saved(self) -> np.ndarray:
        """Each variant's runs that are neither made nor needed."""
        return (self.rule.tasks - np.maximum(self.reached, self.needs)) * self.repetitions

    @property
    def is_over(self) -> bool:
        return self.standing.is_decided or bool((self.reached >= self.needs).all())

    @property
    def final(self) -> Standing:
        """The standing, with the test after the last task if that is due."""
        is_due = self.is_over and not self.standing.is_decided
        return look(self.scores[:, : self.rule.tasks], self.rule, self.standing) if is_due else self.standing

    def phrase(self, drop: Drop) -> str:
        if drop.reason == "within the margin":
            return f"within the margin of {self.labels[drop.rival]}"
        return f"clearly {drop.reason} than {self.labels[drop.rival]}"


def replay(scores: np.ndarray, reached: np.ndarray, rule: Rule, since: Standing | None = None) -> Standing:
    """Take each look for which the running variants have their runs.

    Args:
        reached: for each variant, up to how many tasks all its runs have been made.
        since: an earlier result on the same runs, which only saves time.
    """
    standing = since or Standing(tuple(range(len(scores))))
    for tasks in rule.looks:
        if standing.is_decided or reached[list(standing.running)].min() < tasks:
            break
        if tasks > standing.looked:
            standing = look(scores[:, :tasks], rule, standing)
    return standing


def look(scores: np.ndarray, rule: Rule, standing: Standing) -> Standing:
    """Drop what these tasks decide. Each drop leaves fewer comparisons to allow for, as in Holm's method."""
    tasks, running, dropped = scores.shape[1], standing.running, dict(standing.dropped)
    own = scores[list(running)]
    is_rate = bool(((own == 0) | (own == 1) | np.isnan(own)).all())
    signed = scores
    if rule.lower_is_better:
        signed = 1 - scores if is_rate else -scores
    while len(running) > 1:
        alpha = _level(rule, tasks, len(running))
        found = dict(_drops(signed, rule, running, is_rate, alpha))
        if not found:
            break
        dropped |= found
        running = tuple(variant for variant in running if variant not in found)
    return Standing(running, dropped, tasks)


def _level(rule: Rule, tasks: int, running: int) -> float:
    """The significance level of each comparison."""
    rivals = running - 1
    if rule.goal == "difference":
        return significance_level(tasks, rule.tasks) / rivals
    pairs = running * rivals / 2
    if running > 2:  # their early looks have used up the 5%, so the end is one more of those
        tasks = min(tasks, rule.tasks - 1)
    # Dividing by the rivals protects the best variant. From five variants on, the pairs matter more.
    return significance_level(tasks, rule.tasks) / max(rivals, pairs / 2)


def _drops(
    scores: np.ndarray, rule: Rule, running: tuple[int, ...], is_rate: bool, alpha: float
) -> Iterator[tuple[int, Drop]]:
    tasks = scores.shape[1]
    clusters = np.arange(tasks) if rule.clusters is None else rule.clusters[:tasks]
    if rule.goal == "difference":
        for variant in (other for other in running if other != rule.baseline):
            reason = _decided(scores[[variant, rule.baseline]], clusters, is_rate, alpha, rule.margin)
            if reason:
                yield variant, Drop(tasks, reason, rule.baseline)
        return
    with np.errstate(invalid="ignore"):  # NaN where every run was lost
        means = np.nansum(scores, axis=2) / (~np.isnan(scores)).sum(axis=2)
    measured = [variant for variant in running if not np.isnan(means[variant]).all()]
    ranking = sorted(measured, key=lambda variant: -np.nanmean(means[variant]))
    for place, variant in enumerate(ranking):
        # What is below any variant is below the best, and a similar variant may show it sooner.
        rivals = np.array(ranking[: min(place, _MOST_RIVALS)], dtype=int)
        gaps = np.nan_to_num(means[rivals] - means[variant])
        for rival in rivals[gaps.sum(axis=1) > _HOPELESS * np.sqrt((gaps**2).sum(axis=1))].tolist():
            if _decided(scores[[variant, rival]], clusters, is_rate, alpha, None) == "worse":
                yield variant, Drop(tasks, "worse", rival)
                break


def _decided(
    pair: np.ndarray, clusters: np.ndarray, is_rate: bool, alpha: float, margin: float | None
) -> Reason | None:
    """How the first differs from the second, if that holds whatever the lost runs would have scored."""
    reason, lost = _reason(pair, clusters, is_rate, alpha, margin), np.isnan(pair)
    if reason and lost.any():
        ends = np.array([0, 1] if is_rate else [np.nanmin(pair), np.nanmax(pair)]).reshape(2, 1, 1)
        for fill in (ends, ends[::-1]):
            if _reason(np.where(lost, fill, pair), clusters, is_rate, alpha, margin) != reason:
                return None
    return reason


def _reason(
    pair: np.ndarray, clusters: np.ndarray, is_rate: bool, alpha: float, margin: float | None
) -> Reason | None:
    estimate = difference(pair, is_rate, alpha, clusters)
    low, high = estimate.low, estimate.high
    if not (estimate.has_interval or estimate.no_variation):
        return None
    # A t interval is far too short if the tasks that differ are rare, and none has come up yet.
    slack = 0.0 if is_rate else unseen_shift(clusters[-1] + 1, np.nanmax(pair) - np.nanmin(pair), alpha)
    if estimate.no_variation:
        low, high = estimate.value - slack, estimate.value + slack
    if low > 0 or high < 0:
        return "better" if low > 0 else "worse"
    if margin and max(-low, high, abs(estimate.value) + slack) < margin:
        return "within the margin"
    return None


def difference(pair: np.ndarray, is_rate: bool, alpha: float, clusters: np.ndarray | None = None) -> Estimate:
    """The first variant minus the second on the tasks that both have, as `compare` gives it."""
    runs = (~np.isnan(pair)).sum(axis=2)
    shared = runs.all(axis=0)
    if not shared.any():
        return Estimate(np.nan, "no task in common")
    runs, sums = runs[:, shared], np.nansum(pair[:, shared], axis=2)
    clusters = None if clusters is None else clusters[: len(shared)][shared]
    arm, base = (
        Arm.of_tasks(total / n, len(n) ** 2 / (1 / n).sum(), clusters)
        for total, n in zip(sums, runs, strict=True)
    )
    return paired(arm, base, is_rate, alpha)
