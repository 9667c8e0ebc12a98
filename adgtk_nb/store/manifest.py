"""The manifest: the record of one run, from which its other files and every table are derived."""

from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired, Self, TypedDict, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, ValidationError
from pydantic_core import core_schema

FORMAT_VERSION = 1
JUDGE_TAG = "component:judge"
_ADGTK_PURPOSES = {
    *("test", "train", "validate", "generated", "measurement"),
    *("messages", "model", "other", "performance", "prompts"),
}

Outcome = Literal[
    "completed", "scenario_error", "timeout", "infrastructure_error", "evaluation_error", "cancelled"
]
Observation = dict[str, Any]  # `timestamp`, `kind` and `tags`, and the fields of its kind

_T = TypeVar("_T")
# Checked to be a JSON object, and not copied: tables read tens of thousands of manifests.
Object = Annotated[_T, GetPydanticSchema(lambda *_: core_schema.is_instance_schema(dict))]


class RunError(TypedDict):
    type: str
    message: str
    traceback: str


class StoredScore(TypedDict):
    """What one evaluator said of one answer."""

    evaluator: str
    adapter: str | None  # the built-in's id
    passed: bool | None  # None if it gave only numbers
    value: float | None
    note: str
    model_labelled: bool
    metrics: NotRequired[dict[str, float | None]]
    required: NotRequired[bool]  # stored only when false
    error: NotRequired[bool]  # an optional evaluator raised; `note` has the cause
    terms: NotRequired[str]  # a digest of what a paid score depends on


class Graders(TypedDict):
    """The keys of a grading that the runner adds: the blueprint's evaluators and their pins."""

    evaluators: NotRequired[list[Any]]
    pins: NotRequired[dict[str, str]]


class Grading(Graders):
    """What all the evaluators said of an answer, at one time."""

    timestamp: str
    scores: list[StoredScore]
    error: RunError | None
    verdict: str
    note: NotRequired[str]
    items: NotRequired[list[bool | None]]


class Item(TypedDict):
    """One call of `run.record`."""

    task_id: str
    passed: bool | None
    own_verdict: bool | None  # the notebook's `passed=`
    output: str | None
    input: Any
    expected: Any
    metrics: dict[str, Any]
    model_labelled: NotRequired[bool]
    scores: NotRequired[list[StoredScore]]
    error: NotRequired[str | None]


class Manifest(BaseModel):
    """docs/formats.md explains each key. The defaults are for ADGTK's runs, which lack ours."""

    model_config = ConfigDict(frozen=True, extra="allow")

    manifest_version: str = "1.0"
    format_version: int | None = None  # None for a run of ADGTK

    # Which run this is
    experiment_name: str
    run_id: str
    execution_id: str | None = None
    first_repetition: int = 1
    task_id: str | None = None
    task_input: str | None = None
    task_expected: Any = None
    task_category: str | None = None
    task_difficulty: str | None = None
    repetition: int | None = None
    seed: int | None = None
    variant_id: str | None = None
    baseline: bool | None = None
    factors: Object[dict[str, Any]] = Field(default_factory=dict)
    plugins: Object[dict[str, Any]] = Field(default_factory=dict)
    set_aside: str | None = None
    retried: bool = False
    planned_tasks: int | None = None  # under `stop_early`, the tasks that a full run has

    # How it ended
    timestamp_start: str | None = None
    timestamp_end: str | None = None
    duration_seconds: float | None = None
    active_seconds: float | None = None
    attempts: int = 1
    status: str
    outcome: Outcome | None = None
    verdict: str | None = None
    verdict_note: str = ""
    error: Object[RunError] | None = None
    verification: str | None = None
    observed: Object[dict[str, Any]] = Field(default_factory=dict)

    # What it produced
    output: str | None = None
    deleted_files: list[str] = Field(default_factory=list)
    gradings: list[Object[Grading]] = Field(default_factory=list)
    result_metrics: Object[dict[str, Any]] = Field(default_factory=dict)
    run_metrics: Object[dict[str, Any]] = Field(default_factory=dict)
    summary: str = ""
    tags: Object[dict[str, Any]] = Field(default_factory=dict)
    metric_summaries: dict[str, Object[dict[str, Any]]] = Field(default_factory=dict)
    items: list[Object[Item]] = Field(default_factory=list)
    observations: list[Object[Observation]] = Field(default_factory=list)
    artifacts: list[Any] = Field(default_factory=list)

    # What it was made under
    config_hash: str | None = None
    setup_hash: str | None = None
    task_hash: str | None = None
    grading_hash: str | None = None
    setup: Object[dict[str, str]] = Field(default_factory=dict)
    conditions: Object[dict[str, str]] = Field(default_factory=dict)
    pins: Object[dict[str, str]] = Field(default_factory=dict)
    declared_metrics: dict[str, Object[dict[str, Any]]] = Field(default_factory=dict)
    prices: Object[dict[str, Any]] = Field(default_factory=dict)
    blueprint: Object[dict[str, Any]] = Field(default_factory=dict)
    config_snapshot: Object[dict[str, Any]] = Field(default_factory=dict)
    environment: Object[dict[str, Any]] = Field(default_factory=dict)

    @classmethod
    def from_json(cls, data: Any) -> Self:
        """A manifest of ours or of ADGTK. ValueError says what is wrong with it."""
        if not isinstance(data, dict):
            raise ValueError("it is not a JSON object")
        if "format_version" not in data:
            data = _from_adgtk(data)
        elif data["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format is version {data['format_version']}; upgrade adgtk-nb")
        else:
            data = _with_gaps(data, None)
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{first['loc'][0]!r}: {first['msg'].lower()}") from None

    def to_json(self) -> dict[str, Any]:
        """As it is stored, in a form that ADGTK's own reader accepts."""
        data = _with_gaps(self.__dict__ | (self.model_extra or {}), 0.0)
        data["artifacts"] = [
            it if it.get("purpose") in _ADGTK_PURPOSES else it | {"purpose": "other"} for it in self.artifacts
        ]
        return data

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @property
    def turns(self) -> list[Observation]:
        """The exchanges with a model, a judge's included."""
        return turns_in(self.observations)

    @property
    def scores(self) -> list[StoredScore]:
        """Those of the latest grading."""
        return self.gradings[-1].get("scores", []) if self.gradings else []

    @property
    def choice_order(self) -> list[int] | None:
        """In which the task's choices were shown, if they were shuffled."""
        return next((it["choice_order"] for it in self.observations[::-1] if "choice_order" in it), None)

    @property
    def tool_errors(self) -> list[str]:
        """A message for each call of a tool that raised."""
        return [
            str(it.get("message")) for it in self.observations if it.get("kind") == "warn" and "tool" in it
        ]

    @property
    def has_gradable_answer(self) -> bool:
        """Whether the verdict is, or would have been, that of the evaluators on a stored answer."""
        if self.output is None:
            return False
        if self.outcome == "completed":  # unless the scenario overruled them
            return bool(self.gradings) and self.gradings[-1]["verdict"] == self.verdict
        if self.outcome == "evaluation_error":
            return True
        only_grading_was_left = self.config_snapshot["factory_id"] == "agent-task"
        return only_grading_was_left and self.outcome != "infrastructure_error"


def _with_gaps(data: dict[str, Any], gap: float | None) -> dict[str, Any]:
    """ADGTK's keys cannot be null, so on disk a number that was never measured is 0."""
    if "active_seconds" in data and data["active_seconds"] is None and not data.get("duration_seconds"):
        data = data | {"duration_seconds": gap}
    if isinstance(summaries := data.get("metric_summaries"), dict):
        for label, summary in summaries.items():
            if isinstance(summary, dict) and summary.get("n") == 0:
                empty = summary | dict.fromkeys(("mean", "std", "min", "max"), gap)
                data = data | {"metric_summaries": data["metric_summaries"] | {label: empty}}
    return data


def _from_adgtk(data: dict[str, Any]) -> dict[str, Any]:
    adapted = {key: value for key, value in data.items() if value is not None}
    if isinstance(adapted.get("run_id"), int):
        adapted["run_id"] = str(adapted["run_id"])
    if adapted.get("status") == "complete":
        adapted["outcome"] = "completed"
    return adapted


def now() -> str:
    """A timestamp as manifests hold it."""
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def turns_in(observations: list[Observation]) -> list[Observation]:
    return [observation for observation in observations if observation.get("kind") == "agent_turn"]


def replies_in(observations: list[Observation]) -> dict[str, Any]:
    """The servers' whole replies, by the digest of the request."""
    return {it["request_digest"]: it["reply"] for it in observations if it.get("request_digest")}


def is_judges(turn: Observation) -> bool:
    return JUDGE_TAG in turn.get("tags", ())


def is_gradable(item: Item, overrule: bool) -> bool:
    """Whether evaluators may grade an item. With `overrule`, also one that has the notebook's verdict."""
    return item["output"] is not None and (overrule or item["own_verdict"] is None)
