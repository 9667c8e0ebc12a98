"""Datasets whose tasks name their own keys: JSON, JSON Lines, YAML and folders."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import AdgtkError
from ..formatting import brief
from ..schema.codes import FileError
from ..schema.project_files import composed, find_file, visible
from ..schema.yaml_files import TOO_DEEP, YAML_SUFFIXES, Place, read_documents
from ..schema.yaml_scalars import integer
from .cells import MAX_CELLS, MAX_TASKS, Record, Spelled, check_size, folded, is_blank, read_text

_SPACE = re.compile(r"[\s\ufeff]*")
_SHAPE = 'a dataset is a list of tasks such as {"input": "…"}; from pandas, write it with orient="records"'

_SLIPS = {
    "`": "remove the Markdown code fence",
    "'": "JSON takes double quotes",
    **dict.fromkeys("/#", "JSON has no comments"),
    **dict.fromkeys("}]", "a value is missing, or a comma is spare, before this bracket"),
}


def read_json(path: Path, wanted: str, encoding: str | None) -> Iterator[Record]:
    """The records of one list, or of one value after another: people use either suffix for both."""
    text = read_text(path, encoding)
    _check_counts(text, path)
    for line, value in _json_values(text, path):
        key = _wrapper(value, wanted)
        if isinstance(value, dict) and isinstance(column := value.get(wanted), dict) and "0" in column:
            raise FileError(f"this table is stored column by column; {_SHAPE}", path, line)
        if key is not None:
            yield from (_record(item, path, None) for item in value[key])
        else:
            yield _record(value, path, line)


def _json_values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line; a top-level list gives its items, so that they have lines too."""
    decoder = json.JSONDecoder(
        object_pairs_hook=_unique, parse_int=integer, parse_float=lambda typed: Spelled(float(typed), typed)
    )

    def skip(position: int) -> int:
        return _SPACE.match(text, position).end()  # type: ignore[union-attr]

    at, line, counted = skip(0), 1, 0
    in_list = text.startswith("[", at)
    at = skip(at + in_list)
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
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        cause = _SLIPS.get(text[error.pos : error.pos + 1], cause)
        near = brief(text[error.pos : error.pos + 20]) if text[error.pos :].strip() else "the end"
        raise FileError(f"this is not valid JSON at {near}: {cause}", path, error.lineno) from None
    except RecursionError:
        raise FileError(TOO_DEEP, path, line) from None
    except AdgtkError as error:
        raise FileError(str(error), path, line) from None


def _check_counts(text: str, path: Path) -> None:
    """Refuse a file that is past a limit before any value is built."""
    if text.count("{") > MAX_TASKS or text.count(",") + text.count("[") > MAX_CELLS:
        check_size(path, cells=text.count('"') // 4)  # taking the strings out must be quick too
        bare = re.sub(r'"(?:[^"\\]++|\\.)*+"?', "", text)
        cells = bare.count(",") + bare.count("[") + bare.count("{")
        check_size(path, tasks=bare.count("}\n{"), cells=cells)
        if text.lstrip().startswith("["):
            items = []
            with suppress(ValueError, RecursionError):  # reading it properly says where the slip is
                items = json.loads(text, object_pairs_hook=len, parse_int=len, parse_float=len)
            check_size(path, tasks=len(items))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        twice = next(key for key, _ in pairs if mapping.pop(key, mapping) is mapping)
        raise AdgtkError(f"duplicate key {brief(twice)}; keep one")
    return mapping


def _wrapper(value: Any, wanted: str) -> Any:
    """The key under which a mapping such as {"version": 1, "tasks": […]} has its tasks, if it is one."""
    if not isinstance(value, dict) or wanted in value:
        return None
    keys = [key for key, item in value.items() if isinstance(item, list) and item and type(item[0]) is dict]
    if not keys or folded(wanted) in {folded(str(key)) for key in value}:
        return None
    fitting = [key for key in keys if folded(wanted) in {folded(str(name)) for name in value[key][0]}]
    keys = fitting or [key for key in keys if key in ("tasks", "data")]
    return keys[0] if len(keys) == 1 else None


def _record(value: Any, path: Path, line: int | None) -> Record:
    if not isinstance(value, dict):
        shown = value.value if isinstance(value, Spelled) else value
        raise FileError(f"{brief(shown)} is not a task; {_SHAPE}", path, line)
    return Record(value, path, line)


def read_yaml(path: Path, wanted: str) -> Iterator[Record]:
    """The records of a list, or of one document after another."""
    for document in read_documents(path):
        data, place = document.data, document.place
        if (key := _wrapper(data, wanted)) is not None:
            data, place = data[key], place.inside[key]
        for item, at in zip(data, place.inside, strict=True) if isinstance(data, list) else [(data, place)]:
            if item is not None:
                yield _record(_spelled(item, at), path, at.line)


def _spelled(data: Any, place: Place) -> Any:
    if isinstance(data, dict):
        return {key: _spelled(item, place.inside[key]) for key, item in data.items()}
    if isinstance(data, list):
        return [_spelled(item, at) for item, at in zip(data, place.inside, strict=True)]
    return Spelled(data, place.inside) if isinstance(data, int | float) else data


def read_folder(path: Path, names: dict[str, str], encoding: str | None) -> Iterator[Record]:
    """One record for each folder inside. `names` gives the keys that hold the id and the input."""
    for folder in visible(path):
        if not folder.is_dir():
            continue
        file = find_file(folder, "task", YAML_SUFFIXES)
        description = find_file(folder, "description", [".md"])
        documents = read_documents(file) if file else []
        if len(documents) > 1 or (documents and not isinstance(documents[0].data, dict)):
            raise FileError("this must be one mapping, such as 'expected: 42'", file, documents[-1].line())
        cells = _spelled(documents[0].data, documents[0].place) if documents else {}
        keys = {folded(str(key)): key for key in cells}
        id_key, input_key = (keys.get(folded(name), name) for name in (names["id"], names["input"]))
        if is_blank(cells.get(id_key)):
            cells[id_key] = composed(folder.name)
        if is_blank(cells.get(input_key)):
            if description is None:
                raise FileError("this task has no description.md, and no 'input' in a task.yaml", folder)
            cells[input_key] = read_text(description, encoding)
        elif description:
            message = f"both {input_key!r} and description.md give this task's input; keep one"
            raise FileError(message, file, documents[0].line((input_key,)))
        yield Record(cells, file or description or folder, None, folder.absolute())
