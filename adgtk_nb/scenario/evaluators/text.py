"""The evaluators that compare the answer's text."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from ...blueprint.schema.task import Task
from ...components.component import Problem
from ...formatting import brief
from ..results import Score
from .answer_keys import NeedsExpected, acceptable_answers, expected_answers, key_score

_TYPEWRITER = str.maketrans("‘’“”‐‑₀₁₂₃₄₅₆₇₈₉", "''\"\"--0123456789")
_EMPHASIS = r"(?<![A-Za-z\d{0}])([{0}]{{1,3}})(?![\s{0}])(.{{1,500}}?)(?<![\s{0}])\1(?![A-Za-z\d])"
_PUNCTUATION = re.compile(r"""^[\s"'`*_]+|(?<![\s"'`*_.!?,;:。])[\s"'`*_.!?,;:。]+$""")
# Thai, Lao, Tibetan, Myanmar, Khmer, Japanese and Chinese; and Korean, which joins particles to words.
_UNSPACED = "[\u0e00-\u109f\u1780-\u17ff\u3005-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
# What continues a word. `\w` lacks accents, and the vowel signs of Arabic and Indic scripts.
_IN_WORD = rf"(?!{_UNSPACED})[\w\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0966-\u0dff]"
_SHORT_KEYS = (
    ("numbers", r"[-$]*\d[\d,./]*%?", "`numeric`"),
    ("letters", r"\(?[a-z]\)?", "`choice`, or `regex` with a `group`"),
    ("yes or no", r"yes|no|true|false|(in)?valid", "`exact_match`, or `regex` with a `group`"),
)


def _comparable(answer: str, task: Task, ignore_case: bool) -> list[str]:
    """The answer and then the keys. Emphasis stays where a key has such marks, as `__init__` does."""
    keys = expected_answers(task)
    for mark in "`*_":
        if not any(re.search(_EMPHASIS.format(mark), key) for key in keys):
            answer = re.sub(_EMPHASIS.format(mark), r"\2", answer)
    texts = [
        unicodedata.normalize("NFC", " ".join(text.split())).translate(_TYPEWRITER)
        for text in [answer, *keys]
    ]
    return [text.casefold() for text in texts] if ignore_case else texts


def _occurs_whole(key: str, text: str) -> bool:
    """Whether it occurs other than as a part of a longer word or number."""
    pattern = re.escape(key)
    if key[0].isdigit():  # not after a sign, a decimal point or more of a number
        pattern = rf"(?<!\d[.,/])(?<!(?<![a-zA-Z\d])[-−–])(?<![-−–][$€£])(?<!(?<![\w.])\.){pattern}"
    if key[-1].isdigit():
        pattern += r"(?![.,/]\d)"
    before = "" if re.match(_UNSPACED, key[0]) else f"(?<!{_IN_WORD})"
    after = "" if re.match(_UNSPACED, key[-1]) else f"(?!{_IN_WORD})"
    return bool(re.search(before + pattern + after, text))


@dataclass(frozen=True)
class ExactMatch(NeedsExpected):
    """The answer equals the expected text, white space and emphasis aside."""

    factory_id = "exact_match"
    ignore_case: bool = False
    ignore_punctuation: Annotated[bool, "Drop quotes around it, and a closing stop."] = False

    def __call__(self, task: Task, answer: str) -> Score:
        texts = _comparable(answer, task, self.ignore_case)
        if self.ignore_punctuation:
            texts = [_PUNCTUATION.sub("", text) or text for text in texts]
        return key_score(texts[0] in texts[1:], task)


@dataclass(frozen=True)
class Includes(NeedsExpected):
    """The expected text occurs in the answer."""

    factory_id = "includes"
    ignore_case: bool = True
    whole_words: Annotated[bool, "So that 'no' is not found in 'know', nor 5 in 3.5."] = True

    def __call__(self, task: Task, answer: str) -> Score:
        said, *right = _comparable(answer, task, self.ignore_case)
        found = (_occurs_whole(text, said) if self.whole_words else text in said for text in right)
        return key_score(any(found), task)

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        yield from super().check(tasks)
        keys = [key.strip() for task in tasks for key in acceptable_answers(task)]
        for kind, pattern, better in _SHORT_KEYS:
            short = [key for key in keys if re.fullmatch(pattern, key, re.IGNORECASE)]
            if 2 * len(short) > len(keys):
                cause = f"the keys are {kind}, such as {brief(short[0])}, which a wrong answer often holds"
                yield Problem(f"{cause} somewhere too; use {better}", code="evaluator_lenient", warning=True)


@dataclass(frozen=True)
class Regex(NeedsExpected):
    """A pattern matches the answer."""

    factory_id = "regex"
    pattern: Annotated[str | None, "By default, each task's `expected`."] = None
    group: Annotated[int | None, "This group of the last match must equal `expected`."] = None
    ignore_case: bool = False

    def __call__(self, task: Task, answer: str) -> Score:
        patterns = [self.pattern] if self.pattern else expected_answers(task)
        flags = re.IGNORECASE if self.ignore_case else 0
        matches = [match for pattern in patterns for match in re.finditer(pattern, answer, flags)]
        if matches and self.group is not None:
            return ExactMatch(self.ignore_case)(task, matches[-1][self.group] or "")
        return Score(bool(matches), note="" if matches else f"nothing matches {brief(patterns[0])}")

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        if not self.pattern or self.group is not None:
            yield from super().check(tasks)
        keys = [key for task in tasks for key in acceptable_answers(task)]
        for text in [self.pattern] if self.pattern else keys:
            try:
                groups = re.compile(text).groups
            except re.error as error:
                yield Problem(f"the pattern {brief(text)} is not a regular expression: {error}")
                return
        if self.group is not None and not (self.pattern and 0 <= self.group <= groups):
            yield Problem(f"`group` needs a `pattern` with a group {self.group}, in parentheses")
