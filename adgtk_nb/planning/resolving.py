"""Resolving the ids in a blueprint to scenarios, agents, evaluators and runtimes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..components.factory import Component, Factory
from ..components.parameters import Parameter
from ..formatting import brief, one_of, suggest
from ..schema.blueprint import Blueprint, Endpoint, RuntimeRequest
from ..schema.codes import FileError, Finding, KeyPath
from ..schema.descriptors import Runtime
from ..schema.yaml_files import Document

_CODES = {  # not described; described, but not implemented
    "scenario": ("scenario_unknown", "scenario_unknown"),
    "agent": ("agent_unknown", "agent_unknown"),
    "evaluator": ("evaluator_undeclared", "evaluator_not_implemented"),
}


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
        return self.descriptor.config if self.descriptor else {}

    @property
    def takes_others(self) -> bool:
        # A built-in takes others only from a descriptor, so that a slip in a blueprint is caught.
        return self.adapter.takes_others and not (self.adapter.builtin or self._own_parameters)

    @property
    def capabilities(self) -> dict[str, str]:
        return getattr(self.adapter.target, "capabilities", {}) | getattr(self.descriptor, "capabilities", {})

    @property
    def _own_parameters(self) -> dict[str, Parameter]:
        return {name: it.parameter(name) for name, it in getattr(self.descriptor, "parameters", {}).items()}

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        def preset(name: str, parameter: Parameter) -> Parameter:
            overridable = self.adapter.group == "evaluator"
            return replace(parameter, default=self.fixed[name], required=False, controllable=overridable)

        inherited = self.adapter.parameters.items()
        return self._own_parameters or {n: preset(n, p) if n in self.fixed else p for n, p in inherited}

    def __str__(self) -> str:
        return f"{self.adapter.group} {self.id!r}"


def find_part(factory: Factory, group: str, id: str) -> ResolvedComponent | None:
    descriptor = factory.descriptors.get(group, {}).get(id)
    adapter = factory.find(descriptor.adapter if descriptor else id, group)
    return ResolvedComponent(adapter, descriptor) if adapter else None


@dataclass(frozen=True, eq=False)
class ResolvedRuntime:
    """A runtime as one blueprint uses it."""

    runtime: Runtime
    mode: str
    lifecycle: str


@dataclass
class Resolver:
    """One blueprint under review, with what has been found so far."""

    blueprint: Blueprint
    factory: Factory
    document: Document
    findings: list[Finding] = field(default_factory=list)
    nested: dict[str, Component] = field(default_factory=dict)  # the components inside arguments, by id

    def refuse(self, code: str, message: str, at: KeyPath) -> None:
        self.findings.append(Finding(code, message, at))

    def unknown(self, code: str, kind: str, id: str, at: KeyPath, options: list[str], remedy: str) -> None:
        if not self.factory.in_doubt(kind, id):
            hint = suggest(Path(id).stem if id.endswith(".ipynb") else id, options, "")
            advice = hint if hint.endswith("?") else ", or ".join(filter(None, [hint, remedy]))
            if other := next((c.group for c in self.factory.components.values() if c.id == id), None):
                advice = f"that id is in the group {other!r}; {advice}"
            self.refuse(code, f"there is no {kind} {brief(id)}; {advice}", at)

    def part(self, group: str, id: str, at: KeyPath) -> ResolvedComponent | None:
        """None, and a finding, if it cannot be used."""
        undescribed, unimplemented = _CODES[group]
        if part := find_part(self.factory, group, id):
            return part if self.usable(part.adapter, at) else None
        if descriptor := self.factory.descriptors.get(group, {}).get(id):
            if not self.factory.in_doubt(group, descriptor.adapter):
                adapters = [c.id for c in self.factory.components.values() if c.group == group]
                message = (
                    f"{group} {id!r} names the adapter {descriptor.adapter!r}, which is not in the factory"
                )
                self.refuse(unimplemented, f"{message}; {suggest(descriptor.adapter, adapters)}", at)
        else:
            notebook = "put its notebook in notebooks/scenarios/" if group == "scenario" else ""
            remedy = notebook or "register yours in bootstrap.py"
            self.unknown(undescribed, group, id, at, self.factory.ids(group), remedy)
        return None

    def usable(self, component: Component, at: KeyPath) -> bool:
        if not component.importable:
            where = (
                f"in {self.factory.relative(component.file)}" if component.file else "in a cell or a script"
            )
            message = (
                f"{component.id!r} is defined {where}, where a run's process cannot import it; move it to "
                "the top level of a .py file in the project's root, and import that file in bootstrap.py"
            )
            self.refuse("component_not_importable", message, at)
            return False
        try:
            component.parameters  # noqa: B018  (this reads a notebook)
        except FileError as error:
            file = self.factory.relative(error.file)
            self.findings.append(Finding("descriptor_invalid", error.message, at, file, error.line or 1))
            return False
        return True

    def server(self, request: RuntimeRequest, at: KeyPath) -> ResolvedRuntime | None:
        reach = request.model_dump(include=set(Endpoint.model_fields), exclude_none=True)
        runtimes = self.factory.descriptors["runtime"]
        if request.id in runtimes:
            runtime = runtimes[request.id].model_copy(update=reach)
        elif request.id:
            remedy = "describe a server in place, as in `runtime: {base_url: http://127.0.0.1:8000/v1}`"
            self.unknown("runtime_unknown", "runtime", request.id, at, list(runtimes), remedy)
            return None
        elif request.base_url:
            runtime = Runtime(kind="runtime", id=request.base_url, modes=["runtime", "router"], **reach)
        else:
            self.refuse("runtime_unknown", "the runtime has no `id` and no `base_url`; add one", at)
            return None
        before = len(self.findings)
        for key, offered in (("mode", runtime.modes), ("lifecycle", runtime.usable_lifecycles)):
            if (asked := getattr(request, key)) and asked not in offered:
                message = f"runtime {runtime.id!r} has no {key} {asked!r}; use {one_of(offered)}"
                self.refuse(f"runtime_{key}_unsupported", message, ("runtime", key))
        if len(self.findings) > before:
            return None
        return ResolvedRuntime(
            runtime, request.mode or runtime.modes[0], request.lifecycle or runtime.usable_lifecycles[0]
        )
