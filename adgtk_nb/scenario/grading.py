"""Applying a blueprint's evaluators."""

import traceback
from collections.abc import Sequence
from typing import Any

from ..errors import AdgtkError
from ..formatting import brief
from ..schema.digests import digest
from ..schema.task import Task
from ..store.atomic import now
from ..store.manifest import Grading, Item, StoredScore
from ..store.metrics import score_metrics
from . import workspace
from .building import build_once
from .context import run_context
from .event_loop import call
from .results import Answer, Score, measured
from .spec import BuildRequest
from .tracking import ObservationWriter


def as_bool(value: Any, what: str) -> bool:
    simple = measured(value) if hasattr(value, "tolist") else value
    if isinstance(simple, int | float) and simple in (0, 1):
        return bool(simple)
    raise AdgtkError(f"{what} should be True or False, not {brief(value)}")


def grade(task: Task, answer: Answer, earlier: Sequence[StoredScore] = ()) -> Grading:
    """An evaluator's own failure is the grading's `error`, and leaves the verdict unknown."""
    spec, scores = run_context().spec, list[StoredScore]()
    grading: Grading = {"timestamp": now(), "scores": scores, "error": None, "verdict": "unknown"}
    for evaluator in spec.evaluators:
        try:
            scores.append(_score(evaluator, task, answer, earlier))
        except (Exception, SystemExit) as error:
            kind = "" if isinstance(error, AdgtkError) else f"{type(error).__name__}: "
            note = grading["note"] = f"the evaluator {evaluator.name!r} failed: {kind}{error}"
            grading["error"] = {
                "type": type(error).__name__,
                "message": note,
                "traceback": traceback.format_exc(),
            }
            return grading
    if not scores:
        lack = "the blueprint has no `evaluators`; add one and regrade"
        return grading | {
            "verdict": "inconclusive",
            "note": lack if spec.folder else "a scratch run has no evaluators",
        }
    failures = [f"{it['evaluator']}: {it['note'] or 'failed'}" for it in scores if not it["passed"]]
    return grading | {"verdict": "fail" if failures else "pass", "note": "; ".join(failures)}


def _score(
    evaluator: BuildRequest, task: Task, answer: Answer, earlier: Sequence[StoredScore]
) -> StoredScore:
    """A model's score is paid for, so an `earlier` one is reused for the same arguments and answer key."""
    asks_a_model = "server" in evaluator.locator.needs
    terms = digest([evaluator.arguments, task.expected]) if asks_a_model else None
    for paid in earlier:
        if terms and paid.get("terms") == terms:
            return paid | {"evaluator": evaluator.name}
    built = build_once(evaluator)
    said = call(getattr(built, "evaluate", built), task, answer)
    score = said if isinstance(said, Score) else Score(said)
    stored: StoredScore = {
        "evaluator": evaluator.name,
        "adapter": evaluator.locator.id if evaluator.locator.builtin else None,
        "passed": as_bool(score.passed, "what it returns, unless that is a Score,"),
        "value": None if score.value is None else measured(float(score.value)),
        "note": str(score.note or ""),
        "model_labelled": asks_a_model,
    }
    if terms:
        stored["terms"] = terms
    return stored


def grade_item(item: Item) -> Item:
    """The item with the evaluators' verdict. If one fails it has none, and the notebook goes on."""
    own = run_context().spec.task
    task = Task(item["task_id"], item["input"] or "", item["expected"])
    task = own if own.id == task.id and task.expected is None else task
    grading = grade(task, Answer(item["output"]), item.get("scores", []))
    if grading["error"]:
        ObservationWriter("run").warn(f"item {item['task_id']}: {grading['note']}")
    return item | {
        "passed": {"pass": True, "fail": False}.get(grading["verdict"]),
        "metrics": item["metrics"] | score_metrics(grading),
        "model_labelled": any(score["model_labelled"] for score in grading["scores"]),
        "scores": grading["scores"],
        "error": grading["note"] if grading["error"] else None,
    }


def regrade() -> None:
    """Grade what an earlier run stored. It builds no agent."""
    spec = run_context().spec
    assert spec.stored
    if spec.stored.changes or spec.stored.deleted:
        workspace.restore_changes(run_context().workspace, spec.stored)
    if spec.stored.answer is not None:
        run_context().record("grading", grade(spec.task, Answer(spec.stored.answer), spec.stored.scores))
    for item in spec.stored.items:
        run_context().record("item", grade_item(item) if spec.grades(item) else item)
