"""An object from a cell as it is at plan time: its pin and its source, and the pickle that a run loads."""

import ast
import io
import linecache
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent
from types import CodeType
from typing import Any

from ..blueprint.schema.digests import digest
from ..errors import AdgtkError
from ..redaction import hide
from .clients import module_settings
from .fingerprints import Fingerprint, Pickler
from .importing import instructions, is_installed, parse

Definitions = dict[tuple[str, int], str]  # source text, by its file's name and its first line

_COMPUTING = {
    *("adgtk_nb", "ast", "builtins", "collections", "dataclasses", "datetime", "decimal", "difflib", "enum"),
    *("fractions", "functools", "itertools", "json", "math", "operator", "re", "statistics", "string"),
    *("textwrap", "time", "types", "typing", "unicodedata"),
}
_REACHING = {"open", "exec", "eval", "__import__"}
_ADDRESSES = ("api_base", "azure_endpoint", "base_url")


@dataclass(frozen=True)
class Snapshot:
    digest: str
    definitions: Definitions
    modules: tuple[str, ...]  # those that a run imports for it
    folders: tuple[str, ...]  # where the notebook finds the user's modules, from the project's root
    only_computes: bool  # it can use no file, working directory or random generator
    keys: tuple[str, ...] = field(default=(), repr=False)  # of its clients and variables
    settings: dict[tuple[str, str], Any] = field(default_factory=dict, repr=False, compare=False)
    python: str = "{}.{}".format(*sys.version_info)

    @property
    def source(self) -> str:
        """Of the functions and classes that it reaches. The values of variables are not in it."""
        return "\n\n".join(dict.fromkeys(map(dedent, self.definitions.values()))) + "\n"

    def prepare(self, root: Path) -> None:
        """Let a run's process find its modules, and show its lines in tracebacks."""
        if self.python != Snapshot.python:
            cause = f"an object from Python {self.python} cannot be loaded in Python {Snapshot.python}"
            raise AdgtkError(f"{cause}; use one version everywhere, or register it in bootstrap.py")
        for (file, first), text in self.definitions.items():
            lines = linecache.getlines(file)[:]
            lines += ["\n"] * (first - 1 - len(lines))
            own = [f"{line}\n" for line in text.split("\n")]
            lines[first - 1 : first - 1 + len(own)] = own
            linecache.cache[file] = 0, None, lines, file
        for key in self.keys:
            hide(key)
        for (module, name), value in self.settings.items():
            setattr(import_module(module), name, value)
        folders = [str(root / folder) for folder in self.folders]
        sys.path[:] = dict.fromkeys([*folders, *sys.path])


def pickled(value: Any) -> bytes:
    """It may hold a secret, so it goes into no file."""
    file = io.BytesIO()
    try:
        Pickler(file).dump(value)
    except Exception as error:
        raise AdgtkError(f"it cannot be sent to a run ({error}); move it to a module") from None
    return file.getvalue()


def take_snapshot(value: Any, root: Path) -> Snapshot:
    """Raises AdgtkError if the object cannot be sent to a run."""
    fingerprint = Fingerprint(value)
    pickled(value)
    path = [entry.resolve() for entry in [*map(Path, sys.path), *_homes(fingerprint.modules)]]
    own = [folder for folder in path if folder.is_dir() and not is_installed(folder)]
    folders = [(folder.relative_to(root) if folder.is_relative_to(root) else folder) for folder in own]
    packages = {module.partition(".")[0] for module in fingerprint.modules}
    steps = [step for code in fingerprint.code for step in instructions(code)]
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    has_own_modules = not all(map(is_installed, _homes(packages)))  # which may use any library
    settings = module_settings(sys.modules if has_own_modules else packages)
    addresses = sorted(str(value) for (_, name), value in settings.items() if name in _ADDRESSES)
    keys = {str(value) for (_, name), value in settings.items() if name == "api_key"}
    return Snapshot(
        digest(" ".join([fingerprint.digest, *addresses])),
        _definitions(fingerprint.code),
        tuple(sorted(fingerprint.modules)),
        tuple(dict.fromkeys([*map(Path.as_posix, folders), "."])),
        only_computes=packages <= _COMPUTING and names.isdisjoint(_REACHING),
        keys=tuple(sorted(keys | fingerprint.keys | fingerprint.typed_keys)),
        settings=settings,
    )


def _homes(modules: Iterable[str]) -> Iterator[Path]:
    """The folders that hold these modules. That of an editable install need not be on `sys.path`."""
    for name in sorted({module.partition(".")[0] for module in modules} - {"", __name__.partition(".")[0]}):
        with suppress(ValueError):  # a module that was made by hand has no spec
            spec = find_spec(name)
            if spec and spec.origin and spec.has_location:
                yield Path(spec.origin).parents[1 if spec.submodule_search_locations else 0]


def _definitions(functions: Iterable[CodeType]) -> Definitions:
    """Each function's own text, or its class's: the rest of a cell may assign a secret."""
    found = {}
    for code in functions:
        if not is_installed(code.co_filename):
            texts = _index("".join(linecache.getlines(code.co_filename)))
            if (code.co_name, code.co_firstlineno) in texts:
                first_line, text = texts[code.co_name, code.co_firstlineno]
                found[code.co_filename, first_line] = text
    return found


@lru_cache(64)
def _index(source: str) -> dict[tuple[str, int], tuple[int, str]]:
    """By a function's name and first line: the first line and the text of its definition."""
    tree = parse(source)
    if not tree:  # a script that has been edited since it started
        return {}
    found: dict[tuple[str, int], tuple[int, str]] = {}
    lines = source.split("\n")
    for parent in ast.walk(tree):
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Lambda):
                key, text = ("<lambda>", node.lineno), ast.get_source_segment(source, node) or ""
                found[key] = node.lineno, f"{found[key][1]}; {text}" if key in found else text
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                whole = parent if isinstance(parent, ast.ClassDef) else node
                text = "\n".join(lines[_first_line(whole) - 1 : whole.end_lineno])
                found[node.name, _first_line(node)] = _first_line(whole), text
    return found


def _first_line(definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> int:
    return min(node.lineno for node in (definition, *definition.decorator_list))
