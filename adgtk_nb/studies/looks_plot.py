"""The plot of each difference and its interval, as the tasks of `stop_early` come in."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from ..planning.interim_looks import looks, significance_level
from ..stats.stopping_rule import difference
from .display_names import describe
from .plot_style import GREY, escape_label, legend, legend_height, metric_axis, style, styled_axes
from .standings import Standings

MOST_LINES = 7
_MOST_TICKS = 10


def differences_over_looks(found: Standings, ax: Axes | None = None) -> Axes:
    """From the baseline or, if the goal is the best variant, from the leader."""
    analysis, rule = found.analysis, found.rule
    reference = found.leader if rule.goal == "best" else rule.baseline
    others = [variant for variant in np.argsort(-found.reached, kind="stable") if variant != reference]
    shown = sorted(others[:MOST_LINES])
    counts = [n for n in [*looks(rule.tasks), rule.tasks] if n <= found.reached[reference]]
    ax, handles = styled_axes(ax, legend_height(len(shown))), []
    for place, variant in enumerate(shown):
        own = [n for n in counts if n <= found.reached[variant]]
        pair = found.scores[[variant, reference]]
        estimates = [
            difference(pair[:, :n], analysis.data.is_rate, significance_level(n, rule.tasks)) for n in own
        ]
        x = np.array(own) * 1.02 ** (
            place - (len(shown) - 1) / 2
        )  # so that intervals do not cover each other
        values, look = [it.value for it in estimates], style(place)
        ax.vlines(x, [it.low for it in estimates], [it.high for it in estimates], look["color"], alpha=0.6)
        handles += ax.plot(x, values, linewidth=1, **look)
        if (drop := found.early.dropped.get(variant)) and drop.tasks in own:
            at = own.index(drop.tasks)
            ax.plot(x[at], values[at], "o", markersize=12, fillstyle="none", color=look["color"])
    ax.axhline(0, color="black", linewidth=0.8)
    key = "a ring marks a drop"
    if rule.margin:
        ax.axhspan(-rule.margin, rule.margin, color=GREY, alpha=0.15, linewidth=0)
        key += "; the band is the margin"
    ticks = counts[:: -(len(counts) // _MOST_TICKS + 1)]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{n:,}" for n in ticks])
    ax.set_xlim(min(counts, default=1) / 1.2, max(counts, default=1) * 1.2)
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel(f"Tasks so far, of {rule.tasks:,} ({key})", fontsize=9)
    scale, name = analysis.scale, escape_label(describe(analysis.labels[reference]), 40)
    label = f"{escape_label(scale.axis, 40)}: difference{' in points' if scale.is_rate else ''}\nfrom {name}"
    metric_axis(ax.yaxis, scale, label, points=True)
    legend(ax, handles, analysis.data.levels.iloc[shown])
    return ax
