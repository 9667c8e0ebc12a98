"""When `stop_early` looks at the results, and how strictly. docs/comparing.md explains the rule."""

import math

_FIRST = 24
_GROWTH = 1.25
_LAST = 0.9  # of the tasks; a later look would save next to nothing

# Successive looks see mostly the same tasks, so together they err less than these levels add up to.
# benchmarks/stopping.py shows that the total stays under 5%.
_SHARED_ALPHA = 0.012  # shared equally by the early looks
_LATE_ALPHA = 0.008  # added as the tasks come in: a late look mostly errs where the final test would too
_FINAL_ALPHA = 0.04


def looks(tasks: int) -> list[int]:
    """The task counts after which a variant can be dropped. Empty if there are too few tasks."""
    counts, count = [], _FIRST
    while count <= _LAST * tasks:
        counts.append(count)
        count = math.ceil(count * _GROWTH)
    return counts


def significance_level(reached: int, tasks: int) -> float:
    """The level at which a difference is tested after `reached` of the plan's `tasks`."""
    early = looks(tasks)
    if not early:
        return 0.05
    if reached >= tasks:
        return _FINAL_ALPHA
    return _SHARED_ALPHA / len(early) + _LATE_ALPHA * (reached / tasks) ** 2
