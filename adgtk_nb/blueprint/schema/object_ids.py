"""Functions, classes and DataFrames in a blueprint. Each is replaced by an id that still holds it."""

import inspect
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, Self


class ObjectId(str):
    """Text wherever a blueprint is shown, hashed or stored. Planning takes the object from `value`."""

    value: Any

    def __new__(cls, name: str, value: Any) -> Self:
        id = super().__new__(cls, name)
        id.value = value
        return id

    def __str__(self) -> Self:
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> Any:
        return str, ("".join(self),)


def is_frame(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def object_ids(data: Any) -> list[ObjectId]:
    """The objects in a blueprint's data, however deep."""
    return list(dict.fromkeys(text for text in _texts(data) if isinstance(text, ObjectId)))


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _texts(item)


def with_object_ids(keys: dict[str, Any]) -> dict[str, Any]:
    """A blueprint's keys with an id for each object: its name, numbered if another thing has that too."""
    # Evaluators come last, so that adding one renames nothing that a run depends on.
    places = [key for key in ("dataset", "agent", "init_config", "factors", "evaluators") if key in keys]
    # Any of these texts may name a component. Those of a baseline are labels, which may mean an object.
    factors = keys.get("factors")
    dimensions = factors.get("dimensions") if isinstance(factors, dict) else None
    texts = _texts([keys.get("agent"), keys.get("init_config"), dimensions, keys.get("evaluators")])
    taken = {text for text in texts if not isinstance(text, ObjectId)}
    known: list[ObjectId] = []

    def identify(value: Any) -> ObjectId:
        for id in known:
            if id.value is value or (inspect.ismethod(id.value) and id.value == value):
                return id
        name = stem = _name(value)
        number = 1
        while name in taken:
            number += 1
            name = f"{stem}_{number}"
        taken.add(name)
        known.append(ObjectId(name, value))
        return known[-1]

    def convert(value: Any, is_id: bool) -> Any:
        if isinstance(value, ObjectId):
            value = value.value
        is_instance = hasattr(type(value), "solve") or hasattr(type(value), "evaluate")
        if callable(value) or is_frame(value) or is_instance:
            return identify(value) if is_id else {"factory_id": identify(value)}
        if isinstance(value, dict):
            return {key: convert(item, key in ("id", "factory_id")) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [convert(item, is_id) for item in value]
        return value

    return keys | {key: convert(keys[key], is_id=True) for key in places}


def _name(value: Any) -> str:
    if is_frame(value):
        return "dataframe"
    if isinstance(value, partial):
        value = value.func
    name = getattr(value, "factory_id", None) or getattr(value, "__name__", None) or type(value).__name__
    return str(name).strip("<>")
