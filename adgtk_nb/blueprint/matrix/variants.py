"""A variant: one row of the matrix, with everything that it requests."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from ...components.component import Arguments, Component
from ...gateway.destinations import NO_KEY, destination
from ..checks.resolving import ResolvedRuntime
from ..schema.digests import digest
from ..schema.parameter import MISSING
from ..schema.task import Task
from ..schema.values import as_text, is_component, to_data, variant_label
from .factors import AGENT_ID, RUNTIME, Factor
from .strategies import FactorSpace, MatrixRow

Nested = dict[str, Component]  # the components inside arguments, by id


@dataclass(frozen=True, eq=False)
class Variant:
    values: dict[str, Any]  # each factor's label
    baseline: bool
    scenario: Component
    agent: Component | None
    server: ResolvedRuntime | None
    variables: dict[str, str]  # the environment of a run
    plugins: dict[str, Any]  # by plugin id
    plugin_variables: dict[str, str]  # the environment of a managed runtime
    nested: Nested

    @cached_property
    def config_hash(self) -> str:
        """Spelling out a default changes nothing, so runs are reused when a parameter becomes a factor."""
        scenario = [self.scenario.id, _without_defaults(self.scenario, self.nested)]
        agent: Any = [self.agent.id, _without_defaults(self.agent, self.nested)] if self.agent else [None, {}]
        runtime = [self.server and self.server.runtime.id, self.plugins]
        return digest({"scenario": scenario, "agent": agent, "runtime": runtime, "variables": self.variables})

    @property
    def id(self) -> str:
        return "v-" + self.config_hash.removeprefix("sha256:")[:12]

    @property
    def label(self) -> str:
        return variant_label(self.values)

    @property
    def agent_parameters(self) -> Arguments:
        return self.agent.arguments if self.agent else {}

    @property
    def agent_arguments(self) -> Arguments:
        """With those that its descriptor sets."""
        return self.agent.all_arguments if self.agent else {}

    @property
    def components(self) -> list[Component]:
        """Its scenario, and its agent if it has one."""
        return [self.scenario, self.agent] if self.agent else [self.scenario]

    @property
    def runtime_address(self) -> str | None:
        """Where its runtime takes requests; None in direct mode."""
        return self.server.runtime.base_url if self.server and self.server.mode != "direct" else None

    def api_of(self, component: Component) -> str:
        """The API that a built-in speaks in this variant."""
        arguments = component.all_arguments
        uses_runtime = self.runtime_address and not arguments.get("base_url")
        return arguments.get("api") or (self.server and uses_runtime and self.server.runtime.api) or "chat"

    def address_of(self, component: Component) -> str:
        """The server that a built-in calls in this variant."""
        named = component.all_arguments.get("base_url") or self.runtime_address
        keys = {"OPENAI_API_KEY": NO_KEY, "ANTHROPIC_API_KEY": NO_KEY}  # a plan needs no key
        return named or destination(self.api_of(component), None, os.environ | self.variables | keys).base_url

    @property
    def asks_model(self) -> bool:
        """Whether its agent is a built-in that sends requests to a model."""
        return bool(self.agent and "server" in self.agent.needs)

    @property
    def is_free(self) -> bool:
        """Whether its agent is a built-in that calls nothing."""
        return bool(self.agent and self.agent.builtin and not self.agent.needs)

    @cached_property
    def builtin_agent(self) -> Any:
        assert self.agent
        return build_builtin(self.agent, self.nested)

    def choice_order(self, task: Task, seed: int) -> list[int] | None:
        """In which a run will show this task's choices, if its agent shuffles them."""
        shuffle = self.agent and self.agent.hook("choice_order")
        return shuffle(self.agent_arguments, task, seed) if shuffle else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "config_hash": self.config_hash,
            "baseline": self.baseline,
            "values": self.values,
            "agent": self.agent and self.agent.id,
            "runtime": self.server and self.server.runtime.id,
            "scenario_parameters": self.scenario.arguments,
            "agent_parameters": self.agent_parameters,
            "environment": self.variables | self.plugin_variables,
        }


def build_builtin(component: Component, nested: Nested) -> Any:
    """An instance for the plan to question. It gets its tools unbuilt, since a plan runs no user's code."""
    arguments = component.validated_arguments()
    tools = arguments.get("tools")
    if tools:
        arguments["tools"] = [
            nested[tool["factory_id"]].target if is_component(tool) else tool for tool in tools
        ]
    return component.target(**arguments)


@dataclass(frozen=True)
class VariantBuilder:
    """What all variants share, and the factors that tell them apart."""

    scenario: Component
    agent: Component | None
    server: ResolvedRuntime | None
    factors: list[Factor]
    space: FactorSpace
    nested: Nested

    @property
    def reference(self) -> MatrixRow:
        return self.space.reference

    @cached_property
    def representatives(self) -> list[Variant]:
        """A few variants in which every value occurs with every agent: enough to check, price and pin."""
        starts = [self.reference]
        for position, factor in enumerate(self.factors):
            if factor.target == AGENT_ID:
                starts = [self.space.reference_with({position: value}) for value in range(len(factor.values))]
        rows = (row for start in starts for row in replace(self.space, reference=start).single_changes())
        return [self.variant(row) for row in dict.fromkeys(rows)]

    def variant(self, row: MatrixRow) -> Variant:
        scenario, agent, server = self.scenario, self.agent, self.server
        variables, plugins, plugin_variables = {}, {}, {}
        arguments = {"scenario": scenario.arguments, "agent": agent.arguments if agent else {}}
        chosen = list(zip(self.factors, row, strict=True))
        # Shorter targets first: a component is chosen before its arguments are set.
        for factor, index in sorted(chosen, key=lambda pair: len(pair[0].target)):
            value = factor.values[index]
            kind, *path = factor.target
            if factor.target == AGENT_ID:
                agent, arguments["agent"] = value, value.arguments
            elif factor.target == RUNTIME:
                server = value
            elif kind in arguments:
                arguments[kind] = _set_argument(arguments[kind], path, value)
            elif kind == "env":
                variables[path[0]] = as_text(value)
            else:
                plugins[path[0]] = value
                if factor.dimension and factor.dimension.env:
                    plugin_variables[factor.dimension.env] = as_text(value)
        return Variant(
            values={factor.name: factor.labels[index] for factor, index in chosen},
            baseline=row == self.reference,
            scenario=self._complete(scenario, arguments["scenario"]),
            agent=agent and self._complete(agent, arguments["agent"]),
            server=server,
            variables=variables,
            plugins=plugins,
            plugin_variables=plugin_variables,
            nested=self.nested,
        )

    def _complete(self, component: Component, arguments: Arguments) -> Component:
        return component.with_arguments(with_defaults(component.with_arguments(arguments), self.nested))


def _set_argument(arguments: Arguments, path: list[str], value: Any) -> Arguments:
    name, *deeper = path
    if not deeper:
        return {**arguments, name: value}
    owner = arguments.get(name)
    if not (isinstance(owner, dict) and "init_config" in owner):  # this variant has no component there
        return arguments
    return {**arguments, name: {**owner, "init_config": _set_argument(owner["init_config"], deeper, value)}}


def with_defaults(component: Component, nested: Nested, *, every: bool = False) -> Arguments:
    """Its arguments with the defaults that the code does not apply by itself, or with `every` default."""
    defaults = {}
    # A default in a cell may be a variable that holds a secret. The stored source shows the others.
    stores_all = every and not component.snapshot
    for name, parameter in component.parameters.items():
        needed = stores_all or not (parameter.default_in_code or name in component.fixed)
        if needed and parameter.default is not MISSING and parameter.controllable:
            try:
                defaults[name] = to_data(parameter.default)
            except ValueError:
                defaults[name] = repr(parameter.default)
    complete = partial(with_defaults, every=every)
    return defaults | {
        name: _map_components(complete, value, nested) for name, value in component.arguments.items()
    }


def _without_defaults(component: Component, nested: Nested) -> Arguments:
    """Its arguments, except those that equal the default in the code."""
    return {
        name: _map_components(_without_defaults, value, nested)
        for name, value in component.arguments.items()
        if not (name in component.parameters and component.parameters[name].equals_default(value))
    }


def _map_components(change: Callable[..., Arguments], value: Any, nested: Nested) -> Any:
    """The value, with `change` applied to the outermost components in it."""
    if is_component(value) and "init_config" in value and value["factory_id"] in nested:
        component = nested[value["factory_id"]].with_arguments(value["init_config"])
        return value | {"init_config": change(component, nested)}
    if isinstance(value, dict):
        return {key: _map_components(change, item, nested) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_components(change, item, nested) for item in value]
    return value
