"""Asking the runner for leave to send a request. `running/rate_limits.py` is the other end."""

import json
import os
import socket
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..store.manifest import Observation
from ..store.metrics import turn_cost
from .context import run_context
from .spec import BudgetSpent, InfrastructureError

GO, SPENT = b"!", b"$"

_idle_lines: dict[tuple[int, int], list[socket.socket]] = defaultdict(list)  # by process and port


@contextmanager
def permit(*, limited: bool = True, delay: float = 0, hold: float = 0, credit: float = 0) -> Iterator[None]:
    """Wait, off the run's clock, for `delay` seconds and then, if `limited`, for the runtime's rate limits.

    `hold` keeps every other run waiting too; `credit` gives back the time of a failed try.
    """
    context = run_context()
    context.require_run()
    if not (address := context.spec.permits):
        time.sleep(delay)
        yield
        return
    try:
        spare = context.spare_permits.pop()  # by whichever thread comes first
    except IndexError:
        pass
    else:
        with spare:
            yield
        return
    with _ask_runner(address, limited=limited, delay=delay, hold=hold, credit=credit):
        yield


@contextmanager
def _ask_runner(address: tuple[int, str], **request: Any) -> Iterator[None]:
    """Enter once the runner has agreed. A permit lasts until an empty line, or the connection's end."""
    port, token = address
    idle = _idle_lines[os.getpid(), port]
    try:
        line = idle.pop()
    except IndexError:
        line = socket.create_connection(("127.0.0.1", port))
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with ExitStack() as on_failure:
        on_failure.enter_context(line)
        line.sendall(json.dumps({"token": token, **request}).encode() + b"\n")
        if (answer := line.recv(1)) == SPENT:
            raise BudgetSpent("the budget `max_cost` is spent")
        if answer != GO:
            raise InfrastructureError("the runner did not let this run send its request")
        on_failure.pop_all()
    try:
        yield
    finally:
        line.sendall(b"\n")
        idle.append(line)


def charge(turn: Observation) -> None:
    """Count a turn against `max_cost` at once, so that the limit also holds inside a long run."""
    spec = run_context().spec
    if spec.permits and spec.pricing and not turn.get("reused") and (cost := turn_cost(turn, spec.pricing)):
        with _ask_runner(spec.permits, cost=cost):
            pass


def agent_mark(agent: str) -> str:
    """Its key among a run's stored replies, if some are this agent's."""
    return f"asked by {agent}"


@contextmanager
def permit_in_advance(agent: str) -> Iterator[None]:
    """One permit for an agent that may use a client of its own. Its first `ask` takes the permit over."""
    if agent_mark(agent) in run_context().spec.replies:  # it uses `ask`, and may need no request at all
        yield
        return
    spare = run_context().spare_permits
    with ExitStack() as held:
        held.enter_context(permit())
        spare.append(held)
        try:
            yield
        finally:
            spare.clear()
