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
from .answer_keys import NeedsExpected, expected_answers, unreadable
from .final_answer import Tokenize, final_answer

_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SCALES = {"hundred": 2, "thousand": 3, "k": 3, "million": 6, "billion": 9, "trillion": 12}
_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = dict(zip(f"{_UNITS} {_TENS}".split(), [*range(20), *range(20, 100, 10)], strict=True))
_WORD = "|".join(_WORDS)
_IN_WORDS = re.compile(rf"(?ai)\b(?<!no )(?!one (?!hun|tho|.ill)\w)({_WORD})(?:[- ]({_WORD}))?\b(?!-)")
# In this order, these turn LaTeX, typography and other countries' formats into plain numbers.
_REWRITES = (
    (r"(?m)<<[^<>]*>>|<[/|]?[a-z_|]+>|^> ", ""),
    (r"(?i:\b(?:step|case|part|method|problem) \d\b)|(?<=[a-z.])\[\d+\]", ""),
    (r"[−–‑‐]", "-"),
    (r"([$€£][\d.]+)M\b|(?i:\bmill(?:ionen|ions|ones)\b)", r"\1 million"),
    (r"\{,\}|,\\!", ","),
    (r"\\(?:text|math|mbox)[a-z]*\{([^{}]*)\}", r" \1"),
    (r"(?:\\[,;:! ]|[ ~\u00a0\u202f\u2009]|\\q?quad)+", " "),
    (r"(?<![\d.,])[1-9]\d{0,2}(?:(?:[ '’]\d{3})+|(?:\.\d{3}){2,}|\.\d{3}(?=,\d| ?(?:€|Eur)))(?![\d/])", None),
    (r"(?<![\d.,])[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?!\d)", None),
    (r"(?<![\d.,])(\d+),(\d+)(?![.,]?\d)", r"\1.\2"),
    (r"\^\{?\\circ\}?|\\(?:left|right|displaystyle)\b|\\[][()]|\\?[$€£¥₹]|\\(?=%)", ""),
    (r"\\(?:times|cdot)|[·⋅]", "×"),
    (r"(?<=\d) (?:minus|plus|times|divided by) (?=\d)", " + "),
    (r"(?i)\b(?:minus|negative) (?=\d)|- +(?=\\[dt]?frac)", "-"),
    (r"(?<=\d)(?=\\[dt]?frac)", " "),
    (r"\\[dt]?frac *(?:\{(-?[\d.]+)\}|(\d)) *(?:\{(\d+)\}|(\d))", r"\1\2/\3\4"),
    (r"(?<=\d) *[×x*] *10\^(?:[{(]([-+]?\d{1,3})[})]|([-+]?\d{1,3})(?!\d))", r"e\1\2"),
    (r"(?<![\d.,])10\^(?:[{(]([-+]?\d{1,3})[})]|([-+]?\d{1,3})(?!\d))", r"1e\1\2"),
)
_NUMBER = re.compile(
    rf"""(?P<minus>(?<![A-Za-z\d])-)?
    (?<![A-Za-z\d^])(?<!\^[{{-])(?<!\^\{{-)  # the 2 of CO2 or m^2 is no number
    (?:(?P<whole>\d+)[ ]+(?=\d+/[1-9]))?
    (?P<digits>(?:\d+(?:\.\d+)?|(?<!\.)\.\d+)(?:[eE][-+]?\d{{1,3}}(?!\d))?)
    (?:/(?P<divisor>[1-9]\d*))?
    (?:[ ]?(?P<scale>{"|".join(_SCALES)})\b)?""",
    re.VERBOSE,
)
# What stands before or after a number that is only a part of an expression, a range or a time.
_PART_BEFORE = re.compile(
    r"""(?: (?:[\d)}π%]|\\pi|(?<![A-Za-z'’])[b-z]) [ ]* [-+*/×÷±] [ (]* -?
    | \d (?:[,.:]|\*\*|[ ]x[ ]) | hundred[ ](?:and[ ])?
    | (?:[√±<>≤≥]|\\(?:pm|[lg]eq?)|sqrt|\b(?:log|ln|sin|cos|tan)) [ ({]*
    | (?:\\(?!boxed)[a-z]+|[]}]) \{ -?
    )\Z""",
    re.VERBOSE,
)
_PART_AFTER = re.compile(
    r"""[ ]* (?:[\^√π±]|\\(?:pi|sqrt|pm|[dt]?frac)|(?:pi|sqrt)\b)
    | [ ]* [-+*/×÷] [ ]* (?:[\d(\\√π]|[abinxyz]\b)
    | [abinxyz]\b | [,.:_]\d | _\{ | [ ]x[ ]*-?\d""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Numeric(NeedsExpected):
    """The answer's final number is the expected one."""

    factory_id = "numeric"
    tolerance: Annotated[FiniteFloat, "The largest difference that passes."] = 0.0
    relative_tolerance: Annotated[FiniteFloat, "The same, as a share of the expected number."] = 0.0

    def __call__(self, task: Task, answer: str) -> Score:
        right, said = self.read_key(task), _final_number(answer)
        if said is None:
            return unreadable("number")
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
            # A key is held to what a box may hold: one number.
            number = _final_number(text if "\\boxed" in text else f"\\boxed{{{text}}}")
            if number is None or "####" in text:
                remedy = "pick the number out with `dataset.expected_pattern`, or use the evaluator `math`"
                if "####" in text:
                    remedy = "add `expected_pattern: '#### (.+)'` to `dataset`"
                cause = f"task {task.id!r} expects {brief(text)}, which is not one number such as 1,234.5"
                raise AdgtkError(f"{cause}; {remedy}")
            numbers.append(number)
        return numbers


def _final_number(text: str) -> Decimal | None:
    return final_answer(text, _parse, calculated=True)


def with_powers(text: str) -> str:
    """With `^2` for a raised 2."""
    return re.sub("[⁰¹²³⁴-⁹⁻]+", lambda raised: "^" + raised[0].translate(_RAISED), text)


def _parse(text: str, token: Tokenize[Decimal]) -> str:
    text = with_powers(text)
    text = re.sub("([¼-¾⅐-⅞])", lambda glyph: " " + unicodedata.normalize("NFKC", glyph[0]), text)
    text = re.sub(r"(?<=\d)!(?=\\\))|\\infty|∞", "^", text.replace("⁄", "/"))  # a factorial is a part too
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, _digits if replacement is None else replacement, text)
    has_digits = re.search(r"\d", text)  # beside them, a number in words counts only if it alone is bold
    text = re.sub("⟪[A-Za-z-]+⟫" if has_digits else ".+", lambda part: _IN_WORDS.sub(_sum, part[0]), text)
    return _NUMBER.sub(lambda number: token(_value(number)), text)


def _sum(words: re.Match[str]) -> str:
    return str(sum(_WORDS[word.lower()] for word in words.groups() if word))


def _digits(grouped: re.Match[str]) -> str:
    return re.sub(r"\D", "", grouped[0])


def _value(number: re.Match[str]) -> Decimal | None:
    """None if it is only a part of something larger."""
    text, start = number.string, number.start() + len(number["minus"] or "")
    if _PART_BEFORE.search(text, max(start - 20, 0), start) or _PART_AFTER.match(text, number.end()):
        return None
    value = Decimal(number["digits"])
    if number["divisor"]:
        value = Decimal(number["whole"] or 0) + value / Decimal(number["divisor"])
    if number["scale"]:
        value *= 10 ** _SCALES[number["scale"]]
    return value.copy_negate() if number["minus"] else value
