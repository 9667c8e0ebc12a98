"""Digests of what a plan depends on.

A pin covers the whole of a thing. Its `shape` covers only what can change an answer, so that
rewording a description or raising a rate limit leaves paid runs standing.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from ..components.factory import Component
from ..schema.digests import digest, digest_path, digest_text
from ..schema.project_files import is_inside
from ..schema.task import Task
from .resolving import ResolvedComponent, ResolvedRuntime

_GRADES_ONLY = ("hidden_tests", "task.yaml")


@dataclass(frozen=True)
class Pin:
    name: str
    digest: str
    shape: str
    path: Path | None = None  # a file or folder that runs read as they go


def part_pins(part: ResolvedComponent, root: Path, arguments: Iterable[dict[str, Any]] = ()) -> Iterator[Pin]:
    own = component_pin(part.adapter)
    if descriptor := part.descriptor:
        whole = digest([descriptor.model_dump(exclude_defaults=True), own.digest])
        shape = digest([descriptor.version, descriptor.adapter, descriptor.config, own.shape])
        yield Pin(f"{descriptor.kind}:{descriptor.id}", whole, shape, own.path)
    if not descriptor or descriptor.id != part.adapter.id:
        yield own
    for given in [part.fixed, *arguments] if part.adapter.builtin else ():
        yield from command_pins(given.get("command") or (), root)


def component_pin(component: Component) -> Pin:
    name = f"{component.group}:{component.id}"
    if component.builtin:
        return Pin(name, component.source_digest, component.source_digest)
    if not (notebook := component.notebook):
        return Pin(name, component.source_digest, component.source_digest, component.file)
    cells = [(cell.type, cell.source, cell.tags) for cell in notebook.cells]
    return Pin(name, digest(cells), digest([cell for cell in cells if cell[0] == "code" and cell[1].strip()]))


def server_pins(server: ResolvedRuntime, root: Path) -> Iterator[Pin]:
    runtime = server.runtime
    command = runtime.command if server.lifecycle == "managed" else []
    shape = digest([runtime.version, runtime.base_url, command, server.mode])
    yield Pin(f"runtime:{runtime.id}", digest(runtime.model_dump(exclude_defaults=True)), shape)
    yield from command_pins(command, root)


def command_pins(command: Iterable[Any], root: Path) -> Iterator[Pin]:
    """The project's files that a command names, such as a server's script."""
    for word in command:
        name = str(word).removeprefix("{project}/")
        try:
            if is_inside(name) and (root / name).is_file():
                yield input_pin(name, root)
        except (OSError, ValueError):  # a word that cannot be a file's name
            continue


def input_pin(name: str, root: Path) -> Pin:
    content = digest_path(root / name)
    return Pin(f"input:{Path(name).as_posix()}", content, content, root / name)


def descriptor_pin(descriptor: Any) -> Pin:
    whole = digest(descriptor.model_dump(exclude_defaults=True))
    return Pin(f"{descriptor.kind}:{descriptor.id}", whole, digest(getattr(descriptor, "env", None)))


def answer_key(task: Task) -> list[Any]:
    """The part of a task that only grades."""
    return [task.expected, task.folder and digest_path(task.folder / "hidden_tests")]


def task_hash(task: Task) -> str:
    files = task.folder and digest_path(task.folder, skip=_GRADES_ONLY)
    return digest([task.id, task.input, task.category, task.difficulty, task.fields, files])


def tasks_digest(tasks: list[Task]) -> str:
    """Column by column, which is several times faster for a large dataset."""
    names = ("id", "input", "expected", "category", "difficulty", "fields")
    columns = [list(map(attrgetter(name), tasks)) for name in names]
    files = [digest_path(task.folder, skip=["task.yaml"]) for task in tasks if task.folder]
    return digest_text(json.dumps([columns, files]))
