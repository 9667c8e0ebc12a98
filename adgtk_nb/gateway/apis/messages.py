"""Anthropic's Messages API."""

import json
from collections.abc import Iterator
from contextlib import suppress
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

NAME = "messages"
PATH = "/messages"
CONVERSATION: tuple[str, ...] = ("system", "messages")

MAX_TOKENS = 8192  # the API demands a limit

_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


def request(body: Json) -> Json:
    sent: Json = {}
    for name, value in body.items():
        if name == "messages":
            sent |= _conversation(value)
        elif name == "max_completion_tokens":
            sent["max_tokens"] = value
        elif name == "stop":
            sent["stop_sequences"] = [value] if isinstance(value, str) else value
        elif name == "tools":
            sent[name] = [_tool(tool["function"]) if "function" in tool else tool for tool in value]
        elif name == "tool_choice" and isinstance(value, str):
            sent[name] = {"type": "any" if value == "required" else value}
        elif name == "tool_choice" and "function" in value:
            sent[name] = {"type": "tool", "name": field(value, "function.name")}
        elif name == "reasoning_effort":
            sent["output_config"] = sent.get("output_config", {}) | {"effort": value}
        elif name == "response_format" and "json_schema" in value:
            form = {"type": "json_schema", "schema": field(value, "json_schema.schema")}
            sent["output_config"] = sent.get("output_config", {}) | {"format": form}
        elif name == "output_config":
            sent[name] = sent.get(name, {}) | value
        elif name != "seed":
            sent[name] = value
    sent.setdefault("max_tokens", MAX_TOKENS + (count_at(body, "thinking.budget_tokens") or 0))
    return sent


def _tool(function: Json) -> Json:
    described = {name: value for name, value in function.items() if name != "parameters"}
    return described | {"input_schema": function.get("parameters") or {"type": "object"}}


def _conversation(chat: list[Json]) -> Json:
    """System prompts stand apart, and the results of one turn's tool calls share a message from the user."""
    system: list[str] = []
    turns: list[Json] = []
    for message in chat:
        role = message.get("role")
        if role in ("system", "developer"):
            system.append(text_of(message))
        elif role == "tool":
            if field(turns[-1:], "0.content.0.type") != "tool_result":
                turns.append({"role": "user", "content": []})
            result = {"type": "tool_result", "tool_use_id": message.get("tool_call_id")}
            turns[-1]["content"].append(result | {"content": _content(message)})
        else:
            turns.append({"role": role, "content": message.get(NATIVE) or _content(message)})
    return ({"system": "\n\n".join(system)} if system else {}) | {"messages": turns}


def _content(message: Json) -> str | list[Json]:
    content, calls = message.get("content") or "", objects(message.get("tool_calls"))
    if isinstance(content, str):
        if not calls:
            return content
        content = [{"type": "text", "text": content}] if content else []
    blocks = [_image(field(part, "image_url.url")) if "image_url" in part else part for part in content]
    for call in calls:
        use = {"type": "tool_use", "id": call.get("id"), "name": field(call, "function.name")}
        blocks.append(use | {"input": json.loads(as_text(field(call, "function.arguments") or {}))})
    return blocks


def _image(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def messages(body: Json) -> list[Json]:
    found = [{"role": "system", "content": _chat_content(body["system"])}] if body.get("system") else []
    for turn in objects(body.get("messages")):
        blocks = objects(turn.get("content"))
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for result in results:
            content = _chat_content(result.get("content"))
            found.append({"role": "tool", "tool_call_id": result.get("tool_use_id"), "content": content})
        if turn.get("role") == "assistant":
            found.append(_assistant_message(turn))
        elif not results or len(results) < len(blocks):
            found.append({"role": turn.get("role"), "content": _chat_content(turn.get("content"))})
    return found


def _chat_content(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    parts: list[Json] = []
    for block in objects(content):
        if block.get("type") == "image":
            inline = f"data:{field(block, 'source.media_type')};base64,{field(block, 'source.data')}"
            parts.append({"type": "image_url", "image_url": {"url": field(block, "source.url") or inline}})
        elif block.get("type") == "text":  # without `cache_control`, which moves from request to request
            parts.append({"type": "text", "text": block.get("text")})
        elif block.get("type") != "tool_result":
            parts.append(block)
    return chat_content(parts)


def _assistant_message(turn: Json) -> Json:
    uses = [block for block in objects(turn.get("content")) if block.get("type") == "tool_use"]
    message: Json = {"role": "assistant", "content": text_of(turn) or None}
    if uses:
        message["tool_calls"] = [tool_call(use.get("id"), use.get("name"), use.get("input")) for use in uses]
    return message


def read(reply: Any) -> Reply | None:
    if not isinstance(field(reply, "content"), list) or reply.get("error"):
        return None
    blocks, stop_reason = objects(reply["content"]), reply.get("stop_reason")
    cached = count_at(reply, "usage.cache_read_input_tokens")
    written = count_at(reply, "usage.cache_creation_input_tokens")
    uncached = count_at(reply, "usage.input_tokens")
    tokens = {
        "tokens_in": None if uncached is None else uncached + (cached or 0) + (written or 0),
        "tokens_out": count_at(reply, "usage.output_tokens"),
        "tokens_cached": cached,
        "tokens_cache_write": written,
    }
    message = _assistant_message(reply) | {NATIVE: blocks}
    reasoning = "\n\n".join(as_text(block["thinking"]) for block in blocks if block.get("thinking"))
    finish_reason = _FINISH_REASONS.get(str(stop_reason), stop_reason)
    return make_reply(message, finish_reason, reply.get("model"), tokens, reasoning)


def assemble(events: list[Json]) -> Json | None:
    if not any(event.get("type") == "message_stop" for event in events):
        return None
    reply: Json = {}
    blocks: dict[Any, Json] = {}
    for event in events:
        kind, delta = event.get("type"), event.get("delta") or {}
        if kind == "message_start":
            reply = dict(event.get("message") or {})
        elif kind == "content_block_start":
            blocks[event.get("index")] = dict(event.get("content_block") or {})
        elif kind == "content_block_delta":
            _add_delta(blocks.setdefault(event.get("index"), {}), delta)
        elif kind == "message_delta":  # its counts are totals so far, and null where nothing is new
            counts = {name: value for name, value in (event.get("usage") or {}).items() if value is not None}
            reply |= delta | {"usage": (reply.get("usage") or {}) | counts}
    for block in blocks.values():
        with suppress(ValueError):  # there are no arguments, or the token limit cut them off
            block["input"] = json.loads(block.pop("partial_json", ""))
    return reply | {"content": list(blocks.values())}


def _add_delta(block: Json, delta: Json) -> None:
    for name, piece in delta.items():
        if name == "citation":
            block["citations"] = [*(block.get("citations") or []), piece]
        elif name != "type" and isinstance(piece, str):
            block[name] = (block.get(name) or "") + piece


def error_in(event: Json) -> Json | None:
    if event.get("type") == "error" or event.get("error"):
        return error_body(event.get("error") or event)
    return None


def stream(reply: Json, body: Json) -> Iterator[bytes]:
    usage = reply.get("usage") or {}
    ending = {name: reply[name] for name in ("stop_reason", "stop_sequence", "stop_details") if name in reply}
    opening: Json = reply | dict.fromkeys(ending) | {"content": [], "usage": usage | {"output_tokens": 0}}
    yield server_event({"type": "message_start", "message": opening})
    for index, block in enumerate(reply["content"]):
        empty, deltas = _in_pieces(block)
        yield server_event({"type": "content_block_start", "index": index, "content_block": block | empty})
        for delta in deltas:
            yield server_event({"type": "content_block_delta", "index": index, "delta": delta})
        yield server_event({"type": "content_block_stop", "index": index})
    yield server_event({"type": "message_delta", "delta": ending, "usage": usage})
    yield server_event({"type": "message_stop"})


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    """The fields of a block that start empty, and the deltas that fill them."""
    if "input" in block:
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    names = [name for name in ("text", "thinking", "signature") if name in block]
    return dict.fromkeys(names, ""), [{"type": f"{name}_delta", name: block[name]} for name in names]
