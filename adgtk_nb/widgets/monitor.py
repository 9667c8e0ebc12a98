"""An execution as it goes."""

import time
from collections import Counter

from ..errors import AdgtkError
from ..formatting import count, duration, money
from ..running.execution import Execution, executions_under_way
from ..running.progress import Progress
from .controls import Box, View, button, html, in_background, set_role
from .html_elements import badge, bar, caption, div, fragment, table, tag, tiles, title

REDRAW_SECONDS = 0.25  # a thousand quick runs then cost the browser no more than a few slow ones
_MAX_VARIANTS = 50
_STOPPING = "No further run starts. Those under way may finish, so that no request is wasted."
_HOW_TO_CANCEL = "While a cell runs, Jupyter holds back clicks: interrupt the kernel (■), then press Cancel."


class RunMonitor(View):
    """An execution's progress, time left, cost, failures and pass rates so far, with Cancel.

    While another execution of the same experiment runs in this kernel, it shows and cancels that one too.

    Args:
        execution: from `Project.start`. It is kept as the attribute `execution`.

    Example:
        RunMonitor(lab.start("spelling", workers=2))
    """

    def __init__(self, execution: Execution) -> None:
        if not isinstance(execution, Execution):
            kind = type(execution).__name__
            raise AdgtkError(f"a RunMonitor shows an execution, not a {kind}; give it lab.start(NAME)")
        super().__init__()
        self.execution = execution
        # A cell that is run again starts a second execution, which waits for the first.
        going = executions_under_way(execution.root)
        self._executions = [other for other in going if other.plan.name == execution.plan.name] + [execution]
        self._is_stopping = False
        self._figures, self._results = html(), html()
        self._cancel = button("Cancel", self._guard(self._stop), "corner")
        self.children += self._notice, Box("stack progress", self._cancel, self._figures, self._results)
        self._draw()
        in_background(self._guard(self._follow))

    def _follow(self) -> None:
        while self._draw():
            time.sleep(REDRAW_SECONDS)

    def _stop(self) -> None:
        for execution in reversed(self._executions):  # those that wait come first, or one of them might begin
            execution.stop()
            if self._is_stopping:
                in_background(execution.cancel)
        self._is_stopping = True
        self._cancel.description = "End started runs"

    def _draw(self) -> bool:
        """Whether an execution is still under way."""
        states = [execution.progress for execution in self._executions]
        under_way = [state for state in states if not state.ended]
        had_work = [state for state in states if state.total or state.state == "failed"]
        progress = under_way[0] if under_way else (had_work or states)[-1]
        figures = _figures(self.execution.plan.name, progress)
        if under_way:
            hint = div("help", _STOPPING if self._is_stopping else _HOW_TO_CANCEL)
            # A kernel that is gone cannot say so. Soon after the last redraw, style.css swaps these two.
            silent = tag("div", roles="silent", **{"data-since": time.strftime("%X")})
            figures = fragment(div("live", figures, hint), silent)
        self._figures.value, self._results.value = figures, fragment(_failures(progress), _rates(progress))
        set_role(self._cancel, "hidden", not under_way)
        return bool(under_way)


def _rates(progress: Progress) -> str:
    rows = []
    for variant, (passed, judged) in list(progress.passes.items())[:_MAX_VARIANTS]:
        why = div("help", f"dropped {progress.dropped[variant]}") if variant in progress.dropped else ""
        name, rate = fragment(caption(variant, 120), why), f"{passed / judged:.0%}" if judged else "–"
        rows.append([name, bar(passed / max(judged, 1)), tag("b", rate), f"{passed:,} of {judged:,}"])
    heading = "Variant" if len(rows) == len(progress.passes) else f"The first {_MAX_VARIANTS} variants"
    return table([heading, "Passed", "", ""], rows, "rates")


def _figures(name: str, progress: Progress) -> str:
    state = badge("stopping" if progress.stopping and not progress.ended else progress.state)
    if progress.state == "done" and progress.failures:
        state = badge("ended with errors", "warn")
    figures: dict[str, str | int] = {f"of {count(progress.total, 'run')}": progress.finished}
    if not progress.ended:
        figures["left"] = "–" if progress.seconds_left is None else duration(progress.seconds_left)
    if progress.cost is not None:
        figures["spent"] = money(progress.cost)
    figures["error" if len(progress.failures) == 1 else "errors"] = len(progress.failures)
    if_any = {"done before": progress.standing, "saved by stopping early": progress.saved}
    figures |= {noun: number for noun, number in if_any.items() if number}
    share = progress.finished / progress.total if progress.total else float(progress.state == "done")
    tone = {"failed": "message bad", "stopped": "message warn"}.get(progress.state, "fact")
    messages = div(tone, progress.message), div("message warn", progress.trouble)
    return fragment(title(name, state), bar(share), tiles(figures), *messages)


def _failures(progress: Progress) -> str:
    """The commonest causes. RunBrowser has every run."""
    causes = Counter(f"{failure.outcome}: {failure.message}" for failure in progress.failures).most_common(4)
    return fragment(*(div("message bad", f"{count(n, 'run')}, {caption(why, 600)}") for why, n in causes))
