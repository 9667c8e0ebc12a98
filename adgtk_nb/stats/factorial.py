"""Main effects and two-way interactions, as weighted sums of variant means.

A least-squares fit to the variants says how to weigh them. The weights are applied task by task,
so that an effect is a paired difference like any other, and gets the same interval.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np

from .levels import first_rows, group_numbers
from .measurements import Measurements
from .methods.intervals import Arm, Estimate, paired, paired_over_variants, student, unpaired_rates, welch
from .pairing import paired_design

_ZERO = 1e-8


@dataclass(frozen=True)
class Change:
    """One factor, from the baseline's value to another."""

    factor: str
    before: Any
    after: Any


@dataclass(frozen=True)
class Effect:
    """A main effect has one change, and an interaction two."""

    changes: tuple[Change, ...]
    estimate: Estimate
    n_tasks: int = 0
    separable: bool = False
    confounded_with: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Term:
    changes: tuple[Change, ...]
    column: np.ndarray  # its column of the model, over the variants


def effect_name(changes: tuple[Change, ...]) -> str:
    return " × ".join(change.factor for change in changes)


def factor_effects(data: Measurements, base: int) -> list[Effect]:
    """The effects against the level `base`. `data` is grouped by its factors, so a level is a variant."""
    by_factor = [_main_terms(data, factor, base) for factor in data.by]
    mains = [term for terms in by_factor for term in terms]
    terms = mains + [
        _Term(one.changes + other.changes, one.column * other.column)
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
    found: dict[int, Effect] = {}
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
                limit = max(len(terms[place].changes), abs(estimate.value))
                estimate = estimate.clipped(-limit, limit)
            aliases = np.flatnonzero(np.abs(weights[place] @ full[:, :-1]) > _ZERO)
            names = dict.fromkeys(effect_name(terms[other].changes) for other in aliases if other != place)
            if names:
                estimate = replace(estimate, method=f"{estimate.method}; assumes no interactions")
            found[place] = Effect(terms[place].changes, estimate, n_tasks, True, tuple(names))

    unknown = Estimate(math.nan, "not separable from other effects by the variants with usable runs")
    return [found.get(place, Effect(term.changes, unknown)) for place, term in enumerate(terms)]


def _main_terms(data: Measurements, factor: str, base: int) -> list[_Term]:
    """Centred indicators: a coefficient is then a level against the baseline's, averaged over the rest."""
    number = group_numbers(data.levels, [factor])
    values = data.levels[factor].tolist()
    first = first_rows(number)
    return [
        _Term((Change(factor, values[base], values[row]),), (number == number[row]) - 1 / len(first))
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
    interval = paired_over_variants if np.count_nonzero(weights, axis=1).max() > 2 else paired
    alpha = data.alpha(np.flatnonzero(np.count_nonzero(weights, axis=0)[data.level]))
    estimate = interval(arms[0], arms[1], data.is_rate, alpha).times(scale).allowing_for_looks(alpha)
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
        estimate = student(float(each @ values), error, freedom, "least squares", np.abs(values).max())
    else:
        estimate = welch([values[variant == one] for one in needed], list(weights[needed]))
    return replace(estimate, method=f"unpaired, runs are the unit; {estimate.method}")
