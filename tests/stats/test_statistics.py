import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from adgtk_nb import AdgtkError, compare, pass_at_k, summarize, tasks_needed


def interval(result):
    return tuple(result[["ci_low", "ci_high"]].iloc[0])


def pairs(before, after, metric="passed"):
    return pd.DataFrame(
        {"task_id": f"t{task}", "factor_knowledge": knowledge, metric: value}
        for knowledge, values in ((False, before), (True, after))
        for task, value in enumerate(values)
    )


def paired_counts(both, only_before, only_after, neither):
    return pairs(
        [1] * (both + only_before) + [0] * (only_after + neither),
        [1] * both + [0] * only_before + [1] * only_after + [0] * neither,
    )


@pytest.mark.parametrize("has_tasks", [True, False])
@pytest.mark.parametrize(("passes", "n", "expected"), [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611))])
def test_a_rate_has_wilsons_published_interval(passes, n, expected, has_tasks):
    runs = pd.DataFrame(
        {"passed": [1] * passes + [0] * (n - passes), "task_id": range(n) if has_tasks else None}
    )
    result = summarize(runs)
    assert interval(result) == approx(expected, abs=5e-5)
    assert result.method[0] == f"{'tasks' if has_tasks else 'runs'} are the unit; Wilson"


def test_unpaired_rates_have_newcombes_published_interval():
    runs = pd.DataFrame({"arm": ["a"] * 70 + ["b"] * 80, "passed": [1] * 56 + [0] * 14 + [1] * 48 + [0] * 32})
    result = compare(runs, by="arm", baseline="b")
    assert interval(result) == approx((0.0524, 0.3339), abs=5e-5)
    assert (result.n_pairs[0], result.n_unpaired[0]) == (0, 150)
    assert result.method[0].startswith("unpaired, runs are the unit")


def test_paired_rates_have_the_published_interval_and_mid_p():
    result = compare(paired_counts(59, 6, 16, 80))
    assert (result.difference[0], *interval(result)) == approx((0.0621, 0.0046, 0.1186), abs=5e-5)
    assert result.p_value[0] == approx(0.03469, abs=5e-6)
    assert (result.n_pairs[0], result.n_unpaired[0]) == (161, 0)


def test_results_have_the_by_columns_and_then_the_promised_ones():
    runs = paired_counts(3, 1, 4, 2)
    assert " ".join(summarize(runs, by="knowledge")) == (
        "knowledge mean ci_low ci_high n_runs n_tasks n_errors n_excluded method"
    )
    assert " ".join(compare(runs, by=["factor_knowledge"])) == (
        "factor_knowledge difference ci_low ci_high p_value p_adjusted n_pairs n_unpaired n_errors method"
    )
    assert " ".join(pass_at_k(runs, 1, by="knowledge")) == (
        "knowledge pass_at_k pass_at_k_ci_low pass_at_k_ci_high "
        "pass_all_k pass_all_k_ci_low pass_all_k_ci_high"
    )


def test_a_factor_named_like_a_result_column_keeps_its_prefix():
    runs = paired_counts(3, 1, 4, 2).rename(columns={"factor_knowledge": "factor_method"})
    result = compare(runs, by="method")
    assert result.factor_method.tolist() == [True]
    assert result.method[0].startswith("paired")


def test_repeating_the_same_answers_adds_no_certainty():
    once = paired_counts(3, 1, 4, 2)
    often = pd.concat([once] * 5)
    assert interval(summarize(often, by="knowledge")) == approx(interval(summarize(once, by="knowledge")))
    pd.testing.assert_frame_equal(compare(often), compare(once))


def test_a_task_with_more_repetitions_weighs_no_more():
    runs = pd.DataFrame({"task_id": ["a"] * 9 + ["b"], "passed": [1] * 9 + [0]})
    assert summarize(runs)["mean"][0] == approx(0.5)


def test_zeros_and_ones_are_a_rate_under_any_name():
    runs = pd.DataFrame({"metric_valid": [True] * 20})
    assert interval(summarize(runs, "valid")) == approx((0.8389, 1), abs=5e-5)


def test_symmetric_metrics_match_scipy():
    half = np.random.default_rng(0).normal(size=(2, 6))
    before, after = np.hstack([half, -half]) + np.array([[0], [0.4]])
    runs = pairs(before, after, "score")
    assert interval(summarize(runs, "score", "knowledge")) == approx(
        tuple(stats.ttest_1samp(before, 0).confidence_interval())
    )
    for table, test in (
        (runs, stats.ttest_rel(after, before)),
        (runs.drop(columns="task_id"), stats.ttest_ind(after, before, equal_var=False)),
        (runs.assign(task_id="only"), stats.ttest_ind(after, before, equal_var=False)),
    ):
        result = compare(table, "score")
        assert (result.p_value[0], *interval(result)) == approx((test.pvalue, *test.confidence_interval()))


@pytest.mark.parametrize("values", [[0.4], [1], [0.7] * 5, [0.1 + 0.2, 0.3, 0.3], [np.nan, np.inf]])
def test_too_little_data_or_variation_gives_no_interval(values):
    result = summarize(pd.DataFrame({"score": values}), "score")
    assert np.isnan(interval(result)).all()
    assert "no " in result.method[0]


def test_a_constant_difference_gives_no_interval_despite_rounding():
    before = np.array([1000.1, 2000.2, 3000.7])
    result = compare(pairs(before, before + 0.1, "score"), "score")
    assert result.difference[0] == approx(0.1)
    assert result[["ci_low", "ci_high", "p_value", "p_adjusted"]].isna().all(axis=None)


def test_losing_all_tasks_but_one_does_not_make_runs_the_unit():
    runs = pd.DataFrame({"task_id": ["a"] * 9 + ["b"], "passed": [1] * 9 + [None]})
    assert np.isnan(interval(summarize(runs))).all()


def test_many_comparisons_get_holms_correction():
    rng = np.random.default_rng(1)
    runs = pd.DataFrame(
        {"task_id": task, "depth": depth, "score": depth / 4 + rng.normal() if depth < 4 else None}
        for task, depth in product(range(20), range(5))
    )
    result = compare(runs, "score", by="depth")
    tested = result.dropna().sort_values("p_value")
    assert tested.p_adjusted.tolist() == approx(np.maximum.accumulate(tested.p_value * [3, 2, 1]).tolist())
    assert result.method[3] == "not compared: this level has no usable run"


def test_compare_groups_by_the_varying_factors_else_the_experiment():
    runs = paired_counts(3, 1, 4, 2).assign(factor_model="small", experiment_name="a")
    assert compare(runs).columns[:2].tolist() == ["knowledge", "difference"]
    off = runs[~runs.factor_knowledge]
    two = pd.concat([off, off.assign(experiment_name="b").drop(columns="factor_model")])
    assert compare(two).experiment.tolist() == ["b"]
    with pytest.raises(AdgtkError, match="by=NAME"):
        compare(off)


def test_one_level_gives_no_comparison():
    result = compare(pairs([1, 0], []), by="knowledge")
    assert result.empty
    assert result.difference.dtype == float


def test_pass_at_k_follows_the_definitions():
    runs = pd.DataFrame({"passed": [1] * 3 + [0] * 7})
    assert pass_at_k(runs, 5).pass_at_k[0] == approx(0.9167, abs=5e-5)
    assert pass_at_k(runs, 2).pass_all_k[0] == approx(0.0667, abs=5e-5)


@pytest.mark.parametrize("apart", ["task_id", "variant_id"])
def test_pass_at_k_never_mixes_tasks_or_variants(apart):
    runs = pd.DataFrame({apart: ["a"] * 4 + ["b"] * 4, "passed": [1] * 4 + [0] * 4})
    assert pass_at_k(runs, 4).loc[0, ["pass_at_k", "pass_all_k"]].tolist() == approx([0.5, 0.5])


def test_pass_at_k_warns_of_tasks_with_too_few_runs():
    runs = pd.DataFrame({"task_id": ["a", "a", "b", "b"], "passed": [1, 0, 0, None]})
    with pytest.warns(UserWarning, match="left out 1 of 2"):
        assert pass_at_k(runs, 2).pass_at_k[0] == 1


@pytest.mark.parametrize(
    ("values", "k", "message"),
    [
        ([1, 0], 3, "more than 2 usable runs"),
        ([1, 0], 0, "1 or more"),
        ([1, 0], 1.5, "1.5"),
        ([0.5], 1, "0 and 1"),
    ],
)
def test_pass_at_k_refuses_what_it_cannot_estimate(values, k, message):
    with pytest.raises(AdgtkError, match=message):
        pass_at_k(pd.DataFrame({"passed": values}), k)


@pytest.mark.filterwarnings("ignore:the pilot is too small")
def test_tasks_needed_matches_the_published_example():
    needed = tasks_needed(pairs([0, 0, 0], [-1 / 3, 0, 1 / 3], "score"), "score", 0.03)
    assert (needed, type(needed)) == (969, int)


@pytest.mark.filterwarnings("ignore:the pilot is too small")
def test_tasks_needed_takes_no_function():
    with pytest.raises(AdgtkError, match="the name of a column"):
        tasks_needed(pairs([0, 0, 0], [1, 2, 4], "score"), lambda table: table.score.median(), 0.03)


def test_tasks_needed_is_for_the_noisiest_comparison():
    runs = pd.DataFrame({"task_id": [1, 2, 3] * 3, "arm": list("aaabbbccc")})
    runs["score"] = [0, 0, 0, -0.1, 0, 0.1, -1 / 3, 0, 1 / 3]
    assert tasks_needed(runs, "score", -0.03, by="arm") == 969


@pytest.mark.parametrize("is_rate", [True, False])
def test_the_safer_number_from_a_small_pilot_is_enough_three_times_in_four(is_rate, recwarn):
    warnings.simplefilter("always")
    rng = np.random.default_rng(0)
    variance = 0.3 if is_rate else 1
    enough = []
    for _ in range(80):
        steps = rng.choice([-1, 0, 1], 12, p=[0.15, 0.7, 0.15]) if is_rate else rng.normal(size=12)
        pilot = pairs(np.maximum(-steps, 0), np.maximum(steps, 0))
        recwarn.clear()
        advised = tasks_needed(pilot, "passed", 0.1, by="knowledge")
        for warning in recwarn:
            advised = int(str(warning.message).rpartition("plan for ")[2].replace(",", ""))
        enough.append(advised >= 785 * variance)
    assert np.mean(enough) >= 0.75


@pytest.mark.filterwarnings("error")
def test_only_a_small_pilot_gives_a_warning():
    assert tasks_needed(paired_counts(70, 30, 30, 70), "passed", 0.1) == 237
    with pytest.warns(UserWarning, match=r"too small to be sure that 165 tasks are enough; plan for 2\d\d"):
        tasks_needed(paired_counts(6, 1, 2, 6), "passed", 0.1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[-2, 1], [1.5, 1.5], [-0.5, -0.5]])
def test_no_values_make_numpy_warn(values):
    runs = pd.DataFrame({"task_id": ["a", "b"], "score": values})
    assert summarize(runs, "score")["mean"].item() == np.mean(values)


def test_an_edited_task_is_not_paired_with_its_earlier_self():
    runs = pairs([0, 0, 0], [1, 1, 1]).assign(task_hash=["a", "b", "c", "a", "b", "edited"])
    assert compare(runs)[["n_pairs", "n_unpaired"]].iloc[0].tolist() == [2, 2]
    assert compare(runs.assign(task_hash=["a", "b", "c", None, None, None]))["n_pairs"].item() == 3


def test_a_pilot_with_no_disagreement_does_not_promise_a_tiny_study():
    assert tasks_needed(paired_counts(50, 0, 0, 50), "passed", 0.1) == 71


@pytest.mark.parametrize(
    ("runs", "difference", "message"),
    [
        (paired_counts(3, 1, 4, 2), 0, "other than zero"),
        (paired_counts(3, 1, 4, 2), "0.1", "must be a number"),
        (paired_counts(3, 1, 4, 2), 10, "for 10 points give 0.1"),
        (paired_counts(3, 1, 4, 2).drop(columns="task_id"), 0.1, "at least two tasks"),
        (pairs([2, 3], [3, 4]), 0.1, "same amount on every task"),
    ],
)
def test_tasks_needed_refuses_what_it_cannot_estimate(runs, difference, message):
    with pytest.raises(AdgtkError, match=message):
        tasks_needed(runs, "passed", difference)
