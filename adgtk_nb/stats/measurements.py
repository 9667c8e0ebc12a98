"""From any table of runs to the numbers that a statistic may use: columns, exclusions, setups."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..blueprint.planning.interim_looks import significance_level
from ..blueprint.schema.descriptors import KNOWN_COLUMNS
from ..errors import AdgtkError
from ..store.manifest import BROKEN, ERRORS, NO_VERDICT
from .columns import By, factor_columns, find_column, first_rows, group_numbers, names_in, numbers
from .methods.bootstrap import Statistic
from .methods.intervals import ALPHA
from .tasks import cluster_numbers, require_no_other_task_id, task_numbers


def usable(runs: pd.DataFrame, metric: str | Statistic, include_unverified: bool = False) -> pd.Series:
    """True for each run that counts: it has a finite value, was not lost, and was applied as asked."""
    excluded = ["mismatch"] if include_unverified else ["mismatch", "unverified"]
    counts = ~_among(runs, "outcome", NO_VERDICT) & ~_among(runs, "verification", excluded)
    if not callable(metric):
        counts &= np.isfinite(numbers(runs, metric))
    return pd.Series(counts, index=runs.index)


@dataclass(frozen=True)
class Measurements:
    """One metric of a table, grouped by `by`. Every array has one entry for each run."""

    runs: pd.DataFrame
    metric: str
    by: dict[str, str]  # the caller's name, and its column
    levels: pd.DataFrame  # the values of `by`, one row for each level, in natural order
    level: np.ndarray
    slice: np.ndarray  # the group of `within`, inside which levels are compared
    task: np.ndarray
    cluster: np.ndarray  # the same as `task` where tasks are independent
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
    statistic: Statistic | None = None  # a function of a table, which then stands in for `value`

    def rows(self, level: int) -> np.ndarray:
        """The positions of a level's usable runs."""
        return np.flatnonzero((self.level == level) & self.usable)

    def n_tasks(self, rows: np.ndarray) -> int:
        return len(np.unique(self.task[rows]))

    def n_clusters(self, rows: np.ndarray) -> int:
        return len(np.unique(self.cluster[rows]))

    def unit(self, rows: np.ndarray) -> str:
        return "cluster" if self.n_clusters(rows) < self.n_tasks(rows) else "task"

    def has_tasks(self, level: int) -> bool:
        """Whether several tasks were attempted. Losing all but one must not make runs the unit."""
        return self.n_tasks(self.level == level) > 1

    def alpha(self, rows: np.ndarray) -> float:
        return float(self.alphas[rows].min(initial=ALPHA))

    def require_rate(self) -> None:
        if not self.is_rate:
            raise AdgtkError(f"expected passes and fails, but {self.metric!r} has values other than 0 and 1")

    @property
    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest value that a run could have had, as far as is known."""
        seen = self.value[self.usable]
        return (0.0, 1.0) if self.is_rate or not len(seen) else (seen.min(), seen.max())

    def assuming(self, runs: np.ndarray, value: float | np.ndarray) -> "Measurements":
        """The same, where the runs that are marked count with this value."""
        label = self.label
        if label is not None:  # on the labelled tasks, the label goes with the verdict
            label = np.where(runs & np.isin(self.task, self.task[~np.isnan(label)]), value, label)
        return replace(self, value=np.where(runs, value, self.value), label=label, usable=self.usable | runs)


def measurements(
    runs: pd.DataFrame,
    metric: str | Statistic,
    by: By,
    include_unverified: bool = False,
    labels: str | None = None,
    *,
    within: str | None = None,
    lower_is_better: bool | None = None,
) -> Measurements:
    """Resolve the names, apply the exclusions, and refuse to pool setups. `runs` is from `with_tasks`."""
    value = np.zeros(len(runs)) if callable(metric) else numbers(runs, metric)
    columns = {str(name): find_column(runs, name) for name in names_in(by)}
    require_no_other_task_id(runs, columns.values())
    level = group_numbers(runs, columns.values())
    levels = runs[list(columns.values())].iloc[first_rows(level)].set_axis(list(columns), axis=1)
    levels.attrs = {}
    task = task_numbers(runs)
    variant = group_numbers(runs, ["experiment_name", "variant_id", *factor_columns(runs)])
    alphas, is_shared = _looks_taken(runs, level, task, variant)
    counts = usable(runs, metric, include_unverified).to_numpy() & is_shared
    declared = {} if callable(metric) else declaration(runs, metric)
    if lower_is_better is None:
        lower_is_better = declared.get("direction") == "lower_is_better"
    data = Measurements(
        runs=runs,
        metric=getattr(metric, "__name__", str(metric)),
        by=columns,
        levels=levels.reset_index(drop=True),
        level=level,
        slice=group_numbers(runs, [within] if within else []),
        task=task,
        cluster=cluster_numbers(runs, task),
        variant=variant,
        value=value,
        usable=counts,
        is_error=_among(runs, "outcome", ERRORS) & is_shared,
        is_lost=_among(runs, "outcome", [*NO_VERDICT, *BROKEN]) & is_shared & ~counts,
        is_rate=not callable(metric) and bool(np.isin(value[counts], (0, 1)).all()),
        is_bounded=bool(declared.get("bounded")) and bool((np.abs(value[counts] - 0.5) <= 0.5).all()),
        lower_is_better=lower_is_better,
        alphas=alphas,
        statistic=metric if callable(metric) else None,
    )
    if "setup_hash" in runs:
        same_factors = group_numbers(runs, ["experiment_name", *factor_columns(runs)])
        _refuse_pooled_setups(data, variant, "setup_hash", "code or inputs")
        _refuse_pooled_setups(data, same_factors, "variant_id", "settings in the blueprint")
    if labels is None:
        return data
    if callable(metric):
        raise AdgtkError("labels correct the mean of a column, not a function of a table; leave one out")
    given = pd.Series(numbers(runs, labels)).where(counts)
    label = given.groupby([level, data.task, data.variant]).transform("mean").to_numpy()
    return replace(data, label=label, is_rate=bool(given.dropna().isin((0, 1)).all()))


def declaration(runs: pd.DataFrame, metric: str) -> dict[str, Any]:
    """What is known of a metric: its `direction`, its `unit`, and whether it is `bounded`."""
    name = find_column(runs, metric).removeprefix("metric_")
    direction = KNOWN_COLUMNS.get(name, {}).get("direction")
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


def _among(runs: pd.DataFrame, name: str, values: Collection[str]) -> np.ndarray:
    return runs[name].isin(values).to_numpy(dtype=bool) if name in runs else np.zeros(len(runs), dtype=bool)


def _refuse_pooled_setups(data: Measurements, group: np.ndarray, column: str, meaning: str) -> None:
    """Within a level, the runs of each group must agree on the column."""
    runs = data.runs
    keys = pd.DataFrame({"level": data.level, "group": group, "setup": group_numbers(runs, [column])})
    setups = keys[data.usable & runs["setup_hash"].notna().to_numpy()].drop_duplicates(keep="last")
    for _, mixed in setups[setups.duplicated(["level", "group"], keep=False)].groupby(["level", "group"]):
        old = mixed.index[0]
        variant = f"variant {runs['variant_id'].iloc[old]}" if "variant_id" in runs else "a variant"
        raise AdgtkError(
            f"{variant} ran under {len(mixed)} setups, which cannot be pooled: its {meaning} changed; "
            f"leave the earlier out, as in runs[runs.{column} != {runs[column].iloc[old]!r}], "
            f"add {column!r} to `by`, or use a study, which takes the latest"
        )
