from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from adgtk_nb import compare, summarize


def experiment(names, variants, name="e", tasks=range(6), shift=0):
    """Factor a adds 1, b adds 100 and c adds 10,000. Noise cancels over the tasks."""
    worth = {"a": 1, "b": 100, "c": 10_000}
    return pd.DataFrame(
        {
            "experiment_name": name,
            "task_id": f"t{task}",
            "variant_id": f"v-{values}",
            **{f"factor_{factor}": value for factor, value in zip(names, values, strict=True)},
            "score": shift + np.dot([worth[factor] for factor in names], values) * (1 + (-1) ** task / 10),
        }
        for values, task in product(variants, tasks)
    )


FULL = list(product((0, 1), repeat=2))


@pytest.mark.parametrize("has_tasks", [True, False])
def test_another_factor_cannot_pose_as_this_one(has_tasks):
    runs = experiment("ab", [(0, 0), (1, 0), (0, 1)])
    row = compare(runs if has_tasks else runs.drop(columns="task_id"), "score", by="a").iloc[0]
    assert row.difference == approx(1)
    assert "matched on b; 6 runs with no like variant left out" in row.method


@pytest.mark.parametrize("has_tasks", [True, False])
def test_extra_repetitions_of_one_variant_do_not_tilt_the_comparison(has_tasks):
    runs = experiment("ab", [*FULL, (1, 1), (1, 1)]).assign(passed=lambda runs: runs.factor_b)
    runs = runs if has_tasks else runs.drop(columns="task_id")
    assert compare(runs, "score", by="a").difference[0] == approx(1)
    assert compare(runs, by="a").difference[0] == approx(0)


def test_a_lost_run_takes_its_partner_out_of_the_comparison():
    runs = experiment("ab", FULL)
    runs.loc[(runs.variant_id == "v-(1, 1)") & runs.task_id.isin(["t0", "t1"]), "score"] = np.nan
    row = compare(runs, "score", by="a").iloc[0]
    assert (row.difference, row.n_pairs) == (approx(1), 6)


@pytest.mark.parametrize(
    ("names", "variants"), [("ab", [(0, 0), (1, 1)]), ("abc", [(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)])]
)
def test_with_no_like_pair_there_is_no_difference(names, variants):
    row = compare(experiment(names, variants), "score", by="a").iloc[0]
    assert np.isnan(row.difference)
    assert row.method.startswith("not compared: no like pair, as every variant also differs in b")


def test_summarize_says_when_a_level_pools_variants():
    assert summarize(experiment("ab", FULL), "score", by="a").method[0].endswith("pools 2 variants")


def test_variants_compare_whole():
    assert compare(experiment("ab", FULL), "score", by="variant").difference.tolist() == approx([100, 1, 101])


def test_experiments_pair_on_shared_factors_and_name_the_rest():
    runs = pd.concat(
        [experiment("ab", [(0, 0), (1, 0)], "old"), experiment("abc", [(1, 1, 0)], "young", shift=5)]
    )
    row = compare(runs, "score", by="experiment").iloc[0]
    assert (row.difference, row.n_pairs) == (approx(105), 6)
    assert "matched on a" in row.method
    assert "also differs in b, c" in row.method


def test_the_same_variants_in_two_experiments_stay_apart():
    runs = pd.concat([experiment("a", [(0,), (1,)], "one"), experiment("a", [(1,)], "two", shift=50)])
    assert compare(runs, "score", by="a").difference[0] == approx(1)
    assert compare(runs, "score", by="variant").difference[0] == approx(1)
    assert compare(runs, "score", by="experiment").difference[0] == approx(50)


def test_an_experiment_that_lacks_the_factor_is_not_one_of_its_levels():
    runs = pd.concat([experiment("a", [(0,), (1,)], "one"), experiment("b", [(0,), (1,)], "two")])
    assert compare(runs, "score", by="a").difference.tolist() == approx([1])


def test_tasks_on_one_side_only_are_counted_and_not_used():
    runs = pd.concat([experiment("a", [(0,)]), experiment("a", [(1,)], tasks=range(2, 9))])
    row = compare(runs, "score").iloc[0]
    assert (row.difference, row.n_pairs, row.n_unpaired) == (approx(1), 4, 5)


def test_with_no_task_in_common_tasks_are_still_the_unit():
    runs = pd.concat([experiment("a", [(0,)]), experiment("a", [(1,)], tasks=range(6, 12))])
    once, thrice = compare(runs, "score").iloc[0], compare(pd.concat([runs] * 3), "score").iloc[0]
    assert (thrice.ci_low, thrice.n_unpaired) == (approx(once.ci_low), 12)
    assert once.method == "unpaired, no task in common; Welch"


def test_runs_without_tasks_compare_with_an_experiment_that_has_them():
    old = pd.DataFrame({"experiment_name": "adgtk", "score": [3.0, 4.0, 5.0]})
    row = compare(pd.concat([old, experiment("a", [(1,)])]), "score", by="experiment").iloc[0]
    assert row.ci_low < row.difference == approx(-3)
