"""What a resume does: which of a plan's runs are on disk already, and which must be made or regraded."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ...blueprint.matrix.variants import Variant
from ...blueprint.planning.experiment import Experiment, run_seed
from ...blueprint.planning.pins import task_hash
from ...blueprint.schema.digests import digest
from ...blueprint.schema.task import Task
from ...blueprint.schema.values import to_json
from ...components.importing import is_installed
from ...datasets.loading import all_tasks
from ...redaction import redact
from ...store.counting import Status, count_runs, dataset_of, written_names
from ...store.layout import run_folders
from ...store.manifest import BROKEN, Manifest, is_gradable
from ...store.plans import PlannedVariant, StoredPlan, join_plans, read_plans
from ...store.reading import read_folders, without_collector
from ...store.sharing import highest_number
from ..hosting.read_log import Present
from ..work import Work

_LOST = {"cancelled": "cancelled", "infrastructure_error": "lost to an infrastructure error"}
_RETRIED = "it failed, and `retry_failed` is set"
_NEXT = "~"  # as an execution's id, it sorts after all that there are


class ResumePlan:
    """A plan's runs, compared with the experiment's recorded ones.

    Attributes:
        earlier: every recorded attempt, with today's prices and names.
        today: the plan, as the store keeps it.
        reusable: the planned runs that are on disk, each with its manifest.
        missing: those to make.
        reasons: why earlier runs are out of date, with their numbers.
    """

    @without_collector()
    def __init__(
        self, experiment: Experiment, secrets: dict[str, str], resume: bool = True, retry_failed: bool = False
    ) -> None:
        self.experiment, self._retry_failed = experiment, retry_failed
        folders = run_folders(experiment.root, [experiment.name]).get(experiment.name, [])
        runs = read_folders(folders)
        self.highest_number = highest_number(folders, runs)
        ours = [run for run in runs if run.format_version]  # and not ADGTK's
        self.earlier = sorted(ours, key=lambda run: str(run.execution_id))
        self.plans = read_plans(experiment.root / "results", experiment.name)
        self._last_used = {
            hash: place
            for place, run in enumerate(self.earlier)
            for hash in (run.setup_hash, run.grading_hash)
        }
        self._hashes: dict[str | None, tuple[str, str]] = {}
        stored = {(run.variant_id, run.setup_hash): run.setup for run in self.earlier}
        self.setups = {variant.id: self._setup(variant, stored) for variant in experiment.variants}
        self._present = Present(experiment.root, experiment.blueprint.secrets)
        self._compared: dict[int, dict[str, str]] = {}
        self.today = self._today(secrets)
        join_plans(self.earlier, [*self.plans, self.today])
        self._counted = count_runs(self.earlier, [*self.plans, self.today])

        # An execution that was cancelled before any run had an answer has asked for no repetition.
        made = [
            run for run in self.earlier if run.outcome != "cancelled" or run.output is not None or run.turns
        ]
        if resume:
            self.first_repetition = made[-1].first_repetition if made else 1
        else:
            self.first_repetition = 1 + max((run.repetition or 0 for run in made), default=0)
        self.reusable: list[Work] = []
        self.missing: list[Work] = []
        self.reasons = Counter[str]()
        self._compare()

    def _setup(self, variant: Variant, stored: dict[Any, dict[str, str]]) -> dict[str, str]:
        """Earlier releases pinned the files of packages on PYTHONPATH too. Their runs stay valid."""
        today, root = self.experiment.setup(variant, self._last_used), self.experiment.root
        for (id, _), setup in stored.items():
            if id == variant.id and today.items() < setup.items():
                others = (root / name.removeprefix("input:") for name in setup.keys() - today.keys())
                if all(map(is_installed, others)):
                    return setup
        return today

    @cached_property
    def _under_todays_setups(self) -> list[Manifest]:
        hashes = {id: digest(setup) for id, setup in self.setups.items()}
        return [run for run in self.earlier if hashes.get(run.variant_id or "") == run.setup_hash]

    @cached_property
    def _written(self) -> set[str]:
        """A log or a cache is no input, also for the runs that only read it."""
        return written_names(self._under_todays_setups)

    def _changes(self, read: dict[str, str]) -> dict[str, str]:
        if read and id(read) not in self._compared:
            self._compared[id(read)] = self._present.changes(read, self._written)
        return self._compared.get(id(read), {})

    def _today(self, secrets: dict[str, str]) -> StoredPlan:
        experiment, blueprint = self.experiment, self.experiment.blueprint
        variants = {
            variant.id: PlannedVariant(
                factors=to_json(redact(variant.values, secrets)),
                baseline=variant.baseline,
                setup_hash=digest(self.setups[variant.id]),
                conditions=experiment.conditions(variant),
            )
            for variant in experiment.variants
        }
        for run in self._under_todays_setups:
            variants[run.variant_id or ""]["conditions"].update(self._changes(run.reads))
        dataset = str(blueprint.dataset.id) if blueprint.dataset else None
        edited, removed, clusters = {}, set(), {}
        for run in self.earlier:
            task = self.tasks.get(run.task_id)
            if task and run.task_id and self.hashes(task)[0] != run.task_hash:
                edited[run.task_id] = self.hashes(task)[0]
            elif not task and run.task_id and dataset_of(run) == dataset:
                removed.add(run.task_id)
            if task and run.task_id and task.cluster != run.task_cluster:
                clusters[run.task_id] = task.cluster
        n_runs = len(variants) * len(experiment.tasks) * blueprint.repetitions
        return StoredPlan(
            execution_id=_NEXT,
            blueprint=redact(to_json(blueprint.to_dict()), secrets),
            pins={},
            prices=blueprint.model_dump(include={"prices"}, exclude_none=True)["prices"],
            declared_metrics=experiment.declared_metrics,
            variants=variants,
            dataset=dataset,
            edited_tasks=edited,
            removed_tasks=sorted(removed),
            clusters=clusters,
            n_runs=None if blueprint.stop_early else n_runs,
        )

    @cached_property
    def tasks(self) -> dict[str | None, Task]:
        """By id, with the tasks of earlier runs that today's filters or sample leave out."""
        chosen, dataset = {task.id: task for task in self.experiment.tasks}, self.experiment.blueprint.dataset
        if dataset and any(run.task_id not in chosen for run in self.earlier):
            return {task.id: task for task in all_tasks(self.experiment.root, dataset)} | chosen
        return chosen

    @property
    def reused_runs(self) -> list[Manifest]:
        return [work.manifest for work in self.reusable if work.manifest]

    def runs_to_replay(self) -> list[Manifest]:
        """Those whose replies may be reused: of the experiments that `reuse` names, then of this one."""
        others = run_folders(self.experiment.root, self.experiment.blueprint.reuse).values()
        return [run for runs in (*map(read_folders, others), self.earlier) for run in runs]

    def hashes(self, task: Task) -> tuple[str, str]:
        """The `task_hash` and the `grading_hash` of a run on this task."""
        if task.id not in self._hashes:
            grading = max(
                self.experiment.grading_hashes(task), key=lambda hash: self._last_used.get(hash, -1)
            )
            self._hashes[task.id] = task_hash(task), grading
        return self._hashes[task.id]

    def _planned(self) -> Iterator[tuple[str, Task, int, int]]:
        blueprint, first = self.experiment.blueprint, self.first_repetition
        for repetition in range(first, first + blueprint.repetitions):
            for task in self.experiment.tasks:
                seed = run_seed(blueprint.seed, task.id, repetition)
                yield from ((variant, task, repetition, seed) for variant in self.today.variants)

    def _compare(self) -> None:
        attempts: dict[Any, list[Manifest]] = defaultdict(list)  # the latest first
        for run, status in reversed(self._counted):
            if status != Status.SUPERSEDED:
                attempts[run.variant_id, run.task_id, run.repetition].append(run)
        factors = {run.variant_id: run.factors for run in self.earlier}
        namesakes = {
            id: [other for other in factors if factors[other] == variant["factors"]]
            for id, variant in self.today.variants.items()
        }
        for variant, task, repetition, seed in self._planned():
            candidates = attempts.get((variant, task.id, repetition), ())
            reasons = [self._why_out_of_date(run, task, seed) for run in candidates]
            if None in reasons:
                self.reusable.append(Work(variant, task, repetition, seed, candidates[reasons.index(None)]))
                continue
            self.missing.append(Work(variant, task, repetition, seed, retried=_RETRIED in reasons))
            if reasons:
                self.reasons[str(reasons[0])] += 1
            elif any((other, task.id, repetition) in attempts for other in namesakes[variant]):
                self.reasons["the variant's parameters, agent or runtime have changed"] += 1

    def _why_out_of_date(self, run: Manifest, task: Task, seed: int) -> str | None:
        if not self.today.has_setup_of(run):
            now, then = redact([self.setups[str(run.variant_id)], run.setup], {})
            names = {name for name, _ in now.items() ^ then.items()}
            return f"{', '.join(sorted(names))} changed"
        changed = self.today.changed_since(run)
        if changed:
            return f"{changed} changed"
        if run.seed != seed:
            return "the seed has changed"
        if run.outcome == "timeout" and self._has_more_time_than(run):
            return "it timed out, and the timeout is now longer"
        if self._regrade_needs_rerun(run) and self._needs_grading(run, task):
            return f"its grading is out of date, and may need what the run left in `{run.changed_data}`"
        if run.outcome == "completed" or (self.experiment.evaluators and run.has_gradable_answer):
            return None
        if self._retry_failed and run.outcome in BROKEN:
            return _RETRIED
        return _LOST.get(str(run.outcome))

    def _has_more_time_than(self, run: Manifest) -> bool:
        then, now = run.config_snapshot.get("timeout_seconds"), self.experiment.blueprint.timeout_seconds
        return then is not None and (now is None or now > then)

    def _regrade_needs_rerun(self, run: Manifest) -> bool:
        """Whether it changed data that the user's evaluators may look at, and that is not stored."""
        return bool(run.changed_data) and not all(each.builtin for each in self.experiment.evaluators)

    @cached_property
    def overrule(self) -> bool:
        """Once a regrade has replaced the notebook's own verdicts, all runs are graded that way."""
        return bool(self.experiment.evaluators) and any(map(_is_overruled, self.earlier))

    @cached_property
    def to_regrade(self) -> list[Work]:
        """The reusable runs whose grading is out of date or failed."""
        if not self.experiment.evaluators:
            return []
        return [
            work for work in self.reusable if work.manifest and self._needs_grading(work.manifest, work.task)
        ]

    def _needs_grading(self, run: Manifest, task: Task) -> bool:
        if not _has_something_to_grade(run, self.overrule):
            return False
        if run.grading_hash != self.hashes(task)[1] or run.outcome in ("evaluation_error", "cancelled"):
            return True
        if self._changes(run.grading_reads):
            return True
        if any(graded.get("error") for graded in (*run.items, *run.scores)):
            return True
        keeps_own_verdicts = any(None not in (item["output"], item["own_verdict"]) for item in run.items)
        return self.overrule and keeps_own_verdicts and not _is_overruled(run)

    def only_builtins_changed(self, run: Manifest, task: Task) -> bool:
        """Since it was graded. Format 1 has no replies of the user's own graders, who would pay again."""
        is_outdated = run.grading_hash != self.hashes(task)[1]
        return is_outdated and run.grading_hash in self.experiment.grading_hashes(task, versions=False)

    def all_regrades(self) -> tuple[list[Work], int]:
        """Every stored answer to a task of today, and how many others are to changed or removed tasks."""
        regrades, left = [], 0
        for counted in self._counted:
            run, task = counted.run, self.tasks.get(counted.run.task_id)
            if not (counted.in_tables or counted.status in (Status.REMOVED_TASK, Status.OLD_CONDITIONS)):
                continue
            if not _has_something_to_grade(run, overrule=True) or self._regrade_needs_rerun(run):
                continue
            if task and self.hashes(task)[0] == run.task_hash:
                regrades.append(Work(str(run.variant_id), task, run.repetition or 1, run.seed or 0, run))
            else:
                left += 1
        return regrades, left

    def reruns_for_regrade(self) -> list[Work]:
        """The planned runs that `all_regrades` leaves out, since only making them again can grade them."""
        runs = filter(self._regrade_needs_rerun, self.earlier)
        keys = {(run.variant_id, run.task_id, run.repetition) for run in runs}
        planned = [*self.reusable, *self.missing]
        return [
            work._replace(manifest=None)
            for work in planned
            if (work.variant, work.task.id, work.repetition) in keys
        ]


def _has_something_to_grade(run: Manifest, overrule: bool) -> bool:
    has_items = run.outcome == "completed" and any(is_gradable(item, overrule) for item in run.items)
    return has_items or run.has_gradable_answer


def _is_overruled(run: Manifest) -> bool:
    return any(item["own_verdict"] is not None and "scores" in item for item in run.items)
