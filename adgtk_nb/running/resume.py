"""What a resume does: which of a plan's runs are on disk already, and which must be made or regraded."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

from ..planning.experiment import Experiment
from ..planning.pins import task_hash
from ..planning.variants import Variant
from ..schema.digests import digest
from ..schema.task import Task
from ..store.counting import classify, factors_key, set_aside_marks
from ..store.executions import latest_execution
from .earlier_runs import EarlierRun, labels, read_earlier_runs

_LOST = {"cancelled": "cancelled", "infrastructure_error": "lost to an infrastructure error"}


class PlannedRun(NamedTuple):
    variant: Variant
    task: Task
    repetition: int
    seed: int


class Regrade(NamedTuple):
    variant: Variant | None  # None in `Project.regrade`, which also covers variants that the plan has left
    task: Task
    earlier: EarlierRun
    overrule: bool  # grade even the items that have the notebook's own verdict


def run_seed(seed: int, task_id: str | None, repetition: int) -> int:
    """Below 2**31, which every server and numpy take."""
    return int.from_bytes(hashlib.sha256(ascii((seed, task_id, repetition)).encode()).digest()[:4]) >> 1


class ResumePlan:
    """A plan's runs, compared with the experiment's recorded ones.

    Attributes:
        reusable: the planned runs that are on disk, each with its record.
        missing: those to make.
        reasons: why earlier runs are out of date, with their numbers.
    """

    def __init__(self, experiment: Experiment, resume: bool) -> None:
        self.experiment = experiment
        self.prices = experiment.blueprint.model_dump(include={"prices"})["prices"]
        self.earlier = read_earlier_runs(experiment.root, experiment.name, self.prices)
        self.setup = cache(self._setup)
        self._task_hashes: dict[str | None, tuple[str, str]] = {}
        if resume:
            stored = latest_execution(experiment.root, experiment.name) or ("", 1)
            self.first_repetition = max([*(run.execution for run in self.earlier), stored])[1]
        else:
            self.first_repetition = 1 + max((run.key.repetition or 0 for run in self.earlier), default=0)

    def _setup(self, variant: Variant) -> tuple[dict[str, str], str]:
        """What shapes the variant's answers, and its `setup_hash`."""
        shapes = {pin.name: pin.shape for pin in self.experiment.setup_pins(variant)}
        return shapes, digest(shapes)

    def hashes(self, task: Task) -> tuple[str, str]:
        """The `task_hash` and the `grading_hash` of a run on this task."""
        if task.id not in self._task_hashes:
            self._task_hashes[task.id] = task_hash(task), self.experiment.grading_hash(task)
        return self._task_hashes[task.id]

    def _planned(self) -> Iterator[PlannedRun]:
        blueprint, first = self.experiment.blueprint, self.first_repetition
        for repetition in range(first, first + blueprint.repetitions):
            for task in self.experiment.tasks:
                seed = run_seed(blueprint.seed, task.id, repetition)
                yield from (PlannedRun(it, task, repetition, seed) for it in self.experiment.variants)

    reusable = property(lambda self: self._compared[0])
    missing = property(lambda self: self._compared[1])
    reasons = property(lambda self: self._compared[2])

    @cached_property
    def _compared(self) -> tuple[list[tuple[PlannedRun, EarlierRun]], list[PlannedRun], Counter[str]]:
        attempts: dict[Any, list[EarlierRun]] = defaultdict(list)  # the latest first
        for run in reversed(self.earlier):
            attempts[run.key.variant, run.key.task_id, run.key.repetition].append(run)
        by_values = {(run.key.factors, run.key.task_id, run.key.repetition) for run in self.earlier}
        names = {variant: (variant.id, factors_key(variant.values)) for variant in self.experiment.variants}
        reusable, missing, reasons = [], [], Counter[str]()
        for planned in self._planned():
            variant_id, values = names[planned.variant]
            candidates = attempts.get((variant_id, planned.task.id, planned.repetition), [])
            faults = [self._why_out_of_date(planned, run) for run in candidates]
            if None in faults:
                reusable.append((planned, candidates[faults.index(None)]))
                continue
            missing.append(planned)
            if faults:
                reasons[str(faults[0])] += 1
            elif (values, planned.task.id, planned.repetition) in by_values:
                reasons["the variant's parameters, agent or runtime have changed"] += 1
        return reusable, missing, reasons

    def _why_out_of_date(self, planned: PlannedRun, run: EarlierRun) -> str | None:
        setup, setup_hash = self.setup(planned.variant)
        if run.key.setup_hash != setup_hash:
            names = {name for name, _ in setup.items() ^ run.setup.items()}
            return f"{', '.join(sorted(names))} changed"
        if run.key.task_hash != self.hashes(planned.task)[0]:
            return "the task has changed"
        if run.key.seed != planned.seed:
            return "the seed has changed"
        if run.gradable and self.experiment.evaluators:  # only its grading is left
            return None
        return _LOST.get(str(run.key.outcome))

    @cached_property
    def overrule(self) -> bool:
        """Once a regrade has replaced the notebook's own verdicts, all runs are graded that way."""
        return bool(self.experiment.evaluators) and any(run.overruled for run in self.earlier)

    @cached_property
    def to_regrade(self) -> list[Regrade]:
        """The reusable runs whose grading is out of date or failed."""
        return [
            Regrade(planned.variant, planned.task, run, self.overrule)
            for planned, run in self.reusable
            if self._needs_grading(planned.task, run)
        ]

    def _needs_grading(self, task: Task, run: EarlierRun) -> bool:
        outdated = run.grading_failed or run.grading_hash != self.hashes(task)[1]
        if self.overrule and run.overrulable:
            return outdated or not run.overruled
        return bool(self.experiment.evaluators) and run.gradable and outdated

    def all_regrades(self, tasks: list[Task]) -> tuple[list[Regrade], int]:
        """Every stored answer to one of `tasks`, and how many others are to changed or removed tasks."""
        by_id, counted = {task.id: task for task in tasks}, classify([run.key for run in self.earlier])
        answered = [
            run
            for run, it in zip(self.earlier, counted, strict=True)
            if it.in_tables and (run.gradable or run.overrulable)
        ]
        regrades = [
            Regrade(None, task, run, True)
            for run in answered
            if (task := by_id.get(run.key.task_id)) and self.hashes(task)[0] == run.key.task_hash
        ]
        return regrades, len(answered) - len(regrades)

    def set_aside_changes(self) -> Iterator[tuple[EarlierRun, str | None]]:
        """The runs to take out of the tables, with the reason, and those to bring back, with None."""
        if not self.earlier:
            return
        values = {run: factors_key(planned.variant.values) for planned, run in self.reusable}
        reused = {n: values[run] for n, run in enumerate(self.earlier) if run in values}
        planned = {(self.experiment.name, it.id, self.setup(it)[1]) for it in self.experiment.variants}
        marks = set_aside_marks([run.key for run in self.earlier], reused, planned)
        for run, mark in zip(self.earlier, marks, strict=True):
            if mark != run.key.set_aside:
                yield run, mark

    def former_baseline_runs(self) -> list[EarlierRun]:
        """Runs whose `baseline` flag must be cleared because the blueprint now names another baseline."""
        baselines = {planned.variant.id for planned, _ in self.reusable if planned.variant.baseline}
        if not baselines or any(planned.variant.baseline for planned in self.missing):
            return []  # a new run of the baseline will be the latest, and tables follow that
        return [run for run in self.earlier if run.baseline and run.key.variant not in baselines]

    def to_relabel(self) -> Iterator[tuple[Variant, EarlierRun]]:
        """The reusable runs whose variant the plan now names otherwise, or gives other metrics or prices."""
        metrics = self.experiment.declared_metrics
        today = cache(lambda variant: labels(variant.values, variant.baseline, metrics, self.prices))
        return ((it.variant, run) for it, run in self.reusable if run.labels != today(it.variant))
