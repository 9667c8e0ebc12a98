"""Agents that check an experiment: one is always right, and one does nothing."""

from collections.abc import Iterator
from contextlib import suppress

from ...blueprint.schema.task import Task
from ...blueprint.schema.values import as_text
from ...components.component import Problem
from ...datasets.choice_keys import letters_of, right_choices
from ...errors import AdgtkError
from .. import workspace
from ..context import run_context

_NO_TOKENS = {"token_usage": "unsupported"}


class Reference:
    """Applies the task's own solution. It should pass every task."""

    factory_id = "reference"
    capabilities = _NO_TOKENS | {"workspace": "verified"}

    def solve(self, task: Task) -> str:
        solution = workspace.task_files(task, "solution")
        if solution:
            workspace.overlay(solution, run_context().workspace)
        if any(evaluator.id == "choice" for evaluator in run_context().spec.evaluators):
            with suppress(AdgtkError):  # the evaluator reports a key that cannot be read
                return ", ".join(letters_of(right_choices(task)[0]))
        known = task.fields.get("solution") or task.expected or ""
        return as_text(known[0] if isinstance(known, list) else known)

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        if tasks and not any(map(_has_solution, tasks)):
            yield Problem("no task has an `expected` answer or a `solution`; add them")


def _has_solution(task: Task) -> bool:
    has_files = task.folder and (task.folder / "solution").is_dir()
    return bool(task.expected or task.fields.get("solution") or has_files)


class Noop:
    """Does nothing. It should fail every task."""

    factory_id = "noop"
    capabilities = _NO_TOKENS

    def solve(self, task: Task) -> str:
        return ""
