"""95% intervals and the tests that agree with them, on arrays. docs/statistics.md explains each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special, stats

ALPHA = 0.05
_LARGEST_Z = 37.0  # beyond this a p-value is no longer a float
TOO_LITTLE = "no interval: too little data"


@dataclass(frozen=True)
class Estimate:
    """A value with its interval and test. What could not be computed is NaN."""

    value: float
    method: str
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    no_variation: bool = False  # there is enough data for an interval, but it never varies

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    def columns(self, name: str, prefix: str = "") -> dict[str, float]:
        """The value and its interval, as a table's row holds them."""
        return {name: self.value, f"{prefix}ci_low": self.low, f"{prefix}ci_high": self.high}

    def times(self, scale: float) -> "Estimate":
        return replace(self, value=self.value * scale, low=self.low * scale, high=self.high * scale)

    def clipped(self, floor: float, ceiling: float) -> "Estimate":
        low, high = np.clip([self.low, self.high], floor, ceiling).tolist()
        return replace(self, low=low, high=high)

    def allowing_for_looks(self, alpha: float) -> "Estimate":
        """For an interval at the stricter level `alpha`: a p-value that is below 0.05 when it excludes 0."""
        if alpha >= ALPHA or not self.has_interval:
            return self
        p_value = float(np.minimum(self.p_value * ALPHA / alpha, 1))
        return replace(self, p_value=p_value, method=f"{self.method}; allows for the looks")


def by_cluster(values: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """An independent value for each cluster, with the tasks' mean: the jackknife's pseudo-values.

    For clusters of one size they are the clusters' means. Their standard error is the one called CR3.
    """
    _, place, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if len(sizes) == len(values):
        return values
    shifts = np.bincount(place, values - values.mean()) / np.maximum(len(values) - sizes, 1)
    return values.mean() + (len(sizes) - 1) * (shifts - shifts.mean())


def effective_units(clusters: np.ndarray) -> float:
    """How many clusters of one size these are worth (Kish 1965), and at least two, so that t is defined."""
    sizes = np.unique(clusters, return_counts=True)[1]
    return max(len(clusters) ** 2 / float(sizes @ sizes), 2)


@dataclass(frozen=True)
class Arm:
    """A mean over tasks or runs, which lies between 0 and 1 if it is a rate."""

    mean: float
    values: np.ndarray  # each task's or run's own mean
    units: np.ndarray  # independent values: the same, or one for each cluster
    size: float  # for a rate, the number of independent trials that the units are worth
    freedom: float = math.inf  # the most degrees of freedom that its clusters allow

    @property
    def has_clusters(self) -> bool:
        return len(self.units) < len(self.values)

    @classmethod
    def of_tasks(cls, means: np.ndarray, runs: float, clusters: np.ndarray | None = None) -> "Arm":
        """`runs` is what the tasks would be worth if their repetitions were independent.

        The design effect (Kish 1965) comes from the units' means. One all-pass and one all-fail
        pseudo-unit keep a few units that happen to agree from looking independent.
        """
        units = means if clusters is None else by_cluster(means, clusters)
        padded = np.append(units, (0, 1))
        size = min(len(units) * padded.mean() * (1 - padded.mean()) / padded.var(), runs)
        if clusters is None or len(units) == len(means):
            return cls(float(means.mean()), means, units, max(float(size), len(units)))
        return cls(float(means.mean()), means, units, float(size), effective_units(clusters) - 1)

    @classmethod
    def of_runs(cls, values: np.ndarray, weights: np.ndarray | None = None) -> "Arm":
        size = len(values) if weights is None else weights.sum() ** 2 / (weights**2).sum()
        return cls(float(np.average(values, weights=weights)), values, values, float(size))

    def wilson(self, z: float) -> tuple[float, float]:
        """Wilson's (1927) score interval. Written out because inverting a test needs it at any z."""
        rate, shrinkage = min(max(self.mean, 0.0), 1.0), z * z / self.size
        centre = (rate + shrinkage / 2) / (1 + shrinkage)
        half = math.sqrt(shrinkage * rate * (1 - rate) + shrinkage * shrinkage / 4) / (1 + shrinkage)
        return (centre - half if rate > 0 else 0.0), (centre + half if rate < 1 else 1.0)


def one_mean(arm: Arm, is_rate: bool, alpha: float = ALPHA) -> Estimate:
    if len(arm.units) < 2:
        return Estimate(arm.mean, TOO_LITTLE)
    if not is_rate:
        return welch([arm.units], [1], "t", alpha=alpha, most_freedom=arm.freedom)
    # Near 0 and 1, Wilson's coverage dips to 84%. The exact one-sided 90% bounds are wider only
    # there, with one or two passes or fails, and hold it at 90%.
    low, high = arm.wilson(float(special.stdtrit(arm.freedom, 1 - alpha / 2)))
    passes, fails = arm.mean * arm.size, (1 - arm.mean) * arm.size
    floor = float(special.betaincinv(passes, fails + 1, 2 * alpha)) if passes > 0 else 0.0
    ceiling = float(special.betaincinv(passes + 1, fails, 1 - 2 * alpha)) if fails > 0 else 1.0
    method = "Wilson, widened" if floor < low or ceiling > high else "Wilson"
    return Estimate(arm.mean, method, min(low, floor), max(high, ceiling))


def paired(arm: Arm, base: Arm, is_rate: bool, alpha: float = ALPHA, over_variants: bool = False) -> Estimate:
    """The difference of two arms whose units are the same tasks in the same order.

    `over_variants` says that a task's value is its average over several variants.
    """
    if len(arm.units) < 2:
        return Estimate(arm.mean - base.mean, TOO_LITTLE)
    differences = arm.units - base.units
    if not is_rate:
        scale = float(np.abs([arm.units, base.units]).max())
        return welch([differences], [1], "t", scale, alpha, arm.freedom)
    if arm.has_clusters:
        # One more trial's worth of variance stands for a difference too rare to be seen.
        error = math.sqrt(differences.var(ddof=1) / len(differences) + 1 / (arm.size * base.size))
        estimate = student(arm.mean - base.mean, error, arm.freedom, "padded t", 1, alpha)
        return _for_rates(estimate, arm, base, alpha)
    if over_variants:
        # Variants at 0% and 100% average to 50% with no noise at all, which Wilson's interval cannot know.
        padded = np.append(differences, (-1, 1))  # with one task that each side wins outright
        centre, error = float(padded.mean()), float(padded.std()) / math.sqrt(len(padded))
        return _for_rates(student(centre, error, math.inf, "padded normal", 1, alpha), arm, base, alpha)
    correlation = _correlation(arm.units, base.units)
    if not np.isin(np.round([arm.units, base.units], 12), (0, 1)).all():
        return _newcombe(arm, base, correlation, "Newcombe", _least_p_value(arm, base), alpha)
    wins, losses = int((differences > 0.5).sum()), int((differences < -0.5).sum())
    mid_p = _mid_p(stats.binom.cdf([wins - 1, wins], wins + losses, 0.5))
    return _newcombe(arm, base, correlation, "Newcombe, McNemar mid-p", mid_p, alpha)


def _for_rates(estimate: Estimate, arm: Arm, base: Arm, alpha: float) -> Estimate:
    """The estimate, with no more certainty than the number of units that differ can give."""
    value = arm.mean - base.mean
    p_value = max(estimate.p_value, _least_p_value(arm, base))
    covered = [estimate.low, estimate.high, value, 0.0 if p_value >= alpha else value]
    return Estimate(value, estimate.method, min(covered), max(covered), p_value).clipped(-1, 1)


def _least_p_value(arm: Arm, base: Arm) -> float:
    """However many runs they have, k units that differ are no better evidence than k coin tosses."""
    return 0.5 ** min(int((np.abs(arm.values - base.values) > 1e-12).sum()), len(arm.units))


def unpaired_rates(arm: Arm, base: Arm, alpha: float = ALPHA) -> Estimate:
    if min(len(arm.units), len(base.units)) < 2:
        return Estimate(arm.mean - base.mean, TOO_LITTLE)
    size, base_size = round(arm.size), round(base.size)
    passes, base_passes = round(arm.mean * size), round(base.mean * base_size)
    mid_p = _mid_p(stats.hypergeom.cdf([passes - 1, passes], size + base_size, passes + base_passes, size))
    return _newcombe(arm, base, 0.0, "Newcombe, Fisher mid-p", mid_p, alpha)


def welch(
    groups: Sequence[np.ndarray],
    weights: Sequence[float],
    method: str = "Welch",
    scale: float = 0.0,
    alpha: float = ALPHA,
    most_freedom: float = math.inf,
) -> Estimate:
    """A weighted sum of independent means, with Satterthwaite's (1946) degrees of freedom."""
    value = float(np.dot(weights, [group.mean() for group in groups]))
    sizes = np.array([len(group) for group in groups])
    if sizes.min() < 2:
        return Estimate(value, TOO_LITTLE)
    parts = np.square(weights) * [group.var(ddof=1) for group in groups] / sizes
    freedom = 1 / ((parts / parts.sum()) ** 2 / (sizes - 1)).sum() if parts.any() else 1
    scale = max(scale, *(float(np.abs(group).max()) for group in groups))
    thirds = [third_moment(group, len(group)) for group in groups]
    third = float(np.dot(np.power(weights, 3), thirds / sizes**2))
    return student(value, math.sqrt(parts.sum()), min(freedom, most_freedom), method, scale, alpha, third)


def third_moment(values: np.ndarray, units: float) -> float:
    """The third central moment, without the bias that it has when it rests on so many units."""
    if units < 3:
        return 0.0
    return float(np.mean((values - values.mean()) ** 3)) * units**2 / ((units - 1) * (units - 2))


def student(
    value: float, error: float, freedom: float, method: str, scale: float, alpha: float, third: float = 0.0
) -> Estimate:
    """The t interval, widened to Hall's (1992) on the side to which the data is skewed.

    Args:
        scale: The size of the data, which separates rounding noise from variation.
        third: The third central moment of `value`, as `error` is the root of its second.
    """
    if error <= 1e-14 * scale:
        value = value if abs(value) > 1e-14 * scale else 0.0
        return Estimate(value, "no interval: no variation", no_variation=True)
    critical, t = float(special.stdtrit(freedom, 1 - alpha / 2)), value / error
    limits, p_value = [-critical, critical], 2 * float(special.stdtr(freedom, -abs(t)))
    skew = third / error**3
    if abs(skew) > 1e-6:
        # Hall's cubic in t undoes the skew. Its inverse gives the limits.
        cubic = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
        p_value = max(p_value, 2 * float(special.stdtr(freedom, -abs(cubic))))
        limits += [3 / skew * (math.cbrt(1 + skew * (end - skew / 6)) - 1) for end in limits]
    return Estimate(value, method, value - max(limits) * error, value - min(limits) * error, p_value)


def unseen_shift(tasks: int, reach: float, alpha: float = ALPHA) -> float:
    """How far a mean can be moved by tasks so rare that a sample missed them, if each moves by `reach`."""
    return -math.log(alpha / 2) / tasks * reach


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's (1979) correction, over the tests that could be made."""
    # statsmodels' version collects garbage at every call, which takes a third of a second in a large kernel.
    adjusted = np.array(p_values, dtype=float)
    made = np.count_nonzero(~np.isnan(adjusted))
    ascending = np.argsort(adjusted)[:made]  # missing values sort last
    scaled = adjusted[ascending] * np.arange(made, 0, -1)
    adjusted[ascending] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's, with Newcombe's (1998, method 10) correction, which keeps it below 1."""
    first, second = first - first.mean(), second - second.mean()
    together, spread = float(first @ second), math.sqrt((first @ first) * (second @ second))
    if spread < 1e-12:
        return 0.0
    return (max(together - 0.5, 0) if together > 0 else together) / spread


def _mid_p(cdf: np.ndarray) -> float:
    """Two-sided, from the chances of less than the observed count and of no more than it."""
    below = float(cdf.mean())
    return round(2 * min(below, 1 - below), 14)  # so that an exact 0.05 is not taken for less


def _newcombe(arm: Arm, base: Arm, correlation: float, method: str, mid_p: float, alpha: float) -> Estimate:
    """Newcombe's (1998) square-and-add interval, with the p-value at which it reaches zero.

    With a handful of units it excludes zero too readily. So where the counts allow a mid-p test,
    a difference is shown only if both show it: the larger p-value is used, and the interval follows.
    """
    value = arm.mean - base.mean

    def combined(first: float, second: float) -> float:
        return math.sqrt(max(first**2 + second**2 - 2 * correlation * first * second, 0))

    def limits(z: float) -> tuple[float, float]:
        (low, high), (base_low, base_high) = arm.wilson(z), base.wilson(z)
        return (
            value - combined(arm.mean - low, base_high - base.mean),
            value + combined(high - arm.mean, base.mean - base_low),
        )

    def distance_from_zero(z: float) -> float:
        low, high = limits(z)
        return max(low, -high)

    critical = float(special.ndtri(1 - alpha / 2))
    low, high = limits(critical)
    start, end = (critical, _LARGEST_Z) if distance_from_zero(critical) > 0 else (0.0, critical)
    if distance_from_zero(start) <= 0:
        z = start
    elif distance_from_zero(end) > 0:
        z = end
    else:
        z = optimize.brentq(distance_from_zero, start, end)
    p_value = max(2 * float(special.ndtr(-z)), mid_p)
    if p_value >= alpha:
        low, high = min(low, 0.0), max(high, 0.0)
    return Estimate(value, method, max(low, -1.0), min(high, 1.0), p_value)
