"""The order of runs, and the watch on the files that they read."""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..schema.digests import files_in
from .jobs import Job, Launch
from .resume import Slot


def most_alive(jobs: Iterable[Job], limit: int) -> int:
    """Two runtimes cannot share a fixed port."""
    return limit if all(job.launch.has_own_port for job in jobs if job.launch) else 1


def blocks(
    slots: list[Slot], launch_of: Callable[[Slot], Launch | None], most: int, seed: int
) -> list[list[Slot]]:
    """The runs in a seeded shuffled order, in blocks that each need at most `most` managed runtimes."""
    shuffler = random.Random(f"order:{seed}")
    shuffled = shuffler.sample(slots, len(slots))
    launches = {slot.variant: launch_of(slot) for slot in {slot.variant: slot for slot in shuffled}.values()}
    keys = {variant: launch.key for variant, launch in launches.items() if launch}
    block_of = {key: index // most for index, key in enumerate(dict.fromkeys(keys.values()))}
    result: list[list[Slot]] = [[] for _ in range(1 + max(block_of.values(), default=0))]
    for slot in shuffled:
        result[
            block_of[keys[slot.variant]] if slot.variant in keys else shuffler.randrange(len(result))
        ].append(slot)
    return result


class Watch:
    """Notices an edit to a pinned file during an execution, which would put new answers under old pins."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = sorted(set(paths))
        self._stamps = dict(self._present())
        self._next = 0.0

    def _present(self) -> Iterator[tuple[Path, tuple[int, int]]]:
        for path in self._paths:
            for file in files_in(path).values() if path.is_dir() else [path]:
                if file.exists():
                    yield file, ((status := file.stat()).st_size, status.st_mtime_ns)

    def edited(self) -> Path | None:
        if (began := time.monotonic()) < self._next:
            return None
        changed = set(self._present()) ^ set(self._stamps.items())
        self._next = began + 50 * (time.monotonic() - began)  # large folders are looked at less often
        return min(changed)[0] if changed else None
