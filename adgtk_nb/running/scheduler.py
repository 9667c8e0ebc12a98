"""Which run starts next."""

import random
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Generic, Protocol, TypeVar

from ..planning.variants import Variant


class OfVariant(Protocol):
    @property
    def variant(self) -> Variant | None: ...


Work = TypeVar("Work", bound=OfVariant)


class Scheduler(Generic[Work]):
    """Hands work to any number of threads. A phase begins once all of the one before has ended."""

    def __init__(self, phases: Iterable[list[Work]]) -> None:
        self._phases, self._queue = iter(phases), deque[Work]()
        self._changed = threading.Condition()
        self._under_way = 0
        self._dropped: set[Variant] = set()

    def next(self) -> Work | None:
        """The next work, which must be followed by `done`; None once there is no more."""
        with self._changed:
            while True:
                if self._queue:
                    work = self._queue.popleft()
                    if work.variant not in self._dropped:
                        self._under_way += 1
                        return work
                elif self._under_way:
                    self._changed.wait()
                elif (phase := next(self._phases, None)) is not None:
                    self._queue.extend(phase)
                    self._changed.notify_all()
                else:
                    return None

    def done(self) -> None:
        with self._changed:
            self._under_way -= 1
            if not self._queue:
                self._changed.notify_all()

    def drop(self, variant: Variant) -> None:
        """Hand out no more of this variant's work."""
        self._dropped.add(variant)


def in_order(
    runs: list[Work], runtime_of: Callable[[Work], str | None], most: int, seed: int
) -> list[list[Work]]:
    """The runs in a seeded shuffled order, in phases that each need at most `most` managed runtimes."""
    shuffler = random.Random(f"order:{seed}")
    shuffled = shuffler.sample(runs, len(runs))
    one_of_each = {run.variant: run for run in shuffled}
    runtimes = {variant: key for variant, run in one_of_each.items() if (key := runtime_of(run))}
    phase_of = {key: index // most for index, key in enumerate(dict.fromkeys(runtimes.values()))}
    phases: list[list[Work]] = [[] for _ in range(1 + max(phase_of.values(), default=0))]
    for run in shuffled:
        index = (
            phase_of[runtimes[run.variant]] if run.variant in runtimes else shuffler.randrange(len(phases))
        )
        phases[index].append(run)
    return phases
