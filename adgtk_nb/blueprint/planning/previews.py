"""What a built-in agent would send, and where. Nothing is sent."""

import math
import os
from collections.abc import Sequence
from typing import Any, TypeVar

from ...components.component import Arguments
from ...gateway.destinations import NO_KEY, destination
from ..matrix.variants import Variant
from ..schema.task import Task
from .experiment import Experiment, run_seed

T = TypeVar("T")


def spread(items: Sequence[T], most: int) -> Sequence[T]:
    """At most that many, evenly spaced."""
    return items[:: math.ceil(len(items) / most) or 1]


def request(experiment: Experiment, variant: Variant, task: Task) -> dict[str, Any] | None:
    """A run's first request, in the form of chat completions; None where the project's code decides it."""
    if not (variant.asks_model and variant.scenario.builtin):
        return None
    seed = run_seed(experiment.blueprint.seed, task.id, 1)
    return variant.builtin_agent.first_request(task, seed, experiment.examples(variant))


def api_of(arguments: Arguments, variant: Variant) -> str:
    """The API that a built-in with these arguments speaks."""
    uses_runtime = variant.runtime_address and not arguments.get("base_url")
    of_runtime = variant.server.runtime.api if variant.server and uses_runtime else None
    return arguments.get("api") or of_runtime or "chat"


def address_of(arguments: Arguments, variant: Variant) -> str:
    """The server that a built-in with these arguments calls."""
    named = arguments.get("base_url") or variant.runtime_address
    keys = {"OPENAI_API_KEY": NO_KEY, "ANTHROPIC_API_KEY": NO_KEY}  # a plan needs no key
    variables = {**os.environ, **variant.variables, **keys}
    return named or destination(api_of(arguments, variant), None, variables).base_url
