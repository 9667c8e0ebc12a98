"""Checks that a scenario, agent, evaluator or runtime can do what the blueprint asks of it."""

import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...components.factory import Factory
from ...formatting import brief, nearest, suggest
from ..matrix.factors import Factor, factor_key
from ..planning.imports import imported_files
from ..planning.previews import spread
from ..schema.blueprint import DEFAULT_SCENARIO, Blueprint
from ..schema.codes import Finding, KeyPath
from ..schema.descriptors import USABLE
from ..schema.task import Task
from .arguments import missing_arguments, takes_components
from .resolving import ConfiguredComponent, ResolvedComponent, ResolvedRuntime, Resolver

_SOLVES_TASKS = re.compile(r"^[^#\n]*\bsolve_tasks(\s*\(| as )", re.MULTILINE)
_KEYS_TRIED = 5_000  # the composer plans at each keystroke


def check_scenario(
    scenario: ResolvedComponent, has_agent: bool, agents: list[ResolvedComponent]
) -> Iterator[Finding]:
    target = scenario.adapter.target
    if target and not hasattr(target, "run_scenario"):
        message = f"{scenario} has no method `run_scenario(self, result_folders)`; add it"
        yield Finding("scenario_unknown", message, ("factory_id",))
    if scenario.id != DEFAULT_SCENARIO or not scenario.adapter.builtin:
        return
    if not has_agent:
        message = "no agent is named; add `agent: chat`, or a scenario of your own as `factory_id`"
        yield Finding("agent_unknown", message, ("agent",))
    for agent in agents:
        if agent.adapter.is_function_agent:
            if not _takes(agent.adapter.target, ["task"]):
                message = f"{agent} cannot be called with `(task)`; give it that argument first"
                yield Finding("agent_unknown", message, ("agent",))
        elif not hasattr(agent.adapter.target, "solve"):
            yield Finding("agent_unknown", f"{agent} has no method `solve(self, task)`; add it", ("agent",))


def check_evaluator(
    resolver: Resolver, evaluator: ConfiguredComponent, tasks: list[Task], at: KeyPath
) -> list[Finding]:
    """It must be callable, get the arguments that it needs, and be able to read the answer keys."""

    def locate(argument: str | None) -> KeyPath:
        return (*at, "config", argument) if argument else at

    component, findings = evaluator.component, []
    if not _takes_task_and_answer(component.adapter.target):
        message = f"{component} cannot be called with `(task, answer)`; give it those two arguments first"
        findings.append(Finding("evaluator_not_implemented", message, at))
    findings += check_call(resolver, evaluator, tasks, locate, "blueprint_invalid")
    return findings or list(_check_answer_keys(evaluator, tasks, at))


def _check_answer_keys(evaluator: ConfiguredComponent, tasks: list[Task], at: KeyPath) -> Iterator[Finding]:
    component, arguments = evaluator.component, evaluator.all_arguments
    tried = spread(tasks, _KEYS_TRIED)
    key_problem, leniency = component.hook("key_problem"), component.hook("leniency")
    if key_problem and (problems := [it for task in tried if (it := key_problem(arguments, task))]):
        reads_some = len(problems) < len(tried)
        share = f"{len(problems):,} of {len(tried):,} answer keys" if reads_some else "any answer key"
        if len(tried) < len(tasks):
            share += " in a sample"
        message = f"{component} cannot read {share}: {problems[0]}"
        yield Finding("expected_unusable", message, at, warning=reads_some)
    if leniency and tried and (message := leniency(arguments, list(tried))):
        yield Finding("evaluator_lenient", message, at)


def _takes_task_and_answer(target: Any) -> bool:
    function, arguments = target, ["task", "answer"]
    if inspect.isclass(target):
        name = "evaluate" if "evaluate" in dir(target) else "__call__"
        if name not in dir(target):
            return False
        function = getattr(target, name)
        if not isinstance(inspect.getattr_static(target, name), staticmethod):
            arguments.insert(0, "self")
    return _takes(function, arguments)


def _takes(function: Any, arguments: list[str]) -> bool:
    try:
        if inspect.isfunction(function):
            inspect.signature(function).bind_partial(*arguments)
    except TypeError:
        return False
    return True


def check_descriptor(component: ResolvedComponent, factory: Factory) -> Iterator[Finding]:
    """A descriptor may pass on only what its adapter takes."""
    adapter, descriptor = component.adapter, component.descriptor
    for key in ("config", "parameters"):
        for name, value in getattr(descriptor, key, {}).items():
            problem = None
            if name not in adapter.parameters and not adapter.takes_others:
                hint = suggest(name, adapter.parameters, "it takes none")
                problem = f"the adapter {adapter.id!r} has no parameter {brief(name)}; {hint}"
            elif key == "config":
                try:
                    _coerce_for_adapter(component, name, value)
                except ValueError as error:
                    problem = f"{name}: {error}"
            if problem:
                yield factory.descriptor_finding(
                    "descriptor_invalid", problem, descriptor.kind, descriptor.id, (key, name)
                )


def _coerce_for_adapter(component: ResolvedComponent, name: str, value: Any) -> Any:
    parameter = component.adapter.parameters.get(name)
    if parameter and (parameter.takes_only_data or not takes_components(parameter, value)):
        return parameter.coerce(value)
    return value


def check_call(
    resolver: Resolver,
    configured: ConfiguredComponent,
    tasks: list[Task],
    locate: Callable[[str | None], KeyPath],
    code: str,
) -> Iterator[Finding]:
    """An agent's or evaluator's adapter must get its required arguments, with values that it takes.

    A built-in also reports what it cannot work with, such as a prompt that names no column of the tasks.
    `locate` gives the blueprint key of an argument, or with None of them all.
    """
    component = configured.component
    if missing := list(missing_arguments(resolver, component, configured.arguments)):
        key = "agent.config" if component.adapter.group == "agent" else "config"
        yield from (Finding(code, f"{cause}; add it under `{key}`", locate(name)) for name, cause in missing)
        return
    arguments = configured.all_arguments
    if component.descriptor:  # so far, they were checked against the descriptor's parameters alone
        for name, value in arguments.items():
            try:
                arguments[name] = _coerce_for_adapter(component, name, value)
            except ValueError as error:
                if name not in component.fixed:  # else `check_descriptor` reports it
                    yield Finding(code, f"{component}: {name}: {error}", locate(name))
                return
    if plan_errors := component.hook("plan_errors"):
        for problem in plan_errors(arguments, tasks):
            argument, message = problem if isinstance(problem, tuple) else (None, problem)
            yield Finding(code, f"{component}: {message}", locate(argument))


def check_shared_kernel(blueprint: Blueprint, scenario: ResolvedComponent, root: Path) -> Iterator[Finding]:
    adapter = scenario.adapter
    if blueprint.isolation.process != "shared" or adapter.builtin:
        return
    files = imported_files(adapter, root, skip=())
    if adapter.notebook:
        sources = [cell.source for cell in adapter.notebook.cells if cell.type == "code"]
    else:
        sources = [adapter.snapshot.source] if adapter.snapshot else []
        files += [adapter.file] if adapter.file else []
    sources += [file.read_text("utf-8", "replace") for file in files]
    if not any(_SOLVES_TASKS.search(source) for source in sources):
        remedy = "end it with `solve_tasks(lambda task: …)`, or remove `process: shared`"
        message = f"{scenario} never calls `solve_tasks`, so its runs cannot share a kernel; {remedy}"
        yield Finding("blueprint_invalid", message, ("isolation", "process"))


def check_capabilities(
    blueprint: Blueprint, agent: ResolvedComponent | None, server: ResolvedRuntime | None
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
        hint = "choose one that has it, or drop the requirement"
        if not states and (near := nearest(name, [it for offered in providers.values() for it in offered])):
            hint = f"did you mean {brief(near)}?"
        state = "only unverified" if "unverified" in states else "not offered"
        where = " or ".join(providers) or "any agent or runtime"
        message = f"the capability {brief(name)} is {state} on {where}; {hint}"
        yield Finding("capability_unavailable", message, ("required_capabilities", index))


def check_plugin(factor: Factor, server: ResolvedRuntime | None, factory: Factory) -> Iterator[Finding]:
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
        proof = "it has no `signal`, so runs stay unverified"
        if signal := getattr(factory.descriptors["plugin"].get(id), "signal", None):
            proof = f"only the signal {signal} verifies it"
        yield Finding("plugin_applied_at_start", f"{id!r} is set when the runtime starts; {proof}", at)
