import enum
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from support import scenario

from adgtk_nb import Blueprint, BlueprintQuestion
from adgtk_nb.blueprint.schema.codes import FileError
from adgtk_nb.blueprint.schema.parameter import MISSING
from adgtk_nb.components.component import signature_parameters
from adgtk_nb.components.scenario_notebooks import cell_parameters, read_notebook


class Colour(enum.Enum):
    RED = "red"


class Tool:
    group = "tool"


@dataclass
class Everything:
    tool: Tool
    size: "int"
    mode: Literal["a", "b"] = "a"
    colour: Colour = Colour.RED
    file: Annotated[Path | None, "Where."] = None
    sizes: tuple[int, ...] = ()
    share: float = 0.5
    later: "Unimported" = None  # noqa: F821

    interview_blueprint = [BlueprintQuestion.float_field("share", "How much?", min_value=0, max_value=1)]


def test_a_signature_and_its_questions_give_one_list_of_parameters():
    parameters, takes_others = signature_parameters(Everything)
    assert not takes_others and [name for name, each in parameters.items() if each.required] == [
        "tool",
        "size",
    ]
    kinds = {name: each.kind for name, each in parameters.items()}
    assert kinds.items() >= {"tool": "component", "size": "int", "sizes": "list", "later": "any"}.items()
    assert (parameters["tool"].group, parameters["mode"].choices, parameters["colour"].choices) == (
        "tool",
        ("a", "b"),
        ("red",),
    )
    assert (parameters["file"].help, parameters["share"].help) == ("Where.", "How much?")
    given = {"colour": "red", "file": "a/b", "sizes": ["1"]}
    converted = [parameters[name].convert(value) for name, value in given.items()]
    assert converted == [Colour.RED, Path("a/b"), (1,)]
    with pytest.raises(ValueError, match="above the maximum"):
        parameters["share"].coerce(2)


def test_a_parameters_cell_is_read_as_python():
    parameters = cell_parameters(
        "%matplotlib inline\nimport os\ns = 'a=b'  # the text\nu: str | None = None\nxs = [\n  1,\n  2,\n]\n"
        "a, b = 1, -2.5\nhome = os.getcwd()\nneeded: int\nk: Optional[Literal['x', 'y']] = 'x'\nos.x = 1\n"
    )
    defaults = {
        "s": "a=b",
        "u": None,
        "xs": [1, 2],
        "a": 1,
        "b": -2.5,
        "home": MISSING,
        "needed": MISSING,
        "k": "x",
    }
    assert {name: each.default for name, each in parameters.items()} == defaults
    assert [name for name, each in parameters.items() if each.required] == ["needed"]
    assert (parameters["s"].help, parameters["u"].kind, parameters["k"].choices) == (
        "the text",
        "str",
        ("x", "y"),
    )


def test_a_default_that_later_lines_may_change_is_unknown():
    assert cell_parameters("size = 8\nif gpu:\n    size = 64")["size"].default is MISSING


def test_a_parameters_cell_that_is_not_python_is_named(tmp_path):
    with pytest.raises(FileError, match="parameters cell is not valid Python"):
        read_notebook(scenario(tmp_path, "s", parameters="x = (1"))


def test_a_pydantic_model_is_a_component_whose_range_the_plan_enforces(empty):
    class Repeat(BaseModel):
        times: Annotated[int, Field(ge=1), "How often."] = 1

        def solve(self, task):
            return "a" * self.times

    def blueprint(times):
        return Blueprint(agent={"id": Repeat, "config": {"times": times}})

    assert empty.plan(blueprint(0)).findings[0].code == "agent_parameter_value"
    assert empty.run(blueprint("3")).output.tolist() == ["aaa"]
