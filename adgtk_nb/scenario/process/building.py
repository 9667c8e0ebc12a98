"""Building components inside a run."""

import inspect
import pickle
import threading
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...blueprint.schema.parameter import components_in
from ...blueprint.schema.values import is_component
from ...components.component import Component
from ...components.importing import import_name, run_bootstrap
from ...components.registration import collecting
from ..context import run_context
from ..spec import InfrastructureError
from . import watching
from .leftovers import leftovers

_building = threading.RLock()


@cache
def _bootstrapped(root: Path) -> dict[tuple[str, str], Any]:
    with watching.loading(), collecting() as registered:
        run_bootstrap(root)
    return {(component.group, component.id): component.target for component in registered}


@cache
def _cell_objects(pickled: bytes) -> dict[str, Any]:
    spec = run_context().spec
    for component in (spec.agent, *spec.evaluators, *spec.nested.values()):
        if component and component.snapshot:
            component.snapshot.prepare(spec.project_root)
    try:
        with watching.loading():
            objects: dict[str, Any] = pickle.loads(pickled)
    except TypeError as error:  # as for a jinja2 Template, which can be copied and not rebuilt
        remedy = "create that object inside the function, or in the `__init__` of a class"
        raise InfrastructureError(f"a cell's object cannot be rebuilt in a run ({error}); {remedy}") from None
    leftovers.watch(objects)
    return objects


def _load(component: Component) -> Any:
    """Its class, function or object, in this process."""
    spec = run_context().spec
    with _building:
        if component.snapshot:
            watching.note_packages(component.snapshot.modules)
            return _cell_objects(spec.cell_objects)[component.id]
        registered = {} if component.builtin else _bootstrapped(spec.project_root)
        if (component.group, component.id) in registered:
            return registered[component.group, component.id]
        assert component.location
        return import_name(*component.location)


def build(component: Component) -> Any:
    """An instance of a class, or a function with its arguments bound."""
    target = _load(component)
    loaded = replace(component, target=target, described=None)
    # The plan holds plain data; here it becomes the Path, Enum or tuple that the signature asks for.
    validated = loaded.validated_arguments() if component.arguments else {}
    arguments = {name: build_nested(value) for name, value in validated.items()}
    if inspect.isclass(target):
        return target(**arguments)
    bound = partial(target, **arguments) if arguments else target
    is_function_agent = component.group == "agent" and not hasattr(bound, "solve")
    return SimpleNamespace(solve=bound) if is_function_agent else bound


def build_once(component: Component) -> Any:
    built, key = run_context().built, (component.group, component.name)
    if key not in built:
        with _building:  # the runs of a shared kernel come at once
            if key not in built:
                built[key] = build(component)
                leftovers.watch(built[key])
    return built[key]


def build_nested(value: Any) -> Any:
    """The value with each component in it built."""
    if is_component(value):
        component = run_context().spec.nested[value["factory_id"]]
        if value.get("factory_init") is False:
            return _load(component)
        return build(component.with_arguments(value.get("init_config", {})))
    if not any(components_in(value)):
        return value
    if isinstance(value, dict):
        return {key: build_nested(item) for key, item in value.items()}
    return [build_nested(item) for item in value]
