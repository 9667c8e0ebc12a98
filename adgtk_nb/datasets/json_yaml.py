"""Datasets in JSON, JSON Lines and YAML files, and folder tasks with their task.yaml."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..blueprint.files.project_files import find_file, normalize_accents, visible
from ..blueprint.files.yaml_files import TOO_DEEP, YAML_SUFFIXES, Place, read_documents
from ..blueprint.files.yaml_scalars import integer
from ..blueprint.schema.codes import FileError
from ..errors import AdgtkError
from ..formatting import brief
from .cells import RawTask, TypedNumber, column_key, field_value, is_blank, read_text

_DECODER = json.JSONDecoder(parse_int=integer, parse_float=lambda typed: TypedNumber(float(typed), typed))
_VALUE_START = re.compile(r"[^][\s,\ufeff]")
_SHAPE = 'a dataset is a list of tasks such as {"input": "…"}; from pandas, write it with orient="records"'


def read_json(path: Path, input_column: str, encoding: str | None) -> Iterator[RawTask]:
    """The tasks of one list, or of one value after another: people use either suffix for both."""
    for line, value in _json_values(read_text(path, encoding)):
        column = value.get(input_column) if isinstance(value, dict) else None
        if isinstance(column, dict) and "0" in column:
            raise FileError(f"this table is stored column by column; {_SHAPE}", line=line)
        key = _tasks_key(value, input_column)
        if key is None:
            yield _raw_task(value, line)
        else:
            yield from map(_raw_task, value[key])


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line. A list gives its items, so that they have lines too."""
    start = end = 0
    line = 1
    try:
        while found := _VALUE_START.search(text, end):
            line += text.count("\n", start, found.start())
            start = found.start()
            value, end = _DECODER.raw_decode(text, start)
            yield line, value
        if text.lstrip().startswith("[") and "]" not in text[end:]:
            raise json.JSONDecodeError("the list has no closing ']'", text, end)
    except json.JSONDecodeError as error:
        raise FileError(f"this is not valid JSON: {error}", line=error.lineno) from None
    except (RecursionError, AdgtkError) as error:
        raise FileError(TOO_DEEP if isinstance(error, RecursionError) else str(error), line=line) from None


def _tasks_key(value: Any, input_column: str) -> Any:
    """The key under which a mapping such as {"version": 1, "tasks": […]} has its tasks, if it is one."""
    items = value.items() if isinstance(value, dict) else []
    keys = [key for key, item in items if isinstance(item, list) and item and type(item[0]) is dict]
    if not keys or column_key(input_column) in map(column_key, value):
        return None
    names = {column_key(input_column), column_key(input_column.partition(".")[0])}
    fitting = [key for key in keys if not names.isdisjoint(map(column_key, value[key][0]))]
    keys = fitting or [key for key in keys if key in ("tasks", "data")]
    return keys[0] if len(keys) == 1 else None


def _raw_task(value: Any, line: int | None = None) -> RawTask:
    if not isinstance(value, dict):
        raise FileError(f"{brief(field_value(value))} is not a task; {_SHAPE}", line=line)
    return RawTask(value, line)


def read_yaml(path: Path, input_column: str) -> Iterator[RawTask]:
    """The tasks of a list, or of one document after another."""
    for document in read_documents(path):
        data, place = document.data, document.place
        key = _tasks_key(data, input_column)
        if key is not None:
            data, place = data[key], place.inside[key]
        for item, at in zip(data, place.inside, strict=True) if isinstance(data, list) else [(data, place)]:
            if item is not None:
                yield _raw_task(_with_typed_numbers(item, at), at.line)


def _with_typed_numbers(data: Any, place: Place) -> Any:
    """YAML data in which each number also has its text as typed."""
    if isinstance(data, dict):
        return {key: _with_typed_numbers(item, place.inside[key]) for key, item in data.items()}
    if isinstance(data, list):
        return [_with_typed_numbers(item, at) for item, at in zip(data, place.inside, strict=True)]
    return TypedNumber(data, place.inside) if isinstance(data, int | float) else data


def read_folder(path: Path, id_column: str, input_column: str, encoding: str | None) -> Iterator[RawTask]:
    """One task for each folder inside."""
    for folder in filter(Path.is_dir, visible(path)):
        file = find_file(folder, "task", YAML_SUFFIXES)
        description = find_file(folder, "description", [".md"])
        documents = read_documents(file) if file else []
        cells = _with_typed_numbers(documents[0].data, documents[0].place) if documents else {}
        if len(documents) > 1 or not isinstance(cells, dict):
            raise FileError("this must be one mapping, such as 'expected: 42'", file)
        keys = {column_key(str(key)): key for key in cells}
        id_key, input_key = (keys.get(column_key(name), name) for name in (id_column, input_column))
        if is_blank(cells.get(id_key)):
            cells[id_key] = normalize_accents(folder.name)
        if is_blank(cells.get(input_key)) != bool(description):
            message = f"a task needs one input: either description.md, or {input_key!r} in task.yaml"
            raise FileError(message, file or folder)
        if description:
            cells[input_key] = read_text(description, encoding)
        yield RawTask(cells, None, file or description, folder.absolute())
