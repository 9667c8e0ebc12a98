"""What a study compares: its metrics, its groupings, and the figures for one of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import pandas as pd

from ..errors import AdgtkError
from ..formatting import brief, suggest
from ..schema.study_spec import StudySpec
from ..stats.estimates import compare, effects, summarize
from ..stats.levels import codes
from ..stats.measurements import column, factor_columns, usable
from .display_names import Scale, group_name, level_name
from .evidence import VARIANT, Evidence

_USAGE = [
    f"metric_{name}" for name in ("total_tokens", "cost", "execution_time", "input_tokens", "output_tokens")
] + ["metric_grading_cost"]
BUILT_IN = [*_USAGE, "duration_seconds"]


@dataclass(frozen=True)
class Grouping:
    by: list[str]  # columns
    baseline: Any = None
    experiment: str | None = None  # the only one that it covers, in a study of several

    @property
    def noun(self) -> str:
        if self.by == ["experiment_name"]:
            return "experiment"
        return "variant" if all(name.startswith(("factor_", "variant_id")) for name in self.by) else "group"


def groupings(evidence: Evidence, spec: StudySpec) -> list[Grouping]:
    """The study's `by`; else by experiment, and then by variant within each."""
    rows = evidence.rows
    if rows.empty:
        return []
    if spec.by:
        return [Grouping(list(dict.fromkeys(column(rows, name) for name in spec.by)), spec.baseline)]
    parts = dict(list(rows.groupby("experiment_name", observed=True)))
    of_experiment = isinstance(spec.baseline, str) and spec.baseline in spec.experiments
    if len(parts) == 1:
        return [Grouping(variant_columns(rows), None if of_experiment else spec.baseline)]
    of_factors = isinstance(spec.baseline, Mapping) and "experiment" not in spec.baseline
    absent = of_experiment and spec.baseline not in parts  # which a note says
    found = [Grouping(["experiment_name"], None if of_factors or absent else spec.baseline)]
    for name, part in parts.items():
        if by := variant_columns(part):
            wanted = spec.baseline if of_factors else {}
            baseline = {key: value for key, value in wanted.items() if column(rows, key) in by}
            found.append(Grouping(by, baseline or None, str(name)))
    return found


def variant_columns(rows: pd.DataFrame) -> list[str]:
    """The fewest columns that tell an experiment's variants apart."""
    factors = [name for name in factor_columns(rows) if codes(rows, [name]).any()]
    alike = len(set(codes(rows, factors))) < rows["variant_id"].nunique()
    return [*factors, "variant_id"] if alike else factors


def metrics(evidence: Evidence, names: list[str]) -> tuple[list[str], list[str]]:
    """The columns to compare, the main one first, and a note for each name that cannot be."""
    if evidence.rows.empty:
        return [], []
    columns = dict.fromkeys([*evidence.item_rows, *evidence.rows])
    own = [name for name in columns if name.startswith("metric_") and name not in _USAGE]
    means = [name for name in columns if name.startswith("meas_") and name.endswith("_mean")]
    notes = []
    chosen = []
    for name in names:
        try:
            chosen.append(metric_column(evidence, name))
        except AdgtkError as error:
            notes.append(f"Not compared: {error}{'' if str(error).endswith('?') else '.'}")
    if not chosen:
        # Where only crashes have verdicts, there is no pass rate to speak of.
        done = evidence.rows.loc[evidence.rows["outcome"] == "completed", "passed"]
        judged = done.empty or done.notna().any() or evidence.on_items("passed")
        own = [name for name in own if judged or name != "metric_task_success_rate"]
        for name in [*["passed"] * bool(judged), *(own or means), *_USAGE]:
            try:
                chosen.append(metric_column(evidence, name.replace("metric_task_success_rate", "passed")))
            except AdgtkError as error:
                if "mixes numbers" in str(error):
                    notes.append(f"Not compared: {error}.")
    return list(dict.fromkeys(chosen)) or ["duration_seconds"], list(dict.fromkeys(notes))


def metric_column(evidence: Evidence, name: str) -> str:
    """The column that a metric's name means, if it is numeric and some run has a value."""
    name = "passed" if name == "task_success_rate" else name
    tables = (evidence.item_rows, evidence.rows)
    for full in (f"metric_{name}", name, f"meas_{name}_mean")[name == "passed" :]:
        if any(full in table and table[full].notna().any() for table in tables):
            usable(evidence.table(full), full)
            return full
    known = [
        full.removeprefix("metric_")
        for table in tables
        for full in table.filter(regex="^(passed$|metric_|meas_.*_mean$|duration)").dropna(axis=1, how="all")
    ]
    raise AdgtkError(f"no run has the metric {brief(name)}; {suggest(name, known)}")


@dataclass(frozen=True)
class Analysis:
    """One metric under one grouping."""

    evidence: Evidence
    grouping: Grouping
    metric: str

    @property
    def by(self) -> list[str]:
        return self.grouping.by

    @cached_property
    def table(self) -> pd.DataFrame:
        table, only = self.evidence.table(self.metric), self.grouping.experiment
        return table if only is None else table[table["experiment_name"] == only]

    @cached_property
    def counted(self) -> pd.DataFrame:
        return self.table[usable(self.table, self.metric)]

    @cached_property
    def repeats_itself(self) -> bool:
        """Whether repetitions were the only source of intervals, and each variant's were identical."""
        values = self.counted[self.metric].groupby(codes(self.counted, VARIANT))
        alike = values.size().max() > 1 and values.nunique().max() == 1
        return bool(alike and self.summary["n_tasks"].max() == 1 and self.summary["ci_low"].isna().all())

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.table, self.metric)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return summarize(self.table, self.metric, self.by)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """`compare`'s table; empty if there is one level."""
        if len(self.summary) < 2:
            return pd.DataFrame()
        return compare(self.table, self.metric, self.by, self.grouping.baseline)

    @property
    def baseline(self) -> dict[str, Any]:
        return self.differences.attrs.get("baseline", {})

    def key(self, level: Mapping[Any, Any]) -> tuple[str, ...]:
        """What identifies a level in any of the tables."""
        return tuple(level_name(level[name]) for name in self.by)

    @cached_property
    def is_full_matrix(self) -> bool:
        """Whether every combination of several factors ran, so that a factor's average effect is known."""
        if len(self.by) < 2 or self.by != variant_columns(self.table):
            return False
        whole = len(self.summary) == prod(self.summary[name].nunique() for name in self.by)
        alone = self.table["experiment_name"].nunique() == 1 and "variant_id" not in self.by
        return whole and alone and bool(self.summary["n_runs"].all())

    @cached_property
    def effects(self) -> pd.DataFrame:
        """`effects` on the levels as the report writes them, against the study's baseline."""
        table = self.table[["task_id", "outcome", "verification", self.metric]].copy()
        table["baseline"] = True
        for name in self.by:
            written = self.table[name].astype(object).map(level_name)
            order = dict.fromkeys(map(level_name, self.summary[name].tolist()))
            table[name] = pd.Categorical(written, list(order))
            table["baseline"] &= written == level_name(self.baseline[name])
        found = effects(table, self.metric)
        return found.assign(effect=found["effect"].map(group_name))
