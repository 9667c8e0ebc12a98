"""Checking and coercing the arguments of a component, and of the components nested in them."""

from typing import Any

from ...components.component import Arguments, Component
from ...formatting import brief, suggest
from ..schema.codes import KeyPath
from ..schema.parameter import MISSING, Parameter, components_in
from ..schema.validation import unquoted_number_message
from ..schema.values import is_component
from .resolving import Refusal, Resolver

_FACTORY_INIT = Parameter("factory_init", bool, None)


def argument_code(fault: str, at: KeyPath) -> str:
    """The code for an `unknown` or `uncontrollable` parameter, or a bad `value`, at this key."""
    if at[0] == "init_config":
        return "scenario_parameter_unknown" if fault == "unknown" else "scenario_parameter_value"
    if at[0] == "agent" or "config" in at[4:5]:  # the latter in a value of the factor that picks the agent
        return f"agent_parameter_{fault}"
    return "factor_unusable" if at[0] == "factors" else "blueprint_invalid"


def configure(resolver: Resolver, component: Component, given: Arguments, at: KeyPath) -> Component:
    """The component with these further arguments, coerced. Each invalid one gets a finding."""

    def check(name: str) -> Any:
        parameter = find_parameter(component, name, (*at, name))
        return check_value(resolver, parameter, given[name], (*at, name))

    _check_descriptor(resolver, component)
    checked = {name: resolver.attempt(check, name) for name in given}
    return component.with_arguments(component.arguments | checked)


def _check_descriptor(resolver: Resolver, component: Component) -> None:
    """A descriptor may pass on only what its adapter takes."""
    adapter, descriptor = component.adapter, component.descriptor
    for key in ("config", "parameters"):
        for name, value in getattr(descriptor, key, {}).items():
            is_other = adapter.takes_others and name not in adapter.parameters
            try:
                parameter = Parameter(name) if is_other else find_parameter(adapter, name, (key,))
                if key == "config":
                    check_value(resolver, parameter, value, (key,))
            except Refusal as refusal:
                finding = resolver.factory.descriptor_finding(
                    refusal.finding.message, descriptor, (key, name)
                )
                resolver.findings.append(finding)


def find_parameter(component: Component, name: Any, at: KeyPath) -> Parameter:
    check_parameters_cell(component, at)
    parameter = component.parameters.get(name)
    # A built-in takes others only from a descriptor, so that a typo in a blueprint is caught.
    if parameter is None and component.takes_others and not component.builtin and isinstance(name, str):
        return Parameter(name)
    if parameter is None:
        hint = suggest(name, component.parameters, "it takes none")
        raise Refusal(argument_code("unknown", at), f"{component} has no parameter {brief(name)}; {hint}", at)
    if not parameter.controllable:
        message = f"{component} does not let {name!r} be set; remove it"
        raise Refusal(argument_code("uncontrollable", at), message, at)
    return parameter


def check_parameters_cell(component: Component, at: KeyPath) -> None:
    if component.notebook and component.notebook.parameters is None and not component.builtin:
        message = (
            f"{component} has no cell tagged `parameters`, so no value would reach it; in JupyterLab select "
            "the cell that sets them, open the Property Inspector and add the tag"
        )
        raise Refusal("scenario_parameters_cell_missing", message, at)


def check_value(resolver: Resolver, parameter: Parameter, value: Any, at: KeyPath) -> Any:
    """The value as data of the declared type, with each component in it in its full form."""
    if isinstance(value, str) and _is_component_id(resolver, parameter, value):
        value = {"factory_id": value}
    if parameter.takes_components(value) and value is not None:
        part = Parameter(parameter.name, group=parameter.group)
        if is_component(value):
            return _check_component(resolver, parameter.group, value, at)
        if isinstance(value, list):
            return [check_value(resolver, part, item, (*at, index)) for index, item in enumerate(value)]
        if isinstance(value, dict) and any(components_in(value)):
            return {key: check_value(resolver, part, item, (*at, key)) for key, item in value.items()}
        if parameter.annotation is Any:
            message = f"{parameter.name}: {brief(value)} is not a component; give a `factory_id`"
            raise Refusal(argument_code("value", at), message, at)
    try:
        coerced = parameter.coerce(value)
        changes = [(at, value, coerced)]
        if isinstance(value, list) and isinstance(coerced, list):
            changes += [((*at, index), *pair) for index, pair in enumerate(zip(value, coerced, strict=False))]
        for change in changes:
            lost = unquoted_number_message(resolver.document, *change)
            if lost:
                raise ValueError(lost)
    except ValueError as error:
        raise Refusal(argument_code("value", at), f"{parameter.name}: {error}", at) from None
    return coerced


def _is_component_id(resolver: Resolver, parameter: Parameter, text: str) -> bool:
    if parameter.group is not None:
        return True
    component = resolver.factory.find(text)
    untyped = parameter.annotation is Any and parameter.default in (MISSING, None)
    return untyped and component is not None and not component.builtin


def _check_component(resolver: Resolver, group: str | None, value: Any, at: KeyPath) -> Any:
    id, given = str(value["factory_id"]), value.get("init_config", {})
    if value.keys() - {"factory_id", "init_config", "factory_init"} or not isinstance(given, dict):
        message = f"put the arguments of {id!r} under `init_config`, as lines of `key: value`"
        raise Refusal(argument_code("unknown", at), message, at)
    component = resolver.factory.find(id, group)
    if component is None or component.target is None:
        code = "scenario_unknown" if at[0] in ("init_config", "factors") else argument_code("value", at)
        raise resolver.unknown_id(code, group or "component", id, at, "register it")
    component = resolver.nested[id] = resolver.loadable(component, at)
    build = check_value(resolver, _FACTORY_INIT, value.get("factory_init"), (*at, "factory_init"))
    if build is not False and getattr(component.target, "factory_can_init", True):
        return {
            "factory_id": id,
            "init_config": configure(resolver, component, given, (*at, "init_config")).arguments,
        }
    if given:
        raise Refusal(
            argument_code("value", at), f"{id!r} is passed as a class, so it takes no `init_config`", at
        )
    return {"factory_id": id, "factory_init": False}
