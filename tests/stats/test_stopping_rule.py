import numpy as np
import pandas as pd
import pytest

from adgtk_nb import compare, effects, summarize
from adgtk_nb.blueprint.planning.interim_looks import looks, significance_level
from adgtk_nb.stats.stopping_rule import Rule, difference, replay

TASKS = 400


def verdicts(*rates, repetitions=1, seed=0, tasks=TASKS):
    draws = np.random.default_rng(seed).random((len(rates), tasks, repetitions))
    return (draws < np.reshape(rates, (-1, 1, 1))).astype(float)


def decide(scores, goal="best", **options):
    tasks = scores.shape[1]
    return replay(scores, np.full(len(scores), tasks), Rule(goal, tasks, **options))


def table(scores, standing=None):
    """The runs that the rule would have made."""
    variant, task, repetition = np.indices(scores.shape).reshape(3, -1)
    runs = pd.DataFrame({"factor_model": variant, "task_id": task, "repetition": repetition})
    runs = runs.assign(passed=scores.ravel(), planned_tasks=scores.shape[1])
    if standing is None:
        return runs
    return runs[
        task < np.array([standing.needs(one, scores.shape[1]) for one in range(len(scores))])[variant]
    ]


def test_best_drops_the_worst_first_and_keeps_those_that_it_cannot_tell_apart():
    standing = decide(verdicts(0.1, 0.65, 0.8, 0.8))
    assert standing.running == (2, 3)
    assert standing.dropped[0].tasks < standing.dropped[1].tasks
    assert {drop.tasks for drop in standing.dropped.values()} <= set(looks(TASKS))


@pytest.mark.parametrize("noise", [0, 0.1])
def test_lower_can_be_better(noise):
    scores = verdicts(0.2, 0.7) + np.random.default_rng(1).normal(0, noise, (2, TASKS, 1))
    assert decide(scores, lower_is_better=True).running == (0,)
    assert decide(scores, "difference", lower_is_better=True).dropped[1].reason == "worse"


def test_difference_keeps_the_baseline_for_as_long_as_another_variant_needs_it():
    standing = decide(verdicts(0.1, 0.5, 0.9, 0.5), "difference", baseline=1)
    assert {variant: drop.reason for variant, drop in standing.dropped.items()} == {0: "worse", 2: "better"}
    assert standing.needs(1, TASKS) == standing.needs(3, TASKS) == TASKS


def test_a_margin_ends_a_comparison_of_equals():
    scores = verdicts(0.5)[[0, 0]]
    assert not decide(scores, "difference").dropped
    standing = decide(scores, "difference", margin=0.1)
    assert standing.dropped[1].reason == "within the margin"
    assert compare(table(scores, standing), margin=0.1).conclusion[0] == "no worse"


def test_scores_that_rarely_differ_are_not_taken_for_equal_after_a_few_tasks():
    scores = np.random.default_rng(0).random((1, TASKS, 1))[[0, 0]]
    scores[1, 3] += 0.001
    scores[1, 40::10] -= 0.8  # a true loss of 0.07
    assert decide(scores, "difference", margin=0.05).dropped[1].reason == "worse"


def test_later_tasks_change_no_earlier_decision_and_a_look_waits_for_its_runs():
    scores = verdicts(0.1, 0.6, 0.8)
    whole, rule = decide(scores), Rule("best", TASKS)
    first = whole.dropped[0].tasks
    scores[0, first:] = 1
    assert decide(scores) == whole
    assert not replay(scores, np.array([TASKS, first - 1, TASKS]), rule).dropped
    assert replay(scores, np.full(3, TASKS), rule, replay(scores, np.full(3, first), rule)) == whole


@pytest.mark.parametrize("goal", ["best", "difference"])
def test_a_drop_does_not_rest_on_lost_runs(goal):
    scores = verdicts(0.5, 0.5)
    scores[0][scores[0] == 0] = np.nan  # it loses every run that it would have failed
    assert compare(table(scores)).p_value[0] < 1e-9
    assert not decide(scores, goal).dropped
    scores[0] = np.nan
    assert not decide(scores, goal).dropped


def test_a_few_lost_runs_do_not_hold_up_a_large_difference():
    scores = verdicts(0.2, 0.8)
    scores[:, ::25] = np.nan
    assert decide(scores).dropped[0].tasks < 80


@pytest.mark.parametrize("repetitions", [1, 3])
def test_compare_gives_the_rules_own_interval_and_confirms_each_drop(repetitions):
    scores = verdicts(0.5, 0.3, 0.7, 0.9, repetitions=repetitions)
    scores[1, 5, 0] = np.nan
    standing = decide(scores, "difference")
    found = compare(table(scores, standing)).set_index("model")
    assert len(standing.dropped) == 3
    for variant, drop in standing.dropped.items():
        own = difference(scores[[variant, 0], : drop.tasks], True, significance_level(drop.tasks, TASKS))
        assert found.loc[variant, ["ci_low", "ci_high"]].tolist() == pytest.approx([own.low, own.high])
    assert found.p_adjusted.max() < 0.05


@pytest.mark.parametrize("function", [summarize, compare, effects])
@pytest.mark.parametrize("tasks", [48, TASKS])
def test_every_interval_allows_for_the_looks(function, tasks):
    runs = table(verdicts(0.5, 0.6)).query(f"task_id < {tasks}")
    stopped, fixed = function(runs), function(runs.drop(columns="planned_tasks"))
    assert stopped.ci_low[0] < fixed.ci_low[0] < fixed.ci_high[0] < stopped.ci_high[0]
    assert "allows for the looks" in stopped.method[0]


def test_the_p_value_of_a_stopped_experiment_agrees_with_its_interval():
    rows = pd.concat(
        compare(table(verdicts(0.4, 0.7, seed=seed))[lambda runs: runs.task_id < 60]) for seed in range(20)
    )
    assert 0 < (rows.p_value < 0.05).sum() < 20
    assert (rows.p_value < 0.05).equals(rows.ci_low > 0)


def test_a_mean_over_several_variants_uses_only_the_tasks_that_all_of_them_have():
    scores = verdicts(0.1, 0.9, 0.9)
    standing = decide(scores)
    pooled = summarize(table(scores, standing))
    assert pooled.n_tasks[0] == standing.dropped[0].tasks
    assert pooled["mean"][0] == pytest.approx(scores[:, : standing.dropped[0].tasks].mean())


def test_equal_variants_are_rarely_dropped():
    drops = [bool(decide(verdicts(0.5, 0.5, 0.5, seed=seed, tasks=100)).dropped) for seed in range(200)]
    assert np.mean(drops) <= 0.05
