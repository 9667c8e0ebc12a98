from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from adgtk_nb.stats.methods.intervals import Arm, holm, one_mean, paired, unpaired_rates


def counted(passes, n):
    return Arm.of_runs((np.arange(n) < passes) * 1.0)


def assert_agrees(estimate):
    assert -1 <= estimate.low <= estimate.value <= estimate.high <= 1
    assert estimate.high - estimate.low > 1e-3
    assert (estimate.p_value < 0.05) == (estimate.low > 0 or estimate.high < 0)


def test_wilson_matches_statsmodels_and_is_widened_only_next_to_the_ends():
    for passes in range(31):
        arm = counted(passes, 30)
        assert arm.wilson(stats.norm.ppf(0.975)) == pytest.approx(
            proportion_confint(passes, 30, method="wilson")
        )
        assert ("widened" in one_mean(arm, is_rate=True).method) == (passes in (1, 2, 28, 29))


@pytest.mark.parametrize("n", [10, 11, 20, 50])
def test_a_rate_is_covered_nine_times_in_ten_at_worst(n):
    truths = np.linspace(0.001, 0.999, 999)
    estimates = [one_mean(counted(passes, n), is_rate=True) for passes in range(n + 1)]
    coverage = sum(
        stats.binom.pmf(passes, n, truths) * ((estimate.low <= truths) & (truths <= estimate.high))
        for passes, estimate in enumerate(estimates)
    )
    assert coverage.min() >= 0.90
    assert coverage.mean() >= 0.94


def test_correlated_repetitions_keep_their_coverage():
    rng = np.random.default_rng(0)
    trials = rng.binomial(5, rng.beta(0.3, 0.7, (2000, 10))) / 5
    estimates = [one_mean(Arm.of_tasks(means, 50), is_rate=True) for means in trials]
    assert 0.93 <= np.mean([estimate.low <= 0.3 <= estimate.high for estimate in estimates]) <= 0.98


@pytest.mark.parametrize("n", [2, 3, 5, 12])
def test_the_test_and_the_interval_agree_on_every_small_table(n):
    for both, wins, losses in product(range(n + 1), repeat=3):
        if (neither := n - both - wins - losses) >= 0:
            arm, base = np.repeat([[1.0, 1, 0, 0], [1, 0, 1, 0]], [both, wins, losses, neither], axis=1)
            assert_agrees(paired(Arm.of_tasks(arm, n), Arm.of_tasks(base, n), is_rate=True))
    for passes, base_passes in product(range(n + 1), repeat=2):
        assert_agrees(unpaired_rates(counted(passes, n), counted(base_passes, n)))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=2, max_size=40))
def test_the_test_and_the_interval_agree_with_repetitions(passes):
    arm, base = (Arm.of_tasks(side / 5, 5 * len(passes)) for side in np.array(passes).T)
    assert_agrees(paired(arm, base, is_rate=True))


@pytest.mark.parametrize("n", [2, 3])
def test_a_handful_of_verdicts_shows_no_difference(n):
    assert unpaired_rates(counted(n, n), counted(0, n)).p_value >= 0.05
    assert paired(counted(n, n), counted(0, n), is_rate=True).p_value >= 0.05
    nearly_all = Arm.of_tasks(np.array([0.8] + [1.0] * (n - 1)), 5 * n)
    assert paired(nearly_all, Arm.of_tasks(np.zeros(n), 5 * n), is_rate=True).p_value >= 0.05


def test_an_overwhelming_difference_has_a_tiny_p_value():
    assert 0 < paired(counted(5000, 5000), counted(0, 5000), is_rate=True).p_value < 1e-100


@pytest.mark.parametrize("n", [3, 6, 20])
def test_the_test_and_the_interval_agree_over_variants(n):
    rng = np.random.default_rng(0)
    for lead in np.linspace(0, 0.5, 200):
        arm, base = (Arm.of_runs(rng.binomial(2, 0.5 + side * lead, n) / 2) for side in (1, -1))
        found = paired(arm, base, is_rate=True, over_variants=True)
        assert (found.p_value < 0.05) == (found.low > 0 or found.high < 0)
        assert -1 <= found.low <= found.value <= found.high <= 1
        assert n > 4 or found.p_value >= 0.05


@pytest.mark.parametrize("p", [[0.3], [0.04, np.nan, 0.01, 0.04, 0.011, 0.6, 0.9, 0], [np.nan, 0.02, 0.03]])
def test_holm_matches_statsmodels_and_leaves_out_tests_that_could_not_be_made(p, monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # statsmodels calls it, which is slow in a large process
    adjusted = holm(p)
    made = ~np.isnan(p)
    assert np.isnan(adjusted[~made]).all()
    assert adjusted[made] == pytest.approx(multipletests(np.array(p)[made], method="holm")[1])
