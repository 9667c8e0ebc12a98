"""The `expected` answers of a task, for the evaluators that compare with them."""

from collections.abc import Iterator
from typing import Any

from ...blueprint.schema.task import Task
from ...components.component import Problem
from ...datasets.choice_keys import AmbiguousKey
from ...errors import AdgtkError
from ...formatting import brief
from ..results import Score


def acceptable_answers(task: Task) -> list[str]:
    listed = task.expected if isinstance(task.expected, list) else [task.expected]
    return [text for text in listed if isinstance(text, str) and text.strip()]


def expected_answers(task: Task) -> list[str]:
    known = acceptable_answers(task)
    if known:
        return known
    if task.expected and isinstance(task.expected, dict):
        raise AdgtkError(
            f"task {task.id!r} expects a mapping; name its part in `dataset.columns`, "
            f"as in `expected: COLUMN.{next(iter(task.expected))}`"
        )
    raise AdgtkError(f"task {task.id!r} has no `expected` answer; add it and regrade")


def key_score(passed: bool, task: Task) -> Score:
    """A fail's note gives the answer key."""
    return Score(passed, note="" if passed else f"expected {brief(task.expected)}")


def unreadable(kind: str) -> Score:
    return Score(False, note=f"no one final {kind} could be found in the answer", problem="unreadable")


class NeedsExpected:
    version = 2  # raise it when verdicts change, so that a resume grades again

    @staticmethod
    def read_key(task: Task) -> Any:
        """The task's `expected` in the form that the evaluator compares with, or an AdgtkError."""
        return expected_answers(task)

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        if tasks and not any(task.expected for task in tasks):
            yield Problem(
                "no task has an `expected` answer; add that column, or name it in `dataset.columns`"
            )
        errors = []
        for task in tasks:
            try:
                self.read_key(task)
            except AmbiguousKey as error:
                yield Problem(str(error), code="expected_unusable")
                return
            except AdgtkError as error:
                errors.append(error)
        if errors:
            reads_some = len(errors) < len(tasks)
            share = f"{len(errors):,} of {len(tasks):,} answer keys" if reads_some else "any answer key"
            yield Problem(
                f"it cannot read {share}: {errors[0]}", code="expected_unusable", warning=reads_some
            )
