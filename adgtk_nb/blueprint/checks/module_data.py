"""Finding a module's data that was changed in a cell. Runs import the file, so they would not see it.

A constant is compared with the file's text, whatever changed it. For a value that the module computes, it
takes a new import to tell, so that is done only for what the cells' own code sets.
"""

import ast
import builtins
import dataclasses
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

from ...components.factory import Factory
from ...components.importing import parse
from ..planning.pins import Pin
from ..schema.codes import Finding
from ..schema.digests import digest
from .cell_edits import MUTATORS, edited_in_cells

_BUILTINS = {name: getattr(builtins, name) for name in ("dict", "frozenset", "list", "set", "tuple")}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)

# What each file gave at earlier plans. A module that still has that is only older than its file.
_given_before: WeakKeyDictionary[ModuleType, list[dict[str, Any]]] = WeakKeyDictionary()


def check_module_data(pins: Iterable[Pin], factory: Factory) -> Iterator[Finding]:
    files = {os.path.normpath(pin.path): pin.digest for pin in pins if pin.path and pin.path.suffix == ".py"}
    modules = {}
    for module in list(sys.modules.values()) if files else ():
        file = getattr(module, "__dict__", {}).get("__file__")
        if file in files and module.__name__ != "__main__":
            modules[module] = file
    if not modules:
        return
    bodies = {
        file: getattr(parse(Path(file).read_bytes()), "body", []) for file in files if Path(file).is_file()
    }
    statements = [statement for body in bodies.values() for statement in body]
    changed = [
        (module, name)
        for module, file in modules.items()
        for name in _changed_constants(module, bodies.get(file, []), statements)
    ]
    for module, name in changed or edited_in_cells(modules, statements, factory.root, digest(files)):
        message = (
            f"`{module.__name__}.{name}` has another value here than in {factory.relative(modules[module])}, "
            "which runs import; make it a parameter, or edit the file and restart the kernel"
        )
        yield Finding("component_not_importable", message)


def _changed_constants(module: ModuleType, body: list[ast.stmt], statements: list[ast.stmt]) -> Iterator[str]:
    given, assignments = _plain_values(module, body)
    earlier = _given_before.setdefault(module, [])
    if given not in earlier:
        earlier.append(given)
    others = [statement for statement in statements if statement not in assignments]
    set_at_import = _assigned(_run_at_import(others))
    set_by_functions = _assigned(others)
    for name in given.keys() & vars(module).keys() - set_at_import:
        is_empty = not (any(given[name].values()) if isinstance(given[name], dict) else given[name])
        is_filled_on_use = is_empty and name in set_by_functions
        values = [values[name] for values in earlier if name in values]
        if not (is_filled_on_use or any(_same(vars(module)[name], value) for value in values)):
            yield name


def _plain_values(module: ModuleType, body: list[ast.stmt]) -> tuple[dict[str, Any], list[ast.stmt]]:
    """The variables whose values follow from the text alone, and the statements that assign them."""
    records = {name: value for name, value in vars(module).items() if _is_record(value)}
    values: dict[str, Any] = {}
    assignments: list[ast.stmt] = []
    for statement in body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if value:
                if not any(isinstance(node, ast.Lambda) for node in ast.walk(value)):
                    with suppress(Exception):  # it names something that only running the module would give
                        code = compile(ast.Expression(value), "<string>", "eval")
                        values[name] = eval(code, {"__builtins__": _BUILTINS, **records, **values})
                        assignments.append(statement)
    return values, assignments


def _is_record(value: Any) -> bool:
    """Whether it is a class whose instances only hold their arguments, and are compared by them."""
    if not isinstance(value, type) or hasattr(value, "__post_init__"):
        return False
    return value is SimpleNamespace or (dataclasses.is_dataclass(value) and "__eq__" in vars(value))


def _run_at_import(statements: list[ast.stmt]) -> list[ast.AST]:
    """All but the definitions, and of those the ones that are called or used as decorators."""
    definitions = {each.name: each for each in statements if isinstance(each, _DEFINITIONS)}
    found: list[ast.AST] = [each for each in statements if not isinstance(each, _DEFINITIONS)]
    found += [decorator for definition in definitions.values() for decorator in definition.decorator_list]
    for node in found:
        found += [definitions.pop(name) for name in _names(node) & definitions.keys()]
    return found


def _assigned(code: Iterable[ast.AST]) -> set[str]:
    """The names of the variables that it may assign, or change in place."""
    names = set()
    for node in (node for part in code for node in ast.walk(part)):
        match node:
            case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                names |= _names(node)
            case ast.Subscript(container, _, ast.Store() | ast.Del()):
                names |= _names(container)
            case ast.Call(ast.Attribute(container, method)) if method in MUTATORS:
                names |= _names(container)
            case ast.Expr(ast.Call(args=[ast.Name(name), *_])):  # as `random.shuffle(ITEMS)` does
                names.add(name)
    return names


def _names(code: ast.AST) -> set[str]:
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(code)}


def _same(live: Any, given: Any) -> bool:
    with suppress(Exception):  # an array has no single answer
        return type(live) is type(given) and bool(live == given)
    return False
