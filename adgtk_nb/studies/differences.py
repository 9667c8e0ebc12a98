"""The differences that a finding is about, as data. `findings.py` makes the sentences."""

import math
from dataclasses import dataclass, field

from ..stats.factorial import Effect
from ..stats.intervals import Estimate
from .analysis import Analysis, stands
from .display_names import Level


@dataclass(frozen=True)
class Difference:
    """A level against the baseline. `before` and `after` hold the labels of the columns that differ."""

    before: Level
    after: Level
    estimate: Estimate
    as_fails: list[Estimate]  # with the lost runs counted as fails
    means: tuple[float, float]  # before and after, each over all of its runs
    also_differs_in: list[str] = field(default_factory=list)
    on_other_tasks: bool = False
    why_not_compared: str = ""
    level: int = 0  # unless it is a factor's effect

    @property
    def is_claimed(self) -> bool:
        return stands(self.estimate, self.as_fails)

    @property
    def means_add_up(self) -> bool:
        """They do not if some runs have no pair."""
        return math.isclose(self.means[1] - self.means[0], self.estimate.value, abs_tol=1e-12)


def families(analysis: Analysis) -> list[list[Difference]]:
    """The differences from each baseline, the clearest first. A full matrix has one for each factor."""
    if analysis.is_full_matrix:
        found = [_of_factor(analysis, factor) for factor in analysis.by]
    else:
        found = [[of_level(analysis, level) for level in analysis.comparisons]]
    return sorted((sorted(family, key=_rank) for family in found if family), key=lambda it: _rank(it[0]))


def of_level(analysis: Analysis, level: int) -> Difference:
    base, comparison = analysis.baseline_level, analysis.comparisons[level]
    before, after = analysis.labels[base], analysis.labels[level]
    changed = [name for name in analysis.by if before[name] != after[name]]
    has_tasks = analysis.data.has_tasks(level) or analysis.data.has_tasks(base)
    return Difference(
        before={name: before[name] for name in changed},
        after={name: after[name] for name in changed},
        estimate=comparison.estimate,
        as_fails=[other.comparisons[level].estimate for other in analysis.as_fails],
        means=(analysis.means[base].value, analysis.means[level].value),
        also_differs_in=comparison.also_differs_in,
        on_other_tasks=has_tasks and not comparison.n_pairs,
        why_not_compared=comparison.why_not_compared,
        level=level,
    )


def effects_both_ways(analysis: Analysis) -> list[tuple[Effect, list[Estimate]]]:
    """Each effect, and its estimates with the lost runs counted as fails."""
    return [
        (effect, [other.effects[place].estimate for other in analysis.as_fails])
        for place, effect in enumerate(analysis.effects)
    ]


def _of_factor(analysis: Analysis, factor: str) -> list[Difference]:
    means = analysis.summary.groupby(factor, observed=True)["mean"].mean().to_dict()
    found = []
    for effect, as_fails in effects_both_ways(analysis):
        change, *others = effect.changes
        if change.factor == factor and not others:
            before, after = ({factor: analysis.label(factor, it)} for it in (change.before, change.after))
            both = means[change.before], means[change.after]
            found.append(Difference(before, after, effect.estimate, as_fails, both))
    return found


def _rank(difference: Difference) -> tuple[bool, bool, float, bool]:
    value = difference.estimate.value
    size = math.inf if math.isnan(value) else -abs(value)
    return not difference.is_claimed, not difference.estimate.is_significant, size, value < 0
