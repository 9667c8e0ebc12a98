"""What the form's fields and buttons do to the draft. None of them touches a rule that names a value."""

from copy import deepcopy
from itertools import count
from typing import Any

from ..blueprint.schema.codes import KeyPath
from ..blueprint.schema.parameter import MISSING, Parameter
from ..blueprint.schema.values import is_component
from ..errors import AdgtkError
from ..studies.display_names import value_name
from .draft import DIMENSIONS, Draft

SERVER_KEYS = ["base_url", "api_key_env", "api"]
AGENT_ID = ("agent", "id")


def store(draft: Draft, at: KeyPath, value: Any, is_name: bool) -> None:
    """Set a field's value, or the name of the value `at`. Choosing no dataset removes its other keys too."""
    named = draft.mapping(at[:-1])
    if not is_name:
        is_main_key = at in [AGENT_ID, ("dataset", "id"), ("stop_early", "goal")]
        draft.set(at[:-1] if value is MISSING and is_main_key else at, value)
    elif value is MISSING or (value != at[-1] and value in named):
        raise AdgtkError("give each value a name of its own")
    else:
        draft.set(at[:-1], {value if name == at[-1] else name: item for name, item in named.items()})


def values_of(parameter: Parameter, given: Any) -> dict[Any, Any] | list[Any]:
    """The values that a factor's entry means."""
    if given is None:
        return list(parameter.declared_values)
    return given if isinstance(given, list | dict) and not is_component(given) else [given]


def vary(draft: Draft, factor: str, parameter: Parameter, at: KeyPath) -> None:
    """Start a factor from every declared value, or else from the one that is `at` or the default."""
    default = parameter.default if isinstance(parameter.default, str | int | float) else None
    present = draft.get(at, default)
    values: Any = list(parameter.declared_values) or ([] if present is None else [present])
    if parameter.group == "tool":
        values = {"without": [], "with": present} if present else {"without": []}
    elif parameter.multiline:
        values = {"first": present}
    draft.set(at, MISSING)
    draft.set((*DIMENSIONS, factor), values)


def vary_server(draft: Draft) -> None:
    """Make the models named values of the factor `agent`, each with its own address, key and API."""
    server = {key: value for key, value in draft.mapping(("runtime",)).items() if key in SERVER_KEYS}
    one, several = ("agent", "config", "model"), (*DIMENSIONS, "agent.model")
    models = values_of(Parameter("model"), draft.get(several, None) or [draft.get(one, None)])
    named = models if isinstance(models, dict) else {model or "first": model for model in models}
    for name, model in named.items():
        config = ({"model": model} if model else {}) | server
        draft.set((*DIMENSIONS, "agent", name), {"id": draft.get(AGENT_ID), "config": config})
    for at in [one, several, AGENT_ID, *(("runtime", key) for key in server)]:
        draft.set(at, MISSING)


def fix(draft: Draft, factor: str, parameter: Parameter, at: KeyPath) -> None:
    """End a factor. Its value in the baseline, or else its first, becomes the one `at`."""
    given = values_of(parameter, draft.get((*DIMENSIONS, factor)))
    pairs = given.items() if isinstance(given, dict) else zip(given, given, strict=True)
    named = {value_name(name): value for name, value in pairs}
    baseline = ("factors", "baseline", factor)
    value = named.get(value_name(draft.get(baseline, None)), next(iter(named.values()), None))
    draft.set((*DIMENSIONS, factor), MISSING)
    draft.set(baseline, MISSING)
    if at == AGENT_ID and isinstance(value, dict):
        for key, argument in (value.get("config") or value.get("init_config") or {}).items():
            draft.set(("runtime", key) if key in SERVER_KEYS else ("agent", "config", key), argument)
        value = value.get("id", value.get("factory_id"))
    if at == ("runtime", "id") and isinstance(value, dict):
        draft.set(("runtime",), draft.mapping(("runtime",)) | value)
    elif at[0] != "dimension" and value is not None:
        draft.set(at, value)


def add_value(draft: Draft, at: KeyPath) -> None:
    """A copy of the last named value. The plan refuses the repeat until it is edited."""
    named = draft.mapping(at)
    free = next(f"value{n}" for n in count(len(named) + 1) if f"value{n}" not in named)
    named[free] = deepcopy(list(named.values())[-1])
