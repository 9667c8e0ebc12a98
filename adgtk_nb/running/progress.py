"""How far an execution has come."""

import time
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

State = Literal["waiting", "running", "done", "cancelled", "stopped", "failed"]


class Failure(NamedTuple):
    """A run that did not complete."""

    run_id: str
    outcome: str
    message: str
    fatal: bool = False  # it stopped the execution


@dataclass(frozen=True)
class Progress:
    """A snapshot.

    Attributes:
        state: `waiting` for another execution of the experiment, `running`, or how it ended:
            `done`, `cancelled`, `stopped` by its budget, or `failed`. `message` then says why.
        total: the runs to make and to regrade; `finished` of them are through.
        standing: the runs that were done before it began.
        cost: what it has spent, if the blueprint has prices.
        held_until: while a server has asked the runs to wait, the `time.monotonic()` at which they go on.
        passes: for each variant, the runs that passed and those that have a verdict, earlier ones included.
        dropped: for each variant that `stop_early` has dropped, when and why.
        saved: the runs that `stop_early` leaves out. They are no part of `total`.
        stopping: whether it starts no further run, and only waits for those under way.
    """

    state: State = "waiting"
    message: str = ""
    total: int = 0
    finished: int = 0
    standing: int = 0
    regraded: int = 0
    cost: float | None = None
    failures: tuple[Failure, ...] = ()
    passes: dict[str, tuple[int, int]] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)
    saved: int = 0
    stopping: bool = False
    began: float = field(default_factory=time.monotonic, repr=False)
    held_until: float = field(default=0, repr=False)

    @property
    def ended(self) -> bool:
        """Whether the execution is over, for whatever reason."""
        return self.state not in ("waiting", "running")

    @property
    def seconds_held(self) -> float:
        """How much longer a server has asked the runs to wait, as with a 429; 0 if none has."""
        return max(0, self.held_until - time.monotonic())

    @property
    def seconds_left(self) -> float | None:
        """At the pace so far; None before the first run has finished, and after the end."""
        if self.ended or not self.finished:
            return None
        return (time.monotonic() - self.began) / self.finished * (self.total - self.finished)
