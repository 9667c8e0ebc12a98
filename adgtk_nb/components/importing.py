"""Importing a project's Python modules as they are on disk now, isolated from other projects'."""

import ast
import dis
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, lru_cache, reduce
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

OUR_FOLDER = Path(__file__).parents[1]

_NEVER_RUN_ANEW = {__name__.partition(".")[0], "__main__", *sys.builtin_module_names}
_STANDARD_LIBRARY = str(Path(threading.__file__).parent)
_import_lock = threading.RLock()


class Origin(Enum):
    """Whose a file is."""

    USER = auto()
    OURS = auto()
    LIBRARY = auto()
    PYTHON = auto()


def find_root(start: Path) -> Path | None:
    """The nearest folder at or above `start` that holds `blueprints/`."""
    return next((folder for folder in [start, *start.parents] if (folder / "blueprints").is_dir()), None)


def is_installed(file: str | Path) -> bool:
    """Whether a file belongs to the standard library or an installed package, wherever pip has put that."""
    text = str(file)
    if "site-packages" in text or "dist-packages" in text or text.startswith(_STANDARD_LIBRARY):
        return True
    for entry in [Path(file), *Path(file).parents][:-1]:
        with suppress(OSError):
            if entry.name in _installed_in(entry.parent, entry.parent.stat().st_mtime_ns):
                return True
    return False


@lru_cache(1024)
def _installed_in(folder: Path, modified: int) -> frozenset[str]:
    """The files and folders that `pip install --target` has put there."""
    records = [record.read_text("utf-8") for record in folder.glob("*.dist-info/RECORD")]
    return frozenset(line.split(",")[0].split("/")[0] for record in records for line in record.splitlines())


@cache
def origin(file: str) -> Origin:
    """For a kernel, which asks at each access to a file."""
    if Path(file).is_relative_to(OUR_FOLDER):
        return Origin.OURS
    if file.startswith("<frozen") or (file.startswith(_STANDARD_LIBRARY) and "-packages" not in file):
        return Origin.PYTHON
    return Origin.LIBRARY if is_installed(file) else Origin.USER


def is_owned(file: str | Path | None, root: Path) -> bool:
    """Whether a file is the project's own, and not a library's in an environment that lies in it."""
    if not file or not Path(file).is_relative_to(root):
        return False
    return not (Path(file).is_relative_to(OUR_FOLDER) or is_installed(file))


def parse(source: str | bytes) -> ast.Module | None:
    """None if it is not Python, which the run then reports."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """With those of the functions and comprehensions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def imported_names(code: CodeType) -> set[str]:
    """What the `import` statements in it may name."""
    found, module = set(), ""
    for step in instructions(code):
        if step.opname == "IMPORT_NAME":
            module = step.argval
            found.add(module)
        elif step.opname == "IMPORT_FROM":
            found.add(f"{module}.{step.argval}")
    return found


@dataclass(eq=False)
class _SourceFinder:
    """Imports the wanted files from their source, and reports each module once it has run."""

    is_wanted: Callable[[str], bool]
    report: Callable[[ModuleType], None]
    running: list[ModuleType] = field(default_factory=list)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if not (spec and spec.origin and spec.origin.endswith(".py") and self.is_wanted(spec.origin)):
            return None
        spec.loader = loader = _SourceLoader(name, spec.origin)
        loader.finder = self
        return spec


class _SourceLoader(SourceFileLoader):
    finder: _SourceFinder

    def get_code(self, fullname: str) -> CodeType:
        """Cached bytecode misses an edit made within the same second, and planning writes no file."""
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        """A module may fill the data of one that it imports, so only the outermost reports them all."""
        is_outermost = not self.finder.running
        self.finder.running.append(module)
        try:
            super().exec_module(module)
        finally:
            while is_outermost and self.finder.running:
                self.finder.report(self.finder.running.pop())


def import_from_source(report: Callable[[ModuleType], None]) -> None:
    """From now on, import all of the user's modules from their source, and report each once it has run."""
    finder = _SourceFinder(lambda file: origin(file) is Origin.USER, report)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)


@contextmanager
def isolated_imports(root: Path, packages: Iterable[str]) -> Iterator[list[ModuleType]]:
    """Run `packages` and the project's modules, which it yields, anew. The interpreter is left as it was."""
    names = {entry.name.removesuffix(".py") for entry in root.iterdir()}.union(packages)

    def pop_project_modules(among: Iterable[str]) -> dict[str, ModuleType]:
        found = {}
        for name in among:
            top = name.partition(".")[0]
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if top in _NEVER_RUN_ANEW or (file and is_installed(file)):
                continue
            if top in names or is_owned(file, root):
                found[name] = sys.modules.pop(name)
        return found

    with _import_lock:
        hidden = pop_project_modules(list(sys.modules))
        others, path, writes = set(sys.modules), sys.path[:], sys.dont_write_bytecode
        sys.path.insert(0, str(root))
        sys.dont_write_bytecode = True
        modules: list[ModuleType] = []
        finder = _SourceFinder(lambda file: is_owned(file, root), modules.append)
        sys.meta_path.insert(0, finder)
        invalidate_caches()
        try:
            yield modules
        finally:
            sys.meta_path.remove(finder)
            pop_project_modules(set(sys.modules) - others)
            sys.modules.update(hidden)
            sys.path[:], sys.dont_write_bytecode = path, writes


def run_bootstrap(root: Path) -> None:
    """Import the project's `bootstrap.py`, if it has one, and call its hooks."""
    if (root / "bootstrap.py").is_file():
        module = import_module("bootstrap")
        for hook in ("foundation", "builtin", "user_code"):
            function = getattr(module, hook, None)
            if callable(function):
                function()


def import_name(module: str, qualname: str) -> Any:
    """The class or function of this qualified name."""
    return reduce(getattr, qualname.split("."), import_module(module))
