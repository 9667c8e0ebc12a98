"""What a resume does: which of a plan's runs are on disk already, and which must be made or regraded."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

from ..blueprint.matrix.variants import Variant
from ..blueprint.planning.experiment import Experiment, run_seed
from ..blueprint.planning.pins import task_hash
from ..blueprint.schema.digests import digest
from ..blueprint.schema.task import Task
from ..datasets.selection import all_tasks, seeded_order
from ..store.counting import BROKEN, classify, factors_key, set_aside_marks
from .earlier_runs import EarlierRun, labels, read_earlier_runs

_LOST = {"cancelled": "cancelled", "infrastructure_error": "lost to an infrastructure error"}
_RETRIED = "it failed, and `retry_failed` is set"


class PlannedRun(NamedTuple):
    variant: Variant
    task: Task
    repetition: int
    seed: int
    retried: bool = False  # it is made again though it had failed


class Regrade(NamedTuple):
    variant: Variant | None  # None in `Project.regrade`, which also covers variants that the plan has left
    task: Task
    earlier: EarlierRun
    overrule: bool  # grade even the items that have the notebook's own verdict


class ResumePlan:
    """A plan's runs, compared with the experiment's recorded ones.

    Attributes:
        reusable: the planned runs that are on disk, each with its record.
        missing: those to make.
        reasons: why earlier runs are out of date, with their numbers.
    """

    def __init__(self, experiment: Experiment, resume: bool, retry_failed: bool = False) -> None:
        self.experiment, self.resume, self._retry_failed = experiment, resume, retry_failed
        self.prices = experiment.blueprint.model_dump(include={"prices"}, exclude_none=True)["prices"]
        self.earlier = read_earlier_runs(experiment.root, experiment.name, self.prices)
        self.setup, self.conditions = cache(self._setup), cache(experiment.conditions)
        self._task_hashes: dict[str | None, tuple[str, str]] = {}
        # An execution that was cancelled before any run ended has asked for no repetition.
        made = [
            run for run in self.earlier if run.key.outcome != "cancelled" or run.gradable or run.has_replies
        ]
        if resume:
            self.first_repetition = max((run.execution for run in made), default=("", 1))[1]
        else:
            self.first_repetition = 1 + max((run.key.repetition or 0 for run in made), default=0)
        self.reusable: list[tuple[PlannedRun, EarlierRun]] = []
        self.missing: list[PlannedRun] = []
        self.reasons = Counter[str]()
        self._compare()

    @cached_property
    def ranks(self) -> dict[str | None, int]:
        """Each task's place in the seeded order."""
        order = seeded_order(self.experiment.tasks, self.experiment.blueprint.seed)
        return {task.id: rank for rank, task in enumerate(order)}

    def _setup(self, variant: Variant) -> tuple[dict[str, str], str]:
        """What shapes the variant's answers, and its `setup_hash`."""
        setup = self.experiment.setup(variant, self._last_used)
        return setup, digest(setup)

    @cached_property
    def _last_used(self) -> dict[str | None, int]:
        """For each setup hash and grading hash, the position of the latest run that has it."""
        return {it: n for n, run in enumerate(self.earlier) for it in (run.key.setup_hash, run.grading_hash)}

    def has_same_server(self, variant: Variant, run: EarlierRun) -> bool:
        today, then = self.setup(variant)[0] | self.conditions(variant), run.setup | (run.conditions or {})
        names = {"OPENAI_BASE_URL"}
        if variant.server:
            names |= {pin.name for pin in self.experiment.server_pins(variant.server)}
        return all(then.get(name, today[name]) == today[name] for name in names & today.keys())

    def hashes(self, task: Task) -> tuple[str, str]:
        """The `task_hash` and the `grading_hash` of a run on this task."""
        if task.id not in self._task_hashes:
            self._task_hashes[task.id] = task_hash(task), self.experiment.grading_hash(task, self._last_used)
        return self._task_hashes[task.id]

    def _planned(self) -> Iterator[PlannedRun]:
        blueprint, first = self.experiment.blueprint, self.first_repetition
        for repetition in range(first, first + blueprint.repetitions):
            for task in self.experiment.tasks:
                seed = run_seed(blueprint.seed, task.id, repetition)
                yield from (PlannedRun(it, task, repetition, seed) for it in self.experiment.variants)

    def _compare(self) -> None:
        attempts: dict[Any, list[EarlierRun]] = defaultdict(list)  # the latest first
        for run in reversed(self.earlier):
            attempts[run.key.variant, run.key.task_id, run.key.repetition].append(run)
        by_values = {(run.key.factors, run.key.task_id, run.key.repetition) for run in self.earlier}
        names = {variant: (variant.id, factors_key(variant.values)) for variant in self.experiment.variants}
        for planned in self._planned():
            variant_id, values = names[planned.variant]
            candidates = attempts.get((variant_id, planned.task.id, planned.repetition), [])
            faults = [self._why_out_of_date(planned, run) for run in candidates]
            if None in faults:
                self.reusable.append((planned, candidates[faults.index(None)]))
                continue
            self.missing.append(planned._replace(retried=True) if _RETRIED in faults else planned)
            if faults:
                self.reasons[str(faults[0])] += 1
            elif (values, planned.task.id, planned.repetition) in by_values:
                self.reasons["the variant's parameters, agent or runtime have changed"] += 1

    def _why_out_of_date(self, planned: PlannedRun, run: EarlierRun) -> str | None:
        setup, setup_hash = self.setup(planned.variant)
        if run.key.setup_hash != setup_hash:
            names = {name for name, _ in setup.items() ^ run.setup.items()}
            return f"{', '.join(sorted(names))} changed"
        if run.key.task_hash != self.hashes(planned.task)[0]:
            return "the task has changed"
        for name, value in self.conditions(planned.variant).items():
            if run.conditions and run.conditions.get(name, value) != value:
                return f"{name} changed"
        if run.key.seed != planned.seed:
            return "the seed has changed"
        if run.gradable and self.experiment.evaluators:  # only its grading is left
            return None
        if self._retry_failed and run.key.outcome in BROKEN:
            return _RETRIED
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
        marks = set_aside_marks([run.key for run in self.earlier], reused, planned, self._on_removed_tasks())
        for run, mark in zip(self.earlier, marks, strict=True):
            if mark != run.key.set_aside:
                yield run, mark

    def _on_removed_tasks(self) -> set[int]:
        """The positions of the runs whose task has left the dataset's file. Filters remove none."""
        if not (dataset := self.experiment.blueprint.dataset):
            return set()
        present = {task.id for task in all_tasks(self.experiment.root, dataset)}
        return {
            n
            for n, run in enumerate(self.earlier)
            if run.dataset == dataset.id and run.key.task_id not in present
        }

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
