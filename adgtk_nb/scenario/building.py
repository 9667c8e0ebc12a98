"""Building components inside a run."""

import inspect
import threading
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..blueprint.schema.values import is_component
from ..components.importing import from_source, import_name, run_bootstrap
from ..components.registration import collecting
from ..components.signatures import signature_parameters
from .build_requests import BuildRequest, Locator
from .context import run_context

_building = threading.RLock()


@cache
def _bootstrapped(root: Path) -> dict[tuple[str, str], Any]:
    with from_source(root), collecting() as made:
        run_bootstrap(root)
    return {(registration.group, registration.id): registration.target for registration in made}


def _locate(locator: Locator) -> Any:
    root = run_context().spec.project_root
    with _building:
        if locator.snapshot:
            return locator.snapshot.load(root)
        if not locator.builtin and (found := _bootstrapped(root).get((locator.group, locator.id))):
            return found
        with from_source(root):
            return import_name(locator.module, locator.qualname)


def build(request: BuildRequest) -> Any:
    """An instance of a class, or a function with its arguments bound."""
    target = _locate(request.locator)
    parameters, _ = signature_parameters(target, request.locator.group)
    arguments = {}
    for name, value in request.arguments.items():
        built = build_nested(value)
        # The plan holds plain data; here it becomes the Path, Enum or tuple that the signature asks for.
        arguments[name] = parameters[name].convert(value) if name in parameters and built is value else built
    if inspect.isclass(target):
        return target(**arguments)
    bound = partial(target, **arguments) if arguments else target
    is_function_agent = request.locator.group == "agent" and not hasattr(bound, "solve")
    return SimpleNamespace(solve=bound) if is_function_agent else bound


def build_once(request: BuildRequest) -> Any:
    built, key = run_context().built, (request.locator.group, request.name)
    if key not in built:
        with _building:  # the runs of a shared kernel come at once
            if key not in built:
                built[key] = build(request)
    return built[key]


def build_nested(value: Any) -> Any:
    """The value with each component in it built; the very same object if it holds none."""
    if is_component(value):
        locator = run_context().spec.nested[value["factory_id"]]
        if value.get("factory_init") is False:
            return _locate(locator)
        return build(BuildRequest(locator.id, locator, value.get("init_config", {})))
    if not isinstance(value, dict | list):
        return value
    items = list(value.values()) if isinstance(value, dict) else value
    built = [build_nested(item) for item in items]
    if all(new is old for new, old in zip(built, items, strict=True)):
        return value
    return dict(zip(value, built, strict=True)) if isinstance(value, dict) else built
