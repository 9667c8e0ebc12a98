"""Asking the runner for permission to send a request. `running/rate_limits.py` is the other end."""

import json
import os
import socket
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from ..store.manifest import Observation
from ..store.metrics import turn_cost
from .context import run_context
from .spec import InfrastructureError

GO, SPENT = b"!", b"$"

_idle_connections: dict[tuple[int, int], list[socket.socket]] = defaultdict(list)  # by process and port


def permit(
    *, limited: bool = True, delay: float = 0, hold: float = 0, credit: float = 0
) -> AbstractContextManager[Any]:
    """Wait, off the run's clock, for `delay` seconds and then, if `limited`, for the runtime's rate limits.

    `hold` keeps every other run waiting too; `credit` gives back the time of a failed try.
    """
    context = run_context()
    context.require_run()
    if not context.spec.permits:
        time.sleep(delay)
        return nullcontext()
    with suppress(IndexError):
        return context.spare_permits.pop()  # by whichever thread comes first
    return _ask_runner(context.spec.permits, limited=limited, delay=delay, hold=hold, credit=credit)


@contextmanager
def _ask_runner(address: tuple[int, str], **request: Any) -> Iterator[None]:
    """Enter once the runner has agreed. A permit lasts until an empty line, or the connection's end."""
    port, token = address
    idle = _idle_connections[os.getpid(), port]
    try:
        connection = idle.pop()
    except IndexError:
        connection = socket.create_connection(("127.0.0.1", port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with ExitStack() as on_failure:
        on_failure.enter_context(connection)
        connection.sendall(json.dumps({"token": token, **request}).encode() + b"\n")
        if (answer := connection.recv(1)) == SPENT:
            raise InfrastructureError("the budget `max_cost` is spent")
        if answer != GO:
            raise InfrastructureError("the runner did not let this run send its request")
        on_failure.pop_all()
    try:
        yield
    finally:
        connection.sendall(b"\n")
        idle.append(connection)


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
    context = run_context()
    with ExitStack() as held:
        # An agent with stored replies uses `ask`, and may need no request at all.
        if agent_mark(agent) not in context.spec.replies:
            held.enter_context(permit())
            context.spare_permits.append(held)
            held.callback(context.spare_permits.clear)
        yield
