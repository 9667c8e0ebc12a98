"""Finding a table's columns by their short names, and reading them as numbers."""

from collections.abc import Sequence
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
        raise AdgtkError(
            f"{name!r} is not numeric: it is {brief(values.iloc[others[0]])} in {run_name(runs, others[0])}; "
            f"map such values to numbers, leave their runs out, or group by it with by={metric!r}"
        )
    return floats


def run_name(runs: pd.DataFrame, row: int) -> str:
    if "run_id" not in runs:
        return f"row {runs.index[row]}"
    experiment = f" of {runs['experiment_name'].iloc[row]!r}" if "experiment_name" in runs else ""
    return f"run {runs['run_id'].iloc[row]}{experiment}"
