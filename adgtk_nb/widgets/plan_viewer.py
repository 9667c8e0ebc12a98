"""A plan, with the button that runs it."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import ipywidgets as w

from .. import frontend
from ..formatting import count
from ..planning.plan import Plan
from ..project import Project, Source
from . import plan_html
from .controls import (
    Pager,
    View,
    box,
    button,
    html,
    in_background,
    labelled,
    on_change,
    set_children,
    set_role,
    set_visible,
    styled,
)
from .html_elements import div, fragment
from .monitor import ProgressPanel

if TYPE_CHECKING:
    from ..running.execution import Execution

_DEBOUNCE_SECONDS = 0.15  # without a change, before the slow figures are worked out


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

        def replan() -> None:
            if not isinstance(plan, Plan):
                self._panel.update(lab.plan(plan))
            else:
                self._panel.update(lab.plan(plan.blueprint, name=plan.name) if plan.blueprint else plan)

        self._panel = PlanPanel(lab, replan, self._guard)
        self._panel.update(plan if isinstance(plan, Plan) else lab.plan(plan))
        self._lay_out(self._notice, self._panel)

    @property
    def plan(self) -> Plan:
        """The plan that is shown."""
        return self._panel.plan

    @property
    def execution(self) -> "Execution | None":
        """What the Run button last started."""
        return self._panel.execution

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        static = {"text/plain": repr(self.plan), "text/html": self.plan._repr_html_()}
        return super()._repr_mimebundle_(**options) | static


class PlanPanel(w.Box):
    """What needs the runs on disk, or a search for the pairwise matrix, follows a moment after the rest."""

    plan: Plan

    def __init__(self, lab: Project, replan: Callable[[], None], guard: Callable[..., Any]) -> None:
        self.execution: Execution | None = None
        self._lab, self._replan, self._guard = lab, replan, guard
        self._problem, self._running = "", False
        self._revision, self._drawing, self._working = 0, threading.RLock(), threading.Lock()
        self._summary, self._outlook, self._findings, self._table = html("summary"), html(), html(), html()
        self._run = button("Run", guard(self._start), "button primary")
        self._workers = w.BoundedIntText(1, min=1, max=256)
        self._progress = box("stack")
        self._tabs = styled(w.ToggleButtons(options=["Variants", "Strategies", "Pins"]), "tabs")
        self._pager = Pager(10, guard(self._draw))
        on_change(self._tabs, guard(self._open_tab))
        refresh = button("Refresh", guard(replan), "button quiet", tooltip="Read the project's files refresh")
        actions = box("line", self._run, labelled("Workers", self._workers), html("grow"), refresh)
        sections = [self._summary, self._outlook, self._findings, actions, self._progress]
        super().__init__([*sections, self._tabs, self._table, self._pager])
        styled(self, "stack plan")

    def update(self, plan: Plan, problem: str = "") -> None:
        """`problem` says why this plan, though perhaps valid, is not to be run."""
        with self._drawing:
            self.plan, self._problem = plan, problem
            self._summary.value = plan_html.summary(plan)
            self._findings.value = fragment(div("message bad", problem), plan_html.findings(plan))
            self._run.description, self._run.disabled = "Run", not self._may_run
            self._outlook.add_class("adg-stale")
            self._draw()

    @property
    def _may_run(self) -> bool:
        return self.plan.valid and not self._problem and not self._running

    def _open_tab(self) -> None:
        self._pager.reset()
        self._draw()

    def _draw(self) -> None:
        with self._drawing:
            plan, tab = self.plan, self._tabs.value
            if tab == "Strategies":
                set_visible(self._pager, False)
            elif tab == "Variants":
                self._table.value = plan_html.variants(plan, self._pager.page(frontend.variant_count(plan)))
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
            self._outlook.value = "" if self._running else plan_html.outlook(plan, outlook)
            self._outlook.remove_class("adg-stale")

    def _start(self) -> None:
        if not self._may_run:  # a second click can be under way before the button is disabled
            return
        self._run.disabled = True
        try:
            self.execution = self._lab.start(self.plan, workers=self._workers.value, resume=True)
        except Exception:
            self._replan()  # a file may have changed, and the next click is then on the plan as it is now
            raise
        self._running = True
        self.update(self.plan, self._problem)
        set_children(self._progress, [ProgressPanel(self.execution, self._guard, self._ended)])

    def _ended(self) -> None:
        with self._drawing:
            self._running = False
            self.update(self.plan, self._problem)
