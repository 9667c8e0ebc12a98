"""The answer keys of multiple-choice tasks, which a dataset gives as letters, texts or positions."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from string import ascii_uppercase as LETTERS

from ..blueprint.schema.task import Task
from ..blueprint.schema.values import as_text
from ..errors import AdgtkError
from ..formatting import brief

READINGS = ("letter", "text", "index0", "index1")
Positions = frozenset[int]  # of the choices that make up one answer, from 0


class AmbiguousKey(AdgtkError):
    """Two readings fit the dataset's keys, and name different choices."""


def has_choices(task: Task) -> bool:
    choices = task.fields.get("choices")
    return isinstance(choices, list) and 2 <= len(choices) <= len(LETTERS)


def choices_of(task: Task) -> list[str]:
    if not has_choices(task):
        raise AdgtkError(
            f"task {task.id!r} has no list of 2 to {len(LETTERS)} choices; name a column that holds a list, "
            "or a list of columns, as `choices` in `dataset.columns`; "
            "or, with the agent `chat`, list them in the input on lines such as `A. Oslo`"
        )
    return [as_text(choice) for choice in task.fields["choices"]]


def with_listed_choices(task: Task) -> Task:
    """A task with no column of choices may list them in its input, on lines such as `A. Oslo`."""
    if has_choices(task):
        return task
    listed = dict(re.findall(r"(?m)^[ \t]*\(?([A-Z])[.):] +(\S.*)", task.text))
    choices = [listed[letter].strip() for letter in takewhile(listed.__contains__, LETTERS)]
    if len(choices) < 2:
        return task
    return replace(task, fields=task.fields | {"choices": choices}, key_readings=("letter",))


def letters_of(positions: Positions) -> list[str]:
    return [LETTERS[position] for position in sorted(positions)]


def positions_of(text: str, choices: list[str]) -> list[int]:
    """Of the choices that read so. Case counts only where it tells choices apart."""
    exact = [at for at, choice in enumerate(choices) if choice == text]
    return exact or [at for at, choice in enumerate(choices) if folded(choice) == folded(text)]


def folded(text: str) -> str:
    return " ".join(text.split()).rstrip(".").casefold()


def _read(task: Task, reading: str) -> list[Positions]:
    """The answers that are right under this reading, and none if it does not fit the key."""
    choices = choices_of(task)
    keys = task.expected if isinstance(task.expected, list) else [task.expected]
    texts = [key for key in keys if isinstance(key, str)]
    if reading == "text":
        found = [positions_of(text, choices) for text in texts]
        return [frozenset([at]) for positions in found for at in positions] if all(found) else []
    if reading == "letter":  # as in `C`, `(c)`, `A, C` or `AC`
        names, marks = list(LETTERS), re.findall(r"[A-Z]|\w+", " ".join(texts))
    else:
        first = int(reading[-1])
        names = [str(first + at) for at in range(len(choices))]
        marks = re.findall(r"[^\s,;()\[\]]+", " ".join(texts))
        marks = [mark.removesuffix(".0") for mark in marks]
    if not marks or not {mark.upper() for mark in marks} <= set(names[: len(choices)]):
        return []
    return [frozenset(names.index(mark.upper()) for mark in marks)]


def _best_readings(tasks: list[Task], readings: tuple[str, ...]) -> tuple[str, ...]:
    """Those that fit the most keys."""
    fits = {reading: sum(bool(_read(task, reading)) for task in tasks) for reading in readings}
    return tuple(reading for reading in readings if fits[reading] == max(fits.values()))


def with_readings(tasks: list[Task], stated: str | None, *, is_text: bool) -> list[Task]:
    """The tasks with their `key_readings`, which are decided for the dataset as a whole.

    `stated` is `dataset.expected_as`. Under it the keys become letters, so that a change of it
    is a change of the keys. `is_text` says that the keys' column is one of the choices' columns.
    """
    keyed = [task for task in tasks if has_choices(task) and task.expected]
    if not keyed:
        return tasks
    if stated:
        return [_with_letter_key(task, stated) if has_choices(task) else task for task in tasks]
    main = ("text",) if is_text else _best_readings(keyed, READINGS)
    # Some datasets, such as ARC, have letters for most keys and another kind for the rest.
    rest = [task for task in keyed if not _read(task, main[0])]
    others = _best_readings(rest, READINGS[1:]) if main == ("letter",) else (*main, "letter")
    readings = dict.fromkeys((task.id for task in keyed), main) | {task.id: others for task in rest}
    return [replace(task, key_readings=readings.get(task.id, ())) for task in tasks]


def _with_letter_key(task: Task, reading: str) -> Task:
    right = _read(task, reading)
    if len(right) != 1:
        return replace(task, key_readings=(reading,))
    letters = letters_of(right[0])
    return replace(task, expected=letters if len(letters) > 1 else letters[0], key_readings=("letter",))


def _fitting(task: Task) -> dict[str, list[Positions]]:
    """A task that comes from no dataset may have any reading."""
    read = {reading: _read(task, reading) for reading in task.key_readings or READINGS}
    return {reading: right for reading, right in read.items() if right}


def right_choices(task: Task) -> list[Positions]:
    """The answers that pass. A list of letters or positions is one answer; any of several texts will do."""
    fitting, key = _fitting(task), f"task {task.id!r} expects {brief(task.expected)}"
    if not fitting:
        raise AdgtkError(f"{key}, which names none of its choices as the dataset's keys do; correct it")
    first, *others = fitting.values()
    if any(set(other).isdisjoint(first) for other in others):
        meanings = [f"{'+'.join(letters_of(right[0]))} as {reading}" for reading, right in fitting.items()]
        remedy = "say which with `dataset.expected_as: letter | text | index0 | index1`"
        raise AmbiguousKey(f"{key}, which is {' but '.join(meanings)}; {remedy}")
    return first


def is_always_in_one_place(tasks: list[Task]) -> bool:
    """Whether one letter would answer every task, as where the right choice has a column of its own."""
    keys = []
    for task in tasks:
        with suppress(AdgtkError):
            keys.append(right_choices(task)[0])
        if keys and keys[-1] != keys[0]:
            return False
    return len(keys) > 2


def in_order(task: Task, order: list[int]) -> Task:
    """The task with its choices in this order, and a key that is a letter or a position moved along."""
    choices = choices_of(task)
    if len(choices) != len(order):
        raise AdgtkError(f"the choices of task {task.id!r} have changed since it was answered; run it again")
    shown = replace(task, fields=task.fields | {"choices": [choices[old] for old in order]})
    reading, right = next(iter(_fitting(task).items()), ("text", []))
    if reading == "text":
        return replace(shown, key_readings=("text",))
    moved = sorted(order.index(old) for old in right[0])
    keys = [LETTERS[new] if reading == "letter" else str(new + int(reading[-1])) for new in moved]
    expected = keys if isinstance(task.expected, list) else ", ".join(keys)
    return replace(shown, expected=expected, key_readings=(reading,))
