"""A blueprint's factors: what each name sets, and its checked and labelled values."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...components.component import Component
from ...formatting import brief, suggest
from ..checks.resolving import Refusal, ResolvedRuntime, Resolver, find_parameter
from ..schema.blueprint import AgentRequest, RuntimeRequest, as_mapping_form
from ..schema.codes import KeyPath
from ..schema.descriptors import Dimension
from ..schema.digests import digest
from ..schema.parameter import MISSING, Parameter
from ..schema.validation import ModelError
from ..schema.values import as_text, is_component, shown, to_data

# What a factor sets: ("scenario", *path), ("agent", *path), ("plugin", id), ("env", name) or one of these.
Target = tuple[str, ...]
AGENT_ID: Target = ("agent_id",)
RUNTIME: Target = ("runtime",)
Owners = dict[Target, list[Component]]  # those that can be at a path such as ("scenario", "splitter")


@dataclass(frozen=True, eq=False)
class Factor:
    name: str
    target: Target
    labels: list[Any]  # how each value appears in baselines, tables and plots
    values: list[Any]  # data; for AGENT_ID, Components; for RUNTIME, ResolvedRuntimes or None
    written: dict[Any, Any]  # the values as the blueprint has them, by their names or positions there
    parameter: Parameter
    dimension: Dimension | None = None

    @cached_property
    def _positions(self) -> dict[str, int]:
        positions = {value_digest(value): index for index, value in enumerate(self.written.values())}
        positions |= {value_digest(value): index for index, value in enumerate(self.values)}
        return positions | {as_text(label): index for index, label in enumerate(self.labels)}

    def value_key(self, label: Any) -> KeyPath:
        """Where the blueprint gives the value that has this label."""
        return (*factor_key(self.name), list(self.written)[self.labels.index(label)])

    def index(self, given: Any) -> int | None:
        """The position of a value, given by its label or as it could be typed in the list."""
        try:
            given = to_data(given)
        except ValueError:  # no default, or one that is an object
            return None
        try:
            coerced = self.parameter.coerce(given)
        except ValueError:
            coerced = given
        keys = (value_label(given), coerced, value_digest(given), value_digest(as_mapping_form(coerced)))
        return next((self._positions[key] for key in map(as_text, keys) if key in self._positions), None)


def factor_key(name: str) -> KeyPath:
    """Where a blueprint declares the factor."""
    return ("factors", "dimensions", name)


def target_of(source: str) -> Target:
    """The target of a dimension's `source`."""
    kind, _, rest = source.partition(".")
    if kind in ("agent", "runtime") and rest == "id":
        return AGENT_ID if kind == "agent" else RUNTIME
    if kind == "agent":
        rest = rest.removeprefix("config.")
    return (kind, *rest.split(".")) if kind in ("agent", "scenario") else (kind, rest)


def value_digest(value: Any) -> str:
    if isinstance(value, Component):
        return digest([value.id, value.arguments])
    return digest(value.runtime.id if isinstance(value, ResolvedRuntime) else value)


def value_label(value: Any) -> Any:
    """A scalar that a table can hold. A component reads as `id(name=value)`."""
    if isinstance(value, Component):
        value = {"factory_id": value.id, "init_config": value.arguments}
    if isinstance(value, ResolvedRuntime):
        return value.runtime.id
    if is_component(value):
        given = value.get("init_config")
        if not (given and isinstance(given, dict)):
            return value["factory_id"]
        arguments = ", ".join(f"{name}={as_text(value_label(item))}" for name, item in given.items())
        return f"{value['factory_id']}({arguments})"
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return as_text(value)


def resolve_factors(resolver: Resolver, scenario: Component, agent: Component | None) -> list[Factor]:
    """In the blueprint's order. Raises `Refusal` for the first that cannot be used."""
    owners: Owners = {("scenario",): [scenario], ("agent",): [agent] if agent else []}
    names = resolver.blueprint.factors.dimensions
    targets = {name: _target(resolver, scenario, agent, name) for name in names}
    factors: dict[Target, Factor] = {}
    # Shorter targets first, since `agent.model` must suit every value of `agent`.
    for name, target in sorted(targets.items(), key=lambda pair: len(pair[1])):
        if target in factors:
            raise _unusable(name, f"sets the same thing as {factors[target].name!r}; keep one")
        factor = factors[target] = _resolve_factor(resolver, name, target, owners)
        if target == AGENT_ID:
            owners["agent",] = factor.values
        else:
            owners[target] = _components_among(resolver, factor.values)
    return [factors[target] for target in targets.values()]


def _unusable(name: str, problem: str) -> Refusal:
    return Refusal("factor_unusable", f"the factor {brief(name)} {problem}", factor_key(name))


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
    elif not (scenario.takes_others or scenario.lacks_parameters_cell):
        of_agent = [f"agent.{parameter}" for parameter in (agent.parameters if agent else ())]
        hint = suggest(name, [*scenario.parameters, "agent", "runtime", *dimensions, *of_agent])
        raise _unusable(name, f"is no parameter of {scenario}, and no dimension in registry/; {hint}")
    for other in dimensions.values():
        if not other.settable and target_of(other.source) == target:
            raise _unusable(name, f"is only observed, as the dimension {other.id!r} says; remove it")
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
        raise _unusable(name, f"needs a component as {target[-2]!r}; set or vary that")
    if any(path[-1] in owner.arguments for owner in owners):
        key = "init_config" if kind == "scenario" else "agent.config"
        cause = f"{key} sets {'.'.join(path)!r}, which the factor {name!r} varies"
        message = f"{cause}; remove it from {key}, and list every value under the factor"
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
    unnamed = _without_shared_config(resolver, values) if target == AGENT_ID else values
    labels = [value_label(value) for value in (given if isinstance(given, dict) else unnamed)]
    # A table cannot tell the labels 1, 1.0 and "1" apart.
    texts = [as_text(label).removesuffix(".0" if isinstance(label, float) else "") for label in labels]
    for keys in (texts, list(map(value_digest, values))):
        if len(set(keys)) < len(keys):
            repeated = next(labels[index] for index, key in enumerate(keys) if keys.index(key) < index)
            raise _unusable(name, f"repeats the value {shown(repeated)}; keep one")
    default = next((each.default for each in parameters if each.default is not MISSING), MISSING)
    typed = next((each for each in reversed(parameters) if each.annotation is not Any), parameters[-1])
    return Factor(name, target, labels, values, written, replace(typed, default=default), dimension)


def _given_values(resolver: Resolver, name: str, parameters: list[Parameter]) -> list[Any] | dict[Any, Any]:
    """A factor's values as the blueprint gives them, by their labels if they have any."""
    given = resolver.blueprint.factors.dimensions[name]
    if given is None:
        given = next((list(each.declared_values) for each in parameters if each.declared_values), [])
    lacks_brackets = isinstance(given, str) and "," in given
    is_wrapped = isinstance(given, dict) and isinstance(given.get("values"), list)  # as in a descriptor
    if given in ([], {}) or lacks_brackets or is_wrapped:
        raise _unusable(name, f"has no values in brackets; list them as in `{name}: [a, b]`")
    return given if isinstance(given, list | dict) and not is_component(given) else [given]


def _resolve_value(
    resolver: Resolver, target: Target, parameters: list[Parameter], value: Any, at: KeyPath
) -> Any:
    if target not in (AGENT_ID, RUNTIME):
        for parameter in parameters:
            value = resolver.value(parameter, value, at)
        return value
    if parameters[0].choices and not isinstance(value, dict):
        resolver.value(replace(parameters[0], annotation=str), value, at)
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
    agent = resolver.component("agent", request.id or "", {}, at)
    if resolver.blueprint.agent:
        agent = resolver.configure(agent, resolver.blueprint.agent.config, ("agent", "config"))
    return resolver.configure(agent, request.config, (*at, "config"))


def _without_shared_config(resolver: Resolver, agents: list[Component]) -> list[Component]:
    """For their labels: the `agent.config` that is the same for all tells none apart."""
    shared = resolver.blueprint.agent.config if resolver.blueprint.agent else {}
    same = {key for key in shared if len({digest(agent.arguments[key]) for agent in agents}) == 1}
    return [
        agent.with_arguments({key: value for key, value in agent.arguments.items() if key not in same})
        for agent in agents
    ]
