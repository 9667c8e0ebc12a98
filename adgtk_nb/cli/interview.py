"""Composing a blueprint or a study by questions."""

from collections.abc import Callable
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

Keys = dict[str, Any]


def _ask(question: str, read: Callable[[str], Any] = str, default: str = "") -> Any:
    """Until `read` accepts the answer."""
    while True:
        text = typer.prompt(question, default=default, show_default=bool(default)).strip()
        try:
            return read(text)
        except ValueError as error:
            typer.echo(f"  {error}")


def _pick(question: str, options: list[str], default: str = "", *, many: bool = True) -> list[str]:
    """The options that the user names or numbers. With no default, Enter picks none."""
    numbered = {str(number): option for number, option in enumerate(options, 1)}

    def option(answer: str) -> str:
        if answer not in options and answer not in numbered:
            raise AdgtkError(f"{brief(answer)} is not on the list; {suggest(answer, options)}")
        return answer if answer in options else numbered[answer]

    def read(text: str) -> list[str]:
        answers = text.split(",") if many else [text]
        return list(dict.fromkeys(option(answer.strip()) for answer in answers if answer))

    if not options:
        return []
    typer.echo("  ".join(f"{number}) {option}" for number, option in numbered.items()))
    return _ask(f"{question} (separate them with commas)" if many else question, read, default)


def _pick_one(question: str, options: list[str], default: str = "") -> str | None:
    return next(iter(_pick(question, options, default, many=False)), None)


def _read_value(parameter: Parameter, text: str) -> Any:
    if text == "null":
        return parameter.coerce(None)
    if parameter.kind == "str":
        return parameter.coerce(text.replace("\\n", "\n") if parameter.multiline else text)
    if parameter.kind == "list" and not text.startswith("["):
        text = f"[{text}]"
    return parameter.coerce(parse_document(text).data)


def _ask_values(parameter: Parameter, can_vary: bool, default: str = "") -> list[Any]:
    """None of them to keep the default. In free text, only a bar with spaces around it separates two."""

    def read(text: str) -> list[Any]:
        if not text and parameter.required:
            raise AdgtkError("this one has no default")
        bar = " | " if parameter.kind in ("str", "list") and not parameter.choices else "|"
        values = text.split(bar) if can_vary else [text]
        return [_read_value(parameter, value.strip()) for value in values if value]

    hint = one_of(parameter.choices) or parameter.kind
    if parameter.default is not MISSING and parameter.default is not None:
        hint += f", default {shown(parameter.default)}"
    return _ask(f"{parameter.name} ({hint})", read, default)


def _ask_components(factory: Factory, parameter: Parameter, prefix: str | None, factors: Keys) -> list[Any]:
    """The values that the user gives to a parameter that takes a component."""
    is_list = parameter.kind == "list"
    ids = _pick(parameter.name, factory.ids(parameter.group), many=is_list or prefix is not None)
    can_vary = prefix is not None and len(ids) == 1 and not is_list
    inner_prefix = f"{prefix}{parameter.name}." if can_vary else None
    chosen = []
    for id in ids:
        arguments = _ask_arguments(factory, factory.find(id, parameter.group), inner_prefix, factors)
        chosen.append({"factory_id": id, "init_config": arguments})
    return [chosen] if is_list and chosen else chosen


def _ask_arguments(factory: Factory, component: Component | None, prefix: str | None, factors: Keys) -> Keys:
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
        elif values:
            arguments[name] = values[0]
    return arguments


def _new_name(name: str | None, taken: list[str]) -> str:
    name = without_suffix(check_name(name) if name else _ask("Name", check_name))
    if name in taken:
        typer.confirm(f"{name} exists. Overwrite it?", abort=True)
    return name


def build_blueprint(lab: Project, name: str | None) -> Plan:
    factory = lab.factory
    if factory.findings:
        raise AdgtkError("\n".join(map(str, factory.findings)))
    name = _new_name(name, lab.blueprints)
    keys = {"description": _ask("The question that it asks")}
    factors: Keys = {}
    typer.echo("Enter keeps a default, or picks none. Several values, as in `1 | 2 | 4`, make a factor.")
    keys["factory_id"] = id = _pick_one("Scenario", factory.ids("scenario"), DEFAULT_SCENARIO)
    keys["init_config"] = _ask_arguments(factory, factory.component("scenario", str(id)), "", factors)
    id = _pick_one("Agent", factory.ids("agent"), "chat" if id == DEFAULT_SCENARIO else "")
    if id:
        config = _ask_arguments(factory, factory.component("agent", id), "agent.", factors)
        keys["agent"] = {"id": id, "config": config} if config else id
        keys["runtime"] = _pick_one("Runtime", factory.ids("runtime"))
    dimensions = factory.descriptors["dimension"]
    settable = [id for id, dimension in dimensions.items() if dimension.settable and id not in factors]
    for id in _pick("More factors", settable):
        parameter = dimensions[id].parameter(id)
        factors[id] = _ask_values(parameter, True, " | ".join(map(as_text, parameter.declared_values)))
    keys["dataset"] = _pick_one("Dataset", dataset_names(lab.root))
    keys["factors"] = {"dimensions": factors} if factors else None
    keys["evaluators"] = []
    for id in _pick("Evaluators", factory.ids("evaluator")):
        config = _ask_arguments(factory, factory.component("evaluator", id), None, {})
        keys["evaluators"].append({"id": id, "config": config} if config else id)
    keys["repetitions"] = _ask("Repetitions", Parameter("", int, minimum=1).convert, "1")
    keys["timeout_seconds"] = _ask("Seconds for one run", Parameter("", float, minimum=0.001).convert, "300")
    path = lab.save(Blueprint(**{key: value for key, value in keys.items() if value}), name)
    typer.echo(f"Wrote {path.relative_to(lab.root)}")
    return lab.plan(path)


def build_study(lab: Project, name: str | None) -> None:
    known = sorted({*lab.experiments, *lab.blueprints})
    if not known:
        raise AdgtkError("there is no experiment to compare; make one with `adgtk-nb build`")
    name = _new_name(name, lab.studies)
    keys = {"name": name, "description": _ask("The question that it answers")}
    keys["experiments"] = _pick("Experiments", known, ", ".join(lab.experiments or known))
    keys["metrics"] = _pick("Metrics to put first", lab.study(keys).metrics)
    baseline = _pick_one("Baseline", keys["experiments"]) if len(keys["experiments"]) > 1 else None
    if baseline:
        keys |= {"by": "experiment", "baseline": baseline}
    path = lab.save(lab.study(keys), name)
    typer.echo(f"Wrote {path.relative_to(lab.root)}; `adgtk-nb study run {name}` makes its report")
