"""The levels of a grouping: their natural order, and which one a baseline means."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import AdgtkError
from ..formatting import brief, suggest

_BOOLEANS = {"true": 1.0, "on": 1.0, "yes": 1.0, "false": 0.0, "off": 0.0, "no": 0.0}


def group_numbers(runs: pd.DataFrame, columns: Iterable[str]) -> np.ndarray:
    """Number the rows' combinations of values from 0, in natural order. Absent columns are skipped."""
    combined = np.zeros(len(runs), dtype=np.int64)
    for name in columns:
        if name in runs:
            combined = np.unique(combined * (len(runs) + 1) + _ranks(runs[name]), return_inverse=True)[1]
    return combined


def first_rows(groups: np.ndarray) -> np.ndarray:
    """The position of each group's first row."""
    return np.unique(groups, return_index=True)[1]


def _ranks(values: pd.Series) -> np.ndarray:
    """A missing value is a level too, the last: `null` can be one of a factor's values."""
    if pd.api.types.is_object_dtype(values):
        values = values.map(lambda value: value if isinstance(value, Hashable) else repr(value))
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    found, distinct = pd.factorize(values, sort=is_categorical)
    order = list(range(len(distinct)))
    if not is_categorical:
        keys = [_natural_order(value) for value in distinct.tolist()]
        order.sort(key=lambda position: keys[position])
    return np.append(np.argsort(order), len(order)).astype(np.int64)[found]


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if math.isnan(number) else number


def _natural_order(value: Any) -> tuple[Any, ...]:
    """Numbers by size, then text with 'gpt-2' before 'gpt-10'."""
    number = _number(value)
    if number is not None:
        return (0, number, str(value))
    parts = re.split(r"(\d{1,18})", str(value).casefold())
    return (1, [int(part) if place % 2 else part for place, part in enumerate(parts)], str(value))


def _normalized(value: Any) -> object:
    """One form for the ways to type a value: 'off' equals False, and '2' equals 2."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "null"
    number, text = _number(value), str(value).strip().casefold()
    return _BOOLEANS.get(text, text) if number is None else number


def matching_levels(levels: pd.DataFrame, wanted: Mapping[str, Any]) -> np.ndarray:
    """True for the levels that have all the wanted values."""
    found = np.ones(len(levels), dtype=bool)
    for name, value in wanted.items():
        options = levels[name].tolist()
        same = [str(option) == str(value) for option in options]
        if not any(same):
            same = [_normalized(option) == _normalized(value) for option in options]
        if not any(same):
            raise AdgtkError(f"baseline {brief(value)} is not a level of {name!r}; {suggest(value, options)}")
        found &= same
    if not found.any():
        there = [tuple(row) for row in levels.astype(object).to_numpy()]
        raise AdgtkError(f"no run has the baseline {brief(wanted)}; {suggest(tuple(wanted.values()), there)}")
    return found
