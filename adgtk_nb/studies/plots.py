"""Plots of the statistics' tables. Each takes `ax=` and returns the Axes; intervals are 95%.

>>> plots.estimates(runs, "passed", by="model")
"""

import textwrap
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..errors import AdgtkError
from ..formatting import brief, count, suggest
from ..stats.columns import By, factor_columns, find_column, first_rows, group_numbers, names_in
from ..stats.tasks import with_tasks
from .analysis import Analysis, variant_columns
from .display_names import Level, group_name, labelled, short_level, task_name

__all__ = ["differences", "estimates", "heatmap", "interactions", "series", "tradeoff"]

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_BLUE, _GREY = _COLOURS[0], "#6B7280"
_MARKERS = "os^DvPX*"
_OWN_FIGURE = "adgtk-nb"
_LETTERS_PER_INCH = 14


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
    analysis = _analysis(runs, metric, by, task, cluster, labels=labels)
    ax = _row_axes(ax, analysis.summary["cells"])
    _draw_intervals(ax, analysis.summary, "mean", _BLUE)
    _label_means(ax.xaxis, analysis)
    if analysis.scale.is_rate:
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
    analysis = _analysis(runs, metric, by, task, cluster, baseline=baseline, labels=labels)
    found, scale, names = analysis.compare(), analysis.scale, analysis.summary["name"].tolist()
    found.index = found["name"].map(names.index)
    ax = _row_axes(ax, analysis.summary["cells"])  # the baseline keeps its row, to line up with `estimates`
    ax.axvline(0, color="#374151", linewidth=0.8)
    _draw_intervals(ax, found, "difference", [_BLUE if clear else _GREY for clear in found["is_clear"]])
    base = names.index(found.attrs["against"])
    ax.text(0, base, "baseline", ha="center", va="center", fontsize=8, color=_GREY, backgroundcolor="white")
    low, high = ax.get_xlim()
    ax.set_xlim(min(low, -0.15 * high), max(high, -0.15 * low))
    unit = "points" if scale.is_rate else scale.unit
    title = f"{scale.title} minus the baseline's" + (f" ({unit})" if unit else "")
    pairs = found["n_pairs"][found["n_pairs"] > 1]
    basis = f"paired, {_size_range(pairs, 'task')}" if len(pairs) else "unpaired"
    _label(ax.xaxis, title, _caption(analysis, basis))
    if scale.is_rate:
        ax.xaxis.set_major_formatter(lambda value, _: _hundredths(value))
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
    if by is None:
        factors = [name for name in variant_columns(runs) if name in factor_columns(runs)]
        by = sorted(factors[:2], key=lambda name: -runs[name].nunique())
    analysis = _analysis(runs, metric, by)
    if len(analysis.by) != 2:
        raise AdgtkError("an interaction needs two factors that vary; name them with by=[ROWS, LINES]")
    rows, lines = (analysis.data.levels[[name]] for name in analysis.by)
    row, line = group_numbers(rows, rows), group_numbers(lines, lines)
    ax, handles = _row_axes(ax, labelled(rows.iloc[first_rows(row)], rows)), []
    for number, shift in enumerate(np.linspace(-0.3, 0.3, line.max() + 3)[1:-1]):
        own, places, style = analysis.summary[line == number], row[line == number] + shift, _style(number)
        ax.hlines(places, own["ci_low"], own["ci_high"], color=style["color"], linewidth=1.2, alpha=0.6)
        handles += ax.plot(own["mean"], places, linewidth=1, linestyle="--", **style)
    _grow(ax, 0.08 * len(row))
    _legend(ax, handles, labelled(lines.iloc[first_rows(line)], lines))
    _label_means(ax.xaxis, analysis)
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
    analysis = _analysis(runs, metric, by, task, cluster)
    if "task_id" not in analysis.runs or analysis.counted.empty:
        raise AdgtkError(f"no task has a value for {brief(metric)}; a heat map needs a dataset or items")
    means, scale = analysis.task_means, analysis.scale
    has_to_choose = means.shape[1] > max_tasks and len(analysis.disputed_tasks)
    shown = (means[analysis.disputed_tasks] if has_to_choose else means).iloc[:, : max(max_tasks, 1)]
    shown = shown.sort_values(list(shown.index), axis=1, ascending=False)  # similar columns are adjacent
    shown = shown[shown.mean().sort_values(ascending=False, kind="stable").index]
    examples = analysis.runs.iloc[first_rows(analysis.data.task)[shown.columns]].to_dict("records")
    tasks = pd.DataFrame({"task": [task_name(run["task_id"], run.get("input")) for run in examples]})
    names = _names(labelled(tasks, tasks))
    ax = _row_axes(ax, analysis.summary["cells"])
    _grow(ax, 0.06 * max(map(len, names)))
    ax.patch.set(hatch="////", edgecolor="#D1D5DB")
    low, high = (0, 1) if scale.is_rate else (None, None)
    places = np.arange(len(names) + 1) - 0.5, np.arange(len(shown) + 1) - 0.5
    mesh = ax.pcolormesh(*places, shown, cmap="Blues", vmin=low, vmax=high, edgecolors="white", linewidth=0.6)
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize=max(4, min(8, 300 / len(names))))
    of_more = f" of {means.shape[1]:,}" if shown.size < means.size else ""
    of_more += ", those that differ most" if has_to_choose else ""
    ax.set_xlabel(f"task (n = {len(names)}{of_more})", fontsize=9)
    percent = PercentFormatter(1, decimals=0) if scale.is_rate else None
    bar = ax.figure.colorbar(mesh, ax=ax, format=percent, fraction=0.03, pad=0.02, aspect=3 * len(shown) + 3)
    bar.set_label(_escaped(scale.axis, 30), fontsize=9)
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
    analysis = _analysis(table[table["label"] == label], "value", by)
    ax, handles, sizes = _axes(ax, 3.4), [], []
    for number in analysis.summary.index:
        runs = analysis.runs.iloc[analysis.data.rows(number)]
        own = runs.groupby("step")["value"].agg(["mean", "min", "max", "count"])
        sizes.append(max(own["count"], default=0))
        ax.fill_between(own.index, own["min"], own["max"], facecolor=_style(number)["color"], alpha=0.12)
        handles += ax.plot(own["mean"], markevery=len(own) // 12 + 1, linewidth=1.3, **_style(number))
    _legend(ax, handles, analysis.summary["cells"])
    _label(ax.yaxis, str(label), f"mean and range; {_size_range(sizes, 'run')}")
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
    costs, quality = _analysis(runs, cost, by), _analysis(runs, metric, by)
    ax, handles = _axes(ax, 3.4), []
    for number, x in costs.summary.iterrows():
        y, style = quality.summary.loc[number], _style(number)
        ax.hlines(y["mean"], x["ci_low"], x["ci_high"], color=style["color"], linewidth=1, alpha=0.4)
        ax.vlines(x["mean"], y["ci_low"], y["ci_high"], color=style["color"], linewidth=1, alpha=0.4)
        handles += ax.plot(x["mean"], y["mean"], linestyle="", zorder=3, **style)
    _legend(ax, handles, costs.summary["cells"])
    _label_means(ax.xaxis, costs)
    _label_means(ax.yaxis, quality)
    return ax


def _analysis(
    runs: pd.DataFrame, metric: str, by: By, task: By = None, cluster: str | None = None, **options: Any
) -> Analysis:
    runs = with_tasks(runs, task, cluster)
    columns = variant_columns(runs) if by is None else [find_column(runs, name) for name in names_in(by)]
    return Analysis(runs, find_column(runs, metric), list(dict.fromkeys(columns)), **options)


def own_figure(width: float, make_figure: Callable[..., Figure] = Figure) -> Figure:
    """A figure that grows to the height that its plot needs."""
    figure = make_figure(figsize=(width, 0.3), layout=ConstrainedLayoutEngine(h_pad=0.12))
    figure.set_gid(_OWN_FIGURE)
    return figure


def _grow(ax: Axes, inches: float) -> None:
    """The size of a caller's figure is the caller's choice."""
    if isinstance(ax.figure, Figure) and ax.figure.get_gid() == _OWN_FIGURE:
        ax.figure.set_figheight(ax.figure.get_figheight() + inches)


def _axes(ax: Axes | None, height: float) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = own_figure(8, pyplot.figure).subplots()
    _grow(ax, height)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color("#9CA3AF")
    ax.tick_params(labelsize=9, color="#9CA3AF")
    ax.set_axisbelow(True)
    return ax


def _row_axes(ax: Axes | None, levels: Iterable[Level]) -> Axes:
    """Axes with one labelled row for each level, the first on top."""
    ax = _axes(ax, 1)
    names = _wrapped(ax, _names(levels), 0.4)
    n_lines = max(name.count("\n") + 1 for name in names)
    _grow(ax, len(names) * (0.13 * n_lines + (0.07 if len(names) > 12 else 0.19)))
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    # It heads the names as in a table: two rows are too low for an upright label.
    ax.set_ylabel(_title(levels), fontsize=8, color=_GREY, rotation=0, ha="right", va="bottom")
    ax.yaxis.set_label_coords(-0.01, 1)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def _draw_intervals(ax: Axes, table: pd.DataFrame, value: str, colours: Any) -> None:
    """Each row of the table is drawn at the height of its index."""
    ax.hlines(table.index, table["ci_low"], table["ci_high"], colors=colours, linewidth=1.8)
    ax.scatter(table[value], table.index, c=colours or None, s=30, zorder=3)
    for row in table.index[table[value].isna()]:
        ax.text(0.02, row, "no data", transform=ax.get_yaxis_transform(), va="center", size=8, color=_GREY)


def _style(number: int) -> dict[str, Any]:
    """Colours and markers repeat with different periods, so 56 levels all look different."""
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)], "ms": 5}


def _legend(ax: Axes, handles: list[Any], levels: Iterable[Level]) -> None:
    """Above the axes, where long names cover no data."""
    if not _title(levels):
        return
    # matplotlib leaves out a label that starts with an underscore.
    names = [f" {name}" for name in _wrapped(ax, _names(levels), 0.7)]
    columns = max(1, min(len(names), 5, _letters(ax) // (max(map(len, names)) + 8)))
    _grow(ax, 0.3 + 0.17 * len(names) / columns)
    look = {"alignment": "left", "frameon": False, "fontsize": 8, "title_fontsize": 8, "handletextpad": 0.2}
    ax.legend(handles, names, title=_title(levels), ncols=columns, loc=(0, 1.01), **look)


def _label_means(axis: Axis, analysis: Analysis) -> None:
    sizes, n_tasks = analysis.summary["n_tasks"], analysis.data.n_tasks(analysis.data.usable)
    basis = _size_range(sizes, "task") if n_tasks > 1 else _size_range(analysis.summary["n_runs"], "run")
    if sizes.between(1, n_tasks - 1).any():
        basis += ", not all shared"
    _label(axis, analysis.scale.axis, _caption(analysis, basis))
    if analysis.scale.is_rate:
        axis.set_major_formatter(lambda value, _: f"{_hundredths(value)}%")


def _caption(analysis: Analysis, basis: str) -> str:
    if "n_clusters" in analysis.summary:
        basis += f" in {count(analysis.summary['n_clusters'].max(), 'cluster')}"
    return f"95% interval; {basis}" + ("; corrected by labels" if analysis.labels else "")


def _size_range(sizes: Iterable[int], noun: str) -> str:
    least, most = min(sizes), max(sizes)
    return f"n = {least:,} to {count(most, noun)}" if least < most else f"n = {count(most, noun)}"


def _label(axis: Axis, title: str, caption: str) -> None:
    axis.set_label_text("\n".join(_wrapped(axis.axes, [_escaped(title), caption], 0.65)), fontsize=9)
    axis.grid(True, color="#E5E7EB")


def _hundredths(value: float) -> str:
    return f"{round(value * 100, 6) + 0.0:g}".replace("-", "−")


def _escaped(text: str, width: int = 70) -> str:
    """Text in which matplotlib finds no formula."""
    return "".join(c if c.isprintable() else " " for c in short_level(text, width)).replace("$", r"\$")


def _names(levels: Iterable[Level]) -> list[str]:
    return [" · ".join(map(_escaped, level.values())) or "all runs" for level in levels]


def _title(levels: Iterable[Level]) -> str:
    return " · ".join(_escaped(group_name(column)) for column in next(iter(levels)))


def _letters(ax: Axes) -> int:
    """How many fit across the figure."""
    return int(ax.figure.bbox.width / ax.figure.dpi * _LETTERS_PER_INCH)


def _wrapped(ax: Axes, names: list[str], share: float) -> list[str]:
    """The names on lines that take at most this share of the figure's width."""
    return [textwrap.fill(name, max(int(share * _letters(ax)), 12)) for name in names]
