"""Checks that a command agent will find the project's files that it names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ...components.component import Component, Problem
from ...redaction import dotenv_values
from ..files.project_files import is_inside, named_paths, relative
from ..planning.experiment import Experiment
from ..planning.imports import script_imports
from ..planning.pins import command_words

_SCRIPTS = (".py", ".sh", ".js", ".mjs")
# In quotes or in a path, and not as the key of a mapping.
_NAME = re.compile(r"""(?<=["'/])(?<!\w\[["'])\w[\w./-]*(?=["'*)\n])(?!["']:)""")


def file_problems(agent: Component, experiment: Experiment) -> Iterator[Problem]:
    root, blueprint, words = experiment.root, experiment.blueprint, command_words(agent)
    inputs = [root / name for name in blueprint.inputs]
    for word in words:
        if _is_file(root, word) and not any(map((root / word).is_relative_to, inputs)):
            workspaces = (task.folder / "workspace" for task in experiment.tasks if task.folder)
            if not any(_is_file(workspace, word) for workspace in workspaces):
                message = f"it starts in a folder of its own, with no {word!r}; write '{{project}}/{word}'"
                yield Problem(message, "command")
    if blueprint.isolation.sandbox != "none":
        yield from _hidden_files(named_paths(words, root), inputs, root)


def _hidden_files(named: list[Path], inputs: list[Path], root: Path) -> Iterator[Problem]:
    """A program that falls back on a default where a file is absent would give no sign of it."""
    scripts = [
        path for path in named if path.suffix in _SCRIPTS and os.access(path, os.R_OK) and path.is_file()
    ]
    modules = [module for script in scripts for module in (script, *script_imports(script, root))]
    shown = [*named, *inputs, *modules]
    for module in modules:
        for file in _neighbours_named_in(module, root):
            if not any(file.is_relative_to(path) or path.is_relative_to(file) for path in shown):
                cause = f"{module.name} names {relative(root, file)!r}, which looks absent in the sandbox"
                yield Problem(
                    f"{cause}; if the program reads it, add it to `inputs`", "command", warning=True
                )


def _neighbours_named_in(script: Path, root: Path) -> Iterator[Path]:
    """`.env` counts if it has more than keys and addresses, which the gateway sets."""
    text = script.read_text("utf-8", "replace")
    for name in dict.fromkeys(_NAME.findall(text)):
        if is_inside(name) and os.path.exists(script.parent / name):  # noqa: PTH110  (a long name raises)
            yield script.parent / name
    if "dotenv" in text and any(not name.endswith(("_KEY", "_URL", "_BASE")) for name in dotenv_values(root)):
        yield root / ".env"


def _is_file(folder: Path, name: str) -> bool:
    return is_inside(name) and os.path.isfile(folder / name)  # noqa: PTH113  (a long name raises)
