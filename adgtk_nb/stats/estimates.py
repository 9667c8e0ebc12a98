"""Estimates and differences with 95% intervals, on any DataFrame of runs. The task is the unit."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..errors import AdgtkError
from ..formatting import brief, count
from ..store.manifest import BROKEN
from .caveats import caveats_of_differences, caveats_of_means, conclusions
from .columns import By, factor_columns, find_column, first_rows, n_groups, names_in, short_name
from .measurements import Measurements, measurements
from .methods.bootstrap import Statistic
from .methods.intervals import Estimate, one_mean
from .pairing import against_baseline, baseline_level, level_mean, task_arm
from .tasks import with_tasks

_COMPARED = dict.fromkeys(["difference", "ci_low", "ci_high", "p_value", "p_adjusted"], "float")
_COMPARED |= {"n_pairs": "int", "n_unpaired": "int", "n_errors": "int", "method": "str"}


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
    rows = []
    for level in data.levels.index:
        used, here = data.rows(level), data.level == level
        estimate = level_mean(data, level)
        row = estimate.columns("mean") | {"n_runs": len(used), "n_tasks": data.n_tasks(used)}
        if data.unit(data.usable) == "cluster":
            row["n_clusters"] = data.n_clusters(used)
        n_errors, n_variants = data.is_error[here].sum(), len(np.unique(data.variant[used]))
        row |= {"n_errors": n_errors, "n_excluded": here.sum() - len(used) - n_errors}
        method = estimate.method + (f"; pools {n_variants} variants" if n_variants > 1 else "")
        rows.append(row | {"method": method})
    result = _with_levels(data, data.levels.index, pd.DataFrame(rows))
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
    base = baseline_level(data, baseline)
    comparisons = against_baseline(data, base)
    rows = []
    for (part, level), one in comparisons.items():
        errors = data.is_error & (data.slice == part) & np.isin(data.level, (level, base))
        test = {"p_value": one.estimate.p_value, "p_adjusted": one.p_adjusted, "method": one.estimate.method}
        sizes = {"n_pairs": len(one.task_differences), "n_unpaired": one.n_unpaired, "n_errors": errors.sum()}
        rows.append(one.estimate.columns("difference") | test | sizes)
    result = pd.DataFrame(rows, columns=list(_COMPARED)).astype(_COMPARED)
    if margin is not None:
        result.insert(5, "conclusion", pd.Series(conclusions(data, base, comparisons, margin), dtype=str))
    result = _with_levels(data, [level for _, level in comparisons], result)
    if column:
        slices = runs[column].iloc[first_rows(data.slice)[[part for part, _ in comparisons]]]
        result.insert(0, f"within_{within}" if within in result else within, slices.array)
    result.attrs["baseline"] = data.levels.iloc[[base]].to_dict("records")[0]
    result.attrs["caveats"] = caveats_of_differences(data, base, comparisons)
    for caveat in result.attrs["caveats"]:
        warnings.warn(caveat, stacklevel=2)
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
    if not isinstance(k, Integral) or k < 1:
        raise AdgtkError(f"k is a number of attempts, 1 or more, not {brief(k)}")
    data = measurements(with_tasks(runs, task, cluster), metric, by, include_unverified)
    data.require_rate()
    cells = pd.Series(data.value).where(data.usable).groupby([data.level, data.task, data.variant])
    tries, passes = (cells.transform(name).to_numpy(dtype=int) for name in ("count", "sum"))
    if tries.max() < k:
        most = count(tries.max(), "usable run")
        raise AdgtkError(f"no task has more than {most} of a variant; lower k or add repetitions")
    short = (cells.count() < k).sum()
    if short:
        pairs = f"{short} of {len(cells)} task and variant pairs"
        warnings.warn(f"pass_at_k left out {pairs} with under {k} usable runs", stacklevel=2)
    # Each k runs of a task are worth one trial.
    counted = data.usable & (pd.Series(data.usable).groupby(cells.ngroup()).cumsum().to_numpy() <= tries // k)
    at_least_one = replace(data, value=1 - stats.hypergeom.pmf(0, tries, passes, k), usable=counted)
    every_one = replace(data, value=stats.hypergeom.pmf(k, tries, passes, k), usable=counted)
    rows = [
        _side_by_side(pass_at_k=level_mean(at_least_one, level), pass_all_k=level_mean(every_one, level))
        for level in data.levels.index
    ]
    return _with_levels(data, data.levels.index, pd.DataFrame(rows))


def agreement(
    runs: pd.DataFrame,
    metric: str = "passed",
    labels: str = "label",
    by: By = None,
    *,
    task: By = None,
    cluster: str | None = None,
) -> pd.DataFrame:
    """How often a grader agrees with the labels, with 95% intervals, for each level of `by`.

    Args:
        runs: A table of runs or items. Only the rows that have both verdicts count.
        metric: The grader's verdicts, as 0 and 1.
        labels: The verdicts that are taken as true. They may be another judge's.
        by, task, cluster: As in `summarize`.

    Returns a row for each level, with the columns of `by` and:
        agreement: The share of answers on which the two agree.
        kappa: Cohen's kappa, which is 0 for agreement by chance and 1 for full agreement.
        false_pass: Of the answers labelled as fails, the share that the grader passed.
        false_fail: Of the answers labelled as passes, the share that the grader failed.
        NAME_ci_low, NAME_ci_high: The interval of each of those four.
        n: The answers that were compared.

    >>> agreement(runs, "passed", "label", by="model")
    """
    runs = with_tasks(runs, task, cluster)
    graded, labelled = measurements(runs, metric, by), measurements(runs, labels, by)
    graded.require_rate()
    labelled.require_rate()
    # A crash is a fail by either count, and no sign that the two agree.
    crashed = np.flatnonzero(runs["outcome"].isin(BROKEN)) if "outcome" in runs else np.empty(0, int)
    same, table = graded.value == labelled.value, []
    for level in graded.levels.index:
        rows = np.setdiff1d(np.intersect1d(graded.rows(level), labelled.rows(level)), crashed)
        agreed, truth = _share(graded, same, rows), labelled.value[rows]
        figures = _side_by_side(
            agreement=agreed,
            kappa=_kappa(agreed, graded.value[rows], truth),
            false_pass=_share(graded, ~same, rows[truth == 0]),
            false_fail=_share(graded, ~same, rows[truth == 1]),
        )
        table.append(figures | {"n": len(rows)})
    return _with_levels(graded, graded.levels.index, pd.DataFrame(table))


def _share(data: Measurements, holds: np.ndarray, rows: np.ndarray) -> Estimate:
    """A share of answers, whose interval allows for those to one task being alike."""
    if not len(rows):
        return Estimate(math.nan, "no answer")
    arm = task_arm(replace(data, value=holds), rows)
    return one_mean(replace(arm, mean=float(holds[rows].mean())), is_rate=True)


def _kappa(agreed: Estimate, first: np.ndarray, second: np.ndarray) -> Estimate:
    """Cohen's (1960) kappa. Its interval is the agreement's, with agreement by chance taken as known."""
    if len(np.union1d(first, second)) < 2:
        return Estimate(math.nan, "no variation")
    by_chance = first.mean() * second.mean() + (1 - first.mean()) * (1 - second.mean())
    shares = np.array([agreed.value, agreed.low, agreed.high])
    value, low, high = np.maximum((shares - by_chance) / (1 - by_chance), -1).tolist()
    return Estimate(value, "Cohen", low, high)


def by_or_default(runs: pd.DataFrame, by: By, besides: str | None = None) -> By:
    """What is compared if the caller does not say: the factors that vary, else the experiment."""
    if names_in(by):
        return by
    n_experiments = n_groups(runs, ["experiment_name"])
    factors = [name for name in factor_columns(runs) if name != besides]
    varying = [name for name in factors if n_groups(runs, ["experiment_name", name]) > n_experiments]
    if varying or n_experiments > 1:
        return [short_name(runs, name) for name in varying or ["experiment_name"]]
    raise AdgtkError("no factor varies and there is no second experiment; say what to compare with by=NAME")


def _side_by_side(**estimates: Estimate) -> dict[str, float]:
    row: dict[str, float] = {}
    for name, estimate in estimates.items():
        row |= estimate.columns(name, prefix=f"{name}_")
    return row


def _with_levels(data: Measurements, levels: Sequence[int] | pd.Index, rows: pd.DataFrame) -> pd.DataFrame:
    """The `by` columns, then the results. A factor called `method` must not clash with ours."""
    clashes = {name: full if full != name else f"by_{name}" for name, full in data.by.items() if name in rows}
    keys = data.levels.iloc[levels].rename(columns=clashes).reset_index(drop=True)
    return pd.concat([keys, rows], axis=1)
