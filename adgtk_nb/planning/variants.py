"""A variant: one cell of the matrix, with everything that it requests."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..components.factory import Component
from ..schema.digests import digest
from ..schema.values import as_text
from .arguments import components_in, with_defaults, without_defaults
from .factors import ConfiguredComponent, Factor
from .resolving import ResolvedComponent, ResolvedRuntime
from .strategies import Row


@dataclass(frozen=True, eq=False)
class Variant:
    values: dict[str, Any]
    baseline: bool
    scenario: ResolvedComponent
    scenario_parameters: dict[str, Any]
    agent: ResolvedComponent | None
    agent_parameters: dict[str, Any]
    server: ResolvedRuntime | None
    variables: dict[str, str]  # of the run
    plugins: dict[str, Any]  # by plugin id
    plugin_variables: dict[str, str]  # of a managed runtime
    nested: dict[str, Component]

    @cached_property
    def config_hash(self) -> str:
        """Spelling out a default changes nothing, so that runs stand when a parameter becomes a factor."""
        agent, nested = self.agent, self.nested
        return digest(
            {
                "scenario": [
                    self.scenario.id,
                    without_defaults(self.scenario, self.scenario_parameters, nested),
                ],
                "agent": [agent.id, without_defaults(agent, self.agent_parameters, nested)]
                if agent
                else [None, {}],
                "runtime": [self.server and self.server.runtime.id, self.plugins],
                "variables": self.variables,
            }
        )

    @property
    def id(self) -> str:
        return "v-" + self.config_hash.removeprefix("sha256:")[:12]

    @property
    def label(self) -> str:
        return ", ".join(f"{name}={as_text(value)}" for name, value in self.values.items()) or "(no factors)"

    @property
    def agent_arguments(self) -> dict[str, Any]:
        """What the agent's class is called with."""
        return self.agent.fixed | self.agent_parameters if self.agent else {}

    @property
    def component_ids(self) -> list[str]:
        arguments = [*self.scenario_parameters.values(), *self.agent_arguments.values()]
        return [str(value["factory_id"]) for value in components_in(arguments)]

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
class Template:
    """What all variants share, and the factors that tell them apart."""

    scenario: ConfiguredComponent
    agent: ConfiguredComponent | None
    server: ResolvedRuntime | None
    factors: list[Factor]
    reference: Row
    nested: dict[str, Component]

    def variant(self, row: Row) -> Variant:
        agent, server = self.agent, self.server
        arguments = {"scenario": self.scenario[1], "agent": agent[1] if agent else {}}
        variables, plugins, plugin_variables = {}, {}, {}
        chosen = list(zip(self.factors, row, strict=True))
        for factor, index in sorted(chosen, key=lambda pair: len(pair[0].target)):
            value, (kind, *path) = factor.values[index], factor.target
            if kind == "agent_id":
                agent, arguments["agent"] = value, value[1]
            elif kind == "runtime":
                server = value
            elif kind == "env":
                variables[path[0]] = as_text(value)
            elif kind == "plugin":
                plugins[path[0]] = value
                if factor.dimension and factor.dimension.env:
                    plugin_variables[factor.dimension.env] = as_text(value)
            else:
                arguments[kind] = _with(arguments[kind], path, value)
        return Variant(
            values={factor.name: factor.labels[index] for factor, index in chosen},
            baseline=row == self.reference,
            scenario=self.scenario[0],
            scenario_parameters=with_defaults(
                self.scenario[0], arguments["scenario"], self.nested, every=False
            ),
            agent=agent[0] if agent else None,
            agent_parameters=with_defaults(agent[0], arguments["agent"], self.nested, every=False)
            if agent
            else {},
            server=server,
            variables=variables,
            plugins=plugins,
            plugin_variables=plugin_variables,
            nested=self.nested,
        )


def _with(arguments: dict[str, Any], path: list[str], value: Any) -> dict[str, Any]:
    name, *deeper = path
    if not deeper:
        return {**arguments, name: value}
    owner = arguments.get(name)
    if not (isinstance(owner, dict) and "init_config" in owner):  # this variant has no component there
        return arguments
    return {**arguments, name: {**owner, "init_config": _with(owner["init_config"], deeper, value)}}
