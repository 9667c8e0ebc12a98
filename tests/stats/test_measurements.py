import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from adgtk_nb import AdgtkError, compare, effects, pass_at_k, summarize

NAMES = pd.DataFrame(
    0,
    [0],
    ["seed", "factor_seed", "factor_depth", "tag_depth", "metric_cost", "observed_model", "variant_id", 7],
)


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("seed", "seed"),
        ("depth", "factor_depth"),
        ("cost", "metric_cost"),
        ("model", "observed_model"),
        ("variant", "variant_id"),
    ],
)
def test_a_bare_name_finds_its_column(name, found):
    assert summarize(NAMES.assign(**{found: 1.5}), name)["mean"].tolist() == [1.5]


@pytest.mark.parametrize(
    ("runs", "name", "message"),
    [
        (NAMES, "dept", "did you mean 'depth'"),
        (NAMES, ["depth"], "name of a column"),
        (pd.DataFrame(), "passed", "no runs"),
        (pd.DataFrame({"passed": []}), "passed", "no runs"),
        ("depth", "passed", "expected a DataFrame"),
        (pd.DataFrame([[1, 1]], columns=["passed", "passed"]), "passed", "several columns"),
        (pd.DataFrame({"output": ["Paris"]}), "output", "not numeric: it is 'Paris' in row 0"),
        (pd.DataFrame({"start": pd.to_datetime(["2026-01-01"])}), "start", "not numeric"),
        (pd.DataFrame({"scores": [[1], [2, 3]]}), "scores", "not numeric"),
    ],
)
def test_bad_input_is_named(runs, name, message):
    with pytest.raises(AdgtkError, match=message):
        summarize(runs, name)


@pytest.mark.parametrize("number", [1.0, "1.0"])
def test_a_metric_of_mixed_types_names_the_conflict(number):
    runs = pd.DataFrame({"experiment_name": "e", "run_id": ["1", "2"], "metric_grade": [number, "I"]})
    with pytest.raises(AdgtkError, match="'metric_grade' is not numeric: it is 'I' in run 2 of 'e'"):
        summarize(runs, "grade")


@pytest.mark.parametrize("dtype", [float, object, "Int64", "boolean", "int64[pyarrow]", "category"])
def test_errors_are_shown_and_are_not_failures(dtype):
    runs = pd.DataFrame(
        {
            "passed": pd.Series([1, 1, 0, 0, 0, 0, None, None], dtype=dtype),
            "outcome": ["completed"] * 4 + ["timeout", "scenario_error"] + ["infrastructure_error"] * 2,
        }
    )
    row = summarize(runs).iloc[0]
    assert (row["mean"], row.n_runs, row.n_errors, row.n_excluded) == (approx(1 / 3), 6, 2, 0)


def test_every_run_is_used_an_error_or_excluded():
    runs = pd.DataFrame(
        [
            (1.5, "completed", "verified"),
            (2.5, "completed", None),
            (9.0, "completed", "unverified"),
            (9.0, "completed", "mismatch"),
            (np.inf, "completed", None),
            (np.nan, "completed", None),
            (9.0, "cancelled", None),
            (9.0, "evaluation_error", None),
        ],
        columns=["seconds", "outcome", "verification"],
        index=[5] * 8,
    ).convert_dtypes()
    counts = ["n_runs", "n_errors", "n_excluded"]
    assert summarize(runs, "seconds")[["mean", *counts]].iloc[0].tolist() == [2, 2, 1, 5]
    assert summarize(runs, "seconds", include_unverified=True)[counts].iloc[0].tolist() == [3, 1, 4]


@pytest.fixture
def changed():
    return pd.DataFrame(
        {
            "experiment_name": "e",
            "variant_id": ["v-a", "v-a", "v-b", "v-b"],
            "factor_depth": [1, 1, 2, 2],
            "setup_hash": ["old", "new", "new", "new"],
            "passed": [0, 1, 1, 0],
        }
    )


@pytest.mark.parametrize("statistic", [summarize, compare, effects, lambda runs: pass_at_k(runs, 1)])
def test_several_setups_of_a_variant_are_refused_with_the_remedy(changed, statistic):
    with pytest.raises(AdgtkError, match=r"v-a ran under 2 setups.*runs.setup_hash != 'old'"):
        statistic(changed)


def test_edited_settings_under_the_same_labels_are_refused_with_the_remedy(changed):
    edited = changed.assign(setup_hash="same", variant_id=["v-old", "v-new", "v-b", "v-b"])
    with pytest.raises(AdgtkError, match=r"settings in the blueprint changed.*runs.variant_id != 'v-old'"):
        compare(edited, by="depth")
    assert len(summarize(edited, by=["depth", "variant"])) == 3


def test_the_remedy_keeps_a_variant_that_has_other_code(changed):
    runs = changed.assign(setup_hash=["old", "new", "another agent", "another agent"])
    with pytest.raises(AdgtkError) as refusal:
        summarize(runs, by="depth")
    remedy = re.search(r"runs\[.*?\]", str(refusal.value))[0]
    assert summarize(eval(remedy), by="depth").n_runs.tolist() == [1, 2]


def test_a_setup_that_gave_no_result_is_no_reason_to_refuse(changed):
    runs = changed.assign(outcome=["infrastructure_error", *["completed"] * 3])
    assert summarize(runs, by="depth")["n_errors"].tolist() == [1, 0]


@pytest.mark.parametrize("index", ["task_id", ["task_id", "run"]])
def test_tasks_in_the_index_are_paired(index):
    runs = pd.DataFrame({"task_id": [*"abcabc"], "run": range(6), "k": [*"xxxyyy"], "m": [1, 5, 9, 2, 7, 10]})
    pd.testing.assert_frame_equal(compare(runs.set_index(index), "m", "k"), compare(runs, "m", "k"))


def test_setups_that_are_kept_apart_are_accepted(changed):
    assert len(summarize(changed, by=["variant", "setup_hash"])) == 3
    assert len(summarize(changed.assign(experiment_name=list("deee")), by="depth")) == 2
    assert len(summarize(changed.assign(passed=[None, 1, 1, 0]), by="depth")) == 2
