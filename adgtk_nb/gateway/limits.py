"""Rate limits, the budget, and a deadline that stands still while its run waits for them."""

import asyncio
import random
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from ..blueprint.schema.descriptors import Runtime

_LONGEST_BACKOFF = 30


def backoff(attempt: int) -> float:
    return min(0.5 * 2 ** min(attempt, 10), _LONGEST_BACKOFF) * random.SystemRandom().uniform(0.75, 1)


class Clock:
    """The time that counts against one run's deadline."""

    def __init__(self, timeout: float | None, retries: int) -> None:
        self._timeout = timeout
        self._credit = (timeout or 0) * retries  # all that failed tries can get back, so the cost bound holds
        self._lock = threading.Lock()
        self._spent, self._since, self._waits = 0.0, time.monotonic(), 1  # it waits for its kernel first

    @property
    def elapsed(self) -> float:
        with self._lock:
            return self._spent + (0 if self._waits else time.monotonic() - self._since)

    @property
    def expired(self) -> bool:
        return self._timeout is not None and self.elapsed > self._timeout

    def pause(self, credit: float = 0) -> None:
        with self._lock:
            credit = min(credit, self._credit)
            self._credit -= credit
            self._spent += (0 if self._waits else time.monotonic() - self._since) - credit
            self._waits += 1

    def go(self) -> None:
        with self._lock:
            self._waits -= 1
            self._since = time.monotonic()


class Limits:
    """One execution's budget and rate limits. On Dask, a subclass has the scheduler keep them.

    Args:
        budget: what is left of `max_cost`.
    """

    def __init__(self, budget: float | None = None) -> None:
        self._budget = budget
        self._lock: Any = threading.Lock()
        self._numbers: dict[str, float] = {}  # what is spent, and when each runtime takes its next request
        self._slots: dict[str, asyncio.Semaphore] = {}

    def spend(self, cost: float | None) -> None:
        if cost and self._budget is not None:
            with self._lock:
                self._set("spent", self._get("spent") + cost)

    @property
    def exhausted(self) -> bool:
        return self._budget is not None and self._get("spent") >= self._budget

    def hold(self, runtime: Runtime, seconds: float) -> None:
        """Keep all of its requests waiting."""
        with self._lock:
            self._set(runtime.id + " opens", max(self._get(runtime.id + " opens"), self._now() + seconds))

    @asynccontextmanager
    async def slot(self, runtime: Runtime) -> AsyncIterator[None]:
        """One of its `max_concurrency` places."""
        async with self._slots.setdefault(runtime.id, asyncio.Semaphore(runtime.max_concurrency or 0)):
            yield

    async def take_turn(self, runtime: Runtime) -> None:
        """Wait until `requests_per_minute`, and any wait that the server has asked for, allow a request."""
        while True:
            with self._lock:
                wait = self._get(runtime.id + " opens") - self._now()
                if wait <= 0 and runtime.requests_per_minute:
                    self._set(runtime.id + " opens", self._now() + 60 / runtime.requests_per_minute)
            if wait <= 0:
                return
            await asyncio.sleep(wait)

    def _now(self) -> float:
        return time.monotonic()

    def _get(self, name: str) -> float:
        return self._numbers.get(name, 0.0)

    def _set(self, name: str, number: float) -> None:
        self._numbers[name] = number
