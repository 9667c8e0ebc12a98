"""How many tasks would detect a difference, judging by a pilot."""

import math

import numpy as np
from scipy import special, stats

from ...errors import AdgtkError
from ..measurements import Measurements
from ..pairing import Comparison, against_baseline
from .intervals import Arm, Z, by_cluster

_POWER = 0.8


def sample_sizes(data: Measurements, size: float, base: int) -> tuple[int, int]:
    """The tasks that detect `size`: at the pilot's variance, and at its upper 80% confidence limit."""
    comparisons = against_baseline(data, base)
    pilots = [one for one in comparisons.values() if len(np.unique(one.clusters)) > 1]
    if not pilots:
        raise AdgtkError(
            "the pilot needs at least two tasks or clusters that ran under the baseline and another level"
        )
    if data.is_rate and size > 1:
        raise AdgtkError(f"{data.metric!r} is a rate, from 0 to 1; for {size:g} points give {size / 100:g}")
    variance = max(
        _pilot_variance(one.task_differences, size, data.is_rate) * _design_effect(one) for one in pilots
    )
    if variance <= 1e-24 * np.abs(data.value[data.usable]).max() ** 2:
        raise AdgtkError(
            f"in the pilot, {data.metric!r} differs by the same amount on every task; add tasks to it"
        )

    def tasks(variance: float) -> int:
        needed = math.ceil((Z + special.ndtri(_POWER)) ** 2 * variance / size / size)
        # The formula takes the variance as known. A small study must estimate it, which costs about two
        # tasks (Guenther 1981), and no test of rates can succeed on fewer than five.
        return max(needed, min(needed + 2, 30), 5 if data.is_rate else 0)

    upper = (_upper_variance(one.task_differences, data.is_rate) * _design_effect(one) for one in pilots)
    return tasks(variance), tasks(max(variance, *upper))


def _design_effect(pilot: Comparison) -> float:
    """How many times more tasks it takes because they come in clusters."""
    tasks, units = pilot.task_differences, by_cluster(pilot.task_differences, pilot.clusters)
    if np.ptp(tasks) < 1e-12:
        return len(tasks) / len(units)
    return max(float(units.var(ddof=1) / len(units) / (tasks.var(ddof=1) / len(tasks))), 1)


def _upper_variance(differences: np.ndarray, is_rate: bool) -> float:
    if is_rate:  # the share of tasks that disagree is itself a rate, and often a small one
        return Arm.of_runs(differences**2).wilson(special.ndtri(0.8))[1] - differences.mean() ** 2
    freedom = len(differences) - 1
    return float(differences.var(ddof=1) * freedom / stats.chi2.ppf(0.2, freedom))


def _pilot_variance(differences: np.ndarray, size: float, is_rate: bool) -> float:
    if not is_rate:
        return float(differences.var(ddof=1))
    if np.ptp(differences) < 1e-12:  # a few tasks that all agree do not show that every task would
        differences = np.append(differences, (-1, 1))
    # Single verdicts cannot differ by `size` on average with less variance than this.
    least = size * (1 - size) if np.isin(differences, (-1, 0, 1)).all() else 0
    return max(float(differences.var(ddof=1)), least)
