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

from ..blueprint.schema.descriptors import Runtime
from ..scenario.rate_limit_client import GO, SPENT

TICK = 0.05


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
    """One execution's budget and rate limits, shared by the threads of this process.

    `on_hold` hears when a server asks all runs to wait. On Dask, a subclass replaces the private methods.
    """

    def __init__(self, max_cost: float | None, on_hold: Callable[[float], None]) -> None:
        self._max_cost, self.on_hold = max_cost, on_hold
        self._lock: Any = threading.Lock()
        self._numbers: dict[str, float] = {}  # what is spent, and when each runtime takes its next request
        self._slots: dict[str, Any] = {}

    def spend(self, cost: float) -> None:
        with self._lock:
            self._set("spent", self._get("spent") + cost)

    @property
    def exhausted(self) -> bool:
        return self._max_cost is not None and self._get("spent") >= self._max_cost

    def slots(self, runtime: Runtime) -> Any:
        """The semaphore for its `max_concurrency`, or None."""
        if not runtime.max_concurrency:
            return None
        if runtime.id not in self._slots:  # of two threads that come here at once, the first one's counts
            self._slots.setdefault(runtime.id, self._semaphore(runtime.id, runtime.max_concurrency))
        return self._slots[runtime.id]

    def hold(self, runtime: Runtime, seconds: float) -> None:
        opens = f"{runtime.id} opens"
        with self._lock:
            self._set(opens, max(self._get(opens), self._now() + seconds))

    def enter(self, runtime: Runtime) -> float:
        """Take the next start and return 0, or return how long it is until then."""
        opens = f"{runtime.id} opens"
        with self._lock:
            if (wait := self._get(opens) - self._now()) <= 0 and runtime.requests_per_minute:
                self._set(opens, self._now() + 60 / runtime.requests_per_minute)
        return max(wait, 0)

    def _now(self) -> float:
        return time.monotonic()

    def _get(self, name: str) -> float:
        return self._numbers.get(name, 0.0)

    def _set(self, name: str, number: float) -> None:
        self._numbers[name] = number

    def _semaphore(self, name: str, size: int) -> Any:
        return threading.Semaphore(size)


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
            run.limits.spend(asked["cost"])
            return GO
        if asked["hold"]:
            run.limits.on_hold(asked["hold"])
        runtime = run.runtime if asked["limited"] else None
        run.clock.pause(asked["credit"])
        try:
            _wait(run, runtime, asked["delay"], asked["hold"], held)
        finally:
            run.clock.go()
        run.refused |= run.limits.exhausted
        return SPENT if run.refused else GO


def _wait(run: Admission, runtime: Runtime | None, delay: float, hold: float, held: ExitStack) -> None:
    def sleep(seconds: float) -> None:
        if run.over.wait(seconds):
            raise _Over

    if runtime and hold:
        run.limits.hold(runtime, hold)
    sleep(delay)
    if not runtime:
        return
    if slots := run.limits.slots(runtime):
        while not slots.acquire(timeout=1):
            sleep(0)
        run.slots.append(slots)
        held.callback(run.release_slot)
        sleep(0)
    while wait := run.limits.enter(runtime):
        sleep(wait)
