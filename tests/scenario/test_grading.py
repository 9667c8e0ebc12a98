import numpy as np
import pytest
from support import manifests, scenario, write

from adgtk_nb import Answer, Project, Score, current_run
from adgtk_nb.components.component import Component
from adgtk_nb.gateway.destinations import JUDGE_TAG
from adgtk_nb.scenario import grading
from adgtk_nb.store.metrics import score_metrics


def graded(inside, monkeypatch, function, **optional):
    functions = {"mine": function} | optional
    inside(
        evaluators=tuple(
            Component(name, "evaluator", name=name, required=name == "mine") for name in functions
        )
    )
    monkeypatch.setattr(grading, "build_once", lambda request: functions[request.name])
    return grading.grade(inside.spec.task, Answer("a"))


@pytest.mark.parametrize(
    ("returned", "verdict", "metrics"),
    [
        (True, "pass", {}),
        (np.False_, "fail", {}),
        (1, "inconclusive", {"mine": 1}),
        (np.int64(0), "inconclusive", {"mine": 0}),
        ({"pass": False, "score": 0.2, "reason": "Too short."}, "fail", {"pass": 0, "score": 0.2}),
        ({"passed": np.True_}, "pass", {"passed": 1}),
        ({"passed": 1, "total": 3}, "inconclusive", {"passed": 1, "total": 3}),
        (Score(np.True_, np.float32(0.5)), "pass", {"mine": 0.5}),
        (Score(None, 1, "why"), "inconclusive", {"mine": 1}),
        *[(number, "inconclusive", {"mine": number}) for number in (0.7, 1.0, np.float32(0), 12)],
        (float("nan"), "inconclusive", {}),
        ({"f1": 1, "short": np.True_, "recall": None}, "inconclusive", {"f1": 1, "short": 1}),
        *[(odd, "unknown", {}) for odd in (None, "False", [False], Score(True, "high"), {"f1": "high"})],
    ],
)
def test_the_type_of_a_result_tells_a_verdict_from_a_metric(inside, monkeypatch, returned, verdict, metrics):
    result = graded(inside, monkeypatch, lambda task, answer: returned)
    assert (result["verdict"], score_metrics(result)) == (verdict, metrics)


def test_no_metric_overwrites_another(inside, monkeypatch):
    others = {"strict": lambda *_: {"f": 0.75}, "size": lambda *_: 3}
    result = graded(inside, monkeypatch, lambda *_: {"f": 0.25, "size": 1, "cost": 2, "own": 4}, **others)
    assert score_metrics(result) == {
        "mine_f": 0.25,
        "strict_f": 0.75,
        "mine_size": 1,
        "size": 3,
        "mine_cost": 2,
        "own": 4,
    }


def test_an_optional_evaluators_failure_or_error_leaves_the_verdict(inside, monkeypatch):
    result = graded(inside, monkeypatch, lambda *_: True, strict=lambda *_: False, broken=lambda *_: 1 / 0)
    assert (result["verdict"], result["error"], result["note"]) == ("pass", None, "")
    assert [score["passed"] for score in result["scores"]] == [True, False, None]
    assert "'broken' failed: ZeroDivisionError" in inside.observations("warn")[0]["message"]


def test_a_thread_that_goes_on_answering_while_an_item_is_graded_is_not_the_graders(empty, server):
    def evaluator(task, answer):
        run = current_run()
        run.grading_began.set()
        run.next_item.result()
        return bool(run.ask("the grader's"))

    code = """
        import concurrent.futures, threading, adgtk_nb
        run = adgtk_nb.current_run()
        run.grading_began, pool = threading.Event(), concurrent.futures.ThreadPoolExecutor()
        run.next_item = pool.submit(lambda: run.grading_began.wait() and run.ask("the next item"))
        run.record("1", output="the first item")
    """
    scenario(empty.root, "loop", code)
    empty.run({"factory_id": "loop", "runtime": {"base_url": server.url}, "evaluators": [evaluator]})
    turns = empty.observations().query("kind == 'agent_turn'")
    assert [JUDGE_TAG in tags for tags in turns.tags] == [False, True]


def test_a_regrade_replaces_the_metrics_of_a_mapping(empty):
    write(empty.root, "datasets/q.csv", "input,expected\na,hi\n")
    code = "import adgtk_nb\n@adgtk_nb.register_to_factory\ndef size(task, answer): return {%r: len(answer)}"
    write(empty.root, "bootstrap.py", code % "letters")
    write(empty.root, "blueprints/b.yaml", "{agent: reference, dataset: q, evaluators: [size]}")
    (run,) = empty.run("b").itertuples()
    assert (run.outcome, run.verdict, run.metric_letters) == ("completed", "inconclusive", 2)
    write(empty.root, "bootstrap.py", code % "characters")
    Project(empty.root).regrade("b")
    runs = empty.runs("b")
    assert list(runs.metric_characters) == [2] and "metric_letters" not in runs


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
    assert "bootstrap.py" in next(run["error"]["traceback"] for run in manifests(empty.root) if run["error"])
