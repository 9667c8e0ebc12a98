"""Estimates and differences with 95% intervals, on any DataFrame of runs. The task is the unit."""

import math
import numbers
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from ..errors import AdgtkError
from ..formatting import brief, count
from .factorial import effect_rows
from .intervals import Arm, Estimate, Z, holm, one_mean
from .levels import codes
from .measurements import By, Sample, bare, column, draw, factor_columns, listed
from .pairing import against_baseline, other_factors, over_tasks, shares

__all__ = ["compare", "effects", "pass_at_k", "summarize", "tasks_needed"]

_POWER = 0.8
_UNSURE = 1.25


def summarize(
    runs: pd.DataFrame, metric: str = "passed", by: By = None, *, include_unverified: bool = False
) -> pd.DataFrame:
    """The mean of a metric with its 95% interval, for each level of `by`.

    Args:
        runs: A table of runs or items.
        metric: A numeric column. One that holds only 0 and 1 is a rate.
        by: A name or a list of names: factors, tags, "experiment" or "variant". None gives one row.
        include_unverified: Count the runs whose plugin sent no signal.

    Every run is counted once: in `n_runs` if it was used, in `n_errors` if it was lost to the
    infrastructure or an evaluator, and otherwise in `n_excluded`.

    >>> summarize(runs, "total_tokens", by=["model", "knowledge"])
    """
    sample = draw(runs, metric, by, include_unverified)
    uneven = listed(bare(runs, name) for name in _uneven_factors(sample))
    rows = []
    for level in sample.levels.index:
        used, here = sample.rows(level), sample.level == level
        if not len(used):
            estimate, notes = Estimate(math.nan, "no usable run"), []
        elif sample.has_tasks(level):
            estimate, notes = one_mean(over_tasks(sample, used), sample.is_rate), ["tasks are the unit"]
        else:
            estimate, notes = one_mean(Arm.of_runs(sample.value[used]), sample.is_rate), ["runs are the unit"]
        notes.append(estimate.method)
        if (n_variants := len(np.unique(sample.variant[used]))) > 1:
            notes.append(f"pools {n_variants} variants" + (f", unevenly in {uneven}" if uneven else ""))
        n_errors = int(sample.error[here].sum())
        rows.append(
            {
                "mean": estimate.value,
                "ci_low": estimate.low,
                "ci_high": estimate.high,
                "n_runs": len(used),
                "n_tasks": len(np.unique(sample.task[used])),
                "n_errors": n_errors,
                "n_excluded": int(here.sum()) - len(used) - n_errors,
                "method": "; ".join(notes),
            }
        )
    return _table(sample, sample.levels.index, pd.DataFrame(rows))


def compare(
    runs: pd.DataFrame,
    metric: str = "passed",
    by: By = None,
    baseline: Any = None,
    *,
    include_unverified: bool = False,
) -> pd.DataFrame:
    """Each level of `by` minus the baseline, paired on the task and on the other factors.

    Args:
        runs: A table of runs or items.
        metric: A numeric column. One that holds only 0 and 1 is a rate.
        by: A name or a list of names. None means the factors that vary, else the experiment.
        baseline: A level; a tuple or a mapping if `by` is a list. None means the table's
            baseline, else the first level. The result's `attrs["baseline"]` holds the one used.
        include_unverified: Count the runs whose plugin sent no signal.

    `p_value` is below 0.05 exactly when the interval excludes zero, and `p_adjusted` has Holm's
    correction for the number of rows. `method` says how a row was made, or why it is missing.

    >>> compare(runs, "passed", by="knowledge", baseline="off")
    """
    sample = draw(runs, metric, _grouping(runs, metric, by), include_unverified)
    base, comparisons = against_baseline(sample, baseline)
    estimates = [comparison.estimate for comparison in comparisons.values()]
    result = pd.DataFrame(
        {
            "difference": np.array([estimate.value for estimate in estimates]),
            "ci_low": np.array([estimate.low for estimate in estimates]),
            "ci_high": np.array([estimate.high for estimate in estimates]),
            "p_value": np.array([estimate.p_value for estimate in estimates]),
            "p_adjusted": holm([estimate.p_value for estimate in estimates]),
            "n_pairs": np.array([len(one.differences) for one in comparisons.values()], dtype=int),
            "n_unpaired": np.array([one.n_unpaired for one in comparisons.values()], dtype=int),
            "method": pd.Series([estimate.method for estimate in estimates], dtype=str),
        }
    )
    result = _table(sample, list(comparisons), result)
    result.attrs["baseline"] = sample.levels.iloc[[base]].to_dict("records")[0]
    return result


def effects(
    runs: pd.DataFrame, metric: str = "passed", *, factors: By = None, include_unverified: bool = False
) -> pd.DataFrame:
    """The factors' main effects and two-way interactions, with 95% intervals, for each experiment.

    Args:
        runs: A table of runs or items.
        metric: A numeric column. One that holds only 0 and 1 is a rate.
        factors: Columns to treat as factors, besides those named `factor_…`.
        include_unverified: Count the runs whose plugin sent no signal.

    A main effect is a level minus the baseline's, averaged over the other factors. An interaction
    is how much one factor's effect changes with the other. Where the matrix cannot determine an
    effect, `separable` is false and the estimate is missing. Where a main effect is known only if
    factors do not interact, `confounded_with` names those interactions.

    >>> effects(runs, "passed").query("separable")
    """
    column(runs, metric)
    named = [factors] if isinstance(factors, str) else factors or []
    columns = list(dict.fromkeys([*(column(runs, name) for name in named), *factor_columns(runs)]))
    rows = []
    for _, part in runs.groupby(codes(runs, ["experiment_name"])):
        if varying := [bare(runs, name) for name in columns if codes(part, [name]).any()]:
            label = {"experiment": part["experiment_name"].iloc[0]} if "experiment_name" in part else {}
            rows += [label | row for row in effect_rows(draw(part, metric, varying, include_unverified))]
    if not rows:
        raise AdgtkError(
            "no factor varies within an experiment; name the columns with factors=[…], "
            "or compare experiments with compare(runs, by='experiment')"
        )
    result = pd.DataFrame(rows)
    result.insert(list(result).index("p_value") + 1, "p_adjusted", holm(result["p_value"].tolist()))
    return result


def pass_at_k(
    runs: pd.DataFrame, k: int, by: By = None, *, metric: str = "passed", include_unverified: bool = False
) -> pd.DataFrame:
    """The chance that at least one of k repetitions of a task passes, and that all k do.

    These are the unbiased estimators of Chen et al. (2021) and Yao et al. (2024), averaged over
    tasks. Runs of different variants are never taken for repetitions.

    Args:
        runs: A table of runs or items.
        k: The number of attempts. A task with fewer usable runs is left out, with a warning.
        by: A name or a list of names. None gives one row.
        metric: A column of 0 and 1.
        include_unverified: Count the runs whose plugin sent no signal.

    >>> pass_at_k(runs, 5, by="model")
    """
    if isinstance(k, bool) or not isinstance(k, numbers.Integral) or k < 1:
        raise AdgtkError(f"k is a number of attempts, 1 or more, not {brief(k)}")
    sample = draw(runs, metric, by, include_unverified)
    if not sample.is_rate:
        raise AdgtkError(f"pass_at_k needs passes and fails, but {metric!r} has values other than 0 and 1")
    values = pd.Series(np.where(sample.usable, sample.value, np.nan))
    cells = values.groupby([sample.level, sample.task, sample.variant]).agg(["count", "sum"])
    enough = cells[cells["count"] >= k]
    if enough.empty:
        most = count(cells["count"].max(), "usable run")
        raise AdgtkError(
            f"k is {k}, but no task has more than {most} of a variant; lower k or add repetitions"
        )
    if short := len(cells) - len(enough):
        message = (
            f"pass_at_k left out {short} of {len(cells)} task and variant pairs with under {k} usable runs"
        )
        warnings.warn(message, stacklevel=2)
    level, task = (enough.index.get_level_values(place).to_numpy() for place in (0, 1))
    n, passes = enough["count"].to_numpy(), enough["sum"].to_numpy(dtype=int)
    chances = pd.DataFrame(
        {
            "pass_at_k": 1 - stats.hypergeom.pmf(0, n, passes, k),
            "pass_all_k": stats.hypergeom.pmf(k, n, passes, k),
        }
    )
    weights = pd.Series(shares(level, task))
    means = chances.mul(weights, axis=0).groupby(level).sum().div(weights.groupby(level).sum(), axis=0)
    return _table(sample, sample.levels.index, means.reindex(sample.levels.index))


def tasks_needed(
    runs: pd.DataFrame,
    metric: str,
    difference: float,
    by: By = None,
    baseline: Any = None,
    *,
    include_unverified: bool = False,
) -> int:
    """How many tasks would detect a difference with 80% power, judging by a pilot (Miller 2024).

    Args:
        runs: The pilot. The answer is for the same number of repetitions.
        metric: A numeric column.
        difference: The smallest difference that matters, in the metric's unit: 0.1 is 10 points of a rate.
        by, baseline, include_unverified: As in `compare`. The answer is for its noisiest comparison.

    A small pilot often understates the variance. Where that matters, a warning gives a safer number.

    >>> tasks_needed(pilot, "passed", 0.05, by="knowledge")
    """
    needed, safer = sample_sizes(runs, metric, difference, by, baseline, include_unverified)
    if safer > _UNSURE * needed:
        message = f"the pilot is too small to be sure that {needed:,} tasks are enough; plan for {safer:,}"
        warnings.warn(message, stacklevel=2)
    return needed


def sample_sizes(
    runs: pd.DataFrame, metric: str, difference: float, by: By, baseline: Any, include_unverified: bool
) -> tuple[int, int]:
    """The tasks needed at the pilot's variance, and at that variance's upper 80% confidence limit."""
    if not isinstance(difference, numbers.Real) or not 0 < abs(difference) < math.inf:
        raise AdgtkError(
            f"difference must be a number other than zero, such as 0.05, not {brief(difference)}"
        )
    size = abs(float(difference))
    sample = draw(runs, metric, _grouping(runs, metric, by), include_unverified)
    pilots = [
        one.differences for one in against_baseline(sample, baseline)[1].values() if len(one.differences) > 1
    ]
    if not pilots:
        raise AdgtkError(
            "the pilot needs at least two tasks that ran under both the baseline and another level"
        )
    if sample.is_rate and size > 1:
        raise AdgtkError(f"{metric!r} is a rate, from 0 to 1; for {size:g} points give {size / 100:g}")
    variance = max(_pilot_variance(pilot, size, sample.is_rate) for pilot in pilots)
    if variance <= 1e-24 * np.abs(sample.value[sample.usable]).max() ** 2:
        raise AdgtkError(
            f"in the pilot, {metric!r} differs by the same amount on every task; add tasks to it"
        )

    def tasks(variance: float) -> int:
        needed = math.ceil((Z + special.ndtri(_POWER)) ** 2 * variance / size / size)
        # The formula takes the variance as known. A small study must estimate it, which costs about two
        # tasks (Guenther 1981), and no test of rates can succeed on fewer than five.
        return max(needed, min(needed + 2, 30), 5 if sample.is_rate else 0)

    return tasks(variance), tasks(max(variance, *(_upper_variance(one, sample.is_rate) for one in pilots)))


def _upper_variance(differences: np.ndarray, is_rate: bool) -> float:
    if is_rate:  # the share of tasks that disagree is itself a rate, and often a small one
        return Arm.of_runs(differences**2).wilson(special.ndtri(0.8))[1] - differences.mean() ** 2
    freedom = len(differences) - 1
    return float(differences.var(ddof=1) * freedom / stats.chi2.ppf(0.2, freedom))


def _pilot_variance(differences: np.ndarray, size: float, is_rate: bool) -> float:
    if not is_rate:
        return float(differences.var(ddof=1))
    if np.ptp(differences) < 1e-12:  # a few tasks that all agree do not show that every task would
        differences = np.append(differences, (-1, 1))
    # Single verdicts cannot differ by `size` on average with less variance than this.
    least = size * (1 - size) if np.isin(differences, (-1, 0, 1)).all() else 0
    return max(float(differences.var(ddof=1)), least)


def _grouping(runs: pd.DataFrame, metric: str, by: By) -> By:
    if by is not None and not (isinstance(by, Sequence) and len(by) == 0):
        return by
    column(runs, metric)
    experiment = codes(runs, ["experiment_name"])
    varying = [
        bare(runs, name)
        for name in factor_columns(runs)
        if not np.array_equal(codes(runs, ["experiment_name", name]), experiment)
    ]
    if varying or experiment.any():
        return varying or [bare(runs, "experiment_name")]
    raise AdgtkError("no factor varies and there is no second experiment; say what to compare with by=NAME")


def _uneven_factors(sample: Sample) -> list[str]:
    """The other factors whose mix differs between levels, so that the levels' means are not comparable."""
    variants = other_factors(sample).assign(level=sample.level, variant=sample.variant)[sample.usable]
    variants = variants.drop_duplicates()
    if len(variants) == variants["level"].nunique():
        return []
    mixes = {
        name: pd.crosstab(variants["level"], variants[name], normalize="index")
        for name in variants.columns[:-2]
    }
    return [name for name, mix in mixes.items() if not np.allclose(mix, mix.iloc[0])]


def _table(sample: Sample, levels: Sequence[int] | pd.Index, results: pd.DataFrame) -> pd.DataFrame:
    """The `by` columns, then the results. A factor called `method` must not clash with ours."""
    clashes = {
        name: full if full != name else f"by_{name}" for name, full in sample.by.items() if name in results
    }
    keys = sample.levels.iloc[levels].rename(columns=clashes).reset_index(drop=True)
    return pd.concat([keys, results], axis=1)
