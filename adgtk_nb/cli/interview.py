"""Composing a blueprint or a study by questions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import typer

from ..blueprint.files.project_files import check_name
from ..blueprint.files.yaml_files import parse_document
from ..blueprint.planning.plan import Plan
from ..blueprint.schema.blueprint import DEFAULT_SCENARIO, Blueprint
from ..blueprint.schema.parameter import MISSING, Parameter
from ..blueprint.schema.values import as_text, shown
from ..components.component import Component
from ..components.factory import Factory
from ..datasets.loading import dataset_names
from ..definition_files import without_suffix
from ..errors import AdgtkError
from ..formatting import brief, one_of, suggest
from ..project import Project


def _ask(question: str, read: Callable[[str], Any] = str, default: str = "") -> Any:
    """Until `read` accepts the answer."""
    while True:
        text = typer.prompt(question, default=default, show_default=bool(default)).strip()
        try:
            return read(text)
        except ValueError as error:
            typer.echo(f"  {error}")


def _option(options: list[str], text: str) -> str:
    """The option with this name or number."""
    if text in options:
        return text
    if text.isdecimal() and 0 < int(text) <= len(options):
        return options[int(text) - 1]
    raise AdgtkError(f"{brief(text)} is not on the list; {suggest(text, options)}")


def _pick(
    question: str, options: list[str], *, default: str = "", optional: bool = False, many: bool = True
) -> list[str]:
    def read(text: str) -> list[str]:
        if optional and not text:
            return []
        answers = text.split(",") if many else [text]
        return list(dict.fromkeys(_option(options, answer.strip()) for answer in answers))

    if optional and not options:
        return []
    typer.echo("  ".join(f"{number}) {option}" for number, option in enumerate(options, 1)))
    hints = ["separate them with commas"] if many else []
    if optional:
        hints.append("Enter for none")
    return _ask(f"{question} ({'; '.join(hints)})" if hints else question, read, default)


def _pick_one(question: str, options: list[str], *, default: str = "") -> str | None:
    """With no default, Enter picks none."""
    return next(iter(_pick(question, options, default=default, optional=not default, many=False)), None)


def _read_value(parameter: Parameter, text: str) -> Any:
    if text == "null":
        return parameter.coerce(None)
    if parameter.kind == "str":
        return parameter.coerce(text.replace("\\n", "\n") if parameter.multiline else text)
    if parameter.kind == "list" and not text.startswith("["):
        text = f"[{text}]"
    return parameter.coerce(parse_document(text).data)


def _read_values(parameter: Parameter, text: str) -> list[Any]:
    """In free text, such as a pattern, a bar separates two values only with spaces around it."""
    if not text:
        raise AdgtkError("give some, as in `1 | 2 | 4`")
    bar = " | " if parameter.kind in ("str", "list") and not parameter.choices else "|"
    return [_read_value(parameter, value.strip()) for value in text.split(bar)]


def _ask_components(
    factory: Factory, parameter: Parameter, prefix: str | None, factors: dict[str, Any]
) -> list[Any]:
    """The values that the user gives to a parameter that takes a component."""
    known = {id: factory.find(id, parameter.group) for id in factory.ids(parameter.group)}
    found = {id: component for id, component in known.items() if component}
    if not found:
        if not parameter.required:
            return [MISSING]
        raise AdgtkError(f"{parameter.name} takes a component of the group {parameter.group!r}; register one")
    is_list = parameter.kind == "list"
    default = min(found, key=lambda id: found[id].builtin) if parameter.required else ""
    many = is_list or prefix is not None
    ids = _pick(parameter.name, list(found), default=default, optional=not parameter.required, many=many)
    if not ids:
        return [MISSING]
    can_vary = prefix is not None and len(ids) == 1 and not is_list
    inner_prefix = f"{prefix}{parameter.name}." if can_vary else None
    chosen = []
    for id in ids:
        arguments = _ask_arguments(factory, found[id], inner_prefix, factors)
        chosen.append({"factory_id": id, "init_config": arguments})
    return [chosen] if is_list else chosen


def _ask_arguments(
    factory: Factory, component: Component | None, prefix: str | None, factors: dict[str, Any]
) -> dict[str, Any]:
    """What is given several values goes into `factors`, under `prefix`; with no prefix nothing can vary."""
    arguments = {}
    for name, parameter in component.parameters.items() if component else ():
        if not parameter.controllable:
            continue
        if parameter.help:
            typer.echo(parameter.help)
        if parameter.group is not None:
            values = _ask_components(factory, parameter, prefix, factors)
        else:
            values = _ask_values(parameter, can_vary=prefix is not None)
        if len(values) > 1:
            factors[f"{prefix}{name}"] = values
        elif values[0] is not MISSING:
            arguments[name] = values[0]
    return arguments


def _ask_values(parameter: Parameter, can_vary: bool) -> list[Any]:
    def read(text: str) -> list[Any]:
        if not text and parameter.required:
            raise AdgtkError("this one has no default")
        if not text:
            return [MISSING]
        return _read_values(parameter, text) if can_vary else [_read_value(parameter, text)]

    hint = one_of(parameter.choices) or parameter.kind
    if parameter.default is not MISSING and parameter.default is not None:
        hint += f", default {shown(parameter.default)}"
    return _ask(f"{parameter.name} ({hint})", read)


def _new_name(name: str | None, taken: list[str]) -> str:
    name = without_suffix(check_name(name) if name else _ask("Name", check_name))
    if name in taken:
        typer.confirm(f"{name} exists. Overwrite it?", abort=True)
    return name


def build_blueprint(lab: Project, name: str | None) -> Plan:
    factory = lab.factory
    if factory.findings:
        raise AdgtkError("\n".join(map(str, factory.findings)))
    name, factors = _new_name(name, lab.blueprints), dict[str, Any]()
    keys = {"description": _ask("The question that it asks")}
    own = [id for id in factory.ids("scenario") if id != DEFAULT_SCENARIO]
    default = own[0] if len(own) == 1 else DEFAULT_SCENARIO
    keys["factory_id"] = _pick_one("Scenario", [*own, DEFAULT_SCENARIO], default=default)
    typer.echo("Enter keeps a default. Several values, as in `1 | 2 | 4`, make a factor.")
    keys["init_config"] = _ask_arguments(
        factory, factory.component("scenario", keys["factory_id"]), "", factors
    )
    default = "chat" if keys["factory_id"] == DEFAULT_SCENARIO else ""
    agent = _pick_one("Agent", factory.ids("agent"), default=default)
    if agent:
        config = _ask_arguments(factory, factory.component("agent", agent), "agent.", factors)
        keys["agent"] = {"id": agent, "config": config} if config else agent
        keys["runtime"] = _pick_one("Runtime", factory.ids("runtime"))
    dimensions = factory.descriptors["dimension"]
    settable = [id for id, dimension in dimensions.items() if dimension.settable and id not in factors]
    for id in _pick("More factors", settable, optional=True):
        parameter = dimensions[id].parameter(id)
        default = " | ".join(map(as_text, parameter.declared_values))
        factors[id] = _ask(f"Values of {id}", partial(_read_values, parameter), default)
    keys["dataset"] = _pick_one("Dataset", dataset_names(lab.root))
    keys["factors"] = {"dimensions": factors} if factors else None
    keys["evaluators"] = []
    for id in _pick("Evaluators", factory.ids("evaluator"), optional=True):
        config = _ask_arguments(factory, factory.component("evaluator", id), None, {})
        keys["evaluators"].append({"id": id, "config": config} if config else id)
    keys["repetitions"] = _ask("Repetitions", Parameter("", int, minimum=1).convert, "1")
    keys["timeout_seconds"] = _ask(
        "Seconds that one run may take", Parameter("", float, minimum=0.001).convert, "300"
    )
    path = lab.save(Blueprint(**{key: value for key, value in keys.items() if value}), name)
    typer.echo(f"Wrote {path.relative_to(lab.root)}")
    return lab.plan(path)


def build_study(lab: Project, name: str | None) -> None:
    known = sorted({*lab.experiments, *lab.blueprints})
    if not known:
        raise AdgtkError("there is no experiment to compare; make one with `adgtk-nb build`")
    name = _new_name(name, lab.studies)
    keys = {"name": name, "description": _ask("The question that it answers")}
    keys["experiments"] = _pick("Experiments", known, default=", ".join(lab.experiments))
    columns = list(lab.runs(keys["experiments"]).select_dtypes("number").columns)
    metrics = [column.removeprefix("metric_") for column in columns if column.startswith("metric_")]
    keys["metrics"] = _pick("Metrics, if not all", ["passed", *metrics], optional=True)
    baseline = _pick_one("Baseline", keys["experiments"]) if len(keys["experiments"]) > 1 else None
    if baseline:
        keys |= {"by": "experiment", "baseline": baseline}
    path = lab.save(lab.study(keys), name)
    typer.echo(f"Wrote {path.relative_to(lab.root)}; `adgtk-nb study run {name}` makes its report")
