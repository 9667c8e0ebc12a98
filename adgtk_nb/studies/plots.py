"""Plots of a runs table. Each takes `ax=` and returns the Axes; intervals are 95%.

>>> plots.estimates(runs, "passed", by="model")
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..errors import AdgtkError
from ..formatting import brief, suggest
from ..stats.estimates import compare, summarize
from ..stats.intervals import ALPHA
from ..stats.levels import group_numbers
from ..stats.measurements import By, factor_columns, find_column, measurements, names_in, unanswered
from ..stats.task_means import by_disagreement, task_means
from . import drawing
from .analysis import has_same_tasks
from .display_names import Scale, task_name
from .drawing import BLUE, GREY, escape_label
from .lost_runs import lost_as_fails

__all__ = ["differences", "estimates", "heatmap", "interactions", "series", "tradeoff"]


def estimates(
    runs: pd.DataFrame,
    metric: str = "passed",
    by: By = None,
    *,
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
    groups, scale = _group_columns(runs, by), Scale.of(runs, metric)
    summary = summarize(runs, metric, groups, labels=labels)
    ax = drawing.row_axes(ax, _marked(runs, summary[groups]))
    _draw_intervals(ax, summary, "mean", np.arange(len(summary)), [BLUE] * len(summary))
    _draw_sizes(ax, drawing.sample_sizes(summary))
    drawing.metric_axis(ax.xaxis, scale, _axis_label(runs, metric, groups, summary) + _corrected(labels))
    if scale.is_rate:
        ax.set_xlim(-0.03, 1.03)
    return ax


def differences(
    runs: pd.DataFrame,
    metric: str = "passed",
    by: By = None,
    baseline: Any = None,
    *,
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
    groups, scale = _group_columns(runs, by), Scale.of(runs, metric)
    compared = compare(runs, metric, groups, baseline, labels=labels)
    # The baseline keeps its row, so that the plot lines up with `estimates`.
    levels = summarize(runs, metric, groups)[groups]
    places = group_numbers(pd.concat([levels, compared[groups]]), groups)[len(levels) :]
    ax = drawing.row_axes(ax, _marked(runs, levels))
    ax.axvline(0, color="#374151", linewidth=0.8)
    shown = compared["p_adjusted"] < ALPHA
    for rows in lost_as_fails(runs, metric, labels):
        other = compare(rows, metric, groups, baseline, labels=labels)
        shown &= (other["p_adjusted"] < ALPHA) & (other["difference"] * compared["difference"] > 0)
    _draw_intervals(ax, compared, "difference", places, [BLUE if one else GREY for one in shown])
    for place in np.setdiff1d(range(len(levels)), places):
        word = "baseline" if levels.iloc[place].notna().any() or len(places) + 1 == len(levels) else "no data"
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
        ax.text(0, place, word, ha="center", va="center", fontsize=8, color=GREY, bbox=box)
    low, high = ax.get_xlim()
    ax.set_xlim(min(low, -0.15 * high), max(high, -0.15 * low))
    unit = "points" if scale.is_rate else scale.unit
    label = escape_label(f"{scale.title} minus the baseline's" + (f" ({unit})" if unit else ""))
    pairs = compared[compared["n_pairs"] > 1].rename(columns={"n_pairs": "n_tasks"})
    basis = f"paired, {drawing.size_range(pairs)}" if len(pairs) else "unpaired"
    label += f"\n{drawing.caption(compared, basis)}{_corrected(labels)}"
    drawing.metric_axis(ax.xaxis, scale, label, points=True)
    return ax


def interactions(
    runs: pd.DataFrame, metric: str = "passed", by: By = None, *, ax: Axes | None = None
) -> Axes:
    """A row for each value of one factor, a line for each of another. Parallel lines mean no interaction.

    Args:
        runs, metric, ax: As in `estimates`.
        by: The factor of the rows, then that of the lines; by default the first two that vary.

    >>> plots.interactions(runs, "passed", by=["model", "knowledge"])
    """
    groups, scale = _group_columns(runs, by), Scale.of(runs, metric)
    if by is None:
        factors = [name for name in groups if name in factor_columns(runs)]
        groups = sorted(factors[:2], key=lambda name: -runs[name].nunique())
    if len(groups) != 2:
        raise AdgtkError("an interaction needs two factors that vary; name them with by=[ROWS, LINES]")
    summary = summarize(runs, metric, groups)
    (row, row_levels), (line, line_levels) = (_levels(summary, [name]) for name in groups)
    ax = drawing.row_axes(ax, row_levels, margin=1.6 + 0.05 * len(summary) + 0.1 * len(line_levels))
    handles = []
    for index, shift in enumerate(np.linspace(-0.3, 0.3, len(line_levels) + 2)[1:-1]):
        part, places, style = summary[line == index], row[line == index] + shift, drawing.style(index)
        ax.hlines(places, part["ci_low"], part["ci_high"], color=style["color"], linewidth=1.2, alpha=0.6)
        handles += ax.plot(part["mean"], places, linewidth=1, linestyle="--", **style)
    drawing.legend(ax, handles, line_levels)
    drawing.metric_axis(ax.xaxis, scale, _axis_label(runs, metric, groups, summary))
    return ax


def heatmap(
    runs: pd.DataFrame, metric: str = "passed", by: By = None, *, max_tasks: int = 60, ax: Axes | None = None
) -> Axes:
    """The mean of a metric for each task and level, with the tasks in falling order. Hatched is missing.

    Args:
        runs, metric, by, ax: As in `estimates`.
        max_tasks: With more tasks than this, those on which the levels differ most are shown.

    >>> plots.heatmap(runs, "passed", by="model")
    """
    groups, scale = _group_columns(runs, by), Scale.of(runs, metric)
    data = measurements(runs, metric, groups)
    levels, means = data.levels, task_means(data)
    if means.empty:
        raise AdgtkError(f"no task has a value for {brief(metric)}; a heat map needs a dataset or items")
    shown = means[by_disagreement(means)[: max(max_tasks, 1)]]
    shown = shown.sort_values(list(shown.index), axis=1, ascending=False)  # similar columns are adjacent
    shown = shown[shown.mean().sort_values(ascending=False, kind="stable").index]
    asked = dict(zip(runs[find_column(runs, "task_id")], runs.get("input", []), strict=False))
    names = [task_name(task, asked.get(task)) for task in shown.columns]
    tasks = drawing.labels(pd.DataFrame({"task": names}))
    upright = len(tasks) * (max(map(len, tasks)) + 2) < 30
    levels = _marked(runs, levels)
    ax = drawing.row_axes(ax, levels, margin=1.0 if upright else 1.0 + 0.06 * max(map(len, tasks)))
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
    data = measurements(table, "value", _group_columns(table, by))
    ax = drawing.styled_axes(ax, drawing.legend_height(len(data.levels)))
    handles, counts = [], []
    for level in data.levels.index:
        part, style = table.iloc[data.rows(level)], drawing.style(level)
        steps = part.groupby("step")["value"].agg(["mean", "min", "max", "count"])
        ax.fill_between(
            steps.index, steps["min"], steps["max"], color=style["color"], alpha=0.12, linewidth=0
        )
        handles += ax.plot(steps.index, steps["mean"], markevery=len(steps) // 12 + 1, linewidth=1.3, **style)
        counts.append(max(steps["count"], default=0))
    drawing.legend(ax, handles, _marked(table, data.levels))
    basis = drawing.size_range(pd.DataFrame({"n_tasks": 1, "n_runs": counts}))
    drawing.metric_axis(
        ax.yaxis, Scale(str(label)), f"{escape_label(str(label), 50)}\nmean and range; {basis}"
    )
    ax.set_xlabel("step", fontsize=9)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def tradeoff(
    runs: pd.DataFrame,
    metric: str = "passed",
    by: By = None,
    *,
    cost: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Quality against what it costs: one point for each level, with both intervals.

    Args:
        runs, metric, by, ax: As in `estimates`.
        cost: A numeric column; by default `total_tokens` if any run has it, else `duration_seconds`.

    >>> plots.tradeoff(runs, "passed", by="model", cost="execution_time")
    """
    groups = _group_columns(runs, by)
    if cost is None:
        counted = "metric_total_tokens" in runs and runs["metric_total_tokens"].notna().any()
        cost = "total_tokens" if counted else "duration_seconds"
    costs, quality = summarize(runs, cost, groups), summarize(runs, metric, groups)
    ax = drawing.styled_axes(ax, drawing.legend_height(len(costs)))
    handles = []
    for index, (x, y) in enumerate(zip(costs.to_dict("records"), quality.to_dict("records"), strict=True)):
        style: dict[str, Any] = drawing.style(index) | {"markersize": 7}
        faint: dict[str, Any] = {
            "color": style["color"],
            "linewidth": 1,
            "alpha": 0.55 if len(costs) < 12 else 0.2,
        }
        ax.plot([x["ci_low"], x["ci_high"]], [y["mean"]] * 2, **faint)
        ax.plot([x["mean"]] * 2, [y["ci_low"], y["ci_high"]], **faint)
        handles += ax.plot(x["mean"], y["mean"], linestyle="", zorder=3, **style)
    drawing.legend(ax, handles, _marked(runs, costs[groups]))
    for axis, name, summary in ((ax.xaxis, cost, costs), (ax.yaxis, metric, quality)):
        drawing.metric_axis(axis, Scale.of(runs, name), _axis_label(runs, name, groups, summary))
    return ax


def _group_columns(runs: pd.DataFrame, by: By) -> list[str]:
    """The columns that `by` names; by default those that tell the variants apart."""
    if by is not None:
        return list(dict.fromkeys(find_column(runs, name) for name in names_in(by)))
    varying = [
        name for name in ("experiment_name", *factor_columns(runs)) if group_numbers(runs, [name]).any()
    ]
    answered = runs[~unanswered(runs)]
    if len(set(group_numbers(answered, [*varying, "variant_id"]))) > len(
        set(group_numbers(answered, varying))
    ):
        varying.append("variant_id")
    return varying


def _marked(runs: pd.DataFrame, levels: pd.DataFrame) -> pd.DataFrame:
    """The levels, where a variant says so if an edit has since given its factor values to another."""
    if "variant_id" not in levels or "setup_hash" not in runs:
        return levels
    answered = runs[~unanswered(runs) & runs["setup_hash"].notna()]
    places = group_numbers(answered, ["experiment_name", *factor_columns(runs)])
    old = set(answered["variant_id"]) - set(answered["variant_id"].groupby(places).last())
    return levels.replace({"variant_id": {name: f"{name} (out of date)" for name in old}})


def _axis_label(runs: pd.DataFrame, metric: str, groups: list[str], summary: pd.DataFrame) -> str:
    caution = "" if has_same_tasks(measurements(runs, metric, groups)) else ", not the same ones"
    return f"{escape_label(Scale.of(runs, metric).axis, 50)}\n{drawing.caption(summary)}{caution}"


def _corrected(labels: str | None) -> str:
    return "\ncorrected by labels" if labels else ""


def _levels(table: pd.DataFrame, by: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
    level = group_numbers(table, by)
    return level, table[by].iloc[np.unique(level, return_index=True)[1]]


def _draw_intervals(
    ax: Axes, table: pd.DataFrame, value: str, places: np.ndarray, colours: list[str]
) -> None:
    ax.hlines(places, table["ci_low"], table["ci_high"], colors=colours, linewidth=1.8)
    ax.scatter(table[value], places, c=colours or None, s=30, zorder=3)
    for place in places[table[value].isna().to_numpy()]:
        across = ax.get_yaxis_transform()
        ax.text(0.02, place, "no data", transform=across, va="center", fontsize=8, color=GREY)


def _draw_sizes(ax: Axes, sizes: list[str]) -> None:
    """Each row's n, beside it, unless the axis label already says it for all."""
    if len(set(sizes)) > 1:
        for place, size in enumerate(sizes):
            ax.text(
                1.01, place, size, transform=ax.get_yaxis_transform(), va="center", fontsize=8, color=GREY
            )
