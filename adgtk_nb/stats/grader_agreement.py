"""How well two sets of verdicts agree: a grader's and the user's labels, or two judges'."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from ..store.manifest import BROKEN
from .columns import By
from .measurements import Measurements, measurements
from .methods.intervals import Estimate, one_mean
from .pairing import task_arm
from .tasks import with_tasks


def agreement(
    runs: pd.DataFrame,
    metric: str = "passed",
    labels: str = "label",
    by: By = None,
    *,
    task: By = None,
    cluster: str | None = None,
) -> pd.DataFrame:
    """How often a grader agrees with the labels, with 95% intervals, for each level of `by`.

    Args:
        runs: A table of runs or items. Only the rows that have both verdicts count.
        metric: The grader's verdicts, as 0 and 1.
        labels: The verdicts that are taken as true. They may be another judge's.
        by, task, cluster: As in `summarize`.

    Returns a row for each level, with the columns of `by` and:
        agreement: The share of answers on which the two agree.
        kappa: Cohen's kappa, which is 0 for agreement by chance and 1 for full agreement.
        false_pass: Of the answers labelled as fails, the share that the grader passed.
        false_fail: Of the answers labelled as passes, the share that the grader failed.
        NAME_ci_low, NAME_ci_high: The interval of each of those four.
        n: The answers that were compared.

    >>> agreement(runs, "passed", "label", by="model")
    """
    runs = with_tasks(runs, task, cluster)
    graded, labelled = measurements(runs, metric, by), measurements(runs, labels, by)
    graded.require_rate("agreement")
    labelled.require_rate("agreement")
    # A crash is a fail by either count, and no sign that the two agree.
    crashed = np.flatnonzero(runs["outcome"].isin(BROKEN)) if "outcome" in runs else np.empty(0, int)
    table = []
    for level in graded.levels.index:
        rows = np.setdiff1d(np.intersect1d(graded.rows(level), labelled.rows(level)), crashed)
        cells: dict[str, float] = {}
        for name, one in _figures(graded, labelled.value, rows).items():
            cells |= {name: one.value, f"{name}_ci_low": one.low, f"{name}_ci_high": one.high}
        table.append(cells | {"n": len(rows)})
    taken = {name: f"{name}_level" for name in table[0]}  # a factor may be called `n`
    return pd.concat([graded.levels.rename(columns=taken), pd.DataFrame(table)], axis=1)


def _figures(graded: Measurements, labels: np.ndarray, rows: np.ndarray) -> dict[str, Estimate]:
    """The four figures of `agreement`, on the runs at these positions."""
    same = graded.value == labels
    agreed = _share(graded, same, rows)
    return {
        "agreement": agreed,
        "kappa": _kappa(agreed, graded.value[rows], labels[rows]),
        "false_pass": _share(graded, ~same, rows[labels[rows] == 0]),
        "false_fail": _share(graded, ~same, rows[labels[rows] == 1]),
    }


def _share(data: Measurements, holds: np.ndarray, rows: np.ndarray) -> Estimate:
    """A share of answers, whose interval allows for those to one task being alike."""
    if not len(rows):
        return Estimate(math.nan, "no answer")
    arm = task_arm(replace(data, value=holds), rows)
    return one_mean(replace(arm, mean=float(holds[rows].mean())), is_rate=True)


def _kappa(agreed: Estimate, first: np.ndarray, second: np.ndarray) -> Estimate:
    """Cohen's (1960) kappa. Its interval is the agreement's, with agreement by chance taken as known."""
    if len(np.union1d(first, second)) < 2:
        return Estimate(math.nan, "no variation")
    by_chance = first.mean() * second.mean() + (1 - first.mean()) * (1 - second.mean())
    value, low, high = np.maximum((np.array(agreed.figures) - by_chance) / (1 - by_chance), -1).tolist()
    return Estimate(value, "Cohen", low, high)
