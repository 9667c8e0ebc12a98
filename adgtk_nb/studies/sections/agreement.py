"""The report's check of the grader: how it agrees with the user's labels, and where it does not."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...formatting import count, join
from ...stats.grader_agreement import agreement_estimates
from ..analysis import Analysis
from ..display_names import MISSING, Scale, describe, excerpt
from ..labels import FEWEST_TASKS, answer_ids, corrected_measurements, has_answer
from ..report_blocks import Block, details, heading, paragraph, table

_MOST_ANSWERS = 40
_RATE = Scale("rate", is_rate=True)


def agreement(analysis: Analysis) -> Iterator[Block]:
    runs = analysis.runs.reset_index(drop=True)
    if "label" not in runs or runs["label"].isna().all():
        judged = runs[runs["model_labelled"].astype(bool) & has_answer(runs) & (runs["n_items"] == 0)]
        if len(judged):
            advice = f"To check the judge, label a sample of the answers with {labeller_call(judged)}."
            yield paragraph(advice, "caption")
        return
    # Labels belong to runs, even where the analysis is of their items.
    data = corrected_measurements(runs, "passed", analysis.by)
    passes = Analysis(analysis.evidence, analysis.grouping, data)
    names = np.array([describe(level) or "All" for level in passes.labels])
    answers = runs.assign(level=data.level, name=names[data.level])
    # Runs of an experiment that gave the same answer to a task share one label.
    answers["answer"] = runs["experiment_name"].astype(object) + "/" + answer_ids(runs)
    answers = answers[data.usable & has_answer(runs)]
    yield heading("The grader against your labels")
    yield paragraph(" ".join(_basis(answers, is_corrected=bool(passes.corrected_by))))
    yield from _figures(passes, answers.dropna(subset="sample_label"))
    yield from _differing(answers.dropna(subset="label"), analysis.grouping.noun)


def labeller_call(runs: pd.DataFrame) -> str:
    return f"Labeller(lab, {str(runs['experiment_name'].iloc[0])!r})"


def _basis(answers: pd.DataFrame, is_corrected: bool) -> Iterator[str]:
    """Which labels count, and which do not."""
    used = answers["sample_label"].notna()
    n_used, n_tasks = answers.loc[used, ["answer", "task_id"]].nunique()
    yield f"The random sample has your labels on {count(n_used, 'answer')} to {count(n_tasks, 'task')}."
    if others := answers.dropna(subset="label")["answer"].nunique() - n_used:
        yield (
            f"The figures leave out {count(others, 'label')} from outside it, "
            "or from beyond a gap that skipped answers or later runs left in it."
        )
    if len(answers) and not is_corrected:
        least_labelled = answers.iloc[used.groupby(answers["level"]).transform("sum").argsort()]
        yield (
            f"A correction needs labels on {FEWEST_TASKS} of its tasks for every variant, with few answers "
            f"skipped; go on with {labeller_call(least_labelled)}."
        )


def _figures(passes: Analysis, sample: pd.DataFrame) -> Iterator[Block]:
    if sample.empty:
        return
    noun, grader = passes.grouping.noun.capitalize(), passes.uncorrected
    labels = passes.table["sample_label"].to_numpy()
    rates, agreements = [], []
    for level in np.unique(sample["level"]):
        own = sample[sample["level"] == level]
        name = own["name"].iloc[0]
        found = agreement_estimates(grader.data, labels, own.index.to_numpy())
        shares = [_RATE.with_interval(found[key]) for key in ("agreement", "false_pass", "false_fail")]
        kappa = f"{found['kappa'].value:.2f}".replace("nan", MISSING)
        agreements.append([name, *shares, kappa, f"{own['answer'].nunique():,}"])
        rates.append([name, *(_RATE.with_interval(it.means[level]) for it in (grader, passes))])
    if passes.corrected_by:
        yield table([noun, "Pass rate by the grader", "Corrected by your labels"], rates)
    yield table([noun, "Agreement", "False passes", "False fails", "Kappa", "Labels"], agreements)
    yield paragraph(
        "False passes are the share of the answers labelled wrong that the grader passed, and false fails "
        "the share of those labelled right that it failed. Kappa is 0 for agreement by chance and 1 for "
        "full agreement. 95% intervals are in brackets.",
        "caption",
    )


def _differing(labelled: pd.DataFrame, noun: str) -> Iterator[Block]:
    differing = labelled[labelled["label"] != labelled["passed"]]
    names = differing.sort_values("level").groupby("answer")["name"].unique()
    differing = differing.drop_duplicates("answer")
    # Each level in turn, so that a list that is cut still has them all.
    shown = differing.iloc[differing.groupby("level").cumcount().argsort(kind="stable")[:_MOST_ANSWERS]]
    rows = []
    for _, run in shown.sort_values("level", kind="stable").iterrows():
        verdicts = ["pass", "fail"] if run["passed"] else ["fail", "pass"]
        texts = map(excerpt, run[["input", "expected", "output"]])
        rows.append([join(names[run["answer"]]), *texts, *verdicts])
    if rows:
        header = [noun.capitalize(), "Task", "Expected", "Answer", "Grader", "Label"]
        cut = f"{len(rows)} are shown." if len(differing) > len(rows) else ""
        title = f"The grader and your label differ on {count(len(differing), 'answer')}"
        yield details(title, [table(header, rows, len(header))], cut)
