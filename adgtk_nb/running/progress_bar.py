"""A progress bar for a terminal or a notebook, and the lines that say how an execution ended."""

import math
import sys
from collections.abc import Iterator

from ..formatting import count, duration, money
from ..store.counting import ERRORS
from .execution import Execution
from .progress import Progress


def follow(execution: Execution) -> None:
    """Wait for an execution with a progress bar, then say how it went."""
    in_notebook = "ipykernel" in type(sys.stdout).__module__
    said: set[str] = set()  # while it ran
    try:
        _wait_with_bar(execution, said, redraw=0.1 if in_notebook or sys.stderr.isatty() else 30)
    except KeyboardInterrupt:
        execution.cancel()
        raise
    finally:
        calm = execution.progress.state == "done" and not execution.progress.failures
        words = [line for line in closing_lines(execution.plan.name, execution.progress) if line not in said]
        # A notebook shows standard error in red.
        print(*words, sep="\n", file=sys.stdout if calm and in_notebook else sys.stderr)


def _wait_with_bar(execution: Execution, said: set[str], redraw: float) -> None:
    """Only the waiting thread draws, so the bar stays in its cell and can never hold up a run."""
    from tqdm.auto import tqdm

    def draw() -> None:
        now = execution.progress
        if bar.total:
            bar.total = now.total  # it falls as variants are dropped
        elif now.total:
            bar.reset(now.total)
        waiting = now.message if now.state == "waiting" else ""
        if now.seconds_held:
            waiting = f"rate limited: the server asks to wait {duration(math.ceil(now.seconds_held))}"
        news = [now.message] if now.state == "running" and now.message else []
        lost = [it for it in now.failures[:100] if it.outcome in ERRORS and not it.fatal]
        news += [f"run {it.run_id}: {it.message}" for it in lost[:1]]  # before many more may follow
        for line in news:
            if line not in said:
                said.add(line)
                bar.write(line, file=sys.stderr)
        notes = [
            waiting,
            f"{len(now.failures):,} failed" if now.failures else "",
            f"{count(len(now.dropped), 'variant')} dropped, {now.saved:,} runs saved" if now.saved else "",
            f"cost {money(now.cost)}" if now.cost else "",
        ]
        if (postfix := ", ".join(filter(None, notes))) != (bar.postfix or ""):
            bar.set_postfix_str(postfix, refresh=bool(waiting))
        bar.update(now.finished - bar.n)

    looks = {"unit": "run", "smoothing": 0, "leave": False, "delay": 0.3, "dynamic_ncols": True}
    with tqdm(desc=execution.plan.name, total=0, mininterval=redraw, **looks) as bar:
        execution._join(meanwhile=draw)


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
    for failure in sorted(progress.failures, key=lambda it: int(it.run_id)):
        said_later = failure.fatal and progress.state == "failed"
        cause = failure.outcome if said_later else f"{failure.outcome}: {failure.message}"
        causes.setdefault(cause, []).append(failure.run_id)
    for cause, ids in causes.items():
        unbroken = len(ids) > 9 and int(ids[-1]) - int(ids[0]) == len(ids) - 1
        named = f"{ids[0]} to {ids[-1]}" if unbroken else ", ".join(ids)
        yield f"{'runs' if len(ids) > 1 else 'run'} {named}: {cause}"
    if progress.message and progress.state != "failed":
        yield progress.message
