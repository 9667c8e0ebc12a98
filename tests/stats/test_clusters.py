"""Which rows are one task, and clusters of tasks as the unit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from pytest import approx
from scipy import stats

from adgtk_nb import AdgtkError, Task, agreement, compare, effects, pass_at_k, plots, summarize, tasks_needed
from adgtk_nb.datasets.selection import seeded_order
from adgtk_nb.stats.methods.intervals import by_cluster
from adgtk_nb.stats.stopping_rule import Rule, in_stopping_order, replay


def passages(known, size=8, count=6):
    """Each model knows so many of the passages, and answers every question on those."""
    return pd.DataFrame(
        {"factor_model": model, "task_id": task, "task_cluster": task // size, "passed": task // size < most}
        for model, most in known.items()
        for task in range(size * count)
    )


def width(result, name=""):
    return (result[f"{name}ci_high"] - result[f"{name}ci_low"]).iloc[0]


def test_a_difference_on_one_passage_is_no_finding():
    runs = passages({"a": 2, "b": 3})
    assert compare(runs, cluster="task_id").p_value[0] < 0.05
    row = compare(runs).iloc[0]
    assert row.difference == approx(1 / 6) and row.p_value > 0.2 and "6 clusters" in row.method
    assert summarize(runs, by="model").n_clusters.tolist() == [6, 6]
    assert compare(passages({"a": 5, "b": 20}, count=30)).p_value[0] < 0.001


def test_every_statistic_allows_for_clusters(monkeypatch):
    monkeypatch.setattr("adgtk_nb.stats.methods.bootstrap._RESAMPLES", 100)
    runs = passages({"a": 10, "b": 14}, count=30)
    runs["label"] = runs.passed.astype(float).where(runs.task_id % 3 == 0)
    runs["judge"] = runs.task_cluster < 20
    for spread in (
        lambda **keys: width(summarize(runs, by="model", **keys)),
        lambda **keys: width(summarize(runs, by="model", labels="label", **keys)),
        lambda **keys: width(compare(runs, labels="label", **keys)),
        lambda **keys: width(compare(runs, lambda table: table.passed.mean(), **keys)),
        lambda **keys: width(effects(runs, **keys)),
        lambda **keys: width(pass_at_k(runs, 1, "model", **keys), "pass_at_k_"),
        lambda **keys: width(agreement(runs, "passed", "judge", **keys), "agreement_"),
        lambda **keys: tasks_needed(runs, "passed", 0.05, **keys),
        lambda **keys: np.ptp(plots.differences(runs, ax=Figure().subplots(), **keys).get_xlim()),
    ):
        assert spread() > 1.3 * spread(cluster="task_id")


def test_clusters_of_one_size_give_the_usual_cluster_robust_interval():
    half = np.random.default_rng(0).normal(size=30)
    runs = pd.DataFrame({"score": [*half, *-half], "passage": np.arange(60) // 5})
    fit = sm.OLS(runs.score, np.ones(60)).fit("pinv", "cluster", {"groups": runs.passage}, use_t=True)
    result = summarize(runs, "score", cluster="passage")
    assert [result.ci_low[0], result.ci_high[0]] == approx(fit.conf_int().iloc[0].tolist())


def test_uneven_clusters_keep_the_mean_over_tasks_and_get_the_jackknifes_error():
    values, clusters = np.random.default_rng(0).normal(size=21), np.repeat(np.arange(6), np.arange(1, 7))
    without = np.array([values[clusters != left_out].mean() for left_out in range(6)])
    units = by_cluster(values, clusters)
    assert (units.mean(), stats.sem(units)) == approx((values.mean(), np.sqrt(5 * without.var())))


def test_tasks_in_no_cluster_are_independent_and_one_cluster_gives_no_interval():
    runs = passages({"a": 2, "b": 3})
    pd.testing.assert_frame_equal(compare(runs.assign(task_cluster=None)), compare(runs, cluster="task_id"))
    assert np.isnan(
        [width(function(runs.assign(task_cluster="all"))) for function in (summarize, compare)]
    ).all()


@pytest.mark.parametrize("name", ["question_id", "id", "doc_id", "Sample ID", "qid", "question", "testIdx"])
def test_a_column_that_looks_like_a_task_id_must_be_named(name):
    runs = passages({"a": 2, "b": 3}).drop(columns="task_cluster")
    theirs = runs.rename(columns={"task_id": name})
    for table in (theirs, theirs.set_index(name)):
        with pytest.raises(AdgtkError, match=f"task='{name}'"):
            compare(table)
        pd.testing.assert_frame_equal(compare(table, task=name), compare(runs))
    assert "unpaired" in compare(theirs.assign(**{name: range(len(runs))})).method[0]


def test_ids_that_start_again_are_other_tasks():
    runs = passages({"a": 2, "b": 3}).rename(columns={"task_cluster": "subject"})
    runs["task_id"] %= 8
    assert compare(runs, task=["subject", "task_id"]).n_pairs[0] == 48
    for column in ("dataset", "task_hash"):
        assert compare(runs.rename(columns={"subject": column})).n_pairs[0] == 48
    with pytest.raises(AdgtkError, match=r"give task=\['subject', ID\]"):
        compare(runs, cluster="subject")


def test_stopping_goes_by_whole_clusters():
    tasks = [Task(str(number), cluster=str(number % 20)) for number in range(200)]
    ordered, clusters = in_stopping_order(tasks, 0)
    assert [task.cluster for task in ordered] == [task.cluster for task in ordered[::10] for _ in range(10)]
    rule = Rule("best", 200, clusters=clusters)
    assert rule.looks[:3] == [30, 40, 50]
    # The first three clusters favour one variant outright, and the others neither.
    scores = np.array([clusters < 3, clusters < 0], dtype=float)[..., None]
    assert replay(scores, np.full(2, 200), Rule("best", 200)).is_decided
    assert not replay(scores, np.full(2, 200), rule).dropped
    alone = [Task(str(number)) for number in range(50)]
    assert in_stopping_order(alone, 3)[0] == seeded_order(alone, 3)
