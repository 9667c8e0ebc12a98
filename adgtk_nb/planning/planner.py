"""From a blueprint to a plan, with every finding at once."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..components.factory import Factory
from ..errors import AdgtkError
from ..schema.blueprint import DEFAULT_SCENARIO, Blueprint, RuntimeRequest
from ..schema.codes import Finding
from ..schema.task import Task
from ..schema.validation import ModelError
from ..schema.yaml_files import Document
from . import checks
from .arguments import AGENT, EVALUATOR, SCENARIO, Codes, check_arguments, missing_arguments
from .experiment import Experiment
from .factors import ConfiguredComponent, Factor, lacks_parameters_cell, resolve_factors
from .plan import Plan
from .resolving import ResolvedComponent, ResolvedRuntime, Resolver
from .selection import select_tasks
from .strategies import MOST_REFUSED, Row, Space, matrix, read_space
from .variants import Template, Variant

# A key's findings are skipped when it, or a key that it rests on, is off the schema.
_VARIANT = {"factory_id", "init_config", "agent", "runtime", "factors"}
_RESTS_ON = {
    "init_config": {"factory_id"},
    "agent": {"factory_id", "dataset"},
    "factors": _VARIANT,
    "type": _VARIANT,
    "required_capabilities": _VARIANT,
    "isolation": _VARIANT,
    "limits": _VARIANT | {"dataset", "prices", "evaluators"},
    "metrics": {"prices", "evaluators"},
}
_MOST_FINDINGS = 200


def make_plan(name: str, document: Document, file: str | None, factory: Factory) -> Plan:
    findings, blueprint, faulty = _parse(document)
    plan = (
        _review(name, Resolver(blueprint, factory, document), "factors" in faulty)
        if blueprint
        else Plan(name)
    )
    if faulty:
        skipped = faulty | {key for key, others in _RESTS_ON.items() if others & faulty}
        plan = Plan(name, findings=[f for f in plan.findings if not f.at or f.at[0] not in skipped])
    located = (
        finding
        if finding.file
        else replace(finding, file=file, line=document.line(finding.at) if file else None)
        for finding in [*findings, *factory.findings, *plan.findings]
    )
    distinct: dict[Any, Finding] = {}
    for finding in located:
        distinct.setdefault((finding.code, finding.message, finding.file), finding)
    ordered = sorted(distinct.values(), key=lambda f: (f.severity, f.file != file, f.file or "", f.line or 0))
    return replace(plan, findings=ordered[:_MOST_FINDINGS])


def _parse(document: Document) -> tuple[list[Finding], Blueprint | None, set[str]]:
    """The schema's findings, the blueprint without its faulty keys, and those keys."""
    try:
        return [], Blueprint.read(document), set()
    except ModelError as error:
        findings = [Finding("blueprint_invalid", message, at) for at, message in error.problems]
    if not all(finding.at for finding in findings):
        return findings, None, set()
    faulty = {finding.at[0] for finding in findings}
    given = Blueprint.from_shorthand(document.data)
    rest = {key: given[key] for key in Blueprint.model_fields if key in given and key not in faulty}
    faulty |= {(Blueprint.meant(key) or "").partition(".")[0] for key in faulty}
    if not rest.keys() & {"factory_id", "agent"}:
        faulty.add("agent")
    return (
        findings,
        Blueprint.parse(rest | {"factory_id": rest.get("factory_id") or DEFAULT_SCENARIO}),
        faulty,
    )


def _cast(
    review: Resolver, group: str, id: str, given: dict[str, Any], at: Any, codes: Codes
) -> ConfiguredComponent | None:
    """The part that `id` names, with its checked arguments."""
    if not (part := review.part(group, id, at)):
        return None
    where = ("init_config",) if group == "scenario" else (*at, "config")
    if given and lacks_parameters_cell(review, part, where):
        return None
    return part, check_arguments(review, part, given, where, codes)


def _review(name: str, review: Resolver, factors_unread: bool) -> Plan:
    blueprint, factory = review.blueprint, review.factory
    scenario = _cast(
        review, "scenario", blueprint.factory_id, blueprint.init_config, ("factory_id",), SCENARIO
    )
    asked = blueprint.agent
    agent = _cast(review, "agent", asked.id, asked.config, ("agent",), AGENT) if asked and asked.id else None
    graders = [
        _cast(review, "evaluator", request.id, request.config, ("evaluators", index), EVALUATOR)
        for index, request in enumerate(blueprint.evaluators)
    ]
    evaluators = list(filter(None, graders))
    tasks = select_tasks(review)
    declared = resolve_factors(review, scenario, agent)
    factors = list(filter(None, declared.values()))
    sound = len(factors) == len(declared) and not factors_unread

    varied = {factor.target: factor.values for factor in factors}
    agents: list[ConfiguredComponent] = varied.get(("agent_id",)) or list(filter(None, [agent]))
    servers = varied.get(("runtime",)) or _fixed_server(review, sound)
    if ("runtime",) in varied and blueprint.runtime and blueprint.runtime.id:
        review.server(RuntimeRequest(id=blueprint.runtime.id), ("runtime",))
    for part, _ in [*agents, *evaluators]:
        review.findings += checks.check_descriptor(part, factory)
        if nested := {key: value for key, value in part.fixed.items() if "factory_id" in repr(value)}:
            check_arguments(review, replace(part, descriptor=None), nested, (part.adapter.group,), AGENT)
    has_agent = bool(agents or (asked and asked.id) or not sound)
    review.findings += _weigh(review, scenario, has_agent, agents, servers, factors, sound)
    review.findings += checks.check_metrics(blueprint, factory, evaluators, [part for part, _ in agents])
    review.findings += checks.check_observed_only(blueprint, factory)
    for index, grader in enumerate(graders):
        review.findings += _check_evaluator(review, grader, tasks, ("evaluators", index))

    space = None if factors_unread else read_space(review, declared)
    size, rows = _matrix(review, space)
    counts = {"tasks": len(tasks) if tasks else None, "variants": size, "repetitions": blueprint.repetitions}
    counts["runs"] = len(tasks) * size * blueprint.repetitions if tasks and size else None
    review.findings += checks.check_limits(blueprint, counts)
    if not (scenario and space):
        return Plan(name, blueprint, review.findings, counts)

    server = servers[0] if servers else None
    template = Template(scenario, agent, server, factors, space.reference, review.nested)
    probes = _probes(template, space)
    review.findings += list(_check_variants(review, probes, tasks))
    review.findings += checks.check_distinct(template, rows or [])
    review.findings += checks.check_prices(blueprint, probes, evaluators)
    review.findings += checks.check_judges(probes, evaluators)
    experiment = Experiment(
        name, factory.root, blueprint, template, rows or [], tasks or [], evaluators, factory
    )
    plan = Plan(name, blueprint, review.findings, counts, _experiment=experiment, _space=space)
    if not plan.valid or factory.findings:
        return plan
    try:
        return replace(plan, _pins={pin.name: pin for pin in experiment.all_pins(probes)})
    except OSError as error:
        message = f"{factory.relative(error.filename or '')} cannot be read: {error.strerror}"
        return replace(plan, findings=[*plan.findings, Finding("blueprint_invalid", message, ("inputs",))])


def _fixed_server(review: Resolver, factors_are_sound: bool) -> list[ResolvedRuntime | None]:
    """The one runtime, [None] in direct mode, or [] if it is at fault."""
    request = review.blueprint.runtime
    if request is None or (request.mode in ("direct", None) and not request.model_fields_set - {"mode"}):
        return [None] if factors_are_sound or "runtime" not in review.blueprint.factors.dimensions else []
    if not (request.id or request.base_url or factors_are_sound):
        return []
    return list(filter(None, [review.server(request, ("runtime",))]))


def _weigh(
    review: Resolver,
    scenario: ConfiguredComponent | None,
    has_agent: bool,
    agents: list[ConfiguredComponent],
    servers: list[ResolvedRuntime | None],
    factors: list[Factor],
    factors_are_sound: bool,
) -> Iterator[Finding]:
    blueprint, parts = review.blueprint, [part for part, _ in agents]
    if blueprint.agent and not has_agent:
        yield Finding("agent_unknown", "the agent has no `id`; add one, such as chat", ("agent",))
    elif scenario:
        yield from checks.check_scenario(scenario[0], has_agent, parts)
    holders: Sequence[ResolvedComponent | None] = parts if has_agent else [None]
    for agent, server in itertools.product(holders, servers):
        yield from checks.check_capabilities(blueprint, agent, server)
    for factor, server in itertools.product(factors, servers):
        if factor.target[0] == "plugin":
            yield from checks.check_plugin(factor, server, review.factory)
    if factors_are_sound:
        yield from checks.check_comparison(blueprint, factors)
    yield from checks.check_inputs(blueprint, review.factory)
    yield from checks.check_timeout(blueprint)


def _check_evaluator(
    review: Resolver, cast: ConfiguredComponent | None, tasks: list[Task] | None, at: Any
) -> Iterator[Finding]:
    if cast is None or any(finding.at[:2] == at for finding in review.findings):
        return
    part, given = cast
    yield from checks.check_evaluator(part, at)
    missing = [
        Finding(EVALUATOR.value, f"{it}; add it under `config`", at)
        for it in missing_arguments(review, part, given)
    ]
    # With no dataset, what is graded are the items that the notebook records.
    known = tasks if tasks and review.blueprint.dataset else []
    yield from missing or checks.check_adapter(part, part.fixed | given, known, at, EVALUATOR.value)


def _matrix(review: Resolver, space: Space | None) -> tuple[int | None, list[Row] | None]:
    spec = review.blueprint.factors
    if space is None:
        return None, None
    try:
        size, rows = matrix(space, spec.strategy, max(MOST_REFUSED, review.blueprint.limits.max_runs))
    except AdgtkError as error:
        review.refuse("strategy_failed", str(error), ("factors", "strategy"))
        return None, None
    if size == 0:
        review.refuse("strategy_failed", "`exclude` leaves no variant; remove a rule", ("factors", "exclude"))
    elif spec.baseline and rows and space.reference not in rows:
        remedy = (
            "add it to `combinations`" if space.allows(space.reference) else "it is excluded; choose another"
        )
        review.refuse(
            "baseline_not_in_matrix", f"no variant equals the baseline; {remedy}", ("factors", "baseline")
        )
    return size, rows


def _probes(template: Template, space: Space) -> list[Variant]:
    """A few variants in which every value occurs with every agent: enough to check and to pin."""
    agent_factor = next((i for i, f in enumerate(template.factors) if f.target == ("agent_id",)), None)
    starts = [{}] if agent_factor is None else [{agent_factor: v} for v in range(space.sizes[agent_factor])]
    rows = (
        row
        for start in starts
        for row in replace(space, reference=space.at_reference(start)).single_changes()
    )
    return [template.variant(row) for row in dict.fromkeys(rows)]


def _check_variants(review: Resolver, probes: list[Variant], tasks: list[Task] | None) -> Iterator[Finding]:
    for variant in probes:
        for missing in missing_arguments(review, variant.scenario, variant.scenario_parameters):
            yield Finding(SCENARIO.value, f"{missing}; add it under `init_config`", ("init_config",))
    yield from checks.check_isolation(review.blueprint, probes)
    if not probes[0].agent or any(finding.at[:1] == ("agent",) for finding in review.findings):
        return
    # A scenario of the user's own may hand the agent tasks that no dataset holds.
    known = tasks if tasks and (review.blueprint.dataset or probes[0].scenario.adapter.builtin) else []
    # An agent objects to the form of tasks, so one of each form is enough.
    forms = {(t.folder, not t.expected, *t.fields, *map(bool, t.fields.values())): t for t in known}
    at = ("agent", "config")
    for variant in probes:
        assert variant.agent
        absent = list(missing_arguments(review, variant.agent, variant.agent_parameters))
        yield from (Finding(AGENT.value, f"{it}; add it under `agent.config`", at) for it in absent)
        if not absent:
            arguments = variant.agent_arguments
            yield from checks.check_adapter(variant.agent, arguments, list(forms.values()), at, AGENT.value)
        yield from checks.check_endpoint(variant)
