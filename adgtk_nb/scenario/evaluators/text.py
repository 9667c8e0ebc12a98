"""The evaluators that compare the answer's text."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from ...formatting import brief
from ...schema.task import Task
from ..results import Score
from .answer_keys import NeedsExpected, acceptable_answers, expected_answers

_TYPEWRITER = str.maketrans("‘’“”‐‑", "''\"\"--")
_PUNCTUATION = re.compile(r"""^[\s"'`*_]+|(?<![\s"'`*_.!?,;:。])[\s"'`*_.!?,;:。]+$""")


def _normal(text: str, ignore_case: bool) -> str:
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return text.casefold() if ignore_case else text


def _score(passed: bool, task: Task) -> Score:
    return Score(passed, note="" if passed else f"expected {brief(task.expected)}")


@dataclass(frozen=True)
class ExactMatch(NeedsExpected):
    """The answer equals the expected text, white space aside."""

    factory_id = "exact_match"
    ignore_case: bool = False
    ignore_punctuation: Annotated[bool, "Drop quotes and emphasis around it, and a closing stop."] = False

    def __call__(self, task: Task, answer: str) -> Score:
        texts = [_normal(text, self.ignore_case) for text in [answer, *expected_answers(task)]]
        if self.ignore_punctuation:
            texts = [_PUNCTUATION.sub("", text.translate(_TYPEWRITER)) or text for text in texts]
        return _score(texts[0] in texts[1:], task)


@dataclass(frozen=True)
class Includes(NeedsExpected):
    """The expected text occurs in the answer."""

    factory_id = "includes"
    ignore_case: bool = True
    whole_words: Annotated[bool, "So that 'no' is not found in 'know'."] = False

    def __call__(self, task: Task, answer: str) -> Score:
        texts = [answer, *expected_answers(task)]
        said, *right = (_normal(text, self.ignore_case).translate(_TYPEWRITER) for text in texts)
        pattern = r"(?<!\w){}(?!\w)" if self.whole_words else "{}"
        return _score(any(re.search(pattern.format(re.escape(text)), said) for text in right), task)


@dataclass(frozen=True)
class Regex:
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

    @staticmethod
    def plan_errors(arguments: dict[str, Any], tasks: list[Task]) -> Iterator[str]:
        pattern, group = arguments.get("pattern"), arguments.get("group")
        if not pattern or group is not None:
            yield from NeedsExpected.plan_errors(arguments, tasks)
        if group is not None and not pattern:
            yield "`group` needs a `pattern`"
        for text in [pattern] if pattern else [it for task in tasks for it in acceptable_answers(task)]:
            try:
                if pattern and not 0 <= (group or 0) <= re.compile(text).groups:
                    yield f"the pattern has no group {group}; put the part to compare in parentheses"
                re.compile(text)
            except re.error as error:
                yield f"the pattern {brief(text)} is not a regular expression: {error}"
                return
