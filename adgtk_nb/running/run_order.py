"""The order of runs: task by task, so that wherever an execution stops, what was bought is paired."""

import random
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ..planning.variants import Variant
from .resume import PlannedRun

Batch = list[PlannedRun]  # of one variant


def in_order(
    runs: list[PlannedRun],
    ranks: dict[str | None, int],
    stretch: int,
    runtime_of: Callable[[Variant], str | None],
    most_runtimes: int,
    seed: int,
) -> list[list[Batch]]:
    """The runs in phases, each of which needs at most `most_runtimes` managed runtimes.

    Args:
        ranks: each task's place in the seeded order.
        stretch: how many tasks a variant gets at a time. The variants are shuffled within each stretch,
            so that drift at a provider favours none.
    """
    shuffler = random.Random(f"order:{seed}")
    runtimes = {variant: runtime_of(variant) for variant in dict.fromkeys(run.variant for run in runs)}
    managed = dict.fromkeys(filter(None, runtimes.values()))
    phase_of = {key: index // most_runtimes for index, key in enumerate(managed)}
    stretches: dict[Any, dict[Variant, Batch]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(runs, key=lambda run: (run.repetition, ranks[run.task.id])):
        phase = phase_of.get(runtimes[run.variant] or "", 0)
        stretches[phase, run.repetition, ranks[run.task.id] // stretch][run.variant].append(run)
    phases: list[list[Batch]] = [[] for _ in range(1 + max(phase_of.values(), default=0))]
    for (phase, *_), batches in stretches.items():
        phases[phase] += shuffler.sample(list(batches.values()), len(batches))
    return phases
