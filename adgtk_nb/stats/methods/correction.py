"""A grader's mean, corrected by labels on some of its tasks. docs/statistics.md explains it."""

import math

import numpy as np
from scipy import special

from ...formatting import count
from .intervals import TOO_LITTLE, Arm, Estimate, by_cluster, effective_units, one_mean, paired, student


def corrected(
    graded: np.ndarray, sides: list[np.ndarray], clusters: np.ndarray, is_rate: bool, alpha: float
) -> Estimate:
    """PPI++ (Angelopoulos, Duchi and Zrnic 2023): the labels' mean, moved by how atypical their tasks are.

    Args:
        graded: Each task's value, or its difference between two sides.
        sides: Each task's label on the one side or the two, and NaN where it has none.
    """
    is_difference = len(sides) == 2
    labels = sides[0] - sides[1] if is_difference else sides[0]
    if not np.isnan(labels).any():
        arm, *base = (Arm.of_tasks(side, len(side), clusters) for side in sides)
        return paired(arm, base[0], is_rate, alpha) if is_difference else one_mean(arm, is_rate, alpha)
    known = ~np.isnan(labels)
    labels, checked, unchecked = labels[known], graded[known], graded[~known]
    size = len(labels)
    if size < 2:
        return Estimate(math.nan, "no estimate: fewer than 2 tasks are labelled")
    weight = _trust(labels, checked, graded) * len(unchecked) / len(graded)
    residuals, predicted = labels - weight * checked, weight * unchecked
    value = float(predicted.mean() + residuals.mean())
    variance, freedom = predicted.var() / len(predicted), size - 1.0
    if len(np.unique(clusters)) < len(clusters):
        influence = np.empty(len(graded))
        for part, values in ((known, residuals), (~known, predicted)):
            influence[part] = (values - values.mean()) * len(graded) / len(values)
        units = by_cluster(influence, clusters)
        if len(units) < 2:
            return Estimate(value, TOO_LITTLE)
        variance += max(units.var(ddof=1) / len(units) - influence.var(ddof=1) / len(influence), 0)
        freedom = min(freedom, effective_units(clusters) - 1)
    method = f"PPI++ with {count(size, 'labelled task')}"
    if not is_rate:
        error = math.sqrt(variance + residuals.var(ddof=1) / size)
        return student(value, error, freedom, method, float(np.abs(labels).max()), alpha)

    # A few labels often show no disagreement at all, so one in each direction is added. Half of one is
    # enough for a difference, which is far from its bounds.
    floor, lowest_residual, padding = (-1.0, -1.0, 0.5) if is_difference else (0.0, -weight, 1.0)
    padded, counts = np.append(residuals, (1, lowest_residual)), np.append(np.ones(size), (padding, padding))
    mean = float(np.average(padded, weights=counts))
    error = math.sqrt(variance + np.average((padded - mean) ** 2, weights=counts) / counts.sum())
    centre, half = float(predicted.mean()) + mean, float(special.stdtrit(freedom, 1 - alpha / 2)) * error
    value, low, high = np.clip([value, centre - half, centre + half], floor, 1).tolist()
    p_value = 2 * float(special.stdtr(freedom, -abs(centre) / error)) if is_difference else math.nan
    return Estimate(value, method, min(low, value), max(high, value), p_value)


def _trust(labels: np.ndarray, checked: np.ndarray, graded: np.ndarray) -> float:
    """The slope of the labels on the grader's values, which is 1 if they agree everywhere.

    The labelled tasks may all have one verdict, so the grader is taken to be right once at either end.
    """
    if np.ptp(graded) < 1e-12:
        return 0.0
    ends = graded.min(), graded.max()
    (variance, covariance), _ = np.cov(np.append(checked, ends), np.append(labels, ends))
    return float(np.clip(covariance / variance, 0, 1))
