"""The order of runs: task by task, so that wherever an execution stops, what was bought is paired."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..blueprint.matrix.variants import Variant
from .jobs import Job
from .resume import PlannedRun, Regrade
from .shared_kernel_pool import MOST_IDLE

_LONG_STRETCH = 32  # the tasks that a variant gets at a time, when not all variants can keep a kernel

Batch = Sequence[PlannedRun | Regrade]  # runs of one variant, or regrades
Phase = list[Batch]  # it starts once all of the phase before it has ended


@dataclass(frozen=True)
class Scheduler:
    job_of: Callable[[Variant], Job]
    ranks: dict[str | None, int]  # each task's place in the seeded order
    seed: int
    workers: int
    largest_batch: int
    most_runtimes: int
    shares_kernels: bool

    def regrade_phase(self, regrades: list[Regrade]) -> Phase:
        return _split(regrades, self._batch_size(len(regrades)))

    def phases(self, runs: list[PlannedRun]) -> Iterator[Phase]:
        """The runs in phases, each of which needs at most `most_runtimes` managed runtimes.

        A variant gets a stretch of tasks at a time, usually one. The variants are shuffled within each
        stretch, so that drift at a provider favours none.
        """
        phase_of = self._phase_numbers(runs)
        size = stretch = self._batch_size(len(runs))
        if self.shares_kernels and len(phase_of) > MOST_IDLE:
            stretch = max(size, _LONG_STRETCH)
        stretches: dict[Any, dict[Variant, list[PlannedRun]]] = defaultdict(lambda: defaultdict(list))
        for run in sorted(runs, key=lambda run: (run.repetition, self.ranks[run.task.id])):
            place = phase_of[run.variant], run.repetition, self.ranks[run.task.id] // stretch
            stretches[place][run.variant].append(run)
        shuffler = random.Random(f"order:{self.seed}")
        phases: dict[int, Phase] = defaultdict(list)
        for (number, *_), by_variant in stretches.items():
            for own in shuffler.sample(list(by_variant.values()), len(by_variant)):
                phases[number] += _split(own, size)
        return (phases[number] for number in sorted(phases))

    def _phase_numbers(self, runs: list[PlannedRun]) -> dict[Variant, int]:
        """Variants that need no managed runtime are in the first phase."""
        runtimes: dict[str, int] = {}
        numbers = dict.fromkeys((run.variant for run in runs), 0)
        for variant in numbers:
            if launch := self.job_of(variant).launch:
                numbers[variant] = runtimes.setdefault(launch.key, len(runtimes)) // self.most_runtimes
        return numbers

    def _batch_size(self, runs: int) -> int:
        """Small enough that each worker gets several batches."""
        if not self.shares_kernels:
            return 1
        return max(1, min(self.largest_batch, runs // (4 * self.workers)))


def _split(work: Batch, size: int) -> list[Batch]:
    return [work[start : start + size] for start in range(0, len(work), size)]
