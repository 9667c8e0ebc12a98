import numpy as np
import pandas as pd
import pytest

from adgtk_nb import AdgtkError, compare, effects, summarize


def table(old, new, **columns):
    rows = {"task_id": [*range(len(old)), *range(len(new))], "passed": [*old, *new]}
    return pd.DataFrame(rows | {"factor_prompt": ["a"] * len(old) + ["b"] * len(new)} | columns)


def verdicts(wins, losses, tasks):
    rest = [1, 0] * ((tasks - wins - losses) // 2)
    return [0] * wins + [1] * losses + rest, [1] * wins + [0] * losses + rest


@pytest.mark.parametrize(
    ("wins", "losses", "tasks", "conclusion"),
    [
        (40, 10, 200, "better"),
        (10, 40, 200, "worse"),
        (10, 10, 200, "undecided"),
        (10, 10, 2000, "no worse"),
        (0, 12, 2000, "no worse"),  # a clear loss, but smaller than the margin
    ],
)
def test_a_margin_gives_a_conclusion(wins, losses, tasks, conclusion):
    assert compare(table(*verdicts(wins, losses, tasks)), margin=0.02).conclusion.tolist() == [conclusion]


def test_there_is_no_conclusion_without_a_margin():
    assert "conclusion" not in compare(table(*verdicts(40, 10, 200)))


def test_the_direction_is_built_in_declared_or_given():
    old = np.random.default_rng(0).normal(100, 5, 60)
    runs = table(old[:30], old[30:] - 20).rename(columns={"passed": "metric_total_tokens"})
    runs["metric_loss"] = runs["metric_total_tokens"]

    assert compare(runs, "total_tokens", margin=1).conclusion[0] == "better"
    assert compare(runs, "loss", margin=1).conclusion[0] == "worse"
    assert compare(runs, "loss", margin=1, lower_is_better=True).conclusion[0] == "better"
    runs.attrs["declared_metrics"] = {"loss": {"direction": "lower_is_better"}}
    assert compare(runs, "loss", margin=1).conclusion[0] == "better"


def test_a_conclusion_does_not_rest_on_lost_runs():
    runs = table(*verdicts(10, 10, 2000), outcome="completed")
    runs.loc[3800:, ["outcome", "passed"]] = "infrastructure_error", np.nan

    assert compare(runs, margin=0.02).ci_low[0] > -0.02
    assert compare(runs, margin=0.02).conclusion[0] == "undecided"


@pytest.mark.parametrize(("tasks", "conclusion"), [(10, "undecided"), (400, "no worse")])
def test_identical_scores_are_no_worse_once_there_are_enough_of_them(tasks, conclusion):
    scores = np.linspace(0.1, 0.9, tasks)
    assert compare(table(scores, scores), margin=0.02).conclusion[0] == conclusion


@pytest.mark.parametrize(("margin", "advice"), [(2, "give 0.02"), (-0.1, "such as 0.02"), ("x", "such as")])
def test_a_margin_that_makes_no_sense_is_refused(margin, advice):
    with pytest.raises(AdgtkError, match=advice):
        compare(table(*verdicts(1, 1, 20)), margin=margin)


def test_within_compares_inside_each_slice_with_one_correction():
    slices = {"algebra": verdicts(12, 2, 60), "geometry": verdicts(2, 20, 60), "logic": verdicts(3, 3, 60)}
    parts = {name: table(*sides, task_category=name) for name, sides in slices.items()}
    runs = pd.concat(part.assign(task_id=name + part.task_id.astype(str)) for name, part in parts.items())

    found = compare(runs, within="task_category", margin=0.02)

    alone = pd.concat([compare(part) for part in parts.values()], ignore_index=True)
    assert list(found.columns[:2]) == ["task_category", "prompt"]
    assert found.task_category.tolist() == list(slices)
    pd.testing.assert_frame_equal(
        *(table[["difference", "ci_low", "p_value", "n_pairs"]] for table in (found, alone))
    )
    assert found.p_adjusted.tolist() == pytest.approx((alone.p_value * [2, 3, 1]).tolist())
    assert found.conclusion.tolist() == ["better", "worse", "undecided"]


def test_within_can_be_another_factor():
    runs = pd.concat([table(*verdicts(20, 0, 40), factor_size=1), table(*verdicts(0, 0, 40), factor_size=2)])
    found = compare(runs, within="size")
    assert found[["size", "prompt", "difference"]].values.tolist() == [[1, "b", 0.5], [2, "b", 0]]
    with pytest.raises(AdgtkError, match="both `within` and in `by`"):
        compare(runs, by="size", within="size")


def test_the_interval_of_a_bounded_metric_stays_within_0_and_1():
    runs = pd.DataFrame({"task_id": range(4), "metric_f1": [1, 1, 1, 0.5]})
    assert summarize(runs, "f1").ci_high[0] > 1
    runs.attrs["declared_metrics"] = {"f1": {"bounded": True}}
    assert summarize(runs, "f1").ci_high[0] == 1


def test_the_effects_on_a_bounded_metric_stay_within_what_is_possible():
    cells = pd.DataFrame({"factor_a": [0, 1, 0, 1], "factor_b": [0, 0, 1, 1]})
    runs = pd.DataFrame({"task_id": ["x", "y"]}).merge(cells, how="cross")
    runs["metric_f1"] = [0.1, 0.9, 0.3, 0.8, 0.9, 0.2, 0.1, 0.7]
    assert (effects(runs, "f1").ci_high > [1, 1, 2]).all()
    runs.attrs["declared_metrics"] = {"f1": {"bounded": True}}
    found = effects(runs, "f1")
    assert list(found.ci_high) == list(-found.ci_low) == [1, 1, 2]
