"""The differences that a finding is about, as data. `findings.py` makes the sentences."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ..stats.intervals import Estimate
from ..stats.pairing import within_slices
from .analysis import Analysis, stands
from .display_names import Level, group_name, level_name, short_labels


@dataclass(frozen=True)
class Difference:
    """A level against the baseline, or an effect. `before` and `after` hold the labels that differ."""

    before: Level
    after: Level
    estimate: Estimate
    as_fails: list[Estimate]  # with the lost runs counted as fails
    means: tuple[float, float] = (math.nan, math.nan)  # before and after, each over all of its runs
    also_differs_in: list[str] = field(default_factory=list)
    on_other_tasks: bool = False
    why_not_compared: str = ""
    level: int = 0  # unless it is a factor's effect

    @property
    def is_claimed(self) -> bool:
        return stands(self.estimate, self.as_fails)

    @property
    def depends_on_lost_runs(self) -> bool:
        return self.estimate.is_significant and not self.is_claimed

    @property
    def factors(self) -> str:
        return " × ".join(map(group_name, self.after))

    @property
    def means_add_up(self) -> bool:
        """They do not if some runs have no pair."""
        return math.isclose(self.means[1] - self.means[0], self.estimate.value, abs_tol=1e-12)


def families(analysis: Analysis) -> list[list[Difference]]:
    """The differences from each baseline, the clearest first. A full matrix has one for each factor."""
    if analysis.is_full_matrix:
        effects = of_effects(analysis)
        found = [[it for it in effects if list(it.after) == [factor]] for factor in analysis.by]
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


def of_effects(analysis: Analysis) -> list[Difference]:
    """A full matrix's main effects, which change one factor, and its interactions, which change two."""
    labels = {name: short_labels(values.tolist()) for name, values in analysis.data.levels.items()}
    found = []
    for place, effect in enumerate(analysis.effects):
        before = {it.factor: labels[it.factor][level_name(it.before)] for it in effect.changes}
        after = {it.factor: labels[it.factor][level_name(it.after)] for it in effect.changes}
        as_fails = [other.effects[place].estimate for other in analysis.as_fails]
        difference = Difference(before, after, effect.estimate, as_fails)
        if len(effect.changes) == 1:
            (change,) = effect.changes
            means = analysis.summary.groupby(change.factor, observed=True)["mean"].mean().to_dict()
            difference = replace(difference, means=(means[change.before], means[change.after]))
        found.append(difference)
    return found


def of_slices(analysis: Analysis, slices: np.ndarray) -> dict[tuple[int, int], Difference]:
    """By slice and level, as `compare(within=…)` gives them. `slices` numbers each row's."""
    if not analysis.comparisons:
        return {}
    baseline, before = analysis.grouping.baseline, analysis.labels[analysis.baseline_level]
    as_fails = [within_slices(other.data, slices, baseline) for other in analysis.as_fails]
    return {
        key: Difference(before, analysis.labels[key[1]], one.estimate, [it[key].estimate for it in as_fails])
        for key, one in within_slices(analysis.data, slices, baseline).items()
    }


def _rank(difference: Difference) -> tuple[bool, bool, float, bool]:
    value = difference.estimate.value
    size = math.inf if math.isnan(value) else -abs(value)
    return not difference.is_claimed, not difference.estimate.is_significant, size, value < 0
