"""Resolving what a blueprint names: components with their checked arguments, runtimes and tasks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ...components.component import Arguments, Component
from ...components.factory import Factory
from ...components.snapshots import take_snapshot
from ...datasets.loading import all_tasks
from ...datasets.selection import check_clusters, check_filters, check_header, select_tasks
from ...errors import AdgtkError
from ...formatting import brief, nearest, one_of, suggest
from ..files.yaml_files import Document
from ..schema.blueprint import Blueprint, Endpoint, RuntimeRequest
from ..schema.codes import FileError, Finding, KeyPath
from ..schema.descriptors import Runtime
from ..schema.object_ids import ObjectId
from ..schema.parameter import MISSING, Parameter, components_in
from ..schema.task import Task
from ..schema.validation import lossy_coercions
from ..schema.values import is_component

T = TypeVar("T")

_HOW_TO_ADD = {
    "scenario": "put your notebook in notebooks/scenarios/",
    "runtime": "describe a server in place, as in `runtime: {base_url: http://127.0.0.1:8000/v1}`",
}


class Refusal(Exception):
    """An error that leaves nothing to go on with. It takes the arguments of a `Finding`."""


@dataclass(frozen=True, eq=False)
class ResolvedRuntime:
    """A runtime as one blueprint uses it."""

    runtime: Runtime
    mode: str
    lifecycle: str


@dataclass
class Resolver:
    """Looks up what one blueprint names, and collects the plan's findings. A lookup raises `Refusal`."""

    blueprint: Blueprint
    factory: Factory
    document: Document
    findings: list[Finding]
    nested: dict[str, Component] = field(default_factory=dict)  # the components inside arguments, by id

    def attempt(self, step: Callable[..., T], *arguments: Any) -> T | None:
        """The step's result; or None, with its refusal among the findings."""
        try:
            return step(*arguments)
        except Refusal as refusal:
            self.findings.append(Finding(*refusal.args))
            return None

    def _unknown(self, code: str, group: str | None, id: str, at: KeyPath) -> Refusal:
        return Refusal(code, f"there is no {group or 'component'} {brief(id)}; {self._hint(group, id)}", at)

    def _hint(self, group: str | None, id: str) -> str:
        options = self.factory.ids(group)
        hint = suggest(id, options)
        if not nearest(id, options):
            hint += ", or " + _HOW_TO_ADD.get(group or "", "register yours in bootstrap.py, with its `group`")
        return hint

    def component(self, group: str, id: str, given: Arguments, at: KeyPath) -> Component:
        """The scenario, agent or evaluator of this id, with these arguments."""
        component = self.factory.component(group, id)
        if component is None:
            descriptor = self.factory.descriptors.get(group, {}).get(id)
            code = "evaluator_not_implemented" if descriptor else "evaluator_undeclared"
            code = code if group == "evaluator" else f"{group}_unknown"
            if descriptor:
                cause = f"{id!r} names the adapter {descriptor.adapter!r}, which is not in the factory"
                raise Refusal(code, f"{cause}; {self._hint(group, descriptor.adapter)}", at)
            raise self._unknown(code, group, id, at)
        component = self._loadable(component, at)
        component.fixed = {name: self._fixed_value(component, name, at) for name in component.fixed}
        component = component.with_arguments(self._dataset_arguments(component))
        return self.configure(component, given, ("init_config",) if group == "scenario" else (*at, "config"))

    def _fixed_value(self, component: Component, name: str, at: KeyPath) -> Any:
        """As its descriptor has it, but with any components in their full form."""
        adapter, value = component.adapter, component.fixed[name]
        is_other = adapter.takes_others and name not in adapter.parameters
        try:
            parameter = Parameter(name) if is_other else find_parameter(adapter, name, at)
            checked = self.value(parameter, value, at)
        except Refusal as refusal:
            place = self.factory.place_of(component.descriptor, ("config", name))
            raise Refusal("descriptor_invalid", refusal.args[1], at, *place) from None
        return checked if parameter.takes_components(value) else value

    def _dataset_arguments(self, component: Component) -> Arguments:
        """Those that a built-in chooses for these tasks. They count as if they were given."""
        choose = component.hook("dataset_arguments")
        chosen = choose(self._all_tasks) if choose and self.blueprint.dataset else {}
        described = self.factory.descriptors["dimension"]
        for factor in self.blueprint.factors.dimensions:  # a factor's values take their place
            source = described[factor].source if factor in described else factor
            chosen.pop(source.removeprefix("agent.").removeprefix("config."), None)
        open_names = {name for name, parameter in component.parameters.items() if parameter.default_in_code}
        return {name: chosen[name] for name in chosen if name in open_names and name not in component.fixed}

    def _loadable(self, component: Component, at: KeyPath) -> Component:
        """The component, once it is certain that a run can get it."""
        try:
            if isinstance(component.id, ObjectId):
                return replace(component, snapshot=take_snapshot(component.target, self.factory.root))
            if component.location or component.notebook:
                return component
            where = self.factory.relative(component.file or "a cell or a script")
            remedy = "give the Blueprint the object in place of its id, or import its file in bootstrap.py"
            raise AdgtkError(f"it is registered in {where}, which a run does not import; {remedy}")
        except FileError as error:
            raise Refusal("descriptor_invalid", error.message, at, error.file, error.line) from None
        except AdgtkError as error:
            raise Refusal("component_not_importable", f"{component.id!r}: {error}", at) from None

    def configure(self, component: Component, given: Arguments, at: KeyPath) -> Component:
        """The component with these further arguments, coerced."""
        arguments = dict(component.arguments)
        for name, value in given.items():
            arguments[name] = self.value(find_parameter(component, name, (*at, name)), value, (*at, name))
        return component.with_arguments(arguments)

    def value(self, parameter: Parameter, value: Any, at: KeyPath) -> Any:
        """The value as data of the declared type, with each component in it in its full form."""
        if isinstance(value, str) and self._is_component_id(parameter, value):
            value = {"factory_id": value}
        if parameter.takes_components(value) and value is not None:
            part = Parameter(parameter.name, group=parameter.group)
            if is_component(value):
                return self._nested_component(parameter.group, value, at)
            if isinstance(value, list):
                return [self.value(part, item, (*at, index)) for index, item in enumerate(value)]
            if isinstance(value, dict) and any(components_in(value)):
                return {key: self.value(part, item, (*at, key)) for key, item in value.items()}
            if parameter.annotation is Any:
                message = f"{parameter.name}: {brief(value)} is not a component; give a `factory_id`"
                raise Refusal(argument_code("value", at), message, at)
        try:
            coerced = parameter.coerce(value)
        except ValueError as error:
            raise Refusal(argument_code("value", at), f"{parameter.name}: {error}", at) from None
        for _, message in lossy_coercions(self.document, value, coerced, at):
            raise Refusal(argument_code("value", at), message, at)
        return coerced

    def _is_component_id(self, parameter: Parameter, text: str) -> bool:
        if parameter.group is not None:
            return True
        component = self.factory.find(text)
        untyped = parameter.annotation is Any and parameter.default in (MISSING, None)
        return untyped and component is not None and not component.builtin

    def _nested_component(self, group: str | None, value: Any, at: KeyPath) -> Any:
        id, given = str(value["factory_id"]), value.get("init_config", {})
        if value.keys() - {"factory_id", "init_config", "factory_init"} or not isinstance(given, dict):
            message = f"put the arguments of {id!r} under `init_config`, as lines of `key: value`"
            raise Refusal(argument_code("unknown", at), message, at)
        component = self.factory.find(id, group)
        if component is None or component.target is None:
            code = "scenario_unknown" if at[0] in ("init_config", "factors") else argument_code("value", at)
            raise self._unknown(code, group, id, at)
        component = self.nested[id] = self._loadable(component, at)
        build = self.value(Parameter("factory_init", bool, None), value.get("factory_init"), at)
        if build is not False and getattr(component.target, "factory_can_init", True):
            arguments = self.configure(component, given, (*at, "init_config")).arguments
            return {"factory_id": id, "init_config": arguments}
        if given:
            message = f"{id!r} is passed as a class, so it takes no `init_config`"
            raise Refusal(argument_code("value", at), message, at)
        return {"factory_id": id, "factory_init": False}

    def described_runtime(self, id: str, at: KeyPath) -> Runtime:
        if id not in self.factory.descriptors["runtime"]:
            raise self._unknown("runtime_unknown", "runtime", id, at)
        return self.factory.descriptors["runtime"][id]

    def runtime(self, request: RuntimeRequest, at: KeyPath) -> ResolvedRuntime:
        endpoint = request.model_dump(include=set(Endpoint.model_fields), exclude_none=True)
        if request.id:
            runtime = self.described_runtime(request.id, at).model_copy(update=endpoint)
        elif request.base_url:
            runtime = Runtime(kind="runtime", id=request.base_url, modes=["runtime", "router"], **endpoint)
        else:
            raise Refusal("runtime_unknown", "the runtime has no `id` and no `base_url`; add one", at)

        def choose(key: str, offered: list[Any]) -> str:
            chosen = getattr(request, key) or offered[0]
            if chosen not in offered:
                message = f"runtime {runtime.id!r} has no {key} {chosen!r}; use {one_of(offered)}"
                raise Refusal(f"runtime_{key}_unsupported", message, ("runtime", key))
            return chosen

        mode = choose("mode", runtime.modes)
        return ResolvedRuntime(runtime, mode, choose("lifecycle", runtime.usable_lifecycles))

    @cached_property
    def _all_tasks(self) -> list[Task]:
        assert self.blueprint.dataset
        try:
            return all_tasks(self.factory.root, self.blueprint.dataset)
        except FileError as error:
            file = error.file if error.file and Path(str(error.file)).is_file() else None
            raise Refusal("dataset_invalid", error.message, ("dataset",), file, error.line) from None
        except OSError as error:
            raise Refusal("dataset_invalid", str(error), ("dataset",)) from None

    def tasks(self) -> list[Task]:
        """The selected tasks. A blueprint with no dataset has one empty task."""
        request = self.blueprint.dataset
        if request is None:
            return [Task()]
        tasks = self._all_tasks
        for finding in check_filters(tasks, request):
            raise Refusal(finding.code, finding.message, finding.at)
        self.findings += check_header(self.factory.root, tasks, request)
        self.findings += check_clusters(tasks, request)
        return select_tasks(tasks, request, self.blueprint.seed)


def argument_code(fault: str, at: KeyPath) -> str:
    """The code for an `unknown` or `uncontrollable` parameter, or a bad `value`, at this key."""
    if at[0] == "init_config":
        return "scenario_parameter_unknown" if fault == "unknown" else "scenario_parameter_value"
    if at[0] == "agent" or "config" in at[4:5]:  # the latter in a value of the factor that picks the agent
        return f"agent_parameter_{fault}"
    return "factor_unusable" if at[0] == "factors" else "blueprint_invalid"


def find_parameter(component: Component, name: Any, at: KeyPath) -> Parameter:
    if component.lacks_parameters_cell:
        message = (
            f"{component} has no cell tagged `parameters`, so no value would reach it; in JupyterLab select "
            "the cell that sets them, open the Property Inspector and add the tag"
        )
        raise Refusal("scenario_parameters_cell_missing", message, at)
    parameter = component.parameters.get(name)
    # A built-in takes others only from a descriptor, so that a typo in a blueprint is caught.
    if parameter is None and component.takes_others and not component.builtin and isinstance(name, str):
        return Parameter(name)
    if parameter is None:
        hint = suggest(name, component.parameters, "it takes none")
        if at[0] == "factors" and component.builtin and "command" in component.parameters:
            hint = f"to vary its words, list whole commands under the factor `agent.command`; or {hint}"
        raise Refusal(argument_code("unknown", at), f"{component} has no parameter {brief(name)}; {hint}", at)
    if not parameter.controllable:
        message = f"{component} does not let {name!r} be set; remove it"
        raise Refusal(argument_code("uncontrollable", at), message, at)
    return parameter
