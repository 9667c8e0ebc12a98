"""An execution as it goes."""

import math
import threading
import time
from collections.abc import Callable

from ..blueprint.planning.plan import Plan
from ..errors import AdgtkError
from ..formatting import count, duration, join, money
from ..running.execution import Execution, executions_under_way
from ..running.progress import Progress
from .controls import Box, Guard, Pager, View, button, html, in_background, set_visible
from .html_elements import badge, bar, caption, div, format_value, fragment, table, tag, tiles, title

_REDRAW_SECONDS = 0.25  # a thousand quick runs then cost the browser no more than a few slow ones
_MAX_CAUSES = 4
_HOW_TO_CANCEL = (
    "While a cell runs, Jupyter holds back clicks: interrupt the kernel (■), and then press Cancel."
)
_STOPPING = "No further run starts. Those under way may finish, so that no request is wasted."
_ELSEWHERE = "That one is in another kernel or a terminal, and can only be cancelled there."


class RunMonitor(View):
    """An execution's progress, time left, cost, failures and pass rates so far, with Cancel.

    While another execution of the same experiment runs in this kernel, it shows and cancels that one too.

    Args:
        execution: from `Project.start`. It is kept as the attribute `execution`.

    Example:
        RunMonitor(lab.start("spelling", workers=2, resume=True))
    """

    def __init__(self, execution: Execution) -> None:
        if not isinstance(execution, Execution):
            kind = type(execution).__name__
            raise AdgtkError(f"a RunMonitor shows an execution, not a {kind}; give it lab.start(NAME)")
        super().__init__()
        self.execution = execution
        self._lay_out(self._notice, ProgressPanel(execution, self._guard))


class ProgressPanel(Box):
    """Follows this kernel's executions of one experiment from a thread, and calls `ended` after the last."""

    def __init__(self, execution: Execution, guard: Guard, ended: Callable[[], None] = lambda: None) -> None:
        self._seen, self._ended = [execution], ended
        self._drawing, self._presses = threading.Lock(), 0
        self._title, self._figures, self._rates = html("grow"), html(), html()
        self._cancel = button("Cancel", guard(self._stop))
        self._pager = Pager(8, guard(self._draw))
        head = Box("line", self._title, self._cancel)
        super().__init__("stack progress", head, self._figures, self._rates, self._pager)
        self._draw()
        in_background(guard(self._follow, clears=False))

    def _follow(self) -> None:
        try:
            while self._draw():
                time.sleep(_REDRAW_SECONDS)
        finally:
            self._ended()

    def _under_way(self) -> list[Execution]:
        """A cell that is run again starts a second execution, which waits for the first."""
        first = self._seen[0]
        others = [it for it in executions_under_way(first.root) if it.plan.name == first.plan.name]
        self._seen = list(dict.fromkeys([*self._seen, *others]))
        return [it for it in self._seen if not it.progress.ended]

    def _stop(self) -> None:
        with self._drawing:
            self._presses += 1
            # Those that wait come first, or one of them might begin.
            for execution in sorted(self._under_way(), key=lambda it: it.progress.state == "running"):
                execution.stop()
                if self._presses > 1:
                    in_background(execution.cancel)
        self._draw()

    def _draw(self) -> bool:
        """Whether an execution is still under way."""
        with self._drawing:
            under_way = self._under_way()
            shown = max(self._seen, key=_interest)
            progress = shown.progress
            stopping = bool(self._presses and under_way)
            self._title.value = title(shown.plan.name, badge("stopping") if stopping else _state(progress))
            note = div("message warn", _STOPPING if stopping else _why_it_waits(progress, len(under_way)))
            hint = div("help", _HOW_TO_CANCEL) if under_way else ""
            self._figures.value = fragment(_figures(progress), note, hint, _failures(progress))
            self._rates.value = self._pass_rates(shown.plan, progress)
            self._cancel.description = "End started runs" if stopping else "Cancel"
            self._cancel.disabled = self._presses > 1
            set_visible(self._cancel, under_way)
            return bool(under_way)

    def _pass_rates(self, plan: Plan, progress: Progress) -> str:
        variants = plan.shown_variants() if progress.passes else []
        rows = []
        for variant in variants[self._pager.page(len(variants))]:
            label = variant.label
            passed, judged = progress.passes.get(label, (0, 0))
            factors = (f"{name}={caption(format_value(it), 60)}" for name, it in variant.values.items())
            name = caption(", ".join(factors) or label, 120)
            if variant.baseline and variant.values:
                name = fragment(name, " ", badge("baseline"))
            if label in progress.dropped:
                name = fragment(name, div("help", f"dropped {progress.dropped[label]}"))
            share = passed / judged if judged else 0
            rate = tag("b", f"{share:.0%}") if judged else "–"
            rows.append([name, bar(share), rate, f"{passed:,} of {judged:,}"])
        return table(["Variant", "Passed", "", ""], rows, "rates")


def _interest(execution: Execution) -> tuple[bool, bool, bool, float]:
    """The one that runs, else one that waits, else the latest that had something to do."""
    now = execution.progress
    return now.state == "running", not now.ended, bool(now.total) or now.state == "failed", now.began


def _state(progress: Progress) -> str:
    if progress.state == "done" and progress.failures:
        return badge("ended with errors", "warn")
    return badge(progress.state)


def _why_it_waits(progress: Progress, under_way: int) -> str:
    if progress.seconds_held:
        return f"Rate limited: the server asks to wait {duration(math.ceil(progress.seconds_held))}."
    if progress.state == "waiting" and progress.message:
        return _ELSEWHERE
    if under_way > 1:
        return (
            f"It was started again: {count(under_way - 1, 'more execution')} will follow. Cancel stops all."
        )
    return ""


def _figures(progress: Progress) -> str:
    figures = {f"of {count(progress.total, 'run')}": f"{progress.finished:,}"}
    if not progress.ended:
        figures["left"] = "–" if progress.seconds_left is None else duration(progress.seconds_left)
    if progress.cost is not None:
        figures["spent"] = money(progress.cost)
    figures["error" if len(progress.failures) == 1 else "errors"] = f"{len(progress.failures):,}"
    if progress.standing:
        figures["done before"] = f"{progress.standing:,}"
    if progress.saved:
        figures["saved by stopping early"] = f"{progress.saved:,}"
    share = progress.finished / progress.total if progress.total else float(progress.state == "done")
    tone = {"failed": "message bad", "stopped": "message warn"}.get(progress.state, "fact")
    return fragment(bar(share), tiles(figures), div(tone, progress.message))


def _failures(progress: Progress) -> str:
    """Runs with one cause share a line."""
    causes: dict[tuple[str, str], list[str]] = {}
    for failure in progress.failures:
        causes.setdefault((failure.outcome, failure.message), []).append(failure.run_id)
    lines = []
    for (outcome, message), ids in list(causes.items())[:_MAX_CAUSES]:
        head = tag("div", tag("code", outcome), " runs " if len(ids) > 1 else " run ", join(ids, "", 8))
        lines.append(div("message bad", head, caption(message, 600)))
    if len(causes) > _MAX_CAUSES:
        lines.append(div("help", f"… and {count(len(causes) - _MAX_CAUSES, 'more cause')}; see RunBrowser"))
    return fragment(*lines)
