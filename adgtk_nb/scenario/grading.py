"""Applying a blueprint's evaluators."""

import math
import traceback
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

from ..blueprint.schema.descriptors import BUILTIN_METRICS
from ..blueprint.schema.digests import digest
from ..blueprint.schema.task import Task
from ..components.component import Component
from ..datasets.choice_keys import in_order
from ..errors import AdgtkError
from ..formatting import brief
from ..store.manifest import Grading, Item, StoredScore, is_gradable, now
from ..store.metrics import score_metrics
from . import workspace
from .context import as_evaluator, run_context
from .process.building import build_once
from .process.event_loop import call
from .results import Answer, Score, measured
from .tracking import warn


def _from_numpy(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def as_bool(value: Any, what: str) -> bool:
    plain = _from_numpy(value)
    if isinstance(plain, int | float) and plain in (0, 1):
        return bool(plain)
    raise AdgtkError(f"{what} should be True or False, not {brief(value)}")


def grade(task: Task, answer: Answer, earlier: Sequence[StoredScore] = ()) -> Grading:
    """A required evaluator's own failure is the grading's `error`, and leaves the verdict unknown."""
    spec = run_context().spec
    scores: list[StoredScore] = []
    grading: Grading = {"timestamp": now(), "scores": scores, "error": None, "verdict": "unknown"}
    for evaluator in spec.evaluators:
        try:
            score = _score(evaluator, task, answer, earlier)
        except (Exception, SystemExit) as error:
            kind = "" if isinstance(error, AdgtkError) else f"{type(error).__name__}: "
            note = f"the evaluator {evaluator.name!r} failed: {kind}{error}"
            if evaluator.required:
                trace = traceback.format_exc()
                grading["error"] = {"type": type(error).__name__, "message": note, "traceback": trace}
                return grading | {"note": note}
            warn(note)
            score = _stored(evaluator, None, None, note) | {"error": True}
        scores.append(score if evaluator.required else score | {"required": False})
    _separate_metrics(scores)
    if not scores:
        note = "the blueprint has no `evaluators`; add one and regrade"
        if spec.is_scratch:
            note = "a scratch run has no evaluators"
        return grading | {"verdict": "inconclusive", "note": note}
    deciding = [score for score in scores if score.get("required", True) and score["passed"] is not None]
    if not deciding:
        return grading | {"verdict": "inconclusive", "note": ""}
    failures = [
        f"{score['evaluator']}: {score['note'] or 'failed'}" for score in deciding if not score["passed"]
    ]
    return grading | {"verdict": "fail" if failures else "pass", "note": "; ".join(failures)}


def _score(evaluator: Component, task: Task, answer: Answer, earlier: Sequence[StoredScore]) -> StoredScore:
    """A judge's reply is paid for, so an `earlier` one is read again for the same arguments and key."""
    context = run_context()
    own = [score for score in earlier if score["evaluator"] == evaluator.name]
    if context.spec.keeps_scores and not evaluator.builtin and own and not own[-1].get("error"):
        return own[-1]
    is_runs_task = task is context.spec.task  # else an item, beside which others are still being answered
    if context.choice_order and is_runs_task:  # every evaluator sees the letters that were shown
        task = in_order(task, context.choice_order)
    terms = digest([evaluator.arguments, task.expected]) if "server" in evaluator.needs else None
    with as_evaluator(every_thread=is_runs_task):
        built = build_once(evaluator)
        paid = [built.read_note(score["note"]) for score in earlier if terms and score.get("terms") == terms]
        result = next(filter(None, paid), None) or call(getattr(built, "evaluate", built), task, answer)
    stored = _read_result(evaluator, result)
    return stored | {"terms": terms} if terms else stored


def _read_result(evaluator: Component, result: Any) -> StoredScore:
    """The type tells a verdict from a measurement: a bool is a verdict, and a number never is."""
    if isinstance(result, Score):
        passed = None if result.passed is None else as_bool(result.passed, "a Score's `passed`")
        value = None if result.value is None else measured(float(result.value))
        stored = _stored(evaluator, passed, value, str(result.note or ""))
        return stored | {"problem": result.problem} if result.problem else stored
    if isinstance(result, Mapping):
        values = {str(key): _from_numpy(value) for key, value in result.items()}
        passed = next((values[key] for key in ("pass", "passed") if isinstance(values.get(key), bool)), None)
        notes = [values.pop(key) for key in ("note", "reason") if isinstance(values.get(key), str)]
        metrics = {key: _number(value) for key, value in values.items() if value is not None}
        return _stored(evaluator, passed, None, "; ".join(notes)) | {"metrics": metrics}
    plain = _from_numpy(result)
    if isinstance(plain, bool):
        return _stored(evaluator, plain, None)
    return _stored(evaluator, None, _number(plain))


def _separate_metrics(scores: list[StoredScore]) -> None:
    """Put the evaluator's name before each key of its mapping that another metric has too."""
    uses = Counter(name for score in scores for name in score.get("metrics", [score["evaluator"]]))
    for score in scores:
        if "metrics" in score:
            score["metrics"] = {
                f"{score['evaluator']}_{key}" if uses[key] > 1 or key in BUILTIN_METRICS else key: value
                for key, value in score["metrics"].items()
            }


def _number(value: Any) -> float | None:
    plain = _from_numpy(value)
    if not isinstance(plain, Real | Decimal):
        raise AdgtkError(
            f"it should return True or False, a number, a mapping of numbers or a Score, not {brief(value)}"
        )
    return float(plain) if math.isfinite(plain) else None


def _stored(evaluator: Component, passed: bool | None, value: float | None, note: str = "") -> StoredScore:
    return {
        "evaluator": evaluator.name,
        "adapter": evaluator.id if evaluator.builtin else None,
        "passed": passed,
        "value": value,
        "note": note,
        "model_labelled": "server" in evaluator.needs,
    }


def record_item(item: Item) -> None:
    """With the evaluators' verdict, if the item leaves that to them."""
    context = run_context()
    if context.spec.evaluators and is_gradable(item, context.spec.overrule):
        item = _graded(item)
    context.record("item", item)


def _graded(item: Item) -> Item:
    """If an evaluator fails, the item has no verdict, and the notebook goes on."""
    own = run_context().spec.task
    task = Task(item["task_id"], item["input"] or "", item["expected"])
    task = own if own.id == task.id and task.expected is None else task
    grading = grade(task, Answer(item["output"]), item.get("scores", []))
    if grading["error"]:
        warn(f"item {item['task_id']}: {grading['note']}")
    return item | {
        "passed": {"pass": True, "fail": False}.get(grading["verdict"]),
        "metrics": item["metrics"] | score_metrics(grading),
        "model_labelled": any(score["model_labelled"] for score in grading["scores"]),
        "scores": grading["scores"],
        "error": grading["note"] if grading["error"] else None,
    }


def regrade() -> None:
    """Grade what an earlier run stored. It builds no agent."""
    context = run_context()
    stored = context.spec.stored
    assert stored
    context.choice_order = stored.choice_order
    if context.spec.stored_changes or stored.deleted_files:
        workspace.restore_changes(context.workspace, context.spec.stored_changes, stored.deleted_files)
    if stored.has_gradable_answer:
        earlier = [score for grading in stored.gradings for score in grading["scores"]]
        context.record("grading", grade(context.spec.task, Answer(stored.output), earlier))
    for item in stored.items:
        record_item(item)
