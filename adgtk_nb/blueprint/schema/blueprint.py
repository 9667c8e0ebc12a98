"""The schema of a blueprint: one experiment."""

from inspect import Parameter, Signature, cleandoc
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from ..files.yaml_scalars import dump_yaml
from .dataset_request import DatasetRequest
from .object_ids import with_object_ids
from .validation import Model, ModelError, Names, Reference, Url, Variable, as_list, explain_errors
from .values import is_component, to_data

DEFAULT_SCENARIO = "agent-task"

Api = Literal["chat", "responses", "messages"]
Mode = Literal["direct", "runtime", "router"]
Lifecycle = Literal["managed", "external"]
Strategy = Literal["full_factorial", "selected_factors", "one_factor_at_a_time", "pairwise", "custom_matrix"]
Arguments = Annotated[dict[str, Any], BeforeValidator(to_data)]
Assignments = Annotated[list[Arguments], BeforeValidator(as_list)]


class AgentRequest(Reference):
    id: str | None = None
    """A built-in agent, a registered class or an agent descriptor."""
    config: Arguments = {}
    """Its parameters."""


class EvaluatorRequest(Reference):
    id: str
    """A built-in evaluator, a registered function or class, or an evaluator descriptor."""
    config: Arguments = {}
    """Its parameters."""
    name: str | None = None
    """What its columns `passed_NAME` and `metric_NAME` are called; by default its id."""
    required: bool = True
    """Whether it has a say in `passed`."""


class Endpoint(Model):
    """How a model server is reached, in a blueprint or a descriptor."""

    base_url: Url | None = None
    """The address of its API, usually ending in `/v1`."""
    api: Api | None = None
    """What built-ins and `run.ask` speak to it: `chat` completions by default, `responses` or `messages`."""
    api_key_env: Variable | None = None
    """The environment variable that holds its key."""
    requests_per_minute: PositiveFloat | None = None
    """At most this many requests start in a minute, over all workers."""
    max_concurrency: PositiveInt | None = None
    """At most this many requests are open at once, over all workers."""


class RuntimeRequest(Reference, Endpoint):
    id: str | None = None
    """A runtime descriptor. Leave it out to describe an external server in place, with `base_url`."""
    mode: Mode | None = None
    """Whether the agent finds its own model, calls a model server or calls a gateway."""
    lifecycle: Lifecycle | None = None
    """Whether the runner starts and stops it."""


class Factors(Model):
    strategy: Strategy = "full_factorial"
    """Which combinations of values become variants."""
    dimensions: Arguments = {}
    """Each factor with a list of values, a mapping of named values, or nothing for all declared ones."""
    baseline: Arguments = {}
    """The values that the others are compared with."""
    selected: Names = []
    """For `selected_factors`: the factors to cross."""
    combinations: Assignments = []
    """For `custom_matrix`: the variants."""
    exclude: Assignments = []
    """Partial assignments that no variant may match."""


class Isolation(Model):
    process: Literal["auto", "run", "shared"] = "auto"
    """Whether each run has a process of its own, or a variant's runs share one kernel."""
    kernel: Literal["auto", "warm", "cold"] = "auto"
    """Whether each run's kernel is forked from a server that has imported the libraries."""
    sandbox: Literal["auto", "bubblewrap", "none"] = "auto"
    """What confines command agents and the code that evaluators run; `auto` is bubblewrap."""
    network: bool = True
    """Whether what is in the sandbox may use the network. An agent reaches its model in any case."""
    keep_workspace: bool = False
    """Whether the run's folder keeps the whole workspace."""

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        if not self.network and self.sandbox == "none":
            raise ValueError("only a sandbox can take the network away; remove `sandbox: none`")
        return self


class Price(Model):
    input: NonNegativeFloat
    """For a million input tokens."""
    output: NonNegativeFloat
    """For a million output tokens."""
    cached_input: NonNegativeFloat | None = None
    """For a million input tokens that the server had cached; by default the price of `input`."""
    cache_write: NonNegativeFloat | None = None
    """For a million input tokens that the server wrote to its cache; by default the price of `input`."""


class Limits(Model):
    max_runs: PositiveInt = 10_000
    """A plan with more runs is refused."""
    max_variants: PositiveInt | None = None
    """A plan with more variants is refused."""
    max_tasks: PositiveInt | None = None
    """A plan with more tasks is refused."""
    max_cost: NonNegativeFloat | None = None
    """No further request is sent once the experiment has spent this much."""
    max_runtimes: PositiveInt = 2
    """How many managed runtimes may be alive at once on a machine."""


class StopEarly(Reference):
    _main_key = "goal"

    goal: Literal["best", "difference"]
    """Drop a variant once it is clearly below the leader, or its difference from the baseline is decided."""
    metric: str = "passed"
    """The column of the runs table that decides."""
    margin: PositiveFloat | None = None
    """For `difference`: a difference that is clearly smaller than this counts as decided."""


class Blueprint(Model):
    """One experiment. It takes the keys of a blueprint file; only `factory_id` or `agent` is required.

    Example:
        draft = Blueprint(
            agent={"id": "chat", "config": {"model": "my-model"}},
            dataset="capitals",
            factors={"dimensions": {"agent.temperature": [0, 0.7]}},
            evaluators=["includes"],
        )
        lab.save(draft, "temperature")
    """

    schema_version: Literal[1] = 1
    """The version of this file format."""
    version: str = ""
    """Your own label for this state of the experiment."""
    description: str = ""
    """The question that the experiment asks."""
    type: Literal["configuration", "model_comparison", "agent_comparison"] = "configuration"
    """A comparison is refused unless a factor varies the model, or the agent."""
    factory_id: str = DEFAULT_SCENARIO
    """The scenario: a notebook in `notebooks/scenarios/` or a registered class."""
    init_config: Arguments = {}
    """The scenario's arguments. A mapping with `factory_id` is built by the factory."""
    inputs: Names = []
    """Project files or folders, which are pinned and linked into each workspace."""
    agent: AgentRequest | None = None
    """Who solves the tasks: an id, or `id` and `config`; in Python, also a function or a class."""
    runtime: RuntimeRequest | None = None
    """The model server: an id, or `base_url` and `api_key_env`."""
    dataset: DatasetRequest | None = None
    """The tasks: a name in `datasets/`, or `id` with such keys as `sample`; in Python, also a DataFrame."""
    factors: Factors = Factors()
    """What varies: `dimensions` has each factor's values, beside `baseline` and `strategy`."""
    repetitions: PositiveInt = 1
    """How often each variant runs on each task."""
    stop_early: StopEarly | None = None
    """Drops a variant once the runs so far have decided: `best`, `difference`, or `goal` and `metric`."""
    seed: int = 0
    """Decides the sample, the order of runs and each run's seed."""
    timeout_seconds: Annotated[PositiveFloat, Field(le=1e9)] | None = None
    """One deadline for a whole run, evaluation included."""
    retries: Annotated[NonNegativeInt, Field(le=1000)] = 4
    """How often a request is tried again after a temporary error. If you set it, so is a whole run."""
    reuse: Names = []
    """Other experiments, whose stored replies answer the same requests."""
    isolation: Isolation = Isolation()
    """How runs are kept apart: `process`, `kernel`, `sandbox`, `network` and `keep_workspace`."""
    evaluators: Annotated[list[EvaluatorRequest], BeforeValidator(as_list)] = []
    """What grades an answer: each an id, or `id` and `config`; in Python, also `function(task, answer)`."""
    metrics: Names = []
    """The built-in or described metrics that the blueprint's report shows."""
    required_capabilities: Names = []
    """What the agent or the runtime must be able to do."""
    prices: dict[str, Price] = {}
    """For each model, `input` and `output`: the prices of a million tokens, in any one currency."""
    limits: Limits = Limits()
    """Guards against overspending: `max_runs`, `max_variants`, `max_tasks`, `max_cost`, `max_runtimes`."""
    secrets: Annotated[list[Variable], BeforeValidator(as_list)] = []
    """Names of environment variables that runs need, whose values are kept out of every file."""

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise ModelError(explain_errors(error, type(self))) from None

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]  # validation need not call it

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        """The keys in our spelling, also where ADGTK's builder wrapped them in an `experiment` entry."""
        if not isinstance(data, dict):
            return data
        keys = {key: value for key, value in data.items() if key not in ("attribute", "factory_init")}
        keys = with_object_ids(keys)
        inner = keys.get("init_config")
        if "attribute" in data and keys.get("factory_id") is None:
            inner = inner[0] if isinstance(inner, list) and len(inner) == 1 else inner
            if is_component(inner):
                keys["factory_id"], inner = inner["factory_id"], inner.get("init_config")
        if "init_config" in keys:
            keys["init_config"] = _arguments(to_data(inner))
        return keys

    @model_validator(mode="after")
    def _check_something_runs(self) -> Self:
        if not ({"factory_id", "agent"} & self.model_fields_set or self.factors.dimensions):
            raise ValueError("say what runs: add `factory_id` (a scenario) or `agent`")
        return self

    @property
    def run_retries(self) -> int:
        """A run may take hours, so it is made again only if the blueprint asks for retries."""
        return self.retries if "retries" in self.model_fields_set else 0

    def to_dict(self) -> dict[str, Any]:
        """The keys that were given, each in its shortest spelling."""
        keys = self.model_dump(exclude_unset=True)
        for key in {"agent", "runtime", "dataset", "stop_early"} & keys.keys():
            keys[key] = _shortest(keys[key])
        if self.timeout_seconds and self.timeout_seconds.is_integer():
            keys["timeout_seconds"] = int(self.timeout_seconds)
        if "evaluators" in keys:
            keys["evaluators"] = [_shortest(evaluator) for evaluator in keys["evaluators"]]
        return keys

    def __str__(self) -> str:
        return dump_yaml(self.to_dict())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


# Pydantic's own signature spells out every validator, which buries the keys in Shift+Tab.
Blueprint.__doc__ = f"{cleandoc(Blueprint.__doc__ or '')}\n\nArgs:\n" + "\n".join(
    f"    {name}: {key.description}" for name, key in Blueprint.model_fields.items()
)
Blueprint.__signature__ = Signature(
    [
        Parameter(name, Parameter.KEYWORD_ONLY, default={} if isinstance(key.default, Model) else key.default)
        for name, key in Blueprint.model_fields.items()
    ]
)


def _shortest(reference: Any) -> Any:
    if isinstance(reference, dict) and list(reference) in (["id"], ["goal"]):
        [main_value] = reference.values()
        return main_value
    return reference


def _arguments(config: Any) -> Any:
    """`init_config` as a mapping, also where ADGTK's builder wrote a list of `attribute` entries."""
    if isinstance(config, list) and all(isinstance(entry, dict) and "attribute" in entry for entry in config):
        entries = {str(entry["attribute"]): {"factory_id": None, **entry} for entry in config}
        return {name: as_mapping_form(entry) for name, entry in entries.items()}
    if isinstance(config, dict):
        return {key: as_mapping_form(value) for key, value in config.items()}
    return config


def as_mapping_form(value: Any) -> Any:
    """A value with its nested components in the one spelling that the rest of the code knows."""
    if isinstance(value, list):
        return [as_mapping_form(item) for item in value]
    if not is_component(value):
        return _arguments(value) if isinstance(value, dict) else value
    if value["factory_id"] is None:
        return as_mapping_form(value.get("init_config"))
    keys = {key: item for key, item in value.items() if key != "attribute"}
    if keys.get("factory_init") is True:
        del keys["factory_init"]
    return {**keys, "init_config": _arguments(keys.get("init_config") or {})}
