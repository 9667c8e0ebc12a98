"""Checks that try the built-in agents and evaluators on the tasks, before anything is spent."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..errors import AdgtkError
from ..formatting import brief, count
from ..schema.codes import Finding, KeyPath
from ..schema.task import Task
from .component_checks import check_call
from .experiment import Experiment
from .factors import AGENT_ID, factor_key
from .previews import request, spread, tools_of
from .resolving import ConfiguredComponent, Resolver
from .variants import Variant

_KEYS_TRIED = 5_000  # the composer plans at each keystroke


def check_answer_keys(evaluator: ConfiguredComponent, tasks: list[Task], at: KeyPath) -> Iterator[Finding]:
    component, arguments = evaluator.component, evaluator.all_arguments
    tried = spread(tasks, _KEYS_TRIED)
    key_problem, leniency = component.hook("key_problem"), component.hook("leniency")
    if key_problem and (problems := [it for task in tried if (it := key_problem(arguments, task))]):
        some = len(problems) < len(tried)
        share = f"{len(problems):,} of {len(tried):,} answer keys" if some else "any answer key"
        if len(tried) < len(tasks):
            share += " in a sample"
        yield Finding(
            "expected_unusable", f"{component} cannot read {share}: {problems[0]}", at, warning=some
        )
    if leniency and tried and (message := leniency(arguments, list(tried))):
        yield Finding("evaluator_lenient", message, at)


def check_agents(resolver: Resolver, experiment: Experiment, variants: list[Variant]) -> Iterator[Finding]:
    tasks = experiment.tasks
    if not (resolver.blueprint.dataset or variants[0].scenario.adapter.builtin):
        tasks = []  # a scenario of the user's own may hand the agent tasks that no dataset holds
    # An agent objects only to what a task has or lacks, so one task of each kind is enough.
    kinds = {(t.folder, not t.expected, *t.fields, *map(_shape, t.fields.values())): t for t in tasks}
    most_shots = max(_shots(variant) for variant in variants)
    for variant in variants:
        if not variant.agent:
            continue
        agent = ConfiguredComponent(variant.agent, variant.agent_parameters)
        locate = partial(_argument_key, experiment, variant)
        findings = list(check_call(resolver, agent, list(kinds.values()), locate, "agent_parameter_value"))
        findings = findings or list(_check_tools(variant, locate))
        yield from findings
        hides_choices = variant is variants[0] and variant.agent.hook("hides_choices")
        if hides_choices and tasks and not findings and hides_choices(variant.agent_arguments, tasks[0]):
            remedy = "use the agent `multiple-choice`, or put {choices} in the prompt"
            message = f"the tasks have choices that the model would not see; {remedy}"
            yield Finding("agent_parameter_value", message, locate("prompt"), warning=True)
        if not findings and variant.agent.adapter.builtin and variant.agent_arguments.get("shots_from"):
            try:
                _try_examples(experiment, variant, most_shots)
            except (AdgtkError, OSError) as error:
                message = f"shots_from: {error}".replace(f"{experiment.root}/", "")
                yield Finding("dataset_invalid", message, locate("shots_from"))


def _check_tools(variant: Variant, locate: Callable[[str], KeyPath]) -> Iterator[Finding]:
    try:
        if check := variant.agent and variant.agent.hook("check_tools"):
            check(tools_of(variant))
    except AdgtkError as error:
        yield Finding("agent_parameter_value", str(error), locate("tools"))


def _shape(value: Any) -> Any:
    if isinstance(value, list):
        return list, len(value)
    return tuple(value) if isinstance(value, dict) else bool(value)


def _shots(variant: Variant) -> int:
    shots = variant.agent_arguments.get("shots")
    return shots if isinstance(shots, int) else 0


def _argument_key(experiment: Experiment, variant: Variant, name: str | None) -> KeyPath:
    """Where the blueprint gives the agent this argument: in a factor's value, or in `agent.config`."""
    blueprint = experiment.blueprint
    inside: KeyPath = ("config", name) if name else ("config",)
    factors = {factor.target: factor for factor in experiment.builder.factors}
    if factor := factors.get(("agent", name or "")):
        inside = ()
    elif not (factor := factors.get(AGENT_ID)) or (blueprint.agent and name in blueprint.agent.config):
        return ("agent", *inside)
    position = factor.labels.index(variant.values[factor.name])
    given = blueprint.factors.dimensions[factor.name]
    return (*factor_key(factor.name), list(given)[position] if isinstance(given, dict) else position, *inside)


def _try_examples(experiment: Experiment, variant: Variant, most_shots: int) -> None:
    """Raises AdgtkError if the examples cannot be read, are too few, or do not suit the agent."""
    assert variant.agent
    dataset, pool = experiment.example_pool(variant)
    own = experiment.blueprint.dataset
    usable = len(pool) - 1 if own and own.id == dataset else len(pool)  # never the task itself
    if usable < most_shots:
        cause = f"{brief(dataset)} gives {count(max(usable, 0), 'example')} with an `expected` answer"
        raise AdgtkError(f"{cause}; add some, or lower `shots` from {most_shots}")
    examples = pool[: most_shots + 1]
    if plan_errors := variant.agent.hook("plan_errors"):
        for error in plan_errors(variant.agent_arguments, examples):
            raise AdgtkError(error if isinstance(error, str) else error[1])
    for task in experiment.tasks[:1] + examples[:1]:  # the second brings in the spare example
        request(experiment, variant, task)
