"""Estimates and differences with 95% intervals, on any DataFrame of runs. The task is the unit."""

import math
import numbers
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..errors import AdgtkError
from ..formatting import brief, count, join
from .caveats import caveats_of_differences, caveats_of_means
from .columns import By, factor_columns, find_column, names_in, short_name
from .conclusions import conclusions
from .factorial import effect_name, factor_effects
from .levels import first_rows, group_numbers
from .measurements import Measurements, measurements
from .methods.bootstrap import Statistic
from .methods.intervals import Estimate, holm
from .methods.power import sample_sizes
from .pairing import against_baseline, baseline_level, compared_baseline, level_mean, other_factors
from .tasks import with_tasks

_WARN_ABOVE = 1.25  # how much larger the safer number of tasks may be without a warning


def summarize(
    runs: pd.DataFrame,
    metric: str | Statistic = "passed",
    by: By = None,
    *,
    task: By = None,
    cluster: str | None = None,
    include_unverified: bool = False,
    labels: str | None = None,
) -> pd.DataFrame:
    """The mean of a metric with its 95% interval, for each level of `by`.

    Args:
        runs: A table of runs or items.
        metric: A numeric column, which is a rate if it holds only 0 and 1. Or a function from a table
            to a number, such as `lambda runs: runs.duration_seconds.median()`.
        by: A name or a list of names: factors, tags, "experiment" or "variant". None gives one row.
        task: The column, or columns, that name the task; by default `task_id`.
        cluster: A column that dependent tasks share, such as a passage; by default `task_cluster`.
        include_unverified: Count the runs whose plugin sent no signal.
        labels: A column of true values for a random sample of the tasks, to correct the metric by.

    Returns a row for each level, with the columns of `by` and:
        mean, ci_low, ci_high: The estimate and its interval.
        n_runs, n_tasks: The runs that were used, and their tasks. With clusters, also `n_clusters`.
        n_errors: The runs that were lost to the infrastructure or an evaluator.
        n_excluded: The other runs: cancelled, unverified, mismatched or with no value.
        method: How the row was made, or why something is missing.

    Its `attrs["caveats"]` lists, as sentences, what could make a figure misleading.

    >>> summarize(runs, "total_tokens", by=["model", "knowledge"])
    """
    data = measurements(with_tasks(runs, task, cluster), metric, by, include_unverified, labels)
    uneven = join((short_name(data.runs, name) for name in _uneven_factors(data)), "")
    most_tasks = pd.Series(data.task).groupby(data.variant).nunique().max()
    rows = []
    for level in data.levels.index:
        used, here = data.rows(level), data.level == level
        estimate = level_mean(data, level)
        method = estimate.method
        n_variants = len(np.unique(data.variant[used]))
        if n_variants > 1:
            method += f"; pools {n_variants} variants" + (f", unevenly in {uneven}" if uneven else "")
        if data.has_looks and data.n_tasks(here & (data.usable | data.is_error)) < most_tasks:
            method += "; stopped early, so it is on fewer tasks than others"
        n_errors = int(data.is_error[here].sum())
        rows.append(
            {
                "mean": estimate.value,
                "ci_low": estimate.low,
                "ci_high": estimate.high,
                "n_runs": len(used),
                "n_tasks": data.n_tasks(used),
                "n_errors": n_errors,
                "n_excluded": int(here.sum()) - len(used) - n_errors,
                "method": method,
            }
        )
    result = pd.DataFrame(rows)
    if data.unit(data.usable) == "cluster":
        result.insert(5, "n_clusters", [data.n_clusters(data.rows(level)) for level in data.levels.index])
    result = _with_levels(data, data.levels.index, result)
    result.attrs["caveats"] = caveats_of_means(data)
    return result


def compare(
    runs: pd.DataFrame,
    metric: str | Statistic = "passed",
    by: By = None,
    baseline: Any = None,
    *,
    task: By = None,
    cluster: str | None = None,
    include_unverified: bool = False,
    labels: str | None = None,
    within: str | None = None,
    margin: float | None = None,
    lower_is_better: bool | None = None,
) -> pd.DataFrame:
    """Each level of `by` minus the baseline, paired on the task and on the other factors.

    Args:
        runs, metric, task, cluster, include_unverified, labels: As in `summarize`.
        by: A name or a list of names. None means the factors that vary, else the experiment.
        baseline: A level; a tuple or a mapping if `by` is a list. None means the table's
            baseline, else the first level. The result's `attrs["baseline"]` holds the one used.
        within: A column such as "task_category", to compare inside each of its values.
        margin: The largest loss that is acceptable, in the metric's unit: 0.02 is 2 points of a rate.
        lower_is_better: For `margin`. None means the metric's declared direction, else higher is better.

    Returns a row for each level but the baseline, with the columns of `by` and:
        difference, ci_low, ci_high: The level minus the baseline, and the 95% interval.
        p_value: Below 0.05 exactly when the interval excludes zero.
        p_adjusted: With Holm's correction for the number of rows.
        conclusion: With `margin`: "better", "no worse", "worse" or "undecided".
        n_pairs, n_unpaired: The tasks that were paired, and the other tasks (or runs).
        n_errors: The runs on either side that were lost to the infrastructure or an evaluator.
        method: How the row was made, or why something is missing.

    It warns of what could account for a difference or hide one. `attrs["caveats"]` has those sentences.

    >>> compare(runs, "passed", by="knowledge", baseline="off")
    """
    runs = with_tasks(runs, task, cluster)
    column = None if within is None else find_column(runs, within)
    by = by_or_default(runs, by, column)
    data = measurements(
        runs, metric, by, include_unverified, labels, within=column, lower_is_better=lower_is_better
    )
    if column in data.by.values():
        raise AdgtkError(f"{within!r} is both `within` and in `by`; give by=NAME for what to compare")
    base = compared_baseline(data, baseline)
    comparisons = against_baseline(data, base)
    estimates = [comparison.estimate for comparison in comparisons.values()]
    result = pd.DataFrame(_estimate_columns("difference", estimates))
    if margin is not None:
        found = conclusions(data, base, comparisons, margin)
        result["conclusion"] = pd.Series(list(found.values()), dtype=str)
    result["n_pairs"] = np.array([one.n_pairs for one in comparisons.values()], dtype=int)
    result["n_unpaired"] = np.array([one.n_unpaired for one in comparisons.values()], dtype=int)
    errors = [
        data.is_error & (data.slice == part) & np.isin(data.level, (level, base))
        for part, level in comparisons
    ]
    result["n_errors"] = np.array([lost.sum() for lost in errors], dtype=int)
    result["method"] = pd.Series([estimate.method for estimate in estimates], dtype=str)
    result = _with_levels(data, [level for _, level in comparisons], result)
    if column:
        rows = first_rows(data.slice)[[number for number, _ in comparisons]]
        name = f"within_{within}" if within in result else within
        result.insert(0, name, data.runs[column].iloc[rows].array)
    result.attrs["baseline"] = data.levels.iloc[[base]].to_dict("records")[0]
    result.attrs["caveats"] = caveats_of_differences(data, base, comparisons)
    for caveat in result.attrs["caveats"]:
        warnings.warn(caveat, stacklevel=2)
    return result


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
    named = [find_column(runs, name) for name in names_in(factors)]
    columns = list(dict.fromkeys([*named, *factor_columns(runs)]))
    found, experiments = [], []
    for _, part in runs.groupby(group_numbers(runs, ["experiment_name"])):
        varying = [short_name(runs, name) for name in columns if group_numbers(part, [name]).any()]
        if varying:
            data = measurements(part, metric, varying, include_unverified)
            for effect in factor_effects(data, baseline_level(data, None, np.arange(len(data.levels)))):
                found.append(effect)
                experiments.append(part["experiment_name"].iloc[0] if "experiment_name" in part else None)
    if not found:
        raise AdgtkError(
            "no factor varies within an experiment; name the columns with factors=[…], "
            "or compare experiments with compare(runs, by='experiment')"
        )
    result = pd.DataFrame(
        {
            "effect": [effect_name(effect.changes) for effect in found],
            "level": [
                " × ".join(f"{one.after} vs {one.before}" for one in effect.changes) for effect in found
            ],
            **_estimate_columns("estimate", holm([effect.estimate for effect in found])),
            "n_tasks": [effect.n_tasks for effect in found],
            "separable": [effect.separable for effect in found],
            "confounded_with": [join(effect.confounded_with, "") for effect in found],
            "method": [effect.estimate.method for effect in found],
        }
    )
    if "experiment_name" in runs:
        result.insert(0, "experiment", experiments)
    return result


def pass_at_k(
    runs: pd.DataFrame,
    k: int,
    by: By = None,
    *,
    metric: str = "passed",
    task: By = None,
    cluster: str | None = None,
    include_unverified: bool = False,
) -> pd.DataFrame:
    """The chance that at least one of k repetitions of a task passes, and that all k do.

    These are the unbiased estimators of Chen et al. (2021) and Yao et al. (2024), averaged over
    tasks. Runs of different variants are never taken for repetitions.

    Args:
        runs, by, task, cluster, include_unverified: As in `summarize`.
        k: The number of attempts. A task with fewer usable runs is left out, with a warning.
        metric: A column of 0 and 1.

    Returns a row for each level, with the columns of `by` and:
        pass_at_k: The chance that at least one attempt passes.
        pass_all_k: The chance that every attempt passes.
        NAME_ci_low, NAME_ci_high: The 95% interval of each.

    >>> pass_at_k(runs, 5, by="model")
    """
    if not isinstance(k, numbers.Integral) or k < 1:
        raise AdgtkError(f"k is a number of attempts, 1 or more, not {brief(k)}")
    data = measurements(with_tasks(runs, task, cluster), metric, by, include_unverified)
    data.require_rate("pass_at_k")
    cells = pd.Series(np.where(data.usable, data.value, np.nan)).groupby(
        [data.level, data.task, data.variant]
    )
    tries, passes = (cells.transform(name).to_numpy(dtype=int) for name in ("count", "sum"))
    if tries.max() < k:
        most = count(tries.max(), "usable run")
        raise AdgtkError(f"no task has more than {most} of a variant; lower k or add repetitions")
    short = (cells.count() < k).sum()
    if short:
        pairs = f"{short} of {len(cells)} task and variant pairs"
        warnings.warn(f"pass_at_k left out {pairs} with under {k} usable runs", stacklevel=2)
    chances = {
        "pass_at_k": 1 - stats.hypergeom.pmf(0, tries, passes, k),
        "pass_all_k": stats.hypergeom.pmf(k, tries, passes, k),
    }
    # Each k runs of a task are worth one trial.
    counted = data.usable & (pd.Series(data.usable).groupby(cells.ngroup()).cumsum().to_numpy() <= tries // k)
    result = pd.DataFrame()
    for name, chance in chances.items():
        chances_of_tasks = replace(data, value=chance, usable=counted)
        figures = [level_mean(chances_of_tasks, level).figures for level in data.levels.index]
        result[[name, f"{name}_ci_low", f"{name}_ci_high"]] = figures
    return _with_levels(data, data.levels.index, result)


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
    if not isinstance(difference, numbers.Real) or not 0 < abs(difference) < math.inf:
        raise AdgtkError(f"difference must be a number other than zero, not {brief(difference)}")
    runs = with_tasks(runs, task, cluster)
    find_column(runs, metric)
    data = measurements(runs, metric, by_or_default(runs, by), include_unverified)
    needed, safer = sample_sizes(data, abs(float(difference)), compared_baseline(data, baseline))
    if safer > _WARN_ABOVE * needed:
        message = f"the pilot is too small to be sure that {needed:,} tasks are enough; plan for {safer:,}"
        warnings.warn(message, stacklevel=2)
    return needed


def _estimate_columns(value: str, estimates: list[Estimate]) -> dict[str, np.ndarray]:
    rows = [(*one.figures, one.p_value, one.p_adjusted) for one in estimates]
    names = [value, "ci_low", "ci_high", "p_value", "p_adjusted"]
    return dict(zip(names, np.array(rows, dtype=float).reshape(-1, len(names)).T, strict=True))


def by_or_default(runs: pd.DataFrame, by: By, besides: str | None = None) -> By:
    """What is compared if the caller does not say: the factors that vary, else the experiment."""
    if by is not None and not (isinstance(by, Sequence) and len(by) == 0):
        return by
    experiment = group_numbers(runs, ["experiment_name"])
    varying = [
        short_name(runs, name)
        for name in factor_columns(runs)
        if name != besides and not np.array_equal(group_numbers(runs, ["experiment_name", name]), experiment)
    ]
    if varying or experiment.any():
        return varying or [short_name(runs, "experiment_name")]
    raise AdgtkError("no factor varies and there is no second experiment; say what to compare with by=NAME")


def _uneven_factors(data: Measurements) -> list[str]:
    """The other factors whose mix differs between levels, so that the levels' means are not comparable."""
    variants = other_factors(data).assign(level=data.level, variant=data.variant)[data.usable]
    variants = variants.drop_duplicates()
    if len(variants) == variants["level"].nunique():
        return []
    mixes = {
        name: pd.crosstab(variants["level"], variants[name], normalize="index")
        for name in variants.columns[:-2]
    }
    return [name for name, mix in mixes.items() if not np.allclose(mix, mix.iloc[0])]


def _with_levels(data: Measurements, levels: Sequence[int] | pd.Index, results: pd.DataFrame) -> pd.DataFrame:
    """The `by` columns, then the results. A factor called `method` must not clash with ours."""
    clashes = {
        name: full if full != name else f"by_{name}" for name, full in data.by.items() if name in results
    }
    keys = data.levels.iloc[levels].rename(columns=clashes).reset_index(drop=True)
    return pd.concat([keys, results], axis=1)
