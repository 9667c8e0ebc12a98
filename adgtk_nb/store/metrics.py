"""The built-in metrics of a run: tokens, cost, time and success."""

import math
from collections.abc import Iterable
from typing import Any

from .manifest import Grading, Manifest, Observation, is_judges

Config = dict[str, Any]  # a manifest's `config_snapshot`, perhaps with today's `prices` and `metrics`


def run_metrics(run: Manifest, config: Config) -> dict[str, float]:
    """One that any turn failed to report is left out, since a part is not a total."""
    own = [turn for turn in run.turns if not is_judges(turn)]
    tokens_in = _total(turn["tokens_in"] for turn in own)
    tokens_out = _total(turn["tokens_out"] for turn in own)
    replayed = any(turn.get("reused") or turn.get("replayed") for turn in run.turns)
    on_request = {
        "task_success_rate": {"pass": 1.0, "fail": 0.0}.get(str(run.verdict)),
        "execution_time": None if replayed else run.active_seconds,
    }
    found = {name: value for name, value in on_request.items() if name in config["metrics"]} | {
        "hidden_test_pass_rate": next((it["value"] for it in run.scores if it["adapter"] == "pytest"), None),
        "input_tokens": tokens_in,
        "output_tokens": tokens_out,
        "total_tokens": _total([tokens_in, tokens_out]),
        "cost": _total(turn_cost(turn, config) for turn in own),
        "grading_cost": _total(turn_cost(turn, config) for turn in run.turns if is_judges(turn)),
    }
    if any(turn.get("has_tools") for turn in own):
        found |= {"turns": len(own), "tool_calls": sum(len(tool_calls_in(turn)) for turn in own)}
        found["tool_errors"] = len(run.tool_errors)
    return {name: value for name, value in found.items() if value is not None}


def tool_calls_in(turn: Observation) -> list[dict[str, Any]]:
    message = turn["reply"]["choices"][0].get("message") if "reply" in turn else None
    return (message or {}).get("tool_calls") or []


def answer_fault(run: Manifest) -> str | None:
    """How the agent's last exchange went wrong: too long, filtered, refused, cut off, empty, out of turns."""
    for observation in reversed(run.observations):
        if not is_judges(observation) and ("fault" in observation or observation.get("kind") == "agent_turn"):
            return observation.get("fault")
    return None


def remeasured(run: Manifest, config: Config) -> Manifest:
    """The manifest with the built-in metrics of its latest grading, at the prices in `config`."""
    kept = {name: value for name, value in run.run_metrics.items() if name == "execution_time"}
    return run.replace(prices=config["prices"], run_metrics=kept | run_metrics(run, config))


def score_metrics(grading: Grading) -> dict[str, Any]:
    """Each evaluator's value, under its name. That of `pytest` is a built-in metric."""
    scores = [score for score in grading["scores"] if score["adapter"] != "pytest"]
    metrics: dict[str, Any] = {it["evaluator"]: it["value"] for it in scores if it["value"] is not None}
    for score in scores:
        metrics |= score.get("metrics", {})
    return metrics


def configured_model(config: Config) -> Any:
    return (config["agent"] or {"config": {}})["config"].get("model") or config["init_config"].get("model")


def turn_cost(turn: Observation, config: Config) -> float | None:
    """At the price of the model that was asked for; behind a router, of the one that answered."""
    names = [turn.get("requested_model"), turn["model"]]
    if config["runtime"] and config["runtime"]["mode"] == "router":
        names.reverse()
    if not is_judges(turn):
        names.append(configured_model(config))
    price = next((config["prices"][str(name)] for name in names if str(name) in config["prices"]), None)
    if price is None or _total([turn["tokens_in"], turn["tokens_out"]]) is None:
        return None
    parts = [turn["tokens_in"] * price["input"], turn["tokens_out"] * price["output"]]
    if isinstance(cached := turn.get("tokens_cached"), int) and price.get("cached_input") is not None:
        parts.append(min(cached, turn["tokens_in"]) * (price["cached_input"] - price["input"]))
    return math.fsum(parts) / 1e6


def _total(parts: Iterable[Any]) -> Any:
    known = list(parts)
    return sum(known) if known and all(isinstance(part, int | float) for part in known) else None
