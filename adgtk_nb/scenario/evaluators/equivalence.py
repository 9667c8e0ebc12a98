"""The evaluator that compares mathematical expressions, through math-verify."""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...blueprint.schema.task import Task
from ...components.component import Problem
from ...errors import AdgtkError
from ...formatting import brief
from ..results import Score
from .answer_keys import NeedsExpected, expected_answers, unreadable
from .final_answer import Tokenize, final_answer
from .numeric import with_powers

_DELIMITED = r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<!\\)\$((?:\\.|[^$\n\\])+)\$(?!\d)"
# Without delimiters, a formula is a run of numbers, signs, commands and single letters.
_TERM = r"""(?: \\text\{[^{}]*\} | \\[a-zA-Z]+ | \d[.,]\d | \.\d | [\d√π∞⁰¹²³⁴-⁹⁻^_{}!°] | sqrt | pi\b
    | \b(?:ln|log|sin|cos|tan)\b\ ? | (?<![a-zA-Z'’])[a-zA-Z](?![a-zA-Z'’]) )"""
_BARE = rf"""(?<![a-z]{{2}}) [-−(\[]{{0,4}} {_TERM}
    (?: {_TERM} | [()\]] | \ ?[-−+*/×·=<>≤≥±,]\ ?[-−(\[]* {_TERM} | \ (?=\\|\d+/|sqrt|√|π|pi\b) )*+"""
_FORMULA = re.compile(f"{_DELIMITED}|({_BARE})", re.DOTALL | re.VERBOSE)
# Solutions in a row are one answer, as in `$x = 1$ or $x = 3$`.
_NEXT_SOLUTION = re.compile(r"(?:(?:\$|\\\)),? (?:and|or) (?:\$|\\\()|(?<=\d) (?:and|or) )(?= ?[a-z] ?=)")
_AS_LATEX = (
    (r"\A\\text\w*\{[^{}]*(?::| is) *\}", ""),
    (r"(?<![\w.])(\d[\d.]*+|\.\d++)[eE]\+?(-?\d+)\b", r"\1 \\times 10^{\2}"),
    (r"(?:√|(?<!\\)sqrt) ?(?:\(([^()]*)\)|([\d.]+|\w))", r"\\sqrt{\1\2}"),
    ("π", r"\\pi "),
    (r"(?<![\\a-z])(pi|ln|log|sin|cos|tan)\b", r"\\\1 "),
    (r"[×·]", r"\\times "),
    (r"\^\(([^()]*)\)|\^(-?\d+)", r"^{\1\2}"),
    ("−", "-"),
    ("∞", r"\\infty "),
    ("°", r"^\\circ"),
)
_in_use = threading.Lock()


@cache
def _verifier() -> Any:
    command = [sys.executable, "-P", str(Path(__file__).with_name("math_verifier.py"))]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _as_latex(formula: str) -> str:
    formula = with_powers(formula).strip(" \n.,")
    for pattern, replacement in _AS_LATEX:
        formula = re.sub(pattern, replacement, formula)
    return formula


def _parse(text: str, token: Tokenize[str]) -> str:
    def replace(match: re.Match[str]) -> str:
        formula = _as_latex(next(filter(None, match.groups())))
        is_name = len(formula) == 1 and formula.isalpha() and not re.match(r"[.⟫]*\Z", text[match.end() :])
        return formula if is_name else "= " * ("=" in formula) + token(formula)

    return _FORMULA.sub(replace, _NEXT_SOLUTION.sub(", ", text))


class Math(NeedsExpected):
    """The answer's final expression is equivalent to the expected one. Needs the extra `math`."""

    factory_id = "math"

    def __call__(self, task: Task, answer: str) -> Score:
        keys, said = self.read_key(task), final_answer(answer, _parse, calculated=True)
        if said is None:
            return unreadable("expression")
        with _in_use:
            if _verifier().poll() is not None:
                _verifier.cache_clear()
            print(json.dumps([keys, said]), file=_verifier().stdin, flush=True)
            verdict = _verifier().stdout.readline()
        if not verdict:
            raise AdgtkError("math-verify ended with no verdict; check that the extra `math` is installed")
        if json.loads(verdict):
            return Score(True)
        return Score(False, note=f"expected {brief(keys[0])}, not {brief(said)}")

    @staticmethod
    def read_key(task: Task) -> list[str]:
        """A key is a formula, or a worked solution that ends in one."""
        keys = []
        for text in expected_answers(task):
            is_solution = "\\boxed" in text or re.search(r"(?<![\\{\w])[a-zA-Z]{2,} [a-z]{2,} ", text)
            formula = final_answer(text, _parse, calculated=True) if is_solution else None
            keys.append(formula or _as_latex(re.sub(r"(?<!\\)(?:\$|\\[][()])", "", text)))
        return keys

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        if not find_spec("math_verify"):
            yield Problem("it needs math-verify; install it with `pip install 'adgtk-nb[math]'`")
        yield from super().check(tasks)
