"""Levels against benchmarks, as one table for a notebook, a report or a paper."""

import copy
import html
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.formats.style import Styler

from ..errors import AdgtkError
from .caveats import caveats_of_differences, caveats_of_means
from .columns import By, find_column, group_numbers, short_name
from .estimates import by_or_default
from .measurements import Measurements, measurements
from .methods.intervals import Estimate
from .pairing import against_baseline, level_mean
from .tasks import task_numbers, with_tasks

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # which would be options of the row before
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)


class Leaderboard(Styler):
    """A Styler whose names stay text in both HTML and LaTeX."""

    attrs: dict[Any, Any]
    cells: pd.DataFrame

    def to_latex(self, *args: Any, **options: Any) -> Any:
        """As a Styler's, by default with bold cells and the rules of the package booktabs."""
        styler = copy.deepcopy(self)
        names = [_latex(html.unescape(name or "")) for name in self.data.index.names]
        styler.data, styler.caption = self.data.rename_axis(names), None
        if len(names) == 1:  # in the header's own row, and not in one below it
            styler.data = styler.data.rename_axis(index=None, columns=names[0])
        styler.format_index(_latex, axis=0).format_index(_latex, axis=1)
        defaults = {"convert_css": True, "hrules": True, "sparse_index": False}
        return Styler.to_latex(styler, *args, **defaults | options)


def _latex(name: object) -> str:
    return str(name).translate(_LATEX)


def leaderboard(
    runs: pd.DataFrame,
    metric: str = "passed",
    by: By = None,
    across: str = "experiment",
    *,
    task: By = None,
    cluster: str | None = None,
    lower_is_better: bool | None = None,
) -> Leaderboard:
    """Each level's mean on each benchmark and on average, with 95% intervals, the best level first.

    Args:
        runs, metric, by, task, cluster, lower_is_better: As in `compare`.
        across: The column that names the benchmark.

    Returns a pandas Styler, so `.to_latex()` works. A cell is bold unless it is clearly below the best of
    its column. It also has:
        data: The means, with a column for each benchmark and `average`, in which they weigh equally.
        cells: A row for each cell, with the index of `data` and `benchmark`, `mean`, `ci_low`, `ci_high`,
            `n_tasks` and `is_bold`.
        attrs["caveats"]: As in `compare`.

    >>> leaderboard(lab.runs(), "passed", by="model").to_latex("results.tex")
    """
    runs = with_tasks(runs, task, cluster)
    find_column(runs, metric)
    column = "experiment_name" if across == "experiment" and across not in runs else find_column(runs, across)
    data = measurements(runs, metric, by_or_default(runs, by, column), lower_is_better=lower_is_better)
    if column in data.by.values():
        raise AdgtkError(f"{across!r} is both `across` and in `by`; give by=NAME for the rows")
    benchmarks = {}
    for _, rows in pd.Series(range(len(runs))).groupby(group_numbers(runs, [column])):
        part = measurements(runs.iloc[rows], metric, list(data.by), lower_is_better=lower_is_better)
        name = str(part.runs[column].iloc[0]) if column in runs else metric
        benchmarks[name] = replace(part, levels=data.levels, level=data.level[rows])
    if "average" in benchmarks:
        raise AdgtkError("a benchmark is called 'average'; leave it out, as the leaderboard adds its own")
    # Ids alone do not show that two benchmarks share a task, since each may count from 1.
    n_tasks = sum(one.task.max() + 1 for one in benchmarks.values())
    overlap = "task_hash" in runs and n_tasks > task_numbers(runs).max() + 1
    columns, caveats = {}, []
    for name, one in benchmarks.items():
        columns[name] = _cells([one], overlap)
        caveats += [f"{name}: {caveat}" for caveat in _caveats(one, columns[name])]
    columns["average"] = _cells(list(benchmarks.values()), overlap)
    lowest, highest = data.extremes
    in_percent = any(one.is_rate for one in benchmarks.values()) and lowest >= 0 and highest <= 1
    return _styled(data, columns, caveats, in_percent)


def _cells(benchmarks: list[Measurements], overlap: bool) -> pd.DataFrame:
    """One column: each level's average over these benchmarks."""
    levels = benchmarks[0].levels.index
    means = [_average([level_mean(one, level) for one in benchmarks], overlap) for level in levels]
    cells = pd.DataFrame([one.columns("mean") for one in means])
    cells["n_tasks"] = [sum(one.n_tasks(one.rows(level)) for one in benchmarks) for level in levels]
    cells["is_bold"] = cells["mean"].notna()
    size = cells["mean"].count()
    if size < 2:
        return cells
    # The best was picked after the fact, so a gap must stand out among all the pairs.
    strict = [replace(one, alphas=one.alphas / math.comb(size, 2)) for one in benchmarks]
    against_best = [against_baseline(one, _best(one, cells)) for one in strict]
    for key in set.intersection(*map(set, against_best)):
        gap = _average([found[key].estimate for found in against_best], overlap)
        if gap.low > 0 if strict[0].lower_is_better else gap.high < 0:
            cells.loc[key[1], "is_bold"] = False
    return cells


def _best(data: Measurements, cells: pd.DataFrame) -> int:
    return int(cells["mean"].idxmin() if data.lower_is_better else cells["mean"].idxmax())


def _caveats(data: Measurements, cells: pd.DataFrame) -> list[str]:
    if cells["mean"].count() < 2:
        return caveats_of_means(data)
    best = _best(data, cells)
    return caveats_of_differences(data, best, against_baseline(data, best))


def _average(estimates: list[Estimate], overlap: bool) -> Estimate:
    """The intervals' arms add in squares (Zou and Donner's MOVER), or in full if tasks are shared."""
    arms = [(0, 0) if one.no_variation else (one.value - one.low, one.high - one.value) for one in estimates]
    below, above = np.linalg.norm(arms, 1 if overlap else 2, axis=0) / len(estimates)
    value = float(np.mean([one.value for one in estimates]))
    return Estimate(value, "MOVER", value - below, value + above)


def _styled(
    data: Measurements, columns: dict[str, pd.DataFrame], caveats: list[str], in_percent: bool
) -> Leaderboard:
    order = columns["average"]["mean"].sort_values(ascending=data.lower_is_better, kind="stable").index
    index = data.levels.loc[order].set_index(list(data.by)).index
    index.names = [html.escape(short_name(data.runs, name)) for name in data.by.values()]
    columns = {name: cells.loc[order].set_axis(index) for name, cells in columns.items()}
    board = Leaderboard(pd.DataFrame({name: cells["mean"] for name, cells in columns.items()}))
    board.data.attrs["caveats"] = caveats
    board.attrs = board.data.attrs
    board.cells = pd.concat([cells.assign(benchmark=name) for name, cells in columns.items()])
    for name, cells in columns.items():
        for row, text in enumerate(_texts(cells, in_percent)):
            board.format(lambda _, text=text: text, subset=(np.arange(len(index)) == row, [name]))
    bold = np.column_stack([cells["is_bold"] for cells in columns.values()])
    board.apply(lambda _: np.where(bold, "font-weight: bold", ""), axis=None)
    board.set_properties(**{"white-space": "nowrap"})
    for axis in (0, 1):
        board.format_index(lambda name: html.escape(str(name)), axis=axis)
    if len(columns) == 2:
        board.hide(["average"], axis="columns")
    key = f"{data.metric}{' in percent' if in_percent else ''}, with 95% intervals."
    board.set_caption(html.escape(" ".join([key, "Bold is not clearly worse than the best.", *caveats])))
    return board


def _texts(cells: pd.DataFrame, in_percent: bool) -> list[str]:
    """'45.2 (40.1, 50.3)', to the digits that the column's intervals make meaningful."""
    figures = cells[["mean", "ci_low", "ci_high"]] * (100 if in_percent else 1)
    width = (figures["ci_high"] - figures["ci_low"]).median()
    size = width if width > 0 else figures["mean"].abs().max() / 10
    digits = 1 if in_percent or not size > 0 else max(1 - math.floor(math.log10(size)), 0)
    texts = []
    for mean, low, high in figures.to_numpy():
        interval = f" ({low:.{digits}f}, {high:.{digits}f})" if high > low else ""
        texts.append("–" if math.isnan(mean) else f"{mean:.{digits}f}{interval}")
    return texts
