"""What a study's finding says, as data. `findings.py` makes the sentences."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from ..errors import AdgtkError
from ..stats.estimates import summarize
from ..stats.factorial import Effect
from ..stats.intervals import Estimate
from ..stats.measurements import measurements
from ..stats.power import sample_sizes
from ..store.counting import BROKEN, ERRORS
from .analysis import BUILT_IN_METRICS, Analysis
from .display_names import Level, level_name
from .evidence import VARIANT

_MANY_ERRORS = 1 / 3
_SMALLEST_PILOT = 10  # fewer tasks say too little about the spread to plan by


class Caution(Enum):
    NO_USABLE_RUN = auto()
    NOTHING_PASSED = auto()
    NO_QUALITY_METRIC = auto()  # the study fell back on tokens or time
    IDENTICAL_REPETITIONS = auto()
    SMALL_SAMPLE = auto()


@dataclass(frozen=True)
class Difference:
    """One level against the baseline. `before` and `after` hold only the columns that differ."""

    before: Level
    after: Level
    estimate: Estimate
    means: tuple[float, float] | None  # before and after; None if unpaired runs keep them from adding up
    is_causal: bool = True  # only factors changed, with all else equal
    is_paired: bool = True
    why_not_compared: str = ""

    @property
    def is_claimed(self) -> bool:
        return self.estimate.is_significant


@dataclass(frozen=True)
class Family:
    """The differences from one baseline: those that are claimed first, and then by size."""

    baseline: Level
    differences: list[Difference]
    averaged_over: list[str]  # in a full matrix each factor has a family, and these are the other factors

    @property
    def claimed(self) -> list[Difference]:
        return [difference for difference in self.differences if difference.is_claimed]


@dataclass(frozen=True)
class ErrorCount:
    by_outcome: dict[str, int]
    most_common_message: str


@dataclass(frozen=True)
class UnverifiedCrashes:
    """A run that hangs sends no signal and is left out, which flatters a plugin that makes it hang."""

    level: Level
    n_crashed: int
    n_runs: int
    rate_if_fails: float | None


@dataclass(frozen=True)
class Basis:
    """What the finding is based on, and what was left out."""

    unit: str  # "run", "item", or "result" for a mix
    n_used: int
    n_errors: int
    n_excluded: int
    n_tasks: tuple[int, int]  # the fewest and the most of any level
    n_crashed: int  # among the fails
    pools_variants: bool
    graders: list[str]
    n_runs: int  # in the whole study, as are the next two
    n_regraded: int
    n_model_labelled: int


@dataclass(frozen=True)
class FindingFacts:
    families: list[Family]  # the leading one first
    interactions: list[Effect]
    cautions: frozenset[Caution]
    unverified_crashes: list[UnverifiedCrashes]  # for every level, if there are any
    many_errors: ErrorCount | None
    tasks_needed: tuple[int, float] | None  # if nothing is claimed: how many would detect what difference
    basis: Basis

    @property
    def leading(self) -> Difference | None:
        return self.families[0].differences[0] if self.families else None


def finding_facts(analysis: Analysis) -> FindingFacts:
    nothing_passed = analysis.metric == "passed" and not analysis.counted["passed"].any()
    crashes = _unverified_crashes(analysis)
    errors = None if crashes else _many_errors(analysis, nothing_passed)
    cautions = set()
    if analysis.counted.empty:
        cautions.add(Caution.NO_USABLE_RUN)
    elif nothing_passed:
        cautions.add(Caution.NOTHING_PASSED)
    elif analysis.metric in BUILT_IN_METRICS:
        if not analysis.metric_was_named:
            cautions.add(Caution.NO_QUALITY_METRIC)
    elif analysis.has_identical_repetitions:
        cautions.add(Caution.IDENTICAL_REPETITIONS)

    found = families(analysis)
    interactions = [one for one in analysis.effects if len(one.changes) > 1 and one.estimate.has_interval]
    shows_something = any(family.claimed for family in found) or any(
        one.estimate.is_significant for one in interactions
    )
    needed = None
    # More data helps only where nothing else is wrong.
    if found and not (shows_something or cautions or crashes or errors or analysis.is_constant):
        n_tasks, n_runs = analysis.summary[["n_tasks", "n_runs"]].max()
        if (n_tasks if n_tasks > 1 else n_runs) < _SMALLEST_PILOT:
            cautions.add(Caution.SMALL_SAMPLE)
        else:
            needed = _tasks_needed(analysis)
    return FindingFacts(found, interactions, frozenset(cautions), crashes, errors, needed, _basis(analysis))


def families(analysis: Analysis) -> list[Family]:
    """One family for each factor of a full matrix; otherwise one for all levels, if there are several."""
    if analysis.is_full_matrix:
        found = [_of_factor(analysis, factor) for factor in analysis.by]
        return sorted(found, key=lambda family: _rank(family.differences[0]))
    differences = _ranked(_of_level(analysis, level) for level in analysis.comparisons)
    return [Family(analysis.baseline, differences, averaged_over=[])] if differences else []


def _of_level(analysis: Analysis, level: int) -> Difference:
    before, after, comparison = analysis.baseline, analysis.levels[level], analysis.comparisons[level]
    changed = [name for name in analysis.by if level_name(before[name]) != level_name(after[name])]
    means = analysis.means[analysis.baseline_level].value, analysis.means[level].value
    return Difference(
        before={name: before[name] for name in changed},
        after={name: after[name] for name in changed},
        estimate=comparison.estimate,
        means=_if_consistent(means, comparison.estimate),
        is_causal=all(name.startswith("factor_") for name in changed) and not comparison.also_differs_in,
        is_paired=comparison.n_pairs > 0,
        why_not_compared=comparison.why_not_compared,
    )


def _of_factor(analysis: Analysis, factor: str) -> Family:
    baseline = {factor: analysis.baseline[factor]}
    means = analysis.summary.groupby(factor, observed=True)["mean"].mean().to_dict()
    differences = []
    for effect in analysis.effects:
        change, *others = effect.changes
        if change.factor == factor and not others:
            both = _if_consistent((means[change.before], means[change.after]), effect.estimate)
            differences.append(Difference(baseline, {factor: change.after}, effect.estimate, both))
    return Family(baseline, _ranked(differences), [name for name in analysis.by if name != factor])


def _if_consistent(means: tuple[float, float], difference: Estimate) -> tuple[float, float] | None:
    return means if math.isclose(means[1] - means[0], difference.value, abs_tol=1e-12) else None


def _ranked(differences: Iterable[Difference]) -> list[Difference]:
    return sorted(differences, key=_rank)


def _rank(difference: Difference) -> tuple[bool, float, bool]:
    value = difference.estimate.value
    return not difference.is_claimed, math.inf if math.isnan(value) else -abs(value), value < 0


def _many_errors(analysis: Analysis, nothing_passed: bool) -> ErrorCount | None:
    """If errors took so many runs that the figures mislead. Beside some passes, a crash is just a fail."""
    outcomes = [*ERRORS]
    if nothing_passed or analysis.metric != "passed":
        outcomes += BROKEN
    lost = analysis.runs[analysis.runs["outcome"].isin(outcomes)]
    if len(lost) < _MANY_ERRORS * len(analysis.runs):
        return None
    by_outcome = {str(outcome): number for outcome, number in lost["outcome"].value_counts().items()}
    return ErrorCount(by_outcome, lost["error"].value_counts().index[0])


def _unverified_crashes(analysis: Analysis) -> list[UnverifiedCrashes]:
    table = analysis.table
    crashed = table["outcome"].isin(BROKEN) & table["verification"].isin(["unverified"])
    if not crashed.any():
        return []
    counts = crashed.groupby(analysis.data.level).agg(["sum", "size"])
    rates = {}
    if analysis.metric == "passed":
        as_fails = table.assign(verification=table["verification"].mask(crashed))
        rates = summarize(as_fails, "passed", analysis.by)["mean"].to_dict()
    return [
        UnverifiedCrashes(analysis.levels[level], n_crashed, n_runs, rates.get(level))
        for level, n_crashed, n_runs in counts.itertuples()
    ]


def _tasks_needed(analysis: Analysis) -> tuple[int, float] | None:
    """For 10 points of a rate, or a tenth of another metric's mean; None if the study has that many."""
    size = 0.1 if analysis.scale.is_rate else float(f"{abs(analysis.summary['mean'].mean()) / 10:.1g}")
    if not size > 0:
        return None
    by = analysis.by[:1] if analysis.is_full_matrix else analysis.by
    try:
        pilot = measurements(analysis.table, analysis.metric, by)
        _, needed = sample_sizes(pilot, size, {name: analysis.baseline[name] for name in by})
    except AdgtkError:  # there are no paired tasks to judge by
        return None
    return (needed, size) if needed > analysis.summary["n_tasks"].max() else None


def _basis(analysis: Analysis) -> Basis:
    summary, runs = analysis.summary, analysis.evidence.rows
    unit, n_crashed = "run", 0
    if analysis.evidence.on_items(analysis.metric):
        unit = "result" if (analysis.table["n_items"] == 0).any() else "item"
    elif analysis.metric == "passed":
        n_crashed = int(analysis.counted["outcome"].isin(BROKEN).sum())
    return Basis(
        unit=unit,
        n_used=int(summary["n_runs"].sum()),
        n_errors=int(summary["n_errors"].sum()),
        n_excluded=int(summary["n_excluded"].sum()),
        n_tasks=(int(summary["n_tasks"].min()), int(summary["n_tasks"].max())),
        n_crashed=n_crashed,
        pools_variants=analysis.by == ["experiment_name"]
        and len(runs.drop_duplicates(VARIANT)) > len(summary),
        graders=list(dict.fromkeys(filter(None, runs["graded_by"]))),
        n_runs=len(runs),
        n_regraded=int(runs["regraded"].sum()),
        n_model_labelled=int(runs["model_labelled"].sum()),
    )
