import numpy
import pandas as pd
import pytest
from support import scenario

from adgtk_nb import Blueprint


def each(planned, key):
    assert planned.valid, planned
    return [variant[key] for variant in planned.to_dict()["variants"]]


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.parametrize(
    ("scenario", "name", "written", "values"),
    [
        ("score", "verbose", "[off, yes]", [False, True]),
        ("score", "verbose", "", [False, True]),
        ("score", "tone", "", ["plain", "formal", "curt"]),
        ("score", "note", "[on, 2024-08-06, 7, 007, null]", ["on", "2024-08-06", "7", "007", None]),
        ("score", "rate", "[1, 1e-5, '2']", [1.0, 1e-5, 2.0]),
        ("score", "depth", "3", [3]),
        ("bare", "lr", "[on, 1, 0.10, '695e0514']", ["on", 1, 0.1, "695e0514"]),
        ("bare", "fast", "[off]", [False]),
        ("bare", "layers", "[[1, 2], {a: 1}]", [[1, 2], {"a": 1}]),
    ],
)
def test_the_declared_type_coerces_a_value(plan, scenario, name, written, values):
    planned = plan(f"factory_id: {scenario}\nfactors:\n  dimensions:\n    {name}: {written}")
    assert typed(given[name] for given in each(planned, "scenario_parameters")) == typed(values)


def test_labels_replace_values_in_baselines_exclusions_and_tables(plan):
    planned = plan("""
        factory_id: score
        factors:
          dimensions:
            note: {terse: One word., stepwise: Think., none: null}
          baseline: {note: stepwise}
          exclude: [{note: none}]
    """)
    assert planned.variants[["note", "baseline"]].values.tolist() == [["terse", False], ["stepwise", True]]
    assert each(planned, "scenario_parameters") == [{"note": "One word."}, {"note": "Think."}]


def test_a_factor_ranges_over_components_and_reaches_into_each(plan):
    planned = plan("""
        factory_id: split
        factors:
          dimensions:
            splitter: [letters, {factory_id: words, init_config: {most: "2"}}]
            splitter.lower: [on]
    """)
    assert list(planned.variants["splitter"]) == ["letters", "words(most=2)"]
    assert [given["splitter"] for given in each(planned, "scenario_parameters")] == [
        {"factory_id": "letters", "init_config": {"lower": True}},
        {"factory_id": "words", "init_config": {"most": 2, "lower": True}},
    ]
    assert {"splitter:letters", "splitter:words"} <= planned.pins.keys()


def test_a_baseline_may_be_written_as_in_the_list(plan):
    value = "{id: echo, config: {loud: on}}"
    planned = plan(f"factors: {{dimensions: {{agent: [noop, {value}]}}, baseline: {{agent: {value}}}}}")
    assert each(planned, "baseline") == [False, True]


@pytest.mark.parametrize(
    ("scenario", "dimensions", "one"),
    [
        ("score", "agent: {a: terse, b: {id: terse, config: {model: small}}}, depth: [1, 2]", "agent: b"),
        ("bare", "part: [words, null], part.lower: ", "part: null, part.lower: on"),
    ],
)
def test_two_variants_that_request_the_same_are_refused_until_one_is_excluded(
    plan, scenario, dimensions, one
):
    text = f"factory_id: {scenario}\nfactors:\n  dimensions: {{{dimensions}}}"
    assert "request the same" in plan(text).findings[0].message
    ids = each(plan(f"{text}\n  exclude: [{{{one}}}]"), "id")
    assert len(set(ids)) == len(ids) > 1


def test_a_component_can_be_passed_as_its_class(plan):
    planned = plan("factory_id: split\ninit_config: {splitter: {factory_id: sized, factory_init: false}}")
    assert each(planned, "scenario_parameters") == [
        {"splitter": {"factory_id": "sized", "factory_init": False}}
    ]


def test_agents_and_their_parameters_vary_and_share_the_config(plan):
    planned = plan("""
        type: agent_comparison
        dataset: capitals
        agent: {id: terse, config: {model: large}}
        factors: {dimensions: {agent: [{id: echo, config: {loud: on}}, terse]}}
    """)
    assert each(planned, "agent") == ["echo", "terse"]
    assert list(planned.variants["agent"]) == ["echo(loud=true)", "terse"]
    assert each(planned, "baseline") == [False, True]
    assert each(planned, "agent_parameters") == [
        {"model": "large", "loud": True},
        {"model": "large", "style": "short"},
    ]
    planned = plan("type: model_comparison\nagent: echo\nfactors: {dimensions: {agent.model: [org/a, b]}}")
    assert each(planned, "agent_parameters") == [{"model": "org/a"}, {"model": "b"}]


def test_runtimes_vary_and_share_the_rate_limits(plan):
    planned = plan("""
        agent: chat
        runtime: {max_concurrency: 3}
        factors: {dimensions: {runtime: {a: hosted, b: {base_url: "http://127.0.0.1:1/v1"}, direct: null}}}
    """)
    assert each(planned, "runtime") == ["hosted", "http://127.0.0.1:1/v1", None]
    assert [variant.server.runtime.max_concurrency for variant in planned.experiment.variants[:2]] == [3, 3]


@pytest.mark.parametrize("runtime", ["gateway", "switch"])
def test_plugins_and_variables_become_the_environment(plan, runtime):
    planned = plan(f"""
        agent: chat
        runtime: {runtime}
        factors: {{dimensions: {{memory: [on], threads: [2], debug: }}}}
    """)
    assert each(planned, "environment") == [
        {"MEMORY_ENABLED": "true", "OMP_NUM_THREADS": "2", "DEBUG": flag} for flag in ("false", "true")
    ]


def test_a_scenario_parameter_wins_over_a_dimension_of_its_name(rich, plan):
    (rich.root / "registry/x.yaml").write_text("{kind: dimension, id: depth, source: env.DEPTH}")
    planned = plan("factory_id: score\nfactors: {dimensions: {depth: [4]}}")
    assert (each(planned, "scenario_parameters"), each(planned, "environment")) == ([{"depth": 4}], [{}])


@pytest.mark.parametrize(
    ("factors", "reference"),
    [
        ("dimensions: {depth: [3, 1]}, baseline: {depth: '3'}", 3),
        ("dimensions: {depth: [3, 1]}", 1),
        ("dimensions: {depth: [3, 2]}", 3),
        ("dimensions: {deep: }", 2),
    ],
)
def test_the_reference_is_the_baseline_else_the_default_else_the_first(plan, factors, reference):
    variants = plan(f"factory_id: score\nfactors: {{{factors}}}").variants
    assert variants[variants["baseline"]].iloc[:, 2].tolist() == [reference]


def test_a_default_that_is_a_tuple_or_an_object_can_be_varied(rich, plan):
    scenario(rich.root, "odd", parameters="shape = (1, 2)\nkinds = {'a'}")
    planned = plan("factory_id: odd\nfactors: {dimensions: {shape: [[3], [1, 2]], kinds: [a]}}")
    assert each(planned, "baseline") == [False, True]


def test_a_factor_may_vary_what_the_dataset_would_decide(empty):
    always_first = pd.DataFrame({"input": range(30), "choices": [["x", "y", "z"]] * 30, "expected": "A"})
    keys = {"agent": "multiple-choice", "dataset": always_first}
    varied = empty.plan(keys | {"factors": {"dimensions": {"agent.shuffle": None}}})
    assert each(varied, "agent_parameters") == [{"shuffle": False}, {"shuffle": True}]
    assert each(varied, "id")[1:] == each(empty.plan(keys), "id")


def test_a_factor_named_baseline_keeps_its_own_column(plan):
    variants = plan("factory_id: bare\nfactors: {dimensions: {baseline: [5, 0]}}").variants
    assert variants[["baseline", "factor_baseline"]].values.tolist() == [[False, 5], [True, 0]]


def test_values_from_python_survive_being_saved(rich):
    dimensions = {"depth": numpy.arange(2), "note": ("on", "1e5")}
    keys = {"factory_id": "score", "factors": {"dimensions": dimensions}}
    draft = Blueprint(**keys)
    rich.save(draft, "saved")
    assert each(rich.plan("saved"), "id") == each(rich.plan(draft), "id") == each(rich.plan(keys), "id")
    assert each(rich.plan("saved"), "values")[1] == {"depth": 0, "note": "1e5"}
