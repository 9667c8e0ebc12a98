"""What a program written against this package can rely on. Run as a script, it prints that as YAML.

A name maps to its arguments, written as in a signature, or to null if it takes none. Keys, choices and
flags are listed like keyword-only arguments. Objects that are returned but not exported are reached as
a user reaches them, so they may move.
"""

import inspect
import json
import re
import runpy
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from functools import cached_property
from pathlib import Path

import typer
import yaml

import adgtk_nb
from adgtk_nb import cli, plots
from adgtk_nb.scenario.builtins import builtin_components

PACKAGE = Path(adgtk_nb.__file__).parent


def arguments(function):
    listed = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self" or name.startswith("_"):
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            listed += [f"*{name}", "*"]
        elif parameter.kind is parameter.VAR_KEYWORD:
            listed.append(f"**{name}")
        else:
            if parameter.kind is parameter.KEYWORD_ONLY and "*" not in listed:
                listed.append("*")
            listed.append(name if parameter.default is parameter.empty else optional(name, parameter.default))
    return listed


def optional(name, default):
    """A default that has keys of its own may gain more, so it is not stated."""
    if default is None or isinstance(default, str | int | float | list) or default == {}:
        return f"{name}={default!r}"
    return f"{name}="


def examples(folder):
    """One object of each kind whose attributes its class does not show."""
    lab = adgtk_nb.Project(folder)
    (folder / "blueprints/one.yaml").write_text("agent: noop")
    plan = lab.plan("one")
    execution = lab.start(plan)
    execution.wait()
    run = adgtk_nb.current_run()
    return {
        "Project": lab,
        "Plan": plan,
        "Plan.outlook": plan.outlook,
        "Plan.findings[0]": lab.plan("absent").findings[0],
        "Execution": execution,
        "Execution.progress": execution.progress,
        "Study": lab.study({"experiments": ["one"]}),
        "current_run()": run,
        "current_run().folders": run.folders,
        "Answer": adgtk_nb.Answer("text"),
        "RunResultBuilder": adgtk_nb.RunResultBuilder(),
        "MetricTracker": adgtk_nb.MetricTracker(),
        "ObservationWriter": adgtk_nb.ObservationWriter("name"),
        "PlanViewer": adgtk_nb.PlanViewer(lab, "one"),
        "RunMonitor": adgtk_nb.RunMonitor(execution),
    }


def own_members(kind):
    """The public members that this package gave the class. Not pydantic's or ipywidgets'."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("adgtk_nb")]
    others = [base for base in kind.__mro__ if base not in ours]
    members = {}
    for base in reversed(ours):
        members |= dict.fromkeys(inspect.get_annotations(base)) | vars(base)
    return {
        name: member
        for name, member in members.items()
        if not name.startswith("_") and not any(hasattr(base, name) for base in others)
    }


def is_method(member):
    return inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)


def python_names(objects):
    """Yields each name with its arguments, and whether it lacks a docstring that it could have."""
    exported = {name: getattr(adgtk_nb, name) for name in adgtk_nb.__all__}
    exported |= {f"plots.{name}": getattr(plots, name) for name in plots.__all__}
    # Users are handed these, and never call their constructors.
    handed = {"Execution", "Plan", "Run", "Study"}
    kinds = {name: type(example) for name, example in objects.items()}
    for name, thing in exported.items():
        called = callable(thing) and name not in handed and thing is not adgtk_nb.AdgtkError
        yield name, arguments(thing) if called else None, not thing.__doc__
        if inspect.isclass(thing):
            kinds[name] = thing
    for owner, kind in kinds.items():
        for name, member in own_members(kind).items():
            if is_method(member):
                method = getattr(kind, name)
                yield f"{owner}.{name}", arguments(method), not inspect.getdoc(method)
            else:
                is_property = isinstance(member, property | cached_property)
                yield f"{owner}.{name}", None, is_property and not member.__doc__
        for name in getattr(objects.get(owner), "__dict__", ()):
            if not name.startswith("_") and name not in own_members(kind):
                yield f"{owner}.{name}", None, False


def file_keys(folder):
    sys.argv[1:] = [str(folder)]
    runpy.run_module("adgtk_nb.design.schema", run_name="__main__")
    for name in ("blueprint", "descriptor", "study"):
        schema = json.loads((folder / f"{name}.json").read_text("utf-8"))
        yield from keys_of(schema, f"{name}.yaml", schema.get("$defs", {}))


def keys_of(schema, path, definitions):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if (choices := schema.get("enum")) and True not in choices:
        yield f"{path} is one of", ["*", *(f"{choice}=" for choice in choices)]
    if keys := schema.get("properties"):
        if kind := keys.get("kind", {}).get("const"):
            path = f"{path} {kind}"
        listed = ["*"]
        for name, key in keys.items():
            if name in schema.get("required", ()):
                listed.append(name)
            else:
                listed.append(optional(name, key.get("default", ...)))
        yield path, listed
        for name, key in keys.items():
            yield from keys_of(key, f"{path} {name}", definitions)
    inner = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    for part in [*inner, schema.get("items"), schema.get("additionalProperties")]:
        if isinstance(part, dict):
            yield from keys_of(part, path, definitions)


def components():
    for component in builtin_components():
        listed = ["*", *arguments(component.target)] if component.target else None
        yield f"{component.group} {component.id}", listed and list(dict.fromkeys(listed))


def codes():
    """Those that the manual lists and the source holds."""
    source = "".join(file.read_text("utf-8") for file in PACKAGE.rglob("*.py"))
    manual = (PACKAGE.parent / "docs/codes.md").read_text("utf-8")
    for code in re.findall(r"^\| `(\w+)`", manual, re.M):
        if code in source:
            yield f"code {code}", None


def commands(command, path):
    places, flags = [], []
    for parameter in command.params:
        default = "" if parameter.required else f"={parameter.default!r}"
        if parameter.param_type_name == "argument":
            places.append(f"ARGUMENT{'...' if parameter.nargs == -1 else ''}{default}")
        else:
            flags += [flag + default for flag in parameter.opts]
    yield path, [*places, "*", *flags] if flags else places
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def describe(folder):
    (folder / "blueprints").mkdir()
    names = list(python_names(examples(folder)))
    surface = {name: listed for name, listed, _ in sorted(names, key=lambda entry: entry[0])}
    for part in (
        file_keys(folder),
        components(),
        codes(),
        commands(typer.main.get_command(cli.app), "adgtk-nb"),
    ):
        surface.update(part)
    return {"surface": surface, "undocumented": [name for name, _, lacking in names if lacking]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, chdir(temporary), redirect_stdout(sys.stderr):
        described = describe(Path(temporary))
    print(yaml.safe_dump(described, default_flow_style=None, sort_keys=False, width=110), end="")
