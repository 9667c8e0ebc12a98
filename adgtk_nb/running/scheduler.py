"""Which run starts next."""

import threading
from collections import deque
from collections.abc import Iterable, Sequence

from .resume import PlannedRun, Regrade

Batch = list[PlannedRun] | list[Regrade]  # of one variant


class Scheduler:
    """Hands work to any number of threads. A phase is asked for once all of the one before has ended."""

    def __init__(self, phases: Iterable[Sequence[Batch]]) -> None:
        self._phases, self._queue = iter(phases), deque[Batch]()
        self._changed = threading.Condition()
        self._under_way = 0

    def next(self) -> Batch | None:
        """The next work, which must be followed by `done`; None once there is no more."""
        with self._changed:
            while True:
                if self._queue:
                    self._under_way += 1
                    return self._queue.popleft()
                if self._under_way:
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
