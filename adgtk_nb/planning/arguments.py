"""Checking and completing the arguments of a component, and of the components nested in them."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from ..components.factory import Component
from ..components.parameters import MISSING, Parameter
from ..components.registration import is_component
from ..formatting import brief, suggest
from ..schema.codes import KeyPath
from ..schema.validation import misspelt_number
from ..schema.values import to_data
from .resolving import ResolvedComponent, Resolver


class Codes(NamedTuple):
    """What each fault is called, which depends on whose arguments these are."""

    component: str
    unknown: str
    uncontrollable: str
    value: str


SCENARIO = Codes("scenario_unknown", "scenario_parameter_unknown", *["scenario_parameter_value"] * 2)
AGENT = Codes(*(f"agent_parameter_{fault}" for fault in ("value", "unknown", "uncontrollable", "value")))
EVALUATOR = Codes(*["blueprint_invalid"] * 4)
FACTOR = Codes("scenario_unknown", *["factor_unusable"] * 3)

_COMPONENT_KEYS = ("factory_id", "init_config", "factory_init")
_Change = Callable[[ResolvedComponent, dict[str, Any], Mapping[str, Component]], dict[str, Any]]
_FACTORY_INIT = Parameter("factory_init", bool, None)


def check_arguments(
    review: Resolver, part: ResolvedComponent, given: dict[str, Any], at: KeyPath, codes: Codes
) -> dict[str, Any]:
    """The arguments, coerced. One that is at fault gets a finding and stays as it is."""
    checked = dict(given)
    for name, value in given.items():
        if parameter := find_parameter(review, part, name, (*at, name), codes):
            checked[name] = check_value(review, parameter, value, (*at, name), codes)
    return checked


def find_parameter(
    review: Resolver, part: ResolvedComponent, name: Any, at: KeyPath, codes: Codes
) -> Parameter | None:
    parameter = part.parameters.get(name)
    if parameter is None and part.takes_others and isinstance(name, str):
        return Parameter(name)
    if parameter is None:
        hint = suggest(name, part.parameters, "it takes none")
        review.refuse(codes.unknown, f"{part} has no parameter {brief(name)}; {hint}", at)
    elif not parameter.controllable:
        review.refuse(codes.uncontrollable, f"{part} does not let {name!r} be set; remove it", at)
        return None
    return parameter


def check_value(review: Resolver, parameter: Parameter, value: Any, at: KeyPath, codes: Codes) -> Any:
    if isinstance(value, str) and _names_a_component(review, parameter, value):
        value = {"factory_id": value}
    nests = parameter.group is not None or (not parameter.is_plain and any(components_in(value)))
    if nests and is_component(value):
        return _check_component(review, parameter, value, at, codes)
    inner = Parameter(parameter.name, group=parameter.group)
    if nests and isinstance(value, list):
        return [check_value(review, inner, item, (*at, index), codes) for index, item in enumerate(value)]
    if nests and isinstance(value, dict) and any(components_in(value)):
        return {key: check_value(review, inner, item, (*at, key), codes) for key, item in value.items()}
    try:
        if parameter.group is not None and value is not None and parameter.annotation is Any:
            raise ValueError(f"{brief(value)} is not a component; give a `factory_id`")
        coerced = parameter.coerce(value)
        changed = (
            zip(value, coerced, strict=False) if isinstance(value, list) and isinstance(coerced, list) else ()
        )
        for where, pair in [(at, (value, coerced)), *(((*at, i), pair) for i, pair in enumerate(changed))]:
            if lost := misspelt_number(review.document, where, *pair):
                raise ValueError(lost)
        return coerced
    except ValueError as error:
        review.refuse(codes.value, f"{parameter.name}: {error}", at)
        return value


def _names_a_component(review: Resolver, parameter: Parameter, id: str) -> bool:
    if parameter.group is not None:
        return True
    component = review.factory.find(id)
    undeclared = parameter.annotation is Any and parameter.default in (MISSING, None)
    return bool(undeclared and component and not component.builtin)


def _check_component(review: Resolver, parameter: Parameter, value: Any, at: KeyPath, codes: Codes) -> Any:
    factory, id, given = review.factory, str(value["factory_id"]), value.get("init_config", {})
    for key in (key for key in value if key not in _COMPONENT_KEYS):
        advice = "put its arguments under `init_config`"
        review.refuse(
            codes.unknown, f"the component {id!r} has the unknown key {brief(key)}; {advice}", (*at, key)
        )
    component = factory.find(id, parameter.group)
    if component is None or component.target is None:
        options = [it for it in factory.ids(parameter.group) if factory.find(it, parameter.group)]
        review.unknown(codes.component, parameter.group or "component", id, at, options, "register it")
        return value
    if not review.usable(component, at):
        return value
    if not isinstance(given, dict):
        review.refuse(codes.value, f"the `init_config` of {id!r} should be lines of `key: value`", at)
        return value
    review.nested[id] = component
    asked = check_value(review, _FACTORY_INIT, value.get("factory_init"), (*at, "factory_init"), codes)
    if asked is False or not getattr(component.target, "factory_can_init", True):
        if given:
            review.refuse(codes.value, f"{id!r} is passed as a class, so it takes no `init_config`", at)
        return {"factory_id": id, "factory_init": False}
    return {
        "factory_id": id,
        "init_config": check_arguments(
            review, ResolvedComponent(component), given, (*at, "init_config"), codes
        ),
    }


def components_in(value: Any) -> Iterator[dict[str, Any]]:
    """Every component mapping in a value, however deep."""
    if is_component(value):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from components_in(item)


def missing_arguments(review: Resolver, part: ResolvedComponent, given: dict[str, Any]) -> Iterator[str]:
    owners = [(part, given)] + [
        (ResolvedComponent(review.nested[str(value["factory_id"])]), value["init_config"])
        for value in components_in(list(given.values()))
        if str(value["factory_id"]) in review.nested and isinstance(value.get("init_config"), dict)
    ]
    for owner, arguments in owners:
        misspelt = [name for name in arguments if name not in owner.parameters]
        for name, parameter in owner.adapter.parameters.items():
            absent = parameter.required and name not in arguments and name not in owner.fixed
            if absent and not suggest(name, misspelt).endswith("?"):
                yield f"{owner} needs the argument {name!r}"


def _each_component(value: Any, nested: Mapping[str, Component], change: _Change) -> Any:
    """The value, with `change` applied to the arguments of the outermost components in it."""
    if is_component(value) and isinstance(given := value.get("init_config"), dict):
        component = nested.get(str(value["factory_id"]))
        return (
            {**value, "init_config": change(ResolvedComponent(component), given, nested)}
            if component
            else value
        )
    if isinstance(value, dict):
        return {key: _each_component(item, nested, change) for key, item in value.items()}
    return [_each_component(item, nested, change) for item in value] if isinstance(value, list) else value


def with_defaults(
    part: ResolvedComponent, given: dict[str, Any], nested: Mapping[str, Component], *, every: bool
) -> dict[str, Any]:
    """The arguments with the defaults that the code does not apply by itself, or with `every` default."""
    defaults = {}
    for name, parameter in part.parameters.items():
        applies = every or not (parameter.default_in_code or name in part.fixed)
        if parameter.default is not MISSING and parameter.controllable and applies:
            try:
                defaults[name] = to_data(parameter.default)
            except ValueError:
                defaults[name] = repr(parameter.default)
    complete = partial(with_defaults, every=every)
    return defaults | {name: _each_component(value, nested, complete) for name, value in given.items()}


def without_defaults(
    part: ResolvedComponent, given: dict[str, Any], nested: Mapping[str, Component]
) -> dict[str, Any]:
    """The arguments but for those that the code would take anyway."""
    return {
        name: _each_component(value, nested, without_defaults)
        for name, value in given.items()
        if not (name in part.parameters and part.parameters[name].takes_anyway(value))
    }
