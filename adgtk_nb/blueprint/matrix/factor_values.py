"""Resolving a blueprint's factors: what each name refers to, and its checked and labelled values."""

from dataclasses import replace
from typing import Any

from ...components.component import Component
from ...formatting import brief, suggest
from ..checks.arguments import check_parameters_cell, check_value, configure, find_parameter
from ..checks.resolving import Refusal, ResolvedRuntime, Resolver
from ..schema.blueprint import AgentRequest, RuntimeRequest, as_mapping_form
from ..schema.codes import KeyPath
from ..schema.descriptors import Dimension
from ..schema.digests import digest
from ..schema.parameter import MISSING, Parameter
from ..schema.validation import ModelError
from ..schema.values import as_text, is_component, shown
from .factors import AGENT_ID, RUNTIME, Factor, Target, factor_key, target_of, value_digest, value_label

Owners = dict[Target, list[Component]]  # those that can be at a path such as ("scenario", "splitter")


def resolve_factors(resolver: Resolver, scenario: Component, agent: Component | None) -> list[Factor]:
    """In the blueprint's order. Raises `Refusal` for the first that cannot be used."""
    owners: Owners = {("scenario",): [scenario], ("agent",): [agent] if agent else []}
    targets = {
        name: _target(resolver, scenario, agent, name) for name in resolver.blueprint.factors.dimensions
    }
    factors: dict[Target, Factor] = {}
    # Shorter targets first, since `agent.model` must suit every value of `agent`.
    for name, target in sorted(targets.items(), key=lambda pair: len(pair[1])):
        if target in factors:
            raise _unusable(name, f"{name!r} and {factors[target].name!r} set the same thing; keep one")
        factor = factors[target] = _resolve_factor(resolver, name, target, owners)
        if resolver.failed:
            return []
        if target == AGENT_ID:
            owners["agent",] = factor.values
        else:
            owners[target] = _components_among(resolver, factor.values)
    return [factors[target] for target in targets.values()]


def _unusable(name: str, message: str) -> Refusal:
    return Refusal("factor_unusable", message, factor_key(name))


def _target(resolver: Resolver, scenario: Component, agent: Component | None, name: str) -> Target:
    """A name means a scenario parameter, else a dimension, else the agent or the runtime."""
    dimensions: dict[str, Dimension] = resolver.factory.descriptors["dimension"]
    target = ("scenario", *name.split("."))
    if target[1] in scenario.parameters:
        pass
    elif name in dimensions:
        target = target_of(dimensions[name].source)
    elif name in ("agent", "runtime"):
        target = target_of(f"{name}.id")
    elif name.startswith("agent.") or name == "runtime.id":
        target = target_of(name)
    elif not scenario.takes_others:
        check_parameters_cell(scenario, factor_key(name))
        settable = [id for id, dimension in dimensions.items() if dimension.settable]
        options = [*scenario.parameters, "agent", "agent.PARAMETER", "runtime", *settable]
        hint = suggest(name.removeprefix("scenario."), options)
        if agent and name in agent.parameters:
            hint = f"did you mean 'agent.{name}'?"
        elif name.startswith(("env.", "plugin.")):
            hint = f"describe a dimension in registry/ with `source: {name[:60]}`, and use its id"
        raise _unusable(
            name, f"{scenario} has no parameter {brief(name)}, and no dimension has that id; {hint}"
        )
    for other in dimensions.values():
        if not other.settable and target_of(other.source) == target:
            cause = f"the dimension {other.id!r} cannot be controlled, only observed"
            raise _unusable(name, f"{cause}; remove it from the factors")
    return target


def _components_among(resolver: Resolver, values: list[Any]) -> list[Component]:
    """Those of the checked values that are components to be built."""
    built = [value for value in values if is_component(value) and "init_config" in value]
    return [resolver.nested[value["factory_id"]].with_arguments(value["init_config"]) for value in built]


def _owners_at(resolver: Resolver, path: Target, known: Owners) -> list[Component]:
    """Another factor's values, or the one component that the blueprint sets there."""
    if path in known:
        return known[path]
    parents = _owners_at(resolver, path[:-1], known)
    return _components_among(resolver, [parent.arguments.get(path[-1]) for parent in parents])


def _target_parameters(resolver: Resolver, name: str, target: Target, known: Owners) -> list[Parameter]:
    """The parameters that the values must suit: one for each component that can own the target."""
    kind, *path = target
    if target in (AGENT_ID, RUNTIME):  # the one that the blueprint names is the default
        request = resolver.blueprint.agent if target == AGENT_ID else resolver.blueprint.runtime
        return [Parameter(name, default=request.id if request and request.id else MISSING)]
    if kind not in ("scenario", "agent"):
        return []
    owners = _owners_at(resolver, target[:-1], known)
    if not owners:
        cause = "there is no `agent`; add one"
        if path[:-1]:
            cause = f"{'.'.join(path[:-1])!r} is not set to a component; set it or vary it"
        raise _unusable(name, f"{name!r} cannot be applied, since {cause}")
    if any(path[-1] in owner.arguments for owner in owners):
        key = "init_config" if kind == "scenario" else "agent.config"
        message = f"{key} sets {'.'.join(path)!r}, which the factor {name!r} varies; remove one of the two"
        raise Refusal("factor_config_conflict", message, (*key.split("."), path[0]))
    distinct = {owner.id: owner for owner in owners}.values()
    return [find_parameter(owner, path[-1], factor_key(name)) for owner in distinct]


def _resolve_factor(resolver: Resolver, name: str, target: Target, owners: Owners) -> Factor:
    dimension = resolver.factory.descriptors["dimension"].get(name)
    if dimension and target_of(dimension.source) != target:
        dimension = None
    parameters = [dimension.parameter(name)] if dimension else []
    parameters += _target_parameters(resolver, name, target, owners)
    given = _given_values(resolver, name, parameters)
    written = given if isinstance(given, dict) else dict(enumerate(given))
    values = [
        _resolve_value(resolver, target, parameters, as_mapping_form(value), (*factor_key(name), key))
        for key, value in written.items()
    ]
    labels = [value_label(value) for value in (given if isinstance(given, dict) else values)]
    if target == AGENT_ID and not isinstance(given, dict):
        labels = _agent_labels(resolver, values)
    # A table cannot tell the labels 1, 1.0 and "1" apart.
    texts = [as_text(label).removesuffix(".0" if isinstance(label, float) else "") for label in labels]
    for keys in (texts, list(map(value_digest, values))):
        if len(set(keys)) < len(keys) and not resolver.failed:
            repeated = next(labels[index] for index, key in enumerate(keys) if keys.index(key) < index)
            raise _unusable(name, f"the factor {name!r} repeats the value {shown(repeated)}; keep one")
    default = next((each.default for each in parameters if each.default is not MISSING), MISSING)
    typed = next((each for each in reversed(parameters) if each.annotation is not Any), parameters[-1])
    return Factor(name, target, labels, values, written, replace(typed, default=default), dimension)


def _given_values(resolver: Resolver, name: str, parameters: list[Parameter]) -> list[Any] | dict[Any, Any]:
    """A factor's values as the blueprint gives them, by their labels if they have any."""
    given = resolver.blueprint.factors.dimensions[name]
    if given is None:
        given = next((list(each.declared_values) for each in parameters if each.declared_values), [])
    if isinstance(given, str) and "," in given:
        problem = "is one text with a comma; put brackets around several values, as in [a, b]"
    elif isinstance(given, dict) and isinstance(given.get("values"), list):
        problem = f"takes its list directly; leave out `values`, as in `{name}: [a, b]`"
    elif given in ([], {}):
        problem = "has no values; list some, as in [a, b]"
    else:
        return given if isinstance(given, list | dict) and not is_component(given) else [given]
    raise _unusable(name, f"the factor {name!r} {problem}")


def _resolve_value(
    resolver: Resolver, target: Target, parameters: list[Parameter], value: Any, at: KeyPath
) -> Any:
    if target not in (AGENT_ID, RUNTIME):
        for parameter in parameters:
            value = check_value(resolver, parameter, value, at)
        return value
    if parameters[0].choices and not isinstance(value, dict):
        check_value(resolver, replace(parameters[0], annotation=str), value, at)
    try:
        return _runtime(resolver, value, at) if target == RUNTIME else _agent(resolver, value, at)
    except ModelError as error:
        raise Refusal("factor_unusable", f"{brief(value)}: {error}", at) from None


def _runtime(resolver: Resolver, value: Any, at: KeyPath) -> ResolvedRuntime | None:
    """None for direct mode. The blueprint's `runtime` has the keys for every server, such as rate limits."""
    request = resolver.blueprint.runtime
    shared = request.model_dump(exclude={"id"}, exclude_none=True) if request else {}
    for key in shared.keys() & {"base_url", "api_key_env"}:
        message = f"runtime.{key} is for one server, and a factor varies the runtime; move it into a value"
        raise Refusal("factor_config_conflict", message, ("runtime", key))
    if value is None:
        return None
    own = RuntimeRequest.parse(value).model_dump(exclude_none=True)
    return resolver.runtime(RuntimeRequest.parse(shared | own), at)


def _agent(resolver: Resolver, value: Any, at: KeyPath) -> Component:
    """The blueprint's `agent.config` applies to every agent."""
    if is_component(value):
        value = {"id": value["factory_id"], "config": value.get("init_config")}
    request = AgentRequest.parse(value)
    agent = resolver.component("agent", request.id or "", at)
    shared = configure(resolver, agent, _shared_config(resolver), ("agent", "config"))
    return configure(resolver, shared, request.config, (*at, "config"))


def _shared_config(resolver: Resolver) -> dict[str, Any]:
    return resolver.blueprint.agent.config if resolver.blueprint.agent else {}


def _agent_labels(resolver: Resolver, agents: list[Component]) -> list[Any]:
    """Labels that leave out the `agent.config` which is the same for all, since it tells none apart."""
    same = {key for key in _shared_config(resolver) if len({digest(a.arguments[key]) for a in agents}) == 1}
    return [
        value_label(agent.with_arguments({k: v for k, v in agent.arguments.items() if k not in same}))
        for agent in agents
    ]
