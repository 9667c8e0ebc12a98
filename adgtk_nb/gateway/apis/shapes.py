"""What the APIs have in common: a reply in the words of chat completions, and reading loose JSON."""

import json
from dataclasses import dataclass
from typing import Any

from ...blueprint.schema.values import as_text

Json = dict[str, Any]

# The key under which an assistant message keeps its API's own content, so that signed reasoning goes back.
NATIVE = "_native"

# What opens and closes the reasoning that a server has left in the answer's text.
THINKING = (
    ("<think>", "</think>"),  # DeepSeek-R1, Qwen3
    ("<thinking>", "</thinking>"),  # Claude, when prompted
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),  # Magistral
    ("◁think▷", "◁/think▷"),  # Kimi
    ("<seed:think>", "</seed:think>"),  # Seed-OSS
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),  # gpt-oss
)


@dataclass(frozen=True)
class Reply:
    """A model's answer, whichever API it came by. A count of tokens is None if it is unknown."""

    text: str
    """Without the reasoning, which no evaluator should see."""
    reasoning: str
    tool_calls: list[Json]
    finish_reason: str | None
    fault: str | None
    """Why it may be no answer: "cut off", "empty", "refused" or "filtered"."""
    model: str | None
    message: Json
    """The assistant message that continues the conversation."""
    tokens_in: int | None = None
    """Including those read from the cache and written to it."""
    tokens_out: int | None = None
    """Including reasoning."""
    tokens_cached: int | None = None
    tokens_cache_write: int | None = None


def make_reply(
    message: Json, finish_reason: str | None, model: Any, tokens: dict[str, int | None], reasoning: Any
) -> Reply:
    text, thinking = _split_thinking(text_of(message))
    tool_calls = objects(message.get("tool_calls"))
    fault = None
    if is_filtered(finish_reason):
        fault = "filtered"
    elif finish_reason == "refusal" or message.get("refusal"):
        fault = "refused"
    elif finish_reason == "length":
        fault = "cut off"
    elif not (text.strip() or tool_calls):
        fault = "empty"
    if not (tokens["tokens_in"] or tokens["tokens_out"]):  # no call is free of tokens, so zeros mean unknown
        tokens = {}
    reasoning = as_text(thinking or reasoning or "").strip()
    model = model if isinstance(model, str) else None
    return Reply(text, reasoning, tool_calls, finish_reason, fault, model, message, **tokens)


def is_filtered(finish_reason: Any) -> bool:
    return str(finish_reason).startswith("content_filter")


def _split_thinking(text: str) -> tuple[str, str]:
    for opening, closing in THINKING:
        before, closed, after = text.partition(closing)
        # Where the chat template opens the block, the reply holds only its end.
        if before.lstrip().startswith(opening) or (closed and opening not in before):
            return after.lstrip(), before.lstrip().removeprefix(opening)
    return text, ""


def text_of(message: Json) -> str:
    """The words of a message, without its images and reasoning."""
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list):
        spoken = [part for part in objects(content) if part.get("type") not in ("thinking", "reasoning")]
        return "".join(as_text(part.get("text") or "") for part in spoken)
    return as_text(content)


def tool_call(call_id: Any, name: Any, arguments: Any) -> Json:
    function = {"name": name, "arguments": as_text(arguments or {})}
    return {"id": call_id, "type": "function", "function": function}


def chat_content(parts: list[Json]) -> str | list[Json]:
    """Plain text, unless there is more than text."""
    if all(part.get("type") == "text" for part in parts):
        return "\n\n".join(as_text(part.get("text") or "") for part in parts)
    return parts


def server_event(data: Json, *, named: bool = True) -> bytes:
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def error_body(error: Any) -> Json:
    return {"error": error if isinstance(error, dict) else {"message": as_text(error)}}


def field(data: Any, dotted: str) -> Any:
    """The value at a path such as `choices.0.message`, or None."""
    for key in dotted.split("."):
        if isinstance(data, list) and key.isdecimal() and int(key) < len(data):
            data = data[int(key)]
        else:
            data = data.get(key) if isinstance(data, dict) else None
    return data


def count_at(data: Any, *paths: str) -> int | None:
    """The first count that is there, since servers name the same one differently."""
    found = (field(data, path) for path in paths)
    return next((int(value) for value in found if isinstance(value, int | float)), None)


def objects(value: Any) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
