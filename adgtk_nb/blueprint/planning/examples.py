"""The worked examples that `shots` and `shots_from` give a built-in agent."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ...datasets.loading import all_tasks
from ...datasets.selection import check_filters, seeded_order, select_tasks
from ...errors import AdgtkError
from ..schema.blueprint import Blueprint
from ..schema.dataset_request import DatasetRequest
from ..schema.task import Task
from ..schema.values import is_component

# Not `expected_pattern`: an example is to show the working that the pattern cuts from an answer.
_INHERITED = {"columns", "expected_as", "header_row", "encoding", "delimiter", "sheet"}


class Examples(NamedTuple):
    dataset: str
    tasks: list[Task]  # in a seeded order, so that fewer shots are the first of more


def read_examples(root: Path, blueprint: Blueprint, source: Any) -> Examples:
    """`source` is a name or a DataFrame, read like the blueprint's dataset; or a whole `dataset` mapping."""
    is_frame = is_component(source)
    if is_frame:
        source = source["factory_id"]
    if not isinstance(source, dict):
        keys = {"columns", "expected_as"} if is_frame else _INHERITED
        inherited = blueprint.dataset.model_dump(include=keys) if blueprint.dataset else {}
        source = inherited | {"id": source}
    request = DatasetRequest.parse(source)
    tasks = all_tasks(root, request)
    for finding in check_filters(tasks, request):
        raise AdgtkError(finding.message)
    distinct: dict[str, Task] = {}
    for task in seeded_order(select_tasks(tasks, request, blueprint.seed), blueprint.seed):
        if task.expected:
            question = repr((task.input, task.fields.get("choices")))
            distinct.setdefault(question, replace(task, folder=None) if task.folder else task)
    return Examples(request.id, list(distinct.values()))
