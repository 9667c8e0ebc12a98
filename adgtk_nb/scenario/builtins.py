"""The components that every project's factory is handed."""

from pathlib import Path

from ..components.factory import Component, builtin
from .agents.baselines import Noop, Reference
from .agents.chat import Chat, MultipleChoice
from .agents.command import Command
from .evaluators.choice import Choice
from .evaluators.code import CommandCheck, Pytest
from .evaluators.equivalence import Math
from .evaluators.judge import Judge
from .evaluators.numeric import Numeric
from .evaluators.text import ExactMatch, Includes, Regex

NOTEBOOKS = Path(__file__).parent / "notebooks"


def builtin_components() -> list[Component]:
    groups: dict[str, list[object]] = {
        "evaluator": [ExactMatch, Includes, Regex, Numeric, Math, Choice, Pytest, CommandCheck, Judge],
        "agent": [Chat, MultipleChoice, Command, Reference, Noop],
        "scenario": [NOTEBOOKS / "agent-task.ipynb"],
    }
    return [builtin(item, group) for group, items in groups.items() for item in items]
