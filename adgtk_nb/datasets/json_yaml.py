"""Datasets in JSON, JSON Lines and YAML files."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..blueprint.files.yaml_files import TOO_DEEP, Place, read_documents
from ..blueprint.files.yaml_scalars import integer
from ..blueprint.schema.codes import FileError
from ..errors import AdgtkError
from ..formatting import brief
from .cells import MAX_CELLS, MAX_TASKS, RawTask, TypedNumber, check_size, column_key, read_text

_SPACE = re.compile(r"[\s\ufeff]*")
_SHAPE = 'a dataset is a list of tasks such as {"input": "…"}; from pandas, write it with orient="records"'


def read_json(path: Path, input_column: str, encoding: str | None) -> Iterator[RawTask]:
    """The tasks of one list, or of one value after another: people use either suffix for both."""
    text = read_text(path, encoding)
    _check_counts(text, path)
    for line, value in _json_values(text, path):
        if isinstance(value, dict) and isinstance(column := value.get(input_column), dict) and "0" in column:
            raise FileError(f"this table is stored column by column; {_SHAPE}", path, line)
        if (key := _tasks_key(value, input_column)) is not None:
            yield from (_raw_task(item, path, None) for item in value[key])
        else:
            yield _raw_task(value, path, line)


def _json_values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line; a top-level list gives its items, so that they have lines too."""
    decoder = json.JSONDecoder(
        object_pairs_hook=_without_duplicates,
        parse_int=integer,
        parse_float=lambda typed: TypedNumber(float(typed), typed),
    )

    def skip(position: int) -> int:
        return _SPACE.match(text, position).end()  # type: ignore[union-attr]

    at, line, counted = skip(0), 1, 0
    in_list = text.startswith("[", at)
    if in_list:
        at = skip(at + 1)
    try:
        while at < len(text) and not (in_list and text[at] == "]"):
            line, counted = line + text.count("\n", counted, at), at
            value, at = decoder.raw_decode(text, at)
            yield line, value
            at = skip(at)
            if text.startswith(",", at):
                at = skip(at + 1)
        if in_list and text[at:].strip() != "]":
            raise json.JSONDecodeError("the file must end with the list's ']'", text, at)
    except json.JSONDecodeError as error:
        near = brief(text[error.pos : error.pos + 20]) if text[error.pos :].strip() else "the end"
        raise FileError(
            f"this is not valid JSON at {near}: {error.msg.removesuffix(' at')}", path, error.lineno
        ) from None
    except RecursionError:
        raise FileError(TOO_DEEP, path, line) from None
    except AdgtkError as error:
        raise FileError(str(error), path, line) from None


def _check_counts(text: str, path: Path) -> None:
    """Refuse a file that is past a limit before building its values, which takes seconds and 400 MB."""
    if text.count("{") <= MAX_TASKS and sum(map(text.count, ",[")) <= MAX_CELLS:
        return
    check_size(path, cells=text.count('"') // 4)  # bounds the time that removing the strings takes
    structure = re.sub(r'"(?:[^"\\]++|\\.)*+"?', "", text)
    check_size(path, tasks=structure.count("}\n{"), cells=sum(map(structure.count, ",[{")))
    if text.lstrip().startswith("["):
        items = []
        with suppress(ValueError, RecursionError):  # `_json_values` reports these, with their line
            items = json.loads(text, object_pairs_hook=len, parse_int=len, parse_float=len)
        check_size(path, tasks=len(items))


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(twice, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise AdgtkError(f"duplicate key {brief(twice)}; keep one")
    return mapping


def _tasks_key(value: Any, input_column: str) -> Any:
    """The key under which a mapping such as {"version": 1, "tasks": […]} has its tasks, if it is one."""
    if not isinstance(value, dict) or input_column in value:
        return None
    keys = [key for key, item in value.items() if isinstance(item, list) and item and type(item[0]) is dict]
    if not keys or column_key(input_column) in map(column_key, value):
        return None
    names = {column_key(input_column), column_key(input_column.partition(".")[0])}
    fitting = [key for key in keys if not names.isdisjoint(map(column_key, value[key][0]))]
    keys = fitting or [key for key in keys if key in ("tasks", "data")]
    return keys[0] if len(keys) == 1 else None


def _raw_task(value: Any, path: Path, line: int | None) -> RawTask:
    if not isinstance(value, dict):
        shown = value.value if isinstance(value, TypedNumber) else value
        raise FileError(f"{brief(shown)} is not a task; {_SHAPE}", path, line)
    return RawTask(value, path, line)


def read_yaml(path: Path, input_column: str) -> Iterator[RawTask]:
    """The tasks of a list, or of one document after another."""
    for document in read_documents(path):
        data, place = document.data, document.place
        if (key := _tasks_key(data, input_column)) is not None:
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
