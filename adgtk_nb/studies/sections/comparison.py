"""The report's comparison: estimates and differences, effects, and the other metrics."""

import math
from collections.abc import Iterable, Iterator

from ...formatting import count, shorten
from ...stats.factorial import Effect, effect_name
from ...stats.intervals import ALPHA, Estimate
from .. import plots
from ..analysis import Analysis
from ..display_names import MISSING, Scale, group_name, short_level
from ..drawing import MOST_LEVELS, new_figure
from ..findings import finding_sentences, summary_line
from ..report_blocks import Block, Picture, details, heading, paragraph, picture, statement, table

_OPEN_ROWS = 12  # a longer table is folded away, since the plot shows the same
_MOST_EFFECTS = 20
_METHOD_NAMES = {"t": "Student's t", "Wilson": "Wilson's interval", "Wilson, widened": "Wilson's interval"}
_COST_METRICS = ("metric_cost", "metric_total_tokens")


def comparison(analyses: list[Analysis]) -> Iterator[Block | Picture]:
    """One grouping's section. The first metric is drawn, and the others take a line each."""
    main, others = analyses[0], [other for other in analyses[1:] if len(other.counted)]
    n_levels = len(main.levels)
    if experiment := main.grouping.experiment:
        yield heading(f"Variants of {experiment}")
        yield statement(finding_sentences(main, is_opening=False), "lead")
    else:
        yield heading("Comparison" if n_levels > 1 else "Result")
    if len(main.counted) and 1 < n_levels <= MOST_LEVELS:
        yield forest_plot(main)
        if any(one.estimate.p_adjusted >= ALPHA for one in main.comparisons.values()):
            holm = ", after Holm's correction for several comparisons" if len(main.comparisons) > 1 else ""
            yield paragraph(f"A grey difference could be chance: its p is 0.05 or more{holm}.", "caption")
    if n_levels > _OPEN_ROWS:
        yield details(f"The figures for {count(n_levels, main.grouping.noun)}", _levels_table(main))
    else:
        yield from _levels_table(main)
    if main.is_full_matrix:
        yield from _effects(main)
    if others:
        yield heading("Other metrics", 3)
    for other in others:
        yield details(other.scale.title, _levels_table(other), summary_line(other))
    cost = next((other for name in _COST_METRICS for other in others if other.metric == name), None)
    # Quality from items and a cost for whole runs have no rows in common.
    if (
        cost
        and len(main.counted)
        and 2 < n_levels <= _OPEN_ROWS
        and cost.table.index.equals(main.table.index)
    ):
        yield heading(f"{main.scale.title} against {cost.scale.name}", 3)
        figure = new_figure()
        plots.tradeoff(main.table, main.metric, main.by, cost=cost.metric, ax=figure.subplots())
        yield picture(figure, "Quality against cost")


def forest_plot(analysis: Analysis, width: float = 9.5) -> Picture:
    """The estimates, and beside them the differences from the baseline."""
    figure = new_figure(width)
    left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.06})
    plots.estimates(analysis.table, analysis.metric, analysis.by, ax=left)
    plots.differences(analysis.table, analysis.metric, analysis.by, analysis.grouping.baseline, ax=right)
    right.set(yticks=[], ylabel="")
    return picture(figure, "Estimates, and differences from the baseline")


def _levels_table(analysis: Analysis) -> Iterator[Block]:
    scale, summary, comparisons = analysis.scale, analysis.summary, analysis.comparisons
    differences = {level: one.estimate for level, one in comparisons.items()}
    is_tested = any(one.has_interval for one in differences.values())
    counts = {
        "Items" if analysis.evidence.on_items(analysis.metric) else "Runs": summary["n_runs"],
        "Tasks": summary["n_tasks"],
        "Errors": summary["n_errors"],
        "Excluded": summary["n_excluded"],
    }
    if summary["n_tasks"].max() < 2 or summary["n_tasks"].equals(summary["n_runs"]):
        del counts["Tasks"]

    columns = [
        (group_name(name), [short_level(it[name], 90) for it in analysis.levels]) for name in analysis.by
    ]
    means = [scale.value(mean.value, mean.width) + _bracket(scale, mean) for mean in analysis.means]
    columns.append((shorten(scale.title, 40, middle=True), means))
    if differences:
        cells = {level: _difference(scale, one) for level, one in differences.items()}
        cells[analysis.baseline_level] = "baseline"
        columns.append(("Difference", [cells.get(level, MISSING) for level in summary.index]))
    if is_tested:
        cells = {level: _p_value(one) for level, one in differences.items()}
        title = "p (Holm)" if len(differences) > 1 else "p"
        columns.append((title, [cells.get(level, "") for level in summary.index]))
    columns += [(title, [f"{n:,}" for n in numbers]) for title, numbers in counts.items() if numbers.any()]
    header, cells_by_column = zip(*columns, strict=True)
    yield table(header, list(zip(*cells_by_column, strict=True)), len(analysis.by))

    if is_tested or any(mean.has_interval for mean in analysis.means):
        text = f"95% intervals are in brackets. Estimates: {_methods(summary['method'])}."
        if differences:
            unit = " in points" if scale.is_rate else ""
            text += f" Differences{unit}: {_methods(one.method for one in differences.values())}."
        if unpaired := max((one.n_unpaired for one in comparisons.values() if one.n_pairs), default=0):
            text += f" Up to {count(unpaired, 'task')} had no pair, and count only towards the estimates."
        yield paragraph(text, "caption")


def _methods(methods: Iterable[str]) -> str:
    parts = (_METHOD_NAMES.get(part, part) for method in methods for part in method.split("; "))
    return shorten("; ".join(dict.fromkeys(parts)), 400)


def _effects(analysis: Analysis) -> Iterator[Block | Picture]:
    yield heading("Effects of the factors", 3)
    notable = [one for one in analysis.effects if len(one.changes) == 1 or one.estimate.is_significant]
    strongest = sorted(notable, key=lambda one: one.estimate.p_adjusted)[:_MOST_EFFECTS]
    yield _effects_table(analysis.scale, [one for one in notable if one in strongest])
    caption = (
        "A factor's effect is averaged over the other factors. "
        "An interaction (×) is how much one factor's effect changes with the other."
    )
    yield paragraph(caption, "caption")
    if rest := [one for one in analysis.effects if one not in strongest]:
        title = "More effects" if len(notable) > len(strongest) else "Interactions with no effect shown"
        yield details(f"{title} ({len(rest):,})", [_effects_table(analysis.scale, rest)])
    if len(analysis.by) == 2 and len(analysis.levels) <= MOST_LEVELS:
        figure = new_figure()
        plots.interactions(analysis.table, analysis.metric, ax=figure.subplots())
        yield picture(figure, "The interaction of the two factors")
        yield paragraph("Where the lines run parallel, the factors do not interact.", "caption")


def _effects_table(scale: Scale, effects: list[Effect]) -> Block:
    rows = [
        [
            effect_name(effect.changes, group_name).replace(" × ", "\N{NBSP}×\N{NBSP}"),
            "; ".join(f"{short_level(it.after)} vs {short_level(it.before)}" for it in effect.changes),
            _difference(scale, effect.estimate),
            _p_value(effect.estimate),
        ]
        for effect in effects
    ]
    return table(["Effect", "Levels", "Difference", "p (Holm)"], rows, 2)


def _difference(scale: Scale, estimate: Estimate) -> str:
    return scale.number(estimate.value, estimate.width, "+") + _bracket(scale, estimate)


def _bracket(scale: Scale, estimate: Estimate) -> str:
    return f" ({scale.interval(estimate.low, estimate.high)})" if estimate.has_interval else ""


def _p_value(estimate: Estimate) -> str:
    if math.isnan(estimate.p_adjusted):
        return MISSING
    return "< 0.001" if estimate.p_adjusted < 0.001 else f"{estimate.p_adjusted:.3f}"
