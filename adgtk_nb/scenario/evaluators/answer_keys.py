"""The `expected` answers of a task, for the evaluators that compare with them."""

from collections.abc import Iterator
from typing import Any

from ...errors import AdgtkError
from ...schema.task import Task


def acceptable_answers(task: Task) -> list[str]:
    listed = task.expected if isinstance(task.expected, list) else [task.expected]
    return [text for text in listed if text and text.strip()]


def expected_answers(task: Task) -> list[str]:
    if not (known := acceptable_answers(task)):
        raise AdgtkError(f"task {task.id!r} has no `expected` answer; add it and regrade")
    return known


class NeedsExpected:
    @staticmethod
    def plan_errors(arguments: dict[str, Any], tasks: list[Task]) -> Iterator[str]:
        if tasks and not any(task.expected for task in tasks):
            yield "no task has an `expected` answer; add that column, or name it in `dataset.columns`"
