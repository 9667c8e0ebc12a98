"""The evaluator that compares numbers."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from ...errors import AdgtkError
from ...formatting import brief
from ...schema.task import Task
from ..results import Score
from .answer_keys import NeedsExpected, expected_answers

_NUMBER = re.compile(
    r"""(?P<minus>(?<![A-Za-z\d])[-−–]\\?[$€£]?)?
    (?<![A-Za-z\d^])(?<!\^\{)  # the 2 of CO2 or m^2 is no number
    (?P<digits>(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\.)\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?)
    (?:/(?P<divisor>[1-9]\d*))?""",
    re.VERBOSE,
)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}")


@dataclass(frozen=True)
class Numeric(NeedsExpected):
    """The last number in the answer, or in its \\boxed{}, is the expected one."""

    factory_id = "numeric"
    tolerance: Annotated[float, "The largest difference that passes."] = 0.0
    relative_tolerance: Annotated[float, "The same, as a share of the expected number."] = 0.0

    def __call__(self, task: Task, answer: str) -> Score:
        right = [_numbers(text) for text in expected_answers(task)]
        if any(len(numbers) != 1 for numbers in right):
            raise AdgtkError(
                f"task {task.id!r} expects {brief(task.expected)}, which is not one number such as 1,234.5"
            )
        if not (said := _numbers(answer)):
            return Score(False, note="the answer holds no number")
        if any(self._is_near(said[-1], number) for (number,) in right):
            return Score(True)
        return Score(False, note=f"expected {brief(task.expected)}, not {said[-1]:.15g}")

    def _is_near(self, said: Decimal, right: Decimal) -> bool:
        # A program's 0.30000000000000004 is 0.3, but whole numbers are exact however long.
        rounding = 0 if said == said.to_integral_value() else 1e-12
        share = Decimal(str(max(self.relative_tolerance, rounding)))
        return abs(said - right) <= max(Decimal(str(self.tolerance)), share * abs(right))


def _numbers(text: str) -> list[Decimal]:
    text = re.sub(r"\{,\}|,\\!|\\,|(?<=\d)[\u202f\u2009](?=\d{3})", ",", (_BOXED.findall(text) or [text])[-1])
    text = re.sub(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r"\1/\2", text)
    numbers = []
    for minus, digits, divisor in _NUMBER.findall(text):
        number = Decimal(("-" if minus else "") + digits.replace(",", ""))
        numbers.append(number / Decimal(divisor) if divisor else number)
    return numbers
