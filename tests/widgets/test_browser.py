import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from fake_server import completion
from recorded import Results, failure
from support import CASES
from widget_user import enter, having, links, markup, options, press, tab, words

from adgtk_nb import AdgtkError, Project, RunBrowser

HOSTILE = "<script>alert(1)</script> $x$ |"


@pytest.fixture
def results(empty):
    results = Results(empty.root)
    for repetition in (1, 2):
        for task in ("a", "b"):
            for depth in (10, 2):
                keys = {"task": task, "repetition": repetition, "output": f"{task}-{depth}-{repetition}"}
                results.add(factors={"depth": depth}, passed=depth == 10, **keys)
    results.add(factors={"depth": 2}, task="c", **failure("timeout", "too slow"))
    return results


def shown(browser):
    return [words(pane) for pane in having(browser, "run")]


def rows(browser):
    return [words(row) for row in having(browser, "row")]


def test_filters_narrow_the_runs(empty, results):
    browser = RunBrowser(empty)
    assert options(browser, "Variant") == ["all", "depth=2", "depth=10"]
    enter(browser, "Variant", "depth=2")
    assert len(browser.runs) == 5
    enter(browser, "Verdict", "timeout (1)")
    assert list(browser.runs["run_id"]) == ["9"] and "too slow" in shown(browser)[0]
    enter(browser, "Verdict", "pass (0)")
    assert browser.runs.empty and not shown(browser)


def test_find_takes_text_literally_and_what_a_model_wrote_stays_text(empty, results):
    results.add(task="d", task_input=f"Why {HOSTILE}?", task_expected=["Lyon", 7], output=HOSTILE + "\ud83d")
    browser = RunBrowser(empty)
    enter(browser, "Find", "B-10")
    assert list(browser.runs["run_id"]) == ["3", "7"]
    enter(browser, "Find", "why <")
    assert f'Question Why {HOSTILE}? Expected ["Lyon", 7]' in shown(browser)[0]
    assert b"<script>" not in markup(browser).encode()


def test_pages_turn_and_a_row_opens_beside_the_same_task_and_repetition(empty, results):
    browser = RunBrowser(empty)
    enter(browser, "Compare with", "depth=10")
    press(having(browser, "row")[5], "Open")
    assert ["a-2-2" in shown(browser)[0], "a-10-2" in shown(browser)[1]] == [True, True]
    press(browser, "›")
    assert len(rows(browser)) == len(shown(browser)) == 1 and "9–9 of 9 runs" in words(browser)


def test_each_direction_of_a_disagreement_has_a_count_and_a_filter(empty):
    results = Results(empty.root)
    for task, verdicts in {"t1": "011", "t2": "010", "t3": "101", "t4": "111", "t5": "001"}.items():
        for model, passed in zip("ABC", verdicts, strict=True):
            results.add(task=task, factors={"model": model}, passed=passed == "1")
    browser = RunBrowser(empty)
    enter(browser, "Variant", "model=A")
    assert "fails where another passes (3)" in options(browser, "Verdict")
    enter(browser, "Compare with", "model=B")
    enter(browser, "Verdict", "fails where the other passes (2)")
    assert list(browser.runs["task_id"]) == ["t1", "t2"] and len(shown(browser)) == 2
    enter(browser, "Verdict", "passes where the other fails (1)")
    assert list(browser.runs["task_id"]) == ["t3"]


def test_tool_arguments_in_japanese_are_shown_and_found_as_text(empty, server):
    def weather(city: str):
        return {"sky": "晴れ"}

    def reply(body):
        if body["messages"][-1]["role"] == "tool":
            return "Fine."
        function = {"name": "weather", "arguments": json.dumps({"city": "東京"})}
        answer = completion(body, None)
        answer["choices"][0]["message"]["tool_calls"] = [
            {"id": "1", "type": "function", "function": function}
        ]
        return answer

    server.reply = reply
    agent = {"id": "chat", "config": {"tools": [weather]}}
    empty.run(
        {"agent": agent, "runtime": {"base_url": server.url}, "dataset": pd.DataFrame({"input": ["?"]})}
    )
    browser = RunBrowser(empty)
    enter(browser, "Find", "東京")
    assert "東京" in shown(browser)[0] and "晴れ" in shown(browser)[0] and "\\u" not in words(browser)


def test_an_edited_prompt_marks_its_old_runs_and_shows_in_the_history(lab, server):
    for prompt in ("Oldest {input}", "Old {input}", "New {input}"):
        factors = {"dimensions": {"agent.prompt": {"mine": prompt}}}
        keys = {"agent": "chat", "runtime": {"base_url": server.url}, "dataset": "capitals"}
        lab.run(keys | {"factors": factors, "evaluators": ["includes"]})
    browser = RunBrowser(lab, "draft")
    old = "(out of date) agent.prompt=mine"
    assert options(browser, "Variant") == ["all", "agent.prompt=mine", old, f"{old} #2"]
    assert [Path(path).name for path in links(browser)] == ["scenario.ipynb"]
    tab(browser, "History")
    assert lab.history("draft")["changed"].iloc[-1] in words(browser) and not rows(browser)


def test_of_a_huge_answer_the_start_and_the_end_are_shown(empty):
    Results(empty.root).add(output="first " + "x" * 1_000_000 + " last")
    (pane,) = shown(RunBrowser(empty))
    assert "first x" in pane and "x last" in pane and len(pane) < 250_000


def test_refresh_reads_new_runs_keeps_filters_and_names_damage(empty, results):
    browser = RunBrowser(empty)
    enter(browser, "Variant", "depth=10")
    results.add(factors={"depth": 10}, task="d")
    results.add().write_text("{")
    press(browser, "Refresh")
    assert len(browser.runs) == 5 and "Skipped" in words(browser)


def test_it_reads_adgtks_results(tmp_path):
    project = Project(shutil.copytree(CASES / "adgtk-project", tmp_path / "ported"))
    browser = RunBrowser(project)
    assert len(browser.runs) == len(project.runs(project.experiments[0])) and shown(browser)


def test_it_opens_before_anything_has_run(lab):
    assert RunBrowser(lab).runs.empty and RunBrowser(lab, "depth").runs.empty
    with pytest.raises(AdgtkError, match="did you mean 'depth'"):
        RunBrowser(lab, "dept")
