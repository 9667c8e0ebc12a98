"""Giving a work item, as it starts, its number, its manifest and the replies that are paid for already."""

import itertools
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from ..blueprint.schema.task import Task
from ..blueprint.schema.values import to_json
from ..datasets.choice_keys import in_order
from ..formatting import shorten
from ..redaction import redact
from ..store.archives import pack_folder
from ..store.layout import CHANGES
from ..store.manifest import FORMAT_VERSION, Graders, Manifest, now
from ..store.plans import StoredPlan
from ..store.reading import Requests
from .hosting.environment import git_state
from .resuming.resume import ResumePlan
from .work import Work

_STORED_INPUT = 20_000  # the characters of a question that its manifest keeps


class Preparer:
    """For one execution. Any number of threads may use it."""

    def __init__(self, resume: ResumePlan, plan: StoredPlan, secrets: dict[str, str], regrade: bool) -> None:
        self._resume, self._plan, self._secrets, self._regrade = resume, plan, secrets, regrade
        experiment = self._experiment = resume.experiment
        self._variants = {variant.id: variant for variant in experiment.variants}
        self._numbers = itertools.count(resume.highest_number + 1)
        self._graders = Graders(
            evaluators=plan.blueprint.get("evaluators", []),
            pins={pin.name: pin.digest for pin in experiment.grading_pins},
        )
        self._git = git_state(experiment.root)
        self._shared = cache(self._shared_keys)
        self._requests = Requests()
        self._asked: dict[tuple[str | None, int | None], list[Manifest]] = defaultdict(list)
        for run in resume.runs_to_replay():
            self._asked[run.task_id, run.repetition].append(run)

    def learn(self, run: Manifest) -> None:
        """Later runs reuse its replies."""
        if run.turns:
            self._asked[run.task_id, run.repetition].append(run)

    def may_be_free(self, work: Work) -> bool:
        """Whether it is a regrade, or its task has stored replies."""
        earlier = self._asked.get((work.task.id, work.repetition), ())
        return work.is_regrade or any(run.turns for run in earlier)

    def prepared(self, work: Work) -> Work:
        task = work.task
        spec: dict[str, Any] = {"overrule": self._regrade or self._resume.overrule, "seed": work.seed}
        if work.manifest:
            run, changes = work.manifest, work.manifest.files / CHANGES
            spec |= {"stored": run, "stored_changes": pack_folder(changes) if changes.exists() else b""}
            spec["keeps_scores"] = not self._regrade and self._resume.only_builtins_changed(run, task)
            graded = self._graded_keys(task, run.choice_order) | {"graders": self._graders}
            graded["observations"] = run.observations + self._requests.unrecorded(run)
            work = work._replace(regraded_as=graded)
        else:
            run = self._new_manifest(work)
        if task.folder:
            relative: Any = PurePosixPath(task.folder.relative_to(self._experiment.root))  # for any system
            task = replace(task, folder=relative)
        spec |= {"task": task, "run_id": run.run_id}
        replies: dict[str, Any] = {}
        for earlier in self._asked.get((task.id, work.repetition), ()):
            replies |= self._requests.replies(earlier)
        return work._replace(task=task, manifest=run, replies=replies, spec=spec)

    def _new_manifest(self, work: Work) -> Manifest:
        task = work.task
        return Manifest(
            **self._shared(work.variant),
            **self._graded_keys(task, self._variants[work.variant].choice_order(task, work.seed)),
            run_id=str(next(self._numbers)),
            timestamp_start=now(),
            task_id=task.id,
            task_input=shorten(redact(task.text, self._secrets), _STORED_INPUT),
            task_category=task.category,
            task_difficulty=task.difficulty,
            task_cluster=task.cluster,
            task_hash=self._resume.hashes(task)[0],
            repetition=work.repetition,
            seed=work.seed,
            retried=work.retried,
            attempts=work.attempt,
        )

    def _graded_keys(self, task: Task, choice_order: list[int] | None) -> dict[str, Any]:
        """An expected letter is the one that was shown, so that it can be read beside the answer."""
        shown = in_order(task, choice_order) if choice_order else task
        expected = redact(to_json(shown.expected), self._secrets)
        return {"task_expected": expected, "grading_hash": self._resume.hashes(task)[1]}

    def _shared_keys(self, id: str) -> dict[str, Any]:
        experiment, plan, variant = self._experiment, self._plan, self._variants[id]
        return {
            "format_version": FORMAT_VERSION,
            "experiment_name": experiment.name,
            "execution_id": plan.execution_id,
            "first_repetition": self._resume.first_repetition,
            "planned_tasks": len(experiment.tasks) if experiment.blueprint.stop_early else None,
            "variant_id": id,
            **plan.variants[id],
            "plugins": redact(variant.plugins, self._secrets),
            "config_hash": variant.config_hash,
            "setup": redact(self._resume.setups[id], self._secrets),
            "pins": plan.pins,
            "graders": self._graders,
            "declared_metrics": plan.declared_metrics,
            "prices": plan.prices,
            "blueprint": plan.blueprint,
            "environment": {"git": self._git},
            "config_snapshot": to_json(redact(experiment.configuration(variant), self._secrets)),
        }
