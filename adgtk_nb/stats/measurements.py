"""From any table of runs to the numbers that a statistic may use: columns, exclusions, setups."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..blueprint.checks.key_checks import BUILTIN_METRICS
from ..blueprint.planning.interim_looks import significance_level
from ..errors import AdgtkError
from ..formatting import brief, suggest
from ..store.manifest import BROKEN, ERRORS, NO_VERDICT, UNANSWERED
from .intervals import ALPHA
from .levels import first_rows, group_numbers

By = str | Sequence[str] | None

_PREFIXES = ("factor_", "metric_", "tag_", "observed_")
_ALIASES = {"experiment": "experiment_name", "variant": "variant_id"}


class MixedTypesError(AdgtkError):
    """A metric is a number in some runs and something else in others."""


def find_column(runs: pd.DataFrame, name: str) -> str:
    """The column that a name means: itself, else its factor_, metric_, tag_ or observed_ column."""
    if not isinstance(runs, pd.DataFrame):
        raise AdgtkError(f"expected a DataFrame of runs, such as lab.runs(NAME), not {brief(runs)}")
    if not isinstance(name, str):
        raise AdgtkError(f"expected the name of a column, not {brief(name)}")
    for candidate in (name, *(prefix + name for prefix in _PREFIXES), _ALIASES.get(name, name)):
        if candidate in runs.columns:
            if isinstance(runs[candidate], pd.DataFrame):
                raise AdgtkError(f"the table has several columns named {candidate!r}; rename or drop one")
            return candidate
    if runs.empty:
        raise AdgtkError(f"the table has no runs, and so no {brief(name)}; run the experiment first")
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


def usable(runs: pd.DataFrame, metric: str, include_unverified: bool = False) -> pd.Series:
    """True for each run that counts: it has a finite value, was not lost, and was applied as asked."""
    excluded = ["mismatch"] if include_unverified else ["mismatch", "unverified"]
    counts = np.isfinite(numbers(runs, metric))
    counts &= ~_among(runs, "outcome", NO_VERDICT) & ~_among(runs, "verification", excluded)
    return pd.Series(counts, index=runs.index)


def unanswered(runs: pd.DataFrame) -> np.ndarray:
    """True for each run that says nothing about its setup, as when the address was mistyped."""
    return _among(runs, "outcome", UNANSWERED)


@dataclass(frozen=True)
class Measurements:
    """One metric of a table, grouped by `by`. Every array has one entry for each run."""

    runs: pd.DataFrame
    metric: str
    by: dict[str, str]  # the caller's name, and its column
    levels: pd.DataFrame  # the values of `by`, one row for each level, in natural order
    level: np.ndarray
    task: np.ndarray
    variant: np.ndarray
    value: np.ndarray
    usable: np.ndarray
    is_error: np.ndarray
    is_lost: np.ndarray  # it does not count because an error, a crash or a cancel ended it
    is_rate: bool
    is_bounded: bool  # within 0 and 1
    lower_is_better: bool
    alphas: np.ndarray  # the level of the run's intervals: 0.05, or less where `stop_early` took looks
    label: np.ndarray | None = None  # the labels' mean on the run's task and variant, NaN if there are none

    def rows(self, level: int) -> np.ndarray:
        """The positions of a level's usable runs."""
        return np.flatnonzero((self.level == level) & self.usable)

    def n_tasks(self, rows: np.ndarray) -> int:
        return len(np.unique(self.task[rows]))

    def has_tasks(self, level: int) -> bool:
        """Whether several tasks were attempted. Losing all but one must not make runs the unit."""
        return self.n_tasks(self.level == level) > 1

    @property
    def has_looks(self) -> bool:
        """Whether some of the runs were made under `stop_early`."""
        return bool((self.alphas < ALPHA).any())

    def alpha(self, rows: np.ndarray) -> float:
        return float(self.alphas[rows].min(initial=ALPHA))

    def require_rate(self, statistic: str) -> None:
        if not self.is_rate:
            raise AdgtkError(
                f"{statistic} needs passes and fails, but {self.metric!r} has values other than 0 and 1"
            )

    def with_lost_as_fails(self) -> "Measurements":
        """The same, where each lost run counts, as a fail or with the worst value that any run has."""
        seen = self.value[self.usable]
        if self.is_rate or not len(seen):
            worst = float(self.lower_is_better)
        else:
            worst = seen.max() if self.lower_is_better else seen.min()
        label = self.label
        if label is not None:  # on the labelled tasks, it is as wrong by its label as by its verdict
            label = np.where(self.is_lost & np.isin(self.task, self.task[~np.isnan(label)]), worst, label)
        value = np.where(self.is_lost, worst, self.value)
        return replace(self, value=value, label=label, usable=self.usable | self.is_lost)


def measurements(
    runs: pd.DataFrame, metric: str, by: By, include_unverified: bool = False, labels: str | None = None
) -> Measurements:
    """Resolve the names, apply the exclusions, and refuse to pool setups."""
    value = numbers(runs, metric)
    if runs.empty:
        raise AdgtkError("the table has no runs; run the experiment first, or loosen the filter")
    if "task_id" in runs.index.names and "task_id" not in runs:
        runs = runs.reset_index("task_id")
    columns = {str(name): find_column(runs, name) for name in names_in(by)}
    level = group_numbers(runs, columns.values())
    first = first_rows(level)
    levels = {name: runs[full].iloc[first].reset_index(drop=True) for name, full in columns.items()}
    task = _tasks(runs)
    variant = group_numbers(runs, ["experiment_name", "variant_id", *factor_columns(runs)])
    alphas, is_shared = _looks_taken(runs, level, task, variant)
    counts = usable(runs, metric, include_unverified).to_numpy() & is_shared
    declared = declaration(runs, metric)
    data = Measurements(
        runs=runs,
        metric=metric,
        by=columns,
        levels=pd.DataFrame(levels, index=range(len(first))),
        level=level,
        task=task,
        variant=variant,
        value=value,
        usable=counts,
        is_error=_among(runs, "outcome", ERRORS) & is_shared,
        is_lost=_among(runs, "outcome", [*NO_VERDICT, *BROKEN]) & is_shared & ~counts,
        is_rate=bool(np.isin(value[counts], (0, 1)).all()),
        is_bounded=bool(declared.get("bounded")) and bool((np.abs(value[counts] - 0.5) <= 0.5).all()),
        lower_is_better=declared.get("direction") == "lower_is_better",
        alphas=alphas,
    )
    if "setup_hash" in runs:
        same_factors = group_numbers(runs, ["experiment_name", *factor_columns(runs)])
        _refuse_pooled_setups(data, variant, "setup_hash", "code or inputs")
        _refuse_pooled_setups(data, same_factors, "variant_id", "settings in the blueprint")
    if labels is None:
        return data
    given = pd.Series(numbers(runs, labels)).where(counts)
    label = given.groupby([level, data.task, data.variant]).transform("mean").to_numpy()
    return replace(data, label=label, is_rate=bool(given.dropna().isin((0, 1)).all()))


def declaration(runs: pd.DataFrame, metric: str) -> dict[str, Any]:
    """What is known of a metric: its `direction`, and whether it is `bounded`."""
    name = find_column(runs, metric).removeprefix("metric_")
    _, direction = BUILTIN_METRICS.get("execution_time" if name == "duration_seconds" else name, ("", None))
    built_in = {"direction": direction, "bounded": name == "hidden_test_pass_rate"}
    return built_in | runs.attrs.get("declared_metrics", {}).get(name, {})


def _looks_taken(
    runs: pd.DataFrame, level: np.ndarray, task: np.ndarray, variant: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Under `stop_early`, each run's significance level, and whether its level's variants all have its task.

    A level that pooled the later tasks too would stand for only those of its variants that went on.
    """
    alphas, is_shared = np.full(len(runs), ALPHA), np.ones(len(runs), dtype=bool)
    if "planned_tasks" not in runs:
        return alphas, is_shared
    keys = pd.DataFrame({"level": level, "task": task, "variant": variant})
    keys["planned"] = numbers(runs, "planned_tasks")
    keys = keys.iloc[np.argsort(group_numbers(runs, ["timestamp_start"]), kind="stable")]
    for _, own in keys.groupby(group_numbers(runs, ["experiment_name"])[keys.index]):
        if own["planned"].isna().all():
            continue
        planned = int(own["planned"].dropna().iloc[-1])
        reached = own.groupby("variant")["task"].transform("nunique")
        if np.isnan(own["planned"].iloc[-1]) and reached.min() >= planned:
            continue  # the key was removed, and the matrix completed
        alphas[own.index] = reached.map({n: significance_level(n, planned) for n in reached.unique()})
        having = own.groupby(["level", "task"])["variant"].transform("nunique")
        is_shared[own.index] = having == having.groupby(own["level"]).transform("max")
    return alphas, is_shared


def _tasks(runs: pd.DataFrame) -> np.ndarray:
    """An edited task is another task, though it keeps its id. A row with no hash takes its id's last."""
    ids = group_numbers(runs, ["task_id"])
    if "task_hash" not in runs:
        return ids
    hashes = runs["task_hash"].reset_index(drop=True)
    versions = hashes.fillna(hashes.groupby(ids).transform("last"))
    return group_numbers(pd.DataFrame({"id": ids, "version": versions}), ["id", "version"])


def numbers(runs: pd.DataFrame, metric: str) -> np.ndarray:
    """A column as floats, with NaN where it has no value."""
    name = find_column(runs, metric)
    values = runs[name]
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(dtype=float, na_value=np.nan)
    floats = pd.to_numeric(values.astype(object), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    others = np.flatnonzero(np.isnan(floats) & values.notna().to_numpy())
    if not len(others):
        return floats

    def example(row: int) -> str:
        return f"{brief(values.iloc[row])} in {_run_name(runs, row)}"

    if np.isnan(floats).all():
        raise AdgtkError(
            f"{name!r} is not numeric: it is {example(others[0])}; map its values to numbers, "
            f"or group by it with by={metric!r}"
        )
    raise MixedTypesError(
        f"{name!r} mixes numbers with other values: it is {example(np.flatnonzero(~np.isnan(floats))[0])} "
        f"and {example(others[0])}; map those values to numbers, or leave their runs out"
    )


def _run_name(runs: pd.DataFrame, row: int) -> str:
    if "run_id" not in runs:
        return f"row {runs.index[row]}"
    experiment = f" of {runs['experiment_name'].iloc[row]!r}" if "experiment_name" in runs else ""
    return f"run {runs['run_id'].iloc[row]}{experiment}"


def _among(runs: pd.DataFrame, name: str, values: Collection[str]) -> np.ndarray:
    return runs[name].isin(values).to_numpy(dtype=bool) if name in runs else np.zeros(len(runs), dtype=bool)


def _refuse_pooled_setups(data: Measurements, group: np.ndarray, column: str, meaning: str) -> None:
    """Within a level, the runs of each group must agree on the column."""
    runs = data.runs
    keys = pd.DataFrame({"level": data.level, "group": group, "setup": group_numbers(runs, [column])})
    setups = keys[data.usable & runs["setup_hash"].notna().to_numpy()].drop_duplicates(keep="last")
    for _, mixed in setups[setups.duplicated(["level", "group"], keep=False)].groupby(["level", "group"]):
        old, new = mixed.index[0], mixed.index[-1]
        variant = f"variant {runs['variant_id'].iloc[old]}" if "variant_id" in runs else "a variant"
        raise AdgtkError(
            f"{variant} ran under {len(mixed)} setups, which cannot be pooled: its {meaning} changed "
            f"between {_run_name(runs, old)} and {_run_name(runs, new)}; leave the earlier out, as in "
            f"runs[runs.{column} != {runs[column].iloc[old]!r}], add {column!r} to `by`, "
            "or use a study, which takes the latest"
        )
