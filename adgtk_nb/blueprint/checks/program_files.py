"""Checks that a command agent will find the project's files that it names."""

import os
from collections.abc import Iterator
from pathlib import Path

from ...components.component import Component, Problem
from ..files.project_files import is_inside, relative
from ..planning.experiment import Experiment
from ..planning.imports import script_imports, texts_in
from ..planning.pins import command_words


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
        named = [root / word.partition("{project}/")[2] for word in words if "{project}/" in word]
        yield from _hidden_files(named, inputs, root)


def _hidden_files(named: list[Path], inputs: list[Path], root: Path) -> Iterator[Problem]:
    """A program that falls back on a default where a file is absent would give no sign of it."""
    scripts = [path for path in named if path.suffix == ".py" and os.access(path, os.R_OK) and path.is_file()]
    modules = [module for script in scripts for module in (script, *script_imports(script, root))]
    for module in modules:
        names = [text for text in texts_in(module) if not Path(text).name.startswith(".")]  # not `.env`
        for file in (module.parent / name for name in names if _is_file(module.parent, name)):
            if not any(map(file.is_relative_to, [*named, *inputs, *modules])):
                cause = f"{module.name} names {relative(root, file)!r}, which looks absent in the sandbox"
                yield Problem(
                    f"{cause}; if the program reads it, add it to `inputs`", "command", warning=True
                )


def _is_file(folder: Path, name: str) -> bool:
    return is_inside(name) and os.path.isfile(folder / name)  # noqa: PTH113  (a long name raises)
