"""Checks that need whole variants. Most get a few representative ones, since there may be a million."""

from collections.abc import Iterator
from functools import cache

from ..schema.blueprint import Blueprint
from ..schema.codes import Finding
from ..schema.values import is_component
from .arguments import missing_arguments
from .resolving import ConfiguredComponent, Resolver
from .strategies import MatrixRow
from .variants import Variant, VariantBuilder


def check_scenario_arguments(resolver: Resolver, variants: list[Variant]) -> Iterator[Finding]:
    for variant in variants:
        for name, cause in missing_arguments(resolver, variant.scenario, variant.scenario_parameters):
            at = ("init_config", name) if name else ("init_config",)
            yield Finding("scenario_parameter_value", f"{cause}; add it under `init_config`", at)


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
