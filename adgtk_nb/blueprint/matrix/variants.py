"""A variant: one row of the matrix, with everything that it requests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from ...components.factory import Component
from ..checks.arguments import components_in
from ..checks.resolving import ConfiguredComponent, ResolvedComponent, ResolvedRuntime
from ..schema.digests import digest
from ..schema.parameter import MISSING
from ..schema.task import Task
from ..schema.values import as_text, is_component, to_data
from .factors import AGENT_ID, RUNTIME, Factor
from .strategies import MatrixRow

Arguments = dict[str, Any]
Nested = dict[str, Component]  # the components inside arguments, by id


@dataclass(frozen=True, eq=False)
class Variant:
    values: dict[str, Any]  # each factor's label
    baseline: bool
    scenario: ResolvedComponent
    scenario_parameters: Arguments
    agent: ResolvedComponent | None
    agent_parameters: Arguments
    server: ResolvedRuntime | None
    variables: dict[str, str]  # the environment of a run
    plugins: dict[str, Any]  # by plugin id
    plugin_variables: dict[str, str]  # the environment of a managed runtime
    nested: Nested

    @cached_property
    def config_hash(self) -> str:
        """Spelling out a default changes nothing, so runs are reused when a parameter becomes a factor."""
        scenario = [self.scenario.id, _without_defaults(self.scenario, self.scenario_parameters, self.nested)]
        agent: list[Any] = [None, {}]
        if self.agent:
            agent = [self.agent.id, _without_defaults(self.agent, self.agent_parameters, self.nested)]
        runtime = [self.server and self.server.runtime.id, self.plugins]
        return digest({"scenario": scenario, "agent": agent, "runtime": runtime, "variables": self.variables})

    @property
    def id(self) -> str:
        return "v-" + self.config_hash.removeprefix("sha256:")[:12]

    @property
    def label(self) -> str:
        return ", ".join(f"{name}={as_text(value)}" for name, value in self.values.items()) or "(no factors)"

    @property
    def agent_arguments(self) -> Arguments:
        """What the agent's class is called with."""
        return self.agent.fixed | self.agent_parameters if self.agent else {}

    @property
    def components(self) -> list[Component]:
        """Those that are nested in the scenario's and the agent's arguments."""
        arguments = [*self.scenario_parameters.values(), *self.agent_arguments.values()]
        return [self.nested[str(value["factory_id"])] for value in components_in(arguments)]

    @property
    def tools(self) -> list[Any]:
        """The functions that a built-in agent offers its model."""
        return [self.nested[tool["factory_id"]].target for tool in self.agent_arguments.get("tools") or []]

    @property
    def asks_model(self) -> bool:
        """Whether its agent is a built-in that sends requests to a model."""
        return bool(self.agent and "server" in self.agent.adapter.needs)

    @property
    def is_free(self) -> bool:
        """Whether its agent is a built-in that calls nothing."""
        return bool(self.agent and self.agent.adapter.builtin and not self.agent.adapter.needs)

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
            "scenario_parameters": self.scenario_parameters,
            "agent_parameters": self.agent_parameters,
            "environment": self.variables | self.plugin_variables,
        }


@dataclass(frozen=True)
class VariantBuilder:
    """What all variants share, and the factors that tell them apart."""

    scenario: ConfiguredComponent
    agent: ConfiguredComponent | None
    server: ResolvedRuntime | None
    factors: list[Factor]
    reference: MatrixRow
    nested: Nested

    def variant(self, row: MatrixRow) -> Variant:
        scenario, scenario_arguments = self.scenario
        agent, agent_arguments = self.agent or (None, {})
        server = self.server
        variables, plugins, plugin_variables = {}, {}, {}
        chosen = list(zip(self.factors, row, strict=True))
        # Shorter targets first: a component is chosen before its arguments are set.
        for factor, index in sorted(chosen, key=lambda pair: len(pair[0].target)):
            value = factor.values[index]
            kind, *path = factor.target
            if factor.target == AGENT_ID:
                agent, agent_arguments = value
            elif factor.target == RUNTIME:
                server = value
            elif kind == "scenario":
                scenario_arguments = _set_argument(scenario_arguments, path, value)
            elif kind == "agent":
                agent_arguments = _set_argument(agent_arguments, path, value)
            elif kind == "env":
                variables[path[0]] = as_text(value)
            else:
                plugins[path[0]] = value
                if factor.dimension and factor.dimension.env:
                    plugin_variables[factor.dimension.env] = as_text(value)
        return Variant(
            values={factor.name: factor.labels[index] for factor, index in chosen},
            baseline=row == self.reference,
            scenario=scenario,
            scenario_parameters=with_defaults(scenario, scenario_arguments, self.nested),
            agent=agent,
            agent_parameters=with_defaults(agent, agent_arguments, self.nested) if agent else {},
            server=server,
            variables=variables,
            plugins=plugins,
            plugin_variables=plugin_variables,
            nested=self.nested,
        )


def _set_argument(arguments: Arguments, path: list[str], value: Any) -> Arguments:
    name, *deeper = path
    if not deeper:
        return {**arguments, name: value}
    owner = arguments.get(name)
    if not (isinstance(owner, dict) and "init_config" in owner):  # this variant has no component there
        return arguments
    return {**arguments, name: {**owner, "init_config": _set_argument(owner["init_config"], deeper, value)}}


def with_defaults(
    component: ResolvedComponent, given: Arguments, nested: Nested, *, every: bool = False
) -> Arguments:
    """The arguments with the defaults that the code does not apply by itself, or with `every` default."""
    defaults = {}
    # A default in a cell may be a variable that holds a secret. The stored source shows the others.
    stores_all = every and not component.adapter.given_in
    for name, parameter in component.parameters.items():
        needed = stores_all or not (parameter.default_in_code or name in component.fixed)
        if needed and parameter.default is not MISSING and parameter.controllable:
            try:
                defaults[name] = to_data(parameter.default)
            except ValueError:
                defaults[name] = repr(parameter.default)
    complete = partial(with_defaults, every=every)
    return defaults | {name: _map_components(complete, value, nested) for name, value in given.items()}


def _without_defaults(component: ResolvedComponent, given: Arguments, nested: Nested) -> Arguments:
    """The arguments, except those that equal the default in the code."""
    return {
        name: _map_components(_without_defaults, value, nested)
        for name, value in given.items()
        if not (name in component.parameters and component.parameters[name].equals_default(value))
    }


def _map_components(change: Callable[..., Arguments], value: Any, nested: Nested) -> Any:
    """The value, with `change` applied to the arguments of the outermost components in it."""
    if is_component(value) and isinstance(value.get("init_config"), dict):
        if component := nested.get(str(value["factory_id"])):
            return value | {"init_config": change(ResolvedComponent(component), value["init_config"], nested)}
        return value
    if isinstance(value, dict):
        return {key: _map_components(change, item, nested) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_components(change, item, nested) for item in value]
    return value
