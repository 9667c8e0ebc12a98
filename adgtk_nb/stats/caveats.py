"""What a reader must know before trusting a mean or a difference, as sentences."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..formatting import count, join, shorten
from .columns import factor_columns, short_name
from .levels import group_numbers
from .measurements import Measurements
from .pairing import Comparisons, against_baseline, level_mean

_PROBLEMS = {
    "cut_off": "cut off at the token limit",
    "too_long": "too long for the context",
    "out_of_turns": "not reached within the limit on turns",
    **{name: name for name in ("empty", "refused", "filtered", "unreadable")},
}


def caveats_of_means(data: Measurements) -> list[str]:
    """The runs that could put a level's mean outside its interval, and the models that were mixed up."""
    found = []
    for doubtful in _doubtful(data):
        levels = []
        for level in np.unique(data.level[doubtful]).tolist():
            if data.statistic or not len(data.rows(level)):
                levels.append(level)
                continue
            mean = level_mean(data, level)
            ends = (level_mean(data.assuming(doubtful, end), level).value for end in data.extremes)
            if not all(mean.low <= end <= mean.high for end in ends):
                levels.append(level)
        if levels:
            found.append(
                f"{_what_happened(data, doubtful, levels)}, so the true figure may be outside its interval."
            )
    return [*found, *_mixed_models(data)]


def caveats_of_differences(data: Measurements, base: int, comparisons: Comparisons) -> list[str]:
    """What could account for one of the comparisons' differences or hide one, and the runs that none uses."""
    found = []
    for doubtful in _doubtful(data):
        if data.statistic:  # which has no best or worst value to try
            shaken = {"could account for a difference or hide one": data.level[doubtful].tolist()}
        else:
            shaken = _shaken(data, doubtful, base, comparisons)
        found += [
            f"{_what_happened(data, doubtful, [*levels, base])}, which {consequence}."
            for consequence, levels in shaken.items()
        ]
    unused = data.usable.copy()
    for comparison in comparisons.values():
        unused[comparison.rows] = False
    if comparisons and unused.any():
        why = next((one.why_not_compared for one in comparisons.values() if one.why_not_compared), "")
        found.append(
            f"{_shares(data, unused)} are in no comparison: {why or 'the other side has no such variant'}."
        )
    return [*found, *_mixed_models(data)]


def _doubtful(data: Measurements) -> list[np.ndarray]:
    """The runs that were lost, and those whose answer has a problem, if there are any."""
    kinds = [data.is_lost]
    if "problem" in data.runs:
        kinds.append(data.runs["problem"].isin(_PROBLEMS).to_numpy(dtype=bool) & data.usable)
    return [runs for runs in kinds if runs.any()]


def _shaken(
    data: Measurements, doubtful: np.ndarray, base: int, comparisons: Comparisons
) -> dict[str, list[int]]:
    """The levels whose finding changes if the doubtful runs were best on one side and worst on the other."""
    shaken: dict[str, list[int]] = {}
    for ours, theirs in (data.extremes, data.extremes[::-1]):
        assumed = data.assuming(doubtful, np.where(data.level == base, theirs, ours))
        for (part, level), other in against_baseline(assumed, base).items():
            shown = comparisons[part, level].estimate.direction
            if other.estimate.direction != shown and doubtful[np.isin(data.level, (level, base))].any():
                consequence = "could account for the difference" if shown else "could hide a difference"
                shaken.setdefault(consequence, []).append(level)
    return shaken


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
