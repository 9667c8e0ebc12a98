"""Plots of a runs table. Each takes `ax=` and returns the Axes; intervals are 95%.

>>> plots.estimates(runs, "passed", by="model")
"""

from collections.abc import Container, Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..errors import AdgtkError
from ..formatting import brief, count, suggest
from ..stats.columns import By, factor_columns, find_column, names_in
from ..stats.conclusions import conclusions
from ..stats.estimates import by_or_default
from ..stats.levels import first_rows, group_numbers
from ..stats.measurements import Measurements, measurements
from ..stats.methods.intervals import Estimate
from ..stats.pairing import against_baseline, compared_baseline, level_mean
from ..stats.tasks import with_tasks
from .analysis import by_disagreement, variant_columns
from .display_names import Scale, task_name
from .plot_style import (
    BLUE,
    GREY,
    escape_label,
    legend,
    legend_axes,
    metric_axis,
    row_axes,
    short_names,
    style,
)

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
        runs, metric, task, cluster, labels: As in `summarize`.
        by: A name or a list of names; by default whatever varies, of experiment and factors.
        ax: The axes to draw on; by default a new figure that fits the rows.

    >>> plots.estimates(runs, "total_tokens", by="model")
    """
    data = _measured(with_tasks(runs, task, cluster), metric, by, labels)
    ax = row_axes(ax, data.levels)
    _draw_intervals(ax, {level: level_mean(data, level) for level in data.levels.index}, data.levels.index)
    _label_means(ax.xaxis, data)
    if Scale.of(data.runs, metric).is_rate:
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
    """Each level's difference from the baseline, which is grey unless it is better or worse by `compare`.

    `baseline` is as in `compare`, and the other arguments as in `estimates`.

    >>> plots.differences(runs, "passed", by="knowledge", baseline="off")
    """
    runs = with_tasks(runs, task, cluster)
    data = _measured(runs, metric, by_or_default(runs, _columns(runs, by)), labels)
    scale, base = Scale.of(runs, metric), compared_baseline(data, baseline)
    found = against_baseline(data, base)
    words = conclusions(data, base, found, margin=0)
    clear = [level for (_, level), word in words.items() if word in ("better", "worse")]
    ax = row_axes(ax, data.levels)  # the baseline keeps its row, to line up with `estimates`
    ax.axvline(0, color="#374151", linewidth=0.8)
    _draw_intervals(ax, {level: one.estimate for (_, level), one in found.items()}, clear)
    ax.text(0, base, "baseline", ha="center", va="center", fontsize=8, color=GREY, backgroundcolor="white")
    low, high = ax.get_xlim()
    ax.set_xlim(min(low, -0.15 * high), max(high, -0.15 * low))
    unit = "points" if scale.is_rate else scale.unit
    title = f"{scale.title} minus the baseline's" + (f" ({unit})" if unit else "")
    pairs = [one.n_pairs for one in found.values() if one.n_pairs > 1]
    basis = f"paired, {_size_range(pairs, 'task')}" if pairs else "unpaired"
    metric_axis(ax.xaxis, scale, _caption(title, data, basis), points=True)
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

    `by` is those two, by default the first that vary. The other arguments are as in `estimates`.

    >>> plots.interactions(runs, "passed", by=["model", "knowledge"])
    """
    runs = with_tasks(runs, task, cluster)
    columns = _columns(runs, by)
    if by is None:
        factors = [name for name in columns if name in factor_columns(runs)]
        columns = sorted(factors[:2], key=lambda name: -runs[name].nunique())
    if len(columns) != 2:
        raise AdgtkError("an interaction needs two factors that vary; name them with by=[ROWS, LINES]")
    data = measurements(runs, metric, columns)
    row, line = (group_numbers(data.levels, [name]) for name in columns)
    rows = data.levels.loc[first_rows(row), columns[:1]]
    lines = data.levels.loc[first_rows(line), columns[1:]]
    ax, handles = row_axes(ax, rows, margin=1.6 + 0.05 * len(row) + 0.1 * len(lines)), []
    for index, shift in enumerate(np.linspace(-0.3, 0.3, len(lines) + 2)[1:-1]):
        means, lows, highs = _figures([level_mean(data, level) for level in data.levels.index[line == index]])
        places = row[line == index] + shift
        ax.hlines(places, lows, highs, color=style(index)["color"], linewidth=1.2, alpha=0.6)
        handles += ax.plot(means, places, linewidth=1, linestyle="--", **style(index))
    legend(ax, handles, lines)
    _label_means(ax.xaxis, data)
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

    Of more than `max_tasks`, those on which the levels differ most are shown. The rest is as in `estimates`.

    >>> plots.heatmap(runs, "passed", by="model")
    """
    data = _measured(with_tasks(runs, task, cluster), metric, by)
    cells = [data.level[data.usable], data.task[data.usable]]
    means = pd.Series(data.value[data.usable]).groupby(cells).mean().unstack().reindex(data.levels.index)
    if means.empty or "task_id" not in data.runs:
        raise AdgtkError(f"no task has a value for {brief(metric)}; a heat map needs a dataset or items")
    shown = means[by_disagreement(means)[: max(max_tasks, 1)]]
    shown = shown.sort_values(list(shown.index), axis=1, ascending=False)  # similar columns are adjacent
    shown = shown[shown.mean().sort_values(ascending=False, kind="stable").index]
    tasks = data.runs.iloc[first_rows(data.task)[shown.columns]].to_dict("records")
    task_names = [task_name(one["task_id"], one.get("input")) for one in tasks]
    names, scale = short_names(pd.DataFrame({"task": task_names})), Scale.of(data.runs, metric)
    ax = row_axes(ax, data.levels, margin=1.0 + 0.06 * max(map(len, names)))
    ax.patch.set(hatch="////", edgecolor="#D1D5DB")
    low, high = (0, 1) if scale.is_rate else (None, None)
    places = np.arange(len(names) + 1) - 0.5, np.arange(len(shown) + 1) - 0.5
    mesh = ax.pcolormesh(*places, shown, cmap="Blues", vmin=low, vmax=high, edgecolors="white", linewidth=0.6)
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize=max(4, min(8, 300 / len(names))))
    of_more = f" of {means.shape[1]:,}, those that differ most" if shown.size < means.size else ""
    ax.set_xlabel(f"task (n = {len(names)}{of_more})", fontsize=9)
    percent = PercentFormatter(1, decimals=0) if scale.is_rate else None
    bar = ax.figure.colorbar(mesh, ax=ax, format=percent, fraction=0.03, pad=0.02, aspect=3 * len(shown) + 3)
    bar.set_label(escape_label(scale.axis, 30), fontsize=9)
    bar.ax.tick_params(labelsize=8)
    return ax


def series(table: pd.DataFrame, label: str | None = None, by: By = None, *, ax: Axes | None = None) -> Axes:
    """A MetricTracker label by step: each level's mean, in a band that spans its runs.

    `table` is from `lab.series`. `label` may be left out if there is only one. The rest is as in `estimates`.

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
    data = _measured(table[table["label"] == label], "value", by)
    ax, handles, counts = legend_axes(ax, data.levels), [], []
    for level in data.levels.index:
        steps = data.runs.iloc[data.rows(level)].groupby("step")["value"].agg(["mean", "min", "max", "count"])
        ax.fill_between(steps.index, steps["min"], steps["max"], facecolor=style(level)["color"], alpha=0.12)
        handles += ax.plot(steps["mean"], markevery=len(steps) // 12 + 1, linewidth=1.3, **style(level))
        counts.append(max(steps["count"], default=0))
    legend(ax, handles, data.levels)
    text = f"{escape_label(str(label), 50)}\nmean and range; {_size_range(counts, 'run')}"
    metric_axis(ax.yaxis, Scale(str(label)), text)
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

    `cost` is by default `total_tokens`, or else `duration_seconds`. The rest is as in `estimates`.

    >>> plots.tradeoff(runs, "passed", by="model", cost="execution_time")
    """
    runs = with_tasks(runs, task, cluster)
    if cost is None:
        counted = "metric_total_tokens" in runs and runs["metric_total_tokens"].notna().any()
        cost = "total_tokens" if counted else "duration_seconds"
    costs, quality = _measured(runs, cost, by), _measured(runs, metric, by)
    ax, handles = legend_axes(ax, costs.levels), []
    for level in costs.levels.index:
        x, y = level_mean(costs, level), level_mean(quality, level)
        for ends in (([x.low, x.high], [y.value] * 2), ([x.value] * 2, [y.low, y.high])):
            ax.plot(*ends, color=style(level)["color"], linewidth=1, alpha=0.4)
        handles += ax.plot(x.value, y.value, linestyle="", zorder=3, **style(level))
    legend(ax, handles, costs.levels)
    _label_means(ax.xaxis, costs)
    _label_means(ax.yaxis, quality)
    return ax


def _measured(runs: pd.DataFrame, metric: str, by: By, labels: str | None = None) -> Measurements:
    return measurements(runs, metric, _columns(runs, by), labels=labels)


def _columns(runs: pd.DataFrame, by: By) -> list[str]:
    """The columns that `by` names; by default those that tell the variants apart."""
    return variant_columns(runs) if by is None else [find_column(runs, name) for name in names_in(by)]


def _label_means(axis: Axis, data: Measurements) -> None:
    rows, scale = [data.rows(level) for level in data.levels.index], Scale.of(data.runs, data.metric)
    if data.n_tasks(data.usable) < 2:
        basis = _size_range(list(map(len, rows)), "run")
    else:
        basis = _size_range(list(map(data.n_tasks, rows)), "task")
        if len({frozenset(data.task[own]) for own in rows if len(own)}) > 1:
            basis += ", not the same ones"
    metric_axis(axis, scale, _caption(scale.axis, data, basis))


def _caption(title: str, data: Measurements, basis: str) -> str:
    if data.unit(data.usable) == "cluster":
        basis += f" in {count(data.n_clusters(data.usable), 'cluster')}"
    corrected = "" if data.label is None else "\ncorrected by labels"
    return f"{escape_label(title)}\n95% interval; {basis}{corrected}"


def _size_range(sizes: list[int], noun: str) -> str:
    least, most = min(sizes), max(sizes)
    return f"n = {least:,} to {count(most, noun)}" if least < most else f"n = {count(most, noun)}"


def _figures(estimates: Iterable[Estimate]) -> np.ndarray:
    """The values, the lower limits and the upper limits."""
    return np.reshape([one.figures for one in estimates], (-1, 3)).T


def _draw_intervals(ax: Axes, drawn: dict[int, Estimate], in_blue: Container[int]) -> None:
    values, lows, highs = _figures(drawn.values())
    levels, colours = np.array(list(drawn)), [BLUE if level in in_blue else GREY for level in drawn]
    ax.hlines(levels, lows, highs, colors=colours, linewidth=1.8)
    ax.scatter(values, levels, c=colours or None, s=30, zorder=3)
    at_left = ax.get_yaxis_transform()
    for level in levels[np.isnan(values)]:
        ax.text(0.02, level, "no data", transform=at_left, va="center", fontsize=8, color=GREY)
