"""Drawing the blind sample of answers, and taking labels back from a table."""

import numbers
import re
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ..blueprint.schema.digests import digest_text
from ..datasets.cells import cell_text
from ..errors import AdgtkError
from ..formatting import brief
from ..store.reading import read_runs
from ..store.tables import runs_frame
from .evidence import gather
from .labels import (
    VALUES,
    Row,
    answer_ids,
    has_answer,
    named_cells,
    parse_label,
    read_labels,
    read_sheet,
    sample_rank,
    spreadsheet_text,
    store_labels,
)

_TEXTS = ["input", "expected", "output"]


def draw_sample(root: Path, name: str, tasks: int) -> pd.DataFrame:
    """The current answers to a seeded sample of tasks, which is recorded in the labels' file.

    They come task by task, so that labelling which stops early still covers a random sample.
    """
    if isinstance(tasks, bool) or not isinstance(tasks, numbers.Integral) or tasks < 1:
        raise AdgtkError(f"`tasks` is a number of tasks, 1 or more, not {brief(tasks)}")
    runs = gather(root, [name]).runs.dropna(subset="task_id")
    if not has_answer(runs).any():
        raise AdgtkError(f"no run of {name!r} has an answer to a task, so there is nothing to label")
    runs = runs.assign(rank=sample_rank(runs["task_id"]))
    runs = runs[(runs["rank"].rank(method="dense") <= tasks) & has_answer(runs)]
    runs = runs.assign(answer_id=answer_ids(runs), place=runs["run_id"].map(digest_text))
    runs = runs.sort_values(["rank", "place"])
    rows = runs[_TEXTS].assign(sampled="yes").to_dict("records")
    store_labels(root, name, dict(zip(runs["answer_id"], rows, strict=True)))
    return runs[["run_id", *_TEXTS, "answer_id"]].reset_index(drop=True)


def to_label(root: Path, name: str, tasks: int) -> pd.DataFrame:
    """The sample as a table that is safe to save as a spreadsheet, with the labels given so far."""
    sample = draw_sample(root, name, tasks)
    stored = read_labels(root, name)
    labels = [stored[answer_id]["label"] or None for answer_id in sample["answer_id"]]
    # As objects, so that the user can put True or 1 beside the words.
    return sample[["run_id", *_TEXTS]].map(spreadsheet_text).assign(label=pd.Series(labels, dtype=object))


def label(root: Path, name: str, table: pd.DataFrame | str | PathLike[str]) -> int:
    """Store a table's labels, all or none, and return how many rows had a pass or a fail."""
    # Every attempt, since a run may have been made again while its answer was being labelled.
    runs = runs_frame(counted.run for counted in read_runs(root, [name]))
    runs = runs.assign(answer_id=answer_ids(runs))[has_answer(runs)].set_index("run_id")
    found: dict[str, Row] = {}
    n_labelled = 0
    first_place: dict[str, str] = {}
    for place, row in _rows(root, table).items():
        try:
            if not (word := parse_label(row["label"])):
                continue
            run = _run_of(row, runs, name)
        except AdgtkError as error:
            raise AdgtkError(f"{place}: {error}; no label was stored") from None
        key = run["answer_id"]
        earlier = found.get(key, {}).get("label")
        if {earlier, word} == set(VALUES):
            raise AdgtkError(
                f"{place}: the same answer to this task is labelled {earlier} at {first_place[key]}; "
                "give both one label. No label was stored"
            )
        if earlier not in VALUES:
            found[key], first_place[key] = {**named_cells(run[_TEXTS].to_dict()), "label": word}, place
        n_labelled += word in VALUES
    if found:
        store_labels(root, name, found)
    return n_labelled


def _rows(root: Path, table: pd.DataFrame | str | PathLike[str]) -> dict[str, Row]:
    if isinstance(table, pd.DataFrame):
        table = table.reset_index(drop="run_id" not in table.index.names or "run_id" in table)
        rows = {f"row {line}": named_cells(row) for line, row in enumerate(table.to_dict("records"), 1)}
    elif isinstance(table, str | PathLike):
        path = Path(table).expanduser()
        rows = read_sheet(path if path.exists() else root / path, "run_id")
    else:
        raise AdgtkError(
            f"labels come from a DataFrame or the path of a CSV or xlsx file, not {brief(table)}"
        )
    if any("run_id" not in row or "label" not in row for row in rows.values()):
        raise AdgtkError("the table needs the columns run_id and label, as lab.to_label gives them")
    return rows


def _run_of(row: Row, runs: pd.DataFrame, name: str) -> "pd.Series[Any]":
    run_id = (cell_text(row["run_id"]) or "").strip().removesuffix(".0")
    if run_id not in runs.index:
        raise AdgtkError(f"{name!r} has no run {brief(run_id)} with an answer")
    run = runs.loc[[run_id]].iloc[0]
    for column in ("input", "output"):
        if _differ(run[column], row.get(column)):
            raise AdgtkError(
                f"run {run_id} of {name!r} has another {column}; is this that experiment's table?"
            )
    return run


def _differ(ours: Any, theirs: Any) -> bool:
    """Whether two texts differ by more than a spreadsheet may change: encoding, length, numbers, dates."""
    if not (isinstance(ours, str) and isinstance(theirs, str)) or (len(ours) < 30 and re.search(r"\d", ours)):
        return False
    ours, theirs = (re.sub("[^a-z]", "", text.lower())[:1000] for text in (ours, theirs))
    return bool(theirs) and ours != theirs and ours not in ("true", "false")  # which Excel translates
