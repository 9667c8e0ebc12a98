import pandas as pd
import pytest

from adgtk_nb import Blueprint


def questions(passages, each):
    texts = [f"Passage {n}. " + "More text. " * 20 for n in range(passages) for _ in range(each)]
    inputs = [f"q{n}" for n in range(len(texts))]
    return pd.DataFrame({"input": inputs, "expected": "a", "passage": texts, "category": "reading"})


def planned(lab, frame, **columns):
    dataset = {"id": lab.save(frame, "d").stem, "columns": columns}
    return lab.plan(Blueprint(agent="reference", dataset=dataset, timeout_seconds=60))


@pytest.mark.parametrize(("passages", "each", "clusters"), [(5, 2, 5), (4, 3, 0), (9, 1, 0)])
def test_five_long_texts_that_tasks_share_are_clusters_and_the_plan_says_so(empty, passages, each, clusters):
    plan = planned(empty, questions(passages, each))
    assert len({task.cluster for task in plan.experiment.tasks} - {None}) == clusters
    assert [finding.code for finding in plan.findings] == (["cluster_assumed"] if clusters else [])


@pytest.mark.parametrize(("column", "clusters"), [(None, 0), ("passage", 5), ("category", 1)])
def test_naming_the_cluster_changes_nothing_else(empty, column, clusters):
    default, named = planned(empty, questions(5, 2)), planned(empty, questions(5, 2), cluster=column)
    assert len({task.cluster for task in named.experiment.tasks} - {None}) == clusters
    assert named.pins == default.pins and not named.findings


def test_runs_have_a_short_cluster_and_an_empty_cell_is_one_by_itself(empty):
    frame = questions(2, 2)
    frame.loc[2:, "passage"] = None
    clusters = empty.run(planned(empty, frame, cluster="passage"))["task_cluster"]
    assert sorted(clusters.value_counts()) == [1, 1, 2] and clusters.str.len().max() < 20
