"""One DataFrame for each row level: runs, recorded items, observations and metric series."""

from collections.abc import Collection, Iterable
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import pandas as pd

from ..formatting import encodable
from .dtypes import Typed, flag, inferred, integer, level, moment, number, text
from .manifest import Manifest, StoredScore
from .reading import Requests, listed_runs, read_series

Cells = dict[str, Any]  # one row, by column

_RUNS: dict[str, Typed] = {
    **dict.fromkeys(("experiment_name", "run_id", "execution_id", "task_id", "variant_id"), text),
    "repetition": integer,
    "baseline": flag,
    "timestamp_start": moment,
    "timestamp_end": moment,
    "duration_seconds": number,
    **dict.fromkeys(("status", "outcome", "verdict", "verdict_note", "verification"), text),
    "passed": number,
    "seed": integer,
    **dict.fromkeys(("config_hash", "setup_hash", "output", "task_category", "task_difficulty"), text),
    "task_hash": text,
    "input": text,
    "expected": inferred,
}
# What a row below the run carries of it, so that the statistics and plots work on any table.
_IDS = ("experiment_name", "run_id", "execution_id", "task_id", "variant_id", "repetition", "baseline")
_IDENTITY = {name: _RUNS[name] for name in (*_IDS, "outcome", "setup_hash", "verification")}
_ITEMS = {**_IDENTITY, "passed": number, "output": text, "input": inferred, "expected": inferred}
_OBSERVATIONS = {**_IDENTITY, "timestamp": moment, "kind": text, "tags": inferred}
_SERIES = {**_IDENTITY, "label": text, "step": integer, "value": number}
_FAMILIES: dict[str, Typed] = {
    "passed_": number,
    "factor_": level,
    "observed_": inferred,
    "tag_": text,
    "metric_": inferred,
    "meas_": inferred,
}
_STORED = [name for name in _RUNS if name not in ("passed", "input", "expected")]
_ITEM_KEYS = ("task_id", "passed", "output", "input", "expected")
_PASSED = {"pass": 1.0, "fail": 0.0}


def runs_table(root: Path, experiments: Collection[str] | None = None) -> pd.DataFrame:
    """One row for each run of `experiments`, or of every experiment."""
    return runs_frame(listed_runs(root, experiments))


def runs_frame(manifests: Iterable[Manifest]) -> pd.DataFrame:
    return frame_of_run_rows(map(run_row, manifests))


def frame_of_run_rows(rows: Iterable[Cells]) -> pd.DataFrame:
    """The table of these `run_row`s, sorted by experiment and time."""
    rows = list(rows)
    declaring = sorted((row for row in rows if "declared_metrics" in row), key=run_order)
    declared = {name: metric for row in declaring for name, metric in row.pop("declared_metrics").items()}
    table = _frame(rows, _RUNS)
    if declared:
        table.attrs["declared_metrics"] = declared  # plots label their axes with these units
    return table


def items_table(root: Path, experiments: Collection[str] | None = None) -> pd.DataFrame:
    """One row for each call of `run.record`."""
    return frame_of_item_rows(chain.from_iterable(map(item_rows, listed_runs(root, experiments))))


def frame_of_item_rows(rows: Iterable[Cells]) -> pd.DataFrame:
    return _frame(rows, _ITEMS)


def observations_table(root: Path, experiments: Collection[str] | None = None) -> pd.DataFrame:
    """One row for each observation, with a column for each field that any kind has."""
    runs = map(Requests().whole, listed_runs(root, experiments))
    return _frame(
        (observation | _identity(run) for run in runs for observation in run.observations), _OBSERVATIONS
    )


def series_table(root: Path, experiments: Collection[str] | None = None) -> pd.DataFrame:
    """One row for each value that a MetricTracker holds; `step` counts from 0."""
    # A series can be long, so its run's columns are typed once and then repeated.
    rows = (
        {**_identity(run), "label": label, "value": values}
        for run in listed_runs(root, experiments)
        for label, values in read_series(run).items()
        if values
    )
    table = _frame(rows, {**_SERIES, "value": lambda values: pd.Series(values, dtype=object)})
    table = table.explode("value").astype({"value": "float64"})
    table["step"] = table.groupby(level=0).cumcount().to_numpy()
    return table.reset_index(drop=True)


def run_row(run: Manifest) -> Cells:
    row = _identity(run, _STORED)
    row["passed"] = _PASSED.get(str(run.verdict))
    row["input"], row["expected"] = run.task_input or None, run.task_expected
    if run.declared_metrics:
        row["declared_metrics"] = run.declared_metrics
    _add_verdicts(row, run.scores)
    _add(row, "observed_", run.observed)
    _add(row, "metric_", run.run_metrics)
    _add(row, "metric_", run.result_metrics)
    for label, summary in run.metric_summaries.items():
        for name in ("n", "mean", "std", "min", "max"):
            row[f"meas_{label}_{name}"] = summary.get(name)
    return row


def item_rows(run: Manifest) -> list[Cells]:
    rows = []
    for item in run.items:
        row = _identity(run) | {name: item.get(name) for name in _ITEM_KEYS}
        _add_verdicts(row, item.get("scores", []))
        _add(row, "metric_", item.get("metrics", {}))
        rows.append(row)
    return rows


def _identity(run: Manifest, keys: Iterable[str] = _IDENTITY) -> Cells:
    row = {name: getattr(run, name) for name in keys}
    for name, value in run.factors.items():
        # Missing is kept for the runs that have no such factor.
        row[f"factor_{name}"] = "null" if value is None else value
    _add(row, "tag_", run.tags)
    if run.planned_tasks:  # the statistics then allow for stopping early
        row["planned_tasks"] = run.planned_tasks
    return row


def _add(row: Cells, prefix: str, values: dict[str, Any]) -> None:
    for name, value in values.items():
        row[prefix + name] = value


def _add_verdicts(row: Cells, scores: list[StoredScore]) -> None:
    """Each evaluator's own verdict, if there are several evaluators."""
    if len(scores) > 1:
        for score in scores:
            if score["passed"] is not None:
                row[f"passed_{score['evaluator']}"] = float(score["passed"])


def _frame(rows: Iterable[Cells], fixed: dict[str, Typed]) -> pd.DataFrame:
    ordered = sorted(rows, key=run_order)
    found = dict.fromkeys(chain.from_iterable(ordered))
    types = fixed | {
        name: inferred for name in found if name not in fixed and not name.startswith((*_FAMILIES,))
    }
    for prefix, typed in _FAMILIES.items():
        types |= {name: typed for name in found if name.startswith(prefix)}
    columns = ((name, list(map(dict.get, ordered, repeat(name)))) for name in types)
    return pd.DataFrame({encodable(name): types[name](values) for name, values in columns})


def run_order(row: Cells) -> tuple[str, str, int, str]:
    """By time: executions' ids sort that way, and merged runs have new numbers."""
    run = str(row["run_id"])
    return row["experiment_name"], row["execution_id"] or "", len(run), run
