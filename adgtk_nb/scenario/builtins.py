"""The components that every project's factory is handed."""

from pathlib import Path
from typing import Any

from ..components.component import Component
from ..components.registration import first_line
from .agents.baselines import Noop, Reference
from .agents.chat import Chat
from .agents.command import Command
from .agents.multiple_choice import MultipleChoice
from .evaluators.choice import Choice
from .evaluators.code import CommandCheck, Pytest
from .evaluators.equivalence import Math
from .evaluators.judge import Judge
from .evaluators.numeric import Numeric
from .evaluators.text import ExactMatch, Includes, Regex

NOTEBOOKS = Path(__file__).parent / "notebooks"


def builtin_components() -> list[Component]:
    evaluators = [ExactMatch, Includes, Regex, Numeric, Math, Choice, Pytest, CommandCheck, Judge]
    return [
        *(_builtin(evaluator, "evaluator") for evaluator in evaluators),
        *(_builtin(agent, "agent") for agent in (Chat, MultipleChoice, Command, Reference, Noop)),
        Component("agent-task", "scenario", file=NOTEBOOKS / "agent-task.ipynb", builtin=True),
    ]


def _builtin(target: Any, group: str) -> Component:
    return Component(
        target.factory_id,
        group,
        target,
        description=first_line(target),
        builtin=True,
        needs=frozenset(getattr(target, "needs", ())),
        location=(target.__module__, target.__qualname__),
    )
