"""Plots of a runs table. Each takes `ax=` and returns the Axes; intervals are 95%.

>>> plots.estimates(runs, "passed", by="model")
"""

from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..errors import AdgtkError
from ..formatting import brief, count, suggest
from ..stats.columns import By, factor_columns, find_column, names_in
from ..stats.estimates import level_mean, summary_table
from ..stats.intervals import Estimate
from ..stats.levels import group_numbers
from ..stats.measurements import Measurements, measurements, unanswered
from ..stats.pairing import against_baseline
from ..stats.tasks import with_tasks
from . import plot_style
from .analysis import has_same_tasks, lost_as_fails, stands, variant_columns
from .display_names import Scale, task_name
from .plot_style import BLUE, GREY, escape_label
from .task_means import by_disagreement, task_means

__all__ = ["differences", "estimates", "heatmap", "interactions", "series", "tradeoff"]


def estimates(
    runs: pd.DataFrame,
    metric: str = "passed",
    by: By = None,
    *,
    task: By = None,
    cluster: str | None = None,
    labels: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean of a metric with its interval, one row for each level.

    Args:
        runs: A table of runs or items.
        metric: A numeric column.
        by: A name or a list of names; by default whatever varies, of experiment and factors.
        labels: As in `summarize`: a column of labels to correct the metric by.
        ax: The axes to draw on; by default a new figure that fits the rows.

    >>> plots.estimates(runs, "total_tokens", by="model")
    """
    runs = with_tasks(runs, task, cluster)
    data, scale = _measured(runs, metric, by, labels), Scale.of(runs, metric)
    ax = plot_style.row_axes(ax, _levels_of(data))
    _draw_intervals(ax, {level: level_mean(data, level) for level in data.levels.index}, data.levels.index)
    summary = summary_table(data)
    sizes = [
        count(n_tasks, "task") if n_tasks > 1 else count(n_runs, "run")
        for n_tasks, n_runs in zip(summary["n_tasks"], summary["n_runs"], strict=True)
    ]
    if len(set(sizes)) > 1:  # else the axis label has it
        for level, size in enumerate(sizes):
            _write_in_row(ax, size, 1.01, level)
    plot_style.metric_axis(ax.xaxis, scale, _axis_label(data))
    if scale.is_rate:
        ax.set_xlim(-0.03, 1.03)
    return ax


def differences(
    runs: pd.DataFrame,
    metric: str = "passed",
    by: By = None,
    baseline: Any = None,
    *,
    task: By = None,
    cluster: str | None = None,
    labels: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each level's difference from the baseline. It is grey unless it is clear.

    A difference is clear if p < 0.05 after Holm's correction, also with the lost runs counted as fails.

    Args:
        runs, metric, by, labels, ax: As in `estimates`.
        baseline: As in `compare`.

    >>> plots.differences(runs, "passed", by="knowledge", baseline="off")
    """
    runs = with_tasks(runs, task, cluster)
    data, scale = _measured(runs, metric, by, labels), Scale.of(runs, metric)
    if not data.by:
        raise AdgtkError(
            "no factor varies and there is no second experiment; say what to compare with by=NAME"
        )
    base, found = against_baseline(data, baseline)
    as_fails = [against_baseline(other, baseline)[1] for other in lost_as_fails(data, scale)]
    ax = plot_style.row_axes(ax, _levels_of(data))  # the baseline keeps its row, to line up with `estimates`
    ax.axvline(0, color="#374151", linewidth=0.8)
    drawn = {level: one.estimate for level, one in found.items()}
    clear = [level for level, one in drawn.items() if stands(one, [it[level].estimate for it in as_fails])]
    _draw_intervals(ax, drawn, clear)
    for level in data.levels.index.difference(list(found)):
        word = "baseline" if level == base else "no data"
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
        ax.text(0, level, word, ha="center", va="center", fontsize=8, color=GREY, bbox=box)
    low, high = ax.get_xlim()
    ax.set_xlim(min(low, -0.15 * high), max(high, -0.15 * low))
    unit = "points" if scale.is_rate else scale.unit
    label = escape_label(f"{scale.title} minus the baseline's" + (f" ({unit})" if unit else ""))
    pairs = [one.n_pairs for one in found.values() if one.n_pairs > 1]
    basis = f"paired, {plot_style.size_range(pairs, 'task')}" if pairs else "unpaired"
    label += _caption(data, any(one.estimate.has_interval for one in found.values()), basis)
    plot_style.metric_axis(ax.xaxis, scale, label, points=True)
    return ax


def interactions(
    runs: pd.DataFrame,
    metric: str = "passed",
    by: By = None,
    *,
    task: By = None,
    cluster: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A row for each value of one factor, a line for each of another. Parallel lines mean no interaction.

    Args:
        runs, metric, ax: As in `estimates`.
        by: The factor of the rows, then that of the lines; by default the first two that vary.

    >>> plots.interactions(runs, "passed", by=["model", "knowledge"])
    """
    runs = with_tasks(runs, task, cluster)
    groups, scale = _group_columns(runs, by), Scale.of(runs, metric)
    if by is None:
        factors = [name for name in groups if name in factor_columns(runs)]
        groups = sorted(factors[:2], key=lambda name: -runs[name].nunique())
    if len(groups) != 2:
        raise AdgtkError("an interaction needs two factors that vary; name them with by=[ROWS, LINES]")
    data = measurements(runs, metric, groups)
    summary = summary_table(data)
    (row, row_levels), (line, line_levels) = (_levels(summary, [name]) for name in groups)
    ax = plot_style.row_axes(ax, row_levels, margin=1.6 + 0.05 * len(summary) + 0.1 * len(line_levels))
    handles = []
    for index, shift in enumerate(np.linspace(-0.3, 0.3, len(line_levels) + 2)[1:-1]):
        part, places, style = summary[line == index], row[line == index] + shift, plot_style.style(index)
        ax.hlines(places, part["ci_low"], part["ci_high"], color=style["color"], linewidth=1.2, alpha=0.6)
        handles += ax.plot(part["mean"], places, linewidth=1, linestyle="--", **style)
    plot_style.legend(ax, handles, line_levels)
    plot_style.metric_axis(ax.xaxis, scale, _axis_label(data))
    return ax


def heatmap(
    runs: pd.DataFrame,
    metric: str = "passed",
    by: By = None,
    *,
    task: By = None,
    cluster: str | None = None,
    max_tasks: int = 60,
    ax: Axes | None = None,
) -> Axes:
    """The mean of a metric for each task and level, with the tasks in falling order. Hatched is missing.

    Args:
        runs, metric, by, ax: As in `estimates`.
        max_tasks: With more tasks than this, those on which the levels differ most are shown.

    >>> plots.heatmap(runs, "passed", by="model")
    """
    runs = with_tasks(runs, task, cluster)
    data, scale = _measured(runs, metric, by), Scale.of(runs, metric)
    levels, means = _levels_of(data), task_means(data)
    if means.empty:
        raise AdgtkError(f"no task has a value for {brief(metric)}; a heat map needs a dataset or items")
    shown = means[by_disagreement(means)[: max(max_tasks, 1)]]
    shown = shown.sort_values(list(shown.index), axis=1, ascending=False)  # similar columns are adjacent
    shown = shown[shown.mean().sort_values(ascending=False, kind="stable").index]
    asked = dict(zip(runs[find_column(runs, "task_id")], runs.get("input", []), strict=False))
    names = [task_name(task, asked.get(task)) for task in shown.columns]
    tasks = plot_style.labels(pd.DataFrame({"task": names}))
    upright = len(tasks) * (max(map(len, tasks)) + 2) < 30
    ax = plot_style.row_axes(ax, levels, margin=1.0 if upright else 1.0 + 0.06 * max(map(len, tasks)))
    ax.patch.set(hatch="////", edgecolor="#D1D5DB")
    low, high = (0, 1) if scale.is_rate else (None, None)
    mesh = ax.pcolormesh(
        np.arange(len(tasks) + 1) - 0.5,
        np.arange(len(levels) + 1) - 0.5,
        np.ma.masked_invalid(shown.to_numpy()),
        cmap=LinearSegmentedColormap.from_list("blues", ["#EEF3F8", BLUE]),
        vmin=low,
        vmax=high,
        edgecolors="white",
        linewidth=0.6,
    )
    size = 9 if upright else max(4, min(8, 300 / len(tasks)))
    ax.set_xticks(range(len(tasks)), tasks, rotation=0 if upright else 90, fontsize=size)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    which = f"n = {len(tasks)}"
    if len(tasks) < means.shape[1]:
        which = f"the {len(tasks)} of {means.shape[1]:,} that differ most"
    ax.set_xlabel(f"task ({which})", fontsize=9)
    percent = PercentFormatter(1, decimals=0) if scale.is_rate else None
    bar = ax.figure.colorbar(mesh, ax=ax, format=percent, fraction=0.03, pad=0.02, aspect=3 * len(levels) + 3)
    bar.set_label(escape_label(scale.axis, 30), fontsize=9)
    bar.ax.tick_params(labelsize=8)
    return ax


def series(table: pd.DataFrame, label: str | None = None, by: By = None, *, ax: Axes | None = None) -> Axes:
    """A MetricTracker label by step: each level's mean, in a band that spans its runs.

    Args:
        table: The table from `lab.series`.
        label: The label to draw; it may be left out if there is only one.
        by, ax: As in `estimates`.

    >>> plots.series(lab.series("tuning"), "train.loss", by="rate")
    """
    if not {"label", "step", "value"} <= set(table) or table.empty:
        raise AdgtkError("there is no series; give lab.series(NAME) of runs that used a MetricTracker")
    known = table["label"].unique().tolist()
    if label is None and len(known) == 1:
        label = known[0]
    if label not in known:
        wrong = "name one label" if label is None else f"there is no series {brief(label)}"
        raise AdgtkError(f"{wrong}; {suggest(label or '', known)}")
    table = table[table["label"] == label]
    data = _measured(table, "value", by)
    ax = plot_style.styled_axes(ax, plot_style.legend_height(len(data.levels)))
    handles, counts = [], []
    for level in data.levels.index:
        part, style = table.iloc[data.rows(level)], plot_style.style(level)
        steps = part.groupby("step")["value"].agg(["mean", "min", "max", "count"])
        ax.fill_between(
            steps.index, steps["min"], steps["max"], color=style["color"], alpha=0.12, linewidth=0
        )
        handles += ax.plot(steps.index, steps["mean"], markevery=len(steps) // 12 + 1, linewidth=1.3, **style)
        counts.append(max(steps["count"], default=0))
    plot_style.legend(ax, handles, _levels_of(data))
    text = f"{escape_label(str(label), 50)}\nmean and range; {plot_style.size_range(counts, 'run')}"
    plot_style.metric_axis(ax.yaxis, Scale(str(label)), text)
    ax.set_xlabel("step", fontsize=9)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def tradeoff(
    runs: pd.DataFrame,
    metric: str = "passed",
    by: By = None,
    *,
    task: By = None,
    cluster: str | None = None,
    cost: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Quality against what it costs: one point for each level, with both intervals.

    Args:
        runs, metric, by, ax: As in `estimates`.
        cost: A numeric column; by default `total_tokens` if any run has it, else `duration_seconds`.

    >>> plots.tradeoff(runs, "passed", by="model", cost="execution_time")
    """
    runs = with_tasks(runs, task, cluster)
    if cost is None:
        counted = "metric_total_tokens" in runs and runs["metric_total_tokens"].notna().any()
        cost = "total_tokens" if counted else "duration_seconds"
    costs, quality = _measured(runs, cost, by), _measured(runs, metric, by)
    ax = plot_style.styled_axes(ax, plot_style.legend_height(len(costs.levels)))
    handles, alpha = [], 0.55 if len(costs.levels) < 12 else 0.2
    for level in costs.levels.index:
        x, y, style = level_mean(costs, level), level_mean(quality, level), plot_style.style(level)
        for ends in (([x.low, x.high], [y.value] * 2), ([x.value] * 2, [y.low, y.high])):
            ax.plot(*ends, color=style["color"], linewidth=1, alpha=alpha)
        style["markersize"] = 7
        handles += ax.plot(x.value, y.value, linestyle="", zorder=3, **style)
    plot_style.legend(ax, handles, _levels_of(costs))
    for axis, data in ((ax.xaxis, costs), (ax.yaxis, quality)):
        plot_style.metric_axis(axis, Scale.of(runs, data.metric), _axis_label(data))
    return ax


def _measured(runs: pd.DataFrame, metric: str, by: By, labels: str | None = None) -> Measurements:
    return measurements(runs, metric, _group_columns(runs, by), labels=labels)


def _group_columns(runs: pd.DataFrame, by: By) -> list[str]:
    """The columns that `by` names; by default those that tell the variants apart."""
    if by is not None:
        return list(dict.fromkeys(find_column(runs, name) for name in names_in(by)))
    columns = variant_columns(runs)
    if "variant_id" in columns and "variant_id" not in variant_columns(runs[~unanswered(runs)]):
        columns.remove("variant_id")  # a setup that never gave an answer is no variant of its own
    return columns


def _levels_of(data: Measurements) -> pd.DataFrame:
    """The levels, where a variant says so if an edit has since given its factor values to another."""
    runs, levels = data.runs, data.levels
    if "variant_id" not in levels or "setup_hash" not in runs:
        return levels
    answered = runs[~unanswered(runs) & runs["setup_hash"].notna()]
    places = group_numbers(answered, ["experiment_name", *factor_columns(runs)])
    old = set(answered["variant_id"]) - set(answered["variant_id"].groupby(places).last())
    return levels.replace({"variant_id": {name: f"{name} (out of date)" for name in old}})


def _axis_label(data: Measurements) -> str:
    summary = summary_table(data)
    noun = "task" if summary["n_tasks"].max() > 1 else "run"
    size = plot_style.size_range(summary[f"n_{noun}s"].tolist(), noun)
    if not has_same_tasks(data):
        size += ", not the same ones"
    title = escape_label(Scale.of(data.runs, data.metric).axis, 50)
    return title + _caption(data, summary["ci_low"].notna().any(), size)


def _caption(data: Measurements, has_intervals: bool, size: str) -> str:
    """An axis label's further lines."""
    text = f"\n95% interval; {size}" if has_intervals else f"\n{size}"
    return text if data.label is None else f"{text}\ncorrected by labels"


def _levels(table: pd.DataFrame, by: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
    level = group_numbers(table, by)
    return level, table[by].iloc[np.unique(level, return_index=True)[1]]


def _draw_intervals(ax: Axes, drawn: dict[int, Estimate], in_blue: Container[int]) -> None:
    values, lows, highs = np.reshape([(one.value, one.low, one.high) for one in drawn.values()], (-1, 3)).T
    levels, colours = np.array(list(drawn)), [BLUE if level in in_blue else GREY for level in drawn]
    ax.hlines(levels, lows, highs, colors=colours, linewidth=1.8)
    ax.scatter(values, levels, c=colours or None, s=30, zorder=3)
    for level in levels[np.isnan(values)]:
        _write_in_row(ax, "no data", 0.02, level)


def _write_in_row(ax: Axes, text: str, across: float, level: int) -> None:
    ax.text(across, level, text, transform=ax.get_yaxis_transform(), va="center", fontsize=8, color=GREY)
