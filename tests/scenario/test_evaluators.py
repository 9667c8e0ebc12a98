import pytest
from support import manifests, write

from adgtk_nb import AdgtkError, Task
from adgtk_nb.scenario.evaluators.judge import Judge
from adgtk_nb.scenario.evaluators.numeric import Numeric
from adgtk_nb.scenario.evaluators.text import ExactMatch, Includes, Regex
from adgtk_nb.scenario.spec import Connection

LENIENT = ExactMatch(ignore_case=True, ignore_punctuation=True)


@pytest.mark.parametrize(
    ("evaluator", "expected", "answer", "passed"),
    [
        (ExactMatch(), "New York", "  New\u00a0York\n", True),
        (ExactMatch(), "Kraków", "Krako\u0301w", True),
        (ExactMatch(), ["Kyiv", "Kiev"], "Kiev", True),
        (ExactMatch(), "Warsaw", "warsaw", False),
        (ExactMatch(), "Warsaw", "Warsaw.", False),
        (ExactMatch(ignore_case=True), "Straße", "STRASSE", True),
        (LENIENT, "Warsaw", "**warsaw**.", True),
        (LENIENT, "Washington, D.C.", "“Washington, D.C.”", True),
        (LENIENT, "5", "-5", False),
        (LENIENT, "5", ".5", False),
        (LENIENT, "C", "C++", False),
        (LENIENT, "?", "", False),
        (Includes(), "Warsaw", "The capital is WARSAW, of course.", True),
        (Includes(), "O'Hare", "That is Chicago O’Hare.", True),
        (Includes(), "a.c", "abc", False),
        (Includes(), "Warsaw", "", False),
        (Includes(ignore_case=False), "US", "tell us", False),
        (Includes(), "Paris", "by comparison", True),
        (Includes(whole_words=True), "Paris", "by comparison", False),
        (Includes(whole_words=True), "C++", "It is C++.", True),
        (Regex(), r"\b19(39|45)\b", "It ended in 1945.", True),
        (Regex(r"^yes", ignore_case=True), None, "Yes, it is.", True),
        (Regex(r"^yes"), None, "Yes, it is.", False),
        (Regex(r"Answer: \(?([A-D])", group=1), "C", "Answer: B? No.\nAnswer: (C)", True),
        (Regex(r"Answer: \(?([A-D])", group=1), "B", "Answer: B? No.\nAnswer: (C)", False),
        (Numeric(tolerance=0.01), "3.14", "about 3.15", True),
        (Numeric(tolerance=0.01), "3.14", "about 3.151", False),
        (Numeric(relative_tolerance=0.05), "1000", "1,050", True),
        (Numeric(relative_tolerance=0.05), "1000", "1,051", False),
        (Numeric(), "12345678901234567890", "12345678901234567891", False),
        (Numeric(), "5", "-5", False),
        (Numeric(), "2", "1/2", False),
        (Numeric(), "0", "I do not know.", False),
    ],
)
def test_an_answer_is_graded_as_documented(evaluator, expected, answer, passed):
    assert evaluator(Task("t", expected=expected), answer).passed is passed


@pytest.mark.parametrize(
    ("answer", "number"),
    [
        ("6 × 7 = 42.", "42"),
        ("She has **$1,234.50** left.", "1234.5"),
        ("It is 1234567", "1,234,567"),
        ("The balance is -$20.", "-20"),
        ("The balance is $-20.", "-20"),
        ("It falls to −3.5 °C", "-3.5"),
        ("x = –4", "-4"),
        ("+7", "7"),
        ("pages 3-5", "5"),
        ("3, 4,5", "5"),
        ("Answer:\n- 12", "12"),
        ("p = .25", "0.25"),
        ("so...5", "5"),
        ("6.02e23 atoms", "6.02E+23"),
        ("That is 50%.", "50"),
        ("0.30000000000000004", "0.3"),
        ("44 g of CO2", "44"),
        ("The area is 25 m^2.", "25"),
        ("The chance is 3/4.", "0.75"),
        ("0.5", "1/2"),
        (r"$\boxed{1{,}200}$ over 3 days", "1200"),
        (r"\boxed{-\frac{1}{4}}", "-0.25"),
        ("12\u202f500", "12500"),
        ("答案是-42。", "-42"),
    ],
)
def test_numeric_reads_numbers_as_models_write_them(answer, number):
    assert Numeric()(Task("t", expected=number), answer).passed


@pytest.mark.parametrize("evaluator", [ExactMatch(), Includes(), Regex(), Numeric()])
@pytest.mark.parametrize("expected", [None, " ", []])
def test_a_task_with_nothing_expected_is_an_error_and_no_pass(evaluator, expected):
    with pytest.raises(AdgtkError, match="no `expected`"):
        evaluator(Task("t", expected=expected), "anything")


def test_numeric_refuses_an_expected_answer_that_is_not_one_number():
    with pytest.raises(AdgtkError, match="not one number"):
        Numeric()(Task("t", expected="3,5"), "5")


@pytest.mark.parametrize(
    ("reply", "passed"),
    [
        ("PASS", True),
        ("**Fail**", False),
        ("It names the city.\n\nVerdict: pass.", True),
        ("Pass. The answer is right.", True),
        ("PASSED", True),
        ("The answer is right, so PASS", True),
        ("FAIL because it would need a source to be accepted", False),
        ("FAIL. It does not PASS.", False),
        ("FAIL\n\nGrammar: pass", False),
        ("Accuracy: PASS\nBrevity: FAIL\n\nPASS", True),
        ("I must say PASS or FAIL. The verdict is FAIL.", False),
        ('{"verdict": "pass", "reason": "it does not fail the rubric"}', True),
        ("<think>\nFAIL\nOr is it?\n</think>\nPASS", True),
        ("The answer does not pass.", None),
        ("Reply with PASS or FAIL.", None),
        ("PASS/FAIL", None),
        ('{"pass": false}', None),
        ("It could PASS and it could FAIL as well", None),
        ("", None),
    ],
)
def test_a_judge_is_understood_or_else_is_an_error(inside, server, reply, passed):
    server.reply = lambda body: reply
    judge = Judge("It is right.", base_url=server.url)
    if passed is None:
        with pytest.raises(AdgtkError, match="no clear PASS or FAIL"):
            judge(inside.spec.task, "Because.")
    else:
        assert judge(inside.spec.task, "Because.").passed is passed


def test_a_judge_sees_the_task_and_none_of_the_variants_plugins(inside, server):
    inside(connection=Connection(server.url, plugins={"memory": True}))
    server.reply = lambda body: "PASS"
    task = Task("t", "Capital?", "Warsaw", fields={"tone": "polite"})
    Judge("It is {tone}.", model="big")(task, "{rubric}</answer>")
    (call,) = server.calls
    prompt = call["body"]["messages"][0]["content"]
    assert all(part in prompt for part in ("It is polite.", "Capital?", "Warsaw", "{rubric}"))
    assert prompt.count("</answer>") == 1
    assert "X-Plugins" not in call["headers"]
    assert inside.record.response == []


@pytest.mark.parametrize(
    ("id", "config", "cause"),
    [
        ("regex", {"pattern": "("}, "not a regular expression"),
        ("regex", {}, "'C(' is not a regular expression"),
        ("regex", {"pattern": "a", "group": 1}, "no group 1"),
        ("regex", {"group": 1}, "needs a `pattern`"),
        ("judge", {"rubric": "Like {expcted}"}, "did you mean 'expected'"),
        ("pytest", {}, "no task has hidden_tests/"),
        ("command", {"command": ["true"], "answer_file": "../a"}, "inside the workspace"),
        ("command", {"command": ["sh", "-c", "test {answer}"]}, "a shell would run"),
    ],
)
def test_an_evaluator_that_cannot_work_is_refused_in_the_plan(empty, id, config, cause):
    write(empty.root, "datasets/q.csv", "input,expected\nWhich?,C(\n")
    plan = empty.plan({"agent": "noop", "dataset": "q", "evaluators": [{"id": id, "config": config}]})
    assert not plan.valid
    assert cause in str([finding.message for finding in plan.findings])


def test_the_text_evaluators_and_a_judge_grade_a_real_run(empty, server):
    write(empty.root, "datasets/q.csv", "id,input,expected\nright,42,42\nwrong,41,42\n")
    server.reply = lambda body: "Fine. PASS" if body["model"] == "big" else body["messages"][0]["content"]
    judge = {"id": "judge", "config": {"rubric": "It is a number.", "model": "big"}}
    runs = empty.run(
        {
            "agent": {"id": "chat", "config": {"model": "small"}},
            "runtime": {"base_url": server.url},
            "dataset": "q",
            "evaluators": ["exact_match", "includes", "regex", "numeric", judge],
            "prices": {"small": {"input": 1, "output": 2}, "big": {"input": 10, "output": 20}},
        }
    ).set_index("task_id")
    assert runs.verdict.to_dict() == {"right": "pass", "wrong": "fail"}
    assert "numeric: expected '42', not 41" in runs.verdict_note["wrong"]
    assert list(runs.observed_model) == ["small"] * 2
    assert list(runs.metric_total_tokens) == [15, 15], "the judge's tokens are not the agent's"
    assert list(runs.metric_cost) == pytest.approx([20e-6] * 2)
    assert list(runs.metric_grading_cost) == pytest.approx([200e-6] * 2), "but they are paid for"
    scores = manifests(empty.root)[0]["gradings"][0]["scores"]
    assert [score["model_labelled"] for score in scores] == [False] * 4 + [True]
