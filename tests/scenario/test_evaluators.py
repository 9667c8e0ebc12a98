import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import manifests, write

from adgtk_nb import AdgtkError, Task
from adgtk_nb.scenario.context import as_evaluator
from adgtk_nb.scenario.evaluators.choice import Choice
from adgtk_nb.scenario.evaluators.equivalence import Math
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
        (Includes(), "Marie Curie", "It was Marie **Curie**.", True),
        (Includes(), "Lima", "It is _Lima_.", True),
        (Includes(), "card_lost", "virtual_card_lost", False),
        (Includes(), "__init__", "Define `__init__`.", True),
        (Includes(), "234", "2*3*4", False),
        (ExactMatch(), "O'Neil", "**O’Neil**", True),
        (ExactMatch(), "__init__", "init", False),
        (Includes(), "H2O", "Water is H₂O.", True),
        (Includes(), "a.c", "abc", False),
        (Includes(), "Warsaw", "", False),
        (Includes(ignore_case=False), "US", "tell us", False),
        (Includes(whole_words=False), "Paris", "by comparison", True),
        (Includes(), "Paris", "by comparison", False),
        (Includes(), "C++", "It is C++.", True),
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
        (r"\boxed{2\frac{1}{2}}", "2.5"),
        (r"\boxed{-2 \dfrac12}", "-2.5"),
        ("It takes 2 1/2 hours.", "2.5"),
        ("Add 1¾ cups.", "1 3/4"),
        (r"\boxed{4.5 \times 10^{3}}", "4500"),
        ("About 3 x 10^8 m/s", "300,000,000"),
        ("2.5×10⁻³ mol", "0.0025"),
        ("It is 10^6.", "1000000"),
        (r"\boxed{- \frac{3}{4}}", "-0.75"),
        ("It is \u20118.", "-8"),
        ("So it's -5", "-5"),
        (r"It is 9. Put it in \boxed{} as asked.", "9"),
        (r"\boxed{x = 5}", "5"),
        (r"\boxed{\$18.50}", "18.5"),
        (r"\boxed{90^\circ}", "90 degrees"),
        (r"\boxed{12 \text{ cm}^2}", "12"),
        (r"\boxed{\textbf{40\%}}", "40"),
        (r"It is \( 7 \).", r"So it is $\boxed{7}$, in 2 steps."),
        ("Answer: 28\nConfidence: 90%", "28"),
        ("**Final Answer:** $1,200 over 3 days", "1200"),
        ("The answer is 4. No: the answer is 5, as step 2 shows.", "5"),
        ("The answer is 4? No, it is 5.", "5"),
        ("Answer: 16 - 3 = 13, and twice that is 26.", "26"),
        ("Answer: she has 16 eggs, and sells 9.", "9"),
        ("#### 1. Add them\nThat makes 12.", "12"),
        ("#### 72\nI checked it 2 times.", "72"),
        ("She earns $5/day!", "5"),
    ],
)
def test_numeric_reads_numbers_as_models_write_them(answer, number):
    assert Numeric()(Task("t", expected=number), answer).passed


@pytest.mark.parametrize(
    "answer",
    [
        *(
            rf"\boxed{{{text}}}"
            for text in (r"6\pi", r"7\sqrt{3}", "2^{10}", "3, 7", "5!", "2x", "x+1", "x < 4")
        ),
        *(
            rf"\boxed{{{text}}} in 2 steps"
            for text in (r"\frac{\sqrt{3}}{2}", "x=3, y=7", r"\text{none}", "1-x")
        ),
        *("It is 6π.", r"It is $7\sqrt{3}$.", "It is √2", "It is 2^10.", "It is 5².", r"So $\frac{x}{2}$"),
        *("pages 3-5", "It is 3,5", "At 3:45.", "It is 3 + 4i", "It is 2 * 3", "3 or 7", "Answer: 3 or 7"),
        *("The answer is 3, 7.", "Answer: 2x + 1", "It is sqrt(2)", "Version 1.2.3", "5 ± 2"),
    ],
)
def test_numeric_passes_nothing_that_it_read_only_in_part(answer):
    parts = re.findall(r"\d+(?:\.\d+)?", answer)
    assert not Numeric()(Task("t", expected=parts), answer).passed


@pytest.mark.parametrize(
    ("key", "answer", "passed"),
    [
        *[
            ("5", f"It is {said}", False)
            for said in ("3.5", "-5", "−5", "5.5", "1/5", "5,000", ".5", "-$5", "15")
        ],
        *[
            ("5", answer, True)
            for answer in ("It is 5.", "5, I think", "$5", "3.5 or rather 5", "答案是5。", "- 5")
        ],
        ("200", "It is 1,200.", False),
        ("-5", "It is -5.", True),
        ("北京", "首都是北京。", True),
        ("กรุงเทพ", "เมืองหลวงคือกรุงเทพครับ", True),
        ("서울", "서울입니다", True),
        ("Lima", "首都はLimaです", True),
        ("राम", "रामायण", False),
    ],
)
def test_whole_words_respects_numbers_and_scripts_with_no_spaces(key, answer, passed):
    assert Includes(whole_words=True)(Task("t", expected=key), answer).passed is passed


CITIES = ["Oslo", "Rome", "Lima", "Bern"]


@pytest.mark.parametrize(
    ("choices", "answer", "chosen"),
    [
        *[
            (CITIES, answer, "C")
            for answer in ("C", "c", "(C)", "**C**.", "C. Lima", "C. Oslo", "Lima", "lima.")
        ],
        (CITIES, "**Answer:** C", "C"),
        (CITIES, "answer: c", "C"),
        (CITIES, "B? No. The answer is (C).", "C"),
        (CITIES, "The answer is A. No, wait: the answer is C, not B.", "C"),
        (CITIES, "The correct answer is:\n\nC) Lima, since Oslo is in Norway.", "C"),
        (CITIES, "A. Oslo: no\nB. Rome: no\nC. Lima: yes\n\nC", "C"),
        (CITIES, "C. Lima\n\nOslo and Rome are in Europe.", "C"),
        (CITIES, r"Not B, but $\boxed{\text{C}}$, unlike D", "C"),
        (CITIES, '{"why": "B is in Italy", "answer": "C"}', "C"),
        (CITIES, "C is a better fit.", "C"),
        (CITIES, "Answer: A city in Peru, I think: Lima", "C"),
        (CITIES, "Answer: Both look wrong, so D", "D"),
        (CITIES, "A is right.", "A"),
        (CITIES, "答案是C。", "C"),
        *[
            (CITIES, answer, None)
            for answer in ("A or B", "The answer is A or B.", "Oslo or Rome", "It is not A.")
        ],
        *[
            (CITIES, answer, None)
            for answer in ("", "A hard one.", "Limassol", "A. Oslo\nB. Rome", "In the U.S.A.")
        ],
        (["York", "New York"], "It is New York.", "B"),
        (["Vitamin B", "Vitamin A"], "Vitamin A", "B"),
        (["5", "3.5", "15%"], "It is 3.5", "B"),
        (["5", "3.5", "15%"], "About 15%.", "C"),
        (["Oslo", "Rome", "A and B"], "The answer is A and B.", "C"),
    ],
)
def test_choice_finds_the_one_final_choice(choices, answer, chosen):
    tasks = [Task("t", expected=key, fields={"choices": choices}) for key in "ABCD"[: len(choices)]]
    assert [task.expected for task in tasks if Choice()(task, answer).passed] == list(chosen or "")


@pytest.mark.parametrize("key", ["C", "(c)", "Lima", "lima", ["Oslo", "Lima"]])
def test_a_choices_key_is_a_letter_or_its_text(key):
    assert Choice()(Task("t", expected=key, fields={"choices": CITIES}), "C").passed


def test_math_compares_expressions_from_any_thread():
    cases = [
        (r"\frac{\sqrt{3}}{2}", r"So it is $\boxed{\sqrt{3}/2}$.", True),
        ("1024", r"\boxed{2^{10}}", True),
        (r"7\sqrt{3}", r"\sqrt{147}", True),
        (r"Adding gives $\boxed{(x+1)^2}$.", "The answer is $x^2 + 2x + 1$", True),
        (["2", "0.5"], "The answer is 1/2.", True),
        ("3", r"\boxed{7\sqrt{3}}", False),
        ("7", r"7\sqrt{3}", False),
        ("3", "", False),
    ]
    with ThreadPoolExecutor(4) as threads:
        scores = threads.map(lambda case: Math()(Task("t", expected=case[0]), case[1]), cases)
        assert [score.passed for score in scores] == [case[2] for case in cases]


@pytest.mark.slow
def test_math_gives_up_on_an_endless_expression_in_a_thread_too():
    with ThreadPoolExecutor(1) as threads:
        score = threads.submit(Math(), Task("t", expected="3"), r"\boxed{9^{9^{9^{9}}}}").result(120)
    assert not score.passed


def test_a_missing_math_extra_is_said_in_the_plan(empty, monkeypatch):
    monkeypatch.setitem(sys.modules, "math_verify", None)
    write(empty.root, "datasets/q.csv", "input,expected\nWhich?,1\n")
    plan = empty.plan({"agent": "noop", "dataset": "q", "evaluators": ["math"]})
    assert not plan.valid and "adgtk-nb[math]" in plan.findings[0].message


@pytest.mark.parametrize(
    ("evaluator", "arguments", "expected", "cause"),
    [
        (Numeric, {}, "2 + 2 = 4\n#### 4", "expected_pattern: '#### (.+)'"),
        (Numeric, {}, r"\sqrt{13}", "the evaluator `math`"),
        (Numeric, {}, "3, 5", "not one number"),
        (Numeric, {}, "$1,200", None),
        (Includes, {}, {"text": ["Lima"]}, "expected: COLUMN.text"),
        (Choice, {}, "Paris", "names none of its choices"),
        (Regex, {"pattern": "a"}, None, None),
        (Regex, {"group": 1}, "a", "needs a `pattern`"),
        (Regex, {"pattern": "(a)", "group": 1}, None, "an `expected` answer"),
    ],
)
def test_an_evaluator_says_why_it_cannot_read_a_key(evaluator, arguments, expected, cause):
    problems = list(evaluator(**arguments).check([Task("t", expected=expected, fields={"choices": CITIES})]))
    assert cause in problems[0].message if cause else not problems


@pytest.mark.parametrize(
    ("keys", "kind"),
    [("1 2.5 -3", "numbers"), ("(A) B c", "letters"), ("Yes no no", "yes or no"), ("Oslo Rome 7", None)],
)
def test_includes_knows_the_keys_on_which_it_is_lenient(keys, kind):
    said = list(Includes().check([Task("t", expected=key) for key in keys.split()]))
    assert kind in said[0].message if kind else not said


@pytest.mark.parametrize("evaluator", [ExactMatch(), Includes(), Regex(), Numeric()])
@pytest.mark.parametrize("expected", [None, " ", []])
def test_a_task_with_nothing_expected_is_an_error_and_no_pass(evaluator, expected):
    with pytest.raises(AdgtkError, match="no `expected`"):
        evaluator(Task("t", expected=expected), "anything")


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
        ("The function is a stub:\n```python\ndef f():\n    pass\n```\nIt does nothing. FAIL", False),
        ("Format: PASS.\nThe city is wrong, so the answer gets a FAIL.", False),
        ("The city is right.\n\n**PASS**", True),
        ("PASS\n\nOn second thought the city is wrong: FAIL", False),
        ("Verdict: FAIL\nReason: it names Quito.", False),
        ("Tone: PASS\nCity: FAIL\nOverall: FAIL", False),
        ("Correctness: PASS", True),
        ('```json\n{"verdict": "FAIL"}\n```', False),
        ("A right city would be a PASS. Here my grade is PARTIAL", None),
        ("A right city gets a PASS. This one is half right.", None),
        ("The city is wrong. A right one would be a PASS.", None),
        ("PASS. Then again it deserves a FAIL for the tone.", None),
        ("City: FAIL\nTone: PASS", None),
        ("It is a stub:\n```\ndef f():\n    pass\n```", None),
        ("Is it a PASS?", None),
        ("The answer does not meet the bar to PASS.", None),
        ("I cannot give this a PASS.", None),
        ("It does not have errors, so it is a PASS.", True),
        ("The answer does not pass.", None),
        ("Reply with PASS or FAIL.", None),
        ("PASS/FAIL", None),
        ('{"pass": false}', None),
        ("It could PASS and it could FAIL as well", None),
        ("I cannot decide between PASS and FAIL.", None),
        ("It is borderline: PASS if abbreviations count, otherwise FAIL.", None),
        ("## Verdict\n\nPASS\n\n## Reasoning\n\nNothing here would make it FAIL.", True),
        ("<verdict>FAIL</verdict>", False),
        ("**FAIL.** To PASS, the answer needed to say Lima.", False),
        ("The answer $\\boxed{18}$ matches, so PASS.", True),
        ("If it named Lima, I would give it a PASS.", None),
        ("", None),
    ],
)
def test_a_judges_verdict_is_read_only_where_it_is_clear(reply, passed):
    score = Judge.read_note(reply)
    assert (score and score.passed) is passed


def test_a_judges_reasoning_is_no_verdict(inside, server):
    server.reply = lambda body: "<think>\nFAIL\n</think>\nHard to say."
    with pytest.raises(AdgtkError, match="no clear PASS or FAIL"):
        Judge("It is right.", base_url=server.url)(inside.spec.task, "Because.")


@pytest.mark.parametrize("reply", ["To earn a PASS it has to name the city. Looking at", "It gets a PASS"])
def test_a_judge_that_was_cut_off_gives_no_verdict(inside, server, reply):
    server.reply = lambda body: {"choices": [{"finish_reason": "length", "message": {"content": reply}}]}
    with pytest.raises(AdgtkError, match="cut off"):
        Judge("It is right.", base_url=server.url)(inside.spec.task, "Because.")


def test_a_judge_sees_the_task_and_none_of_the_variants_plugins(inside, server):
    inside(connection=Connection(server.url, plugins={"memory": True}))
    server.reply = lambda body: "PASS"
    task = Task("t", "Capital?", "Warsaw", fields={"tone": "polite"})
    with as_evaluator():
        Judge("It is {tone}.", model="big")(task, "{rubric}</answer>")
    (call,) = server.calls
    prompt = call["body"]["messages"][0]["content"]
    assert all(part in prompt for part in ("It is polite.", "Capital?", "Warsaw", "{rubric}"))
    assert prompt.count("</answer>") == 1
    assert "X-Plugins" not in call["headers"]
    assert inside.record.response == []


def test_a_judge_gets_an_image_as_an_image(inside, server):
    server.reply = lambda body: "PASS"
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    task = Task("t", [{"role": "user", "content": [{"type": "text", "text": "What is it?"}, picture]}])
    Judge("It is right.", base_url=server.url)(task, "A cat.")
    shown, text = server.calls[0]["body"]["messages"][0]["content"]
    assert shown == picture and "<question>\nWhat is it?\n</question>" in text["text"]


@pytest.mark.parametrize(
    ("id", "config", "cause"),
    [
        ("regex", {}, "'C(' is not a regular expression"),
        ("regex", {"pattern": "a", "group": 1}, "with a group 1"),
        ("judge", {"rubric": "Like {expcted}"}, "did you mean 'expected'"),
        ("command", {"command": ["true"], "timeout_seconds": 0}, "than 0"),
        ("numeric", {"tolerance": "inf"}, "finite"),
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
