"""From cells to tasks, each with an id."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ..blueprint.schema.codes import FileError
from ..blueprint.schema.task import Task
from ..errors import AdgtkError
from ..formatting import brief
from .cells import MAX_TASKS, RawTask, cell_text, check_size, field_value, is_blank
from .column_mapping import RESHAPE, Layout, Mapped, dotted, match_columns, no_column_message, value_at


def build_tasks(
    raw_tasks: Iterable[RawTask], mapped: Mapped, path: Path, pattern: str | None = None
) -> list[Task]:
    """`pattern` is `dataset.expected_pattern`."""
    filled = (raw for raw in raw_tasks if not all(map(is_blank, raw.cells.values())))
    kept = list(islice(filled, MAX_TASKS + 1))
    check_size(path, tasks=len(kept))
    if not kept:
        hint = "; each task is a folder that holds description.md or task.yaml" if path.is_dir() else ""
        raise FileError(f"there are no tasks in it{hint}", path)

    # Rows of one file nearly always have the same keys, so each set of keys is worked out once.
    layouts: dict[tuple[Any, ...], Layout] = {}
    for index, raw in enumerate(kept):
        if (keys := tuple(raw.cells)) not in layouts:
            try:
                layouts[keys] = match_columns(keys, mapped)
            except AdgtkError as error:
                raise _task_error(str(error), kept, index) from None
    _check_columns(layouts.values(), mapped, kept[0], path)

    tasks = []
    for index, raw in enumerate(kept):
        try:
            tasks.append(_task(raw, layouts[tuple(raw.cells)], pattern))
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


def _check_columns(layouts: Iterable[Layout], mapped: Mapped, first: RawTask, path: Path) -> None:
    """Some row must have the input, and each column that `dataset.columns` names."""
    found = {(it.ours, it.theirs) for layout in layouts for it in layout.sources}
    for ours, names in ({"input": ["input"]} | mapped).items():
        if missing := [theirs for theirs in names if (ours, theirs) not in found]:
            message = no_column_message(ours, missing[0], dotted(first.cells))
            if any(isinstance(cell, dict | list) for cell in first.cells.values()):
                message += f"; {RESHAPE}"
            raise FileError(message, path)


def _task(raw: RawTask, layout: Layout, pattern: str | None) -> Task:
    values: dict[str, Any] = {}
    fields = {}
    try:
        for ours, _, key, path in layout.sources:
            cell = value_at(raw.cells[key], path) if path else raw.cells[key]
            if ours == "choices":
                values.setdefault(ours, []).extend(map(_label, cell if isinstance(cell, list) else [cell]))
            elif type(cell) is str and cell.isascii() and cell and cell == cell.strip():  # nearly every cell
                values[ours] = cell
            else:
                values[ours] = _READERS[ours](cell)
        for key, name in layout.fields.items():
            fields[name] = field_value(raw.cells[key])
    except AdgtkError as error:
        raise AdgtkError(f"column {brief(key)}: {error}") from None
    if values.get("input") is None:
        raise AdgtkError("this task has no input; fill it in, or remove the task")
    if "choices" in values:
        fields["choices"] = _checked_choices(values.pop("choices"))
    if pattern and values.get("expected"):
        values["expected"] = _matches(pattern, values["expected"])
    return Task(**values, fields=fields, folder=raw.folder)


def _label(cell: Any) -> str | None:
    """Spaces around a prompt or an answer may be meant; around a label they never are."""
    text = cell_text(cell)
    return text and text.strip()


def _input(cell: Any) -> Any:
    if not isinstance(cell, (list, dict)):
        return cell_text(cell)
    if isinstance(cell, list) and all(map(_is_message, cell)):
        return field_value(cell) or None
    raise AdgtkError(
        f"an input is text, or chat messages with `role` and `content`, not {brief(field_value(cell))}; "
        f"name a part of it with a dotted path, as in {{input: question.stem}}; {RESHAPE}"
    )


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and ("content" in value or "tool_calls" in value)


def _expected(cell: Any) -> Any:
    if isinstance(cell, list):
        return [text for text in map(cell_text, cell) if text is not None] or None
    if isinstance(cell, dict):
        return field_value(cell) or None
    return cell_text(cell)


_READERS = {"id": _label, "input": _input, "expected": _expected, "category": _label, "difficulty": _label}


def _checked_choices(choices: list[str | None]) -> list[str | None]:
    while choices and choices[-1] is None:  # this question has fewer choices than others
        choices.pop()
    if None in choices:
        raise AdgtkError(f"choice {choices.index(None) + 1} is empty, but a later one is not; fill it in")
    if len(choices) < 2:
        raise AdgtkError(
            f"a task needs two choices or more, not {brief(choices)}; dataset.columns.choices names "
            "a column of lists, or one column for each choice, as in {choices: [A, B, C, D]}"
        )
    return choices


def _matches(pattern: str, expected: Any) -> str | list[str]:
    if isinstance(expected, dict):
        raise AdgtkError("dataset.expected_pattern needs text, not a mapping; name a part with a dotted path")
    texts = expected if isinstance(expected, list) else [expected]
    found = [match.strip() for text in texts for match in re.findall(pattern, text) if match.strip()]
    if not found:
        raise AdgtkError(f"dataset.expected_pattern finds nothing in {brief(expected)}; fix one of the two")
    return found if len(found) > 1 else found[0]


def _check_ids(tasks: list[Task], raw_tasks: list[RawTask]) -> None:
    first: dict[str, int] = {}
    for index, task in enumerate(tasks):
        if task.id is None:
            message = "this task has no id, though others do; give every task one, or none"
            raise _task_error(message, raw_tasks, index)
        earlier = first.setdefault(task.id, index)
        if earlier != index:
            _, file, line, folder = raw_tasks[earlier]
            if folder:
                where = f"in {folder.name}/{file.name}"
            elif line != raw_tasks[index].line:
                where = f"on line {line}"
            else:
                where = f"that of task {earlier + 1}"
            message = f"duplicate id {brief(task.id)}: it is also {where}; change one"
            raise _task_error(message, raw_tasks, index)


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
