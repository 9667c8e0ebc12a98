"""Ordering tasks by their means, in a table with a row for each level and a column for each task."""

import pandas as pd


def by_disagreement(means: pd.DataFrame) -> pd.Index:
    """The tasks by falling spread between levels; among equals, first those that break the usual pattern."""
    unusual = means.sub(means.mean(axis=1), axis=0).std().round(12)
    keys = pd.DataFrame({"spread": (means.max() - means.min()).round(12), "unusual": unusual})
    return keys.sort_values(["spread", "unusual"], ascending=False).index
