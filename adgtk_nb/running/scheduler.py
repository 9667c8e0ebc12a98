"""The order of runs: task by task, so that wherever an execution stops, what was bought is paired."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .hosting.kernel_pool import MOST_IDLE
from .jobs import Job
from .work import Work

_LONG_STRETCH = 32  # the tasks that a variant gets at a time, when not all variants can keep a kernel

Batch = list[Work]  # runs of one variant, or regrades
Phase = list[Batch]  # it starts once all of the phase before it has ended


@dataclass(frozen=True)
class Scheduler:
    ranks: dict[str | None, int]  # each task's place in the seeded order
    seed: int
    workers: int
    largest_batch: int
    most_runtimes: int

    def regrade_phase(self, regrades: list[Work]) -> Phase:
        return _split(regrades, self._batch_size(len(regrades)))

    def phases(self, runs: list[Work], job_of: Callable[[str], Job]) -> Iterator[Phase]:
        """The runs in phases, each of which needs at most `most_runtimes` managed runtimes.

        A variant gets a stretch of tasks at a time, usually one. The variants are shuffled within each
        stretch, so that drift at a provider favours none.
        """
        jobs = {run.variant: job_of(run.variant) for run in runs}
        runtimes = list(dict.fromkeys(job.launch.key for job in jobs.values() if job.launch))
        phase_of = {
            variant: runtimes.index(job.launch.key) // self.most_runtimes if job.launch else 0
            for variant, job in jobs.items()
        }
        shares_kernels = any(job.batch for job in jobs.values())
        size = self._batch_size(len(runs)) if shares_kernels else 1
        stretch = max(size, _LONG_STRETCH) if shares_kernels and len(jobs) > MOST_IDLE else size
        stretches: dict[Any, dict[str, list[Work]]] = defaultdict(lambda: defaultdict(list))
        for run in sorted(runs, key=lambda run: (run.repetition, self.ranks[run.task.id])):
            place = phase_of[run.variant], run.repetition, self.ranks[run.task.id] // stretch
            stretches[place][run.variant].append(run)
        shuffler = random.Random(f"order:{self.seed}")
        phases: dict[int, Phase] = defaultdict(list)
        for (number, *_), by_variant in stretches.items():
            for own in shuffler.sample(list(by_variant.values()), len(by_variant)):
                phases[number] += _split(own, size)
        return (phases[number] for number in sorted(phases))

    def _batch_size(self, runs: int) -> int:
        """Small enough that each worker gets several batches."""
        return max(1, min(self.largest_batch, runs // (4 * self.workers)))


def _split(work: Batch, size: int) -> list[Batch]:
    return [work[start : start + size] for start in range(0, len(work), size)]
