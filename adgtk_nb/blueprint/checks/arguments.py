"""Checking and coercing the arguments of a component, and of the components nested in them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ...formatting import brief, nearest, suggest
from ..schema.codes import KeyPath
from ..schema.parameter import MISSING, Parameter
from ..schema.validation import unquoted_number_message
from ..schema.values import is_component
from .resolving import ResolvedComponent, Resolver


class Codes(NamedTuple):
    """The code for each kind of error, which depends on whose arguments these are."""

    unknown_component: str
    unknown_parameter: str
    uncontrollable: str
    bad_value: str


SCENARIO_CODES = Codes(
    "scenario_unknown", "scenario_parameter_unknown", "scenario_parameter_value", "scenario_parameter_value"
)
AGENT_CODES = Codes(
    "agent_parameter_value",
    "agent_parameter_unknown",
    "agent_parameter_uncontrollable",
    "agent_parameter_value",
)
EVALUATOR_CODES = Codes("blueprint_invalid", "blueprint_invalid", "blueprint_invalid", "blueprint_invalid")
FACTOR_CODES = Codes("scenario_unknown", "factor_unusable", "factor_unusable", "factor_unusable")

_FACTORY_INIT = Parameter("factory_init", bool, None)


def check_arguments(
    resolver: Resolver, component: ResolvedComponent, given: dict[str, Any], at: KeyPath, codes: Codes
) -> dict[str, Any]:
    """The arguments, coerced. An invalid one gets a finding and stays as it is."""
    checked = dict(given)
    for name, value in given.items():
        if parameter := find_parameter(resolver, component, name, (*at, name), codes):
            checked[name] = check_value(resolver, parameter, value, (*at, name), codes)
    return checked


def find_parameter(
    resolver: Resolver, component: ResolvedComponent, name: Any, at: KeyPath, codes: Codes
) -> Parameter | None:
    parameter = component.parameters.get(name)
    if parameter is None and component.takes_others and isinstance(name, str):
        return Parameter(name)
    if parameter is None:
        hint = suggest(name, component.parameters, "it takes none")
        resolver.refuse(codes.unknown_parameter, f"{component} has no parameter {brief(name)}; {hint}", at)
    elif not parameter.controllable:
        resolver.refuse(codes.uncontrollable, f"{component} does not let {name!r} be set; remove it", at)
        return None
    return parameter


def check_value(resolver: Resolver, parameter: Parameter, value: Any, at: KeyPath, codes: Codes) -> Any:
    if isinstance(value, str) and _is_component_id(resolver, parameter, value):
        value = {"factory_id": value}
    if takes_components(parameter, value):
        item = Parameter(parameter.name, group=parameter.group)
        if is_component(value):
            return _check_component(resolver, parameter, value, at, codes)
        if isinstance(value, list):
            return [check_value(resolver, item, it, (*at, index), codes) for index, it in enumerate(value)]
        if any(components_in(value)):
            return {key: check_value(resolver, item, it, (*at, key), codes) for key, it in value.items()}
    try:
        return _coerce(resolver, parameter, value, at)
    except ValueError as error:
        resolver.refuse(codes.bad_value, f"{parameter.name}: {error}", at)
        return value


def takes_components(parameter: Parameter, value: Any) -> bool:
    """Whether the value is read as components, and not as data."""
    return parameter.group is not None or (not parameter.takes_only_data and any(components_in(value)))


def _coerce(resolver: Resolver, parameter: Parameter, value: Any, at: KeyPath) -> Any:
    if parameter.group is not None and value is not None and parameter.annotation is Any:
        raise ValueError(f"{brief(value)} is not a component; give a `factory_id`")
    coerced = parameter.coerce(value)
    changes = [(at, value, coerced)]
    if isinstance(value, list) and isinstance(coerced, list):
        changes += [((*at, i), old, new) for i, (old, new) in enumerate(zip(value, coerced, strict=False))]
    for where, old, new in changes:
        if problem := unquoted_number_message(resolver.document, where, old, new):
            raise ValueError(problem)
    return coerced


def _is_component_id(resolver: Resolver, parameter: Parameter, text: str) -> bool:
    if parameter.group is not None:
        return True
    component = resolver.factory.find(text)
    untyped = parameter.annotation is Any and parameter.default in (MISSING, None)
    return untyped and component is not None and not component.builtin


def _check_component(resolver: Resolver, parameter: Parameter, value: Any, at: KeyPath, codes: Codes) -> Any:
    factory, group = resolver.factory, parameter.group
    id, given = str(value["factory_id"]), value.get("init_config", {})
    for key in value:
        if key not in ("factory_id", "init_config", "factory_init"):
            cause = f"the component {id!r} has the unknown key {brief(key)}"
            message = f"{cause}; put its arguments under `init_config`"
            resolver.refuse(codes.unknown_parameter, message, (*at, key))
    component = factory.find(id, group)
    if component is None or component.target is None:
        options = [it for it in factory.ids(group) if factory.find(it, group)]
        resolver.refuse_id(codes.unknown_component, group or "component", id, at, options, "register it")
        return value
    if not resolver.check_loadable(component, at):
        return value
    if not isinstance(given, dict):
        resolver.refuse(codes.bad_value, f"the `init_config` of {id!r} should be lines of `key: value`", at)
        return value
    resolver.nested[id] = component
    build = check_value(resolver, _FACTORY_INIT, value.get("factory_init"), (*at, "factory_init"), codes)
    if build is False or not getattr(component.target, "factory_can_init", True):
        if given:
            resolver.refuse(codes.bad_value, f"{id!r} is passed as a class, so it takes no `init_config`", at)
        return {"factory_id": id, "factory_init": False}
    arguments = check_arguments(resolver, ResolvedComponent(component), given, (*at, "init_config"), codes)
    return {"factory_id": id, "init_config": arguments}


def components_in(value: Any) -> Iterator[dict[str, Any]]:
    """Every component mapping in a value, however deep."""
    if is_component(value):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from components_in(item)


def missing_arguments(
    resolver: Resolver, component: ResolvedComponent, given: dict[str, Any]
) -> Iterator[tuple[str | None, str]]:
    """The name and a sentence for each missing argument. That of a nested component has no name."""
    owners = [(component, given)]
    for value in components_in(list(given.values())):
        nested = resolver.nested.get(str(value["factory_id"]))
        if nested and isinstance(value.get("init_config"), dict):
            owners.append((ResolvedComponent(nested), value["init_config"]))
    for owner, arguments in owners:
        unknown = [name for name in arguments if name not in owner.parameters]
        for name, parameter in owner.adapter.parameters.items():
            absent = parameter.required and name not in arguments and name not in owner.fixed
            if absent and nearest(name, unknown) is None:  # a misspelt one has its finding already
                yield name if owner is component else None, f"{owner} needs the argument {name!r}"
