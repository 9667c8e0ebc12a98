"""The schemas of descriptors: YAML for what has no class to describe it."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from ...formatting import brief, suggest
from ..files.yaml_files import Document
from .blueprint import Arguments, Endpoint, Lifecycle, Mode
from .parameter import MISSING, TYPES, Parameter
from .validation import Model, ModelError, Names, Variable, as_list
from .values import as_text

Capability = Literal["verified", "partial", "unverified", "unsupported"]
USABLE = ("verified", "partial")
TypeName = Literal["str", "int", "float", "bool"]

_SOURCE = re.compile(
    r"scenario\..+|agent\.id|agent\.config\..+|runtime\.id|plugin\..+|env\.[A-Za-z_]\w*|runtime\.response\..+"
)


class Descriptor(Model):
    id: str
    """Its name in blueprints."""
    version: str = ""
    """Your own label. Changing an agent's or a runtime's makes `resume` run again."""
    description: str = ""
    """One line for listings."""


class TypedValue(Model):
    type: TypeName | None = None
    """What values are coerced to; with none, they are taken as read."""
    default: Any = None
    """A factor's value at the reference point; for an agent's parameter, also its value when none is set."""
    controllable: bool = True
    """If false, it can be observed but never set."""

    def parameter(self, name: str) -> Parameter:
        """The parameter that checks and coerces its values."""
        keys = dict(self)
        plain = Parameter(name, TYPES.get(self.type or "", Any))
        return replace(
            plain,
            default=MISSING if self.default is None else plain.coerce(self.default),
            choices=tuple(map(plain.coerce, keys.get("allowed") or keys.get("values", []))),
            minimum=keys.get("minimum"),
            maximum=keys.get("maximum"),
            help=keys.get("description", ""),
            controllable=self.controllable,
        )

    @model_validator(mode="after")
    def _check_own_values(self) -> Self:
        parameter = self.parameter("")
        for value in [*parameter.choices, *([] if self.default is None else [self.default])]:
            parameter.coerce(value)
        return self


class AgentParameter(TypedValue):
    allowed: list[Any] = []
    """The only values that it takes."""


class Agent(Descriptor):
    kind: Literal["agent"]
    """A named set-up of an agent class."""
    adapter: str
    """The factory id of the class."""
    config: Arguments = {}
    """Fixed arguments of the adapter."""
    parameters: dict[str, AgentParameter] = {}
    """What blueprints may set, in place of the adapter's own arguments."""
    capabilities: dict[str, Capability] = {}
    """What it can do. `verified` and `partial` count as usable."""


def _words(command: Any) -> Any:
    if not isinstance(command, list) or any(isinstance(word, dict) for word in command):
        raise ValueError('write a list of words, such as ["{python}", server.py, --port, "{port}"]')
    return [as_text(word) for word in command]


class Runtime(Descriptor, Endpoint):
    kind: Literal["runtime"]
    """A model server or gateway."""
    modes: Annotated[list[Mode], BeforeValidator(as_list)] = Field(["runtime"], min_length=1)
    """How agents may use it; the first is the default."""
    lifecycles: Annotated[list[Lifecycle], BeforeValidator(as_list)] = []
    """The first is the default. With none: `managed` if there is a command, else `external`."""
    command: Annotated[list[str], BeforeValidator(_words)] = []
    """Starts it, in the project's root. `{port}` and `{python}` are filled in."""
    health: str | None = None
    """A path that answers 200 once it is ready; by default `models` under `base_url`."""
    start_timeout_seconds: PositiveFloat = 300
    """How long it may take to become ready."""
    requires: Names = []
    """Python modules that the command needs; an execution checks for them before its first run."""
    capabilities: dict[str, Capability] = {}
    """What it can do, such as `per_run_plugin_control`."""

    @property
    def usable_lifecycles(self) -> list[Lifecycle]:
        """`lifecycles`, or its default."""
        return self.lifecycles or ["managed" if self.command else "external"]

    @model_validator(mode="after")
    def _check_reachable(self) -> Self:
        if "managed" in self.lifecycles and not self.command:
            raise ValueError("a managed runtime needs a `command` that starts it")
        if not self.base_url:
            raise ValueError("a runtime needs a `base_url`, such as http://127.0.0.1:{port}/v1")
        return self


class Plugin(Descriptor):
    kind: Literal["plugin"]
    """A feature of a runtime that a dimension switches."""
    signal: str | None = None
    """The dotted field of a response that reports its real value."""


class Dimension(Descriptor, TypedValue):
    kind: Literal["dimension"]
    """Something that a factor can vary, or that is only observed."""
    source: str
    """Where its value goes: `scenario.PARAM`, `agent.id`, `agent.config.PARAM`, `runtime.id`,
    `plugin.ID` or `env.NAME`; or where it is read: `runtime.response.FIELD`."""
    values: list[Any] = []
    """The only values that it takes, and those of a factor that lists none."""
    minimum: float | None = None
    """The lowest value."""
    maximum: float | None = None
    """The highest value."""
    env: Variable | None = None
    """For a plugin: the variable that a managed runtime is started with."""

    @property
    def response_field(self) -> str | None:
        """The field of a response that it is read from, if it is only observed."""
        prefix = "runtime.response."
        return self.source.removeprefix(prefix) if self.source.startswith(prefix) else None

    @property
    def settable(self) -> bool:
        """Whether a factor can vary it."""
        return self.controllable and not self.response_field

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if not _SOURCE.fullmatch(self.source):
            raise ValueError(
                f"source {brief(self.source)} is none of scenario.PARAM, agent.id, agent.config.PARAM, "
                "runtime.id, plugin.ID, env.NAME and runtime.response.FIELD"
            )
        if self.env and not self.source.startswith("plugin."):
            raise ValueError(f"`env` is for a plugin; for a run's variable, write `source: env.{self.env}`")
        return self


class Evaluator(Descriptor):
    kind: Literal["evaluator"]
    """A named set-up of an evaluator."""
    adapter: str
    """The factory id of the function or class."""
    config: Arguments = {}
    """Its arguments, which a blueprint's `config` may override."""


class Metric(Descriptor):
    kind: Literal["metric"]
    """A number that scenarios report."""
    unit: str = ""
    """For the axes of plots."""
    direction: Literal["higher_is_better", "lower_is_better"] | None = None
    """Which way is an improvement."""
    bounded: bool = False
    """Whether it lies within 0 and 1, so that its intervals do too."""
    available: bool = True
    """If false, asking for it gives a warning."""
    reason: str = ""
    """Why it is not available."""


_HIGHER, _LOWER = {"unit": "", "direction": "higher_is_better"}, {"unit": "", "direction": "lower_is_better"}
BUILTIN_METRICS = {
    **dict.fromkeys(("task_success_rate", "hidden_test_pass_rate"), _HIGHER),
    "execution_time": _LOWER | {"unit": "seconds"},
    **dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), _LOWER | {"unit": "tokens"}),
    **dict.fromkeys(("cost", "grading_cost"), _LOWER),
}
KNOWN_COLUMNS = BUILTIN_METRICS | dict.fromkeys(
    ("duration_seconds", "turns", "tool_calls", "tool_errors"), _LOWER
)

KINDS: dict[str, type[Descriptor]] = {
    "agent": Agent,
    "runtime": Runtime,
    "plugin": Plugin,
    "dimension": Dimension,
    "evaluator": Evaluator,
    "metric": Metric,
}


def read_descriptor(document: Document) -> Descriptor:
    """The descriptor of the kind that a document names."""
    data = document.data
    if not isinstance(data, dict):
        raise ModelError([((), "a descriptor is lines of `key: value`; put `---` between two of them")])
    kind = str(data.get("kind") or "")
    if kind not in KINDS:
        raise ModelError([(("kind",), f"the `kind` is missing or unknown; {suggest(kind, KINDS)}")])
    return KINDS[kind]._read(document)
