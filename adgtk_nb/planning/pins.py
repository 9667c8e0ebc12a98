"""Digests of what a plan depends on.

A pin covers the whole of a thing. Its `behaviour_digest` covers only what can change an answer, so
that paid runs are still reused after a description is reworded or a rate limit is raised.
"""

import json
import os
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

_GRADING_FILES = ("hidden_tests", "task.yaml")


@dataclass(frozen=True)
class Pin:
    name: str
    digest: str
    behaviour_digest: str
    path: Path | None = None  # a file or folder that runs read as they go


def component_pins(component: ResolvedComponent) -> Iterator[Pin]:
    """Its descriptor and its adapter. With one id for both, the descriptor's pin covers the two."""
    adapter = adapter_pin(component.adapter)
    if descriptor := component.descriptor:
        whole = digest([descriptor.model_dump(exclude_defaults=True), adapter.digest])
        behaviour = digest(
            [descriptor.version, descriptor.adapter, descriptor.config, adapter.behaviour_digest]
        )
        yield Pin(f"{descriptor.kind}:{descriptor.id}", whole, behaviour, adapter.path)
    if not descriptor or descriptor.id != component.adapter.id:
        yield adapter


def adapter_pin(component: Component) -> Pin:
    name = f"{component.group}:{component.id}"
    if snapshot := component.snapshot:
        return Pin(name, snapshot.digest, snapshot.digest)
    if component.builtin:
        return Pin(name, component.source_digest, component.source_digest)
    if not (notebook := component.notebook):
        return Pin(name, component.source_digest, component.source_digest, component.file)
    cells = [(cell.type, cell.source, cell.tags) for cell in notebook.cells]
    code = [(kind, source, tags) for kind, source, tags in cells if kind == "code" and source.strip()]
    return Pin(name, digest(cells), digest(code))


def runtime_pins(server: ResolvedRuntime, root: Path) -> Iterator[Pin]:
    runtime = server.runtime
    command = runtime.command if server.lifecycle == "managed" else []
    behaviour = digest([runtime.version, runtime.base_url, command, server.mode])
    yield Pin(f"runtime:{runtime.id}", digest(runtime.model_dump(exclude_defaults=True)), behaviour)
    yield from command_pins(command, root)


def command_pins(command: Iterable[Any], root: Path) -> Iterator[Pin]:
    """The project's files that a command names, such as a server's script."""
    for word in command:
        name = str(word).removeprefix("{project}/")
        if is_inside(name) and os.path.isfile(root / name):  # noqa: PTH113  (Path.is_file raises for a long word)
            yield input_pin(name, root)


def input_pin(name: str, root: Path) -> Pin:
    content = digest_path(root / name)
    return Pin(f"input:{Path(name).as_posix()}", content, content, root / name)


def descriptor_pin(descriptor: Any) -> Pin:
    whole = digest(descriptor.model_dump(exclude_defaults=True))
    return Pin(f"{descriptor.kind}:{descriptor.id}", whole, digest(getattr(descriptor, "env", None)))


def answer_key(task: Task) -> list[Any]:
    """What only an evaluator sees of a task."""
    return [task.expected, task.folder and digest_path(task.folder / "hidden_tests")]


def task_hash(task: Task) -> str:
    """Covers what an agent sees of a task."""
    files = task.folder and digest_path(task.folder, skip=_GRADING_FILES)
    return digest([task.id, task.input, task.category, task.difficulty, task.fields, files])


def tasks_digest(tasks: list[Task]) -> str:
    """Column by column, which is several times faster for a large dataset."""
    names = ("id", "input", "expected", "category", "difficulty", "fields")
    columns = [list(map(attrgetter(name), tasks)) for name in names]
    files = [digest_path(task.folder, skip=["task.yaml"]) for task in tasks if task.folder]
    return digest_text(json.dumps([columns, files]))
