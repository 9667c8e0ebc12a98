"""How far an execution has come, and the bar that shows it in a terminal or a notebook."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..formatting import count, money, shorten
from ..store.manifest import ERRORS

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
        cost: what it has spent, if prices are known.
        trouble: what holds requests up just now, such as a silent server or an error that is being retried.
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
    trouble: str = ""
    began: float = field(default_factory=time.monotonic, repr=False)

    @property
    def ended(self) -> bool:
        """Whether the execution is over, for whatever reason."""
        return self.state not in ("waiting", "running")

    @property
    def seconds_left(self) -> float | None:
        """At the pace so far; None before the first run has finished, and after the end."""
        if self.ended or not self.finished:
            return None
        return (time.monotonic() - self.began) / self.finished * (self.total - self.finished)


class ProgressBar:
    """Only the waiting thread draws, so the bar stays in its cell and can never hold up a run."""

    def __init__(self, name: str) -> None:
        from tqdm.auto import tqdm

        self._name, self._postfix = name, ""
        self._in_notebook = "ipykernel" in type(sys.stdout).__module__
        self._said: set[str] = set()
        redraw = 0.1 if self._in_notebook or sys.stderr.isatty() else 30
        self._bar = tqdm(
            desc=name, total=0, unit="run", mininterval=redraw, smoothing=0, leave=False, delay=0.3
        )

    def draw(self, now: Progress) -> None:
        bar = self._bar
        if not bar.total and now.total:
            bar.reset(now.total)
        bar.total = now.total  # it falls as variants are dropped
        if now.state == "running":
            self._say_once(now.message)
        lost = [failure for failure in now.failures[:100] if failure.outcome in ERRORS and not failure.fatal]
        if lost:  # before many more may follow
            self._say_once(f"run {lost[0].run_id}: {lost[0].message}")
        waiting = now.message if now.state == "waiting" else shorten(now.trouble, 120)
        postfix = ", ".join(filter(None, [waiting, *_figures(now)]))
        if postfix != self._postfix:
            self._postfix = postfix
            bar.set_postfix_str(postfix, refresh=bool(waiting))
        bar.update(now.finished - bar.n)

    def _say_once(self, line: str) -> None:
        if line and line not in self._said:
            self._said.add(line)
            self._bar.write(line, file=sys.stderr)

    def close(self, now: Progress) -> None:
        self._bar.close()
        is_calm = self._in_notebook and now.state == "done" and not now.failures
        stream = sys.stdout if is_calm else sys.stderr  # a notebook shows stderr in red
        for line in _closing_lines(self._name, now):
            if line not in self._said:
                print(line, file=stream)


def _figures(progress: Progress) -> Iterator[str]:
    if progress.failures:
        yield f"{len(progress.failures):,} did not complete"
    if progress.saved:
        yield f"{progress.saved:,} saved by stopping early"
    if progress.cost:
        yield f"cost {money(progress.cost)}"


def _closing_lines(name: str, progress: Progress) -> Iterator[str]:
    """Every run that did not complete is named; those with one cause share a line."""
    made, left = progress.finished - progress.regraded, progress.total - progress.finished
    parts = [
        f"{count(made, 'run')} made" if made or not progress.regraded else "",
        f"{progress.standing:,} already done" if progress.standing else "",
        f"{progress.regraded:,} regraded" if progress.regraded else "",
        f"{left:,} left to make" if left else "",
        *_figures(progress),
    ]
    yield f"{name}: {', '.join(filter(None, parts))}"
    for variant, why in progress.dropped.items():
        yield f"{variant} was dropped {why}"
    causes: dict[str, list[str]] = {}
    for failure in sorted(progress.failures, key=lambda failure: int(failure.run_id)):
        said_later = failure.fatal and progress.state == "failed"
        cause = failure.outcome if said_later else f"{failure.outcome}: {failure.message}"
        causes.setdefault(cause, []).append(failure.run_id)
    for cause, ids in causes.items():
        unbroken = len(ids) > 9 and int(ids[-1]) - int(ids[0]) == len(ids) - 1
        named = f"{ids[0]} to {ids[-1]}" if unbroken else ", ".join(ids)
        yield f"{'runs' if len(ids) > 1 else 'run'} {named}: {cause}"
    if progress.message and progress.state != "failed":
        yield progress.message
