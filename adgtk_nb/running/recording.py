"""The runner's side of a run: before it starts, once it has ended, and when it is graded again."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

from ..planning.variants import Variant
from ..redaction import redact, secret_values
from ..scenario.spec import Stored
from ..schema.task import Task
from ..schema.values import to_json
from ..store.archives import pack_folder
from ..store.atomic import now
from ..store.journal import Record, read_journal
from ..store.manifests import conclude, has_gradable_answer, measured_again, regraded
from ..store.reading import Manifest, read_manifest
from ..store.writing import CHANGES, begin_run, highest_run, write_run
from .jobs import Job, regrade_job, run_job
from .machine import git_state
from .past import Past
from .resume import Ledger, Slot

Stop = Callable[[], bool]

SHOWN_INPUT = 500  # characters; enough for a report to say which question it was


class Performer(Protocol):
    """This machine, or a cluster."""

    def perform(self, job: Job, folder: Path, should_stop: Stop) -> None: ...

    def close(self) -> None: ...


class Recorder:
    """Makes one execution's runs. It must hold the experiment's lock; any number of threads may use it."""

    def __init__(self, ledger: Ledger, execution_id: str, pins: dict[str, str]) -> None:
        self._ledger, self._experiment, self._pins = ledger, ledger.experiment, pins
        self._numbers = itertools.count(highest_run(self._experiment.root, self._experiment.name) + 1)
        self._regrade_job = regrade_job(self._experiment)
        self._secrets = secret_values(self._regrade_job.spec.secrets)
        blueprint = redact(to_json(self._experiment.blueprint.to_dict()), self._secrets)
        self._graders = {
            "evaluators": blueprint.get("evaluators", []),
            "pins": {pin.name: pin.digest for pin in self._experiment.grading_pins},
        }
        self._variants: dict[Variant, tuple[Job, dict[str, Any], Manifest]] = {}
        self._shared = {
            "experiment_name": self._experiment.name,
            "execution_id": execution_id,
            "first_repetition": ledger.first_repetition,
            "declared_metrics": self._experiment.declared_metrics,
            "prices": ledger.prices,
            "set_aside": None,
            "graders": self._graders,
            "blueprint": blueprint,
            "environment": {"git": git_state(self._experiment.root)},
        }

    def _of(self, variant: Variant) -> tuple[Job, dict[str, Any], Manifest]:
        """The job, the configuration and the manifest's keys that a variant's runs share."""
        if variant not in self._variants:
            job, config = run_job(self._experiment, variant), self._experiment.configuration(variant)
            setup, setup_hash = self._ledger.setup(variant)
            known = self._shared | {
                "variant_id": variant.id,
                "baseline": variant.baseline,
                "factors": variant.values,
                "plugins": variant.plugins,
                "config_hash": variant.config_hash,
                "setup_hash": setup_hash,
                "setup": setup,
                "pins": self._pins,
                "config_snapshot": to_json(config),
            }
            secrets = secret_values(job.spec.secrets)
            self._variants[variant] = job, redact(config, secrets), redact(known, secrets)
        return self._variants[variant]

    def job(self, variant: Variant) -> Job:
        return self._of(variant)[0]

    def run(self, slot: Slot, performer: Performer, should_stop: Stop) -> tuple[Path, Manifest, Record]:
        job, config, known = self._of(slot.variant)
        task_hash, grading_hash = self._ledger.hashes(slot.task)
        own = {
            "run_id": str(next(self._numbers)),
            "timestamp_start": now(),
            "task_id": slot.task.id,
            "task_input": redact(slot.task.input, self._secrets)[:SHOWN_INPUT],
            "task_expected": self._expected(slot.task),
            "task_category": slot.task.category,
            "task_difficulty": slot.task.difficulty,
            "repetition": slot.repetition,
            "seed": slot.seed,
            "task_hash": task_hash,
            "grading_hash": grading_hash,
        }
        folder = begin_run(self._experiment.root, own | known, config)
        performer.perform(job.on(slot.task, slot.seed, overrule=self._ledger.overrule), folder, should_stop)
        return folder, *conclude(folder)

    def _expected(self, task: Task) -> Any:
        return redact(to_json(task.expected), self._secrets)

    def relabel(self, variant: Variant, run: Past) -> None:
        """Give a standing run today's names and prices, so that it lines up with the new ones."""
        manifest, known = _read(run), self._of(variant)[2]
        manifest |= {key: known[key] for key in ("factors", "baseline", "declared_metrics")}
        write_run(Path(run.folder), measured_again(manifest, self._terms(manifest)))

    def amend(self, run: Past, **keys: Any) -> None:
        write_run(Path(run.folder), _read(run) | keys)

    def _terms(self, manifest: Manifest) -> dict[str, Any]:
        return manifest["config_snapshot"] | {
            "prices": self._ledger.prices,
            "metrics": self._experiment.blueprint.metrics,
        }

    def regrade(
        self, task: Task, run: Past, overrule: bool, performer: Performer, should_stop: Stop
    ) -> tuple[Manifest, Manifest, Record]:
        """The manifest before and after. It is replaced in one step, or not at all."""
        before, folder = _read(run), Path(run.folder)
        stored = Stored(
            answer=before["output"] if has_gradable_answer(before) else None,
            changes=pack_folder(folder / CHANGES),
            deleted=before["deleted_files"],
            items=before["items"],
            scores=[score for grading in before["gradings"] for score in grading["scores"]],
        )
        with tempfile.TemporaryDirectory(prefix="adgtk-nb-regrade-") as scratch:
            job = self._regrade_job.on(task, run.seed, stored=stored, overrule=overrule)
            performer.perform(job, Path(scratch), should_stop)
            record = read_journal(Path(scratch))
        outcome = record.ending and record.ending["outcome"]
        if outcome == "completed":
            after = regraded(before, record, self._graders, self._terms(before))
        elif outcome == before["outcome"] and outcome in ("timeout", "scenario_error"):
            after = dict(before)  # the answer itself hangs or crashes its graders, so no resume tries again
        else:
            return before, before, record
        after |= {"grading_hash": self._ledger.hashes(task)[1], "task_expected": self._expected(task)}
        if _gist(after) == _gist(before):
            return before, before, record
        write_run(folder, after)
        return before, after, record


def _read(run: Past) -> Manifest:
    manifest = read_manifest(run.folder)
    assert manifest
    return manifest


def _gist(manifest: Manifest) -> list[Any]:
    keys = ("grading_hash", "outcome", "verdict", "result_metrics", "run_metrics", "items")
    return [*(manifest[key] for key in keys), *(it.get("evaluators") for it in manifest["gradings"][-1:])]


def changed_verdicts(before: Manifest, after: Manifest) -> Iterator[dict[str, Any]]:
    """A row for the run, and for each of its items, whose verdict differs."""
    words = {True: "pass", False: "fail", None: "unknown"}
    run = {key: after[key] for key in ("experiment_name", "run_id", "task_id", "variant_id", "repetition")}
    rows = [
        run | {"verdict_before": before["verdict"], "verdict": after["verdict"], "output": after["output"]}
    ]
    for old, new in zip(before["items"], after["items"], strict=True):
        verdicts = {"verdict_before": words[old["passed"]], "verdict": words[new["passed"]]}
        rows.append(run | {"task_id": new["task_id"], **verdicts, "output": new["output"]})
    return (row for row in rows if row["verdict_before"] != row["verdict"])
