"""Importing a project's Python modules as they are on disk now, isolated from other projects'."""

import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_PACKAGE = __name__.partition(".")[0]
_STANDARD_LIBRARY = str(Path(threading.__file__).parent)
_import_lock = threading.RLock()


def find_root(start: Path) -> Path | None:
    """The nearest folder at or above `start` that holds `blueprints/`."""
    return next((folder for folder in [start, *start.parents] if (folder / "blueprints").is_dir()), None)


def is_installed(file: str | Path) -> bool:
    """Whether a file belongs to an installed package or the standard library."""
    text = str(file)
    return "site-packages" in text or "dist-packages" in text or text.startswith(_STANDARD_LIBRARY)


def is_owned(file: str | Path | None, root: Path) -> bool:
    """Whether a file is the project's own, and not a library's in an environment that lies in it."""
    if not file or is_installed(file):
        return False
    return Path(file).is_relative_to(root) and not Path(file).is_relative_to(Path(__file__).parents[1])


class _UncachedLoader(SourceFileLoader):
    # Cached bytecode misses an edit made within the same second, and planning writes no file.
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _ProjectFinder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: list[Path] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if not (spec and spec.origin and spec.origin.endswith(".py") and is_owned(spec.origin, self.root)):
            return None
        spec.loader = _UncachedLoader(name, spec.origin)
        self.files.append(Path(spec.origin))
        return spec


@contextmanager
def from_source(root: Path) -> Iterator[list[Path]]:
    """Import the project's modules from their source. Yields the files that were read."""
    finder = _ProjectFinder(root)
    sys.meta_path.insert(0, finder)
    invalidate_caches()
    try:
        yield finder.files
    finally:
        sys.meta_path.remove(finder)


@contextmanager
def isolated_imports(root: Path, packages: Iterable[str]) -> Iterator[list[Path]]:
    """Like `from_source`, but its modules and `packages` run anew, and the interpreter is left as it was."""
    names = {entry.name.removesuffix(".py") for entry in root.iterdir()}.union(packages)

    def pop_project_modules() -> dict[str, ModuleType]:
        found = {}
        for name, module in list(sys.modules.items()):
            top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
            if top in (_PACKAGE, "__main__", *sys.builtin_module_names) or (file and is_installed(file)):
                continue
            if top in names or is_owned(file, root):
                found[name] = sys.modules.pop(name)
        return found

    with _import_lock:
        hidden, path, writes = pop_project_modules(), sys.path[:], sys.dont_write_bytecode
        sys.path.insert(0, str(root))
        sys.dont_write_bytecode = True
        try:
            with from_source(root) as files:
                yield files
        finally:
            pop_project_modules()
            sys.modules.update(hidden)
            sys.path[:], sys.dont_write_bytecode = path, writes


def run_bootstrap(root: Path) -> None:
    """Import the project's `bootstrap.py`, if it has one, and call its hooks."""
    if (root / "bootstrap.py").is_file():
        module = import_module("bootstrap")
        for hook in ("foundation", "builtin", "user_code"):
            if callable(function := getattr(module, hook, None)):
                function()


def import_name(module: str, qualname: str) -> Any:
    """The class or function of this qualified name."""
    return reduce(getattr, qualname.split("."), import_module(module))
