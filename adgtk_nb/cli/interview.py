"""Composing a blueprint or a study by questions."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import typer

from ..components.factory import Factory
from ..components.parameters import MISSING, Parameter
from ..datasets.loading import dataset_names
from ..errors import AdgtkError
from ..formatting import brief, one_of, suggest
from ..planning.plan import Plan
from ..planning.resolving import ResolvedComponent, find_part
from ..project import Project
from ..schema.blueprint import DEFAULT_SCENARIO, Blueprint
from ..schema.values import as_text, shown
from ..schema.yaml_files import YAML_SUFFIXES, check_name, parse_document


def _ask(question: str, read: Callable[[str], Any] = str, default: str = "") -> Any:
    """Until `read` accepts the answer."""
    while True:
        text = typer.prompt(question, default=default, show_default=bool(default)).strip()
        try:
            return read(text)
        except ValueError as error:
            typer.echo(f"  {error}")


def _pick(
    question: str, options: list[str], *, default: str = "", optional: bool = False, many: bool = False
) -> Any:
    """By name or by number."""

    def one(text: str) -> str:
        if text not in options and text.isdecimal() and 0 < int(text) <= len(options):
            return options[int(text) - 1]
        if text not in options:
            raise AdgtkError(f"{brief(text)} is not on the list; {suggest(text, options)}")
        return text

    def read(text: str) -> Any:
        if optional and not text:
            return None
        return list(dict.fromkeys(one(part.strip()) for part in text.split(","))) if many else one(text)

    if not options and optional:
        return None
    typer.echo("  ".join(f"{number}) {option}" for number, option in enumerate(options, 1)))
    notes = ["separate them with commas"] * many + ["Enter for none"] * optional
    return _ask(question + (f" ({'; '.join(notes)})" if notes else ""), read, default)


def _value(parameter: Parameter, text: str) -> Any:
    if text == "null":
        return parameter.coerce(None)
    if parameter.kind == "str":
        return parameter.coerce(text.replace("\\n", "\n") if parameter.multiline else text)
    listed = parameter.kind == "list" and not text.startswith("[")
    return parameter.coerce(parse_document(f"[{text}]" if listed else text).data)


def _several(parameter: Parameter, text: str) -> list[Any]:
    """In free text, such as a pattern, a bar parts two values only with spaces around it."""
    if not text:
        raise AdgtkError("give some, as in `1 | 2 | 4`")
    bar = " | " if parameter.kind in ("str", "list") and not parameter.choices else "|"
    return [_value(parameter, part.strip()) for part in text.split(bar)]


def _component(
    factory: Factory, parameter: Parameter, prefix: str | None, factors: dict[str, Any]
) -> list[Any]:
    """The values that the user gives to a parameter that takes a component."""
    found = {id: it for id in factory.ids(parameter.group) if (it := factory.find(id, parameter.group))}
    if not found:
        if not parameter.required:
            return [MISSING]
        raise AdgtkError(f"{parameter.name} takes a component of the group {parameter.group!r}; register one")
    is_list = parameter.kind == "list"
    default = min(found, key=lambda id: found[id].builtin) if parameter.required else ""
    many = is_list or prefix is not None
    ids = _pick(parameter.name, list(found), default=default, optional=not parameter.required, many=many)
    ids = (ids if many else [ids]) if ids else []
    inner = f"{prefix}{parameter.name}." if prefix is not None and len(ids) == 1 and not is_list else None
    built = [
        {"factory_id": id, "init_config": _arguments(factory, ResolvedComponent(found[id]), inner, factors)}
        for id in ids
    ]
    return ([built] if is_list else built) if built else [MISSING]


def _arguments(
    factory: Factory, part: ResolvedComponent | None, prefix: str | None, factors: dict[str, Any]
) -> dict[str, Any]:
    """What is given several values goes into `factors`, under `prefix`; with no prefix nothing can vary."""
    arguments = {}
    for name, parameter in part.parameters.items() if part else ():
        if not parameter.controllable:
            continue
        if parameter.help:
            typer.echo(parameter.help)
        if parameter.group is not None:
            values = _component(factory, parameter, prefix, factors)
        else:
            values = _values(parameter, can_vary=prefix is not None)
        if len(values) > 1:
            factors[f"{prefix}{name}"] = values
        elif values[0] is not MISSING:
            arguments[name] = values[0]
    return arguments


def _values(parameter: Parameter, can_vary: bool) -> list[Any]:
    def read(text: str) -> list[Any]:
        if not text and parameter.required:
            raise AdgtkError("this one has no default")
        if not text:
            return [MISSING]
        return _several(parameter, text) if can_vary else [_value(parameter, text)]

    hint = one_of(parameter.choices) or parameter.kind
    default = (
        ""
        if parameter.default is MISSING or parameter.default is None
        else f", default {shown(parameter.default)}"
    )
    return _ask(f"{parameter.name} ({hint}{default})", read)


def _new_name(name: str | None, taken: list[str]) -> str:
    name = check_name(name) if name else _ask("Name", check_name)
    name = Path(name).stem if Path(name).suffix.lower() in YAML_SUFFIXES else name
    if name in taken:
        typer.confirm(f"{name} exists. Overwrite it?", abort=True)
    return name


def build_blueprint(lab: Project, name: str | None) -> Plan:
    factory = lab._factory
    if factory.findings:
        raise AdgtkError("\n".join(map(str, factory.findings)))
    name, factors = _new_name(name, lab.blueprints), dict[str, Any]()
    keys = {"description": _ask("The question that it asks")}
    own = [id for id in factory.ids("scenario") if id != DEFAULT_SCENARIO]
    keys["factory_id"] = _pick(
        "Scenario", [*own, DEFAULT_SCENARIO], default=own[0] if len(own) == 1 else DEFAULT_SCENARIO
    )
    typer.echo("Enter keeps a default. Several values, as in `1 | 2 | 4`, make a factor.")
    keys["init_config"] = _arguments(factory, find_part(factory, "scenario", keys["factory_id"]), "", factors)
    needed = keys["factory_id"] == DEFAULT_SCENARIO
    if agent := _pick("Agent", factory.ids("agent"), default="chat" * needed, optional=not needed):
        config = _arguments(factory, find_part(factory, "agent", agent), "agent.", factors)
        keys["agent"] = {"id": agent, "config": config} if config else agent
        keys["runtime"] = _pick("Runtime", factory.ids("runtime"), optional=True)
    settable = [
        id for id, it in factory.descriptors["dimension"].items() if it.settable and id not in factors
    ]
    for id in _pick("More factors", settable, optional=True, many=True) or []:
        parameter = factory.descriptors["dimension"][id].parameter(id)
        default = " | ".join(map(as_text, parameter.declared_values))
        factors[id] = _ask(f"Values of {id}", partial(_several, parameter), default)
    keys["dataset"] = _pick("Dataset", dataset_names(lab.root), optional=True)
    keys["factors"] = {"dimensions": factors} if factors else None
    keys["evaluators"] = []
    for id in _pick("Evaluators", factory.ids("evaluator"), optional=True, many=True) or []:
        config = _arguments(factory, find_part(factory, "evaluator", id), None, {})
        keys["evaluators"].append({"id": id, "config": config} if config else id)
    keys["repetitions"] = _ask("Repetitions", Parameter("", int, minimum=1).convert, "1")
    keys["timeout_seconds"] = _ask(
        "Seconds that one run may take", Parameter("", float, minimum=0.001).convert, "300"
    )
    path = lab.save(Blueprint(**{key: value for key, value in keys.items() if value}), name)
    typer.echo(f"Wrote {path.relative_to(lab.root)}")
    return lab.plan(path)


def build_study(lab: Project, name: str | None) -> None:
    if not (known := sorted({*lab.experiments, *lab.blueprints})):
        raise AdgtkError("there is no experiment to compare; make one with `adgtk-nb build`")
    name = _new_name(name, lab.studies)
    keys = {"name": name, "description": _ask("The question that it answers")}
    keys["experiments"] = _pick("Experiments", known, default=", ".join(lab.experiments), many=True)
    columns = list(lab.runs(keys["experiments"]).select_dtypes("number").columns)
    metrics = [column.removeprefix("metric_") for column in columns if column.startswith("metric_")]
    keys["metrics"] = _pick("Metrics, if not all", ["passed", *metrics], optional=True, many=True)
    if len(keys["experiments"]) > 1 and (baseline := _pick("Baseline", keys["experiments"], optional=True)):
        keys |= {"by": "experiment", "baseline": baseline}
    path = lab.save(lab.study(keys), name)
    typer.echo(f"Wrote {path.relative_to(lab.root)}; `adgtk-nb study run {name}` makes its report")
