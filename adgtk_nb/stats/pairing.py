"""Like with like: which runs of two levels may be set against each other, and what they then show."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import AdgtkError
from ..formatting import brief, count, suggest
from .intervals import Arm, Estimate, paired, paired_over_variants, unpaired_rates, welch
from .levels import codes, matching
from .measurements import Sample, bare, column, factor_columns, listed


@dataclass(frozen=True)
class Comparison:
    estimate: Estimate
    n_unpaired: int
    differences: np.ndarray  # one for each paired task


def shares(*nesting: np.ndarray) -> np.ndarray:
    """Each run's weight when groups count equally, as do the groups within each, and so on inward."""
    weights = np.ones(len(nesting[0]))
    outer = np.zeros(len(weights), dtype=np.int64)
    for keys in (*nesting, np.arange(len(weights))):
        _, first, inner = np.unique(outer * (keys.max() + 1) + keys, return_index=True, return_inverse=True)
        weights /= np.bincount(outer[first])[outer]
        outer = inner
    return weights


def over_tasks(sample: Sample, rows: np.ndarray, *settings: np.ndarray) -> Arm:
    """Task means, in which a variant with more repetitions weighs no more than another."""
    task = np.unique(sample.task[rows], return_inverse=True)[1]
    weights = shares(task, *(setting[rows] for setting in settings), sample.variant[rows])
    means = np.bincount(task, weights * sample.value[rows]) / np.bincount(task, weights)
    return Arm.of_tasks(means, 1 / (weights**2).sum())


def baseline_level(sample: Sample, baseline: Any, among: np.ndarray) -> int:
    """The level that `baseline` names; what it leaves open is the table's baseline, else the first."""
    names = list(sample.by)
    if baseline is None:
        wanted = {}
    elif isinstance(baseline, Mapping):
        by_column = {full: name for name, full in sample.by.items()}
        for key in baseline:
            if column(sample.runs, key) not in by_column:
                raise AdgtkError(f"baseline names {brief(key)}, which is not in `by`; {suggest(key, names)}")
        wanted = {by_column[column(sample.runs, key)]: value for key, value in baseline.items()}
    elif isinstance(baseline, tuple | list) and len(baseline) == len(names):
        wanted = dict(zip(names, baseline, strict=True))
    elif len(names) == 1:
        wanted = {names[0]: baseline}
    else:
        raise AdgtkError(
            f"baseline {brief(baseline)} does not fit by={names}; give a tuple of {len(names)} values, "
            f"or a mapping such as {{{names[0]!r}: …}}"
        )
    candidates = among[matching(sample.levels.iloc[among], wanted)]
    # The flag marks a variant within its experiment, so it cannot choose between experiments.
    if "baseline" in sample.runs and list(sample.by.values()) != ["experiment_name"]:
        flagged = sample.level[sample.runs["baseline"].isin([True]).to_numpy(dtype=bool)]
        candidates = np.append(np.intersect1d(candidates, flagged), candidates)
    return int(candidates[0])


def against_baseline(sample: Sample, baseline: Any) -> tuple[int, dict[int, Comparison]]:
    """The baseline's level, and every other level's comparison with it."""
    runs = sample.runs
    experiment = codes(runs, ["experiment_name"])
    # An experiment that lacks the factor says nothing about it.
    named = runs[list(sample.by.values())].notna().any(axis=1).to_numpy()
    present = np.isin(experiment, experiment[named])
    sample = replace(sample, usable=sample.usable & present)
    levels = np.unique(sample.level[present])
    if not len(levels):
        raise AdgtkError(f"no run has a value for {' or '.join(map(repr, sample.by))}; give another `by`")
    base = baseline_level(sample, baseline, levels)
    others = other_factors(sample)
    return base, {int(level): _compare(sample, others, level, base) for level in levels if level != base}


def other_factors(sample: Sample) -> pd.DataFrame:
    """The codes of whatever varies besides `by`, and so could pose as it. The experiment is one."""
    runs = sample.runs
    names = [name for name in ("experiment_name", *factor_columns(runs)) if name not in sample.by.values()]
    coded = {name: codes(runs, [name]) for name in names}
    return pd.DataFrame({name: code for name, code in coded.items() if code.any()}, index=range(len(runs)))


def _compare(sample: Sample, others: pd.DataFrame, level: int, base: int) -> Comparison:
    sides = [sample.rows(level), sample.rows(base)]
    has_tasks = [sample.has_tasks(level), sample.has_tasks(base)]
    n_units = len(np.unique(sample.task[np.concatenate(sides)])) if any(has_tasks) else sum(map(len, sides))

    def nothing(reason: str) -> Comparison:
        return Comparison(Estimate(math.nan, f"not compared: {reason}"), n_units, np.empty(0))

    def names(columns: list[str]) -> str:
        return listed(bare(sample.runs, name) for name in columns)

    if not all(map(len, sides)):
        return nothing(f"{'the baseline' if len(sides[0]) else 'this level'} has no usable run")
    matched, apart = _to_match(sample, others, level, base)
    setting = codes(others, matched)
    alike = np.intersect1d(*(setting[rows] for rows in sides))
    if not len(alike):
        return nothing(f"no like pair, as every variant also differs in {names(matched)}; see effects()")
    kept = [rows[np.isin(setting[rows], alike)] for rows in sides]
    notes = [f"matched on {names(matched)}"] if matched else []
    if left_out := sum(map(len, sides)) - sum(map(len, kept)):
        notes.append(f"{count(left_out, 'run')} with no like variant left out")
    if apart and "variant_id" not in sample.by.values():
        notes.append(f"also differs in {names(apart)}")

    cell = sample.task * (setting.max() + 1) + setting
    shared = np.intersect1d(*(cell[rows] for rows in kept))
    differences = np.empty(0)
    if any(has_tasks) and len(shared):
        arm, other = (over_tasks(sample, rows[np.isin(cell[rows], shared)], setting) for rows in kept)
        interval = paired_over_variants if len(alike) > 1 else paired
        estimate, design = interval(arm, other, sample.is_rate), "paired on task"
        differences = arm.units - other.units
    else:
        estimate = _unpaired(sample, kept, has_tasks, setting)
        design = "unpaired, no task in common" if any(has_tasks) else "unpaired, runs are the unit"
    estimate = replace(estimate, method="; ".join([design, estimate.method, *notes]))
    return Comparison(estimate, n_units - len(differences), differences)


def _to_match(sample: Sample, others: pd.DataFrame, level: int, base: int) -> tuple[list[str], list[str]]:
    """The columns that must agree within a pair, and those that are part of what is compared.

    Within an experiment, a factor is compared with all else equal. But an experiment, a variant or
    a tag is a bundle: a factor on which two bundles never agree is one of the ways they differ.
    """
    here, there = others[sample.level == level], others[sample.level == base]
    varying = [name for name in others if len({*here[name].unique(), *there[name].unique()}) > 1]
    apart = [name for name in varying if not here[name].isin(there[name].unique()).any()]
    if "experiment_name" not in apart and all(full.startswith("factor_") for full in sample.by.values()):
        apart = []
    return [name for name in varying if name not in apart], apart


def _unpaired(
    sample: Sample, sides: list[np.ndarray], has_tasks: list[bool], setting: np.ndarray
) -> Estimate:
    """Each side has its own units. Settings weigh equally, however many runs each has."""
    if any(has_tasks):
        arm, base = (
            over_tasks(sample, rows, setting) if tasks else Arm.of_runs(sample.value[rows])
            for rows, tasks in zip(sides, has_tasks, strict=True)
        )
        return unpaired_rates(arm, base) if sample.is_rate else welch([arm.units, base.units], [1, -1])
    if sample.is_rate:
        return unpaired_rates(*(Arm.of_runs(sample.value[rows], shares(setting[rows])) for rows in sides))
    alike = np.unique(setting[sides[0]])
    groups = [sample.value[rows[setting[rows] == one]] for rows in sides for one in alike]
    if len(alike) > 1 and min(map(len, groups)) < 2:
        # With no repetitions, the only measure of noise is how the difference varies between settings.
        here, there = np.array([group.mean() for group in groups]).reshape(2, -1)
        return paired(Arm.of_runs(here), Arm.of_runs(there), is_rate=False)
    return welch(groups, list(np.repeat([1, -1], len(alike)) / len(alike)))
