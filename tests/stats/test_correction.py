"""`labels=` and `agreement`. benchmarks/coverage.py measures their coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from adgtk_nb import AdgtkError, agreement, compare, summarize


def runs_of(tasks=1000, labelled=100, false_pass=(0.05, 0.4), seed=0):
    """Two models that are truly as good as each other, at 40%, and a grader that is kinder to the second."""
    rng = np.random.default_rng(seed)
    ease, parts = rng.beta(0.4, 0.6, tasks), []
    for model, share in zip("ab", false_pass, strict=True):
        true = rng.random(tasks) < ease
        columns = {"true": true * 1.0, "passed": (true | (rng.random(tasks) < share)) * 1.0}
        parts.append(pd.DataFrame({"task_id": range(tasks), "model": model, **columns}))
    runs = pd.concat(parts, ignore_index=True)
    return runs.assign(label=runs["true"].where(runs["task_id"] < labelled))


def holds(table, truth, prefix=""):
    return ((table[f"{prefix}ci_low"] <= truth) & (truth <= table[f"{prefix}ci_high"])).all()


def width(table):
    return table["ci_high"] - table["ci_low"]


def test_labels_remove_a_difference_that_only_the_grader_sees():
    runs = runs_of()
    assert compare(runs, by="model")["ci_low"].item() > 0.1
    corrected = compare(runs, by="model", labels="label")
    assert holds(corrected, 0) and corrected["p_value"].item() > 0.05
    assert corrected["method"].item() == "paired on task; PPI++ with 100 labelled tasks"
    assert not holds(summarize(runs, by="model"), 0.4)
    assert holds(summarize(runs, by="model", labels="label"), 0.4)


def test_a_good_grader_makes_the_interval_narrower_than_the_labels_alone():
    runs = runs_of(false_pass=(0.05, 0.05))
    for function in (summarize, compare):
        corrected, alone = function(runs, by="model", labels="label"), function(runs, "label", by="model")
        assert (width(corrected) < 0.8 * width(alone)).all()


def test_the_estimate_is_the_labels_mean_moved_by_the_tuned_weight():
    runs = pd.DataFrame({"task_id": range(8), "passed": [1, 1, 1, 0, 1, 0, 0, 0]})
    runs["label"] = [1, 1, 0, 0, *[None] * 4]
    slope = stats.linregress([1, 1, 1, 0, 0, 1], [1, 1, 0, 0, 0, 1]).slope  # with two tasks that agree
    assert summarize(runs, labels="label")["mean"].item() == pytest.approx(0.5 + slope * (0.5 - 0.75))


@pytest.mark.parametrize("labelled_passes", [0, 1, 10])
def test_labels_that_agree_everywhere_leave_the_graders_figure(labelled_passes):
    runs = pd.DataFrame({"task_id": range(200), "model": "a", "passed": [1] * 16 + [0] * 184})
    runs["label"] = runs.passed.where(runs.task_id.between(16 - labelled_passes, 45 - labelled_passes))
    assert summarize(runs, labels="label")["mean"].item() == pytest.approx(0.08)
    both = pd.concat([runs, runs.assign(model="b", passed=0, label=runs.label * 0)])
    assert compare(both, by="model", labels="label").difference.item() == pytest.approx(-0.08)


def test_with_every_task_labelled_the_grader_plays_no_part():
    runs = runs_of(tasks=60)
    for function in (summarize, compare):
        corrected = function(runs, by="model", labels="label")
        pd.testing.assert_frame_equal(corrected, function(runs, "true", by="model"))


def test_repeating_the_runs_of_a_task_adds_no_certainty():
    runs = runs_of(tasks=200, labelled=40)
    for function in (summarize, compare):
        once, thrice = (function(pd.concat([runs] * times), by="model", labels="label") for times in (1, 3))
        np.testing.assert_allclose(once[["ci_low", "ci_high"]], thrice[["ci_low", "ci_high"]])


def test_a_score_is_corrected_like_a_rate():
    rng = np.random.default_rng(0)
    true = rng.normal(5, 2, 500)
    runs = pd.DataFrame({"task_id": range(500), "score": true + 1 + rng.normal(0, 0.3, 500), "label": true})
    runs.loc[40:, "label"] = None
    corrected = summarize(runs, "score", labels="label")
    assert holds(corrected, 5) and width(corrected).item() < 0.7 * width(summarize(runs, "label")).item()


def test_a_level_without_labels_has_no_estimate():
    runs = runs_of(tasks=100, labelled=30)
    runs.loc[runs["model"] == "b", "label"] = None
    summary = summarize(runs, by="model", labels="label")
    assert summary["mean"].isna().tolist() == [False, True]
    assert "fewer than 2 tasks are labelled" in summary["method"][1]
    assert compare(runs, by="model", labels="label")["difference"].isna().all()


def test_agreement_matches_the_textbook_figures():
    counts = {(1, 1): 40, (1, 0): 15, (0, 1): 10, (0, 0): 35, (1, None): 50}
    runs = pd.DataFrame([pair for pair, n in counts.items() for _ in range(n)], columns=["passed", "label"])
    row = agreement(runs.assign(task_id=runs.index), "passed", "label").iloc[0]
    assert row[["agreement", "false_pass", "false_fail", "n"]].tolist() == [0.75, 0.3, 0.2, 100]
    for name, part, whole in (("agreement", 75, 100), ("false_pass", 15, 50), ("false_fail", 10, 50)):
        interval = row[[f"{name}_ci_low", f"{name}_ci_high"]].tolist()
        assert interval == pytest.approx(proportion_confint(part, whole, method="wilson"))
    theirs = cohens_kappa([[40, 15], [10, 35]])
    assert row["kappa"] == pytest.approx(theirs.kappa)
    assert [row["kappa_ci_low"], row["kappa_ci_high"]] == pytest.approx(
        [theirs.kappa_low, theirs.kappa_upp], abs=0.03
    )


def test_agreement_shows_a_bias_that_differs_by_variant():
    table = agreement(runs_of(), "passed", "label", by="model")
    assert holds(table, np.array([0.05, 0.4]), "false_pass_")
    assert table["false_pass_ci_high"][0] < table["false_pass_ci_low"][1]
    assert table["false_fail"].tolist() == [0, 0] and (table["false_fail_ci_high"] > 0).all()


def test_agreement_compares_two_judges_and_takes_the_task_as_the_unit():
    runs = (
        runs_of(tasks=100)
        .query("model == 'b'")
        .rename(columns={"passed": "passed_kind", "true": "passed_strict"})
    )
    once, often = (
        agreement(pd.concat([runs] * times), "passed_kind", "passed_strict").iloc[0] for times in (1, 5)
    )
    assert once["agreement"] == (runs["passed_kind"] == runs["passed_strict"]).mean()
    assert often["n"] == 5 * once["n"] == 500
    assert often["agreement_ci_low"] == pytest.approx(once["agreement_ci_low"])


def test_what_cannot_be_measured_is_missing():
    row = agreement(pd.DataFrame({"task_id": range(9), "passed": 1, "label": 1})).iloc[0]
    assert row["agreement"] == 1 and row[["kappa", "false_pass"]].isna().all()


def test_agreement_needs_verdicts():
    runs = runs_of(tasks=10)
    with pytest.raises(AdgtkError, match="'task_id' has values other than 0 and 1"):
        agreement(runs, "task_id")
    with pytest.raises(AdgtkError, match="no column 'label'"):
        agreement(runs.drop(columns="label"))
