"""A plan, with the button that runs it."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as w

from ..blueprint.planning.plan import Plan
from ..blueprint.schema.codes import Finding, place
from ..blueprint.schema.values import as_text
from ..gateway.apis import APIS
from ..project import Project, Source
from ..running.execution import Execution, executions_under_way
from ..store.views.transcripts import Transcript
from ..studies.display_names import value_name
from .controls import Box, View, button, html, in_background, labelled, set_children, set_role
from .html_elements import badge, caption, div, fragment, message, sections, table, tag, tiles, title
from .monitor import REDRAW_SECONDS, RunMonitor

_DEBOUNCE_SECONDS = 0.15  # without a change, before the slow figures are worked out
_MOST_SHOWN = 12  # findings, and variants


class PlanPanel(View):
    """A view with a plan in it. What needs the runs on disk follows later, so that typing is quick."""

    plan: Plan
    """The plan that is shown, valid or not."""
    execution: Execution | None = None
    """The execution that is shown: the one last started here, or found under way in this kernel."""

    def __init__(self, lab: Project, refresh: Callable[[], None]) -> None:
        super().__init__()
        self._lab, self._refresh_plan, guard = lab, refresh, self._guard
        self._revision, self._drawing = 0, threading.RLock()
        self._summary, self._outlook, self._messages, self._details = html("summary"), html(), html(), html()
        self._run = button("Run", guard(self._start), "primary")
        self._try = button("Try 3 tasks", guard(partial(self._start, sample=3)))
        self._retry = button("Retry failed", guard(partial(self._start, retry_failed=True)))
        self._workers, self._monitor = w.BoundedIntText(1, min=1, max=256), Box("stack")
        actions = Box("line", self._run, self._try, self._retry, labelled({"Workers": self._workers}, "line"))
        actions.children += (button("Refresh", guard(refresh), "quiet"),)
        parts = self._summary, self._outlook, self._messages, actions, self._monitor, self._details
        self._panel = Box("stack plan", *parts)

    def _show(self, plan: Plan, findings: list[Finding] | None = None) -> None:
        """`findings` replace the plan's own, and an error among them disables Run."""
        with self._drawing:
            self.plan, self._findings = plan, findings or plan.findings
            going = [other for other in executions_under_way(self._lab.root) if other.plan.name == plan.name]
            if going and going[0] is not self.execution:
                self._follow(going[0])
            is_ready = all(finding.severity == "warning" for finding in self._findings)
            self._may_run = is_ready and not going
            state = badge("valid" if is_ready else "not ready" if plan.valid else "refused")
            counts = {noun.removesuffix("s" if n == 1 else ""): n for noun, n in plan.counts.items()}
            self._summary.value = fragment(title(plan.name, state), tiles(counts))
            self._messages.value = fragment(*map(finding_message, self._findings[:_MOST_SHOWN]))
            self._details.value = sections({"First request": _request(plan), "Variants": _variants(plan)})
            self._run.description = "Run"
            self._run.disabled = self._try.disabled = not self._may_run
            set_role(self._try, "hidden", (plan.counts["tasks"] or 0) <= 3)
            set_role(self._retry, "hidden", True)
            set_role(self._outlook, "stale", True)
            self._revision += 1
            in_background(self._guard(partial(self._draw_outlook, self._revision, plan), clears=False))

    def _draw_outlook(self, revision: int, plan: Plan) -> None:
        time.sleep(_DEBOUNCE_SECONDS)
        outlook = plan.outlook if revision == self._revision and self._may_run else None
        facts = plan.facts(outlook) if outlook else []
        with self._drawing:
            if revision != self._revision:
                return
            self._outlook.value = fragment(*(div("fact", fact) for fact in facts[1:]))
            set_role(self._outlook, "stale", False)
            if outlook:
                otherwise = "Regrade" if outlook.to_regrade else "All done"
                self._run.description = f"Run {outlook.to_run:,} missing" if outlook.to_run else otherwise
                self._run.disabled = self._try.disabled = not (outlook.to_run or outlook.to_regrade)
                set_role(self._retry, "hidden", not outlook.to_retry)

    def _follow(self, execution: Execution) -> None:
        def redraw_at_the_end() -> None:
            while not execution.progress.ended:
                time.sleep(REDRAW_SECONDS)
            with self._drawing:
                self._show(self.plan, self._findings)

        self.execution = execution
        set_children(self._monitor, [RunMonitor(execution)])
        in_background(self._guard(redraw_at_the_end, clears=False))

    def _start(self, **options: Any) -> None:
        self._show(self.plan, self._findings)  # a first click, or another widget, may have started it
        try:
            if self._may_run:
                self._follow(self._lab.start(self.plan, workers=self._workers.value, **options))
        finally:
            self._refresh_plan()  # if a file has changed, the next click is on the plan as it is now


class PlanViewer(PlanPanel):
    """A plan's counts, cost, findings and variants, with a button that makes its missing runs.

    Args:
        lab: the project.
        plan: a `Plan`, or what `Project.plan` takes.

    Attributes:
        plan, execution: those that are shown.

    Example:
        PlanViewer(lab, "spelling")
    """

    def __init__(self, lab: Project, plan: Plan | Source) -> None:
        shown = plan if isinstance(plan, Plan) else lab.plan(plan)
        source = plan.blueprint if isinstance(plan, Plan) else plan
        super().__init__(lab, lambda: self._show(lab.plan(source, name=shown.name) if source else shown))
        self.children += self._notice, self._panel
        self._show(shown)


def finding_message(finding: Finding, with_code: bool = True) -> str:
    source = tag("div", tag("code", finding.code), " ", place(finding.file, finding.line))
    tone = "bad" if finding.severity == "error" else "warn"
    return div(f"message {tone}", source if with_code and finding.code else "", finding.message)


def _request(plan: Plan) -> str:
    """The messages as text, and the body's other fields as JSON."""
    body = plan.first_request or {}
    api = max(APIS.values(), key=lambda api: len(body.keys() & api.CONVERSATION))  # the one that it is in
    turns = [message(*part) for part in Transcript(api.messages(body)).parts()]
    settings = {key: value for key, value in body.items() if key not in api.CONVERSATION}
    return fragment(*turns, message("", "settings", as_text(settings)) if settings else "")


def _variants(plan: Plan) -> str:
    """The first of them. Each value that differs from the baseline's is marked."""
    if not (plan.experiment and plan.experiment.builder.factors):
        return ""
    factors, baseline, rows = plan.experiment.builder.factors, plan.experiment.builder.reference, []
    for row in plan.experiment.rows[:_MOST_SHOWN]:
        rows.append([badge("baseline") if row == baseline else ""])
        for factor, index, usual in zip(factors, row, baseline, strict=True):
            label = caption(value_name(factor.labels[index]))
            rows[-1].append(label if index == usual else tag("mark", label))
    more = div("help", "… and more; see plan.variants" if len(plan.experiment.rows) > len(rows) else "")
    return fragment(table(["", *(factor.name for factor in factors)], rows, "matrix"), more)
