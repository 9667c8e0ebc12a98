"""The kernels that are alive on one machine."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from ..store.derived_files import write_conclusion
from .kernel_line import KernelLine

MOST_IDLE = 16  # with more variants than this, the scheduler gives each a stretch of tasks at a time


class KernelPool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shared: dict[Hashable, KernelLine] = {}  # the longest unused first

    @contextmanager
    def use(self, key: Hashable | None, start: Callable[[], KernelLine]) -> Iterator[KernelLine]:
        """The kernel that the runs with this key share, or with None a kernel for one run."""
        with self._lock:
            kernel = self._shared.pop(key, None)
            ended = [kernel] if kernel and kernel.retired and not kernel.users else []
            if not kernel or kernel.retired:
                kernel = start()
            if key:
                self._shared[key] = kernel
            kernel.users += 1
            idle = [key for key, other in self._shared.items() if not other.users]
            ended += [self._shared.pop(key) for key in idle[:-MOST_IDLE]]
        try:
            _close(ended)
            yield kernel
        finally:
            with self._lock:
                kernel.users -= 1
                if kernel.retired and self._shared.get(key) is kernel:
                    del self._shared[key]
                is_over = not kernel.users and self._shared.get(key) is not kernel
            if is_over:
                _close([kernel])

    def close(self) -> None:
        with self._lock:
            kernels, self._shared = list(self._shared.values()), {}
        _close(kernels)


def _close(kernels: list[KernelLine]) -> None:
    for kernel in kernels:
        kernel.let_end()
    for kernel in kernels:
        kernel.wait_for_end()
    for kernel in kernels:
        if kernel.folder:
            write_conclusion(kernel.folder)
