"""Tasks that share a passage or the like, and so are not independent."""

from collections import Counter
from dataclasses import replace

from ..blueprint.schema.task import Task
from .cells import short_digest

LONG_TEXT = 100  # characters
FEWEST_CLUSTERS = 5


def cluster_name(text: str | None) -> str | None:
    """A short label as it is, and a digest in place of a long text."""
    if text is None or len(text) < LONG_TEXT:
        return text
    return "c-" + short_digest(text)


def shared_text_column(tasks: list[Task]) -> str | None:
    """The field of long texts that most tasks share with another. Of several, that with the fewest texts."""
    long = {name for task in tasks[:100] for name in task.fields if len(_text(task, name) or "") >= LONG_TEXT}
    sizes = {}
    for name in sorted(long):
        texts = Counter(filter(None, (_text(task, name) for task in tasks)))
        shared = [times for text, times in texts.items() if times > 1 and len(text) >= LONG_TEXT]
        if len(shared) >= FEWEST_CLUSTERS and 2 * sum(shared) >= len(tasks):
            sizes[name] = len(texts)
    return min(sizes, key=sizes.__getitem__, default=None)


def with_clusters(tasks: list[Task], *, guess: bool) -> list[Task]:
    """With `guess`, by their `shared_text_column`. A task whose cell is empty is a cluster by itself."""
    column = shared_text_column(tasks) if guess else None
    if column is not None:
        tasks = [replace(task, cluster=cluster_name(_text(task, column))) for task in tasks]
    if not any(task.cluster for task in tasks):
        return tasks
    return [task if task.cluster else replace(task, cluster=f"task {task.id}") for task in tasks]


def _text(task: Task, column: str) -> str | None:
    value = task.fields.get(column)
    return value.strip() if isinstance(value, str) else None
