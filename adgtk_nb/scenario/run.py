"""`current_run()`: a scenario notebook's view of its run."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from ..errors import AdgtkError
from ..formatting import brief
from ..schema.task import Task
from ..store.manifest import Item
from ..store.metrics import score_metrics
from ..store.writing import ResultFolders
from . import grading, model_requests, scratch, tracking, workspace
from .agents.baselines import Noop
from .building import build, build_once
from .context import RunContext, run_context
from .event_loop import call
from .permits import permit_in_advance
from .results import Answer, RunResult, Verdict, measured, measured_metrics
from .spec import EvaluationError

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _in_its_context(method: _Method) -> _Method:
    """So that a run's methods also work from a thread that the scenario has started."""

    @wraps(method)
    def bound(run: "Run", *arguments: Any, **options: Any) -> Any:
        with run._context.activated():
            return method(run, *arguments, **options)

    return cast(_Method, bound)


class Run:
    """One task × variant × repetition, as `current_run()` returns it.

    Attributes:
        task: what to solve.
        seed: the same for every variant; `random` and numpy are already seeded with it.
        workspace: the working directory, which is this run's alone.
        project_root: the project's folder, which is importable.
        folders: where to keep files with the results: `images`, `datasets` and `other`.
    """

    def __init__(self, context: RunContext) -> None:
        self._context, spec = context, context.spec
        if not spec.folder:
            scratch.enter(spec)
        self.task: Task = spec.task
        self.seed: int = spec.seed
        self.workspace: Path = spec.workspace
        self.project_root: Path = spec.project_root
        self.folders = ResultFolders(spec.folder or spec.workspace, spec.experiment)

    def __repr__(self) -> str:
        spec = self._context.spec
        return (
            f"<run of {spec.experiment}, task {self.task.id}>"
            if spec.folder
            else "<scratch run: nothing is recorded>"
        )

    @property
    @_in_its_context
    def agent(self) -> Any:
        """The variant's agent. A scratch run has one that answers nothing."""
        spec = run_context().spec
        if spec.folder and not spec.agent:
            raise AdgtkError("the notebook uses run.agent, but the blueprint has no `agent`; add one")
        return build_once(spec.agent) if spec.agent else Noop()

    @_in_its_context
    def ask(self, prompt: str | list[dict[str, Any]], *, model: str | None = None, **options: Any) -> Answer:
        """Call the blueprint's runtime, within its rate limits and retries, and record the turn.

        Args:
            prompt: text, or a list of chat messages.
            options: more fields of the request, such as `temperature`.

        Example:
            draft = run.ask(run.task.input, model="small", max_tokens=200)
        """
        return model_requests.ask(prompt, model, options)

    @_in_its_context
    def evaluate(self, answer: str | None) -> RunResult:
        """Store the answer and the changes to the workspace, then apply the blueprint's evaluators."""
        answer = _as_answer(answer)
        tracking.count_usage(self.task.input, answer)
        run_context().record(
            "answer", {"text": answer.text, "deleted": workspace.store_changes(run_context().spec)}
        )
        graded = grading.grade(self.task, answer)
        run_context().record("grading", graded)
        if graded["error"]:
            raise EvaluationError(graded["note"])
        return RunResult(score_metrics(graded), cast(Verdict, graded["verdict"]), graded["note"])

    @_in_its_context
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
        verdict = None if passed is None else grading.as_bool(passed, "`passed`")
        item: Item = {
            "task_id": str(task_id),
            "passed": verdict,
            "own_verdict": verdict,
            "output": None if output is None else str(output),
            "input": _text(input),
            "expected": [str(it) for it in expected]
            if isinstance(expected, list | tuple)
            else _text(expected),
            "metrics": measured_metrics(metrics),
        }
        run_context().record("item", grading.grade_item(item) if run_context().spec.grades(item) else item)

    @_in_its_context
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
        run_context().record("result", {"metrics": metrics, "verdict": result.verdict, "tags": tags, **texts})


def _text(value: Any) -> str | None:
    """An empty cell of a DataFrame is NaN, which must not become the answer "nan"."""
    return None if value is None or (isinstance(value, float) and value != value) else str(value)


def _as_answer(value: Any) -> Answer:
    if inspect.isawaitable(value):
        raise AdgtkError("the answer is a coroutine; write `await run.agent.solve(run.task)`")
    return value if isinstance(value, Answer) else Answer(value)


def current_run(example: Task | None = None) -> Run:
    """The run that this notebook is executing. Opened by hand, it gets a scratch run that records nothing.

    Args:
        example: the scratch run's task. A real run ignores it.

    Example:
        run = current_run()
        run.finish(run.evaluate(run.agent.solve(run.task)))
    """
    context = run_context()
    if context.run is None:
        context.run = Run(context)
    if example and not context.spec.folder:
        context.run.task = example
    return context.run


def solve_task() -> Any:
    """What the built-in notebook for agents does. A user's agent keeps to the runtime's limits too."""
    request, run = run_context().spec.agent, current_run()
    solve = run.agent.solve
    with permit_in_advance() if request and not request.locator.builtin else nullcontext():
        return call(solve, run.task)


def run_class_scenario() -> None:
    """What the built-in notebook for class scenarios does."""
    request, run = run_context().spec.scenario, current_run()
    assert request
    if (result := call(lambda: build(request).run_scenario(run.folders))) is not None:
        run.finish(result)
