import re

import pandas as pd
import pytest

from adgtk_nb import Blueprint
from adgtk_nb.datasets.choice_keys import in_order, letters_of, right_choices
from adgtk_nb.datasets.loading import all_tasks
from adgtk_nb.scenario.evaluators.choice import Choice

FRUIT, DIGITS, SYMBOLS = ["fig", "plum", "leek"], ["1", "2", "3", "4"], ["C", "N", "O"]


def quiz(rows, config=(), keys=(), **dataset):
    frame = pd.DataFrame(rows, columns=["choices", "expected"]).assign(input=range(len(rows)))
    agent = {"id": "multiple-choice", "config": {"model": "m", **dict(config)}}
    usual = {"agent": agent, "runtime": {"base_url": "http://127.0.0.1:9/v1"}, "evaluators": ["choice"]}
    return Blueprint(dataset={"id": frame} | dataset, **usual | dict(keys))


@pytest.mark.parametrize(
    ("rows", "stated", "letters"),
    [
        ([(DIGITS, 3), (FRUIT, 0)], None, "D A"),
        ([(DIGITS[::-1], 1), (FRUIT, 3)], None, "A C"),
        ([(DIGITS[::-1], 1), (FRUIT, "Plum")], None, "D B"),
        ([(SYMBOLS, "C"), (FRUIT, "leek")], None, "A C"),
        ([(SYMBOLS, "C"), (FRUIT, "(b)")], None, "C B"),
        ([(FRUIT, "A"), (FRUIT, "B"), (FRUIT, "B"), (FRUIT, "1"), (FRUIT, "3")], None, "A B B A C"),
        ([(FRUIT, ["A", "C"]), (FRUIT, "B, C"), (FRUIT, "AB")], None, "AC BC AB"),
        ([(FRUIT, [0, 2]), (FRUIT, [1])], None, "AC B"),
        ([(FRUIT, 1), (FRUIT, 2)], "index0", "B C"),
        ([(FRUIT, 1), (FRUIT, 2)], "index1", "A B"),
        ([(SYMBOLS, "C")], "text", "A"),
    ],
)
def test_keys_are_read_as_the_whole_dataset_means_them_and_follow_a_shuffle(tmp_path, rows, stated, letters):
    tasks = all_tasks(tmp_path, quiz(rows, expected_as=stated).dataset)
    assert ["".join(letters_of(right_choices(task)[0])) for task in tasks] == letters.split()
    for task in tasks:
        texts = [task.fields["choices"][at] for at in right_choices(task)[0]]
        shown = in_order(task, list(range(len(task.fields["choices"])))[::-1])
        assert {shown.fields["choices"][at] for at in right_choices(shown)[0]} == set(texts)


@pytest.mark.parametrize("rows", [[(FRUIT, 1), (FRUIT, 2)], [(SYMBOLS, "C"), (["A", "B"], "A")]])
def test_two_readings_that_disagree_are_refused_only_where_they_matter(empty, rows):
    plan = empty.plan(quiz(rows))
    assert not plan.valid and "dataset.expected_as" in plan.findings[0].message
    plan = empty.plan(quiz(rows, keys={"evaluators": ["exact_match"]}))
    assert plan.valid and [task.expected for task in plan.experiment.tasks] == [str(key) for _, key in rows]


def test_another_reading_regrades(empty):
    rows, keys = [(FRUIT, 1), (FRUIT, 2)], {"agent": "reference"}
    for reading, passed in (("index0", 1), ("index1", 0)):
        assert empty.run(quiz(rows, keys=keys, expected_as=reading), name="q").passed.tolist() == [passed] * 2


@pytest.mark.parametrize(
    ("reply", "passed"),
    [
        *[(each, True) for each in ("AC", "Answer: C, A", "fig and leek", "**A** and **C** are right.")],
        ("A", False),
    ],
)
def test_a_list_of_letters_means_all_of_them(tmp_path, reply, passed):
    [task] = all_tasks(tmp_path, quiz([(FRUIT, ["A", "C"])]).dataset)
    assert Choice()(task, reply).passed is passed


def test_the_default_shuffle_is_the_variant_that_asks_for_it(empty):
    def variant(keys, **config):
        return empty.plan(quiz([(FRUIT, key) for key in keys], config)).variants["variant_id"][0]

    assert (
        variant("AAAA") == variant("ABCA", shuffle=True) != variant("ABCA") == variant("AAAA", shuffle=False)
    )


def test_always_answering_a_does_not_pass_where_the_right_choice_has_its_own_column(empty, server):
    server.reply = lambda body: "A"
    frame = pd.DataFrame({"input": range(12), "Right": "C", "Wrong": "N", "Worse": "O"})
    dataset = {"id": frame, "columns": {"choices": ["Right", "Wrong", "Worse"], "expected": "Right"}}
    keys = {"dataset": dataset, "runtime": {"base_url": server.url}, "evaluators": ["choice"]}
    runs = empty.run(Blueprint(agent={"id": "multiple-choice", "config": {"model": "m"}}, **keys))
    first = sum("A. C" in call["body"]["messages"][0]["content"] for call in server.calls)
    assert 0 < runs.passed.sum() == first < 12


@pytest.mark.parametrize(
    "last", ["Both A and B", "None of the above", "(a) or (b)", "Neither option 1 nor 2"]
)
def test_choices_that_refer_to_others_stay_in_place(empty, last):
    for seed in range(2):
        plan = empty.plan(quiz([([*FRUIT, last], "A")], {"shuffle": True}, {"seed": seed}))
        assert re.findall(r"\n\w\. (.+)", plan.first_request["messages"][0]["content"]) == [*FRUIT, last]
