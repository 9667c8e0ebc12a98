"""The finding in plain words. A difference is claimed only if it stands after Holm's correction."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import AdgtkError
from ..formatting import count
from ..stats.estimates import sample_sizes, summarize
from ..stats.levels import codes
from .analysis import BUILT_IN, Analysis
from .display_names import Scale, describe, group_name, level_name, listing, shorten
from .evidence import BROKEN, VARIANT

Row = Mapping[Any, Any]
ALPHA = 0.05
_NO_VARIATION = ", with no variation for an interval"
_MANY_LOST = 1 / 3
_LEAST_PILOT = 10  # fewer tasks say too little about the spread to plan by
_SPELLED_OUT = 3  # with more comparisons than this, they are counted and only the extremes are told


def finding(analysis: Analysis, chosen: bool = True) -> list[str]:
    """Sentences, the most important first. `chosen` is whether the user named the metric."""
    scale, values = analysis.scale, analysis.counted[analysis.metric]
    none_passed = analysis.metric == "passed" and not values.any()
    sentences = [*_unverified_crashes(analysis)] or _errors(analysis, none_passed)
    if values.empty:
        return [
            *sentences,
            f"No run counts{'' if sentences else _why_none(analysis)}, so there is no finding.",
        ]
    if none_passed:
        if not analysis.counted["outcome"].isin(BROKEN).all():
            sentences.append("Nothing passed: check the evaluator and the expected answers before comparing.")
        return sentences or ["Nothing passed."]
    if not chosen and analysis.metric in BUILT_IN:
        sentences += [
            f"No verdict and no metric was recorded, so this report is about {scale.name}.",
            "To compare quality, end the notebook with "
            "current_run().finish(RunResult(metrics={'NAME': value})), or give the blueprint evaluators.",
        ]
    can_advise = not sentences
    sentences += _differences(analysis)
    if values.nunique() > 1 and len(analysis.summary) > _SPELLED_OUT:
        sentences += _highest_and_lowest(analysis)
    if analysis.repeats_itself and analysis.metric not in BUILT_IN:
        sentences.append(
            "The repetitions gave identical results, so there are no intervals, and a difference may be "
            "the luck of one seed; a notebook that fixes its own seed should use current_run().seed."
        )
    elif can_advise and len(analysis.differences) and not _is_constant(analysis):
        tested = analysis.effects if analysis.is_full_matrix else analysis.differences
        if not (tested["p_adjusted"] < ALPHA).any():
            sentences += _power(analysis, analysis.by[:1] if analysis.is_full_matrix else None)
    told = scale.direction and len(analysis.differences)
    return sentences + ([f"For {scale.name}, {scale.direction}."] if told else [])


def _differences(analysis: Analysis) -> list[str]:
    """What the comparisons show, the largest first."""
    summary, scale = analysis.summary, analysis.scale
    if _is_constant(analysis):
        return [f"{_subject(scale)} was {scale.value(summary['mean'].max())} throughout."]
    if analysis.differences.empty:
        row = summary.iloc[0]
        mean = scale.value(row["mean"], row["ci_high"] - row["ci_low"])
        return [
            f"{_subject(scale)} was {mean}{'' if analysis.repeats_itself else _interval(scale, row)}.",
            "There is nothing to compare it with.",
        ]
    sentences = list(_of_effects(analysis) if analysis.is_full_matrix else _of_levels(analysis))
    return [text.replace(_NO_VARIATION, "") for text in sentences] if analysis.repeats_itself else sentences


def _is_constant(analysis: Analysis) -> bool:
    values = analysis.counted[analysis.metric]
    return len(values) > 1 and values.nunique() == 1 and bool(analysis.summary["ci_low"].isna().all())


def _errors(analysis: Analysis, none_passed: bool) -> list[str]:
    """If errors took so many runs that the figures mislead. A crash is a fair fail beside some passes."""
    rows = analysis.evidence.rows
    if only := analysis.grouping.experiment:
        rows = rows[rows["experiment_name"] == only]
    crashes = BROKEN if none_passed or analysis.metric != "passed" else []
    lost = rows[rows["outcome"].isin(["infrastructure_error", "evaluation_error", *crashes])]
    if len(lost) < _MANY_LOST * len(rows):
        return []
    kinds = listing(f"{kind.replace('_', ' ')}s" for kind in lost["outcome"].value_counts().index)
    cause = shorten(lost["error"].value_counts().index[0], 200).rstrip(".")
    return [
        f"{len(lost):,} of {count(len(rows), 'run')} ended in {kinds}; mend that before drawing conclusions.",
        *[f"The commonest is {cause}."] * bool(cause),
    ]


def _unverified_crashes(analysis: Analysis) -> Iterator[str]:
    """A run that hangs sends no signal and is left out, which flatters a plugin that makes it hang."""
    table, by = analysis.table, analysis.by
    hidden = table["outcome"].isin(BROKEN) & table["verification"].isin(["unverified"])
    if not hidden.any():
        return
    names = [describe(level) or "all" for level in analysis.summary[by].to_dict("records")] or ["all"]
    tally = hidden.groupby(codes(table, by)).agg(["sum", "size"]).query("sum > 0")
    shares = listing(f"{some:,} of {total:,} for {names[level]}" for level, some, total in tally.itertuples())
    yield (
        f"The figures leave out {count(int(hidden.sum()), 'unverified run')} "
        f"that crashed or timed out: {shares}."
    )
    if analysis.metric == "passed":
        means = summarize(table.assign(verification=table["verification"].mask(hidden)), "passed", by)["mean"]
        order = dict.fromkeys([*tally.index[:4], *means.index])  # those that it changes come first
        rates = listing(f"{analysis.scale.value(means[level], 1)} for {names[level]}" for level in order)
        yield f"If those count as fails, the pass rate is {rates}."


def _why_none(analysis: Analysis) -> str:
    states = [*analysis.table["outcome"].dropna(), *analysis.table["verification"].dropna()]
    found = (f"{states.count(it):,} {it}" for it in ("cancelled", "unverified", "mismatch") if it in states)
    return f" ({listing(found) or f'none has a value for {analysis.scale.name}'})"


def _highest_and_lowest(analysis: Analysis) -> Iterator[str]:
    means = analysis.summary["mean"]

    def end(mean: float) -> str:
        first, *tied = analysis.summary[(means - mean).abs() <= 1e-12 * abs(mean)].to_dict("records")
        level = describe({name: first[name] for name in analysis.by})
        value = analysis.scale.value(mean, first["ci_high"] - first["ci_low"])
        return f"{value} ({level}{f'; tied with {len(tied):,} more' if tied else ''})"

    if not math.isclose(means.max(), means.min()):
        yield (
            f"The highest mean was {end(means.max())} and the lowest {end(means.min())}; "
            "picked after the fact, they tend to overstate the gap."
        )


def basis(analysis: Analysis) -> str:
    """What the finding rests on, and what was left out."""
    summary, evidence = analysis.summary, analysis.evidence
    noun = "item" if evidence.on_items(analysis.metric) else "run"
    if noun == "item" and (analysis.table["n_items"] == 0).any():
        noun = "result"
    used, errors, excluded = (int(summary[name].sum()) for name in ("n_runs", "n_errors", "n_excluded"))
    tasks = int(summary["n_tasks"].max())
    up_to = "up to " if summary["n_tasks"].min() < tasks else ""
    text = f"This rests on {count(used, noun)}" + (f" on {up_to}{count(tasks, 'task')}" if tasks > 1 else "")
    if errors or excluded:
        left = [count(errors, "error")] * bool(errors) + [f"{excluded:,} excluded"] * bool(excluded)
        text += f"; {errors + excluded:,} of {used + errors + excluded:,} do not count ({listing(left)})"
    text += "."
    broken = int(analysis.counted["outcome"].isin(BROKEN).sum())
    if broken and noun == "run" and analysis.metric == "passed":
        text += f" The fails include {count(broken, 'run')} that crashed or timed out."
    if analysis.by == ["experiment_name"] and len(evidence.rows.drop_duplicates(VARIANT)) > len(summary):
        text += " An experiment's figure is an average over its variants."
    if graders := listing(dict.fromkeys(filter(None, evidence.rows["graded_by"])), 3):
        regraded = int(evidence.rows["regraded"].sum())
        text += f" Graded by {graders}"
        text += f", after a regrade of {count(regraded, 'run')}." if regraded else "."
    if labelled := int(evidence.rows["model_labelled"].sum()):
        some = "" if labelled == len(evidence.rows) else f" of {count(labelled, 'run')}"
        text += f" The verdicts{some} are model-labelled."
    return text


def summary_line(analysis: Analysis) -> str:
    """For a further metric: a sentence for each of a few factors or levels, else their tally."""
    few = len(analysis.differences) if len(analysis.differences) <= _SPELLED_OUT else 1
    return " ".join(
        _differences(analysis)[: min(len(analysis.by), 3) if analysis.is_full_matrix else few or 1]
    )


def _of_levels(analysis: Analysis) -> Iterator[str]:
    rows = analysis.differences.to_dict("records")
    scale, noun = analysis.scale, analysis.grouping.noun
    shown = sorted((row for row in rows if _stands(row)), key=lambda row: -row["difference"])
    if len(rows) <= _SPELLED_OUT:
        rows.sort(key=lambda row: (not _stands(row), -_size(row["difference"])))
        yield from (_of_level(analysis, row) for row in rows)
        if len(rows) == 1 and noun == "variant" and rows[0]["n_pairs"] and not _ends(analysis, rows[0]):
            yield f"Over all runs, it was {listing(_means(analysis))}."
    elif analysis.repeats_itself:
        yield _of_level(analysis, max(rows, key=lambda row: _size(row["difference"])))
    else:
        higher = sum(row["difference"] > 0 for row in shown)
        untested = sum(math.isnan(row["p_adjusted"]) for row in rows)
        sides = {"higher": higher, "lower": len(shown) - higher}
        moved = listing(f"{side} for {number:,}" for side, number in sides.items() if number)
        level = len(rows) - len(shown) - untested
        clauses = {
            f"{_subject(scale, 'the')} was {moved}": len(shown),
            f"no difference {'is shown' if shown else f'in {scale.name} is shown'} for {level:,}": level,
            f"there is no interval for {untested:,}": untested,
        }
        tally = "; ".join(clause for clause, number in clauses.items() if number)
        yield f"Of {count(len(rows), noun)} compared with {describe(analysis.baseline)}, {tally}."
        yield from (_of_level(analysis, row) for row in _extremes(shown, "difference"))


def _size(difference: float) -> float:
    return -1 if math.isnan(difference) else abs(difference)


def _of_level(analysis: Analysis, row: Row) -> str:
    scale, base = analysis.scale, analysis.baseline
    changed = [name for name in analysis.by if level_name(row[name]) != level_name(base[name])]
    this, that = (describe({name: level[name] for name in changed}) for level in (row, base))
    if len(changed) != 1:
        this, that = (f"({text})" if ", " in text else text for text in (this, that))
    else:
        that = that.removeprefix(f"{group_name(changed[0])}=")
    size, width = row["difference"], row["ci_high"] - row["ci_low"]
    if math.isnan(size):
        return (
            f"There is no comparison of {this} with {that}: {row['method'].removeprefix('not compared: ')}."
        )
    ends = _ends(analysis, row)
    if not _stands(row):
        means_told = f" ({ends[1]} against {ends[0]})" if ends else ""
        return _not_shown(scale, f"{this} against {that}{means_told}", size, row)
    # Only a factor that was set within one experiment, with all else equal, is spoken of as a cause.
    if all(name.startswith("factor_") for name in changed) and "also differs" not in row["method"]:
        steps = [_step(name, level_name(base[name]), level_name(row[name])) for name in changed]
        sentence = _caused(scale, listing(steps), size, row)
        return sentence + (f" (from {ends[0]} to {ends[1]})." if ends else ".")
    amount = f"{scale.change(abs(size), width)} {'higher' if size > 0 else 'lower'}"
    sentence = f"{_subject(scale)} was {amount} for {this} than for {that}{_interval(scale, row, size)}"
    return sentence + (f" ({ends[1]} against {ends[0]})." if ends else ".")


def _ends(analysis: Analysis, row: Row) -> list[str]:
    means = {analysis.key(level): level["mean"] for level in analysis.summary.to_dict("records")}
    before, after = means[analysis.key(analysis.baseline)], means[analysis.key(row)]
    return _adding_up(analysis.scale, before, after, row["difference"], row)


def _adding_up(scale: Scale, before: float, after: float, size: float, row: Row) -> list[str]:
    """Two means, unless tasks or variants went unpaired, so that they do not differ by `size`."""
    if not math.isclose(after - before, size, abs_tol=1e-12):
        return []
    return [scale.value(mean, row["ci_high"] - row["ci_low"]) for mean in (before, after)]


def _means(analysis: Analysis) -> Iterator[str]:
    for row in analysis.summary.to_dict("records"):
        mean = analysis.scale.value(row["mean"], row["ci_high"] - row["ci_low"])
        yield f"{mean} for {describe({name: row[name] for name in analysis.by})}"


def _of_effects(analysis: Analysis) -> Iterator[str]:
    """Each factor's leading sentence, the largest effect first; then the rest, and the interactions."""
    scale, rows = analysis.scale, analysis.effects.to_dict("records")
    names = [group_name(name) for name in analysis.by]
    told = []
    for full, name in zip(analysis.by, names, strict=True):
        base = level_name(analysis.baseline[full])
        own = [row for row in rows if row["effect"] == name]
        shown = sorted((row for row in own if _stands(row)), key=lambda row: -row["estimate"])
        over = f"averaged over {listing(other for other in names if other != name)}"
        means = analysis.summary["mean"].groupby(analysis.summary[full].astype(object).map(level_name)).mean()
        sentences = []
        for row in shown if len(shown) <= 2 else _extremes(shown, "estimate"):
            level = row["level"].removesuffix(f" vs {base}")
            ends = _adding_up(scale, means[base], means[level], row["estimate"], row)
            span = f" (from {ends[0]} to {ends[1]})" if ends else ""
            sentences.append(
                f"{_caused(scale, _step(full, base, level), row['estimate'], row)}{span}, {over}."
            )
        alternatives = f"the {len(own)} alternatives to {describe({full: base})}"
        largest = max(own, key=lambda row: _size(row["estimate"]))
        if len(own) > 1 and not shown and not analysis.repeats_itself:
            sentences.append(f"No difference shown in {scale.name} for {alternatives}{_within(scale, own)}.")
        elif len(own) > len(sentences) > 0:
            sentences.append(f"A difference is shown for {len(shown)} of {alternatives}.")
        elif not shown:
            other = describe({full: largest["level"].removesuffix(f" vs {base}")})
            sentences.append(
                _not_shown(scale, f"{other} against {shorten(base, 80)}", largest["estimate"], largest)
            )
        told.append(((bool(shown), max(_size(row["estimate"]) for row in shown or own)), sentences))
    told.sort(key=lambda one: one[0], reverse=True)
    yield from (sentences[0] for _, sentences in told)
    yield from dict.fromkeys(sentence for _, sentences in told for sentence in sentences[1:])
    interactions = [row for row in rows if row["effect"] not in names and not math.isnan(row["p_adjusted"])]
    if mixed := dict.fromkeys(row["effect"] for row in interactions if _stands(row)):
        yield f"The factors interact ({listing(mixed)}), so these averages do not hold for every variant."
    elif interactions and any(map(_stands, rows)):
        yield f"No interaction is shown between {listing(names)}{_within(scale, interactions)}."


def _within(scale: Scale, rows: list[Any]) -> str:
    """How large the differences that were not shown could still be."""
    if any(math.isnan(row["ci_low"]) for row in rows):
        return ""
    low, high = min(row["ci_low"] for row in rows), max(row["ci_high"] for row in rows)
    if not low <= 0 <= high:  # only the correction stands in the way
        return ", after correcting for several comparisons"
    span = f"{scale.number(low, high - low)} to {scale.change(high, high - low)}"
    return f" (95% interval {span})" if len(rows) == 1 else f" (95% intervals within {span})"


def _stands(row: Row) -> bool:
    return bool(row["p_adjusted"] < ALPHA)


def _extremes(falling: list[Any], size: str) -> list[Any]:
    """The largest rise and the largest fall, if there are any."""
    return [row for row in falling[:1] if row[size] > 0] + [row for row in falling[-1:] if row[size] < 0]


def _step(factor: str, before: str, after: str) -> str:
    return f"{group_name(factor)} from {shorten(before, 80)} to {shorten(after, 80)}"


def _caused(scale: Scale, steps: str, size: float, row: Row) -> str:
    amount = scale.change(abs(size), row["ci_high"] - row["ci_low"])
    verb = "raised" if size > 0 else "lowered"
    return f"Changing {steps} {verb} {scale.name} by {amount}{_interval(scale, row, size)}"


def _not_shown(scale: Scale, pair: str, size: float, row: Row) -> str:
    amount = scale.change(size, row["ci_high"] - row["ci_low"], "+")
    if "no variation" in row["method"]:
        return f"{_subject(scale)} differed by {amount} for {pair}{_NO_VARIATION}."
    if row["p_value"] < ALPHA:  # its interval is not corrected, and would seem to say the opposite
        chance = (
            f"among several comparisons that could be chance (p = {row['p_adjusted']:.2f} after correction)"
        )
        return f"{_subject(scale)} differed by {amount} for {pair}, but {chance}."
    return f"No difference shown in {scale.name} for {pair}: the estimate is {amount}{_interval(scale, row)}."


def _interval(scale: Scale, row: Any, sign: float = 1) -> str:
    """The interval of a fall is given as a fall."""
    if math.isnan(row["ci_low"]):
        why = "no variation" if "no variation" in row["method"] else "too little data"
        return f", with {why} for an interval"
    low, high = (row["ci_low"], row["ci_high"]) if sign > 0 else (-row["ci_high"], -row["ci_low"])
    return f", 95% interval {scale.interval(low, high)}"


def _power(analysis: Analysis, by: list[str] | None = None) -> Iterator[str]:
    """How many tasks would detect 10 points of a rate, or a tenth of another metric's mean."""
    scale, summary = analysis.scale, analysis.summary
    size = 0.1 if scale.is_rate else float(f"{abs(summary['mean'].mean()) / 10:.1g}")
    tasks, runs = summary["n_tasks"].max(), summary["n_runs"].max()
    if (tasks if tasks > 1 else runs) < _LEAST_PILOT:
        few = f"{tasks} tasks" if tasks > 1 else f"{count(runs, 'run')} on a side"
        yield f"With no more than {few}, little can be shown; add {'tasks' if tasks > 1 else 'repetitions'}."
        return
    by = by or analysis.by
    try:
        baseline = {name: analysis.baseline[name] for name in by}
        _, needed = sample_sizes(analysis.table, analysis.metric, size, by, baseline, False)
    except AdgtkError:  # there are no paired tasks to judge by
        return
    if needed > tasks:
        amount = scale.change(size) if scale.is_rate else f"a difference of {scale.change(size)}"
        unit = 10 ** max(len(str(needed)) - 2, 0)
        yield f"About {count(math.ceil(needed / unit) * unit, 'task')} would detect {amount}."


def _subject(scale: Scale, article: str = "The") -> str:
    return article + (scale.name[3:] if scale.name.startswith("the ") else f" mean of {scale.name}")
