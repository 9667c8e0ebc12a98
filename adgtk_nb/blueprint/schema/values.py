"""Converting values to dicts, lists and scalars, which blueprints, manifests and notebooks can hold."""

import json
import math
from enum import Enum
from pathlib import PurePath
from typing import Any, Literal, TypeGuard

from ...formatting import brief
from .object_ids import ObjectId


def to_data(value: Any) -> Any:
    """The same value in dicts, lists and built-in scalars. ValueError if there is no such form."""
    if value is None or type(value) in (str, int, float, bool, ObjectId):
        return value
    if isinstance(value, dict):
        return {_key(key): to_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_data(item) for item in value]
    if isinstance(value, Enum):
        return to_data(value.value)
    if isinstance(value, str | PurePath):
        return "".join(str(value))  # `str()` alone can return a subclass
    if hasattr(value, "tolist"):  # numpy's scalars and arrays, and a pandas Series
        return to_data(value.tolist())
    raise ValueError(f"{brief(value)} is a {type(value).__name__}; use numbers, text, lists and mappings")


def _key(key: Any) -> Any:
    data = to_data(key)
    return str(key) if isinstance(data, list) else data


def as_text(value: Any) -> str:
    """A value as it is typed in YAML or held in an environment variable."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def variant_label(factors: dict[str, Any]) -> str:
    return ", ".join(f"{name}={as_text(value)}" for name, value in factors.items()) or "(no factors)"


def shown(value: Any) -> str:
    """A value for a message, with YAML's words for true, false and null."""
    return as_text(value) if isinstance(value, bool | None) else brief(value)


def to_json(value: Any, nonfinite: Literal["text", "missing"] = "text") -> Any:
    """Data as strict JSON can hold it: keys become text, and NaN and infinity become text or None.

    "missing" is for measurements, which come from the user's code, so it applies `to_data` first.
    """
    if nonfinite == "missing":
        value = to_data(value)
    if isinstance(value, dict):
        return {as_text(key): to_json(item, nonfinite) for key, item in value.items()}
    if isinstance(value, list):
        return [to_json(item, nonfinite) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return as_text(value) if nonfinite == "text" else None
    return value


def is_component(value: Any) -> TypeGuard[dict[str, Any]]:
    """Whether a value in a blueprint asks the factory for something."""
    return isinstance(value, dict) and "factory_id" in value
