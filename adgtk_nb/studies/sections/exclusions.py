"""The report's errors and exclusions: which runs were left out or failed, and why."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...formatting import count, join, shorten
from ...stats.measurements import usable
from ...store.counting import BROKEN
from ..analysis import Analysis, variant_names
from ..report_blocks import Block, details, heading, paragraph, table

_OPEN_ROWS = 12
_MOST_CAUSES = 20
# An outcome or a verification, with its title and what follows from it. A run gets the first that fits.
_KINDS = {
    "infrastructure_error": (
        "Infrastructure error",
        "Infrastructure errors are left out, and a resume makes those runs again.",
    ),
    "evaluation_error": (
        "Evaluation error",
        "Evaluation errors are left out until a regrade grades their answers.",
    ),
    "cancelled": ("Cancelled", "Cancelled runs are left out."),
    "mismatch": (
        "Mismatch",
        "In a mismatch a plugin's signal contradicted the request; the run is left out.",
    ),
    "unverified": (
        "Unverified",
        "In an unverified run no signal confirmed a plugin's value; the run is left out.",
    ),
    "scenario_error": ("Crashed", "A run that crashed has the verdict fail."),
    "timeout": ("Timed out", "A run that timed out has the verdict fail."),
    "no_value": ("No value", "Runs with no value for {metric} are left out of it."),
}


def exclusions(analysis: Analysis) -> Iterator[Block]:
    runs = analysis.evidence.rows
    fits = {kind: runs["outcome"].isin([kind]) | runs["verification"].isin([kind]) for kind in _KINDS}
    if not analysis.evidence.on_items(analysis.metric):
        fits["no_value"] = ~usable(runs, analysis.metric)
    kind = pd.Series(np.select(list(fits.values()), list(fits), ""), runs.index)
    yield heading("Errors and exclusions")
    yield paragraph(" ".join(_totals(analysis, kind)))
    if (kind != "").any():
        yield from _by_variant(analysis, kind)
        yield _by_cause(runs, kind[kind != ""])


def _totals(analysis: Analysis, kind: pd.Series) -> Iterator[str]:
    evidence, verification = analysis.evidence, analysis.evidence.rows["verification"].dropna()
    n_crashed = int(kind.isin(BROKEN).sum())
    totals = {"left out": int((kind != "").sum()) - n_crashed, "crashed or timed out": n_crashed}
    if text := join(f"{number:,} {label}" for label, number in totals.items() if number):
        yield f"Of {count(len(kind), 'run')}: {text}."
    else:
        yield f"None in {count(len(kind), 'run')}."
    if len(verification):
        n_verified = int((verification == "verified").sum())
        yield f"Plugin signals verified {n_verified:,} of the {len(verification):,} that needed one."
    if evidence.on_items(analysis.metric) and (unusable := len(analysis.table) - len(analysis.counted)):
        yield f"{unusable:,} of {count(len(analysis.table), 'item')} have no usable value, and are left out."
    if number := evidence.n_false_starts:
        yield f"Not counted here: {count(number, 'run')} under other setups, which never gave a result."


def _by_variant(analysis: Analysis, kind: pd.Series) -> list[Block]:
    found = [name for name in _KINDS if (kind == name).any()]
    rows = [
        [str(variant), *(f"{(part == name).sum():,} of {len(part):,}" for name in found)]
        for variant, part in kind.groupby(variant_names(analysis.evidence.rows))
        if (part != "").any()
    ]
    titles, explanations = zip(*(_KINDS[name] for name in found), strict=True)
    caption = " ".join(explanations).format(metric=analysis.scale.name)
    blocks = [table(["Variant", *titles], rows), paragraph(caption, "caption")]
    return [details("The counts for each variant", blocks)] if len(rows) > _OPEN_ROWS else blocks


def _by_cause(runs: pd.DataFrame, kind: pd.Series) -> Block:
    folders = runs["run_id"]
    if runs["experiment_name"].nunique() > 1:
        folders = folders + "." + runs["experiment_name"].astype(str)
    errors = runs.loc[kind.index, "error"].map(lambda text: shorten(text, 300, middle=True))
    causes = errors.where(errors != "", kind.map(lambda name: _KINDS[name][0]))
    groups = sorted(folders[kind.index].groupby(causes), key=lambda group: -len(group[1]))
    rows = [[str(cause), join(names, most=8), f"{len(names):,}"] for cause, names in groups[:_MOST_CAUSES]]
    title = "The runs, by cause"
    if len(groups) > _MOST_CAUSES:
        title = f"The {_MOST_CAUSES} most common of {len(groups):,} causes"
    return details(title, [table(["Cause", "Runs", "Count"], rows, 2)])
