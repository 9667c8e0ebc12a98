"""A run's conversation with its model, as chat messages."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...blueprint.schema.values import as_text
from ...gateway.apis import APIS
from ...markup import VERBATIM, element, preformatted
from ..manifest import Manifest, Observation, is_judges

Message = dict[str, Any]

_COLOURS = {"user": "#0072b2", "assistant": "#009e73", "tool": "#e69f00"}


class Transcript(list[Message]):
    """A list of chat messages, each with a `role` and `content`, that displays as a conversation."""

    def __str__(self) -> str:
        return "\n\n".join(f"[{heading}]\n{text}" for _, heading, text in self.parts())

    def _repr_html_(self) -> str:
        blocks = []
        for role, heading, text in self.parts():
            style = f"margin:6px 0;padding:1px 10px;border-left:3px solid {_COLOURS.get(role, '#999')}"
            blocks.append(element("div", element("b", heading), preformatted(text), style=style))
        return element("div", *blocks, "" if blocks else "This run recorded no messages.", class_=VERBATIM)

    def parts(self) -> Iterator[tuple[str, str, str]]:
        """The role, a heading and the text of each message, tool call and result."""
        names: dict[Any, Any] = {}
        for message in self:
            role, calls = str(message.get("role")), message.get("tool_calls") or []
            if message.get("reasoning"):
                yield role, f"{role} (reasoning)", as_text(message["reasoning"])
            if role == "tool":
                name = names.get(message.get("tool_call_id"), "a tool")
                yield role, f"{name} returns", _unescaped(_text(message))
            elif message.get("content") or not calls:
                yield role, role, _text(message)
            for call in calls:
                function = call.get("function") or {}
                names[call.get("id")] = function.get("name")
                arguments = as_text(function.get("arguments") or {})
                yield role, f"{role} calls {function.get('name')}", _unescaped(arguments)


def _unescaped(text: str) -> str:
    """A server or a tool may have escaped the letters in its JSON."""
    with suppress(ValueError):
        return as_text(json.loads(text)) if "\\u" in text else text
    return text


def _text(message: Message) -> str:
    content = message.get("content") or ""
    if not isinstance(content, list):
        return as_text(content)
    parts = [part if isinstance(part, dict) else {"text": part} for part in content]
    return "\n".join(as_text(part.get("text", f"[{part.get('type')}]")) for part in parts)


def transcript(run: Manifest) -> Transcript:
    """Each message once, without a judge's. A run that recorded no turn has its input and its answer."""
    turns = [turn for turn in run.turns if not is_judges(turn)]
    if not turns and run.output is not None:
        turns = [{"prompt": run.task_input or "", "response": run.output}]
    messages = Transcript()
    requests: dict[str | None, list[Message]] = {}
    previous: list[Message] = []
    for turn in turns:
        sent = turn.get("messages") or [{"role": "user", "content": turn.get("prompt")}]
        request = requests.get(turn.get("continues", ""), []) + sent
        history, added = request[: len(previous)], request[len(previous) :]
        if previous and history == previous and added and added[0].get("role") == "assistant":
            _take_call_ids(messages[-1], added[0])
            messages += added[1:]
        else:
            messages += request
        messages.append(_reply(turn))
        requests[turn.get("request_digest")] = previous = request
    return messages


def _reply(turn: Observation) -> Message:
    reply = APIS[turn.get("api", "chat")].read(turn.get("reply"))
    if_any = {"reasoning": turn.get("reasoning"), "tool_calls": reply and reply.tool_calls}
    given = {name: value for name, value in if_any.items() if value}
    return {"role": "assistant", "content": turn.get("response")} | given


def _take_call_ids(reply: Message, echo: Message) -> None:
    """A call that came with no id was given one, which its result names."""
    pairs = zip(reply.get("tool_calls", []), echo.get("tool_calls") or [], strict=False)
    calls = [call | {"id": echoed.get("id")} for call, echoed in pairs]
    if calls:
        reply["tool_calls"] = calls
