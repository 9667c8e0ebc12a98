"""A run's journal: what has happened so far, one line an event, so that a crash loses none of it.

The run's process and the runner both append. Once the manifest is written the journal is removed.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..redaction import redact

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


@dataclass
class Record:
    """A journal's events. The lists gather; for the rest the last event counts."""

    observation: list[dict[str, Any]] = field(default_factory=list)
    response: list[dict[str, Any]] = field(default_factory=list)
    series: list[dict[str, Any]] = field(default_factory=list)
    item: list[dict[str, Any]] = field(default_factory=list)
    answer: dict[str, Any] | None = None
    grading: dict[str, Any] | None = None
    result: dict[str, Any] | None = None
    fatal: str | None = None
    ending: dict[str, Any] | None = None
    attempts: int = 1


def read_journal(folder: Path) -> Record:
    record, path = Record(), folder / JOURNAL
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            event, data = json.loads(line)
        except ValueError:
            continue
        if event == "attempt":  # starts afresh, but what the last one spent still counts
            record = Record(observation=record.observation, attempts=record.attempts + 1)
        elif isinstance(gathered := getattr(record, event), list):
            gathered.append(data)
        else:
            setattr(record, event, data)
    return record
