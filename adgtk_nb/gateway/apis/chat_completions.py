"""OpenAI's chat completions, as the many compatible servers speak it."""

from collections.abc import Iterator
from typing import Any

from .shapes import Json, Reply, Tokens, count_at, field, is_filtered, objects

NAME = "chat"
PATH = "/chat/completions"
CONVERSATION: tuple[str, ...] = ("messages",)

# The `finish_reason` of a reply that the server broke off: OpenRouter, DeepSeek, vLLM.
INTERRUPTED = ("error", "insufficient_system_resource", "abort")

# In a stream these come whole, and some servers repeat them. Other text comes in pieces.
_WHOLE = ("role", "id", "type", "name", "format", "finish_reason", "native_finish_reason")


def request(body: Json) -> Json:
    return body


def messages(body: Json) -> list[Json]:
    return objects(body.get("messages"))


def read(reply: Any) -> Reply | None:
    sent, finish_reason = field(reply, "choices.0.message"), field(reply, "choices.0.finish_reason")
    if sent is None and is_filtered(finish_reason):
        sent = {}
    if not isinstance(sent, dict) or finish_reason in INTERRUPTED:
        return None
    # It goes back whole, since providers keep signed reasoning in fields of their own.
    given = {name: value for name, value in sent.items() if value not in (None, [])}
    message = {"role": "assistant", "content": None} | given
    reasoning = sent.get("reasoning_content") or sent.get("reasoning")
    return Reply(message, finish_reason, reasoning, _tokens(reply.get("usage")))


def _tokens(usage: Any) -> Tokens:
    tokens_in = count_at(usage, "input_tokens", "prompt_tokens")
    tokens_out = count_at(usage, "output_tokens", "completion_tokens")
    # Thinking is billed as output, also by servers that leave it out of `completion_tokens`.
    if tokens_in is not None and tokens_out is not None:
        total = count_at(usage, "total_tokens")
        thinking = count_at(usage, "completion_tokens_details.reasoning_tokens") or 0
        if total:  # surer than the details, which some servers estimate
            tokens_out = max(total - tokens_in, tokens_out)
        elif thinking > tokens_out:
            tokens_out += thinking
    cached = ("prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    written = ("prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")
    return Tokens(tokens_in, tokens_out, count_at(usage, *cached), count_at(usage, *written))


def assemble(events: list[Json]) -> Json | None:
    reply: Json = {}
    streamed: list[Json] = []
    for event in events:
        reply |= {name: value for name, value in event.items() if value not in (None, "")}
        _extend(streamed, [{"index": 0} | choice for choice in objects(event.get("choices"))])
    if not streamed or not all(choice.get("finish_reason") for choice in streamed):
        return None
    for choice in streamed:
        choice["message"] = {"role": "assistant", "content": None} | (choice.pop("delta", None) or {})
        for call in objects(choice["message"].get("tool_calls")):
            call.pop("index", None)
    return reply | {"object": "chat.completion", "choices": sorted(streamed, key=lambda one: one["index"])}


def _extend(items: list[Any], pieces: list[Any]) -> None:
    """A piece continues the item with its `index`, unless it has another id. Otherwise it is a new item."""
    for piece in pieces:
        index = field(piece, "index")
        same = [] if index is None else [item for item in items if field(item, "index") == index]
        if same and piece.get("id") in (None, "", same[-1].get("id")):
            _merge(same[-1], piece)
        else:
            items.append(_merge({}, piece) if isinstance(piece, dict) else piece)


def _merge(whole: Json, piece: Json) -> Json:
    for name, value in piece.items():
        before = whole.get(name)
        if isinstance(value, dict):
            whole[name] = _merge(before if isinstance(before, dict) else {}, value)
        elif isinstance(value, list):
            whole[name] = before if isinstance(before, list) else []
            _extend(whole[name], value)
        elif isinstance(value, str) and isinstance(before, str) and name not in _WHOLE:
            whole[name] = before + value
        elif value is not None and not before:
            whole[name] = value
    return whole


def stream(reply: Json) -> Iterator[Json]:
    chunk = reply | {"object": "chat.completion.chunk", "usage": None}
    for index, choice in enumerate(reply["choices"]):
        delta = dict(choice.get("message") or {})
        if delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": at} for at, call in enumerate(delta["tool_calls"])]
        ending = {name: value for name, value in choice.items() if name != "message"}
        yield chunk | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        yield chunk | {"choices": [ending | {"index": index, "delta": {}}]}
    if reply.get("usage"):
        yield chunk | {"choices": [], "usage": reply["usage"]}
