"""The agent that shows a model a task's choices."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar

from ...blueprint.schema.task import Task
from ...components.component import Problem
from ...datasets.choice_keys import (
    LETTERS,
    choices_of,
    in_order,
    is_always_in_one_place,
    letters_of,
    right_choices,
)
from ..context import run_context
from ..model_requests import Message
from ..results import Answer
from ..tracking import observe
from .chat import Chat

_REFERS_TO_OTHERS = re.compile(
    r"""\b(?:the|of|all|none|listed|mentioned)\ (?:above|below|preceding|previous|foregoing)\b
    | \b(?:option|choice|answer)s?\ \(?[a-j1-9]\b
    | (?<![\w'’-])[a-j]\)?\ *(?:,|&|\band\b|\bn?or\b|\bbut\ not\b)\ *\(?[a-j](?![\w'’-])""",
    re.IGNORECASE | re.VERBOSE,
)


class MultipleChoice(Chat):
    """Asks a model as `chat` does, and shows the task's choices with letters."""

    factory_id: ClassVar[str] = "multiple-choice"

    prompt: str = "{input}\n\n{choices}\n\nAnswer with the letter of the right choice."
    shuffle: Annotated[bool, "Show the choices in an order that the run's seed decides."] = False

    def solve(self, task: Task) -> Answer:
        if self.shuffle:
            context = run_context()
            order = context.choice_order = _shuffled(task, context.spec.seed)
            message = f"the choices were shown in the order {', '.join(LETTERS[old] for old in order)}"
            observe("note", ["component:multiple-choice"], message=message, choice_order=order)
        return super().solve(task)

    def _messages(self, task: Task, seed: int, examples: Sequence[Task]) -> list[Message]:
        shown = in_order(task, _shuffled(task, seed)) if self.shuffle else task
        return super()._messages(shown, seed, examples)

    def _values(self, task: Task) -> dict[str, Any]:
        choices = choices_of(task)
        single = {f"choices[{at}]": choice for at, choice in enumerate(choices)}
        lettered = "\n".join(f"{LETTERS[at]}. {choice}" for at, choice in enumerate(choices))
        return super()._values(task) | single | {"choices": lettered}

    def _worked_answer(self, example: Task) -> str:
        return ", ".join(letters_of(right_choices(example)[0]))

    @staticmethod
    def dataset_arguments(tasks: list[Task]) -> dict[str, Any]:
        """The defaults that the plan sets for this dataset, so that they are part of the variant's id."""
        return {"shuffle": True} if is_always_in_one_place(tasks) else {}

    @staticmethod
    def choice_order(arguments: dict[str, Any], task: Task, seed: int) -> list[int] | None:
        """In which a run will show this task's choices. It needs no run."""
        return _shuffled(task, seed) if arguments.get("shuffle") and "choices" in task.fields else None

    def check(self, tasks: list[Task]) -> Iterator[Problem]:
        for task in tasks:
            choices_of(task)
        yield from super().check(tasks)

    def _choices_not_shown(self, task: Task) -> Iterator[Problem]:
        yield Problem("the model would not see the choices; put {choices} in the prompt", "prompt")


def _shuffled(task: Task, seed: int) -> list[int]:
    choices = choices_of(task)
    order = list(range(len(choices)))
    if any(map(_REFERS_TO_OTHERS.search, choices)):
        return order
    return random.Random(seed).sample(order, len(order))
