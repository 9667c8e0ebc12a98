"""Intervals for a function of a table, such as macro-F1 or a median, by resampling its units."""

import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ...errors import AdgtkError
from ...formatting import brief, count
from .intervals import ALPHA, TOO_LITTLE, Estimate, effective_units, student, third_moment

Statistic = Callable[[pd.DataFrame], float]

_RESAMPLES = 1000


def bootstrap(
    statistic: Statistic, tables: Sequence[pd.DataFrame], units: Sequence[np.ndarray], alpha: float = ALPHA
) -> Estimate:
    """The statistic of one table, or the first table's minus the second's.

    `units` numbers each table's rows by task or cluster. A unit is drawn with all of its rows in both
    tables, which pairs them.
    """

    def value_of(parts: Iterator[pd.DataFrame]) -> float:
        values = [statistic(part.reset_index(drop=True)) for part in parts]
        if not isinstance(values[0], Real):
            raise AdgtkError(f"a function as `metric` must return one number, not {brief(values[0])}")
        return float(values[0] - sum(values[1:]))

    value = value_of(iter(tables))
    if min(len(np.unique(own)) for own in units) < 2:
        return Estimate(value, TOO_LITTLE)
    progress = tqdm(resamples(units), "resampling", _RESAMPLES, delay=1, leave=False)
    results = [value_of(map(pd.DataFrame.take, tables, rows)) for rows in progress]
    return from_resamples(value, np.array(results), min(map(effective_units, units)), alpha)


def resamples(units: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """The positions of each table's rows in each resample. They are the same at every call."""
    distinct = np.unique(np.concatenate(units))
    places = [np.searchsorted(distinct, own) for own in units]
    # Units that only one table has are drawn among themselves, so that each table keeps its size.
    kinds = 2 * np.isin(distinct, units[0]) + np.isin(distinct, units[-1])
    strata = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    rng = np.random.default_rng(0)
    for _ in range(_RESAMPLES):
        drawn = np.concatenate([rng.choice(stratum, len(stratum)) for stratum in strata])
        times = np.bincount(drawn, minlength=len(distinct))
        yield [np.repeat(np.arange(len(own)), times[own]) for own in places]


def from_resamples(value: float, results: np.ndarray, units: float, alpha: float = ALPHA) -> Estimate:
    """The t and Hall interval, from the results' spread and skew. Percentiles cover less with few units."""
    undefined = int((~np.isfinite(results)).sum())
    if undefined:
        return Estimate(value, f"no interval: the function gave no number for {count(undefined, 'resample')}")
    error = math.sqrt(results.var() * units / (units - 1))
    third = third_moment(results, units)
    return student(value, error, units - 1, "bootstrap", float(np.abs(results).max()), alpha, third)
