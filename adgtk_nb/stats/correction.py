"""A grader's mean, corrected by labels on some of its tasks. docs/labels.md explains the method."""

import math

import numpy as np
from scipy import special

from ..formatting import count
from .intervals import ALPHA, Arm, Estimate, one_mean, paired, student


def corrected_mean(graded: np.ndarray, labels: np.ndarray, is_rate: bool, alpha: float = ALPHA) -> Estimate:
    """Both arrays have one value for each task; `labels` is NaN where a task has none."""
    if not np.isnan(labels).any():
        return one_mean(Arm.of_runs(labels), is_rate, alpha)
    return _prediction_powered(graded, labels, is_rate, alpha, is_difference=False)


def corrected_difference(
    graded: np.ndarray, labels: np.ndarray, base_labels: np.ndarray, is_rate: bool, alpha: float = ALPHA
) -> Estimate:
    """`graded` holds each task's difference. A task counts as labelled if both sides are."""
    if not np.isnan(labels - base_labels).any():
        return paired(Arm.of_runs(labels), Arm.of_runs(base_labels), is_rate, alpha)
    return _prediction_powered(graded, labels - base_labels, is_rate, alpha, is_difference=True)


def _prediction_powered(
    graded: np.ndarray, labels: np.ndarray, is_rate: bool, alpha: float, is_difference: bool
) -> Estimate:
    """PPI++ (Angelopoulos, Duchi and Zrnic 2023): the labels' mean, moved by how atypical their tasks are."""
    known = ~np.isnan(labels)
    labels, checked, unchecked = labels[known], graded[known], graded[~known]
    size = len(labels)
    if size < 2:
        return Estimate(math.nan, "no estimate: fewer than 2 tasks are labelled")
    covariance = np.mean((labels - labels.mean()) * checked)
    spread = graded.var(ddof=1) * (1 + size / len(unchecked))
    weight = float(np.clip(covariance / spread, 0, 1)) if spread > 0 else 0.0
    residuals, predicted = labels - weight * checked, weight * unchecked
    value = float(predicted.mean() + residuals.mean())
    variance = predicted.var() / len(predicted)
    method = f"PPI++ with {count(size, 'labelled task')}"
    if not is_rate:
        error = math.sqrt(variance + residuals.var(ddof=1) / size)
        return student(value, error, size - 1, method, float(np.abs(labels).max()), alpha)

    # A few labels often show no disagreement at all, so one in each direction is added. Half of one is
    # enough for a difference, which is far from its bounds.
    floor, lowest_residual, padding = (-1.0, -1.0, 0.5) if is_difference else (0.0, -weight, 1.0)
    padded, counts = np.append(residuals, (1, lowest_residual)), np.append(np.ones(size), (padding, padding))
    mean = float(np.average(padded, weights=counts))
    error = math.sqrt(variance + np.average((padded - mean) ** 2, weights=counts) / counts.sum())
    centre, half = float(predicted.mean()) + mean, float(special.stdtrit(size - 1, 1 - alpha / 2)) * error
    value, low, high = np.clip([value, centre - half, centre + half], floor, 1).tolist()
    p_value = 2 * float(special.stdtr(size - 1, -abs(centre) / error)) if is_difference else math.nan
    return Estimate(value, method, min(low, value), max(high, value), p_value)
