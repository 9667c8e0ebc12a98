"""OpenAI's Responses API."""

from collections.abc import Iterator
from typing import Any

from .shapes import NATIVE, Json, Reply, Tokens, as_chat, as_text, count_at, field, objects, text_of

NAME = "responses"
PATH = "/responses"
CONVERSATION: tuple[str, ...] = ("instructions", "input")

_ENDINGS = ("completed", "incomplete")
_RENAMED = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}


def request(body: Json) -> Json:
    sent = {_RENAMED.get(name, name): value for name, value in body.items() if name != "seed"}
    sent["input"] = [item for message in sent.pop("messages") for item in _items(message)]
    if "tools" in body:
        lenient = {"strict": False}  # here a function is strict by default, with every parameter required
        sent["tools"] = [lenient | _flat(tool) if "function" in tool else tool for tool in body["tools"]]
    if "tool_choice" in body:
        sent["tool_choice"] = _flat(body["tool_choice"])
    if "response_format" in body:
        sent["text"] = {"format": _flat(sent.pop("response_format"))} | body.get("text", {})
    if "reasoning_effort" in body:
        sent["reasoning"] = {"effort": sent.pop("reasoning_effort")} | body.get("reasoning", {})
    return sent


def _flat(value: Any) -> Any:
    """Chat's `{"type": "function", "function": {...}}` and the like, with the inner fields lifted."""
    kind = field(value, "type")
    return {"type": kind} | value[kind] if kind and kind in value else value


def _items(message: Json) -> list[Json]:
    if NATIVE in message:
        return message[NATIVE]
    role, content = message.get("role"), message.get("content")
    if role == "tool":
        return [{"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": content}]
    if role == "assistant":
        content = text_of(message)
    elif isinstance(content, list):
        content = [_input_part(part) for part in content]
    calls = [
        {"type": "function_call", "call_id": call.get("id")} | call["function"]
        for call in objects(message.get("tool_calls"))
    ]
    said = [{"type": "message", "role": role, "content": content}] if content or not calls else []
    return said + calls


def _input_part(part: Json) -> Json:
    if part.get("type") == "text":
        return part | {"type": "input_text"}
    if part.get("type") == "image_url":
        detail = field(part, "image_url.detail") or "auto"
        return {"type": "input_image", "image_url": field(part, "image_url.url"), "detail": detail}
    return part


def messages(body: Json) -> list[Json]:
    given = body.get("input")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    return as_chat(items, body.get("instructions"))


def read(reply: Any) -> Reply | None:
    status = field(reply, "status") or "completed"
    if not isinstance(field(reply, "output"), list) or status not in _ENDINGS or reply.get("error"):
        return None
    output = objects(reply["output"])
    # What a model says of its work in progress is no part of its answer.
    final = [item for item in output if item.get("phase") != "commentary"]
    chat = as_chat([{"role": "assistant"}, *final])
    message = [turn for turn in chat if turn["role"] == "assistant"][-1] | {NATIVE: output}
    finish_reason = "tool_calls" if "tool_calls" in message else "stop"
    if any(field(item, "content.0.refusal") for item in output):
        finish_reason = "refusal"
    if status == "incomplete":
        is_filtered = field(reply, "incomplete_details.reason") == "content_filter"
        finish_reason = "content_filter" if is_filtered else "length"
    thoughts = [item for item in output if item.get("type") == "reasoning"]
    parts = [part for item in thoughts for part in objects(item.get("content") or item.get("summary"))]
    reasoning = "\n\n".join(as_text(part.get("text") or "") for part in parts)
    tokens = Tokens(
        count_at(reply, "usage.input_tokens"),
        count_at(reply, "usage.output_tokens"),
        count_at(reply, "usage.input_tokens_details.cached_tokens"),
        count_at(reply, "usage.input_tokens_details.cache_write_tokens"),
    )
    return Reply(message, finish_reason, reasoning, tokens)


def assemble(events: list[Json]) -> Json | None:
    endings = [event for event in events if str(event.get("type")).removeprefix("response.") in _ENDINGS]
    reply = field(endings, "0.response")
    if not isinstance(reply, dict):
        return None
    # Some servers do not repeat the output in the last event.
    items = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
    return reply | {"output": reply.get("output") or items}


def stream(reply: Json) -> Iterator[Json]:
    opening: Json = reply | {"status": "in_progress", "output": [], "usage": None}
    events: list[tuple[str, Json]] = [("created", {"response": opening})]
    for index, item in enumerate(reply["output"]):
        events += [(kind, data | {"output_index": index}) for kind, data in _item_events(item)]
    events.append((reply.get("status") or "completed", {"response": reply}))
    for number, (kind, data) in enumerate(events):
        yield {"type": f"response.{kind}", "sequence_number": number} | data


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    place = {"item_id": item.get("id")}
    if item.get("type") == "function_call":
        yield "output_item.added", {"item": item | {"arguments": ""}}
        yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
        yield "function_call_arguments.done", place | {"name": item["name"], "arguments": item["arguments"]}
    elif item.get("type") == "message":
        yield "output_item.added", {"item": item | {"content": []}}
        for index, part in enumerate(objects(item.get("content"))):
            at = place | {"content_index": index}
            kind, key = ("refusal", "refusal") if "refusal" in part else ("output_text", "text")
            yield "content_part.added", at | {"part": part | {key: ""}}
            yield f"{kind}.delta", at | {"delta": part.get(key), "logprobs": []}
            yield f"{kind}.done", at | {key: part.get(key), "logprobs": []}
            yield "content_part.done", at | {"part": part}
    else:
        yield "output_item.added", {"item": item}
    yield "output_item.done", {"item": item}
