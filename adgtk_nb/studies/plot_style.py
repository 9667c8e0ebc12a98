"""What the plots share: colours, sizes, and labels that stay text and stay legible."""

import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from .display_names import Scale, group_name, labelled, short_level

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, GREY = COLOURS[0], "#6B7280"
_MARKERS = "os^DvPX*"
_OWN_FIGURE = "adgtk-nb"
NARROW = 4.4  # inches: a phone shrinks such a figure so little that its labels stay legible
_LETTERS_PER_INCH = 14


def new_figure(width: float) -> Figure:
    """A figure outside pyplot, whose height the plot will choose."""
    figure = Figure(figsize=(width, 4.2), layout=ConstrainedLayoutEngine(h_pad=0.12))
    figure.set_gid(_OWN_FIGURE)
    return figure


def _styled_axes(ax: Axes | None, height: float = 4.2) -> Axes:
    """The axes to draw on. The size of a caller's figure is the caller's choice."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(8.0, height), layout=ConstrainedLayoutEngine(h_pad=0.12))[1]
        ax.figure.set_gid(_OWN_FIGURE)
    elif isinstance(ax.figure, Figure) and ax.figure.get_gid() == _OWN_FIGURE:
        ax.figure.set_figheight(height)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color("#9CA3AF")
    ax.tick_params(labelsize=9, color="#9CA3AF")
    ax.set_axisbelow(True)
    return ax


def escape_label(text: str, width: int = 70) -> str:
    """Text in which matplotlib finds no formula."""
    return "".join(c if c.isprintable() else " " for c in short_level(text, width)).replace("$", r"\$")


def short_names(levels: pd.DataFrame) -> list[str]:
    """A short label for each row of `levels`, and no two alike."""
    return [" · ".join(map(escape_label, level.values())) or "all runs" for level in labelled(levels)]


def _wrapped(ax: Axes, names: list[str], share: float) -> list[str]:
    """The names on lines that take at most this share of the figure's width."""
    letters = int(share * ax.figure.bbox.width / ax.figure.dpi * _LETTERS_PER_INCH)
    return [textwrap.fill(name, max(letters, 12)) for name in names]


def _title(by: Sequence[str]) -> str:
    return escape_label(" · ".join(map(group_name, by)))


def row_axes(ax: Axes | None, levels: pd.DataFrame, margin: float = 1.1) -> Axes:
    """Axes with one labelled row for each level, the first on top."""
    ax = _styled_axes(ax)
    names = _wrapped(ax, short_names(levels), 0.4)
    lines = max(name.count("\n") + 1 for name in names)
    step = (0.2 if len(names) > 12 else 0.32) + 0.13 * (lines - 1)
    ax = _styled_axes(ax, min(0.15 + margin + step * len(names), 60))
    room = ax.bbox.height / ax.figure.dpi * 72 / len(names) / lines
    ax.set_yticks(range(len(names)), names, fontsize=9 if len(names) < 8 else min(9, max(room, 4)))
    ax.set_ylim(len(names) - 0.5, -0.5)
    # It heads the names as in a table: two rows are too low for an upright label.
    ax.set_ylabel(_title(list(levels)), fontsize=8, color=GREY, rotation=0, ha="right", va="bottom")
    ax.yaxis.set_label_coords(-0.01, 1)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def metric_axis(axis: Axis, scale: Scale, label: str, *, points: bool = False) -> None:
    """Label an axis that carries a metric."""
    axis.set_label_text("\n".join(_wrapped(axis.axes, label.splitlines(), 0.65)), fontsize=9)
    axis.grid(True, color="#E5E7EB")
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 2.5, 5, 10]))
    if scale.is_rate:
        in_points = FuncFormatter(lambda value, _: f"{round(value * 100, 6) + 0.0:g}".replace("-", "−"))
        axis.set_major_formatter(in_points if points else PercentFormatter(1, decimals=0))


def style(index: int) -> dict[str, Any]:
    """Colours and markers repeat with different periods, so 56 levels all look different."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)], "ms": 5}


def legend_axes(ax: Axes | None, levels: pd.DataFrame) -> Axes:
    """Axes with room for a legend of the levels."""
    return _styled_axes(ax, 3.6 + 0.17 * (len(levels) + 1) / (1 if len(levels) < 8 else 2))


def legend(ax: Axes, handles: Sequence[Any], levels: pd.DataFrame) -> None:
    """A legend above the axes, where long names cover no data."""
    if levels.columns.empty:
        return
    # matplotlib leaves out a label that starts with an underscore.
    names = [f" {name}" for name in _wrapped(ax, short_names(levels), 0.7)]
    room = int(ax.figure.bbox.width / ax.figure.dpi * _LETTERS_PER_INCH)
    columns = max(1, min(len(names), 5, room // (max(map(len, names)) + 8)))
    look = {"alignment": "left", "frameon": False, "fontsize": 8, "title_fontsize": 8, "handletextpad": 0.2}
    ax.legend(handles, names, title=_title(list(levels)), ncols=columns, loc=(0, 1.01), **look)
