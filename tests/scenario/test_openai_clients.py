"""`current_run().client` and `.async_client`, alone and under a real agent framework."""

import asyncio
import threading
import time

import openai
import pytest
from fake_server import completion, refusing
from support import write

from adgtk_nb import current_run
from adgtk_nb.scenario.spec import Connection

HI = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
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


@pytest.fixture
def run(inside, server):
    inside(connection=Connection(server.url), retries=1)
    return current_run()


def calling_the_tool(body):
    last = body["messages"][-1]
    if last["role"] == "tool":
        return f"It is {last['content']}."
    message = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    return completion(body, "", choices=[{"index": 0, "finish_reason": "tool_calls", "message": message}])


def test_a_request_is_retried_by_our_rule_alone_and_recorded(run, inside, server):
    server.reply = lambda body: refusing(503)
    with pytest.raises(openai.InternalServerError, match="`retries` is 1"):
        run.client.with_options(max_retries=5).chat.completions.create(**HI, top_p=0.5)
    assert (len(server.calls), len(inside.record.unanswered)) == (2, 1)
    server.reply = lambda body: "Hello"
    assert run.client.chat.completions.create(**HI, top_p=0.5).choices[0].message.content == "Hello"
    assert (server.calls[-1]["body"], inside.record.unanswered) == (HI | {"top_p": 0.5}, {})
    assert [turn["tokens_in"] for turn in inside.observations("agent_turn")] == [10]


def test_a_prompt_that_is_too_long_raises_what_frameworks_expect(run, server):
    server.reply = lambda body: refusing(400, "prompt is too long")
    with pytest.raises(openai.BadRequestError) as raised:
        run.client.chat.completions.create(**HI)
    assert raised.value.code == "context_length_exceeded"


def test_a_stream_comes_as_one_chunk(run, server):
    server.reply = calling_the_tool
    with run.client.chat.completions.stream(**HI, stream_options={"include_usage": True}) as stream:
        whole = stream.get_final_completion()
    assert whole.choices[0].message.tool_calls[0].function.arguments == '{"code": "LIM"}'
    assert (whole.usage.total_tokens, server.calls[0]["body"]) == (15, HI)


def test_another_endpoint_stops_the_execution_and_says_what_to_use(run, inside, server):
    with pytest.raises(openai.APIStatusError, match="chat completions only, not /v1/responses"):
        run.client.responses.create(model="m", input="Hi")
    assert "Chat Completions model" in inside.record.fatal
    assert server.calls == []


def test_async_requests_are_all_under_way_at_once(run, inside, server):
    together = threading.Barrier(40)
    server.reply = lambda body: str(together.wait(60))

    async def many():
        return await asyncio.gather(*(run.async_client.chat.completions.create(**HI) for _ in range(40)))

    assert len({reply.choices[0].message.content for reply in asyncio.run(many())}) == 40
    assert len({turn["request_digest"] for turn in inside.observations("agent_turn")}) == 40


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
    runs = empty.run(keys, name="x", workers=3, resume=True)
    assert (runs[columns].values.tolist(), len(server.calls)) == ([["It is Lima.", 2, 2, 1]] * 3, 6)
