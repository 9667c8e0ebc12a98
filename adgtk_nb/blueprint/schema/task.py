"""One question or job of a dataset."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .values import as_text


@dataclass(frozen=True, slots=True)
class Task:
    """What an agent is asked to solve.

    Attributes:
        id: unique in its dataset; None when the blueprint has no dataset.
        input: the question as text or as chat messages, or a task folder's `description.md`.
        expected: the right answer as text, a list of acceptable ones, or a mapping for your own evaluator.
        fields: the dataset's other columns, and the `choices` of a multiple-choice question.
        folder: where a folder task keeps `workspace/`, `hidden_tests/` and `solution/`.
        cluster: what it shares with other tasks, such as a passage, so that they are not independent.
        key_readings: how its dataset names the right choice: `letter`, `text`, `index0` or `index1`.
    """

    id: str | None = None
    input: str | list[dict[str, Any]] = ""
    expected: str | list[str] | dict[str, Any] | None = None
    category: str | None = None
    difficulty: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    cluster: str | None = None
    key_readings: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @property
    def text(self) -> str:
        """The input as text: for chat messages, their contents with a blank line between them."""
        if isinstance(self.input, str):
            return self.input
        return "\n\n".join(as_text(message["content"]) for message in self.input if message.get("content"))

    def __str__(self) -> str:
        """The input alone, so that a prompt such as `f"Solve: {task}"` does not give the answer away."""
        return self.text
