"""One question or job of a dataset."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True)
class Task:
    """What an agent is asked to solve.

    Attributes:
        id: unique in its dataset; None when the blueprint has no dataset.
        input: the question, or a task folder's `description.md`.
        expected: the right answer as text, or a list of acceptable ones.
        fields: the dataset's other columns.
        folder: where a folder task keeps `workspace/`, `hidden_tests/` and `solution/`.
    """

    id: str | None = None
    input: str = ""
    expected: str | list[str] | None = None
    category: str | None = None
    difficulty: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
