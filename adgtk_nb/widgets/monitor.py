"""An execution as it goes."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import ipywidgets as w

from .. import frontend
from ..errors import AdgtkError
from ..formatting import count, duration, money
from ..running.progress import Progress
from .controls import Pager, View, box, button, html, in_background, set_visible, styled
from .html_elements import badge, bar, caption, div, format_factors, fragment, table, tag, tiles, title

if TYPE_CHECKING:
    from ..running.execution import Execution

_REDRAW_SECONDS = 0.25  # a thousand quick runs then cost the browser no more than a few slow ones
_MAX_CAUSES = 4
_MAX_IDS = 8
_HOW_TO_CANCEL = "While a cell runs, Jupyter holds back clicks: interrupt the kernel (■) to cancel."


class RunMonitor(View):
    """An execution's progress, time left, cost, failures and pass rates so far, with Cancel.

    Args:
        execution: from `Project.start`. It is kept as the attribute `execution`.

    Example:
        RunMonitor(lab.start("spelling", workers=2, resume=True))
    """

    def __init__(self, execution: "Execution") -> None:
        if not hasattr(execution, "progress"):
            kind = type(execution).__name__
            raise AdgtkError(f"a RunMonitor shows an execution, not a {kind}; give it lab.start(NAME)")
        super().__init__()
        self.execution = execution
        self._lay_out(self._notice, ProgressPanel(execution, self._guard, name=execution.plan.name))


class ProgressPanel(w.Box):
    """Follows an execution from a thread, and calls `ended` when it is over."""

    def __init__(
        self,
        execution: "Execution",
        guard: Callable[..., Any],
        ended: Callable[[], None] = lambda: None,
        name: str = "Execution",
    ) -> None:
        self._execution, self._ended, self._name, self._drawing = execution, ended, name, threading.Lock()
        self._variants = {variant.label: variant for variant in frontend.variants(execution.plan)}
        self._title, self._figures, self._rates = html("grow"), html(), html()
        self._cancel = button("Cancel", guard(self._stop))
        self._pager = Pager(8, guard(self._draw))
        super().__init__([box("line", self._title, self._cancel), self._figures, self._rates, self._pager])
        styled(self, "stack progress")
        self._draw()
        in_background(guard(self._follow, clears=False))

    def _follow(self) -> None:
        try:
            while not self._draw().ended:
                time.sleep(_REDRAW_SECONDS)
        finally:
            self._ended()

    def _stop(self) -> None:
        self._cancel.description, self._cancel.disabled = "Cancelling…", True
        in_background(self._execution.cancel)

    def _draw(self) -> Progress:
        with self._drawing:
            progress = self._execution.progress
            self._title.value = title(self._name, badge(progress.state))
            hint = "" if progress.ended else div("help", _HOW_TO_CANCEL)
            self._figures.value = fragment(_figures(progress), hint, _failures(progress))
            self._rates.value = self._pass_rates(
                list(progress.passes.items())[self._pager.page(len(progress.passes))]
            )
            set_visible(self._cancel, not progress.ended)
            return progress

    def _pass_rates(self, passes: list[tuple[str, tuple[int, int]]]) -> str:
        rows = []
        for label, (passed, judged) in passes:
            variant = self._variants[label]
            name = caption(format_factors(variant.values) or label, 120)
            if variant.baseline and variant.values:
                name = fragment(name, " ", badge("baseline"))
            share = passed / judged if judged else 0
            rate = tag("b", f"{share:.0%}") if judged else "–"
            rows.append([name, bar(share), rate, f"{passed:,} of {judged:,}"])
        return table(["Variant", "Passed", "", ""], rows, "rates")


def _figures(progress: Progress) -> str:
    figures = {f"of {count(progress.total, 'run')}": f"{progress.finished:,}"}
    if not progress.ended:
        figures["left"] = "–" if progress.seconds_left is None else duration(progress.seconds_left)
    if progress.cost is not None:
        figures["spent"] = money(progress.cost)
    figures["error" if len(progress.failures) == 1 else "errors"] = f"{len(progress.failures):,}"
    if progress.standing:
        figures["done before"] = f"{progress.standing:,}"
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
        runs = ", ".join(ids[:_MAX_IDS])
        if len(ids) > _MAX_IDS:
            runs += f" and {len(ids) - _MAX_IDS:,} more"
        head = tag("div", tag("code", outcome), " runs " if len(ids) > 1 else " run ", runs)
        lines.append(div("message bad", head, caption(message, 300)))
    if len(causes) > _MAX_CAUSES:
        lines.append(div("help", f"… and {count(len(causes) - _MAX_CAUSES, 'more cause')}; see RunBrowser"))
    return fragment(*lines)
