"""Rate limits, the budget, and a deadline that stands still while its run waits for a permit.

A run's process asks over loopback, so the runner sees each wait, and a permit ends with its
run or its connection, however the process ends.
"""

import json
import secrets
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from ..scenario.rate_limit_client import GO, SPENT
from ..schema.descriptors import Runtime

TICK = 0.05


class RateLimit:
    """One runtime's limits, shared by the threads of this process."""

    def __init__(self, runtime: Runtime) -> None:
        self.interval = 60 / runtime.requests_per_minute if runtime.requests_per_minute else 0
        self.slots: Any = threading.Semaphore(runtime.max_concurrency) if runtime.max_concurrency else None
        self.lock: Any = threading.Lock()
        self.opens = 0.0

    def now(self) -> float:
        return time.monotonic()

    def hold(self, seconds: float) -> None:
        with self.lock:
            self.opens = max(self.opens, self.now() + seconds)

    def enter(self) -> float:
        """Take the next start and return 0, or return how long it is until then."""
        with self.lock:
            if (wait := self.opens - self.now()) <= 0 and self.interval:
                self.opens = self.now() + self.interval
        return max(wait, 0)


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


class Budget:
    """What an execution has spent, shared by the threads of this process."""

    def __init__(self) -> None:
        self.lock: Any = threading.Lock()
        self.spent = 0.0

    def add(self, cost: float) -> None:
        with self.lock:
            self.spent += cost


class Limits:
    """One execution's budget and rate limits. `on_hold` hears when a server asks all runs to wait."""

    def __init__(
        self,
        max_cost: float | None,
        on_hold: Callable[[float], None] = lambda seconds: None,
        budget: Budget | None = None,
        make_limit: Callable[[Runtime], RateLimit] = RateLimit,
    ) -> None:
        self._max_cost, self._make_limit = max_cost, make_limit
        self.on_hold, self.budget = on_hold, budget or Budget()
        self._of_runtime: dict[str, RateLimit] = {}

    def of(self, runtime: Runtime) -> RateLimit:
        return self._of_runtime.get(runtime.id) or self._of_runtime.setdefault(
            runtime.id, self._make_limit(runtime)
        )

    @property
    def exhausted(self) -> bool:
        return self._max_cost is not None and self.budget.spent >= self._max_cost


@dataclass
class Admission:
    """One run, as the permit server knows it."""

    clock: Clock
    limits: Limits
    runtime: Runtime | None
    over: threading.Event = field(default_factory=threading.Event)
    refused: bool = False  # it asked for a permit when the budget was spent
    slots: list[Any] = field(default_factory=list)  # the semaphore, once for each request under way

    def release_slot(self) -> None:
        with suppress(IndexError):  # the run's end has released it
            self.slots.pop().release()


class _Over(Exception):
    """The run ended while it waited."""


class PermitServer(socketserver.ThreadingTCPServer):
    """Lets each request go once its limits allow. `scenario/rate_limit_client.py` is the other end."""

    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._runs: dict[str, Admission] = {}
        threading.Thread(target=self.serve_forever, args=(TICK,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    @contextmanager
    def admit(self, run: Admission) -> Iterator[tuple[int, str]]:
        """The port and the token with which one run asks for its permits."""
        token = secrets.token_hex(16)
        self._runs[token] = run
        try:
            yield self.server_address[1], token
        finally:
            run.over.set()
            del self._runs[token]
            while run.slots:  # in a shared kernel, a stalled request outlives its run
                run.release_slot()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError, ValueError, LookupError, TypeError, _Over), request.makefile("rb") as lines:
            while True:
                with ExitStack() as held:
                    request.sendall(self._answer(json.loads(lines.readline(1000)), held))
                    lines.readline(1000)

    def _answer(self, asked: dict[str, Any], held: ExitStack) -> bytes:
        run = self._runs[asked["token"]]
        if "cost" in asked:
            run.limits.budget.add(asked["cost"])
            return GO
        if asked["hold"]:
            run.limits.on_hold(asked["hold"])
        limit = run.limits.of(run.runtime) if run.runtime and asked["limited"] else None
        run.clock.pause(asked["credit"])
        try:
            _wait(run, limit, asked["delay"], asked["hold"], held)
        finally:
            run.clock.go()
        run.refused |= run.limits.exhausted
        return SPENT if run.refused else GO


def _wait(run: Admission, limit: RateLimit | None, delay: float, hold: float, held: ExitStack) -> None:
    def sleep(seconds: float) -> None:
        if run.over.wait(seconds):
            raise _Over

    if limit and hold:
        limit.hold(hold)
    sleep(delay)
    if limit and limit.slots:
        while not limit.slots.acquire(timeout=1):
            sleep(0)
        run.slots.append(limit.slots)
        held.callback(run.release_slot)
        sleep(0)
    while limit and (wait := limit.enter()):
        sleep(wait)
