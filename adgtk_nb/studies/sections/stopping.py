"""The report's part on stopping: which variants are still in the running, and what an early stop saved."""

from collections.abc import Iterator

import numpy as np

from ...formatting import count, join, money
from ..analysis import Analysis
from ..display_names import describe, group_name
from ..looks_plot import MOST_LINES, differences_over_looks
from ..plot_style import new_figure
from ..report_blocks import Block, Picture, details, heading, paragraph, picture, table
from ..standings import Standings, own_rule, standings

_OPEN_ROWS = 12


def own_margin(analysis: Analysis) -> float | None:
    """The margin of the experiment's `stop_early`, if that is about the analysis's metric."""
    rule = own_rule(analysis)
    return rule.margin if rule and analysis.metric in (rule.metric, f"metric_{rule.metric}") else None


def stopping_sentences(analysis: Analysis) -> list[str]:
    """For the finding: what `stop_early` decided, and how to read the figures. Empty without the key."""
    if not analysis.data.has_looks:
        return []
    found, sentences = standings(analysis), []
    if found and found.rule.goal == "best":
        sentences.append(_in_the_running(found))
    planned = analysis.runs["planned_tasks"].max()
    if found and (saved := sum(found.saved)):
        total = found.scores[:, 0].size * found.rule.tasks
        sentences.append(
            f"Stopping early saved {saved:,} of {count(total, 'run')} ({saved * 100 // total}%)."
        )
    caution = "The intervals allow for the repeated looks at the results"
    if analysis.summary["n_tasks"].min() < planned and (found is None or found.early.dropped):
        caution += ", but a difference that caused an early stop tends to be too large"
    return [*sentences, f"{caution}."]


def _in_the_running(found: Standings) -> str:
    analysis, running = found.analysis, found.final.running
    names = join((describe(analysis.labels[variant]) for variant in running), most=4)
    of_all = count(len(analysis.levels), analysis.grouping.noun)
    if found.final.is_decided:
        return f"Of the {of_all}, {names} is the best by {analysis.scale.name}."
    if not found.final.dropped:
        return f"Of the {of_all}, all are still in the running for the best."
    others = count(len(found.final.dropped), "other")
    verb = "is" if len(found.final.dropped) == 1 else "are"
    return f"Of the {of_all}, {names} are still in the running for the best; {others} {verb} clearly worse."


def stopping(analysis: Analysis) -> Iterator[Block | Picture]:
    if not (found := standings(analysis)):
        return
    analysis, stops_early = found.analysis, analysis.data.has_looks
    yield heading("Stopping early" if stops_early else "Still in the running", 3)
    yield paragraph(" ".join(_summary(found) if stops_early else [_in_the_running(found)]))
    if stops_early or (found.final.dropped and len(analysis.levels) > 2):
        shown = _table(found, stops_early)
        yield (
            details(f"Each {analysis.grouping.noun}", [shown]) if len(analysis.levels) > _OPEN_ROWS else shown
        )
    if found.rule.goal == "best" and (len(analysis.levels) > 2 or analysis.data.is_lost.any()):
        text = (
            "This is stricter than a comparison with the baseline: it allows for every pair, "
            "and holds whatever a lost run would have scored."
        )
        yield paragraph(text, "caption")
    if stops_early and found.early.looked:
        figure = new_figure(6.4)
        differences_over_looks(found, figure.subplots())
        yield picture(figure, "Each difference and its interval as the tasks came in")
        text = "With 95% confidence, all intervals of a line hold its true difference."
        if len(analysis.levels) > 2:
            text += " With several variants, a drop needs more than an interval that excludes zero."
        if len(analysis.levels) - 1 > MOST_LINES:
            text += f" The {MOST_LINES} that ran longest are drawn."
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
    runs = found.analysis.runs
    for column in ("metric_cost", "metric_total_tokens"):
        if column in runs:
            means = runs[column].astype(float).groupby(found.analysis.data.level).mean()
            if (total := float(np.dot(means, found.saved))) > 0:
                rounded = float(f"{total:.2g}")
                amount = (
                    f"cost about {money(rounded)}"
                    if "cost" in column
                    else f"used about {rounded:,.0f} tokens"
                )
                return f", which would have {amount}"
    return ""


def _table(found: Standings, stops_early: bool) -> Block:
    analysis, rows = found.analysis, []
    for variant, labels in enumerate(analysis.labels):
        row = [*labels.values(), _status(found, variant)]
        if stops_early:
            row += [f"{found.reached[variant]:,}", f"{found.saved[variant]:,}"]
        rows.append(row)
    header = [*map(group_name, analysis.by), "Status"]
    return table([*header, "Tasks", "Runs saved"] if stops_early else header, rows, len(header))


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
