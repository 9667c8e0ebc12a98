"""A user's own code gives the same answers on any number of workers, whatever it leaves behind."""

import asyncio
import dataclasses
import enum
import importlib
import os
import random
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pydantic
import pytest
from support import write

from adgtk_nb import AdgtkError, Blueprint


def tasks(count):
    return pd.DataFrame({"input": [f"q{number}" for number in range(count)]})


@pytest.fixture
def module(empty, monkeypatch):
    """Writes the project's module `own_module`, and imports it as a cell would."""

    def imported(code):
        write(empty.root, "own_module.py", code)
        monkeypatch.syspath_prepend(empty.root)
        return importlib.import_module("own_module")

    yield imported
    sys.modules.pop("own_module", None)


def test_workers_change_no_answer_and_written_files_are_kept(empty):
    def answer(task):
        import numpy

        Path("scratch.txt").write_text(task.input)
        time.sleep(0.05)
        assert task.input != "q0"
        return f"{Path('scratch.txt').read_text()} {random.random()} {numpy.random.random()}"

    blueprint = Blueprint(agent=answer, dataset=tasks(4))
    alone, together = (empty.run(blueprint, name=f"w{count}", workers=count) for count in (1, 2))
    assert set(alone.output.dropna()) == set(together.output.dropna()) and alone.output.nunique() == 3
    kept = [path.read_text() for path in empty.root.glob("results/*.w2/runs/*/changes/scratch.txt")]
    assert sorted(kept) == tasks(4).input.tolist()


def test_workers_kernels_are_spread_over_the_variants(empty):
    def answer(task, size: int = 0):
        time.sleep(0.1)
        return str(os.getpid())

    factors = {"dimensions": {"agent.size": [1, 2]}}
    runs = empty.run(Blueprint(agent=answer, dataset=tasks(4), factors=factors), workers=4)
    assert runs.groupby("variant_id").output.nunique().tolist() == [2, 2]


def test_async_code_runs_at_once_in_one_kernel(empty):
    class Waits:
        def __init__(self):
            self.everybody = asyncio.Barrier(3)

        async def solve(self, task):
            await self.everybody.wait()
            Path(f"{task.input}.txt").touch()
            return "met"

    keys = {"dataset": tasks(3), "evaluators": [lambda task, answer: answer == "met"], "timeout_seconds": 60}
    assert empty.run(Blueprint(agent=Waits, **keys), workers=3).passed.sum() == 3
    assert len(list(empty.root.glob("results/*/changes/q?.txt"))) == 3


def test_a_synchronous_evaluator_beside_a_built_in_agent_has_its_own_folder(empty):
    def grade(task, answer):
        Path("scratch.txt").write_text(task.input)
        time.sleep(0.1)
        return Path("scratch.txt").read_text() == task.input

    assert empty.run(Blueprint(agent="noop", dataset=tasks(6), evaluators=[grade]), workers=3).passed.all()


def test_a_cart_starts_empty_is_shared_within_a_run_and_is_filled_again_for_a_regrade(empty):
    cart = []

    def shop(task):
        cart.append(task.input)

    def holds_one(task, answer):
        return cart == [task.input]

    def holds_only_that(task, answer):
        return len(cart) == 1

    for grader in (holds_one, holds_only_that):
        blueprint = Blueprint(agent=shop, dataset=tasks(2), evaluators=[grader])
        assert empty.run(blueprint).passed.tolist() == [1, 1]
    empty.regrade(empty.plan(blueprint))
    assert empty.runs().passed.tolist() == [1, 1]


def test_async_runs_that_share_a_modules_list_are_made_again_apart(empty):
    write(empty.root, "shop.py", "CART = {'items': []}")

    async def shop(task):
        from shop import CART

        CART["items"].append(task.input)
        await asyncio.sleep(0.1)
        return " ".join(CART["items"])

    runs = empty.run(Blueprint(agent=shop, dataset=tasks(3)), workers=2)
    assert runs.output.tolist() == runs.input.tolist()


def test_an_agents_attributes_do_not_carry_over(empty):
    class Remembers:
        def __init__(self):
            self.last = None

        def solve(self, task):
            last, self.last = self.last, task.input
            return str(last)

    assert empty.run(Blueprint(agent=Remembers, dataset=tasks(3))).output.tolist() == ["None"] * 3


def test_a_model_is_loaded_once_for_each_kernel(empty, module):
    heavy = module("""
        import functools, os, threading
        AT_IMPORT, _model, _by_name = {"weights": [1]}, None, {}

        @functools.cache
        def cached():
            return [1]

        def model():
            global _model
            if _model is None:
                _model = _by_name["small"] = threading.Event()
            return cached() and os.getpid()
    """)

    class Agent:
        def __init__(self):
            Path("index.txt").write_text("built")

        def solve(self, task):
            return f"{Path('index.txt').read_text()} {heavy.model()}"

    [output] = set(empty.run(Blueprint(agent=Agent, dataset=tasks(4))).output)
    assert output.startswith("built") and not list(empty.root.glob("results/*/runs"))


SETTINGS = """
import dataclasses

@dataclasses.dataclass
class Options:
    size: int = 1

CONFIG = dict(word="no")
LIMIT = 1
OPTIONS = Options()
TOOLS = {"first": 1}
_model = None

def register(function):
    TOOLS[function.__name__] = function

@register
def second(): ...

def load():
    global _model
    _model = object()
"""


@pytest.mark.parametrize(
    ("name", "change"),
    [("CONFIG", "CONFIG['word'] = 'yes'"), ("LIMIT", "LIMIT = 2"), ("OPTIONS", "OPTIONS.size = 2")],
)
def test_a_modules_data_that_was_changed_in_a_cell_is_refused_by_name(empty, module, name, change):
    settings = module(SETTINGS)
    blueprint = Blueprint(agent=lambda task: settings.LIMIT)
    settings.load()
    assert empty.plan(blueprint).valid
    write(empty.root, "own_module.py", SETTINGS.replace("LIMIT = 1", "LIMIT = 3"))
    assert empty.plan(blueprint).valid
    exec(change, vars(settings))
    plan = empty.plan(blueprint)
    assert not plan.valid and f"`own_module.{name}`" in str(plan)


def test_so_is_a_constant_that_the_module_builds_an_object_from(empty, module):
    settings = module("import argparse\nNAME = 'old'\nargparse.ArgumentParser(NAME).set_defaults()")
    settings.NAME = "new"
    assert "`own_module.NAME`" in str(empty.plan(Blueprint(agent=lambda task: settings.NAME)))


@pytest.mark.parametrize("stock", [pd.DataFrame({"left": [1]}), np.ones((1, 1))], ids=["frame", "array"])
def test_no_run_sees_what_another_did_to_a_table(empty, stock):
    def sell(task):
        cells = getattr(stock, "iloc", stock)
        cells[0, 0] -= 1
        return str(int(cells[0, 0]))

    assert empty.run(Blueprint(agent=sell, dataset=tasks(3))).output.tolist() == ["0"] * 3


def test_own_generators_differ_between_runs_and_not_with_the_workers_or_the_process(empty):
    ours, numpys = random.Random(0), np.random.default_rng(0)

    def draw(task):
        return f"{ours.random()} {numpys.random()}"

    def drawn(name, workers, process):
        blueprint = Blueprint(agent=draw, dataset=tasks(3), isolation={"process": process})
        return empty.run(blueprint, name=name, workers=workers).sort_values("task_id").output.tolist()

    first = drawn("one", 1, "auto")
    assert len(set(" ".join(first).split())) == 6
    assert first == drawn("two", 2, "auto") == drawn("apart", 1, "run")


def test_a_task_in_a_prompt_is_its_question_without_the_answer(empty):
    dataset = tasks(1).assign(expected="the key")
    runs = empty.run(Blueprint(agent=lambda question: f"Solve: {question}", dataset=dataset))
    assert runs.output.tolist() == ["Solve: q0"]


def test_a_clients_reply_is_not_graded_in_place_of_its_text(empty):
    def answer(task):
        from openai.types.chat import ChatCompletionMessage

        return ChatCompletionMessage(role="assistant", content="q0")

    dataset = tasks(5).assign(expected="q0")
    with pytest.raises(AdgtkError, match="a client's ChatCompletionMessage; return the reply's text"):
        empty.run(Blueprint(agent=answer, dataset=dataset, evaluators=["includes"]))
    assert empty.runs().passed.isna().all()


@pytest.mark.parametrize("is_async", [False, True])
def test_a_streamed_answer_is_joined(empty, is_async):
    def pieces(task):
        yield from ("4", None, "2")

    async def later(task):
        for piece in pieces(task):
            yield piece

    assert empty.run(Blueprint(agent=later if is_async else pieces)).output.tolist() == ["42"]


def test_an_answer_that_has_no_text_is_not_graded_as_its_address(empty):
    with pytest.raises(AdgtkError, match="of type object, has no text"):
        empty.run(Blueprint(agent=lambda task: object()))


@pytest.mark.parametrize("through", ["client", "ask"])
def test_a_grader_of_ones_own_reaches_the_runtime_in_a_regrade_and_pays_once(empty, server, through):
    from openai import OpenAI

    from adgtk_nb import current_run

    client = OpenAI(base_url=server.url, api_key="none")

    def by_client(task, answer):
        return bool(client.chat.completions.create(model="m", messages=[{"role": "user", "content": "?"}]))

    def by_ask(task, answer):
        return bool(current_run().ask("?"))

    keys = {"agent": "noop", "runtime": {"base_url": server.url}}
    grader = by_client if through == "client" else by_ask
    empty.run(Blueprint(**keys, evaluators=[grader]))
    runs = empty.run(Blueprint(**keys, evaluators=[grader, lambda task, answer: True]))
    assert runs["passed_lambda"].tolist() == runs["passed"].tolist() == [1] and len(server.calls) == 1


def test_newer_built_ins_regrade_without_the_users_own_graders(empty, monkeypatch):
    """Format 1 stored no versions of built-ins, and no replies of a grader's own client."""
    log = empty.root / "log.txt"

    def paid(task, answer):
        with log.open("a") as file:
            return bool(file.write("."))

    dataset = pd.DataFrame({"input": ["Peru?"], "expected": ["Lima"]})
    blueprint = Blueprint(agent="reference", dataset=dataset, evaluators=["includes", paid])
    with monkeypatch.context() as patch:
        patch.setattr("adgtk_nb.scenario.evaluators.answer_keys.NeedsExpected.version", None)
        empty.run(blueprint)
    assert empty.plan(blueprint).outlook.to_regrade == 1
    assert empty.run(blueprint)["passed_paid"].tolist() == [1] and log.read_text() == "."
    empty.regrade(blueprint)
    assert log.read_text() == ".."


@pytest.mark.parametrize(
    ("kind", "text"), [("model", '{"answer":8}'), ("record", '{"answer":8}'), ("enum", "8")]
)
def test_a_structured_answer_is_graded_by_its_data(empty, kind, text):
    def answer(task):
        if kind == "model":
            return pydantic.create_model("Reply", answer=int)(answer=8)
        if kind == "record":
            return dataclasses.make_dataclass("Reply", ["answer"])(8)
        return enum.Enum("Label", {"EIGHT": "8"}, type=str).EIGHT

    dataset = pd.DataFrame({"input": ["1 + 7?"], "expected": [8]})
    runs = empty.run(Blueprint(agent=answer, dataset=dataset, evaluators=["numeric"]))
    assert (runs.output[0], runs.passed[0]) == (text, 1)


def test_a_forgotten_key_fails_no_run(empty):
    def answer(task):
        from openai import OpenAI

        return OpenAI(base_url="http://127.0.0.1:9/v1").api_key

    with pytest.raises(AdgtkError, match="OPENAI_API_KEY"):
        empty.run(Blueprint(agent=answer))
    assert empty.plan(Blueprint(agent=answer)).outlook.to_run == 1


def test_a_key_in_dotenv_that_a_program_prints_is_hidden(empty):
    key = "0f3a9c7be1d24856aa10"
    write(empty.root, ".env", f'MODEL=large\nexport SEARCH_API_KEY="{key}"\n')
    runs = empty.run({"agent": {"id": "command", "config": {"command": ["cat", ".env"]}}, "inputs": [".env"]})
    assert runs.output[0] == 'MODEL=large\nexport SEARCH_API_KEY="[secret SEARCH_API_KEY]"'
    assert not [
        path for path in empty.root.glob("results/**/*") if path.is_file() and key in path.read_text()
    ]


def test_runs_that_pass_by_the_gateway_are_named(empty, server, capsys):
    empty.run(Blueprint(agent=lambda task: "a", runtime={"base_url": server.url}, repetitions=3))
    assert "sent no model request through the gateway, so none is priced" in "".join(capsys.readouterr())
