"""Resume, extend and regrade, against a server that counts what would be paid for."""

import itertools
import json
from collections import Counter

import pytest
from support import command, manifests, scenario, until, write

from adgtk_nb import AdgtkError, Blueprint, compare

GRADER = """
from adgtk_nb import register_to_factory

@register_to_factory(group="evaluator")
def grader(task, answer):
    return {}
"""
RIGHT, WRONG = "task.expected in answer", "answer == task.expected"
PROMPTS = {name: name + ": {input}" for name in ("terse", "polite", "stepwise")}


@pytest.fixture
def asked(empty, server):
    """Saves the blueprint `ask` with some keys changed, on three questions whose text holds the answer."""
    write(empty.root, "datasets/q.csv", "id,input,expected\na,1?,1\nb,2?,2\nc,3?,3\n")

    def save(**changes):
        keys = {
            "agent": "chat",
            "runtime": {"base_url": server.url},
            "dataset": "q",
            "evaluators": ["includes"],
        }
        empty.save(Blueprint(**keys | changes), "ask")
        return empty.plan("ask")

    return save


def test_three_days_pay_for_each_answer_once(empty, server, asked):
    calls, echo = itertools.count(1), server.reply
    server.reply = lambda body: (429, {}, {"Retry-After": "0.1"}) if next(calls) % 5 == 0 else echo(body)

    def day(prompts):
        return asked(
            factors={"dimensions": {"agent.prompt": prompts, "agent.model": ["small", "large"]}},
            evaluators=["grader"],
            retries=5,
            prices={"small": {"input": 1000, "output": 2000}, "large": {"input": 10_000, "output": 20_000}},
        )

    write(empty.root, "bootstrap.py", GRADER.format(WRONG))
    plan = day(PROMPTS)
    assert "cannot be estimated" in str(plan)
    runs = empty.run(plan, workers=3)
    assert (len(runs), len(server.answered), runs.passed.sum()) == (18, 18, 0)
    assert runs.metric_cost.sum() == pytest.approx(9 * 0.02 + 9 * 0.2)

    plan = day(PROMPTS | {"curt": "curt: {input}"})
    assert "18 done, 6 to run" in str(plan)
    assert plan.outlook.cost == pytest.approx(3 * 0.02 + 3 * 0.2)
    runs = empty.run(plan, workers=3)
    assert (len(runs), len(server.answered)) == (24, 24)

    write(empty.root, "bootstrap.py", GRADER.format(RIGHT))
    assert "24 done, 0 to run, 24 to regrade" in str(empty.plan("ask"))
    changed = empty.regrade("ask", workers=3)
    assert Counter(zip(changed.verdict_before, changed.verdict, strict=True)) == {("fail", "pass"): 24}
    runs = empty.run("ask")
    assert (len(runs), runs.passed.sum(), len(manifests(empty.root))) == (24, 24, 24)
    assert len(server.answered) == len({json.dumps(call["body"]) for call in server.answered}) == 24
    assert len(server.calls) == 29
    assert len(compare(runs, "passed", by="agent.prompt")) == 3


def test_a_regrade_keeps_earlier_gradings_and_updates_derived_files(empty, server, asked):
    empty.run(asked(evaluators=["exact_match"], metrics=["task_success_rate"]))
    asked(metrics=["task_success_rate"])
    done = command(empty.root, "regrade", "ask")
    assert (done.communicate()[0].count("pass"), done.returncode) == (3, 0)
    first = manifests(empty.root)[0]
    assert [grading["verdict"] for grading in first["gradings"]] == ["fail", "pass"]
    assert [*first["graders"]["pins"], *first["gradings"][1]["pins"]] == [
        "evaluator:exact_match",
        "evaluator:includes",
    ]
    assert "passed: 3" in (empty.root / "results/1.ask/conclusion/results.yaml").read_text()
    assert empty.runs().metric_task_success_rate.tolist() == [1, 1, 1]
    before = manifests(empty.root)
    assert empty.regrade("ask").empty
    assert (manifests(empty.root), len(server.calls)) == (before, 3)


def test_a_resume_after_a_broken_grader_or_answer_key_regrades_and_asks_nothing(empty, server, asked):
    write(empty.root, "bootstrap.py", GRADER.format("1 / 0"))
    runs = empty.run(asked(evaluators=["grader"]))
    assert (set(runs.outcome), set(runs.verdict), runs.passed.count()) == (
        {"evaluation_error"},
        {"unknown"},
        0,
    )
    write(empty.root, "bootstrap.py", GRADER.format(RIGHT))
    assert empty.run("ask").passed.tolist() == [1, 1, 1]
    write(empty.root, "datasets/q.csv", "id,input,expected\na,1?,1\nb,2?,9\nc,3?,3\n")
    assert empty.run("ask").set_index("task_id").passed.to_dict() == {"a": 1, "b": 0, "c": 1}
    assert len(server.calls) == 3


def test_answers_that_had_no_evaluator_can_be_graded_later(empty, server, asked):
    assert set(empty.run(asked(evaluators=[])).verdict) == {"inconclusive"}
    assert set(empty.run(asked()).verdict) == {"pass"}
    assert len(server.calls) == 3


def test_an_interrupted_regrade_can_be_repeated(empty, server, asked):
    empty.run(asked(evaluators=["exact_match"], repetitions=3), workers=2)
    waits = f"task.id != 'c' or os.path.exists({str(empty.root / 'go')!r}) or time.sleep(999)"
    write(empty.root, "bootstrap.py", "import os, time" + GRADER.format(waits))
    execution = empty.start(asked(evaluators=["grader"], repetitions=3))
    until(lambda: execution.progress.finished == 2)
    execution.cancel()
    assert execution.wait().passed.sum() == 2
    write(empty.root, "go", "")
    empty.regrade("ask", workers=2)
    assert [len(it["gradings"]) for it in manifests(empty.root)] == [2] * 9
    assert (empty.runs().passed.sum(), len(server.calls)) == (9, 9)


def test_recorded_items_are_regraded(empty):
    code = "for n in 'ab': run.record(n, passed=False, output=f'it is {n}', expected='a')"
    scenario(
        empty.root, "loop", "from adgtk_nb import current_run; run = current_run()", code, "run.record('c')"
    )
    empty.run(empty.save(Blueprint(factory_id="loop"), "loop"))
    empty.save(Blueprint(factory_id="loop", evaluators=["includes"]), "loop")
    assert empty.regrade("loop")[["task_id", "verdict"]].values.tolist() == [["a", "pass"]]
    assert empty.items().passed.fillna(-1).tolist() == [1, 0, -1]
    assert [it["items"] for it in manifests(empty.root)[0]["gradings"]] == [
        [False, False, None],
        [True, False, None],
    ]


def test_a_workspace_is_regraded_from_its_stored_changes(empty):
    write(empty.root, "datasets/fix/one/description.md", "Fix it.")
    write(empty.root, "datasets/fix/one/task.yaml", "id: one")
    write(empty.root, "datasets/fix/one/workspace/value.py", "VALUE = 1")
    write(empty.root, "datasets/fix/one/solution/value.py", "VALUE = 2")
    hidden = "from value import VALUE\ndef test_it(): assert VALUE == {}"
    write(empty.root, "datasets/fix/one/hidden_tests/test_it.py", hidden.format(3))
    empty.save(Blueprint(agent="reference", dataset="fix", evaluators=["pytest"]), "fix")
    assert empty.run("fix").verdict.tolist() == ["fail"]
    write(empty.root, "datasets/fix/one/hidden_tests/test_it.py", hidden.format(2))
    assert empty.regrade("fix").verdict.tolist() == ["pass"]
    assert empty.runs().metric_hidden_test_pass_rate.tolist() == [1]


def test_more_tasks_and_repetitions_cost_only_themselves(empty, server, asked):
    empty.run(asked(dataset={"id": "q", "sample": 2}))
    assert len(empty.run(asked(description="Reworded"))) == len(server.calls) == 3
    assert len(empty.run(asked(repetitions=2, timeout_seconds=99))) == len(server.calls) == 6


def test_without_resume_an_execution_adds_repetitions_with_new_seeds(empty, server, asked):
    first, second = empty.run(asked()), empty.run("ask", resume=False)
    assert (set(first.repetition), set(second.repetition)) == ({1}, {2})
    assert len({call["body"]["seed"] for call in server.calls}) == 6
    assert set(empty.run("ask").repetition) == {2}
    assert (len(empty.runs()), len(server.calls)) == (6, 6)


def test_the_plan_says_why_earlier_runs_no_longer_stand(empty, server, asked):
    empty.run(asked())
    assert "3 earlier runs are out of date and will run again: the seed has changed" in str(asked(seed=1))
    assert "parameters, agent or runtime have changed" in str(
        asked(agent={"id": "chat", "config": {"top_p": 1}})
    )
    write(empty.root, "notes.txt", "x")
    assert "input:notes.txt changed" in str(asked(inputs=["notes.txt"]))
    write(empty.root, "datasets/q.csv", "id,input,expected\na,1?,1\nb,two 2?,2\nc,3?,3\n")
    assert "2 done, 1 to run\n  1 earlier run is out of date and will run again: the task changed" in str(
        asked()
    )
    empty.run("ask")
    assert (sorted(empty.runs().output), len(manifests(empty.root))) == (["1?", "3?", "two 2?"], 4)


def test_a_fixed_value_that_becomes_a_factor_keeps_its_runs(empty, server, asked):
    empty.run(asked(agent={"id": "chat", "config": {"model": "small"}}))
    empty.run(asked(factors={"dimensions": {"agent.model": ["small", "large"]}}))
    assert Counter(empty.runs()["factor_agent.model"]) == {"small": 3, "large": 3}
    assert len(server.calls) == 6


def test_a_run_lost_to_infrastructure_is_superseded_and_a_failed_one_stands(empty, server, asked):
    echo = server.reply
    faults = {"1?": (503, {}, {}), "2?": (400, {"error": {"message": "prompt is too long"}}, {})}
    server.reply = lambda body: faults.get(echo(body)) or echo(body)
    outcomes = empty.run(asked(retries=0)).set_index("task_id").outcome.to_dict()
    assert outcomes == {"a": "infrastructure_error", "b": "scenario_error", "c": "completed"}
    server.reply = echo
    empty.run("ask")
    assert empty.runs().set_index("task_id").outcome.to_dict() == outcomes | {"a": "completed"}
    assert (len(server.calls), len(manifests(empty.root))) == (4, 4)


def test_a_budget_stops_further_runs_and_can_be_resumed(empty, server, asked, capsys):
    keys = {"agent": {"id": "chat", "config": {"model": "m"}}, "prices": {"m": {"input": 1e5, "output": 0}}}
    runs = empty.run(asked(**keys, repetitions=2, limits={"max_cost": 3.5}))
    assert (runs.metric_cost.tolist(), len(server.calls)) == ([1, 1, 1, 1], 4)
    assert "the budget is spent: 4.00 of `max_cost` 3.50" in capsys.readouterr().err
    assert len(empty.run("ask")) == len(server.calls) == 4
    assert len(empty.run(asked(**keys, repetitions=2, limits={"max_cost": 9}))) == len(server.calls) == 6


def test_a_budget_stops_when_a_cost_cannot_be_known(empty, server, asked, capsys):
    server.reply = lambda body: {"choices": [{"message": {"content": "x"}}]}
    keys = {"agent": {"id": "chat", "config": {"model": "m"}}, "prices": {"m": {"input": 1, "output": 1}}}
    assert "metric_cost" not in empty.run(asked(**keys, limits={"max_cost": 5}))
    assert len(server.calls) == 1
    assert "`max_cost` cannot be enforced" in capsys.readouterr().err


def test_a_budget_without_a_price_for_one_model_is_refused(empty, server, asked):
    factors = {"dimensions": {"agent.model": ["small", "large"]}}
    plan = asked(factors=factors, prices={"small": {"input": 1, "output": 1}}, limits={"max_cost": 5})
    with pytest.raises(AdgtkError, match=r"price_missing.*'large'"):
        empty.run(plan)
    assert not server.calls


def test_prices_that_are_added_or_corrected_later_apply_to_standing_runs(empty, server, asked):
    agent = {"id": "chat", "config": {"model": "m"}}
    empty.run(asked(agent=agent))
    for price in (1e5, 2e5):
        runs = empty.run(asked(agent=agent, prices={"m": {"input": price, "output": 0}}))
        assert runs.metric_cost.tolist() == [price / 1e5] * 3
    assert len(server.calls) == 3


@pytest.mark.parametrize("edited", ["datasets/q.csv", "notes.txt", "blueprints/ask.yaml"])
def test_an_edit_that_is_undone_or_made_again_costs_nothing_and_the_study_follows(
    empty, server, asked, edited
):
    write(empty.root, "notes.txt", "1?")
    asked(inputs=["notes.txt"], agent={"id": "chat", "config": {"system": "1?"}})
    file = empty.root / edited
    texts = [file.read_text(), file.read_text().replace("1?", "one?")]
    for turn, answer in enumerate(["old", "new", "old", "new"]):
        server.reply = lambda body, answer=answer: answer
        file.write_text(texts[turn % 2])
        paid = len(server.calls)
        runs = empty.run("ask")
        is_same_request = edited == "notes.txt"  # the run is made again, with its stored reply
        assert runs.set_index("task_id").output["a"] == ("old" if is_same_request else answer)
        assert empty.study({"experiments": ["ask"]}).runs.run_id.tolist() == runs.run_id.tolist()
        assert (len(server.calls) > paid) == (turn < (1 if is_same_request else 2))


def test_an_edit_to_a_module_that_the_notebook_imports_is_noticed(empty):
    write(empty.root, "tools/__init__.py", "")
    write(empty.root, "tools/clean.py", "from . import deep")
    write(empty.root, "tools/deep.py", "SIZE = 1")
    write(empty.root, "tools/unused.py", "")
    write(empty.root, "bootstrap.py", GRADER.format(WRONG))
    scenario(empty.root, "uses", "%matplotlib inline\nimport bootstrap\nfrom tools.clean import (\n  deep)")
    empty.run(empty.save(Blueprint(factory_id="uses"), "uses"))
    write(empty.root, "tools/unused.py", "# edited")
    assert empty.plan("uses").outlook.done == 1
    write(empty.root, "bootstrap.py", GRADER.format(RIGHT))
    assert "input:bootstrap.py changed" in str(empty.plan("uses"))
    write(empty.root, "tools/deep.py", "SIZE = 2")
    assert "input:tools/deep.py changed" in str(empty.plan("uses"))


@pytest.mark.slow
def test_answers_whose_grader_hung_are_graded_once_it_is_fixed(empty, server, asked):
    write(empty.root, "bootstrap.py", GRADER.format("__import__('time').sleep(999)"))
    assert set(empty.run(asked(evaluators=["grader"], timeout_seconds=6), workers=3).outcome) == {"timeout"}
    assert empty.plan("ask").outlook.to_regrade == 0
    write(empty.root, "bootstrap.py", GRADER.format(RIGHT))
    assert (empty.run("ask").passed.tolist(), len(server.calls)) == ([1, 1, 1], 3)


def test_old_and_new_items_are_always_graded_by_one_rule(empty):
    code = (
        "from adgtk_nb import current_run; current_run().record('t', passed=False, output='a', expected='a')"
    )
    scenario(empty.root, "loop", code, parameters="n = 0")

    def resumed(levels, **keys):
        empty.save(Blueprint(factory_id="loop", factors={"dimensions": {"n": levels}}, **keys), "loop")
        empty.run("loop")
        return empty.items().passed.tolist()

    assert resumed([1]) == [0]
    assert resumed([1, 2], evaluators=["includes"]) == [0, 0]
    empty.regrade("loop")
    assert resumed([1, 2, 3], evaluators=["includes"]) == [1, 1, 1]


def test_a_judge_is_paid_once_and_apart_from_the_agent(empty, server, asked):
    server.reply = lambda body: "PASS"
    prices = {name: {"input": 1e5, "output": 0} for name in ("m", "j")}

    def resumed(rubric, *others):
        judge = {"id": "judge", "config": {"model": "j", "rubric": rubric}}
        agent = {"id": "chat", "config": {"model": "m"}}
        runs = empty.run(asked(agent=agent, evaluators=[judge, *others], prices=prices))
        return len(server.calls), set(runs.metric_cost), set(runs.metric_grading_cost)

    assert resumed("Right?") == resumed("Right?", "includes") == (6, {1}, {1})
    assert resumed("Polite?") == (9, {1}, {2})
    assert (len(empty.regrade("ask")), len(server.calls)) == (0, 9)


def test_a_judge_repeats_only_the_items_that_it_failed_on(empty, server):
    server.reply = lambda body: "Hmm" if len(server.calls) == 2 else "PASS"
    code = "from adgtk_nb import current_run\nfor n in range(4): current_run().record(n, output=f'x{n}')"
    scenario(empty.root, "loop", code)
    judge = {"id": "judge", "config": {"rubric": "Right?", "base_url": server.url}}
    empty.run(empty.save(Blueprint(factory_id="loop", evaluators=[judge]), "loop"))
    assert empty.items().passed.count() == 3
    empty.run("loop")
    assert (empty.items().passed.count(), len(server.calls)) == (4, 5)


def test_a_placeholder_key_does_not_garble_answers(empty, server, asked, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    server.reply = lambda body: "ollama says 123"
    assert set(empty.run(asked()).output) == {"ollama says 123"}


def test_a_damaged_line_is_named_a_torn_last_one_is_not_and_both_runs_are_made_again(empty, server, asked):
    empty.run(asked())
    lines = empty.root / "results/1.ask/runs.jsonl"
    lines.write_bytes(lines.read_bytes()[1:-20])
    with pytest.warns(UserWarning) as caught:
        assert len(empty.run(asked())) == 3
    assert {str(warning.message) for warning in caught} == {f"line 1 of {lines} is not JSON; it is skipped"}
    assert len(server.calls) == 5


def test_results_are_only_appended(empty, server, asked):
    def stored():
        files = [path for path in empty.root.glob("results/**/*") if path.is_file()]
        return {path: path.read_bytes() for path in files if path.parent.name != "conclusion"}

    empty.run(asked(evaluators=["exact_match"]))
    first = stored()
    assert len(first) == 5 and first[empty.root / "results/1.ask/runs.jsonl"].count(b"\n") == 3
    runs = empty.run(
        asked(
            evaluators=["exact_match"],
            prices={"default": {"input": 1, "output": 1}, "m": {"input": 1, "output": 1}},
        ),
        resume=True,
    )
    assert runs.metric_cost.gt(0).all() and runs.equals(empty.runs())
    assert [path.name for path, data in stored().items() if data != first[path]] == ["ask.plans.jsonl"]
    assert empty.run(asked()).passed.all()
    assert all(data.startswith(first[path]) for path, data in stored().items())


def test_the_baseline_is_the_latest_plans(empty, server, asked):
    for models in (["a", "b"], ["c", "b"], ["b", "a"]):
        empty.run(asked(factors={"dimensions": {"agent.model": models}}))
        assert set(empty.runs().query("baseline")["factor_agent.model"]) == {models[0]}
    assert len(server.calls) == 9
