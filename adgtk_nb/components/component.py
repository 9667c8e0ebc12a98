"""A component: a scenario, an agent, an evaluator, a tool, or a part of one of these."""

import inspect
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..blueprint.schema.codes import FileError
from ..blueprint.schema.parameter import ENTRY_TYPES, MISSING, Parameter, components_in, declared
from .scenario_notebooks import Notebook, read_notebook

if TYPE_CHECKING:
    from .registration import BlueprintQuestion
    from .snapshots import Snapshot

Arguments = dict[str, Any]


class Problem(NamedTuple):
    """What a built-in's `check(tasks)` yields to the plan: something that it cannot work with."""

    message: str
    argument: str | None = None  # the one at fault
    code: str | None = None  # by default, that of a bad argument
    warning: bool = False


@dataclass(eq=False)
class Component:
    """A class, a function, a notebook or a descriptor, under the name that blueprints know it by."""

    id: str
    group: str
    target: Any = None  # None for a notebook, and on the way to a run
    file: Path | None = None
    description: str = ""
    tags: tuple[str, ...] = ()
    builtin: bool = False
    needs: frozenset[str] = frozenset()  # of a built-in: a `server` or a `workspace`

    # How a run finds it: by its module and qualified name, or as the snapshot of an object from a cell.
    location: tuple[str, str] | None = None
    snapshot: "Snapshot | None" = None
    source_digests: tuple[str, ...] = ()  # of its whole files as they were imported, by `LINE_ENDS`

    descriptor: Any = None
    fixed: Arguments = field(default_factory=dict)  # the arguments that its descriptor sets
    described: "Component | None" = None  # what it is a set-up of, by a descriptor or by arguments

    # What a blueprint gives it.
    arguments: Arguments = field(default_factory=dict)
    name: str = ""  # of an evaluator: what its columns are called
    required: bool = True  # of an evaluator: it has a say in the verdict

    def __str__(self) -> str:
        return f"{self.group} {self.id!r}"

    @property
    def adapter(self) -> "Component":
        """The component without its descriptor and its arguments."""
        return self.described or self

    @property
    def all_arguments(self) -> Arguments:
        return self.fixed | self.arguments

    @cached_property
    def notebook(self) -> Notebook | None:
        """Raises FileError if it is damaged."""
        return read_notebook(self.file) if self.target is None and self.file else None

    @cached_property
    def _signature(self) -> tuple[dict[str, Parameter], bool]:
        if self.notebook:
            return self.notebook.parameters or {}, not self.notebook.is_python
        if not self.described:
            return signature_parameters(self.target, self.group)
        declared = getattr(self.descriptor, "parameters", None)
        if declared:
            return {name: value.parameter(name) for name, value in declared.items()}, False
        parameters = dict(self.adapter.parameters)
        overridable = self.group == "evaluator"
        for name in parameters.keys() & self.fixed.keys():
            parameters[name] = replace(
                parameters[name], default=self.fixed[name], required=False, controllable=overridable
            )
        return parameters, self.adapter.takes_others

    @property
    def parameters(self) -> dict[str, Parameter]:
        """What a blueprint may set, by name."""
        return self._signature[0]

    @property
    def takes_others(self) -> bool:
        """Whether it accepts arguments besides its parameters."""
        return self._signature[1]

    @property
    def lacks_parameters_cell(self) -> bool:
        return bool(self.notebook and self.notebook.parameters is None and not self.builtin)

    def validated_arguments(self) -> Arguments:
        """All its arguments, as the types that its code declares."""
        known, given = self.adapter.parameters, self.all_arguments
        return given | {name: known[name].convert(given[name]) for name in given if name in known}

    def with_arguments(self, arguments: Arguments) -> "Component":
        """A copy, which shares what has been read of its parameters."""
        configured = copy(self)
        configured.described, configured.arguments = self.adapter, arguments
        return configured

    def parts(self, known: dict[str, "Component"]) -> Iterator["Component"]:
        """The components that are nested in its arguments, however deep."""
        for value in components_in(list(self.all_arguments.values())):
            yield known[str(value["factory_id"])]

    def portable(self) -> "Component":
        """With only what a run needs in order to build it."""
        return replace(
            self,
            id=self.adapter.id,
            name=self.name or self.id,
            arguments=self.all_arguments,
            target=None,
            file=None,
            descriptor=None,
            fixed={},
            described=None,
        )

    @property
    def needs_own_process(self) -> bool:
        """What a project registers, and whatever works on files, counts on a fresh process for each run."""
        is_function_agent = self.group == "agent" and inspect.isfunction(self.target)
        return "workspace" in self.needs or not (self.builtin or self.snapshot or is_function_agent)

    @property
    def can_overlap(self) -> bool:
        """Whether runs may call it at once in one process: it is ours, or async, or only computes."""
        if self.builtin or (self.group != "agent" and self.snapshot and self.snapshot.only_computes):
            return True
        methods = [getattr(self.target, name, None) for name in ("solve", "evaluate", "__call__")]
        return any(map(inspect.iscoroutinefunction, [self.target, *methods]))

    @property
    def capabilities(self) -> dict[str, str]:
        return getattr(self.target, "capabilities", {}) | getattr(self.descriptor, "capabilities", {})

    def hook(self, name: str) -> Any:
        """An attribute through which a built-in answers planning's questions, or None."""
        return getattr(self.target, name, None) if self.builtin else None

    @property
    def summary(self) -> str:
        """One line for listings."""
        try:
            return self.notebook.summary if self.notebook else self.description
        except FileError as error:
            return f"(unreadable: {error.message})"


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
            annotation = _evaluate_annotation(argument.annotation, names)
            found[argument.name] = declared(argument.name, annotation, argument.default)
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
