"""The loop in which a model calls tools until it answers."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from ...blueprint.schema.values import as_text
from ...errors import AdgtkError
from ...formatting import brief, count, one_of
from ...gateway.apis import field
from ...gateway.destinations import CHAT_TAG
from ..model_requests import Message
from ..process.event_loop import call
from ..results import Answer
from ..spec import InfrastructureError
from ..tracking import observe
from .tool_schemas import Tool


def ask_with_tools(
    ask: Callable[[list[Message]], Answer], messages: list[Message], tools: dict[str, Tool], max_turns: int
) -> Answer:
    """The first reply that calls no tool."""
    for turn in range(1, max_turns + 1):
        answer = ask(messages)
        if not answer.tool_calls:
            return answer
        if turn < max_turns:  # else no model would read the results
            calls = [_Call(sent, f"call{turn:03}{at:02}") for at, sent in enumerate(answer.tool_calls)]
            _call_all(calls, tools)
            echo = (answer.message or {}) | {"tool_calls": [each.echo() for each in calls]}
            results = [{"role": "tool", "tool_call_id": each.id, "content": each.result} for each in calls]
            messages = [*messages, echo, *results]
    cause = f"out of turns: the model still called tools after {count(max_turns, 'turn')} (`max_turns`)"
    observe("warn", [CHAT_TAG], message=cause, fault="out of turns")
    raise AdgtkError(cause)


class _Call:
    """One tool call. Some servers send it with no id, or with its arguments parsed or left out."""

    def __init__(self, sent: Message, spare_id: str) -> None:
        self.sent, self.id = sent, sent.get("id") or spare_id
        self.name = as_text(field(sent, "function.name") or "")
        self.arguments = as_text(field(sent, "function.arguments") or {})
        self.result = ""
        self.pending: Awaitable[Any] | None = None  # what an async tool returned

    def start(self, tools: dict[str, Tool]) -> None:
        if self.name not in tools:
            self.result = f"Error: there is no tool {brief(self.name)}; use {one_of(tools, len(tools))}"
            return
        with self._reporting_errors():
            try:
                bound = tools[self.name].bind(self.arguments)
            except ValidationError as error:
                causes = [": ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors()]
                self.result = f"Error: bad arguments {brief(self.arguments, 200)}: {'; '.join(causes)}"
                return
            (returned,) = call(lambda: [bound()])  # in a list, so that `call` does not await it
            if inspect.isawaitable(returned):
                self.pending = returned
            else:
                self.result = _result_text(returned)

    async def finish(self) -> None:
        with self._reporting_errors():
            if self.pending:
                self.result = _result_text(await self.pending)

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except InfrastructureError:  # the tool asked a model that was down, which is no fault of the variant
            raise
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            self.result = f"Error: {cause}"
            observe("warn", [CHAT_TAG], message=f"the tool {self.name!r} raised {cause}", tool=self.name)

    def echo(self) -> Message:
        """Servers parse the arguments in a request's history, and refuse it unless they are an object."""
        try:
            is_object = isinstance(json.loads(self.arguments), dict)
        except ValueError:
            is_object = False
        function = {"name": self.name, "arguments": self.arguments if is_object else "{}"}
        return self.sent | {"id": self.id, "type": "function", "function": function}


def _call_all(calls: list[_Call], tools: dict[str, Tool]) -> None:
    """Plain functions run in the model's order, so that shared state is repeatable. Async ones overlap."""
    for each in calls:
        each.start(tools)

    async def finish_all() -> None:
        await asyncio.gather(*(each.finish() for each in calls))

    if any(each.pending for each in calls):
        call(finish_all)


def _result_text(result: Any) -> str:
    if isinstance(result, str):
        return result

    def plain(value: Any) -> Any:
        if hasattr(value, "to_dict"):  # pandas, whose `str` leaves rows and columns out
            return value.to_dict("records") if hasattr(value, "columns") else value.to_dict()
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return to_json(result, fallback=plain, inf_nan_mode="null", bytes_mode="base64").decode()
