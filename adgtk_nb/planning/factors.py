"""Resolving each factor: what it sets, and to which values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..components.parameters import MISSING, Parameter
from ..components.registration import is_component
from ..formatting import brief, suggest
from ..schema.blueprint import AgentRequest, RuntimeRequest, as_mapping_form
from ..schema.codes import KeyPath
from ..schema.descriptors import Dimension
from ..schema.digests import digest
from ..schema.validation import ModelError
from ..schema.values import as_text, shown, to_data
from .arguments import AGENT, FACTOR, check_arguments, check_value, find_parameter
from .resolving import ResolvedComponent, ResolvedRuntime, Resolver, find_part

# ("scenario", *path), ("agent_id",), ("agent", *path), ("runtime",), ("plugin", id) or ("env", name)
Target = tuple[str, ...]
ConfiguredComponent = tuple[ResolvedComponent, dict[str, Any]]  # a part with its checked arguments

_ONE_SERVER = ("id", "base_url", "api_key_env")  # the other keys of `runtime` hold for all of a factor's


@dataclass(frozen=True, eq=False)
class Factor:
    name: str
    target: Target
    labels: list[Any]  # what stands for each value in baselines, tables and plots
    values: list[Any]  # plain data; a ConfiguredComponent for an agent; a Server, or None, for a runtime
    written: list[Any]  # as the blueprint has them
    parameter: Parameter
    dimension: Dimension | None = None

    @property
    def at(self) -> KeyPath:
        return _at(self.name)

    @cached_property
    def _positions(self) -> dict[str, int]:
        by_value = {_identity(it): i for each in (self.written, self.values) for i, it in enumerate(each)}
        return by_value | {as_text(label): index for index, label in enumerate(self.labels)}

    def index(self, given: Any) -> int | None:
        """The position of a value, given by its name or as it could be typed in the list."""
        try:
            given = to_data(given)
        except ValueError:  # no default, or one that is an object
            return None
        try:
            coerced = self.parameter.coerce(given)
        except ValueError:
            coerced = given
        keys = (_label(given), coerced, _identity(given), _identity(as_mapping_form(coerced)))
        return next((self._positions[as_text(key)] for key in keys if as_text(key) in self._positions), None)


def _identity(value: Any) -> str:
    if isinstance(value, tuple):
        return digest([value[0].id, value[1]])
    return digest(value.runtime.id if isinstance(value, ResolvedRuntime) else value)


def _label(value: Any) -> Any:
    if isinstance(value, tuple):
        value = {"factory_id": value[0].id, "init_config": value[1]}
    if isinstance(value, ResolvedRuntime):
        return value.runtime.id
    if is_component(value):
        given = value.get("init_config")
        arguments = (
            ", ".join(f"{k}={as_text(_label(v))}" for k, v in given.items())
            if isinstance(given, dict)
            else ""
        )
        return f"{value['factory_id']}({arguments})" if arguments else value["factory_id"]
    plain_number = not isinstance(value, float) or abs(value) < float("inf")
    return value if isinstance(value, str | int | float | None) and plain_number else as_text(value)


def _plainest(label: Any) -> str:
    return as_text(label).removesuffix(".0") if isinstance(label, float) else as_text(label)


def target_of(source: str) -> Target:
    kind, _, rest = source.partition(".")
    if source in ("agent.id", "runtime.id"):
        return ("agent_id",) if kind == "agent" else ("runtime",)
    if kind == "agent":
        return ("agent", *rest.removeprefix("config.").split("."))
    return ("scenario", *rest.split(".")) if kind == "scenario" else (kind, rest)


def find_target(
    review: Resolver, scenario: ResolvedComponent | None, name: str
) -> tuple[Target, Dimension | None] | None:
    """What a factor's name means: a scenario parameter, else a dimension, else the agent or the runtime."""
    dimensions: dict[str, Dimension] = review.factory.descriptors["dimension"]
    at, dimension = _at(name), dimensions.get(name)
    own: Target = ("scenario", *name.split("."))
    if scenario and own[1] in scenario.parameters:
        target = own
        dimension = dimension if dimension and target_of(dimension.source) == own else None
    elif dimension:
        target = target_of(dimension.source)
    elif name in ("agent", "runtime"):
        target = target_of(f"{name}.id")
    elif name.startswith("agent.") or name == "runtime.id":
        target = target_of(name)
    elif scenario and scenario.takes_others:
        target = own
    else:
        if scenario and not review.factory.in_doubt("dimension", name):
            _refuse_name(review, scenario, name, at)
        return None
    for other in dimensions.values():
        if not other.settable and target_of(other.source) == target:
            message = (
                f"the dimension {other.id!r} cannot be controlled, only observed; remove it from the factors"
            )
            review.refuse("factor_unusable", message, at)
            return None
    return target, dimension


def _refuse_name(review: Resolver, scenario: ResolvedComponent, name: str, at: KeyPath) -> None:
    if lacks_parameters_cell(review, scenario, at):
        return
    dimensions = review.factory.descriptors["dimension"].values()
    options = [*scenario.parameters, *(it.id for it in dimensions if it.settable), "agent", "runtime"]
    asked = review.blueprint.agent
    agent = find_part(review.factory, "agent", asked.id) if asked and asked.id else None
    hint = suggest(name.removeprefix("scenario."), options)
    if agent and name in agent.parameters:
        hint = f"did you mean 'agent.{name}'?"
    elif name.startswith(("env.", "plugin.")):
        hint = f"describe a dimension in registry/ with `source: {name[:60]}`, and use its id"
    elif name in ("seed", "dataset"):
        hint = (
            "each of the `repetitions` has a seed of its own"
            if name == "seed"
            else "use a blueprint for each"
        )
    elif not hint.endswith("?") and (asked or "agent" in review.blueprint.factors.dimensions):
        hint = f"for a parameter of the agent write 'agent.{name[:60]}', or {hint}"
    message = f"{scenario} has no parameter {brief(name)}, and no dimension has that id; {hint}"
    review.refuse("factor_unusable", message, at)


def lacks_parameters_cell(review: Resolver, scenario: ResolvedComponent, at: KeyPath) -> bool:
    notebook = scenario.adapter.notebook
    if notebook is None or notebook.parameters is not None or scenario.adapter.builtin:
        return False
    message = (
        f"{scenario} has no cell tagged `parameters`, so no value would reach it; in JupyterLab select the "
        "cell that sets them, open the Property Inspector and add the tag"
    )
    review.refuse("scenario_parameters_cell_missing", message, at)
    return True


def resolve_factors(
    review: Resolver, scenario: ConfiguredComponent | None, agent: ConfiguredComponent | None
) -> dict[str, Factor | None]:
    """Each declared factor, or None where it, or something that it rests on, is at fault."""
    declared = review.blueprint.factors.dimensions
    targets = {name: find_target(review, scenario and scenario[0], name) for name in declared}
    factors: dict[str, Factor | None] = dict.fromkeys(declared)
    owners: dict[Target, list[ConfiguredComponent] | None] = {("scenario",): [scenario] if scenario else None}
    named_agent = review.blueprint.agent and review.blueprint.agent.id
    owners["agent",] = [agent] if agent else None if named_agent else []
    found = [(name, *target) for name, target in targets.items() if target]
    # Shorter targets first, since `agent.model` must suit every value of `agent`.
    for name, target, dimension in sorted(found, key=lambda entry: len(entry[1])):
        before = len(review.findings)
        if twin := next((f.name for f in factors.values() if f and f.target == target), None):
            review.refuse("factor_unusable", f"{name!r} and {twin!r} set the same thing; keep one", _at(name))
            continue
        factor = _resolve(review, name, target, dimension, owners)
        factors[name] = factor = factor if len(review.findings) == before else None
        if target == ("agent_id",):
            owners["agent",] = factor.values if factor else None
        elif target[0] in ("scenario", "agent"):
            owners[target] = list(_casts(review, factor.values)) if factor else None
    return factors


def _at(name: str) -> KeyPath:
    return ("factors", "dimensions", name)


def _casts(review: Resolver, values: list[Any]) -> Iterator[ConfiguredComponent]:
    for value in values:
        if is_component(value) and "init_config" in value and value["factory_id"] in review.nested:
            yield ResolvedComponent(review.nested[value["factory_id"]]), value["init_config"]


def _owners(
    review: Resolver, path: Target, known: dict[Target, list[ConfiguredComponent] | None]
) -> list[ConfiguredComponent] | None:
    """The components that can stand at a path: a factor's values, or the one that the blueprint fixes."""
    if path in known:
        return known[path]
    parents = _owners(review, path[:-1], known)
    if parents is None:
        return None
    values = [arguments.get(path[-1]) for _, arguments in parents]
    faulty = any(is_component(value) and str(value["factory_id"]) not in review.nested for value in values)
    return None if faulty else list(_casts(review, values))


def _parameters(
    review: Resolver, name: str, target: Target, owners: list[ConfiguredComponent] | None
) -> list[Parameter] | None:
    """The parameter that a factor sets, in each component that can own it."""
    at = _at(name)
    if owners is None or (owners and lacks_parameters_cell(review, owners[0][0], at)):
        return None
    if not owners:
        owner = ".".join(target[1:-1])
        cause = (
            f"{owner!r} is not set to a component; set it or vary it"
            if owner
            else "there is no `agent`; add one"
        )
        review.refuse("factor_unusable", f"{name!r} cannot be applied, since {cause}", at)
        return None
    if any(target[-1] in arguments for _, arguments in owners):
        where = "init_config" if target[0] == "scenario" else "agent.config"
        message = (
            f"{where} sets {'.'.join(target[1:])!r}, which the factor {name!r} varies; remove one of the two"
        )
        review.refuse("factor_config_conflict", message, (*where.split("."), target[1]))
    parts = {part.id: part for part, _ in owners}.values()
    found = [find_parameter(review, part, target[-1], at, FACTOR) for part in parts]
    return [parameter for parameter in found if parameter] if all(found) else None


def _resolve(
    review: Resolver,
    name: str,
    target: Target,
    dimension: Dimension | None,
    owners: dict[Target, list[ConfiguredComponent] | None],
) -> Factor | None:
    parameters = [dimension.parameter(name)] if dimension else []
    if target[0] in ("scenario", "agent"):
        own = _parameters(review, name, target, _owners(review, target[:-1], owners))
        if own is None:
            return None
        parameters += own
    elif target[0] in ("agent_id", "runtime"):
        request = review.blueprint.agent if target[0] == "agent_id" else review.blueprint.runtime
        parameters.append(Parameter(name, default=request.id if request and request.id else MISSING))
        for key in filter(lambda key: getattr(request, key, None), _ONE_SERVER[1:]):
            message = (
                f"runtime.{key} is for one server, and {name!r} varies the runtime; move it into a value"
            )
            review.refuse("factor_config_conflict", message, ("runtime", key))

    given = _listed(review, name, parameters)
    values = []
    for step, value in given.items() if isinstance(given, dict) else enumerate(given):
        before, at = len(review.findings), (*_at(name), step)
        value = as_mapping_form(value)
        if target[0] in ("agent_id", "runtime"):
            value = _requested(review, target, value, at, parameters[0] if dimension else None)
        else:
            for parameter in parameters:
                if len(review.findings) == before:
                    value = check_value(review, parameter, value, at, FACTOR)
        values.append(value)
    if any(value is MISSING for value in values):
        return None
    labels = [_label(it) for it in (given if isinstance(given, dict) else values)]
    if target == ("agent_id",) and isinstance(given, list):  # what all agents share tells none apart
        shared = review.blueprint.agent.config if review.blueprint.agent else {}
        alike = {key for key in shared if len({digest(config[key]) for _, config in values}) == 1}
        labels = [
            _label((part, {k: v for k, v in config.items() if k not in alike})) for part, config in values
        ]
    # A table cannot tell the labels 1, 1.0 and "1" apart.
    for keys in (map(_identity, values), map(_plainest, labels)):
        first: dict[str, int] = {}
        if twice := [labels[i] for i, key in enumerate(keys) if first.setdefault(key, i) != i]:
            message = f"the factor {name!r} repeats the value {shown(twice[0])}; keep one"
            review.refuse("factor_unusable", message, _at(name))
            break
    default = next((it.default for it in parameters if it.default is not MISSING), MISSING)
    typed = next((it for it in reversed(parameters) if it.annotation is not Any), parameters[-1])
    written = list(given.values()) if isinstance(given, dict) else given
    return Factor(name, target, labels, values, written, replace(typed, default=default), dimension)


def _listed(review: Resolver, name: str, parameters: list[Parameter]) -> list[Any] | dict[Any, Any]:
    """A factor's values as the blueprint gives them, with their names if they have any."""
    given, problem = review.blueprint.factors.dimensions[name], ""
    if given is None:
        given = list(next(filter(None, (parameter.declared_values for parameter in parameters)), ()))
    if isinstance(given, str) and "," in given:
        problem = "is one text with a comma; put brackets around several values, as in [a, b]"
    elif isinstance(given, dict) and isinstance(given.get("values"), list):
        problem = f"takes its list directly; leave out `values`, as in `{name}: [a, b]`"
    elif given in ([], {}):
        problem = "has no values; list some, as in [a, b]"
    if problem:
        review.refuse("factor_unusable", f"the factor {name!r} {problem}", _at(name))
        return []
    return given if isinstance(given, list | dict) and not is_component(given) else [given]


def _requested(review: Resolver, target: Target, value: Any, at: KeyPath, allowed: Parameter | None) -> Any:
    """The agent or runtime that a value names, with what the blueprint asks of all of them; else MISSING."""
    blueprint, before = review.blueprint, len(review.findings)
    if allowed and not isinstance(value, dict):
        check_value(review, replace(allowed, annotation=str), value, at, FACTOR)
        if len(review.findings) > before:
            return MISSING
    try:
        if target == ("runtime",):
            if value is None:
                return None
            shared = blueprint.runtime.model_dump(exclude=set(_ONE_SERVER)) if blueprint.runtime else {}
            own = RuntimeRequest.parse(value).model_dump(exclude_none=True)
            return review.server(RuntimeRequest.parse(shared | own), at) or MISSING
        if is_component(value):
            value = {"id": value["factory_id"], "config": value.get("init_config")}
        request = AgentRequest.parse(value)
    except ModelError as error:
        review.refuse("factor_unusable", f"{brief(value)}: {error}", at)
        return MISSING
    if not (part := review.part("agent", request.id or "", at)):
        return MISSING
    shared = check_arguments(
        review, part, blueprint.agent.config if blueprint.agent else {}, ("agent", "config"), AGENT
    )
    return part, shared | check_arguments(review, part, request.config, (*at, "config"), AGENT)
