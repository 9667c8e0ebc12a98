"""The manifest: the record of one run, from which every table and report is derived."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypedDict, TypeVar

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from ..gateway.destinations import JUDGE_TAG

FORMAT_VERSION = 2

Outcome = Literal[
    "completed", "scenario_error", "timeout", "infrastructure_error", "evaluation_error", "cancelled"
]
BROKEN = ("scenario_error", "timeout")  # the variant's own fault, so a fail
ERRORS = ("infrastructure_error", "evaluation_error")  # not the variant's fault
NO_VERDICT = (*ERRORS, "cancelled")  # in no statistic
UNANSWERED = ("infrastructure_error", "cancelled")  # made again by a resume
VERDICT_WORDS = {True: "pass", False: "fail", None: "unknown"}  # for the `passed` of a score or an item
WRITTEN = "written"  # in `grading_reads`, in place of the digest of a file that a run wrote

Observation = dict[str, Any]  # `timestamp`, `kind` and `tags`, and the fields of its kind

_TEXTS = ("prompt", "messages", "continues", "parameters", "response", "reasoning", "reply")  # of a turn
_T = TypeVar("_T")
# Only checked to be a JSON object, since older formats have fewer keys in these.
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
    problem: NotRequired[str]  # `unreadable`, if no one answer could be found
    terms: NotRequired[str]  # a digest of what a paid score depends on


class Graders(TypedDict, total=False):
    """The keys of a grading that the runner adds: the blueprint's evaluators and their pins."""

    evaluators: list[Any]
    pins: dict[str, str]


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


@dataclass(slots=True, eq=False, repr=False)
class Manifest:
    """docs/formats.md explains each key. The defaults are for ADGTK's runs, which lack ours."""

    # What the runs of a folder share
    format_version: int | None = None  # None for a run of ADGTK
    experiment_name: str = ""
    execution_id: str | None = None
    first_repetition: int = 1
    planned_tasks: int | None = None  # under `stop_early`, the tasks that a full run has
    variant_id: str | None = None
    baseline: bool | None = None
    factors: dict[str, Any] = field(default_factory=dict)
    plugins: dict[str, Any] = field(default_factory=dict)
    config_hash: str | None = None
    setup_hash: str | None = None
    setup: dict[str, str] = field(default_factory=dict)
    conditions: dict[str, str] = field(default_factory=dict)
    pins: dict[str, str] = field(default_factory=dict)
    graders: Object[Graders] = field(default_factory=Graders)  # of a run's first grading
    declared_metrics: dict[str, dict[str, Any]] = field(default_factory=dict)
    prices: dict[str, Any] = field(default_factory=dict)
    blueprint: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)
    shares_folder: bool = False
    config_snapshot: dict[str, Any] = field(default_factory=dict)
    folder: str = ""  # where it was read from; it is not stored
    # From `reads.jsonl`: the digest of each thing that its kernel read, and the kernel that graded it last
    reads: dict[str, str] = field(default_factory=dict)
    grading_reads: dict[str, str] = field(default_factory=dict)

    # Which run this is
    run_id: str = ""
    task_id: str | None = None
    task_input: str | None = None
    task_expected: Any = None
    task_category: str | None = None
    task_difficulty: str | None = None
    task_cluster: str | None = None
    task_hash: str | None = None
    grading_hash: str | None = None
    repetition: int | None = None
    seed: int | None = None
    attempts: int = 1
    retried: bool = False
    regrade_id: str | None = None  # what `reads.jsonl` has the reads of its latest regrade under
    changed_data: str | None = None  # a variable of the user's that it changed
    set_aside: str | None = None  # only in format 1, which had no plans to say so

    # How it ended
    timestamp_start: str | None = None
    timestamp_end: str | None = None
    duration_seconds: float | None = None
    active_seconds: float | None = None
    status: str | None = None  # None while it is under way
    outcome: Outcome | None = None
    verdict: str | None = None
    verdict_note: str = ""
    error: Object[RunError] | None = None
    verification: str | None = None
    observed: dict[str, Any] = field(default_factory=dict)

    # What it produced
    output: str | None = None
    deleted_files: list[str] = field(default_factory=list)
    gradings: list[Object[Grading]] = field(default_factory=list)
    result_metrics: dict[str, Any] = field(default_factory=dict)
    run_metrics: dict[str, Any] = field(default_factory=dict)
    summary: str = ""
    tags: dict[str, Any] = field(default_factory=dict)
    metric_summaries: dict[str, dict[str, Any]] = field(default_factory=dict)
    items: list[Object[Item]] = field(default_factory=list)
    observations: list[Object[Observation]] = field(default_factory=list)
    artifacts: list[Any] = field(default_factory=list)

    @property
    def files(self) -> Path:
        """Where the run's own files are, if it has any."""
        return Path(self.folder, "runs", self.run_id) if self.shares_folder else Path(self.folder)

    @property
    def turns(self) -> list[Observation]:
        """The exchanges with a model, a judge's included."""
        return list(filter(is_turn, self.observations))

    @property
    def scores(self) -> list[StoredScore]:
        """Those of the latest grading."""
        return self.gradings[-1].get("scores", []) if self.gradings else []

    @property
    def last_graders(self) -> Graders:
        """The evaluators of the latest grading, and their pins."""
        return self.gradings[-1] if self.gradings and "evaluators" in self.gradings[-1] else self.graders

    @property
    def choice_order(self) -> list[int] | None:
        """In which the task's choices were shown, if they were shuffled."""
        orders = [note["choice_order"] for note in self.observations if "choice_order" in note]
        return orders[-1] if orders else None

    def warnings_of(self, subject: str) -> list[str]:
        """The messages about a `tool` that raised, or about an `absent` file of the project."""
        warnings = [note for note in self.observations if note.get("kind") == "warn"]
        return [str(warning.get("message")) for warning in warnings if subject in warning]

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


KEYS = [key.name for key in fields(Manifest)]
SHARED_KEYS = KEYS[: KEYS.index("config_snapshot")]
OWN_KEYS = KEYS[KEYS.index("run_id") :]


def now() -> str:
    """A timestamp as manifests hold it."""
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def is_turn(observation: Observation) -> bool:
    return observation.get("kind") == "agent_turn" and "repeated" not in observation


def without_texts(turn: Observation) -> Observation:
    """What a run's own line keeps of a turn."""
    return {key: value for key, value in turn.items() if key not in _TEXTS}


def is_judges(turn: Observation) -> bool:
    return JUDGE_TAG in turn.get("tags", ())


def is_gradable(item: Item, overrule: bool) -> bool:
    """Whether evaluators may grade an item. With `overrule`, also one that has the notebook's verdict."""
    return item["output"] is not None and (overrule or item["own_verdict"] is None)
