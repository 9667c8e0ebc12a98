"""From cells to tasks, each with an id."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..blueprint.schema.codes import FileError
from ..blueprint.schema.task import Task
from ..errors import AdgtkError
from ..formatting import brief
from .cells import RawTask, cell_text, field_value, list_items, short_digest, within_limits
from .clusters import cluster_name
from .column_mapping import RESHAPE, Mapped, Source, dotted, match_columns, no_column_message, value_at


def build_tasks(
    raw_tasks: Iterable[RawTask], mapped: Mapped, pattern: str | None = None, *, text_cells: bool = False
) -> list[Task]:
    """`pattern` is `dataset.expected_pattern`. With `text_cells`, the format can hold a list only as text."""
    rows = list(within_limits(raw_tasks))
    if not rows:
        raise AdgtkError("there are no tasks in it: no rows, and no folders that hold a description.md")
    # Rows of one file nearly always have the same keys, so each set of keys is worked out once.
    layouts = {keys: match_columns(keys, mapped) for keys in dict.fromkeys(tuple(raw.cells) for raw in rows)}
    sources = [source for layout in layouts.values() for source in layout[0]]
    for ours, names in ({"input": ["input"]} | mapped).items():
        missing = set(names) - {source.theirs for source in sources if source.ours == ours}
        if missing:
            raise AdgtkError(f"{no_column_message(ours, min(missing), dotted(rows[0].cells))}; {RESHAPE}")
    if text_cells and len(mapped.get("choices", [])) < 2:
        for ours, _, key, _ in sources:
            if ours == "choices" or (ours == "expected" and not pattern):
                _unpack_lists(rows, key, numbers=ours == "choices")

    tasks: list[Task] = []
    numbers: dict[str | None, int] = {}  # of the first task with each id
    for number, raw in enumerate(rows, 1):
        try:
            task = _task(raw, *layouts[tuple(raw.cells)], pattern)
            if numbers.setdefault(task.id, number) != number and task.id:
                raise AdgtkError(f"duplicate id {brief(task.id)}: task {numbers[task.id]} has it; change one")
            if None in numbers and len(numbers) > 1:
                raise AdgtkError(f"task {numbers[None]} has no id, though others do; give all one, or none")
        except AdgtkError as error:
            raise FileError(f"task {number}: {error}", raw.file, raw.line) from None
        tasks.append(task)
    return _with_content_ids(tasks) if None in numbers else tasks


def _unpack_lists(rows: list[RawTask], key: Any, *, numbers: bool) -> None:
    """Turn the column's cells into lists, if most of them are lists."""
    texts = [raw.cells for raw in rows if isinstance(raw.cells[key], str)]
    lists = [list_items(cells[key].strip(), numbers=numbers) for cells in texts]
    if 2 * lists.count(None) < len(lists):
        for cells, items in zip(texts, lists, strict=True):
            cells[key] = cells[key] if items is None else items


def _task(raw: RawTask, sources: list[Source], names: dict[Any, str], pattern: str | None) -> Task:
    values: dict[str, Any] = {}
    fields = {}
    try:
        for ours, _, key, path in sources:
            cell = value_at(raw.cells[key], path)
            if ours == "choices":
                values.setdefault(ours, []).extend(map(_label, cell if isinstance(cell, list) else [cell]))
            else:
                values[ours] = _READERS[ours](cell)
        for key, name in names.items():
            fields[name] = field_value(raw.cells[key])
    except AdgtkError as error:
        raise AdgtkError(f"column {brief(key)}: {error}") from None
    if values.get("input") is None:
        raise AdgtkError("there is no input; fill it in, or remove the task")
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


_READERS = {
    "id": _label,
    "input": _input,
    "expected": _expected,
    "category": _label,
    "difficulty": _label,
    "cluster": lambda cell: cluster_name(_label(cell)),
}


def _checked_choices(choices: list[str | None]) -> list[str | None]:
    while choices and choices[-1] is None:  # this question has fewer choices than others
        choices.pop()
    if None in choices or len(choices) < 2:
        raise AdgtkError(
            f"a task needs two choices or more, with no gap, not {brief(choices)}; dataset.columns.choices "
            "names a column of lists, or one column for each choice, as in {choices: [A, B, C, D]}"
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


def _with_content_ids(tasks: list[Task]) -> list[Task]:
    """Ids from the content, since resuming and pairing need them to outlast inserting and reordering rows."""
    ids = ["t-" + short_digest(task.input) for task in tasks]
    for group in _duplicate_groups(ids):
        # `expected` is left out: correcting it must not make another task.
        rest = [short_digest([tasks[i].category, tasks[i].difficulty, tasks[i].fields], 6) for i in group]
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
