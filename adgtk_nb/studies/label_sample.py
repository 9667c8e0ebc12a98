"""Drawing the blind sample of answers, and taking labels back from a table."""

import numbers
import re
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ..blueprint.planning.pins import task_hash
from ..blueprint.schema.dataset_request import DatasetRequest
from ..blueprint.schema.digests import digest_text
from ..blueprint.schema.values import as_text
from ..datasets.cells import cell_text
from ..datasets.loading import all_tasks
from ..errors import AdgtkError
from ..formatting import brief, shorten
from ..scenario.placeholders import fill, names_in
from ..store.manifest import Manifest
from ..store.plans import latest_blueprint
from ..store.reading import Requests, read_runs
from ..store.views.tables import runs_frame
from ..store.views.transcripts import transcript
from . import labels
from .evidence import gather

_TEXTS = ["input", "expected", "output"]
_STORED_INPUT = 30_000  # characters; the labels' file must open in Excel, whose cells hold 32,767


def to_label(root: Path, name: str, tasks: int) -> pd.DataFrame:
    """The distinct answers to a seeded sample of tasks, which is recorded in the labels' file.

    They come task by task, so that labelling which stops early still covers a random sample.
    """
    if not isinstance(tasks, numbers.Integral) or tasks < 1:
        raise AdgtkError(f"`tasks` is a number of tasks, 1 or more, not {brief(tasks)}")
    evidence = gather(root, [name])
    runs = labels.with_stored_rows(root, name, evidence.runs.dropna(subset="task_id"))
    runs = runs[(runs["rank"].rank(method="dense") <= tasks) & labels.has_answer(runs)]
    if runs.empty:
        raise AdgtkError(f"no run of {name!r} has an answer to a task, so there is nothing to label")
    questions = _whole_questions(root, [evidence.manifests[row] for row in runs.index])
    runs = runs.assign(input=pd.Series(questions, runs.index, object), place=runs["run_id"].map(digest_text))
    runs = runs.sort_values(["rank", "place"]).drop_duplicates("answer_id").set_index("answer_id")
    rows = runs[[*_TEXTS, "label"]].assign(sampled="yes").to_dict("index")
    for row in rows.values():
        row["input"] = shorten(row["input"], _STORED_INPUT, middle=True)
    labels.store_labels(root, name, rows)
    sheet = runs[["run_id", *_TEXTS]].map(labels.spreadsheet_text).reset_index(drop=True)
    # Of any type, so that True or 1 can go beside the words.
    return sheet.assign(label=pd.Series([word or None for word in runs["label"]], dtype=object))


def _whole_questions(root: Path, runs: list[Manifest]) -> list[str]:
    """Each run's question, with what else its agent was told of the task, such as a passage and choices.

    Parts that only other variants used are included, so that the parts do not give the variant away.
    Choices are as the run itself showed them, since its answer may be a letter.
    """
    told = list(map(_filled_in, map(Requests().whole, runs)))
    # An agent of the user's own has no template, and may have used any column.
    of_task = _dataset_columns(root, runs) if None in told else {}
    for run, parts in zip(runs, told, strict=True):
        of_task.setdefault((run.task_id, run.task_hash), {}).update(parts or {})
    questions = []
    for run, parts in zip(runs, told, strict=True):
        parts = of_task[run.task_id, run.task_hash] | (parts or {})
        choices_last = sorted(parts, key=lambda name: name == "choices")
        named = [f"{name}:\n{as_text(parts[name])}" for name in choices_last]
        questions.append("\n\n".join([run.task_input or "", *named]))
    return questions


def _filled_in(run: Manifest) -> dict[str, str] | None:
    """What the run sent in place of its prompts' placeholders. None if it followed no template."""
    config = (run.config_snapshot.get("agent") or {}).get("config") or {}
    messages = [(role, text) for role, _, text in transcript(run).parts()]
    # The agent's system prompt comes before the task's own, and worked examples before the task.
    first, last = dict(reversed(messages)), dict(messages)
    in_system = _gaps(str(config.get("system")), first.get("system", ""), run.task_input)
    in_prompt = _gaps(str(config.get("prompt")), last.get("user", ""), run.task_input)
    if in_prompt is None:
        return None
    parts = (in_system or {}) | in_prompt
    return {name: part for name, part in parts.items() if part and name not in ("input", *config)}


def _gaps(template: str, text: str, question: str | None) -> dict[str, str] | None:
    """What `text` has in place of each placeholder. None if it does not fit the template."""
    values = {name: f"\0{name}\0" for name in names_in(template)}
    if question and question in text:
        values["input"] = question
    pieces = fill(template, values).split("\0")
    match = re.fullmatch("(.*?)".join(map(re.escape, pieces[::2])), text, re.DOTALL)
    return dict(zip(pieces[1::2], match.groups(), strict=True)) if match else None


def _dataset_columns(root: Path, runs: list[Manifest]) -> dict[Any, dict[str, Any]]:
    """The further columns of these runs' tasks, by id and hash, from the latest plan's dataset."""
    blueprint = latest_blueprint(root, runs[-1].experiment_name) or runs[-1].blueprint
    ids = {run.task_id for run in runs}
    with suppress(AdgtkError):  # the dataset was a DataFrame, or is gone
        tasks = all_tasks(root, DatasetRequest.parse(blueprint.get("dataset")))
        return {(task.id, task_hash(task)): dict(task.fields) for task in tasks if task.id in ids}
    return {}


def label(root: Path, name: str, table: pd.DataFrame | str | PathLike[str]) -> int:
    """Store a table's labels, all or none, and return how many rows had a pass or a fail."""
    # Every attempt, since a run may have been made again while its answer was being labelled.
    runs = runs_frame(counted.run for counted in read_runs(root, [name]))
    runs = labels.with_stored_rows(root, name, runs[labels.has_answer(runs)])
    by_id = {run["run_id"]: run for run in runs[["run_id", "answer_id", *_TEXTS]].to_dict("records")}
    found: dict[str, labels.Row] = {}
    n_labelled = 0
    for place, row in _rows(root, table).items():
        try:
            word = labels.parse_label(row["label"])
            if not word:
                continue
            run = by_id.get((cell_text(row["run_id"]) or "").strip().removesuffix(".0"))
            if not run or any(_differ(run, row, key) for key in ("input", "output")):
                raise AdgtkError(f"{name!r} has no run '{row['run_id']}' with this answer; use its own table")
            entry = found.setdefault(run["answer_id"], {key: run[key] for key in _TEXTS} | {"label": word})
            if entry["label"] != word:
                raise AdgtkError(f"an earlier row has the same answer as a {entry['label']}; choose one")
        except AdgtkError as error:
            raise AdgtkError(f"{place}: {error}. No label was stored") from None
        n_labelled += word in labels.VALUES
    if found:
        labels.store_labels(root, name, found)
    return n_labelled


def _rows(root: Path, table: pd.DataFrame | str | PathLike[str]) -> dict[str, labels.Row]:
    if isinstance(table, pd.DataFrame):
        records = table.reset_index(drop="run_id" in table).to_dict("records")
        rows = {f"row {line}": labels.named_cells(row) for line, row in enumerate(records, 1)}
    elif isinstance(table, str | PathLike):
        path = Path(table).expanduser()
        rows = labels.read_sheet(path if path.exists() else root / path, "run_id")
    else:
        raise AdgtkError(f"labels come from a DataFrame or the path of a spreadsheet, not {brief(table)}")
    if any("run_id" not in row or "label" not in row for row in rows.values()):
        raise AdgtkError("the table needs the columns run_id and label, as lab.to_label gives them")
    return rows


def _differ(run: dict[Any, Any], row: labels.Row, column: str) -> bool:
    """Whether a row's cell is not the run's, but for what a spreadsheet changes: symbols and dates."""
    ours, theirs = run[column], row.get(column)
    if not (isinstance(ours, str) and isinstance(theirs, str)) or (len(ours) < 30 and re.search(r"\d", ours)):
        return False
    ours, theirs = (re.sub("[^a-z]", "", text.lower())[:1000] for text in (ours, theirs))
    if column == "input":  # which goes on with the passage and the choices
        theirs = theirs[: len(ours)]
    return bool(theirs) and theirs != ours and ours not in ("true", "false")  # which Excel translates
