"""Which rows of a table are the same task, and which tasks belong to one cluster."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from ..errors import AdgtkError
from ..formatting import brief
from .columns import By, find_column, group_numbers, names_in

_NOUN = "(task|question|item|sample|doc|example|problem|instance|case|test|query|q)"
_LIKE_A_TASK_ID = re.compile(rf"({_NOUN}[ _.-]?)?(id|uid|idx|index|no|number)|task|question|item", re.I)


def with_tasks(runs: pd.DataFrame, task: By = None, cluster: str | None = None) -> pd.DataFrame:
    """The table with the columns that `task` and `cluster` name as its `task_id` and `task_cluster`."""
    if not isinstance(runs, pd.DataFrame):
        raise AdgtkError(f"expected a DataFrame of runs, such as lab.runs(NAME), not {brief(runs)}")
    if runs.empty:
        raise AdgtkError("the table has no runs; run the experiment first, or loosen the filter")
    for name in ("task_id", *names_in(task), cluster):
        if name and name in runs.index.names and name not in runs:
            runs = runs.reset_index(name)
    if names_in(task):
        first, *others = (runs[find_column(runs, name)] for name in names_in(task))
        if first.isna().any():
            raise AdgtkError(f"{first.name!r} names the task, but some rows have none; drop or fill them")
        ids = first.astype(str).str.cat([ids.astype(str).array for ids in others], "/") if others else first
        runs = runs.assign(task_id=ids.array).drop(columns="task_hash", errors="ignore")
    if "task_id" in runs and runs["task_id"].dtype == object:  # a CSV file's 7 is a JSON file's "7"
        runs = runs.assign(task_id=runs["task_id"].map(_id_text, na_action="ignore").array)
    if cluster is not None:
        runs = runs.assign(task_cluster=runs[find_column(runs, cluster)].array)
        if "task_id" not in runs:
            require_no_other_task_id(runs, [cluster])
            runs = runs.assign(task_id=range(len(runs)))
        if runs["task_cluster"].groupby(task_numbers(runs)).nunique().max() > 1:
            raise AdgtkError(
                f"a task has several values of {cluster!r}, but belongs to one cluster; "
                f"if ids start again in each cluster, give task=[{cluster!r}, ID]"
            )
    return runs


def _id_text(id: object) -> str:
    return str(int(id) if isinstance(id, float) and id.is_integer() else id)


def require_no_other_task_id(runs: pd.DataFrame, besides: Collection[str]) -> None:
    """Without `task_id` the rows count as independent, which is wrong if another column names their tasks."""
    if "task_id" in runs:
        return
    for name in (*runs.columns, *runs.index.names):
        if isinstance(name, str) and name not in besides and _LIKE_A_TASK_ID.fullmatch(name):
            values = runs[name] if name in runs else runs.index.get_level_values(name)
            if 1 < values.astype(str).nunique() < len(runs):
                raise AdgtkError(
                    f"the table has no 'task_id', but {name!r} looks like one; "
                    f"give task={name!r}, or drop that column if the rows are independent"
                )


def task_numbers(runs: pd.DataFrame) -> np.ndarray:
    """A number from 0 for each row, equal where the task is: its `dataset`, `task_id` and `task_hash`.

    The hash covers the content, so it keeps apart an edited task, and two datasets that both count from 1.
    A row with no hash takes the last one of its id, from its own experiment if that has one.
    """
    ids = group_numbers(runs, ["dataset", "task_id"])
    if "task_hash" not in runs:
        return ids
    hashes = runs["task_hash"].reset_index(drop=True)
    if hashes.isna().any():
        for keys in ([ids, group_numbers(runs, ["experiment_name"])], [ids]):
            hashes = hashes.fillna(hashes.groupby(keys).transform("last"))
    return group_numbers(pd.DataFrame({"id": ids, "content": hashes}), ["id", "content"])


def cluster_numbers(runs: pd.DataFrame, tasks: np.ndarray) -> np.ndarray:
    """A number for each row, equal where the task's cluster is. A task in no cluster is its own."""
    if "task_cluster" not in runs:
        return tasks
    names = runs["task_cluster"].groupby(tasks).transform("last")
    found = group_numbers(runs.assign(task_cluster=names.array), ["dataset", "task_cluster"])
    return np.where(names.isna(), found.max() + 1 + tasks, found)
