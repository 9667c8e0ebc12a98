"""Datasets in JSON, JSON Lines and YAML files."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..blueprint.files.yaml_files import TOO_DEEP, Place, read_documents
from ..blueprint.files.yaml_scalars import integer
from ..blueprint.schema.codes import FileError
from ..errors import AdgtkError
from ..formatting import brief
from .cells import RawTask, TypedNumber, check_count, check_distinct, column_key, field_value, read_text

_VALUE_START = re.compile(r"[^\s,\ufeff]")
_SHAPE = 'a dataset is a list of tasks such as {"input": "…"}; from pandas, write it with orient="records"'


def read_json(path: Path, input_column: str, encoding: str | None) -> Iterator[RawTask]:
    """The tasks of one list, or of one value after another: people use either suffix for both."""
    text = read_text(path, encoding).rstrip()
    check_count(path, text.count("{"), _json_values(text, json.JSONDecoder(), path))
    decoder = json.JSONDecoder(
        object_pairs_hook=_without_duplicates,
        parse_int=integer,
        parse_float=lambda typed: TypedNumber(float(typed), typed),
    )
    for line, value in _json_values(text, decoder, path):
        column = value.get(input_column) if isinstance(value, dict) else None
        if isinstance(column, dict) and "0" in column:
            raise FileError(f"this table is stored column by column; {_SHAPE}", path, line)
        key = _tasks_key(value, input_column)
        for item in [value] if key is None else value[key]:
            yield _raw_task(item, path, line if key is None else None)


def _json_values(text: str, decoder: json.JSONDecoder, path: Path) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line; a top-level list gives its items, so that they have lines too."""
    at, end, line, counted = 0, len(text), 1, 0
    try:
        if text.lstrip().startswith("["):
            at, end = text.index("[") + 1, end - 1
            if not text.endswith("]"):
                raise json.JSONDecodeError("the file must end with the list's ']'", text, len(text))
        while found := _VALUE_START.search(text, at, end):
            line, counted = line + text.count("\n", counted, found.start()), found.start()
            value, at = decoder.raw_decode(text, found.start())
            yield line, value
    except json.JSONDecodeError as error:
        raise FileError(f"this is not valid JSON: {error}", path, error.lineno) from None
    except RecursionError:
        raise FileError(TOO_DEEP, path, line) from None
    except (AdgtkError, ValueError) as error:
        raise FileError(str(error), path, line) from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        check_distinct(key for key, _ in pairs)
    return dict(pairs)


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


def _raw_task(value: Any, path: Path, line: int | None) -> RawTask:
    if not isinstance(value, dict):
        raise FileError(f"{brief(field_value(value))} is not a task; {_SHAPE}", path, line)
    return RawTask(value, path, line)


def read_yaml(path: Path, input_column: str) -> Iterator[RawTask]:
    """The tasks of a list, or of one document after another."""
    for document in read_documents(path):
        data, place = document.data, document.place
        key = _tasks_key(data, input_column)
        if key is not None:
            data, place = data[key], place.inside[key]
        for item, at in zip(data, place.inside, strict=True) if isinstance(data, list) else [(data, place)]:
            if item is not None:
                yield _raw_task(keep_typed_numbers(item, at), path, at.line)


def keep_typed_numbers(data: Any, place: Place) -> Any:
    """YAML data in which each number also has its text as typed."""
    if isinstance(data, dict):
        return {key: keep_typed_numbers(item, place.inside[key]) for key, item in data.items()}
    if isinstance(data, list):
        return [keep_typed_numbers(item, at) for item, at in zip(data, place.inside, strict=True)]
    return TypedNumber(data, place.inside) if isinstance(data, int | float) else data
