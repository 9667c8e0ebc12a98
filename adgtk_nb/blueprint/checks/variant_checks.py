"""Checks that each scenario, agent, evaluator and runtime can do what the blueprint asks of it.

Most get a few representative variants, since there may be a million.
"""

import inspect
from collections.abc import Iterable, Iterator
from itertools import chain

from ...components.component import Component, Problem
from ...errors import AdgtkError
from ...formatting import brief, count, suggest
from ..matrix.factors import Factor, factor_key
from ..matrix.variants import Nested, Variant, build_builtin
from ..planning.experiment import Experiment, spread
from ..schema.codes import Finding, KeyPath
from ..schema.descriptors import USABLE
from ..schema.parameter import components_in
from ..schema.task import Task
from ..schema.values import is_component
from .program_files import file_problems
from .resolving import ResolvedRuntime, argument_code

_KEYS_TRIED = 5_000  # the composer plans at each keystroke

# For each group: the code of its refusal, the methods of which it needs one, and their first arguments.
_CALLS = {
    "scenario": ("scenario_unknown", ["run_scenario"], ["result_folders"]),
    "agent": ("agent_unknown", ["solve"], ["task"]),
    "evaluator": ("evaluator_not_implemented", ["evaluate", "__call__"], ["task", "answer"]),
}


def check_evaluators(experiment: Experiment) -> Iterator[Finding]:
    # With no dataset, what is graded are the items that the notebook records.
    tasks = list(spread(experiment.tasks, _KEYS_TRIED)) if experiment.blueprint.dataset else []
    variants = experiment.builder.representatives
    servers = {repr((each.server.runtime.id, each.plugin_variables)) for each in variants if each.server}
    for index, evaluator in enumerate(experiment.evaluators):
        problems = [*_shape_problems(evaluator), *_argument_problems(evaluator, experiment.nested, tasks)]
        if "server" in evaluator.needs and len(servers) > 1 and not evaluator.all_arguments.get("base_url"):
            message = "it would differ with each variant's runtime or plugin; give it its own `base_url`"
            problems.append(Problem(message, code="factor_config_conflict"))
        yield from _findings(evaluator, problems, ("evaluators", index), {})


def check_variants(experiment: Experiment) -> Iterator[Finding]:
    """Tries each scenario, agent and runtime, as far as that can be done without a run."""
    blueprint, nested, factors = experiment.blueprint, experiment.nested, experiment.builder.factors
    calls_agent = experiment.builder.scenario.builtin
    # An agent objects only to what a task has or lacks, so one task of each kind is enough.
    tasks = list({_kind_of(task): task for task in experiment.tasks}.values())
    if not (blueprint.dataset or calls_agent):
        tasks = []  # a scenario of the user's own may hand the agent tasks that no dataset holds
    for variant in experiment.builder.representatives:
        scenario, agent = variant.scenario, variant.agent
        problems = [*_shape_problems(scenario), *_argument_problems(scenario, nested, [])]
        yield from _findings(scenario, problems, ("init_config",), {})
        if agent:
            problems = list(_shape_problems(agent) if calls_agent else ())
            problems += _argument_problems(agent, nested, tasks)
            if agent.builtin and agent.all_arguments.get("base_url") and variant.runtime_address:
                problems.append(Problem("its `base_url` would bypass the runtime; keep one", "base_url"))
            if all(problem.warning for problem in problems):
                problems += _example_problems(experiment, variant)
                problems += file_problems(agent, experiment) if calls_agent else ()
            varied = {each.target: each.value_key(variant.values[each.name]) for each in factors}
            yield from _findings(agent, problems, ("agent",), varied)
        elif calls_agent or blueprint.agent:
            message = "no agent is named; add `agent: chat`, or a scenario of your own as `factory_id`"
            yield Finding("agent_unknown", message, ("agent",))
        yield from _check_capabilities(blueprint.required_capabilities, variant)
        for factor in factors:
            if factor.target[0] == "plugin":
                yield from _check_plugin(factor, variant.server)


def _findings(
    component: Component, problems: Iterable[Problem], at: KeyPath, varied: dict[KeyPath, KeyPath]
) -> Iterator[Finding]:
    """The first problem of each argument, at the factor's value or the key that sets it."""
    config = at if component.group == "scenario" else (*at, "config")
    first: dict[tuple[str | None, bool], Problem] = {}
    for problem in problems:
        first.setdefault((problem.argument, problem.warning), problem)
    for (name, warning), problem in first.items():
        where = varied.get((component.group, name), (*config, name)) if name else at
        code = problem.code or argument_code("value", at)
        yield Finding(code, f"{component}: {problem.message}", where, warning=warning)


def _kind_of(task: Task) -> tuple[object, ...]:
    return task.folder, not task.expected, *task.fields, *map(_shape, task.fields.values())


def _shape(value: object) -> object:
    if isinstance(value, list):
        return list, len(value)
    return tuple(value) if isinstance(value, dict) else bool(value)


def _shape_problems(component: Component) -> Iterator[Problem]:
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


def _argument_problems(component: Component, nested: Nested, tasks: list[Task]) -> list[Problem]:
    """A built-in also reports what it cannot work with, such as a prompt that names no column."""
    problems = list(_unfit_arguments(component))
    for value in components_in(list(component.all_arguments.values())):
        if "init_config" in value and value["factory_id"] in nested:
            part = nested[value["factory_id"]].with_arguments(value["init_config"])
            problems += [Problem(f"{part}: {problem.message}") for problem in _unfit_arguments(part)]
    if problems or not component.hook("check"):
        return problems
    try:
        return list(build_builtin(component, nested).check(tasks))
    except AdgtkError as error:
        return [Problem(str(error))]


def _unfit_arguments(component: Component) -> Iterator[Problem]:
    """Its code must get the arguments that it needs, and take those that its descriptor passes on."""
    parameters, arguments = component.adapter.parameters, component.all_arguments
    for name, parameter in parameters.items():
        if parameter.required and name not in arguments:
            yield Problem(f"it needs the argument {name!r}; add it", name)
    for name, value in arguments.items() if component.descriptor else ():
        if name in parameters:
            try:
                parameters[name].convert(value)
            except ValueError as error:
                yield Problem(f"{name}: {error}", name)
        elif not component.adapter.takes_others:
            hint = suggest(name, parameters, "it takes none")
            yield Problem(f"its adapter has no parameter {name!r}; {hint}", code="descriptor_invalid")


def _example_problems(experiment: Experiment, variant: Variant) -> Iterator[Problem]:
    """The examples must be readable, be enough, and suit the agent."""
    if not (variant.asks_model and variant.agent_arguments.get("shots_from")):
        return
    # A factor's other values of `shots` may meet these examples too.
    counts = [factor.values for factor in experiment.builder.factors if factor.target == ("agent", "shots")]
    shots = max(map(int, chain([variant.agent_arguments.get("shots", 0)], *counts)))
    try:
        dataset, pool = experiment.example_pool(variant)
        own = experiment.blueprint.dataset
        usable = len(pool) - 1 if own and own.id == dataset else len(pool)  # never the task itself
        if usable < shots:
            cause = f"{brief(dataset)} gives {count(max(usable, 0), 'example')} with an `expected` answer"
            raise AdgtkError(f"{cause}; add some, or lower `shots` from {shots}")
        for problem in variant.builtin_agent.check(pool[: shots + 1]):
            if not problem.warning:
                raise AdgtkError(problem.message)
        for task in experiment.tasks[:1] + pool[:1]:  # the second brings in the spare example
            experiment.first_request(variant, task)
    except (AdgtkError, OSError) as error:
        message = f"shots_from: {error}".replace(f"{experiment.root}/", "")
        yield Problem(message, "shots_from", "dataset_invalid")


def _check_capabilities(required: list[str], variant: Variant) -> Iterator[Finding]:
    providers = [variant.agent, variant.server and variant.server.runtime]
    for index, name in enumerate(required):
        if not any(provider and provider.capabilities.get(name) in USABLE for provider in providers):
            cause = f"the capability {brief(name)} is not offered, or is unverified, by the agent and runtime"
            message = f"{cause}; choose one that has it, or drop the requirement"
            yield Finding("capability_unavailable", message, ("required_capabilities", index))


def _check_plugin(factor: Factor, server: ResolvedRuntime | None) -> Iterator[Finding]:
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


def check_distinct(experiment: Experiment) -> Iterator[Finding]:
    """Distinct values can request the same: through a default, or inside a component that is not there."""
    factors = experiment.builder.factors
    if all(len(factor.target) == 2 and not any(map(is_component, factor.values)) for factor in factors):
        return  # hashing every variant is slow
    seen: dict[str, Variant] = {}
    for variant in experiment.variants:
        first = seen.setdefault(variant.config_hash, variant)
        if first is not variant:
            both = f"the variants ({first.label[:200]}) and ({variant.label[:200]}) request the same"
            yield Finding("factor_unusable", f"{both}; `exclude` one", ("factors", "dimensions"))
            return
