"""The worked examples that `shots` and `shots_from` give a built-in agent."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..datasets.selection import all_tasks, check_filters, seeded_order, select_tasks
from ..errors import AdgtkError
from ..schema.blueprint import Blueprint
from ..schema.dataset_request import DatasetRequest
from ..schema.task import Task

# Not `expected_pattern`: an example is to show the working that the pattern cuts from an answer.
_INHERITED = {"columns", "header_row", "encoding", "delimiter", "sheet"}


class Examples(NamedTuple):
    dataset: str
    tasks: list[Task]  # in a seeded order, so that fewer shots are the first of more


def read_examples(root: Path, blueprint: Blueprint, source: Any) -> Examples:
    """`source` is a dataset's name, which is read like the blueprint's own, or a whole `dataset` mapping."""
    if not isinstance(source, dict):
        inherited = blueprint.dataset.model_dump(include=_INHERITED) if blueprint.dataset else {}
        source = inherited | {"id": source}
    request = DatasetRequest.parse(source)
    tasks = all_tasks(root, request)
    if finding := next(check_filters(tasks, request), None):
        raise AdgtkError(finding.message)
    distinct: dict[str, Task] = {}
    for task in seeded_order(select_tasks(tasks, request, blueprint.seed), blueprint.seed):
        if task.expected:
            question = repr((task.input, task.fields.get("choices")))
            distinct.setdefault(question, replace(task, folder=None) if task.folder else task)
    return Examples(request.id, list(distinct.values()))
