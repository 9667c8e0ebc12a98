"""How far an execution has come, and the bar that shows it in a terminal or a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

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

    def __init__(self, name: str, progress: Callable[[], Progress], shown: bool) -> None:
        self._name, self._progress, self._shown = name, progress, shown
        self._in_notebook = "ipykernel" in type(sys.stdout).__module__
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        from tqdm.auto import tqdm

        redraw = 0.1 if self._in_notebook or sys.stderr.isatty() else 30
        looks = {"unit": "run", "smoothing": 0, "leave": False, "delay": 0.3, "dynamic_ncols": True}
        self._bar = tqdm(desc=self._name, total=0, mininterval=redraw, disable=not self._shown, **looks)
        return self

    def draw(self) -> None:
        now, bar = self._progress(), self._bar
        if not self._shown:
            return
        if bar.total:
            bar.total = now.total  # it falls as variants are dropped
        elif now.total:
            bar.reset(now.total)
        waiting = now.message if now.state == "waiting" else shorten(now.trouble, 120)
        news = [now.message] if now.state == "running" and now.message else []
        lost = [failure for failure in now.failures[:100] if failure.outcome in ERRORS and not failure.fatal]
        if lost:  # before many more may follow
            news.append(f"run {lost[0].run_id}: {lost[0].message}")
        for line in news:
            if line not in self._said:
                self._said.add(line)
                bar.write(line, file=sys.stderr)
        notes = [
            waiting,
            f"{len(now.failures):,} failed" if now.failures else "",
            f"{count(len(now.dropped), 'variant')} dropped" if now.dropped else "",
            f"{now.saved:,} runs saved" if now.saved else "",
            f"cost {money(now.cost)}" if now.cost else "",
        ]
        postfix = ", ".join(filter(None, notes))
        if postfix != (bar.postfix or ""):
            bar.set_postfix_str(postfix, refresh=bool(waiting))
        bar.update(now.finished - bar.n)

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        if self._shown:
            now = self._progress()
            lines = [line for line in closing_lines(self._name, now) if line not in self._said]
            is_calm = self._in_notebook and now.state == "done" and not now.failures
            print(
                *lines, sep="\n", file=sys.stdout if is_calm else sys.stderr
            )  # a notebook shows stderr in red


def closing_lines(name: str, progress: Progress) -> Iterator[str]:
    """Every run that did not complete is named; those with one cause share a line."""
    made, left = progress.finished - progress.regraded, progress.total - progress.finished
    parts = [
        f"{count(made, 'run')} made" if made or not progress.regraded else "",
        f"{progress.standing:,} already done" if progress.standing else "",
        f"{progress.regraded:,} regraded" if progress.regraded else "",
        f"{len(progress.failures):,} did not complete" if progress.failures else "",
        f"{left:,} left to make" if left else "",
        f"{progress.saved:,} saved by stopping early" if progress.saved else "",
        f"cost {money(progress.cost)}" if progress.cost else "",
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
