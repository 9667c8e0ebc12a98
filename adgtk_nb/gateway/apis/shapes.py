"""What the APIs have in common: a reply in the words of chat completions, and reading loose JSON."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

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


class Tokens(NamedTuple):
    """None where a count is unknown."""

    input: int | None = None  # including those read from the cache and written to it
    output: int | None = None  # including reasoning
    cached: int | None = None
    cache_write: int | None = None


class Reply:
    """A model's answer, whichever API it came by.

    Attributes:
        message: the assistant message that continues the conversation.
        text: without the reasoning, which no evaluator should see.
    """

    def __init__(self, message: Json, finish_reason: str | None, reasoning: Any, tokens: Tokens) -> None:
        self.message, self.finish_reason = message, finish_reason
        self.text, thinking = _split_thinking(text_of(message))
        self.reasoning = as_text(thinking or reasoning or "").strip()
        self.tool_calls = objects(message.get("tool_calls"))
        self.tokens = tokens if tokens.input or tokens.output else Tokens()  # zeros mean unknown

    @property
    def fault(self) -> str | None:
        """Why it may be no answer."""
        if is_filtered(self.finish_reason):
            return "filtered"
        if self.finish_reason == "refusal" or self.message.get("refusal"):
            return "refused"
        if self.finish_reason == "length":
            return "cut off"
        return None if self.text.strip() or self.tool_calls else "empty"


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
        return "".join(as_text(part.get("text") or part.get("refusal") or "") for part in spoken)
    return as_text(content)


def as_chat(items: Any, system: Any = None) -> list[Json]:
    """The turns of Messages, or the items of Responses, as chat messages."""
    found = [{"role": "system", "content": _chat_content(system)}] if system else []
    for item in objects(items):
        role = item.get("role")
        # A tool call or its result is a block of a turn in Messages, and an item of its own in Responses.
        blocks = objects(item.get("content")) if role else [item]
        for result in filter(_is_result, blocks):
            call_id = result.get("tool_use_id") or result.get("call_id")
            content = _chat_content(result.get("content", result.get("output")))
            found.append({"role": "tool", "tool_call_id": call_id, "content": content})
        others = [block for block in blocks if not _is_result(block)]
        calls = [_call(block) for block in others if block.get("type") == "tool_use" or "call_id" in block]
        if role == "assistant" or calls:
            if not found or found[-1]["role"] != "assistant":
                found.append({"role": "assistant", "content": None})
            turn = found[-1]
            turn["content"] = "\n\n".join(filter(None, [turn["content"], text_of(item)])) or None
            if calls:
                turn.setdefault("tool_calls", []).extend(calls)
        elif role and (others or not blocks):
            found.append({"role": role, "content": _chat_content(others or item.get("content"))})
    return found


def _is_result(block: Json) -> bool:
    return block.get("type") == "tool_result" or str(block.get("type")).endswith("_call_output")


def _call(block: Json) -> Json:
    arguments = block.get("arguments") or block.get("input") or block.get("action") or {}
    function = {"name": block.get("name", block.get("type")), "arguments": as_text(arguments)}
    return {"id": block.get("call_id") or block.get("id"), "type": "function", "function": function}


def _chat_content(content: Any) -> Any:
    """Plain text, unless there is more than text."""
    if not isinstance(content, list):
        return content
    parts = [_chat_part(part) for part in objects(content)]
    return "\n\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else parts


def _chat_part(part: Json) -> Json:
    if part.get("type") in ("image", "input_image"):
        inline = f"data:{field(part, 'source.media_type')};base64,{field(part, 'source.data')}"
        url = part.get("image_url") or field(part, "source.url") or inline
        return {"type": "image_url", "image_url": {"url": url}}
    # Text loses its `cache_control`, which moves from request to request.
    return {"type": "text", "text": as_text(part["text"])} if "text" in part else part


def json_object(text: Any) -> Json:
    """The object that the text holds, or an empty one."""
    with suppress(ValueError, TypeError):
        data = json.loads(text, parse_constant=lambda name: None)  # log probabilities can be -Infinity
        return data if isinstance(data, dict) else {}
    return {}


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
