"""A factor: what it sets, its values and their labels."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...components.component import Component
from ..checks.resolving import ResolvedRuntime
from ..schema.blueprint import as_mapping_form
from ..schema.codes import KeyPath
from ..schema.descriptors import Dimension
from ..schema.digests import digest
from ..schema.parameter import Parameter
from ..schema.values import as_text, is_component, to_data

# What a factor sets: ("scenario", *path), ("agent", *path), ("plugin", id), ("env", name) or one of these.
Target = tuple[str, ...]
AGENT_ID: Target = ("agent_id",)
RUNTIME: Target = ("runtime",)


@dataclass(frozen=True, eq=False)
class Factor:
    name: str
    target: Target
    labels: list[Any]  # how each value appears in baselines, tables and plots
    values: list[Any]  # data; for AGENT_ID, Components; for RUNTIME, ResolvedRuntimes or None
    written: dict[Any, Any]  # the values as the blueprint has them, by their names or positions there
    parameter: Parameter
    dimension: Dimension | None = None

    @cached_property
    def _positions(self) -> dict[str, int]:
        positions = {value_digest(value): index for index, value in enumerate(self.written.values())}
        positions |= {value_digest(value): index for index, value in enumerate(self.values)}
        return positions | {as_text(label): index for index, label in enumerate(self.labels)}

    def value_key(self, label: Any) -> KeyPath:
        """Where the blueprint gives the value that has this label."""
        return (*factor_key(self.name), list(self.written)[self.labels.index(label)])

    def index(self, given: Any) -> int | None:
        """The position of a value, given by its label or as it could be typed in the list."""
        try:
            given = to_data(given)
        except ValueError:  # no default, or one that is an object
            return None
        try:
            coerced = self.parameter.coerce(given)
        except ValueError:
            coerced = given
        keys = (value_label(given), coerced, value_digest(given), value_digest(as_mapping_form(coerced)))
        return next((self._positions[key] for key in map(as_text, keys) if key in self._positions), None)


def factor_key(name: str) -> KeyPath:
    """Where a blueprint declares the factor."""
    return ("factors", "dimensions", name)


def target_of(source: str) -> Target:
    """The target of a dimension's `source`."""
    kind, _, rest = source.partition(".")
    if source == "agent.id":
        return AGENT_ID
    if source == "runtime.id":
        return RUNTIME
    if kind == "agent":
        return ("agent", *rest.removeprefix("config.").split("."))
    if kind == "scenario":
        return ("scenario", *rest.split("."))
    return (kind, rest)


def value_digest(value: Any) -> str:
    if isinstance(value, Component):
        return digest([value.id, value.arguments])
    return digest(value.runtime.id if isinstance(value, ResolvedRuntime) else value)


def value_label(value: Any) -> Any:
    """A scalar that a table can hold. A component reads as `id(name=value)`."""
    if isinstance(value, Component):
        value = {"factory_id": value.id, "init_config": value.arguments}
    if isinstance(value, ResolvedRuntime):
        return value.runtime.id
    if is_component(value):
        given = value.get("init_config")
        if not (given and isinstance(given, dict)):
            return value["factory_id"]
        arguments = ", ".join(f"{name}={as_text(value_label(item))}" for name, item in given.items())
        return f"{value['factory_id']}({arguments})"
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return as_text(value)
