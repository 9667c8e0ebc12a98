"""Noticing that a run has changed data of the user's that the next run in this process would see.

Each list, dict and set that the user's modules and objects reach is kept beside a shallow copy. What is
only loaded on first use is no change: a variable that was None, or a library's object added to a dict.
"""

import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from ...components.importing import Origin, origin

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
_CONTAINERS = (list, dict, set, deque)


class Change(NamedTuple):
    variable: str
    may_have_seen_others: bool  # the run that has just ended may have seen what another one left


class _Data:
    def __init__(self) -> None:
        self.roots: list[Any] = []
        self.started = False
        self.touched = False  # by a first use, or by a change
        self.changed: str | None = None
        self.lock = threading.RLock()
        self.forget()

    def forget(self) -> None:
        self._seen: dict[int, Any] = {}
        self._live: list[Any] = []
        self._copies: list[Any] = []
        self._names: list[str | None] = []  # None for the variables of a module, a class or an object
        self._cells: list[tuple[str, CellType, Any]] = []

    def add(self, root: Any) -> None:
        waiting = [(type(root).__name__, root)]
        while waiting:
            name, value = waiting.pop()
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                waiting += [part for part in self._parts(name, value) if type(part[1]) not in _SCALARS]

    def _parts(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        kind = type(value)
        if issubclass(kind, _CONTAINERS):
            self._keep(name, value)
        if issubclass(kind, (*_CONTAINERS, tuple)):
            items = list(value.values() if isinstance(value, dict) else value)
            yield from ((name, item) for item in items if type(item) not in _SCALARS)
        elif kind is FunctionType:
            yield from self._reached_by(value)
        elif kind in (MethodType, partial, staticmethod, classmethod):
            parts = ("__self__", "__func__", "func", "args", "keywords")
            yield from ((name, getattr(value, part, None)) for part in parts)
        elif kind is SimpleNamespace or _is_users(value):
            yield name, kind
            yield from self._variables(getattr(value, "__dict__", {}))
        elif kind.__name__ == "_lru_cache_wrapper":
            yield name, value.__wrapped__

    def _reached_by(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        yield function.__name__, vars(function).get("__wrapped__")
        if origin(function.__code__.co_filename) is not Origin.USER:
            return
        yield function.__name__, (function.__defaults__, function.__kwdefaults__)
        yield from self._variables(function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._cells.append((name, cell, _content(cell)))
            yield name, _content(cell)

    def _variables(self, variables: Any) -> Iterator[tuple[str, Any]]:
        if id(variables) not in self._seen:
            self._seen[id(variables)] = variables
            self._keep(None, variables)
            yield from ((name, value) for name, value in list(variables.items()) if not _is_pythons(name))

    def _keep(self, name: str | None, container: Any) -> None:
        self._live.append(container)
        self._copies.append(_copy(container))
        self._names.append(name)

    def look(self) -> None:
        """Set `changed`, or take in what has been loaded since the last look."""
        rebound = [
            (name, old, _content(cell)) for name, cell, old in self._cells if _content(cell) is not old
        ]
        if not rebound and _equal(self._live, self._copies):
            return
        self.touched = True
        changed = [name for name, old, new in rebound if not _may_be_set(old, new)]
        for name, live, copy in zip(self._names, self._live, self._copies, strict=True):
            if not _equal(live, copy):
                changed += _changed_names(name, _copy(live), copy)
        if changed:
            self.changed = changed[0]
            return
        self.forget()
        for root in self.roots:
            self.add(root)


def _changed_names(name: str | None, now: Any, then: Any) -> list[str]:
    if name is None:
        variables = [key for key in now if not _is_pythons(key)]
        return [key for key in variables if not _may_be_set(then.get(key), now[key])]
    if isinstance(now, dict) and then.keys() <= now.keys():
        differing = [key for key in now if key not in then or now[key] is not then[key]]
        if all(then.get(key) is None and _is_librarys(now[key]) for key in differing):
            return []
    return [name]


def _may_be_set(old: Any, new: Any) -> bool:
    """Whether a variable is as it was, or has been loaded on first use, perhaps with a flag that says so."""
    return old is None or (old is False and new is True) or _equal([old], [new])


def _equal(one: Any, other: Any) -> bool:
    with suppress(Exception):  # an array that has been replaced has no single answer
        return bool(one == other)
    return False


def _copy(container: Any) -> Any:
    """As the built-in type, since a subclass's own `copy` may do anything."""
    return next((kind for kind in _CONTAINERS if isinstance(container, kind)), dict)(container)


def _content(cell: CellType) -> Any:
    with suppress(ValueError):  # not assigned yet
        return cell.cell_contents
    return None


def _is_pythons(name: Any) -> bool:
    return str(name).startswith("__")


def _is_users(value: Any) -> bool:
    """Whether it is a module, a class or an instance of the user's."""
    if issubclass(type(value), ModuleType):
        file = vars(value).get("__file__")
        return bool(file) and origin(file) is Origin.USER
    name = (value if issubclass(type(value), type) else type(value)).__module__
    return name == "__main__" or name not in sys.modules or _is_users(sys.modules[name])


def _is_librarys(value: Any) -> bool:
    """Whether it is a model, a client or the like, and no plain data."""
    if isinstance(value, tuple):
        return any(map(_is_librarys, value))
    return callable(value) or not (
        type(value) in _SCALARS or isinstance(value, _CONTAINERS) or _is_users(value)
    )


_data = _Data()


def watch(value: Any) -> None:
    """A module or an object, as it is now that it has been loaded."""
    with _data.lock:
        _data.roots.append(value)
        if _data.started:
            _data.add(value)


def start() -> None:
    """All that was done so far is the setting up, which every run is meant to see."""
    with _data.lock:
        _data.started = True
        for root in _data.roots:
            _data.add(root)


def change() -> Change | None:
    """Call it at the end of each run."""
    with _data.lock:
        touched_before = _data.touched
        if _data.started and not _data.changed:
            _data.look()
        return Change(_data.changed, touched_before) if _data.changed else None
