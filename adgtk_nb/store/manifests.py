"""Turning a run's journal into its manifest, and bringing a manifest up to a new grading."""

import math
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..schema.values import as_text
from .atomic import now
from .journal import Record, read_journal
from .reading import FORMAT_VERSION, Manifest
from .writing import read_started, write_run, write_series

# outcome: status, and the verdict unless it is the scenario's
OUTCOMES = {
    "completed": ("complete", None),
    "scenario_error": ("failed", "fail"),
    "timeout": ("failed", "fail"),
    "infrastructure_error": ("failed", "unknown"),
    "evaluation_error": ("failed", "unknown"),
    "cancelled": ("incomplete", "unknown"),
}
JUDGE_TAG = "component:judge"

_NO_RESULT = {
    "metrics": {},
    "verdict": "inconclusive",
    "verdict_note": "the notebook did not call run.finish",
    "tags": {},
    "summary": "",
}


def failure(outcome: str, type: str, message: str, traceback: str = "") -> dict[str, Any]:
    """The `ending` of a run that did not complete."""
    return {"outcome": outcome, "error": {"type": type, "message": message, "traceback": traceback}}


def conclude(folder: Path) -> tuple[Manifest, Record]:
    """Write the manifest of a run that has ended, or whose execution was killed."""
    started, record = read_started(folder), read_journal(folder)
    killed = failure("cancelled", "Killed", "the execution was killed during this run")
    ending = record.ending or ({"outcome": "completed"} if record.result else killed)
    result = record.result or _NO_RESULT
    status, verdict = OUTCOMES[ending["outcome"]]
    error = ending.get("error")
    graders = started.pop("graders")
    summaries, artifacts = _store_series(folder, record.series)
    manifest = {
        "manifest_version": "1.0",
        "format_version": FORMAT_VERSION,
        **started,
        "timestamp_start": ending.get("timestamp_start", started["timestamp_start"]),
        "timestamp_end": ending.get("timestamp_end", started["timestamp_start"]),
        "duration_seconds": ending.get("duration_seconds"),
        "active_seconds": ending.get("active_seconds"),
        "attempts": record.attempts,
        "status": status,
        "outcome": ending["outcome"],
        "verdict": verdict or result["verdict"],
        "verdict_note": error["message"] if error else result["verdict_note"],
        "error": error,
        "verification": _verification(started["plugins"], record.response),
        "observed": {
            name: value for response in record.response for name, value in response["observed"].items()
        },
        "output": record.answer and record.answer["text"],
        "deleted_files": record.answer["deleted"] if record.answer else [],
        "gradings": [record.grading | graders] if record.grading else [],
        "result_metrics": ending.get("scraps", {}) | result["metrics"],
        "summary": result["summary"],
        "tags": result["tags"],
        "metric_summaries": summaries,
        "items": record.item,
        "observations": record.observation,
        "artifacts": artifacts,
        "environment": started["environment"] | ending.get("environment", {}),
    }
    manifest["run_metrics"] = run_metrics(manifest, manifest["config_snapshot"])
    write_run(folder, manifest)
    return manifest, record


def _store_series(folder: Path, events: list[dict[str, Any]]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    series: dict[str, list[float | None]] = {}
    for event in events:
        series.setdefault(event["label"], []).extend(event["values"])
    purposes = {write_series(folder, label, series[label]): purpose for label, purpose in _purposes(events)}
    for kind in ("datasets", "images", "other"):
        purposes |= {path: kind for path in sorted((folder / kind).rglob("*")) if path.is_file()}
    artifacts = [
        {
            "path": path.relative_to(folder.parents[1]).as_posix(),
            "purpose": purpose,
            "size_bytes": path.stat().st_size,
        }
        for path, purpose in purposes.items()
    ]
    return {label: _summary(label, values) for label, values in series.items()}, artifacts


def _purposes(events: list[dict[str, Any]]) -> Iterable[tuple[str, str]]:
    return {event["label"]: event["purpose"] for event in events}.items()


def _summary(label: str, values: list[float | None]) -> dict[str, Any]:
    known = [value for value in values if value is not None]
    figures: dict[str, Any] = {"mean": statistics.mean, "std": statistics.pstdev, "min": min, "max": max}
    return {"label": label, "n": len(known)} | {
        name: of(known) if known else None for name, of in figures.items()
    }


def _verification(requested: dict[str, Any], responses: list[dict[str, Any]]) -> str | None:
    if not requested:
        return None
    pairs = [
        (value, response["signals"].get(id)) for id, value in requested.items() for response in responses
    ]
    if any(
        seen is not None and seen != asked and as_text(seen).lower() != as_text(asked).lower()
        for asked, seen in pairs
    ):
        return "mismatch"
    return "verified" if pairs and all(seen is not None for _, seen in pairs) else "unverified"


def turns(manifest: Manifest) -> list[dict[str, Any]]:
    return [observation for observation in manifest["observations"] if observation["kind"] == "agent_turn"]


def run_metrics(manifest: Manifest, config: dict[str, Any]) -> dict[str, float]:
    """The built-in metrics. One that any turn failed to report is left out, since a part is not a total."""
    own = [turn for turn in turns(manifest) if JUDGE_TAG not in turn["tags"]]
    tokens_in, tokens_out = (_total(turn[key] for turn in own) for key in ("tokens_in", "tokens_out"))
    scores = manifest["gradings"][-1]["scores"] if manifest["gradings"] else []
    on_request = {
        "task_success_rate": {"pass": 1.0, "fail": 0.0}.get(manifest["verdict"]),
        "execution_time": manifest["active_seconds"],
    }
    found = {name: value for name, value in on_request.items() if name in config["metrics"]} | {
        "hidden_test_pass_rate": next(
            (score["value"] for score in scores if score["adapter"] == "pytest"), None
        ),
        "input_tokens": tokens_in,
        "output_tokens": tokens_out,
        "total_tokens": _total([tokens_in, tokens_out]),
        "cost": _total(turn_cost(turn, config) for turn in own),
        "grading_cost": _total(
            turn_cost(turn, config) for turn in turns(manifest) if JUDGE_TAG in turn["tags"]
        ),
    }
    return {name: value for name, value in found.items() if value is not None}


def _total(parts: Iterable[Any]) -> Any:
    known = list(parts)
    return sum(known) if known and all(isinstance(part, int | float) for part in known) else None


def configured_model(config: dict[str, Any]) -> Any:
    return (config["agent"] or {"config": {}})["config"].get("model") or config["init_config"].get("model")


def turn_cost(turn: dict[str, Any], config: dict[str, Any]) -> float | None:
    """At the price of the model that was asked for; behind a router, of the one that answered."""
    names = [turn.get("requested_model"), turn["model"]]
    if config["runtime"] and config["runtime"]["mode"] == "router":
        names.reverse()
    if JUDGE_TAG not in turn["tags"]:
        names.append(configured_model(config))
    price = next((config["prices"][str(name)] for name in names if str(name) in config["prices"]), None)
    if price is None or _total([turn["tokens_in"], turn["tokens_out"]]) is None:
        return None
    return math.fsum([turn["tokens_in"] * price["input"], turn["tokens_out"] * price["output"]]) / 1e6


def has_gradable_answer(manifest: Manifest) -> bool:
    """Whether the run's verdict is, or would have been, the evaluators' word on a stored answer."""
    if manifest.get("output") is None:
        return False
    if manifest["outcome"] == "completed":  # unless the scenario overruled them
        return bool(manifest["gradings"]) and manifest["gradings"][-1]["verdict"] == manifest["verdict"]
    only_grading_was_left = manifest["config_snapshot"]["factory_id"] == "agent-task"
    return manifest["outcome"] == "evaluation_error" or (
        only_grading_was_left and manifest["outcome"] != "infrastructure_error"
    )


def is_gradable(item: dict[str, Any], overrule: bool) -> bool:
    return item["output"] is not None and (overrule or item["own_verdict"] is None)


def regraded(manifest: Manifest, record: Record, graders: dict[str, Any], config: dict[str, Any]) -> Manifest:
    """The manifest with one more grading, which its verdicts then follow."""
    earlier = manifest["gradings"]
    new = manifest | {"observations": manifest["observations"] + record.observation}
    grading = record.grading or {
        "timestamp": now(),
        "scores": [],
        "verdict": manifest["verdict"],
        "error": None,
    }
    grading = grading | graders
    if record.item:
        new["items"] = record.item
        grading["items"] = [item["passed"] for item in new["items"]]
        if not any("items" in it for it in earlier):  # the first verdicts were the notebook's own
            first = {
                "timestamp": manifest["timestamp_end"],
                "pins": manifest["pins"],
                "scores": [],
                "error": None,
            }
            earlier = [
                first | {"verdict": manifest["verdict"], "items": [it["passed"] for it in manifest["items"]]},
                *earlier,
            ]
    if record.grading:
        outcome = "evaluation_error" if grading["error"] else "completed"
        stale = {score["evaluator"] for it in earlier for score in it["scores"]}
        kept = {name: value for name, value in manifest["result_metrics"].items() if name not in stale}
        new |= {
            "outcome": outcome,
            "status": OUTCOMES[outcome][0],
            "verdict": grading["verdict"],
            "verdict_note": grading["note"],
            "error": grading["error"],
            "result_metrics": kept | score_metrics(grading),
        }
    new["gradings"] = [*earlier, grading]
    return measured_again(new, config)


def measured_again(manifest: Manifest, config: dict[str, Any]) -> Manifest:
    """The manifest with the built-in metrics of its latest grading, at the prices in `config`."""
    kept = {name: value for name, value in manifest["run_metrics"].items() if name == "execution_time"}
    return manifest | {"prices": config["prices"], "run_metrics": kept | run_metrics(manifest, config)}


def score_metrics(grading: dict[str, Any]) -> dict[str, Any]:
    scores = [score for score in grading["scores"] if score["adapter"] != "pytest"]
    return {score["evaluator"]: score["value"] for score in scores if score["value"] is not None}
