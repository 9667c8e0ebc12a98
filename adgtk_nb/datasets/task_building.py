"""From cells to tasks: which column means what, and each task's id."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import AdgtkError
from ..formatting import brief, one_of, suggest
from ..schema.codes import FileError
from ..schema.task import Task
from .cells import MAX_TASKS, RawTask, cell_text, check_size, column_key, column_name, field_value, is_blank
from .grids import no_column_message

COLUMNS = ("id", "input", "expected", "category", "difficulty")


def column_mapping(columns: Mapping[str, str]) -> dict[str, str]:
    """`dataset.columns` from our names to theirs, whichever way round it was written."""
    pairs = list(columns.items())
    if not all(column_key(key) in COLUMNS for key in columns) and all(
        column_key(value) in COLUMNS for value in columns.values()
    ):
        pairs = [(value, key) for key, value in pairs]
    mapped: dict[str, str] = {}
    for ours, theirs in pairs:
        if column_key(ours) not in COLUMNS:
            raise AdgtkError(f"dataset.columns cannot map {brief(ours)}; {suggest(ours, COLUMNS)}")
        if not column_name(theirs):
            raise AdgtkError("dataset.columns needs a column's name for each key, as in {input: Question}")
        if column_key(ours) in mapped:
            raise AdgtkError("dataset.columns gives two columns the same meaning; keep one")
        mapped[column_key(ours)] = column_name(theirs)
    return mapped


def build_tasks(raw_tasks: Iterable[RawTask], mapped: dict[str, str], path: Path) -> list[Task]:
    """The tasks, each with an id. `mapped` is the result of `column_mapping`."""
    filled = (raw for raw in raw_tasks if not all(map(is_blank, raw.cells.values())))
    kept = list(islice(filled, MAX_TASKS + 1))
    check_size(path, tasks=len(kept))
    if not kept:
        hint = "; each task is a folder that holds description.md or task.yaml" if path.is_dir() else ""
        raise FileError(f"there are no tasks in it{hint}", path)

    # Rows of one file nearly always have the same keys, so each set of keys is worked out once.
    layouts: dict[tuple[Any, ...], tuple[dict[str, Any], dict[Any, str]]] = {}
    for index, raw in enumerate(kept):
        if (keys := tuple(raw.cells)) not in layouts:
            try:
                layouts[keys] = _match_columns(keys, mapped)
            except AdgtkError as error:
                raise _task_error(str(error), kept, index) from None
    for ours, theirs in ({"input": "input"} | mapped).items():
        if not any(ours in known for known, _ in layouts.values()):
            raise FileError(no_column_message(ours, theirs, map(column_name, kept[0].cells)), path)

    tasks = []
    for index, raw in enumerate(kept):
        try:
            tasks.append(_task(raw, *layouts[tuple(raw.cells)]))
        except AdgtkError as error:
            raise _task_error(str(error), kept, index) from None
    if all(task.id is None for task in tasks):
        return _with_content_ids(tasks)
    _check_ids(tasks, kept)
    return tasks


def _task_error(message: str, raw_tasks: list[RawTask], index: int) -> FileError:
    raw = raw_tasks[index]
    if len(raw_tasks) > 1 and raw_tasks[0].line == raw_tasks[-1].line and not raw.folder:
        message = f"task {index + 1}: {message}"  # all are on one line
    return FileError(message, raw.file, raw.line)


def _match_columns(keys: tuple[Any, ...], mapped: dict[str, str]) -> tuple[dict[str, Any], dict[Any, str]]:
    """The key of each column that we know, and the field name of each other key."""
    known: dict[str, Any] = {}
    taken = {column_key(theirs) for theirs in mapped.values()}
    for ours in COLUMNS:
        if ours in mapped or ours not in taken:
            matches = [key for key in keys if column_key(key) == column_key(mapped.get(ours, ours))]
            if len(matches) > 1:
                matches = [key for key in matches if column_name(key) == mapped.get(ours)] or matches
            if len(matches) > 1:
                raise AdgtkError(f"the {ours} could be {one_of(matches)}; say which with dataset.columns")
            if matches:
                known[ours] = matches[0]
    others = {key: column_name(key) for key in keys if key not in known.values()}
    if len(set(others.values())) < len(others):
        raise AdgtkError("two columns have the same name except for spaces; rename one")
    return known, others


def _task(raw: RawTask, known: dict[str, Any], others: dict[Any, str]) -> Task:
    values: dict[str, Any] = {}
    fields = {}
    try:
        for ours, key in known.items():
            cell = raw.cells[key]
            if ours == "expected" and isinstance(cell, list):
                values[ours] = [text for text in map(cell_text, cell) if text is not None] or None
            else:
                text = cell_text(cell)
                # Spaces around a prompt or an answer may be meant; around a label they never are.
                values[ours] = text if text is None or ours in ("input", "expected") else text.strip()
        for key, name in others.items():
            fields[name] = field_value(raw.cells[key])
    except AdgtkError as error:
        raise AdgtkError(f"column {brief(key)}: {error}") from None
    if values.get("input") is None:
        raise AdgtkError("this task has no input; fill it in, or remove the task")
    return Task(**values, fields=fields, folder=raw.folder)


def _check_ids(tasks: list[Task], raw_tasks: list[RawTask]) -> None:
    first: dict[str, int] = {}
    for index, task in enumerate(tasks):
        if task.id is None:
            raise _task_error(
                "this task has no id, though others do; give every task one, or none", raw_tasks, index
            )
        earlier = first.setdefault(task.id, index)
        if earlier != index:
            _, file, line, folder = raw_tasks[earlier]
            if folder:
                where = f"in {folder.name}/{file.name}"
            elif line != raw_tasks[index].line:
                where = f"on line {line}"
            else:
                where = f"that of task {earlier + 1}"
            raise _task_error(
                f"duplicate id {brief(task.id)}: it is also {where}; change one", raw_tasks, index
            )


def _with_content_ids(tasks: list[Task]) -> list[Task]:
    """Ids from the content, since resuming and pairing need them to outlast inserting and reordering rows."""
    ids = ["t-" + _digest(task.input, 12) for task in tasks]
    for group in _duplicate_groups(ids):
        # `expected` is left out: correcting it must not make another task.
        rest = [_digest([tasks[i].category, tasks[i].difficulty, tasks[i].fields], 6) for i in group]
        if len(set(rest)) > 1:
            for index, digest in zip(group, rest, strict=True):
                ids[index] += "-" + digest
    for group in _duplicate_groups(ids):
        for number, index in enumerate(sorted(group, key=lambda i: str(tasks[i].expected))[1:], 2):
            ids[index] += f"-{number}"
    return [replace(task, id=id_) for task, id_ in zip(tasks, ids, strict=True)]


def _duplicate_groups(ids: list[str]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, id_ in enumerate(ids):
        groups[id_].append(index)
    return [group for group in groups.values() if len(group) > 1]


def _digest(value: Any, length: int) -> str:
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:length]
