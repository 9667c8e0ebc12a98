"""What a release stored opens whole in every later one, and its runs are never bought again."""

import json
import runpy
import shutil

import pytest
from support import CASES, manifests, scenario

from adgtk_nb import AdgtkError, Project
from adgtk_nb.store.manifest import OWN_KEYS, SHARED_KEYS


@pytest.fixture
def stored(tmp_path):
    return Project(shutil.copytree(CASES / "format-1", tmp_path / "stored"))


def test_format_1_gives_its_tables(stored):
    sums = stored.study("bias").runs.sort_values(["task_id", "passed"])
    assert sums[["task_id", "factor_agent.bias", "passed", "output"]].values.tolist() == [
        ["007", "one", 0, "It is 3"],
        ["007", "none", 1, "It is 2"],
        ["NA", "one", 0, "It is 5"],
        ["NA", "none", 1, "It is 4"],
    ]
    assert sums.metric_cost.tolist() == [0.005] * 4
    assert stored.runs("loop")[["metric_size", "tag_kind"]].values.tolist() == [[2, "loop"]]
    assert stored.items().passed.tolist() == [0, 1]
    assert stored.series().value.tolist() == [1, 0.5]
    assert sorted(stored.observations().kind) == ["agent_turn"] * 4 + ["note"]


@pytest.mark.parametrize("name", [None, 3, CASES, [["sums"]]], ids=["none", "number", "path", "nested list"])
def test_what_is_no_name_of_an_experiment_is_refused(name):
    with pytest.raises(AdgtkError, match="expected the name of an experiment"):
        Project(CASES / "format-1").runs(name)


def answers(lab):
    """What a resume must leave as it is, though it grades again what an older evaluator graded."""
    keys = ("experiment_name", "run_id", "timestamp_start", "output", "verdict")
    return [[manifest[key] for key in keys] for manifest in manifests(lab.root)]


def test_format_1_resumes_with_nothing_to_run_and_is_graded_again_once(stored):
    before = answers(stored)
    assert [len(stored.run(name)) for name in ("sums", "loop")] == [4, 1]
    assert answers(stored) == before
    regraded = manifests(stored.root)
    stored.run("sums")
    assert manifests(stored.root) == regraded != manifests(CASES / "format-1")


@pytest.fixture
def extended(tmp_path):
    return Project(shutil.copytree(CASES / "format-1-extended", tmp_path / "stored"))


def test_stored_labels_and_tool_calls_open(extended):
    runs = extended.runs("tools").sort_values(["task_id", "label"])
    assert runs[["output", "label"]].values.tolist() == [
        ["Paris", 0],
        ["Dolisie", 1],
        ["Paris", 0],
        ["Jacmel", 1],
    ]
    assert runs.metric_tool_calls.sum() == 2
    assert extended.runs("halves").planned_tasks.tolist() == [2] * 4


def test_stored_runs_of_a_function_and_of_a_tool_are_not_made_again(extended, monkeypatch):
    before = answers(extended)
    extended.run("tools")
    monkeypatch.chdir(extended.root)
    runpy.run_path(str(extended.root / "halves.py"), run_name="__main__")
    assert answers(extended) == before


def test_stored_replies_answer_an_edited_tool_without_a_server(extended):
    before = extended.runs("tools")
    tool = extended.root / "bootstrap.py"
    tool.write_text(tool.read_text().replace("[code]", "[code.upper()]"))
    runs = extended.run("tools")
    assert len(set(runs.run_id) - set(before.run_id)) == 2
    assert sorted(runs.output) == sorted(before.output)


def test_format_2_opens_whole_and_resumes_with_no_request(tmp_path):
    lab = Project(shutil.copytree(CASES / "format-2", tmp_path / "stored"))
    runs = lab.runs()
    assert runs.groupby("experiment_name").passed.sum().to_dict() == {"client": 2, "judged": 0, "loop": 2}
    assert runs.metric_cost.sum() == pytest.approx(0.072)
    assert [len(table) for table in (lab.items(), lab.series(), lab.observations())] == [4, 4, 20]
    assert [len(lab.run(name)) for name in ("client", "judged", "loop")] == [2, 6, 2]
    assert not (lab.root / "requests.log").exists()


def test_a_newer_format_is_skipped_with_the_remedy(stored):
    path = stored.root / "results/1.sums/conclusion/run.manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 3}))
    with pytest.warns(UserWarning, match="its format is version 3; upgrade adgtk-nb"):
        assert len(stored.runs("sums")) == 3


def test_what_is_stored_keeps_to_the_values_that_adgtks_readers_allow(empty):
    code = """
        from adgtk_nb import MetricTracker, current_run
        MetricTracker("eval", purpose="my own").register_metric("empty")
        (current_run().folders.images / "plot.png").write_text("")
        1 / 0
    """
    scenario(empty.root, "fails", code)
    runs = empty.run({"factory_id": "fails"})
    (manifest,), (entry,) = (
        manifests(empty.root),
        json.loads((empty.root / ".tracking/runs.json").read_text()),
    )
    assert (manifest["status"], entry["status"]) == ("failed", "incomplete")
    assert [it["purpose"] for it in manifest["artifacts"]] == ["other", "other"]
    assert manifest["metric_summaries"]["eval.empty"]["mean"] == 0
    assert runs["meas_eval.empty_mean"].isna().all() and empty.runs()["meas_eval.empty_mean"].isna().all()


def test_the_manual_names_every_key_that_the_manifest_adds():
    adgtks = json.loads(next((CASES / "adgtk-project").rglob("run.manifest.json")).read_text())
    page = (CASES.parents[1] / "docs/formats.md").read_text("utf-8")
    assert [key for key in {*OWN_KEYS, *SHARED_KEYS} - adgtks.keys() if f"`{key}`" not in page] == []
