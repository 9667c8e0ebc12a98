"""One DataFrame for each row level: runs, recorded items, observations and metric series."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from ..formatting import encodable
from ..store.reading import Manifest, read_manifests, read_series
from .columns import Typed, flag, inferred, integer, level, moment, number, text

Row = dict[str, Any]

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
}
# What a row below the run carries of it, so that the statistics and plots work on any table.
_IDENTITY = {name: _RUNS[name] for name in [*list(_RUNS)[:7], "outcome", "setup_hash", "verification"]}
_ITEMS = {**_IDENTITY, "passed": number, "output": text, "input": inferred, "expected": inferred}
_OBSERVATIONS = {**_IDENTITY, "timestamp": moment, "kind": text, "tags": inferred}
_SERIES = {**_IDENTITY, "label": text, "step": integer, "value": number}
_FAMILIES: dict[str, Typed] = {
    "factor_": level,
    "observed_": inferred,
    "tag_": text,
    "metric_": inferred,
    "meas_": inferred,
}
_PASSED = {"pass": 1.0, "fail": 0.0}


def runs_table(root: Path, experiments: Collection[str] | None = None) -> pd.DataFrame:
    """One row for each run of `experiments`, or of every experiment."""
    return runs_frame(manifest for _, manifest in read_manifests(root, experiments))


def runs_frame(manifests: Iterable[Manifest]) -> pd.DataFrame:
    """One row for each manifest, sorted by experiment and run number. No manifest is kept."""
    rows = []
    declared: dict[str, Any] = {}
    for manifest in manifests:
        rows.append(_run_row(manifest))
        declared.update(manifest.get("declared_metrics") or {})
    table = _frame(rows, _RUNS)
    if declared:
        table.attrs["declared_metrics"] = declared  # plots label their axes with these units
    return table


def items_table(root: Path, experiments: Collection[str] | None = None) -> pd.DataFrame:
    """One row for each call of `run.record`."""
    return items_frame(manifest for _, manifest in read_manifests(root, experiments))


def items_frame(manifests: Iterable[Manifest]) -> pd.DataFrame:
    return _frame(chain.from_iterable(map(_item_rows, manifests)), _ITEMS)


def observations_table(root: Path, experiments: Collection[str] | None = None) -> pd.DataFrame:
    """One row for each observation, with a column for each field that any kind has."""
    rows = (_observation_rows(manifest) for _, manifest in read_manifests(root, experiments))
    return _frame(chain.from_iterable(rows), _OBSERVATIONS)


def series_table(root: Path, experiments: Collection[str] | None = None) -> pd.DataFrame:
    """One row for each value that a MetricTracker holds; `step` counts from 0."""
    # A series can be long, so its run's columns are typed once and then repeated.
    rows = (
        {**_identity(manifest), "label": label, "value": values}
        for folder, manifest in read_manifests(root, experiments)
        for label, values in read_series(folder).items()
        if values
    )
    table = _frame(rows, {**_SERIES, "value": lambda values: pd.Series(values, dtype=object)})
    table = table.explode("value").astype({"value": "float64"})
    table["step"] = table.groupby(level=0).cumcount().to_numpy()
    return table.reset_index(drop=True)


def _run_row(manifest: Manifest) -> Row:
    row = {name: manifest.get(name) for name in _RUNS}
    row["passed"] = _PASSED.get(str(row["verdict"]))
    if row["outcome"] is None and row["status"] == "complete":  # ADGTK records no outcome
        row["outcome"] = "completed"
    _add_groups(row, manifest)
    _add(row, "observed_", manifest.get("observed"))
    _add(row, "metric_", manifest.get("run_metrics"))
    _add(row, "metric_", manifest.get("result_metrics"))
    for label, summary in (manifest.get("metric_summaries") or {}).items():
        for name in ("n", "mean", "std", "min", "max"):
            row[f"meas_{label}_{name}"] = summary.get(name)
    return row


def _item_rows(manifest: Manifest) -> Iterator[Row]:
    identity = _identity(manifest)
    for item in manifest.get("items") or []:
        row = identity | {
            name: item.get(name) for name in ("task_id", "passed", "output", "input", "expected")
        }
        _add(row, "metric_", item.get("metrics"))
        yield row


def _observation_rows(manifest: Manifest) -> Iterator[Row]:
    identity = _identity(manifest)
    return (observation | identity for observation in manifest.get("observations") or [])


def _identity(manifest: Manifest) -> Row:
    row = {name: manifest.get(name) for name in _IDENTITY}
    _add_groups(row, manifest)
    return row


def _add_groups(row: Row, manifest: Manifest) -> None:
    for name, value in (manifest.get("factors") or {}).items():
        # Missing is kept for the runs that have no such factor.
        row[f"factor_{name}"] = "null" if value is None else value
    _add(row, "tag_", manifest.get("tags"))


def _add(row: Row, prefix: str, values: dict[str, Any] | None) -> None:
    if values:
        for name, value in values.items():
            row[prefix + name] = value


def _frame(rows: Iterable[Row], fixed: dict[str, Typed]) -> pd.DataFrame:
    ordered = sorted(rows, key=run_order)
    found = dict.fromkeys(chain.from_iterable(ordered))
    _relabel(ordered, [name for name in found if name.startswith("factor_")])
    types = fixed | {
        name: inferred for name in found if name not in fixed and not name.startswith((*_FAMILIES,))
    }
    for prefix, typed in _FAMILIES.items():
        types |= {name: typed for name in found if name.startswith(prefix)}
    return pd.DataFrame(
        {encodable(name): typed([row.get(name) for row in ordered]) for name, typed in types.items()}
    )


def _relabel(rows: list[Row], factors: list[str]) -> None:
    """A variant has the labels of its latest run, and the baseline is the one that was flagged last."""
    latest = {(row["experiment_name"], row["variant_id"]): row for row in rows if row["variant_id"]}
    labels = {key: {name: row.get(name) for name in factors} for key, row in latest.items()}
    flagged = {row["experiment_name"]: row["variant_id"] for row in rows if row["baseline"]}
    relabelled = {
        key: own | {"baseline": own == labels.get((key[0], flagged.get(key[0])))}
        for key, own in labels.items()
    }
    for row in rows:
        row.update(relabelled.get((row["experiment_name"], row["variant_id"]), ()))


def run_order(row: Row) -> tuple[str, int, str]:
    run = str(row["run_id"])
    return row["experiment_name"], len(run), run
