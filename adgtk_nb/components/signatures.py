"""Reading parameters from a signature and its `interview_blueprint`."""

import inspect
import typing
from dataclasses import replace
from enum import Enum
from typing import TYPE_CHECKING, Any, Literal

from pydantic.fields import FieldInfo

from ..blueprint.schema.parameter import ENTRY_TYPES, MISSING, Parameter, bare_type, type_adapter

if TYPE_CHECKING:
    from .registration import BlueprintQuestion


def declared(name: str, annotation: Any, default: Any, help: str = "") -> Parameter:
    """The parameter that an annotation and a default declare."""
    if annotation is MISSING:
        annotation = bool if isinstance(default, bool) else Any
    notes = list(getattr(annotation, "__metadata__", ()))
    notes += [limit for note in notes if isinstance(note, FieldInfo) for limit in note.metadata]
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
        minimum=next((note.ge for note in notes if hasattr(note, "ge")), None),
        maximum=next((note.le for note in notes if hasattr(note, "le")), None),
        help=next((note for note in notes if isinstance(note, str)), help),
        multiline=isinstance(default, str) and "\n" in default,
        group=str(getattr(bare, "group", "")) if takes_component else None,
        default_in_code=default is not MISSING,
    )


def signature_parameters(target: Any, group: str = "") -> tuple[dict[str, Parameter], bool]:
    """The parameters that a blueprint may set, and whether it takes others too.

    A function's come after the task, for an agent, and else after the task and the answer. A tool's
    are all for its caller to fill.
    """
    if group in ("tool", "object") and not inspect.isclass(target):
        return {}, False
    try:
        arguments = list(inspect.signature(target).parameters.values())
    except (ValueError, TypeError):  # a subclass of a built-in type, or a DataFrame
        arguments = []
    function = target.__init__ if inspect.isclass(target) else target
    names = getattr(inspect.unwrap(function), "__globals__", {})
    found = {}
    filled_by_run = 1 if group == "agent" else 2
    for argument in arguments if inspect.isclass(target) else arguments[filled_by_run:]:
        if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            found[argument.name] = declared(
                argument.name, _evaluate_annotation(argument.annotation, names), argument.default
            )
    takes_others = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
    for question in getattr(target, "interview_blueprint", ()):
        if question.attribute in found or takes_others:
            found[question.attribute] = _with_question(found.get(question.attribute), question)
    return found, takes_others


def _evaluate_annotation(annotation: Any, names: dict[str, Any]) -> Any:
    try:
        return eval(annotation, names) if isinstance(annotation, str) else annotation  # as `typing` does
    except Exception:  # a name that is imported for type checkers only
        return MISSING


def _with_question(parameter: Parameter | None, question: "BlueprintQuestion") -> Parameter:
    parameter = parameter or Parameter(question.attribute)
    if parameter.annotation is Any:
        other = list if question.entry_type.startswith("list") else Any
        parameter = replace(parameter, annotation=ENTRY_TYPES.get(question.entry_type, other))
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
