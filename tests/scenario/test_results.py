import pickle

import pytest

from adgtk_nb import (
    AdgtkError,
    Answer,
    BlueprintQuestion,
    RunResult,
    RunResultBuilder,
    ScenarioProtocol,
    SupportsFactory,
)


def test_a_result_is_inconclusive_until_it_is_told_otherwise():
    assert RunResultBuilder().finalize() == RunResult({}, "inconclusive", "", {}, "") == RunResult()
    with pytest.raises(AdgtkError, match="did you mean 'pass'"):
        RunResult(verdict="passed")


def test_a_builder_chains_and_its_last_verdict_counts():
    builder = RunResultBuilder().set(key="score", value=0.5).tag(key="size", value=2).summarize(text="so-so")
    assert builder.mark_pass(note="a").finalize() == RunResult(
        {"score": 0.5}, "pass", "a", {"size": "2"}, "so-so"
    )
    steps = [
        (lambda: builder.mark_fail(reason="b"), "fail", "b"),
        (lambda: builder.mark_inconclusive(note="c"), "inconclusive", "c"),
        (lambda: builder.pass_if(condition=lambda m: m["score"] > 0.6, on_fail="low"), "fail", "low"),
        (lambda: builder.pass_if(True, "low"), "pass", ""),
    ]
    for step, verdict, note in steps:
        result = step().finalize()
        assert (result.verdict, result.verdict_note) == (verdict, note)


def test_an_answer_is_text_that_keeps_its_usage():
    answer = pickle.loads(pickle.dumps(Answer("Oslo", {"prompt_tokens": 3})))
    assert (answer, type(answer.text), answer.usage) == (
        "Oslo",
        str,
        {"input_tokens": 3, "output_tokens": None},
    )
    assert Answer(None) == ""


@pytest.mark.parametrize(
    "kind",
    [
        "ml_string",
        *(prefix + kind for prefix in ("", "list_") for kind in ("str", "int", "float", "bool", "expand")),
    ],
)
def test_every_question_constructor_of_adgtk_takes_every_field(kind):
    fields = {"helper": "h", "group": "g", "choices": [1], "default_value": 1, "min_value": 0, "max_value": 2}
    question = getattr(BlueprintQuestion, f"{kind}_field")(attribute="a", question="q", **fields)
    assert question == BlueprintQuestion(
        attribute="a", question="q", entry_type=question.entry_type, **fields
    )
    assert question.entry_type.replace("-", "_").replace("[", "_").rstrip("]") == kind


def test_a_scenario_may_subclass_both_of_adgtks_bases():
    class Mine(SupportsFactory, ScenarioProtocol):
        def run_scenario(self, result_folders):
            return RunResult()

    assert isinstance(Mine(), ScenarioProtocol)
    assert not isinstance(SupportsFactory(), ScenarioProtocol)
    members = ("factory_id", "group", "summary", "tags", "interview_blueprint", "factory_can_init")
    assert [getattr(Mine, name) for name in members] == ["", "", "", [], [], True]
