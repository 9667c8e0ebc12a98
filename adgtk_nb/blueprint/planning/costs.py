"""The prices of a plan's models, and roughly what a run will cost."""

import json
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from ...components.component import Component
from ...errors import AdgtkError
from ...formatting import nearest
from ...gateway.apis import text_of
from ...gateway.prices import listed_price
from ..matrix.variants import Variant
from ..schema.blueprint import Blueprint, Price
from ..schema.codes import Finding
from ..schema.task import Task
from .experiment import Experiment, spread

_JUDGE_REPLY_TOKENS = 300  # where it has no `max_tokens`
_JUDGE_INSTRUCTION_TOKENS = 60
_IMAGE_TOKENS = 1000  # providers count about that many for a megapixel
_CHARACTERS_PER_TOKEN = 4
_REQUESTS_MEASURED = 200


def _model_of(component: Component, variant: Variant) -> tuple[str, str] | None:
    """The name, or "", and the address. None if its own code chooses the model or the address."""
    address = variant.address_of(component) if "server" in component.needs else variant.runtime_address
    name = _model_name(component)
    return (name, address) if address and (name or "server" in component.needs) else None


def _model_name(component: Component) -> str:
    parameter = component.adapter.parameters.get("model")
    model = parameter and component.all_arguments.get("model", parameter.default)
    return str(model) if isinstance(model, str | int | float) else ""


def _models(experiment: Experiment) -> set[tuple[str, str]]:
    found: set[tuple[str, str] | None] = set()
    for variant in experiment.builder.representatives:
        found |= {_model_of(component, variant) for component in variant.components + experiment.evaluators}
    return set(filter(None, found))


def _price(blueprint: Blueprint, model: str, address: str) -> Price | None:
    if model in blueprint.prices:
        return blueprint.prices[model]
    listed = listed_price(address, model)
    return Price(**listed) if listed else None


def models_at_list_prices(experiment: Experiment) -> list[str]:
    listed = {model for model, address in _models(experiment) if listed_price(address, model)}
    return sorted(listed - experiment.blueprint.prices.keys())


def is_paid_for(experiment: Experiment) -> bool:
    """Whether its cost is worth a word: it has prices, or calls a hosted model."""
    is_hosted = any(address.startswith("https:") for _, address in _models(experiment))
    return is_hosted or bool(experiment.blueprint.prices)


def check_prices(experiment: Experiment) -> Iterator[Finding]:
    """Where the plan cannot know the model or the server, an execution stops at the first unpriced reply."""
    yield from _misspelt_prices(experiment)
    blueprint = experiment.blueprint
    has_budget = blueprint.limits.max_cost is not None
    if not (has_budget or "cost" in blueprint.metrics):
        return
    for model in sorted({model for model, url in _models(experiment) if not _price(blueprint, model, url)}):
        remedy = "add it under `prices`, as MODEL: {input: 0.15, output: 0.6}"
        cause = f"{model!r} has no price; {remedy}" if model else f"no model is named; name it and {remedy}"
        if has_budget:
            message = f"`max_cost` cannot be enforced, since {cause}"
            yield Finding("price_missing", message, ("limits", "max_cost"))
        else:
            yield Finding("metric_unavailable", f"'cost' may be missing: {cause}", ("metrics",))


def _misspelt_prices(experiment: Experiment) -> Iterator[Finding]:
    prices, variants = experiment.blueprint.prices, experiment.builder.representatives
    used = {_model_name(each) for variant in variants for each in variant.components + experiment.evaluators}
    unused = sorted(prices.keys() - used)
    if not unused:
        return
    unpriced = sorted(used.difference(prices, models_at_list_prices(experiment)))
    for name in unused:
        meant = nearest(name, unpriced)
        if meant:
            message = f"`prices` has {name!r}, which no variant names; did you mean {meant!r}?"
            yield Finding("price_missing", message, ("prices", name), warning=True)


def rough_run_cost(experiment: Experiment) -> float:
    """Of one request with an answer of `max_tokens`, and its judges. An AdgtkError says what is missing."""
    variants = [experiment.builder.variant(row) for row in spread(experiment.rows, _REQUESTS_MEASURED)]
    tasks = spread(experiment.tasks, _REQUESTS_MEASURED // len(variants))
    return fmean(_run_cost(experiment, variant, task) for variant in variants for task in tasks)


def _run_cost(experiment: Experiment, variant: Variant, task: Task) -> float:
    def cost(component: Component, tokens_in: float, tokens_out: float) -> float:
        model = _model_of(component, variant)
        price = model and _price(experiment.blueprint, *model)
        if not price:
            raise AdgtkError(f"add the model of {component} to `prices`")
        return (tokens_in * price.input + tokens_out * price.output) / 1e6

    body = experiment.first_request(variant, task)
    if not (body and variant.agent):
        raise AdgtkError("run a few tasks first, with `sample`")
    answer = body.get("max_completion_tokens") or body.get("max_output_tokens") or body.get("max_tokens")
    total = cost(variant.agent, _prompt_tokens(body), answer if isinstance(answer, int) else 0)
    if not isinstance(answer, int):
        raise AdgtkError("give the agent `max_tokens`, or run a few tasks first, with `sample`")
    for judge in experiment.evaluators:
        if "server" in judge.needs:
            shown = len(f"{judge.all_arguments.get('rubric')}{task.text}{task.expected or ''}")
            reply = judge.all_arguments.get("max_tokens") or _JUDGE_REPLY_TOKENS
            total += cost(judge, _JUDGE_INSTRUCTION_TOKENS + shown / _CHARACTERS_PER_TOKEN + answer, reply)
    return total


def _prompt_tokens(body: dict[str, Any]) -> float:
    tokens = len(json.dumps(body["tools"])) / _CHARACTERS_PER_TOKEN if "tools" in body else 0
    for message in body["messages"]:
        parts = message["content"] if isinstance(message.get("content"), list) else []
        media = [part for part in parts if isinstance(part, dict) and part.get("type") != "text"]
        tokens += len(text_of(message)) / _CHARACTERS_PER_TOKEN + _IMAGE_TOKENS * len(media)
    return tokens
