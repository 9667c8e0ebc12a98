"""Finding a reply's final answer. docs/evaluators.md gives the order of evidence.

An evaluator's parser replaces each value that a text mentions (a number, a choice, a formula) with a
token of one character. The finder reads only words and tokens, so it serves every kind of value.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from . import phrases
from .phrases import TOKEN

V = TypeVar("V", bound=Hashable)
Tokenize = Callable[[V | None], str]  # None stands for what is only a part of something, as the 3 of √3
Parser = Callable[[str, Tokenize[V]], str]

_UNCLEAR = "\U000f0000"  # the token of None, and of a hedge between two values
_LONGEST = 10_000  # characters that are read at each end of a reply
_MOST_TRIED = 5  # of the corrections, labels or questions in a reply

_BOX = re.compile(r"\\(?:boxed|fbox) *\{((?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*)\}")
_BETWEEN_BOXES = re.compile(r"(?:\\q?quad|\\text|[\s$,(){}\\]|\b(?:and|or|maybe|possibly)\b|\w *=)*+")
_TAG = re.compile(r"(?is)<((?:final_?)?answer)>((?:(?!<\1>).)*?)</\1>")
_FIELD = re.compile(r"""(?i)["'](?:final[_ ]?)?(answer|result|choice)["']\s*:\s*""")
_BOLD = re.compile(r"(?<![A-Za-z\d*_])(\*\*|__)(?=\S)(.{1,300}?)(?<=\S)\1(?!\d)")
_LIST_NUMBER = re.compile(r"(?m)^([ \t#*]*)\d{1,2}[.)](?=\** +\S)")


def final_answer(reply: str, parse: Parser[V], *, calculated: bool) -> V | None:
    """The one value that the reply gives as its answer, or None if that cannot be told.

    Args:
        parse: replaces the values in a text with their tokens.
        calculated: whether such values are worked out step by step, so that the last is the result.
    """
    if len(reply) > 2 * _LONGEST:
        reply = f"{reply[:_LONGEST]}\n{reply[-_LONGEST:]}"
    reply = re.sub(r"[ \t]+", " ", re.sub(f"{TOKEN}|[⟪⟫\r]", "", reply))
    finder = _Finder(parse, calculated)
    found = finder.find(re.sub(r"(?: ?\n){3,}", "\n\n", reply))
    return next((value for value, token in finder.tokens.items() if token == found), None)


class _Finder(Generic[V]):
    """Each step gives a token, or an empty text if it has no evidence."""

    def __init__(self, parse: Parser[V], calculated: bool) -> None:
        self._parse, self._calculated = parse, calculated
        self.tokens: dict[V | None, str] = {None: _UNCLEAR}

    def _token(self, value: V | None) -> str:
        return self.tokens.setdefault(value, chr(ord(_UNCLEAR) + len(self.tokens)))

    def _read(self, text: str) -> str:
        """The text with tokens for the values that it does not deny, and ⟪⟫ around what is bold."""
        if len(_LIST_NUMBER.findall(text)) > 1 or text.startswith("#"):
            text = _LIST_NUMBER.sub(r"\1- ", text)
        text = re.sub(r"(?m)^ ?[*+•] ", "- ", re.sub(r"(?m)^```\w*$", "", text))
        text = self._parse(_BOLD.sub(r"⟪\2⟫", text.strip()), self._token)
        text = phrases.DENIAL.sub("~", re.sub(r"[ \t]+", " ", text))
        if not self._calculated:
            text = phrases.REJECTION.sub("~", text)
        return phrases.RANGE.sub(_UNCLEAR, phrases.HEDGE.sub(_one_of_two, text))

    def find(self, reply: str) -> str:
        for question in list(phrases.NEXT_QUESTION.finditer(reply))[:_MOST_TRIED]:
            answered = self._marked(reply[: question.start()])
            if answered:
                return answered
        for correction in reversed(list(phrases.CORRECTION.finditer(reply))[-_MOST_TRIED:]):
            corrected = self._corrected(reply[correction.end() :])
            if corrected:
                return corrected
        return self._marked(reply) or self._unmarked(self._read(reply))

    def _corrected(self, rest: str) -> str:
        """What follows a correction counts if it arrives at a value, and does not just mention one."""
        text = self._read(rest)
        closing = "".join(_sentences(text)[-1:])
        arrives = any(phrase.search(closing) for phrase in (phrases.BARE, phrases.STATED, phrases.CONCLUSION))
        return self._marked(rest) or (self._unmarked(text) if arrives or _bold(closing) else "")

    def _marked(self, reply: str) -> str:
        return self._boxed(reply) or self._enclosed(reply) or self._labelled(self._read(reply))

    def _boxed(self, reply: str) -> str:
        """Boxes in a row are one answer. A box holds one value, with at most a unit or an `x =`."""
        boxes = [box for box in _BOX.finditer(reply) if box[1].strip()]
        if not boxes:
            return ""
        row = [boxes.pop()]
        while boxes and _BETWEEN_BOXES.fullmatch(reply, boxes[-1].end(), row[0].start()):
            row.insert(0, boxes.pop())
        content = ", ".join(dict.fromkeys(box[1].strip() for box in row))
        text = re.sub(r"\A[^,]*=", "", self._parse(f"\\({content}\\)", self._token))
        return _only(_without(phrases.CIRCUMSTANCE, text)) or _UNCLEAR

    def _enclosed(self, reply: str) -> str:
        """In the last tag, else in a JSON field."""
        tags = _TAG.findall(reply)
        content = tags[-1][1] if tags else _json_field(reply)
        return "" if content is None else self.find(content) or _UNCLEAR

    def _labelled(self, text: str) -> str:
        """After the last label that has a value, a `final` one first; else before words that approve one."""
        labels = list(phrases.LABEL.finditer(text))
        labels.sort(key=lambda label: label["final"] is not None)
        supposed = ""
        for label in reversed(labels[-_MOST_TRIED:]):
            found = self._after(label)
            if found and _is_claimed(label):
                return found
            supposed += found
        approved = "".join(each[1] for each in phrases.APPROVAL.finditer(text) if _is_claimed(each))
        return _only(approved) or (_UNCLEAR if len(set(supposed)) > 1 else "")

    def _after(self, label: re.Match[str]) -> str:
        rest = label.string[label.end() :].strip()
        sentence, section = phrases.SENTENCE_END.split(rest)[0], phrases.SECTION_END.split(rest)[0]
        if phrases.GIVES_UP.match(sentence) and not _values(section):
            return _UNCLEAR
        # `Answer:` at the very start, or before a list, may open the working.
        opens_working = sentence.startswith("- ") or not re.search(r"\w", label.string[: label.start()])
        if opens_working and not self._is_bare(sentence):
            return self._unmarked(section) or self._claim(sentence)
        if not self._calculated and re.match(rf"\W*?{TOKEN}", sentence):
            return _values(sentence)[0]
        return self._claim(sentence) if _values(phrases.CIRCUMSTANCE.sub("", sentence)) else ""

    def _unmarked(self, text: str) -> str:
        """By bold text, and last of all by position."""
        sentences = _sentences(text) if self._calculated else _without_walkthrough(_sentences(text))
        if not sentences:
            return ""
        if self._opens_with_answer(text, sentences) and not phrases.SUMMARY.match(sentences[-1]):
            return self._claim(sentences[0])
        if phrases.UNDECIDED.search(text.rpartition(sentences[-1])[2]) and not _bold(sentences[-1]):
            return _UNCLEAR
        return self._last_result(sentences) if self._calculated else self._only_choice(sentences)

    def _opens_with_answer(self, text: str, sentences: list[str]) -> bool:
        """Whether the first value stands alone, is the only bold one, or comes before an explanation."""
        opening, *rest = sentences
        before, _, after = text.partition(opening)
        if not before and self._is_bare(opening) and "=" not in opening:
            return True
        has_rival = any(_bold(each) for each in rest if not each.startswith("- "))
        return bool((_bold(opening) and not before) or phrases.EXPLANATION.match(after)) and not has_rival

    def _last_result(self, sentences: list[str]) -> str:
        """The last bold value, unless the working goes on; else the last, unless a summary has another."""
        sentences = [each for each in sentences if _values(phrases.MENTION.sub("", each))] or sentences
        results = [each for each in sentences if _bold(each) or phrases.CONCLUSION.search(each)]
        if results and _bold(results[-1]):
            return self._claim(results[-1])
        closing = self._claim(sentences[-1])
        if results and phrases.SUMMARY.match(results[-1]):
            return _only(self._claim(results[-1]) + closing)
        return closing

    def _only_choice(self, sentences: list[str]) -> str:
        """The choice that it ends on; else the only one that is bold, stated or named."""
        closing = sentences[-1]
        if phrases.CONCLUSION.search(closing) and phrases.ENDING.search(closing):
            return self._claim(closing)
        bold = [sentence for sentence in sentences if _bold(sentence)]
        if bold or self._is_bare(closing):
            return _only("".join(map(self._claim, bold or [closing])))
        stated = _only("".join(phrases.STATED.findall(" ".join(sentences))))
        if stated and stated in sentences[0] + closing:
            return stated
        return _only("".join(_without(phrases.ASIDE, sentence) for sentence in sentences))

    def _is_bare(self, sentence: str) -> bool:
        """Whether it opens with a value that stands alone. Only a calculated one may have a unit."""
        bare = phrases.BARE.match(sentence)
        return bool(bare and (self._calculated or not bare["unit"]))

    def _claim(self, sentence: str) -> str:
        """The value that one sentence asserts, among those that it mentions."""
        sentence = _without(phrases.ASIDE, sentence)
        result = re.split("=(?![^⟪]*⟫)", sentence)[-1]  # what is bold before a calculation is a step of it
        bold = set(_values("".join(_bold(result))))
        if len(bold) == 1:
            return bold.pop()
        for phrase in (phrases.CIRCUMSTANCE, phrases.ACTIVITY, phrases.PREMISE, phrases.BREAKDOWN):
            sentence = _without(phrase, sentence)
        if len(set(_values(sentence))) < 2:
            return _only(sentence)
        if self._calculated and phrases.ENUMERATION.search(sentence) and "=" not in sentence:
            return _UNCLEAR
        if self._is_bare(sentence) and not phrases.CONCLUSION.search(sentence):
            return _values(sentence)[0]
        # What it states last and what it ends on must not differ.
        ending = phrases.ENDING.findall(sentence) if self._calculated else []
        return _only("".join(phrases.STATED.findall(sentence)[-1:] + ending)) or _UNCLEAR


def _values(text: str) -> list[str]:
    return re.findall(TOKEN, text)


def _only(text: str) -> str:
    distinct = set(_values(text))
    return _UNCLEAR if len(distinct) > 1 else "".join(distinct)


def _bold(text: str) -> list[str]:
    """The bold parts that have a value, and are no headings."""
    return [part for part in re.findall("⟪([^⟫]*)", text) if _values(part) and not part.endswith(":")]


def _without(phrase: re.Pattern[str], sentence: str) -> str:
    """The sentence without the phrase, unless no value would be left."""
    rest = phrase.sub(" ", sentence)
    return rest if _values(rest) else sentence


def _sentences(text: str) -> list[str]:
    """Those that have a value, without questions and remarks."""
    sentences = phrases.SENTENCE_END.split(phrases.CHECK.sub("", text))
    return [each for each in sentences if _values(each) and not phrases.REMARK.search(each)]


def _without_walkthrough(sentences: list[str]) -> list[str]:
    """Without the entries of a list that goes through the choices: sentences that start with one alike."""
    starts = [re.match(rf"(\W*?){TOKEN}[⟫.:) ]*(\Z)?(?!.*{TOKEN})", sentence) for sentence in sentences]
    forms = [start and start.groups() for start in starts]
    times = Counter(forms)
    return [sentence for sentence, form in zip(sentences, forms, strict=True) if not form or times[form] < 2]


def _is_claimed(label: re.Match[str]) -> bool:
    """Whether the label's sentence is neither a question nor a supposition."""
    before = phrases.SENTENCE_END.split(label.string[: label.start()] + "~")[-1]
    after = phrases.SENTENCE_END.split(label.string[label.end() :])[0]
    return not (after.endswith("?") or phrases.NOT_CLAIMED.search(before))


def _one_of_two(hedge: re.Match[str]) -> str:
    """`3 or 7` is unclear, but `120 minutes or 2 hours` says one thing twice."""
    units = {hedge["unit"].lower(), hedge["unit2"].lower()}
    restates = len(units) == 2 and ("" not in units or "%" in units)
    return hedge["first"] if restates or _only(hedge[0]) != _UNCLEAR else _UNCLEAR


def _json_field(reply: str) -> str | None:
    """The value of the last field named `answer`, else of the last with a like name."""
    fields = sorted(_FIELD.finditer(reply), key=lambda field: field[1].lower() == "answer")
    if not fields:
        return None
    rest = reply[fields[-1].end() :]
    try:
        value: Any = json.JSONDecoder(parse_float=str, parse_int=str).raw_decode(rest)[0]
    except (ValueError, RecursionError):  # single quotes, or LaTeX with its backslashes unescaped
        value = re.split(r"""["']?\s*(?:,\s*["']|\}\s*$|\n)""", rest.lstrip("'\""))[0]
    if isinstance(value, dict):
        value = value.get("value", list(value.values()))
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
