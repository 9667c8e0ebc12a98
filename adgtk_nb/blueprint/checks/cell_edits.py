"""What cells have set in the user's modules, compared with what a new import of the files gives."""

import ast
import io
import linecache
import re
import sys
from collections.abc import Collection
from contextlib import redirect_stdout, suppress
from functools import lru_cache, reduce
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import NamedTuple

from ...components.fingerprints import Fingerprint
from ...components.importing import instructions, isolated_imports, parse
from ...components.registration import collecting
from ...errors import AdgtkError

MUTATORS = {
    *("add", "append", "clear", "discard", "extend", "insert", "pop"),
    *("remove", "reverse", "setdefault", "sort", "update"),
}
_SETTER = re.compile(r"(add|configure|register|set|update)(_\w+)?")

Place = tuple[ModuleType, str]  # a module, and a dotted name in it

# What a new import has agreed with. It is not asked again, since an import may load a model.
_confirmed: set[tuple[Place, str | None, str]] = set()


def edited_in_cells(
    modules: Collection[ModuleType], code: list[ast.stmt], root: Path, version: str
) -> list[Place]:
    """`code` is that of the files which runs import, and `version` their digest. A script is one cell."""
    main = vars(sys.modules["__main__"])
    sources = main.get("_ih") or ["".join(linecache.getlines(main.get("__file__", "")))]
    cells = [_read(source) for source in sources]
    used = _names_read(code).union(*(cell.used for cell in cells))
    live: dict[Place, str | None] = {}
    for target, is_call in dict.fromkeys(target for cell in cells for target in cell.targets):
        for module, name in _places(target, is_call, modules):
            variable = name.partition(".")[0]
            is_replaced = target.endswith(f".{variable}")
            is_class = isinstance(vars(module).get(variable), type)
            if is_replaced or is_class or variable in used:  # else only cells use it, and runs get a copy
                digest = _digest(module, name)
                if digest or not is_call:  # what a call adds to a database, say, is there for the runs too
                    live[module, name] = digest
    doubtful = [place for place, digest in live.items() if (place, digest, version) not in _confirmed]
    for place, digest in _as_imported(doubtful, root).items():
        if digest and digest == live[place]:
            _confirmed.add((place, digest, version))
    return [place for place in doubtful if (place, live[place], version) not in _confirmed]


class _Cell(NamedTuple):
    targets: list[tuple[str, bool]]  # what it assigns, or calls to change something; True for a call
    used: set[str]  # the attributes that its functions read


@lru_cache(4096)
def _read(source: str) -> _Cell:
    cell = _Cell([], set())
    for node in ast.walk(parse(source) or ast.Pass()):
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                cell.targets.append((ast.unparse(node), False))
            case ast.Call(ast.Name("setattr"), [holder, *_]):
                cell.targets.append((ast.unparse(holder), False))
            case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(_, name) as callee)):
                if name in MUTATORS or _SETTER.fullmatch(name):
                    cell.targets.append((ast.unparse(callee), True))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                cell.used.update(part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute))
    return cell


def _names_read(code: list[ast.stmt]) -> set[str]:
    names = set()
    for node in (node for statement in code for node in ast.walk(statement)):
        match node:
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()) | ast.alias(name):
                names.add(name)
    return names


def _places(target: str, is_call: bool, modules: Collection[ModuleType]) -> list[Place]:
    """What a target of the cells stands for in these modules."""
    holder = main = sys.modules["__main__"]
    name, *attributes = re.split(r"[^\w.]", target)[0].split(".")
    value = vars(main).get(name, sys.modules.get(name))
    while isinstance(value, ModuleType) and attributes:
        holder, name = value, attributes.pop(0)
        value = vars(holder).get(name)
    if is_call and isinstance(value, FunctionType):
        names = [step.argval for step in instructions(value.__code__) if step.opname == "STORE_GLOBAL"]
        return [(module, name) for module in modules if vars(module) is value.__globals__ for name in names]
    if is_call and not re.search(r"[^\w.]", target):
        attributes = attributes[:-1]  # the method
    places = [(holder, name)] if holder in modules else []
    if holder is main and value is not None:  # `from module import name`
        places = [(module, key) for module in modules for key, item in vars(module).items() if item is value]
    return [(module, ".".join([name, *attributes])) for module, name in places[:1]]


def _digest(module: ModuleType, name: str) -> str | None:
    """None for what cannot be pickled."""
    try:
        return Fingerprint(reduce(getattr, name.split("."), module)).digest
    except AttributeError:
        return "absent"
    except AdgtkError:
        return None


def _as_imported(places: list[Place], root: Path) -> dict[Place, str | None]:
    if not places:
        return {}
    packages = [module.__name__.partition(".")[0] for module, _ in places]
    with isolated_imports(root, packages), collecting(), redirect_stdout(io.StringIO()), suppress(Exception):
        return {(module, name): _digest(import_module(module.__name__), name) for module, name in places}
    return {}
