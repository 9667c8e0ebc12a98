import os
import shutil
import subprocess
import sys

import pytest
import yaml
from support import CASES, write

# The question, the scenario, its five parameters, agent, factors, dataset, evaluators, repetitions, timeout.
SCORE = ["Deeper?", "score", "1|2 | 4", "", "1e-2", "on", "a|b", "", "", "capitals", "", "2", ""]
WRITTEN = {
    "description": "Deeper?",
    "factory_id": "score",
    "init_config": {"rate": 0.01, "verbose": True, "note": "a|b"},
    "dataset": "capitals",
    "factors": {"dimensions": {"depth": [1, 2, 4]}},
    "repetitions": 2,
    "timeout_seconds": 300,
}


def saved(lab, file):
    return yaml.safe_load((lab.root / file).read_text("utf-8"))


def test_build_writes_the_answers_and_plans_them(command, lab):
    status, out, _ = command("build", answers=["new", *SCORE])
    assert status == 0 and "= 18 runs" in out
    assert saved(lab, "blueprints/new.yaml") == WRITTEN


def test_a_wrong_answer_is_explained_and_asked_again(command, lab):
    answers = [
        "../new",
        "new",
        "Deeper?",
        "scor",
        "score",
        "deep",
        "1|2|4",
        "formel",
        *SCORE[3:-2],
        "0",
        "2",
        "",
    ]
    status, out, _ = command("build", answers=answers)
    assert status == 0 and saved(lab, "blueprints/new.yaml") == WRITTEN
    for words in ("cannot be a name", "mean 'score'?", "whole number", "mean 'formal'?", "below the minimum"):
        assert words in out


def test_build_offers_an_agents_parameters_its_runtime_and_dimensions(command, lab):
    answers = ["", "", "terse", "small | large", "long", "gateway", "memory", "", "1", "includes"]
    assert command("build", "new", answers=answers + [""] * 9)[0] == 0
    keys = saved(lab, "blueprints/new.yaml")
    assert keys["factors"]["dimensions"] == {"agent.model": ["small", "large"], "memory": [False, True]}
    assert (keys["agent"], keys["runtime"]) == ({"id": "terse", "config": {"style": "long"}}, "gateway")


@pytest.mark.parametrize(
    ("answers", "factors"),
    [(["1", "1 | 2"], {"tool.size": [1, 2]}), (["1, 2", "", ""], {"tool": ["Axe", "Saw"]})],
)
def test_build_varies_a_component_or_its_parameters(command, lab, answers, factors):
    text = """
        from adgtk_nb import register_to_factory

        @register_to_factory
        class Axe:
            group = "tool"
            def __init__(self, size: int = 1): ...

        @register_to_factory
        class Saw(Axe): ...

        @register_to_factory
        class Cut:
            def __init__(self, tool: Axe): ...
            def run_scenario(self, result_folders): ...
    """
    write(lab.root, "bootstrap.py", text)
    assert command("build", "new", answers=["", "Cut", *answers, *[""] * 6])[0] == 0
    assert lab.plan("new").variants.iloc[:, 2:].to_dict("list") == factors


@pytest.mark.parametrize(("name", "answers"), [("depth", ["n"]), ("depth.yaml", ["n"]), ("new", SCORE[:-1])])
def test_nothing_is_written_if_the_user_declines_or_leaves(command, lab, name, answers):
    before = {path: path.read_bytes() for path in (lab.root / "blueprints").iterdir()}
    status, out, _ = command("build", name, answers=answers)
    assert status == 1 and ("Overwrite" in out) == (name != "new")
    assert {path: path.read_bytes() for path in (lab.root / "blueprints").iterdir()} == before


def test_study_build_offers_the_recorded_experiments_and_metrics(command, lab):
    shutil.copytree(CASES / "adgtk-project/results", lab.root / "results")
    assert command("study", "build", answers=["s", "Better?", "", "accuracy", "plain"])[0] == 0
    spec = lab.study("s").spec
    assert (spec.experiments, spec.metrics, spec.baseline) == (["negation", "plain"], ["accuracy"], "plain")


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(
    ("words", "answers", "file", "keys"),
    [
        (["build"], SCORE, "blueprints/new.yaml", WRITTEN),
        (["study", "build"], ["Zażółć?", "1", ""], "studies/new.yaml", {"description": "Zażółć?"}),
    ],
)
def test_the_questions_work_in_a_terminal(lab, words, answers, file, keys):
    ours, theirs = os.openpty()
    argv = [sys.executable, "-m", "adgtk_nb", *words, "new"]
    child = subprocess.Popen(argv, cwd=lab.root, stdin=theirs, stdout=theirs, stderr=theirs)
    try:
        # A terminal keeps what is typed ahead, and has room for all that is asked.
        os.write(ours, "".join(f"{answer}\r" for answer in answers).encode())
        assert child.wait(120) == 0
        assert b"The question that it" in os.read(ours, 4096)
    finally:
        child.kill()
        os.close(ours)
        os.close(theirs)
    assert saved(lab, file).items() >= keys.items()
