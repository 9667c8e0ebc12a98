"""The report's comparison: estimates and differences, effects, and the other metrics."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ..formatting import count
from . import plots
from .analysis import Analysis
from .blocks import Block, Picture, folded, heading, paragraph, picture, statement, table
from .display_names import NOTHING, Scale, group_name, level_name, shorten
from .drawing import blank
from .findings import ALPHA, finding, summary_line

_OPEN_ROWS = 12  # a longer table is folded away, since the plot shows the same
_PLOTTED_ROWS = 120
_MOST_EFFECTS = 20
_SPOKEN = {"t": "Student's t", "Wilson": "Wilson's interval", "Wilson, widened": "Wilson's interval"}
_PRICES = ("metric_cost", "metric_total_tokens")


def comparison(analyses: list[Analysis]) -> Iterator[Block | Picture]:
    """One grouping's section. The first metric is drawn, and the others take a line each."""
    main, others = analyses[0], [other for other in analyses[1:] if other.summary["n_runs"].any()]
    if within := main.grouping.experiment:
        yield heading(f"Variants of {within}")
        yield statement(finding(main), "lead")
    else:
        yield heading("Comparison" if len(main.summary) > 1 else "Result")
    measured = bool(main.summary["n_runs"].any())
    if measured and 1 < len(main.summary) <= _PLOTTED_ROWS:
        yield _forest(main)
        if (main.differences["p_adjusted"] >= ALPHA).any():
            holm = ", after Holm's correction for several comparisons" if len(main.differences) > 1 else ""
            yield paragraph(f"A grey difference could be chance: its p is 0.05 or more{holm}.", "caption")
    yield from _fold(f"The figures for {count(len(main.summary), main.grouping.noun)}", main)
    if main.is_full_matrix:
        yield from _effects(main)
    if others:
        yield heading("Other metrics", 3)
    for other in others:
        yield folded(other.scale.title, _figures(other), summary_line(other))
    price = next((other for name in _PRICES for other in others if other.metric == name), None)
    # Quality from items and a price for whole runs have no rows in common.
    if (
        price
        and measured
        and 2 < len(main.summary) <= _OPEN_ROWS
        and price.table.index.equals(main.table.index)
    ):
        yield heading(f"{main.scale.title} against {price.scale.name}", 3)
        figure = blank()
        plots.tradeoff(main.table, main.metric, main.by, cost=price.metric, ax=figure.subplots())
        yield picture(figure, "Quality against cost")


def _fold(title: str, analysis: Analysis) -> Iterator[Block]:
    if len(analysis.summary) > _OPEN_ROWS:
        yield folded(title, _figures(analysis))
    else:
        yield from _figures(analysis)


def _forest(analysis: Analysis) -> Picture:
    figure = blank(9.5)
    left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.06})
    plots.estimates(analysis.table, analysis.metric, analysis.by, ax=left)
    plots.differences(analysis.table, analysis.metric, analysis.by, analysis.grouping.baseline, ax=right)
    right.set(yticks=[], ylabel="")
    return picture(figure, "Estimates, and differences from the baseline")


def _figures(analysis: Analysis) -> Iterator[Block]:
    scale, summary = analysis.scale, analysis.summary
    compared = {analysis.key(row): row for row in analysis.differences.to_dict("records")}
    unit = "Items" if analysis.evidence.on_items(analysis.metric) else "Runs"
    counts = {unit: "n_runs", "Tasks": "n_tasks", "Errors": "n_errors", "Excluded": "n_excluded"}
    counts = {name: key for name, key in counts.items() if summary[key].max() > (key == "n_tasks")}
    if summary["n_tasks"].equals(summary["n_runs"]):
        counts.pop("Tasks", None)
    tested = any(not math.isnan(row["p_adjusted"]) for row in compared.values())
    rows = []
    for level in summary.to_dict("records"):
        row = _level_cells(analysis.by, level)
        row[f"{shorten(scale.title, 40)} "] = _estimate(scale, level["mean"], level)
        if compared:
            other = compared.get(analysis.key(level))
            is_base = analysis.key(level) == analysis.key(analysis.baseline)
            row["Difference"] = _difference(scale, other["difference"], other) if other else NOTHING
            row["Difference"] = "baseline" if is_base else row["Difference"]
        if tested:
            row["p (Holm)" if len(compared) > 1 else "p"] = _p(other["p_adjusted"]) if other else ""
        rows.append(row | {name: f"{level[key]:,}" for name, key in counts.items()})
    yield table(rows, len(analysis.by))
    if not tested and summary["ci_low"].isna().all():
        return
    method = f"95% intervals are in brackets. Estimates: {_methods(summary)}."
    if compared:
        method += f" Differences{' in points' if scale.is_rate else ''}: {_methods(analysis.differences)}."
        if lonely := max(row["n_unpaired"] if row["n_pairs"] else 0 for row in compared.values()):
            method += f" Up to {count(lonely, 'task')} had no pair, and count only towards the estimates."
    yield paragraph(method, "caption")


def _methods(results: pd.DataFrame) -> str:
    phrases = dict.fromkeys(
        _SPOKEN.get(phrase, phrase) for method in results["method"] for phrase in method.split("; ")
    )
    return shorten("; ".join(phrases), 400)


def _level_cells(by: list[str], level: Any) -> dict[str, str]:
    # A leading space keeps a factor called "Runs" apart from the column of that name.
    return {
        " " * place + f" {group_name(name)}": shorten(level_name(level[name]), 90)
        for place, name in enumerate(by)
    }


def _effects(analysis: Analysis) -> Iterator[Block | Picture]:
    yield heading("Effects of the factors", 3)
    found = analysis.effects
    telling = found["effect"].isin([group_name(name) for name in analysis.by]) | (found["p_adjusted"] < ALPHA)
    first = found[telling].sort_values("p_adjusted")[:_MOST_EFFECTS].sort_index()
    yield _effects_table(analysis.scale, first)
    caption = (
        "A factor's effect is averaged over the other factors. "
        "An interaction (×) is how much one factor's effect changes with the other."
    )
    yield paragraph(caption, "caption")
    if len(rest := found.drop(first.index)):
        title = "More effects" if telling.sum() > len(first) else "Interactions"
        title += " that could be chance" * (
            title == "Interactions" and bool(rest["p_adjusted"].notna().any())
        )
        yield folded(f"{title} ({len(rest):,})", [_effects_table(analysis.scale, rest)])
    if len(analysis.by) == 2 and len(analysis.summary) <= _PLOTTED_ROWS:
        figure = blank()
        plots.interactions(analysis.table, analysis.metric, ax=figure.subplots())
        yield picture(figure, "The interaction of the two factors")
        yield paragraph("Where the lines run parallel, the factors do not interact.", "caption")


def _effects_table(scale: Scale, found: pd.DataFrame) -> Block:
    rows = [
        {
            "Effect": row["effect"].replace(" × ", "\N{NBSP}×\N{NBSP}"),
            "Levels": shorten(row["level"], 240).replace(" × ", "; "),
            "Difference": _difference(scale, row["estimate"], row),
        }
        | ({"p (Holm)": _p(row["p_adjusted"])} if found["p_adjusted"].notna().any() else {})
        for row in found.to_dict("records")
    ]
    return table(rows, 2)


def _estimate(scale: Scale, value: float, row: Any) -> str:
    return scale.value(value, row["ci_high"] - row["ci_low"]) + _bracket(scale, row)


def _difference(scale: Scale, value: float, row: Any) -> str:
    return scale.number(value, row["ci_high"] - row["ci_low"], "+") + _bracket(scale, row)


def _bracket(scale: Scale, row: Any) -> str:
    return "" if math.isnan(row["ci_low"]) else f" ({scale.interval(row['ci_low'], row['ci_high'])})"


def _p(value: float) -> str:
    return NOTHING if math.isnan(value) else "< 0.001" if value < 0.001 else f"{value:.3f}"
