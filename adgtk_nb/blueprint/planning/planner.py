"""From a blueprint to a plan, in stages. The first stage that finds errors is the last."""

from dataclasses import replace
from typing import Any

from ...components.component import Arguments, Component
from ...components.factory import Factory
from ...errors import AdgtkError
from ..checks import key_checks, variant_checks
from ..checks.arguments import configure
from ..checks.module_data import check_module_data
from ..checks.resolving import ResolvedRuntime, Resolver
from ..files.yaml_files import Document
from ..matrix.factor_values import resolve_factors
from ..matrix.factors import AGENT_ID, RUNTIME, Factor
from ..matrix.strategies import MAX_VARIANTS_OVER_LIMIT, FactorSpace, MatrixRow, matrix, resolve_space
from ..matrix.variants import Variant, VariantBuilder
from ..schema.blueprint import Blueprint
from ..schema.codes import Finding, KeyPath
from ..schema.validation import ModelError
from .costs import check_prices
from .experiment import Experiment
from .plan import Plan

_MAX_FINDINGS = 200


def make_plan(name: str, document: Document, file: str | None, factory: Factory) -> Plan:
    """The plan of the blueprint in `document`, which was read from `file` if there is one."""
    try:
        blueprint = Blueprint._read(document)
    except ModelError as error:
        plan = Plan(
            name, findings=[Finding("blueprint_invalid", message, at) for at, message in error.problems]
        )
    else:
        plan = (
            Plan(name, blueprint) if factory.findings else _plan(name, Resolver(blueprint, factory, document))
        )
    distinct: dict[Any, Finding] = {}
    for finding in [*factory.findings, *plan.findings]:
        if file and not finding.file:
            finding = replace(finding, file=file, line=document.line(finding.at))
        distinct.setdefault((finding.code, finding.message, finding.file), finding)

    def order(finding: Finding) -> tuple[Any, ...]:
        return finding.severity, finding.file != file, finding.file or "", finding.line or 0

    return replace(plan, findings=sorted(distinct.values(), key=order)[:_MAX_FINDINGS])


def _plan(name: str, resolver: Resolver) -> Plan:
    blueprint, factory, findings = resolver.blueprint, resolver.factory, resolver.findings

    # What the blueprint names.
    scenario = _component(resolver, "scenario", blueprint.factory_id, blueprint.init_config, ("factory_id",))
    agent = None
    if blueprint.agent and blueprint.agent.id:
        agent = _component(resolver, "agent", blueprint.agent.id, blueprint.agent.config, ("agent",))
    if blueprint.runtime and blueprint.runtime.id:
        resolver.attempt(resolver.described_runtime, blueprint.runtime.id, ("runtime",))
    tasks = resolver.attempt(resolver.tasks) or []
    evaluators = _evaluators(resolver)
    findings += key_checks.check_inputs(blueprint, factory)
    findings += key_checks.check_timeout(blueprint)
    findings += key_checks.check_evaluator_names(blueprint)
    findings += key_checks.check_metrics_declared(blueprint, factory, evaluators)
    findings += key_checks.check_uncontrollable(blueprint, factory)
    findings += key_checks.check_ignored_keys(blueprint)
    counts = {
        "tasks": len(tasks) or None,
        "variants": None,
        "repetitions": blueprint.repetitions,
        "runs": None,
    }
    unfinished = Plan(name, blueprint, findings, counts)
    if resolver.failed or not scenario:
        return unfinished

    # Its factors.
    factors = resolver.attempt(resolve_factors, resolver, scenario, agent) or []
    if resolver.failed:
        return unfinished
    server = resolver.attempt(_fixed_runtime, resolver, factors)
    space = resolve_space(resolver, factors)
    if resolver.failed:
        return unfinished

    # Its variants.
    size, rows = _build_matrix(resolver, space)
    counts |= {"variants": size, "runs": len(tasks) * size * blueprint.repetitions if size else None}
    builder = VariantBuilder(scenario, agent, server, factors, space.reference, resolver.nested)
    experiment = Experiment(name, factory.root, blueprint, builder, rows, tasks, evaluators, factory)
    variants = _representative_variants(builder, space)
    findings += key_checks.check_comparison(blueprint, factors)
    findings += key_checks.check_metrics_available(blueprint, factory)
    findings += key_checks.check_limits(blueprint, counts)
    findings += key_checks.check_stop_early(blueprint, counts)
    findings += key_checks.check_stop_direction(blueprint, factory)
    findings += variant_checks.check_evaluators(experiment)
    findings += variant_checks.check_variants(experiment, variants)
    findings += variant_checks.check_distinct(builder, rows)
    findings += check_prices(blueprint, variants, evaluators)
    findings += variant_checks.check_judges(variants, evaluators)

    # Its pins.
    pins = {}
    if not resolver.failed:
        try:
            pins = {pin.name: pin for pin in experiment.all_pins(variants)}
        except OSError as error:
            message = f"{factory.relative(error.filename or '')} cannot be read: {error.strerror}"
            resolver.refuse("blueprint_invalid", message, ("inputs",))
    findings += check_module_data(pins.values(), factory)
    return Plan(name, blueprint, findings, counts, experiment=experiment, _space=space, _pins=pins)


def _component(resolver: Resolver, group: str, id: str, given: Arguments, at: KeyPath) -> Component | None:
    """The component that `id` names, with its checked arguments."""
    component = resolver.attempt(resolver.component, group, id, at)
    where = ("init_config",) if group == "scenario" else (*at, "config")
    return component and configure(resolver, component, given, where)


def _evaluators(resolver: Resolver) -> list[Component]:
    found = []
    names = key_checks.evaluator_names(resolver.blueprint)
    for index, request in enumerate(resolver.blueprint.evaluators):
        evaluator = _component(resolver, "evaluator", request.id, request.config, ("evaluators", index))
        if evaluator:
            evaluator.name, evaluator.required = names[index], request.required
            found.append(evaluator)
    return found


def _fixed_runtime(resolver: Resolver, factors: list[Factor]) -> ResolvedRuntime | None:
    """None in direct mode, and where a factor chooses it."""
    request = resolver.blueprint.runtime
    if request is None or any(factor.target == RUNTIME for factor in factors):
        return None
    if request.mode in ("direct", None) and request.model_fields_set <= {"mode"}:
        return None
    return resolver.runtime(request, ("runtime",))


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
