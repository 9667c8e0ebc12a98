"""An execution as it goes."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import ipywidgets as w
from IPython import get_ipython

from ..errors import AdgtkError
from ..formatting import count, duration, money
from ..running.progress import Progress
from . import elements
from .controls import Pager, View, box, button, html, in_background, show, styled
from .elements import badge, bar, div, spelt, table, text

if TYPE_CHECKING:
    from ..running.execution import Execution

_TICK = 0.25  # seconds; a thousand quick runs then cost the browser no more than a few slow ones
_MOST_CAUSES = 4
_MOST_IDS = 8
_BUSY = "While a cell is running, Jupyter holds back clicks. To cancel now, also interrupt the kernel (■)."


class RunMonitor(View):
    """An execution's progress, time left, cost, failures and pass rates so far, with Cancel.

    Args:
        execution: from `Project.start`.

    Example:
        RunMonitor(lab.start("spelling", workers=2, resume=True))
    """

    def __init__(self, execution: "Execution") -> None:
        if not hasattr(execution, "progress"):
            kind = type(execution).__name__
            raise AdgtkError(f"a RunMonitor shows an execution, not a {kind}; give it lab.start(NAME)")
        super().__init__()
        self.execution = execution
        self._lay_out(
            self._notice, ProgressPanel(execution, self._guard, name=execution.plan.name, in_cell=True)
        )


class ProgressPanel(w.Box):
    def __init__(
        self,
        execution: "Execution",
        guard: Callable[..., Any],
        ended: Callable[[], None] = lambda: None,
        name: str = "Execution",
        in_cell: bool = False,
    ) -> None:
        self._cells = _CellWatch(in_cell)
        self._execution, self._ended, self._name, self._drawing = execution, ended, name, threading.Lock()
        experiment = execution.plan._experiment
        self._values = (
            {it.label: (it.values, it.baseline) for it in experiment.variants} if experiment else {}
        )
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
                time.sleep(_TICK)
        finally:
            self._cells.close()
            self._ended()

    def _stop(self) -> None:
        self._cancel.description, self._cancel.disabled = "Cancelling…", True
        in_background(self._execution.cancel)

    def _draw(self) -> Progress:
        with self._drawing:
            now = self._execution.progress
            self._title.value = elements.title(self._name, badge(now.state))
            held = div("help", _BUSY) if self._cells.busy and not now.ended else ""
            self._figures.value = _figures(now) + held + _failures(now)
            self._rates.value = self._pass_rates(list(now.passes.items())[self._pager.page(len(now.passes))])
            show(self._cancel, not now.ended)
            return now

    def _pass_rates(self, passes: list[tuple[str, tuple[int, int]]]) -> str:
        rows = []
        for label, (passed, judged) in passes:
            values, baseline = self._values.get(label, ({}, False))
            name = ", ".join(f"{factor}={spelt(value)}" for factor, value in values.items()) or label
            rate = f"<b>{passed / judged:.0%}</b>" if judged else "–"
            marked = text(name, 120) + (f" {badge('baseline')}" if baseline and values else "")
            rows.append([marked, bar(passed / judged if judged else 0), rate, f"{passed:,} of {judged:,}"])
        return table(["Variant", "Passed", "", ""], rows, "rates")


class _CellWatch:
    """Whether a cell has been running for a while."""

    def __init__(self, in_cell: bool) -> None:
        shell: Any = get_ipython()
        self._shell = shell
        self._since = time.monotonic() if shell and in_cell else None
        self._hooks = {"pre_run_cell": self._began, "post_run_cell": self._finished} if shell else {}
        for event, hook in self._hooks.items():
            self._shell.events.register(event, hook)

    @property
    def busy(self) -> bool:
        return (since := self._since) is not None and time.monotonic() - since > 1

    def _began(self, _: object) -> None:
        self._since = time.monotonic()

    def _finished(self, _: object) -> None:
        self._since = None

    def close(self) -> None:
        for event, hook in self._hooks.items():
            self._shell.events.unregister(event, hook)


def _figures(now: Progress) -> str:
    figures = {f"of {count(now.total, 'run')}": f"{now.finished:,}"}
    if not now.ended:
        figures["left"] = "–" if now.seconds_left is None else duration(now.seconds_left)
    if now.cost is not None:
        figures["spent"] = money(now.cost)
    figures["error" if len(now.failures) == 1 else "errors"] = f"{len(now.failures):,}"
    if now.standing:
        figures["done before"] = f"{now.standing:,}"
    share = now.finished / now.total if now.total else float(now.state == "done")
    tone = {"failed": "message bad", "stopped": "message warn"}.get(now.state, "fact")
    return bar(share) + elements.tiles(figures) + div(tone, text(now.message))


def _failures(now: Progress) -> str:
    """Runs with one cause share a line."""
    causes: dict[tuple[str, str], list[str]] = {}
    for failure in now.failures:
        causes.setdefault((failure.outcome, failure.message), []).append(failure.run_id)
    lines = []
    for (outcome, message), ids in list(causes.items())[:_MOST_CAUSES]:
        runs = ", ".join(ids[:_MOST_IDS]) + (f" and {len(ids) - _MOST_IDS:,} more" * (len(ids) > _MOST_IDS))
        head = f"<div><code>{text(outcome)}</code> run{'s' * (len(ids) > 1)} {text(runs)}</div>"
        lines.append(div("message bad", head, text(message, 300)))
    rest = len(causes) - _MOST_CAUSES
    return "".join(lines) + div("help", f"… and {count(rest, 'more cause')}; see RunBrowser" * (rest > 0))
