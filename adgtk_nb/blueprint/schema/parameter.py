"""A parameter's type, default and allowed values, which validation, the composer and `build` all read."""

import inspect
import typing
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union

from pydantic import (
    ConfigDict,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
)

from ...formatting import brief, suggest
from .validation import requirement
from .values import as_text, is_component, shown, to_data

MISSING: Any = inspect.Parameter.empty
TYPES: dict[str, Any] = {"str": str, "int": int, "float": float, "bool": bool}

_LAX = ConfigDict(coerce_numbers_to_str=True)
ENTRY_TYPES = {
    **TYPES,
    **{f"list[{name}]": list[kind] for name, kind in TYPES.items()},  # type: ignore[valid-type]
    "ml-string": str,
}


@dataclass(frozen=True)
class Parameter:
    """One argument of a scenario, agent, evaluator or other component.

    `group` is None unless it takes a component; then it is the component's group, or "" for any.
    """

    name: str
    annotation: Any = Any
    default: Any = MISSING
    required: bool = False
    choices: tuple[Any, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    help: str = ""
    multiline: bool = False
    group: str | None = None
    controllable: bool = True
    default_in_code: bool = False  # the component falls back on `default` by itself

    @property
    def kind(self) -> str:
        """`str`, `int`, `float`, `bool`, `list`, `component` or `any`: which input suits it."""
        bare = bare_type(self.annotation)
        if (typing.get_origin(bare) or bare) in (list, tuple, set):
            return "list"
        if self.group is not None:
            return "component"
        bare = type(self.default) if bare is Any else bare
        return bare.__name__ if bare in (*TYPES.values(), list) else "any"

    def takes_components(self, value: Any) -> bool:
        """Whether this value is read as components, and not as data."""
        bare = bare_type(self.annotation)
        only_data = bare in (*ENTRY_TYPES.values(), dict[str, str]) or typing.get_origin(bare) is Literal
        return self.group is not None or (not only_data and any(components_in(value)))

    @property
    def declared_values(self) -> tuple[Any, ...]:
        """What a factor with no list takes: the choices, or both booleans."""
        return self.choices or ((False, True) if self.kind == "bool" else ())

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return type_adapter(self.annotation) or TypeAdapter(Any)

    def convert(self, value: Any) -> Any:
        """The value as the declared type, or ValueError. Components pass, to be built later."""
        if value is None and self.default is None:
            return None
        if any(components_in(value)) and self.takes_components(value):
            return value
        if isinstance(value, bool) and bare_type(self.annotation) in (int, float):
            raise ValueError(f"{as_text(value)} is not a number")
        value = next((choice for choice in self.choices if as_text(choice) == as_text(value)), value)
        try:
            converted = self._adapter.validate_python(value)
        except ValidationError as error:
            if self.choices and self.kind != "list":
                self._check(value)  # ours has a suggestion
            raise ValueError(_reason(error.errors()[0])) from None
        for item in converted if self.kind == "list" and isinstance(converted, list) else [converted]:
            if item is not None:
                self._check(item.value if isinstance(item, Enum) else item)
        return converted

    def _check(self, value: Any) -> None:
        if self.choices and value not in self.choices:
            raise ValueError(f"{brief(value)} is not a declared value; {suggest(value, self.choices)}")
        if (self.minimum, self.maximum) != (None, None) and isinstance(value, str | list | dict):
            raise ValueError(f"{brief(value)} should be a number")
        if self.minimum is not None and not value >= self.minimum:
            raise ValueError(f"{brief(value)} is below the minimum, {self.minimum:g}")
        if self.maximum is not None and not value <= self.maximum:
            raise ValueError(f"{brief(value)} is above the maximum, {self.maximum:g}")

    def equals_default(self, value: Any) -> bool:
        """Whether giving this value is the same as leaving the parameter out."""
        with suppress(ValueError):  # by repr, since 1 == 1.0 == True
            return self.default_in_code and repr(value) == repr(self.coerce(to_data(self.default)))
        return False

    def coerce(self, value: Any) -> Any:
        """Like `convert`, but as built-in data, which a plan can hold."""
        converted = self.convert(value)
        try:
            return to_data(converted)
        except ValueError:
            return value


def declared(name: str, annotation: Any, default: Any, help: str = "") -> Parameter:
    """The parameter that an annotation and a default declare."""
    if annotation is MISSING:
        annotation = bool if isinstance(default, bool) else Any
    bare = bare_type(annotation)
    choices: tuple[Any, ...] = ()
    if typing.get_origin(bare) is Literal:
        choices = typing.get_args(bare)
    elif inspect.isclass(bare) and issubclass(bare, Enum):
        choices = tuple(member.value for member in bare)
    takes_component = annotation is not Any and type_adapter(annotation) is None
    return Parameter(
        name,
        annotation,
        default,
        required=default is MISSING,
        choices=choices,
        help=next((note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, str)), help),
        multiline=isinstance(default, str) and "\n" in default,
        group=str(getattr(bare, "group", "")) if takes_component else None,
        default_in_code=default is not MISSING,
    )


def _reason(error: Any) -> str:
    """One of pydantic's errors in plain words. A validator's own message may be hiding a secret."""
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    return f"{shown(error['input'])} {requirement(error['msg'])}"


def components_in(value: Any) -> Iterator[dict[str, Any]]:
    """Every component mapping in a value, however deep."""
    if is_component(value):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from components_in(item)


def type_adapter(annotation: Any) -> TypeAdapter[Any] | None:
    """None for a type that no value in a blueprint can have, such as a class of the user's."""
    for config in (_LAX, None):  # a model or a dataclass brings its own
        with suppress(PydanticUserError, TypeError, NameError):
            adapter: TypeAdapter[Any] = TypeAdapter(annotation, config=config)
            return adapter if adapter.pydantic_complete else None
    return None


def bare_type(annotation: Any) -> Any:
    """Without `Annotated` and `| None`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    others = [argument for argument in arguments if argument is not NoneType]
    if origin is Annotated or (origin in (Union, UnionType) and len(others) == 1):
        return bare_type(others[0])
    return annotation
