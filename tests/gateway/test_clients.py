"""A user's own client, unchanged, is recorded, priced, retried and reused."""

import json
import threading
import time
from multiprocessing.pool import ThreadPool

import pandas as pd
import pytest
from fake_server import completion, refusing
from support import scenario, write

from adgtk_nb import AdgtkError, current_run

CALL = {"id": "1", "type": "function", "function": {"name": "lookup", "arguments": '{"code": "LIM"}'}}
PYDANTIC_AI = """
from adgtk_nb import current_run, register_to_factory

def lookup(code: str) -> str:
    "The city that an airport serves."
    return {"LIM": "Lima"}[code]

@register_to_factory(group="agent")
async def framework(task, streamed: bool = False):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(openai_client=current_run().async_client)
    agent = Agent(OpenAIChatModel("m", provider=provider), tools=[lookup])
    if not streamed:
        return (await agent.run(task.input)).output
    async with agent.run_stream(task.input) as result:
        return await result.get_output()
"""


def calling_the_tool(body):
    last = body["messages"][-1]
    if last["role"] == "tool":
        return f"It is {last['content']}."
    message = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    return completion(body, "", choices=[{"index": 0, "finish_reason": "tool_calls", "message": message}])


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr("adgtk_nb.gateway.proxy.backoff", lambda attempt: 0)


def questions(*inputs):
    return pd.DataFrame({"id": inputs, "input": inputs, "expected": "yes"})


def keys(server, agent, *inputs, **more):
    given = {"dataset": questions(*inputs or "a"), "evaluators": ["exact_match"], "timeout_seconds": 100}
    return given | {"agent": agent, "runtime": {"base_url": server.url}} | more


@pytest.fixture
def any_client():
    """As from a cell, so that no kernel imports this file."""

    def any_client(task, edit: int = 0):
        """The task names the client."""
        import asyncio
        import os
        from concurrent.futures import ThreadPoolExecutor

        import openai
        import requests

        asked = {"model": "m", "messages": [{"role": "user", "content": task.input}]}
        if task.input == "requests":
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            return requests.post(url, json=asked, timeout=50).json()["choices"][0]["message"]["content"]
        if task.input == "streamed":
            chunks = openai.OpenAI().chat.completions.create(**asked, stream=True)
            return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        if task.input == "async":
            reply = asyncio.run(openai.AsyncOpenAI().chat.completions.create(**asked))
        elif task.input == "thread":
            reply = (
                ThreadPoolExecutor().submit(current_run().client.chat.completions.create, **asked).result()
            )
        else:
            reply = openai.OpenAI().chat.completions.create(**asked)
        return reply.choices[0].message.content

    return any_client


def test_any_client_is_retried_priced_and_replayed(empty, server, any_client):
    clients = ("plain", "async", "streamed", "thread", "requests")
    server.reply = lambda body: refusing(429) if len(server.calls) % 2 else "yes"
    for edit in (0, 1):
        agent = {"id": any_client, "config": {"edit": edit}}
        runs = empty.run(keys(server, agent, *clients, prices={"m": {"input": 100_000, "output": 0}}))
        assert runs[["passed", "metric_total_tokens", "metric_cost"]].values.tolist() == [[1, 15, 1]] * 5
        assert (len(server.calls), len(server.answered)) == (10, 5)
    assert not any(name.lower().startswith("adgtk") for call in server.calls for name in call["headers"])


@pytest.mark.parametrize("kernel", ["warm", pytest.param("cold", marks=pytest.mark.slow)])
def test_a_notebook_that_imports_nothing_of_ours_is_measured(empty, server, kernel):
    code = "openai.OpenAI(max_retries=0).chat.completions.create(model='m', messages=[])"
    scenario(empty.root, "own", "import openai", code)
    server.reply = lambda body: refusing(503) if len(server.calls) == 1 else "x"
    runs = empty.run(
        {"factory_id": "own", "runtime": {"base_url": server.url}, "isolation": {"kernel": kernel}}
    )
    assert (runs.outcome.tolist(), runs.metric_total_tokens.tolist()) == (["completed"], [15])


def test_only_the_prompts_fault_fails_a_run_of_an_own_client(empty, server, any_client):
    replies = {"long": refusing(400, "prompt is too long"), "down": refusing(529), "fine": "yes"}
    server.reply = lambda body: replies[body["messages"][0]["content"]]
    runs = empty.run(keys(server, any_client, *replies, retries=1)).set_index("task_id")
    assert runs.verdict.to_dict() == {"long": "fail", "down": "unknown", "fine": "pass"}
    assert (runs.problem["long"], len(server.calls)) == ("too_long", 4)  # the SDK adds no tries of its own


@pytest.mark.slow
def test_a_stalled_server_behind_an_own_client_gives_no_verdict(empty, server, any_client):
    server.reply = lambda body: server.stall()
    assert empty.run(keys(server, any_client, timeout_seconds=4)).outcome.tolist() == ["infrastructure_error"]


@pytest.mark.slow
def test_a_clients_timeout_holds_for_each_try(empty, server):
    def impatient(task):
        import openai

        asked = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
        return openai.OpenAI(timeout=1).chat.completions.create(**asked).choices[0].message.content

    server.reply = lambda body: server.stall() if len(server.calls) == 1 else "yes"
    assert empty.run(keys(server, impatient)).passed.tolist() == [1]


def test_a_thread_belongs_to_its_run_or_its_evaluator_among_runs_at_once(empty, server, any_client):
    async def blocking(task, answer=None):
        import asyncio
        import threading

        thread = threading.Thread(target=any_client, args=(task,))
        thread.start()
        await asyncio.get_running_loop().run_in_executor(None, any_client, task)
        await asyncio.to_thread(thread.join)
        return True

    server.reply = lambda body: "yes"
    runs = empty.run(keys(server, blocking, "a", "b") | {"evaluators": [blocking]}, workers=2)
    assert runs.metric_total_tokens.tolist() == [30, 30]
    turns = empty.observations().query("kind == 'agent_turn'")
    assert turns.tags.str[0].value_counts().to_dict() == {"component:chat": 4, "component:judge": 4}


def test_a_lasting_thread_works_for_the_agent_and_the_evaluator_in_turn(empty, server, any_client):
    def pooled(task, answer=None):
        import sys
        from multiprocessing.pool import ThreadPool

        if answer is None and not hasattr(sys, "pool"):
            return "unasked"  # so that the evaluator starts the thread
        sys.pool = getattr(sys, "pool", None) or ThreadPool(1)
        reply = sys.pool.apply(any_client, [task])
        return reply if answer is None else True

    server.reply = lambda body: "yes"
    empty.run(keys(server, pooled, "a", "b") | {"evaluators": [pooled]})
    turns = empty.observations().query("kind == 'agent_turn'")
    assert turns.tags.str[0].value_counts().to_dict() == {"component:chat": 1, "component:judge": 2}


def test_code_that_falls_back_to_another_model_gets_its_verdict(empty, server):
    def falls_back(task):
        try:
            return current_run().ask("Hi", model="new")
        except AdgtkError:
            return current_run().ask("Hi", model="old")

    server.reply = lambda body: refusing(404, code="model_not_found") if body["model"] == "new" else "yes"
    assert empty.run(keys(server, falls_back, "a", "b")).passed.tolist() == [1, 1]


def test_a_turn_that_the_code_reports_too_counts_once(empty, server, any_client):
    def reports(task):
        from adgtk_nb import Answer, ObservationWriter

        answer = any_client(task)
        if task.input == "turn":
            ObservationWriter("mine").agent_turn("Hi", answer, "m", 10, 5)
            ObservationWriter("mine").agent_turn("Hi", answer, "a local model", 1, 1)
        return Answer(answer, usage={"input_tokens": 10, "output_tokens": 5})

    runs = empty.run(keys(server, reports, "turn", "usage")).set_index("task_id")
    assert runs.metric_total_tokens.to_dict() == {"turn": 17, "usage": 15}


def test_a_request_while_grading_is_the_graders(empty, server, any_client):
    def judged(task, answer):
        return any_client(task) == answer

    server.reply = lambda body: "yes"
    prices = {"m": {"input": 100_000, "output": 0}}
    run = empty.run(keys(server, any_client, evaluators=[judged], prices=prices)).iloc[0]
    assert (run.passed, run.metric_total_tokens, run.metric_cost, run.metric_grading_cost) == (1, 15, 1, 1)


def test_a_post_to_another_services_messages_is_left_alone(empty, server):
    def notifies(task):
        import os

        import requests

        return str(
            requests.post(os.environ["OPENAI_BASE_URL"] + "/messages", json={"text": "Hi"}).status_code
        )

    server.reply = lambda body: refusing(503)
    runs = empty.run(keys(server, notifies))
    assert (runs.output.tolist(), len(server.calls), len(empty.observations())) == (["503"], 1, 0)


def test_a_plugin_experiment_that_sends_no_request_stops(lab, server):
    descriptor = {"kind": "runtime", "id": "switch", "base_url": server.url}
    descriptor["capabilities"] = {"per_run_plugin_control": "verified"}
    write(lab.root, "registry/switch.yaml", json.dumps(descriptor))
    more = {"runtime": "switch", "factors": {"dimensions": {"memory": [False, True]}}}
    with pytest.raises(AdgtkError, match="first 3 runs sent no model request"):
        lab.run(keys(server, lambda task: "yes", *"abcdef", **more))


def test_the_budget_is_for_the_experiment_and_leaves_regrading_free(empty, server):
    money = {"prices": {"m": {"input": 100_000, "output": 0}}, "limits": {"max_cost": 2}}
    blueprint = keys(server, {"id": "chat", "config": {"model": "m"}}, *"abcdef", **money)
    server.reply = lambda body: "oh yes"
    assert empty.run(blueprint).passed.sum() == 0
    assert empty.run(blueprint | {"evaluators": ["includes"]}).passed.sum() == 2
    assert len(server.calls) == 2


@pytest.mark.slow
def test_async_requests_are_all_under_way_at_once(empty, server):
    async def many(task):
        import asyncio

        create, asked = current_run().async_client.chat.completions.create, {"model": "m", "messages": []}
        replies = await asyncio.gather(*(create(**asked) for _ in range(40)))
        return str(len({reply.choices[0].message.content for reply in replies}))

    together = threading.Barrier(40)
    server.reply = lambda body: str(together.wait(60))
    assert empty.run(keys(server, many))[["output", "metric_total_tokens"]].values.tolist() == [["40", 600]]


@pytest.mark.slow
def test_a_frameworks_calls_are_limited_priced_recorded_and_reused(empty, server):
    server.reply = lambda body: time.sleep(0.05) or calling_the_tool(body)
    write(empty.root, "datasets/q.csv", "id,input,expected\na,LIM?,Lima\nb,LIM!,Lima\nc,LIM.,Lima\n")
    write(empty.root, "bootstrap.py", PYDANTIC_AI)
    keys = {
        "agent": "framework",
        "runtime": {"base_url": server.url, "max_concurrency": 1},
        "dataset": "q",
        "evaluators": ["includes"],
        "prices": {"m": {"input": 100_000, "output": 0}},
        "isolation": {"process": "shared"},
    }
    columns = ["output", "metric_cost", "metric_turns", "metric_tool_calls"]
    assert empty.run(keys, name="x", workers=3)[columns].values.tolist() == [["It is Lima.", 2, 2, 1]] * 3
    assert all(one["end"] <= next["start"] for one, next in zip(server.calls, server.calls[1:], strict=False))

    keys["agent"] = {"id": "framework", "config": {"streamed": True}}
    runs = empty.run(keys, name="x", workers=3)
    assert (runs[columns].values.tolist(), len(server.calls)) == ([["It is Lima.", 2, 2, 1]] * 3, 6)


def test_the_runs_client_counts_in_a_pool_that_outlasts_the_runs(empty, server):
    class Pooled:
        def __init__(self):
            self.pool = ThreadPool(1)

        async def solve(self, task):
            request = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
            reply = self.pool.apply(current_run().client.chat.completions.create, kwds=request)
            return reply.choices[0].message.content

    blueprint = {"agent": Pooled, "runtime": {"base_url": server.url}, "isolation": {"process": "shared"}}
    assert empty.run(blueprint).metric_total_tokens.tolist() == [15]
