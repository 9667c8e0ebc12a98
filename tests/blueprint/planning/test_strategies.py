import itertools
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write

from adgtk_nb.blueprint.matrix.strategies import FactorSpace, matrix

STRATEGIES = ["full_factorial", "selected_factors", "one_factor_at_a_time", "pairwise", "custom_matrix"]


@st.composite
def spaces(draw):
    sizes = draw(st.lists(st.integers(1, 3), min_size=1, max_size=4))
    values = {factor: st.integers(0, size - 1) for factor, size in enumerate(sizes)}
    partial = st.fixed_dictionaries({}, optional=values)
    return FactorSpace(
        tuple(sizes),
        draw(st.tuples(*values.values())),
        tuple(draw(st.sets(st.sampled_from(list(values)), min_size=1))),
        tuple(draw(st.lists(partial, min_size=1, max_size=5))),
        tuple(draw(st.lists(partial.filter(bool), max_size=3))),
    )


def pairs(rows):
    return {pair for row in rows for pair in itertools.combinations(enumerate(row), 2)}


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(spaces())
def test_each_strategy_gives_the_rows_of_its_definition(space):
    def changed(row):
        return {factor for factor, value in enumerate(row) if value != space.reference[factor]}

    product = itertools.product(*map(range, space.sizes))
    allowed = [
        row for row in product if not any(rule.items() <= set(enumerate(row)) for rule in space.exclude)
    ]
    written = [tuple(entry.get(f, v) for f, v in enumerate(space.reference)) for entry in space.combinations]
    rows = {strategy: matrix(space, strategy)[1] for strategy in STRATEGIES}
    assert rows["full_factorial"] == allowed
    assert rows["selected_factors"] == [row for row in allowed if changed(row) <= set(space.selected)]
    single = [row for row in allowed if len(changed(row)) < 2]
    assert rows["one_factor_at_a_time"] == sorted(single, key=lambda row: list(changed(row)))
    assert rows["custom_matrix"] == [row for row in dict.fromkeys(written) if row in allowed]
    assert set(rows["pairwise"]) <= set(allowed) and pairs(rows["pairwise"]) == pairs(allowed)
    assert space.reference not in allowed or rows["pairwise"][0] == space.reference
    assert all(matrix(space, strategy, most=0)[0] == len(rows[strategy]) for strategy in STRATEGIES)


def test_a_plan_is_the_same_in_every_process(rich):
    for strategy in STRATEGIES:
        more = {
            "selected_factors": "selected: [debug, splitter]",
            "custom_matrix": "combinations: [{rounds: 2}]",
        }
        text = f"""
            factory_id: split
            dataset: {{id: capitals, sample: 2}}
            evaluators: [short, includes]
            factors:
              strategy: {strategy}
              dimensions: {{splitter: [words, letters], splitter.lower: , rounds: [1, 2, 3], debug: }}
              exclude: [{{rounds: 3, debug: on}}]
              {more.get(strategy, "")}
        """
        assert rich.plan(write(rich.root, f"blueprints/{strategy}.yaml", text)).valid
    write(rich.root, "blueprints/bad.yaml", "{factory_id: split, a: 1, b: 2, init_config: {x: 1, y: 2}}")
    code = "import adgtk_nb; p = adgtk_nb.Project(); "
    code += "print(ascii([p.plan(name).to_dict() for name in p.blueprints]))"
    here = ascii([rich.plan(name).to_dict() for name in rich.blueprints])
    variables = os.environ | {"PYTHONHASHSEED": "1"}  # this process has a random one
    there = subprocess.check_output([sys.executable, "-c", code], cwd=rich.root, env=variables, text=True)
    assert there.strip() == here


@pytest.mark.parametrize("exclude", [[], [{"p0": 1, "p1": 1}]])
def test_forty_factors_are_counted_and_refused_without_being_listed(shared_lab, exclude):
    factors = {"dimensions": {f"p{n}": [0, 1] for n in range(40)}, "exclude": exclude}
    plan = shared_lab.plan({"factory_id": "wide", "factors": factors, "timeout_seconds": 1})
    assert [finding.code for finding in plan.findings] == ["limit_runs"]
    assert plan.counts["runs"] == 2**40 and plan.variants.empty
    sizes = plan.strategy_sizes()
    assert (sizes["one_factor_at_a_time"], sizes["custom_matrix"]) == (41, None) and sizes["pairwise"] < 13


def test_the_limit_counts_what_exclude_leaves(shared_lab):
    factors = {"dimensions": {f"p{n}": [0, 1] for n in range(14)}}
    assert not shared_lab.plan({"factory_id": "wide", "factors": factors}).valid
    plan = shared_lab.plan({"factory_id": "wide", "factors": factors | {"exclude": [{"p0": 1}]}})
    assert plan.valid and plan.counts["variants"] == 2**13


def test_no_limit_allows_more_than_a_million_variants(shared_lab):
    factors = {"dimensions": {f"p{n}": [0, 1] for n in range(20)}}
    plan = shared_lab.plan({"factory_id": "wide", "factors": factors, "limits": {"max_runs": 10**9}})
    assert plan.findings[0].code == "limit_variants"
