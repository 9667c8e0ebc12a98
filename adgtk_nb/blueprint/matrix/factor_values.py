"""Checking, coercing and labelling the values of a blueprint's factors."""

from dataclasses import replace
from typing import Any

from ...formatting import brief
from ..checks.arguments import AGENT_CODES, FACTOR_CODES, check_arguments, check_value
from ..checks.resolving import ConfiguredComponent, ResolvedRuntime, Resolver
from ..schema.blueprint import AgentRequest, RuntimeRequest, as_mapping_form
from ..schema.codes import KeyPath
from ..schema.digests import digest
from ..schema.parameter import MISSING, Parameter
from ..schema.validation import ModelError
from ..schema.values import as_text, is_component, shown
from .factor_targets import Declaration, Owners, components_among, resolve_name, target_parameters
from .factors import AGENT_ID, RUNTIME, Factor, factor_key, value_digest, value_label


def resolve_factors(
    resolver: Resolver, scenario: ConfiguredComponent | None, agent: ConfiguredComponent | None
) -> dict[str, Factor | None]:
    """Each declared factor, or None where it, or something that it depends on, has an error."""
    blueprint = resolver.blueprint
    owners: Owners = {("scenario",): [scenario] if scenario else None, ("agent",): []}
    if blueprint.agent and blueprint.agent.id:
        owners["agent",] = [agent] if agent else None
    factors: dict[str, Factor | None] = dict.fromkeys(blueprint.factors.dimensions)
    declarations = [resolve_name(resolver, scenario.component if scenario else None, it) for it in factors]
    # Shorter targets first, since `agent.model` must suit every value of `agent`.
    for declaration in sorted(filter(None, declarations), key=lambda it: len(it.target)):
        name, target = declaration.name, declaration.target
        if other := next((it.name for it in factors.values() if it and it.target == target), None):
            message = f"{name!r} and {other!r} set the same thing; keep one"
            resolver.refuse("factor_unusable", message, factor_key(name))
            continue
        before = len(resolver.findings)
        factor = _resolve_factor(resolver, declaration, owners)
        if len(resolver.findings) > before:
            factor = None
        factors[name] = factor
        if target == AGENT_ID:
            owners["agent",] = factor.values if factor else None
        elif target[0] in ("scenario", "agent"):
            owners[target] = components_among(resolver, factor.values) if factor else None
    return factors


def _resolve_factor(resolver: Resolver, declaration: Declaration, owners: Owners) -> Factor | None:
    name, target, dimension = declaration.name, declaration.target, declaration.dimension
    parameters = [dimension.parameter(name)] if dimension else []
    if target[0] in ("scenario", "agent"):
        found = target_parameters(resolver, declaration, owners)
        if found is None:
            return None
        parameters += found
    elif target in (AGENT_ID, RUNTIME):
        parameters.append(_id_parameter(resolver, declaration))

    given = _given_values(resolver, name, parameters)
    written = given if isinstance(given, dict) else dict(enumerate(given))
    values = [
        _resolve_value(resolver, declaration, parameters, as_mapping_form(value), (*factor_key(name), key))
        for key, value in written.items()
    ]
    if any(value is MISSING for value in values):
        return None
    if isinstance(given, dict):
        labels = [value_label(key) for key in given]
    elif target == AGENT_ID:
        labels = _agent_labels(resolver, values)
    else:
        labels = [value_label(value) for value in values]
    _check_no_repeats(resolver, name, values, labels)
    default = next((it.default for it in parameters if it.default is not MISSING), MISSING)
    typed = next((it for it in reversed(parameters) if it.annotation is not Any), parameters[-1])
    parameter = replace(typed, default=default)
    return Factor(name, target, labels, values, written, parameter, dimension)


def _id_parameter(resolver: Resolver, factor: Declaration) -> Parameter:
    """For a factor that picks the agent or the runtime: the one that the blueprint names is its default."""
    request = resolver.blueprint.agent if factor.target == AGENT_ID else resolver.blueprint.runtime
    for key in ("base_url", "api_key_env"):
        if getattr(request, key, None):
            cause = f"runtime.{key} is for one server, and {factor.name!r} varies the runtime"
            resolver.refuse("factor_config_conflict", f"{cause}; move it into a value", ("runtime", key))
    return Parameter(factor.name, default=request.id if request and request.id else MISSING)


def _given_values(resolver: Resolver, name: str, parameters: list[Parameter]) -> list[Any] | dict[Any, Any]:
    """A factor's values as the blueprint gives them, by their labels if they have any."""
    given = resolver.blueprint.factors.dimensions[name]
    if given is None:
        given = next((list(it.declared_values) for it in parameters if it.declared_values), [])
    if isinstance(given, str) and "," in given:
        problem = "is one text with a comma; put brackets around several values, as in [a, b]"
    elif isinstance(given, dict) and isinstance(given.get("values"), list):
        problem = f"takes its list directly; leave out `values`, as in `{name}: [a, b]`"
    elif given in ([], {}):
        problem = "has no values; list some, as in [a, b]"
    else:
        return given if isinstance(given, list | dict) and not is_component(given) else [given]
    resolver.refuse("factor_unusable", f"the factor {name!r} {problem}", factor_key(name))
    return []


def _resolve_value(
    resolver: Resolver, factor: Declaration, parameters: list[Parameter], value: Any, at: KeyPath
) -> Any:
    """The coerced value. MISSING for an agent or a runtime that cannot be used."""
    before = len(resolver.findings)
    if factor.target not in (AGENT_ID, RUNTIME):
        for parameter in parameters:
            if len(resolver.findings) == before:
                value = check_value(resolver, parameter, value, at, FACTOR_CODES)
        return value
    if factor.dimension and not isinstance(value, dict):
        check_value(resolver, replace(parameters[0], annotation=str), value, at, FACTOR_CODES)
        if len(resolver.findings) > before:
            return MISSING
    if factor.target == RUNTIME and value is None:  # direct mode
        return None
    resolve = _resolve_runtime if factor.target == RUNTIME else _resolve_agent
    try:
        return resolve(resolver, value, at) or MISSING
    except ModelError as error:
        resolver.refuse("factor_unusable", f"{brief(value)}: {error}", at)
        return MISSING


def _resolve_runtime(resolver: Resolver, value: Any, at: KeyPath) -> ResolvedRuntime | None:
    """The blueprint's `runtime` supplies the keys that hold for every server, such as rate limits."""
    request = resolver.blueprint.runtime
    shared = request.model_dump(exclude={"id", "base_url", "api_key_env"}) if request else {}
    own = RuntimeRequest.parse(value).model_dump(exclude_none=True)
    return resolver.runtime(RuntimeRequest.parse(shared | own), at)


def _resolve_agent(resolver: Resolver, value: Any, at: KeyPath) -> ConfiguredComponent | None:
    """The blueprint's `agent.config` applies to every agent."""
    if is_component(value):
        value = {"id": value["factory_id"], "config": value.get("init_config")}
    request = AgentRequest.parse(value)
    if not (agent := resolver.component("agent", request.id or "", at)):
        return None
    shared = check_arguments(resolver, agent, _shared_config(resolver), ("agent", "config"), AGENT_CODES)
    own = check_arguments(resolver, agent, request.config, (*at, "config"), AGENT_CODES)
    return ConfiguredComponent(agent, shared | own)


def _shared_config(resolver: Resolver) -> dict[str, Any]:
    return resolver.blueprint.agent.config if resolver.blueprint.agent else {}


def _agent_labels(resolver: Resolver, agents: list[ConfiguredComponent]) -> list[Any]:
    """Labels that leave out the `agent.config` which is the same for all, since it tells none apart."""
    same = {key for key in _shared_config(resolver) if len({digest(a.arguments[key]) for a in agents}) == 1}
    return [
        value_label(ConfiguredComponent(agent, {k: v for k, v in arguments.items() if k not in same}))
        for agent, arguments in agents
    ]


def _check_no_repeats(resolver: Resolver, name: str, values: list[Any], labels: list[Any]) -> None:
    seen: set[tuple[str, str]] = set()
    for value, label in zip(values, labels, strict=True):
        # A table cannot tell the labels 1, 1.0 and "1" apart.
        text = as_text(label).removesuffix(".0") if isinstance(label, float) else as_text(label)
        keys = {("value", value_digest(value)), ("label", text)}
        if keys & seen:
            message = f"the factor {name!r} repeats the value {shown(label)}; keep one"
            resolver.refuse("factor_unusable", message, factor_key(name))
            return
        seen |= keys
