"""Python functions as tools, and the loop in which a model calls them until it answers."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from types import MethodType
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from ...blueprint.schema.parameter import declared
from ...blueprint.schema.values import as_text
from ...errors import AdgtkError
from ...formatting import brief, count, one_of
from ...gateway.apis import field, json_object
from ...gateway.destinations import CHAT_TAG
from ..model_requests import Message
from ..process.event_loop import call
from ..results import Answer
from ..spec import InfrastructureError
from ..tracking import observe


class Tool:
    """A function or a callable object. A plan builds nothing, so it passes that object's class."""

    def __init__(self, target: Any) -> None:
        named: Any = target.func if isinstance(target, partial) else target
        self.name = getattr(named, "factory_id", None) or getattr(named, "__name__", type(named).__name__)
        if "__call__" not in dir(target):
            raise AdgtkError(f"the tool {self.name!r} is no function, and has no method `__call__`; add one")
        if not re.fullmatch(r"[\w-]{1,64}", self.name, re.ASCII):
            rule = "at most 64 ASCII letters, digits and underscores"
            raise AdgtkError(f"servers refuse the tool name {self.name!r}; use `def`, and a name of {rule}")
        self.function: Any = MethodType(target.__call__, target) if inspect.isclass(target) else target
        try:
            self._model = _arguments_model(self.function)
            properties = self._model.model_json_schema()
        except (PydanticUserError, NameError, TypeError, ValueError) as error:
            cause = re.split(r"\. |\n", str(error))[0]
            remedy = "give it named parameters with types such as str, int, list or a pydantic model"
            raise AdgtkError(f"the tool {self.name!r} has no JSON schema ({cause}); {remedy}") from None
        del properties["title"]
        for described in properties["properties"].values():
            described.pop("title", None)
            described.pop("default", None)  # which may be a key, or a whole table
        documented = named if named.__doc__ or inspect.isroutine(named) else named.__call__
        description = inspect.cleandoc(documented.__doc__ or "")
        about = {"name": self.name, "description": description, "parameters": properties}
        self.schema = {"type": "function", "function": about}

    def bind(self, arguments: str) -> Callable[[], Any]:
        """The call that a model's JSON asks for. Raises pydantic's ValidationError."""
        given = self._model.model_validate_json(arguments)
        fields = self._model.model_fields
        return partial(self.function, **{str(fields[key].alias): value for key, value in given})


def tools_by_name(targets: Iterable[Any]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for tool in map(Tool, targets):
        if tools.setdefault(tool.name, tool) is not tool:
            raise AdgtkError(f"two tools are named {tool.name!r}; rename one")
    return tools


def _arguments_model(function: Any) -> type[BaseModel]:
    """Of those that the model fills. Their names are aliases, so that none clashes with pydantic's own."""
    bound = function.keywords if isinstance(function, partial) else {}
    fields: dict[str, Any] = {}
    for name, argument in inspect.signature(function, eval_str=True).parameters.items():
        if argument.kind is argument.POSITIONAL_ONLY:  # as in `math.sqrt`
            raise TypeError(f"{name!r} is positional-only")
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD) or name in bound:
            continue
        parameter = declared(name, argument.annotation, argument.default)
        naming = Field(alias=name, description=parameter.help) if parameter.help else Field(alias=name)
        default = ... if parameter.required else argument.default
        if not (parameter.required or isinstance(default, FieldInfo)):  # the object itself, and no copy
            default = Field(default_factory=lambda value=default: value)
        fields[f"argument_{len(fields)}"] = Annotated[parameter.annotation, naming], default
    config = ConfigDict(coerce_numbers_to_str=True, extra="forbid")
    return create_model("Arguments", __config__=config, **fields)


def ask_with_tools(
    ask: Callable[[list[Message]], Answer], messages: list[Message], tools: dict[str, Tool], max_turns: int
) -> Answer:
    """The first reply that calls no tool."""
    for turn in range(1, max_turns + 1):
        answer = ask(messages)
        if not answer.tool_calls:
            return answer
        if turn < max_turns:  # else no model would read the results
            echoes = [_echo(sent, f"call{turn:03}{at:02}") for at, sent in enumerate(answer.tool_calls)]
            messages = [*messages, (answer.message or {}) | {"tool_calls": echoes}]
            for echo, result in zip(echoes, call(_results, answer.tool_calls, tools), strict=True):
                messages.append({"role": "tool", "tool_call_id": echo["id"], "content": result})
    cause = f"out of turns: the model still called tools after {count(max_turns, 'turn')} (`max_turns`)"
    observe("warn", [CHAT_TAG], message=cause, fault="out of turns")
    raise AdgtkError(cause)


def _name_and_arguments(sent: Message) -> tuple[str, str]:
    """Some servers send the arguments parsed, or leave them out."""
    return as_text(field(sent, "function.name") or ""), as_text(field(sent, "function.arguments") or {})


def _echo(sent: Message, spare_id: str) -> Message:
    """Servers refuse a call in a request's history unless it has an id, and its arguments are an object."""
    name, arguments = _name_and_arguments(sent)
    is_object = json_object(arguments) or "".join(arguments.split()) == "{}"
    function = {"name": name, "arguments": arguments if is_object else "{}"}
    return sent | {"id": sent.get("id") or spare_id, "type": "function", "function": function}


def _results(calls: list[Message], tools: dict[str, Tool]) -> Any:
    """Plain functions run in the model's order, so that shared state is repeatable. Async ones overlap."""
    started = [_start(tools, *_name_and_arguments(sent)) for sent in calls]

    async def finished() -> list[str]:
        awaitables = (asyncio.sleep(0, each) if isinstance(each, str) else each for each in started)
        return await asyncio.gather(*awaitables)

    return started if all(isinstance(each, str) for each in started) else finished()


def _start(tools: dict[str, Tool], name: str, arguments: str) -> str | Awaitable[str]:
    """What the model is told of its call."""
    if name not in tools:
        return f"Error: there is no tool {brief(name)}; use {one_of(tools, len(tools))}"
    try:
        bound = tools[name].bind(arguments)
    except ValidationError as error:
        causes = [": ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors()]
        return f"Error: bad arguments {brief(arguments, 200)}: {'; '.join(causes)}"
    try:
        returned = bound()
        return _finish(name, returned) if inspect.isawaitable(returned) else _result_text(returned)
    except (Exception, SystemExit) as error:
        return _error_text(name, error)


async def _finish(name: str, returned: Awaitable[Any]) -> str:
    try:
        return _result_text(await returned)
    except (Exception, SystemExit) as error:
        return _error_text(name, error)


def _error_text(name: str, error: BaseException) -> str:
    if isinstance(error, InfrastructureError):  # it asked a model that was down: no fault of the variant
        raise error
    cause = f"{type(error).__name__}: {error}"
    observe("warn", [CHAT_TAG], message=f"the tool {name!r} raised {cause}", tool=name)
    return f"Error: {cause}"


def _result_text(result: Any) -> str:
    def plain(value: Any) -> Any:
        if hasattr(value, "to_dict"):  # pandas, whose `str` leaves rows and columns out
            return value.to_dict("records") if hasattr(value, "columns") else value.to_dict()
        return value.tolist() if hasattr(value, "tolist") else str(value)

    if isinstance(result, str):
        return result
    return to_json(result, fallback=plain, inf_nan_mode="null", bytes_mode="base64").decode()
