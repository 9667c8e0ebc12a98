"""The run browser: filter an experiment's runs, and read the answers side by side."""

from functools import partial

import ipywidgets as w
import pandas as pd

from ..project import Project
from ..studies.stored_runs import StoredRuns
from . import run_html
from .controls import Box, Choice, View, button, html, labelled, link, on_change, set_children, set_role, tabs
from .html_elements import badge, caption, div, table, tag

_ROWS = 8


class RunBrowser(View):
    """An experiment's runs, each with its whole record and beside another variant's, and its history.

    Args:
        lab: the project.
        experiment: the one to open with; by default the first that has runs.

    Example:
        RunBrowser(lab, "spelling")
    """

    def __init__(self, lab: Project, experiment: str | None = None) -> None:
        super().__init__()
        if experiment is not None:
            lab.study_of(experiment)  # it refuses an unknown name
        self._lab, guard = lab, self._guard
        self._experiment, self._tabs = Choice(guard(self._load)), tabs(["Runs", "History"], guard(self._load))
        self._search = on_change(w.Text(placeholder="any text of a run"), guard(self._filter))
        self._variant, self._other, self._verdict = (Choice(guard(self._filter)) for _ in range(3))
        self._summary, self._history, self._damage = html("help grow"), html(), html()
        self._rows, self._panes = Box("runs"), Box("sides")
        self._back = button("‹", guard(lambda: self._open(max(0, self._first - _ROWS))), "quiet")
        self._next = button("›", guard(lambda: self._open(self._first + _ROWS)), "quiet")
        filters = {"Variant": self._variant, "Compare with": self._other, "Verdict": self._verdict}
        pager = Box("line", self._summary, self._back, self._next)
        self._body = Box("stack", labelled(filters), self._rows, pager, self._panes)
        top = labelled({"Experiment": self._experiment, "Find": self._search})
        top.children += self._tabs, button("Refresh", guard(self._load), "quiet")
        self.children += top, self._notice, self._damage, self._body, self._history
        self._load(experiment)

    @property
    def runs(self) -> pd.DataFrame:
        """The rows of the runs table that pass the filters."""
        return self._runs.reset_index(drop=True)

    def _load(self, wanted: str | None = None) -> None:
        wanted = wanted or self._experiment.value
        self._experiment.offer({name: name for name in [*self._lab.experiments, wanted] if name}, wanted)
        self._stored = StoredRuns(self._lab.root, self._experiment.value)
        variants = {name: name for name in self._stored.variants}
        self._variant.offer({"all": "", **variants}, self._variant.value)
        self._other.offer({"nothing": "", **variants}, self._other.value)
        self._damage.value = div("message warn", *(f"Skipped: {why}\n" for why in self._stored.damaged[:3]))
        self._filter()
        self._history.value = ""
        set_role(self._body, "hidden", self._tabs.value == "History")
        if self._tabs.value == "History" and variants:
            history = self._lab.history(self._experiment.value)
            rows = history.astype(object).where(history.notna(), None).to_numpy().tolist()
            self._history.value = table(history.columns, [list(map(run_html.cell, row)) for row in rows])

    def _filter(self) -> None:
        stored, other = self._stored, self._other.value
        runs = stored.containing(self._search.value.strip())
        if self._variant.value:
            runs = runs[stored.variant[runs.index] == self._variant.value]
        words = sorted({*stored.table["verdict"].dropna(), *stored.table["outcome"].dropna()} - {"completed"})
        kinds = {word: runs[["verdict", "outcome"]].isin([word]).any(axis=1) for word in words}
        lowest, highest = stored.rivals_verdicts(runs, other)
        kinds["fails where another passes"] = runs["passed"] < highest
        kinds["passes where another fails"] = runs["passed"] > lowest
        names = {kind: kind.replace("another", "the other") if other else kind for kind in kinds}
        counted = {f"{names[kind]} ({is_of_kind.sum():,})": kind for kind, is_of_kind in kinds.items()}
        self._verdict.offer({"all": "", **counted}, self._verdict.value)
        self._runs = runs[kinds[self._verdict.value]] if self._verdict.value else runs
        self._open(0)

    def _open(self, place: int) -> None:
        self._first = place - place % _ROWS
        page, total = self._runs.index[self._first : self._first + _ROWS], len(self._runs)
        rows = [html("head", _cells(["Run", "Task", "Variant", "Result", "Answer or note"]))]
        for position, index in enumerate(page, self._first):
            cover = button("Open", self._guard(partial(self._open, position)), "cover")
            roles = "row chosen" if position == place else "row"
            rows.append(Box(roles, html(value=self._row(index)), cover))
        set_children(self._rows, rows)
        self._summary.value = f"{min(self._first + 1, total):,}–{self._first + len(page):,} of {total:,} runs"
        self._back.disabled, self._next.disabled = not self._first, self._first + _ROWS >= total
        opened = list(self._runs.index[place : place + 1])
        beside = self._stored.counterparts(opened[0], self._other.value) if opened else []
        set_children(self._panes, map(self._pane, opened + beside))

    def _row(self, index: int) -> str:
        run = self._stored.table.loc[index].dropna()
        is_completed = run.get("outcome", "completed") == "completed"
        result = badge(run.get("verdict", "unknown") if is_completed else run["outcome"])
        task = run.get("input", run.get("task_id", "–"))
        answer = run.get("output", run.get("verdict_note", ""))
        return _cells([run["run_id"], caption(task), self._stored.variant[index], result, caption(answer)])

    def _pane(self, index: int) -> Box:
        run = self._stored.manifest(self._stored.table["run_id"][index])
        heading = run_html.heading(run, self._stored.variant[index], self._stored.outdated[index])
        notebook = link(self._stored.notebook(run.run_id), "Open the executed notebook")
        return Box("stack run", html(value=heading), *notebook, html(value=run_html.body(run)))


def _cells(contents: list[str]) -> str:
    return div("cells", *(tag("div", content, roles="cell") for content in contents))
