"""Building components inside a run."""

import inspect
import threading
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..blueprint.schema.parameter import components_in
from ..blueprint.schema.values import is_component
from ..components.component import Component
from ..components.importing import from_source, import_name, run_bootstrap
from ..components.registration import collecting
from .context import run_context

_building = threading.RLock()


@cache
def _bootstrapped(root: Path) -> dict[tuple[str, str], Any]:
    with from_source(root), collecting() as registered:
        run_bootstrap(root)
    return {(component.group, component.id): component.target for component in registered}


def _load(component: Component) -> Any:
    """Its class, function or object, in this process."""
    root = run_context().spec.project_root
    with _building:
        if component.snapshot:
            return component.snapshot.load(root)
        if not component.builtin and (found := _bootstrapped(root).get((component.group, component.id))):
            return found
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
