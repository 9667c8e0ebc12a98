"""The kernels that are alive on one machine."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from ...store.views.derived_files import write_conclusion
from .kernel_line import KernelLine

MOST_IDLE = 16  # with more variants than this, the scheduler gives each a stretch of tasks at a time


class KernelPool:
    """Kernels that make one run at a time are shared out among the variants, about one for each worker."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._kernels: dict[KernelLine, Hashable] = {}  # with their keys, the longest unused first
        self._waiting = 0
        self._start_seconds: dict[Hashable, float] = {}  # how long a new kernel took over its first run

    @contextmanager
    def use(
        self, key: Hashable | None, overlaps: bool, start: Callable[[], KernelLine]
    ) -> Iterator[KernelLine]:
        """A kernel of the runs with this key, or with None a kernel for one run."""
        with self._changed:
            kernel = self._available(key, overlaps) if key else None
            is_new, began = kernel is None, time.monotonic()
            ended = self._make_room() if is_new and key else []
            kernel = kernel or start()
            kernel.users += 1
            if key:
                self._kernels.pop(kernel, None)
                self._kernels[kernel] = key
        try:
            _close(ended)
            yield kernel
        finally:
            with self._changed:
                kernel.users -= 1
                if is_new:
                    self._start_seconds[key] = time.monotonic() - began
                if not kernel.takes_runs:
                    self._kernels.pop(kernel, None)
                is_over = not kernel.users and kernel not in self._kernels
                self._changed.notify_all()
            if is_over:
                _close([kernel])

    def _available(self, key: Hashable, overlaps: bool) -> KernelLine | None:
        """None if a new one is to start.

        While kernels of other variants idle, a run waits for one of its own, since a new one would load
        everything again. A long wait shows that its variant needs a larger share.
        """
        began = time.monotonic()
        while True:
            own = [kernel for kernel, its in self._kernels.items() if its == key and kernel.takes_runs]
            free = next((kernel for kernel in own if overlaps or not kernel.users), None)
            if free or not own:
                return free
            shares = self._idle_shares().values()
            if len(shares) <= self._waiting or max(shares) > len(own) + 1:
                return None
            if time.monotonic() - began > 2 * self._start_seconds.get(key, float("inf")):
                return None
            self._waiting += 1
            self._changed.wait(0.5)
            self._waiting -= 1

    def _idle_shares(self) -> dict[KernelLine, int]:
        """Each idle kernel, with the number of kernels that its variant has."""
        shares = Counter(self._kernels.values())
        return {kernel: shares[key] for kernel, key in self._kernels.items() if not kernel.users}

    def _make_room(self) -> list[KernelLine]:
        """Take out the idle kernels that are to end, now that another starts."""
        idle = self._idle_shares()
        ended = [kernel for kernel, share in idle.items() if share == 1][:-MOST_IDLE]
        if len(idle) > self._waiting and max(idle.values()) > 1:
            ended.append(max(idle, key=idle.__getitem__))
        for kernel in ended:
            del self._kernels[kernel]
        return ended

    def close(self) -> None:
        with self._changed:
            kernels, self._kernels = list(self._kernels), {}
        _close(kernels)


def _close(kernels: list[KernelLine]) -> None:
    for kernel in kernels:
        kernel.let_end()
    for kernel in kernels:
        kernel.wait_for_end()
    for kernel in kernels:
        if kernel.folder:
            write_conclusion(kernel.folder)
