"""The report's tasks: those on which the variants disagree, and those that always failed."""

from collections.abc import Iterator

import pandas as pd

from ...formatting import count, join, shorten
from .. import plots
from ..analysis import Analysis
from ..display_names import describe, excerpt, group_name, task_name
from ..plot_style import MOST_LEVELS
from ..report_blocks import Block, Picture, details, heading, paragraph, table
from ..task_means import by_disagreement, task_means
from .comparison import analysis_plot

_MOST_TASKS = 60
_MOST_ANSWERS = 12
_OPEN_FAILS = 4
_MOST_DRAWN = 15  # more would not be legible on a phone


def disagreements(analysis: Analysis) -> Iterator[Block | Picture]:
    means = task_means(analysis.data)
    if len(means) > 1:
        means = means.loc[:, means.count() > 1]
    if len(means.columns) < 2:
        return
    if len(means) > 1:
        yield from _disputed(analysis, means)
    if analysis.metric == "passed" and len(failed := means.columns[means.max() == 0]):
        yield heading("Tasks that always failed")
        runs = [_last_run(analysis, task) for task in failed[:_MOST_TASKS]]
        cells = [_task_cells(analysis, run) | {"One answer": excerpt(run["output"])} for run in runs]
        header, rows = list(cells[0]), [list(row.values()) for row in cells]
        yield table(header, rows[:_OPEN_FAILS], len(header))
        if rest := rows[_OPEN_FAILS:]:
            yield details(f"{len(rest)} more, of {len(failed):,} in all", [table(header, rest, len(header))])


def _disputed(analysis: Analysis, means: pd.DataFrame) -> Iterator[Block | Picture]:
    spread = (means.max() - means.min())[by_disagreement(means)]
    disputed = spread.index[spread > 1e-12 * means.abs().max().max()]
    yield heading(f"Tasks where {analysis.grouping.noun}s disagree")
    subject = "By the grader alone, they" if analysis.corrected_by else "They"
    text = f"{subject} disagree on {len(disputed):,} of {count(len(means.columns), 'task')}"
    if len(means) == 2 and len(disputed):
        first, second = map(describe, analysis.labels)
        higher = int((means[disputed].idxmax() == 1).sum())
        text += f": {second} is higher on {higher:,}, and {first} on {len(disputed) - higher:,}"
    rest = {"always passed": (means.min() == 1).sum(), "always failed": (means.max() == 0).sum()}
    if analysis.metric == "passed" and any(rest.values()):
        text += f". Of the rest, {join(f'{number:,} {label}' for label, number in rest.items() if number)}"
    yield paragraph(f"{text}.")
    if disputed.empty:
        return
    if len(means) <= MOST_LEVELS:
        yield analysis_plot(plots.heatmap, analysis, "A heat map of the tasks", max_tasks=_MOST_DRAWN)

    rows = []
    for task in disputed[:_MOST_ANSWERS]:
        cells = _task_cells(analysis, _last_run(analysis, task))
        rows.append([*cells.values(), *_extreme_answer(analysis, means, task, sign=1)])
        rows.append([*[""] * len(cells), *_extreme_answer(analysis, means, task, sign=-1)])
    metric = shorten(analysis.scale.title, 40, middle=True)
    header = [*cells, " · ".join(map(group_name, analysis.by)), "Answer", metric]
    which = "each task" if len(disputed) <= _MOST_ANSWERS else f"the {_MOST_ANSWERS} tasks that differ most"
    yield details(f"The highest and lowest on {which}", [table(header, rows, len(header) - 1)])


def _extreme_answer(analysis: Analysis, means: pd.DataFrame, task: str, sign: int) -> list[str]:
    """A task's highest level (lowest, for sign -1), with answer and mean. Ties go to the least usual."""
    signed = sign * means
    level = signed.mean(axis=1)[signed[task] == signed[task].max()].idxmin()
    runs = analysis.table.iloc[analysis.data.rows(int(level))]
    runs = runs[runs["task_id"] == task].sort_values(analysis.metric, ascending=sign < 0, kind="stable")
    name = " · ".join(analysis.labels[int(level)].values())
    return [name, excerpt(runs["output"].iloc[0]), analysis.scale.value(means[task][level])]


def _last_run(analysis: Analysis, task: str) -> pd.Series:
    return analysis.counted[analysis.counted["task_id"] == task].iloc[-1]


def _task_cells(analysis: Analysis, run: pd.Series) -> dict[str, str]:
    names = dict.fromkeys(map(excerpt, [task_name(run["task_id"], run["input"]), run["input"]]))
    cells = {"Task": ": ".join(filter(None, names))}
    if analysis.counted["expected"].notna().any():
        cells["Expected"] = excerpt(run["expected"])
    return cells
