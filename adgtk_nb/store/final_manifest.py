"""Turning a run's journal into its manifest, and adding a new grading to a manifest."""

from pathlib import Path
from statistics import mean, pstdev
from typing import Any

from ..blueprint.schema.values import as_text
from .counting import BROKEN
from .journal import Events, RunEnd, failure, read_journal, without_replays
from .manifest import Graders, Grading, Manifest, Outcome, now
from .metrics import Config, remeasured, score_metrics
from .writing import read_started, write_run, write_series

_KILLED = failure("cancelled", "Killed", "the execution was killed during this run")
_NOT_FINITE = ("nan", "inf", "-inf")  # as Jupyter sends such a number, since JSON has none
_NO_RESULT: dict[str, Any] = {
    "metrics": {},
    "verdict": "inconclusive",
    "verdict_note": "the notebook did not call run.finish",
    "tags": {},
    "summary": "",
}


def conclude(folder: Path) -> tuple[Manifest, Events]:
    """Write the manifest of a run that has ended, or whose execution was killed."""
    started, graders = read_started(folder)
    events = read_journal(folder)
    end: RunEnd = events.ending or ({"outcome": "completed"} if events.result else _KILLED)
    result, error = events.result or _NO_RESULT, end.get("error")
    summaries, artifacts = _store_series(folder, events.series)
    scraps = {name: None if it in _NOT_FINITE else it for name, it in end.get("scraps", {}).items()}
    manifest = started.replace(
        timestamp_start=end.get("timestamp_start", started.timestamp_start),
        timestamp_end=end.get("timestamp_end", started.timestamp_start),
        duration_seconds=end.get("duration_seconds"),
        active_seconds=end.get("active_seconds"),
        attempts=events.attempts,
        status=_status(end["outcome"]),
        outcome=end["outcome"],
        verdict=_verdict(end["outcome"], result["verdict"]),
        verdict_note=error["message"] if error else result["verdict_note"],
        error=error,
        verification=_verification(started.plugins, events.response),
        observed={name: value for it in events.response for name, value in it["observed"].items()},
        output=events.answer["text"] if events.answer else None,
        deleted_files=events.answer["deleted"] if events.answer else [],
        gradings=[events.grading | graders] if events.grading else [],
        result_metrics=scraps | result["metrics"],
        summary=result["summary"],
        tags=result["tags"],
        metric_summaries=summaries,
        items=events.item,
        observations=events.observation,
        artifacts=artifacts,
        environment=started.environment | end.get("environment", {}),
    )
    manifest = remeasured(manifest, manifest.config_snapshot)
    write_run(folder, manifest)
    return manifest, events


def _status(outcome: Outcome) -> str:
    """ADGTK's coarser word for an outcome."""
    return {"completed": "complete", "cancelled": "incomplete"}.get(outcome, "failed")


def _verdict(outcome: Outcome, own_verdict: str) -> str:
    if outcome == "completed":
        return own_verdict
    return "fail" if outcome in BROKEN else "unknown"


def _store_series(folder: Path, events: list[dict[str, Any]]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Write each series' file. Returns their summaries, and all of the run's artifacts."""
    series: dict[str, list[float | None]] = {}
    for event in events:
        series.setdefault(event["label"], []).extend(event["values"])
    purposes = {event["label"]: event["purpose"] for event in events}
    files = {write_series(folder, label, values): purposes[label] for label, values in series.items()}
    for kind in ("datasets", "images", "other"):
        files |= {path: kind for path in sorted((folder / kind).rglob("*")) if path.is_file()}
    artifacts = [
        {
            "path": path.relative_to(folder.parents[1]).as_posix(),
            "purpose": purpose,
            "size_bytes": path.stat().st_size,
        }
        for path, purpose in files.items()
    ]
    return {label: _summary(label, values) for label, values in series.items()}, artifacts


def _summary(label: str, values: list[float | None]) -> dict[str, Any]:
    known = [value for value in values if value is not None]
    summary: dict[str, Any] = {"label": label, "n": len(known)}
    if not known:
        return summary | dict.fromkeys(("mean", "std", "min", "max"))
    return summary | {"mean": mean(known), "std": pstdev(known), "min": min(known), "max": max(known)}


def _verification(requested: dict[str, Any], responses: list[dict[str, Any]]) -> str | None:
    if not requested:
        return None
    pairs = [(value, it["signals"].get(id)) for id, value in requested.items() for it in responses]
    for asked, seen in pairs:
        if seen is not None and seen != asked and as_text(seen).lower() != as_text(asked).lower():
            return "mismatch"
    return "verified" if pairs and all(seen is not None for _, seen in pairs) else "unverified"


def regraded(run: Manifest, events: Events, graders: Graders, config: Config) -> Manifest:
    """The manifest with one more grading, which its verdicts then follow."""
    earlier = run.gradings
    unchanged: Grading = {"timestamp": now(), "scores": [], "verdict": str(run.verdict), "error": None}
    grading = (events.grading or unchanged).copy()
    grading.update(graders)
    new = run.replace(observations=without_replays(run.observations + events.observation))
    if events.item:
        new = new.replace(items=events.item)
        grading["items"] = [item["passed"] for item in events.item]
        if not any("items" in it for it in earlier):  # the first verdicts were the notebook's own
            first = unchanged | {"timestamp": str(run.timestamp_end), "pins": run.pins}
            first["items"] = [item["passed"] for item in run.items]
            earlier = [first, *earlier]
    if events.grading:
        outcome: Outcome = "evaluation_error" if grading["error"] else "completed"
        stale = {name for it in earlier for name in score_metrics(it)}
        kept = {name: value for name, value in run.result_metrics.items() if name not in stale}
        new = new.replace(
            outcome=outcome,
            status=_status(outcome),
            verdict=grading["verdict"],
            verdict_note=grading["note"],
            error=grading["error"],
            result_metrics=kept | score_metrics(grading),
        )
    return remeasured(new.replace(gradings=[*earlier, grading]), config)
