"""Finding a file by its name, and reading it within a size limit."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path, PureWindowsPath

from ...formatting import brief
from ..schema.codes import FileError

MB = 1_000_000
MAX_NAME_BYTES = 200
_NAME = re.compile(r"(?!\.|[A-Za-z]:)[^/\\\x00-\x1f\x7f-\x9f\ud800-\udfff]+")


def check_name(name: str) -> str:
    """`name`, unless it cannot be a file's name or could lead outside its folder."""
    if not _NAME.fullmatch(name) or name.isspace() or len(name.encode()) > MAX_NAME_BYTES:
        rule = f"use 1 to {MAX_NAME_BYTES} bytes, with no path, leading dot or control character"
        raise FileError(f"{brief(name)} cannot be a name: {rule}")
    return name


def is_inside(name: str) -> bool:
    """Whether a relative path stays below the folder that it starts from, on every system."""
    path = PureWindowsPath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in name


def named_paths(words: Iterable[str], root: Path) -> list[Path]:
    """Those of a command, as in `{project}/agent.py` or `--config={project}/agent.yaml`."""
    named = (re.fullmatch(r"(?:[\w.-]+=)?\{project\}/([^{]+)", word) for word in words)
    return [Path(os.path.normpath(root / match[1])) for match in named if match]


def relative(root: Path, file: str | Path) -> str:
    """A path as messages give it: from the project's root, if it is inside."""
    path = Path(file)
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else str(file)


def visible(folder: Path) -> list[Path]:
    """A folder's entries in order, without hidden files and those that Excel, Python and macOS leave."""
    try:
        entries = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise FileError(f"cannot be read: {error.strerror}", folder) from None
    generated = ("__pycache__", "__MACOSX")
    return [path for path in entries if not path.name.startswith((".", "~$")) and path.name not in generated]


def normalize_accents(text: str) -> str:
    """One spelling for accents: macOS stores é as two characters, and keyboards type one."""
    return unicodedata.normalize("NFC", text)


def find_file(folder: Path, name: str, suffixes: Collection[str]) -> Path | None:
    """The file NAME.SUFFIX in `folder`, or None. The name may already carry the suffix."""
    name = normalize_accents(check_name(name))
    files = [path for path in visible(folder) if path.suffix.lower() in suffixes and not path.is_dir()]
    exact = [path for path in files if normalize_accents(path.name) == name]
    return single_match(exact or [path for path in files if normalize_accents(path.stem) == name], name)


def single_match(matches: list[Path], name: str) -> Path | None:
    """The one match or None; several are an error."""
    if len(matches) > 1:
        both = " and ".join(path.name for path in matches)
        raise FileError(f"{name!r} is ambiguous, as there are {both}; rename or remove one", matches[0])
    return matches[0] if matches else None


def check_file(path: Path, limit: int) -> None:
    """Refuse what is not a regular file of at most `limit` bytes. Opening a pipe would wait for ever."""
    if not path.is_file():
        raise FileError("this is not a file" if path.exists() else "there is no such file", path)
    size = path.stat().st_size
    if size > limit:
        raise FileError(f"the file has {size:,} bytes; the limit is {limit // MB} MB", path)


def read_bytes(path: Path, limit: int) -> bytes:
    """The content of a regular file of at most `limit` bytes."""
    try:
        check_file(path, limit)
        return path.read_bytes()
    except OSError as error:
        raise FileError(f"cannot be read: {error.strerror}", path) from None
