"""A component's parameters: one list that validation, the composer and `build` all read."""

import inspect
import typing
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from ..formatting import brief, suggest
from ..schema.validation import should
from ..schema.values import as_text, shown, to_data
from .registration import BlueprintQuestion

MISSING: Any = inspect.Parameter.empty
TYPES: dict[str, Any] = {"str": str, "int": int, "float": float, "bool": bool}

_LAX = ConfigDict(coerce_numbers_to_str=True)
_ENTRY_TYPES = {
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
        bare = _bare(self.annotation)
        if (typing.get_origin(bare) or bare) in (list, tuple, set):
            return "list"
        if self.group is not None:
            return "component"
        bare = type(self.default) if bare is Any else bare
        return bare.__name__ if bare in (*TYPES.values(), list) else "any"

    @property
    def is_plain(self) -> bool:
        """Whether its type leaves no room for a component."""
        bare = _bare(self.annotation)
        return bare in _ENTRY_TYPES.values() or bare == dict[str, str] or typing.get_origin(bare) is Literal

    @property
    def declared_values(self) -> tuple[Any, ...]:
        return self.choices or ((False, True) if self.kind == "bool" else ())

    @cached_property
    def _adapter(self) -> TypeAdapter[Any] | None:
        return None if self.annotation is Any else _adapter(self.annotation)

    def convert(self, value: Any) -> Any:
        """The value as the declared type. ValueError says why it cannot be."""
        if value is None and self.default is None:
            return None
        if self.choices and self.kind != "list":
            value = next((choice for choice in self.choices if as_text(choice) == as_text(value)), value)
        if isinstance(value, bool) and _bare(self.annotation) in (int, float):
            raise ValueError(f"{as_text(value)} is not a number")
        try:
            converted = self._adapter.validate_python(value) if self._adapter else value
        except ValidationError as error:
            if self.choices and self.kind != "list":
                self._check(value)
            quote = "; put it in quotes" if isinstance(value, bool) and self.kind == "str" else ""
            raise ValueError(f"{shown(value)} {should(error.errors()[0]['msg'])}{quote}") from None
        for item in converted if self.kind == "list" and isinstance(converted, list) else [converted]:
            if item is not None:
                self._check(item.value if isinstance(item, Enum) else item)
        return converted

    def _check(self, value: Any) -> None:
        if self.choices and value not in self.choices:
            raise ValueError(f"{brief(value)} is not a declared value; {suggest(value, self.choices)}")
        if self.minimum is None and self.maximum is None:
            return
        if not isinstance(value, int | float):
            raise ValueError(f"{brief(value)} should be a number")
        if self.minimum is not None and not value >= self.minimum:
            raise ValueError(f"{brief(value)} is below the minimum, {self.minimum:g}")
        if self.maximum is not None and not value <= self.maximum:
            raise ValueError(f"{brief(value)} is above the maximum, {self.maximum:g}")

    def takes_anyway(self, value: Any) -> bool:
        """Whether giving this plain value is the same as giving none."""
        return self.default_in_code and repr(value) == self._spelt_default

    @cached_property
    def _spelt_default(self) -> str | None:
        try:
            return repr(self.coerce(to_data(self.default)))  # by its repr, since 1 == 1.0 == True
        except ValueError:
            return None

    def coerce(self, value: Any) -> Any:
        """Like `convert`, but as plain data, which a plan can hold."""
        converted = self.convert(value)
        try:
            return to_data(converted)
        except ValueError:
            return value


def _adapter(annotation: Any) -> TypeAdapter[Any] | None:
    """None for a type that no plain value can be, such as a class of the user's."""
    for config in (_LAX, None):  # a model or a dataclass brings its own
        with suppress(PydanticUserError, TypeError, NameError):
            adapter: TypeAdapter[Any] = TypeAdapter(annotation, config=config)
            return adapter if adapter.pydantic_complete else None
    return None


def _bare(annotation: Any) -> Any:
    """Without `Annotated` and `| None`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    others = [argument for argument in arguments if argument is not NoneType]
    if origin is Annotated or (origin in (Union, UnionType) and len(others) == 1):
        return _bare(others[0])
    return annotation


def declared(name: str, annotation: Any, default: Any, help: str = "") -> Parameter:
    """The parameter that an annotation and a default declare."""
    if annotation is MISSING:
        annotation = bool if isinstance(default, bool) else Any
    if typing.get_origin(annotation) is Annotated:
        help = next((note for note in annotation.__metadata__ if isinstance(note, str)), help)
    bare = _bare(annotation)
    choices: tuple[Any, ...] = ()
    if typing.get_origin(bare) is Literal:
        choices = typing.get_args(bare)
    elif inspect.isclass(bare) and issubclass(bare, Enum):
        choices = tuple(member.value for member in bare)
    takes_component = annotation is not Any and _adapter(annotation) is None
    return Parameter(
        name,
        annotation,
        default,
        required=default is MISSING,
        choices=choices,
        help=help,
        multiline=isinstance(default, str) and "\n" in default,
        group=str(getattr(bare, "group", "")) if takes_component else None,
        default_in_code=default is not MISSING,
    )


def signature_parameters(target: Any) -> tuple[dict[str, Parameter], bool]:
    """A class's or evaluator function's parameters, and whether it takes others too."""
    try:
        arguments = list(inspect.signature(target).parameters.values())
    except ValueError:  # a subclass of a built-in type
        arguments = []
    function = target.__init__ if inspect.isclass(target) else target
    names = getattr(inspect.unwrap(function), "__globals__", {})
    found = {}
    for argument in arguments if inspect.isclass(target) else arguments[2:]:
        if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            found[argument.name] = declared(
                argument.name, _resolved(argument.annotation, names), argument.default
            )
    takes_others = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
    for question in getattr(target, "interview_blueprint", ()):
        if question.attribute in found or takes_others:
            found[question.attribute] = _asked(found.get(question.attribute), question)
    return found, takes_others


def _resolved(annotation: Any, names: dict[str, Any]) -> Any:
    try:
        return eval(annotation, names) if isinstance(annotation, str) else annotation  # as `typing` does
    except Exception:  # a name that is imported for type checkers only
        return MISSING


def _asked(parameter: Parameter | None, question: BlueprintQuestion) -> Parameter:
    parameter = parameter or Parameter(question.attribute)
    if parameter.annotation is Any:
        other = list if question.entry_type.startswith("list") else Any
        parameter = replace(parameter, annotation=_ENTRY_TYPES.get(question.entry_type, other))
    if parameter.default is MISSING and question.default_value is not None:
        parameter = replace(parameter, default=question.default_value, required=False)
    return replace(
        parameter,
        choices=tuple(question.choices or parameter.choices),
        minimum=question.min_value,
        maximum=question.max_value,
        help=" ".join(filter(None, [question.question, question.helper])),
        multiline=question.entry_type == "ml-string",
        group=(question.group or "") if "expand" in question.entry_type else parameter.group,
    )
