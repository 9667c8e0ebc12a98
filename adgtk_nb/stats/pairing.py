"""A level's mean, and its difference from the baseline over the runs that pair up."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import AdgtkError
from ..formatting import brief, count, join, suggest
from .columns import as_number, factor_columns, find_column, first_rows, group_numbers, names_in, short_name
from .measurements import Measurements
from .methods.bootstrap import bootstrap
from .methods.correction import corrected
from .methods.intervals import Arm, Estimate, holm, one_mean, paired, unpaired_rates, welch

_BOOLEANS = {"true": 1.0, "on": 1.0, "yes": 1.0, "false": 0.0, "off": 0.0, "no": 0.0}


@dataclass(frozen=True)
class Comparison:
    """One level minus the baseline."""

    estimate: Estimate
    n_unpaired: int
    task_differences: np.ndarray  # one for each paired task
    clusters: np.ndarray  # of those tasks
    rows: np.ndarray  # the positions of the runs of like variants
    p_adjusted: float = math.nan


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
    alpha = data.alpha(used)
    if data.statistic:
        estimate = _resampled(data, [used], alpha)
    elif data.label is not None:
        estimate = _corrected(data, [used], task_arm(data, used).values, alpha)
    else:
        estimate = one_mean(_arm(data, used), data.is_rate, alpha)
    if data.is_bounded:
        estimate = estimate.clipped(0, 1)
    estimate = estimate.allowing_for_looks(alpha)
    unit = data.unit(used) if data.has_tasks(level) or data.label is not None else "run"
    return replace(estimate, method=f"{unit}s are the unit; {estimate.method}")


def _arm(data: Measurements, rows: np.ndarray, *settings: np.ndarray) -> Arm:
    """Of one level's tasks, or of its runs if it has none."""
    has_tasks = data.has_tasks(data.level[rows[0]])
    return task_arm(data, rows, *settings) if has_tasks else Arm.of_runs(data.value[rows])


def _resampled(data: Measurements, sides: list[np.ndarray], alpha: float) -> Estimate:
    assert data.statistic
    tables = [data.runs.iloc[rows] for rows in sides]
    if isinstance(data.runs.dtypes.get("output"), pd.StringDtype):  # a run that crashed gave a wrong answer
        tables = [table.fillna({"output": ""}) for table in tables]
    units = [data.cluster[rows] if data.has_tasks(data.level[rows[0]]) else -1 - rows for rows in sides]
    return bootstrap(data.statistic, tables, units, alpha)


def _corrected(
    data: Measurements, sides: list[np.ndarray], graded: np.ndarray, alpha: float, *settings: np.ndarray
) -> Estimate:
    assert data.label is not None
    labels = [task_arm(replace(data, value=data.label), rows, *settings).values for rows in sides]
    return corrected(graded, labels, _clusters(data, sides[0]), data.is_rate, alpha)


def baseline_level(data: Measurements, baseline: Any) -> int:
    """The level that `baseline` names; what it leaves open is the table's baseline, else the first."""
    candidates = np.unique(data.level[_has_the_factor(data)])
    if not len(candidates):
        raise AdgtkError(f"no run has a value for {' or '.join(map(repr, data.by))}; give another `by`")
    for name, value in _by_name(data, baseline).items():
        options = data.levels[name].iloc[candidates].tolist()
        same = [str(option) == str(value) for option in options]
        if not any(same):
            same = [_normalized(option) == _normalized(value) for option in options]
        if not any(same):
            raise AdgtkError(f"no run has the baseline {name}={brief(value)}; {suggest(value, options)}")
        candidates = candidates[same]
    # The flag marks a variant within its experiment, so it cannot choose between experiments.
    if "baseline" in data.runs and list(data.by.values()) != ["experiment_name"]:
        flagged = data.level[data.runs["baseline"].isin([True]).to_numpy(dtype=bool)]
        candidates = np.append(np.intersect1d(candidates, flagged), candidates)
    return int(candidates[0])


def _by_name(data: Measurements, baseline: Any) -> dict[str, Any]:
    """The baseline's values, under their names in `by`."""
    names = {column: name for name, column in data.by.items()}
    if baseline is None:
        return {}
    if isinstance(baseline, Mapping):
        if all(find_column(data.runs, key) in names for key in baseline):
            return {names[find_column(data.runs, key)]: value for key, value in baseline.items()}
    elif len(names_in(baseline)) == len(data.by):
        return dict(zip(data.by, names_in(baseline), strict=True))
    elif len(data.by) == 1:  # a value that is itself a list
        return dict.fromkeys(data.by, baseline)
    raise AdgtkError(
        f"baseline {brief(baseline)} does not fit by={list(data.by)}; "
        f"give a tuple of {count(len(data.by), 'value')}, or a mapping of those names to values"
    )


def _normalized(value: Any) -> object:
    """One form for the ways to type a value: 'off' equals False, and '2' equals 2."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "null"
    text = str(value).strip().casefold()
    return _BOOLEANS.get(text, text) if math.isnan(as_number(value)) else float(value)


def _has_the_factor(data: Measurements) -> np.ndarray:
    """For each run. An experiment that lacks the factor says nothing about it."""
    experiment = group_numbers(data.runs, ["experiment_name"])
    named = data.runs[list(data.by.values())].notna().any(axis=1).to_numpy()
    return np.isin(experiment, experiment[named])


def against_baseline(data: Measurements, base: int) -> Comparisons:
    """Each other level minus the level `base`, inside each slice, with one correction for all."""
    # Besides the experiment, any factor that is not compared could pose as the one that is.
    names = [name for name in ("experiment_name", *factor_columns(data.runs)) if name not in data.by.values()]
    others = pd.DataFrame({name: group_numbers(data.runs, [name]) for name in names}, range(len(data.runs)))
    has_factor = _has_the_factor(data)
    levels = np.setdiff1d(data.level[has_factor], base)
    found = {}
    for number in np.unique(data.slice).tolist():
        inside = replace(data, usable=data.usable & has_factor & (data.slice == number))
        for level in np.intersect1d(levels, data.level[data.slice == number]).tolist():
            found[number, level] = _compare(inside, others, level, base)
    adjusted = holm([comparison.estimate.p_value for comparison in found.values()])
    return {key: replace(found[key], p_adjusted=p) for key, p in zip(found, adjusted, strict=True)}


def _compare(data: Measurements, others: pd.DataFrame, level: int, base: int) -> Comparison:
    sides = [data.rows(level), data.rows(base)]
    has_tasks = data.has_tasks(level) or data.has_tasks(base)
    n_units = data.n_tasks(np.concatenate(sides)) if has_tasks else sum(map(len, sides))

    def not_compared(reason: str) -> Comparison:
        nothing = np.empty(0, dtype=int)
        return Comparison(Estimate(math.nan, f"not compared: {reason}"), n_units, nothing, nothing, nothing)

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
    if has_tasks and len(shared):
        arm, other = (task_arm(data, rows, setting) for rows in partnered)
        differences, design = arm.values - other.values, paired_design(arm)
        if data.statistic:
            estimate = _resampled(data, partnered, alpha)
        elif data.label is not None:
            estimate = _corrected(data, partnered, differences, alpha, setting)
        else:
            estimate = paired(arm, other, data.is_rate, alpha, over_variants=len(alike) > 1)
    elif data.label is not None:
        return not_compared("labels correct a difference only on tasks in common")
    else:
        estimate = _unpaired(data, kept, has_tasks, setting, alpha)
        design = "unpaired, no task in common" if has_tasks else "unpaired, runs are the unit"
    if data.is_bounded:
        estimate = estimate.clipped(-1, 1)
    estimate = estimate.allowing_for_looks(alpha)
    estimate = replace(estimate, method="; ".join([design, estimate.method, *notes]))
    clusters = _clusters(data, partnered[0])
    return Comparison(estimate, n_units - len(differences), differences, clusters, np.concatenate(kept))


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
    data: Measurements, sides: list[np.ndarray], has_tasks: bool, setting: np.ndarray, alpha: float
) -> Estimate:
    """Each side has its own units. Settings weigh equally, however many runs each has."""
    if data.statistic:
        return _resampled(data, sides, alpha)
    if has_tasks:
        arm, base = (_arm(data, rows, setting) for rows in sides)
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
