"""Multiple-choice tasks: their letters, the order in which they were shown, and their evaluator."""

import re
from dataclasses import replace
from string import ascii_uppercase as LETTERS

from ...blueprint.schema.task import Task
from ...blueprint.schema.values import as_text
from ...errors import AdgtkError
from ...formatting import brief
from ..results import Score
from .answer_keys import NeedsExpected, expected_answers

# Before most words, A is the article and I the pronoun.
_LETTER = (
    r"(?<![A-Za-z\d'’°-])(?<![A-Z]\.)(?![AI] (?!is\b|or\b|and\b|because\b)[a-z])"
    r"([A-Z])(?![A-Za-z\d'’]|[-.]\w)"
)
# As in `Answer: C`, `the correct option is (C)` or `\boxed{C}`.
_MARKED = re.compile(
    r"(?i:\b(?:answer|(?:correct|right|best|my) (?:choice|option))(?: is| would be|\"?:)+|\\boxed)"
    rf"""[\s:"'({{\[]*(?i:option |choice |\\text\w*\{{)?\(?(?:{_LETTER}|([a-z])(?=[).]|$))"""
    r"(?![])]?(?:\?|(?:,| or| and|/) ?[(\[]?[A-Z]\b))",  # and not a question or the first of several
    re.MULTILINE,
)
# Alone as the last line or sentence, or after a closing `so`.
_CLOSING = re.compile(r"(?:\n|[.!?] |(?i:\b(?:so|therefore|thus),? ))(?:([A-Z])|[(\[]([A-Z])[])])\.?\Z")
_LISTED = re.compile(r"^\(?([A-Z])(?:[).:]|$)(?!\w| or\b)", re.MULTILINE)  # as in `C) because…`
_REJECTED = re.compile(
    r"(?:\bnot|n['’]t)(?: be)? [(\[]?[A-Z]\b|\b[A-Z][])]? is(?: not|n['’]t| wrong| incorrect)"
)


def choices_of(task: Task) -> list[str]:
    choices = task.fields.get("choices")
    if not isinstance(choices, list) or not 2 <= len(choices) <= len(LETTERS):
        raise AdgtkError(
            f"task {task.id!r} has no list of 2 to {len(LETTERS)} choices; name a column that holds a list, "
            "or a list of columns, as `choices` in `dataset.columns`"
        )
    return [as_text(choice) for choice in choices]


def in_order(task: Task, order: list[int]) -> Task:
    """The task with its choices in this order, and an `expected` letter moved with its choice."""
    choices = choices_of(task)
    if len(choices) != len(order):
        raise AdgtkError(f"the choices of task {task.id!r} have changed since it was answered; run it again")
    new_letters = {LETTERS[old]: LETTERS[new] for new, old in enumerate(order)}

    def moved(key: str) -> str:
        return new_letters.get(_key_letter(key, choices), key)

    expected = task.expected
    if isinstance(expected, str):
        expected = moved(expected)
    elif isinstance(expected, list):
        expected = [moved(key) for key in expected]
    return replace(task, expected=expected, fields=task.fields | {"choices": [choices[old] for old in order]})


def _key_letter(key: str, choices: list[str]) -> str:
    """The letter that a key such as `C` or `(c)` is, else nothing. A choice may itself be the text `c`."""
    letter = key.strip(" ().")
    if letter.islower() and key in choices:
        return ""
    return letter.upper() if letter.upper() in list(LETTERS[: len(choices)]) else ""


def _folded(text: str) -> str:
    return " ".join(text.split()).rstrip(".").casefold()


def _letters_of(text: str, choices: list[str]) -> list[str]:
    """The letters of the choices that read so. Case counts only where it tells choices apart."""
    exact = [LETTERS[at] for at, choice in enumerate(choices) if choice == text]
    return exact or [LETTERS[at] for at, choice in enumerate(choices) if _folded(choice) == _folded(text)]


def _with_letters(answer: str, choices: list[str]) -> str:
    """The answer with `[C]` for the text of choice C. In `B. Oslo` the letter counts, whichever Oslo is."""
    # The longest go first, since one may hold another.
    texts = sorted((text for text in choices if len(text) > 1 or text.isdigit()), key=len, reverse=True)
    either = "|".join(re.escape(text.rstrip(".") or text) for text in texts) or "(?!)"
    answer = re.sub(
        rf"(?i)(?<![A-Za-z\d-])(?<!\d[.,])(?:{either})(?![A-Za-z\d]|[.,]\d)",
        lambda said: f"[{''.join(_letters_of(said[0], choices)[:1])}]",
        answer,
    )
    return re.sub(r"\(?\b([A-Z])[).:] \[[A-Z]\]", r"\1)", re.sub(r"[*_`$]", "", answer))


def _chosen(answer: str, choices: list[str]) -> str | None:
    """The last choice that is marked as the answer, else the one that it ends on, else its only one."""
    if alone := _key_letter(answer.strip("*\n "), choices):
        return alone
    text = _REJECTED.sub("~", _with_letters(answer, choices)).strip()
    offered = set(LETTERS[: len(choices)])
    if marked := [it for pair in _MARKED.findall(text) if (it := "".join(pair).upper()) in offered]:
        return marked[-1]
    if closing := _CLOSING.search(text):
        return closing[1] or closing[2]
    named = offered.intersection(_LISTED.findall(text) or re.findall(_LETTER, text))
    return named.pop() if len(named) == 1 else None


class Choice(NeedsExpected):
    """The answer's final choice, by its letter or its text, is the expected one."""

    factory_id = "choice"

    def __call__(self, task: Task, answer: str) -> Score:
        right, choices = self.read_key(task), choices_of(task)
        said = _chosen(answer, choices)
        if said in right:
            return Score(True)
        wanted = f"expected {right[0]}, {brief(choices[LETTERS.index(right[0])])}"
        return Score(False, note=f"{wanted}, not {said}" if said else f"{wanted}; no one choice was made")

    @staticmethod
    def read_key(task: Task) -> list[str]:
        """The letters of the right choices."""
        choices, right = choices_of(task), []
        for key in expected_answers(task):
            if not (letters := list(_key_letter(key, choices)) or _letters_of(key, choices)):
                raise AdgtkError(
                    f"task {task.id!r} expects {brief(key)}, which is neither a letter from A to "
                    f"{LETTERS[len(choices) - 1]} nor a choice's text; if it is a position, make it a letter"
                )
            right += letters
        return right
