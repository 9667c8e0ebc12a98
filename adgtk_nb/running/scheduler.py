"""The order of runs: task by task, so that wherever an execution stops, what was bought is paired."""

import random
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ..blueprint.planning.experiment import Experiment
from ..datasets.selection import seeded_order
from .hosting.kernel_pool import MOST_IDLE
from .jobs import Job
from .work import Work

_LONG_STRETCH = 32  # the tasks that a variant gets at a time, when not all variants can keep a kernel

Batch = list[Work]  # runs of one variant, or regrades
Phase = list[Batch]  # it starts once all of the phase before it has ended


def phases(experiment: Experiment, runs: list[Work], job_of: Callable[[str], Job], size: int) -> list[Phase]:
    """The runs in batches of up to `size`, and those in phases whose managed runtimes may be alive at once.

    A variant gets a stretch of tasks at a time, usually one. The variants are shuffled within each
    stretch, so that drift at a provider favours none.
    """
    seed = experiment.blueprint.seed
    ranks = {task.id: rank for rank, task in enumerate(seeded_order(experiment.tasks, seed))}
    jobs = {run.variant: job_of(run.variant) for run in runs}
    launches = {variant: job.launch for variant, job in jobs.items() if job.launch}
    runtimes = list(dict.fromkeys(launch.key for launch in launches.values()))
    most_alive = min((launch.most_alive for launch in launches.values()), default=1)
    phase_of = {variant: runtimes.index(launch.key) // most_alive for variant, launch in launches.items()}
    if not any(job.batch for job in jobs.values()):
        stretch = size = 1
    else:
        stretch = max(size, _LONG_STRETCH) if len(jobs) > MOST_IDLE else size

    stretches: dict[Any, dict[str, list[Work]]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(runs, key=lambda run: (run.repetition, ranks[run.task.id])):
        place = phase_of.get(run.variant, 0), run.repetition, ranks[run.task.id] // stretch
        stretches[place][run.variant].append(run)
    shuffler = random.Random(f"order:{seed}")
    found: dict[int, Phase] = defaultdict(list)
    for (number, *_), by_variant in stretches.items():
        for own in shuffler.sample(list(by_variant.values()), len(by_variant)):
            found[number] += split(own, size)
    return [found[number] for number in sorted(found)]


def batch_size(largest: int, workers: int, runs: int) -> int:
    """Small enough that each worker gets several batches."""
    return max(1, min(largest, runs // (4 * workers)))


def split(runs: list[Work], size: int) -> list[Batch]:
    return [runs[start : start + size] for start in range(0, len(runs), size)]
