"""Everything that an execution needs from a valid plan."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..components.factory import Factory
from ..schema.blueprint import Blueprint
from ..schema.digests import digest
from ..schema.task import Task
from .arguments import components_in, with_defaults
from .checks import BUILTIN_METRICS
from .factors import ConfiguredComponent
from .imports import imported_files
from .pins import (
    Pin,
    answer_key,
    command_pins,
    component_pin,
    descriptor_pin,
    input_pin,
    part_pins,
    server_pins,
    tasks_digest,
)
from .resolving import ResolvedComponent, ResolvedRuntime
from .strategies import Row
from .variants import Template, Variant


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    root: Path
    blueprint: Blueprint
    template: Template
    rows: list[Row]
    tasks: list[Task]
    evaluators: list[ConfiguredComponent]
    factory: Factory
    _pinned: dict[Any, list[Pin]] = field(default_factory=dict)

    @property
    def descriptors(self) -> dict[str, dict[str, Any]]:
        return self.factory.descriptors

    @cached_property
    def variants(self) -> list[Variant]:
        return [self.template.variant(row) for row in self.rows]

    def setup_pins(self, variant: Variant) -> list[Pin]:
        """The pins that shape a variant's answers."""
        nested = [ResolvedComponent(self.template.nested[id]) for id in variant.component_ids]
        pins = self._inputs + self._pins_of(variant.scenario) + self._pins_of(variant.server)
        for part in [variant.agent, *nested]:
            pins += self._pins_of(part)
        if variant.agent and variant.agent.adapter.builtin:
            pins += self._pins_of(tuple(variant.agent_parameters.get("command") or ()))
        if variant.server and variant.server.lifecycle == "managed":
            pins += self._switches
        return pins

    def _pins_of(self, thing: ResolvedComponent | ResolvedRuntime | tuple[str, ...] | None) -> list[Pin]:
        """Taken once, so that a file that is edited later cannot change what the plan says."""
        key = (thing.adapter, thing.id) if isinstance(thing, ResolvedComponent) else thing
        if thing and key not in self._pinned:
            take: Any = {ResolvedComponent: part_pins, ResolvedRuntime: server_pins, tuple: command_pins}[
                type(thing)
            ]
            self._pinned[key] = list(take(thing, self.root))
            if isinstance(thing, ResolvedComponent):
                self._pinned[key] += self._modules(thing)
        return self._pinned.get(key, [])

    def _modules(self, part: ResolvedComponent) -> list[Pin]:
        """Another component's file is left to that component, so that mending a grader buys no answer."""
        apart = {component.file for component in self.factory.components.values() if component.file}
        files = [] if part.adapter.builtin else imported_files(part.adapter, self.root, apart)
        return [input_pin(file.relative_to(self.root).as_posix(), self.root) for file in files]

    @cached_property
    def _inputs(self) -> list[Pin]:
        return [input_pin(name, self.root) for name in self.blueprint.inputs]

    @cached_property
    def _switches(self) -> list[Pin]:
        """A plugin's dimension names the variable that switches it."""
        return [descriptor_pin(it.dimension) for it in self.template.factors if it.target[0] == "plugin"]

    @cached_property
    def grading_pins(self) -> list[Pin]:
        pins = [pin for part, given in self.evaluators for pin in part_pins(part, self.root, [given])]
        pins += [pin for part, _ in self.evaluators for pin in self._modules(part)]
        nested = components_in([part.fixed | given for part, given in self.evaluators])
        return pins + [component_pin(self.template.nested[value["factory_id"]]) for value in nested]

    def grading_hash(self, task: Task) -> str:
        evaluators = [[part.id, given] for part, given in self.evaluators]
        return digest([evaluators, {pin.name: pin.shape for pin in self.grading_pins}, answer_key(task)])

    def all_pins(self, probes: list[Variant]) -> Iterator[Pin]:
        """`probes` are variants among which every value of every factor occurs."""
        for variant in probes:
            yield from self.setup_pins(variant)
        yield from self.grading_pins
        used = [
            *self.observed_dimensions,
            *(self.descriptors["metric"].get(id) for id in self.blueprint.metrics),
        ]
        for factor in self.template.factors:
            used += [
                factor.dimension,
                factor.target[0] == "plugin" and self.descriptors["plugin"].get(factor.target[1]),
            ]
        yield from map(descriptor_pin, filter(None, used))
        if dataset := self.blueprint.dataset:
            selected = tasks_digest(self.tasks)
            yield Pin(f"dataset:{dataset.id}", selected, selected)

    @property
    def observed_dimensions(self) -> list[Any]:
        return [dimension for dimension in self.descriptors["dimension"].values() if dimension.response_field]

    @property
    def declared_metrics(self) -> dict[str, dict[str, Any]]:
        known = BUILTIN_METRICS | {
            id: (it.unit, it.direction) for id, it in self.descriptors["metric"].items()
        }
        return {id: {"unit": known[id][0], "direction": known[id][1]} for id in self.blueprint.metrics}

    def configuration(self, variant: Variant) -> dict[str, Any]:
        """The blueprint as it applies to one variant, with every default."""

        def complete(part: ResolvedComponent, given: dict[str, Any]) -> dict[str, Any]:
            adapter = with_defaults(
                ResolvedComponent(part.adapter), part.fixed, self.template.nested, every=True
            )
            return adapter | with_defaults(part, given, self.template.nested, every=True)

        agent, server = variant.agent, variant.server
        return self.blueprint.model_dump(exclude={"factors"}) | {
            "init_config": complete(variant.scenario, variant.scenario_parameters),
            "agent": agent and {"id": agent.id, "config": complete(agent, variant.agent_parameters)},
            "runtime": server
            and server.runtime.model_dump(include={"id", "base_url", "api_key_env"})
            | {"mode": server.mode, "lifecycle": server.lifecycle},
            "evaluators": [
                {"id": part.id, "config": complete(part, given)} for part, given in self.evaluators
            ],
            "variant": variant.values,
            "environment": variant.variables | variant.plugin_variables,
        }
