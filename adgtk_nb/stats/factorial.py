"""Main effects and two-way interactions, as weighted sums of variant means.

A least-squares fit to the variants says how to weigh them. The weights are applied task by task,
so that an effect is a paired difference like any other, and gets the same interval.
"""

import math
from dataclasses import replace
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import AdgtkError
from ..formatting import join
from .columns import By, factor_columns, find_column, first_rows, group_numbers, names_in, short_name
from .measurements import Measurements, measurements
from .methods.intervals import ALPHA, Arm, Estimate, holm, paired, student, unpaired_rates, welch
from .pairing import baseline_level, paired_design
from .tasks import with_tasks

_ZERO = 1e-8


class _Term(NamedTuple):
    effect: str
    level: str
    column: np.ndarray  # its column of the model, over the variants


def effects(
    runs: pd.DataFrame,
    metric: str = "passed",
    *,
    factors: By = None,
    task: By = None,
    cluster: str | None = None,
    include_unverified: bool = False,
) -> pd.DataFrame:
    """The factors' main effects and two-way interactions, with 95% intervals, for each experiment.

    Args:
        runs, task, cluster, include_unverified: As in `summarize`.
        metric: A numeric column.
        factors: Columns to treat as factors, besides those named `factor_…`.

    A main effect is a level minus the baseline's, averaged over the other factors. An interaction
    is how much one factor's effect changes with the other.

    Returns a row for each effect, with the columns:
        experiment: Its name, if the table has `experiment_name`.
        effect, level: Such as "model" and "large vs small". An interaction joins two with "×".
        estimate, ci_low, ci_high, p_value, p_adjusted: As in `compare`.
        n_tasks: The tasks that the estimate is based on.
        separable: False if the matrix cannot determine the effect; the estimate is then missing.
        confounded_with: The interactions that must be zero for a main effect to hold.
        method: How the row was made, or why something is missing.

    >>> effects(runs, "passed").query("separable")
    """
    runs = with_tasks(runs, task, cluster)
    find_column(runs, metric)
    columns = dict.fromkeys([*(find_column(runs, name) for name in names_in(factors)), *factor_columns(runs)])
    rows = []
    for _, part in runs.groupby(group_numbers(runs, ["experiment_name"])):
        varying = [short_name(runs, name) for name in columns if group_numbers(part, [name]).any()]
        if varying:
            start = {"experiment": part["experiment_name"].iloc[0]} if "experiment_name" in part else {}
            rows += [start | row for row in _rows(measurements(part, metric, varying, include_unverified))]
    if not rows:
        raise AdgtkError(
            "no factor varies within an experiment; name the columns with factors=[…], "
            "or compare experiments with compare(runs, by='experiment')"
        )
    return pd.DataFrame(rows).assign(p_adjusted=holm([row["p_value"] for row in rows]))


def _rows(data: Measurements) -> list[dict[str, Any]]:
    """One experiment's effects. `data` is grouped by its factors, so a level is a variant."""
    by_factor = [_main_terms(data, factor) for factor in data.by]
    mains = [term for terms in by_factor for term in terms]
    terms = mains + [
        _Term(f"{one.effect} × {other.effect}", f"{one.level} × {other.level}", one.column * other.column)
        for first, second in combinations(by_factor, 2)
        for one, other in product(first, second)
    ]
    full = np.column_stack([*(term.column for term in terms), np.ones(len(data.levels))])
    additive = full[:, [*range(len(mains)), -1]]
    has_tasks = len(np.unique(data.task)) > 1
    sizes = np.zeros((data.task.max() + 1, len(data.levels)))
    sums = sizes.copy()
    cells = data.task[data.usable], data.level[data.usable]
    np.add.at(sizes, cells, 1)
    np.add.at(sums, cells, data.value[data.usable])
    means = sums / np.maximum(sizes, 1)

    measured = sizes.sum(axis=0) > 0
    found: dict[int, dict[str, Any]] = {}
    for model in (full, additive):
        weights = _weights(model, measured)
        wanted = [place for place, row in enumerate(weights[:-1]) if row.any() and place not in found]
        if not wanted:
            continue
        # A task that lost some runs still counts for the effects that its other runs determine.
        patterns, pattern = np.unique(sizes > 0, axis=0, return_inverse=True)
        by_pattern = np.array([_weights(model, present)[wanted] for present in patterns])
        for index, place in enumerate(wanted):
            if has_tasks:
                estimate, n_tasks = _over_tasks(data, by_pattern[pattern.ravel(), index], means, sizes)
            else:
                estimate, n_tasks = _over_runs(data, model, weights[place], sizes[0]), 1
            if data.is_bounded:  # an interaction is a difference of two differences
                limit = max(1 if place < len(mains) else 2, abs(estimate.value))
                estimate = estimate.clipped(-limit, limit)
            aliases = np.flatnonzero(np.abs(weights[place] @ full[:, :-1]) > _ZERO)
            names = list(dict.fromkeys(terms[other].effect for other in aliases if other != place))
            found[place] = _row(terms[place], estimate, n_tasks, names) | {"separable": True}

    unknown = Estimate(math.nan, "not separable from other effects by the variants with usable runs")
    return [found.get(place) or _row(term, unknown, 0, []) for place, term in enumerate(terms)]


def _row(term: _Term, estimate: Estimate, n_tasks: int, confounded: list[str]) -> dict[str, Any]:
    row = {"effect": term.effect, "level": term.level, **estimate.columns("estimate")}
    row |= {"p_value": estimate.p_value, "p_adjusted": math.nan, "n_tasks": n_tasks, "separable": False}
    method = estimate.method + ("; assumes no interactions" if confounded else "")
    return row | {"confounded_with": join(confounded, ""), "method": method}


def _main_terms(data: Measurements, factor: str) -> list[_Term]:
    """Centred indicators: a coefficient is then a level against the baseline's, averaged over the rest."""
    number, values = group_numbers(data.levels, [factor]), data.levels[factor].tolist()
    values = ["(not set)" if pd.isna(value) is True else value for value in values]
    first, base = first_rows(number), baseline_level(data, None)
    return [
        _Term(factor, f"{values[row]} vs {values[base]}", (number == number[row]) - 1 / len(first))
        for row in first
        if number[row] != number[base]
    ]


def _weights(model: np.ndarray, present: np.ndarray) -> np.ndarray:
    """For each coefficient, the variants' weights in it; all zero if those present do not determine it."""
    model = model * present[:, None]
    weights = np.linalg.pinv(model, rcond=1e-10)
    determined = np.abs(np.einsum("ij,ji->i", weights, model) - 1) < _ZERO
    return np.where(determined[:, None] & (np.abs(weights) > _ZERO), weights, 0)


def _over_tasks(
    data: Measurements, weights: np.ndarray, means: np.ndarray, sizes: np.ndarray
) -> tuple[Estimate, int]:
    """Each array has a row for each task and a column for each variant."""
    counted = weights.any(axis=1)
    if not counted.any():
        return Estimate(math.nan, "not estimated: no task has the variants that it needs"), 0
    weights, means, sizes = weights[counted], means[counted], sizes[counted]
    clusters = data.cluster[first_rows(data.task)][counted]
    # The positive and the negative weights each make an arm, scaled so that a rate stays a rate.
    scale = np.maximum(weights, 0).sum(axis=1).max()
    centre = means[sizes > 0].mean()
    arms = [
        Arm.of_tasks(
            centre + (side * (means - centre)).sum(axis=1),
            len(side) ** 2 / (side**2 / np.maximum(sizes, 1)).sum(),
            clusters,
        )
        for side in (np.maximum(weights, 0) / scale, np.maximum(-weights, 0) / scale)
    ]
    over_variants = np.count_nonzero(weights, axis=1).max() > 2
    alpha = data.alpha(np.flatnonzero(np.count_nonzero(weights, axis=0)[data.level]))
    estimate = (
        paired(arms[0], arms[1], data.is_rate, alpha, over_variants).times(scale).allowing_for_looks(alpha)
    )
    return replace(estimate, method=f"{paired_design(arms[0])}; {estimate.method}"), len(means)


def _over_runs(data: Measurements, model: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> Estimate:
    values, variant = data.value[data.usable], data.level[data.usable]
    each = weights[variant] / sizes[variant]
    needed, freedom = np.flatnonzero(weights), len(values) - np.linalg.matrix_rank(model[sizes > 0])
    if data.is_rate:
        one, other = (Arm.of_runs(values[side > 0], side[side > 0]) for side in (each, -each))
        estimate = unpaired_rates(one, other).times(each[each > 0].sum())
    elif sizes[needed].min() < 2 and freedom:
        # With no repetitions, what the model leaves unexplained is the only measure of noise.
        residuals = values - model[variant] @ np.linalg.lstsq(model[variant], values, rcond=1e-10)[0]
        error = math.sqrt(residuals @ residuals / freedom * (each @ each))
        estimate = student(float(each @ values), error, freedom, "least squares", abs(values).max(), ALPHA)
    else:
        estimate = welch([values[variant == one] for one in needed], list(weights[needed]))
    return replace(estimate, method=f"unpaired, runs are the unit; {estimate.method}")
