"""Checks that need whole variants. Most get a few representative ones, since there may be a million."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain
from typing import Any

from ...components.component import Component, Problem
from ...errors import AdgtkError
from ...formatting import brief, count
from ..matrix.strategies import MatrixRow
from ..matrix.variants import Variant, VariantBuilder
from ..planning.experiment import Experiment
from ..planning.previews import request, spread
from ..schema.codes import Finding, KeyPath
from ..schema.task import Task
from ..schema.values import is_component
from .arguments import argument_code
from .component_checks import argument_problems, check_capabilities, check_plugin, shape_problems

_KEYS_TRIED = 5_000  # the composer plans at each keystroke


def _findings(
    component: Component, problems: Iterable[Problem], at: KeyPath, varied: Mapping[Any, KeyPath] = {}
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


def check_evaluators(experiment: Experiment) -> Iterator[Finding]:
    # With no dataset, what is graded are the items that the notebook records.
    tasks = list(spread(experiment.tasks, _KEYS_TRIED)) if experiment.blueprint.dataset else []
    for index, evaluator in enumerate(experiment.evaluators):
        problems = chain(shape_problems(evaluator), argument_problems(evaluator, experiment.nested, tasks))
        yield from _findings(evaluator, problems, ("evaluators", index))


def check_variants(experiment: Experiment, variants: list[Variant]) -> Iterator[Finding]:
    """Tries each scenario, agent and runtime, as far as that can be done without a run."""
    blueprint, nested, tasks = experiment.blueprint, experiment.nested, experiment.tasks
    calls_agent, factors = experiment.builder.scenario.builtin, experiment.builder.factors
    if not (blueprint.dataset or calls_agent):
        tasks = []  # a scenario of the user's own may hand the agent tasks that no dataset holds
    # An agent objects only to what a task has or lacks, so one task of each kind is enough.
    kinds = {_kind_of(task): task for task in tasks}
    for variant in variants:
        scenario, agent = variant.scenario, variant.agent
        problems = [*shape_problems(scenario), *argument_problems(scenario, nested, [])]
        yield from _findings(scenario, problems, ("init_config",))
        if agent:
            problems = list(shape_problems(agent) if calls_agent else ())
            problems += argument_problems(agent, nested, list(kinds.values()))
            if all(problem.warning for problem in problems):
                problems += _example_problems(experiment, variant)
            varied = {each.target: each.value_key(variant.values[each.name]) for each in factors}
            yield from _findings(agent, problems, ("agent",), varied)
        elif calls_agent or blueprint.agent:
            message = "no agent is named; add `agent: chat`, or a scenario of your own as `factory_id`"
            yield Finding("agent_unknown", message, ("agent",))
        if agent and agent.builtin and variant.agent_arguments.get("base_url") and variant.runtime_address:
            message = f"{agent} has its own `base_url`, so it would bypass the runtime; remove one of the two"
            yield Finding("agent_parameter_value", message, ("agent", "config", "base_url"))
        yield from check_capabilities(blueprint, agent, variant.server)
        for factor in factors:
            if factor.target[0] == "plugin":
                yield from check_plugin(factor, variant.server)


def _kind_of(task: Task) -> tuple[Any, ...]:
    return task.folder, not task.expected, *task.fields, *map(_shape, task.fields.values())


def _shape(value: Any) -> Any:
    if isinstance(value, list):
        return list, len(value)
    return tuple(value) if isinstance(value, dict) else bool(value)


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
            request(experiment, variant, task)
    except (AdgtkError, OSError) as error:
        yield Problem(
            f"shots_from: {error}".replace(f"{experiment.root}/", ""), "shots_from", "dataset_invalid"
        )


def check_distinct(builder: VariantBuilder, rows: list[MatrixRow]) -> Iterator[Finding]:
    """Distinct values can request the same: through a default, or inside a component that is not there."""
    # Hashing is slow, so only factors whose values are components, or lie inside one, are hashed.
    can_collide = [len(f.target) != 2 or any(map(is_component, f.values)) for f in builder.factors]
    if not any(can_collide):
        return
    config_hash = cache(lambda row: builder.variant(row).config_hash)
    seen: dict[tuple[str, MatrixRow], MatrixRow] = {}
    for row in rows:
        hashed = tuple(value if collides else 0 for value, collides in zip(row, can_collide, strict=True))
        others = tuple(value for value, collides in zip(row, can_collide, strict=True) if not collides)
        first = seen.setdefault((config_hash(hashed), others), row)
        if first != row:
            both = " and ".join(f"({builder.variant(each).label[:200]})" for each in (first, row))
            message = f"the variants {both} request the same; remove a value, or `exclude` one"
            yield Finding("factor_unusable", message, ("factors", "dimensions"))
            return


def check_judges(variants: list[Variant], evaluators: list[Component]) -> Iterator[Finding]:
    """An evaluator that asks a model must use the same server for every variant."""
    servers = {repr((v.server.runtime.id, v.plugin_variables)) for v in variants if v.server}
    for index, evaluator in enumerate(evaluators):
        if "server" in evaluator.needs and len(servers) > 1 and not evaluator.all_arguments.get("base_url"):
            message = (
                "the judge would differ with each variant's runtime or plugin; give it its own `base_url`"
            )
            yield Finding("factor_config_conflict", message, ("evaluators", index))
