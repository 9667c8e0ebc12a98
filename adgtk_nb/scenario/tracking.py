"""Observations and metric series. Each is on disk as soon as it is made."""

from collections.abc import Iterable
from typing import Any

from ..blueprint.schema.values import as_text
from ..errors import AdgtkError
from ..formatting import brief, suggest
from ..gateway.destinations import JUDGE_TAG
from ..redaction import redact
from ..store.manifest import now
from ..store.writing import write_series
from .context import run_context
from .results import Answer, measured

Tags = Iterable[str] | None


def observe(kind: str, tags: list[str], **fields: Any) -> None:
    context = run_context()
    if kind == "agent_turn" and context.grading:
        tags = [*tags, JUDGE_TAG]
    elif kind == "agent_turn":
        context.reports_turns = True
    _write(kind, tags, fields)


def warn(message: str) -> None:
    """A warning about the run as a whole."""
    observe("warn", ["component:run"], message=message)


def count_usage(prompt: Any, answer: Answer) -> None:
    """Make a turn of an answer's tokens, unless the run's turns hold them already."""
    context = run_context()
    tokens = {"tokens_in": answer.usage["input_tokens"], "tokens_out": answer.usage["output_tokens"]}
    if context.reports_turns or id(answer) in context.counted_answers or set(tokens.values()) == {None}:
        return
    context.counted_answers[id(answer)] = answer
    texts = {"prompt": as_text(prompt), "response": answer.text}
    _write("agent_turn", ["component:agent"], texts | tokens | {"model": None, "latency_ms": None})


def _write(kind: str, tags: list[str], fields: dict[str, Any]) -> None:
    observation = {"timestamp": now(), "tags": tags, "kind": kind}
    for name, value in fields.items():
        try:
            observation[name] = measured(value)
        except ValueError:  # a note must not fail a paid run
            observation[name] = str(value)
    run_context().record("observation", observation)


def _listed(tags: Tags) -> list[str]:
    return [tags] if isinstance(tags, str) else [str(tag) for tag in tags or ()]


class ObservationWriter:
    """Writes notes about a run into its manifest.

    Args:
        component: who is speaking; each observation gets the tag `component:NAME`.
        tags: more tags for each observation.

    Example:
        ObservationWriter("retriever").warn("no passage was found")
    """

    def __init__(self, component: str, tags: Tags = None) -> None:
        self._tags = [f"component:{component}", *_listed(tags)]

    def _observe(self, kind: str, tags: Tags, **fields: Any) -> None:
        observe(kind, self._tags + _listed(tags), **fields)

    def note(self, message: str, tags: Tags = None) -> None:
        """Record a remark."""
        self._observe("note", tags, message=message)

    def warn(self, message: str, tags: Tags = None) -> None:
        """Record a warning, which the run's report lists."""
        self._observe("warn", tags, message=message)

    def agent_turn(
        self,
        prompt: str,
        response: str,
        model: str | None = None,
        tokens_in: int | None = None,
        tokens_out: int | None = None,
        latency_ms: float | None = None,
        tags: Tags = None,
    ) -> None:
        """One exchange with a model. Its tokens count towards the run's token metrics and cost."""
        usage = {"tokens_in": tokens_in, "tokens_out": tokens_out, "latency_ms": latency_ms}
        self._observe("agent_turn", tags, prompt=prompt, response=response, model=model, **usage)

    def config_note(self, parameter: str, value: Any, rationale: str = "", tags: Tags = None) -> None:
        """Why a parameter has its value."""
        self._observe("config_note", tags, parameter=parameter, value=value, rationale=rationale)

    def metric_event(
        self, metric: str, value: float, step: int | None = None, note: str | None = None, tags: Tags = None
    ) -> None:
        """A metric's value at a moment worth noting."""
        self._observe("metric_event", tags, metric=metric, value=value, step=step, note=note)


class MetricTracker:
    """Gathers series of numbers. Each becomes `metrics/NAME.LABEL.csv` and the `meas_` columns.

    Args:
        name: the first part of each series' name.
        purpose: a label for its files in the manifest.

    Example:
        tracker = MetricTracker("eval")
        tracker.add_data("accuracy", 1.0)
    """

    def __init__(self, name: str = "experiment", purpose: str = "other") -> None:
        self.name, self.purpose = name, purpose
        self._series: dict[str, list[Any]] = {}

    def register_metric(self, label: str) -> None:
        """Optional: a label registers on first use."""
        self.add_raw_data(label, [])

    def add_data(self, label: str, value: float) -> None:
        """Add one value to the series `label`."""
        self.add_raw_data(label, [value])

    def add_raw_data(self, label: str, values: Iterable[float]) -> None:
        """Add several values to the series `label`."""
        if len(f"{self.name}.{label}".encode()) > 200:
            raise AdgtkError(f"the metric {brief(label)} has a name of over 200 bytes, too long for a file")
        try:
            numbers = [value if type(value) is int else float(value) for value in values]
        except (TypeError, ValueError):
            raise AdgtkError(f"the metric {label!r} takes numbers, not {brief(values)}") from None
        self._series.setdefault(label, []).extend(numbers)
        event = {"label": f"{self.name}.{label}", "purpose": str(self.purpose), "values": measured(numbers)}
        run_context().record("series", event)

    def get_all_data(self, label: str) -> list[float]:
        """The values so far."""
        return list(self._values(label))

    def get_sum(self, label: str) -> float:
        """The sum of the values so far."""
        return sum(self._values(label))

    def get_average(self, label: str) -> float:
        """NaN while the series is empty."""
        values = self._values(label)
        return sum(values) / len(values) if values else float("nan")

    def get_latest_value(self, label: str) -> float:
        """NaN while the series is empty."""
        values = self._values(label)
        return values[-1] if values else float("nan")

    def measurement_count(self, label: str) -> int:
        """How many values the series has."""
        return len(self._values(label))

    def metric_labels(self) -> list[str]:
        """The labels of this tracker's series."""
        return list(self._series)

    def save_data(self, result_folders: Any) -> None:
        """Write the files now. They are written when the run ends in any case."""
        for label, values in self._series.items():
            name = redact(f"{self.name}.{label}", run_context().secrets)
            write_series(result_folders.root_dir, name, measured(values))

    def _values(self, label: str) -> list[float]:
        if label not in self._series:
            raise KeyError(f"there is no metric {label!r}; {suggest(label, self._series)}")
        return self._series[label]
