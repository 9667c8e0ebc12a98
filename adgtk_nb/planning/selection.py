"""Choosing a blueprint's tasks from its dataset."""

from functools import lru_cache
from pathlib import Path

from ..datasets.loading import find_dataset, read_tasks
from ..formatting import brief, suggest
from ..schema.blueprint import DatasetRequest
from ..schema.codes import FileError, Finding
from ..schema.digests import digest_path, digest_text
from ..schema.task import Task
from .resolving import Resolver

_FILTERS = {"categories": "category", "difficulties": "difficulty", "task_ids": "id"}
_READING = {"columns", "encoding", "header_row", "delimiter", "sheet"}


def all_tasks(root: Path, request: DatasetRequest) -> list[Task]:
    path = find_dataset(root, request.id)
    options = request.model_dump_json(include=_READING | {"id"})
    return _read.__wrapped__(path, options, "") if path.is_dir() else _read(path, options, _stamp(path))


def _stamp(path: Path) -> object:
    status = path.stat()
    return (status.st_size, status.st_ctime_ns, status.st_size < 1e6 and digest_path(path))


@lru_cache(maxsize=2)  # the composer plans again at each keystroke
def _read(path: Path, options: str, stamp: object) -> list[Task]:
    return read_tasks(path, **DatasetRequest.model_validate_json(options).model_dump(include=_READING))


def select_tasks(review: Resolver) -> list[Task] | None:
    request = review.blueprint.dataset
    if request is None:
        return [Task()]
    try:
        every = tasks = all_tasks(review.factory.root, request)
    except (FileError, OSError) as error:
        file, line = getattr(error, "file", None), getattr(error, "line", None)
        where = (review.factory.relative(file), line or 1) if file and Path(file).is_file() else ()
        review.findings.append(
            Finding("dataset_invalid", getattr(error, "message", str(error)), ("dataset",), *where)
        )
        return None
    absent = []
    for key, attribute in _FILTERS.items():
        if wanted := dict.fromkeys(getattr(request, key)):
            present = dict.fromkeys(filter(None, (getattr(task, attribute) for task in every)))
            tasks = [task for task in tasks if getattr(task, attribute) in wanted]
            unknown = [value for value in wanted if value not in present]
            hint = "the filters must all hold, so loosen one"
            if unknown:
                hint = suggest(unknown[0], list(present)[:1000], f"no task has a {attribute}")
                message = f"no task of {request.id!r} has the {attribute} {brief(unknown[0])}; {hint}"
                absent.append(Finding("dataset_invalid", message, ("dataset", key)))
            if not tasks:
                message = f"no task of {request.id!r} is left after `{key}: {brief(list(wanted))}`; {hint}"
                review.refuse("dataset_selection_empty", message, ("dataset", key))
                return None
    review.findings += absent
    if absent:
        return None
    return _sample(tasks, request.sample, review.blueprint.seed)


def _sample(tasks: list[Task], size: int | None, seed: int) -> list[Task]:
    """By a hash of each id, so that a larger sample contains the smaller, and its runs stand."""
    if size is None or size >= len(tasks):
        return tasks
    drawn = set(sorted((task.id for task in tasks), key=lambda id: digest_text(f"{seed}:{id}"))[:size])
    return [task for task in tasks if task.id in drawn]
