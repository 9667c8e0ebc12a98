"""Whether a level is better than the baseline, no worse by a margin, worse, or none of these yet."""

import math
import numbers
from typing import Literal

import numpy as np

from ..errors import AdgtkError
from ..formatting import brief
from .measurements import Measurements
from .methods.intervals import unseen_shift
from .pairing import Comparison, Comparisons, against_baseline

Conclusion = Literal["better", "no worse", "worse", "undecided"]


def conclusions(
    data: Measurements, base: int, comparisons: Comparisons, margin: float
) -> dict[tuple[int, int], Conclusion]:
    """By slice and level, what holds both without the lost runs and with them as fails."""
    if isinstance(margin, bool) or not isinstance(margin, numbers.Real) or not 0 <= margin < math.inf:
        raise AdgtkError(f"margin is the largest acceptable loss, such as 0.02, not {brief(margin)}")
    is_a_rate = data.is_rate and data.metric.endswith(("passed", "_rate"))
    if (is_a_rate or data.is_bounded) and margin >= 1:
        advice = f"for {margin:g} points give {margin / 100:g}"
        raise AdgtkError(f"{data.metric!r} lies between 0 and 1, and so does its margin; {advice}")
    found = {key: _conclusion(data, one, margin) for key, one in comparisons.items()}
    if data.is_lost.any() and not data.statistic:
        as_fails = data.assuming(data.is_lost, data.extremes[data.lower_is_better])
        for key, one in against_baseline(as_fails, base).items():
            both = {found[key], _conclusion(data, one, margin)}
            if len(both) > 1:
                found[key] = "no worse" if both == {"better", "no worse"} else "undecided"
    return found


def _conclusion(data: Measurements, comparison: Comparison, margin: float) -> Conclusion:
    estimate = comparison.estimate
    low, high, is_clear = estimate.low, estimate.high, estimate.is_significant
    if estimate.no_variation and comparison.n_pairs and not data.statistic:
        reach = 1.0 if data.is_bounded else float(np.ptp(data.value[data.usable]))
        slack = unseen_shift(len(np.unique(comparison.clusters)), reach)
        low, high = estimate.value - slack, estimate.value + slack
        is_clear = low > 0 or high < 0
    if data.lower_is_better:
        low, high = -high, -low
    if is_clear and low > 0:
        return "better"
    if low > -margin:
        return "no worse"
    return "worse" if is_clear else "undecided"
