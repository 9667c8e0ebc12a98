"""From a blueprint to a plan, in stages. The first stage that finds errors is the last."""

from dataclasses import replace
from typing import Any

from ...components.component import Component
from ...components.factory import Factory
from ...errors import AdgtkError
from ..checks import key_checks, variant_checks
from ..checks.module_data import check_module_data
from ..checks.resolving import Refusal, Resolver
from ..files.yaml_files import Document
from ..matrix.factors import RUNTIME, resolve_factors
from ..matrix.strategies import FactorSpace, MatrixRow, matrix, resolve_space
from ..matrix.variants import VariantBuilder
from ..schema.blueprint import Blueprint
from ..schema.codes import Finding
from ..schema.validation import ModelError
from .costs import check_prices
from .experiment import Experiment
from .plan import Plan

_MAX_LISTED = 10_000  # variants of a plan that is past its `limits`


def make_plan(name: str, document: Document, file: str | None, factory: Factory) -> Plan:
    """The plan of the blueprint in `document`, which was read from `file` if there is one."""
    plan = Plan(name, findings=list(factory.findings))
    try:
        plan.blueprint = Blueprint._read(document)
    except ModelError as error:
        plan.findings += [Finding("blueprint_invalid", message, at) for at, message in error.problems]
    if plan.blueprint and plan.valid:
        resolver = Resolver(plan.blueprint, factory, document, plan.findings)
        resolver.attempt(_fill_in, plan, resolver)
    distinct: dict[Any, Finding] = {}
    for finding in plan.findings:
        if finding.file:
            finding = replace(finding, file=factory.relative(finding.file), line=finding.line or 1)
        elif file:
            finding = replace(finding, file=file, line=document.line(finding.at))
        distinct.setdefault((finding.code, finding.message, finding.file), finding)

    def order(finding: Finding) -> tuple[Any, ...]:
        return finding.severity, finding.file != file, finding.file or "", finding.line or 0

    return replace(plan, findings=sorted(distinct.values(), key=order))


def _fill_in(plan: Plan, resolver: Resolver) -> None:
    blueprint, factory, findings = resolver.blueprint, resolver.factory, plan.findings

    # What the blueprint names.
    id, arguments = blueprint.factory_id, blueprint.init_config
    scenario = resolver.attempt(resolver.component, "scenario", id, arguments, ("factory_id",))
    agent = None
    if blueprint.agent and blueprint.agent.id:
        id, arguments = blueprint.agent.id, blueprint.agent.config
        agent = resolver.attempt(resolver.component, "agent", id, arguments, ("agent",))
    if blueprint.runtime and blueprint.runtime.id:
        resolver.attempt(resolver.described_runtime, blueprint.runtime.id, ("runtime",))
    tasks = resolver.attempt(resolver.tasks) or []
    evaluators = _evaluators(resolver)
    findings += key_checks.check_keys(blueprint, factory, evaluators)
    plan.counts |= {"tasks": len(tasks) or None, "repetitions": blueprint.repetitions}
    if not (plan.valid and scenario):
        return

    # Its factors.
    factors = resolve_factors(resolver, scenario, agent)
    server = None
    if blueprint.runtime and all(factor.target != RUNTIME for factor in factors):
        is_direct = blueprint.runtime.model_dump(exclude_none=True) in ({}, {"mode": "direct"})
        server = None if is_direct else resolver.runtime(blueprint.runtime, ("runtime",))
    space = resolve_space(resolver, factors)
    if not plan.valid:
        return

    # Its variants.
    size, rows = _build_matrix(blueprint, space)
    plan.counts |= {"variants": size, "runs": len(tasks) * size * blueprint.repetitions}
    findings += key_checks.check_limits(blueprint, plan.counts)
    if not plan.valid and size > _MAX_LISTED:
        rows = []
    builder = VariantBuilder(scenario, agent, server, factors, space, resolver.nested)
    experiment = plan.experiment = Experiment(plan.name, blueprint, builder, rows, tasks, evaluators, factory)
    findings += key_checks.check_comparison(blueprint, factors)
    findings += key_checks.check_stop_early(blueprint, factory, len(tasks), size)
    findings += variant_checks.check_evaluators(experiment)
    findings += variant_checks.check_variants(experiment)
    findings += variant_checks.check_distinct(experiment)
    findings += check_prices(experiment)
    if not plan.valid:
        return

    # Its pins.
    try:
        plan._pins = {pin.name: pin for pin in experiment.all_pins()}
    except OSError as error:
        message = f"{factory.relative(error.filename or '')} cannot be read: {error.strerror}"
        raise Refusal("blueprint_invalid", message, ("inputs",)) from None
    findings += check_module_data(plan._pins.values(), factory)


def _evaluators(resolver: Resolver) -> list[Component]:
    found = []
    names = key_checks.evaluator_names(resolver.blueprint)
    for index, request in enumerate(resolver.blueprint.evaluators):
        at = ("evaluators", index)
        evaluator = resolver.attempt(resolver.component, "evaluator", request.id, request.config, at)
        if evaluator:
            found.append(replace(evaluator, name=names[index], required=request.required))
    return found


def _build_matrix(blueprint: Blueprint, space: FactorSpace) -> tuple[int, list[MatrixRow]]:
    """The number of variants, and their rows unless there are too many."""
    try:
        size, rows = matrix(space, blueprint.factors.strategy, max(_MAX_LISTED, blueprint.limits.max_runs))
    except AdgtkError as error:
        raise Refusal("strategy_failed", str(error), ("factors", "strategy")) from None
    if size == 0:
        raise Refusal("strategy_failed", "`exclude` leaves no variant; remove a rule", ("factors", "exclude"))
    if blueprint.factors.baseline and rows and space.reference not in rows:
        message = "no variant equals the baseline; choose one that is not excluded, or is in `combinations`"
        raise Refusal("baseline_not_in_matrix", message, ("factors", "baseline"))
    return size, rows or []
