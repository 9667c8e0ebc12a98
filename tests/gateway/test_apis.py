"""The three APIs' shapes, against the real SDKs, and `chat` in each of them."""

import json
from contextlib import closing

import anthropic
import openai
import pandas as pd
import pytest
from pydantic import TypeAdapter

from adgtk_nb.gateway.apis import APIS
from adgtk_nb.gateway.destinations import Connection
from adgtk_nb.gateway.limits import Clock, Limits
from adgtk_nb.gateway.prices import listed_cost, listed_price
from adgtk_nb.gateway.server import Gateway
from adgtk_nb.gateway.server_errors import error_in
from adgtk_nb.gateway.sessions import Session

ARGUMENTS = '{"code": "LIM"}'
CALL = {"id": "call_1", "type": "function", "function": {"name": "lookup", "arguments": ARGUMENTS}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
ASKED = [{"role": "user", "content": "Where?"}]


def chat_reply(text, calls):
    message = {"role": "assistant", "content": text, "reasoning_content": "Hm."}
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    if calls:
        choice |= {"finish_reason": "tool_calls", "message": message | {"tool_calls": [CALL]}}
    details = {"cached_tokens": 60, "cache_write_tokens": 30}
    usage = {"prompt_tokens": 100, "completion_tokens": 50, "total_tokens": 150}
    head = {"id": "c", "object": "chat.completion", "created": 0, "model": "m"}
    return head | {"choices": [choice], "usage": usage | {"prompt_tokens_details": details}}


def responses_reply(text, calls):
    summary = [{"type": "summary_text", "text": "Hm."}]
    content = [{"type": "output_text", "text": text, "annotations": []}]
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "signed"},
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content},
    ]
    if calls:
        output.append({"type": "function_call", "id": "fc_1", "call_id": "call_1"} | CALL["function"])
    details = {"cached_tokens": 60, "cache_write_tokens": 30}
    usage = {"input_tokens": 100, "output_tokens": 50, "input_tokens_details": details}
    head = {"id": "r", "object": "response", "model": "m", "status": "completed"}
    return head | {"output": output, "usage": usage}


def messages_reply(text, calls):
    content = [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}, {"type": "text", "text": text}]
    if calls:
        content.append({"type": "tool_use", "id": "call_1", "name": "lookup", "input": {"code": "LIM"}})
    cache = {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
    head = {"id": "m", "type": "message", "role": "assistant", "model": "m"}
    ending = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    return head | ending | {"content": content, "usage": {"input_tokens": 10, "output_tokens": 50} | cache}


REPLIES = {"chat": chat_reply, "responses": responses_reply, "messages": messages_reply}
each_api = pytest.mark.parametrize("api", APIS)


def meaning(reply):
    return reply.text, reply.reasoning, reply.finish_reason, reply.fault, reply.tokens


@each_api
def test_the_same_answer_reads_alike(api):
    reply = APIS[api].read(REPLIES[api]("Lima", calls=True))
    assert meaning(reply) == ("Lima", "Hm.", "tool_calls", None, (100, 50, 60, 30))
    assert reply.tool_calls == [CALL]


def incomplete(reason):
    return {"status": "incomplete", "incomplete_details": {"reason": reason}}


@pytest.mark.parametrize(
    ("api", "change", "fault"),
    [
        ("chat", {"choices": [{"finish_reason": "content_filter"}]}, "filtered"),
        ("chat", {"choices": [{"message": {"content": "<think>Hm.</think>"}}]}, "empty"),
        ("responses", incomplete("max_output_tokens"), "cut off"),
        ("responses", incomplete("content_filter"), "filtered"),
        ("responses", {"output": [{"role": "assistant", "content": [{"refusal": "No."}]}]}, "refused"),
        ("messages", {"stop_reason": "max_tokens"}, "cut off"),
        ("messages", {"stop_reason": "refusal", "content": []}, "refused"),
    ],
)
def test_a_reply_names_its_fault(api, change, fault):
    assert APIS[api].read(REPLIES[api]("Li", calls=False) | change).fault == fault


@each_api
def test_what_is_no_whole_answer_is_not_read(api):
    failed = {"status": "failed", "output": []}
    broken_off = {"choices": [{"finish_reason": "abort", "message": {"content": "Li"}}]}
    for body in (None, [], "text", {}, {"error": {"message": "no"}}, failed, broken_off):
        assert APIS[api].read(body) is None


@each_api
def test_any_request_has_a_conversation(api):
    odd = [None, 3, {}, {"content": 3}, {"role": "assistant", "content": [None, {"type": None}]}]
    for value in (None, 3, {}, odd):
        found = APIS[api].messages(dict.fromkeys(APIS[api].CONVERSATION, value))
        assert all(isinstance(message, dict) for message in found)


@each_api
def test_the_sdk_assembles_a_whole_reply_that_is_sent_as_a_stream(api, server):
    whole = REPLIES[api]("Lima\n\nof Perú", calls=True)
    server.reply = lambda body: whole
    with closing(Gateway(Limits())) as gateway:
        session = Session(lambda event, data: None, Clock(None, 0), connection=Connection(server.url))
        text, final = streamed(api, gateway.open(session).url)
    reply = APIS[api].read(final.to_dict(warnings=False))
    assert text == reply.text and meaning(reply) == meaning(APIS[api].read(whole))
    assert [call["function"]["arguments"] for call in reply.tool_calls] == [ARGUMENTS]


def streamed(api, url):
    """The pieces of text that an SDK gets, and the reply that it makes of the stream."""
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    if api == "chat":
        options = {"include_usage": True}
        with client.chat.completions.stream(model="m", messages=ASKED, stream_options=options) as stream:
            text = "".join(event.delta for event in stream if event.type == "content.delta")
            final = stream.get_final_completion()
    elif api == "responses":
        with client.responses.stream(model="m", input=ASKED) as stream:
            text = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
            final = stream.get_final_response()
    else:
        client = anthropic.Anthropic(base_url=url, api_key="none")
        with client.messages.stream(model="m", messages=ASKED, max_tokens=9) as stream:
            text, final = "".join(stream.text_stream), stream.get_final_message()
    return text, final


@each_api
def test_only_a_stream_that_reaches_its_end_is_a_reply(api):
    whole = REPLIES[api]("Lima", calls=True)
    events = list(APIS[api].stream(whole))
    assert APIS[api].assemble(events) == whole
    assert not any(map(error_in, events))
    assert APIS[api].assemble(events[: 1 if api == "chat" else -1]) is None


def test_pieces_of_text_and_of_parallel_calls_are_joined():
    def call(index, arguments, **first):
        function = {"arguments": arguments} | ({"name": "lookup"} if first else {})
        return {"role": "assistant", "tool_calls": [{"index": index, "function": function} | first]}

    deltas = [
        {"role": "assistant", "content": "ha"},
        {"role": "assistant", "content": "ha"},
        call(0, "", id="a"),
        call(1, '{"n"', id="b"),
        call(0, "{}"),
        call(1, ": 1}"),
        call(1, "{}", id="c"),  # some servers give every call the same index
    ]
    events = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append({"choices": [{"index": 0, "delta": {"content": None}, "finish_reason": "tool_calls"}]})
    reply = APIS["chat"].read(APIS["chat"].assemble(events))
    calls = {call["id"]: call["function"]["arguments"] for call in reply.tool_calls}
    assert (reply.text, reply.message["role"]) == ("haha", "assistant")
    assert calls == {"a": "{}", "b": '{"n": 1}', "c": "{}"}


@pytest.mark.parametrize(
    "event",
    [
        {"error": {"message": "Busy"}},
        {"choices": [{"finish_reason": "error", "error": {"message": "Busy"}}]},
        {"type": "error", "code": "server_error", "message": "Busy"},
        {"type": "response.failed", "response": {"error": {"message": "Busy"}}},
        {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}},
    ],
)
def test_an_error_in_a_stream_is_found(event):
    assert error_in(event)["message"] == "Busy"


def validate(value):
    """The SDKs' types have iterables, which pydantic checks only as they are read."""
    if isinstance(value, dict):
        return {name: validate(item) for name, item in value.items()}
    return (
        [validate(item) for item in value]
        if hasattr(value, "__iter__") and not isinstance(value, str)
        else value
    )


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_a_request_has_the_sdks_type_and_keeps_its_conversation(api):
    conversation = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [IMAGE, {"type": "text", "text": "Where?"}]},
        {"role": "assistant", "content": "I look.", "tool_calls": [CALL, CALL | {"id": "call_2"}]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Lima"},
        {"role": "tool", "tool_call_id": "call_2", "content": "Lima"},
    ]
    schema = {"type": "object", "properties": {}}
    options = {
        "seed": 1,
        "max_tokens": 9,
        "reasoning_effort": "low",
        "tools": [{"type": "function", "function": {"name": "lookup", "parameters": schema}}],
        "tool_choice": {"type": "function", "function": {"name": "lookup"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "city", "schema": schema}},
    }
    sent = APIS[api].request({"model": "m", "messages": conversation} | options)
    kinds = {
        "responses": openai.types.responses.response_create_params.ResponseCreateParamsNonStreaming,
        "messages": anthropic.types.message_create_params.MessageCreateParamsNonStreaming,
    }
    adapter = TypeAdapter(kinds[api])
    assert validate(adapter.validate_python(sent)) == sent
    assert APIS[api].messages(sent) == conversation


@each_api
def test_chat_calls_tools_and_sends_the_reasoning_back(api, empty, server):
    def lookup(code: str) -> str:
        """The city that an airport serves."""
        return {"LIM": "Lima"}[code]

    server.reply = lambda body: REPLIES[api]("Lima", calls=len(server.calls) == 1)
    question = [{"role": "user", "content": [IMAGE, {"type": "text", "text": "Where?"}]}]
    blueprint = {
        "agent": {"id": "chat", "config": {"model": "m", "system": "Be brief.", "tools": [lookup]}},
        "runtime": {"base_url": server.url, "api": api},
        "dataset": pd.DataFrame({"input": [question], "expected": "Lima"}),
        "evaluators": ["exact_match"],
    }
    runs = empty.run(blueprint, name="x")
    assert (runs.passed.tolist(), runs.metric_input_tokens.tolist()) == ([1], [200])
    first, second = server.calls
    assert first["path"] == f"/v1{APIS[api].PATH}"
    assert first["body"] == empty.plan(blueprint, name="x").first_request
    assert "Hm." in json.dumps(second["body"]) and "_native" not in json.dumps(second["body"])
    transcript = empty.transcript("x", runs.run_id[0])
    headings = [heading for _, heading, _ in transcript.parts() if "reasoning" not in heading]
    assert headings == [
        "system",
        "user",
        "assistant",
        "assistant calls lookup",
        "lookup returns",
        "assistant",
    ]
    assert transcript[1]["content"] == question[0]["content"]


def test_only_a_known_host_has_list_prices():
    reply, host = APIS["messages"].read(messages_reply("Lima", calls=False)), "https://api.anthropic.com/v1"
    price = {"input": 3, "output": 15, "cached_input": 0.3, "cache_write": 3.75}
    assert listed_price(host, "claude-sonnet-4-5") == price
    cost = (10 * 3 + 60 * 0.3 + 30 * 3.75 + 50 * 15) / 1e6
    assert listed_cost(host, None, "claude-sonnet-4-5", reply.tokens) == pytest.approx(cost)
    assert listed_price(host, "no-such-model") is None
    for other in ("http://127.0.0.1:8000/v1", "https://models.example/v1"):
        assert listed_cost(other, None, "claude-sonnet-4-5", reply.tokens) is None
