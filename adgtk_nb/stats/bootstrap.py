"""Intervals for a function of a table, such as macro-F1 or a median, by resampling its units."""

import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ..errors import AdgtkError
from ..formatting import brief, count
from .intervals import ALPHA, TOO_LITTLE, Estimate, student

Statistic = Callable[[pd.DataFrame], float]

_RESAMPLES = 1000


def bootstrap(
    statistic: Statistic, tables: Sequence[pd.DataFrame], units: Sequence[np.ndarray], alpha: float = ALPHA
) -> Estimate:
    """The statistic of one table, or the first table's minus the second's.

    `units` numbers each table's rows by task or cluster. A unit is drawn with all of its rows in both
    tables, which pairs them. The spread and skew of the results go into the usual t and Hall interval.
    """

    def value_of(parts: Iterator[pd.DataFrame]) -> float:
        values = [statistic(part.reset_index(drop=True)) for part in parts]
        if not isinstance(values[0], Real):
            raise AdgtkError(f"a function as `metric` must return one number, not {brief(values[0])}")
        return float(values[0] - sum(values[1:]))

    value = value_of(iter(tables))
    size = min(len(np.unique(own)) for own in units)
    if size < 2:
        return Estimate(value, TOO_LITTLE)
    distinct = np.unique(np.concatenate(units))
    places = [np.searchsorted(distinct, own) for own in units]
    # Units that only one table has are drawn among themselves, so that each table keeps its size.
    in_first, in_last = np.isin(distinct, units[0]), np.isin(distinct, units[-1])
    strata = [np.flatnonzero(2 * in_first + in_last == kind) for kind in np.unique(2 * in_first + in_last)]
    rng, results = np.random.default_rng(0), np.empty(_RESAMPLES)
    for number in tqdm(range(_RESAMPLES), "resampling", delay=1, leave=False):
        drawn = np.concatenate([rng.choice(stratum, len(stratum)) for stratum in strata])
        times = np.bincount(drawn, minlength=len(distinct))
        rows = (np.repeat(np.arange(len(own)), times[own]) for own in places)
        results[number] = value_of(map(pd.DataFrame.take, tables, rows))
    if undefined := int((~np.isfinite(results)).sum()):
        return Estimate(value, f"no interval: the function gave no number for {count(undefined, 'resample')}")
    error = math.sqrt(results.var() * size / (size - 1))
    third = float(np.mean((results - results.mean()) ** 3))
    return student(value, error, size - 1, "bootstrap", float(np.abs(results).max()), alpha, third)
