"""What a study compares: its metrics, its groupings, and the figures for one of each."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import pandas as pd

from ..blueprint.schema.blueprint import StopEarly
from ..blueprint.schema.study_spec import StudySpec
from ..errors import AdgtkError
from ..formatting import brief, suggest
from ..stats.conclusions import Conclusion, conclusions
from ..stats.estimates import level_mean, summary_table
from ..stats.factorial import Effect, factor_effects
from ..stats.intervals import Estimate, holm
from ..stats.levels import group_numbers
from ..stats.measurements import (
    Measurements,
    MixedTypesError,
    factor_columns,
    find_column,
    usable,
)
from ..stats.pairing import Comparison, against_baseline
from .display_names import USAGE_METRICS, Level, Scale, describe, labelled
from .evidence import VARIANT, Evidence


@dataclass(frozen=True)
class Grouping:
    """How runs are grouped into levels, and which level the others are compared with."""

    by: list[str]  # columns
    baseline: Any = None
    experiment: str | None = None  # the only one that it covers, in a study of several

    @property
    def noun(self) -> str:
        if self.by == ["experiment_name"]:
            return "experiment"
        return "variant" if all(name.startswith(("factor_", "variant_id")) for name in self.by) else "group"

    def covered(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows if self.experiment is None else rows[rows["experiment_name"] == self.experiment]


def groupings(evidence: Evidence, spec: StudySpec) -> list[Grouping]:
    """The study's `by`; else by experiment, and then by variant within each."""
    rows = evidence.rows
    if rows.empty:
        return []
    if spec.by:
        return [Grouping(list(dict.fromkeys(find_column(rows, name) for name in spec.by)), spec.baseline)]
    parts = dict(list(rows.groupby("experiment_name", observed=True)))
    of_experiment = isinstance(spec.baseline, str) and spec.baseline in spec.experiments
    if len(parts) == 1:
        return [Grouping(variant_columns(rows), None if of_experiment else spec.baseline)]
    of_factors = isinstance(spec.baseline, Mapping) and "experiment" not in spec.baseline
    absent = of_experiment and spec.baseline not in parts  # a note reports that
    found = [Grouping(["experiment_name"], None if of_factors or absent else spec.baseline)]
    for name, part in parts.items():
        if by := variant_columns(part):
            wanted = spec.baseline if of_factors else {}
            baseline = {key: value for key, value in wanted.items() if find_column(rows, key) in by}
            found.append(Grouping(by, baseline or None, str(name)))
    return found


def variant_columns(rows: pd.DataFrame) -> list[str]:
    """The fewest columns that tell the variants apart."""
    columns = ["experiment_name", *factor_columns(rows)]
    varying = [name for name in columns if group_numbers(rows, [name]).any()]
    if len(set(group_numbers(rows, [*varying, "variant_id"]))) > len(set(group_numbers(rows, varying))):
        varying.append("variant_id")
    return varying


def variant_names(runs: pd.DataFrame) -> pd.Series:
    """For each run, the shortest name of its variant within the study."""
    several = runs["experiment_name"].nunique() > 1
    names = {}
    for experiment, part in runs.groupby("experiment_name", observed=True):
        by = variant_columns(part)
        variants = part.drop_duplicates("variant_id")
        for variant, level in zip(variants["variant_id"], labelled(variants[by]), strict=True):
            name = describe(level)
            if name and several:
                name = f"{experiment} ({name})"
            names[experiment, variant] = name or str(experiment)
    return pd.Series([names[key] for key in zip(*(runs[name] for name in VARIANT), strict=True)], runs.index)


def has_same_tasks(data: Measurements) -> bool:
    """Whether the levels' means are over the same tasks, so that they may stand side by side."""
    return len({frozenset(data.task[data.rows(level)]) for level in data.levels.index} - {frozenset()}) < 2


def lost_as_fails(data: Measurements, scale: Scale) -> list[Measurements]:
    """Leaving lost runs out favours a slow or flaky variant, so every claim is checked with them as fails.

    There are two results if it is not known which end of the metric is the worst.
    """
    if not data.is_lost.any():
        return []
    ends = [scale.sign < 0] if scale.sign else [False, True]
    return [replace(data, lower_is_better=end).with_lost_as_fails() for end in ends]


def stands(estimate: Estimate, as_fails: list[Estimate]) -> bool:
    """Whether a difference is shown, in one direction, both without the lost runs and with them."""
    return all(one.is_significant and one.value * estimate.value > 0 for one in [estimate, *as_fails])


def choose_metrics(evidence: Evidence, names: list[str]) -> tuple[list[str], list[str]]:
    """The columns to compare, the main one first, and the reason for each that cannot be compared."""
    if evidence.rows.empty:
        return [], []
    chosen, problems = [], []
    if not _has_verdicts(evidence):
        names = [name for name in names if name not in ("passed", "task_success_rate")]
    for name in names:
        try:
            chosen.append(metric_column(evidence, name))
        except AdgtkError as error:
            problems.append(str(error))
    if not chosen:
        for name in _default_metrics(evidence):
            try:
                chosen.append(metric_column(evidence, name))
            except MixedTypesError as error:
                problems.append(str(error))
            except AdgtkError:  # it is text, or no run has it, and nobody asked for it
                pass
    return list(dict.fromkeys(chosen)) or ["duration_seconds"], list(dict.fromkeys(problems))


def latest_stopping_blueprint(runs: pd.DataFrame) -> tuple[dict[str, Any], int]:
    """The blueprint of the latest run under `stop_early`, and its number of planned tasks."""
    latest = runs.dropna(subset="planned_tasks").sort_values(["experiment_name", "timestamp_start"]).iloc[-1]
    return json.loads(latest["config"]), int(latest["planned_tasks"])


def _has_verdicts(evidence: Evidence) -> bool:
    """Where only crashes have verdicts, a pass rate would mean nothing."""
    verdicts = evidence.rows.loc[evidence.rows["outcome"] == "completed", "passed"]
    return bool(verdicts.empty or verdicts.notna().any() or evidence.on_items("passed"))


def _default_metrics(evidence: Evidence) -> list[str]:
    """The metric of `stop_early`, the verdict, the scenario's metrics, other verdicts, and then usage."""
    rows, names = evidence.rows, []
    if "planned_tasks" in rows and rows["planned_tasks"].notna().any():
        blueprint, _ = latest_stopping_blueprint(rows)
        names.append(StopEarly.model_validate(blueprint["stop_early"]).metric)
    if has_verdicts := _has_verdicts(evidence):
        names.append("passed")
    columns = dict.fromkeys([*evidence.item_rows, *rows])
    standard = [*USAGE_METRICS, "metric_task_success_rate"]
    if own := [name for name in columns if name.startswith("metric_") and name not in standard]:
        names += own
    elif not (has_verdicts and "metric_task_success_rate" in columns):
        names += [name for name in columns if name.startswith("meas_") and name.endswith("_mean")]
    for table in (evidence.item_rows, rows):
        names += [name for name in table.filter(regex="^passed_") if _adds_to_verdict(table, name)]
    return names + [name for name in USAGE_METRICS if name in columns and name != "duration_seconds"]


def _adds_to_verdict(table: pd.DataFrame, column: str) -> bool:
    return bool((table[column].notna() & (table[column] != table["passed"])).any())


def metric_column(evidence: Evidence, name: str) -> str:
    """The column that a metric's name means, if it is numeric and some run has a value."""
    name = "passed" if name == "task_success_rate" else name
    tables = (evidence.item_rows, evidence.rows)
    candidates = [name] if name == "passed" else [f"metric_{name}", name, f"meas_{name}_mean"]
    for full in candidates:
        if any(full in table and table[full].notna().any() for table in tables):
            usable(evidence.table(full), full)  # raises unless it is numeric
            return full
    known = [
        full.removeprefix("metric_")
        for table in tables
        for full in table.filter(regex="^(passed|metric_|meas_.*_mean$|duration)").dropna(axis=1, how="all")
    ]
    raise AdgtkError(f"no run has the metric {brief(name)}; {suggest(name, known)}")


@dataclass(frozen=True)
class Analysis:
    """One metric under one grouping. A level is numbered by its place in `levels`."""

    evidence: Evidence
    grouping: Grouping
    data: Measurements
    metric_was_named: bool = True  # by the user, rather than chosen by default
    margin: float | None = None

    @property
    def metric(self) -> str:
        return self.data.metric

    @property
    def by(self) -> list[str]:
        return self.grouping.by

    @cached_property
    def runs(self) -> pd.DataFrame:
        return self.grouping.covered(self.evidence.rows)

    @property
    def table(self) -> pd.DataFrame:
        """The rows that are compared: those runs, or their items if they have the metric."""
        return self.data.runs

    @property
    def corrected_by(self) -> str | None:
        """The column of the user's labels, if they correct the grader."""
        return None if self.data.label is None else "sample_label"

    @cached_property
    def uncorrected(self) -> "Analysis":
        return replace(self, data=replace(self.data, label=None)) if self.corrected_by else self

    @cached_property
    def counted(self) -> pd.DataFrame:
        return self.table[self.data.usable]

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.table, self.metric)

    @cached_property
    def levels(self) -> list[Level]:
        return [*self.data.levels.to_dict("records")] or [{}]

    @cached_property
    def labels(self) -> list[Level]:
        """The levels as they are written: short, and no two alike."""
        return labelled(self.data.levels)

    @cached_property
    def as_fails(self) -> list["Analysis"]:
        """The same analysis with the lost runs counted as fails, if there are any."""
        return [replace(self, data=data) for data in lost_as_fails(self.data, self.scale)]

    @cached_property
    def has_same_tasks(self) -> bool:
        return has_same_tasks(self.data)

    @cached_property
    def means(self) -> list[Estimate]:
        return [level_mean(self.data, level) for level in range(len(self.levels))]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The table that `summarize` gives."""
        return summary_table(self.data)

    @cached_property
    def _against_baseline(self) -> tuple[int, dict[int, Comparison]]:
        return against_baseline(self.data, self.grouping.baseline) if len(self.levels) > 1 else (0, {})

    @property
    def baseline_level(self) -> int:
        return self._against_baseline[0]

    @property
    def baseline(self) -> Level:
        """Empty if there is only one level."""
        return self.levels[self.baseline_level] if len(self.levels) > 1 else {}

    @property
    def comparisons(self) -> dict[int, Comparison]:
        return self._against_baseline[1]

    @cached_property
    def conclusions(self) -> dict[int, Conclusion]:
        """With a margin, whether each level is better than the baseline, no worse, worse or undecided."""
        if self.margin is None or not self.comparisons:
            return {}
        return conclusions(self.data, self.grouping.baseline, self.margin)

    @cached_property
    def effects(self) -> list[Effect]:
        """Main effects and interactions, corrected for their number. Only a full matrix has them."""
        found = factor_effects(self.data, self.baseline_level) if self.is_full_matrix else []
        adjusted = holm([effect.estimate for effect in found])
        return [replace(effect, estimate=one) for effect, one in zip(found, adjusted, strict=True)]

    @cached_property
    def is_full_matrix(self) -> bool:
        """Whether every combination of several factors ran, so that a factor's average effect is known."""
        if self.corrected_by:  # labels correct differences, but not effects
            return False
        if len(self.by) < 2 or "variant_id" in self.by or self.table["experiment_name"].nunique() > 1:
            return False
        is_whole = len(self.levels) == prod(self.summary[name].nunique() for name in self.by)
        return is_whole and self.by == variant_columns(self.table) and bool(self.summary["n_runs"].all())

    @cached_property
    def is_constant(self) -> bool:
        """Whether the metric has one value throughout, which gives no interval."""
        values = self.counted[self.metric]
        return len(values) > 1 and values.nunique() == 1 and not any(one.has_interval for one in self.means)

    @cached_property
    def has_identical_repetitions(self) -> bool:
        """Whether repetitions were the only source of intervals, and each variant's were identical."""
        if self.summary["n_tasks"].max() != 1 or any(one.has_interval for one in self.means):
            return False
        values = self.counted[self.metric].groupby(group_numbers(self.counted, VARIANT))
        return bool(values.size().max() > 1 and values.nunique().max() == 1)
