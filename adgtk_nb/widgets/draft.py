"""A half-made blueprint: plain data that is edited by key path, and the YAML text that it came from."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

from ..blueprint.files.yaml_files import parse_document
from ..blueprint.schema.blueprint import Blueprint
from ..blueprint.schema.codes import KeyPath
from ..blueprint.schema.object_ids import object_ids
from ..blueprint.schema.parameter import MISSING
from ..blueprint.schema.validation import as_list
from ..errors import AdgtkError
from .yaml_edits import edit_yaml

DIMENSIONS = ("factors", "dimensions")
_SHORTHANDS = {"agent": "id", "runtime": "id", "dataset": "id", "evaluators": "id", "stop_early": "goal"}


class Draft:
    """`source` is the text that was last opened or typed, and `error` says why it cannot be read."""

    def __init__(self, data: Any, source: str = "") -> None:
        self.data, self.source, self.error = _in_full(data), source, ""
        self._objects = {id: id for id in object_ids(self.data)}

    def get(self, at: KeyPath, default: Any = MISSING) -> Any:
        value: Any = self.data
        for key in at:
            keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
            if key not in keys:
                return default
            value = value[key]
        return value

    def mapping(self, at: KeyPath) -> dict[Any, Any]:
        value = self.get(at)
        return value if isinstance(value, dict) else {}

    def set(self, at: KeyPath, value: Any) -> None:
        """MISSING removes the key, and the mappings that this leaves empty."""
        parent = self.get(at[:-1])
        if value is not MISSING:
            if not (isinstance(parent, dict) or (isinstance(parent, list) and isinstance(at[-1], int))):
                self.set(at[:-1], {})
            self.get(at[:-1])[at[-1]] = self._with_objects(value, at[-1])
        elif self.get(at) is not MISSING:
            del parent[at[-1]]
            if at[:-1] and parent == {}:
                self.set(at[:-1], MISSING)

    def read(self, source: str) -> None:
        """Text that cannot be read is kept, and the data stays as it was."""
        self.source, self.error = source, ""
        try:
            self.data = self._with_objects(_in_full(parse_document(source).data))
        except AdgtkError as error:
            self.error = f"line {getattr(error, 'line', None) or 1}: {error}"

    def _with_objects(self, value: Any, key: Any = None) -> Any:
        """A copy in which the name of a function or DataFrame from a cell means that object again."""
        if isinstance(value, dict):
            return {name: self._with_objects(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self._with_objects, value))
        is_id = key in ("id", "factory_id") and isinstance(value, str)
        return self._objects.get(value, value) if is_id else value

    def keys_beside(self, taken: list[KeyPath], at: KeyPath = ()) -> Iterator[KeyPath]:
        """The paths of all the data that lies under none of those `taken`."""
        for key in self.mapping(at):
            path = (*at, key)
            if path in taken:
                continue
            if self.mapping(path) and any(other[: len(path)] == path for other in taken):
                yield from self.keys_beside(taken, path)
            elif self.get(path) != {}:
                yield path

    @property
    def text(self) -> str:
        """The source with the form's changes in it. A changed key gets its shortest spelling."""
        if self.error:
            return self.source
        written = {}
        with suppress(AdgtkError):  # there is no source
            written = parse_document(self.source).data
        unchanged = _in_full(written)
        if self.source and repr(unchanged) == repr(self.data):
            return self.source
        keys = {key: value for key, value in written.items() if value is None}
        for key in dict.fromkeys([*Blueprint.model_fields, *self.data]):
            if key in self.data:
                is_same = key in written and repr(self.data[key]) == repr(unchanged.get(key))
                keys[key] = written[key] if is_same else _shortest(key, self.data[key], written.get(key))
        return edit_yaml(self.source, keys)


def _in_full(data: Any) -> dict[str, Any]:
    """One spelling for each thing, so that a field has one path."""
    if not isinstance(data, dict):
        raise AdgtkError("a blueprint is lines of `key: value`, such as `agent: chat`")
    try:
        keys = deepcopy(Blueprint.from_shorthand(data))
    except ValueError as error:
        raise AdgtkError(str(error)) from None

    def spelled_out(key: str, value: Any) -> Any:
        return {_SHORTHANDS[key]: str(value)} if isinstance(value, str | int | float) else value

    for key in _SHORTHANDS.keys() & keys.keys():
        if key == "evaluators" and isinstance(as_list(keys[key]), list):
            keys[key] = [spelled_out(key, entry) for entry in as_list(keys[key])]
        else:
            keys[key] = spelled_out(key, keys[key])
    return {key: value for key, value in keys.items() if value is not None}


def _shortest(key: str, value: Any, written: Any) -> Any:
    if key == "evaluators" and isinstance(value, list):
        as_written = as_list(written) or []
        return [entry if entry in as_written else _shortest(key, entry, None) for entry in value]
    is_short = isinstance(value, dict) and list(value) == [_SHORTHANDS.get(key)]
    return value[_SHORTHANDS[key]] if is_short and not isinstance(written, dict) else value
