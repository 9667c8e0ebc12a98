"""The digest of an object with all that it reaches, which is the same in every process.

A pickle's bytes would not do: they hold file names, line numbers and the order of sets. Code counts as
it was compiled, since that is what runs, whatever its cell or file says by now.
"""

import hashlib
import io
import marshal
import os
import pickle
import re
import sys
from collections.abc import Iterator
from functools import cached_property, lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from ..errors import AdgtkError
from ..redaction import api_keys
from . import clients
from .importing import imported_names, instructions, is_installed
from .library_state import as_unused, function_attributes

_SCALARS = {type(None), bool, int, float, complex, str, bytes}
_CACHED_FUNCTION = type(lru_cache(len))
_HEAP_TYPE = 1 << 9  # the flag of a class that a `class` statement made
# What Python and pydantic add to a class by themselves. It holds addresses, or comes with use.
_BOOKKEEPING = re.compile(
    r"__(dict|weakref|module|firstlineno|static_attributes|slotnames|signature|pydantic_(?!fields__)\w+)__|_abc_impl"
)


class Pickler(cloudpickle.Pickler):
    """Also sends SDK clients and a cell's cached function, and leaves a run its own `os.environ`."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop the file name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if value is os.environ:
            return getattr, (os, "environ")
        if isinstance(value, _CACHED_FUNCTION) and value.__module__ == "__main__":
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, cached_property) and hasattr(value, "lock"):  # as it has before Python 3.12
            return type(value), (value.func,), {"attrname": value.attrname}
        unused = as_unused(value)
        if unused is not value:
            return unused.__reduce_ex__(4)
        reduced = clients.reduce_client(value)
        return super().reducer_override(value) if reduced is NotImplemented else reduced


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return lru_cache(**options)(function)


class Fingerprint:
    """Raises AdgtkError, with the variable's name, for what cannot be pickled.

    Attributes:
        digest: of the object.
        code: that of the functions which travel whole, since no run could import them.
        modules: the names of those that a run imports for it.
        keys: of its clients, which are not in the digest.
        typed_keys: those in its variables.
    """

    def __init__(self, value: Any) -> None:
        self.code: list[CodeType] = []
        self.modules: set[str] = set()
        self._pickler = Pickler(io.BytesIO())
        self._seen: dict[int, tuple[str, Any]] = {}  # holding an object keeps its id unique
        self._variables: list[tuple[str, Any]] = []  # the way from the object to the present one
        self._depth = 0
        self.keys: set[str] = set()
        self.typed_keys: set[str] = set()
        try:
            self.digest = self._of(value)
            if self.keys:  # what holds a client may hold its key too, and may have come first
                self._seen.clear()
                self.digest = self._of(value)
        except Exception as error:  # a class's own `__reduce__` may raise anything
            raise AdgtkError(self._refusal(error)) from None

    def _refusal(self, error: Exception) -> str:
        if not self._variables:
            return f"it cannot be sent to a run ({error}); pass a function or a class that creates it"
        name, value = self._variables[-1]
        return (
            f"it uses `{name}`, of type {type(value).__name__}, which cannot be sent to a run ({error}); "
            "create that inside the function, or in the `__init__` of a class"
        )

    def _of(self, value: Any) -> str:
        if type(value) in _SCALARS:
            return "key" if type(value) is str and value in self.keys else repr(value)
        if id(value) not in self._seen:
            self._depth += 1
            self._seen[id(value)] = f"cycle to {self._depth}", value
            text = f"{type(value).__qualname__}({','.join(self._parts(value))})"
            self._seen[id(value)] = hashlib.sha256(text.encode(errors="replace")).hexdigest(), value
            self._depth -= 1
        return self._seen[id(value)][0]

    def _parts(self, value: Any) -> list[str]:
        kind = type(value)
        if kind in (list, tuple):
            return [self._of(item) for item in value]
        if kind is dict:
            return [self._of(item) for pair in value.items() for item in pair]
        if kind in (set, frozenset):
            return sorted(map(self._of, value))
        if isinstance(value, ModuleType):
            return [self._imported(value.__name__)]
        if isinstance(value, FunctionType | type):
            return self._definition(value)
        if kind is CodeType:
            shape = [value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount]
            names = [value.co_name, value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars]
            flags = value.co_flags & 0xFFFF  # without the `__future__` imports of earlier cells
            return self._parts([value.co_code, value.co_exceptiontable, value.co_consts, flags, shape, names])
        return self._parts(self._contents(value))

    def _imported(self, module: str) -> str:
        if module == "__main__":
            raise pickle.PicklingError("a run cannot import it from the notebook")
        self.modules.add(module)
        return module

    def _contents(self, value: Any) -> list[Any]:
        """What pickle would keep of an instance; of a table, its values, however they lie in memory."""
        if clients.is_client(value):
            self.keys |= clients.keys(value)
            return clients.identity(value)
        if clients.is_http_client(value):
            return [type(value), str(value.base_url)]
        pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
        if pandas and type(value) is pandas.DataFrame:
            return [value.columns, value.index, [column.array for _, column in value.items()], value.attrs]
        if pandas and isinstance(value, pandas.arrays.ArrowExtensionArray):
            return [str(value.dtype), value.tolist()]
        if numpy and type(value) is numpy.ndarray and not value.dtype.hasobject:
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        reduced = self._pickler.reducer_override(value)
        if reduced is NotImplemented:
            reducer = self._pickler.dispatch_table.get(type(value))
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # a module's global
            return [self._imported(pickle.whichmodule(value, reduced)), reduced]  # type: ignore[attr-defined]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _definition(self, value: Any) -> list[str]:
        built_in = isinstance(value, type) and not value.__flags__ & _HEAP_TYPE
        if built_in or self._pickler.reducer_override(value) is NotImplemented:
            return [self._imported(value.__module__), value.__qualname__]
        if isinstance(value, type):
            members = {name: item for name, item in vars(value).items() if not _BOOKKEEPING.fullmatch(name)}
            validators = re.sub(
                r"cls_ref='.*?'| at 0x\w+", "", repr(vars(value).get("__pydantic_decorators__"))
            )
            outline = [value.__name__, type(value), value.__bases__, validators]
            return [*self._parts(outline), *self._named(members)]
        self.code.append(value.__code__)
        self.modules |= imported_names(value.__code__)
        outline = [
            value.__name__,
            value.__doc__,
            value.__code__,
            value.__annotations__,
            function_attributes(value),
        ]
        return [*self._parts(outline), *self._named(_defaults(value)), *self._named(_variables(value))]

    def _named(self, variables: dict[str, Any]) -> Iterator[str]:
        self.typed_keys |= api_keys(variables)
        for name, value in sorted(variables.items()):
            self._variables.append((name, value))
            yield f"{name}={self._of(value)}"
            self._variables.pop()


def _defaults(function: FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return dict(positional) | (function.__kwdefaults__ or {})


def _variables(function: FunctionType) -> dict[str, Any]:
    """The globals and the closure that it reads, and the submodules that it reaches through them."""
    steps = list(instructions(function.__code__))
    read = {step.argval for step in steps if step.opname.endswith(("_GLOBAL", "LOAD_NAME"))}
    found = {name: function.__globals__[name] for name in read & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[f"{name} " if name in found else name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    modules = [value for value in found.values() if isinstance(value, ModuleType)]
    for module in modules:
        if not is_installed(vars(module).get("__file__") or ""):  # a library loads its parts when used
            inner = {f"{module.__name__}.{name}" for name in attributes} & sys.modules.keys()
            found |= {name: sys.modules[name] for name in inner}
            modules += [sys.modules[name] for name in inner if sys.modules[name] not in modules]
    return found
