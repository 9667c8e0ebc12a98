"""Anthropic's Messages API."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .shapes import NATIVE, Json, Reply, Tokens, as_chat, as_text, count_at, field, objects, text_of

NAME = "messages"
PATH = "/messages"
CONVERSATION: tuple[str, ...] = ("system", "messages")

MAX_TOKENS = 8192  # the API demands a limit

_RENAMED = {"max_completion_tokens": "max_tokens", "stop": "stop_sequences"}
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


def request(body: Json) -> Json:
    sent = {_RENAMED.get(name, name): value for name, value in body.items() if name != "seed"}
    if isinstance(body.get("stop"), str):
        sent["stop_sequences"] = [body["stop"]]
    if "tools" in body:
        sent["tools"] = [_tool(tool["function"]) if "function" in tool else tool for tool in body["tools"]]
    if isinstance(body.get("tool_choice"), str):
        sent["tool_choice"] = {"type": body["tool_choice"].replace("required", "any")}
    if field(body, "tool_choice.function"):
        sent["tool_choice"] = {"type": "tool", "name": field(body, "tool_choice.function.name")}
    if field(body, "response_format.json_schema"):
        form = {"type": "json_schema", "schema": field(sent.pop("response_format"), "json_schema.schema")}
        sent["output_config"] = {"format": form} | sent.get("output_config", {})
    if "reasoning_effort" in body:
        sent["output_config"] = {"effort": sent.pop("reasoning_effort")} | sent.get("output_config", {})
    sent.setdefault("max_tokens", MAX_TOKENS + (count_at(body, "thinking.budget_tokens") or 0))
    return sent | _conversation(body["messages"])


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
    return as_chat(body.get("messages"), body.get("system"))


def read(reply: Any) -> Reply | None:
    if not isinstance(field(reply, "content"), list) or reply.get("error"):
        return None
    blocks, stop_reason = objects(reply["content"]), reply.get("stop_reason")
    cached = count_at(reply, "usage.cache_read_input_tokens")
    written = count_at(reply, "usage.cache_creation_input_tokens")
    uncached = count_at(reply, "usage.input_tokens")
    tokens_in = None if uncached is None else uncached + (cached or 0) + (written or 0)
    tokens = Tokens(tokens_in, count_at(reply, "usage.output_tokens"), cached, written)
    message = as_chat([{"role": "assistant", "content": blocks}])[-1] | {NATIVE: blocks}
    reasoning = "\n\n".join(as_text(block["thinking"]) for block in blocks if block.get("thinking"))
    return Reply(message, _FINISH_REASONS.get(str(stop_reason), stop_reason), reasoning, tokens)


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


def stream(reply: Json) -> Iterator[Json]:
    usage = reply.get("usage") or {}
    ending = {name: reply[name] for name in ("stop_reason", "stop_sequence", "stop_details") if name in reply}
    opening: Json = reply | dict.fromkeys(ending) | {"content": [], "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(reply["content"]):
        empty: Json = {name: "" for name in ("text", "thinking", "signature") if name in block}
        deltas = [{"type": f"{name}_delta", name: block[name]} for name in empty]
        if "input" in block:
            empty["input"] = {}
            deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}
