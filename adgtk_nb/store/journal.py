"""A run's journal: what has happened so far, one line an event, so that a crash loses none of it.

The run's process and the runner both append. Once the manifest is written the journal is removed.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from ..redaction import redact
from .manifest import Grading, Item, Observation, Outcome, RunError

JOURNAL = ".journal.jsonl"


@dataclass(frozen=True)
class Journal:
    folder: Path | None  # None records nothing
    secrets: Mapping[str, str] = field(default_factory=dict)

    def add(self, event: str, data: Any = None) -> None:
        # The line break comes first, so that a line cut short by a kill spoils no other.
        line = "\n" + json.dumps([event, redact(data, self.secrets)], allow_nan=False)
        if self.folder:
            with (self.folder / JOURNAL).open("ab") as file:
                file.write(line.encode())


class RunEnd(TypedDict):
    """The runner's last event: how the run ended and, if its notebook began, when and where it ran."""

    outcome: Outcome
    error: NotRequired[RunError]
    timestamp_start: NotRequired[str]
    timestamp_end: NotRequired[str]
    duration_seconds: NotRequired[float]
    active_seconds: NotRequired[float]
    scraps: NotRequired[dict[str, Any]]
    environment: NotRequired[dict[str, Any]]


def failure(outcome: Outcome, type: str, message: str, traceback: str = "") -> RunEnd:
    return {"outcome": outcome, "error": {"type": type, "message": message, "traceback": traceback}}


@dataclass
class Events:
    """A journal's events, by name. The lists gather; for the rest the last event counts."""

    observation: list[Observation] = field(default_factory=list)
    response: list[dict[str, Any]] = field(default_factory=list)
    series: list[dict[str, Any]] = field(default_factory=list)
    refused_field: list[str] = field(default_factory=list)
    unanswered: dict[str, dict[str, Any]] = field(default_factory=dict)  # `request` events, by digest
    item: list[Item] = field(default_factory=list)
    answer: dict[str, Any] | None = None
    grading: Grading | None = None
    result: dict[str, Any] | None = None
    fatal: str | None = None
    ending: RunEnd | None = None
    attempts: int = 1


def read_journal(folder: Path) -> Events:
    events, path = Events(), folder / JOURNAL
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            event, data = json.loads(line)
        except ValueError:
            continue
        if event == "attempt":  # starts afresh, but what the last one spent still counts
            events = Events(observation=events.observation, attempts=events.attempts + 1)
        elif event == "request":
            events.unanswered[data["digest"]] = data
        elif isinstance(gathered := getattr(events, event), list):
            gathered.append(data)
        else:
            setattr(events, event, data)
        if event == "observation":
            events.unanswered.pop(data.get("request_digest") or data.get("answers"), None)
    events.observation = without_replays(events.observation)
    return events


def without_replays(observations: list[Observation]) -> list[Observation]:
    """A run that is attempted or graded again reuses its own turns. Each stays once, marked `replayed`."""
    kept: list[Observation] = []
    places: dict[str | None, int] = {}
    for observation in observations:
        digest = observation.get("request_digest")
        if observation.get("reused") and digest in places:
            kept[places[digest]] = kept[places[digest]] | {"replayed": True}
        else:
            places[digest] = len(kept)
            kept.append(observation)
    return kept
