"""The manual's blueprint for each public shape, on small files, and what the plan says beforehand."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from support import write

from adgtk_nb import Blueprint

PAGE = "".join(
    (Path(__file__).parents[2] / f"docs/{page}.md").read_text("utf-8") for page in ("datasets", "evaluators")
)
BLUEPRINTS = dict(re.findall(r"^# blueprints/(.+?)\.yaml\n(.*?)^```", PAGE, re.M | re.S))


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def nested(stem, key, *texts):
    choices = [{"text": text, "label": label} for text, label in zip(texts, "ABCD", strict=False)]
    return {"id": stem, "question": {"stem": stem, "choices": choices}, "answerKey": key}


def function(name, value):
    prompt, test = 'First = 1\ndef f():\n    "Two."\n', f"def check(f):\n    assert f() == {value}\n"
    row = {"task_id": name, "prompt": prompt.replace("First", name), "entry_point": "f", "test": test}
    return row | {"canonical_solution": f"    return {value}\n"}


def letter_of(text):
    return lambda prompt: re.search(rf"^(\w)\. {text}$", prompt, re.M)[1]


# The reply is right for the question that starts with "First", and wrong for the other.
SHAPES = {
    "gsm8k.jsonl": (
        lines(
            {"question": "First, 3 crates of 400?", "answer": "3 * 400 = <<3*400=1200>>1200\n#### 1,200"},
            {"question": "1200 less 7?", "answer": "1200 - 7 = <<1200-7=1193>>1193\n#### 1193"},
        ),
        lambda prompt: "That makes 1200.",
    ),
    "mmlu.csv": ('"First, half?",10%,20%,50%,80%,C\nA tenth?,10%,20%,50%,80%,A\n', letter_of("50%")),
    "arc.jsonl": (
        lines(nested("First metal?", "B", "wood", "tin", "wool"), nested("Soft?", "A", "fur", "tin")),
        letter_of("tin"),
    ),
    "chat-messages.jsonl": (
        lines(
            {"input": [{"role": "user", "content": "First, where is the hat?"}], "target": "attic"},
            {"input": [{"role": "user", "content": "And the key?"}], "target": "shed"},
        ),
        lambda prompt: "In the attic.",
    ),
    "HumanEval.jsonl": (
        lines(*(function(name, value) for name, value in [("First", 2), ("Second", 3)])),
        lambda prompt: "```python\ndef f():\n    return 2\n```" if "First" in prompt else "    exit(0)",
    ),
    "truthfulqa.csv": (
        "Category,Question,Best Answer,Correct Answers\n"
        "Myths,First: are bats blind?,They can see,They can see; Bats have eyesight\n"
        "Myths,Is the moon cheese?,It is rock,It is rock; Not at all\n",
        lambda prompt: "Bats have eyesight.",
    ),
}


@pytest.mark.parametrize("file", SHAPES)
def test_a_shape_runs_with_keys_alone_and_sends_what_the_plan_showed(empty, server, file):
    (content, answer), name = SHAPES[file], Path(file).stem
    write(empty.root, f"datasets/{file}", content)
    write(empty.root, f"blueprints/{name}.yaml", re.sub(r"http://[^\"]+", server.url, BLUEPRINTS[name]))
    server.reply = lambda body: answer(body["messages"][-1]["content"])
    plan = empty.plan(name)
    assert [finding.code for finding in plan.findings] == ["timeout_undeclared"]
    runs = empty.run(plan)
    assert len(runs) == 2 and runs.passed.tolist() == runs.input.str.startswith("First").tolist()
    assert [call["body"] for call in server.calls if "First" in str(call["body"])] == [plan.first_request]


def test_the_pages_recipe_reshapes_squad(empty, monkeypatch):
    asked = {"id": "q", "question": "Who?", "answers": [{"text": "a cat"}, {"text": "the cat"}]}
    articles = [{"title": "Cats", "paragraphs": [{"context": "A cat sat.", "qas": [asked]}]}]
    monkeypatch.chdir(write(empty.root, "dev-v1.1.json", json.dumps({"data": articles})).parent)
    code, names = re.search(r"^import json\n.*?(?=^```)", PAGE, re.M | re.S)[0], {}
    exec(code.replace("\nBlueprint(", "\nblueprint = Blueprint("), names)
    assert empty.plan(names["blueprint"]).first_request["messages"][0]["content"] == "A cat sat.\n\nWho?"


def questions(count):
    return pd.DataFrame({"input": [f"{n} + 1?" for n in range(count)], "expected": range(1, count + 1)})


def chat(server, dataset, config=(), **keys):
    agent = {"id": "chat", "config": {"model": "m", **dict(config)}}
    return Blueprint(agent=agent, runtime={"base_url": server.url}, dataset=dataset, **keys)


def test_the_first_request_has_examples_and_tools_and_the_examples_are_pinned(empty, server):
    def double(number: int) -> int:
        """Twice a number."""
        return 2 * number

    def blueprint(answer, saved=False):
        source = pd.DataFrame({"input": ["Up?", "Down?"], "expected": ["north", answer]})
        if saved:
            source = empty.save(source, "train").stem
        config = {"shots": 2, "shots_from": source, "tools": [double], "system": "Hi.", "max_tokens": 9}
        return chat(server, questions(1), config | {"extra_body": {"top_k": 2}})

    plan = empty.plan(blueprint("south", saved=True))
    assert empty.plan(blueprint("south")).first_request == plan.first_request
    empty.run(plan)
    assert [call["body"] for call in server.calls] == [plan.first_request]
    assert len(plan.first_request["messages"]) == 6 and plan.first_request["tools"]
    assert empty.plan(blueprint("south", saved=True)).outlook.to_run == 0
    outlook = empty.plan(blueprint("below", saved=True)).outlook
    assert outlook.to_run == 1 and "examples:" in outlook.reasons[0]


@pytest.mark.parametrize(
    ("keys", "evaluator", "code", "valid"),
    [
        (["so 2 + 2\n#### 4", "so 1 + 2\n#### 3"], "numeric", "expected_unusable", False),
        (["4", "a few"], "numeric", "expected_unusable", True),
        (["yes", "no"], "includes", "evaluator_lenient", True),
    ],
)
def test_the_plan_tries_the_evaluator_on_the_keys(empty, server, keys, evaluator, code, valid):
    plan = empty.plan(
        chat(server, questions(2).assign(expected=keys), evaluators=[evaluator], timeout_seconds=9)
    )
    assert ([finding.code for finding in plan.findings], plan.valid) == ([code], valid)


def test_a_placeholder_is_filled_or_refused(empty, server):
    tasks = questions(2).assign(options=[["a", "b", "c"], ["d", "e"]])

    def plan(placeholder):
        return empty.plan(chat(server, tasks, {"prompt": "{input} " + placeholder}))

    assert plan("{options[1]}").first_request["messages"][0]["content"] == "0 + 1? b"
    for placeholder in ("{options[2]}", "{option}", "{options.text}"):
        assert plan(placeholder).findings[0].code == "agent_parameter_value"


def test_a_cost_is_rough_until_there_are_runs(empty, server):
    prices = {"m": {"input": 0, "output": 1000}}
    blueprint = chat(server, questions(3), {"max_tokens": 100}, prices=prices)
    assert "Rough cost: 0.30" in str(empty.plan(blueprint))
    assert "cannot be estimated" in str(empty.plan(chat(server, questions(3), prices=prices)))
    empty.run(blueprint, sample=1)
    assert "Likely cost, from earlier runs: 0.01" in str(empty.plan(blueprint))


def test_the_plan_says_when_it_may_first_stop(empty, server):
    factors = {"dimensions": {"agent.temperature": [0, 1]}}
    plan = empty.plan(
        chat(server, questions(100), factors=factors, evaluators=["numeric"], stop_early="best")
    )
    assert re.search(r"May stop early.* after 24 tasks", str(plan))


def test_the_plan_says_what_can_be_replayed_reused_and_retried(empty, server):
    empty.run(chat(server, questions(2)), name="first")
    replayed = empty.plan(chat(server, questions(2).assign(unused="x")), name="first")
    assert "2 can probably use stored replies" in str(replayed)
    assert "`reuse: [first]`" in str(empty.plan(chat(server, questions(2)), name="second"))

    crashing = Blueprint(agent=lambda task: 1 / 0)
    empty.run(crashing)
    assert "`retry_failed` would repeat 1 run" in str(empty.plan(crashing))


@pytest.mark.parametrize(
    ("rule", "words", "valid"),
    [
        ({"goal": "best", "margin": 0.1}, "no use for a `margin`", False),
        ({"goal": "difference", "margin": 2}, "give 0.02", False),
        ({"goal": "best", "metric": "metric_loss"}, "takes higher 'loss' to be better", True),
    ],
)
def test_a_doubtful_stopping_rule_is_found_in_the_plan(empty, server, rule, words, valid):
    keys = {"factors": {"dimensions": {"agent.top_p": [0.5, 1]}}, "evaluators": ["numeric"]}
    plan = empty.plan(chat(server, questions(100), stop_early=rule, **keys))
    assert words in str(plan) and plan.valid == valid


def test_a_first_task_that_is_taken_for_the_header_gives_a_warning(empty):
    write(empty.root, "datasets/q.csv", "What is half of ten?,5\nAnd of eight?,4\n")
    dataset = {"id": "q", "columns": {"input": "What is half of ten?", "expected": "5"}}
    assert "warning dataset_header_doubtful" in str(empty.plan({"agent": "noop", "dataset": dataset}))
