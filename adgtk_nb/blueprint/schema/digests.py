"""Digests of data and files. Stored runs are matched by them, so their definitions never change."""

import hashlib
import json
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

_IGNORED = {"__pycache__", ".ipynb_checkpoints", ".pytest_cache", ".git", ".DS_Store"}
_CACHE_ABOVE_BYTES = 1 << 20
LINE_ENDS = range(3)  # the positions in what `source_digests` returns
_to_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def digest(data: Any) -> str:
    """The digest of data, whatever the order of its keys."""
    return digest_text(canonical_json(data))


def canonical_json(data: Any) -> str:
    return _to_json(_canonical(data))


def digest_text(text: str) -> str:
    """'sha256:' and the text's hash."""
    return "sha256:" + hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def _canonical(data: Any) -> Any:
    if isinstance(data, dict):  # JSON would confuse the keys 1 and "1"
        return {_to_json(key): _canonical(value) for key, value in data.items()}
    return [_canonical(value) for value in data] if isinstance(data, list | tuple) else data


def files_in(folder: Path, skip: Collection[str] = ()) -> dict[str, Path]:
    """The files below a folder by relative name, except caches and the top-level names in `skip`."""
    found = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        is_skipped = name.parts[0] in skip or not _IGNORED.isdisjoint(name.parts)
        if not is_skipped and (path.is_file() or path.is_symlink()):
            found[name.as_posix()] = path
    return found


def digest_path(path: Path, skip: Collection[str] = ()) -> str:
    """The digest of a file, or of a folder's files. A missing path counts as an empty folder."""
    if not path.is_file():
        files = files_in(path, skip)
        return digest({name: digest_path(file) for name, file in files.items() if file.is_file()})
    status = path.stat()
    # A small file is read each time, since two quick edits can share one time stamp.
    read = _digest_file if status.st_size > _CACHE_ABOVE_BYTES else _digest_file.__wrapped__
    return read(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def source_digests(path: Path) -> tuple[str, ...]:
    """A source file's digests with LF line ends, as it is, and with CRLF. Stored runs may have any."""
    if not path.is_file():
        return (digest_path(path),) * len(LINE_ENDS)
    content = path.read_bytes()
    unix = content.replace(b"\r\n", b"\n")
    forms = unix, content, unix.replace(b"\n", b"\r\n")
    return tuple("sha256:" + hashlib.sha256(form).hexdigest() for form in forms)


@lru_cache(maxsize=4096)
def _digest_file(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
