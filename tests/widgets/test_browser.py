import shutil

import pytest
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


def grid(project):
    browser = RunBrowser(project)
    tab(browser, "Tasks by variants")
    return browser


def test_filters_narrow_the_runs(empty, results):
    browser = RunBrowser(empty)
    assert options(browser, "Variant") == ["all", "depth=2", "depth=10"]
    enter(browser, "Variant", "depth=2")
    assert len(browser.runs) == 5
    enter(browser, "Outcome", "timeout")
    assert list(browser.runs["run_id"]) == ["9"]
    assert "too slow" in shown(browser)[0]
    enter(browser, "Verdict", "pass")
    assert "0 of 9 runs" in words(browser)
    assert not shown(browser)


def test_find_takes_text_literally(empty, results):
    browser = RunBrowser(empty)
    enter(browser, "Find", "B-10")
    assert list(browser.runs["run_id"]) == ["3", "7"]
    enter(browser, "Find", "(")
    assert browser.runs.empty


def test_a_task_is_shown_and_found_by_its_question(empty, results):
    results.add(task="t-607cd62667f8", task_input=f"Why {HOSTILE}?", task_expected=["Lyon", 7])
    browser = RunBrowser(empty)
    enter(browser, "Find", "why <")
    (row,) = having(browser, "row")
    assert f"Why {HOSTILE}?" in words(row)
    assert f'Question Why {HOSTILE}? Expected ["Lyon", 7]' in shown(browser)[0]
    assert "<script>" not in markup(browser)


def test_pages_turn_and_a_row_opens(empty, results):
    browser = RunBrowser(empty)
    assert len(having(browser, "row")) == 8
    press(browser, "›")
    (row,) = having(browser, "row")
    press(row, "Open")
    assert shown(browser)[0].startswith("Run 9 fail timeout")


def test_two_variants_are_set_side_by_side_on_one_task_and_repetition(empty, results):
    browser = RunBrowser(empty)
    enter(browser, "Compare with", "depth=2")
    press(having(browser, "row")[2], "Open")
    left, right = shown(browser)
    assert "b-10-1" in left
    assert "b-2-1" in right


def test_compare_with_stays_chosen_on_runs_that_have_no_counterpart(empty, results):
    browser = RunBrowser(empty)
    enter(browser, "Compare with", "depth=2")
    press(having(browser, "row")[1], "Open")  # itself of depth=2
    enter(browser, "Outcome", "timeout")
    assert len(shown(browser)) == 1 and "It has no other run on this task." in words(browser)
    enter(browser, "Outcome", "all")
    enter(browser, "Verdict", "pass")
    assert len(shown(browser)) == 2


def test_tasks_by_variants_opens_on_the_disagreements_and_a_click_shows_the_answers(empty):
    results = Results(empty.root)
    for task, verdicts in {"all": "PPP", "none": "FFF", "only z": "FFP", "not x": "FPP"}.items():
        for model, verdict in zip("xyz", verdicts, strict=True):
            keys = {"task_input": f"Q {task}?", "output": "same" if task == "all" else f"{model} on {task}"}
            results.add(factors={"model": model}, task=task, passed=verdict == "P", **keys)
    results.add(factors={"model": "x"}, task="lost")
    results.add(factors={"model": "y"}, task="lost", **failure("infrastructure_error"))
    browser = grid(empty)
    assert rows(browser) == [
        "only z fail x on only z fail y on only z pass z on only z",
        "not x fail x on not x pass y on not x pass z on not x",
    ]
    assert "Task model=x model=y model=z" in words(browser) and "2 of 5 tasks" in words(browser)
    assert set(browser.runs["task_id"]) == {"only z", "not x"}
    press(having(browser, "row")[1], "Open")
    assert [pane.split("Answer ")[1] for pane in shown(browser)] == [f"{it} on not x" for it in "xyz"]
    assert words(browser).count("Q not x?") == 1

    enter(browser, "Variant", "model=z")
    enter(browser, "Against", "model=y")
    assert rows(browser) == ["only z pass z on only z fail y on only z"]
    enter(browser, "Tasks", "where answers differ")
    assert len(rows(browser)) == 3
    enter(browser, "Find", "z on none")
    assert len(rows(browser)) == 1 and len(shown(browser)) == 2
    enter(browser, "Find", "no such words")
    assert not rows(browser) and not shown(browser)


def test_repetitions_are_counted_and_the_one_that_differs_is_opened(empty):
    results = Results(empty.root)
    for task, model, verdicts in [
        ("a", "x", "PPP"),
        ("a", "y", "PFP"),
        ("even", "x", "PF"),
        ("even", "y", "FP"),
    ]:
        for repetition, verdict in enumerate(verdicts, 1):
            results.add(factors={"model": model}, task=task, repetition=repetition, passed=verdict == "P")
    browser = grid(empty)
    assert rows(browser) == ["a 3 of 3 pass 2 of 3 pass"]
    assert ["repetition 2" in pane for pane in shown(browser)] == [True, True]


def test_many_variants_are_paged_and_keep_names_of_their_own(empty):
    results = Results(empty.root)
    for number in range(8):
        results.add(factors={"model": f"{'long ' * 30}{number} {'name ' * 30}"}, passed=number < 7)
    browser = grid(empty)
    assert len(set(options(browser, "Variant"))) == 9
    assert len(shown(browser)) == 6
    press(browser, "›")
    assert [pane[:10] for pane in shown(browser)] == ["Run 7 pass", "Run 8 fail"]


def chat(server, **config):
    agent = {"id": "chat", "config": {"model": "small", **config}}
    return {
        "agent": agent,
        "runtime": {"base_url": server.url},
        "dataset": "capitals",
        "evaluators": ["includes"],
    }


def test_a_variant_whose_named_prompt_was_edited_is_marked(lab, server):
    for terse in ("Be brief.", "Be very brief."):
        factors = {"dimensions": {"agent.system": {"terse": terse, "kind": "Be kind."}}}
        lab.run(chat(server) | {"factors": factors}, resume=True)
    browser = RunBrowser(lab)
    names = ["agent.system=kind", "agent.system=terse", "(out of date) agent.system=terse"]
    assert options(browser, "Variant") == ["all", *names]
    enter(browser, "Variant", names[-1])
    assert len(rows(browser)) == 3 and all("out of date" in row for row in rows(browser))
    assert "out of date" in shown(browser)[0] and "Be brief." in shown(browser)[0]
    tab(browser, "Tasks by variants")
    assert options(browser, "Variant") == ["all", *names[:2]]
    assert "not shown, as out of date: 3 runs" in words(browser)


def test_runs_of_edited_code_or_a_reworded_task_are_marked(empty):
    results = Results(empty.root)
    results.add(setup_hash="old")
    results.add(task_hash="before")
    results.add(task_hash="after", repetition=2)
    assert ["out of date" in row for row in rows(RunBrowser(empty))] == [True, True, False]


@pytest.mark.parametrize("place", ["question", "answer", "reasoning"])
def test_the_end_of_a_long_text_is_shown_and_found(empty, results, place):
    text = {place: "word " * 10_000 + "NEEDLE"}
    turn = {"kind": "agent_turn", "prompt": "?", "response": "!", "reasoning": text.get("reasoning")}
    results.add(task="d", task_input=text.get("question"), output=text.get("answer"), observations=[turn])
    browser = RunBrowser(empty)
    enter(browser, "Find", "needle")
    (pane,) = shown(browser)
    assert text[place] in pane
    assert place in pane.split("Found in ")[1][:50]
    assert "<mark>NEEDLE</mark>" in markup(browser)


def test_of_a_huge_answer_the_start_and_the_end_are_shown(empty):
    Results(empty.root).add(output="START" + "x" * 1_000_000 + "END")
    (pane,) = shown(RunBrowser(empty))
    assert "STARTx" in pane and "900,008 characters are left out" in pane and "xEND" in pane


def test_what_a_model_wrote_stays_text(empty):
    turn = {"kind": "agent_turn", "prompt": HOSTILE, "response": HOSTILE + "\ud83d", "model": HOSTILE}
    Results(empty.root).add(
        factors={HOSTILE: HOSTILE},
        task=HOSTILE,
        output=HOSTILE + "x" * 1_000_000,
        observations=[turn, {"kind": HOSTILE, "message": HOSTILE}],
        items=[{"task_id": HOSTILE, "passed": True, "output": HOSTILE}],
        result_metrics={HOSTILE: HOSTILE},
        **failure("scenario_error", HOSTILE),
    )
    browser = RunBrowser(empty)
    assert f"user {HOSTILE} assistant {HOSTILE}" in words(browser)
    assert len(markup(browser).encode()) < 120_000
    enter(browser, "Find", "<script>")
    assert "<script" not in markup(browser)
    tab(browser, "Tasks by variants")
    enter(browser, "Tasks", "all")
    assert rows(browser)[0].startswith(HOSTILE)
    assert "<script" not in markup(browser)


def test_many_observations_are_paged(empty):
    Results(empty.root).add(observations=[{"kind": "note", "message": f"step {n}."} for n in range(500)])
    browser = RunBrowser(empty)
    assert "step 20." not in words(browser)
    press(browser, "›")
    assert "step 20." in words(browser)


def test_refresh_reads_new_runs_keeps_filters_and_names_damage(empty, results):
    browser = RunBrowser(empty)
    enter(browser, "Verdict", "pass")
    results.add(factors={"depth": 10}, task="d")
    results.add(task="e").write_text("{")
    results.add("other")
    press(browser, "Refresh")
    assert len(browser.runs) == 5
    assert "Skipped 1 damaged run" in words(browser)
    enter(browser, "Experiment", "other")
    assert list(browser.runs["experiment_name"]) == ["other"]


def test_a_run_that_was_deleted_shows_as_an_error(empty, results):
    browser = RunBrowser(empty)
    shutil.rmtree(empty.root / "results/2.exp")
    press(having(browser, "row")[1], "Open")
    assert "is gone; press Refresh" in words(browser)


def test_a_real_run_links_to_its_notebook(lab):
    lab.run({"factory_id": "score"})
    browser = RunBrowser(lab, "draft")
    assert "score 5" in shown(browser)[0]
    assert links(browser) == [str(lab.root / "results/1.draft/scenario.ipynb")]


def test_it_reads_adgtks_results(tmp_path):
    browser = RunBrowser(Project(shutil.copytree(CASES / "adgtk-project", tmp_path / "old")), "plain")
    assert len(browser.runs) == 3
    assert "Zażółć: not great." in shown(browser)[0]
    assert not links(browser)


def test_it_opens_before_anything_has_run(lab):
    assert "There are no runs yet." in words(RunBrowser(lab))
    assert RunBrowser(lab, "depth").runs.empty
    with pytest.raises(AdgtkError, match="did you mean 'depth'"):
        RunBrowser(lab, "dept")
