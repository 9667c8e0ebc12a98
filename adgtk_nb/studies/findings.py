"""Every sentence of a study's finding, in words for a reader who has never seen this tool."""

import math
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from ..errors import AdgtkError
from ..formatting import count, join
from ..stats.intervals import ALPHA, Estimate
from ..stats.measurements import measurements
from ..stats.power import sample_sizes
from ..store.manifest import BROKEN, ERRORS
from .analysis import Analysis, stands
from .differences import Difference, families, of_effects, of_level
from .display_names import CAUSES, USAGE_METRICS, Level, describe, excerpt, group_name
from .evidence import VARIANT
from .labels import has_answer
from .standings import Standings, standings

_MOST_LISTED = 2  # of more differences from one baseline, the rest are counted
_MANY_ERRORS = 1 / 3
_SMALLEST_PILOT = 10  # fewer tasks say too little about the spread to plan by


def finding_sentences(analysis: Analysis) -> Iterator[str]:
    """The most important comes first. What holds for the whole study is said only in its opening."""
    is_opening = not analysis.grouping.experiment
    by_grader = analysis.metric == "passed" and not analysis.corrected_by
    nothing_passed = by_grader and not analysis.counted["passed"].any()
    errors = list(_many_errors(analysis, nothing_passed))
    yield from errors
    if analysis.counted.empty:
        yield f"No run counts ({_causes(analysis.table) or f'none has a value for {analysis.scale.name}'})."
    elif nothing_passed:
        advice = "" if errors else ": check the evaluator and the expected answers before comparing"
        yield f"Nothing passed{advice}."
        yield from _correction(analysis)
    else:
        is_fallback = analysis.metric in USAGE_METRICS and not analysis.metric_was_named
        if is_opening and is_fallback:
            yield f"No verdict and no metric was recorded, so this report is about {analysis.scale.name}."
            yield (
                "To compare quality, end the notebook with "
                "current_run().finish(RunResult(metrics={'NAME': value})), or give the blueprint evaluators."
            )
        stopped = standings(analysis) if analysis.data.has_looks else None
        best = [in_the_running(stopped)] if stopped and stopped.rule.goal == "best" else []
        if not analysis.corrected_by:
            yield from best  # which was the experiment's question
        yield from _against_margin(analysis)
        yield from _results(analysis)
        yield from _correction(analysis)
        if analysis.data.has_looks:
            if analysis.corrected_by:
                yield "Stopping early went by the grader alone."
                yield from best
            yield from _early_stop(analysis, stopped)
        yield from _interactions(analysis)
        yield from _means(analysis)
        yield from _lost_runs(analysis)
        if not (errors or is_fallback):
            yield from _advice(analysis)
    if is_opening:
        yield from _basis(analysis)


def _against_margin(analysis: Analysis) -> Iterator[str]:
    """A sentence for each conclusion that some level has."""
    scale, baseline = analysis.scale, describe(analysis.labels[analysis.baseline_level])
    for conclusion in ("worse", "better", "no worse", "undecided"):
        found = [of_level(analysis, it) for it, word in analysis.conclusions.items() if word == conclusion]
        if found and analysis.margin:
            subject = f"{scale.name} for {join((_name(it.after) for it in found), most=3)}"
            claim = f"{subject} is {conclusion}"
            if conclusion == "undecided":
                claim = f"the runs cannot yet tell whether {subject} is worse"
            text = f"With a margin of {scale.change(analysis.margin)}, {claim} than the baseline ({baseline})"
            yield _with_cautions(text, found)


def in_the_running(found: Standings) -> str:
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


def _early_stop(analysis: Analysis, found: Standings | None) -> Iterator[str]:
    """What `stop_early` saved, and how to read the figures."""
    if found and (saved := sum(found.saved)):
        total = found.scores[:, 0].size * found.rule.tasks
        yield f"Stopping early saved {saved:,} of {count(total, 'run')} ({saved * 100 // total}%)."
    caution = "The intervals allow for the repeated looks at the results"
    is_short = analysis.summary["n_tasks"].min() < analysis.runs["planned_tasks"].max()
    if is_short and (found is None or found.early.dropped):
        caution += ", but a difference that caused an early stop tends to be too large"
    yield f"{caution}."


def in_brief(analysis: Analysis) -> str:
    """One line on a further metric. It names no cause, since many metrics were looked at."""
    if analysis.is_constant or not analysis.comparisons:
        return _results(analysis)[0]
    found = [of_level(analysis, level) for level in analysis.comparisons]
    if all(math.isnan(it.estimate.value) for it in found):
        return "There is nothing to compare, since one side has no value."
    # Where every task differs by the same amount there is no interval, and no doubt about the amount.
    shown = [it for it in found if it.is_claimed or (it.estimate.no_variation and it.estimate.value)]
    if not shown:
        unsure = any(one.estimate.is_significant for one in found)
        return "A difference depends on the lost runs." if unsure else "No difference shown."
    changes = (
        f"{analysis.scale.change(it.estimate.value, it.estimate.width, '+')} for {_name(it.after)}"
        for it in sorted(shown, key=lambda it: -abs(it.estimate.value))
    )
    return f"{join(changes, most=3)}, against {describe(analysis.labels[analysis.baseline_level])}."


def _results(analysis: Analysis) -> list[str]:
    """The first sentence about each baseline, and then the rest."""
    scale, mean = analysis.scale, analysis.means[0]
    if analysis.is_constant:
        return [f"The {scale.quantity} was {scale.value(analysis.summary['mean'].max())} throughout."]
    if not analysis.comparisons:
        value = scale.value(mean.value, mean.width)
        return [f"The {scale.quantity} was {value}{_interval(analysis, mean, is_difference=False)}."]
    groups = [_about(analysis, family) for family in families(analysis)]
    return [group[0] for group in groups] + [sentence for group in groups for sentence in group[1:]]


def _about(analysis: Analysis, family: list[Difference]) -> list[str]:
    scale, estimates = analysis.scale, [one.estimate for one in family if one.estimate.has_interval]
    if len(family) == 1 or not estimates or len(analysis.comparisons) <= _MOST_LISTED:
        return [text for one in family[:_MOST_LISTED] for text in _sentences(analysis, one)]
    baseline = family[0].before if analysis.is_full_matrix else analysis.labels[analysis.baseline_level]
    others = f"the {len(family)} alternatives to {describe(baseline)}"
    shown = [one for one in family[:_MOST_LISTED] if one.estimate.is_significant]
    if not shown:
        low, high = min(one.low for one in estimates), max(one.high for one in estimates)
        span = f"{scale.number(low, high - low)} to {scale.change(high, high - low)}"
        text = f"No difference shown in {scale.name} for {others}: their 95% intervals lie within {span}"
        return [_with_cautions(text, family)]
    listed = [text for one in shown for text in _sentences(analysis, one)]
    if len(shown) == len(family):
        return listed
    rises = [one.estimate.value > 0 for one in family if one.is_claimed]
    sides = {"higher": sum(rises), "lower": len(rises) - sum(rises)}
    moved = join(f"{side} for {'all' if n == len(family) else n}" for side, n in sides.items() if n)
    return [*listed, f"Of {others}, the {scale.quantity} is clearly {moved or 'different for none'}."]


def _sentences(analysis: Analysis, difference: Difference) -> list[str]:
    """What is said about one difference."""
    scale, estimate = analysis.scale, difference.estimate
    if difference.why_not_compared:
        return [f"There is no comparison of {_against(difference)}: {difference.why_not_compared}."]
    if difference.depends_on_lost_runs:
        as_fails = next(one for one in difference.as_fails if not stands(estimate, [one]))
        fails = "fails" if scale.is_rate and scale.sign else "the most extreme value"
        text = f"Whether {scale.name} differs for {_against(difference)} depends on the lost runs"
        return [
            _with_cautions(text, [difference]),
            f"Without them the difference is {_amount(analysis, estimate)}. "
            f"Counting them as {fails}, it is {_amount(analysis, as_fails)}.",
        ]
    text = _claim(analysis, difference) if difference.is_claimed else _no_claim(analysis, difference)
    if analysis.is_full_matrix:
        others = (group_name(name) for name in analysis.by if name not in difference.after)
        text += f", averaged over {join(others)}"
    return [_with_cautions(text, [difference])]


def _with_cautions(text: str, differences: list[Difference]) -> str:
    """The sentence, with whatever else could explain these differences."""
    cautions = ["ran on different tasks"] if any(one.on_other_tasks for one in differences) else []
    if names := dict.fromkeys(group_name(name) for one in differences for name in one.also_differs_in):
        cautions.append(f"also differ in {join(names)}")
    return f"{text}; but they {join(cautions)}, which may explain the result." if cautions else f"{text}."


def _name(level: Level) -> str:
    return f"({describe(level)})" if ", " in describe(level) else describe(level)


def _against(difference: Difference) -> str:
    return f"{_name(difference.after)} against {_name(difference.before)}"


def _claim(analysis: Analysis, difference: Difference) -> str:
    scale, estimate = analysis.scale, difference.estimate
    is_rise, amount = estimate.value > 0, scale.change(abs(estimate.value), estimate.width)
    interval = _interval(
        analysis, estimate if is_rise else replace(estimate, low=-estimate.high, high=-estimate.low)
    )
    only_factors = all(name.startswith("factor_") for name in difference.after)
    if only_factors and not (difference.also_differs_in or difference.on_other_tasks):
        changes = join(
            f"{group_name(name)} from {difference.before[name]} to {value}"
            for name, value in difference.after.items()
        )
        verb, means = "raised" if is_rise else "lowered", _pair(analysis, difference, "from {0} to {1}")
        return f"Changing {changes} {verb} {scale.name} by {amount}{means}{interval}"
    side, means = "higher" if is_rise else "lower", _pair(analysis, difference)
    levels = f"for {_name(difference.after)} than for {_name(difference.before)}"
    return f"The {scale.quantity} was {amount} {side} {levels}{means}{interval}"


def _no_claim(analysis: Analysis, difference: Difference) -> str:
    scale, amount = analysis.scale, _amount(analysis, difference.estimate)
    levels = _against(difference) + _pair(analysis, difference)
    if difference.estimate.no_variation:
        return f"The {scale.quantity} for {levels} differed by {amount}"
    return f"No difference shown in {scale.name} for {levels}: the estimate is {amount}"


def _amount(analysis: Analysis, estimate: Estimate) -> str:
    text = analysis.scale.change(estimate.value, estimate.width, "+") + _interval(analysis, estimate)
    if estimate.p_value < ALPHA and not estimate.is_significant:  # the interval seems to say otherwise
        text += ", which among several comparisons could be chance"
    return text


def _pair(analysis: Analysis, difference: Difference, form: str = "{1} against {0}") -> str:
    means = (analysis.scale.value(mean, difference.estimate.width) for mean in difference.means)
    return f" ({form.format(*means)})" if difference.means_add_up else ""


def _interval(analysis: Analysis, estimate: Estimate, *, is_difference: bool = True) -> str:
    if estimate.has_interval:
        with_unit = analysis.scale.change if is_difference else analysis.scale.value
        low = analysis.scale.number(estimate.low, estimate.width)
        return f", with a 95% interval of {low} to {with_unit(estimate.high, estimate.width)}"
    if analysis.has_identical_repetitions:  # which the advice says once
        return ""
    return f", with {'no variation' if estimate.no_variation else 'too little data'} for an interval"


def _correction(analysis: Analysis) -> Iterator[str]:
    """What the user's labels changed: the grader's own figures, beside the corrected ones."""
    table, grader, scale = analysis.table, analysis.uncorrected, analysis.scale
    if not analysis.corrected_by:
        if analysis.metric == "passed" and "label" in table and table["label"].notna().any():
            yield "Too few of your labels are on the random sample to correct these figures."
        return
    own = scale.value(grader.means[0].value)
    if analysis.comparisons:
        leading = families(analysis)[0][0]
        one = of_level(grader, leading.level)
        own = f"{scale.change(one.estimate.value, one.estimate.width, '+')} for {_against(one)}"
        own += _pair(grader, one)
    labelled = table[table[analysis.corrected_by].notna() & has_answer(table)]
    tasks = count(labelled["task_id"].nunique(), "task")
    yield f"These figures are corrected by your labels on {tasks}. The grader alone gives {own}."


def _interactions(analysis: Analysis) -> Iterator[str]:
    shown = (it.factors for it in of_effects(analysis) if len(it.after) > 1 and it.is_claimed)
    if pairs := join(dict.fromkeys(shown)):
        yield f"One factor's effect depends on another ({pairs}), so the averages do not hold throughout."


def _means(analysis: Analysis) -> Iterator[str]:
    """Both means of two variants, if no sentence had them; of many levels, the best."""
    scale, summary = analysis.scale, analysis.summary
    means = [
        f"{scale.value(mean.value, mean.width)} for {_name(level)}"
        for mean, level in zip(analysis.means, analysis.labels, strict=True)
    ]
    if len(means) == 2 and summary["n_runs"].all() and analysis.grouping.noun == "variant":
        if not analysis.has_same_tasks:
            yield f"Over all their runs, which are not on the same tasks, it was {join(means)}."
        elif not families(analysis)[0][0].means_add_up:
            yield f"The {scale.quantity} was {join(means)}."
    elif len(means) > 3 and summary["mean"].nunique() > 1 and analysis.has_same_tasks:
        high, low = means[summary["mean"].argmax()], means[summary["mean"].argmin()]
        yield f"The highest was {high}, the lowest {low}; picked after the fact, they overstate the gap."
    if scale.direction and analysis.comparisons:
        yield f"For {scale.name}, {scale.direction}."


def _lost_runs(analysis: Analysis) -> Iterator[str]:
    lost = pd.Series(analysis.data.is_lost).groupby(analysis.data.level).agg(["sum", "size"])
    if not lost["sum"].any():
        return
    shares = (
        f"{number:,} of {size:,} for {_name(analysis.labels[level]) or 'all'}"
        for level, number, size in lost.itertuples()
        if number
    )
    text = f"The figures leave out what was lost to errors, crashes or a cancel: {join(shares, most=3)}."
    if analysis.metric == "passed" and len(lost) <= 3:
        rates = (
            f"{analysis.scale.value(mean.value, mean.width)} for {_name(level) or 'all'}"
            for mean, level in zip(analysis.as_fails[0].means, analysis.labels, strict=True)
        )
        text += f" If those count as fails, {analysis.scale.name} is {join(rates)}."
    yield text


def _many_errors(analysis: Analysis, nothing_passed: bool) -> Iterator[str]:
    """If errors took so many runs that the figures mislead. Beside some passes, a crash is just a fail."""
    runs = analysis.runs
    outcomes = (*ERRORS, *BROKEN) if nothing_passed or analysis.metric != "passed" else ERRORS
    lost = runs[runs["outcome"].isin(outcomes)]
    if len(lost) >= _MANY_ERRORS * len(runs):
        kinds = join(f"{outcome.replace('_', ' ')}s" for outcome in lost["outcome"].value_counts().index)
        share = f"{len(lost):,} of {count(len(runs), 'run')}"
        yield f"{share} ended in {kinds}; fix that before drawing conclusions."
        if message := excerpt(lost["error"].value_counts().index[0]):
            yield f"The most common is {message.rstrip('.')}."


def _advice(analysis: Analysis) -> Iterator[str]:
    """What would show a difference, if none is shown."""
    if analysis.data.has_looks or analysis.conclusions:
        return
    n_tasks, n_runs = analysis.summary[["n_tasks", "n_runs"]].max()
    estimates = [one.estimate for one in analysis.effects or analysis.comparisons.values()]
    if analysis.has_identical_repetitions and analysis.metric not in USAGE_METRICS:
        yield (
            "The repetitions gave identical results, so there are no intervals, and a difference may be "
            "the luck of one seed; a notebook that fixes its own seed should use current_run().seed."
        )
    elif not estimates or analysis.is_constant or any(one.is_significant for one in estimates):
        return
    elif analysis.corrected_by:
        yield "Labels on more tasks would narrow the intervals."
    elif 1 < n_tasks < _SMALLEST_PILOT:
        yield f"With no more than {n_tasks} tasks, little can be shown; add tasks."
    elif n_runs < _SMALLEST_PILOT:
        yield f"With no more than {count(n_runs, 'run')} on a side, little can be shown; add repetitions."
    else:
        yield from _tasks_needed(analysis)


def _tasks_needed(analysis: Analysis) -> Iterator[str]:
    """For 10 points of a rate, or a tenth of another metric's mean, unless the study has that many."""
    size = 0.1 if analysis.scale.is_rate else float(f"{abs(analysis.summary['mean'].mean()) / 10:.1g}")
    by = analysis.by[:1] if analysis.is_full_matrix else analysis.by
    try:
        pilot = measurements(analysis.table, analysis.metric, by)
        needed = sample_sizes(pilot, size, {name: analysis.baseline[name] for name in by})[1] if size else 0
    except AdgtkError:  # there are no paired tasks to judge by
        return
    if needed > analysis.summary["n_tasks"].max():
        step = 10 ** max(len(str(needed)) - 2, 0)  # round up to two digits
        tasks = count(math.ceil(needed / step) * step, "task")
        yield f"About {tasks} would detect a difference of {analysis.scale.change(size)}."


def _basis(analysis: Analysis) -> Iterator[str]:
    summary, runs, counted = analysis.summary, analysis.evidence.rows, analysis.counted
    unit = "result" if analysis.evidence.on_items(analysis.metric) else "run"
    text = f"This rests on {count(len(counted), unit)}"
    if (most := summary["n_tasks"].max()) > 1:
        text += f" on up to {most:,} tasks" if summary["n_tasks"].min() < most else f" on {most:,} tasks"
    if len(counted) < len(analysis.table):
        text += f"; {len(analysis.table) - len(counted):,} of {len(analysis.table):,} do not count"
    if analysis.metric == "passed" and unit == "run" and (causes := _causes(counted[counted["passed"] == 0])):
        text += f". The fails include {causes}"
    if n_retried := runs["retried"].sum():
        text += f". {count(n_retried, 'run')} had failed before, and only the retry counts"
    yield f"{text}."
    if analysis.by == ["experiment_name"] and len(runs.drop_duplicates(VARIANT)) > len(summary):
        yield "An experiment's figure is an average over its variants."
    if grading := " ".join(_grading(runs, analysis.metric)):
        yield grading


def _grading(runs: pd.DataFrame, metric: str) -> Iterator[str]:
    graders = join(dict.fromkeys(filter(None, runs["passes_if"])), "or", most=3)
    if graders and metric == "passed":
        n_regraded = runs["regraded"].sum()
        regrade = f", after a regrade of {count(n_regraded, 'run')}" if n_regraded else ""
        yield f"An answer passed if {graders}{regrade}."
    if n_judged := runs["model_labelled"].sum():
        some = f" of {count(n_judged, 'run')}" if n_judged < runs["passed"].count() else ""
        yield f"The verdicts{some} are model-labelled."
    if judges := join(runs["other_judges"].dropna().unique()):
        yield f"The scores from {judges} are model-labelled."


def _causes(runs: pd.DataFrame) -> str:
    return join(f"{number:,} {CAUSES[str(cause)]}" for cause, number in runs["cause"].value_counts().items())
