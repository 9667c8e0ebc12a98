"""A run's workspace: what it starts with, and what the agent changed in it."""

import difflib
import io
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..atomic_files import write_text
from ..blueprint.schema.digests import files_in
from ..blueprint.schema.task import Task
from ..redaction import redact, redact_bytes, secret_values
from ..store.archives import unpack
from ..store.layout import CHANGES, DIFF, WORKSPACE
from ..store.manifest import now
from .spec import RunSpec


def fill(workspace: Path, task: Task, root: Path, inputs: Iterable[str]) -> None:
    workspace.mkdir(parents=True)
    overlay(task_files(task, "workspace"), workspace)
    if task.folder:
        _make_folders(task.folder / "workspace", workspace)
    for name in sorted(inputs):
        if not (workspace / name).exists():  # as it does inside a folder that is linked already
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            link(workspace / name, root / name)


def link(path: Path, source: Path) -> None:
    if os.name != "nt":
        path.symlink_to(source)
    else:  # where a link needs a privilege
        (shutil.copytree if source.is_dir() else shutil.copy)(source, path)


def task_files(task: Task, part: str) -> dict[str, Path]:
    """The files of one of a task's folders. A link out of it stands for its file, as it would dangle."""
    if not task.folder:
        return {}
    folder = (task.folder / part).resolve()
    return {
        name: path.resolve() if path.is_file() and not path.resolve().is_relative_to(folder) else path
        for name, path in files_in(folder).items()
    }


def copy_files(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    overlay(files_in(source), target)
    _make_folders(source, target)


def overlay(files: Mapping[str, Path], target: Path) -> None:
    """Copy files over a folder's. Links stay links, and none in `target` is written through."""
    for name, path in files.items():
        shutil.copy(path, cleared_path(target, name), follow_symlinks=False)
        if not path.is_symlink():
            (target / name).chmod(path.stat().st_mode & 0o777 | stat.S_IWUSR)


def _make_folders(source: Path, target: Path) -> None:
    """The empty ones, which no file brings along."""
    for folder, subfolders, files in os.walk(source):
        name = Path(folder).relative_to(source)
        if not (subfolders or files or ".git" in name.parts or (target / name).exists()):
            cleared_path(target, str(name)).mkdir()


def cleared_path(root: Path, name: str) -> Path:
    """The path `name` below `root`, with nothing at it and only real folders on the way."""
    path = root
    for part in Path(name).parts:
        if path != root and (path.is_symlink() or path.is_file()):
            path.unlink()
        path.mkdir(parents=True, exist_ok=True)
        path /= part
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    return path


def _content(path: Path) -> bytes:
    return b"link to " + bytes(path.readlink()) if path.is_symlink() else path.read_bytes()


def _is_executable(path: Path) -> bool:
    return bool(path.lstat().st_mode & stat.S_IXUSR)


def store_changes(spec: RunSpec) -> list[str]:
    """Keep each new or changed file, and a diff to read. Returns the names of the deleted files."""
    if not (spec.folder and spec.workspace.exists()):
        return []
    before, found = task_files(spec.task, "workspace"), files_in(spec.workspace)
    after = {name: path for name, path in found.items() if name in before or not _is_linked_in(name, spec)}
    if not (before or after):  # as in most runs
        return []
    secrets = secret_values(spec.secrets, spec.project_root)
    shutil.rmtree(spec.folder / CHANGES, ignore_errors=True)
    (spec.folder / DIFF).unlink(missing_ok=True)
    diff: list[str] = []
    for name in sorted(before.keys() | after.keys()):
        old = _content(before[name]) if name in before else None
        new = _content(after[name]) if name in after else None
        if old != new or _is_executable(before[name]) != _is_executable(after[name]):
            diff += _diff(name, old, new)
            if new is not None:
                _keep(after[name], cleared_path(spec.folder / CHANGES, name), redact_bytes(new, secrets))
    if diff:
        write_text(spec.folder / DIFF, redact("".join(diff), secrets))
    return sorted(before.keys() - after.keys())


def _is_linked_in(name: str, spec: RunSpec) -> bool:
    """Whether it is one of the `inputs`, or stands for a file in its kernel's own workspace."""
    path = spec.workspace / name
    is_kernels = path.is_symlink() and path.readlink().is_relative_to(spec.workspace.parents[1])
    return any(map(Path(name).is_relative_to, spec.inputs)) or (spec.shared and is_kernels)


def keep(spec: RunSpec, record: Callable[[str, Any], None], *, whole: bool, changes: bool) -> None:
    """Copy the `whole` workspace to the run's files, or its `changes`, or both."""
    assert spec.folder
    try:
        if whole:
            copy_files(spec.workspace, spec.folder / WORKSPACE)
        if changes:
            store_changes(spec)
    except PermissionError as error:  # the agent's doing, which is no reason to stop the others
        message = f"the workspace is kept only in part: {error}"
        record("observation", {"timestamp": now(), "tags": [], "kind": "warn", "message": message})


def _keep(source: Path, target: Path, content: bytes) -> None:
    if source.is_symlink():
        target.symlink_to(source.readlink())
    else:
        target.write_bytes(content)
        target.chmod(source.stat().st_mode & 0o777)


def _diff(name: str, old: bytes | None, new: bytes | None) -> Iterator[str]:
    names = ("/dev/null" if old is None else f"a/{name}", "/dev/null" if new is None else f"b/{name}")
    sides = [old or b"", new or b""]
    if sides[0] == sides[1] or any(b"\0" in side or len(side) > 1e6 for side in sides):  # a mode, say
        yield "Files {} and {} differ\n".format(*names)
    else:
        before, after = ([line.decode(errors="replace") for line in io.BytesIO(side)] for side in sides)
        for line in difflib.unified_diff(before, after, *names):
            yield line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"


def restore_changes(workspace: Path, archive: bytes, deleted: list[str]) -> None:
    for name in deleted:
        cleared_path(workspace, name)
    if archive:
        changes = workspace.with_name("changes")
        unpack(archive, changes)
        copy_files(changes, workspace)
