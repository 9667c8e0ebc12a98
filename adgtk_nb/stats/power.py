"""How many tasks would detect a difference, judging by a pilot."""

import math
import warnings
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from ..errors import AdgtkError
from ..formatting import brief
from .columns import By, find_column
from .estimates import by_or_default
from .measurements import measurements
from .methods.intervals import ALPHA, Arm, by_cluster
from .pairing import Comparison, against_baseline, baseline_level
from .tasks import with_tasks

_STANDARD_ERRORS = special.ndtri(1 - ALPHA / 2) + special.ndtri(0.8)  # for 80% power
_WARN_ABOVE = 1.25  # how much larger the safer number of tasks may be without a warning


def tasks_needed(
    runs: pd.DataFrame,
    metric: str,
    difference: float,
    by: By = None,
    baseline: Any = None,
    *,
    task: By = None,
    cluster: str | None = None,
    include_unverified: bool = False,
) -> int:
    """How many tasks would detect a difference with 80% power, judging by a pilot (Miller 2024).

    Args:
        runs: The pilot. The answer is for the same number of repetitions.
        metric: A numeric column.
        difference: The smallest difference that matters, in the metric's unit: 0.1 is 10 points of a rate.
        by, baseline, task, cluster, include_unverified: As in `compare`, whose noisiest comparison counts.

    A small pilot often understates the variance. Where that matters, a warning gives a safer number.

    >>> tasks_needed(pilot, "passed", 0.05, by="knowledge")
    """
    if not isinstance(difference, Real) or not 0 < abs(difference) < math.inf:
        raise AdgtkError(f"difference must be a number other than zero, not {brief(difference)}")
    runs, size = with_tasks(runs, task, cluster), abs(float(difference))
    data = measurements(runs, find_column(runs, metric), by_or_default(runs, by), include_unverified)
    comparisons = against_baseline(data, baseline_level(data, baseline))
    pilots = [one for one in comparisons.values() if len(np.unique(one.clusters)) > 1]
    if not pilots:
        raise AdgtkError("the pilot needs at least two tasks or clusters that both sides of a comparison ran")
    if data.is_rate and size > 1:
        raise AdgtkError(f"{metric!r} is a rate, from 0 to 1; for {size:g} points give {size / 100:g}")
    variances = [_variances(one.task_differences, size, data.is_rate) * _design_effect(one) for one in pilots]
    variance, upper = np.max(variances, axis=0)
    if variance <= 1e-24 * np.abs(data.value[data.usable]).max() ** 2:
        raise AdgtkError(f"in the pilot, {metric!r} differs by the same amount on every task; add tasks")

    def tasks(variance: float) -> int:
        needed = math.ceil(_STANDARD_ERRORS**2 * variance / size / size)
        # The formula takes the variance as known. A small study must estimate it, which costs about two
        # tasks (Guenther 1981), and no test of rates can succeed on fewer than five.
        return max(needed, min(needed + 2, 30), 5 if data.is_rate else 0)

    needed, safer = tasks(variance), tasks(upper)
    if safer > _WARN_ABOVE * needed:
        message = f"the pilot is too small to be sure that {needed:,} tasks are enough; plan for {safer:,}"
        warnings.warn(message, stacklevel=2)
    return needed


def _design_effect(pilot: Comparison) -> float:
    """How many times more tasks it takes because they come in clusters."""
    tasks, units = pilot.task_differences, by_cluster(pilot.task_differences, pilot.clusters)
    if np.ptp(tasks) < 1e-12:
        return len(tasks) / len(units)
    return max(float(units.var(ddof=1) / len(units) / (tasks.var(ddof=1) / len(tasks))), 1)


def _variances(differences: np.ndarray, size: float, is_rate: bool) -> np.ndarray:
    """The variance of the tasks' differences, and its upper 80% confidence limit."""
    if not is_rate:
        freedom = len(differences) - 1
        return differences.var(ddof=1) * np.array([1, freedom / stats.chi2.ppf(0.2, freedom)])
    # The share of tasks that disagree is itself a rate, and often a small one.
    upper = Arm.of_runs(differences**2).wilson(special.ndtri(0.8))[1] - differences.mean() ** 2
    if np.ptp(differences) < 1e-12:  # a few tasks that all agree do not show that every task would
        differences = np.append(differences, (-1, 1))
    # Single verdicts cannot differ by `size` on average with less variance than this.
    least = size * (1 - size) if np.isin(differences, (-1, 0, 1)).all() else 0
    return np.array([max(differences.var(ddof=1), least), upper])
