"""Prints what each blueprint's plan gives, as JSON. What this script defines counts as defined in a cell.

frozen.json is its output under commit 705fd73 on Python 3.11.
"""

import json
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import Path

import helpers
import pandas as pd
from by_id import BLUEPRINTS, chat, part, solve

from adgtk_nb import Blueprint, Project, current_run

CITIES = {"Poland": "Warsaw", "Norway": "Oslo"}
TABLE = pd.DataFrame({"input": ["level", "Anna"], "expected": ["yes", "no"], "size": [5, 4.5]})


class Colour(Enum):
    RED = 1
    BLUE = 2


def palindrome(task, ignore_case: bool = False):
    word = task.input.lower() if ignore_case else task.input
    return "yes" if word == word[::-1] else "no"


async def asks(task, model: str = "m"):
    return helpers.shout(current_run().ask(task.input, model=model))


def typed(
    task, colour: Colour = Colour.RED, file: Path = Path("a"), span: tuple[int, int] = (1, 2), given=None
):
    return palindrome(task)


def same(task, answer, strict: bool = True):
    return answer == task.expected


def capital(country: str, language: str = "en") -> str:
    """The capital of a country."""
    return CITIES[country]


@dataclass
class Repeater:
    times: int = 2

    def solve(self, task):
        return task.input * self.times


class Length:
    def __init__(self, most: int = 5):
        self.most = most

    def __call__(self, task, answer) -> float:
        return len(answer) / self.most


FROM_CELLS = {
    "cell-function": solve(palindrome, {"agent.ignore_case": [False, True]}, evaluators=[same]),
    "cell-function-defaults": solve(
        part(palindrome, ignore_case=False), evaluators=[part(same, strict=True)]
    ),
    "cell-async": solve(asks, runtime="external"),
    "cell-typed": solve(
        part(typed, file=Path("b"), span=(2, 3)), {"agent.colour": [Colour.RED, Colour.BLUE]}
    ),
    "cell-values": solve(typed, {"agent.given": {"function": same, "table": TABLE, "pair": (1, 2)}}),
    "cell-class": solve(Repeater, {"agent.times": [2, 3]}, evaluators=[part(Length, most=9)]),
    "cell-instances": solve(Repeater(4), evaluators=[Length(3)]),
    "cell-callables": solve(
        None,
        {
            "agent": {
                "lambda": lambda task: "yes",
                "partial": partial(palindrome, ignore_case=True),
                "method": Repeater(5).solve,
            }
        },
    ),
    "cell-tools": solve(
        chat(), {"agent.tools": {"both": [capital, "lookup"], "bound": [partial(capital, language="pl")]}}
    ),
    "table": solve(chat(), dataset=TABLE, evaluators=["includes"]),
    "table-shots": solve(chat(shots=1, shots_from=TABLE), dataset={"id": TABLE, "sample": 1}),
}


def digests(plan):
    return {
        "errors": [finding.message for finding in plan.findings if finding.severity != "warning"],
        "variants": [f"{variant['id']} {variant['config_hash']}" for variant in plan.to_dict()["variants"]],
        "pins": plan.pins,
        "first_request": plan.first_request,
    }


lab = Project(Path(__file__).parent)
blueprints = BLUEPRINTS | {name: Blueprint(**keys) for name, keys in FROM_CELLS.items()}
print(json.dumps({name: digests(lab.plan(keys, name=name)) for name, keys in blueprints.items()}, indent=1))
