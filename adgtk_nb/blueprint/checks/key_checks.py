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

BUILTIN_METRICS: dict[str, tuple[str, str]] = {  # unit and direction
    "task_success_rate": ("", "higher_is_better"),
    "hidden_test_pass_rate": ("", "higher_is_better"),
    "execution_time": ("seconds", "lower_is_better"),
    "input_tokens": ("tokens", "lower_is_better"),
    "output_tokens": ("tokens", "lower_is_better"),
    "total_tokens": ("tokens", "lower_is_better"),
    "cost": ("", "lower_is_better"),
    "grading_cost": ("", "lower_is_better"),
}


def check_uncontrollable(blueprint: Blueprint, factory: Factory) -> Iterator[Finding]:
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


def check_ignored_keys(blueprint: Blueprint) -> Iterator[Finding]:
    spec = blueprint.factors
    for strategy, key in REQUIRED_KEYS.items():
        if getattr(spec, key) and spec.strategy != strategy:
            message = f"{spec.strategy} would ignore `{key}`; remove it, or set `strategy: {strategy}`"
            yield Finding("strategy_failed", message, ("factors", key))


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


def check_evaluator_names(blueprint: Blueprint) -> Iterator[Finding]:
    names = evaluator_names(blueprint)
    for index, request in reversed(list(enumerate(blueprint.evaluators))):
        if request.name and (names.count(request.name) > 1 or request.name in BUILTIN_METRICS):
            other = "a built-in metric" if request.name in BUILTIN_METRICS else "another evaluator"
            message = (
                f"{other} is also named {brief(request.name)}, so they would share a column; rename this"
            )
            yield Finding("blueprint_invalid", message, ("evaluators", index, "name"))


def check_metrics_declared(
    blueprint: Blueprint, factory: Factory, evaluators: list[Component]
) -> Iterator[Finding]:
    described = [*BUILTIN_METRICS, *factory.descriptors["metric"]]
    known = described + evaluator_names(blueprint)
    # The keys of a mapping that the project's own evaluator returns are known only once it has run.
    may_return_keys = any(not evaluator.adapter.builtin for evaluator in evaluators)
    for index, id in enumerate(blueprint.metrics):
        if id not in known and (not may_return_keys or nearest(id, described)):
            message = f"there is no metric {brief(id)}; {suggest(id, known)}"
            remedy = "one of your own is described in registry/, with `kind: metric`"
            yield Finding("metric_undeclared", f"{message} ({remedy})", ("metrics", index))


def check_metrics_available(blueprint: Blueprint, factory: Factory) -> Iterator[Finding]:
    for index, id in enumerate(blueprint.metrics):
        metric = factory.descriptors["metric"].get(id)
        if metric and not metric.available:
            message = f"{id!r} will be missing: {metric.reason or 'its descriptor says so'}"
            yield Finding("metric_unavailable", message, ("metrics", index))


def check_inputs(blueprint: Blueprint, factory: Factory) -> Iterator[Finding]:
    for index, name in enumerate(blueprint.inputs):
        if not is_inside(name):
            message = f"the input {brief(name)} is not inside the project; give a path below its root"
            yield Finding("blueprint_invalid", message, ("inputs", index))
        elif not os.path.exists(factory.root / name):  # noqa: PTH110  (Path.exists raises for too long a name)
            message = f"the input {brief(name)} does not exist; give its path from the project's root"
            yield Finding("blueprint_invalid", message, ("inputs", index))


def check_limits(blueprint: Blueprint, counts: dict[str, int | None]) -> Iterator[Finding]:
    remedies = {
        "limit_tasks": "set `dataset.sample`",
        "limit_variants": "try `strategy: pairwise`",
        "limit_runs": "sample the tasks or try `strategy: pairwise`",
    }
    exceeded = False
    for code, remedy in remedies.items():
        noun = code.removeprefix("limit_")
        limit, number = getattr(blueprint.limits, f"max_{noun}"), counts[noun]
        if limit and number and number > limit:
            exceeded = True
            cause = f"{number:,} {noun} are more than the limit of {limit:,}"
            yield Finding(code, f"{cause}; {remedy}, or raise `limits.max_{noun}`", ("limits", f"max_{noun}"))
    if not exceeded and (counts["variants"] or 0) > MAX_VARIANTS:
        message = f"no plan can have more than {MAX_VARIANTS:,} variants; {remedies['limit_variants']}"
        yield Finding("limit_variants", message, ("factors",))


def check_stop_early(blueprint: Blueprint, counts: dict[str, int | None]) -> Iterator[Finding]:
    rule, tasks = blueprint.stop_early, counts["tasks"]
    if not rule:
        return
    problems = []
    if not blueprint.dataset:
        problems.append("decides as the tasks come in, and there are none; add a `dataset`")
    if counts["variants"] == 1:
        problems.append("compares variants, and there is only one; add a factor")
    has_verdict = any(evaluator.required for evaluator in blueprint.evaluators)
    if rule.metric == "passed" and blueprint.factory_id == DEFAULT_SCENARIO and not has_verdict:
        problems.append("decides by `passed`, which needs a required evaluator; add one, or name a `metric`")
    if rule.margin and rule.goal == "best":
        problems.append("has no use for a `margin` with the goal `best`; remove it, or use `difference`")
    elif rule.margin and rule.margin >= 1 and rule.metric == "passed":
        problems.append("takes the `margin` of a pass rate as a fraction; for 2 points give 0.02")
    for problem in problems:
        yield Finding("stop_early_unusable", f"`stop_early` {problem}", ("stop_early",))
    if not problems and tasks and not looks(tasks):
        message = f"with only {count(tasks, 'task')} there is no early look, so every run will be made"
        yield Finding("stop_early_unusable", message, ("stop_early",), warning=True)


def check_stop_direction(blueprint: Blueprint, factory: Factory) -> Iterator[Finding]:
    rule = blueprint.stop_early
    if not rule or rule.goal != "best" or rule.metric.startswith(("passed", "duration_seconds")):
        return
    id = rule.metric.removeprefix("metric_")
    described = factory.descriptors["metric"].get(id) if id in blueprint.metrics else None
    if id not in BUILTIN_METRICS and not (described and described.direction):
        remedy = "if lower is, describe the metric's `direction` in registry/ and list it in `metrics`"
        message = f"`stop_early` takes higher {brief(id)} to be better; {remedy}"
        yield Finding("stop_early_unusable", message, ("stop_early",), warning=True)


def check_timeout(blueprint: Blueprint) -> Iterator[Finding]:
    if blueprint.timeout_seconds is None:
        message = "a run may take for ever, so there is no cost bound; add `timeout_seconds`"
        yield Finding("timeout_undeclared", message, ("timeout_seconds",))
