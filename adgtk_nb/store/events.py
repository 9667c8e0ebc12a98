"""What happens in a run, and the manifest that it adds up to."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NotRequired, TypedDict

from ..blueprint.schema.values import as_text
from .manifest import BROKEN, Grading, Item, Manifest, Observation, Outcome, RunError, is_judges, is_turn, now
from .metrics import remeasure, score_metrics

_NO_RESULT: dict[str, Any] = {
    "metrics": {},
    "verdict": "inconclusive",
    "verdict_note": "the notebook did not call run.finish",
    "tags": {},
    "summary": "",
}


class RunEnd(TypedDict):
    """How a run ended, as the runner judges it."""

    outcome: Outcome
    error: NotRequired[RunError]
    again: NotRequired[Literal["later", "alone"]]  # how another attempt could end otherwise


def failure(outcome: Outcome, type: str, message: str, traceback: str = "") -> RunEnd:
    return {"outcome": outcome, "error": {"type": type, "message": message, "traceback": traceback}}


@dataclass
class Events:
    """A run's events, by name. The lists gather; for the rest the last event counts."""

    observation: list[Observation] = field(default_factory=list)
    response: list[dict[str, Any]] = field(default_factory=list)
    series: list[dict[str, Any]] = field(default_factory=list)
    unanswered: dict[str, dict[str, Any]] = field(default_factory=dict)  # `request` events, by digest
    item: list[Item] = field(default_factory=list)
    answer: dict[str, Any] | None = None
    grading: Grading | None = None
    result: dict[str, Any] | None = None
    changed_data: dict[str, Any] | None = None
    fatal: str | None = None

    def add(self, event: str, data: Any) -> None:
        if event == "request":
            self.unanswered[data["digest"]] = data
        elif isinstance(getattr(self, event), list):
            getattr(self, event).append(data)
        else:
            setattr(self, event, data)
        if event == "observation":
            self._observed(data)

    def _observed(self, observation: Observation) -> None:
        self.unanswered.pop(observation.get("request_digest") or observation.get("answers", ""), None)
        if "request_digest" in observation:  # the code has found another model, or other parameters
            for digest, request in list(self.unanswered.items()):
                if request.get("kind") in ("model", "parameter"):
                    del self.unanswered[digest]
        elif is_turn(observation) and any(_repeats(observation, seen) for seen in self.observation):
            observation["repeated"] = True


def _repeats(reported: Observation, seen: Observation) -> bool:
    """Whether a turn that the user's code reports is one that the gateway has recorded already."""
    if "request_digest" not in seen or is_judges(seen) != is_judges(reported):
        return False
    same_tokens = all(reported[key] == seen[key] for key in ("tokens_in", "tokens_out"))
    return same_tokens or reported["model"] in (None, seen["model"], seen["requested_model"])


def ended(started: Manifest, events: Events, end: RunEnd | None) -> Manifest:
    """The manifest of a run that has ended. It has no `end` if its execution was killed."""
    killed = failure("cancelled", "Killed", "the execution was killed during this run")
    end = end or ({"outcome": "completed"} if events.result else killed)
    result, error = events.result or _NO_RESULT, end.get("error")
    run = replace(
        started,
        timestamp_end=started.timestamp_end or started.timestamp_start,
        status=_status(end["outcome"]),
        outcome=end["outcome"],
        verdict=_verdict(end["outcome"], result["verdict"]),
        verdict_note=error["message"] if error else result["verdict_note"],
        error=error,
        verification=_verification(started.plugins, events.response),
        observed={name: value for seen in events.response for name, value in seen["observed"].items()},
        output=events.answer["text"] if events.answer else None,
        deleted_files=events.answer["deleted"] if events.answer else [],
        changed_data=events.changed_data["variable"] if events.changed_data else None,
        gradings=[events.grading] if events.grading else [],
        result_metrics=started.result_metrics | result["metrics"],
        summary=result["summary"],
        tags=result["tags"],
        items=events.item,
        observations=_without_replays(events.observation),
    )
    remeasure(run)
    return run


def _status(outcome: Outcome) -> str:
    """ADGTK's coarser word for an outcome."""
    return {"completed": "complete", "cancelled": "incomplete"}.get(outcome, "failed")


def _verdict(outcome: Outcome, own_verdict: str) -> str:
    if outcome == "completed":
        return own_verdict
    return "fail" if outcome in BROKEN else "unknown"


def _verification(requested: dict[str, Any], responses: list[dict[str, Any]]) -> str | None:
    if not requested:
        return None
    pairs = [(value, reply["signals"].get(id)) for id, value in requested.items() for reply in responses]
    for asked, seen in pairs:
        if seen is not None and seen != asked and as_text(seen).lower() != as_text(asked).lower():
            return "mismatch"
    return "verified" if pairs and all(seen is not None for _, seen in pairs) else "unverified"


def regraded(run: Manifest, events: Events) -> Manifest:
    """The manifest with one more grading, by its `graders`, which its verdicts then follow."""
    unchanged: Grading = {"timestamp": now(), "scores": [], "verdict": str(run.verdict), "error": None}
    grading = (events.grading or unchanged).copy()
    grading.update(run.graders)
    new = replace(run, observations=_without_replays(run.observations + events.observation))
    new.gradings = [*run.gradings, grading]
    if events.item:
        new.items = events.item
        grading["items"] = [item["passed"] for item in events.item]
        if not any("items" in earlier for earlier in run.gradings):  # those were the notebook's own verdicts
            first = unchanged | {"timestamp": str(run.timestamp_end)}
            first["items"] = [item["passed"] for item in run.items]
            new.gradings.insert(0, first)
    if events.grading:
        stale = {name for earlier in run.gradings for name in score_metrics(earlier)}
        kept = {name: value for name, value in run.result_metrics.items() if name not in stale}
        new.result_metrics = kept | score_metrics(grading)
        new.outcome = "evaluation_error" if grading["error"] else "completed"
        new.status = _status(new.outcome)
        new.verdict, new.verdict_note, new.error = grading["verdict"], grading["note"], grading["error"]
    remeasure(new)
    return new


def _without_replays(observations: list[Observation]) -> list[Observation]:
    """A run that is graded again reuses its own turns. Each stays once, marked `replayed`."""
    kept: list[Observation] = []
    places: dict[str | None, int] = {}
    for observation in observations:
        digest = observation.get("request_digest")
        if observation.get("reused") and digest in places:
            kept[places[digest]] = kept[places[digest]] | {"replayed": True}
        else:
            places[digest] = len(kept)
            kept.append(observation)
    return kept
