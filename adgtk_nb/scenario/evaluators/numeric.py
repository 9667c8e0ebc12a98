"""The evaluator that compares numbers."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from pydantic import FiniteFloat

from ...blueprint.schema.task import Task
from ...errors import AdgtkError
from ...formatting import brief
from ..results import Score
from .answer_keys import NeedsExpected, expected_answers

_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
# In this order, these turn LaTeX and typography into what a keyboard has.
_REWRITES = (
    (r"[−–‑‐]", "-"),
    (r"\{,\}|,\\!|(?<=\d)(?:\\,|[\u202f\u2009])(?=\d{3})", ","),
    (r"\\(?:text|math|mbox)[a-z]*\{([^{}]*)\}", r" \1"),
    (r"\\[,;:! ]|[~\u00a0\u202f\u2009]|\\q?quad", " "),
    (r"\^\{?\\circ\}?|\\(?:left|right|displaystyle)\b|\\[][()]|\\?[$€£%]", ""),
    (r"\\(?:times|cdot)|[·⋅]", "×"),
    (r"- +(?=\\[dt]?frac)", "-"),
    (r"(?<=\d)(?=\\[dt]?frac)", " "),
    (r"\\[dt]?frac *(?:\{(-?[\d.]+)\}|(\d)) *(?:\{(\d+)\}|(\d))", r"\1\2/\3\4"),
    (r"(?<=\d) *[×x*] *10\^(?:[{(]([-+]?\d{1,3})[})]|([-+]?\d{1,3})(?!\d))", r"e\1\2"),
    (r"(?<![\d.,])10\^(?:[{(]([-+]?\d{1,3})[})]|([-+]?\d{1,3})(?!\d))", r"1e\1\2"),
)
_NUMBER = re.compile(
    r"""(?P<minus>(?<![A-Za-z\d])-)?
    (?<![A-Za-z\d^])(?<!\^[{-])(?<!\^\{-)  # the 2 of CO2 or m^2 is no number
    (?:(?P<whole>\d+)[ ]+(?=\d+/[1-9]))?
    (?P<digits>(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\.)\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?)
    (?:/(?P<divisor>[1-9]\d*))?""",
    re.VERBOSE,
)
# What stands before or after a number that is only a part of an expression, a range, a time or a list.
_PART_BEFORE = re.compile(
    r"""(?: (?:[\d)}π]|\\pi|(?<![\w'’])[b-z]) [ ]* [-+*/×÷±] [ (]* -?
    | \d (?:[,.:]|\*\*|,?[ ]or[ ]|[ ]x[ ])
    | (?:[√±]|\\pm|sqrt|\b(?:log|ln|sin|cos|tan)) [ ({]*
    | (?:\\[a-z]+|[]}]) \{ -?
    )\Z""",
    re.VERBOSE,
)
_PART_AFTER = re.compile(
    r"""[ ]* (?:[\^√π±]|\\(?:pi|sqrt|pm|[dt]?frac)|(?:pi|sqrt)\b)
    | [ ]* [-+*/×÷] [ ]* (?:[\d(\\√π]|[abinxyz]\b)
    | [abinxyz]\b | [.:_]\d | _\{ | (?:,|[ ]or|[ ]x)[ ]*-?\d""",
    re.VERBOSE,
)
_BOXED = re.compile(r"\\boxed *\{((?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*)\}")
_MARK = re.compile(
    r"(?im)(?:\banswer[* ]*(?:is\b:?|:)|^####(?= *-?[\d,./]+ *$))[\s*]*(?:about |[a-z] *= *)?(?=-?\.?\d)"
)
_NOT_FINAL = re.compile(r"[-+*/×÷x^()\d., ]*[=?]")  # a calculation or a question follows the mark


@dataclass(frozen=True)
class Numeric(NeedsExpected):
    """The answer's final number is the expected one: the one that is marked as such, else the last."""

    factory_id = "numeric"
    tolerance: Annotated[FiniteFloat, "The largest difference that passes."] = 0.0
    relative_tolerance: Annotated[FiniteFloat, "The same, as a share of the expected number."] = 0.0

    def __call__(self, task: Task, answer: str) -> Score:
        right, said = self.read_key(task), _final_number(answer)
        if said is None:
            return Score(False, note="the answer holds no final number that stands by itself")
        if any(self._is_near(said, number) for number in right):
            return Score(True)
        return Score(False, note=f"expected {brief(task.expected)}, not {said:.15g}")

    def _is_near(self, said: Decimal, right: Decimal) -> bool:
        # A program's 0.30000000000000004 is 0.3, but whole numbers are exact however long.
        rounding = 0 if said == said.to_integral_value() else 1e-12
        share = Decimal(str(max(self.relative_tolerance, rounding)))
        return abs(said - right) <= max(Decimal(str(self.tolerance)), share * abs(right))

    @staticmethod
    def read_key(task: Task) -> list[Decimal]:
        numbers = []
        for text in expected_answers(task):
            if (number := _only_number(_last_box(text) or text)) is None:
                remedy = "pick the number out with `dataset.expected_pattern`, or use the evaluator `math`"
                if "####" in text:
                    remedy = "add `expected_pattern: '#### (.+)'` to `dataset`"
                cause = f"task {task.id!r} expects {brief(text)}, which is not one number such as 1,234.5"
                raise AdgtkError(f"{cause}; {remedy}")
            numbers.append(number)
        return numbers


def _last_box(text: str) -> str | None:
    return next((box for box in reversed(_BOXED.findall(text)) if box.strip()), None)


def _plain(text: str) -> str:
    text = re.sub("[⁰¹²³⁴-⁹⁻]+", lambda raised: "^" + raised[0].translate(_RAISED), text)
    text = re.sub("([¼-¾⅐-⅞])", lambda glyph: " " + unicodedata.normalize("NFKC", glyph[0]), text)
    text = re.sub(" +", " ", text.replace("⁄", "/"))
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def _final_number(answer: str) -> Decimal | None:
    if box := _last_box(answer):
        return _only_number(box)
    text = _plain(answer)
    marked = [mark.end() for mark in _MARK.finditer(text) if not _NOT_FINAL.match(text, mark.end())]
    if marked:
        return _value(_NUMBER.search(text, marked[-1]))
    numbers = list(_NUMBER.finditer(text))
    return _value(numbers[-1]) if numbers else None


def _only_number(text: str) -> Decimal | None:
    """The number, if the text holds nothing else but words and an `x =` in front."""
    text = re.sub(r"^[^=,\n]*=", "", _plain(text))
    text = re.sub(r"^\s*- +", "-", text)
    numbers = list(_NUMBER.finditer(text))
    if len(numbers) != 1 or re.search(r"[\\<>≤≥∞|]|\d!", text):
        return None
    return _value(numbers[0])


def _value(number: re.Match[str] | None) -> Decimal | None:
    """None if it is only a part of something larger."""
    if number is None:
        return None
    text, start = number.string, number.start() + len(number["minus"] or "")
    if _PART_BEFORE.search(text, max(start - 20, 0), start) or _PART_AFTER.match(text, number.end()):
        return None
    value = Decimal(number["digits"].replace(",", ""))
    if number["divisor"]:
        value = Decimal(number["whole"] or 0) + value / Decimal(number["divisor"])
    return value.copy_negate() if number["minus"] else value
