"""The runner's side of a run: before it starts, once it has ended, and when it is graded again."""

import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ..atomic_files import write_text
from ..blueprint.files.yaml_scalars import dump_yaml
from ..blueprint.matrix.variants import Variant
from ..blueprint.schema.task import Task
from ..blueprint.schema.values import to_json
from ..formatting import shorten
from ..markup import markdown_text
from ..redaction import redact, secret_values
from ..scenario.evaluators.choice import in_order
from ..scenario.spec import StoredAnswer
from ..store.archives import pack_folder
from ..store.counting import BROKEN
from ..store.executions import log_folder
from ..store.final_manifest import conclude, regraded
from ..store.journal import Events, read_journal
from ..store.manifest import FORMAT_VERSION, Graders, Manifest, now
from ..store.metrics import Config, remeasured
from ..store.reading import read_manifest
from ..store.writing import CHANGES, begin_run, highest_run, write_run
from .earlier_runs import EarlierRun
from .environment import git_state
from .jobs import Job, regrade_job, run_job
from .reply_index import ReplyIndex
from .resume import PlannedRun, Regrade, ResumePlan

_STORED_INPUT = 20_000  # the characters of a question that its manifest keeps


class Executor(Protocol):
    """This machine, or a cluster."""

    batch_size: int  # the most runs that it takes at a time

    def execute(self, runs: list[tuple[Job, Path]]) -> None:
        """Make runs of one variant, each with its journal in its folder."""

    def close(self) -> None: ...


class Recorded(NamedTuple):
    """A run that has been made or, if it has a manifest from `before`, regraded."""

    folder: str
    variant: Variant | None
    manifest: Manifest
    events: Events
    before: Manifest | None = None


class Begun(NamedTuple):
    job: Job
    folder: Path
    finish: Callable[[], Recorded]


class _VariantRuns(NamedTuple):
    """What all runs of a variant share."""

    job: Job
    config_file: Path
    manifest: Manifest


class Recorder:
    """Makes one execution's runs. It must hold the experiment's lock; any number of threads may use it."""

    def __init__(self, resume: ResumePlan, execution_id: str, pins: dict[str, str], scratch: Path) -> None:
        self._resume, self._experiment = resume, resume.experiment
        experiment = resume.experiment
        self._numbers = itertools.count(highest_run(experiment.root, experiment.name) + 1)
        self._regrade_job = regrade_job(experiment)
        self._secrets = secret_values(self._regrade_job.spec.secrets)
        blueprint = redact(to_json(experiment.blueprint.to_dict()), self._secrets)
        self._graders: Graders = {
            "evaluators": blueprint.get("evaluators", []),
            "pins": {pin.name: pin.digest for pin in experiment.grading_pins},
        }
        self._shared = Manifest(
            format_version=FORMAT_VERSION,
            experiment_name=experiment.name,
            run_id="",
            status="incomplete",
            execution_id=execution_id,
            first_repetition=resume.first_repetition,
            planned_tasks=len(experiment.tasks) if experiment.blueprint.stop_early else None,
            declared_metrics=experiment.declared_metrics,
            prices=resume.prices,
            pins=pins,
            blueprint=blueprint,
            environment={"git": git_state(experiment.root)},
        )
        self._scratch, self._configs = scratch, log_folder(experiment.root, execution_id) / ".configs"
        self._refused_fields: frozenset[str] = frozenset()
        self._replies = ReplyIndex(resume)
        self.of = cache(self._of)

    def close(self) -> None:
        shutil.rmtree(self._configs, ignore_errors=True)
        with suppress(OSError):
            self._configs.parent.rmdir()  # unless it holds a log

    def _of(self, variant: Variant) -> _VariantRuns:
        job = run_job(self._experiment, variant)
        secrets = secret_values(job.spec.secrets)
        config = redact(self._experiment.configuration(variant), secrets)
        setup, setup_hash = self._resume.setup(variant)
        manifest = self._shared.replace(
            variant_id=variant.id,
            baseline=variant.baseline,
            factors=redact(variant.values, secrets),
            plugins=redact(variant.plugins, secrets),
            config_hash=variant.config_hash,
            setup_hash=setup_hash,
            setup=setup,
            conditions=self._resume.conditions(variant),
            config_snapshot=to_json(config),
        )
        config_file = self._configs / variant.id  # each run links to it
        write_text(config_file, dump_yaml(config))
        return _VariantRuns(self._priced(job, manifest), config_file, manifest)

    def _priced(self, job: Job, run: Manifest) -> Job:
        if self._experiment.blueprint.limits.max_cost is None:
            return job
        return job.on(pricing=self._todays_config(run))

    def begin(self, work: PlannedRun | Regrade) -> Begun:
        return self._begin_run(work) if isinstance(work, PlannedRun) else self._begin_regrade(work)

    def _begin_run(self, planned: PlannedRun) -> Begun:
        shared, task = self.of(planned.variant), planned.task
        task_hash, grading_hash = self._resume.hashes(task)
        shuffle = planned.variant.agent and planned.variant.agent.hook("choice_order")
        order = shuffle(planned.variant.agent_arguments, task, planned.seed) if shuffle else None
        started = shared.manifest.replace(
            run_id=str(next(self._numbers)),
            timestamp_start=now(),
            task_id=task.id,
            task_input=shorten(redact(task.text, self._secrets), _STORED_INPUT),
            task_expected=self._expected(task, order),
            task_category=task.category,
            task_difficulty=task.difficulty,
            repetition=planned.repetition,
            seed=planned.seed,
            retried=planned.retried,
            task_hash=task_hash,
            grading_hash=grading_hash,
        )
        folder = begin_run(self._experiment.root, started, self._graders, shared.config_file)

        def finish() -> Recorded:
            manifest, events = conclude(folder)
            self._refused_fields |= set(events.refused_field)
            if self._resume.resume:
                self._replies.add(str(folder), manifest)
            return Recorded(str(folder), planned.variant, manifest, events)

        job = self._own(shared.job, task, started, overrule=self._resume.overrule)
        label = redact(planned.variant.label, self._secrets)
        return Begun(replace(job, heading=_heading(started, label, bool(job.batch))), folder, finish)

    def _own(self, job: Job, task: Task, run: Manifest, **more: Any) -> Job:
        replies = self._replies.for_run(run.task_id, run.repetition)
        known = {"replies": replies, "refused_fields": self._refused_fields}
        return job.on(task=task, seed=run.seed, repetition=run.repetition, **known, **more)

    def _expected(self, task: Task, choice_order: list[int] | None) -> Any:
        """A letter is the one that was shown, so that it can be read beside the answer."""
        shown = in_order(task, choice_order) if choice_order else task
        return redact(to_json(shown.expected), self._secrets)

    def update_earlier_runs(self) -> None:
        """Bring the runs on disk in line with the plan: which are in the tables, their names and prices."""
        for run, mark in self._resume.set_aside_changes():
            write_run(Path(run.folder), _read(run).replace(set_aside=mark))
        for run in self._resume.former_baseline_runs():
            write_run(Path(run.folder), _read(run).replace(baseline=False))
        for variant, run in self._resume.to_relabel():
            today = self.of(variant).manifest
            manifest = _read(run).replace(
                factors=today.factors, baseline=today.baseline, declared_metrics=today.declared_metrics
            )
            write_run(Path(run.folder), remeasured(manifest, self._todays_config(manifest)))

    def _todays_config(self, manifest: Manifest) -> Config:
        today = {"prices": self._resume.prices, "metrics": self._experiment.blueprint.metrics}
        return manifest.config_snapshot | today

    def _begin_regrade(self, work: Regrade) -> Begun:
        before, changes = _read(work.earlier), Path(work.earlier.folder, CHANGES)
        stored = StoredAnswer(
            answer=before.output if before.has_gradable_answer else None,
            changes=pack_folder(changes) if changes.exists() else b"",
            deleted=before.deleted_files,
            items=before.items,
            choice_order=before.choice_order,
            scores=[score for grading in before.gradings for score in grading["scores"]],
        )
        job = self._own(
            self._priced(self._regrade_job, before), work.task, before, stored=stored, overrule=work.overrule
        )
        scratch = Path(tempfile.mkdtemp(dir=self._scratch))
        return Begun(job, scratch, partial(self._finish_regrade, work, before, scratch))

    def _finish_regrade(self, work: Regrade, before: Manifest, scratch: Path) -> Recorded:
        """The manifest is replaced in one step, or not at all."""
        events, folder = read_journal(scratch), Path(work.earlier.folder)
        shutil.rmtree(scratch)
        unchanged = Recorded(str(folder), work.variant, before, events, before)
        outcome = events.ending and events.ending["outcome"]
        if outcome == "completed":
            after = regraded(before, events, self._graders, self._todays_config(before))
        elif outcome == before.outcome and outcome in BROKEN:
            after = before  # the answer itself hangs or crashes its graders, so no resume tries again
        else:
            return unchanged
        after = after.replace(
            grading_hash=self._resume.hashes(work.task)[1],
            task_expected=self._expected(work.task, before.choice_order),
        )
        if _graded_state(after) == _graded_state(before):
            return unchanged
        write_run(folder, after)
        return unchanged._replace(manifest=after)


def _heading(run: Manifest, variant: str, shared: bool) -> str:
    """A shared notebook is one file in many folders, and in each the relative link leads to that run."""
    name, variant = markdown_text(run.experiment_name), markdown_text(shorten(variant, 300))
    if shared:
        return (
            f"## Runs of {name}\n\nVariant {variant}. This notebook made several runs. The one in this "
            "folder has its number, task and answer in [its report](conclusion/report.md)."
        )
    task = f" · task {markdown_text(run.task_id)}" if run.task_id else ""
    return f"## Run {run.run_id} of {name}\n\nVariant {variant}{task} · [report](conclusion/report.md)"


def _read(run: EarlierRun) -> Manifest:
    manifest = read_manifest(run.folder)
    assert manifest
    return manifest


def _graded_state(run: Manifest) -> list[Any]:
    evaluators = [grading.get("evaluators") for grading in run.gradings[-1:]]
    return [
        run.grading_hash,
        run.outcome,
        run.verdict,
        run.result_metrics,
        run.run_metrics,
        run.items,
        evaluators,
    ]


def changed_verdicts(before: Manifest, after: Manifest) -> Iterator[dict[str, Any]]:
    """A row for the run, and for each of its items, whose verdict differs."""
    words = {True: "pass", False: "fail", None: "unknown"}
    run = {
        key: getattr(after, key)
        for key in ("experiment_name", "run_id", "task_id", "variant_id", "repetition")
    }
    rows = [run | {"verdict_before": before.verdict, "verdict": after.verdict, "output": after.output}]
    for old, new in zip(before.items, after.items, strict=True):
        verdicts = {"verdict_before": words[old["passed"]], "verdict": words[new["passed"]]}
        rows.append(run | {"task_id": new["task_id"], **verdicts, "output": new["output"]})
    return (row for row in rows if row["verdict_before"] != row["verdict"])
