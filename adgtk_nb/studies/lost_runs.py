"""Leaving lost runs out favours a slow or flaky variant, so every claim is checked with them as fails."""

import pandas as pd

from ..stats.intervals import Estimate
from ..stats.measurements import find_column, usable
from ..store.counting import BROKEN, NO_VERDICT
from .display_names import Scale


def is_lost(runs: pd.DataFrame, metric: str) -> pd.Series:
    """True for each run that does not count because an error, a crash or a cancel ended it."""
    outcome = runs.get("outcome", pd.Series("completed", runs.index))
    return outcome.isin([*NO_VERDICT, *BROKEN]) & ~usable(runs, metric)


def lost_as_fails(runs: pd.DataFrame, metric: str, labels: str | None = None) -> list[pd.DataFrame]:
    """The table in which lost runs count, with the worst value: a fail, or the worst that was seen.

    There are two if nobody declared which end of the metric is the worst, and none if no run was lost.
    """
    lost, column, scale = is_lost(runs, metric), find_column(runs, metric), Scale.of(runs, metric)
    if not lost.any():
        return []
    values = pd.to_numeric(runs[column].astype(object)).astype(float)
    possible = pd.Series([0, 1]) if scale.is_rate else values[usable(runs, metric)]
    worst = {1: [possible.min()], -1: [possible.max()], 0: [possible.min(), possible.max()]}[scale.sign]
    cleared = {name: runs[name].mask(lost) for name in ("outcome", "verification") if name in runs}
    if labels:  # on the labelled tasks, a lost run is as wrong by its label as by its verdict
        labels = find_column(runs, labels)
        labelled = runs["task_id"].isin(runs.loc[runs[labels].notna(), "task_id"])
        cleared[labels] = runs[labels].astype(float).mask(lost & labelled, worst[0])
    return [runs.assign(**cleared, **{column: values.mask(lost, value)}) for value in worst]


def stands(estimate: Estimate, as_fails: list[Estimate]) -> bool:
    """Whether a difference is shown, in one direction, both without the lost runs and with them."""
    return all(one.is_significant and one.value * estimate.value > 0 for one in [estimate, *as_fails])
