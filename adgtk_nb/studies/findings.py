"""Every sentence of a study's finding. What they say is decided in `finding_facts.py`."""

import math
from collections.abc import Iterator

from ..formatting import count, join, shorten
from ..stats.factorial import effect_name
from ..stats.intervals import ALPHA, Estimate
from .analysis import Analysis
from .display_names import Scale, describe, group_name, short_level
from .finding_facts import Basis, Caution, Difference, Family, FindingFacts, families, finding_facts

_MOST_LISTED = 3  # with more comparisons than this, they are counted and only the extremes get a sentence


def finding_sentences(analysis: Analysis, *, is_opening: bool = True) -> Iterator[str]:
    """The most important comes first. What holds for the whole study is said only in its opening."""
    facts, scale = finding_facts(analysis), analysis.scale
    yield from _lost_runs(analysis, facts)
    if Caution.NO_USABLE_RUN in facts.cautions:
        why = "" if facts.many_errors else f" ({_why_no_run_counts(analysis)})"
        yield f"No run counts{why}, so there is no finding."
    elif Caution.NOTHING_PASSED in facts.cautions:
        if facts.basis.n_crashed < facts.basis.n_used:
            yield "Nothing passed: check the evaluator and the expected answers before comparing."
        else:
            yield "Nothing passed."
    else:
        if is_opening and Caution.NO_QUALITY_METRIC in facts.cautions:
            yield f"No verdict and no metric was recorded, so this report is about {scale.name}."
            yield (
                "To compare quality, end the notebook with "
                "current_run().finish(RunResult(metrics={'NAME': value})), or give the blueprint evaluators."
            )
        yield from _results(analysis, facts.families)
        yield from _interactions(analysis, facts)
        yield from _means(analysis, facts)
        yield from _advice(analysis, facts)
        if scale.direction and facts.families:
            yield f"For {scale.name}, {scale.direction}."
    if is_opening:
        yield from _basis(facts.basis)


def summary_line(analysis: Analysis) -> str:
    """For a further metric: a sentence for each of a few factors or levels, else their count."""
    n_sentences = len(analysis.comparisons)
    if analysis.is_full_matrix:
        n_sentences = min(len(analysis.by), _MOST_LISTED)
    elif not 0 < n_sentences <= _MOST_LISTED:
        n_sentences = 1
    return " ".join(_results(analysis, families(analysis))[:n_sentences])


def _lost_runs(analysis: Analysis, facts: FindingFacts) -> Iterator[str]:
    if levels := sorted(facts.unverified_crashes, key=lambda one: not one.n_crashed):
        names = [(one, describe(one.level) or "all") for one in levels]
        total = count(sum(one.n_crashed for one in levels), "unverified run")
        shares = join(
            f"{one.n_crashed:,} of {one.n_runs:,} for {name}" for one, name in names if one.n_crashed
        )
        yield f"The figures leave out {total} that crashed or timed out: {shares}."
        if rates := join(
            f"{analysis.scale.value(one.rate_if_fails, 1)} for {name}"
            for one, name in names
            if one.rate_if_fails is not None
        ):
            yield f"If those count as fails, the pass rate is {rates}."
    if errors := facts.many_errors:
        share = f"{sum(errors.by_outcome.values()):,} of {count(len(analysis.runs), 'run')}"
        kinds = join(f"{outcome.replace('_', ' ')}s" for outcome in errors.by_outcome)
        yield f"{share} ended in {kinds}; fix that before drawing conclusions."
        if message := " ".join(errors.most_common_message.split()):
            yield f"The most common is {shorten(message, 200, middle=True).rstrip('.')}."


def _why_no_run_counts(analysis: Analysis) -> str:
    states = [*analysis.table["outcome"].dropna(), *analysis.table["verification"].dropna()]
    found = (f"{states.count(it):,} {it}" for it in ("cancelled", "unverified", "mismatch") if it in states)
    return join(found) or f"none has a value for {analysis.scale.name}"


def _results(analysis: Analysis, found: list[Family]) -> list[str]:
    """Each family's first sentence, and then the rest."""
    scale = analysis.scale
    if analysis.is_constant:
        return [f"{_subject(scale)} was {scale.value(analysis.summary['mean'].max())} throughout."]
    if not found:
        mean = analysis.means[0]
        return [
            f"{_subject(scale)} was {scale.value(mean.value, mean.width)}{_interval(analysis, mean)}.",
            "There is nothing to compare it with.",
        ]
    about = _about_factor if analysis.is_full_matrix else _about_levels
    groups = [about(analysis, family) for family in found]
    return [group[0] for group in groups] + [sentence for group in groups for sentence in group[1:]]


def _about_levels(analysis: Analysis, family: Family) -> list[str]:
    differences, scale = family.differences, analysis.scale
    if len(differences) <= _MOST_LISTED:
        return [_sentence(analysis, family, one) for one in differences]
    if analysis.has_identical_repetitions:
        return [_sentence(analysis, family, differences[0])]
    n_higher = sum(one.estimate.value > 0 for one in family.claimed)
    n_untested = sum(not one.estimate.has_interval for one in differences)
    clauses = []
    if family.claimed:
        sides = {"higher": n_higher, "lower": len(family.claimed) - n_higher}
        moved = join(f"{side} for {number:,}" for side, number in sides.items() if number)
        clauses.append(f"{_subject(scale, 'the')} was {moved}")
    if n_unclear := len(differences) - len(family.claimed) - n_untested:
        metric = "" if family.claimed else f" in {scale.name}"
        clauses.append(f"no difference{metric} is shown for {n_unclear:,}")
    if n_untested:
        clauses.append(f"there is no interval for {n_untested:,}")
    compared = f"{count(len(differences), analysis.grouping.noun)} compared with {describe(family.baseline)}"
    extremes = [_sentence(analysis, family, one) for one in _extremes(family.claimed)]
    return [f"Of {compared}, {'; '.join(clauses)}.", *extremes]


def _about_factor(analysis: Analysis, family: Family) -> list[str]:
    differences, claimed, scale = family.differences, family.claimed, analysis.scale
    if len(differences) == 1 or analysis.has_identical_repetitions:
        return [_sentence(analysis, family, differences[0])]
    alternatives = f"the {len(differences)} alternatives to {describe(family.baseline)}"
    if not claimed:
        bounds = _bounds(scale, [one.estimate for one in differences])
        return [f"No difference shown in {scale.name} for {alternatives}{bounds}."]
    listed = claimed if len(claimed) < _MOST_LISTED else _extremes(claimed)
    sentences = [_sentence(analysis, family, one) for one in listed]
    if len(listed) < len(differences):
        sentences.append(f"A difference is shown for {len(claimed)} of {alternatives}.")
    return sentences


def _extremes(ranked: list[Difference]) -> list[Difference]:
    """The largest rise and the largest fall, if there are any."""
    largest: dict[bool, Difference] = {}
    for difference in ranked:
        largest.setdefault(difference.estimate.value > 0, difference)
    return list(largest.values())


def _sentence(analysis: Analysis, family: Family, difference: Difference) -> str:
    """The sentence about one difference."""
    scale, estimate = analysis.scale, difference.estimate
    this, that = _level_names(difference)
    if difference.why_not_compared:
        return f"There is no comparison of {this} with {that}: {difference.why_not_compared}."
    from_to = against = ""
    if difference.means:
        before, after = (scale.value(mean, estimate.width) for mean in difference.means)
        from_to, against = f" (from {before} to {after})", f" ({after} against {before})"
    if not difference.is_claimed:
        pair = f"{this} against {that}"
        return _not_claimed(analysis, pair if family.averaged_over else pair + against, estimate)

    is_rise = estimate.value > 0
    amount = scale.change(abs(estimate.value), estimate.width)
    interval = _interval(analysis, estimate, negate=not is_rise)
    if not difference.is_causal:
        side = "higher" if is_rise else "lower"
        return f"{_subject(scale)} was {amount} {side} for {this} than for {that}{interval}{against}."
    changes = join(
        f"{group_name(name)} from {short_level(difference.before[name])} to {short_level(value)}"
        for name, value in difference.after.items()
    )
    verb = "raised" if is_rise else "lowered"
    over = f", averaged over {join(map(group_name, family.averaged_over))}" if family.averaged_over else ""
    return f"Changing {changes} {verb} {scale.name} by {amount}{interval}{from_to}{over}."


def _level_names(difference: Difference) -> tuple[str, str]:
    """'depth=2' and '1'; or, where several columns differ, '(depth=2, tone=curt)' and the like."""
    this, that = describe(difference.after), describe(difference.before)
    if len(difference.before) == 1:
        return this, that.removeprefix(f"{group_name(*difference.before)}=")
    return f"({this})" if ", " in this else this, f"({that})" if ", " in that else that


def _not_claimed(analysis: Analysis, pair: str, estimate: Estimate) -> str:
    scale, interval = analysis.scale, _interval(analysis, estimate)
    amount = scale.change(estimate.value, estimate.width, "+")
    if estimate.no_variation:
        return f"{_subject(scale)} differed by {amount} for {pair}{interval}."
    if estimate.p_value < ALPHA:  # its interval is not corrected, and would seem to say the opposite
        return (
            f"{_subject(scale)} differed by {amount} for {pair}, but among several comparisons "
            f"that could be chance (p = {estimate.p_adjusted:.2f} after correction)."
        )
    return f"No difference shown in {scale.name} for {pair}: the estimate is {amount}{interval}."


def _interval(analysis: Analysis, estimate: Estimate, negate: bool = False) -> str:
    if estimate.has_interval:
        low, high = (-estimate.high, -estimate.low) if negate else (estimate.low, estimate.high)
        return f", 95% interval {analysis.scale.interval(low, high)}"
    if analysis.has_identical_repetitions:  # which the advice says once
        return ""
    return f", with {'no variation' if estimate.no_variation else 'too little data'} for an interval"


def _bounds(scale: Scale, estimates: list[Estimate]) -> str:
    """How large the differences that were not shown could still be."""
    if not all(one.has_interval for one in estimates):
        return ""
    low, high = min(one.low for one in estimates), max(one.high for one in estimates)
    if not low <= 0 <= high:
        return ", after correcting for several comparisons"
    span = f"{scale.number(low, high - low)} to {scale.change(high, high - low)}"
    return f" (95% interval {span})" if len(estimates) == 1 else f" (95% intervals within {span})"


def _interactions(analysis: Analysis, facts: FindingFacts) -> Iterator[str]:
    shown = [one for one in facts.interactions if one.estimate.is_significant]
    if shown:
        pairs = join(dict.fromkeys(effect_name(one.changes, group_name) for one in shown))
        yield f"The factors interact ({pairs}), so these averages do not hold for every variant."
    elif facts.interactions and facts.families[0].claimed:
        bounds = _bounds(analysis.scale, [one.estimate for one in facts.interactions])
        yield f"No interaction is shown between {join(map(group_name, analysis.by))}{bounds}."


def _means(analysis: Analysis, facts: FindingFacts) -> Iterator[str]:
    """Both means of two variants, if no sentence had them; of many levels, the highest and the lowest."""
    if analysis.is_constant or not facts.leading:
        return
    means = [
        (mean.value, analysis.scale.value(mean.value, mean.width), describe(level))
        for mean, level in zip(analysis.means, analysis.levels, strict=True)
        if not math.isnan(mean.value)
    ]

    def extreme(target: float) -> str:
        (text, name), *tied = [(text, name) for value, text, name in means if math.isclose(value, target)]
        return f"{text} ({name}; tied with {len(tied):,} more)" if tied else f"{text} ({name})"

    highest, lowest = max(means)[0], min(means)[0]
    if len(analysis.levels) > _MOST_LISTED and not math.isclose(highest, lowest):
        yield (
            f"The highest mean was {extreme(highest)} and the lowest {extreme(lowest)}; "
            "picked after the fact, they tend to overstate the gap."
        )
    two_variants = len(analysis.levels) == 2 and analysis.grouping.noun == "variant"
    if two_variants and facts.leading.is_paired and not facts.leading.means:
        yield f"Over all runs, it was {join(f'{text} for {name}' for _, text, name in means)}."


def _advice(analysis: Analysis, facts: FindingFacts) -> Iterator[str]:
    if Caution.IDENTICAL_REPETITIONS in facts.cautions:
        yield (
            "The repetitions gave identical results, so there are no intervals, and a difference may be "
            "the luck of one seed; a notebook that fixes its own seed should use current_run().seed."
        )
    if Caution.SMALL_SAMPLE in facts.cautions:
        n_tasks, n_runs = analysis.summary[["n_tasks", "n_runs"]].max()
        if n_tasks > 1:
            yield f"With no more than {n_tasks} tasks, little can be shown; add tasks."
        else:
            yield f"With no more than {count(n_runs, 'run')} on a side, little can be shown; add repetitions."
    if facts.tasks_needed:
        needed, size = facts.tasks_needed
        amount = analysis.scale.change(size)
        if not analysis.scale.is_rate:
            amount = f"a difference of {amount}"
        step = 10 ** max(len(str(needed)) - 2, 0)  # round up to two digits
        yield f"About {count(math.ceil(needed / step) * step, 'task')} would detect {amount}."


def _basis(basis: Basis) -> Iterator[str]:
    text = f"This rests on {count(basis.n_used, basis.unit)}"
    fewest, most = basis.n_tasks
    if most > 1:
        text += f" on {'up to ' if fewest < most else ''}{count(most, 'task')}"
    reasons = []
    if basis.n_errors:
        reasons.append(count(basis.n_errors, "error"))
    if basis.n_excluded:
        reasons.append(f"{basis.n_excluded:,} excluded")
    if left_out := basis.n_errors + basis.n_excluded:
        text += f"; {left_out:,} of {basis.n_used + left_out:,} do not count ({join(reasons)})"
    yield f"{text}."
    if basis.n_crashed:
        yield f"The fails include {count(basis.n_crashed, 'run')} that crashed or timed out."
    if basis.pools_variants:
        yield "An experiment's figure is an average over its variants."
    if basis.graders:
        regrade = f", after a regrade of {count(basis.n_regraded, 'run')}" if basis.n_regraded else ""
        yield f"Graded by {join(basis.graders, most=3)}{regrade}."
    if basis.n_model_labelled:
        some = f" of {count(basis.n_model_labelled, 'run')}" if basis.n_model_labelled < basis.n_runs else ""
        yield f"The verdicts{some} are model-labelled."


def _subject(scale: Scale, article: str = "The") -> str:
    return f"{article} {scale.quantity}"
