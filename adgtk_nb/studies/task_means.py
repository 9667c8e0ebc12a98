"""Each task's mean under each level, and the tasks on which the levels differ most."""

import pandas as pd

from ..stats.measurements import Measurements, find_column


def task_means(data: Measurements) -> pd.DataFrame:
    """A row for each level, and a column for each task id."""
    tasks = data.runs[find_column(data.runs, "task_id")].to_numpy()[data.usable]
    means = pd.Series(data.value[data.usable]).groupby([data.level[data.usable], tasks]).mean()
    return means.unstack().reindex(data.levels.index)


def by_disagreement(means: pd.DataFrame) -> pd.Index:
    """The tasks by falling spread between levels; among equals, first those that break the usual pattern."""
    unusual = means.sub(means.mean(axis=1), axis=0).std().round(12)
    keys = pd.DataFrame({"spread": (means.max() - means.min()).round(12), "unusual": unusual})
    return keys.sort_values(["spread", "unusual"], ascending=False).index
