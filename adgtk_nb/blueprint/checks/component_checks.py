"""Checks that a scenario, agent, evaluator or runtime can do what the blueprint asks of it."""

import inspect
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from ...components.component import Component, Problem
from ...errors import AdgtkError
from ...formatting import brief
from ..matrix.factors import Factor, factor_key
from ..matrix.variants import Nested, build_builtin
from ..schema.blueprint import Blueprint
from ..schema.codes import Finding
from ..schema.descriptors import USABLE
from ..schema.parameter import components_in, reason
from ..schema.task import Task
from .resolving import ResolvedRuntime

# For each group: the code of its refusal, the methods of which it needs one, and their first arguments.
_CALLS = {
    "scenario": ("scenario_unknown", ["run_scenario"], ["result_folders"]),
    "agent": ("agent_unknown", ["solve"], ["task"]),
    "evaluator": ("evaluator_not_implemented", ["evaluate", "__call__"], ["task", "answer"]),
}


def shape_problems(component: Component) -> Iterator[Problem]:
    """A run must be able to call it as it calls the others of its group."""
    code, methods, arguments = _CALLS[component.group]
    target, call = component.target, f"({', '.join(arguments)})"
    if inspect.isfunction(target):
        try:
            inspect.signature(target).bind_partial(*arguments)
        except TypeError:
            yield Problem(f"it cannot be called with `{call}`; give it those arguments first", code=code)
    elif inspect.isclass(target) and not any(method in dir(target) for method in methods):
        yield Problem(f"it has no method `{methods[0]}` that takes `{call}`; add it", code=code)


def argument_problems(component: Component, nested: Nested, tasks: list[Task]) -> Iterator[Problem]:
    """Its code, and that of its parts, must get the arguments that it needs, with values that it takes.

    A built-in also reports what it cannot work with, such as a prompt that names no column of the tasks.
    """
    parts = [
        nested[str(value["factory_id"])].with_arguments(value.get("init_config", {}))
        for value in components_in(list(component.all_arguments.values()))
        if value.get("factory_init") is not False and str(value["factory_id"]) in nested
    ]
    for owner in [component, *parts]:
        try:
            owner.validated_arguments()
        except ValidationError as error:
            yield from (_invalid_argument(detail, owner, component) for detail in error.errors())
            return
    if component.hook("check"):
        try:
            yield from build_builtin(component, nested).check(tasks)
        except AdgtkError as error:
            yield Problem(str(error))


def _invalid_argument(error: Any, owner: Component, component: Component) -> Problem:
    name, who = str(error["loc"][0]), "it" if owner is component else owner
    key = {"agent": "agent.config", "evaluator": "config"}.get(component.group, "init_config")
    missing = f"{who} needs the argument {name!r}; add it under `{key}`"
    message = missing if error["type"] == "missing" else f"{name}: {reason(error)}"
    return Problem(message, name if owner is component else None)


def check_capabilities(
    blueprint: Blueprint, agent: Component | None, server: ResolvedRuntime | None
) -> Iterator[Finding]:
    providers: dict[str, Any] = {}
    if agent:
        providers[str(agent)] = agent.capabilities
    if server:
        providers[f"runtime {server.runtime.id!r}"] = server.runtime.capabilities
    for index, name in enumerate(blueprint.required_capabilities):
        states = [offered[name] for offered in providers.values() if name in offered]
        if any(state in USABLE for state in states):
            continue
        state = "only unverified" if "unverified" in states else "not offered"
        where = " or ".join(providers) or "any agent or runtime"
        remedy = "choose one that has it, or drop the requirement"
        message = f"the capability {brief(name)} is {state} on {where}; {remedy}"
        yield Finding("capability_unavailable", message, ("required_capabilities", index))


def check_plugin(factor: Factor, server: ResolvedRuntime | None) -> Iterator[Finding]:
    id, at = factor.target[1], factor_key(factor.name)
    if server is None or server.mode == "direct":
        message = f"direct mode cannot switch the plugin {id!r}; add a `runtime` that has it"
        yield Finding("plugin_factor_without_runtime", message, at)
    elif server.lifecycle == "external":
        if server.runtime.capabilities.get("per_run_plugin_control") not in USABLE:
            message = (
                f"runtime {server.runtime.id!r} is external and cannot switch {id!r} for each run; use "
                "`lifecycle: managed`, or a runtime with the capability per_run_plugin_control"
            )
            yield Finding("per_run_plugin_control_unsupported", message, at)
    elif not (factor.dimension and factor.dimension.env):
        message = f"the dimension {factor.name!r} has no `env` to start a managed runtime with; add it"
        yield Finding("factor_unusable", message, at)
    else:
        message = f"{id!r} is set when the runtime starts, and only the plugin's `signal` can verify it"
        yield Finding("plugin_applied_at_start", message, at)
