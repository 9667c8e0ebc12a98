"""When `stop_early` looks at the results, and how strictly. docs/stopping.md explains the figures."""

import math

_FIRST = 24
_GROWTH = 1.3
_EARLY_ALPHA = 0.02  # shared by the early looks; they overlap so much that the total stays under 5%
_FINAL_ALPHA = 0.04


def looks(tasks: int) -> list[int]:
    """The task counts after which a variant can be dropped. Empty if there are too few tasks."""
    counts, count = [], _FIRST
    while count <= 0.85 * tasks:  # a later look would save next to nothing
        counts.append(count)
        count = math.ceil(count * _GROWTH)
    return counts


def significance_level(reached: int, tasks: int) -> float:
    """The level at which a difference is tested after `reached` of the plan's `tasks`."""
    if not (early := looks(tasks)):
        return 0.05
    return _FINAL_ALPHA if reached >= tasks else _EARLY_ALPHA / len(early)
