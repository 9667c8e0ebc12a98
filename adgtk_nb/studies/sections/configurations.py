"""The report's "What was run": each experiment's size, verdicts, timing, metrics and blueprint."""

import json
from collections.abc import Iterator

import pandas as pd

from ...blueprint.files.yaml_scalars import dump_yaml
from ...formatting import count, join
from ...store.manifest import BROKEN
from ..display_names import Scale, date_range
from ..evidence import Evidence
from ..report_blocks import Block, details, heading, paragraph, source_code, table


def configurations(evidence: Evidence) -> Iterator[Block]:
    if len(evidence.rows):
        yield heading("What was run")
    for name, runs in evidence.rows.groupby("experiment_name", observed=True):
        yield heading(str(name), 3)
        yield paragraph(" ".join(_overview(runs)))
        if software := join(dict.fromkeys(filter(None, runs["software"])), most=3):
            yield paragraph(f"Run with {software}.", "caption")
        if rows := list(_metric_rows(runs)):
            header = ["Metric", "Runs", "Mean", "Std", "Min", "Max"]
            yield details("Metrics over all of its runs", [table(header, rows)])
        first, last = runs.iloc[0], runs.iloc[-1]
        if _without_sample(last) == _without_sample(first):
            yield _blueprint("The blueprint", last)
        else:
            yield _blueprint(f"The blueprint at run {first['run_id']}", first)
            yield _blueprint(f"The blueprint after edits, at run {last['run_id']}", last)


def _without_sample(run: pd.Series) -> object:
    """The run's blueprint. A smoke test is not an edit."""
    data = json.loads(run["config"])
    if isinstance(dataset := data.get("dataset"), dict):
        dataset.pop("sample", None)
        data["dataset"] = dataset["id"] if list(dataset) == ["id"] else dataset
    return data


def _overview(runs: pd.DataFrame) -> Iterator[str]:
    size = f"{count(len(runs), 'run')} of {count(runs['variant_id'].nunique(), 'variant')}"
    if n_tasks := runs["task_id"].nunique():
        size += f" on {count(n_tasks, 'task')}"
    dates = date_range(runs["timestamp_start"])
    yield f"{size}, {dates}." if dates else f"{size}."
    if any(runs["graded_by"]) or runs.loc[~runs["outcome"].isin(BROKEN), "passed"].notna().any():
        verdicts = join(f"{number:,} {verdict}" for verdict, number in runs["verdict"].value_counts().items())
        yield f"Verdicts{' (model-labelled)' if runs['model_labelled'].any() else ''}: {verdicts}."
    if (seconds := runs["duration_seconds"]).notna().any():
        time = Scale("time", "s").value
        yield f"The median run took {time(seconds.median())}, and all together {time(seconds.sum())}."


def _metric_rows(runs: pd.DataFrame) -> Iterator[list[str]]:
    for name, values in runs.filter(regex="^(metric_(?!task_success_rate$)|meas_.*_mean$)").items():
        numbers = pd.to_numeric(values.astype(object), errors="coerce").astype(float).dropna()
        if len(numbers) == values.count() > 0:
            scale = Scale.of(runs, str(name))
            std = (numbers - numbers.iloc[0]).std()  # shifted, so that equal values give exactly 0
            figures = [numbers.mean(), std, numbers.min(), numbers.max()]
            yield [scale.title, f"{len(numbers):,}", *map(scale.value, figures)]


def _blueprint(title: str, run: pd.Series) -> Block:
    if run["regraded"]:
        title += ", with the evaluators that regraded it"
    data = json.loads(run["config"])
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if value not in (None, "", [], {})}
    return details(title, [source_code(dump_yaml(data), "yaml")])
