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
from ..store.manifest import Manifest
from ..store.reading import Requests, read_runs
from ..store.views.tables import runs_frame
from ..store.views.transcripts import transcript
from .evidence import gather
from .labels import (
    VALUES,
    Row,
    answer_ids,
    choice_orders,
    has_answer,
    named_cells,
    parse_label,
    read_labels,
    read_sheet,
    sample_rank,
    shown_text,
    spreadsheet_text,
    store_labels,
    stored_rows,
)

_TEXTS = ["input", "expected", "output"]


def to_label(root: Path, name: str, tasks: int) -> pd.DataFrame:
    """The distinct answers to a seeded sample of tasks, which is recorded in the labels' file.

    They come task by task, so that labelling which stops early still covers a random sample.
    """
    if not isinstance(tasks, numbers.Integral) or tasks < 1:
        raise AdgtkError(f"`tasks` is a number of tasks, 1 or more, not {brief(tasks)}")
    evidence, orders, requests = gather(root, [name]), choice_orders(root, name), Requests()
    runs = evidence.runs.dropna(subset="task_id")
    if not has_answer(runs).any():
        raise AdgtkError(f"no run of {name!r} has an answer to a task, so there is nothing to label")
    runs = runs.assign(rank=sample_rank(runs["task_id"]))
    runs = runs[(runs["rank"].rank(method="dense") <= tasks) & has_answer(runs)]
    runs = runs.assign(answer_id=answer_ids(runs, orders), place=runs["run_id"].map(digest_text))
    runs = runs.sort_values(["rank", "place"]).drop_duplicates("answer_id")
    labels = [row.get("label") or None for row in stored_rows(runs, read_labels(root, name), orders)]
    runs["input"] = [shown_text(_question(evidence.manifests[row], requests)) for row in runs.index]
    rows = runs[_TEXTS].assign(sampled="yes", label=[word or "" for word in labels]).to_dict("records")
    store_labels(root, name, dict(zip(runs["answer_id"], rows, strict=True)))
    sheet = runs[["run_id", *_TEXTS]].map(spreadsheet_text).reset_index(drop=True)
    return sheet.assign(label=pd.Series(labels, dtype=object))  # so that True or 1 can go beside the words


def _question(run: Manifest, requests: Requests) -> str | None:
    """The task's text, and the lettered choices as the model saw them, which only its request holds."""
    if (run.config_snapshot.get("agent") or {}).get("id") != "multiple-choice":
        return run.task_input
    asked = "\n\n".join(text for role, _, text in transcript(requests.whole(run)).parts() if role == "user")
    choices = re.findall(r"^A\. .*?(?=\n\n|\Z)", asked, re.MULTILINE | re.DOTALL)
    return "\n\n".join([run.task_input or "", *choices[-1:]])


def label(root: Path, name: str, table: pd.DataFrame | str | PathLike[str]) -> int:
    """Store a table's labels, all or none, and return how many rows had a pass or a fail."""
    # Every attempt, since a run may have been made again while its answer was being labelled.
    runs = runs_frame(counted.run for counted in read_runs(root, [name]))
    runs = runs.assign(answer_id=answer_ids(runs, choice_orders(root, name)))
    runs = runs[has_answer(runs)].set_index("run_id")
    found: dict[str, Row] = {}
    n_labelled = 0
    first_place: dict[str, str] = {}
    for place, row in _rows(root, table).items():
        try:
            word = parse_label(row["label"])
            if not word:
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
        raise AdgtkError(f"labels come from a DataFrame or the path of a spreadsheet, not {brief(table)}")
    if any("run_id" not in row or "label" not in row for row in rows.values()):
        raise AdgtkError("the table needs the columns run_id and label, as lab.to_label gives them")
    return rows


def _run_of(row: Row, runs: pd.DataFrame, name: str) -> "pd.Series[Any]":
    run_id = (cell_text(row["run_id"]) or "").strip().removesuffix(".0")
    if run_id not in runs.index:
        raise AdgtkError(f"{name!r} has no run {brief(run_id)} with an answer")
    run = runs.loc[[run_id]].iloc[0]
    for column in ("input", "output"):
        if _differ(run[column], row.get(column), may_go_on=column == "input"):
            raise AdgtkError(f"run {run_id} has another {column} in {name!r}; is this its table?")
    return run


def _differ(ours: Any, theirs: Any, may_go_on: bool) -> bool:
    """Whether two texts differ by more than a spreadsheet may change: encoding, length, numbers, dates."""
    if not (isinstance(ours, str) and isinstance(theirs, str)) or (len(ours) < 30 and re.search(r"\d", ours)):
        return False
    ours, theirs = (re.sub("[^a-z]", "", text.lower())[:1000] for text in (ours, theirs))
    if may_go_on:  # with the choices
        theirs = theirs[: len(ours)]
    return bool(theirs) and ours != theirs and ours not in ("true", "false")  # which Excel translates
