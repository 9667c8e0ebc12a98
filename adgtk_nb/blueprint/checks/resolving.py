"""Resolving the ids in a blueprint to scenarios, agents, evaluators, runtimes and tasks."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ...components.factory import Component, Factory
from ...datasets.selection import all_tasks, check_filters, check_header, select_tasks
from ...errors import AdgtkError
from ...formatting import brief, nearest, one_of, suggest
from ..files.yaml_files import Document
from ..schema.blueprint import Blueprint, Endpoint, RuntimeRequest
from ..schema.codes import FileError, Finding, KeyPath
from ..schema.descriptors import Runtime
from ..schema.object_ids import ObjectId
from ..schema.parameter import Parameter
from ..schema.task import Task


@dataclass(frozen=True, eq=False)
class ResolvedComponent:
    """A component as a blueprint sees it: through its descriptor, if it has one."""

    adapter: Component
    descriptor: Any = None

    @property
    def id(self) -> str:
        return (self.descriptor or self.adapter).id

    @property
    def fixed(self) -> dict[str, Any]:
        """The arguments that its descriptor sets."""
        return self.descriptor.config if self.descriptor else {}

    @property
    def takes_others(self) -> bool:
        # A built-in takes others only from a descriptor, so that a typo in a blueprint is caught.
        return self.adapter.takes_others and not (self.adapter.builtin or self._declared_parameters)

    @property
    def capabilities(self) -> dict[str, str]:
        return getattr(self.adapter.target, "capabilities", {}) | getattr(self.descriptor, "capabilities", {})

    @property
    def _declared_parameters(self) -> dict[str, Parameter]:
        return {name: it.parameter(name) for name, it in getattr(self.descriptor, "parameters", {}).items()}

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Those that its descriptor declares; otherwise the adapter's, with the fixed values as defaults."""
        if self._declared_parameters:
            return self._declared_parameters
        parameters = dict(self.adapter.parameters)
        overridable = self.adapter.group == "evaluator"
        for name in parameters.keys() & self.fixed.keys():
            parameters[name] = replace(
                parameters[name], default=self.fixed[name], required=False, controllable=overridable
            )
        return parameters

    def hook(self, name: str) -> Any:
        """A method through which a built-in answers planning's questions, or None."""
        return getattr(self.adapter.target, name, None) if self.adapter.builtin else None

    def __str__(self) -> str:
        return f"{self.adapter.group} {self.id!r}"


class ConfiguredComponent(NamedTuple):
    """A component with the checked arguments that a blueprint gives it."""

    component: ResolvedComponent
    arguments: dict[str, Any]

    @property
    def all_arguments(self) -> dict[str, Any]:
        """With those that its descriptor sets."""
        return self.component.fixed | self.arguments


@dataclass(frozen=True, eq=False)
class ResolvedRuntime:
    """A runtime as one blueprint uses it."""

    runtime: Runtime
    mode: str
    lifecycle: str


def find_component(factory: Factory, group: str, id: str) -> ResolvedComponent | None:
    descriptor = None if isinstance(id, ObjectId) else factory.descriptors.get(group, {}).get(id)
    adapter = factory.find(descriptor.adapter if descriptor else id, group)
    return ResolvedComponent(adapter, descriptor) if adapter else None


@dataclass
class Resolver:
    """Looks up what one blueprint names. Where a lookup fails, it records a finding and returns None."""

    blueprint: Blueprint
    factory: Factory
    document: Document
    findings: list[Finding] = field(default_factory=list)
    nested: dict[str, Component] = field(default_factory=dict)  # the components inside arguments, by id

    def refuse(self, code: str, message: str, at: KeyPath) -> None:
        self.findings.append(Finding(code, message, at))

    def has_findings_at(self, at: KeyPath) -> bool:
        """Whether a finding is about this key, or one below it."""
        return any(finding.at[: len(at)] == at for finding in self.findings)

    def refuse_id(self, code: str, kind: str, id: str, at: KeyPath, options: list[str], remedy: str) -> None:
        if self.factory.may_have_failed_to_load(kind, id):
            return
        if near := nearest(id, options):
            remedy = f"did you mean {brief(near)}?"
        elif options:
            remedy = f"use {one_of(options)}, or {remedy}"
        if other := next((c.group for c in self.factory.components.values() if c.id == id), None):
            remedy = f"that id is in the group {other!r}; {remedy}"
        self.refuse(code, f"there is no {kind} {brief(id)}; {remedy}", at)

    def component(self, group: str, id: str, at: KeyPath) -> ResolvedComponent | None:
        if component := find_component(self.factory, group, id):
            return component if self.check_loadable(component.adapter, at) else None
        descriptor = self.factory.descriptors.get(group, {}).get(id)
        if descriptor is None:
            code = "evaluator_undeclared" if group == "evaluator" else f"{group}_unknown"
            remedy = "register yours in bootstrap.py"
            if group == "scenario":
                remedy = "put its notebook in notebooks/scenarios/"
            self.refuse_id(code, group, id, at, self.factory.ids(group), remedy)
        elif not self.factory.may_have_failed_to_load(group, descriptor.adapter):
            code = "evaluator_not_implemented" if group == "evaluator" else f"{group}_unknown"
            adapters = [c.id for c in self.factory.components.values() if c.group == group]
            cause = f"{group} {id!r} names the adapter {descriptor.adapter!r}, which is not in the factory"
            self.refuse(code, f"{cause}; {suggest(descriptor.adapter, adapters)}", at)
        return None

    def check_loadable(self, component: Component, at: KeyPath) -> bool:
        if not component.importable:
            where = self.factory.relative(component.file) if component.file else "a cell or a script"
            message = (
                f"{component.id!r} is defined in {where}, where a run's process cannot import it; give the "
                "Blueprint the object in place of its id, or move it to the top level of a .py file in the "
                "project's root, and import that file in bootstrap.py"
            )
            self.refuse("component_not_importable", message, at)
            return False
        try:
            component.parameters  # noqa: B018  (this reads a notebook)
            component.snapshot  # noqa: B018  (this pickles an object from a cell)
        except FileError as error:
            file = self.factory.relative(error.file)
            self.findings.append(Finding("descriptor_invalid", error.message, at, file, error.line or 1))
            return False
        except AdgtkError as error:
            self.refuse("component_not_importable", str(error), at)
            return False
        return True

    def check_parameters_cell(self, component: ResolvedComponent, at: KeyPath) -> bool:
        """Whether arguments can reach it."""
        notebook = component.adapter.notebook
        if notebook is None or notebook.parameters is not None or component.adapter.builtin:
            return True
        message = (
            f"{component} has no cell tagged `parameters`, so no value would reach it; in JupyterLab select "
            "the cell that sets them, open the Property Inspector and add the tag"
        )
        self.refuse("scenario_parameters_cell_missing", message, at)
        return False

    def runtime(self, request: RuntimeRequest, at: KeyPath) -> ResolvedRuntime | None:
        endpoint = request.model_dump(include=set(Endpoint.model_fields), exclude_none=True)
        runtimes = self.factory.descriptors["runtime"]
        if request.id in runtimes:
            runtime = runtimes[request.id].model_copy(update=endpoint)
        elif request.id:
            remedy = "describe a server in place, as in `runtime: {base_url: http://127.0.0.1:8000/v1}`"
            self.refuse_id("runtime_unknown", "runtime", request.id, at, list(runtimes), remedy)
            return None
        elif request.base_url:
            runtime = Runtime(kind="runtime", id=request.base_url, modes=["runtime", "router"], **endpoint)
        else:
            self.refuse("runtime_unknown", "the runtime has no `id` and no `base_url`; add one", at)
            return None
        modes, lifecycles = runtime.modes, runtime.usable_lifecycles
        mode, lifecycle = request.mode or modes[0], request.lifecycle or lifecycles[0]
        if mode in modes and lifecycle in lifecycles:
            return ResolvedRuntime(runtime, mode, lifecycle)
        if mode not in modes:
            message = f"runtime {runtime.id!r} has no mode {mode!r}; use {one_of(modes)}"
            self.refuse("runtime_mode_unsupported", message, ("runtime", "mode"))
        if lifecycle not in lifecycles:
            message = f"runtime {runtime.id!r} has no lifecycle {lifecycle!r}; use {one_of(lifecycles)}"
            self.refuse("runtime_lifecycle_unsupported", message, ("runtime", "lifecycle"))
        return None

    def tasks(self) -> list[Task]:
        """The selected tasks; none after an error. A blueprint with no dataset has one empty task."""
        request = self.blueprint.dataset
        if request is None:
            return [Task()]
        try:
            tasks = all_tasks(self.factory.root, request)
        except FileError as error:
            finding = Finding("dataset_invalid", error.message, ("dataset",))
            if error.file and Path(str(error.file)).is_file():
                finding = replace(finding, file=self.factory.relative(error.file), line=error.line or 1)
            self.findings.append(finding)
            return []
        except OSError as error:
            self.refuse("dataset_invalid", str(error), ("dataset",))
            return []
        if findings := list(check_filters(tasks, request)):
            self.findings += findings
            return []
        self.findings += check_header(self.factory.root, tasks, request)
        return select_tasks(tasks, request, self.blueprint.seed)
