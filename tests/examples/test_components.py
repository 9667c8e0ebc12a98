import runpy
from pathlib import Path

import pytest

from adgtk_nb import Task
from adgtk_nb.components.registration import collecting

with collecting():
    makes_24 = runpy.run_path(str(Path(__file__).parents[2] / "components" / "make24.py"))["makes_24"]


@pytest.mark.parametrize(
    ("answer", "passed", "note"),
    [
        (" 8 / (3 - 8 / 3)\n", True, "comes to 24"),
        ("3 + 3 + 8 + 8", False, "comes to 22"),
        ("3 * 8", False, "each number once"),
        ("8 * 8 / (3 - 3)", False, "no value"),
        ("3 3 8 8", False, "no value"),
        ("max(3, 3, 8, 8)", False, "only whole numbers"),
    ],
)
def test_makes_24_works_the_answer_out_exactly(answer, passed, note):
    score = makes_24(Task(input="3 3 8 8"), answer)
    assert score.passed == passed and note in score.note
