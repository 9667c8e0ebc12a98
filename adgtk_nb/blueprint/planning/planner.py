"""From a blueprint to a plan, with every finding at once."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...components.factory import Factory
from ...errors import AdgtkError
from ..checks import component_checks, variant_checks
from ..checks import key_checks as checks
from ..checks.arguments import AGENT_CODES, EVALUATOR_CODES, SCENARIO_CODES, check_arguments, components_in
from ..checks.resolving import ConfiguredComponent, ResolvedComponent, ResolvedRuntime, Resolver
from ..files.yaml_files import Document
from ..matrix.factor_values import resolve_factors
from ..matrix.factors import AGENT_ID, RUNTIME, Factor
from ..matrix.strategies import MAX_VARIANTS_OVER_LIMIT, FactorSpace, MatrixRow, matrix, resolve_space
from ..matrix.variants import Variant, VariantBuilder
from ..schema.blueprint import DEFAULT_SCENARIO, Blueprint, RuntimeRequest
from ..schema.codes import Finding, KeyPath
from ..schema.task import Task
from ..schema.validation import ModelError
from .experiment import Experiment
from .plan import Plan

# A key's findings are dropped when it, or a key that it depends on, fails the schema.
_VARIANT_KEYS = {"factory_id", "init_config", "agent", "runtime", "factors"}
_DEPENDS_ON = {
    "init_config": {"factory_id"},
    "agent": {"factory_id", "dataset"},
    "factors": _VARIANT_KEYS,
    "type": _VARIANT_KEYS,
    "required_capabilities": _VARIANT_KEYS,
    "isolation": _VARIANT_KEYS,
    "limits": _VARIANT_KEYS | {"dataset", "prices", "evaluators"},
    "stop_early": _VARIANT_KEYS | {"dataset", "evaluators"},
    "metrics": {"prices", "evaluators"},
}
_CODES = {"scenario": SCENARIO_CODES, "agent": AGENT_CODES, "evaluator": EVALUATOR_CODES}
_MAX_FINDINGS = 200


def make_plan(name: str, document: Document, file: str | None, factory: Factory) -> Plan:
    """The plan of the blueprint in `document`, which was read from `file` if there is one."""
    schema_findings, blueprint, invalid_keys = _parse(document)
    plan = Plan(name)
    if blueprint:
        plan = _plan(name, Resolver(blueprint, factory, document), invalid_keys)
    if invalid_keys:
        dropped = invalid_keys | {key for key, others in _DEPENDS_ON.items() if others & invalid_keys}
        plan = Plan(name, findings=[f for f in plan.findings if not f.at or f.at[0] not in dropped])
    distinct: dict[Any, Finding] = {}
    for finding in [*schema_findings, *factory.findings, *plan.findings]:
        if file and not finding.file:
            finding = replace(finding, file=file, line=document.line(finding.at))
        distinct.setdefault((finding.code, finding.message, finding.file), finding)
    ordered = sorted(distinct.values(), key=lambda f: (f.severity, f.file != file, f.file or "", f.line or 0))
    return replace(plan, findings=ordered[:_MAX_FINDINGS])


def _parse(document: Document) -> tuple[list[Finding], Blueprint | None, set[str]]:
    """The schema's findings, the blueprint without its invalid keys, and those keys."""
    try:
        return [], Blueprint._read(document), set()
    except ModelError as error:
        findings = [Finding("blueprint_invalid", message, at) for at, message in error.problems]
    if not all(finding.at for finding in findings):
        return findings, None, set()
    invalid = {finding.at[0] for finding in findings}
    given = Blueprint._from_shorthand(document.data)
    valid = {key: given[key] for key in Blueprint.model_fields if key in given and key not in invalid}
    invalid |= {(Blueprint._nearest_key(key) or "").partition(".")[0] for key in invalid}
    if not valid.keys() & {"factory_id", "agent"}:
        invalid.add("agent")
    valid["factory_id"] = valid.get("factory_id") or DEFAULT_SCENARIO
    return findings, Blueprint.parse(valid), invalid


def _plan(name: str, resolver: Resolver, invalid_keys: set[str]) -> Plan:
    """Resolve what the blueprint names, check it, build the matrix, check the variants and pin them."""
    blueprint, factory, findings = resolver.blueprint, resolver.factory, resolver.findings
    scenario = _configure(resolver, "scenario", blueprint.factory_id, blueprint.init_config, ("factory_id",))
    agent = None
    if blueprint.agent and blueprint.agent.id:
        agent = _configure(resolver, "agent", blueprint.agent.id, blueprint.agent.config, ("agent",))
    factors_parsed = "factors" not in invalid_keys
    tasks = [] if "dataset" in invalid_keys else resolver.tasks()
    evaluators = _resolve_evaluators(resolver, tasks)
    declared = resolve_factors(resolver, scenario, agent)
    factors = list(filter(None, declared.values()))
    factors_valid = factors_parsed and len(factors) == len(declared)
    agents = _possible_agents(resolver, agent, factors)
    servers = _possible_servers(resolver, factors, factors_valid)

    findings += _check_components(resolver, scenario, agents, servers, factors, factors_valid)
    if factors_valid:
        findings += checks.check_comparison(blueprint, factors)
    findings += checks.check_inputs(blueprint, factory)
    findings += checks.check_timeout(blueprint)
    graders = [evaluator.component for evaluator in evaluators]
    findings += checks.check_evaluator_names(blueprint)
    findings += checks.check_metrics_declared(blueprint, factory, graders)
    findings += checks.check_metrics_available(blueprint, factory, graders, agents)
    findings += checks.check_uncontrollable(blueprint, factory)

    space = resolve_space(resolver, declared) if factors_parsed else None
    findings += checks.check_ignored_keys(blueprint)
    size, rows = _build_matrix(resolver, space) if space else (None, [])
    runs = len(tasks) * size * blueprint.repetitions if tasks and size else None
    counts = {
        "tasks": len(tasks) or None,
        "variants": size,
        "repetitions": blueprint.repetitions,
        "runs": runs,
    }
    findings += checks.check_limits(blueprint, counts)
    findings += checks.check_stop_early(blueprint, counts)
    findings += checks.check_stop_direction(blueprint, factory)
    if not (scenario and space):
        return Plan(name, blueprint, findings, counts)

    server = servers[0] if servers else None
    builder = VariantBuilder(scenario, agent, server, factors, space.reference, resolver.nested)
    experiment = Experiment(name, factory.root, blueprint, builder, rows, tasks, evaluators, factory)
    variants = _representative_variants(builder, space)
    findings += variant_checks.check_scenario_arguments(resolver, variants)
    findings += variant_checks.check_network(blueprint, variants)
    if agents and not resolver.has_findings_at(("agent",)):
        findings += variant_checks.check_agents(resolver, experiment, variants)
        findings += variant_checks.check_own_servers(variants)
    findings += variant_checks.check_distinct(builder, rows)
    findings += variant_checks.check_prices(blueprint, variants, evaluators)
    findings += variant_checks.check_judges(variants, evaluators)

    plan = Plan(name, blueprint, findings, counts, _experiment=experiment, _space=space)
    if not plan.valid or factory.findings:
        return plan
    try:
        pins = {pin.name: pin for pin in experiment.all_pins(variants)}
    except OSError as error:
        message = f"{factory.relative(error.filename or '')} cannot be read: {error.strerror}"
        return replace(plan, findings=[*findings, Finding("blueprint_invalid", message, ("inputs",))])
    findings += checks.check_module_constants(blueprint, factory, pins.values())
    return replace(plan, findings=findings, _pins=pins)


def _configure(
    resolver: Resolver, group: str, id: str, given: dict[str, Any], at: KeyPath
) -> ConfiguredComponent | None:
    """The component that `id` names, with its checked arguments."""
    if not (component := resolver.component(group, id, at)):
        return None
    where = ("init_config",) if group == "scenario" else (*at, "config")
    if given and not resolver.check_parameters_cell(component, where):
        return None
    return ConfiguredComponent(component, check_arguments(resolver, component, given, where, _CODES[group]))


def _resolve_evaluators(resolver: Resolver, tasks: list[Task]) -> list[ConfiguredComponent]:
    if not resolver.blueprint.dataset:
        tasks = []  # what is graded then are the items that the notebook records
    evaluators = []
    for index, request in enumerate(resolver.blueprint.evaluators):
        at = ("evaluators", index)
        if not (evaluator := _configure(resolver, "evaluator", request.id, request.config, at)):
            continue
        evaluators.append(evaluator)
        _check_descriptor(resolver, evaluator.component)
        if not resolver.has_findings_at(at):
            resolver.findings += component_checks.check_evaluator(resolver, evaluator, tasks, at)
    return evaluators


def _possible_agents(
    resolver: Resolver, agent: ConfiguredComponent | None, factors: list[Factor]
) -> list[ResolvedComponent]:
    """The values of the factor that varies the agent; otherwise the one agent, if there is one."""
    values = next((factor.values for factor in factors if factor.target == AGENT_ID), [agent])
    agents = [value.component for value in values if value]
    for component in agents:
        _check_descriptor(resolver, component)
    return agents


def _check_descriptor(resolver: Resolver, component: ResolvedComponent) -> None:
    """Also resolves the components that are nested in its `config`."""
    resolver.findings += component_checks.check_descriptor(component, resolver.factory)
    nested = {name: value for name, value in component.fixed.items() if any(components_in(value))}
    adapter = component.adapter
    check_arguments(resolver, ResolvedComponent(adapter), nested, (adapter.group,), AGENT_CODES)


def _possible_servers(
    resolver: Resolver, factors: list[Factor], factors_valid: bool
) -> list[ResolvedRuntime | None]:
    """The runtimes that variants use, with None for direct mode. Empty where an error hides them."""
    request = resolver.blueprint.runtime
    if factor := next((factor for factor in factors if factor.target == RUNTIME), None):
        if request and request.id:  # it names the factor's default, so it must exist
            resolver.runtime(RuntimeRequest(id=request.id), ("runtime",))
        return factor.values
    if request is None or (request.mode in ("direct", None) and request.model_fields_set <= {"mode"}):
        return [None] if factors_valid or "runtime" not in resolver.blueprint.factors.dimensions else []
    if not (request.id or request.base_url or factors_valid):
        return []
    server = resolver.runtime(request, ("runtime",))
    return [server] if server else []


def _check_components(
    resolver: Resolver,
    scenario: ConfiguredComponent | None,
    agents: list[ResolvedComponent],
    servers: list[ResolvedRuntime | None],
    factors: list[Factor],
    factors_valid: bool,
) -> Iterator[Finding]:
    blueprint = resolver.blueprint
    # An agent that failed to resolve counts, and so does an invalid factor, which may have named one.
    has_agent = bool(agents or (blueprint.agent and blueprint.agent.id) or not factors_valid)
    if blueprint.agent and not has_agent:
        yield Finding("agent_unknown", "the agent has no `id`; add one, such as chat", ("agent",))
    elif scenario:
        yield from component_checks.check_scenario(scenario.component, has_agent, agents)
        yield from component_checks.check_shared_kernel(blueprint, scenario.component, resolver.factory.root)
    agents_or_none: Sequence[ResolvedComponent | None] = agents if has_agent else [None]
    for agent, server in itertools.product(agents_or_none, servers):
        yield from component_checks.check_capabilities(blueprint, agent, server)
    for factor, server in itertools.product(factors, servers):
        if factor.target[0] == "plugin":
            yield from component_checks.check_plugin(factor, server, resolver.factory)


def _build_matrix(resolver: Resolver, space: FactorSpace) -> tuple[int | None, list[MatrixRow]]:
    """The number of variants, and their rows unless there are too many."""
    spec, limits = resolver.blueprint.factors, resolver.blueprint.limits
    try:
        size, rows = matrix(space, spec.strategy, max(MAX_VARIANTS_OVER_LIMIT, limits.max_runs))
    except AdgtkError as error:
        resolver.refuse("strategy_failed", str(error), ("factors", "strategy"))
        return None, []
    if size == 0:
        resolver.refuse(
            "strategy_failed", "`exclude` leaves no variant; remove a rule", ("factors", "exclude")
        )
    elif spec.baseline and rows and space.reference not in rows:
        message = (
            "no variant equals the baseline; choose one that is not excluded, or add it to `combinations`"
        )
        resolver.refuse("baseline_not_in_matrix", message, ("factors", "baseline"))
    return size, rows or []


def _representative_variants(builder: VariantBuilder, space: FactorSpace) -> list[Variant]:
    """A few variants in which every value occurs with every agent: enough to check and to pin."""
    starts = [space.reference]
    for position, factor in enumerate(builder.factors):
        if factor.target == AGENT_ID:
            starts = [space.reference_with({position: value}) for value in range(len(factor.values))]
    rows = (row for start in starts for row in replace(space, reference=start).single_changes())
    return [builder.variant(row) for row in dict.fromkeys(rows)]
