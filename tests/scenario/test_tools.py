"""The tool loop of `chat`, and the transcript that it leaves."""

import asyncio
import json
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pytest
from fake_server import completion
from pydantic import BaseModel, Field
from support import write

from adgtk_nb import AdgtkError, Blueprint, Task, compare
from adgtk_nb.scenario.agents.chat import Chat
from adgtk_nb.scenario.spec import InfrastructureError


def calling(body, *calls, **fields):
    """A reply that makes these `(name, arguments)` calls."""
    sent = [
        {"id": f"c{at}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for at, (name, arguments) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": None, "tool_calls": sent} | fields
    return completion(body, "", choices=[{"finish_reason": "tool_calls", "message": message}])


def uses_its_tool(body):
    """Looks the question up if it can, and then repeats the result."""
    last = body["messages"][-1]
    if last["role"] == "tool":
        return last["content"]
    if "tools" not in body:
        return "I do not know."
    return calling(body, (body["tools"][0]["function"]["name"], json.dumps({"code": last["content"]})))


def described(tool):
    return Chat(tools=[tool]).first_request(Task("t", "Why?"), 0)["tools"][0]["function"]


@pytest.fixture
def results(inside, server):
    """What the model is sent after it makes these calls in one reply."""

    def solve(tools, *calls, **fields):
        server.reply = lambda body: "Done." if body["messages"][1:] else calling(body, *calls, **fields)
        assert Chat(base_url=server.url, tools=tools).solve(inside.spec.task) == "Done."
        return [sent["content"] for sent in server.calls[-1]["body"]["messages"] if sent["role"] == "tool"]

    return solve


def divide(a: int, b: int = 1) -> float:
    """Divide a by b."""
    return a / b


class Point(BaseModel):
    x: float


def test_the_schema_comes_from_the_signature_and_the_docstring():
    def route(start: "Point", schema: Annotated[Literal["a", "b"], "Which."], _n: int = Field(3, ge=1)):
        """Plan a route.

        It is slow."""

    function = described(route)
    assert (function["name"], function["description"]) == ("route", "Plan a route.\n\nIt is slow.")
    assert function["parameters"]["required"] == ["start", "schema"]
    assert function["parameters"]["properties"] == {
        "start": {"$ref": "#/$defs/Point"},
        "schema": {"type": "string", "enum": ["a", "b"], "description": "Which."},
        "_n": {"type": "integer", "minimum": 1},
    }


def test_a_default_and_a_bound_argument_are_not_shown_to_the_model(results, server):
    def search(text: str, table: pd.DataFrame, key: str = "hunter2"):
        return [text, len(table), key == "hunter2"]

    tool = partial(search, table=pd.DataFrame({"a": [1]}))
    assert results([tool], ("search", '{"text": 7}')) == ['["7",1,true]']
    assert "hunter2" not in json.dumps(server.calls[0]["body"])
    assert list(described(tool)["parameters"]["properties"]) == ["text", "key"]


def test_a_cached_function_a_method_and_an_object_are_tools(results):
    class Counter:
        def __call__(self, step: int):
            """Count on."""
            return step + 1

        def reset(self):
            return None

    tools = [cache(divide), Counter(), Counter().reset]
    assert results(tools, ("divide", '{"a": 3}'), ("Counter", '{"step": 1}'), ("reset", "")) == [
        "3.0",
        "2",
        "null",
    ]
    assert described(Counter) == described(Counter()) and described(Counter)["description"] == "Count on."


def takes_a_frame(table: pd.DataFrame):
    pass


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ([lambda code: code], "the tool name '<lambda>'"),
        ([divide, cache(divide)], "two tools are named 'divide'"),
        ([takes_a_frame], "'takes_a_frame' has no JSON schema"),
        ([len], "positional-only"),
        ([Point], "no method `__call__`"),
    ],
)
def test_what_cannot_be_a_tool_is_named(tools, cause):
    with pytest.raises(AdgtkError, match=cause):
        Chat(tools=tools).first_request(Task("t", "Why?"), 0)


def test_every_mistake_goes_back_to_the_model(results, inside, server):
    arguments = ['{"a": 1, "b": 0}', '{"a": "x"}', '{"b": 1, "c": 2}', '{"a": 1', "[1]"]
    said = results([divide], *(("divide", given) for given in arguments), ("divid", "{ }"))
    causes = ["ZeroDivisionError", "a: Input should be a valid integer", "a: Field required", "Invalid JSON"]
    causes += ["should be an object", "no tool 'divid'; use 'divide'"]
    assert [cause in text for cause, text in zip(causes, said, strict=True)] == [True] * 6
    assert "c: Extra inputs" in said[2]
    echoed = server.calls[1]["body"]["messages"][1]["tool_calls"]
    assert [call["function"]["arguments"] for call in echoed[2:]] == [arguments[2], "{}", "{}", "{ }"]
    assert [warning["message"] for warning in inside.observations("warn")] == [
        "the tool 'divide' raised ZeroDivisionError: division by zero"
    ]


def test_async_calls_overlap_and_plain_ones_keep_their_order(results):
    both, order = asyncio.Barrier(2), []

    async def meet(name: str):
        await asyncio.wait_for(both.wait(), 10)
        return {"ok": name}[name]

    def note(n: int):
        order.append(n)
        return asyncio.run(asyncio.sleep(0, len(order)))

    calls = [
        ("meet", '{"name": "ok"}'),
        ("note", '{"n": 5}'),
        ("meet", '{"name": "x"}'),
        ("note", '{"n": 2}'),
    ]
    assert results([meet, note], *calls) == ["ok", "1", "Error: KeyError: 'x'", "2"]
    assert order == [5, 2]


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"city": "Łódź", "n": np.int64(2), "x": float("nan")}, '{"city":"Łódź","n":2,"x":null}'),
        (Point(x=1), '{"x":1.0}'),
        (pd.DataFrame({"a": range(99)}), "[" + ",".join(f'{{"a":{n}}}' for n in range(99)) + "]"),
        (pd.Series({"a": 1}), '{"a":1}'),
        ((1 / n for n in [0]), "ZeroDivisionError: division by zero"),
    ],
    ids=["mapping", "model", "frame", "series", "generator"],
)
def test_a_result_is_sent_as_json(results, result, text):
    def get():
        return result

    (sent,) = results([get], ("get", "{}"))
    assert text in sent


def test_a_providers_own_fields_go_back_and_a_call_without_an_id_gets_one(results, server):
    call = {"function": {"name": "divide", "arguments": {"a": 4}}, "extra_content": {"signature": "s"}}
    assert results([divide], tool_calls=[call], reasoning_content="Hm.", refusal=None) == ["4.0"]
    _, echo, result = server.calls[1]["body"]["messages"]
    assert set(echo) == {"role", "content", "reasoning_content", "tool_calls"}
    function = {"name": "divide", "arguments": '{"a": 4}'}
    assert echo["tool_calls"] == [
        call | {"id": result["tool_call_id"], "type": "function", "function": function}
    ]


def test_a_model_that_is_down_inside_a_tool_is_not_the_tools_result(results):
    def ask_another():
        raise InfrastructureError("answered 503")

    with pytest.raises(InfrastructureError):
        results([ask_another], ("ask_another", "{}"))


def test_the_tool_of_a_cell_is_a_factor(empty, server):
    airports = {f"A{n:02}": {"city": f"City {n:02}"} for n in range(8)}
    questions = pd.DataFrame(
        {"input": list(airports), "expected": [port["city"] for port in airports.values()]}
    )
    server.reply = uses_its_tool

    def lookup(code: str) -> str:
        """The city that an airport serves."""
        return airports[code]["city"]

    def run():
        return empty.run(
            Blueprint(
                agent={"id": "chat", "config": {"model": "my-model"}},
                runtime={"base_url": server.url},
                dataset=questions,
                factors={"dimensions": {"agent.tools": {"none": [], "lookup": [lookup]}}},
                evaluators=["includes"],
            ),
            name="tools", workers=32, resume=True,
        )  # fmt: skip

    runs = run()
    (row,) = compare(runs, "passed", by="agent.tools").itertuples()
    assert row.difference == 1 and row.p_value < 0.05
    helped = runs[runs["factor_agent.tools"] == "lookup"]
    assert set(zip(helped.metric_turns, helped.metric_tool_calls, helped.metric_total_tokens)) == {(2, 1, 30)}  # noqa: B905
    assert runs.metric_turns.isna().sum() == 8

    code, messages = helped.input.iloc[0], empty.transcript("tools", helped.run_id.iloc[0])
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "assistant"]
    assert code in messages[1]["tool_calls"][0]["function"]["arguments"]
    assert messages[2]["content"] == messages[3]["content"] == airports[code]["city"]

    assert len(server.calls) == 24
    airports["A00"]["city"] = "Elsewhere"
    assert run().passed.sum() == 7 and len(server.calls) == 25


def test_running_out_of_turns_is_a_fail_that_says_so_and_the_conversation_stays_text(empty, server):
    hostile = "<script>alert(1)</script> $x$ ``` | # not a heading"
    write(empty.root, "datasets/q.csv", "input,expected\nWAW,Warsaw\n")
    tool = f"@register_to_factory(group='tool')\nasync def city(code: str):\n    return {hostile!r}"
    write(empty.root, "bootstrap.py", f"from adgtk_nb import register_to_factory\n{tool}")
    server.reply = lambda body: calling(body, ("city", '{"code": "WAW"}'), content="<b>Again</b>")
    agent = {"id": "chat", "config": {"tools": ["city"], "max_turns": 3, "base_url": server.url}}
    (run,) = empty.run({"agent": agent, "dataset": "q", "evaluators": ["includes"]}, name="e").itertuples()
    assert run.passed == 0 and "out of turns" in run.verdict_note and "`max_turns`" in run.verdict_note
    assert (run.metric_turns, run.metric_tool_calls, len(server.calls)) == (3, 3, 3)

    messages = empty.transcript("e", run.run_id)
    assert [message["role"] for message in messages] == ["user", *["assistant", "tool"] * 2, "assistant"]
    html = messages._repr_html_()
    assert "<script>" not in html and "<b>Again" not in html and html.count("&lt;script&gt;") == 2
    assert "[assistant calls city]" in str(messages) and f"[city returns]\n{hostile}" in str(messages)
    (report,) = Path(empty.root, "results").rglob("report.md")
    assert report.read_text("utf-8").count(f"**city returns**\n\n````text\n{hostile}\n````") == 2


def test_a_tool_that_cannot_work_is_refused_in_the_plan(empty):
    agent = {"id": "chat", "config": {"tools": [takes_a_frame]}}
    plan = empty.plan(Blueprint(agent=agent, dataset=pd.DataFrame({"input": ["Why?"]})))
    assert not plan.valid and "'takes_a_frame' has no JSON schema" in str(plan.findings)


def test_a_transcript_has_each_request_of_your_own_agent_and_none_of_a_judge(empty, server):
    def second_look(task):
        from adgtk_nb import current_run

        first = {"role": "user", "content": task.input}
        draft = current_run().ask(task.input)
        current_run().ask([first, {"role": "assistant", "content": draft}, first | {"content": "Sure?"}])
        return current_run().ask("Sum up.")

    def constant(task):
        return "So."

    server.reply = lambda body: (
        "PASS" if body["model"] == "j" else f"<think>Hm.</think>{len(body['messages'])}"
    )
    blueprint = Blueprint(
        factors={"dimensions": {"agent": [second_look, constant]}},
        runtime={"base_url": server.url},
        dataset=pd.DataFrame({"input": ["Why?"]}),
        evaluators=[{"id": "judge", "config": {"model": "j", "rubric": "Right?"}}],
    )
    ids = empty.run(blueprint, name="e").set_index("factor_agent").run_id
    asked, plain = (empty.transcript("e", ids[agent]) for agent in ("second_look", "constant"))
    assert [message["content"] for message in asked] == ["Why?", "1", "Sure?", "3", "Sum up.", "1"]
    assert asked[1]["reasoning"] == "Hm."
    assert [message["content"] for message in plain] == ["Why?", "So."]
    with pytest.raises(AdgtkError, match="no finished run 9"):
        empty.transcript("e", 9)


def test_the_report_names_a_tool_that_raises_and_compares_no_calls_with_a_variant_that_has_no_tools(
    empty, server
):
    server.reply = uses_its_tool

    def lookup(code: str) -> str:
        """The city that an airport serves."""
        raise RuntimeError("the index is missing")

    blueprint = Blueprint(
        agent="chat",
        runtime={"base_url": server.url},
        dataset=pd.DataFrame({"input": ["A", "B", "C"], "expected": "Oslo"}),
        factors={"dimensions": {"agent.tools": {"none": [], "lookup": [lookup]}}},
        evaluators=["includes"],
    )
    empty.run(blueprint, name="tools", sample=2)
    empty.run(blueprint, name="tools")
    study = empty.study({"experiments": "tools", "metrics": ["passed", "tool_calls"]})
    (note,) = study.notes
    assert "3 of 6 runs (3 for agent.tools=lookup)" in note and "RuntimeError: the index is missing" in note
    assert "nothing to compare" in repr(study.comparison())
    assert "after edits" not in repr(study.configurations())  # a smoke test is no edit
