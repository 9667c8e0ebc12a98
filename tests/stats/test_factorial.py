from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from statsmodels.formula.api import ols

from adgtk_nb import AdgtkError, compare, effects

FULL = list(product((0, 1), repeat=3))


def experiment(variants, tasks=8, noise=0.001):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "task_id": task,
            "factor_a": a,
            "factor_b": b,
            "factor_c": c,
            "score": 10 * task + a + 2 * b + 4 * a * b + rng.normal(0, noise),
            "passed": int(rng.random() < 0.2 + 0.5 * a),
        }
        for (a, b, c), task in product(variants, range(tasks))
    )


def test_a_full_matrix_gives_every_effect():
    result = effects(experiment(FULL), "score")
    assert result.effect.tolist() == ["a", "b", "c", "a × b", "a × c", "b × c"]
    assert result.estimate.tolist() == approx([3, 4, 0, 4, 0, 0], abs=0.01)
    assert (result.ci_high - result.ci_low).between(1e-5, 0.01).all()
    assert result.separable.all()
    assert not any(result.confounded_with)


@pytest.mark.parametrize("metric", ["passed", "score"])
@pytest.mark.parametrize("has_tasks", [True, False])
def test_main_effects_of_a_full_matrix_equal_compare(metric, has_tasks):
    runs = experiment(product((2, 10, 100), (0, 1), (0,)), noise=1).assign(
        baseline=lambda r: r.factor_a == 10
    )
    runs["passed"] = np.random.default_rng(0).integers(0, 2, len(runs))
    runs = runs if has_tasks else runs.drop(columns="task_id")
    main = effects(runs, metric)[:2]
    assert main.level.tolist() == ["2 vs 10", "100 vs 10"]
    expected = compare(runs, metric, by="a")[["difference", "ci_low", "ci_high", "p_value"]]
    assert main[["estimate", "ci_low", "ci_high", "p_value"]].to_numpy() == approx(expected.to_numpy())


def test_one_factor_at_a_time_cannot_separate_interactions():
    result = effects(experiment([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]), "score")
    assert result.estimate.tolist() == approx([1, 2, 0, np.nan, np.nan, np.nan], abs=0.01, nan_ok=True)
    assert result.separable.tolist() == [True] * 3 + [False] * 3
    assert result.method[0].endswith("assumes no interactions")


def test_a_half_matrix_names_the_interaction_that_poses_as_a_main_effect():
    result = effects(experiment([(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)]), "score")
    assert result.confounded_with[:3].tolist() == ["b × c", "a × c", "a × b"]


def test_factors_that_move_together_have_no_effects_of_their_own():
    result = effects(experiment([(0, 0, 0), (0, 0, 1), (1, 1, 0), (1, 1, 1)]), "score")
    assert result.query("separable").effect.tolist() == ["c"]
    assert result.query("not separable").estimate.isna().all()


def test_lost_runs_do_not_let_task_difficulty_pose_as_an_effect():
    runs = experiment(FULL)
    runs.loc[(runs.task_id > 3) & (runs.factor_a + runs.factor_b + runs.factor_c == 3), "score"] = np.nan
    result = effects(runs, "score")
    assert result.estimate.tolist() == approx([3, 4, 0, 4, 0, 0], abs=0.01)
    assert set(result.n_tasks) == {8}


def test_single_runs_match_least_squares():
    runs = experiment(FULL, tasks=1, noise=1)
    centred = runs.filter(like="factor_").sub(0.5).assign(score=runs.score)
    fit = ols("score ~ (factor_a + factor_b + factor_c) ** 2", centred).fit()
    assert effects(runs, "score")[["ci_low", "ci_high"]].to_numpy() == approx(fit.conf_int().to_numpy()[1:])


def test_a_model_with_nothing_left_over_has_no_intervals():
    result = effects(experiment(product((0, 1), (0, 1), (0,)), tasks=1), "score")
    assert result.estimate.notna().all()
    assert result.ci_low.isna().all()


def test_each_experiment_has_its_own_factors():
    first = experiment([(0, 0, 0), (1, 0, 0)]).drop(columns="factor_b").assign(experiment_name="first")
    second = experiment([(0, 0, 0), (0, 1, 0)]).drop(columns="factor_a").assign(experiment_name="second")
    result = effects(pd.concat([first, second]), "score")
    assert result[["experiment", "effect"]].to_numpy().tolist() == [["first", "a"], ["second", "b"]]
    assert result.estimate.tolist() == approx([1, 2], abs=0.01)


def test_a_bare_table_names_its_factors():
    runs = experiment(FULL).rename(columns=lambda name: name.removeprefix("factor_"))
    assert effects(runs, "score", factors=["a", "b"]).estimate.tolist() == approx([3, 4, 4], abs=0.01)
    with pytest.raises(AdgtkError, match="factors="):
        effects(runs, "score")


def test_with_no_usable_run_no_effect_is_estimated():
    result = effects(experiment(FULL).assign(verification="unverified"))
    assert result.estimate.isna().all()
    assert "usable run" in result.method[0]
