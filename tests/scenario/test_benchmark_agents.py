"""Choices, worked examples and chat messages, as public benchmarks need them."""

import json
import re

import pandas as pd
import pytest
from support import write

from adgtk_nb import Task
from adgtk_nb.scenario.agents.chat import Chat
from adgtk_nb.scenario.agents.multiple_choice import MultipleChoice
from adgtk_nb.scenario.evaluators.choice import Choice

CITIES = ["Oslo", "Rome", "Lima", "Bern"]
PERU = Task("1", "Peru?", "C", fields={"choices": CITIES})


def sent(agent, task, examples=(), seed=0, **arguments):
    messages = agent(**arguments).first_request(task, seed, examples)["messages"]
    return [(message["role"], message["content"]) for message in messages]


def write_capitals(root):
    rows = zip(["Norway", "Italy", "Peru", "Switzerland"], "ABCD", strict=True)
    lines = [json.dumps({"input": land, "expected": key, "choices": CITIES}) for land, key in rows]
    write(root, "datasets/capitals.jsonl", "\n".join(lines))


def knows_capitals(body):
    question = body["messages"][-1]["content"]
    city = dict(zip("NIPS", CITIES, strict=True))[question[0]]
    return re.search(rf"(\w)\. {city}", question)[1]


def test_choices_are_shown_with_letters():
    text = "Peru?\n\nA. Oslo\nB. Rome\nC. Lima\nD. Bern\n\nAnswer with the letter of the right choice."
    assert sent(MultipleChoice, PERU) == [("user", text)]


@pytest.mark.parametrize("agent", [Chat, MultipleChoice])
def test_a_placeholder_reaches_into_lists_and_mappings(agent):
    task = Task("1", "Peru?", fields={"choices": CITIES, "meta": {"tags": ["a", "b"]}, "x.y": 1})
    prompt = "{choices[2]} {meta.tags[1]} {meta['tags'][0]} {x.y} {{choices[0]}}"
    assert sent(agent, task, prompt=prompt) == [("user", "Lima b a 1 {choices[0]}")]


def test_a_placeholder_that_one_task_cannot_fill_is_refused_at_its_prompt():
    short = Task("2", "Italy?", fields={"choices": CITIES[:2]})
    message, argument, *_ = next(Chat(system="{choices[3]}").check([PERU, short]))
    assert argument == "system" and "task '2' cannot fill {choices[3]}" in message


def test_a_prompt_without_the_choices_is_refused():
    message, argument, *_ = next(MultipleChoice(prompt="{input}").check([PERU]))
    assert argument == "prompt" and "would not see the choices" in message


def test_examples_come_first_and_are_never_the_task_itself():
    examples = [Task("1", "1+1", ["2", "two"]), Task("7", "2+2", "4"), Task("3", "3+3", "6")]
    messages = sent(Chat, Task("1", "2+2"), examples, shots=2, system="Add.", prompt="Q: {input}")
    assert [text for _, text in messages] == ["Add.", "Q: 1+1", "2", "Q: 3+3", "6", "Q: 2+2"]
    assert [role for role, _ in messages] == ["system", *["user", "assistant"] * 2, "user"]


def test_a_multiple_choice_example_is_answered_by_its_letter():
    italy = Task("2", "Italy?", "Rome", fields={"choices": CITIES})
    messages = sent(MultipleChoice, PERU, [PERU, italy], shots=1, shuffle=True)
    assert messages[0][1].startswith("Italy?\n\nA. Oslo\nB. Rome") and messages[1] == ("assistant", "B")


def test_chat_messages_are_sent_as_they_are_and_a_prompt_wraps_the_last_question():
    talk = [("system", "Be {brief}."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Peru?")]
    task = Task("1", [{"role": role, "content": text} for role, text in talk])
    assert sent(Chat, task, prompt="Q: {input}") == [*talk[:3], ("user", "Q: Peru?")]
    assert sent(Chat, task) == talk
    shot = [("user", "Italy?"), ("assistant", "Rome")]
    assert sent(Chat, task, [Task("2", "Italy?", "Rome")], shots=1) == [talk[0], *shot, *talk[1:]]


def test_the_request_that_a_plan_shows_is_the_one_that_is_sent(inside, server):
    def capital(land: str) -> str:
        """A country's capital."""

    examples = (Task("2", "Italy?", "B", fields={"choices": CITIES}),)
    inside(task=PERU, examples=examples)
    arguments = {"base_url": server.url, "shuffle": True, "shots": 1, "max_tokens": 3, "tools": [capital]}
    arguments["extra_body"] = {"stream": True, "seed": None}
    MultipleChoice(**arguments).solve(PERU)
    assert server.calls[0]["body"] == MultipleChoice(**arguments).first_request(PERU, 7, examples)


def test_spelling_out_the_newer_defaults_is_the_same_variant(empty):
    write_capitals(empty.root)
    configs = [{}, {"shots": 0, "tools": [], "max_turns": 10}]
    plans = [
        empty.plan({"agent": {"id": "chat", "config": config}, "dataset": "capitals"}) for config in configs
    ]
    assert plans[0].variants.equals(plans[1].variants) and len(plans[0].variants) == 1


def test_shuffled_runs_are_graded_in_the_order_shown_also_after_the_blueprint_has_changed(empty, server):
    write_capitals(empty.root)
    server.reply = knows_capitals
    config = {"shuffle": True, "shots": 2, "shots_from": "capitals"}
    keys = {"dataset": "capitals", "runtime": {"base_url": server.url}}
    first = keys | {"agent": {"id": "multiple-choice", "config": config}, "evaluators": ["choice"]}
    write(empty.root, "blueprints/b.yaml", json.dumps(first))
    runs = empty.run("b").sort_values("task_id")
    assert list(runs.verdict) == ["pass"] * 4 and list(runs.output) != list("ABCD")
    assert list(runs.expected) == list(runs.output)
    for call in server.calls:
        assert len({message["content"][0] for message in call["body"]["messages"][::2]}) == 3

    later = keys | {"agent": "multiple-choice", "seed": 5, "evaluators": ["choice", "exact_match"]}
    write(empty.root, "blueprints/b.yaml", json.dumps(later))
    empty.regrade("b")
    runs = empty.runs("b")
    assert list(runs.passed_exact_match) == list(runs.passed_choice) == [1] * 4
    assert list(runs.expected) == list(runs.output)
    assert len(server.calls) == 4


@pytest.mark.parametrize(
    ("config", "row", "severities"),
    [
        ({}, {}, ["warning"]),
        ({"prompt": "{input} {choices}"}, {}, []),
        ({"system": "A: oslo, B: rome, C: lima, D: bern"}, {}, []),
        ({}, {"input": "Peru? (A) Oslo (B) Rome (C) Lima (D) Bern"}, []),
    ],
)
def test_the_plan_warns_if_the_model_would_not_see_the_choices(empty, config, row, severities):
    dataset = pd.DataFrame([{"input": "Peru?", "choices": CITIES, "expected": "C"} | row])
    plan = empty.plan({"agent": {"id": "chat", "config": config}, "dataset": dataset, "evaluators": "choice"})
    assert [each.severity for each in plan.findings if "`multiple-choice`" in each.message] == severities


@pytest.mark.parametrize("line", ["{}. {}", "({}) {}", "  {}) {}\r"])
def test_choices_that_the_input_lists_are_graded(line):
    lines = ["A. Smith asks:", "I. Which is in Peru?", *map(line.format, "ABCD", CITIES)]
    task = Task("1", "\n".join(lines), "C")
    assert list(Choice().check([task])) == []
    answers = ["C", "It is Lima.", "C is wrong. The answer is B.", "Oslo"]
    assert [Choice()(task, answer).passed for answer in answers] == [True, True, False, False]
