"""How far a figure can be trusted: a comparison's conclusion, and the caveats of means and differences."""

import math
from collections.abc import Iterator
from numbers import Real

import numpy as np
import pandas as pd

from ..errors import AdgtkError
from ..formatting import brief, count, join, shorten
from .columns import factor_columns, group_numbers, short_name
from .measurements import Measurements
from .methods.intervals import ALPHA, unseen_shift
from .pairing import Comparison, Comparisons, against_baseline, level_mean

_PROBLEMS = {
    "cut_off": "cut off at the token limit",
    "too_long": "too long for the context",
    "out_of_turns": "not reached within the limit on turns",
    **{name: name for name in ("empty", "refused", "filtered", "unreadable")},
}


def conclusions(data: Measurements, base: int, comparisons: Comparisons, margin: float) -> list[str]:
    """For each comparison, what holds both without the lost runs and with them as fails."""
    if isinstance(margin, bool) or not isinstance(margin, Real) or not 0 <= margin < math.inf:
        raise AdgtkError(f"margin is the largest acceptable loss, such as 0.02, not {brief(margin)}")
    is_a_rate = data.is_rate and data.metric.endswith(("passed", "_rate"))
    if (is_a_rate or data.is_bounded) and margin >= 1:
        advice = f"for {margin:g} points give {margin / 100:g}"
        raise AdgtkError(f"{data.metric!r} lies between 0 and 1, and so does its margin; {advice}")
    found = {key: _conclusion(data, one, margin) for key, one in comparisons.items()}
    if data.is_lost.any() and not data.statistic:
        as_fails = data.assuming(data.is_lost, data.extremes[data.lower_is_better])
        for key, one in against_baseline(as_fails, base).items():
            both = {found[key], _conclusion(data, one, margin)}
            if len(both) > 1:
                found[key] = "no worse" if both == {"better", "no worse"} else "undecided"
    return list(found.values())


def _conclusion(data: Measurements, comparison: Comparison, margin: float) -> str:
    estimate = comparison.estimate
    low, high, is_clear = estimate.low, estimate.high, comparison.p_adjusted < ALPHA
    if estimate.no_variation and len(comparison.task_differences) and not data.statistic:
        reach = 1.0 if data.is_bounded else float(np.ptp(data.value[data.usable]))
        slack = unseen_shift(len(np.unique(comparison.clusters)), reach)
        low, high = estimate.value - slack, estimate.value + slack
        is_clear = low > 0 or high < 0
    if data.lower_is_better:
        low, high = -high, -low
    if is_clear and low > 0:
        return "better"
    if low > -margin:
        return "no worse"
    return "worse" if is_clear else "undecided"


def caveats_of_means(data: Measurements) -> list[str]:
    """The runs that could put a level's mean outside its interval, and the models that were mixed up."""
    found = []
    for doubtful in _doubtful(data):
        levels = [level for level in np.unique(data.level[doubtful]) if _could_move(data, doubtful, level)]
        if levels:
            what = _what_happened(data, doubtful, levels)
            found.append(f"{what}, so the true figure may be outside its interval.")
    return [*found, *_mixed_models(data)]


def _could_move(data: Measurements, doubtful: np.ndarray, level: int) -> bool:
    if data.statistic:  # which has no best or worst value to try
        return True
    mean = level_mean(data, level)
    ends = (level_mean(data.assuming(doubtful, end), level).value for end in data.extremes)
    return not all(mean.low <= end <= mean.high for end in ends)


def caveats_of_differences(data: Measurements, base: int, comparisons: Comparisons) -> list[str]:
    """What could account for one of the comparisons' differences or hide one, and the runs that none uses."""
    found = []
    for doubtful in _doubtful(data):
        for consequence, levels in _shaken(data, doubtful, base, comparisons).items():
            found.append(f"{_what_happened(data, doubtful, [*levels, base])}, which {consequence}.")
    unused, why = data.usable.copy(), "the other side has no such variant"
    for comparison in reversed(comparisons.values()):
        unused[comparison.rows] = False
        if not len(comparison.rows):
            why = comparison.estimate.method.removeprefix("not compared: ")
    if comparisons and unused.any():
        found.append(f"{_shares(data, unused)} are in no comparison: {why}.")
    return [*found, *_mixed_models(data)]


def _doubtful(data: Measurements) -> list[np.ndarray]:
    """The runs that were lost, and those whose answer has a problem, if there are any."""
    kinds = [data.is_lost]
    if "problem" in data.runs:
        kinds.append(data.runs["problem"].isin(_PROBLEMS).to_numpy(dtype=bool) & data.usable)
    return [runs for runs in kinds if runs.any()]


def _shaken(data: Measurements, doubtful: np.ndarray, base: int, found: Comparisons) -> dict[str, list[int]]:
    """The levels whose finding changes if the doubtful runs were best on one side and worst on the other."""
    if data.statistic:
        return {"could account for a difference or hide one": data.level[doubtful].tolist()}
    shaken: dict[str, list[int]] = {}
    for ours, theirs in (data.extremes, data.extremes[::-1]):
        assumed = data.assuming(doubtful, np.where(data.level == base, theirs, ours))
        for (part, level), other in against_baseline(assumed, base).items():
            shown = _direction(found[part, level])
            if _direction(other) != shown and doubtful[np.isin(data.level, (level, base))].any():
                consequence = "could account for the difference" if shown else "could hide a difference"
                shaken.setdefault(consequence, []).append(level)
    return shaken


def _direction(comparison: Comparison) -> int:
    """1 or -1 if the difference is significant, else 0."""
    return int(np.sign(comparison.estimate.value)) if comparison.p_adjusted < ALPHA else 0


def _what_happened(data: Measurements, doubtful: np.ndarray, levels: list[int]) -> str:
    runs = doubtful & np.isin(data.level, levels)
    if data.is_lost[runs].any():
        return f"{_shares(data, runs)} were lost to an error or cancelled"
    problems = [_PROBLEMS[name] for name in data.runs["problem"][runs].astype(str).value_counts().index]
    return f"In {_shares(data, runs)} the answer was {join(problems, 'or')}"


def _shares(data: Measurements, runs: np.ndarray) -> str:
    """'3 of 30 runs of model=small and 1 of 30 runs of model=large'."""
    parts = []
    for level, number in pd.Series(data.level[runs]).value_counts().items():
        name = ", ".join(
            f"{short_name(data.runs, column)}={shorten(str(data.levels[key].iloc[level]), 60, middle=True)}"
            for key, column in data.by.items()
        )
        total = count(int((data.level == level).sum()), "run")
        parts.append(f"{number:,} of {total}" + (f" of {name}" if name else ""))
    return join(parts, most=4)


def _mixed_models(data: Measurements) -> Iterator[str]:
    """A server can move a name to another model, or answer every name with the one that it has."""
    if "observed_model" not in data.runs:
        return
    known = data.usable & data.runs["observed_model"].notna().to_numpy()
    answered = data.runs["observed_model"][known].astype(str)
    asked = [name for name in factor_columns(data.runs) if name.endswith(("_model", ".model"))]
    names = group_numbers(data.runs, ["experiment_name", *asked]) if asked else data.variant
    for models in dict.fromkeys(tuple(sorted(set(own))) for _, own in answered.groupby(names[known])):
        if len(models) > 1:
            yield f"{join(models)} answered under one name, which could account for a difference or hide one."
    for column in set(asked) & set(data.by.values()):
        for model, own in data.runs[column][known].astype(str).groupby(answered.to_numpy()):
            if own.nunique() > 1:
                yield f"{model} answered for each of {join(own.unique())}, which could hide a difference."
