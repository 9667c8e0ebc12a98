"""Checks of a blueprint's own keys. Each yields its findings; docs/codes.md lists the codes."""

import os
from collections import Counter
from collections.abc import Iterator

from ...components.component import Component
from ...components.factory import Factory
from ...formatting import brief, count, nearest, suggest
from ..files.project_files import is_inside
from ..matrix.factors import AGENT_ID, Factor, target_of
from ..matrix.strategies import MAX_VARIANTS, REQUIRED_KEYS
from ..planning.interim_looks import looks
from ..schema.blueprint import DEFAULT_SCENARIO, Blueprint
from ..schema.codes import Finding
from ..schema.descriptors import BUILTIN_METRICS, KNOWN_COLUMNS


def check_keys(blueprint: Blueprint, factory: Factory, evaluators: list[Component]) -> Iterator[Finding]:
    """Those that need no variant."""
    yield from _check_uncontrollable(blueprint, factory)
    yield from _check_metrics(blueprint, factory, evaluators)
    if blueprint.timeout_seconds is None:
        message = "a run may take for ever, so there is no cost bound; add `timeout_seconds`"
        yield Finding("timeout_undeclared", message, ("timeout_seconds",))
    for index, name in enumerate(blueprint.inputs):
        if not (is_inside(name) and os.path.exists(factory.root / name)):  # noqa: PTH110  (a long name raises)
            message = f"the input {brief(name)} does not exist in the project; give its path from the root"
            yield Finding("blueprint_invalid", message, ("inputs", index))
    for strategy, key in REQUIRED_KEYS.items():
        is_given = bool(getattr(blueprint.factors, key))
        if is_given != (blueprint.factors.strategy == strategy):
            message = f"`strategy: {strategy}` and `factors.{key}` go together; give both or neither"
            yield Finding("strategy_failed", message, ("factors", key if is_given else "strategy"))


def _check_uncontrollable(blueprint: Blueprint, factory: Factory) -> Iterator[Finding]:
    """What a dimension declares uncontrollable cannot be set to one value either."""
    for dimension in factory.descriptors["dimension"].values():
        if dimension.settable:
            continue
        kind, *path = target_of(dimension.source)
        name = ".".join(path)
        message = f"the dimension {dimension.id!r} says that {name!r} cannot be controlled; remove it"
        if kind == "scenario" and name in blueprint.init_config:
            yield Finding("scenario_parameter_value", message, ("init_config", name))
        elif kind == "agent" and blueprint.agent and name in blueprint.agent.config:
            yield Finding("agent_parameter_uncontrollable", message, ("agent", "config", name))


def check_comparison(blueprint: Blueprint, factors: list[Factor]) -> Iterator[Finding]:
    targets = {factor.target for factor in factors}
    if blueprint.type == "model_comparison" and not targets & {("agent", "model"), ("scenario", "model")}:
        message = "a model_comparison varies the model; add a factor `agent.model`, or change `type`"
        yield Finding("comparison_without_factor", message, ("type",))
    if blueprint.type == "agent_comparison" and AGENT_ID not in targets:
        message = "an agent_comparison varies the agent; add a factor `agent`, or change `type`"
        yield Finding("comparison_without_factor", message, ("type",))


def evaluator_names(blueprint: Blueprint) -> list[str]:
    """Each one's `name`, else its id; a second `judge` is `judge_2`."""
    names, seen = [], Counter[str]()
    for request in blueprint.evaluators:
        if request.name:
            names.append(request.name)
        else:
            seen[request.id] += 1
            names.append(request.id if seen[request.id] == 1 else f"{request.id}_{seen[request.id]}")
    return names


def _check_metrics(blueprint: Blueprint, factory: Factory, evaluators: list[Component]) -> Iterator[Finding]:
    names = evaluator_names(blueprint)
    for index, request in reversed(list(enumerate(blueprint.evaluators))):
        if request.name and [*names, *BUILTIN_METRICS].count(request.name) > 1:
            message = f"another evaluator or a built-in metric is also named {brief(request.name)}; rename it"
            yield Finding("blueprint_invalid", message, ("evaluators", index, "name"))
    described = [*BUILTIN_METRICS, *factory.descriptors["metric"]]
    # The keys of a mapping that the project's own evaluator returns are known only once it has run.
    may_return_keys = any(not evaluator.builtin for evaluator in evaluators)
    for index, id in enumerate(blueprint.metrics):
        metric = factory.descriptors["metric"].get(id)
        if metric and not metric.available:
            message = f"{id!r} will be missing: {metric.reason or 'its descriptor says so'}"
            yield Finding("metric_unavailable", message, ("metrics", index))
        elif id not in described + names and (not may_return_keys or nearest(id, described)):
            message = f"no metric {brief(id)} is built in or in registry/; {suggest(id, described + names)}"
            yield Finding("metric_undeclared", message, ("metrics", index))


def check_limits(blueprint: Blueprint, counts: dict[str, int | None]) -> Iterator[Finding]:
    remedy = "set `dataset.sample` or `strategy: pairwise`"
    exceeded = False
    for noun in ("tasks", "variants", "runs"):
        key = f"max_{noun}"
        limit, number = getattr(blueprint.limits, key), counts[noun]
        if limit and number and number > limit:
            exceeded = True
            message = f"{number:,} {noun} are more than the limit of {limit:,}; {remedy}, or raise `{key}`"
            yield Finding(f"limit_{noun}", message, ("limits", key))
    if not exceeded and (counts["variants"] or 0) > MAX_VARIANTS:
        message = f"no plan can have more than {MAX_VARIANTS:,} variants; try `strategy: pairwise`"
        yield Finding("limit_variants", message, ("factors",))


def check_stop_early(blueprint: Blueprint, factory: Factory, tasks: int, variants: int) -> Iterator[Finding]:
    rule = blueprint.stop_early
    if not rule:
        return

    def unusable(problem: str, warning: bool = False) -> Finding:
        return Finding("stop_early_unusable", f"`stop_early` {problem}", ("stop_early",), warning=warning)

    has_verdict = any(evaluator.required for evaluator in blueprint.evaluators)
    if not blueprint.dataset:
        yield unusable("decides as the tasks come in, and there are none; add a `dataset`")
    elif variants == 1:
        yield unusable("compares variants, and there is only one; add a factor")
    elif rule.metric == "passed" and blueprint.factory_id == DEFAULT_SCENARIO and not has_verdict:
        yield unusable("decides by `passed`, which needs a required evaluator; add one, or name a `metric`")
    elif rule.margin and rule.goal == "best":
        yield unusable("has no use for a `margin` with the goal `best`; remove it, or use `difference`")
    elif rule.margin and rule.margin >= 1 and rule.metric == "passed":
        yield unusable("takes the `margin` of a pass rate as a fraction; for 2 points give 0.02")
    elif not looks(tasks):
        yield unusable(f"has no early look with only {count(tasks, 'task')}; all will run", warning=True)
    id = rule.metric.removeprefix("metric_")
    described = factory.descriptors["metric"].get(id) if id in blueprint.metrics else None
    is_builtin = id in KNOWN_COLUMNS or id.startswith("passed")
    if rule.goal == "best" and not (is_builtin or (described and described.direction)):
        remedy = "if lower is, describe the metric's `direction` in registry/ and list it in `metrics`"
        yield unusable(f"takes higher {brief(id)} to be better; {remedy}", warning=True)
