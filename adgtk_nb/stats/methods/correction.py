"""A grader's mean, corrected by labels on some of its tasks. docs/statistics.md explains it."""

import math

import numpy as np
from scipy import special

from ...formatting import count
from .intervals import (
    ALPHA,
    TOO_LITTLE,
    Arm,
    Estimate,
    by_cluster,
    effective_units,
    one_mean,
    paired,
    student,
)


def corrected_mean(
    graded: np.ndarray,
    labels: np.ndarray,
    is_rate: bool,
    alpha: float = ALPHA,
    clusters: np.ndarray | None = None,
) -> Estimate:
    """The arrays have one value for each task; `labels` is NaN where a task has none."""
    if not np.isnan(labels).any():
        return one_mean(Arm.of_tasks(labels, len(labels), clusters), is_rate, alpha)
    return _prediction_powered(graded, labels, is_rate, alpha, clusters, is_difference=False)


def corrected_difference(
    graded: np.ndarray,
    labels: np.ndarray,
    base_labels: np.ndarray,
    is_rate: bool,
    alpha: float = ALPHA,
    clusters: np.ndarray | None = None,
) -> Estimate:
    """`graded` holds each task's difference. A task counts as labelled if both sides are."""
    if not np.isnan(labels - base_labels).any():
        arm, base = (Arm.of_tasks(side, len(side), clusters) for side in (labels, base_labels))
        return paired(arm, base, is_rate, alpha)
    return _prediction_powered(graded, labels - base_labels, is_rate, alpha, clusters, is_difference=True)


def _prediction_powered(
    graded: np.ndarray,
    labels: np.ndarray,
    is_rate: bool,
    alpha: float,
    clusters: np.ndarray | None,
    is_difference: bool,
) -> Estimate:
    """PPI++ (Angelopoulos, Duchi and Zrnic 2023): the labels' mean, moved by how atypical their tasks are."""
    known = ~np.isnan(labels)
    labels, checked, unchecked = labels[known], graded[known], graded[~known]
    size = len(labels)
    if size < 2:
        return Estimate(math.nan, "no estimate: fewer than 2 tasks are labelled")
    weight = _trust(labels, checked, graded) * len(unchecked) / len(graded)
    residuals, predicted = labels - weight * checked, weight * unchecked
    value = float(predicted.mean() + residuals.mean())
    variance, freedom = predicted.var() / len(predicted), size - 1.0
    if clusters is not None and len(np.unique(clusters)) < len(clusters):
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
