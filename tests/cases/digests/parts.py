from enum import Enum
from pathlib import Path
from typing import Annotated, Literal

import helpers
from pydantic import BaseModel

from adgtk_nb import RunResult, Score, SupportsFactory, register_to_factory


class Tone(Enum):
    CURT = "curt"
    WARM = "warm"


class Window(BaseModel):
    width: int = 3
    name: str = "plain"


@register_to_factory(factory_id="mirror")
class Mirror:
    def __init__(self, ignore_case: bool = False, times=1):
        self.times = times

    def solve(self, task):
        return task.input[::-1] * self.times


@register_to_factory(group="agent")
def loud(task, mark: str = "!", weight: float = 1.0):
    return helpers.shout(task.input) + mark


@register_to_factory(factory_id="typed")
class Typed:
    def __init__(
        self,
        file: Path = Path("data/words.txt"),
        tone: Tone = Tone.CURT,
        span: tuple[int, int] = (1, 2),
        mode: Literal["fast", "slow"] = "fast",
        rate: float = 1.0,
        limit: int | None = None,
        weights: dict[str, float] | None = None,
        kinds: frozenset[str] = frozenset(),
        window: Window | None = None,
        untyped=(1, 2),
        flag=False,
    ):
        self.tone = tone

    def solve(self, task):
        return self.tone.value


@register_to_factory
def short(task, answer, most: int = 20):
    return len(answer) <= most


@register_to_factory(factory_id="overlap")
class Overlap:
    def __init__(self, threshold: float = 0.5, tone: Tone = Tone.CURT):
        self.threshold = threshold

    def evaluate(self, task, answer):
        return Score(passed=True, value=self.threshold)


@register_to_factory(group="tool")
def lookup(country: Annotated[str, "Its English name."], exact: bool = True) -> str:
    """The capital of a country."""
    return country


@register_to_factory(group="tool", factory_id="sum-up")
async def add(numbers: list[float], unit: Literal["m", "km"], tone: Tone | None = None) -> float:
    """Add numbers.

    They may be negative.
    """
    return sum(numbers)


@register_to_factory(factory_id="cutter", group="step")
class Cutter:
    def __init__(self, size: int = 2, inner=None):
        self.size = size


@register_to_factory
class Padder(SupportsFactory):
    factory_id = "padder"
    group = "step"

    def __init__(self, fill: str = "-"):
        self.fill = fill


@register_to_factory(factory_id="pipeline")
class Pipeline:
    def __init__(self, step, depth: int = 1, tone: Tone = Tone.CURT, out: Path | None = None, extras=()):
        self.depth = depth

    def run_scenario(self, result_folders):
        return RunResult(metrics={"depth": self.depth})
