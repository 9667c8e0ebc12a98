"""Applying a blueprint's evaluators."""

import traceback
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from ..errors import AdgtkError
from ..formatting import brief
from ..schema.digests import digest
from ..schema.task import Task
from ..store.atomic import now
from ..store.manifests import score_metrics
from . import current, workspace
from .building import build
from .loops import call
from .results import Answer, Score, measured
from .tracking import ObservationWriter


def as_bool(value: Any, what: str) -> bool:
    simple = measured(value) if hasattr(value, "tolist") else value
    if isinstance(simple, int | float) and simple in (0, 1):
        return bool(simple)
    raise AdgtkError(f"{what} should be True or False, not {brief(value)}")


@cache
def _evaluator(index: int) -> Callable[[Task, Answer], Any]:
    built = build(current.spec().evaluators[index])
    return getattr(built, "evaluate", built)


def grade(task: Task, answer: Answer, earlier: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
    """A grading. An evaluator's own failure is its `error`, and leaves the verdict unknown.

    A judge is paid for, so its `earlier` score stands while its arguments and the expected answer do.
    """
    scores: list[dict[str, Any]] = []
    grading = {"timestamp": now(), "scores": scores, "error": None}
    for index, order in enumerate(current.spec().evaluators):
        adapter = order.locator.id if order.locator.builtin else None
        terms = {"terms": digest([order.arguments, task.expected])} if adapter == "judge" else {}
        if terms and (paid := next((it for it in earlier if it.get("terms") == terms["terms"]), None)):
            scores.append(paid | {"evaluator": order.name})
            continue
        try:
            said = call(_evaluator(index), task, answer)
            score = said if isinstance(said, Score) else Score(said)
            passed = as_bool(score.passed, "what it returns, unless that is a Score,")
            value = None if score.value is None else measured(float(score.value))
        except (Exception, SystemExit) as error:
            kind = "" if isinstance(error, AdgtkError) else f"{type(error).__name__}: "
            note = f"the evaluator {order.name!r} failed: {kind}{error}"
            failed = {"type": type(error).__name__, "message": note, "traceback": traceback.format_exc()}
            return grading | {"verdict": "unknown", "note": note, "error": failed}
        said = {"evaluator": order.name, "adapter": adapter, "passed": passed, "value": value}
        scores.append(said | terms | {"note": str(score.note or ""), "model_labelled": adapter == "judge"})
    if not scores:
        lack = "the blueprint has no `evaluators`; add one and regrade"
        note = lack if current.spec().folder else "a scratch run has no evaluators"
        return grading | {"verdict": "inconclusive", "note": note}
    failures = [
        f"{score['evaluator']}: {score['note'] or 'failed'}" for score in scores if not score["passed"]
    ]
    return grading | {"verdict": "fail" if failures else "pass", "note": "; ".join(failures)}


def grade_item(item: dict[str, Any]) -> dict[str, Any]:
    """The item with the evaluators' verdict. If one fails it has none, and the notebook goes on."""
    own = current.spec().task
    task = Task(item["task_id"], item["input"] or "", item["expected"])
    task = own if own.id == task.id and task.expected is None else task
    grading = grade(task, Answer(item["output"]), item.get("scores", ()))
    if grading["error"]:
        ObservationWriter("run").warn(f"item {item['task_id']}: {grading['note']}")
    return item | {
        "passed": {"pass": True, "fail": False}.get(grading["verdict"]),
        "metrics": item["metrics"] | score_metrics(grading),
        "model_labelled": any(score["model_labelled"] for score in grading["scores"]),
        "scores": grading["scores"],
        "error": grading["error"] and grading["note"],
    }


def regrade() -> None:
    """What the built-in notebook for regrading does. It builds no agent."""
    spec = current.spec()
    assert spec.stored
    workspace.restore_changes(spec.workspace, spec.stored)
    if spec.stored.answer is not None:
        current.record("grading", grade(spec.task, Answer(spec.stored.answer), spec.stored.scores))
    for item in spec.stored.items:
        current.record("item", grade_item(item) if spec.grades(item) else item)
