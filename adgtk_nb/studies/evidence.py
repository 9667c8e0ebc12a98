"""The runs that a study rests on: read once, and cut down to the latest setups and tasks."""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ..errors import AdgtkError
from ..formatting import brief, suggest
from ..stats.columns import numbers
from ..store.counting import Status, variant_of
from ..store.manifest import UNANSWERED, Manifest
from ..store.reading import read_runs, warn_of_damage
from ..store.views.tables import in_order, items_frame, runs_frame
from .display_names import USAGE_METRICS
from .labels import with_labels

# A provider's prefix, a masked middle, or 16 letters and digits in a row.
_KEY = re.compile(r"^(sk|gsk|hf|xai)[-_]|\w\*{3}|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}")


@dataclass(frozen=True)
class Evidence:
    """Of anybody's table there is only `runs`."""

    runs: pd.DataFrame
    items: pd.DataFrame = field(default_factory=pd.DataFrame)
    manifests: list[Manifest] = field(default_factory=list)  # one for each row of `runs`
    statuses: Counter[tuple[str, Status]] = field(default_factory=Counter)  # of the answered runs
    damaged: list[str] = field(default_factory=list)

    def table(self, metric: str) -> pd.DataFrame:
        """The rows to compare on a metric: items wherever they measure it, else runs."""
        table = self.runs
        if self.has_items(metric):
            itemised = self.items.loc[self.items[metric].notna(), "experiment_name"]
            in_loop = table["experiment_name"].isin(itemised)
            is_empty = pd.Series([not run.items for run in self.manifests])
            # A loop that recorded nothing is not one more task. Its row stays, so that its variant shows.
            others = table.assign(**table.filter([metric]).mask(in_loop & table["task_id"].isna(), axis=0))
            items = self.items[self.items["experiment_name"].isin(itemised)]
            table = pd.concat([items, others[~in_loop | is_empty]], ignore_index=True)
            table.attrs = self.runs.attrs
        if not self.manifests:
            return table
        order = self.runs["experiment_name"].unique()  # the first is the default baseline
        return table.assign(experiment_name=pd.Categorical(table["experiment_name"], order))

    def has_items(self, metric: str) -> bool:
        return _has_values(self.items, metric)

    @property
    def latest_under_rule(self) -> Manifest | None:
        """The latest run that was made under `stop_early`, if all are of one experiment."""
        if len({run.experiment_name for run in self.manifests}) != 1:
            return None
        return next((run for run in reversed(self.manifests) if run.planned_tasks), None)

    def metric_column(self, name: str) -> str:
        """The column that a metric's name means, if it is numeric and some run has a value."""
        name = "passed" if name == "task_success_rate" else name
        for column in [name] if name == "passed" else [f"metric_{name}", name, f"meas_{name}_mean"]:
            for table in (self.items, self.runs):
                if _has_values(table, column):
                    numbers(table, column)  # raises unless it is numeric
                    return column
        known = self.default_metrics() or list(self.runs.select_dtypes(["number", "bool"]))
        advice = suggest(name, [column.removeprefix("metric_") for column in known])
        raise AdgtkError(f"no run has the metric {brief(name)}; {advice}")

    def default_metrics(self) -> list[str]:
        """The verdict, the scenario's own metrics, each evaluator's verdict where it differs, and usage."""
        found = []
        completed = self.runs[self.runs["outcome"] == "completed"] if self.manifests else self.runs
        # Where only crashes have verdicts, a pass rate would mean nothing.
        if completed.empty or _has_values(completed, "passed") or self.has_items("passed"):
            found.append("passed")
        for table in (self.items, self.runs):
            own = table.filter(regex="^(metric_(?!task_success_rate$)|meas_.*_mean$|passed_)")
            for name, values in own.dropna(axis=1, how="all").items():
                repeats = str(name).startswith("passed_") and values.equals(table.get("passed"))
                with suppress(AdgtkError):  # text is no metric
                    if name not in USAGE_METRICS and not repeats and len(numbers(table, str(name))):
                        found.append(str(name))
        found += [name for name in USAGE_METRICS if _has_values(self.runs, name)]
        return list(dict.fromkeys(found))


def _has_values(table: pd.DataFrame, column: str) -> bool:
    return column in table and bool(table[column].notna().any())


def gather(root: Path, experiments: list[str]) -> Evidence:
    """The current runs of these experiments, in that order."""
    damaged: list[str] = []
    counted = read_runs(root, experiments, damaged.append)
    for message in damaged:
        warn_of_damage(message)
    current = in_order(run for run, status, _ in counted if status == Status.CURRENT)
    for run in current:
        run.variant_id = variant_of(run)
        if run.error:
            run.verdict_note = without_keys(run.verdict_note)

    def in_study_order(table: pd.DataFrame) -> pd.DataFrame:
        places = table["experiment_name"].map(experiments.index)
        return table.iloc[places.argsort(kind="stable")].reset_index(drop=True)

    return Evidence(
        runs=in_study_order(with_labels(root, runs_frame(current), sample=True)),
        items=in_study_order(items_frame(current)),
        manifests=sorted(current, key=lambda run: experiments.index(run.experiment_name)),
        statuses=Counter(
            (run.experiment_name, status) for run, status, _ in counted if run.outcome not in UNANSWERED
        ),
        damaged=[message.replace(f"{root}{os.sep}", "") for message in damaged],
    )


def without_keys(message: str) -> str:
    """A server's error may echo only a part of a key, which redaction by value cannot find."""
    return re.sub(r"[\w*-]{8,}", lambda word: "[hidden]" if _KEY.search(word[0][:200]) else word[0], message)
