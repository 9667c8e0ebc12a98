"""What a built-in agent would send, and roughly what that would cost. Nothing is sent."""

import json
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, TypeVar

from ..matrix.variants import Variant
from ..schema.task import Task
from .experiment import Experiment, run_seed

_CHARACTERS_PER_TOKEN = 4
_REQUESTS_MEASURED = 200

T = TypeVar("T")


def spread(items: Sequence[T], most: int) -> Sequence[T]:
    """At most that many, evenly spaced."""
    return items[:: math.ceil(len(items) / most) or 1]


def request(experiment: Experiment, variant: Variant, task: Task) -> dict[str, Any] | None:
    """The body of a run's first request; None where the project's own code decides it."""
    if not (variant.asks_model and variant.scenario.builtin):
        return None
    seed = run_seed(experiment.blueprint.seed, task.id, 1)
    return variant.builtin_agent.first_request(task, seed, experiment.examples(variant))


def rough_run_cost(experiment: Experiment) -> float | None:
    """Of one request whose answer is `max_tokens` long. None if a variant lacks that or a price."""
    if not experiment.blueprint.prices:
        return None
    rows, costs = spread(experiment.rows, _REQUESTS_MEASURED), []
    for variant in map(experiment.builder.variant, rows):
        for task in spread(experiment.tasks, _REQUESTS_MEASURED // len(rows)):
            body = request(experiment, variant, task) or {}
            price = experiment.blueprint.prices.get(str(body.get("model")))
            most = body.get("max_completion_tokens") or body.get("max_tokens")
            if not (price and isinstance(most, int)):
                return None
            sent = json.dumps([body["messages"], body.get("tools", [])], ensure_ascii=False)
            costs.append((len(sent) / _CHARACTERS_PER_TOKEN * price.input + most * price.output) / 1e6)
    return fmean(costs)
