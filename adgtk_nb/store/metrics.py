"""The built-in metrics of a run: tokens, cost, time and success."""

import math
from collections.abc import Iterable
from typing import Any

from ..gateway.apis import field
from .manifest import Grading, Manifest, Observation, is_judges, is_turn


def run_metrics(run: Manifest) -> dict[str, float]:
    """One that any turn failed to report is left out, since a part is not a total."""
    own = [turn for turn in run.turns if not is_judges(turn)]
    tokens_in = _total(turn["tokens_in"] for turn in own)
    tokens_out = _total(turn["tokens_out"] for turn in own)
    replayed = any(turn.get("reused") or turn.get("replayed") for turn in run.turns)
    on_request = {
        "task_success_rate": {"pass": 1.0, "fail": 0.0}.get(str(run.verdict)),
        "execution_time": None if replayed else run.active_seconds,
    }
    found = {name: value for name, value in on_request.items() if name in run.declared_metrics} | {
        "hidden_test_pass_rate": next(
            (score["value"] for score in run.scores if score["adapter"] == "pytest"), None
        ),
        "input_tokens": tokens_in,
        "output_tokens": tokens_out,
        "total_tokens": _total([tokens_in, tokens_out]),
        "cost": _total(turn_cost(turn, run) for turn in own),
        "grading_cost": _total(turn_cost(turn, run) for turn in run.turns if is_judges(turn)),
    }
    if any(turn.get("has_tools") for turn in own):
        found |= {"turns": len(own), "tool_calls": sum(map(count_tool_calls, own))}
        found["tool_errors"] = len(run.warnings_of("tool"))
    return {name: value for name, value in found.items() if value is not None}


def count_tool_calls(turn: Observation) -> int:
    """Format 1 has them only in the reply."""
    return turn.get("n_tool_calls") or len(field(turn, "reply.choices.0.message.tool_calls") or [])


def problem_of(run: Manifest) -> str | None:
    """The column `problem`: what was wrong with the agent's last reply, else that it had no one answer."""
    for observation in reversed(run.observations):
        if ("fault" in observation or is_turn(observation)) and not is_judges(observation):
            if observation.get("fault"):
                return observation["fault"].replace(" ", "_")
            break
    for score in run.scores:
        if "problem" in score:
            return score["problem"]
    return None


def remeasure(run: Manifest) -> None:
    """Bring its built-in metrics up to its latest grading and its `prices`."""
    kept = {name: value for name, value in run.run_metrics.items() if name == "execution_time"}
    run.run_metrics = kept | run_metrics(run)


def score_metrics(grading: Grading) -> dict[str, Any]:
    """Each evaluator's value, under its name. That of `pytest` is a built-in metric."""
    scores = [score for score in grading["scores"] if score["adapter"] != "pytest"]
    metrics: dict[str, Any] = {
        score["evaluator"]: score["value"] for score in scores if score["value"] is not None
    }
    for score in scores:
        metrics |= score.get("metrics", {})
    return metrics


def configured_model(config: dict[str, Any]) -> Any:
    return (config["agent"] or {"config": {}})["config"].get("model") or config["init_config"].get("model")


def turn_cost(turn: Observation, run: Manifest) -> float | None:
    """At the declared price of the model that was asked for, or behind a router of the one that answered."""
    if not run.prices:
        return turn.get("listed_cost")
    config, names = run.config_snapshot, [turn.get("requested_model"), turn["model"]]
    if config["runtime"] and config["runtime"]["mode"] == "router":
        names.reverse()
    if not (is_judges(turn) or "listed_cost" in turn):
        names.append(configured_model(config))
    price = next((run.prices[str(name)] for name in names if str(name) in run.prices), None)
    if price is None or _total([turn["tokens_in"], turn["tokens_out"]]) is None:
        return turn.get("listed_cost")
    parts = [turn["tokens_in"] * price["input"], turn["tokens_out"] * price["output"]]
    for key, counted_as in {"cached_input": "tokens_cached", "cache_write": "tokens_cache_write"}.items():
        tokens = turn.get(counted_as)
        if isinstance(tokens, int) and price.get(key) is not None:
            parts.append(min(tokens, turn["tokens_in"]) * (price[key] - price["input"]))
    return math.fsum(parts) / 1e6


def spent(run: Manifest) -> float:
    """What its requests cost, without those that reused a reply."""
    return sum(turn_cost(turn, run) or 0 for turn in run.turns if not turn.get("reused"))


def _total(parts: Iterable[Any]) -> Any:
    known = list(parts)
    return sum(known) if known and all(isinstance(part, int | float) for part in known) else None
