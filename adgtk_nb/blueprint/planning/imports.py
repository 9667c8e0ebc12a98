"""The project's own Python modules that a component imports, found without running it."""

import ast
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path

from ...components.component import Component
from ...components.importing import is_owned, parse


def imported_files(component: Component, root: Path, skip: Collection[Path]) -> list[Path]:
    """Directly or through one another. The files in `skip` are left out, with their imports."""
    queue: list[tuple[str | bytes, Path]] = []
    notebook, snapshot = component.notebook, component.snapshot
    if notebook:
        queue = [(cell.source, root) for cell in notebook.cells if cell.type == "code"]
    elif component.file and is_owned(component.file, root):
        queue = [(component.file.read_bytes(), component.file.parent)]
    elif snapshot:
        source = "".join(f"import {name}\n" for name in snapshot.modules)
        folders = [root / folder for folder in snapshot.folders]
        return [file for folder in folders for file in reached_files([(source, folder)], folder, skip=())]
    return reached_files(queue, root, skip)


def script_imports(script: Path, root: Path) -> list[Path]:
    """Those of a program, which finds modules beside itself too."""
    found = [
        reached_files([(script.read_bytes(), script.parent)], top, skip=()) for top in (script.parent, root)
    ]
    return list(dict.fromkeys(file for files in found for file in files))


def reached_files(queue: list[tuple[str | bytes, Path]], root: Path, skip: Collection[Path]) -> list[Path]:
    found: list[Path] = []
    for source, folder in queue:
        for level, name in _imports(source):
            start = Path(folder, *[".."] * (level - 1)).resolve() if level else root
            for file in _files(start, name):
                if file not in found and file not in skip and is_owned(file, root) and file.is_file():
                    found.append(file)
                    queue.append((file.read_bytes(), file.parent))
    return found


def _files(folder: Path, name: str) -> Iterator[Path]:
    for module in filter(None, name.split(".")):
        yield from (folder / f"{module}.py", folder / module / "__init__.py")
        folder /= module


@lru_cache(512)
def _imports(source: str | bytes) -> list[tuple[int, str]]:
    """Each import's leading dots and dotted name. Of a cell with magics, the lines that parse alone."""
    tree = parse(source)
    if not tree:
        lines = source.splitlines() if isinstance(source, str) else []
        alone = (re.sub(r"\(.*", "*", line.strip()) for line in lines if "import " in line)
        return [found for line in alone for found in _imports(line)] if len(lines) > 1 else []
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            found += [(node.level, f"{node.module or ''}.{alias.name}") for alias in node.names]
    return found
