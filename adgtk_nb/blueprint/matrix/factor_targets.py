"""Finding what each factor's name refers to, and the parameters that its values must suit."""

from dataclasses import dataclass
from typing import Any

from ...formatting import brief, suggest
from ..checks.arguments import FACTOR_CODES, find_parameter
from ..checks.resolving import ConfiguredComponent, ResolvedComponent, Resolver, find_component
from ..schema.descriptors import Dimension
from ..schema.parameter import Parameter
from ..schema.values import is_component
from .factors import Target, factor_key, target_of

# The components that can be at a path such as ("scenario", "splitter"); None where an error hides them.
Owners = dict[Target, list[ConfiguredComponent] | None]


@dataclass(frozen=True)
class Declaration:
    """A factor whose name is resolved, but not yet its values."""

    name: str
    target: Target
    dimension: Dimension | None


def resolve_name(resolver: Resolver, scenario: ResolvedComponent | None, name: str) -> Declaration | None:
    """A name means a scenario parameter, else a dimension, else the agent or the runtime."""
    dimensions: dict[str, Dimension] = resolver.factory.descriptors["dimension"]
    dimension = dimensions.get(name)
    in_scenario = ("scenario", *name.split("."))
    if scenario and in_scenario[1] in scenario.parameters:
        target = in_scenario
        if dimension and target_of(dimension.source) != target:
            dimension = None
    elif dimension:
        target = target_of(dimension.source)
    elif name in ("agent", "runtime"):
        target = target_of(f"{name}.id")
    elif name.startswith("agent.") or name == "runtime.id":
        target = target_of(name)
    elif scenario and scenario.takes_others:
        target = in_scenario
    else:
        if scenario and not resolver.factory.may_have_failed_to_load("dimension", name):
            _refuse_name(resolver, scenario, name)
        return None
    for other in dimensions.values():
        if not other.settable and target_of(other.source) == target:
            cause = f"the dimension {other.id!r} cannot be controlled, only observed"
            resolver.refuse("factor_unusable", f"{cause}; remove it from the factors", factor_key(name))
            return None
    return Declaration(name, target, dimension)


def _refuse_name(resolver: Resolver, scenario: ResolvedComponent, name: str) -> None:
    if not resolver.check_parameters_cell(scenario, factor_key(name)):
        return
    request = resolver.blueprint.agent
    agent = find_component(resolver.factory, "agent", request.id) if request and request.id else None
    if agent and name in agent.parameters:
        hint = f"did you mean 'agent.{name}'?"
    elif name.startswith(("env.", "plugin.")):
        hint = f"describe a dimension in registry/ with `source: {name[:60]}`, and use its id"
    else:
        settable = [it.id for it in resolver.factory.descriptors["dimension"].values() if it.settable]
        options = [*scenario.parameters, "agent", "agent.PARAMETER", "runtime", *settable]
        hint = suggest(name.removeprefix("scenario."), options)
    message = f"{scenario} has no parameter {brief(name)}, and no dimension has that id; {hint}"
    resolver.refuse("factor_unusable", message, factor_key(name))


def components_among(resolver: Resolver, values: list[Any]) -> list[ConfiguredComponent]:
    """Those of the checked values that are components to be built."""
    return [
        ConfiguredComponent(ResolvedComponent(resolver.nested[value["factory_id"]]), value["init_config"])
        for value in values
        if is_component(value) and "init_config" in value and str(value["factory_id"]) in resolver.nested
    ]


def _owners_at(resolver: Resolver, path: Target, known: Owners) -> list[ConfiguredComponent] | None:
    """Another factor's values, or the one component that the blueprint sets there."""
    if path in known:
        return known[path]
    parents = _owners_at(resolver, path[:-1], known)
    if parents is None:
        return None
    values = [parent.arguments.get(path[-1], {}) for parent in parents]
    if any(is_component(value) and str(value["factory_id"]) not in resolver.nested for value in values):
        return None
    return components_among(resolver, values)


def target_parameters(resolver: Resolver, factor: Declaration, known: Owners) -> list[Parameter] | None:
    """The parameter that a factor of the scenario or the agent sets, in each component that can own it."""
    name, at = factor.name, factor_key(factor.name)
    kind, *path = factor.target
    owners = _owners_at(resolver, factor.target[:-1], known)
    if owners is None:
        return None
    if not owners:
        cause = "there is no `agent`; add one"
        if owner := ".".join(path[:-1]):
            cause = f"{owner!r} is not set to a component; set it or vary it"
        resolver.refuse("factor_unusable", f"{name!r} cannot be applied, since {cause}", at)
        return None
    if not resolver.check_parameters_cell(owners[0].component, at):
        return None
    if any(path[-1] in owner.arguments for owner in owners):
        key = "init_config" if kind == "scenario" else "agent.config"
        message = f"{key} sets {'.'.join(path)!r}, which the factor {name!r} varies; remove one of the two"
        resolver.refuse("factor_config_conflict", message, (*key.split("."), path[0]))
    components = {component.id: component for component, _ in owners}.values()
    found = [find_parameter(resolver, component, path[-1], at, FACTOR_CODES) for component in components]
    return list(filter(None, found)) if all(found) else None
