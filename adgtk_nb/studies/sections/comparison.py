"""The report's comparison: estimates and differences, effects, and the other metrics."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...formatting import count, join, shorten
from ...stats.estimates import level_mean
from ...stats.intervals import Estimate
from ...stats.levels import group_numbers
from ...store.manifest import BROKEN, ERRORS
from .. import plots
from ..analysis import Analysis
from ..differences import Difference, of_effects, of_level, of_slices
from ..display_names import MISSING, Scale, group_name, short_labels, short_level
from ..findings import finding_sentences, in_brief
from ..plot_style import MOST_LEVELS, NARROW, new_figure
from ..report_blocks import OPEN_ROWS, Block, Picture, details, heading, paragraph, picture, statement, table
from .stopping import stopping

_MOST_CATEGORIES = 100
_COST_METRICS = ("metric_cost", "metric_total_tokens")


def comparison(analyses: list[Analysis]) -> Iterator[Block | Picture]:
    """One grouping's section. The first metric is drawn, and the others take a line each."""
    main, others = analyses[0], [other for other in analyses[1:] if len(other.counted)]
    n_levels, baseline, labels = len(main.levels), main.grouping.baseline, main.corrected_by
    if experiment := main.grouping.experiment:
        yield heading(f"Variants of {experiment}")
        yield statement(finding_sentences(main), "lead")
    else:
        yield heading("Comparison" if n_levels > 1 else "Result")
    if len(main.counted) and 1 < n_levels <= MOST_LEVELS:
        yield analysis_plot(plots.estimates, main, "Estimates", labels=labels)
        yield analysis_plot(plots.differences, main, "Differences", baseline=baseline, labels=labels)
    if n_levels > OPEN_ROWS:
        yield details(f"The figures for {count(n_levels, main.grouping.noun)}", _levels_table(main))
    else:
        yield from _levels_table(main)
    yield from _key(main)
    if main.is_full_matrix:
        yield from _effects(main)
    yield from _methods([main, *others])
    yield from stopping(main)
    yield from _categories(main)
    if others:
        yield heading("Other metrics", 3)
        yield paragraph(
            "These are uncorrected for the number of metrics, so one may differ by chance.", "caption"
        )
    for other in others:
        yield details(other.scale.title, _levels_table(other), in_brief(other))
    cost = next((other for name in _COST_METRICS for other in others if other.metric == name), None)
    # Quality from items and a cost for whole runs have no rows in common.
    can_plot = len(main.counted) and 2 < n_levels <= OPEN_ROWS and not labels
    if cost and can_plot and cost.table.index.equals(main.table.index):
        yield analysis_plot(plots.tradeoff, main, "Quality against cost", cost=cost.metric)


def analysis_plot(plot: Callable[..., Any], analysis: Analysis, caption: str, **options: Any) -> Picture:
    """One of `plots`, narrow enough to be read on a phone. A wider page sets two side by side."""
    figure = new_figure(NARROW)
    plot(analysis.table, analysis.metric, analysis.by, ax=figure.subplots(), **options)
    return picture(figure, caption)


def forest_plot(analysis: Analysis, width: float = 9.5) -> Picture:
    """The estimates, and beside them the differences from the baseline."""
    figure, labels = new_figure(width), analysis.corrected_by
    arguments = analysis.table, analysis.metric, analysis.by
    left, *others = figure.subplots(1, 2 if analysis.comparisons else 1, squeeze=False)[0]
    plots.estimates(*arguments, labels=labels, ax=left)
    for right in others:
        plots.differences(*arguments, analysis.grouping.baseline, labels=labels, ax=right)
        right.set(yticks=[], ylabel="")
    return picture(figure, "Estimates, and differences from the baseline")


def _categories(analysis: Analysis) -> Iterator[Block]:
    """Each category's figures, with the differences of `compare(within="task_category")`."""
    grader = analysis.uncorrected  # too few labels fall in each category
    categories = grader.table["task_category"]
    if not 1 < categories[grader.data.usable].nunique() <= _MOST_CATEGORIES:
        return
    slices = group_numbers(grader.table, ["task_category"])
    found = of_slices(grader, slices)
    rows, clear = [], []
    for number in np.unique(slices):
        name = short_level(categories[slices == number].iloc[0], 40)
        part = replace(grader.data, usable=grader.data.usable & (slices == number))
        for level in part.levels.index:
            difference = found.get((number, level))
            cells = _level_cells(grader, level, level_mean(part, level), difference)
            rows.append([name, *cells, f"{len(np.unique(part.task[part.rows(level)])):,}"])
            if difference and difference.is_claimed:
                clear.append(name)
    yield heading("By category", 3)
    if found:
        where = join(dict.fromkeys(clear))
        text = f"A difference is clear in {where}." if where else "No category shows a clear difference."
        yield paragraph(f"{text} A category with few tasks may hide one.")
    header = ["Category", *_level_titles(grader), "Tasks"]
    yield table(header, rows, 1 + len(grader.by), "The figures for each category")
    if analysis.corrected_by:
        yield paragraph("These are the grader's own figures, not corrected by your labels.", "caption")
    if not grader.has_same_tasks:
        yield paragraph(
            "The rows of a category may rest on different tasks; compare by the differences.", "caption"
        )


def _key(analysis: Analysis) -> Iterator[Block]:
    rows = [
        [label, shorten(name, 2000)]
        for column in analysis.by
        for name, label in short_labels(analysis.data.levels[column].tolist()).items()
        if label != name
    ]
    if rows:
        yield details("Key to the shortened names", [table(["Label", "Full name"], rows, 2)])


def _levels_table(analysis: Analysis) -> Iterator[Block]:
    summary, noun = analysis.summary, analysis.grouping.noun
    is_error = analysis.table["outcome"].isin([*ERRORS, *BROKEN])
    counts = {
        "Items" if analysis.evidence.on_items(analysis.metric) else "Runs": summary["n_runs"],
        "Tasks": summary["n_tasks"],
        "Errors": is_error.groupby(analysis.data.level).sum(),
        "Left out": summary["n_errors"] + summary["n_excluded"],
    }
    if summary["n_tasks"].max() < 2 or summary["n_tasks"].equals(summary["n_runs"]):
        del counts["Tasks"]
    columns = {title: [f"{n:,}" for n in numbers] for title, numbers in counts.items() if numbers.any()}
    if analysis.conclusions:
        columns = {"Conclusion": [analysis.conclusions.get(level, "") for level in summary.index], **columns}
    rows = []
    for level, mean in enumerate(analysis.means):
        difference = of_level(analysis, level) if level in analysis.comparisons else None
        rows.append(_level_cells(analysis, level, mean, difference) + [it[level] for it in columns.values()])
    yield table([*_level_titles(analysis), *columns], rows, len(analysis.by))
    if analysis.corrected_by and analysis.comparisons:
        text = "Each figure is corrected on its own, so a difference may not equal the gap between two rates."
        yield paragraph(text, "caption")
    if not analysis.has_same_tasks:
        text = f"The {noun}s were not all measured on the same tasks, so do not compare their own figures."
        if any(one.n_pairs for one in analysis.comparisons.values()):
            text += " A difference uses only the tasks that both sides have."
        yield paragraph(text, "caption")


def _methods(analyses: list[Analysis]) -> Iterator[Block]:
    """The footnote."""
    means = _method_names(mean for one in analyses for mean in one.means)
    differences = _method_names(it.estimate for one in analyses for it in one.comparisons.values())
    if not (means or differences):
        return
    text = "Brackets and lines are 95% intervals¹: the true value most likely lies within."
    if analyses[0].comparisons:
        text += " A difference is clear, and drawn in blue, if its p is below 0.05."
    yield paragraph(text, "caption")
    notes = [f"Methods for each result: {means}."] if means else []
    if differences:
        notes.append(f"Methods for differences: {differences}. Each p has Holm's correction for its table.")
    yield paragraph(f"¹ {' '.join(notes)}", "footnote")


def _method_names(estimates: Iterable[Estimate]) -> str:
    parts = (part for one in estimates if one.has_interval for part in one.method.split("; "))
    return shorten("; ".join(dict.fromkeys(parts)), 300)


def _effects(analysis: Analysis) -> Iterator[Block | Picture]:
    yield heading("Effects of the factors", 3)
    header = ["Effect", "Levels", *_difference_titles(analysis.scale)]
    notable: list[list[str]] = []
    rest = []
    for effect in of_effects(analysis):
        levels = "; ".join(f"{after} vs {effect.before[factor]}" for factor, after in effect.after.items())
        row = [effect.factors, levels, *_difference_cells(analysis.scale, effect)]
        if (len(effect.after) == 1 or effect.estimate.is_significant) and len(notable) < OPEN_ROWS:
            notable.append(row)
        else:
            rest.append(row)
    yield table(header, notable, 2)
    caption = (
        "A factor's effect is averaged over the other factors. "
        "An interaction (×) is how much one factor's effect changes with the other."
    )
    yield paragraph(caption, "caption")
    if rest:
        yield details(f"Other effects and interactions ({len(rest):,})", [table(header, rest, 2)])
    if len(analysis.by) == 2 and len(analysis.levels) <= MOST_LEVELS:
        yield analysis_plot(plots.interactions, analysis, "The interaction of the two factors")
        yield paragraph("Where the lines run parallel, the factors do not interact.", "caption")


def _level_titles(analysis: Analysis) -> list[str]:
    titles = [*map(group_name, analysis.by), shorten(analysis.scale.title, 40, middle=True)]
    return titles + _difference_titles(analysis.scale) if analysis.comparisons else titles


def _level_cells(analysis: Analysis, level: int, mean: Estimate, difference: Difference | None) -> list[str]:
    cells = [*analysis.labels[level].values(), analysis.scale.with_interval(mean)]
    if difference:
        cells += _difference_cells(analysis.scale, difference)
    elif analysis.comparisons:
        cells += ["baseline" if level == analysis.baseline_level else MISSING, ""]
    return cells


def _difference_titles(scale: Scale) -> list[str]:
    return ["Difference, in points" if scale.is_rate else "Difference", "p"]


def _difference_cells(scale: Scale, difference: Difference) -> list[str]:
    estimate = difference.estimate
    return [
        scale.number(estimate.value, estimate.width, "+") + scale.bracket(estimate),
        "depends on lost runs" if difference.depends_on_lost_runs else _p_value(estimate),
    ]


def _p_value(estimate: Estimate) -> str:
    if math.isnan(estimate.p_adjusted):
        return MISSING
    return "< 0.001" if estimate.p_adjusted < 0.001 else f"{estimate.p_adjusted:.3f}"
