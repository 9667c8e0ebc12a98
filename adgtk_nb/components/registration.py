"""How Python classes and functions make themselves known to the factory."""

import inspect
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeGuard

from ..errors import AdgtkError
from ..formatting import brief


class _Asking:
    """A constructor of questions of one entry type."""

    def __init__(self, entry_type: str) -> None:
        self.entry_type = entry_type

    def __call__(self, attribute: str, question: str, **fields: Any) -> "BlueprintQuestion":
        return BlueprintQuestion(attribute, question, self.entry_type, **fields)


@dataclass(frozen=True)
class BlueprintQuestion:
    """What the composer and `adgtk-nb build` ask for one argument, and the answers that are valid.

    Example:
        interview_blueprint = [BlueprintQuestion.int_field("depth", "How deep?", min_value=1)]
    """

    attribute: str
    question: str
    entry_type: str = "str"
    helper: str | None = None
    group: str | None = None
    choices: list[Any] | None = field(default_factory=list)
    default_value: Any = None
    min_value: float | None = None
    max_value: float | None = None

    str_field: ClassVar = _Asking("str")
    int_field: ClassVar = _Asking("int")
    float_field: ClassVar = _Asking("float")
    bool_field: ClassVar = _Asking("bool")
    ml_string_field: ClassVar = _Asking("ml-string")
    expand_field: ClassVar = _Asking("expand")
    list_str_field: ClassVar = _Asking("list[str]")
    list_int_field: ClassVar = _Asking("list[int]")
    list_float_field: ClassVar = _Asking("list[float]")
    list_bool_field: ClassVar = _Asking("list[bool]")
    list_expand_field: ClassVar = _Asking("list[expand]")


class SupportsFactory:
    """An optional base class that names what the factory reads from a component.

    Attributes:
        factory_id: its name in blueprints; by default the class's name.
        group: `scenario`, `agent`, `evaluator` or one of your own.
        interview_blueprint: questions that add help, choices and ranges to the signature.
        factory_can_init: if false, the class itself is passed on, not an instance.
    """

    factory_id: ClassVar[str] = ""
    group: ClassVar[str] = ""
    summary: ClassVar[str] = ""
    tags: ClassVar[list[str]] = []
    interview_blueprint: ClassVar[list[BlueprintQuestion]] = []
    factory_can_init: ClassVar[bool] = True


@dataclass(frozen=True)
class Registration:
    target: Any
    id: str
    group: str
    summary: str
    tags: tuple[str, ...]
    file: Path | None
    on_import: bool  # made by the module that defines it


# Those made while no project was loading, and those that a library's module makes only once.
loose: dict[tuple[str, str, Path | None], Registration] = {}
_collected: ContextVar[list[Registration] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting() -> Iterator[list[Registration]]:
    made: list[Registration] = []
    token = _collected.set(made)
    try:
        yield made
    finally:
        _collected.reset(token)


def register_to_factory(
    item: Any = None,
    *,
    factory_id: str | None = None,
    group: str | None = None,
    summary: str | None = None,
    tags: Iterable[str] | None = None,
) -> Any:
    """Make a class or function usable in blueprints. A decorator, with or without arguments, or a call.

    Put it in a module of the project and import that from `bootstrap.py`.

    Args:
        item: the class or function.
        factory_id: its name in blueprints; by default its `factory_id` attribute, else its name.
        group: by default its `group` attribute; else `scenario` for a class with `run_scenario`,
            `agent` for one with `solve`, and `evaluator` for a function, a callable class or one with
            `evaluate`.
        summary: one line for listings; by default its `summary` attribute, else its docstring's first.
        tags: free labels.

    Example:
        @register_to_factory
        def is_short(task, answer):
            return len(answer) < 20
    """
    if item is None:
        return partial(register_to_factory, factory_id=factory_id, group=group, summary=summary, tags=tags)
    registration = describe(item, factory_id, group, summary, tags)
    if (collected := _collected.get()) is None:
        remember(registration)
    else:
        collected.append(registration)
    return item


def remember(registration: Registration) -> None:
    loose[registration.group, registration.id, registration.file] = registration


def describe(
    item: Any,
    factory_id: str | None = None,
    group: str | None = None,
    summary: str | None = None,
    tags: Iterable[str] | None = None,
) -> Registration:
    if not (inspect.isclass(item) or inspect.isfunction(item)):
        raise AdgtkError(f"register_to_factory takes a class or a function, not {brief(item)}")
    file = source_file(item)
    running = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None) if _at_top(frame))
    return Registration(
        target=item,
        id=factory_id or getattr(item, "factory_id", "") or item.__name__,
        group=group or getattr(item, "group", "") or _evident_group(item),
        summary=summary or getattr(item, "summary", "") or (item.__doc__ or "").strip().partition("\n")[0],
        tags=tuple(tags or getattr(item, "tags", ())),
        file=file,
        on_import=item.__module__ in running,
    )


def _at_top(frame: Any) -> bool:
    return frame.f_code.co_name == "<module>"


def source_file(item: Any) -> Path | None:
    """None for what was defined in a cell or a script."""
    file = getattr(sys.modules.get(item.__module__), "__file__", None)
    return Path(file).resolve() if file and item.__module__ != "__main__" else None


def _evident_group(item: Any) -> str:
    if inspect.isfunction(item):
        return "evaluator"
    marks = {"run_scenario": "scenario", "solve": "agent", "evaluate": "evaluator", "__call__": "evaluator"}
    return next((group for method, group in marks.items() if method in dir(item)), "component")


def is_component(value: Any) -> TypeGuard[dict[str, Any]]:
    """Whether a value in a blueprint asks the factory for something."""
    return isinstance(value, dict) and "factory_id" in value
