"""One metric under one grouping: the public tables that a report shows, with names for their rows."""

import math
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ..blueprint.schema.study_spec import StudySpec
from ..stats.columns import factor_columns, find_column
from ..stats.estimates import compare, effects, summarize
from ..stats.leaderboards import Leaderboard, leaderboard
from ..stats.levels import group_numbers
from ..stats.measurements import usable
from ..stats.methods.intervals import ALPHA
from ..stats.tasks import task_numbers
from .display_names import Scale, describe, level_name, short_labels

EXPERIMENT = "experiment_name"
FEWEST_LABELLED = 10  # the tasks that each variant needs before a report uses the labels


def n_groups(runs: pd.DataFrame, columns: Iterable[str]) -> int:
    return len(set(group_numbers(runs, columns)))


def variant_columns(runs: pd.DataFrame) -> list[str]:
    """The fewest columns that tell the variants apart."""
    varying = [name for name in (EXPERIMENT, *factor_columns(runs)) if n_groups(runs, [name]) > 1]
    if n_groups(runs, [*varying, "variant_id"]) > n_groups(runs, varying):
        varying.append("variant_id")
    return varying


def by_disagreement(means: pd.DataFrame) -> pd.Index:
    """The tasks (columns) by falling spread between the levels (rows), and then by how unusual they are."""
    unusual = means.sub(means.mean(axis=1), axis=0).std().round(12)
    keys = pd.DataFrame({"spread": (means.max() - means.min()).round(12), "unusual": unusual})
    return keys.sort_values(["spread", "unusual"], ascending=False).index


def are_benchmarks(runs: pd.DataFrame) -> bool:
    """Whether there are several experiments, each with tasks of its own."""
    if n_groups(runs, [EXPERIMENT]) < 2 or "task_id" not in runs or runs["task_id"].isna().any():
        return False
    return bool(runs[EXPERIMENT].groupby(task_numbers(runs)).nunique().max() == 1)


def grouping(runs: pd.DataFrame, spec: StudySpec) -> tuple[list[str], Any]:
    """The columns that a study groups by, and its baseline as `compare` takes it."""
    by = [find_column(runs, name) for name in spec.by] or _default_by(runs, spec.baseline)
    baseline = spec.baseline
    if isinstance(baseline, str) and baseline in spec.experiments and (EXPERIMENT in by or not spec.by):
        has_runs = EXPERIMENT in by and baseline in set(runs[EXPERIMENT])
        baseline = {EXPERIMENT: baseline} if has_runs else None
    return list(dict.fromkeys(by)), baseline


def _default_by(runs: pd.DataFrame, baseline: Any) -> list[str]:
    """Experiments are compared as wholes only if they have the same factor values; else their variants."""
    columns = variant_columns(runs)
    factors = [name for name in columns if name.startswith("factor_")]
    n_levels, n_cells = n_groups(runs, factors), n_groups(runs, [EXPERIMENT, *factors])
    if factors and n_levels < n_cells and are_benchmarks(runs):
        return factors
    same_levels = n_cells == n_levels * n_groups(runs, [EXPERIMENT])
    names_a_factor = isinstance(baseline, Mapping) and set(baseline) != {"experiment"}
    return [EXPERIMENT] if EXPERIMENT in columns and same_levels and not names_a_factor else columns


@dataclass(frozen=True)
class Analysis:
    """Each table has the columns `name`, for sentences, and `cells`, for the start of a table's row."""

    runs: pd.DataFrame
    metric: str
    by: list[str]
    baseline: Any = None
    margin: float | None = None
    within: str = ""
    n_tables: int = 1  # that are read together, and so share the 5% of false findings

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.runs, self.metric)

    @property
    def noun(self) -> str:
        if self.by == [EXPERIMENT]:
            return "experiment"
        of_variants = {EXPERIMENT, "variant_id", *factor_columns(self.runs)}
        return "variant" if of_variants.issuperset(self.by) else "group"

    @cached_property
    def counted(self) -> pd.DataFrame:
        return self.runs[usable(self.runs, self.metric)]

    @cached_property
    def labels(self) -> str | None:
        """The column of the user's labels, if there are enough to correct every variant's pass rate."""
        if self.metric != "passed" or "sample_label" not in self.runs or self.has_benchmarks:
            return None
        runs = self.counted
        tasks = pd.Series(task_numbers(runs)).where(runs["sample_label"].notna().to_numpy())
        fewest = tasks.groupby(group_numbers(runs, [EXPERIMENT, "variant_id", *self.by])).nunique().min()
        return "sample_label" if fewest >= FEWEST_LABELLED else None

    @cached_property
    def short_labels(self) -> dict[str, dict[str, str]]:
        levels = self.runs.iloc[pd.Series(group_numbers(self.runs, self.by)).drop_duplicates().index]
        return {name: short_labels(levels[name].tolist()) for name in self.by}

    def named(self, table: pd.DataFrame, levels: pd.DataFrame | None = None) -> pd.DataFrame:
        """The table with `name` and `cells`, from `levels`. By default those are its first columns."""
        levels = table.iloc[:, : len(self.by)] if levels is None else levels
        cells = []
        for row in levels.astype(object).to_numpy():
            values = zip(self.by, map(level_name, row), strict=True)
            cells.append({name: self.short_labels[name][value] for name, value in values})
        return table.assign(name=[describe(level) or "all runs" for level in cells], cells=cells)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.named(summarize(self.runs, self.metric, self.by, labels=self.labels))

    def compare(self, **options: Any) -> pd.DataFrame:
        """As `compare`, with the column `is_clear`. A report shows the caveats, so they are no warnings."""
        # With no margin, "better" and "worse" are what also holds with the lost runs as fails.
        options = {"labels": self.labels, "lower_is_better": self.scale.sign < 0, "margin": 0} | options
        with warnings.catch_warnings(action="ignore"):
            table = compare(self.runs, self.metric, self.by, self.baseline, **options)
        table = self.named(table, table.iloc[:, int("within" in options) :].iloc[:, : len(self.by)])
        table["p_adjusted"] = (table["p_adjusted"] * self.n_tables).clip(upper=1)
        if EXPERIMENT in self.by and self.summary["n_tasks"].min() > 1:  # one benchmark against another
            unpaired = (table["n_pairs"] == 0) & table["difference"].notna()
            table.loc[unpaired, ["difference", "ci_low", "ci_high", "p_adjusted"]] = math.nan
            table.loc[unpaired, ["conclusion", "method"]] = ["undecided", "not compared: no task in common"]
        is_decided = table["conclusion"].isin(["better", "worse"])
        return table.assign(is_clear=is_decided & ~(table["p_adjusted"] >= ALPHA))

    @cached_property
    def differences(self) -> pd.DataFrame:
        """With the baseline's name as `against`. It is empty if there is one level."""
        if len(self.summary) < 2:
            return pd.DataFrame(columns=["name", "difference", "is_clear", "conclusion"])
        table = self.compare()
        if self.margin:
            table["conclusion"] = self.compare(margin=self.margin)["conclusion"]
        baseline = self.named(pd.DataFrame([table.attrs["baseline"]], dtype=object))
        return table.assign(against=baseline["name"][0])

    @cached_property
    def main_effects(self) -> list["Analysis"]:
        """If every combination of several factors ran, each factor's, averaged over the others."""
        is_matrix = len(self.by) > 1 and self.by == variant_columns(self.runs)
        is_full = len(self.summary) == math.prod(n_groups(self.runs, [name]) for name in self.by)
        if not (is_matrix and is_full) or {EXPERIMENT, "variant_id"} & set(self.by):
            return []
        baseline = self.differences.attrs["baseline"]
        return [
            Analysis(self.runs, self.metric, [name], {name: baseline[name]}, n_tables=len(self.by))
            for name in self.by
        ]

    @cached_property
    def interactions(self) -> pd.DataFrame:
        if not self.main_effects:
            return pd.DataFrame(columns=["effect", "p_adjusted"])
        table = effects(self.runs, self.metric)
        return table[table["effect"].str.contains(" × ")]

    @cached_property
    def claims(self) -> list[dict[Any, Any]]:
        """The differences that a finding is about, the largest first."""
        if self.has_benchmarks:
            return []
        rows = [row for part in self.main_effects or [self] for row in part.differences.to_dict("records")]
        return sorted(rows, key=lambda row: (math.isnan(row["difference"]), -abs(row["difference"])))

    @cached_property
    def has_benchmarks(self) -> bool:
        return bool(self.by) and EXPERIMENT not in self.by and are_benchmarks(self.runs)

    @cached_property
    def board(self) -> Leaderboard | None:
        """Over the benchmarks, or of three or more levels on the same tasks."""
        is_paired = len(self.summary) > 2 and self.differences["n_pairs"].all()
        if not self.has_benchmarks and (not is_paired or self.labels or "planned_tasks" in self.runs):
            return None
        written = {name: self.runs[name].astype(object).map(level_name) for name in self.by}
        benchmark = self.runs[EXPERIMENT] if self.has_benchmarks else "all tasks"
        runs = self.runs.assign(**written, _across=benchmark)
        return leaderboard(runs, self.metric, self.by, "_across", lower_is_better=self.scale.sign < 0)

    @cached_property
    def board_cells(self) -> pd.DataFrame:
        if self.board is None:
            return pd.DataFrame(columns=["benchmark", "mean", "is_bold"])
        return self.named(self.board.cells.reset_index(drop=True), self.board.cells.index.to_frame())

    @cached_property
    def ranking(self) -> list[dict[Any, Any]]:
        """The levels from the best. `is_bold` is false for those that are clearly worse than it."""
        return self.board_cells.query("benchmark == 'average'").dropna(subset="mean").to_dict("records")

    def plot(self, ax: Any = None) -> Any:
        from . import plots

        by = [EXPERIMENT, *self.by] if self.has_benchmarks else self.by
        return plots.estimates(self.runs, self.metric, by, labels=self.labels, ax=ax)

    @property
    def methods(self) -> list[str]:
        texts = [*self.summary["method"], *self.differences.get("method", ())]
        return list(dict.fromkeys(part for text in texts for part in text.split("; ")))

    @property
    def caveats(self) -> list[str]:
        if self.has_benchmarks and self.board is not None:
            return list(self.board.attrs["caveats"])
        tables = [part.differences for part in self.main_effects or [self] if len(part.differences)]
        found = [text for table in tables or [self.summary] for text in table.attrs["caveats"]]
        confounds = [method for method in self.methods if method.startswith("also differs")]
        found += [f"What is compared {confound}, which may explain the result." for confound in confounds]
        return [re.sub(r"\bfactor_(?=\S+=)", "", text) for text in dict.fromkeys(found)]
