"""The prices of a plan's models, and roughly what a run will cost."""

import json
from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

from ...components.component import Component
from ...gateway.apis import text_of
from ...gateway.prices import listed_price
from ..matrix.variants import Variant
from ..schema.blueprint import Blueprint, Price
from ..schema.codes import Finding
from ..schema.task import Task
from .experiment import Experiment
from .previews import address_of, request, spread

_JUDGE_REPLY_TOKENS = 300  # where it has no `max_tokens`
_JUDGE_INSTRUCTION_TOKENS = 60
_IMAGE_TOKENS = 1000  # providers count about that many for a megapixel
_CHARACTERS_PER_TOKEN = 4
_REQUESTS_MEASURED = 200


class CannotEstimate(Exception):
    """Its text says what would give an estimate."""


class ModelUse(NamedTuple):
    """A model that a variant asks, at a server that the plan knows."""

    model: str  # empty if none is named
    address: str

    def price(self, blueprint: Blueprint) -> Price | None:
        if self.model in blueprint.prices:
            return blueprint.prices[self.model]
        listed = listed_price(self.address, self.model)
        return Price(**listed) if listed else None


def _use(component: Component, variant: Variant) -> ModelUse | None:
    """None if the component names no model, or its own client chooses the server."""
    parameter, arguments = component.adapter.parameters.get("model"), component.all_arguments
    address = address_of(arguments, variant) if "server" in component.needs else variant.runtime_address
    if not (parameter and address):
        return None
    model = arguments.get("model", parameter.default)
    return ModelUse(str(model) if isinstance(model, str | int | float) else "", address)


def _uses(variants: list[Variant], evaluators: list[Component]) -> list[ModelUse]:
    found = (_use(each, variant) for variant in variants for each in variant.components + evaluators)
    return list(dict.fromkeys(filter(None, found)))


def _some_variants(experiment: Experiment) -> list[Variant]:
    return [experiment.builder.variant(row) for row in spread(experiment.rows, _REQUESTS_MEASURED)]


def models_at_list_prices(experiment: Experiment) -> list[str]:
    blueprint, uses = experiment.blueprint, _uses(_some_variants(experiment), experiment.evaluators)
    return sorted({use.model for use in uses if use.model not in blueprint.prices and use.price(blueprint)})


def is_paid_for(experiment: Experiment) -> bool:
    """Whether its cost is worth a word: it has prices, or calls a hosted model."""
    uses = _uses(_some_variants(experiment), experiment.evaluators)
    return bool(experiment.blueprint.prices) or any(use.address.startswith("https:") for use in uses)


def check_prices(
    blueprint: Blueprint, variants: list[Variant], evaluators: list[Component]
) -> Iterator[Finding]:
    """Where the plan cannot know the model or the server, an execution stops at the first unpriced reply."""
    has_budget = blueprint.limits.max_cost is not None
    if not (has_budget or "cost" in blueprint.metrics):
        return
    unpriced = [use.model for use in _uses(variants, evaluators) if not use.price(blueprint)]
    for model in dict.fromkeys(unpriced):
        remedy = "add it under `prices`, as MODEL: {input: 0.15, output: 0.6}"
        cause = f"{model!r} has no price; {remedy}" if model else f"no model is named; name it and {remedy}"
        if has_budget:
            message = f"`max_cost` cannot be enforced, since {cause}"
            yield Finding("price_missing", message, ("limits", "max_cost"))
        else:
            yield Finding("metric_unavailable", f"'cost' may be missing: {cause}", ("metrics",))


def rough_run_cost(experiment: Experiment) -> float:
    """Of one request whose answer is `max_tokens` long, and of judging it. Raises CannotEstimate."""
    variants = _some_variants(experiment)
    tasks = spread(experiment.tasks, _REQUESTS_MEASURED // len(variants))
    return fmean(_run_cost(experiment, variant, task) for variant in variants for task in tasks)


def _run_cost(experiment: Experiment, variant: Variant, task: Task) -> float:
    def cost(component: Component, tokens_in: float, tokens_out: float) -> float:
        use = _use(component, variant)
        price = use and use.price(experiment.blueprint)
        if not price:
            raise CannotEstimate(f"add the model of {component} to `prices`")
        return (tokens_in * price.input + tokens_out * price.output) / 1e6

    body = request(experiment, variant, task)
    if not (body and variant.agent):
        raise CannotEstimate("run a few tasks first, with `sample`")
    answer = body.get("max_completion_tokens") or body.get("max_output_tokens") or body.get("max_tokens")
    total = cost(variant.agent, _prompt_tokens(body), answer if isinstance(answer, int) else 0)
    if not isinstance(answer, int):
        raise CannotEstimate("give the agent `max_tokens`, or run a few tasks first, with `sample`")
    for judge in experiment.evaluators:
        if "server" in judge.needs:
            shown = _tokens(f"{judge.all_arguments.get('rubric')}{task.text}{task.expected or ''}")
            reply = judge.all_arguments.get("max_tokens") or _JUDGE_REPLY_TOKENS
            total += cost(judge, _JUDGE_INSTRUCTION_TOKENS + shown + answer, reply)
    return total


def _prompt_tokens(body: dict[str, Any]) -> float:
    tokens = _tokens(json.dumps(body["tools"])) if "tools" in body else 0
    for message in body["messages"]:
        parts = message["content"] if isinstance(message.get("content"), list) else []
        media = [part for part in parts if isinstance(part, dict) and part.get("type") != "text"]
        tokens += _tokens(text_of(message)) + _IMAGE_TOKENS * len(media)
    return tokens


def _tokens(text: str) -> float:
    return len(text) / _CHARACTERS_PER_TOKEN
