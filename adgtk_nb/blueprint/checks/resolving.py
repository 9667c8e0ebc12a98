"""Resolving the ids in a blueprint to components, runtimes and tasks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ...components.component import Component
from ...components.factory import Factory
from ...datasets.loading import all_tasks
from ...datasets.selection import check_clusters, check_filters, check_header, select_tasks
from ...errors import AdgtkError
from ...formatting import brief, nearest, one_of, suggest
from ..files.yaml_files import Document
from ..schema.blueprint import Blueprint, Endpoint, RuntimeRequest
from ..schema.codes import FileError, Finding, KeyPath
from ..schema.descriptors import Runtime
from ..schema.object_ids import ObjectId
from ..schema.task import Task

T = TypeVar("T")


class Refusal(Exception):
    """An error that leaves nothing to go on with. It takes the arguments of a `Finding`."""

    def __init__(self, *arguments: Any) -> None:
        self.finding = Finding(*arguments)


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
    findings: list[Finding] = field(default_factory=list)
    nested: dict[str, Component] = field(default_factory=dict)  # the components inside arguments, by id

    @property
    def failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def refuse(self, code: str, message: str, at: KeyPath) -> None:
        self.findings.append(Finding(code, message, at))

    def attempt(self, step: Callable[..., T], *arguments: Any) -> T | None:
        """The step's result; or None, with its refusal among the findings."""
        try:
            return step(*arguments)
        except Refusal as refusal:
            self.findings.append(refusal.finding)
            return None

    def unknown_id(self, code: str, kind: str, id: str, at: KeyPath, remedy: str) -> Refusal:
        options = self.factory.ids(None if kind == "component" else kind)
        near = nearest(id, options)
        if near:
            remedy = f"did you mean {brief(near)}?"
        elif options:
            remedy = f"use {one_of(options)}, or {remedy}"
        other = self.factory.find(id)
        if other:
            remedy = f"that id is in the group {other.group!r}; {remedy}"
        return Refusal(code, f"there is no {kind} {brief(id)}; {remedy}", at)

    def component(self, group: str, id: str, at: KeyPath) -> Component:
        component = self.factory.component(group, id)
        if component:
            return self._suited_to_dataset(self.loadable(component, at))
        descriptor = self.factory.descriptors.get(group, {}).get(id)
        if descriptor:
            code = "evaluator_not_implemented" if group == "evaluator" else f"{group}_unknown"
            adapters = [c.id for c in self.factory.components.values() if c.group == group]
            cause = f"{group} {id!r} names the adapter {descriptor.adapter!r}, which is not in the factory"
            raise Refusal(code, f"{cause}; {suggest(descriptor.adapter, adapters)}", at)
        code = "evaluator_undeclared" if group == "evaluator" else f"{group}_unknown"
        remedy = "register yours in bootstrap.py"
        if group == "scenario":
            remedy = "put its notebook in notebooks/scenarios/"
        raise self.unknown_id(code, group, id, at, remedy)

    def _suited_to_dataset(self, component: Component) -> Component:
        """With the arguments that a built-in chooses for these tasks. They count as if they were given."""
        choose = component.hook("dataset_arguments")
        if not (choose and self.blueprint.dataset):
            return component
        given = component.fixed | (self.blueprint.agent.config if self.blueprint.agent else {})
        chosen = choose(self.attempt(lambda: self._all_tasks) or [])
        arguments = {
            name: value
            for name, value in chosen.items()
            if name not in given
            and name in component.parameters
            and component.parameters[name].default_in_code
        }
        return component.with_arguments(arguments)

    def loadable(self, component: Component, at: KeyPath) -> Component:
        """The component, once it is certain that a run can get it."""
        try:
            if isinstance(component.id, ObjectId):
                from ...components.snapshots import take_snapshot

                return replace(component, snapshot=take_snapshot(component.target, self.factory.root))
            if component.location or component.notebook:
                return component
        except FileError as error:
            file = self.factory.relative(error.file)
            raise Refusal("descriptor_invalid", error.message, at, file, error.line or 1) from None
        except AdgtkError as error:
            raise Refusal("component_not_importable", f"{component.id!r}: {error}", at) from None
        where = self.factory.relative(component.file) if component.file else "a cell or a script"
        message = (
            f"{component.adapter.id!r} is registered in {where}, which a run does not import; give the "
            "Blueprint the object in place of its id, or import its .py file in bootstrap.py"
        )
        raise Refusal("component_not_importable", message, at)

    def described_runtime(self, id: str, at: KeyPath) -> Runtime:
        if id not in self.factory.descriptors["runtime"]:
            remedy = "describe a server in place, as in `runtime: {base_url: http://127.0.0.1:8000/v1}`"
            raise self.unknown_id("runtime_unknown", "runtime", id, at, remedy)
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
            if chosen in offered:
                return chosen
            message = f"runtime {runtime.id!r} has no {key} {chosen!r}; use {one_of(offered)}"
            raise Refusal(f"runtime_{key}_unsupported", message, ("runtime", key))

        return ResolvedRuntime(
            runtime, choose("mode", runtime.modes), choose("lifecycle", runtime.usable_lifecycles)
        )

    @cached_property
    def _all_tasks(self) -> list[Task]:
        assert self.blueprint.dataset
        try:
            return all_tasks(self.factory.root, self.blueprint.dataset)
        except FileError as error:
            place: tuple[Any, ...] = ()
            if error.file and Path(str(error.file)).is_file():
                place = self.factory.relative(error.file), error.line or 1
            raise Refusal("dataset_invalid", error.message, ("dataset",), *place) from None
        except OSError as error:
            raise Refusal("dataset_invalid", str(error), ("dataset",)) from None

    def tasks(self) -> list[Task]:
        """The selected tasks. A blueprint with no dataset has one empty task."""
        request = self.blueprint.dataset
        if request is None:
            return [Task()]
        tasks = self._all_tasks
        findings = list(check_filters(tasks, request))
        if findings:
            self.findings += findings
            return []
        self.findings += check_header(self.factory.root, tasks, request)
        self.findings += check_clusters(tasks, request)
        return select_tasks(tasks, request, self.blueprint.seed)
