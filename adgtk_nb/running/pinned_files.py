"""Noticing an edit to a pinned file during an execution, which would put new answers under old pins."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..blueprint.schema.digests import files_in


class PinnedFiles:
    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths = sorted(set(paths))
        self._stamps = set(self._present())
        self._next_look = 0.0

    def _present(self) -> Iterator[tuple[Path, int, int]]:
        for path in self.paths:
            for file in files_in(path).values() if path.is_dir() else [path]:
                if file.exists():
                    status = file.stat()
                    yield file, status.st_size, status.st_mtime_ns

    def edited(self) -> Path | None:
        began = time.monotonic()
        if began < self._next_look:
            return None
        changed = set(self._present()) ^ self._stamps
        self._next_look = began + 50 * (time.monotonic() - began)  # large folders are looked at less often
        return min(changed)[0] if changed else None
