"""Which runs a plan calls for, and which of them are on disk already."""

import hashlib
import statistics
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from ..formatting import count
from ..planning.experiment import Experiment
from ..planning.pins import task_hash
from ..planning.plan import Outlook
from ..planning.variants import Variant
from ..schema.digests import digest
from ..schema.task import Task
from ..store.manifests import configured_model
from ..store.tracking import latest_execution
from .past import Past, labels, read_past


class Slot(NamedTuple):
    """One run of a plan."""

    variant: Variant
    task: Task
    repetition: int
    seed: int


def run_seed(seed: int, task_id: str | None, repetition: int) -> int:
    """Below 2**31, which every server and numpy take."""
    return int.from_bytes(hashlib.sha256(ascii((seed, task_id, repetition)).encode()).digest()[:4]) >> 1


class Ledger:
    """A plan's runs, weighed against the experiment's recorded ones."""

    def __init__(self, experiment: Experiment, resume: bool) -> None:
        self.experiment, self.resume = experiment, resume
        self.prices = experiment.blueprint.model_dump(include={"prices"})["prices"]
        self.past = list(read_past(experiment.root, experiment.name, self.prices))
        self._task_hashes: dict[str | None, tuple[str, str]] = {}
        self._setups: dict[Variant, tuple[dict[str, str], str]] = {}

    @cached_property
    def first_repetition(self) -> int:
        if not self.resume:
            return 1 + max((run.repetition for run in self.past), default=0)
        stored = latest_execution(self.experiment.root, self.experiment.name)
        return max([*(run.execution for run in self.past), stored or ("", 1)])[1]

    def setup(self, variant: Variant) -> tuple[dict[str, str], str]:
        """What shapes the variant's answers, and its `setup_hash`."""
        if variant not in self._setups:
            shapes = {pin.name: pin.shape for pin in self.experiment.setup_pins(variant)}
            self._setups[variant] = shapes, digest(shapes)
        return self._setups[variant]

    def hashes(self, task: Task) -> tuple[str, str]:
        """The `task_hash` and the `grading_hash` of a run on this task."""
        if task.id not in self._task_hashes:
            self._task_hashes[task.id] = task_hash(task), self.experiment.grading_hash(task)
        return self._task_hashes[task.id]

    def slots(self) -> Iterator[Slot]:
        blueprint, first = self.experiment.blueprint, self.first_repetition
        for repetition in range(first, first + blueprint.repetitions):
            for task in self.experiment.tasks:
                seed = run_seed(blueprint.seed, task.id, repetition)
                yield from (Slot(variant, task, repetition, seed) for variant in self.experiment.variants)

    @cached_property
    def weighed(self) -> tuple[list[tuple[Slot, Past]], list[Slot], Counter[str]]:
        """The runs that stand, those to make, and why earlier ones no longer stand."""
        by_slot: dict[Any, list[Past]] = {}
        by_name = {(run.factors, run.task_id, run.repetition) for run in self.past}
        for run in self.past:
            by_slot.setdefault((run.config_hash, run.task_id, run.repetition), []).append(run)
        standing, missing, reasons = [], [], Counter[str]()
        for slot in self.slots():
            earlier = (
                by_slot.get((slot.variant.config_hash, slot.task.id, slot.repetition), []) if by_slot else []
            )
            faults = [self._fault(slot, run) for run in earlier]
            if None in faults:
                standing.append((slot, earlier[faults.index(None)]))
                continue
            missing.append(slot)
            if faults:
                reasons[str(faults[0])] += 1
            elif by_name and (repr(slot.variant.values), slot.task.id, slot.repetition) in by_name:
                reasons["the variant's parameters, agent or runtime have changed"] += 1
        return standing, missing, reasons

    def _fault(self, slot: Slot, run: Past) -> str | None:
        setup, setup_hash = self.setup(slot.variant)
        if run.setup_hash != setup_hash:
            names = sorted(
                name for name in setup.keys() | run.setup.keys() if setup.get(name) != run.setup.get(name)
            )
            return f"{', '.join(names)} changed"
        if run.task_hash != self.hashes(slot.task)[0]:
            return "the task has changed"
        if run.seed != slot.seed:
            return "the seed has changed"
        lost = {
            "cancelled": "cancelled",
            "infrastructure_error": "lost to an infrastructure error",
        }
        return None if run.gradable and self.experiment.evaluators else lost.get(run.outcome)

    def needs_grading(self, task: Task, run: Past) -> bool:
        outdated = run.grading_failed or run.grading_hash != self.hashes(task)[1]
        if self.overrule and run.overrulable:
            return outdated or not run.overruled
        return bool(self.experiment.evaluators) and run.gradable and outdated

    @cached_property
    def overrule(self) -> bool:
        """Once a regrade has replaced the notebook's own verdicts, all runs are graded that way."""
        return bool(self.experiment.evaluators) and any(run.overruled for run in self.past)

    def asides(self) -> Iterator[tuple[Past, str | None]]:
        """The runs to take out of the tables, with the reason, and those to bring back, with None.

        When an edit is undone the older runs stand again, and the newer must not pass for the latest.
        """
        today = {(v.config_hash, self.setup(v)[1]) for v in self.experiment.variants} if self.past else set()
        standing = {run.folder: slot for slot, run in self.weighed[0]}
        older: set[Any] = set()  # the slots and variants that have a standing run below this one
        for run in reversed(self.past):
            slot, reason = (
                (run.config_hash, run.setup_hash, run.task_id, run.repetition, run.seed),
                run.set_aside,
            )
            if run.folder in standing:
                older |= {slot, run.config_hash, repr(standing[run.folder].variant.values)}
                reason = None
            elif slot in older:
                reason = "task"
            elif (run.config_hash, run.setup_hash) in today:
                reason = None if reason == "setup" else reason
            elif older & {run.config_hash, run.factors}:
                reason = reason or "setup"
            if reason != run.set_aside:
                yield run, reason

    def deposed(self) -> list[Past]:
        """The runs of a former baseline, which would outrank today's if that has only older runs."""
        standing, missing, _ = self.weighed
        kept = {slot.variant.config_hash for slot, _ in standing if slot.variant.baseline}
        if not kept or any(slot.variant.baseline for slot in missing):
            return []
        return [run for run in self.past if run.baseline and run.config_hash not in kept]

    def needs_labels(self, variant: Variant, run: Past) -> bool:
        """Whether today's plan names this run's variant otherwise, or has other metrics or prices."""
        today = {
            "baseline": variant.baseline,
            "declared_metrics": self.experiment.declared_metrics,
            "prices": self.prices,
        }
        return (run.factors, run.labels) != (repr(variant.values), labels(today))

    def _likely(self, variant: Variant, runs: list[Past]) -> tuple[float | None, float | None]:
        """One run's seconds and cost: from the variant's own runs, else from the others' tokens."""

        def mean(values: Any) -> float | None:
            known = [value for value in values if value is not None]
            return statistics.fmean(known) if known else None

        own = [run for run in runs if run.config_hash == variant.config_hash]
        cost = mean(run.metrics.get("cost") for run in own)
        if cost is None and self.prices:
            model = configured_model(self.experiment.configuration(variant))
            tokens = [mean(run.metrics.get(f"{side}_tokens") for run in runs) for side in ("input", "output")]
            if (price := self.prices.get(str(model))) and tokens[0] is not None and tokens[1] is not None:
                cost = (tokens[0] * price["input"] + tokens[1] * price["output"]) / 1e6
            elif model is None:
                cost = mean(run.metrics.get("cost") for run in runs)
        if cost is not None:
            cost += mean(run.metrics.get("grading_cost") for run in runs) or 0
        return mean(run.seconds for run in own or runs), cost

    def outlook(self) -> Outlook:
        if not self.past:
            return Outlook(
                to_run=len(self.experiment.rows)
                * len(self.experiment.tasks)
                * self.experiment.blueprint.repetitions
            )
        standing, missing, reasons = self.weighed
        recent = [run for run in self.past if run.outcome not in ("cancelled", "infrastructure_error")][:2000]
        left = Counter(slot.variant for slot in missing)
        likely = {variant: self._likely(variant, recent) for variant in left}

        def total(index: int) -> float | None:
            each = [(likely[variant][index], n) for variant, n in left.items()]
            return None if any(one is None for one, _ in each) else sum((one or 0) * n for one, n in each)

        return Outlook(
            done=len(standing),
            to_run=len(missing),
            to_regrade=sum(self.needs_grading(slot.task, run) for slot, run in standing),
            reasons=tuple(
                f"{count(n, 'earlier run')} no longer stand{'s' * (n == 1)}: {why}"
                for why, n in reasons.items()
            ),
            seconds=total(0),
            cost=total(1),
        )
