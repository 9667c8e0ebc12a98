"""The report after its comparison: what was left out, where variants disagree, and what was run."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import yaml

from ..formatting import count
from ..stats.levels import codes
from ..stats.measurements import usable
from . import plots
from .analysis import Analysis
from .blocks import Block, Picture, code, folded, heading, paragraph, picture, table
from .display_names import Scale, describe, group_name, level_name, listing, shorten, task_name
from .drawing import blank
from .evidence import BROKEN, Evidence
from .notes import days, period, variant_names

_MOST_ROWS = 20
_MOST_TASKS = 60
_MOST_ANSWERS = 12


def exclusions(analysis: Analysis) -> Iterator[Block]:
    """Each run falls under the first heading that fits it."""
    rows = analysis.evidence.rows
    outcome, verification = rows["outcome"], rows["verification"]
    on_runs = not analysis.evidence.on_items(analysis.metric)
    tests = {
        "Infrastructure error": outcome == "infrastructure_error",
        "Evaluation error": outcome == "evaluation_error",
        "Cancelled": outcome == "cancelled",
        "Mismatch": verification == "mismatch",
        "Unverified": verification == "unverified",
        "Crashed": outcome == "scenario_error",
        "Timed out": outcome == "timeout",
        "No value": ~usable(rows, analysis.metric) if on_runs else pd.Series(False, rows.index),
    }
    meanings = {
        "Infrastructure error": "Infrastructure errors are left out, and a resume makes those runs again.",
        "Evaluation error": "Evaluation errors are left out until a regrade grades their answers.",
        "Cancelled": "Cancelled runs are left out.",
        "Mismatch": "In a mismatch a plugin's signal contradicted the request; the run is left out.",
        "Unverified": "In an unverified run no signal confirmed a plugin's value; the run is left out.",
        "Crashed": "A run that crashed has the verdict fail.",
        "Timed out": "A run that timed out has the verdict fail.",
        "No value": f"Runs with no value for {analysis.scale.name} are left out of it.",
    }
    reason = pd.Series(np.select(list(tests.values()), list(tests), ""), rows.index)
    yield heading("Errors and exclusions")
    checked = int(verification.notna().sum())
    verified = int((verification == "verified").sum())
    more = f" Plugin signals verified {verified:,} of the {checked:,} that needed one." if checked else ""
    if not on_runs and (lost := int((~usable(analysis.table, analysis.metric)).sum())):
        more += f" {lost:,} of {count(len(analysis.table), 'item')} have no usable value, and are left out."
    if tried := analysis.evidence.n_false_starts:
        more += f" Not counted here: {count(tried, 'run')} under other setups, which never gave a result."
    if (reason == "").all():
        yield paragraph(f"None in {count(len(rows), 'run')}.{more}")
        return
    broken = int(reason.isin(["Crashed", "Timed out"]).sum())
    fates = {"left out": int((reason != "").sum()) - broken, "crashed or timed out": broken}
    told = listing(f"{number:,} {fate}" for fate, number in fates.items() if number)
    yield paragraph(f"Of {count(len(rows), 'run')}: {told}.{more}")
    names = variant_names(rows)
    kinds = [name for name in tests if (reason == name).any()]
    lines = [
        {"Variant": str(name)} | {kind: f"{(part == kind).sum():,} of {len(part):,}" for kind in kinds}
        for name, part in reason.groupby(names, sort=False)
        if (part != "").any()
    ]
    lines.sort(key=lambda line: line["Variant"])
    blocks = [table(lines), paragraph(" ".join(meanings[kind] for kind in kinds), "caption")]
    yield from [folded("The counts for each variant", blocks)] if len(lines) > 12 else blocks
    causes = rows["error"].where(rows["error"] != "", reason).map(lambda text: shorten(text, 300))
    several = rows["experiment_name"].nunique() > 1
    folders = rows["run_id"] + "." + rows["experiment_name"].astype(str) if several else rows["run_id"]
    found = sorted(folders[reason != ""].groupby(causes), key=lambda group: -len(group[1]))
    lines = [
        {"Cause": str(cause), "Runs": listing(runs, 8), "Count": f"{len(runs):,}"} for cause, runs in found
    ]
    title = (
        "The runs, by cause"
        if len(lines) <= _MOST_ROWS
        else f"The {_MOST_ROWS} commonest of {len(lines):,} causes"
    )
    yield folded(title, [table(lines[:_MOST_ROWS], 2)])


def disagreements(analysis: Analysis) -> Iterator[Block | Picture]:
    levels, means = plots.task_means(analysis.table, analysis.metric, analysis.by)
    if len(levels) > 1:
        means = means.loc[:, means.count() > 1]
    if means.shape[1] < 2:
        return
    if len(levels) > 1:
        yield from _splits(analysis, levels, means)
    if analysis.metric == "passed" and len(failed := means.columns[means.max() == 0]):
        yield heading("Tasks that always failed")
        last = analysis.counted.drop_duplicates("task_id", keep="last").set_index("task_id")
        lines = [
            _task_cells(analysis, task) | {"One answer": _cell(last["output"][task])}
            for task in failed[:_MOST_TASKS]
        ]
        yield table(lines[:_MOST_ANSWERS], len(lines[0]))
        if rest := lines[_MOST_ANSWERS:]:
            yield folded(f"{len(rest)} more, of {len(failed):,} in all", [table(rest, len(lines[0]))])


def _cell(text: Any) -> str:
    return "" if pd.isna(text) else shorten(text, 200)


def _task_cells(analysis: Analysis, task: str) -> dict[str, str]:
    rows = analysis.counted
    run = rows[rows["task_id"] == task].iloc[-1]
    names = dict.fromkeys(map(_cell, [task_name(task, run["task_input"]), run["task_input"]]))
    expected = {"Expected": _cell(run["task_expected"])} if rows["task_expected"].notna().any() else {}
    return {"Task": ": ".join(filter(None, names)), **expected}


def _splits(analysis: Analysis, levels: pd.DataFrame, means: pd.DataFrame) -> Iterator[Block | Picture]:
    runs, scale = analysis.table, analysis.scale
    spread = (means.max() - means.min())[plots.most_telling(means)]
    split = spread.index[spread > 1e-12 * means.abs().max().max()]
    yield heading(f"Tasks where {analysis.grouping.noun}s disagree")
    text = f"They disagree on {len(split):,} of {count(means.shape[1], 'task')}."
    names = [describe(level) for level in levels.to_dict("records")]
    if len(levels) == 2 and len(split):
        higher = int((means[split].idxmax() == 1).sum())
        text = f"{text[:-1]}: {names[1]} is higher on {higher:,}, and {names[0]} on {len(split) - higher:,}."
    always, never = (means.min() == 1).sum(), (means.max() == 0).sum()
    if analysis.metric == "passed" and always + never:
        fates = {"always passed": always, "always failed": never}
        text += f" Of the rest, {listing(f'{number:,} {fate}' for fate, number in fates.items() if number)}."
    yield paragraph(text)
    if split.empty:
        return
    if len(levels) <= 120:
        figure = blank(9.5)
        plots.heatmap(runs, analysis.metric, analysis.by, max_tasks=_MOST_TASKS, ax=figure.subplots())
        yield picture(figure, "A heat map of the tasks")
    counted = runs.assign(level=codes(runs, analysis.by))[usable(runs, analysis.metric)]

    usual = means.mean(axis=1)
    short = [
        " · ".join(shorten(level_name(value), 60) for value in level.values())
        for level in levels.to_dict("records")
    ]

    def line(task: str, lowest: bool) -> dict[str, str]:
        """Of several levels at that end, the one that is least often there."""
        values = means[task].dropna()
        tied = usual[values.index[values == (values.min() if lowest else values.max())]]
        level = tied.idxmax() if lowest else tied.idxmin()
        own = counted[(counted["task_id"] == task) & (counted["level"] == level)]
        output = own.sort_values(analysis.metric, ascending=lowest, kind="stable")["output"].iloc[0]
        return {
            **{name: "" if lowest else text for name, text in _task_cells(analysis, task).items()},
            f" {' · '.join(map(group_name, analysis.by))}": short[level],
            "Answer": _cell(output),
            f"{shorten(scale.title, 40)} ": scale.value(values[level]),
        }

    lines = [line(task, lowest) for task in split[:_MOST_ANSWERS] for lowest in (False, True)]
    some = "each task" if len(split) <= _MOST_ANSWERS else f"the {_MOST_ANSWERS} tasks that differ most"
    yield folded(f"The highest and lowest on {some}", [table(lines, len(lines[0]) - 1)])


def configurations(evidence: Evidence) -> Iterator[Block]:
    if len(evidence.rows):
        yield heading("What was run")
    for name, rows in evidence.rows.groupby("experiment_name", observed=True):
        yield heading(str(name), 3)
        tasks = rows["task_id"].nunique()
        size = f"{count(len(rows), 'run')} of {count(rows['variant_id'].nunique(), 'variant')}"
        parts = [
            size + (f" on {count(tasks, 'task')}" if tasks else ""),
            period(days(rows["timestamp_start"])),
        ]
        verdicts = listing(
            f"{number:,} {verdict}" for verdict, number in rows["verdict"].value_counts().items()
        )
        labelled = " (model-labelled)" if rows["model_labelled"].any() else ""
        text = f"{', '.join(filter(None, parts))}."
        if any(rows["graded_by"]) or rows.loc[~rows["outcome"].isin(BROKEN), "passed"].notna().any():
            text += f" Verdicts{labelled}: {verdicts}."
        if (seconds := rows["duration_seconds"]).notna().any():
            time = Scale("time", "s").value
            text += f" The median run took {time(seconds.median())}, and all together {time(seconds.sum())}."
        yield paragraph(text)
        if software := listing(dict.fromkeys(filter(None, rows["software"])), 3):
            yield paragraph(f"Run with {software}.", "caption")
        if lines := list(_metric_lines(rows)):
            yield folded("Metrics over all of its runs", [table(lines)])
        first, last = rows.iloc[0], rows.iloc[-1]
        yield _blueprint(f"The blueprint as it stood at run {first['run_id']}", first)
        if last["config"] != first["config"]:
            yield _blueprint(f"The blueprint after edits, at run {last['run_id']}", last)


def _metric_lines(rows: pd.DataFrame) -> Iterator[dict[str, str]]:
    for name, values in rows.filter(regex="^(metric_(?!task_success_rate$)|meas_.*_mean$)").items():
        numbers = pd.to_numeric(values.astype(object), errors="coerce").astype(float).dropna()
        if len(numbers) == values.count() > 0:
            scale = Scale.of(rows, str(name))
            figures = numbers.agg(["mean", "std", "min", "max"])
            figures["std"] *= numbers.nunique() > 1  # rounding is not spread
            cells = {str(key).capitalize(): scale.value(value) for key, value in figures.items()}
            yield {"Metric": scale.title, "Runs": f"{len(numbers):,}", **cells}


class _Dumper(yaml.SafeDumper):
    """Shows a prompt of several lines as those lines."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _blueprint(title: str, run: pd.Series) -> Block:
    title += ", with the evaluators that regraded it" if run["regraded"] else ""
    data = json.loads(run["config"])
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if value not in (None, "", [], {})}
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None)
    return folded(title, [code(text, "yaml")])
