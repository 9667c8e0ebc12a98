"""One DataFrame for each row level: runs, recorded items, observations and metric series."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import pandas as pd

from ...formatting import encodable
from ..manifest import VERDICT_WORDS, Manifest, StoredScore
from ..metrics import problem_of
from ..reading import Requests, listed_runs, read_series, without_collector
from .dtypes import Typed, flag, inferred, integer, level, moment, number, text

Columns = dict[str, list[Any]]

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
    "problem": text,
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
_STORED = [name for name in _RUNS if name not in ("passed", "input", "expected", "problem")]
_PASSED: dict[str | None, float] = {"pass": 1.0, "fail": 0.0}


@without_collector()
def runs_table(root: Path, experiments: Collection[str] | None = None) -> pd.DataFrame:
    """One row for each run of `experiments`, or of every experiment."""
    return runs_frame(listed_runs(root, experiments))


@without_collector()
def runs_frame(manifests: Iterable[Manifest]) -> pd.DataFrame:
    """The rows are `in_order`."""
    runs = in_order(manifests)
    columns = _identity(runs, _STORED)
    columns["passed"] = [_PASSED.get(run.verdict) for run in runs]
    columns["input"] = [run.task_input or None for run in runs]
    columns["problem"] = list(map(problem_of, runs))
    columns["expected"] = [run.task_expected for run in runs]
    columns |= _spread("passed_", [_verdicts(run.scores) for run in runs])
    columns |= _spread("observed_", [run.observed for run in runs])
    columns |= _spread("metric_", [run.run_metrics | run.result_metrics for run in runs])
    columns |= _spread("meas_", [run.metric_summaries and _summaries(run) for run in runs])
    table = _frame(columns, _RUNS)
    declared = {name: metric for run in runs for name, metric in run.declared_metrics.items()}
    if declared:
        table.attrs["declared_metrics"] = declared  # plots label their axes with these units
    return table


def items_table(root: Path, experiments: Collection[str] | None = None) -> pd.DataFrame:
    """One row for each call of `run.record`."""
    return items_frame(listed_runs(root, experiments))


def items_frame(manifests: Iterable[Manifest]) -> pd.DataFrame:
    runs = in_order(manifests)
    items = [item for run in runs for item in run.items]
    columns = _identity([run for run in runs for _ in run.items])
    for name in ("task_id", "passed", "output", "input", "expected"):
        columns[name] = [item.get(name) for item in items]
    columns |= _spread("passed_", [_verdicts(item.get("scores", [])) for item in items])
    return _frame(columns | _spread("metric_", [item.get("metrics", {}) for item in items]), _ITEMS)


def observations_table(root: Path, experiments: Collection[str] | None = None) -> pd.DataFrame:
    """One row for each observation, with a column for each field that any kind has."""
    runs = in_order(map(Requests().whole, listed_runs(root, experiments)))
    columns = _spread("", [observation for run in runs for observation in run.observations])
    return _frame(columns | _identity([run for run in runs for _ in run.observations]), _OBSERVATIONS)


def series_table(root: Path, experiments: Collection[str] | None = None) -> pd.DataFrame:
    """One row for each value that a MetricTracker holds; `step` counts from 0."""
    # A series can be long, so its run's columns are typed once and then repeated.
    series = [
        (run, label, values)
        for run in in_order(listed_runs(root, experiments))
        for label, values in read_series(run).items()
        if values
    ]
    columns = _identity([run for run, _, _ in series])
    columns["label"] = [label for _, label, _ in series]
    columns["value"] = [values for _, _, values in series]
    table = _frame(columns, {**_SERIES, "value": lambda values: pd.Series(values, dtype=object)})
    table = table.explode("value").astype({"value": "float64"})
    table["step"] = table.groupby(level=0).cumcount().to_numpy()
    return table.reset_index(drop=True)


def changed_verdicts(regraded: Iterable[tuple[Manifest, Manifest]]) -> pd.DataFrame:
    """One row for each run or item whose verdict differs between its manifests before and after."""
    rows = []
    for before, run in sorted(regraded, key=lambda pair: int(pair[1].run_id)):
        verdicts = [(run.task_id, before.verdict, run.verdict, run.output)]
        for old, new in zip(before.items, run.items, strict=True):
            was, now = VERDICT_WORDS[old["passed"]], VERDICT_WORDS[new["passed"]]
            verdicts.append((new["task_id"], was, now, new["output"]))
        rows += [
            [run.experiment_name, run.run_id, task, run.variant_id, run.repetition, was, now, output]
            for task, was, now, output in verdicts
            if was != now
        ]
    ids = ["experiment_name", "run_id", "task_id", "variant_id", "repetition"]
    return pd.DataFrame(rows, columns=[*ids, "verdict_before", "verdict", "output"])


def in_order(runs: Iterable[Manifest]) -> list[Manifest]:
    """By experiment and time: executions' ids sort that way, and merged runs have new numbers."""
    return sorted(
        runs, key=lambda run: (run.experiment_name, run.execution_id or "", len(run.run_id), run.run_id)
    )


def _identity(runs: list[Manifest], keys: Collection[str] = _IDENTITY) -> Columns:
    rows = list(map(attrgetter(*keys), runs))
    columns = dict(zip(keys, map(list, zip(*rows, strict=True)), strict=False))
    if any(run.planned_tasks for run in runs):  # the statistics then allow for stopping early
        columns["planned_tasks"] = [run.planned_tasks for run in runs]
    if any(run.task_cluster for run in runs):
        columns["task_cluster"] = [run.task_cluster for run in runs]
    factors = _spread("factor_", [_with_null(run.factors) for run in runs])
    return columns | factors | _spread("tag_", [run.tags for run in runs])


def _with_null(factors: dict[str, Any]) -> dict[str, Any]:
    """A missing value is kept for the runs that have no such factor."""
    if None not in factors.values():
        return factors
    return {name: "null" if value is None else value for name, value in factors.items()}


def _spread(prefix: str, rows: Sequence[Mapping[str, Any]]) -> Columns:
    """A column for each key that any of the rows has."""
    return {
        prefix + name: [row.get(name) for row in rows] for name in dict.fromkeys(chain.from_iterable(rows))
    }


def _verdicts(scores: list[StoredScore]) -> dict[str, float]:
    """Each evaluator's own verdict, if there are several evaluators."""
    if len(scores) < 2:
        return {}
    return {score["evaluator"]: float(score["passed"]) for score in scores if score["passed"] is not None}


def _summaries(run: Manifest) -> dict[str, Any]:
    return {
        f"{label}_{name}": summary.get(name)
        for label, summary in run.metric_summaries.items()
        for name in ("n", "mean", "std", "min", "max")
    }


def _frame(columns: Columns, fixed: dict[str, Typed]) -> pd.DataFrame:
    types = fixed | {
        name: inferred for name in columns if name not in fixed and not name.startswith((*_FAMILIES,))
    }
    for prefix, typed in _FAMILIES.items():
        types |= {name: typed for name in columns if name.startswith(prefix)}
    gaps = [None] * len(columns.get("run_id", ()))
    return pd.DataFrame({encodable(name): typed(columns.get(name, gaps)) for name, typed in types.items()})
