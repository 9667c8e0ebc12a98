"""Files of JSON lines that are only appended to."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

Line = dict[str, Any]

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_appending = threading.Lock()


def parse_json(data: bytes) -> Any:
    try:
        return from_json(data)  # faster, and equal short texts share their memory
    except ValueError:  # it refuses half a surrogate pair, which a model can answer with
        return json.loads(data)


def append_lines(path: Path, lines: Iterable[Line]) -> None:
    """A last line that a crash or a full disk has torn is dropped first."""
    data = "".join(_encode(line) + "\n" for line in lines).encode("utf-8", "backslashreplace")
    with _appending, path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        if file.read(1) not in (b"", b"\n"):
            file.seek(0)
            whole, line_end, last = file.read().rpartition(b"\n")
            try:
                parse_json(last)
                data = b"\n" + data
            except ValueError:
                file.truncate(len(whole + line_end))
        file.write(data)


def read_lines(
    path: Path, on_damage: Callable[[str], None] | None = None, start: int = 0
) -> Iterator[tuple[int, Line]]:
    """Each line from the offset `start` on, with its own offset. A torn last line is no damage."""
    if not path.exists():
        return
    with path.open("rb") as file:
        offset = file.seek(start)
        for number, text in enumerate(file, 1):
            try:
                yield offset, parse_json(text)
            except ValueError:
                if on_damage and text.endswith(b"\n") and text.strip():
                    on_damage(f"line {number} of {path} is not JSON")
            offset += len(text)
