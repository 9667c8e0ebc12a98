import numpy as np
import pytest
from support import manifests, write

from adgtk_nb import Answer, Score
from adgtk_nb.scenario import grading
from adgtk_nb.scenario.spec import BuildRequest, Locator


def graded(inside, monkeypatch, function):
    inside(evaluators=(BuildRequest("mine", Locator("evaluator", "mine", "", "", False), {}),))
    monkeypatch.setattr(grading, "build_once", lambda request: function)
    return grading.grade(inside.spec.task, Answer("a"))


@pytest.mark.parametrize(
    ("returned", "verdict"),
    [(True, "pass"), (np.False_, "fail"), (1, "pass"), (Score(np.True_, np.float32(0.5)), "pass")]
    + [(odd, "unknown") for odd in (None, "False", 0.7, [False], Score(True, "high"))],
)
def test_only_a_bool_or_a_score_is_a_verdict(inside, monkeypatch, returned, verdict):
    assert graded(inside, monkeypatch, lambda task, answer: returned)["verdict"] == verdict


def test_an_evaluator_that_exits_is_an_error(inside, monkeypatch):
    assert graded(inside, monkeypatch, lambda task, answer: exit(0))["error"]["type"] == "SystemExit"


def test_functions_and_classes_grade_and_their_failure_keeps_the_answer(empty):
    write(empty.root, "datasets/q.csv", "id,input,expected\nshort,a,hi\nlong,b,hello\nodd,c,boom\n")
    write(
        empty.root,
        "bootstrap.py",
        """
        from adgtk_nb import Score, register_to_factory

        @register_to_factory
        def is_short(task, answer, most: int = 1):
            if answer == "boom":
                raise KeyError("no such word")
            return len(answer) <= most

        @register_to_factory
        class Length:
            async def __call__(self, task, answer):
                return Score(True, len(answer))
        """,
    )
    evaluators = [{"id": "is_short", "config": {"most": "2"}}, "Length"]
    blueprint = {"agent": "reference", "dataset": "q", "evaluators": evaluators}
    runs = empty.run(blueprint | {"metrics": ["task_success_rate", "execution_time"]}).set_index("task_id")
    assert runs.verdict.to_dict() == {"short": "pass", "long": "fail", "odd": "unknown"}
    assert runs.metric_Length.dropna().to_dict() == {"short": 2, "long": 5}
    assert runs.metric_task_success_rate.dropna().to_dict() == {"short": 1, "long": 0}
    assert (runs.metric_execution_time > 0).all()
    assert not {"metric_total_tokens", "metric_cost"} & set(runs), "nothing was reported"
    odd = runs.loc["odd"]
    assert (odd.outcome, odd.output) == ("evaluation_error", "boom")
    assert odd.verdict_note == "the evaluator 'is_short' failed: KeyError: 'no such word'"
    assert "bootstrap.py" in next(it["error"]["traceback"] for it in manifests(empty.root) if it["error"])
