"""`current_run()`: a scenario notebook's view of its run."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import is_dataclass, replace
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pydantic import BaseModel
from pydantic_core import to_json

from ..blueprint.schema.task import Task
from ..datasets.cells import cell_text
from ..errors import AdgtkError
from ..formatting import brief
from ..store.manifest import Item
from ..store.metrics import score_metrics
from . import grading, model_requests, tracking, workspace
from .agents.baselines import Noop
from .context import RunContext, run_context
from .process import scratch
from .process.batch import for_each_run
from .process.building import build, build_once
from .process.event_loop import call
from .results import Answer, ResultFolders, RunResult, Verdict, measured, measured_metrics
from .spec import EvaluationError

if TYPE_CHECKING:
    import openai

_CLIENTS = {"openai", "anthropic", "litellm", "langchain_core", "pydantic_ai", "ollama", "httpx", "requests"}


class Run:
    """One task × variant × repetition, as `current_run()` returns it."""

    def __init__(self, context: RunContext) -> None:
        self._own = context
        if context.spec.is_scratch:
            scratch.enter(context.spec)

    @property
    def _context(self) -> RunContext:
        """An agent of a shared kernel may keep this object, and then means whichever run calls it.

        A thread that the scenario starts has no active run, so each method activates this one.
        """
        return run_context(self._own)

    def __repr__(self) -> str:
        spec = self._context.spec
        if spec.is_scratch:
            return "<scratch run: nothing is recorded>"
        return f"<run of {spec.experiment}, task {spec.task.id}>"

    @property
    def task(self) -> Task:
        """What to solve."""
        self._context.require_run()
        return self._context.spec.task

    @property
    def seed(self) -> int:
        """The same for every variant. Unless runs overlap in one kernel, `random` and numpy start from it."""
        return self._context.spec.seed

    @property
    def workspace(self) -> Path:
        """A folder that is this run's alone. In a process of its own, it is the working directory."""
        return self._context.workspace

    @property
    def project_root(self) -> Path:
        """The project's folder, which is importable."""
        return self._context.spec.project_root

    @property
    def folders(self) -> ResultFolders:
        """Where to keep files with the results: `images`, `datasets` and `other`."""
        context = self._context
        context.require_run()
        folder = context.spec.folder or context.workspace
        folder.mkdir(parents=True, exist_ok=True)
        return ResultFolders(folder, context.spec.experiment)

    @property
    def agent(self) -> Any:
        """The variant's agent. A scratch run has one that answers nothing."""
        with self._context.activated() as context:
            if context.spec.agent:
                return build_once(context.spec.agent)
            if context.spec.is_scratch:
                return Noop()
        raise AdgtkError("the notebook uses run.agent, but the blueprint has no `agent`; add one")

    def ask(
        self,
        prompt: str | list[dict[str, Any]],
        *,
        model: str | None = None,
        api: str | None = None,
        **options: Any,
    ) -> Answer:
        """Call the blueprint's runtime, within its rate limits and retries, and record the turn.

        Args:
            prompt: text, or a list of chat messages.
            api: `chat`, `responses` or `messages`; by default the runtime's, else `chat`.
            options: more fields of the request, such as `temperature` or `tools`.

        Example:
            draft = run.ask(run.task.input, model="small", max_tokens=200)
        """
        with self._context.activated():
            return model_requests.ask(prompt, model, options, api=api)

    @cached_property
    def client(self) -> "openai.OpenAI":
        """An openai client of the blueprint's runtime, to hand to an agent framework.

        Example:
            run.client.chat.completions.create(model="small", messages=messages)
        """
        return model_requests.openai_client(self._own, "OpenAI")

    @cached_property
    def async_client(self) -> "openai.AsyncOpenAI":
        """`client`, for async code."""
        return model_requests.openai_client(self._own, "AsyncOpenAI")

    def evaluate(self, answer: str | None) -> RunResult:
        """Store the answer and the changes to the workspace, then apply the blueprint's evaluators."""
        answer = _as_answer(answer)
        with self._context.activated() as context:
            tracking.count_usage(self.task.input, answer)
            context.record("answer", {"text": answer.text, "deleted": workspace.store_changes(context.spec)})
            graded = grading.grade(self.task, answer)
            context.record("grading", graded)
        if graded["error"]:
            raise EvaluationError(graded["note"])
        return RunResult(score_metrics(graded), cast(Verdict, graded["verdict"]), graded["note"])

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
        with self._context.activated():
            if output is not None:
                output = _as_answer(output)
                tracking.count_usage(_text(input) or "", output)
            verdict = None if passed is None else grading.as_bool(passed, "`passed`")
            item: Item = {
                "task_id": str(task_id),
                "passed": verdict,
                "own_verdict": verdict,
                "output": None if output is None else str(output),
                "input": _text(input),
                "expected": _answer_key(expected),
                "metrics": measured_metrics(metrics),
            }
            grading.record_item(item)

    def finish(self, result: RunResult) -> None:
        """Give the run its metrics and verdict."""
        if not isinstance(result, RunResult):
            raise AdgtkError(f"a run ends with a RunResult, not {brief(result)}; a builder needs .finalize()")
        result = replace(result)  # checks a verdict that was assigned later
        stored = {
            "metrics": measured_metrics(result.metrics),
            "verdict": result.verdict,
            "tags": {str(key): str(value) for key, value in result.tags.items()},
            "verdict_note": str(result.verdict_note or ""),
            "summary": str(result.summary or ""),
        }
        with self._context.activated() as context:
            for name, value in result.metrics.items():
                if value is not None and measured(value) is None:
                    tracking.warn(f"the metric {name!r} was {value}, and is stored as missing")
            context.record("result", stored)


def _answer_key(expected: Any) -> str | list[str] | None:
    if hasattr(expected, "tolist"):
        expected = measured(expected)
    if isinstance(expected, list | tuple):
        return [text for text in map(_text, expected) if text is not None]
    return _text(expected)


def _text(value: Any) -> str | None:
    """A DataFrame's cell as a dataset gives it: a gap is no "nan", and makes no "42.0" of its neighbours."""
    if isinstance(value, float) or type(value).__name__ in ("NAType", "NaTType"):
        return cell_text(value)
    return None if value is None else str(value)


def _as_answer(value: Any) -> Answer:
    if inspect.isawaitable(value):
        raise AdgtkError("the answer is a coroutine; write `await run.agent.solve(run.task)`")
    kind = type(value[0] if isinstance(value, list) and value else value)
    if kind.__module__.partition(".")[0] in _CLIENTS and not isinstance(value, str):
        advice = "return the reply's text, such as `reply.choices[0].message.content`"
        raise run_context().fatal(f"the answer is a client's {kind.__name__}; {advice}")
    if isinstance(value, Enum):
        value = value.value
    elif kind.__str__ is BaseModel.__str__ or (is_dataclass(kind) and kind.__str__ is object.__str__):
        value = to_json(value, fallback=str).decode()
    elif isinstance(value, AsyncIterator):
        value = call(_pieces, value)
    if isinstance(value, Iterator):  # a streamed answer
        return Answer("".join(map(_as_answer, value)))
    if kind.__repr__ is object.__repr__ and kind.__str__ is object.__str__:
        raise run_context().fatal(f"the answer, of type {kind.__name__}, has no text; return its text")
    return value if isinstance(value, Answer) else Answer(value)


async def _pieces(stream: AsyncIterator[Any]) -> Iterator[Any]:
    return iter([piece async for piece in stream])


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
    if example and context.spec.is_scratch:
        context.spec = replace(context.spec, task=example)
    return context.run


def solve_tasks(solve: Callable[[Task], Any]) -> None:
    """Answer each task that this notebook is given with `solve(task)`, and grade and record the answer.

    With `isolation: {process: shared}` the cells above run once for many tasks, which are solved in
    threads. Otherwise, and when the notebook is opened by hand, there is one task.

    Args:
        solve: returns the answer's text. It may be async.

    Example:
        model = load(size)
        solve_tasks(lambda task: model(task.input))
    """

    def solve_one() -> None:
        run = current_run()
        answer = call(_as_answer, call(solve, run.task))
        result = run.evaluate(answer)
        run.finish(result)
        if not run_context().spec.shared:
            print(answer, f"{result.verdict} {result.verdict_note}", sep="\n\n")

    for_each_run(solve_one)


def solve_with_agent() -> None:
    """What the built-in notebook for agents does."""
    solve_tasks(current_run().agent.solve)


def run_class_scenario() -> None:
    """What the built-in notebook for class scenarios does."""

    def run_one() -> None:
        request, run = run_context().spec.scenario, current_run()
        assert request
        result = call(lambda: build(request).run_scenario(run.folders))
        if result is not None:
            run.finish(result)

    for_each_run(run_one)
