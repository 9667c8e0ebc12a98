"""A project as 0.2.0 stored it opens whole, and none of its replies is paid for again.

tests/cases/make_format_1_705fd73.py made it, and says what each experiment has been through.
"""

import json
import shutil

import pandas as pd
import pytest
from cases.make_format_1_705fd73 import columns, edit, tables
from support import CASES

from adgtk_nb import Project

FROZEN = CASES / "format-1-705fd73"
TABLES = json.loads(FROZEN.with_suffix(".json").read_text(encoding="utf-8"))
# The one prompt that each of these still has to send.
UNANSWERED = {
    "lost": "Capital of Namibia?\n\nA. ",
    "removed": "Capital of Namibia?",
    "killed": "Check this: Capital of Namibia? It is Windhoek.",
}
COMPLETE = [name for name in TABLES if name not in UNANSWERED]


@pytest.fixture
def stored(tmp_path):
    return Project(shutil.copytree(FROZEN, tmp_path / "stored"))


def requests(lab):
    """What the project's model server has been sent."""
    log = lab.root / "requests.log"
    return [json.loads(line) for line in log.read_text("utf-8").splitlines()] if log.exists() else []


def assert_as_released(lab, name, but=()):
    """Each column that the release gave has the same values. There may be further columns."""
    today = tables(lab, name)
    for kind, table in TABLES[name].items():
        released = {column: values for column, values in table.items() if column not in but}
        assert {column: today[kind].get(column) for column in released} == released, f"{kind} of {name}"


def regrade_with(lab, name, evaluator):
    """Add an evaluator that does not decide, and return its verdicts."""
    keys = lab.plan(name).blueprint.to_dict()
    keys["evaluators"].append(evaluator | {"name": "second", "required": False})
    assert lab.regrade(lab.plan(keys, name=name)).empty
    return lab.items(name) if name == "loop" else lab.runs(name)


@pytest.mark.parametrize("name", TABLES)
def test_it_gives_the_tables_that_the_release_gave(stored, name):
    assert_as_released(stored, name)


def test_its_report_has_the_runs_with_their_labels_and_costs(stored):
    page = stored.report("judged")
    reported = columns(pd.read_csv(page.with_name("study_results.csv")))
    for column in ("output", "passed", "passed_judge", "label", "factor_agent.model", "metric_cost"):
        assert reported[column] == TABLES["judged"]["runs"][column]
    assert "Which model knows the capitals?" in page.read_text(encoding="utf-8")
    sample = stored.to_label("judged")
    assert dict(zip(sample["output"], sample["label"], strict=True)) == {
        "It is Warsaw.": "pass",
        "It is Paris.": "fail",
        "It is Bogotá.": "fail",
        "It is Windhoek.": "skip",
    }


def test_a_resume_leaves_complete_experiments_as_they_are(stored):
    for name in COMPLETE:
        stored.run(name)
        assert_as_released(stored, name)
    assert requests(stored) == []


@pytest.mark.parametrize(("name", "runs"), [("lost", 3), ("removed", 2), ("killed", 1)])
def test_a_resume_sends_only_the_request_that_has_no_reply(stored, name, runs):
    assert stored.run(name)["passed"].tolist() == [1] * runs
    (request,) = requests(stored)
    assert request["messages"][-1]["content"].startswith(UNANSWERED[name])
    assert len(stored.runs(name)) == runs


def test_stored_replies_answer_edited_functions(stored):
    edit(stored.root / "agents.py", "def asks_twice", "# A harmless edit.\ndef asks_twice")
    for name in ("undone-setup", "client"):
        before = TABLES[name]["runs"]
        runs = stored.run(name)
        assert set(runs["setup_hash"]).isdisjoint(before["setup_hash"])
        assert sorted(runs["output"]) == sorted(before["output"])
        assert runs["metric_total_tokens"].tolist() == before["metric_total_tokens"]
    assert requests(stored) == []


def test_runs_that_were_set_aside_count_again_once_their_edit_is_back(stored):
    edit(stored.root / "agents.py", "Check this:", "Think again:")
    edit(stored.root / "datasets/changing.csv", "Capital of Poland?", "Poland's capital?")
    edit(stored.root / "datasets/changing.csv", "007,", "NA,Capital of Namibia?,Windhoek\n007,")
    for name in ("undone-setup", "undone-task"):
        assert stored.plan(name).outlook.to_run == 0
        stored.run(name)
    assert sorted(stored.study({"experiments": ["undone-setup"]}).runs["run_id"]) == ["3", "4"]
    questions = ["Capital of Colombia?", "Capital of Namibia?", "Poland's capital?"]
    assert sorted(stored.study({"experiments": ["undone-task"]}).runs["input"]) == questions
    assert requests(stored) == []


def test_a_regrade_changes_verdicts_and_asks_neither_the_agent_nor_the_judge(stored):
    edit(stored.root / "blueprints/judged.yaml", "[includes,", "[{id: regex, config: {pattern: Warsaw}},")
    changed = stored.regrade("judged")
    assert sorted(changed["output"]) == ["It is Bogotá.", "It is Windhoek."]
    assert set(zip(changed["verdict_before"], changed["verdict"], strict=True)) == {("pass", "fail")}
    runs = columns(stored.runs("judged"))
    assert runs["passed"] == [output == "It is Warsaw." for output in runs["output"]]
    for column in ("run_id", "output", "passed_judge", "label", "metric_cost"):
        assert runs[column] == TABLES["judged"]["runs"][column]
    assert requests(stored) == []


@pytest.mark.parametrize(
    ("name", "evaluator", "verdicts"),
    [
        ("folder", {"id": "command", "config": {"command": ["{python}", "{project}/check.py"]}}, [1]),
        ("lost", {"id": "choice"}, [1, 1]),
        ("loop", {"id": "regex", "config": {"pattern": "Paris"}}, [0, 0, 0, 1]),
    ],
    ids=["workspace changes", "shuffled choices", "items"],
)
def test_a_new_evaluator_gets_what_was_stored(stored, name, evaluator, verdicts):
    assert sorted(regrade_with(stored, name, evaluator)["passed_second"].dropna()) == verdicts
    assert requests(stored) == []


@pytest.mark.filterwarnings("ignore:.*killed")
def test_it_merges_into_an_empty_project(stored, empty):
    assert empty.merge(stored.root) > 0
    for name in TABLES.keys() - {"killed"}:
        assert_as_released(empty, name, but=["run_id"])
    assert empty.merge(stored.root) == 0


def test_the_removed_run_comes_back(stored):
    assert stored.merge(stored.root / ".tracking/removed") == 1
    runs = stored.run("removed")
    assert dict(zip(runs["task_id"], runs["output"], strict=True)) == {
        "pl": "It is Warsaw.",
        "NA": "It is Windhoek.",
    }
    assert requests(stored) == []


def test_no_stored_file_is_rewritten(stored):
    blueprint = stored.root / "blueprints/judged.yaml"
    edit(blueprint, "small: {input: 100, output: 200}", "small: {input: 200, output: 400}")
    assert sorted(set(stored.run("judged")["metric_cost"])) == pytest.approx([0.004, 0.02])
    edit(blueprint, "[includes,", "[exact_match,")
    assert len(stored.regrade("judged")) == 4
    edit(stored.root / "agents.py", "Check this:", "Think again:")
    for name in ("undone-setup", "killed"):
        stored.run(name)

    files = [path.relative_to(FROZEN) for path in (FROZEN / "results").rglob("*") if path.is_file()]
    rewritten = [
        str(file)
        for file in files
        if not (stored.root / file).exists()
        or (stored.root / file).read_bytes() != (FROZEN / file).read_bytes()
    ]
    assert rewritten == []
