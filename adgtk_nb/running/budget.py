"""What a run has cost, and whether `max_cost` can be held."""

from ..schema.blueprint import Blueprint
from ..store.manifest import turns_in
from ..store.metrics import turn_cost
from .recording import Recorded


def costs(blueprint: Blueprint, run: Recorded) -> list[float | None]:
    """Of each request that it has just made; None where the price or the tokens are unknown."""
    config = run.manifest.config_snapshot | blueprint.model_dump(include={"prices"})
    return [turn_cost(turn, config) for turn in turns_in(run.events.observation)]


def why_uncountable(blueprint: Blueprint, run: Recorded) -> str | None:
    """A message, if the blueprint has a budget and this run's cost is unknown."""
    if blueprint.limits.max_cost is None:
        return None
    agent = run.variant.agent if run.variant else None
    calls_nothing = agent and agent.adapter.builtin and not agent.adapter.needs
    may_be_free = run.before or run.manifest.error or calls_nothing
    if None not in costs(blueprint, run) and (may_be_free or "cost" in run.manifest.run_metrics):
        return None
    cause = f"run {run.manifest.run_id} reported no tokens, or a model that has no price"
    return f"`max_cost` cannot be held, since {cause}; fix that or remove the limit"
