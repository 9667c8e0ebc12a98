"""The run that the present code belongs to, held in a ContextVar so that runs can share a process."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

from ..blueprint.schema.task import Task
from ..components.importing import find_root
from ..errors import AdgtkError
from ..redaction import redact, secret_values
from .process.runner_line import runner_line
from .spec import SPEC_VARIABLE, InfrastructureError, RunSpec
from .workspace import fill

_active: ContextVar["RunContext"] = ContextVar("run")
_graded: ContextVar["RunContext"] = ContextVar("graded")  # the run whose evaluator this code is
_sole: list["RunContext"] = []  # the run of a kernel that makes one at a time


@dataclass(eq=False)
class RunContext:
    """One run's instructions from the runner, and all that it keeps in memory."""

    spec: RunSpec
    built: dict[Any, Any] = field(default_factory=dict)  # its agent and evaluators
    run: Any = None  # what `current_run()` returns
    reports_turns: bool = False  # the agent or the notebook records its own turns
    counted_answers: dict[int, str] = field(default_factory=dict)  # by id, which holding them keeps unique
    choice_order: list[int] | None = None  # in which the task's choices were shown
    only_grades: bool = False  # its answer is in, so even a thread of the agent's works for an evaluator
    over: bool = False  # its runner has recorded it, though a thread of it may go on

    @cached_property
    def secrets(self) -> dict[str, str]:
        return secret_values(self.spec.secrets, self.spec.project_root)

    @cached_property
    def workspace(self) -> Path:
        """In a shared kernel, it is made only for a run that asks for it."""
        spec = self.spec
        if not spec.workspace.exists():
            fill(spec.workspace, spec.task, spec.project_root, spec.inputs)
        return spec.workspace

    @property
    def grading(self) -> bool:
        """Whether the calling code is an evaluator's, so that what it asks or reads is the grader's."""
        return self.only_grades or _graded.get(None) is self

    def require_run(self) -> None:
        if self.over:
            raise AdgtkError("this run has ended")
        if self.spec.shared and not self.spec.run_id:
            raise AdgtkError(
                "in a shared kernel, only the function that solves a task has a run; call this there, "
                "or set `isolation.process: run`"
            )

    @contextmanager
    def activated(self) -> Iterator[Self]:
        token = _active.set(self)
        try:
            yield self
        finally:
            _active.reset(token)

    def record(self, event: str, data: Any) -> None:
        self.require_run()
        if self.spec.run_id:
            runner_line().send(self.spec.run_id, event, redact(data, self.secrets))

    def fatal(self, message: str) -> InfrastructureError:
        """An error that every other run would meet too, so the execution stops."""
        self.record("fatal", message)
        return InfrastructureError(message)


def run_context(otherwise: RunContext | None = None) -> RunContext:
    """The only run in this process, else the active one."""
    return next(iter(_sole), None) or _active.get(otherwise) or _process_context()


@contextmanager
def as_evaluator(every_thread: bool = False) -> Iterator[None]:
    context = run_context()
    token = _graded.set(context)
    context.only_grades = every_thread
    try:
        yield
    finally:
        context.only_grades = False
        _graded.reset(token)


@contextmanager
def sole_run(context: RunContext) -> Iterator[None]:
    """Meanwhile, every thread of this process belongs to this run."""
    _sole.append(context)
    try:
        yield
    finally:
        _sole.clear()


@cache
def _process_context() -> RunContext:
    if SPEC_VARIABLE in os.environ:
        return RunContext(runner_line().spec)
    task = Task(id="scratch", input="What is the capital of Poland?", expected="Warsaw")
    workspace = Path(_scratch_folder().name).resolve() / "workspace"
    return RunContext(RunSpec("scratch", task, 0, find_root(Path.cwd()) or Path.cwd(), workspace))


@cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="adgtk-nb-scratch-")
