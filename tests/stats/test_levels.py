import pandas as pd
import pytest

from adgtk_nb import AdgtkError, compare, summarize


def table(levels):
    return pd.DataFrame({"factor_x": levels, "passed": 1})


def baseline(runs, by="x", baseline=None):
    return compare(runs, by=by, baseline=baseline).attrs["baseline"]


@pytest.mark.parametrize(
    ("levels", "ordered"),
    [
        ([100, 2, 10], [2, 10, 100]),
        (["100", "0.5", "0.25", "2"], ["0.25", "0.5", "2", "100"]),
        (["gpt-10", "Mistral", "gpt-2"], ["gpt-2", "gpt-10", "Mistral"]),
        (["auto", 10, 2], [2, 10, "auto"]),
        ([[2], {"a": 1}, [1], [2]], [[1], [2], {"a": 1}]),
        (pd.Categorical(["high", "low"], ["low", "unused", "high"]), ["low", "high"]),
    ],
)
def test_levels_come_in_natural_order(levels, ordered):
    assert summarize(table(levels), by="x").x.tolist() == ordered


def test_a_missing_value_is_the_last_level():
    result = summarize(table(pd.array([None, 2, None], dtype="Int64")), by="x")
    assert (result.x.isna().tolist(), result.n_runs.tolist()) == ([False, True], [1, 2])


@pytest.mark.parametrize(
    ("levels", "given", "found"),
    [
        ([True, False], "off", False),
        ([True, False], "TRUE", True),
        (["off", "on"], True, "on"),
        ([1, 2], "2", 2),
        ([1.0, 2.0], 2, 2.0),
        (["007", "7"], 7, "7"),
        (["A", "a"], "a", "a"),
    ],
)
def test_a_baseline_is_found_however_it_is_spelled(levels, given, found):
    assert baseline(table(levels), baseline=given) == {"x": found}


def test_null_can_be_the_baseline():
    assert compare(table(["terse", None]), by="x", baseline="null").x.tolist() == ["terse"]


def test_the_baseline_defaults_to_the_tables_then_to_the_first_level():
    assert baseline(table([10, 2, 100]).assign(baseline=pd.array([True, None, False]))) == {"x": 10}
    assert baseline(table([10, 2, 100])) == {"x": 2}


@pytest.mark.parametrize("value", [[], ["search", "sum"]])
def test_a_list_can_be_the_baseline(value):
    assert baseline(table([["add"], value]), "x", value) == {"x": value}


@pytest.fixture
def grid():
    return table([1, 1, 2, 2]).assign(factor_y=list("abba"), baseline=[False, False, True, False])


def test_a_baseline_for_several_names_is_a_tuple_or_a_mapping(grid):
    assert baseline(grid, ["x", "y"], ("2", "a")) == {"x": 2, "y": "a"}
    assert baseline(grid, ["x", "y"], {"y": "b", "factor_x": 1}) == {"x": 1, "y": "b"}
    assert baseline(grid, ["x", "y"], {"y": "b"}) == {"x": 2, "y": "b"}


@pytest.mark.parametrize(
    ("by", "given", "message"),
    [
        ("y", "bb", "did you mean 'b'"),
        (["x", "y"], 1, "tuple of 2 values"),
        ("x", {"y": "a"}, r"does not fit by=\['x'\]"),
        (["x", "y"], (2, "a"), "no run has the baseline"),
    ],
)
def test_a_wrong_baseline_is_explained(grid, by, given, message):
    with pytest.raises(AdgtkError, match=message):
        compare(grid[:3], by=by, baseline=given)
