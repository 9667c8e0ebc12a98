"""Noticing that a run has changed data of the user's that the next run in this process would see.

Each list, dict, set and small table that the user's modules and objects reach is kept beside a shallow
copy. What is only loaded on first use is no change: a variable that was None, or a library's object added
to a dict. Their random generators are seeded for each run, since fresh copies would all draw the same.
"""

import gc
import random
import sys
import threading
from collections import Counter, deque
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from ...components.importing import Origin, origin

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
_CONTAINERS = (list, dict, set, deque)
_MOST_CELLS = 100_000  # in the tables of one variable; comparing more would slow every run
_HOLDERS = (*_CONTAINERS, tuple, MethodType, partial, staticmethod, classmethod)


class _Snapshot:
    def __init__(self, roots: list[Any]) -> None:
        self._seen: dict[int, Any] = {}
        self._live: list[Any] = []
        self._copies: list[Any] = []
        self._names: list[str | None] = []  # None for the variables of a module, a class or an object
        self._cells: list[tuple[str, CellType, Any]] = []
        self._tables: list[tuple[str, Any, Any]] = []
        self._table_cells: Counter[str] = Counter()
        self.generators: list[Any] = []
        for root in roots:
            self.add(root)

    def add(self, root: Any) -> None:
        waiting = [(type(root).__name__, root)]
        while waiting:
            name, value = waiting.pop()
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                waiting += self._parts(name, value)

    def _parts(self, name: str, value: Any) -> list[tuple[str, Any]]:
        """What it leads to, each with the name of the nearest variable."""
        kind = type(value)
        if issubclass(kind, _CONTAINERS):
            self._keep(name, value)
        elif _is_one_of(value, "pandas.DataFrame", "pandas.Series", "numpy.ndarray"):
            self._table_cells[name] += value.size
            if self._table_cells[name] <= _MOST_CELLS:
                self._tables.append((name, value, value.copy()))
        elif _is_own_generator(value):
            self.generators.append(value)
        if issubclass(kind, _HOLDERS):
            return [(name, part) for part in gc.get_referents(value) if type(part) not in _SCALARS]
        if kind is FunctionType and origin(value.__code__.co_filename) is Origin.USER:
            closure = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
            cells = [(variable, cell, _content(cell)) for variable, cell in closure]
            self._cells += cells
            parts = [(name, (value.__defaults__, value.__kwdefaults__)), *self._variables(value.__globals__)]
            return parts + [(variable, content) for variable, _, content in cells]
        if kind is FunctionType or kind.__name__ == "_lru_cache_wrapper":  # a library's decorator
            return [(name, vars(value).get("__wrapped__"))]
        if kind is SimpleNamespace or _is_users(value):
            return [(name, kind), *self._variables(getattr(value, "__dict__", {}))]
        return []

    def _variables(self, variables: Any) -> list[tuple[str, Any]]:
        if id(variables) in self._seen:
            return []
        self._seen[id(variables)] = variables
        self._keep(None, variables)
        return _own_variables(variables)

    def _keep(self, name: str | None, container: Any) -> None:
        self._live.append(container)
        self._copies.append(_copy(container))
        self._names.append(name)

    def is_intact(self) -> bool:
        has_same_cells = all(_content(cell) is old for _, cell, old in self._cells)
        return has_same_cells and _equal(self._live, self._copies) and not self._changed_tables()

    def _changed_tables(self) -> list[str]:
        return [name for name, live, copy in self._tables if not _is_same_table(live, copy)]

    def changed_names(self) -> list[str]:
        changed = self._changed_tables()
        changed += [name for name, cell, old in self._cells if not _may_be_set(old, _content(cell))]
        for name, live, copy in zip(self._names, self._live, self._copies, strict=True):
            if name is None:
                changed += [key for key, new in _own_variables(live) if not _may_be_set(copy.get(key), new)]
            elif not _equal(live, copy) and not _has_only_loaded(_copy(live), copy):
                changed.append(name)
        return changed


class _Leftovers:
    def __init__(self) -> None:
        self._roots: list[Any] = []
        self._snapshot: _Snapshot | None = None
        self._touched = False  # by a first use, or by a change
        self._changed: list[str] = []
        self._seed = 0  # of the present run
        self._first_draws: dict[Any, int] = {}  # of each generator, so that the user's own seed still counts
        self._lock = threading.RLock()

    def watch(self, value: Any) -> None:
        """A module or an object, as it is now that it has been loaded."""
        with self._lock:
            self._roots.append(value)
            if self._snapshot:
                self._snapshot.add(value)
                self._seed_new_generators()

    def start(self) -> None:
        """All that was done so far is the setting up, which every run is meant to see."""
        self._snapshot = _Snapshot(self._roots)

    def seed_generators(self, seed: int) -> None:
        """For the run that begins."""
        with self._lock:
            self._seed = seed
            for generator, first_draw in self._first_draws.items():
                _seed(generator, first_draw, seed)
            self._seed_new_generators()

    def _seed_new_generators(self) -> None:
        for generator in self._snapshot.generators if self._snapshot else ():
            if generator not in self._first_draws:
                self._first_draws[generator] = int(generator.random() * 2**32)
                _seed(generator, self._first_draws[generator], self._seed)

    def change(self, overlapped: bool) -> dict[str, Any] | None:
        """The event for a run that has just ended. It is spoilt if it may have seen what another one left."""
        with self._lock:
            is_spoilt = overlapped or self._touched
            if self._snapshot and not self._changed and not self._snapshot.is_intact():
                self._touched, self._changed = True, self._snapshot.changed_names()
                self.start()  # to take in what has been loaded
            return {"variable": self._changed[0], "is_spoilt": is_spoilt} if self._changed else None


leftovers = _Leftovers()


def _is_one_of(value: Any, *classes: str) -> bool:
    """By their dotted names, since a run need not have imported them."""
    places = (name.rpartition(".") for name in classes)
    return any(type(value) is getattr(sys.modules.get(module), name, None) for module, _, name in places)


def _is_same_table(one: Any, other: Any) -> bool:
    return one.equals(other) if hasattr(one, "equals") else one.tobytes() == other.tobytes()


def _is_own_generator(value: Any) -> bool:
    """The one behind the functions of `random` is seeded with the run's seed itself."""
    return _is_one_of(value, "random.Random", "numpy.random.Generator") and value is not vars(random)["_inst"]


def _seed(generator: Any, first_draw: int, seed: int) -> None:
    if isinstance(generator, random.Random):
        generator.seed(first_draw << 32 | seed)
    else:
        generator.bit_generator.state = type(generator.bit_generator)([first_draw, seed]).state


def _own_variables(variables: Any) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in list(variables.items()) if not str(name).startswith("__")]


def _has_only_loaded(now: Any, then: Any) -> bool:
    if not (isinstance(now, dict) and then.keys() <= now.keys()):
        return False
    differing = [key for key in now if key not in then or now[key] is not then[key]]
    return all(then.get(key) is None and _is_librarys(now[key]) for key in differing)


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
    """None while it is not assigned."""
    return next(iter(gc.get_referents(cell)), None)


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
    is_data = type(value) in _SCALARS or isinstance(value, _CONTAINERS) or _is_users(value)
    return callable(value) or not is_data
