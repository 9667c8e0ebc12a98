"""Runs side by side, and what the browser's two views say of a run in a row."""

from collections import Counter
from typing import Any

import pandas as pd

from ..studies.display_names import level_name, short_labels, task_name
from ..studies.stored_runs import StoredRuns
from . import run_html
from .controls import Box, FileLink, Guard, Pager, html, set_visible
from .html_elements import badge, caption, format_value, fragment

_OUTDATED = "out of date"

Row = dict[str, Any]


class RunPanes(Box):
    """Shows runs, which it takes by their index in the runs table.

    Attributes:
        labels: the name of each of `StoredRuns.variant`, in the order of the factors' values.
        searched: the words whose first place in each run is quoted.
    """

    def __init__(self, guard: Guard) -> None:
        self.searched = ""
        self._task, self._panes = html("task"), Box("sides")
        self._pager = Pager(20, guard(self._draw), "entries ")
        super().__init__("stack", self._task, self._pager, self._panes)

    def load(self, stored: StoredRuns) -> None:
        self._stored, self.labels = stored, _variant_labels(stored)

    def options(self) -> list[tuple[str, str]]:
        """For a dropdown of variants."""
        return [(caption(label, 200), variant) for variant, label in self.labels.items() if variant]

    def name(self, index: int) -> str:
        """The run's variant, after a mark if the run is out of date."""
        label = self.labels[self._stored.variant[index]].removeprefix(f"({_OUTDATED}) ")
        mark = fragment(badge(_OUTDATED, "warn"), " ") if self._stored.outdated[index] else ""
        return fragment(mark, label)

    def show(self, indexes: list[int]) -> None:
        self._indexes = indexes
        self._pager.reset()
        self._draw()

    def _draw(self) -> None:
        while len(self._panes.children) < len(self._indexes):
            self._panes.children += (Box("stack run", html(), FileLink(), html()),)
        self._task.value = ""
        for pane in self._panes.children:
            set_visible(pane, False)
        rows = records(self._stored.table.loc[self._indexes])
        runs = [self._stored.manifest(row["run_id"]) for row in rows]
        page = self._pager.page(max(map(run_html.entries, runs), default=0))
        tasks = [run_html.task(run) for run in runs]
        if len(tasks) > 1 and len(set(tasks)) == 1:
            self._task.value, tasks = tasks[0], [""] * len(tasks)
        for pane, index, row, run, task in zip(
            self._panes.children, self._indexes, rows, runs, tasks, strict=False
        ):
            head, link, body = pane.children
            head.value = run_html.heading(run, self.name(index))
            link.set_target("Open the executed notebook", self._stored.notebook(run.run_id))
            body.value = fragment(
                run_html.match(run, self.searched), task, run_html.body(run, row.get("label"), page)
            )
            set_visible(pane, True)


def records(runs: pd.DataFrame) -> list[Row]:
    """Without their missing cells."""
    return [{str(key): cell for key, cell in run.dropna().items()} for _, run in runs.iterrows()]


def task_caption(run: Row) -> str:
    return caption(task_name(run.get("task_id", "–"), run.get("input")), 120)


def result(run: Row) -> str:
    completed = run.get("outcome", "completed") == "completed"
    return badge(run.get("verdict", "unknown") if completed else run["outcome"])


def answer_or_note(run: Row) -> str:
    return caption(run.get("output", run.get("verdict_note", "")), 120)


def _variant_labels(stored: StoredRuns) -> dict[str, str]:
    """Those that are out of date come last. Any that would have one name are numbered."""
    factors = stored.factors

    def order(variant: str) -> tuple[bool, list[tuple[float, str]]]:
        values = factors[variant].values()
        keys = [
            (it, "") if isinstance(it, int | float) else (float("inf"), format_value(it)) for it in values
        ]
        return variant in stored.old_variants, keys

    names = {name for values in factors.values() for name in values}
    short = {name: short_labels(it[name] for it in factors.values() if name in it) for name in names}
    labels, uses = {}, Counter[str]()
    for variant in sorted(factors, key=order):
        label = ", ".join(
            f"{name}={short[name][level_name(value)]}" for name, value in factors[variant].items()
        )
        label = (f"({_OUTDATED}) " if variant in stored.old_variants else "") + (label or "no factors")
        uses[label] += 1
        labels[variant] = label if uses[label] == 1 else f"{label} #{uses[label]}"
    return labels
