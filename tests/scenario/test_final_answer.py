from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from adgtk_nb import Task
from adgtk_nb.scenario.evaluators.choice import Choice
from adgtk_nb.scenario.evaluators.equivalence import Math
from adgtk_nb.scenario.evaluators.numeric import Numeric

REPLIES = yaml.safe_load(Path(__file__).with_name("final_answers.yaml").read_text("utf-8"))
EVALUATORS = {"numeric": Numeric(), "choice": Choice(), "math": Math()}
CITIES = {"choices": ["Quito", "Lima", "La Paz", "Bogotá"]}
CASES = [(id, key, reply) for id in REPLIES for key, replies in REPLIES[id].items() for reply in replies]


@pytest.mark.parametrize(("id", "key", "reply"), CASES)
def test_a_reply_passes_for_the_answer_that_it_gives_and_no_other(id, key, reply):
    keys = [each for each in REPLIES[id] if each != "none"]
    place = keys.index(key) if key in keys else 1
    keys = [keys[place - 1], keys[place]]  # the keys that are most alike are neighbours
    scores = {each: EVALUATORS[id](Task("t", expected=each, fields=CITIES), reply) for each in keys}
    assert [each for each in keys if scores[each].passed] == ([] if key == "none" else [key]), scores[keys[0]]
    assert {score.problem for score in scores.values()} == {"unreadable" if key == "none" else None}


PIECES = [
    *"AB1.,:?()*\n {}$〔〕⟪\U000f0001",
    "**",
    "answer",
    " is ",
    " or ",
    "Wait, ",
    "\\boxed{",
    '"answer":',
    "Lima",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_reply_passes_for_two_keys(reply):
    for evaluator, keys in ((Numeric(), ["1", "11"]), (Choice(), ["A", "B"])):
        assert not all(evaluator(Task("t", expected=key, fields=CITIES), reply).passed for key in keys)
