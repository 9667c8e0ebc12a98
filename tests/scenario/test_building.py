"""Class scenarios and nested components."""

import re
import shutil

import pytest
import yaml
from support import CASES, manifests, scenario, write

from adgtk_nb import Project


@pytest.fixture
def ported(tmp_path):
    root = shutil.copytree(CASES / "adgtk-project", tmp_path / "ported")
    source = (root / "sentiment.py").read_text(encoding="utf-8")
    write(root, "sentiment.py", re.sub(r"from adgtk\S*", "from adgtk_nb", source))
    return Project(root)


def test_an_adgtk_project_runs_once_its_imports_change(ported):
    old = {path: path.read_bytes() for path in (ported.root / "results").rglob("*") if path.is_file()}
    new = {name: ported.run(name).iloc[0] for name in ported.blueprints}
    assert {name: (run.run_id, run.metric_accuracy, run.verdict) for name, run in new.items()} == {
        "plain": ("3", 0.6, "fail"),
        "negation": ("2", 1.0, "pass"),
        "mapping-form": ("1", 0.6, "pass"),
    }
    assert {path: path.read_bytes() for path in old} == old

    plain = ported.runs("plain")
    assert list(plain.run_id) == ["0", "1", "2", "3"]
    alike = plain.filter(regex="^(meas_|tag_|metric_accuracy|verdict|status)").round(12)
    assert len(alike.columns) == 10
    assert len(alike.drop_duplicates()) == 1

    folder = ported.root / "results/3.plain"
    series = "metrics/eval.accuracy.csv"
    assert (folder / series).read_text().split() == (
        ported.root / "results/plain/0" / series
    ).read_text().split()
    seen = ported.observations("plain").groupby("run_id")
    said = ["kind", "message", "prompt", "response", "tokens_in", "parameter", "metric", "step", "tags"]
    assert seen.get_group("3")[said].to_json(orient="values") == seen.get_group("0")[said].to_json(
        orient="values"
    )

    config = yaml.safe_load((ported.root / "results/1.mapping-form/run.exp.config.yaml").read_text())
    labeller = {"factory_id": "keyword-labeller", "init_config": {"negation": False}}
    assert config["init_config"] == {"threshold": 0.5, "labeller": labeller}
    config = yaml.safe_load((folder / "run.exp.config.yaml").read_text())
    assert (config["init_config"]["threshold"], config["seed"], config["retries"]) == (0.8, 0, 4)


def test_a_factor_reaches_into_a_nested_component(ported):
    factors = {"dimensions": {"labeller.negation": ["off", "on"]}}
    runs = ported.run(
        {"factory_id": "sentiment", "init_config": {"labeller": "keyword-labeller"}, "factors": factors}
    )
    assert runs.set_index("factor_labeller.negation").metric_accuracy.to_dict() == {False: 0.6, True: 1.0}


PARTS = """
    import asyncio, enum, pathlib
    from adgtk_nb import RunResult, SupportsFactory, register_to_factory

    class Case(enum.Enum):
        UPPER = "upper"

    @register_to_factory(group="step")
    class Shout:
        def __init__(self, case: Case = Case.UPPER, marks: tuple[str, ...] = ()):
            self.run = lambda text: getattr(text, case.value)() + "".join(marks + ())

    @register_to_factory(group="step")
    class Chain:
        def __init__(self, steps: list):
            self.run = lambda text: " ".join(step.run(text) for step in steps)

    @register_to_factory
    class Kind(SupportsFactory):
        factory_can_init = False

    @register_to_factory
    class Pipeline:
        def __init__(self, step, kind, file: pathlib.Path):
            self.step, self.kind, self.file = step, kind, file

        def run_scenario(self, folders):
            for name in ("metrics", "datasets", "images", "other", "conclusion"):
                assert getattr(folders, name).is_dir() and getattr(folders, name).parent == folders.root_dir
            (folders.other / "name.txt").write_text(folders.experiment_name)
            text = asyncio.run(asyncio.sleep(0, self.step.run(self.file.read_text())))
            return RunResult(metrics={"text": text, "kind": self.kind.__name__})
    """
LOUD = {"factory_id": "Shout", "init_config": {"case": "upper", "marks": ["!"]}}
CHAIN = {"factory_id": "Chain", "init_config": {"steps": [{"factory_id": "Shout"}, LOUD]}}


def test_a_factor_swaps_components_which_are_built_with_their_declared_types(empty):
    write(empty.root, "bootstrap.py", PARTS)
    write(empty.root, "word.txt", "hi")
    blueprint = {
        "factory_id": "Pipeline",
        "init_config": {"kind": {"factory_id": "Kind"}, "file": "word.txt"},
        "inputs": ["word.txt"],
        "factors": {"dimensions": {"step": {"plain": "Shout", "chained": CHAIN}}},
    }
    runs = empty.run(blueprint).set_index("factor_step")
    assert list(runs.outcome) == ["completed"] * 2, list(runs.verdict_note)
    assert runs.metric_text.to_dict() == {"plain": "HI", "chained": "HI HI!"}
    assert (set(runs.metric_kind), set(runs.verdict)) == ({"Kind"}, {"inconclusive"})
    (kept,) = manifests(empty.root)[0]["artifacts"]
    assert (empty.root / kept["path"]).read_text() == "draft"


def test_a_notebooks_parameter_takes_a_component(empty):
    write(empty.root, "bootstrap.py", PARTS)
    cells = "import adgtk_nb as nb", "nb.current_run().finish(nb.RunResult({'text': step.run('hi')}))"
    scenario(empty.root, "shouting", *cells, parameters="step = None")
    assert list(empty.run({"factory_id": "shouting", "init_config": {"step": CHAIN}}).metric_text) == [
        "HI HI!"
    ]
