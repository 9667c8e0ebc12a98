"""The report's part on stopping: which variants are still in the running, and what an early stop saved."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from ...blueprint.planning.interim_looks import looks, significance_level
from ...formatting import count, money
from ...stats.stopping_rule import difference
from ..analysis import Analysis
from ..display_names import describe, group_name
from ..findings import in_the_running
from ..plot_style import (
    GREY,
    escape_label,
    legend,
    legend_height,
    metric_axis,
    new_figure,
    style,
    styled_axes,
)
from ..report_blocks import Block, Picture, heading, paragraph, picture, table
from ..standings import Standings, standings

_MOST_LINES = 7
_MOST_TICKS = 10


def stopping(analysis: Analysis) -> Iterator[Block | Picture]:
    if not (found := standings(analysis)):
        return
    analysis, stops_early = found.analysis, analysis.data.has_looks
    yield heading("Stopping early" if stops_early else "Still in the running", 3)
    yield paragraph(" ".join(_summary(found) if stops_early else [in_the_running(found)]))
    if stops_early or (found.final.dropped and len(analysis.levels) > 2):
        yield _table(found, stops_early)
    if found.rule.goal == "best" and (len(analysis.levels) > 2 or analysis.data.is_lost.any()):
        text = (
            "This is stricter than a comparison with the baseline: it allows for every pair, "
            "and holds whatever a lost run would have scored."
        )
        yield paragraph(text, "caption")
    if stops_early and found.early.looked:
        yield picture(differences_over_looks(found), "Each difference and its interval as the tasks came in")
        text = "With 95% confidence, all intervals of a line hold its true difference."
        if len(analysis.levels) > 2:
            text += " With several variants, a drop needs more than an interval that excludes zero."
        if len(analysis.levels) - 1 > _MOST_LINES:
            text += f" The {_MOST_LINES} that ran longest are drawn."
        yield paragraph(text, "caption")


def _summary(found: Standings) -> Iterator[str]:
    scale, rule = found.analysis.scale, found.rule
    if rule.goal == "best":
        yield f"A variant was dropped once it was clearly worse than another by {scale.name}."
    else:
        margin = f", or clearly smaller than {scale.change(rule.margin)}" if rule.margin else ""
        yield f"A variant was dropped once its difference in {scale.name} was clear{margin}."
    if saved := sum(found.saved):
        yield f"That saved {count(saved, 'run')}{_worth(found)}."
        yield "To make them, remove stop_early from the blueprint and resume."
    if any(reached < found.early.needs(it, rule.tasks) for it, reached in enumerate(found.reached)):
        yield "Some runs that the rule needs are not made yet; resume to make them."


def _worth(found: Standings) -> str:
    """What the saved runs would have taken, judging by each variant's own."""

    def total(column: str) -> float:
        if column not in found.analysis.runs:
            return 0
        means = found.analysis.runs[column].astype(float).groupby(found.analysis.data.level).mean()
        return float(f"{np.dot(means, found.saved):.2g}")

    if (cost := total("metric_cost")) > 0:
        return f", which would have cost about {money(cost)}"
    if (tokens := total("metric_total_tokens")) > 0:
        return f", which would have used about {tokens:,.0f} tokens"
    return ""


def _table(found: Standings, stops_early: bool) -> Block:
    analysis, rows = found.analysis, []
    for variant, labels in enumerate(analysis.labels):
        row = [*labels.values(), _status(found, variant)]
        if stops_early:
            row += [f"{found.reached[variant]:,}", f"{found.saved[variant]:,}"]
        rows.append(row)
    header = [*map(group_name, analysis.by), "Status"]
    if stops_early:
        header += ["Tasks", "Runs saved"]
    return table(header, rows, len(analysis.by) + 1, f"Each {analysis.grouping.noun}")


def _status(found: Standings, variant: int) -> str:
    is_race = found.rule.goal == "best"
    if drop := found.final.dropped.get(variant):
        why = drop.phrase(describe(found.analysis.labels[drop.rival]) if is_race else "the baseline")
        if variant in found.early.dropped:
            return f"dropped after {count(drop.tasks, 'task')}: {why}"
        return f"can be dropped: {why}" if is_race else why
    if is_race:
        return "the best" if found.final.is_decided else "still in the running"
    return "the baseline" if variant == found.rule.baseline else "undecided"


def differences_over_looks(found: Standings) -> Figure:
    """Each difference from the baseline or, if the goal is the best variant, from the leader."""
    analysis, rule = found.analysis, found.rule
    reference = found.leader if rule.goal == "best" else rule.baseline
    others = [variant for variant in np.argsort(-found.reached, kind="stable") if variant != reference]
    shown = sorted(others[:_MOST_LINES])
    counts = [n for n in [*looks(rule.tasks), rule.tasks] if n <= found.reached[reference]]
    figure = new_figure(6.4)
    ax = styled_axes(figure.subplots(), legend_height(len(shown)))
    handles = []
    for place, variant in enumerate(shown):
        own = [n for n in counts if n <= found.reached[variant]]
        pair = found.scores[[variant, reference]]
        estimates = [
            difference(pair[:, :n], analysis.data.is_rate, significance_level(n, rule.tasks)) for n in own
        ]
        shift = 1.02 ** (place - (len(shown) - 1) / 2)  # so that intervals do not cover each other
        x = np.array(own) * shift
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
    return figure
