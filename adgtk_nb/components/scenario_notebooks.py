"""What a scenario notebook declares, read without running a cell."""

import ast
import io
import json
import operator
import re
import tokenize
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..blueprint.files.project_files import MB, read_bytes
from ..blueprint.schema.codes import FileError
from ..blueprint.schema.parameter import MISSING, TYPES, Parameter, declared

MAX_BYTES = 100 * MB

_CONTAINERS: dict[str, Any] = {"list": list, "sequence": list, "dict": dict, "mapping": dict, "tuple": tuple}
_MAGIC = re.compile(r"^(\s*)[%!].*$", re.MULTILINE)
_PAPERMILL_TAGS = {"injected-parameters", "papermill-error-cell-tag"}


class Cell(NamedTuple):
    type: str
    source: str
    tags: tuple[str, ...]


@dataclass(frozen=True)
class Notebook:
    text: str
    cells: tuple[Cell, ...]
    parameters: dict[str, Parameter] | None  # None when no cell is tagged `parameters`
    is_python: bool

    @property
    def summary(self) -> str:
        """The first line of its text cells."""
        lines = (line for cell in self.cells if cell.type == "markdown" for line in cell.source.splitlines())
        return next(filter(None, (line.strip("# ") for line in lines)), "")


def read_notebook(path: Path) -> Notebook:
    """A scenario notebook, without the cells that papermill added. Raises FileError if it is damaged."""
    source = read_bytes(path, MAX_BYTES)
    try:
        text = source.decode("utf-8-sig")
        data = json.loads(text)
        all_cells = [_cell(cell) for cell in data["cells"]]
        spec = data.get("metadata", {}).get("kernelspec", {})
        is_python = str(spec.get("language", "python")).lower() == "python"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        message = f"it is not a notebook ({type(error).__name__}: {error}); save it again from JupyterLab"
        raise FileError(message, path, getattr(error, "lineno", None)) from None
    cells = tuple(cell for cell in all_cells if _PAPERMILL_TAGS.isdisjoint(cell.tags))
    tagged = [cell.source for cell in cells if cell.type == "code" and "parameters" in cell.tags]
    if len(tagged) > 1:
        raise FileError("several cells are tagged `parameters`; merge them into one", path)
    if not tagged:
        return Notebook(text, cells, None, is_python)
    try:
        parameters = cell_parameters(tagged[0]) if is_python else {}
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise FileError(f"its parameters cell is not valid Python: {error}", path) from None
    return Notebook(text, cells, parameters, is_python)


def _cell(data: Any) -> Cell:
    tags = data.get("metadata", {}).get("tags", ())
    return Cell(str(data["cell_type"]), "".join(data["source"]), tuple(map(str, tags)))


def cell_parameters(source: str) -> dict[str, Parameter]:
    """The names that a cell assigns. A comment at the end of the line is the parameter's help."""
    with warnings.catch_warnings(action="ignore"):
        try:
            tree = ast.parse(source)
        except SyntaxError:
            source = _MAGIC.sub(r"\1pass", source)
            tree = ast.parse(source)
    comments = {}
    with suppress(tokenize.TokenError):
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type == tokenize.COMMENT:
                comments[token.start[0]] = token.string.strip("# ")
    found: dict[str, Parameter] = {}
    for node in tree.body:
        if isinstance(node, ast.AnnAssign):
            targets: list[ast.expr] = [node.target]
            annotation = _type(node.annotation)
        elif isinstance(node, ast.Assign):
            targets, annotation = node.targets, MISSING
        else:  # after `if gpu: size = 64`, the default is unknown
            for part in ast.walk(node):
                if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store) and part.id in found:
                    found[part.id] = replace(found[part.id], default=MISSING, default_in_code=False)
            continue
        for target in targets:
            for name, value in _assigned(target, node.value):
                parameter = declared(name, annotation, _literal(value), comments.get(node.lineno, ""))
                found[name] = replace(parameter, required=node.value is None)
    return found


def _assigned(target: ast.expr, value: ast.expr | None) -> list[tuple[str, ast.expr | None]]:
    if isinstance(target, ast.Tuple):
        values = value.elts if isinstance(value, ast.Tuple) else []
        parts = values if len(values) == len(target.elts) else [None] * len(target.elts)
        return [pair for item, part in zip(target.elts, parts, strict=True) for pair in _assigned(item, part)]
    return [(target.id, value)] if isinstance(target, ast.Name) else []


def _literal(node: ast.expr | None) -> Any:
    try:
        value = ast.literal_eval(node) if node else MISSING
        repr(value)  # raises for a number of thousands of digits, which nothing could show
        return value
    except (ValueError, TypeError, OverflowError):
        return MISSING


def _type(node: ast.expr) -> Any:
    """The type that an annotation names, as far as it is made of built-in ones; else `Any`."""
    match node:
        case ast.Constant(value=None):
            return type(None)
        case ast.BinOp(op=ast.BitOr()):
            return _generic("Union", [node.left, node.right])
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return TYPES.get(name) or _CONTAINERS.get(name.lower(), Any)
        case ast.Subscript(value=ast.Name(id=name) | ast.Attribute(attr=name)):
            return _generic(name, node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])
    return Any


def _generic(name: str, arguments: list[ast.expr]) -> Any:
    if name == "Literal":
        values = tuple(map(_literal, arguments))
        return Literal[values] if values and all(isinstance(v, str | int | None) for v in values) else Any
    types = [_type(argument) for argument in arguments] or [Any]
    if name in ("Optional", "Union"):
        members = [*types, type(None)] if name == "Optional" else types
        return Any if Any in members else reduce(operator.or_, members)
    container = _CONTAINERS.get(name.lower(), Any)
    if (container, len(types)) in ((list, 1), (dict, 2)):
        return container[tuple(types)]
    return types[0] if name == "Annotated" else container
