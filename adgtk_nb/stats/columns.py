"""Finding a table's columns by their short names, reading them as numbers, and grouping by them."""

import math
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import AdgtkError
from ..formatting import brief, suggest

By = str | Sequence[str] | None

_PREFIXES = ("factor_", "metric_", "tag_", "observed_")
_ALIASES = {"experiment": "experiment_name", "variant": "variant_id"}


def find_column(runs: pd.DataFrame, name: str) -> str:
    """The column that a name means: itself, else its factor_, metric_, tag_ or observed_ column."""
    if not isinstance(name, str):
        raise AdgtkError(f"expected the name of a column, not {brief(name)}")
    for candidate in (name, *(prefix + name for prefix in _PREFIXES), _ALIASES.get(name, name)):
        if candidate in runs.columns:
            if isinstance(runs[candidate], pd.DataFrame):
                raise AdgtkError(f"the table has several columns named {candidate!r}; rename or drop one")
            return candidate
    known = [short_name(runs, full) for full in runs.columns if isinstance(full, str)]
    raise AdgtkError(f"the table has no column {brief(name)}; {suggest(name, known)}")


def short_name(runs: pd.DataFrame, full: str) -> str:
    """The shortest name that `find_column` resolves to this column."""
    names = [full.removeprefix(prefix) for prefix in _PREFIXES if full.startswith(prefix)]
    names += [alias for alias, target in _ALIASES.items() if target == full]
    return next((name for name in names if find_column(runs, name) == full), full)


def names_in(by: By) -> list[Any]:
    """`by` as a list."""
    if by is None:
        return []
    return list(by) if pd.api.types.is_list_like(by) else [by]


def factor_columns(runs: pd.DataFrame) -> list[str]:
    return [name for name in runs.columns if isinstance(name, str) and name.startswith("factor_")]


def numbers(runs: pd.DataFrame, metric: str) -> np.ndarray:
    """A column as floats, with NaN where it has no value."""
    name = find_column(runs, metric)
    values = runs[name]
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(dtype=float, na_value=np.nan)
    floats = pd.to_numeric(values.astype(object), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    others = np.flatnonzero(np.isnan(floats) & values.notna().to_numpy())
    if len(others):
        run = runs.iloc[others[0]]
        is_ours = {"run_id", "experiment_name"} <= set(runs)
        where = f"run {run['run_id']} of {run['experiment_name']!r}" if is_ours else f"row {run.name}"
        raise AdgtkError(
            f"{name!r} is not numeric: it is {brief(run[name])} in {where}; "
            f"map such values to numbers, leave their runs out, or group by it with by={metric!r}"
        )
    return floats


def group_numbers(runs: pd.DataFrame, columns: Iterable[str]) -> np.ndarray:
    """Number the rows' combinations of values from 0, in natural order. Absent columns are skipped."""
    combined = np.zeros(len(runs), dtype=np.int64)
    for name in columns:
        if name in runs:
            combined = np.unique(combined * (len(runs) + 1) + _ranks(runs[name]), return_inverse=True)[1]
    return combined


def n_groups(runs: pd.DataFrame, columns: Iterable[str]) -> int:
    return len(np.unique(group_numbers(runs, columns)))


def first_rows(groups: np.ndarray) -> np.ndarray:
    """The position of each group's first row."""
    return np.unique(groups, return_index=True)[1]


def _ranks(values: pd.Series) -> np.ndarray:
    """A missing value is a level too, the last: `null` can be one of a factor's values."""
    if pd.api.types.is_object_dtype(values):
        values = values.map(lambda value: value if isinstance(value, Hashable) else repr(value))
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    found, distinct = pd.factorize(values, sort=is_categorical)
    keys = range(len(distinct)) if is_categorical else [_natural_order(value) for value in distinct.tolist()]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return np.append(np.argsort(order), len(order)).astype(np.int64)[found]


def as_number(value: Any) -> float:
    """NaN unless it is a number or reads as one."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _natural_order(value: Any) -> tuple[Any, ...]:
    """Numbers by size, then text with 'gpt-2' before 'gpt-10'."""
    if not math.isnan(as_number(value)):
        return (0, float(value), str(value))
    parts = re.split(r"(\d{1,18})", str(value).casefold())
    return (1, [int(part) if place % 2 else part for place, part in enumerate(parts)], str(value))
