"""Whatever a file holds, it gives a result or a message, never a traceback."""

import copy
import json
import os
from pathlib import Path
from random import Random

import pytest
import yaml
from support import CASES, scenario, write

from adgtk_nb import AdgtkError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "100"))
CODES = (Path(__file__).parents[3] / "docs/codes.md").read_text("utf-8")
ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    10**400,
    1e308,
    float("nan"),
    float("inf"),
    "",
    " ",
    "a.b",
    "..",
    "é\n{x}",
    "\0",
]
ODD += [[], {}, [[]], [None], [{}], {1: 2}, {None: None}, {"factory_id": None}, {"factory_id": []}, "x" * 300]
PARTS = """
    from adgtk_nb import register_to_factory

    @register_to_factory(factory_id="box")
    class Box:
        def __init__(self, inner=None, size: int = 1, sizes: list[float] = (), **others): ...
        def run_scenario(self, result_folders): ...
"""
BLUEPRINTS = [
    """{factory_id: box, init_config: {inner: {factory_id: box, factory_init: true, init_config: {size: 2}}},
        factors: {dimensions: {inner.sizes: [[1], [2]], size: {a: 1, b: 2}}, baseline: {size: a}},
        inputs: [datasets], secrets: [KEY], isolation: {sandbox: bubblewrap, network: false}}""",
    """{attribute: experiment, factory_id: null, init_config: {attribute: s, factory_id: box,
        init_config: [{attribute: inner, factory_id: box,
          init_config: [{attribute: size, init_config: 1}]}]}}""",
    """{agent: {config: {model: small}}, dataset: {id: capitals, columns: {input: input}, sample: 1},
        factors: {dimensions: {agent: [terse, {id: command, config: {command: [cat], env: {A: b}}}],
          runtime: [hosted, {id: gateway, mode: router}, null]}, exclude: [{agent: terse, runtime: hosted}]},
        prices: {small: {input: 1, output: 1}}, limits: {max_cost: 1}, metrics: [cost],
        evaluators: [{id: regex, config: {pattern: a}}, {id: command, config: {command: [cat]}}]}""",
]


def dump_yaml(data):
    return yaml.safe_dump(data, sort_keys=False)


def slots(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from slots(value)


def mutants(samples, seed):
    """The samples with a few keys or values dropped, made odd, or taken from another place."""
    random = Random(seed)
    keys = [key for sample in samples for _, key in slots(sample)]
    values = [owner[key] for sample in samples for owner, key in slots(sample)]
    for _ in range(ROUNDS):
        data = [copy.deepcopy(random.choice(samples))]
        for _ in range(random.choice([1, 1, 2, 3])):
            owner, key = random.choice(list(slots(data)))
            value = copy.deepcopy(random.choice(random.choice([ODD, values])))
            move = random.choice(["set", "set", "add", "drop"]) if isinstance(owner, dict) else "set"
            if move == "drop":
                del owner[key]
            else:
                owner[random.choice(keys) if move == "add" else key] = value
        yield data[0]


def show(plan):
    data = json.loads(json.dumps(plan.to_dict(), allow_nan=False))
    assert all(f"| `{each.code}` |" in CODES and each.file and each.line for each in plan.findings)
    assert plan.name in repr(plan) and plan.name in plan._repr_html_()
    if plan.valid:
        assert len({variant["id"] for variant in data["variants"]}) == plan.counts["variants"]
        assert str(plan.blueprint)


@pytest.fixture
def cases(lab):
    write(lab.root, "bootstrap.py", PARTS)
    listed = yaml.safe_load((CASES / "plans.yaml").read_text(encoding="utf-8"))
    texts = [case["blueprint"] for case in listed if "errors" not in case] + BLUEPRINTS * 3
    assert all(lab.plan(write(lab.root, "blueprints/b.yaml", text)).valid for text in texts)
    return [yaml.safe_load(text) for text in texts]


def test_any_blueprint_gives_a_plan(lab, cases):
    for data in mutants(cases, seed=1):
        print(data)
        plan = lab.plan(write(lab.root, "blueprints/b.yaml", dump_yaml(data)))
        show(plan)
        if plan.valid:
            assert lab.plan(plan.blueprint).to_dict()["variants"] == plan.to_dict()["variants"]


@pytest.mark.slow
def test_any_descriptor_gives_a_plan(lab, cases):
    files = sorted((lab.root / "registry").iterdir())
    documents = [data for file in files for data in yaml.safe_load_all(file.read_bytes()) if data]
    documents += [{"kind": "evaluator", "id": "own", "adapter": "regex", "config": {"pattern": "a"}}]
    documents += [{"kind": "agent", "id": "own", "adapter": "command", "config": {"command": ["cat"]}}]
    for file in files:
        file.unlink()
    [uses_most] = [case for case in cases if "required_capabilities" in case]
    write(lab.root, "blueprints/a.yaml", dump_yaml(uses_most))
    write(lab.root, "blueprints/b.yaml", "{agent: own, evaluators: own, dataset: capitals}")
    for data in mutants([documents], seed=2):
        print(data)
        write(
            lab.root,
            "registry/all.yaml",
            "\n---\n".join(map(dump_yaml, data if isinstance(data, list) else [data])),
        )
        show(lab.plan("a"))
        show(lab.plan("b"))


def test_any_study_is_read_or_refused_with_its_file(empty):
    sample = {
        "name": "s",
        "tags": ["a"],
        "experiments": ["a", "b"],
        "by": "x",
        "baseline": {"x": 1},
        "template": "t",
    }
    for data in mutants([sample], seed=3):
        try:
            assert empty.study(write(empty.root, "studies/s.yaml", dump_yaml(data))).spec.experiments
        except AdgtkError as error:
            assert "s.yaml" in str(error)


@pytest.mark.slow
def test_any_parameters_cell_gives_a_plan(empty):
    random = Random(4)
    types = [
        "int",
        "None",
        "list[%s]",
        "dict[%s, %s]",
        "%s | %s",
        "Optional[%s]",
        "Union[%s, %s]",
        "Literal[%s]",
        "'a'",
    ]
    types += [
        "Annotated[%s, %s]",
        "tuple[%s, ...]",
        "t.List[%s]",
        "Literal[1, None]",
        "bool",
        "str",
        "()",
        "f()",
    ]
    values = [
        "1",
        "-0.5",
        "'a'",
        "None",
        "True",
        "b''",
        "1j",
        "...",
        "1e999",
        "[%s]",
        "(%s, %s)",
        "{%s}",
        "{%s: %s}",
    ]
    values += ["f(%s)", "-%s", "'\\ud800'", "[*%s]", "0x" + "f" * 5000]
    lines = [
        "x = {v}",
        "x: {t} = {v}  # é",
        "x: {t}",
        "x, y = {v}",
        "x = y = {v}",
        "[x, *y] = {v}",
        "%time x",
        "x = (",
    ]

    def grown(parts, depth=0):
        part = random.choice([part for part in parts if depth < 3 or "%s" not in part])
        return part % tuple(grown(parts, depth + 1) for _ in range(part.count("%s")))

    for _ in range(ROUNDS):
        source = "\n".join(line.format(t=grown(types), v=grown(values)) for line in random.sample(lines, 2))
        print(source[:300])
        scenario(empty.root, "s", parameters=source)
        keys = {
            "factory_id": "s",
            "factors": {"dimensions": {"x": random.choice([None, [1, "a"], [[1]], [1]])}},
        }
        show(
            empty.plan(
                write(empty.root, "blueprints/b.yaml", dump_yaml(random.choice([keys, {"factory_id": "s"}])))
            )
        )


@pytest.mark.slow
def test_any_notebook_gives_a_plan(lab):
    notebook = json.loads((lab.root / "notebooks/scenarios/score.ipynb").read_text("utf-8"))
    for data in mutants([notebook], seed=5):
        write(lab.root, "notebooks/scenarios/score.ipynb", json.dumps(data))
        show(lab.plan("depth"))
