"""One metric under one grouping: the public tables that a report shows, with names for their rows."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from ..blueprint.schema.study_spec import StudySpec
from ..blueprint.schema.task import Task
from ..stats.columns import factor_columns, find_column, first_rows, n_groups
from ..stats.estimates import compare, summarize
from ..stats.factorial import effects
from ..stats.leaderboards import Leaderboard, leaderboard
from ..stats.measurements import Measurements, measurements
from ..stats.methods.intervals import ALPHA
from ..stats.stopping_rule import Race
from ..stats.tasks import task_numbers
from ..store.manifest import Manifest
from .display_names import Scale, describe, labelled, level_name

EXPERIMENT = "experiment_name"
_FEWEST_LABELLED = 10  # the tasks that each variant needs before a report uses the labels


def variant_columns(runs: pd.DataFrame) -> list[str]:
    """The fewest columns that tell the variants apart."""
    varying = [name for name in (EXPERIMENT, *factor_columns(runs)) if n_groups(runs, [name]) > 1]
    if n_groups(runs, [*varying, "variant_id"]) > n_groups(runs, varying):
        varying.append("variant_id")
    return varying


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
    labels: str | None = None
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
    def data(self) -> Measurements:
        """Each run's level, task and value, and whether it counts."""
        return measurements(self.runs, self.metric, self.by)

    @cached_property
    def counted(self) -> pd.DataFrame:
        return self.runs[self.data.usable]

    @cached_property
    def task_means(self) -> pd.DataFrame:
        """Levels by tasks. First come the tasks on which the levels differ most."""
        values = pd.Series(self.data.value).where(self.data.usable)
        means = values.groupby([self.data.level, self.data.task]).mean().unstack()
        return means[means.std(ddof=0).dropna().round(12).sort_values(ascending=False, kind="stable").index]

    @property
    def disputed_tasks(self) -> pd.Index:
        """The columns of `task_means` in which the levels differ at all."""
        means = self.task_means
        return means.columns[means.max() - means.min() > 1e-12 * means.abs().max().max()]

    def corrected(self) -> "Analysis":
        """With the user's labels, if there are enough to correct every variant's pass rate."""
        if self.metric != "passed" or "sample_label" not in self.runs or self.has_benchmarks:
            return self
        data = self.data
        tasks = pd.Series(data.task).where(self.runs["sample_label"].notna().to_numpy())[data.usable]
        fewest = tasks.groupby([data.level[data.usable], data.variant[data.usable]]).nunique().min()
        return replace(self, labels="sample_label") if fewest >= _FEWEST_LABELLED else self

    def named(self, table: pd.DataFrame, levels: pd.DataFrame | None = None) -> pd.DataFrame:
        """The table with `name` and `cells`, from its own first columns or those of `levels`."""
        cells = labelled((table if levels is None else levels).iloc[:, : len(self.by)], self.data.levels)
        return table.assign(name=[describe(level) or "all runs" for level in cells], cells=cells)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.named(summarize(self.runs, self.metric, self.by, labels=self.labels))

    def compare(self, **options: Any) -> pd.DataFrame:
        """As `compare`, with the column `is_clear`. A report shows the caveats, so they are no warnings."""
        # With no margin, "better" and "worse" are what also holds with the lost runs as fails.
        options = {"labels": self.labels, "margin": 0} | options
        with warnings.catch_warnings(action="ignore"):
            table = compare(self.runs, self.metric, self.by, self.baseline, **options)
        table = self.named(table, table.iloc[:, 1:] if "within" in options else None)
        table["p_adjusted"] = (table["p_adjusted"] * self.n_tables).clip(upper=1)
        table["is_clear"] = table["conclusion"].isin(["better", "worse"]) & ~(table["p_adjusted"] >= ALPHA)
        table.attrs["against"] = self.named(pd.DataFrame([table.attrs["baseline"]], dtype=object))["name"][0]
        return table

    @cached_property
    def differences(self) -> pd.DataFrame:
        """With the baseline's name as `against`. It is empty if there is one level."""
        if len(self.summary) < 2:
            return pd.DataFrame(columns=["name", "difference", "is_clear", "is_compared", "conclusion"])
        table = self.compare()
        if self.margin:
            table["conclusion"] = self.compare(margin=self.margin)["conclusion"]
        if EXPERIMENT in self.by and self.summary["n_tasks"].min() > 1:  # one benchmark against another
            unpaired = (table["n_pairs"] == 0) & table["difference"].notna()
            table.loc[unpaired, ["difference", "ci_low", "ci_high", "p_adjusted"]] = math.nan
            verdict = [False, "undecided", "not compared: no task in common"]
            table.loc[unpaired, ["is_clear", "conclusion", "method"]] = verdict
        table["is_compared"] = ~table["method"].str.startswith("not compared")
        return table.assign(against=table.attrs["against"])

    @cached_property
    def main_effects(self) -> list["Analysis"]:
        """If every combination of several factors ran, each factor's, averaged over the others."""
        is_matrix = len(self.by) > 1 and self.by == variant_columns(self.runs)
        is_full = len(self.summary) == math.prod(n_groups(self.runs, [name]) for name in self.by)
        if not (is_matrix and is_full) or {EXPERIMENT, "variant_id"} & set(self.by):
            return []
        baseline = self.differences.attrs["baseline"]
        return [
            replace(self, by=[name], baseline={name: baseline[name]}, margin=None, n_tables=len(self.by))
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
        return leaderboard(runs, self.metric, self.by, "_across")

    @cached_property
    def board_cells(self) -> list[dict[Any, Any]]:
        """Each benchmark's levels from the best on average. One that is clearly worse is not `is_bold`."""
        if self.board is None:
            return []
        return self.named(self.board.cells, self.board.cells.index.to_frame()).to_dict("records")

    @property
    def ranking(self) -> list[dict[Any, Any]]:
        return [
            cell for cell in self.board_cells if cell["benchmark"] == "average" and pd.notna(cell["mean"])
        ]

    def race(self, latest: Manifest) -> Race | None:
        """The rule of `stop_early` applied again to these variants. None if no decision was left to it."""
        planned, repetitions = latest.planned_tasks or 0, latest.blueprint.get("repetitions", 1)
        # An execution without `resume` adds repetitions, and decides by its own alone.
        first = self.runs["repetition"].max() - repetitions + 1
        runs = self.runs[(self.runs["repetition"] >= first) & (self.runs["outcome"] != "cancelled")]
        names = self.summary["name"].tolist()
        was_completed = runs["planned_tasks"].isna().any() and len(runs) >= len(names) * planned * repetitions
        if len(names) < 2 or runs.empty or was_completed:
            return None
        known = runs.drop_duplicates("task_id").reindex(columns=["task_id", "task_cluster"]).astype(object)
        tasks = [Task(id=id, cluster=cluster or None) for id, cluster in known.fillna("").to_numpy()]
        labels = dict(zip(self.runs["variant_id"].iloc[first_rows(self.data.level)], names, strict=True))
        race = Race(latest.blueprint, labels, names.index(self.differences["against"][0]), tasks, planned)
        race.score(runs, self.metric, first)
        return race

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
        if "unpaired, no task in common" in self.methods and EXPERIMENT not in self.by:
            found.append("Some groups have no task in common, so their tasks may explain the result.")
        return list(dict.fromkeys(found))
