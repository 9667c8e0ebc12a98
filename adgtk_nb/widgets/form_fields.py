"""Which fields a draft's form has. Nothing here is a widget."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pydantic import BaseModel

from ..blueprint.checks.key_checks import BUILTIN_METRICS
from ..blueprint.matrix.factors import Target, target_of
from ..blueprint.schema import blueprint as schema
from ..blueprint.schema.codes import Finding, KeyPath
from ..blueprint.schema.parameter import MISSING, Parameter
from ..blueprint.schema.values import is_component
from ..components.component import Component
from ..components.factory import Factory
from ..components.signatures import declared
from ..datasets.cells import column_key
from ..datasets.loading import all_tasks, dataset_names, first_rows
from ..errors import AdgtkError
from .draft import DIMENSIONS, Draft

_SHOWN_PARAMETERS = 4  # of a component's parameters; the rest are folded away
# The schema of each mapping in a blueprint, by its key.
_MODELS: dict[KeyPath, type[BaseModel]] = {
    (): schema.Blueprint,
    ("runtime",): schema.RuntimeRequest,
    ("dataset",): schema.DatasetRequest,
    ("factors",): schema.Factors,
    ("stop_early",): schema.StopEarly,
    ("limits",): schema.Limits,
    ("isolation",): schema.Isolation,
}
_COLUMNS = {
    "input": "The question. It fills `{input}` in a prompt.",
    "expected": "The right answer, which evaluators compare with.",
    "choices": "For `multiple-choice`: one column of lists, or a column for each choice, in order.",
    "id": "A name for each task.",
    "category": "Reports compare within each category.",
    "difficulty": "",
}


@dataclass(frozen=True)
class Field:
    """One line of the form."""

    at: KeyPath
    label: str
    parameter: Parameter
    options: tuple[Any, ...] = ()
    id_key: str = ""  # if the value is a mapping, the key under which it holds the option
    factor: str = ""  # the name under which it varies, or could
    fixed_at: KeyPath = ()  # where its one value goes while it does not vary
    locked: str = ""  # why nothing can be typed here
    rare: bool = False  # folded away until it has a value or a finding
    depth: int = 0
    of_component: bool = False  # it is a parameter of a component chosen above it
    unknown: bool = False  # it is there only because the blueprint has the key
    example: str = ""  # shown while it has no value and no default
    rows: Sequence[dict[str, Any]] = ()  # a dataset's first rows, shown below it

    @property
    def varied(self) -> bool:
        return self.at[:-1] == DIMENSIONS

    @property
    def many(self) -> bool:
        return self.varied or self.parameter.kind == "list"

    @property
    def choices(self) -> tuple[Any, ...]:
        return self.options or self.parameter.declared_values


def id_of(value: Any, key: str) -> Any:
    return value.get(key, MISSING) if key and isinstance(value, dict) else value


def values_of(field: Field, given: Any) -> dict[Any, Any] | list[Any]:
    """The values that a factor's entry means."""
    if given is None:
        return list(field.parameter.declared_values)
    return given if isinstance(given, list | dict) and not is_component(given) else [given]


def column_names(rows: Sequence[dict[str, Any]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for row in rows for name in row))


@cache
def _key_parameter(model: type[BaseModel], name: str) -> Parameter:
    info = model.model_fields[name]
    default = MISSING if info.is_required() or info.default in ([], {}, "") else info.default
    parameter = declared(name, info.annotation, default, info.description or "")
    return replace(parameter, required=False, group=None)


def _key(*at: str, label: str = "", hint: str | None = None, **more: Any) -> Field:
    """The field for a key of the blueprint's schema."""
    parameter = _key_parameter(_MODELS[at[:-1]], at[-1])
    parameter = parameter if hint is None else replace(parameter, help=hint)
    return Field(at, label or at[-1].replace("_", " ").capitalize(), parameter, **more)


def _rare_keys(parent: str, *shown: str, depth: int = 0) -> list[Field]:
    """The fields for the keys under `parent`, but for those that are `shown` elsewhere."""
    keys = [key for key in _MODELS[parent,].model_fields if key not in shown]
    return [_key(parent, key, rare=True, depth=depth) for key in keys]


class Form:
    """The `sections` for one state of a draft, each a list of fields."""

    def __init__(self, draft: Draft, factory: Factory, findings: Iterable[Finding] = ()) -> None:
        self._draft, self._factory = draft, factory
        self._factors = draft.mapping(DIMENSIONS)
        self._dimensions = factory.descriptors["dimension"]
        self._places: dict[Target, KeyPath] = {}
        self._varied_as = {
            target_of(it.source): id for id, it in self._dimensions.items() if id in self._factors
        }
        self._agents = self._chosen_agents()
        setup = [*self._scenario(), *self._agent_and_runtime()]
        dimensions = list(self._other_factors(setup))
        self.sections: dict[str, list[Field]] = {
            "What runs": setup,
            "Dimensions": dimensions,
            "Tasks and grading": [*self._dataset(), *self._grading()],
            "Design": list(self._design([it for it in setup + dimensions if it.varied])),
            "Limits and isolation": list(self._limits()),
        }
        self.sections["Other keys"] = list(self._unknown_keys(findings))

    @property
    def fields(self) -> list[Field]:
        return [field for fields in self.sections.values() for field in fields]

    def _components(self, group: str, *ids: Any) -> list[Component]:
        """Without those that are unknown or damaged, which the plan says."""
        found = []
        for id in ids:
            with suppress(AdgtkError):
                component = self._factory.component(group, str(id))
                if component and component.parameters is not None:  # reading them raises for a damaged one
                    found.append(component)
        return found

    def _fixed_or_varied(self, field: Field, factor: str, target: Target) -> Iterator[Field]:
        """The field with one value or with several; both, if the blueprint has both."""
        self._places[target] = field.at
        is_set = self._draft.get(field.at) is not MISSING
        if factor in self._factors:
            yield replace(field, at=(*DIMENSIONS, factor), factor=factor, fixed_at=field.at, rare=False)
            if is_set:
                yield replace(field, label=f"{field.label} (fixed)")
        elif alias := self._varied_as.get(target):
            yield field if is_set else replace(field, locked=f"varied as {alias}")
        else:
            yield replace(field, factor=factor, fixed_at=field.at)

    def _arguments(
        self, components: list[Component], at: KeyPath, target: Target, depth: int
    ) -> Iterator[Field]:
        """The parameters that all of `components` have. With no `target`, they cannot vary."""
        shared = [it for component in components[:1] for it in component.parameters.values()]
        shared = [it for it in shared if all(it.name in component.parameters for component in components)]
        for place, parameter in enumerate(shared):
            name, rare = parameter.name, place >= _SHOWN_PARAMETERS and not parameter.required
            field = Field((*at, name), name, parameter, rare=rare, depth=depth, of_component=True)
            if not parameter.controllable and self._draft.get(field.at) is MISSING:
                why = "fixes it" if name in components[0].fixed else "does not let it be set"
                yield replace(field, locked=f"{components[0]} {why}")
                continue
            if parameter.group is not None:
                ids = self._factory.ids(parameter.group)
                options = tuple(id for id in ids if self._factory.find(id, parameter.group))
                field = replace(field, options=options, id_key="factory_id")
            own = (*target, name) if target else ()
            if own:
                yield from self._fixed_or_varied(field, ".".join(own).removeprefix("scenario."), own)
            else:
                yield field
            if parameter.group is not None:
                yield from self._nested(field, own)
        for name in self._draft.mapping(at):
            if name not in {it.name for it in shared} and isinstance(name, str):
                yield Field((*at, name), name, Parameter(name), depth=depth, unknown=True)

    def _nested(self, field: Field, target: Target) -> Iterator[Field]:
        """The parameters of the component that `field` holds. Those of a list of components cannot vary."""
        value, depth = self._draft.get(field.at), field.depth + 1
        is_list = isinstance(value, list)
        for index, entry in enumerate(value if is_list else [value]):
            component = self._factory.find(str(id_of(entry, "factory_id")), field.parameter.group)
            if not component:
                continue
            resolved = [component]
            if is_list:
                fields = self._arguments(resolved, (*field.at, index, "init_config"), (), depth)
                yield from _prefixed(fields, component.id)
            else:
                yield from self._arguments(resolved, (*field.at, "init_config"), target, depth)

    def _scenario(self) -> Iterator[Field]:
        yield _key("description", label="Question", hint="")
        chosen = self._components("scenario", self._draft.get(("factory_id",), schema.DEFAULT_SCENARIO))
        parameter = Parameter("", str, schema.DEFAULT_SCENARIO, help=_summary(chosen))
        yield Field(("factory_id",), "Scenario", parameter, tuple(self._factory.ids("scenario")))
        yield from self._arguments(chosen, ("init_config",), ("scenario",), 1)

    def _chosen_agents(self) -> list[Component]:
        varied = self._factors.get(self._varied_as.get(("agent_id",), "agent"), MISSING)
        given = list(varied.values()) if isinstance(varied, dict) else varied
        entries = given if isinstance(given, list) else [self._draft.get(("agent", "id"))]
        ids = [it.get("id", it.get("factory_id")) if isinstance(it, dict) else it for it in entries]
        return self._components("agent", *ids)

    def _agent_and_runtime(self) -> Iterator[Field]:
        parameter = Parameter("", str, help=_summary(self._agents))
        field = Field(("agent", "id"), "Agent", parameter, tuple(self._factory.ids("agent")))
        yield from self._fixed_or_varied(field, "agent", ("agent_id",))
        arguments = list(self._arguments(self._agents, ("agent", "config"), ("agent",), 1))
        if not any("server" in it.needs for it in self._agents):
            yield from arguments
            yield from self._runtime(needed=False)
            return
        # The runtime has the one address and key. The agent's own show only where the blueprint has them.
        own = [it for it in arguments if it.label in ("base_url", "api_key_env")]
        unused = [it for it in own if self._draft.get(it.at) is MISSING]
        yield from self._runtime(needed=len(unused) == len(own))
        yield from (it for it in arguments if it not in unused)

    def _runtime(self, needed: bool) -> Iterator[Field]:
        runtime = self._factory.descriptors["runtime"].get(str(self._draft.get(("runtime", "id"))))
        parameter = Parameter("", str, help=runtime.description if runtime else "")
        options = tuple(self._factory.ids("runtime"))
        rare = not (options and self._draft.get(("agent",), None))
        in_place = needed and not runtime and "runtime" not in self._factors
        nothing = "(the server below)" if needed else ""
        field = Field(("runtime", "id"), "Runtime", parameter, options, rare=rare, example=nothing)
        yield from self._fixed_or_varied(field, "runtime", ("runtime",))
        offered = {"mode": runtime.modes, "lifecycle": runtime.usable_lifecycles} if runtime else {}
        for field in _rare_keys("runtime", "id", depth=1):
            if field.at[-1] == "base_url":
                parameter = replace(field.parameter, required=in_place)
                example = "http://localhost:8000/v1" if in_place else ""
                yield replace(field, label="Server", parameter=parameter, rare=not in_place, example=example)
            elif field.at[-1] == "api_key_env":
                parameter = replace(field.parameter, help=_key_help(self._draft.get(field.at, None)))
                yield replace(field, label="Key variable", parameter=parameter, rare=not in_place)
            else:
                yield replace(field, options=tuple(offered.get(field.at[-1], ())))

    def _other_factors(self, setup: list[Field]) -> Iterator[Field]:
        """The described dimensions, then any factor that has no field yet."""
        taken = {field.factor for field in setup}
        for id, dimension in self._dimensions.items():
            if id in taken:
                continue
            place = self._places.get(target_of(dimension.source), ())
            field = Field((*DIMENSIONS, id), id, dimension.parameter(id), factor=id, fixed_at=place)
            if id in self._factors:
                yield field
            elif dimension.settable:
                needs_agent = dimension.source.startswith(("agent.", "plugin."))
                rare = needs_agent and not self._draft.get(("agent",), None)
                yield replace(field, at=("dimension", id), locked="not varied", rare=rare)
            else:
                source = dimension.response_field
                why = f"observed only: the runtime reports {source}" if source else "declared uncontrollable"
                yield replace(field, at=("dimension", id), factor="", locked=why)
        for name in self._factors:
            if name not in taken and name not in self._dimensions:
                yield Field((*DIMENSIONS, name), str(name), Parameter(str(name)), factor=name, unknown=True)

    def _dataset(self) -> Iterator[Field]:
        root, request = self._factory.root, self._draft.mapping(("dataset",))
        tasks, rows = [], []
        with suppress(AdgtkError, OSError):
            reading = schema.DatasetRequest.parse(request | {"sample": None})
            rows = first_rows(root, reading)
            tasks = all_tasks(root, reading)
        hint = "A CSV, Excel, JSON or Parquet file in `datasets/`. Refresh finds a new one."
        parameter = Parameter("", str, help="" if request else hint)
        yield Field(("dataset", "id"), "Dataset", parameter, tuple(dataset_names(root)), rows=rows)
        if not request:
            return
        yield from self._columns(column_names(rows))
        for key, attribute in (("categories", "category"), ("difficulties", "difficulty")):
            options = tuple(sorted({getattr(task, attribute) for task in tasks} - {None, ""}))
            yield _key("dataset", key, hint="", options=options, rare=not options, depth=1)
        yield _key("dataset", "sample", hint="", depth=1)
        shown = "id", "columns", "categories", "difficulties", "sample"
        yield from _rare_keys("dataset", *shown, depth=1)

    def _columns(self, headers: tuple[str, ...]) -> Iterator[Field]:
        given = self._draft.get(("dataset", "columns"), {})
        if not (headers and isinstance(given, dict) and given.keys() <= _COLUMNS.keys()):
            yield _key("dataset", "columns", rare=True, depth=1)
            return
        shown = {"input", "expected"} if self._agents or self._draft.get(("evaluators",), None) else set()
        if any(it.adapter.id == "multiple-choice" for it in self._agents):
            shown.add("choices")
        free = [it for it in headers if it not in given.values()]
        for ours, hint in _COLUMNS.items():
            default = next((it for it in free if column_key(it) == ours), MISSING)
            required = ours == "input" and default is MISSING
            parameter = Parameter(ours, str, default, required, help=hint, default_in_code=True)
            if ours == "choices":
                parameter = Parameter(ours, list[str], help=hint)
            at, label = ("dataset", "columns", ours), f"{ours.capitalize()} column"
            yield Field(at, label, parameter, headers, rare=ours not in shown, depth=1)

    def _grading(self) -> Iterator[Field]:
        options = tuple(self._factory.ids("evaluator"))
        yield Field(("evaluators",), "Evaluators", Parameter("", list), options, "id")
        for index, entry in enumerate(self._draft.entries(("evaluators",))):
            for component in self._components("evaluator", id_of(entry, "id")):
                fields = list(self._arguments([component], ("evaluators", index, "config"), (), 1))
                for key in ("name", "required"):
                    parameter = _key_parameter(schema.EvaluatorRequest, key)
                    fields.append(Field(("evaluators", index, key), key, parameter, depth=1))
                named = _prefixed(fields, entry.get("name") or component.id)
                yield from (replace(it, rare=not it.parameter.required) for it in named)
        metrics = tuple(dict.fromkeys([*BUILTIN_METRICS, *self._factory.descriptors["metric"]]))
        yield _key("metrics", options=metrics, rare=True)

    def _design(self, factors: list[Field]) -> Iterator[Field]:
        strategy = self._draft.get(("factors", "strategy"))
        yield _key("factors", "strategy", hint="", rare=not factors)
        names = tuple(it.factor for it in factors)
        yield _key("factors", "selected", options=names, rare=strategy != "selected_factors")
        example = "One on each line, as in `- {depth: 2, tone: curt}`."
        yield _key("factors", "combinations", hint=example, rare=strategy != "custom_matrix")
        for field in factors:
            options = tuple(values_of(field, self._factors[field.factor]))
            parameter = Parameter("", field.parameter.annotation, help="", group=field.parameter.group)
            at = ("factors", "baseline", field.factor)
            yield Field(at, f"Baseline {field.factor}", parameter, options, example="(automatic)")
        for name in self._draft.mapping(("factors", "baseline")):
            if name not in names:
                yield Field(("factors", "baseline", name), f"Baseline {name}", Parameter(""), unknown=True)
        yield _key("repetitions", hint="")
        goal = _key("stop_early", "goal", label="Stop early", example="(never)")
        yield replace(goal, rare=not factors)
        if self._draft.mapping(("stop_early",)):
            for key in ("metric", "margin"):
                yield _key("stop_early", key, depth=1)
        yield _key("timeout_seconds", label="Timeout (s)", hint="")
        yield _key("factors", "exclude", hint=f"What no variant may match. {example}", rare=True)
        for key in ("seed", "retries", "reuse", "type", "version"):
            yield _key(key, rare=True)

    def _unknown_keys(self, findings: Iterable[Finding]) -> Iterator[Field]:
        """A key that has a finding and has no field gets one, in which it can be emptied."""
        known = [field.at for field in self.fields]
        for at in dict.fromkeys(finding.at for finding in findings if finding.at):
            has_field = any(at[: len(other)] == other[: len(at)] for other in known)
            if not has_field and self._draft.get(at) is not MISSING:
                yield Field(at, ".".join(map(str, at)), Parameter(""))

    def _limits(self) -> Iterator[Field]:
        yield from _rare_keys("limits")
        example = "For a million tokens, as in `MODEL: {input: 0.15, output: 0.6}`."
        yield _key("prices", hint=example, rare=True)
        yield from _rare_keys("isolation")
        for key in ("inputs", "secrets", "required_capabilities"):
            yield _key(key, rare=True)


def _key_help(variable: Any) -> str:
    if not isinstance(variable, str):
        return "The name of the environment variable that holds the key, if the server needs one."
    if os.environ.get(variable):
        return "It is set in this kernel. Only its name is saved."
    return "It is not set in this kernel. Set it in a cell, as in `os.environ[NAME] = getpass()`."


def _prefixed(fields: Iterable[Field], owner: str) -> Iterator[Field]:
    return (replace(field, label=f"{owner} {field.label}") for field in fields)


def _summary(components: list[Component]) -> str:
    if len(components) != 1:
        return ""
    return getattr(components[0].descriptor, "description", "") or components[0].adapter.summary
