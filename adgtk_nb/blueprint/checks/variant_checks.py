"""Checks that need whole variants. Most get a few representative ones, since there may be a million."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from ...errors import AdgtkError
from ...formatting import brief, count
from ..matrix.factors import AGENT_ID
from ..matrix.strategies import MatrixRow
from ..matrix.variants import Variant, VariantBuilder
from ..planning.experiment import Experiment
from ..planning.previews import request
from ..schema.blueprint import Blueprint
from ..schema.codes import Finding, KeyPath
from ..schema.values import is_component
from .arguments import missing_arguments
from .component_checks import check_call
from .resolving import ConfiguredComponent, Resolver


def check_scenario_arguments(resolver: Resolver, variants: list[Variant]) -> Iterator[Finding]:
    for variant in variants:
        for name, cause in missing_arguments(resolver, variant.scenario, variant.scenario_parameters):
            at = ("init_config", name) if name else ("init_config",)
            yield Finding("scenario_parameter_value", f"{cause}; add it under `init_config`", at)


def check_agents(resolver: Resolver, experiment: Experiment, variants: list[Variant]) -> Iterator[Finding]:
    """Tries each agent on the tasks, as far as that can be done without a model."""
    tasks = experiment.tasks
    if not (resolver.blueprint.dataset or variants[0].scenario.adapter.builtin):
        tasks = []  # a scenario of the user's own may hand the agent tasks that no dataset holds
    # An agent objects only to what a task has or lacks, so one task of each kind is enough.
    kinds = {(t.folder, not t.expected, *t.fields, *map(_shape, t.fields.values())): t for t in tasks}
    most_shots = max(_shots(variant) for variant in variants)
    for variant in variants:
        if not (agent := variant.agent):
            continue
        configured = ConfiguredComponent(agent, variant.agent_parameters)
        locate = partial(_argument_key, experiment, variant)
        findings = list(
            check_call(resolver, configured, list(kinds.values()), locate, "agent_parameter_value")
        )
        if not findings and (check_tools := agent.hook("check_tools")):
            try:
                check_tools(variant.tools)
            except AdgtkError as error:
                findings.append(Finding("agent_parameter_value", str(error), locate("tools")))
        if findings:
            yield from findings
            continue
        hides_choices = variant is variants[0] and agent.hook("hides_choices")
        if hides_choices and tasks and hides_choices(variant.agent_arguments, tasks[0]):
            remedy = "use the agent `multiple-choice`, or put {choices} in the prompt"
            message = f"the tasks have choices that the model would not see; {remedy}"
            yield Finding("agent_parameter_value", message, locate("prompt"), warning=True)
        if agent.adapter.builtin and variant.agent_arguments.get("shots_from"):
            try:
                _try_examples(experiment, variant, most_shots)
            except (AdgtkError, OSError) as error:
                message = f"shots_from: {error}".replace(f"{experiment.root}/", "")
                yield Finding("dataset_invalid", message, locate("shots_from"))


def _shape(value: Any) -> Any:
    if isinstance(value, list):
        return list, len(value)
    return tuple(value) if isinstance(value, dict) else bool(value)


def _shots(variant: Variant) -> int:
    shots = variant.agent_arguments.get("shots")
    return shots if isinstance(shots, int) else 0


def _argument_key(experiment: Experiment, variant: Variant, name: str | None) -> KeyPath:
    """Where the blueprint gives the agent this argument: in a factor's value, or in `agent.config`."""
    blueprint = experiment.blueprint
    inside: KeyPath = ("config", name) if name else ("config",)
    factors = {factor.target: factor for factor in experiment.builder.factors}
    if factor := factors.get(("agent", name or "")):
        return factor.value_key(variant.values[factor.name])
    is_shared = blueprint.agent and name in blueprint.agent.config
    if not is_shared and (factor := factors.get(AGENT_ID)):
        return (*factor.value_key(variant.values[factor.name]), *inside)
    return ("agent", *inside)


def _try_examples(experiment: Experiment, variant: Variant, most_shots: int) -> None:
    """Raises AdgtkError if the examples cannot be read, are too few, or do not suit the agent."""
    assert variant.agent
    dataset, pool = experiment.example_pool(variant)
    own = experiment.blueprint.dataset
    usable = len(pool) - 1 if own and own.id == dataset else len(pool)  # never the task itself
    if usable < most_shots:
        cause = f"{brief(dataset)} gives {count(max(usable, 0), 'example')} with an `expected` answer"
        raise AdgtkError(f"{cause}; add some, or lower `shots` from {most_shots}")
    examples = pool[: most_shots + 1]
    if plan_errors := variant.agent.hook("plan_errors"):
        for error in plan_errors(variant.agent_arguments, examples):
            raise AdgtkError(error if isinstance(error, str) else error[1])
    for task in experiment.tasks[:1] + examples[:1]:  # the second brings in the spare example
        request(experiment, variant, task)


def check_own_servers(variants: list[Variant]) -> Iterator[Finding]:
    for variant in filter(_uses_runtime, variants):
        if variant.agent and variant.agent.adapter.builtin and variant.agent_arguments.get("base_url"):
            cause = f"{variant.agent} has its own `base_url`, so it would bypass the runtime"
            at = ("agent", "config", "base_url")
            yield Finding("agent_parameter_value", f"{cause}; remove one of the two", at)


def _uses_runtime(variant: Variant) -> bool:
    return variant.server is not None and variant.server.mode != "direct"


def check_network(blueprint: Blueprint, variants: list[Variant]) -> Iterator[Finding]:
    if blueprint.isolation.network:
        return
    at = ("isolation", "network")
    if blueprint.isolation.sandbox == "none":
        message = "only a sandbox can take the network away; add `sandbox: bubblewrap`"
        yield Finding("blueprint_invalid", message, at)
        return
    for variant in variants:
        if variant.agent and "network" in variant.agent.adapter.needs and _uses_runtime(variant):
            message = f"with no network {variant.agent} cannot reach its runtime; allow it"
            yield Finding("blueprint_invalid", message, at)


def check_distinct(builder: VariantBuilder, rows: list[MatrixRow]) -> Iterator[Finding]:
    """Distinct values can request the same: through a default, or inside a component that is not there."""
    # Hashing is slow, so only factors whose values are components, or lie inside one, are hashed.
    can_collide = [len(f.target) != 2 or any(map(is_component, f.values)) for f in builder.factors]
    if not any(can_collide):
        return
    config_hash = cache(lambda row: builder.variant(row).config_hash)
    seen: dict[tuple[str, MatrixRow], MatrixRow] = {}
    for row in rows:
        hashed = tuple(value if collides else 0 for value, collides in zip(row, can_collide, strict=True))
        others = tuple(value for value, collides in zip(row, can_collide, strict=True) if not collides)
        first = seen.setdefault((config_hash(hashed), others), row)
        if first != row:
            both = " and ".join(f"({builder.variant(it).label[:200]})" for it in (first, row))
            message = f"the variants {both} request the same; remove a value, or `exclude` one"
            yield Finding("factor_unusable", message, ("factors", "dimensions"))
            return


def check_prices(
    blueprint: Blueprint, variants: list[Variant], evaluators: list[ConfiguredComponent]
) -> Iterator[Finding]:
    has_budget = blueprint.limits.max_cost is not None
    if not (has_budget or (blueprint.prices and "cost" in blueprint.metrics)):
        return
    unpriced = [model for model in _models(variants, evaluators) if model not in blueprint.prices]
    if not (unpriced or blueprint.prices):
        unpriced = [""]
    for model in unpriced:
        remedy = "add it under `prices`, as MODEL: {input: 0.15, output: 0.6}"
        cause = f"{model!r} has no price; {remedy}" if model else f"no model is named; name it and {remedy}"
        if has_budget:
            message = f"`max_cost` cannot be enforced, since {cause}"
            yield Finding("price_missing", message, ("limits", "max_cost"))
        elif model:
            yield Finding("metric_unavailable", f"'cost' may be missing: {cause}", ("metrics",))


def _models(variants: list[Variant], evaluators: list[ConfiguredComponent]) -> Iterator[str]:
    """The `model` of each component that takes one; empty where none is named."""
    components = list(evaluators)
    for variant in variants:
        components.append(ConfiguredComponent(variant.scenario, variant.scenario_parameters))
        if variant.agent:
            components.append(ConfiguredComponent(variant.agent, variant.agent_parameters))
    for configured in components:
        if parameter := configured.component.adapter.parameters.get("model"):
            model = configured.all_arguments.get("model", parameter.default)
            yield str(model) if isinstance(model, str | int | float) else ""


def check_judges(variants: list[Variant], evaluators: list[ConfiguredComponent]) -> Iterator[Finding]:
    """An evaluator that asks a model must use the same server for every variant."""
    servers = {repr((v.server.runtime.id, v.plugin_variables)) for v in variants if v.server}
    for index, evaluator in enumerate(evaluators):
        needs_server = "server" in evaluator.component.adapter.needs
        if needs_server and len(servers) > 1 and not evaluator.all_arguments.get("base_url"):
            message = (
                "the judge would differ with each variant's runtime or plugin; give it its own `base_url`"
            )
            yield Finding("factor_config_conflict", message, ("evaluators", index))
