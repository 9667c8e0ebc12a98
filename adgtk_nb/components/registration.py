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
from typing import Any, ClassVar

from ..errors import AdgtkError
from ..formatting import brief


class _Constructor:
    """Makes a question of one entry type. `fields` are the other arguments of `BlueprintQuestion`."""

    def __init__(self, entry_type: str) -> None:
        self.entry_type = entry_type

    def __call__(self, attribute: str, question: str, **fields: Any) -> "BlueprintQuestion":
        return BlueprintQuestion(attribute, question, self.entry_type, **fields)


@dataclass(frozen=True)
class BlueprintQuestion:
    """What the composer and `adgtk-nb build` ask for one argument, and the answers that are valid.

    Args:
        attribute: the argument's name.
        question, helper: the text that is shown.
        entry_type: `str`, `int`, `float`, `bool`, `ml-string` (several lines), `expand` (a component)
            or `list[…]` of one. `int_field` and the like fill it in.
        group: for `expand`, the group of the component.
        choices, min_value, max_value: the values that are valid.
        default_value: used if the signature has no default.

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

    str_field: ClassVar = _Constructor("str")
    int_field: ClassVar = _Constructor("int")
    float_field: ClassVar = _Constructor("float")
    bool_field: ClassVar = _Constructor("bool")
    ml_string_field: ClassVar = _Constructor("ml-string")
    expand_field: ClassVar = _Constructor("expand")
    list_str_field: ClassVar = _Constructor("list[str]")
    list_int_field: ClassVar = _Constructor("list[int]")
    list_float_field: ClassVar = _Constructor("list[float]")
    list_bool_field: ClassVar = _Constructor("list[bool]")
    list_expand_field: ClassVar = _Constructor("list[expand]")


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


@dataclass(frozen=True, eq=False)
class Registration:
    """A class, a function or a scenario notebook, under the name that blueprints know it by."""

    id: str
    group: str
    file: Path | None
    target: Any = None  # None for a notebook
    description: str = ""
    tags: tuple[str, ...] = ()
    on_import: bool = False  # registered by the module that defines it, while that was imported

    @property
    def key(self) -> tuple[str, str, Path | None]:
        """Its place in `global_registrations`."""
        return self.group, self.id, self.file


# Registered while no project was loading (in a cell, say), or by a library, which is imported only once.
global_registrations: dict[tuple[str, str, Path | None], Registration] = {}
_collected: ContextVar[list[Registration] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting() -> Iterator[list[Registration]]:
    """Yields the list that registrations go into meanwhile, in place of the global ones."""
    registrations: list[Registration] = []
    token = _collected.set(registrations)
    try:
        yield registrations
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
            `evaluate`. A function of the task needs `group="agent"`, and a tool `group="tool"`.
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
        global_registrations[registration.key] = registration
    else:
        collected.append(registration)
    return item


def describe(
    item: Any,
    factory_id: str | None = None,
    group: str | None = None,
    summary: str | None = None,
    tags: Iterable[str] | None = None,
) -> Registration:
    """The registration that `register_to_factory` makes of these arguments."""
    if not (inspect.isclass(item) or inspect.isfunction(item)):
        raise AdgtkError(f"register_to_factory takes a class or a function, not {brief(item)}")
    frames = (frame for frame, _ in traceback.walk_stack(None))
    importing = (frame.f_globals.get("__name__") for frame in frames if frame.f_code.co_name == "<module>")
    first_line = (item.__doc__ or "").strip().partition("\n")[0]
    return Registration(
        target=item,
        id=factory_id or getattr(item, "factory_id", "") or item.__name__,
        group=group or getattr(item, "group", "") or _infer_group(item),
        description=summary or getattr(item, "summary", "") or first_line,
        tags=tuple(tags or getattr(item, "tags", ())),
        file=source_file(item),
        on_import=item.__module__ in importing,
    )


def source_file(item: Any) -> Path | None:
    """None for what was defined in a cell or a script."""
    file = getattr(sys.modules.get(item.__module__), "__file__", None)
    return Path(file).resolve() if file and item.__module__ != "__main__" else None


def _infer_group(item: Any) -> str:
    if inspect.isfunction(item):
        return "evaluator"
    by_method = {
        "run_scenario": "scenario",
        "solve": "agent",
        "evaluate": "evaluator",
        "__call__": "evaluator",
    }
    return next((group for method, group in by_method.items() if method in dir(item)), "component")
