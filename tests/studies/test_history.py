import re

import pandas as pd
import pytest
from recorded import Results, failure

from adgtk_nb import Blueprint, Project, compare
from adgtk_nb.formatting import money


def test_each_edit_is_a_version_with_its_gain_and_the_money_really_paid(empty, server):
    server.reply = lambda body: "yes" if "careful" in str(body) or "q0" in str(body) else "no"
    tasks = pd.DataFrame({"input": ["q0", "q1", "q2", "q3"], "expected": "yes"})
    for prompt in ("{input}", "careful {input}", "{input}"):
        blueprint = {
            "agent": {"id": "chat", "config": {"model": "m", "prompt": prompt}},
            "runtime": {"base_url": server.url},
            "dataset": empty.save(tasks, "d").stem,
            "evaluators": ["exact_match"],
            "prices": {"m": {"input": 1000, "output": 0}},
        }
        empty.run(blueprint, name="e")

    history, runs = empty.history("e"), empty.runs("e", history=True)

    assert history[["version", "changed", "mean"]].to_numpy().tolist() == [
        [1, "", 0.25],
        [2, "agent.prompt", 1],
    ]
    assert history["difference"][1] == compare(runs, by="version")["difference"][0] == 0.75
    assert history["spent"].sum() == pytest.approx(runs["metric_cost"].sum()) != 0
    assert history["current"].tolist() == [True, False]
    report = repr(empty.study_of("e").comparison())
    assert re.search(
        r"\| 1 \(current\) \|  \| 25% .*\n\| 2 \| agent.prompt \| 100% .* \+75 points from 1 ", report
    )
    assert f"Spent in all: {money(history['spent'].sum())}." in report and "nothing to compare" not in report


def test_a_tiny_p_value_shows_without_an_exponent(tmp_path):
    results = Results(tmp_path)
    for version in (0, 1):
        for task in range(30):
            results.add(
                task=f"t{task}", passed=version, setup_hash=f"s{version}", execution_id=f"e-{version}"
            )
    assert "0.000001" in Project(tmp_path).history("exp").to_string()


def test_an_edit_after_an_undo_is_compared_with_the_version_that_was_edited(empty):
    prompt = empty.root / "prompt.txt"
    blueprint = Blueprint(
        agent=lambda task: prompt.read_text(),
        dataset=pd.DataFrame({"input": ["q0", "q1"], "expected": "yes"}),
        evaluators=["exact_match"],
    )
    for text in ("yes", "no", "yes", "never"):
        prompt.write_text(text)
        empty.run(blueprint, name="e")

    assert empty.history("e")[["against", "difference"]].to_numpy().tolist()[1:] == [[1, -1], [1, -1]]
    assert empty.history("e")["changed"].tolist() == ["", "file prompt.txt", "file prompt.txt"]
    assert "4 runs of e from other versions of what they read" in " ".join(empty.study_of("e").notes)


def test_a_file_that_was_edited_makes_a_version_and_one_that_only_some_runs_read_does_not(tmp_path):
    results = Results(tmp_path)
    for execution, text in enumerate(("old", "new")):
        for task in "ab":
            conditions = {"file:prompt.txt": text, f"file:{task}.png": "same"}
            results.add(task=task, passed=text == "new", conditions=conditions, execution_id=f"e-{execution}")

    history = Project(tmp_path).history("exp")

    assert history[["changed", "mean", "n_runs"]].to_numpy().tolist() == [
        ["", 0, 2],
        ["file prompt.txt", 1, 2],
    ]


def test_a_version_with_no_answer_is_passed_over_and_variants_have_histories_of_their_own(tmp_path):
    results = Results(tmp_path)
    results.add(factors={"model": "b"}, execution_id="e-0")
    for number, keys in enumerate([{"passed": False}, failure("infrastructure_error"), {"passed": True}]):
        results.add(factors={"model": "a"}, setup_hash=f"s{number}", execution_id=f"e-{number}", **keys)

    history = Project(tmp_path).history("exp")

    assert history["factor_model"].tolist() == ["a", "a", "a", "b"]
    assert history["difference"].dropna().to_dict() == {2: 1}


def test_a_default_that_became_a_factor_is_no_edit(empty):
    def run(word, dimensions):
        empty.run(Blueprint(agent=lambda task, style="plain": word, factors={"dimensions": dimensions}))

    run("old", {})
    run("new", {"agent.style": ["plain"]})
    assert empty.history("draft")["changed"].tolist() == ["", "agent lambda"]
