"""`current_run()`: a scenario notebook's view of its run."""

import inspect
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ..errors import AdgtkError
from ..formatting import brief
from ..schema.task import Task
from ..store.manifests import score_metrics
from ..store.writing import ResultFolders
from . import calls, current, grading, scratch, tracking, workspace
from .agents import Noop
from .building import build
from .loops import call
from .results import Answer, RunResult, measured, measured_metrics
from .spec import EvaluationError


class Run:
    """One task × variant × repetition.

    Attributes:
        task: what to solve.
        seed: the same for every variant; `random` and numpy are already seeded with it.
        workspace: the working directory, which is this run's alone.
        project_root: the project's folder, which is importable.
        folders: where to keep files with the results: `images`, `datasets` and `other`.
    """

    def __init__(self) -> None:
        spec = current.spec()
        if not spec.folder:
            scratch.enter(spec)
        self.task: Task = spec.task
        self.seed: int = spec.seed
        self.workspace: Path = spec.workspace
        self.project_root: Path = spec.project_root
        self.folders = ResultFolders(spec.folder or spec.workspace, spec.experiment)

    def __repr__(self) -> str:
        spec = current.spec()
        return (
            f"<run of {spec.experiment}, task {self.task.id}>"
            if spec.folder
            else "<scratch run: nothing is recorded>"
        )

    @cached_property
    def agent(self) -> Any:
        """The variant's agent. A scratch run has one that answers nothing."""
        spec = current.spec()
        if spec.folder and not spec.agent:
            raise AdgtkError("the notebook uses run.agent, but the blueprint has no `agent`; add one")
        return build(spec.agent) if spec.agent else Noop()

    def ask(self, prompt: str | list[dict[str, Any]], *, model: str | None = None, **options: Any) -> Answer:
        """Call the blueprint's runtime, within its rate limits and retries, and record the turn.

        Args:
            prompt: text, or a list of chat messages.
            options: more fields of the request, such as `temperature`.

        Example:
            draft = run.ask(run.task.input, model="small", max_tokens=200)
        """
        return calls.ask(prompt, model, options)

    def evaluate(self, answer: str | None) -> RunResult:
        """Store the answer and the changes to the workspace, then apply the blueprint's evaluators."""
        answer = _as_answer(answer)
        tracking.count_usage(self.task.input, answer)
        current.record("answer", {"text": answer.text, "deleted": workspace.store_changes(current.spec())})
        graded = grading.grade(self.task, answer)
        current.record("grading", graded)
        if graded["error"]:
            raise EvaluationError(graded["note"])
        return RunResult(score_metrics(graded), graded["verdict"], graded["note"])

    def record(
        self,
        task_id: str | int,
        *,
        passed: bool | None = None,
        output: str | None = None,
        input: str | None = None,
        expected: str | list[str] | None = None,
        **metrics: Any,
    ) -> None:
        """Write one item of a notebook that loops by itself. Statistics pair on `task_id`.

        Args:
            passed: the verdict. If it is left out, the blueprint's evaluators grade `output`.
            output: the answer. Items that have one can be regraded.
            input, expected: what evaluators see as the task.

        Example:
            run.record(row.id, output=answer, expected=row.city, seconds=0.3)
        """
        if output is not None:
            output = _as_answer(output)
            tracking.count_usage(_text(input) or "", output)
        if hasattr(expected, "tolist"):
            expected = measured(expected)
        item = {
            "task_id": str(task_id),
            "passed": None if passed is None else grading.as_bool(passed, "`passed`"),
            "output": None if output is None else str(output),
            "input": _text(input),
            "expected": [str(it) for it in expected]
            if isinstance(expected, list | tuple)
            else _text(expected),
            "metrics": measured_metrics(metrics),
        }
        item["own_verdict"] = item["passed"]
        current.record("item", grading.grade_item(item) if current.spec().grades(item) else item)

    def finish(self, result: RunResult) -> None:
        """Give the run its metrics and verdict."""
        if not isinstance(result, RunResult):
            raise AdgtkError(f"a run ends with a RunResult, not {brief(result)}; a builder needs .finalize()")
        result = replace(result)  # checks a verdict that was assigned later
        metrics = measured_metrics(result.metrics)
        for name, value in result.metrics.items():
            if value is not None and measured(value) is None:
                tracking.ObservationWriter("run").warn(
                    f"the metric {name!r} was {value}, and is stored as missing"
                )
        texts = {"verdict_note": str(result.verdict_note or ""), "summary": str(result.summary or "")}
        tags = {str(key): str(value) for key, value in result.tags.items()}
        current.record("result", {"metrics": metrics, "verdict": result.verdict, "tags": tags, **texts})


def _text(value: Any) -> str | None:
    """An empty cell of a DataFrame is NaN, which must not become the answer "nan"."""
    return None if value is None or (isinstance(value, float) and value != value) else str(value)


def _as_answer(value: Any) -> Answer:
    if inspect.isawaitable(value):
        raise AdgtkError("the answer is a coroutine; write `await run.agent.solve(run.task)`")
    return value if isinstance(value, Answer) else Answer(value)


_run = cache(Run)


def current_run(example: Task | None = None) -> Run:
    """The run that this notebook is executing. Opened by hand, it gets a scratch run that records nothing.

    Args:
        example: the scratch run's task. A real run ignores it.

    Example:
        run = current_run()
        run.finish(run.evaluate(run.agent.solve(run.task)))
    """
    if example and not current.spec().folder:
        _run().task = example
    return _run()


def solve_task() -> Any:
    """What the built-in notebook for agents does. A user's agent keeps to the runtime's limits too."""
    order, run = current.spec().agent, current_run()
    solve = run.agent.solve
    with calls.turn_in_advance() if order and not order.locator.builtin else nullcontext():
        return call(solve, run.task)


def run_class_scenario() -> None:
    """What the built-in notebook for class scenarios does."""
    order, run = current.spec().scenario, current_run()
    assert order
    if (result := call(lambda: build(order).run_scenario(run.folders))) is not None:
        run.finish(result)
