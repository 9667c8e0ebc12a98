"""Digests of what a plan depends on.

A pin covers the whole of a thing. Its `behaviour` covers only what can change an answer, so
that paid runs are still reused after a description is reworded or a rate limit is raised.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from ...components.component import Component
from ...components.factory import Factory
from ..checks.resolving import ResolvedRuntime
from ..files.project_files import is_inside, named_paths
from ..schema.digests import LINE_ENDS, digest, digest_path, digest_text, source_digests
from ..schema.task import Task
from .imports import imported_files, script_imports
from .installations import started_packages

_GRADING_FILES = ("hidden_tests", "task.yaml")


@dataclass(frozen=True)
class Pin:
    name: str
    digest: str
    path: Path | None = None  # a file or folder that runs read as they go
    behaviours: tuple[str, ...] = ()  # if less than the whole matters: its digest for each of `LINE_ENDS`
    in_setup_hash: bool = True  # else runs record it beside that hash, whose definition cannot change
    in_grading_hash: bool = True

    def behaviour(self, line_ends: int = 0) -> str:
        """A thing with no line ends of its own has one digest for all."""
        return self.behaviours[line_ends % len(self.behaviours)] if self.behaviours else self.digest


def component_pins(component: Component, factory: Factory, confined: bool) -> Iterator[Pin]:
    """Its descriptor, its adapter and the project's files that they or its command use."""
    adapter, descriptor, root = component.adapter, component.descriptor, factory.root
    code = adapter_pin(adapter)
    if descriptor:
        whole = digest([descriptor.model_dump(exclude_defaults=True), code.digest])
        own = [descriptor.version, descriptor.adapter, descriptor.config]
        behaviour = tuple(digest([*own, code.behaviour(ends)]) for ends in LINE_ENDS)
        yield Pin(f"{descriptor.kind}:{descriptor.id}", whole, code.path, behaviour)
    if not descriptor or descriptor.id != adapter.id:  # else the descriptor's pin has its name, and covers it
        yield code
    if not adapter.builtin:
        # Other components' files are in no hash. They do not count for bootstrap.py, which imports them all.
        others = {other.file for other in factory.components.values() if other.file}
        hashed = imported_files(adapter, root, skip=others)
        imported = hashed if adapter.file == root / "bootstrap.py" else imported_files(adapter, root, skip=())
        for file in imported:
            yield _module_pin(file, root, hashed=file in hashed)
    yield from _program_pins(command_words(component), root, confined)


def _program_pins(words: Sequence[str], root: Path, confined: bool) -> Iterator[Pin]:
    """All of the user's that the sandbox shows. Without one, a named folder may be for the output."""
    named = list(command_pins(words, root))
    yield from named
    scripts = [pin.path for pin in named if pin.path and pin.path.suffix == ".py"]
    used = [module for script in scripts for module in script_imports(script, root)]
    used += started_packages(words, scripts + used, root) if words else []
    if confined:
        used += (folder for folder in named_paths(words, root) if folder.is_dir())
    yield from (_module_pin(path, root, hashed=False) for path in used if not root.is_relative_to(path))


def _module_pin(file: Path, root: Path, hashed: bool) -> Pin:
    pin = input_pin(os.path.relpath(file, root), root)
    return replace(pin, path=file, in_setup_hash=hashed, in_grading_hash=hashed)


def adapter_pin(component: Component) -> Pin:
    name = f"{component.group}:{component.id}"
    if component.snapshot:
        return Pin(name, component.snapshot.digest)
    if component.builtin:  # by name only, so that upgrading the library repeats no run
        return Pin(name, digest([component.group, component.id]))
    if not component.notebook:
        return Pin(name, component.source_digests[0], component.file, component.source_digests)
    code = [cell for cell in component.notebook.cells if cell.type == "code" and cell.source.strip()]
    return Pin(name, digest(component.notebook.cells), behaviours=(digest(code),))


def runtime_pins(server: ResolvedRuntime, root: Path) -> Iterator[Pin]:
    runtime = server.runtime
    command = runtime.command if server.lifecycle == "managed" else []
    behaviour = [runtime.version, runtime.base_url, command, server.mode]
    if runtime.api not in (None, "chat"):  # the default is left out, so that stored runs keep their hash
        behaviour.append(runtime.api)
    yield replace(descriptor_pin(runtime), behaviours=(digest(behaviour),))
    yield from command_pins(command, root)


def command_words(component: Component) -> tuple[str, ...]:
    """A built-in's `command` and its descriptor's, with their `env` as NAME=VALUE."""
    words: list[str] = []
    for arguments in (component.fixed, component.arguments):
        if component.builtin and arguments.get("command"):
            variables = (component.fixed | arguments).get("env") or {}
            words += map(str, arguments["command"])
            words += (f"{name}={value}" for name, value in variables.items())
    return tuple(words)


def command_pins(command: Iterable[Any], root: Path) -> Iterator[Pin]:
    """The project's files that a command names, such as a server's script."""
    for word in map(str, command):
        option = re.fullmatch(r"[\w.-]+=\{project\}/(.+)", word)
        name = option[1] if option else word.removeprefix("{project}/")
        if is_inside(name) and os.path.isfile(root / name):  # noqa: PTH113  (Path.is_file raises for a long word)
            yield replace(input_pin(name, root), in_setup_hash=not option)


def input_pin(name: str, root: Path) -> Pin:
    label, path = f"input:{Path(name).as_posix()}", root / name
    if path.suffix == ".py":
        digests = source_digests(path)
        return Pin(label, digests[0], path, digests)
    return Pin(label, digest_path(path), path)


def descriptor_pin(descriptor: Any) -> Pin:
    whole = digest(descriptor.model_dump(exclude_defaults=True))
    return Pin(
        f"{descriptor.kind}:{descriptor.id}", whole, behaviours=(digest(getattr(descriptor, "env", None)),)
    )


def answer_key(task: Task) -> list[Any]:
    """What only an evaluator sees of a task."""
    return [task.expected, task.folder and digest_path(task.folder / "hidden_tests")]


def task_hash(task: Task) -> str:
    """Covers what an agent sees of a task."""
    files = task.folder and digest_path(task.folder, skip=_GRADING_FILES)
    return digest([task.id, task.input, task.category, task.difficulty, task.fields, files])


def tasks_digest(tasks: Sequence[Task]) -> str:
    """Column by column, which is several times faster for a large dataset."""
    names = ("id", "input", "expected", "category", "difficulty", "fields")
    columns = [list(map(attrgetter(name), tasks)) for name in names]
    files = [digest_path(task.folder, skip=["task.yaml"]) for task in tasks if task.folder]
    return digest_text(json.dumps([columns, files]))
