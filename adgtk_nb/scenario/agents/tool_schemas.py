"""A Python function as a tool: what a model is told of it, and the check of the model's arguments."""

import inspect
import re
from collections.abc import Callable, Iterable
from functools import partial
from types import MethodType
from typing import Any

from pydantic import PydanticUserError
from pydantic.fields import FieldInfo

from ...blueprint.schema.parameter import Parameter, declared, model_of
from ...errors import AdgtkError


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
            self._parameters = _model_parameters(self.function)
            self._model = model_of([(parameter, parameter.annotation) for parameter in self._parameters])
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
        given = self._model.model_validate_json(arguments).given()
        for parameter in self._parameters:
            if isinstance(parameter.default, FieldInfo) and parameter.name not in given:
                given[parameter.name] = parameter.default.get_default(call_default_factory=True)
        return partial(self.function, **given)


def tools_by_name(targets: Iterable[Any]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for tool in map(Tool, targets):
        if tools.setdefault(tool.name, tool) is not tool:
            raise AdgtkError(f"two tools are named {tool.name!r}; rename one")
    return tools


def _model_parameters(function: Any) -> list[Parameter]:
    """Those that the model fills."""
    bound = function.keywords if isinstance(function, partial) else {}
    found = []
    for name, argument in inspect.signature(function, eval_str=True).parameters.items():
        if argument.kind is argument.POSITIONAL_ONLY:
            raise TypeError(f"{name!r} is positional-only")
        if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD) and name not in bound:
            found.append(declared(name, argument.annotation, argument.default))
    return found
