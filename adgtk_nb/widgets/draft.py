"""A half-made blueprint: plain data that is edited by key path, the YAML text that it came from, and undo."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any

import yaml

from ..blueprint.files.yaml_files import parse_document
from ..blueprint.files.yaml_scalars import dump_yaml
from ..blueprint.schema.blueprint import Blueprint
from ..blueprint.schema.codes import FileError, KeyPath
from ..blueprint.schema.object_ids import object_ids
from ..blueprint.schema.parameter import MISSING
from ..blueprint.schema.validation import as_list
from ..errors import AdgtkError
from .yaml_edits import edit_yaml

DIMENSIONS = ("factors", "dimensions")
_SHORTHANDS = {"agent": "id", "runtime": "id", "dataset": "id", "evaluators": "id", "stop_early": "goal"}
_UNDO_STEPS = 100


class Draft:
    """`source` is the text that was last opened or typed, and `error` says why it cannot be read."""

    def __init__(self, data: Any, source: str = "") -> None:
        self.data, self.source, self.error = _normalize(data), source, ""
        self._objects = {id: id for id in object_ids(self.data)}
        self._history: deque[tuple[object, dict[str, Any], str, str]] = deque(maxlen=_UNDO_STEPS)
        self._last_field: object = None
        self._put_aside: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}

    def get(self, at: KeyPath, default: Any = MISSING) -> Any:
        value: Any = self.data
        for key in at:
            in_list = isinstance(value, list) and key in range(len(value))
            in_mapping = isinstance(value, dict) and key in value
            if not (in_list or in_mapping):
                return default
            value = value[key]
        return value

    def mapping(self, at: KeyPath) -> dict[Any, Any]:
        return value if isinstance(value := self.get(at), dict) else {}

    def entries(self, at: KeyPath) -> list[Any]:
        return value if isinstance(value := as_list(self.get(at)), list) else []

    def set(self, at: KeyPath, value: Any) -> None:
        """MISSING removes the key, and the mappings that this leaves empty."""
        if value is MISSING:
            if self.get(at) is not MISSING:
                del self.get(at[:-1])[at[-1]]
                if at[:-1] and self.get(at[:-1]) == {}:
                    self.set(at[:-1], MISSING)
            return
        parent = self.get(at[:-1])
        if not isinstance(parent, list if isinstance(at[-1], int) else dict):
            # A component may have been written as just its id.
            named = isinstance(parent, str) and at[-1] == "init_config"
            self.set(at[:-1], {"factory_id": parent} if named else {})
        self.get(at[:-1])[at[-1]] = self._with_objects(value, at[-1])

    def _with_objects(self, value: Any, key: Any = None) -> Any:
        """A copy in which the name of a function or DataFrame from a cell means that object again."""
        if isinstance(value, dict):
            return {name: self._with_objects(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self._with_objects, value))
        is_id = key in ("id", "factory_id") and isinstance(value, str)
        return self._objects.get(value, value) if is_id else value

    def read(self, source: str) -> None:
        """Text that cannot be read is kept, and the data stays as it was."""
        self.source, self.error = source, ""
        try:
            self.data = self._with_objects(_normalize(parse_document(source).data))
        except AdgtkError as error:
            line = error.line if isinstance(error, FileError) else None
            self.error = f"line {line}: {error}" if line else str(error)

    @property
    def edited_source(self) -> str | None:
        """The source with the form's changes in it. None if there is none, or it cannot take them."""
        if self.error:
            return self.source
        with suppress(AdgtkError, yaml.YAMLError):
            written = parse_document(self.source).data
            if repr(_normalize(written)) == repr(self.data):
                return self.source
            text = edit_yaml(self.source, _spelled_like(written, self.data))
            if _normalize(parse_document(text).data) == _normalize(self.data):
                return text
        return None

    @property
    def text(self) -> str:
        if (text := self.edited_source) is not None:
            return text
        in_order = {key: self.data[key] for key in Blueprint.model_fields if key in self.data}
        return dump_yaml(_spelled_like({}, in_order | self.data))

    @contextmanager
    def putting_aside(self, *name: object) -> Iterator[None]:
        """What the block changes can be had back under this name."""
        before = deepcopy(self.data)
        yield
        self._put_aside[repr(name)] = before, deepcopy(self.data)

    def bring_back(self, *name: object) -> bool:
        """Whether anything was put aside under this name. Later edits stay."""
        if states := self._put_aside.pop(repr(name), None):
            self.data = _reverted(*states, self.data)
        return bool(states)

    def checkpoint(self, field: object = None) -> None:
        """Call it before a change. Successive keystrokes in one `field` are undone together."""
        if field is None or field != self._last_field:
            self._history.append((field, deepcopy(self.data), self.source, self.error))
        self._last_field = field

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def undo(self) -> object:
        """Returns the `field` of the checkpoint."""
        field, self.data, self.source, self.error = self._history.pop()
        self._last_field = None
        return field


def _reverted(before: Any, after: Any, now: Any) -> Any:
    """`now` without the change from `before` to `after`, wherever it has not been edited since."""
    if now == after:
        return before
    states: list[Any] = [{} if it is MISSING else it for it in (before, after, now)]
    if before == after or not all(isinstance(it, dict) for it in states):
        return now
    merged = {key: _reverted(*(it.get(key, MISSING) for it in states)) for key in states[0] | states[2]}
    return {key: value for key, value in merged.items() if value is not MISSING} or MISSING


def _normalize(data: Any) -> dict[str, Any]:
    """One spelling for each thing, so that a field has one path."""
    if not isinstance(data, dict):
        raise AdgtkError("a blueprint is lines of `key: value`, such as `agent: chat`")
    try:
        keys = deepcopy(Blueprint.from_shorthand(data))
    except ValueError as error:
        raise AdgtkError(str(error)) from None

    def in_full(key: str, value: Any) -> Any:
        return {_SHORTHANDS[key]: str(value)} if isinstance(value, str | int | float) else value

    for key in _SHORTHANDS.keys() & keys.keys():
        if key == "evaluators" and isinstance(entries := as_list(keys[key]), list):
            keys[key] = [in_full(key, entry) for entry in entries]
        else:
            keys[key] = in_full(key, keys[key])
    return {key: value for key, value in keys.items() if value is not None}


def _spelled_like(written: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """The opposite of `_normalize`: each key as `written` has it, and otherwise in its shortest spelling."""

    def shortest(key: str, value: Any) -> Any:
        if key == "evaluators" and isinstance(value, list):
            return [it if it in (as_list(written.get(key)) or []) else shortest("agent", it) for it in value]
        is_short = isinstance(value, dict) and list(value) == [_SHORTHANDS.get(key)]
        return value[_SHORTHANDS[key]] if is_short else value

    keys, unchanged = {key: None for key, value in written.items() if value is None}, _normalize(written)
    for key, value in data.items():
        if key in written and repr(value) == repr(unchanged.get(key)):
            keys[key] = written[key]
        else:
            keys[key] = value if isinstance(written.get(key), dict) else shortest(key, value)
    return _ordered_like(written, keys)


def _ordered_like(written: Any, data: Any) -> Any:
    """A field that is emptied and filled again keeps its line. Order matters only among factors."""
    if not (isinstance(written, dict) and isinstance(data, dict)):
        return data
    keys = [key for key in written | data if key in data]
    return {key: _ordered_like(None if key == "dimensions" else written.get(key), data[key]) for key in keys}
