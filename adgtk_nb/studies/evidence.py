"""The runs that a study rests on, cut down to the latest setups and tasks, and the notes on them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ..blueprint.schema.values import variant_label
from ..errors import AdgtkError
from ..formatting import brief, count, join, suggest
from ..stats.columns import numbers
from ..store.counting import Status, variant_of
from ..store.manifest import BROKEN, UNANSWERED, Manifest
from ..store.plans import read_plans
from ..store.reading import read_runs, warn_of_damage
from ..store.views.tables import in_order, items_frame, runs_frame
from .display_names import date_range, excerpt, short_level
from .history import settings
from .labels import with_labels

_USAGE = "total_tokens cost execution_time input_tokens output_tokens grading_cost turns tool_calls"
_USAGE_METRICS = [*(f"metric_{name}" for name in _USAGE.split()), "duration_seconds"]
_LEFT_OUT = {
    Status.OLD_SETUP: "from before an edit of its code or settings",
    Status.OLD_CONDITIONS: "made with another version of a file, variable or package that they read",
    Status.UNDONE: "from an edit that has been undone",
    Status.SUPERSEDED: "from other versions of what they read, or that were made again; see its history",
    Status.OLD_TASK: "on tasks that have since been edited",
    Status.REMOVED_TASK: "on tasks that have left the dataset",
}
# A provider's prefix, a masked middle, or 16 letters and digits in a row.
_KEY = re.compile(r"^(sk|gsk|hf|xai)[-_]|\w\*{3}|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}")


@dataclass(frozen=True)
class Evidence:
    """Of anybody's table there is only `runs`."""

    runs: pd.DataFrame
    items: pd.DataFrame = field(default_factory=pd.DataFrame)
    manifests: list[Manifest] = field(default_factory=list)  # one for each row of `runs`
    notes: list[str] = field(default_factory=list)  # what a reader must know, and no table shows
    with_old_runs: list[str] = field(default_factory=list)  # experiments with answers that no longer count
    not_made: dict[str, int] = field(default_factory=dict)  # the planned runs that each experiment lacks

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
                    if name not in _USAGE_METRICS and not repeats and len(numbers(table, str(name))):
                        found.append(str(name))
        found += [name for name in _USAGE_METRICS if _has_values(self.runs, name)]
        return list(dict.fromkeys(found))


def _has_values(table: pd.DataFrame, column: str) -> bool:
    return column in table and bool(table[column].notna().any())


def gather(root: Path, experiments: list[str]) -> Evidence:
    """The current runs of these experiments, in that order."""
    damaged: list[str] = []
    counted = read_runs(root, experiments, damaged.append)
    current = in_order(run for run, status in counted if status == Status.CURRENT)
    for run in current:
        run.variant_id = variant_of(run)
        if run.error:
            run.verdict_note = without_keys(run.verdict_note)
    runs, items = with_labels(root, runs_frame(current), sample=True), items_frame(current)

    notes, not_made = [], {}
    answered = Counter((run.experiment_name, why) for run, why in counted if run.outcome not in UNANSWERED)
    for name in dict.fromkeys(experiments):
        for status, reason in _LEFT_OUT.items():
            if answered[name, status]:
                notes.append(f"This leaves out {count(answered[name, status], 'run')} of {name} {reason}.")
        own = [run for run in current if run.experiment_name == name]
        notes += _notes_on_one(name, own)
        not_made[name] = _runs_not_made(root, name, own)
    for message in damaged:
        warn_of_damage(message)
    if damaged:
        paths = join(damaged, most=3).replace(f"{root}{os.sep}", "")
        notes.append(f"This skips {count(len(damaged), 'damaged run')}: {paths}.")
    notes += _notes_on_all(runs, current)

    def in_study_order(table: pd.DataFrame) -> pd.DataFrame:
        places = table["experiment_name"].map(experiments.index)
        return table.iloc[places.argsort(kind="stable")].reset_index(drop=True)

    current.sort(key=lambda run: experiments.index(run.experiment_name))
    with_old_runs = [name for name in experiments if any(answered[name, status] for status in _LEFT_OUT)]
    return Evidence(in_study_order(runs), in_study_order(items), current, notes, with_old_runs, not_made)


def _runs_not_made(root: Path, experiment: str, runs: list[Manifest]) -> int:
    """As after an interrupt, or when the budget is spent."""
    plans = read_plans(root / "results", experiment)
    if not (plans and plans[-1].n_runs):
        return sum(run.outcome == "cancelled" for run in runs)
    made = sum(run.outcome != "cancelled" and run.variant_id in plans[-1].variants for run in runs)
    return max(0, plans[-1].n_runs - made)


def _notes_on_one(experiment: str, runs: list[Manifest]) -> Iterator[str]:
    """What differs between one experiment's runs besides its factors."""
    if not runs:
        yield f"There are no results for {experiment!r}; check the name, or run the blueprint."
    variants = {run.variant_id: run for run in runs}.values()
    declared = [settings(run.blueprint) | run.setup for run in variants]
    differing = [str(name) for name, values in pd.DataFrame(declared).items() if values.nunique() > 1]
    if differing:
        yield f"The variants of {experiment} also differ in {join(differing)}, which may explain the result."
    gradings = defaultdict(set)
    for run in runs:
        if run.gradings:
            gradings[run.task_id].add(run.grading_hash)
    if any(len(hashes) > 1 for hashes in gradings.values()):
        yield f"The runs of {experiment} were not all graded alike; regrade them."
    stopped = sum(run.outcome in BROKEN for run in runs)
    if stopped and any(run.items for run in runs):
        yield f"{count(stopped, 'run')} ended early; the items that they lack are missing, not failed."


def _notes_on_all(table: pd.DataFrame, runs: list[Manifest]) -> Iterator[str]:
    """What would look like an effect, or like the lack of one."""
    days = table.groupby(["experiment_name", "variant_id"])["timestamp_start"].agg(date_range)
    if days.nunique() > 1:
        yield (
            f"The variants ran on different days: {join(sorted(set(days)), most=4)}. "
            "A model or service that changed in between would look like an effect."
        )
    raised = [run for run in runs if run.warnings_of("tool")]
    if raised:
        shares = Counter(variant_label(run.factors) for run in raised).most_common()
        variants = join((f"{number:,} for {short_level(name)}" for name, number in shares), most=3)
        example = excerpt(without_keys(raised[0].warnings_of("tool")[0]))
        yield f"A tool failed in {len(raised):,} of {count(len(runs), 'run')} ({variants}): {example}."
    absent = [message for run in runs for message in run.warnings_of("absent")[:1]]
    if absent:
        yield f"In {count(len(absent), 'run')}, {absent[0]}."
    refused = {name for run in runs for turn in run.turns for name in turn.get("left_out", ())}
    if refused:
        yield f"A server refused {join(sorted(refused))}, so requests were sent without."


def without_keys(message: str) -> str:
    """A server's error may echo only a part of a key, which redaction by value cannot find."""
    return re.sub(r"[\w*-]{8,}", lambda word: "[hidden]" if _KEY.search(word[0][:200]) else word[0], message)
