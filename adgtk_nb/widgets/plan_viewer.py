"""A plan, with the button that runs it."""

import os
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

import ipywidgets as w

from ..blueprint.planning.plan import Plan
from ..formatting import count
from ..project import Project, Source
from ..running.execution import Execution, executions_under_way
from . import plan_html
from .controls import (
    Box,
    Guard,
    Pager,
    View,
    button,
    html,
    in_background,
    labelled,
    set_children,
    set_role,
    set_visible,
    tabs,
)
from .html_elements import div, fragment
from .monitor import ProgressPanel

_DEBOUNCE_SECONDS = 0.15  # without a change, before the slow figures are worked out
_SMOKE_TEST_TASKS = 3

_panels: "WeakSet[PlanPanel]" = WeakSet()


class PlanViewer(View):
    """A plan's counts, cost, findings, variants and pins, with a button that makes its missing runs.

    Args:
        lab: the project.
        plan: a `Plan`, or what `Project.plan` takes.

    Example:
        PlanViewer(lab, "spelling")
    """

    def __init__(self, lab: Project, plan: Plan | Source) -> None:
        super().__init__()
        shown = plan if isinstance(plan, Plan) else lab.plan(plan)
        source: Plan | Source | None = plan
        if isinstance(source, Plan):  # Refresh follows the file of its name, if that is what was planned
            source = shown.name if lab.plan(shown.name).blueprint == shown.blueprint else shown.blueprint

        def replan() -> None:
            self._panel.update(lab.plan(source, name=shown.name) if source else shown)

        self._panel = PlanPanel(lab, replan, self._guard)
        self._panel.update(shown)
        self._lay_out(self._notice, self._panel)

    @property
    def plan(self) -> Plan:
        """The plan that is shown."""
        return self._panel.plan

    @property
    def execution(self) -> Execution | None:
        """The execution that is shown: the one last started here, or found under way in this kernel."""
        return self._panel.execution

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        static = {"text/plain": repr(self.plan), "text/html": self.plan._repr_html_()}
        return super()._repr_mimebundle_(**options) | static


class PlanPanel(Box):
    """What needs the runs on disk, or a search for the pairwise matrix, follows a moment after the rest."""

    plan: Plan

    def __init__(self, lab: Project, replan: Callable[[], None], guard: Guard) -> None:
        self.execution: Execution | None = None
        self.lab, self._replan, self._guard = lab, replan, guard
        self._problem, self._following = "", False
        self._revision, self._drawing, self._working = 0, threading.RLock(), threading.Lock()
        self._summary, self._outlook, self._findings, self._table = html("summary"), html(), html(), html()
        self._run = button("Run", guard(self._start), "button primary")
        self._smoke_test = button(
            f"Try {_SMOKE_TEST_TASKS} tasks",
            guard(lambda: self._start(sample=_SMOKE_TEST_TASKS)),
            tooltip="A smoke test of every variant. The full run reuses it.",
        )
        self._retry = button(
            "Retry",
            guard(lambda: self._start(retry_failed=True)),
            "button hidden",
            tooltip="Make the timeouts and scenario errors again, and the missing runs",
        )
        self._workers = w.BoundedIntText(1, min=1, max=256)
        self._progress, self._request = Box("stack"), html("request")
        self._tabs = tabs(["Variants", "Strategies", "Pins"], guard(self._open_tab))
        self._pager = Pager(10, guard(self._draw))
        refresh = button("Refresh", guard(replan), "button quiet", tooltip="Read the project's files again")
        starts = self._run, self._smoke_test, self._retry
        actions = Box("line", *starts, labelled("Workers", self._workers), html("grow"), refresh)
        sections = [self._summary, self._outlook, self._findings, actions, self._progress, self._request]
        super().__init__("stack plan", *sections, self._tabs, self._table, self._pager)

    def update(self, plan: Plan, problem: str = "") -> None:
        """`problem` says why this plan, though perhaps valid, is not to be run."""
        with self._drawing:
            self.plan, self._problem = plan, problem or _what_is_missing(plan)
            _panels.add(self)
            if not self._following and (going := executions_under_way(self.lab.root)):
                self._follow(next((it for it in going if it.plan.name == plan.name), going[0]))
            self._summary.value = plan_html.summary(plan, self._problem)
            self._findings.value = fragment(div("message warn", self._problem), plan_html.findings(plan))
            self._request.value = plan_html.first_request(plan)
            self._run.description = "Run"
            self._run.disabled = self._smoke_test.disabled = not self._may_run
            set_visible(self._smoke_test, (plan.counts["tasks"] or 0) > _SMOKE_TEST_TASKS)
            set_visible(self._retry, False)
            self._outlook.add_class("adg-stale")
            self._draw()

    def redraw(self) -> None:
        self.update(self.plan, self._problem)

    def _follow(self, execution: Execution) -> None:
        self.execution, self._following = execution, True
        set_children(self._progress, [ProgressPanel(execution, self._guard, partial(self._ended, execution))])

    @property
    def _is_running(self) -> bool:
        """The execution that is shown may be another experiment's."""
        return any(it.plan.name == self.plan.name for it in executions_under_way(self.lab.root))

    @property
    def _may_run(self) -> bool:
        return self.plan.valid and not self._problem and not self._is_running

    def _open_tab(self) -> None:
        self._pager.reset()
        self._draw()

    def _draw(self) -> None:
        with self._drawing:
            plan, tab = self.plan, self._tabs.value
            if tab == "Strategies":
                set_visible(self._pager, False)
            elif tab == "Variants":
                n_variants = len(plan.experiment.rows) if plan.experiment else 0
                self._table.value = plan_html.variants(plan, self._pager.page(n_variants))
            else:
                self._table.value = plan_html.pins(plan, self._pager.page(len(plan.pins)))
            set_role(self._table, "stale", tab == "Strategies")
            revision = self._revision = self._revision + 1
        in_background(self._guard(lambda: self._draw_slow_figures(revision, plan, tab), clears=False))

    def _draw_slow_figures(self, revision: int, plan: Plan, tab: str) -> None:
        time.sleep(_DEBOUNCE_SECONDS)
        with self._working:
            if revision != self._revision:
                return
            outlook = plan.outlook
            sizes = plan_html.strategies(plan) if tab == "Strategies" else ""
        with self._drawing:
            if revision != self._revision:
                return
            if sizes:
                self._table.value = sizes
                self._table.remove_class("adg-stale")
            if outlook and self._may_run:
                regrade = f"Regrade {count(outlook.to_regrade, 'run')}" if outlook.to_regrade else "All done"
                self._run.description = f"Run {outlook.to_run:,} missing" if outlook.to_run else regrade
                self._run.disabled = not (outlook.to_run or outlook.to_regrade)
                self._retry.description = f"Retry {outlook.to_retry:,} failed"
                set_visible(self._retry, outlook.to_retry)
                if self._run.disabled:
                    set_visible(self._smoke_test, False)
            self._outlook.value = "" if self._is_running else plan_html.outlook(plan, outlook)
            self._outlook.remove_class("adg-stale")

    def _start(self, **options: Any) -> None:
        self.redraw()  # a first click, or another widget, may have started it
        if not self._may_run:
            return
        try:
            execution = self.lab.start(self.plan, workers=self._workers.value, resume=True, **options)
        except Exception:
            self._replan()  # a file may have changed, and the next click is then on the plan as it is now
            raise
        with self._drawing:
            self._follow(execution)
        # After a reload, the page may show an older widget on this experiment.
        for panel in list(_panels):
            if (panel.lab.root, panel.plan.name) == (self.lab.root, self.plan.name):
                panel.redraw()

    def _ended(self, execution: Execution) -> None:
        with self._drawing:
            if execution is self.execution:
                self._following = False
            self.redraw()


def _what_is_missing(plan: Plan) -> str:
    """What a valid plan may still lack to be worth running."""
    if _lacks_server(plan):
        return "there is no model server to call; give its address or choose a runtime"
    if (request := plan.first_request) and not any(it.get("content") for it in request["messages"]):
        return "there is no question to ask; choose a dataset"
    return ""


def _lacks_server(plan: Plan) -> bool:
    """Whether the baseline's agent is a built-in one that would find no model server to call."""
    if not plan.experiment or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_KEY"):
        return False
    variant = plan.experiment.builder.variant(plan.experiment.builder.reference)
    has_server = variant.server or any(map(variant.agent_arguments.get, ("base_url", "api_key_env")))
    return variant.asks_model and not has_server
