"""OpenAI's Responses API."""

from collections.abc import Iterator
from typing import Any

from .shapes import (
    NATIVE,
    Json,
    Reply,
    as_text,
    chat_content,
    count_at,
    error_body,
    field,
    make_reply,
    objects,
    server_event,
    text_of,
    tool_call,
)

NAME = "responses"
PATH = "/responses"
CONVERSATION: tuple[str, ...] = ("instructions", "input")


def request(body: Json) -> Json:
    sent: Json = {}
    for name, value in body.items():
        if name == "messages":
            sent["input"] = [item for message in value for item in _items(message)]
        elif name in ("max_tokens", "max_completion_tokens"):
            sent["max_output_tokens"] = value
        elif name == "tools":
            # Here a function is strict by default, which would make every parameter required.
            sent[name] = [{"strict": False} | _flat(tool) if "function" in tool else tool for tool in value]
        elif name == "tool_choice":
            sent[name] = _flat(value)
        elif name not in ("seed", "response_format", "reasoning_effort"):
            sent[name] = value
    if "response_format" in body:
        sent["text"] = {"format": _flat(body["response_format"])} | body.get("text", {})
    if "reasoning_effort" in body:
        sent["reasoning"] = {"effort": body["reasoning_effort"]} | body.get("reasoning", {})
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
    if part.get("type") == "file":
        return _flat(part) | {"type": "input_file"}
    return part


def messages(body: Json) -> list[Json]:
    found = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    if isinstance(body.get("input"), str):
        return [*found, {"role": "user", "content": body["input"]}]
    return found + _chat_messages(objects(body.get("input")))


def _chat_messages(items: list[Json]) -> list[Json]:
    """What the model said and called in one turn is several items here, and one message in chat."""
    found: list[Json] = []
    for item in items:
        kind = str(item.get("type", "message"))
        if kind.endswith("_call_output"):
            result = _chat_content(item.get("output"))
            found.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": result})
        elif kind == "message" and item.get("role") != "assistant":
            found.append({"role": item.get("role"), "content": _chat_content(item.get("content"))})
        elif kind == "message" or "call_id" in item:  # not reasoning, nor the server's own tools
            if not found or found[-1]["role"] != "assistant":
                found.append({"role": "assistant", "content": None})
            _add_to_turn(found[-1], item)
    return found


def _add_to_turn(message: Json, item: Json) -> None:
    if "call_id" in item:
        arguments = item.get("arguments") or item.get("input") or item.get("action")
        call = tool_call(item["call_id"], item.get("name", item.get("type")), arguments)
        message.setdefault("tool_calls", []).append(call)
        return
    message["content"] = "\n\n".join(filter(None, [message["content"], text_of(item)]))
    for part in objects(item.get("content")):
        if part.get("refusal"):
            message["refusal"] = part["refusal"]


def _chat_content(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    parts: list[Json] = []
    for part in objects(content):
        if part.get("type") == "input_image":
            parts.append({"type": "image_url", "image_url": {"url": part.get("image_url")}})
        else:
            parts.append({"type": "text", "text": part["text"]} if "text" in part else part)
    return chat_content(parts)


def read(reply: Any) -> Reply | None:
    status = field(reply, "status") or "completed"
    if not isinstance(field(reply, "output"), list) or status not in ("completed", "incomplete"):
        return None
    if reply.get("error"):
        return None
    output = objects(reply["output"])
    # What a model says of its work in progress is no part of its answer.
    final = [item for item in output if item.get("phase") != "commentary"]
    said = [message for message in _chat_messages(final) if message["role"] == "assistant"]
    message = (said[-1] if said else {"role": "assistant", "content": None}) | {NATIVE: output}
    finish_reason = "tool_calls" if "tool_calls" in message else "stop"
    if status == "incomplete":
        is_filtered = field(reply, "incomplete_details.reason") == "content_filter"
        finish_reason = "content_filter" if is_filtered else "length"
    thoughts = [
        as_text(part.get("text") or "")
        for item in output
        if item.get("type") == "reasoning"
        for part in objects(item.get("content") or item.get("summary"))
    ]
    tokens = {
        "tokens_in": count_at(reply, "usage.input_tokens"),
        "tokens_out": count_at(reply, "usage.output_tokens"),
        "tokens_cached": count_at(reply, "usage.input_tokens_details.cached_tokens"),
        "tokens_cache_write": count_at(reply, "usage.input_tokens_details.cache_write_tokens"),
    }
    return make_reply(message, finish_reason, reply.get("model"), tokens, "\n\n".join(thoughts))


def assemble(events: list[Json]) -> Json | None:
    endings = [
        event for event in events if event.get("type") in ("response.completed", "response.incomplete")
    ]
    reply = field(endings, "0.response")
    if not isinstance(reply, dict):
        return None
    # Some servers do not repeat the output in the last event.
    items = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
    return reply | {"output": reply.get("output") or items}


def error_in(event: Json) -> Json | None:
    if event.get("type") == "response.failed":
        return error_body(field(event, "response.error") or "the response failed")
    if event.get("error"):
        return error_body(event["error"])
    if event.get("type") == "error":
        return error_body({name: event.get(name) for name in ("code", "message", "param")})
    return None


def stream(reply: Json, body: Json) -> Iterator[bytes]:
    opening: Json = reply | {"status": "in_progress", "output": [], "usage": None}
    events: list[tuple[str, Json]] = [
        ("created", {"response": opening}),
        ("in_progress", {"response": opening}),
    ]
    for index, item in enumerate(reply["output"]):
        events += [(kind, data | {"output_index": index}) for kind, data in _item_events(item)]
    events.append((reply.get("status") or "completed", {"response": reply}))
    for number, (kind, data) in enumerate(events):
        yield server_event({"type": f"response.{kind}", "sequence_number": number} | data)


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
