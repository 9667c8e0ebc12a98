"""The components that every project's factory is handed."""

from pathlib import Path

from ..components.factory import Component, builtin
from .agents import Chat, Command, Noop, Reference
from .code_evaluators import CommandCheck, Pytest
from .evaluators import ExactMatch, Includes, Judge, Numeric, Regex

NOTEBOOKS = Path(__file__).parent / "notebooks"


def builtin_components() -> list[Component]:
    groups: dict[str, list[object]] = {
        "evaluator": [ExactMatch, Includes, Regex, Numeric, Pytest, CommandCheck, Judge],
        "agent": [Chat, Command, Reference, Noop],
        "scenario": [NOTEBOOKS / "agent-task.ipynb"],
    }
    return [builtin(item, group) for group, items in groups.items() for item in items]
