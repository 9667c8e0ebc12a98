"""The evaluator that compares mathematical expressions, through math-verify."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any

from ...blueprint.schema.task import Task
from ...components.component import Problem
from ...errors import AdgtkError
from ..results import Score
from .answer_keys import NeedsExpected, key_score

# math-verify limits its time by a signal, which only a main thread gets, and runs may be threads.
# Without the limit, 9^9^9^9 would hang them all. So it has a process, which ends with its input.
_VERIFIER = """
import json, sys
from math_verify import parse, verify

for line in sys.stdin:
    keys, answer = json.loads(line)
    said = parse(answer)
    print(json.dumps(any(verify(parse(key), said) for key in keys)), flush=True)
"""
_in_use = threading.Lock()


@cache
def _verifier() -> Any:
    command = [sys.executable, "-P", "-c", _VERIFIER]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _as_latex(text: str) -> str:
    """math-verify reads LaTeX only between delimiters, so a bare formula gets them."""
    delimited = any(mark in text.replace(r"\$", "") for mark in ("$", r"\boxed", r"\(", r"\["))
    return text if delimited else f"${text.strip()}$"


class Math(NeedsExpected):
    """The answer's final expression is equivalent to the expected one. Needs the extra `math`."""

    factory_id = "math"

    def __call__(self, task: Task, answer: str) -> Score:
        keys = [_as_latex(key) for key in self.read_key(task)]
        is_prose = any(word.isalpha() and len(word) > 1 for word in answer.replace(":", " ").split())
        with _in_use:
            if _verifier().poll() is not None:
                _verifier.cache_clear()
            question = json.dumps([keys, answer if is_prose else _as_latex(answer)])
            print(question, file=_verifier().stdin, flush=True)
            verdict = _verifier().stdout.readline()
        if not verdict:
            raise AdgtkError("math-verify ended with no verdict; check that the extra `math` is installed")
        return key_score(json.loads(verdict), task)

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        if not find_spec("math_verify"):
            yield Problem("it needs math-verify; install it with `pip install 'adgtk-nb[math]'`")
        yield from super().check(tasks)
