"""The checks that weigh a blueprint's parts against each other. Each yields its findings."""

import inspect
import operator
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from ..components.factory import Factory
from ..components.parameters import Parameter
from ..components.registration import is_component
from ..formatting import brief, count, suggest
from ..schema.blueprint import DEFAULT_SCENARIO, Blueprint
from ..schema.codes import Finding, KeyPath
from ..schema.descriptors import USABLE
from ..schema.project_files import is_inside
from ..schema.task import Task
from .arguments import components_in
from .factors import ConfiguredComponent, Factor, target_of
from .resolving import ResolvedComponent, ResolvedRuntime
from .strategies import MOST_VARIANTS, Row
from .variants import Template, Variant

BUILTIN_METRICS: dict[str, tuple[str, str]] = {
    "task_success_rate": ("", "higher_is_better"),
    "hidden_test_pass_rate": ("", "higher_is_better"),
    "execution_time": ("seconds", "lower_is_better"),
    "input_tokens": ("tokens", "lower_is_better"),
    "output_tokens": ("tokens", "lower_is_better"),
    "total_tokens": ("tokens", "lower_is_better"),
    "cost": ("", "lower_is_better"),
    "grading_cost": ("", "lower_is_better"),
}
_MODEL = {("agent", "model"), ("scenario", "model")}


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
        if not hasattr(agent.adapter.target, "solve"):
            yield Finding("agent_unknown", f"{agent} has no method `solve(self, task)`; add it", ("agent",))


def check_evaluator(part: ResolvedComponent, at: KeyPath) -> Iterator[Finding]:
    target = part.adapter.target
    methods = [getattr(target, name) for name in ("evaluate", "__call__") if name in dir(target)]
    grade, arguments = (next(iter(methods), None), 3) if inspect.isclass(target) else (target, 2)
    if inspect.isfunction(grade) and inspect.isclass(target):
        arguments -= isinstance(inspect.getattr_static(target, grade.__name__, None), staticmethod)
    try:
        if grade is None or inspect.isfunction(grade):
            inspect.signature(grade).bind_partial(*range(arguments))  # type: ignore[arg-type]
    except TypeError:
        message = f"{part} cannot be called with `(task, answer)`; give it those two arguments first"
        yield Finding("evaluator_not_implemented", message, at)


def check_observed_only(blueprint: Blueprint, factory: Factory) -> Iterator[Finding]:
    """What a dimension declares uncontrollable cannot be fixed to one value either."""
    owners = {
        "scenario": (blueprint.init_config, ("init_config",), "scenario_parameter_value"),
        "agent": (
            blueprint.agent.config if blueprint.agent else {},
            ("agent", "config"),
            "agent_parameter_uncontrollable",
        ),
    }
    for dimension in factory.descriptors["dimension"].values():
        kind, *path = target_of(dimension.source)
        if not dimension.settable and kind in owners and (name := ".".join(path)) in owners[kind][0]:
            _, at, code = owners[kind]
            message = f"the dimension {dimension.id!r} says that {name!r} cannot be controlled; remove it"
            yield Finding(code, message, (*at, name))


def _holds_no_component(parameter: Parameter, value: Any) -> bool:
    return parameter.is_plain or (parameter.group is None and not any(components_in(value)))


def check_descriptor(part: ResolvedComponent, factory: Factory) -> Iterator[Finding]:
    """A descriptor may pass on only what its adapter takes."""
    for key in ("config", "parameters"):
        for name, value in getattr(part.descriptor, key, {}).items():
            parameter, problem = part.adapter.parameters.get(name), ""
            if parameter is None and not part.adapter.takes_others:
                hint = suggest(name, part.adapter.parameters, "it takes none")
                problem = f"the adapter {part.adapter.id!r} has no parameter {brief(name)}; {hint}"
            elif parameter and key == "config" and _holds_no_component(parameter, value):
                try:
                    parameter.coerce(value)
                except ValueError as error:
                    problem = f"{name}: {error}"
            if problem:
                yield factory.fault("descriptor_invalid", problem, part.descriptor.kind, part.id, (key, name))


def check_capabilities(
    blueprint: Blueprint, agent: ResolvedComponent | None, server: ResolvedRuntime | None
) -> Iterator[Finding]:
    offers: list[Mapping[str, str]] = [
        agent.capabilities if agent else {},
        server.runtime.capabilities if server else {},
    ]
    holders = " or ".join(
        filter(None, [str(agent or ""), f"runtime {server.runtime.id!r}" if server else ""])
    )
    for index, name in enumerate(blueprint.required_capabilities):
        states = [offer[name] for offer in offers if name in offer]
        if not any(state in USABLE for state in states):
            near = suggest(name, [known for offer in offers for known in offer])
            hint = (
                near
                if not states and near.endswith("?")
                else "choose one that has it, or drop the requirement"
            )
            state = f"only {states[0]}" if "unverified" in states else "not offered"
            message = (
                f"the capability {brief(name)} is {state} on {holders or 'any agent or runtime'}; {hint}"
            )
            yield Finding("capability_unavailable", message, ("required_capabilities", index))


def check_plugin(factor: Factor, server: ResolvedRuntime | None, factory: Factory) -> Iterator[Finding]:
    id = factor.target[1]
    if server is None or server.mode == "direct":
        message = f"direct mode cannot switch the plugin {id!r}; add a `runtime` that has it"
        yield Finding("plugin_factor_without_runtime", message, factor.at)
    elif server.lifecycle == "external":
        if server.runtime.capabilities.get("per_run_plugin_control") not in USABLE:
            message = (
                f"runtime {server.runtime.id!r} is external and cannot switch {id!r} for each run; use "
                "`lifecycle: managed`, or a runtime with the capability per_run_plugin_control"
            )
            yield Finding("per_run_plugin_control_unsupported", message, factor.at)
    elif not (factor.dimension and factor.dimension.env):
        message = f"the dimension {factor.name!r} has no `env` to start a managed runtime with; add it"
        yield Finding("factor_unusable", message, factor.at)
    else:
        signal = getattr(factory.descriptors["plugin"].get(id), "signal", None)
        proof = (
            f"only the signal {signal} verifies it"
            if signal
            else "it has no `signal`, so runs stay unverified"
        )
        yield Finding("plugin_applied_at_start", f"{id!r} is set when the runtime starts; {proof}", factor.at)


def check_comparison(blueprint: Blueprint, factors: list[Factor]) -> Iterator[Finding]:
    targets = {factor.target for factor in factors}
    if blueprint.type == "model_comparison" and not targets & _MODEL:
        message = "a model_comparison varies the model; add a factor `agent.model`, or change `type`"
        yield Finding("comparison_without_factor", message, ("type",))
    if blueprint.type == "agent_comparison" and ("agent_id",) not in targets:
        message = "an agent_comparison varies the agent; add a factor `agent`, or change `type`"
        yield Finding("comparison_without_factor", message, ("type",))


def check_metrics(
    blueprint: Blueprint,
    factory: Factory,
    evaluators: list[ConfiguredComponent],
    agents: list[ResolvedComponent],
) -> Iterator[Finding]:
    described = factory.descriptors["metric"]
    reasons = {}
    if not blueprint.prices:
        reasons["cost"] = "the blueprint has no `prices`"
    if not any(part.adapter.id == "pytest" for part, _ in evaluators):
        reasons["hidden_test_pass_rate"] = "the blueprint has no `pytest` evaluator"
    for agent in agents:
        if agent.capabilities.get("token_usage") == "unsupported":
            reasons |= dict.fromkeys(
                ("input_tokens", "output_tokens", "total_tokens"), f"{agent} reports no tokens"
            )
    for id, metric in described.items():
        reasons[id] = "" if metric.available else metric.reason or "its descriptor says so"
    for index, id in enumerate(blueprint.metrics):
        if reasons.get(id):
            yield Finding("metric_unavailable", f"{id!r} will be missing: {reasons[id]}", ("metrics", index))
        elif id not in BUILTIN_METRICS and id not in described and not factory.in_doubt("metric", id):
            near = suggest(id, [*BUILTIN_METRICS, *described])
            hint = near if near.endswith("?") else f"describe it in registry/ with `kind: metric`, or {near}"
            yield Finding("metric_undeclared", f"there is no metric {brief(id)}; {hint}", ("metrics", index))


def check_inputs(blueprint: Blueprint, factory: Factory) -> Iterator[Finding]:
    for index, name in enumerate(blueprint.inputs):
        try:
            exists = (factory.root / name).exists()
        except (OSError, ValueError):
            exists = False
        if not is_inside(name):
            message = f"the input {brief(name)} is not inside the project; give a path below its root"
            yield Finding("blueprint_invalid", message, ("inputs", index))
        elif not exists:
            message = f"the input {brief(name)} does not exist; give its path from the project's root"
            yield Finding("blueprint_invalid", message, ("inputs", index))


def check_isolation(blueprint: Blueprint, variants: list[Variant]) -> Iterator[Finding]:
    at = ("isolation", "network")
    if blueprint.isolation.network:
        return
    if blueprint.isolation.sandbox == "none":
        yield Finding(
            "blueprint_invalid", "only a sandbox can take the network away; add `sandbox: bubblewrap`", at
        )
    elif any(
        v.server and v.server.mode != "direct" and v.agent and v.agent.adapter.id == "command"
        for v in variants
    ):
        yield Finding(
            "blueprint_invalid", "with no network a command agent cannot reach its runtime; allow it", at
        )


def check_adapter(
    part: ResolvedComponent, arguments: dict[str, Any], tasks: list[Task], at: KeyPath, code: str
) -> Iterator[Finding]:
    """The adapter must take what a descriptor lets through. A built-in also knows what it cannot work
    with, such as a template that names no column."""
    arguments = dict(arguments)
    for name, parameter in part.adapter.parameters.items() if part.descriptor else ():
        try:
            if name in arguments and _holds_no_component(parameter, arguments[name]):
                arguments[name] = parameter.coerce(arguments[name])
        except ValueError as error:
            if name not in part.fixed:  # else it is the descriptor's fault, and said there
                yield Finding(code, f"{part}: {name}: {error}", at)
            return
    if part.adapter.builtin and hasattr(part.adapter.target, "plan_errors"):
        for message in part.adapter.target.plan_errors(arguments, tasks):
            yield Finding(code, f"{part}: {message}", at)


def check_endpoint(variant: Variant) -> Iterator[Finding]:
    own = variant.agent and variant.agent.adapter.builtin and variant.agent_arguments.get("base_url")
    if own and variant.server and variant.server.mode != "direct":
        message = (
            f"{variant.agent} has its own `base_url`, so it would bypass the runtime; remove one of the two"
        )
        yield Finding("agent_parameter_value", message, ("agent", "config", "base_url"))


def check_distinct(template: Template, rows: list[Row]) -> Iterator[Finding]:
    """Distinct values can request the same: through a default, or inside a component that is not there."""
    doubtful = [len(f.target) != 2 or any(map(is_component, f.values)) for f in template.factors]
    hashed = cache(lambda row: template.variant(row).config_hash)
    first: dict[tuple[str, Row], Row] = {}
    for row in rows if any(doubtful) else ():
        own = tuple(value * flag for value, flag in zip(row, doubtful, strict=True))
        rest = tuple(map(operator.sub, row, own))
        if (twin := first.setdefault((hashed(own), rest), row)) != row:
            both = " and ".join(f"({template.variant(it).label[:200]})" for it in (twin, row))
            message = f"the variants {both} request the same; remove a value, or `exclude` one"
            yield Finding("factor_unusable", message, ("factors", "dimensions"))
            return


def check_prices(
    blueprint: Blueprint, variants: list[Variant], evaluators: list[ConfiguredComponent]
) -> Iterator[Finding]:
    capped = blueprint.limits.max_cost is not None
    if not (capped or (blueprint.prices and "cost" in blueprint.metrics)):
        return
    casts = [(part, part.fixed | given) for part, given in evaluators]
    for variant in variants:
        casts.append((variant.scenario, variant.scenario_parameters))
        casts += [(variant.agent, variant.agent_arguments)] if variant.agent else []
    models = [
        given.get("model", part.adapter.parameters["model"].default)
        for part, given in casts
        if "model" in part.adapter.parameters
    ]
    unpriced = dict.fromkeys(
        m if isinstance(m, str) else "" for m in models if str(m) not in blueprint.prices
    )
    for model in unpriced or ([] if blueprint.prices else [""]):
        remedy = "add it under `prices`, as MODEL: {input: 0.15, output: 0.6}"
        cause = f"{model!r} has no price; {remedy}" if model else f"no model is named; name it and {remedy}"
        if capped:
            yield Finding(
                "price_missing", f"`max_cost` cannot be held, since {cause}", ("limits", "max_cost")
            )
        elif model:
            yield Finding("metric_unavailable", f"'cost' may be missing: {cause}", ("metrics",))


def check_judges(variants: list[Variant], evaluators: list[ConfiguredComponent]) -> Iterator[Finding]:
    servers = {repr((v.server.runtime.id, v.plugin_variables)) for v in variants if v.server}
    for index, (part, given) in enumerate(evaluators):
        is_judge = part.adapter.builtin and part.adapter.id == "judge"
        if is_judge and len(servers) > 1 and not (part.fixed | given).get("base_url"):
            message = (
                "the judge would differ with each variant's runtime or plugin; give it its own `base_url`"
            )
            yield Finding("factor_config_conflict", message, ("evaluators", index))


def check_limits(blueprint: Blueprint, counts: dict[str, int | None]) -> Iterator[Finding]:
    advice = {
        "tasks": "set `dataset.sample`",
        "variants": "try `strategy: pairwise`",
        "runs": "sample the tasks or try `strategy: pairwise`",
    }
    over = False
    for noun, remedy in advice.items():
        limit, number = getattr(blueprint.limits, f"max_{noun}"), counts[noun]
        if limit and number and number > limit:
            over = True
            cause = f"{count(number, noun[:-1])} are more than the limit of {limit:,}"
            message = f"{cause}; {remedy}, or raise `limits.max_{noun}`"
            yield Finding(f"limit_{noun}", message, ("limits", f"max_{noun}"))
    if not over and (counts["variants"] or 0) > MOST_VARIANTS:
        message = f"no plan can have more than {MOST_VARIANTS:,} variants; {advice['variants']}"
        yield Finding("limit_variants", message, ("factors",))


def check_timeout(blueprint: Blueprint) -> Iterator[Finding]:
    if blueprint.timeout_seconds is None:
        message = "a run may take for ever, so there is no cost bound; add `timeout_seconds`"
        yield Finding("timeout_undeclared", message, ("timeout_seconds",))
