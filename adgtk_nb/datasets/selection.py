"""Choosing a blueprint's tasks from its dataset: filtering and sampling."""

from collections.abc import Iterator
from pathlib import Path

from ..blueprint.schema.codes import Finding
from ..blueprint.schema.dataset_request import DatasetRequest
from ..blueprint.schema.digests import digest_text
from ..blueprint.schema.object_ids import ObjectId
from ..blueprint.schema.task import Task
from ..formatting import brief, suggest
from .cells import format_of
from .clusters import shared_text_column
from .column_mapping import column_mapping
from .loading import GRID_SUFFIXES, find_dataset

_FILTERS = {"categories": "category", "difficulties": "difficulty", "task_ids": "id"}


def select_tasks(tasks: list[Task], request: DatasetRequest, seed: int) -> list[Task]:
    """The tasks that pass every filter, or a sample of them, in the dataset's order."""
    tasks = _filtered(tasks, request)
    if request.sample is None or request.sample >= len(tasks):
        return tasks
    sampled = {task.id for task in seeded_order(tasks, seed)[: request.sample]}
    return [task for task in tasks if task.id in sampled]


def seeded_order(tasks: list[Task], seed: int) -> list[Task]:
    """By a hash of each id, so that a larger sample contains the smaller, and its runs are reused."""
    return sorted(tasks, key=lambda task: digest_text(f"{seed}:{task.id}"))


def _filtered(tasks: list[Task], request: DatasetRequest) -> list[Task]:
    for key, attribute in _FILTERS.items():
        wanted = set(getattr(request, key))
        tasks = [task for task in tasks if not wanted or getattr(task, attribute) in wanted]
    return tasks


def check_header(root: Path, tasks: list[Task], request: DatasetRequest) -> Iterator[Finding]:
    """In a file with no header, `columns` can name the cells of the first task, which is then lost."""
    if request.header_row is not None or isinstance(request.id, ObjectId):
        return
    names = {ours: theirs[0] for ours, theirs in column_mapping(request.columns).items()}
    is_question = len(names.get("input", "").split()) > 4
    is_answer = "expected" in names and any(task.expected == names["expected"] for task in tasks[:1000])
    if (is_question or is_answer) and format_of(find_dataset(root, request.id)) in GRID_SUFFIXES:
        message = (
            f"the header of {request.id!r} looks like a task, which would be lost; set `header_row: 0` and "
            "name the columns by number, or if it is the header, set `header_row` to its line"
        )
        yield Finding("dataset_header_doubtful", message, ("dataset", "columns"))


def check_clusters(tasks: list[Task], request: DatasetRequest) -> Iterator[Finding]:
    """Says which column clusters the tasks, if the blueprint did not name it."""
    if tasks[0].cluster and "cluster" not in column_mapping(request.columns):
        column = shared_text_column(tasks)
        message = (
            f"tasks share texts in {column!r}, so the statistics take each text as one cluster; "
            f"confirm it with `cluster: {column}` in dataset.columns, or turn it off with `cluster: null`"
        )
        yield Finding("cluster_assumed", message, ("dataset",))


def check_filters(tasks: list[Task], request: DatasetRequest) -> list[Finding]:
    """The first value that no task has; otherwise, filters that together leave no task."""
    code = "dataset_invalid" if _filtered(tasks, request) else "dataset_selection_empty"
    for key, attribute in _FILTERS.items():
        present = dict.fromkeys(filter(None, (getattr(task, attribute) for task in tasks)))
        unknown = [value for value in getattr(request, key) if value not in present]
        if unknown:
            hint = suggest(unknown[0], list(present)[:1000], f"no task has a {attribute}")
            message = f"no task of {request.id!r} has the {attribute} {brief(unknown[0])}; {hint}"
            return [Finding(code, message, ("dataset", key))]
    message = f"no task of {request.id!r} passes all of the filters; loosen one"
    return [Finding(code, message, ("dataset",))] if code == "dataset_selection_empty" else []
