import hashlib
import random
from itertools import combinations, product

import pytest

from adgtk_nb import AdgtkError
from adgtk_nb.blueprint.matrix.pairwise import covering_rows


def pairs(rows):
    """Every pair of (factor, value) in the rows, and every single one, which is all that one factor has."""
    return {cells for row in rows for n in (1, 2) for cells in combinations(enumerate(row), n)}


def allowed(row, exclude):
    return not any(all(row[factor] == value for factor, value in rule.items()) for rule in exclude)


def assert_covers_everything(sizes, rows):
    for a, b in combinations(range(len(sizes)), 2):
        assert {(row[a], row[b]) for row in rows} == set(product(range(sizes[a]), range(sizes[b])))


def random_models(number):
    rng = random.Random(0)
    for _ in range(number):
        sizes = [rng.randint(1, 4) for _ in range(rng.randint(1, 6))]
        exclude = []
        for _ in range(rng.randint(0, 10)):
            factors = rng.sample(range(len(sizes)), min(len(sizes), rng.choice([2, 3, 2, 4, 1])))
            exclude.append({factor: rng.randrange(sizes[factor]) for factor in factors})
        yield sizes, tuple(map(rng.randrange, sizes)), exclude


def test_rows_are_allowed_and_cover_what_brute_force_covers():
    for model in random_models(100):
        sizes, reference, exclude = model
        every = {row for row in product(*map(range, sizes)) if allowed(row, exclude)}
        rows = covering_rows(sizes, reference, exclude)
        assert set(rows) <= every, model
        assert pairs(rows) == pairs(every), model
        assert len(set(rows)) == len(rows), model
        assert reference not in every or rows[0] == reference, model


def test_the_order_of_exclusions_and_their_repeats_change_nothing():
    for sizes, reference, exclude in random_models(20):
        shuffled = [dict(reversed(rule.items())) for rule in reversed(exclude)] * 2
        assert covering_rows(sizes, reference, shuffled) == covering_rows(sizes, reference, exclude)


def test_no_factors_give_one_row_and_one_factor_gives_each_value():
    assert covering_rows([], ()) == [()]
    assert covering_rows([4], (2,), [{0: 1}]) == [(2,), (0,), (3,)]


def test_an_empty_exclusion_matches_every_row():
    assert covering_rows([], (), [{}]) == covering_rows([2, 2], (0, 0), [{}]) == []


def test_pairs_forbidden_through_a_long_chain_are_left_out():
    each_implies_the_next = [{factor: 1, factor + 1: 0} for factor in range(11)]
    rows = covering_rows([2] * 12, (0,) * 12, each_implies_the_next)
    assert rows == [(0,) * (12 - ones) + (1,) * ones for ones in range(13)]


def test_a_contradiction_is_found_behind_many_harmless_exclusions():
    harmless = [{factor: 0, factor + 1: 0} for factor in range(0, 60, 2)]
    contradiction = [dict(zip((60, 61, 62), row, strict=True)) for row in product((0, 1), repeat=3)]
    assert covering_rows([2] * 63, (0,) * 63, harmless + contradiction) == []


@pytest.mark.parametrize(
    ("sizes", "most"),
    [
        ([3] * 4, 9),
        ([2] * 10, 6),
        ([4] * 5, 16),
        ([4] * 6, 19),
        ([5] * 6, 25),
        ([5] + [3] * 8 + [2] * 2, 15),
        ([3] * 13, 15),
        pytest.param([4] * 15 + [3] * 17 + [2] * 29, 29, marks=pytest.mark.slow),
        ([2] * 100, 10),
        pytest.param([10] * 20, 191, marks=pytest.mark.slow),
        ([1000, 5, 2], 5000),
    ],
)
def test_standard_models_need_few_rows(sizes, most):
    rows = covering_rows(sizes, (0,) * len(sizes))
    assert_covers_everything(sizes, rows)
    assert len(rows) <= most


def test_neither_baseline_nor_factor_order_changes_the_number_of_rows():
    sizes = [5, 4, 4, 4, 4, 4, 3]
    assert len(covering_rows(sizes, (0,) * 7)) == len(covering_rows(sizes[::-1], (2, 1, 3, 0, 2, 1, 4)))


def test_every_machine_gives_the_same_rows():
    # Other rows would make `resume` pay for new variants, so this digest should change only on purpose.
    rows = covering_rows([3, 4, 2, 3, 4, 3], (1, 0, 1, 2, 3, 0), [{0: 0, 1: 1}, {2: 0, 3: 1, 4: 2}])
    assert hashlib.sha256(str(rows).encode()).hexdigest()[:16] == "bfdb25774cbabefd"


@pytest.mark.parametrize("sizes", [[1000, 1000], [10**9], [10] * 200, [100] * 10])
def test_a_model_past_the_limits_is_refused(sizes):
    with pytest.raises(AdgtkError, match=r"pairwise takes at most [\d,]+ .*use fewer factors or values"):
        covering_rows(sizes, (0,) * len(sizes))


def test_exclusions_that_take_too_long_to_solve_are_refused(monkeypatch):
    monkeypatch.setattr("adgtk_nb.blueprint.matrix.pairwise._SOLVER_WORK", 500_000)
    all_differ = [{a: value, b: value} for a, b in combinations(range(12), 2) for value in range(11)]
    with pytest.raises(AdgtkError, match="too entangled"):
        covering_rows([11] * 12, (0,) * 12, all_differ)
