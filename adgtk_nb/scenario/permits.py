"""Asking the runner for leave to send a request. `running/rate_limits.py` is the other end."""

import json
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .context import run_context
from .spec import InfrastructureError


@contextmanager
def permit(*, limited: bool = True, delay: float = 0, hold: float = 0, credit: float = 0) -> Iterator[None]:
    """Wait, off the run's clock, for `delay` seconds and then, if `limited`, for the runtime's rate limits.

    `hold` keeps every other run waiting too; `credit` gives back the time of a failed try.
    """
    context = run_context()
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
    request = {"token": address[1], "limited": limited, "delay": delay, "hold": hold, "credit": credit}
    with socket.create_connection(("127.0.0.1", address[0])) as line:  # the permit lasts until it closes
        line.sendall(json.dumps(request).encode() + b"\n")
        if not line.recv(1):
            raise InfrastructureError("the runner did not let this run send its request")
        yield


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
