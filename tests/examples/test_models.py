"""The shipped blueprints on their real models, each at a small sample."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.model


def sample(project, name, tasks):
    path = project.root / "blueprints" / f"{name}.yaml"
    text = path.read_text(encoding="utf-8")
    assert "dataset: airports\n" in text
    path.write_text(text.replace("dataset: airports", f"dataset: {{id: airports, sample: {tasks}}}"))


def command(project, *words):
    argv = [sys.executable, "-m", "adgtk_nb", *words]
    return subprocess.run(argv, cwd=project.root, capture_output=True, text=True)


def test_the_demo_ends_with_both_pass_rates_and_a_study_sets_it_against_the_lookup(project):
    for name in ("knowledge-on-off", "lookup-baseline"):
        sample(project, name, 10)
        assert command(project, "run", name, "--workers", "2").returncode == 0
    runs = project.runs("knowledge-on-off")
    assert runs["verification"].tolist() == ["verified"] * 20
    off, on = runs.groupby("factor_knowledge")["passed"].mean()
    finding, report = command(project, "study", "run", "knowledge").stdout.splitlines()[-2:]
    assert "points higher for knowledge=on" in finding
    assert f"{off:.0%} for knowledge=off and {on:.0%} for knowledge=on" in finding
    assert (project.root / report.removeprefix("Report: ")).is_file()
    assert "than for 'lookup-baseline'" in project.study("model-or-lookup").finding


@pytest.mark.parametrize(("name", "variants"), [("model-comparison", 4), ("full-matrix", 6)])
def test_each_model_that_is_asked_for_answers(project, name, variants):
    sample(project, name, 3)
    runs = project.run(name, workers=2)
    assert runs["verification"].tolist() == ["verified"] * 3 * variants
    assert runs["observed_model"].tolist() == runs["factor_model"].tolist()
    assert runs.query("factor_knowledge").groupby("factor_model")["passed"].max().tolist() == [1, 1, 1]


def test_each_prompt_reaches_the_model(project):
    sample(project, "prompt-styles", 3)
    runs = project.run("prompt-styles", workers=2)
    assert runs["verification"].tolist() == ["verified"] * 9
    tokens = runs.groupby("factor_prompt")["metric_input_tokens"].mean()
    assert tokens["bare"] < tokens["instruction"] < tokens["worked-examples"]
    assert runs["passed"].any()


def test_a_model_that_cannot_be_downloaded_gives_one_clear_message(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "nothing-cached"))
    done = command(project, "run", "knowledge-on-off", "--workers", "2")
    said = done.stdout + done.stderr
    assert done.returncode == 1 and "Traceback" not in said
    assert said.count("'google/flan-t5-small' could not be found, downloaded or loaded") == 1
    runs = project.runs()
    assert len(runs) < 10 and runs["passed"].isna().all()
