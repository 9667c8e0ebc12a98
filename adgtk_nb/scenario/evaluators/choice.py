"""The evaluator of multiple-choice tasks."""

import re
from functools import partial

from ...blueprint.schema.task import Task
from ...datasets.choice_keys import (
    LETTERS,
    Positions,
    choices_of,
    letters_of,
    positions_of,
    right_choices,
    with_listed_choices,
)
from ...formatting import brief
from ..results import Score
from .answer_keys import NeedsExpected, unreadable
from .final_answer import Tokenize, final_answer

_MARKUP = re.compile(
    r"\\(?:text|math)[a-z]*|\\[][() ,;]|[{}$`]|(?<!\w)[*_]|[*_](?!\w)"
    r"|(?<!\w)['‘](?=\w['’])|(?<=\W\w)['’](?!\w)"
)
# Before most words, A is the article and I the pronoun. In the middle of a sentence, A is a letter.
_LETTER = re.compile(
    r"""(?<![A-Za-z\d'’°〔-]) (?<![A-Z]\.)
    (?! (?:I|(?<![a-z,]\ )A) \ (?!(?:is|or|and|because|since|as|due|which|seems|fits)\b)[a-z] )
    ([A-Z]) (?![A-Za-z\d'’]|[-.]\w)""",
    re.VERBOSE,
)
_SMALL_LETTER = re.compile(
    r"(?m)(?:\A|(?<=[:(⟪] )|(?<=[(⟪])|(?<=\bis )|(?<=\boption ))[a-z](?=[)⟫]|\.?$|\. )"
)
_NAMED = r"〔[A-Z]+〕"  # a choice, until it gets its token


class Choice(NeedsExpected):
    """The answer's final choice, by its letter or its text, is the expected one."""

    factory_id = "choice"

    @staticmethod
    def read_key(task: Task) -> list[Positions]:
        return right_choices(with_listed_choices(task))

    def __call__(self, task: Task, answer: str) -> Score:
        task = with_listed_choices(task)
        right, choices = right_choices(task), choices_of(task)
        said = final_answer(answer, partial(_parse, choices), calculated=False)
        if said is None or (len(said) > 1 and len(right[0]) == 1):
            return unreadable("choice")
        if said in right:
            return Score(True)
        texts = ", ".join(brief(choices[position]) for position in sorted(right[0]))
        wanted, chosen = (" and ".join(letters_of(positions)) for positions in (right[0], said))
        return Score(False, note=f"expected {wanted}, {texts}, not {chosen}")


def _parse(choices: list[str], text: str, token: Tokenize[Positions]) -> str:
    offered = LETTERS[: len(choices)]
    plain = [" ".join(_MARKUP.sub("", choice).split()) or choice for choice in choices]
    text = re.sub(" +", " ", _MARKUP.sub("", text)).strip()
    if re.fullmatch(rf"[{offered}]+|\(?[{offered}][).]?", text) and (len(text) == 1 or text not in plain):
        text = ", ".join(re.findall("[A-Z]", text))  # as in `AC`
    text = _texts_as_letters(text, plain)
    text = _SMALL_LETTER.sub(lambda small: small[0].upper(), text)
    text = _LETTER.sub(lambda letter: f"〔{letter[1]}〕" if letter[1] in offered else letter[1], text)
    text = re.sub(
        rf"(?i)\b(?:option|choice|letter)s? +(?=[(⟪]*〔)|[(\[](?={_NAMED}[])])|(?<=〕)[])]", "", text
    )
    # In `B. Oslo` the letter counts, whichever Oslo is.
    text = re.sub(r"(〔[A-Z]〕)[.:]?(⟫?)[ ,–—-]*(⟪?)\(?〔[a-z]〕\)?", r"\1\2\3", text).replace("⟫⟪", "")
    text = re.sub(r"〔[a-z]〕", lambda named: named[0].upper(), text)
    several = rf"{_NAMED}(?:⟫?(?:, ?|,? and | ?& ?)⟪?{_NAMED}(?! (?:is|being)\b))*"
    return re.sub(several, lambda named: token(_positions(named[0])), text)


def _texts_as_letters(text: str, choices: list[str]) -> str:
    """With `〔c〕` for the text of choice C. `no` in the middle of a sentence is not the choice `No`."""
    # The longest go first, since one may hold another.
    texts = sorted((each for each in choices if each not in list(LETTERS[: len(choices)])), key=len)[::-1]
    patterns = [re.escape(each.rstrip(".") or each) for each in texts]
    for at, each in enumerate(texts):
        if each.lower() in ("no", "none", "both", "all") or (len(each) == 1 and each.isalpha()):
            patterns[at] += r"(?! (?!or\b|because\b)[a-z])"

    def letter(said: re.Match[str]) -> str:
        positions = positions_of(said[0], choices)
        return f"〔{LETTERS[positions[0]].lower()}〕" if positions else said[0]

    either = "|".join(patterns) or "(?!)"
    return re.sub(rf"(?i)(?<![A-Za-z\d-])(?<!\d[.,])(?:{either})(?![A-Za-z\d]|[.,]\d)", letter, text)


def _positions(named: str) -> Positions:
    return frozenset(LETTERS.index(letter) for letter in re.findall("[A-Z]", named))
