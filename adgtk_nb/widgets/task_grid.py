"""An experiment as tasks by variants, to find where the variants disagree."""

import pandas as pd

from ..formatting import count
from ..studies.stored_runs import StoredRuns
from .controls import Box, Choice, Guard, Pager, RowList, labelled
from .html_elements import badge, fragment
from .run_panes import RunPanes, answer_or_note, records, result, task_caption

_MAX_COLUMNS = 6
_SHOW = {"where verdicts differ": "passed", "where answers differ": "output", "all": ""}


class TaskGrid(Box):
    """A row for each task and a column for each variant. A click sets the answers side by side."""

    runs: pd.DataFrame

    def __init__(self, panes: RunPanes, guard: Guard) -> None:
        self._panes = panes
        self._differ, self._one, self._other = (Choice(guard(self._filter)) for _ in range(3))
        self._differ.set_options(_SHOW.items())
        self._rows = RowList(self._cells, self._open, guard)
        self._pager = Pager(_MAX_COLUMNS, guard(self._filter), "variants ")
        choices = {"Tasks": self._differ, "Variant": self._one, "Against": self._other}
        filters = Box("filters", *(labelled(name, choice) for name, choice in choices.items()), self._pager)
        super().__init__("stack grid", filters, self._rows)

    def show(self, stored: StoredRuns, found: pd.DataFrame) -> None:
        """`found` are the runs whose tasks may show."""
        self._stored, self._found = stored, found["task_id"].unique()
        self._variants = [it for it in self._panes.options() if it[1] not in stored.old_variants]
        self._one.set_options([("all", ""), *self._variants], self._one.value)
        self._other.set_options([("all others", ""), *self._variants], self._other.value)
        self._filter()

    def _compared(self) -> list[str]:
        chosen = [choice.value for choice in (self._one, self._other) if choice.value]
        others = [] if len(set(chosen)) == 2 else [variant for _, variant in self._variants]
        return list(dict.fromkeys([*chosen, *others]))

    def _filter(self) -> None:
        stored, compared = self._stored, self._compared()
        runs = stored.table[
            stored.variant.isin(compared) & ~stored.outdated & stored.table["task_id"].notna()
        ]
        every = pd.Index(runs["task_id"].unique())
        tasks = _differing(runs, stored.variant, self._differ.value) if self._differ.value else every
        tasks = tasks[tasks.isin(self._found)]
        self.runs = runs[runs["task_id"].isin(tasks)]
        self._columns = compared[self._pager.page(len(compared))]
        summary = f"{len(tasks):,} of {count(len(every), 'task')}"
        if stored.outdated.any():
            summary += f" · not shown, as out of date: {count(int(stored.outdated.sum()), 'run')}"
        self._rows.show(["Task", *(self._panes.labels[it] for it in self._columns)], list(tasks), summary)

    def _by_column(self, task: str) -> list[pd.DataFrame]:
        runs = self.runs[self.runs["task_id"] == task]
        variants = self._stored.variant[runs.index]
        return [runs[variants == variant] for variant in self._columns]

    def _cells(self, task: str) -> list[str]:
        (first,) = records(self.runs[self.runs["task_id"] == task].head(1))
        return [task_caption(first), *map(_cell, self._by_column(task))]

    def _open(self, task: str | None) -> None:
        """Of several repetitions, the first in which the variants differ."""
        columns = [] if task is None else [runs for runs in self._by_column(task) if len(runs)]
        if not columns:
            self._panes.show([])
            return
        spread = pd.concat(columns).groupby("repetition", dropna=False)[["passed", "output"]].nunique()
        repetition = spread.sort_values(["passed", "output"], ascending=False, kind="stable").index[:1]
        self._panes.show([int(runs["repetition"].isin(repetition).idxmax()) for runs in columns])


def _differing(runs: pd.DataFrame, variant: pd.Series, column: str) -> pd.Index:
    """The tasks, with the widest difference first. A run with no verdict or answer differs from nothing."""
    if column == "passed":
        rates = runs["passed"].groupby([runs["task_id"], variant[runs.index]], sort=False).mean()
        spread = rates.groupby(level=0, sort=False).max() - rates.groupby(level=0, sort=False).min()
    else:
        answers = runs.groupby(["task_id", "repetition"], sort=False, dropna=False)["output"].nunique()
        spread = answers.groupby(level=0, sort=False).max() - 1
    return spread[spread > 0].sort_values(ascending=False, kind="stable").index


def _cell(runs: pd.DataFrame) -> str:
    """One variant's runs on one task."""
    if runs.empty:
        return "–"
    passed, judged = int(runs["passed"].sum()), runs["passed"].count()
    if len(runs) > 1 and judged:
        return badge(f"{passed} of {judged} pass", {0: "bad", judged: "good"}.get(passed, "warn"))
    run = records(runs)[0]
    return fragment(result(run), " ", answer_or_note(run))
