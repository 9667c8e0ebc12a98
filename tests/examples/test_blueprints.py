"""The shipped blueprints, components and studies, with no model."""

import subprocess
import sys
from pathlib import Path

import pytest

from adgtk_nb import Project

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def unchanged(examples):
    """For tests that write nothing."""
    return Project(examples)


@pytest.mark.parametrize("name", Project(ROOT).blueprints)
def test_a_shipped_blueprint_plans_with_nothing_to_mend(unchanged, name):
    plan = unchanged.plan(name)
    # Every plugin factor on a managed runtime gets this notice.
    assert [str(each) for each in plan.findings if each.code != "plugin_applied_at_start"] == []
    assert plan.blueprint.description


@pytest.mark.parametrize("name", Project(ROOT).studies)
def test_a_shipped_study_names_shipped_blueprints(unchanged, name):
    study = unchanged.study(name)
    assert set(study.spec.experiments) <= set(unchanged.blueprints)
    assert study.finding == "There are no results yet."


def test_bootstrap_imports_nothing_heavy(project):
    code = "import sys, bootstrap; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=project.root, capture_output=True, text=True)
    loaded = set(done.stdout.split())
    assert "components.quiz" in loaded
    assert not loaded & {"airportsdata", "numpy", "openai", "pandas", "torch"}


def test_the_reference_passes_the_bug_fix_task(project):
    runs = project.run("wordcount-direct-sanity")
    assert runs[["verdict", "metric_hidden_test_pass_rate"]].to_numpy().tolist() == [["pass", 1]]


def test_doing_nothing_fails_the_bug_fix_task(project):
    runs = project.run(project.plan("wordcount-direct-sanity").blueprint.to_dict() | {"agent": "noop"})
    columns = ["outcome", "verdict", "metric_hidden_test_pass_rate"]
    assert runs[columns].to_numpy().tolist() == [["completed", "fail", 0.25]]


def test_the_prompt_factor_swaps_what_the_class_scenario_sends(project, server):
    keys = project.plan("prompt-styles").blueprint.to_dict()
    del keys["factors"]["dimensions"]["knowledge"]
    keys |= {"runtime": {"base_url": server.url}, "dataset": {"id": "airports", "sample": 1}}
    project.run(keys)
    sent = project.observations().set_index("factor_prompt")["prompt"]
    assert sent["bare"].startswith("Which city")
    assert sent["instruction"].startswith("[system] Answer with") and sent["instruction"].endswith(
        sent["bare"]
    )
    assert "[assistant] Madrid" in sent["worked-examples"] and sent["worked-examples"].endswith(sent["bare"])
