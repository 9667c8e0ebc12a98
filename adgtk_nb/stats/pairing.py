"""A level's mean, and its difference from the baseline over the runs that pair up."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import AdgtkError
from ..formatting import brief, count, join, suggest
from .columns import factor_columns, find_column, short_name
from .levels import first_rows, group_numbers, matching_levels
from .measurements import Measurements
from .methods.bootstrap import bootstrap
from .methods.correction import corrected_difference, corrected_mean
from .methods.intervals import (
    Arm,
    Estimate,
    holm,
    one_mean,
    paired,
    paired_over_variants,
    unpaired_rates,
    welch,
)


@dataclass(frozen=True)
class Comparison:
    """One level minus the baseline."""

    estimate: Estimate
    n_unpaired: int
    task_differences: np.ndarray  # one for each paired task
    rows: np.ndarray  # the positions of the runs of like variants
    clusters: np.ndarray  # of the paired tasks
    why_not_compared: str = ""

    @property
    def n_pairs(self) -> int:
        return len(self.task_differences)


Comparisons = dict[tuple[int, int], Comparison]  # by slice and level


def _equal_weights(*nesting: np.ndarray) -> np.ndarray:
    """Each run's weight when groups count equally, as do the groups within each, and so on inward."""
    weights = np.ones(len(nesting[0]))
    outer = np.zeros(len(weights), dtype=np.int64)
    for keys in (*nesting, np.arange(len(weights))):
        _, first, inner = np.unique(outer * (keys.max() + 1) + keys, return_index=True, return_inverse=True)
        weights /= np.bincount(outer[first])[outer]
        outer = inner
    return weights


def task_arm(data: Measurements, rows: np.ndarray, *settings: np.ndarray) -> Arm:
    """Task means, in which a variant with more repetitions weighs no more than another."""
    task = np.unique(data.task[rows], return_inverse=True)[1]
    weights = _equal_weights(task, *(setting[rows] for setting in settings), data.variant[rows])
    means = np.bincount(task, weights * data.value[rows]) / np.bincount(task, weights)
    return Arm.of_tasks(means, 1 / (weights**2).sum(), _clusters(data, rows))


def _clusters(data: Measurements, rows: np.ndarray) -> np.ndarray:
    """The cluster of each task of these runs."""
    return data.cluster[rows][first_rows(data.task[rows])]


def level_mean(data: Measurements, level: int) -> Estimate:
    used = data.rows(level)
    if not len(used):
        return Estimate(math.nan, "no usable run")
    has_tasks, alpha = data.has_tasks(level), data.alpha(used)
    if data.statistic:
        estimate = _resampled(data, [used], [has_tasks], alpha)
    elif data.label is not None:
        graded, labels = (task_arm(one, used).values for one in (data, replace(data, value=data.label)))
        estimate = corrected_mean(graded, labels, data.is_rate, alpha, _clusters(data, used))
    else:
        arm = task_arm(data, used) if has_tasks else Arm.of_runs(data.value[used])
        estimate = one_mean(arm, data.is_rate, alpha)
    if data.is_bounded:
        estimate = estimate.clipped(0, 1)
    estimate = estimate.allowing_for_looks(alpha)
    unit = data.unit(used) if has_tasks or data.label is not None else "run"
    return replace(estimate, method=f"{unit}s are the unit; {estimate.method}")


def _resampled(data: Measurements, sides: list[np.ndarray], has_tasks: list[bool], alpha: float) -> Estimate:
    assert data.statistic
    tables = [data.runs.iloc[rows] for rows in sides]
    if isinstance(data.runs.dtypes.get("output"), pd.StringDtype):  # a run that crashed gave a wrong answer
        tables = [table.fillna({"output": ""}) for table in tables]
    units = [data.cluster[rows] if tasks else -1 - rows for rows, tasks in zip(sides, has_tasks, strict=True)]
    return bootstrap(data.statistic, tables, units, alpha)


def baseline_level(data: Measurements, baseline: Any, among: np.ndarray) -> int:
    """The level that `baseline` names; what it leaves open is the table's baseline, else the first."""
    names = list(data.by)
    if baseline is None:
        wanted = {}
    elif isinstance(baseline, Mapping):
        by_column = {full: name for name, full in data.by.items()}
        for key in baseline:
            if find_column(data.runs, key) not in by_column:
                raise AdgtkError(f"baseline names {brief(key)}, which is not in `by`; {suggest(key, names)}")
        wanted = {by_column[find_column(data.runs, key)]: value for key, value in baseline.items()}
    elif isinstance(baseline, tuple | list) and len(baseline) == len(names):
        wanted = dict(zip(names, baseline, strict=True))
    elif len(names) == 1:
        wanted = {names[0]: baseline}
    else:
        raise AdgtkError(
            f"baseline {brief(baseline)} does not fit by={names}; give a tuple of {len(names)} values, "
            f"or a mapping such as {{{names[0]!r}: …}}"
        )
    candidates = among[matching_levels(data.levels.iloc[among], wanted)]
    # The flag marks a variant within its experiment, so it cannot choose between experiments.
    if "baseline" in data.runs and list(data.by.values()) != ["experiment_name"]:
        flagged = data.level[data.runs["baseline"].isin([True]).to_numpy(dtype=bool)]
        candidates = np.append(np.intersect1d(candidates, flagged), candidates)
    return int(candidates[0])


def compared_baseline(data: Measurements, baseline: Any) -> int:
    """The level that `baseline` names, among those that can be compared."""
    levels = np.unique(data.level[_has_the_factor(data)])
    if not len(levels):
        raise AdgtkError(f"no run has a value for {' or '.join(map(repr, data.by))}; give another `by`")
    return baseline_level(data, baseline, levels)


def _has_the_factor(data: Measurements) -> np.ndarray:
    """For each run. An experiment that lacks the factor says nothing about it."""
    experiment = group_numbers(data.runs, ["experiment_name"])
    named = data.runs[list(data.by.values())].notna().any(axis=1).to_numpy()
    return np.isin(experiment, experiment[named])


def against_baseline(data: Measurements, base: int) -> Comparisons:
    """Each other level minus the level `base`, inside each slice, with one correction for all."""
    others, has_factor = other_factors(data), _has_the_factor(data)
    levels = np.setdiff1d(data.level[has_factor], base)
    found = {}
    for number in np.unique(data.slice).tolist():
        inside = replace(data, usable=data.usable & has_factor & (data.slice == number))
        for level in np.intersect1d(levels, data.level[data.slice == number]).tolist():
            found[number, level] = _compare(inside, others, level, base)
    estimates = holm([comparison.estimate for comparison in found.values()])
    return {key: replace(found[key], estimate=one) for key, one in zip(found, estimates, strict=True)}


def other_factors(data: Measurements) -> pd.DataFrame:
    """The group numbers of each possible confounder: the experiment, and factors besides `by` that vary."""
    runs = data.runs
    names = [name for name in ("experiment_name", *factor_columns(runs)) if name not in data.by.values()]
    numbers = pd.DataFrame({name: group_numbers(runs, [name]) for name in names}, index=range(len(runs)))
    return numbers.loc[:, numbers.any()]


def _compare(data: Measurements, others: pd.DataFrame, level: int, base: int) -> Comparison:
    sides = [data.rows(level), data.rows(base)]
    has_tasks = [data.has_tasks(level), data.has_tasks(base)]
    n_units = data.n_tasks(np.concatenate(sides)) if any(has_tasks) else sum(map(len, sides))

    def not_compared(reason: str) -> Comparison:
        nothing, estimate = np.empty(0, dtype=int), Estimate(math.nan, f"not compared: {reason}")
        return Comparison(estimate, n_units, nothing, nothing, nothing, reason)

    def names(columns: list[str]) -> str:
        return join((short_name(data.runs, name) for name in columns), "")

    if not all(map(len, sides)):
        return not_compared(f"{'the baseline' if len(sides[0]) else 'this level'} has no usable run")
    matched, apart = _to_match(data, others, level, base)
    setting = group_numbers(others, matched)
    alike = np.intersect1d(*(setting[rows] for rows in sides))
    if not len(alike):
        return not_compared(f"no like pair, as every variant also differs in {names(matched)}; see effects()")
    kept = [rows[np.isin(setting[rows], alike)] for rows in sides]
    if _is_shared_control(data, kept):
        return not_compared("the experiments share this variant, so it would be compared with itself")
    notes = [f"matched on {names(matched)}"] if matched else []
    left_out = sum(map(len, sides)) - sum(map(len, kept))
    if left_out:
        notes.append(f"{count(left_out, 'run')} with no like variant left out")
    if apart and "variant_id" not in data.by.values():
        notes.append(f"also differs in {names(apart)}")

    cell = data.task * (setting.max() + 1) + setting
    shared = np.intersect1d(*(cell[rows] for rows in kept))
    partnered = [rows[np.isin(cell[rows], shared)] for rows in kept]
    differences, alpha = np.empty(0), data.alpha(np.concatenate(kept))
    clusters = _clusters(data, partnered[0])
    if any(has_tasks) and len(shared):
        arm, other = (task_arm(data, rows, setting) for rows in partnered)
        differences = arm.values - other.values
        design = paired_design(arm)
        if data.statistic:
            estimate = _resampled(data, partnered, [True, True], alpha)
        elif data.label is not None:
            arm, other = (task_arm(replace(data, value=data.label), rows, setting) for rows in partnered)
            estimate = corrected_difference(
                differences, arm.values, other.values, data.is_rate, alpha, clusters
            )
        else:
            interval = paired_over_variants if len(alike) > 1 else paired
            estimate = interval(arm, other, data.is_rate, alpha)
    elif data.label is not None:
        return not_compared("labels correct a difference only on tasks in common")
    else:
        estimate = _unpaired(data, kept, has_tasks, setting, alpha)
        design = "unpaired, no task in common" if any(has_tasks) else "unpaired, runs are the unit"
    if data.is_bounded:
        estimate = estimate.clipped(-1, 1)
    estimate = estimate.allowing_for_looks(alpha)
    estimate = replace(estimate, method="; ".join([design, estimate.method, *notes]))
    return Comparison(estimate, n_units - len(differences), differences, np.concatenate(kept), clusters)


def paired_design(arm: Arm) -> str:
    return "paired on task" + (f", in {count(len(arm.units), 'cluster')}" if arm.has_clusters else "")


def _is_shared_control(data: Measurements, sides: list[np.ndarray]) -> bool:
    """Whether both sides are the same variants, of two experiments that each try others of their own."""
    if "experiment_name" not in data.by.values() or "variant_id" not in data.runs:
        return False
    setup = group_numbers(data.runs, ["variant_id", "setup_hash"])
    experiment = group_numbers(data.runs, ["experiment_name"])
    here, there = (set(setup[rows]) for rows in sides)
    all_here, all_there = (set(setup[experiment == experiment[rows[0]]]) for rows in sides)
    return here == there and bool(all_here - all_there and all_there - all_here)


def _to_match(data: Measurements, others: pd.DataFrame, level: int, base: int) -> tuple[list[str], list[str]]:
    """The columns that must agree within a pair, and those that are part of what is compared.

    Within an experiment, a factor is compared with all else equal. But an experiment, a variant or
    a tag is compared as a whole: a factor on which two never agree is one of the ways they differ.
    """
    here, there = others[data.level == level], others[data.level == base]
    varying = [name for name in others if len({*here[name].unique(), *there[name].unique()}) > 1]
    apart = [name for name in varying if not here[name].isin(there[name].unique()).any()]
    if "experiment_name" not in apart and all(full.startswith("factor_") for full in data.by.values()):
        apart = []
    return [name for name in varying if name not in apart], apart


def _unpaired(
    data: Measurements, sides: list[np.ndarray], has_tasks: list[bool], setting: np.ndarray, alpha: float
) -> Estimate:
    """Each side has its own units. Settings weigh equally, however many runs each has."""
    if data.statistic:
        return _resampled(data, sides, has_tasks, alpha)
    if any(has_tasks):
        arm, base = (
            task_arm(data, rows, setting) if tasks else Arm.of_runs(data.value[rows])
            for rows, tasks in zip(sides, has_tasks, strict=True)
        )
        if data.is_rate:
            return unpaired_rates(arm, base, alpha)
        return welch([arm.units, base.units], [1, -1], alpha=alpha)
    if data.is_rate:
        arm, base = (Arm.of_runs(data.value[rows], _equal_weights(setting[rows])) for rows in sides)
        return unpaired_rates(arm, base, alpha)
    alike = np.unique(setting[sides[0]])
    groups = [data.value[rows[setting[rows] == one]] for rows in sides for one in alike]
    if len(alike) > 1 and min(map(len, groups)) < 2:
        # With no repetitions, the only measure of noise is how the difference varies between settings.
        here, there = np.array([group.mean() for group in groups]).reshape(2, -1)
        return paired(Arm.of_runs(here), Arm.of_runs(there), False, alpha)
    return welch(groups, list(np.repeat([1, -1], len(alike)) / len(alike)), alpha=alpha)
