"""The built-in evaluators that run code, each on a copy of the workspace with the hidden tests in it."""

import ast
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, PositiveFloat

from ...blueprint.files.project_files import named_paths
from ...blueprint.schema.task import Task
from ...blueprint.schema.values import as_text
from ...components.component import Problem
from ...components.importing import parse
from ...datasets.cells import list_items
from ...errors import AdgtkError
from .. import placeholders, workspace
from ..commands import subprocesses
from ..context import run_context
from ..results import Score
from .code_blocks import code_in

HIDDEN = "hidden_tests"


def _inside_workspace(name: str | None) -> str | None:
    path = Path(name or "answer")
    if path.anchor or ".." in path.parts or not path.name or path.is_relative_to(HIDDEN):
        raise ValueError(f"it must be a file inside the workspace, and not in {HIDDEN}/")
    return name


AnswerFile = Annotated[
    str | None, AfterValidator(_inside_workspace), "Write the answer, or its code block, to this file."
]
Timeout = Annotated[PositiveFloat | None, "Seconds after which it counts as failed."]

_RUNNER = Path(__file__).with_name("pytest_runner.py")
# Run as a test, a program that exits early fails, whatever its status.
_PROGRAM_TEST = f"""import runpy

def test_program():
    runpy.run_path("{HIDDEN}/program", run_name="program")
"""
_VARIABLES = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "COLUMNS": "200"}
_SETTINGS = f"""[pytest]
pythonpath = .. ../src
python_files = *.py
addopts = -q -s --color=no --tb=line -p no:cacheprovider
    --continue-on-collection-errors --confcutdir {HIDDEN}
"""


@contextmanager
def _copy(task: Task, answer: str, answer_file: str | None) -> Iterator[Path]:
    original = run_context().workspace
    with tempfile.TemporaryDirectory(
        prefix="grading-", dir=original.parent, ignore_cleanup_errors=True
    ) as name:
        copy = Path(name).resolve()
        workspace.copy_files(original, copy)
        if answer_file and answer.strip():
            code = code_in(answer, answer_file)
            workspace.cleared_path(copy, answer_file).write_bytes(code.encode(errors="replace"))
        workspace.overlay(workspace.task_files(task, HIDDEN), workspace.cleared_path(copy, HIDDEN))
        yield copy


@dataclass(frozen=True)
class Pytest:
    """The task's hidden tests pass, or a program that is made of its columns runs to its end."""

    factory_id = "pytest"
    version = 3
    needs = ("workspace",)
    answer_file: AnswerFile = None
    timeout_seconds: Timeout = None
    program: Annotated[str | None, "Python to run as a test; {answer} and the columns are filled in."] = None

    def __call__(self, task: Task, answer: str) -> Score:
        if not (self.program or _has_tests(task)):
            raise AdgtkError(f"task {task.id!r} has no Python files in {HIDDEN}/; add them and regrade")
        files = workspace.task_files(task, HIDDEN)
        tests = {name: file.read_bytes() for name, file in files.items() if name.endswith(".py")}
        for name, test in tests.items():  # a broken test is not the agent's fault
            compile(test, f"{HIDDEN}/{name}", "exec")
        with _copy(task, answer, self.answer_file) as copy:
            if self.answer_file or "{answer}" in (self.program or ""):  # else the agent may owe any module
                own = [*copy.rglob("*"), *map(Path, Path(self.answer_file or "").parts)]
                _require_libraries([*tests.values(), _filled(self.program or "", task, "")], own)
            # Settings, a conftest.py or a pytest.py that the agent left have no say.
            settings, file = copy / HIDDEN / ".pytest.ini", copy / HIDDEN / ".report.json"
            settings.parent.mkdir(exist_ok=True)
            settings.write_text(_SETTINGS)
            if self.program:
                (copy / HIDDEN / "program").write_bytes(_filled(self.program, task, answer))
                (copy / HIDDEN / "test_program.py").write_text(_PROGRAM_TEST)
            done = subprocesses.execute(
                [sys.executable, "-P", str(_RUNNER), str(file), "-c", str(settings), HIDDEN],
                copy,
                variables=_VARIABLES,
                readable=[_RUNNER],
                timeout=self.timeout_seconds,
            )
            if not file.is_file():
                raise AdgtkError(f"pytest could not start: {done.output_tail}")
            report = file.read_text(errors="replace")
        if done.stopped or not report:
            return Score(False, 0, f"the tests {done.stopped or 'were cut short by an exit or a crash'}")
        status, results = json.loads(report)
        if status in (0, 5) and not results:
            raise AdgtkError(f"no hidden test of task {task.id!r} ran; name the functions test_…")
        note = f"{sum(results)} of {len(results)} tests passed"
        if status == 0 and all(results):
            return Score(True, 1, note)
        share = 0 if all(results) else sum(results) / len(results)
        # Not pytest's whole output, whose paths and timings differ each time.
        failed = re.findall(r"(?m)^FAILED (.*)", done.stdout)
        causes = failed or re.findall(r"(?m)^E +(.*)", done.stdout + done.stderr)
        return Score(False, share, "\n".join([note, *causes])[:1000])

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        if self.program:
            yield from placeholders.problems("program", self.program, tasks, {"answer", "expected"})
        elif tasks and not any(map(_has_tests, tasks)):
            yield Problem(f"no task has {HIDDEN}/; use task folders, or give the tests' column in `program`")


def _filled(program: str, task: Task, answer: str) -> bytes:
    """A column that is a list, such as one of assertions, gives a line for each entry."""
    values = placeholders.grading_values(task) | {"answer": code_in(answer, "answer.py")}
    for name, value in values.items():
        entries = list_items(value, numbers=False) if isinstance(value, str) and name != "answer" else value
        if isinstance(entries, list):
            values[name] = "\n".join(map(as_text, entries))
    return placeholders.fill(program, values).encode(errors="replace")


def _require_libraries(tests: list[bytes], own_files: list[Path]) -> None:
    """Without one that the tests import, every answer would fail."""
    own = {file.stem for file in own_files}
    for statement in (statement for tree in map(parse, tests) if tree for statement in tree.body):
        match statement:
            case ast.Import([ast.alias(name), *_]) | ast.ImportFrom(str(name), level=0):
                package = name.partition(".")[0]
                if package not in own and not find_spec(package):
                    raise AdgtkError(f"the tests import {package}; install it and regrade")


def _has_tests(task: Task) -> bool:
    return bool(task.folder and any((task.folder / HIDDEN).rglob("*.py")))


@dataclass(frozen=True)
class CommandCheck:
    """A command exits with status 0. It gets the answer on standard input."""

    factory_id = "command"
    version = 2
    needs = ("workspace",)
    command: Annotated[list[str], "The program and its arguments; {answer} and {expected} are filled in."]
    answer_file: AnswerFile = None
    timeout_seconds: Timeout = None

    def __call__(self, task: Task, answer: str) -> Score:
        values = placeholders.grading_values(task) | {"answer": str(answer)}
        files = named_paths(self.command, run_context().spec.project_root)
        for file in files:
            if not file.exists():
                raise AdgtkError(f"the project has no file {file.name}; add it and regrade")
        with _copy(task, answer, self.answer_file) as copy:
            argv = [placeholders.fill(word, values | placeholders.places(copy)) for word in self.command]
            try:
                done = subprocesses.execute(
                    argv, copy, stdin=answer, readable=files, timeout=self.timeout_seconds
                )
            except subprocesses.NotStarted:
                program = copy / argv[0]
                if "/" not in argv[0] or copy not in program.parents or copy / HIDDEN in program.parents:
                    raise
                return Score(False, note=f"the agent left no program {program.name} that can be executed")
        if done.stopped:
            return Score(False, note=f"the command {done.stopped}")
        return Score(done.status == 0, note=done.output_tail)

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        return placeholders.command_problems(self.command, tasks, {"answer", "expected"})
