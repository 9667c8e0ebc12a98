"""The run browser: filter an experiment's runs, read one, and set it beside another variant's."""

from collections import Counter
from functools import partial
from typing import Any

import ipywidgets as w
import pandas as pd

from .. import frontend
from ..formatting import count
from ..project import Project
from ..studies.display_names import task_name
from . import run_html
from .controls import (
    Choice,
    FileLink,
    Pager,
    View,
    box,
    button,
    html,
    labelled,
    on_change,
    set_role,
    set_visible,
)
from .html_elements import badge, caption, div, format_factors, format_value, tag

_ROWS = 8
_COLUMNS = ("Run", "Task", "Variant", "Result", "Answer or note")
_FILTERS = {"Variant": "variant_id", "Verdict": "verdict", "Outcome": "outcome"}


class RunBrowser(View):
    """An experiment's runs, with each one's prompts, responses, observations, metrics and error.

    Args:
        lab: the project.
        experiment: the one to open with; by default the first that has runs.

    Example:
        RunBrowser(lab, "spelling")
    """

    def __init__(self, lab: Project, experiment: str | None = None) -> None:
        super().__init__()
        if experiment is not None:
            frontend.check_experiment(lab, experiment)
        self._lab, guard = lab, self._guard
        self._selected: Any = None
        self._experiment = Choice(guard(self._load))
        self._filters = {column: Choice(guard(self._filter)) for column in _FILTERS.values()}
        self._search = on_change(w.Text(placeholder="task or answer"), guard(self._filter))
        self._rows = [
            box("row", html(), button("Open", guard(partial(self._open, position)), "cover"))
            for position in range(_ROWS)
        ]
        self._count, self._damage = html("help grow"), html()
        self._pager, self._entries = Pager(_ROWS, guard(self._draw_page)), Pager(20, guard(self._draw_runs))
        self._other = Choice(guard(self._draw_runs))
        self._comparing = labelled("Compare with", self._other)
        self._panes = [box("stack run", html(), FileLink(), html()) for _ in range(2)]
        filters = [labelled(name, self._filters[column]) for name, column in _FILTERS.items()]
        filters[0].add_class("adg-wide")
        self._lay_out(
            box(
                "filters",
                labelled("Experiment", self._experiment),
                *filters,
                labelled("Find", self._search),
                button("Refresh", guard(self._refresh), "button quiet", tooltip="Read the runs again"),
            ),
            self._notice,
            self._damage,
            box("runs", html("head", _cells(*_COLUMNS)), *self._rows),
            box("line", self._count, self._pager),
            box("line", self._comparing, html("grow"), self._entries),
            box("panes", *self._panes),
        )
        self._refresh(experiment)

    @property
    def runs(self) -> pd.DataFrame:
        """The rows of the runs table that pass the filters."""
        return self._found.reset_index(drop=True)

    def _refresh(self, wanted: str | None = None) -> None:
        wanted = wanted or self._experiment.value
        names = dict.fromkeys([*self._lab.experiments, *filter(None, [wanted])])
        self._experiment.set_options(((caption(name), name) for name in names), wanted)
        self._load()

    def _load(self) -> None:
        self._stored = frontend.StoredRuns(self._lab, self._experiment.value)
        self._all, damaged = self._stored.table, self._stored.damaged
        self._labels = _variant_labels(self._stored.factors)
        skipped = f"Skipped {count(len(damaged), 'damaged run')}: {damaged[0]}" if damaged else ""
        self._damage.value = div("message warn", skipped)
        for column, choice in self._filters.items():
            if column == "variant_id":
                options = [(caption(label), id) for id, label in self._labels.items() if id]
            else:
                options = [(caption(value), value) for value in sorted(set(self._all[column].dropna()))]
            choice.set_options([("all", ""), *options], choice.value)
        self._filter()

    def _filter(self) -> None:
        found = self._all
        for column, choice in self._filters.items():
            if choice.value:
                found = found[found[column] == choice.value]
        if words := self._search.value.strip():
            questions = found["run_id"].map(self._stored.questions).astype("str")
            texts = found["task_id"], found["output"], questions
            matches = [it.str.contains(words, case=False, regex=False, na=False) for it in texts]
            found = found[matches[0] | matches[1] | matches[2]]
        self._found = found
        some = f"{len(found):,} of " if len(found) < len(self._all) else ""
        self._count.value = (
            some + count(len(self._all), "run") if len(self._all) else "There are no runs yet."
        )
        self._pager.reset()
        self._draw_page()
        self._open(0)

    def _draw_page(self) -> None:
        self._page = self._found.iloc[self._pager.page(len(self._found))]
        runs = [_without_missing(run) for run in self._page.to_dict("records")]
        for position, row in enumerate(self._rows):
            set_visible(row, position < len(runs))
            row.children[0].value = self._row_html(runs[position]) if position < len(runs) else ""
        self._highlight_selected()

    def _row_html(self, run: dict[str, Any]) -> str:
        completed = run.get("outcome", "completed") == "completed"
        task = task_name(run.get("task_id", "–"), self._stored.questions[run["run_id"]] or None)
        return _cells(
            run["run_id"],
            caption(task, 120),
            caption(self._labels.get(run.get("variant_id", ""), ""), 200),
            badge(run.get("verdict", "unknown") if completed else run["outcome"]),
            caption(run.get("output", run.get("verdict_note", "")), 120),
        )

    def _highlight_selected(self) -> None:
        for row, run_id in zip(self._rows, self._page["run_id"], strict=False):
            set_role(row, "chosen", self._selected and run_id == self._selected["run_id"])

    def _open(self, position: int) -> None:
        runs = self._page.iloc[position : position + 1].to_dict("records")
        self._selected = _without_missing(runs[0]) if runs else None
        self._highlight_selected()
        self._comparable = self._on_the_same_task(self._selected) if self._selected else {}
        others = [(caption(label), id) for id, label in self._labels.items() if id in self._comparable]
        self._other.set_options([("nothing", ""), *others], self._other.value)
        set_visible(self._comparing, others)
        self._entries.reset()
        self._draw_runs()

    def _on_the_same_task(self, run: dict[str, Any]) -> dict[str, str]:
        """A run of each other variant; with the same repetition, and so the same seed, if there is one."""
        tasks = self._all["task_id"]
        same = self._all[(tasks == run["task_id"]).fillna(False) if "task_id" in run else tasks.isna()]
        paired = same[(same["repetition"] == run.get("repetition", 0)).fillna(False)]
        found: dict[Any, str] = {}
        for runs in (same, paired):
            found.update(zip(runs["variant_id"], runs["run_id"], strict=True))
        return {id: it for id, it in found.items() if isinstance(id, str) and id != run.get("variant_id")}

    def _draw_runs(self) -> None:
        ids = [self._selected and self._selected["run_id"], self._comparable.get(self._other.value)]
        for pane in self._panes:
            set_visible(pane, False)
        runs = [self._stored.manifest(id) for id in ids if id]
        page = self._entries.page(
            max((max(len(run.items), len(run.observations)) for run in runs), default=0)
        )
        for pane, run in zip(self._panes, runs, strict=False):
            head, link, body = pane.children
            head.value = run_html.heading(run, self._labels.get(run.variant_id or "", ""))
            link.set_target("Open the executed notebook", self._stored.notebook(run.run_id))
            body.value = run_html.body(run, page)
            set_visible(pane, True)


def _cells(*contents: str) -> str:
    return div("cells", *(tag("div", content, roles="cell") for content in contents))


def _without_missing(run: dict[Any, Any]) -> dict[str, Any]:
    return {key: value for key, value in run.items() if not pd.api.types.is_scalar(value) or pd.notna(value)}


def _variant_labels(factors: dict[str, dict[str, Any]]) -> dict[str, str]:
    """By variant id, in the order of the factors' values. Variants with equal values also show their id."""

    def order(id: str) -> list[tuple[float, str]]:
        values = factors[id].values()
        return [
            (it, "") if isinstance(it, int | float) else (float("inf"), format_value(it)) for it in values
        ]

    labels = {id: format_factors(factors[id]) for id in sorted(factors, key=order)}
    uses = Counter(labels.values())
    return {
        id: label if label and uses[label] == 1 else f"{label} {id}".strip() for id, label in labels.items()
    }
