"""A Python function as a tool: what a model is told of it, and the check of the model's arguments."""

import inspect
import re
from collections.abc import Callable, Iterable
from functools import partial
from types import MethodType
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.fields import FieldInfo

from ..components.signatures import declared
from ..errors import AdgtkError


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
            self._model = _arguments_model(self._parameters)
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
        checked = self._model.model_validate_json(arguments)
        given = {
            parameter.name: getattr(checked, key)
            for key, parameter in self._parameters.items()
            if key in checked.model_fields_set or isinstance(parameter.default, FieldInfo)
        }
        return partial(self.function, **given)


def tools_by_name(targets: Iterable[Any]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for tool in map(Tool, targets):
        if tools.setdefault(tool.name, tool) is not tool:
            raise AdgtkError(f"two tools are named {tool.name!r}; rename one")
    return tools


def _model_parameters(function: Any) -> dict[str, inspect.Parameter]:
    """Those that the model fills, under keys that clash with no attribute of a pydantic model."""
    bound = function.keywords if isinstance(function, partial) else {}
    found = {}
    for at, parameter in enumerate(inspect.signature(function, eval_str=True).parameters.values()):
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise TypeError(f"{parameter.name!r} is positional-only")
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if not is_variadic and parameter.name not in bound:
            found[f"argument_{at}"] = parameter
    return found


def _arguments_model(parameters: dict[str, inspect.Parameter]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for key, parameter in parameters.items():
        read = declared(parameter.name, parameter.annotation, parameter.default)
        naming = Field(alias=read.name, description=read.help) if read.help else Field(alias=read.name)
        fields[key] = (Annotated[read.annotation, naming], ... if read.required else read.default)
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return create_model("Arguments", __config__=config, **fields)
