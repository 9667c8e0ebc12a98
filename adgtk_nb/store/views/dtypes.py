"""Giving a list of JSON values the dtype that it really has."""

import math
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

import pandas as pd
import pyarrow as pa

from ...formatting import encodable

Typed = Callable[[list[Any]], pd.Series]

_NUMERAL = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


def text(values: list[Any]) -> pd.Series:
    try:
        return pa.array(values, pa.large_string()).to_pandas()
    except (TypeError, UnicodeError):  # a number, as ADGTK's tags can be, or half a surrogate pair
        return text([None if value is None else encodable(str(value)) for value in values])


def number(values: list[Any]) -> pd.Series:
    return pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").astype("float64")


def integer(values: list[Any]) -> pd.Series:
    """Whole numbers that stay whole beside a missing value."""
    if not _kinds(values) <= {int}:
        return inferred(values)
    try:
        return pd.Series(values, dtype="Int64" if None in values else "int64")
    except (OverflowError, TypeError):
        return pd.Series(values, dtype=object)


def flag(values: list[Any]) -> pd.Series:
    return pd.Series([value is True for value in values], dtype=bool)


def moment(values: list[Any]) -> pd.Series:
    """Times in UTC. ADGTK writes no offset, so its times are read as local."""
    milliseconds = pd.Series([_seconds(value) for value in values], dtype="float64").mul(1000).round()
    return milliseconds.astype("datetime64[ms]").dt.tz_localize("UTC")


def _seconds(value: Any) -> float:
    try:
        return datetime.fromisoformat(value).timestamp()
    except (TypeError, ValueError, OverflowError, OSError):
        return math.nan


def inferred(values: list[Any]) -> pd.Series:
    """Values of several types are kept as they are, so that a statistic can name the conflict."""
    kinds = _kinds(values)
    if kinds == {str}:
        return text(values)
    if kinds == {bool}:
        return pd.Series(values, dtype="boolean" if None in values else bool)
    if kinds == {int} and None not in values:
        return integer(values)
    if kinds <= {int, float}:
        return number(values)
    return pd.Series(
        [encodable(value) if isinstance(value, str) else value for value in values], dtype=object
    )


def level(values: list[Any]) -> pd.Series:
    """A factor's values. Where numbers and texts meet, an ordered category sorts the numbers first."""
    kinds = _kinds(values)
    if kinds == {int}:
        return integer(values)
    if kinds <= {int, float} or kinds == {bool}:
        return inferred(values)
    if kinds == {str} and not any(value and _NUMERAL.fullmatch(value) for value in set(values)):
        return text(values)
    # True would be taken for 1.
    values = [v if v is None or type(v) in (int, float) else _spelled(v) for v in values]
    levels = sorted({value for value in values if value is not None and value == value}, key=_level_order)
    return pd.Series(values, dtype=object).astype(pd.CategoricalDtype(levels, ordered=True))


def _spelled(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else encodable(str(value))


def _level_order(value: Any) -> tuple[int, float, str]:
    """A sort key that puts 2 before 10, and numbers before texts."""
    if pd.api.types.is_number(value) or _NUMERAL.fullmatch(str(value)):
        return 0, float(value), str(value)
    return 1, 0, str(value)


def _kinds(values: list[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}
