"""The run browser: filter an experiment's runs or tasks, and read the answers side by side."""

import ipywidgets as w
import pandas as pd

from ..formatting import count
from ..project import Project
from ..studies.stored_runs import StoredRuns
from .controls import Box, Choice, Guard, RowList, View, button, html, labelled, on_change, set_visible, tabs
from .html_elements import caption, div
from .run_panes import RunPanes, answer_or_note, records, result, task_caption
from .task_grid import TaskGrid

_COLUMNS = ("Run", "Task", "Variant", "Result", "Answer or note")


class RunBrowser(View):
    """An experiment's runs, as a list or as tasks by variants, with each one's whole record.

    Args:
        lab: the project.
        experiment: the one to open with; by default the first that has runs.

    Example:
        RunBrowser(lab, "spelling")
    """

    def __init__(self, lab: Project, experiment: str | None = None) -> None:
        super().__init__()
        if experiment is not None:
            lab.study_of(experiment)
        self._lab, guard = lab, self._guard
        self._experiment = Choice(guard(self._load))
        self._search = on_change(w.Text(placeholder="any text of a run"), guard(self._show))
        self._panes, self._damage = RunPanes(guard), html()
        self._views: dict[str, RunList | TaskGrid] = {
            "Runs": RunList(self._panes, guard),
            "Tasks by variants": TaskGrid(self._panes, guard),
        }
        self._tabs = tabs(self._views, guard(self._show))
        refresh = button("Refresh", guard(self._refresh), "button quiet", tooltip="Read the runs again")
        filters = labelled("Experiment", self._experiment), labelled("Find", self._search)
        toolbar = Box("filters", *filters, self._tabs, refresh)
        self._lay_out(toolbar, self._notice, self._damage, *self._views.values(), self._panes)
        self._refresh(experiment)

    @property
    def runs(self) -> pd.DataFrame:
        """The rows of the runs table that pass the filters of the view that is open."""
        return self._views[self._tabs.value].runs.reset_index(drop=True)

    def _refresh(self, wanted: str | None = None) -> None:
        wanted = wanted or self._experiment.value
        names = dict.fromkeys([*self._lab.experiments, *filter(None, [wanted])])
        self._experiment.set_options(((caption(name), name) for name in names), wanted)
        self._load()

    def _load(self) -> None:
        self._stored = StoredRuns(self._lab.root, self._experiment.value)
        self._panes.load(self._stored)
        damaged = self._stored.damaged
        skipped = f"Skipped {count(len(damaged), 'damaged run')}: {damaged[0]}" if damaged else ""
        self._damage.value = div("message warn", skipped)
        self._show()

    def _show(self) -> None:
        for name, view in self._views.items():
            set_visible(view, name == self._tabs.value)
        self._panes.searched = self._search.value.strip()
        self._views[self._tabs.value].show(self._stored, self._stored.containing(self._panes.searched))


class RunList(Box):
    """A row for each run. A click opens it, beside another variant's run if one is chosen."""

    runs: pd.DataFrame

    def __init__(self, panes: RunPanes, guard: Guard) -> None:
        self._panes = panes
        self._filters = {name: Choice(guard(self._filter)) for name in ("Variant", "Verdict", "Outcome")}
        self._rows = RowList(self._cells, self._open, guard)
        self._other, self._absent = Choice(guard(self._rows.reopen)), html("help")
        self._comparing = Box("line", labelled("Compare with", self._other), self._absent)
        filters = [labelled(name, choice) for name, choice in self._filters.items()]
        filters[0].add_class("adg-wide")
        super().__init__("stack", Box("filters", *filters), self._rows, self._comparing)

    def show(self, stored: StoredRuns, found: pd.DataFrame) -> None:
        self._stored, self._found = stored, found
        table = stored.table
        self._columns = {"Variant": stored.variant, "Verdict": table["verdict"], "Outcome": table["outcome"]}
        variants = self._panes.options()
        for name, choice in self._filters.items():
            values = [(caption(value), value) for value in sorted(self._columns[name].dropna().unique())]
            choice.set_options([("all", ""), *(variants if name == "Variant" else values)], choice.value)
        self._other.set_options([("nothing", ""), *variants], self._other.value)
        set_visible(self._comparing, len(variants) > 1)
        self._filter()

    def _filter(self) -> None:
        self.runs, total = self._found, len(self._stored.table)
        for name, choice in self._filters.items():
            if choice.value:
                self.runs = self.runs[self._columns[name][self.runs.index].isin([choice.value])]
        some = f"{len(self.runs):,} of " if len(self.runs) < total else ""
        summary = some + count(total, "run") if total else "There are no runs yet."
        self._rows.show(_COLUMNS, list(self.runs.index), summary)

    def _cells(self, index: int) -> list[str]:
        (run,) = records(self.runs.loc[[index]])
        return [run["run_id"], task_caption(run), self._panes.name(index), result(run), answer_or_note(run)]

    def _open(self, index: int | None) -> None:
        self._absent.value = ""
        shown = [] if index is None else [index]
        if index is not None and self._other.value:
            if (other := self._counterpart(index)) is not None:
                shown.append(other)
            else:
                self._absent.value = "It has no other run on this task."
        self._panes.show(shown)

    def _counterpart(self, index: int) -> int | None:
        """The other variant's latest run on the task; of the same repetition, if it has one."""
        table = self._stored.table
        runs = table[(self._stored.variant == self._other.value) & (table.index != index)]
        same_task = runs[runs["task_id"].isin(table["task_id"][[index]])]
        paired = same_task[same_task["repetition"].isin(table["repetition"][[index]])]
        return next((int(it.index[-1]) for it in (paired, same_task) if len(it)), None)
