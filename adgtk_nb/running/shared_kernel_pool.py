"""The shared kernels that are alive on one machine."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .shared_kernel import SharedKernel

MOST_IDLE = 16  # with more variants than this, the scheduler gives each a stretch of tasks at a time


class SharedKernels:
    """One kernel for each key."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[Any, SharedKernel] = {}  # the longest unused first

    @contextmanager
    def use(self, key: Any, start: Callable[[], SharedKernel], last: bool) -> Iterator[SharedKernel]:
        """The key's kernel. After the `last` run of its batch, its notebook goes on to the end."""
        with self._lock:
            kernel = self._open.pop(key, None)
            ended = [kernel] if kernel and kernel.retired and not kernel.users else []
            if not kernel or kernel.retired:
                kernel = start()
            if not last:
                self._open[key] = kernel
            kernel.users += 1
            idle = [key for key, other in self._open.items() if not other.users]
            ended += [self._open.pop(key) for key in idle[:-MOST_IDLE]]
        try:
            for other in ended:
                other.close()
            yield kernel
        finally:
            with self._lock:
                kernel.users -= 1
                if kernel.retired and self._open.get(key) is kernel:
                    del self._open[key]
                over = not kernel.users and self._open.get(key) is not kernel
            if over:
                kernel.close()

    def close(self) -> None:
        with self._lock:
            kernels, self._open = list(self._open.values()), {}
        threads = [threading.Thread(target=kernel.close) for kernel in kernels]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
