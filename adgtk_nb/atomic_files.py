"""Writing files whole or not at all."""

import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves no half of it."""
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft(path)
    try:
        # A model can answer with half a surrogate pair; its escape is also valid JSON.
        draft.write_bytes(text.encode("utf-8", "backslashreplace"))
        _replace(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def link(source: Path, path: Path) -> None:
    """Make `path` the same file as `source`, or a copy where the file system has no hard links."""
    with suppress(OSError):
        return os.link(source, path)
    draft = _draft(path)
    try:
        os.link(source, draft)
    except OSError:
        shutil.copyfile(source, draft)
    try:
        _replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)  # it stays if `path` was that file already


def make_read_only(path: Path) -> None:
    """So that Jupyter does not save over it. Windows would also refuse to replace or delete it."""
    if os.name == "posix":
        with suppress(OSError):  # another user's file, or a file system without modes
            path.chmod(path.stat().st_mode & ~0o222)


def _draft(path: Path) -> Path:
    return path.with_name(f".{os.urandom(6).hex()}.tmp")


def _replace(draft: Path, path: Path) -> None:
    """On Windows, a reader or a virus scanner holds a file for a moment."""
    for pause in (0.01, 0.05, 0.25, 1):
        try:
            return os.replace(draft, path)  # noqa: PTH105
        except PermissionError:
            time.sleep(pause)
    return os.replace(draft, path)  # noqa: PTH105


def write_json(path: Path, data: dict[str, Any]) -> None:
    """A line for each key: with `indent`, the json module is ten times slower."""
    lines = (f" {_encode(key)}: {_encode(value)}" for key, value in data.items())
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
