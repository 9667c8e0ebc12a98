"""A function of a table as the metric, and metrics that are skewed."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from adgtk_nb import AdgtkError, compare, summarize


def times(size=60):
    rng = np.random.default_rng(0)
    hardness = rng.normal(10, 3, size)
    seconds = np.concatenate([hardness, hardness + rng.normal(0.5, 0.5, size)])
    return pd.DataFrame(
        {"factor_model": np.repeat(["a", "b"], size), "task_id": [*range(size)] * 2, "s": seconds}
    )


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr("adgtk_nb.stats.methods.bootstrap._RESAMPLES", 30)


def limits(result):
    return result.iloc[0][["ci_low", "ci_high"]].tolist()


@pytest.mark.parametrize("columns", [[], ["task_id"]], ids=["paired", "unpaired"])
def test_a_mean_as_a_function_gets_about_the_interval_of_its_column(columns):
    runs = times().drop(columns=columns)
    for function in [compare] if columns else [summarize, compare]:
        usual = limits(function(runs, "s", by="model"))
        assert limits(function(runs, lambda table: table.s.mean(), by="model")) == approx(
            usual, abs=np.ptp(usual) / 10
        )


def test_the_function_gets_each_levels_usable_runs_and_the_result_is_seeded(few_resamples):
    runs = times().assign(outcome="completed")
    runs.loc[:9, "outcome"] = "infrastructure_error"
    with pytest.warns(UserWarning, match="10 of 60 runs of model=a were lost"):
        first, again = (compare(runs, lambda table: table.s.median(), margin=1) for _ in range(2))
    pd.testing.assert_frame_equal(first, again)
    assert first.difference[0] == approx(runs.s[70:].median() - runs.s[10:60].median())


def test_a_function_that_gives_no_number_is_a_clear_error_or_has_no_interval(few_resamples):
    with pytest.raises(AdgtkError, match="must return one number"):
        summarize(times(), lambda table: table.s)
    assert "gave no number" in summarize(times(5), lambda table: table.s[table.task_id == 0].mean()).method[0]


def test_a_skewed_metric_is_widened_to_halls_limit_on_its_long_side():
    values = np.exp(np.random.default_rng(1).normal(size=30))
    low, high = limits(summarize(pd.DataFrame({"s": values}), "s"))
    assert low == approx(stats.ttest_1samp(values, 0).confidence_interval().low)
    gap, skew = (values.mean() - high) / values.std(ddof=1), stats.skew(values, bias=False)
    cubic = gap + skew * gap**2 / 3 + skew**2 * gap**3 / 27 + skew / (6 * 30)
    assert np.sqrt(30) * cubic == approx(stats.t.ppf(0.025, 29))


def test_the_p_value_of_a_skewed_difference_agrees_with_its_interval():
    values = np.exp(np.random.default_rng(1).normal(size=30))
    runs = times(30).assign(s=[*np.zeros(30), *values])
    for limit in limits(compare(runs, "s")):
        assert compare(runs.assign(s=[*np.full(30, limit), *values]), "s").p_value[0] == approx(0.05)
