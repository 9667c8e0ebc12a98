"""What agents, evaluators and scenarios return."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol, Self, get_args, runtime_checkable

from ..blueprint.schema.values import to_json
from ..errors import AdgtkError
from ..formatting import brief, suggest

Verdict = Literal["pass", "fail", "inconclusive"]


class Answer(str):
    """An agent's answer: text that also knows what it cost.

    Args:
        text: the answer.
        usage: `input_tokens` and `output_tokens`, where they are known.

    Attributes:
        reply: from `run.ask`, the server's whole reply.
        message: the reply as a chat message, to append to the conversation.
        tool_calls: the calls that the model asks for, in the form of chat completions.
        finish_reason: `stop`, or `length` if the reply was cut off, and so on.

    Example:
        Answer("Warsaw", usage={"input_tokens": 12, "output_tokens": 2})
    """

    usage: dict[str, Any]
    tool_calls: list[dict[str, Any]]
    reply: dict[str, Any] | None = None
    message: dict[str, Any] | None = None
    finish_reason: str | None = None

    def __new__(cls, text: str | None = "", usage: Mapping[str, Any] | None = None) -> Self:
        answer = super().__new__(cls, "" if text is None else text)
        given = dict(usage or {})
        aliases = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}
        answer.usage = {name: given.get(name, given.get(alias)) for name, alias in aliases.items()}
        answer.tool_calls = []
        return answer

    @property
    def text(self) -> str:
        """The answer as a plain string."""
        return str(self)


@dataclass(frozen=True)
class Score:
    """What an evaluator says of an answer.

    Args:
        passed: whether the answer is good enough; None gives a value and no verdict.
        value: a number, which becomes a metric with the evaluator's name.
        note: why.
        problem: `unreadable` if no one answer could be found, for the column `problem`.
    """

    passed: bool | None
    value: float | None = None
    note: str = ""
    problem: str | None = None


@dataclass
class RunResult:
    """How a run went.

    Args:
        metrics: numbers or short texts, which become the `metric_NAME` columns.
        verdict: `pass`, `fail` or `inconclusive`.
        tags: labels to group by, which become the `tag_NAME` columns.

    Example:
        run.finish(RunResult(metrics={"accuracy": 0.9}, verdict="pass"))
    """

    metrics: dict[str, Any] = field(default_factory=dict)
    verdict: Verdict = "inconclusive"
    verdict_note: str = ""
    tags: dict[str, Any] = field(default_factory=dict)
    summary: str = ""

    def __post_init__(self) -> None:
        verdicts = get_args(Verdict)
        if self.verdict not in verdicts:
            raise AdgtkError(f"{brief(self.verdict)} is not a verdict; {suggest(self.verdict, verdicts)}")


class RunResultBuilder:
    """Gathers a RunResult step by step. Every method but `finalize` chains.

    Example:
        RunResultBuilder().set("accuracy", 0.9).pass_if(lambda m: m["accuracy"] > 0.8).finalize()
    """

    def __init__(self) -> None:
        self._result = RunResult()

    def set(self, key: str, value: Any) -> Self:
        """Set a metric."""
        self._result.metrics[key] = value
        return self

    def tag(self, key: str, value: Any) -> Self:
        """Set a tag, as text."""
        self._result.tags[key] = str(value)
        return self

    def mark_pass(self, note: str = "") -> Self:
        """Set the verdict to `pass`."""
        return self._mark("pass", note)

    def mark_fail(self, reason: str = "") -> Self:
        """Set the verdict to `fail`."""
        return self._mark("fail", reason)

    def mark_inconclusive(self, note: str = "") -> Self:
        """Set the verdict to `inconclusive`, which counts as neither."""
        return self._mark("inconclusive", note)

    def pass_if(self, condition: Callable[[dict[str, Any]], Any] | bool, on_fail: str = "") -> Self:
        """Pass if `condition` holds for the metrics so far, else fail with the reason `on_fail`."""
        holds = condition(self._result.metrics) if callable(condition) else condition
        return self.mark_pass() if holds else self.mark_fail(on_fail)

    def summarize(self, text: str) -> Self:
        """Set the run's one-line summary."""
        self._result.summary = text
        return self

    def finalize(self) -> RunResult:
        """The RunResult, for `run.finish`."""
        return replace(self._result, metrics=dict(self._result.metrics), tags=dict(self._result.tags))

    def _mark(self, verdict: Verdict, note: str) -> Self:
        self._result.verdict, self._result.verdict_note = verdict, note
        return self


@dataclass(frozen=True)
class ResultFolders:
    """Where a scenario may keep files of its own. Each is made when first asked for."""

    root_dir: Path
    experiment_name: str

    def _made(self, name: str) -> Path:
        (self.root_dir / name).mkdir(parents=True, exist_ok=True)
        return self.root_dir / name

    metrics = property(lambda self: self._made("metrics"), doc="Where each MetricTracker series is written.")
    datasets = property(lambda self: self._made("datasets"), doc="For data that the run made.")
    images = property(lambda self: self._made("images"), doc="For pictures.")
    other = property(lambda self: self._made("other"), doc="For any other file.")
    conclusion = property(lambda self: self._made("conclusion"), doc="Where the manifest is written.")


@runtime_checkable
class ScenarioProtocol(Protocol):
    """What a class needs to be a scenario."""

    def run_scenario(self, result_folders: Any) -> RunResult:
        """`result_folders` has `root_dir`, `metrics`, `datasets`, `images`, `other` and `conclusion`."""
        ...


def measured(value: Any) -> Any:
    """A measurement as JSON holds it: what is not a finite number is missing."""
    return to_json(value, nonfinite="missing")


def measured_metrics(metrics: Mapping[str, Any]) -> dict[str, Any]:
    stored = {}
    for name, value in metrics.items():
        try:
            stored[str(name)] = measured(value)
        except ValueError:
            advice = "report numbers or text, and save the rest in run.folders.other"
            raise AdgtkError(f"the metric {name!r} is a {type(value).__name__}; {advice}") from None
    return stored
