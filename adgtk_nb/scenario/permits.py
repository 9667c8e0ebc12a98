"""Asking the runner for leave to send a request. `running/rate_limits.py` is the other end."""

import json
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..store.manifest import Observation
from ..store.metrics import turn_cost
from .context import run_context
from .spec import BudgetSpent, InfrastructureError

GO, SPENT = b"!", b"$"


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


def _ask_runner(address: tuple[int, str], **request: Any) -> socket.socket:
    """The connection, once the runner has agreed. A permit lasts until it closes."""
    line = socket.create_connection(("127.0.0.1", address[0]))
    line.sendall(json.dumps({"token": address[1], **request}).encode() + b"\n")
    if (answer := line.recv(1)) == GO:
        return line
    line.close()
    if answer == SPENT:
        raise BudgetSpent("the budget `max_cost` is spent")
    raise InfrastructureError("the runner did not let this run send its request")


def charge(turn: Observation) -> None:
    """Count a turn against `max_cost` at once, so that the limit also holds inside a long run."""
    spec = run_context().spec
    if spec.permits and spec.pricing and not turn.get("reused") and (cost := turn_cost(turn, spec.pricing)):
        _ask_runner(spec.permits, cost=cost).close()


@contextmanager
def permit_in_advance() -> Iterator[None]:
    """One permit for code that may use a client of its own. Its first `ask` takes the permit over."""
    spare = run_context().spare_permits
    with ExitStack() as held:
        held.enter_context(permit())
        spare.append(held)
        try:
            yield
        finally:
            spare.clear()
