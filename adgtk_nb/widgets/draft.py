"""A half-made blueprint: plain data that is edited by key path, with undo."""

from copy import deepcopy
from typing import Any

from ..errors import AdgtkError
from ..schema.blueprint import Blueprint
from ..schema.codes import KeyPath
from ..schema.parameter import MISSING
from ..schema.validation import as_list

DIMENSIONS = ("factors", "dimensions")
_UNDO_STEPS = 100


class Draft:
    def __init__(self, data: Any) -> None:
        self.data = _normalize(data)
        self._history: list[dict[str, Any]] = []
        self._last_field: object = None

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
        self.get(at[:-1])[at[-1]] = deepcopy(value)

    def replace(self, data: Any) -> None:
        self.data = _normalize(data)

    def drop_factor(self, name: str) -> None:
        """With everything that names it. A rule of `exclude` goes whole: the rest would exclude more."""
        self.set((*DIMENSIONS, name), MISSING)
        self.set(("factors", "baseline", name), MISSING)
        for key in ("selected", "exclude", "combinations"):
            entries = self.entries(("factors", key))
            kept = [it for it in entries if it != name and not (isinstance(it, dict) and name in it)]
            if key == "combinations":
                kept = [{k: v for k, v in it.items() if k != name} for it in entries if isinstance(it, dict)]
            if kept != entries:
                self.set(("factors", key), kept if any(kept) else MISSING)

    def checkpoint(self, field: object = None) -> None:
        """Call it before a change. Successive keystrokes in one `field` are undone together."""
        if field is None or field != self._last_field:
            self._history = [*self._history[-_UNDO_STEPS:], deepcopy(self.data)]
        self._last_field = field

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def undo(self) -> None:
        if self._history:
            self.data, self._last_field = self._history.pop(), None


def _normalize(data: Any) -> dict[str, Any]:
    """One spelling for each thing, so that a field has one path."""
    if not isinstance(data, dict):
        raise AdgtkError("a blueprint is lines of `key: value`, such as `agent: chat`")
    try:
        keys = deepcopy(Blueprint.from_shorthand(data))
    except ValueError as error:
        raise AdgtkError(str(error)) from None

    def reference(value: Any) -> Any:
        return {"id": str(value)} if isinstance(value, str | int | float) else value

    for key in {"agent", "runtime", "dataset"} & keys.keys():
        keys[key] = reference(keys[key])
    if isinstance(evaluators := as_list(keys.get("evaluators")), list):
        keys["evaluators"] = list(map(reference, evaluators))
    return {key: value for key, value in keys.items() if value is not None}
