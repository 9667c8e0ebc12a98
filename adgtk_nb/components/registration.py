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
from .component import Component
from .importing import is_owned


def _question(entry_type: str, attribute: str, question: str, **fields: Any) -> "BlueprintQuestion":
    return BlueprintQuestion(attribute, question, entry_type, **fields)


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

    str_field: ClassVar = staticmethod(partial(_question, "str"))
    int_field: ClassVar = staticmethod(partial(_question, "int"))
    float_field: ClassVar = staticmethod(partial(_question, "float"))
    bool_field: ClassVar = staticmethod(partial(_question, "bool"))
    ml_string_field: ClassVar = staticmethod(partial(_question, "ml-string"))
    expand_field: ClassVar = staticmethod(partial(_question, "expand"))
    list_str_field: ClassVar = staticmethod(partial(_question, "list[str]"))
    list_int_field: ClassVar = staticmethod(partial(_question, "list[int]"))
    list_float_field: ClassVar = staticmethod(partial(_question, "list[float]"))
    list_bool_field: ClassVar = staticmethod(partial(_question, "list[bool]"))
    list_expand_field: ClassVar = staticmethod(partial(_question, "list[expand]"))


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


# Registered while no project was loading (in a cell, say), or by a library, which is imported only once.
global_registrations: dict[tuple[str, str, Path | None], Component] = {}
_loading: ContextVar[tuple[Path | None, list[Component]] | None] = ContextVar("loading", default=None)


@contextmanager
def collecting(root: Path | None = None) -> Iterator[list[Component]]:
    """Yields the list of what is registered meanwhile. Given a project, its libraries' stay known too."""
    registered: list[Component] = []
    token = _loading.set((root, registered))
    try:
        yield registered
    finally:
        _loading.reset(token)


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
    if not (inspect.isclass(item) or inspect.isfunction(item)):
        raise AdgtkError(f"register_to_factory takes a class or a function, not {brief(item)}")
    file = source_file(item)
    component = Component(
        id=factory_id or getattr(item, "factory_id", "") or item.__name__,
        group=group or getattr(item, "group", "") or _infer_group(item),
        target=item,
        file=file,
        description=summary or getattr(item, "summary", "") or first_line(item),
        tags=tuple(tags or getattr(item, "tags", ())),
        location=(item.__module__, item.__qualname__) if file else None,
    )
    loading = _loading.get()
    if loading:
        root, registered = loading
        registered.append(component)
        if not root or is_owned(file, root) or not _is_being_imported(item.__module__):
            return item
    global_registrations[component.group, component.id, file] = component
    return item


def _is_being_imported(module: str) -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "<module>")
    return any(frame.f_globals.get("__name__") == module for frame in frames)


def first_line(item: Any) -> str:
    """Of its docstring."""
    return (item.__doc__ or "").strip().partition("\n")[0]


def source_file(item: Any) -> Path | None:
    """None for what was defined in a cell or a script."""
    file = getattr(sys.modules.get(item.__module__), "__file__", None)
    return Path(file).resolve() if file and item.__module__ != "__main__" else None


def _infer_group(item: Any) -> str:
    groups = {"run_scenario": "scenario", "solve": "agent", "evaluate": "evaluator", "__call__": "evaluator"}
    return next((group for method, group in groups.items() if method in dir(item)), "component")
