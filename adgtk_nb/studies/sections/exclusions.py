"""The report's errors and exclusions: which runs were left out or failed, and why."""

from collections.abc import Iterator

import pandas as pd

from ...formatting import count, join, shorten
from ...stats.levels import group_numbers
from ...stats.measurements import factor_columns, usable
from ..analysis import Analysis, variant_names
from ..display_names import CAUSES
from ..report_blocks import Block, details, heading, paragraph, table

_MOST_CAUSES = 20
_EXPLANATIONS = {
    "infrastructure_error": "A resume makes the lost runs again.",
    "evaluation_error": "A resume or a regrade grades the answers that have no grade.",
    "mismatch": "A run was not as requested if a plugin's signal contradicted the request.",
    "unverified": "A run is unverified if no signal confirmed a plugin's value.",
}


def exclusions(analysis: Analysis) -> Iterator[Block]:
    runs = analysis.evidence.rows
    on_items = analysis.evidence.on_items(analysis.metric)
    counts = usable(runs.assign(any=1), "any" if on_items else analysis.metric)
    causes = runs["cause"].map(CAUSES).astype(object)
    causes = causes.where(causes.notna() | counts, f"no value for {analysis.scale.name}")
    yield heading("Errors and exclusions")
    totals = {"left out": (~counts).sum(), "counted, with a known fault": causes[counts].count()}
    text = join(f"{number:,} {label}" for label, number in totals.items() if number)
    summary = f"Of {count(len(runs), 'run')}: {text}." if text else f"None in {count(len(runs), 'run')}."
    yield paragraph(" ".join([summary, *_other_counts(analysis)]))
    if not text:
        return
    columns = causes + counts.map({True: "", False: " (left out)"})
    names = variant_names(runs)
    sizes = names.value_counts()
    in_order = names.iloc[group_numbers(runs, ["experiment_name", *factor_columns(runs)]).argsort()].unique()
    by_variant = pd.crosstab(names, columns).reindex(in_order, fill_value=0)
    rows = [[name, *(f"{n:,} of {sizes[name]:,}" for n in row)] for name, *row in by_variant.itertuples()]
    header = ["Variant", *(str(title).capitalize() for title in by_variant)]
    yield table(header, rows, title="The counts for each variant")
    if explained := " ".join(text for cause, text in _EXPLANATIONS.items() if cause in runs["cause"].array):
        yield paragraph(explained, "caption")
    yield _by_cause(runs, causes.dropna())


def _other_counts(analysis: Analysis) -> Iterator[str]:
    evidence, verification = analysis.evidence, analysis.evidence.rows["verification"].dropna()
    if len(verification):
        n_verified = int((verification == "verified").sum())
        yield f"Plugin signals verified {n_verified:,} of the {len(verification):,} that needed one."
    if evidence.on_items(analysis.metric) and (unusable := len(analysis.table) - len(analysis.counted)):
        yield f"{unusable:,} of {count(len(analysis.table), 'item')} have no usable value, and are left out."
    if number := evidence.n_false_starts:
        yield f"Not counted here: {count(number, 'run')} under other setups, which never gave a result."


def _by_cause(runs: pd.DataFrame, kind: pd.Series) -> Block:
    folders = runs["run_id"]
    if runs["experiment_name"].nunique() > 1:
        folders = folders + "." + runs["experiment_name"].astype(str)
    errors = runs.loc[kind.index, "error"].map(lambda text: shorten(text, 300, middle=True))
    causes = errors.where(errors != "", kind)
    groups = sorted(folders[kind.index].groupby(causes), key=lambda group: -len(group[1]))
    rows = [[str(cause), join(names, most=8), f"{len(names):,}"] for cause, names in groups[:_MOST_CAUSES]]
    title = "The runs, by cause"
    if len(groups) > _MOST_CAUSES:
        title = f"The {_MOST_CAUSES} most common of {len(groups):,} causes"
    return details(title, [table(["Cause", "Runs", "Count"], rows, 2)])
