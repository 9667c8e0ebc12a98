"""The report's check of the grader: how it agrees with the user's labels, and where it does not."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...formatting import count, shorten
from ...stats.estimates import level_mean
from ...stats.grader_agreement import agreement_estimates
from ...stats.intervals import Estimate
from ...stats.measurements import measurements
from ..analysis import Analysis
from ..display_names import MISSING, Scale, describe
from ..labels import FEWEST_TASKS, can_correct, has_answer, shown_text
from ..report_blocks import Block, details, heading, paragraph, table

_MOST_ANSWERS = 40
_RATE = Scale("rate", is_rate=True)


def agreement(analysis: Analysis) -> Iterator[Block]:
    runs = analysis.runs.reset_index(drop=True)
    if "label" not in runs or runs["label"].isna().all():
        judged = runs[runs["model_labelled"].astype(bool) & (runs["n_items"] == 0)]
        if len(judged):
            call = f"Labeller(lab, {str(judged['experiment_name'].iloc[0])!r})"
            yield paragraph(f"To check the judge, label a sample of its answers with {call}.", "caption")
        return
    graded = measurements(runs, "passed", analysis.by)
    answered = graded.usable & has_answer(runs)
    labels = runs["sample_label"].where(answered).to_numpy()
    yield heading("The grader against your labels")
    yield paragraph(" ".join(_basis(runs[answered], can_correct(runs, "passed", analysis.by))))

    names = [describe(level) or "All" for level in graded.levels.to_dict("records") or [{}]]
    corrected = measurements(runs, "passed", analysis.by, labels="sample_label")
    rows = []
    for level, name in enumerate(names):
        if len(labelled := np.flatnonzero((graded.level == level) & ~np.isnan(labels))):
            found = agreement_estimates(graded, labels, labelled)
            kappa = f"{found['kappa'].value:.2f}".replace("nan", MISSING)
            shares = [_share(found[key]) for key in ("agreement", "false_pass", "false_fail")]
            rates = [_share(level_mean(data, level)) for data in (graded, corrected)]
            rows.append([name, f"{len(labelled):,}", *shares, kappa, *rates])
    if rows:
        header = [analysis.grouping.noun.capitalize(), "Labels", "Agreement", "False passes", "False fails"]
        yield table([*header, "Kappa", "Grader's rate", "Corrected rate"], rows)
        yield paragraph(
            "False passes are a share of the answers labelled as fails, and false fails of those labelled "
            "as passes. Kappa is 0 for agreement by chance and 1 for full agreement. Intervals are 95%.",
            "caption",
        )

    differing = runs[answered & runs["label"].notna() & (runs["label"] != runs["passed"])]
    rows = [
        [
            names[graded.level[place]],
            *map(_cell, run[["input", "expected", "output"]]),
            *_verdicts(run["passed"]),
        ]
        for place, (_, run) in zip(differing.index, differing.head(_MOST_ANSWERS).iterrows(), strict=False)
    ]
    if rows:
        header = [analysis.grouping.noun.capitalize(), "Task", "Expected", "Answer", "Grader", "Label"]
        cut = f"The first {len(rows)} are shown." if len(differing) > len(rows) else ""
        title = f"The grader and your label differ on {count(len(differing), 'answer')}"
        yield details(title, [table(header, rows, len(header))], cut)


def _basis(runs: pd.DataFrame, is_enough: bool) -> Iterator[str]:
    """Which labels count, and which do not."""
    used = runs["sample_label"].notna()
    tasks = runs.loc[used, "task_id"]
    size = f"{count(len(tasks), 'answer')} to {count(tasks.nunique(), 'task')}"
    yield f"The random sample has your labels on {size}."
    if not is_enough:
        yield f"The finding is not corrected until each row has {FEWEST_TASKS} labelled tasks."
    if missing := int((runs["task_id"].isin(tasks) & ~used).sum()):
        yield f"Those tasks have {count(missing, 'more answer')} to label."
    if others := int((runs["label"].notna() & ~used).sum()):
        yield f"The figures leave out {count(others, 'label')} from outside that sample."


def _share(one: Estimate) -> str:
    text = _RATE.value(one.value, one.width)
    return f"{text} ({_RATE.interval(one.low, one.high)})" if one.has_interval else text


def _verdicts(passed: float) -> list[str]:
    return ["pass", "fail"] if passed else ["fail", "pass"]


def _cell(value: object) -> str:
    return shorten(" ".join(shown_text(value).split()), 200, middle=True)
