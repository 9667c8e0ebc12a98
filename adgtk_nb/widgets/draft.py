"""A half-made blueprint: plain data that is edited by key path, and the YAML text that it came from."""

from collections.abc import Iterator
from copy import deepcopy
from functools import reduce
from itertools import count
from operator import getitem
from typing import Any

from ..blueprint.files.yaml_files import parse_document
from ..blueprint.schema.blueprint import Blueprint
from ..blueprint.schema.codes import KeyPath
from ..blueprint.schema.object_ids import object_ids
from ..blueprint.schema.parameter import MISSING, Parameter
from ..blueprint.schema.validation import as_list
from ..blueprint.schema.values import is_component
from ..errors import AdgtkError
from ..studies.display_names import value_name
from .yaml_edits import edit_yaml

DIMENSIONS = ("factors", "dimensions")
AGENT_ID = ("agent", "id")
SERVER_KEYS = ["base_url", "api_key_env", "api"]
_MAIN_KEYS = {"agent": "id", "runtime": "id", "dataset": "id", "stop_early": "goal"}


class Draft:
    """No edit touches a rule that names a value, such as `baseline`, except that `fix` ends its own."""

    def __init__(self, data: Any, source: str = "") -> None:
        self.data = _in_full(data)
        self.source, self.error = source, ""  # the text last opened or typed, and why it cannot be read
        self._objects = {id: id for id in object_ids(self.data)}

    def get(self, at: KeyPath, default: Any = MISSING) -> Any:
        try:
            return reduce(getitem, at, self.data)
        except (LookupError, TypeError):
            return default

    def mapping(self, at: KeyPath) -> dict[Any, Any]:
        value = self.get(at)
        return value if isinstance(value, dict) else {}

    def set(self, at: KeyPath, value: Any) -> None:
        """MISSING removes the key, and the mappings that this leaves empty."""
        parent = self.get(at[:-1])
        if value is not MISSING:
            if not (isinstance(parent, dict) or (isinstance(parent, list) and isinstance(at[-1], int))):
                self.set(at[:-1], {})
            self.get(at[:-1])[at[-1]] = self._with_objects(value, at[-1])
        elif self.get(at) is not MISSING:
            del parent[at[-1]]
            if at[:-1] and parent == {}:
                self.set(at[:-1], MISSING)

    def read(self, source: str) -> None:
        """Text that cannot be read is kept, and the data stays as it was."""
        self.source, self.error = source, ""
        try:
            self.data = self._with_objects(_in_full(parse_document(source).data))
        except AdgtkError as error:
            self.error = f"line {getattr(error, 'line', None) or 1}: {error}"

    def _with_objects(self, value: Any, key: Any = None) -> Any:
        """A copy in which the name of a function or DataFrame from a cell means that object again."""
        if isinstance(value, dict):
            return {name: self._with_objects(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self._with_objects, value))
        is_id = key in ("id", "factory_id") and isinstance(value, str)
        return self._objects.get(value, value) if is_id else value

    def keys_beside(self, taken: list[KeyPath], at: KeyPath = ()) -> Iterator[KeyPath]:
        """The paths of all the data that lies under none of those `taken`."""
        for key in self.mapping(at):
            path = (*at, key)
            if path in taken:
                continue
            if self.mapping(path) and any(other[: len(path)] == path for other in taken):
                yield from self.keys_beside(taken, path)
            elif self.get(path) != {}:
                yield path

    @property
    def text(self) -> str:
        """The source with the form's changes in it."""
        return self.source if self.error else edit_yaml(self.source, self.data, _shortest)

    def store(self, at: KeyPath, value: Any, is_name: bool) -> None:
        """Set the value `at`, or its name. Choosing no dataset removes its other keys too."""
        named = self.mapping(at[:-1])
        if not is_name:
            is_main_key = at in [AGENT_ID, ("dataset", "id"), ("stop_early", "goal")]
            self.set(at[:-1] if value is MISSING and is_main_key else at, value)
        elif value is MISSING or (value != at[-1] and value in named):
            raise AdgtkError("give each value a name of its own")
        else:
            self.set(at[:-1], {value if name == at[-1] else name: item for name, item in named.items()})

    def vary(self, factor: str, parameter: Parameter, at: KeyPath) -> None:
        """Start a factor from every declared value, or else from the one that is `at` or the default."""
        default = parameter.default if isinstance(parameter.default, str | int | float) else None
        present = self.get(at, default)
        values: Any = list(parameter.declared_values) or ([] if present is None else [present])
        if parameter.group == "tool":
            values = {"without": [], "with": present} if present else {"without": []}
        elif parameter.multiline:
            values = {"first": present}
        self.set(at, MISSING)
        self.set((*DIMENSIONS, factor), values)

    def vary_server(self) -> None:
        """Make the models named values of the factor `agent`, each with its own address, key and API."""
        server = {key: value for key, value in self.mapping(("runtime",)).items() if key in SERVER_KEYS}
        one, several = ("agent", "config", "model"), (*DIMENSIONS, "agent.model")
        models = values_of(Parameter("model"), self.get(several, None) or [self.get(one, None)])
        named = models if isinstance(models, dict) else {model or "first": model for model in models}
        for name, model in named.items():
            config = ({"model": model} if model else {}) | server
            self.set((*DIMENSIONS, "agent", name), {"id": self.get(AGENT_ID), "config": config})
        for at in [one, several, AGENT_ID, *(("runtime", key) for key in server)]:
            self.set(at, MISSING)

    def fix(self, factor: str, parameter: Parameter, at: KeyPath) -> None:
        """End a factor. Its value in the baseline, or else its first, becomes the one `at`."""
        given = values_of(parameter, self.get((*DIMENSIONS, factor)))
        pairs = given.items() if isinstance(given, dict) else zip(given, given, strict=True)
        named = {value_name(name): value for name, value in pairs}
        baseline = ("factors", "baseline", factor)
        value = named.get(value_name(self.get(baseline, None)), next(iter(named.values()), None))
        self.set((*DIMENSIONS, factor), MISSING)
        self.set(baseline, MISSING)
        if at == AGENT_ID and isinstance(value, dict):
            for key, argument in (value.get("config") or value.get("init_config") or {}).items():
                self.set(("runtime", key) if key in SERVER_KEYS else ("agent", "config", key), argument)
            value = value.get("id", value.get("factory_id"))
        if at == ("runtime", "id") and isinstance(value, dict):
            self.set(("runtime",), self.mapping(("runtime",)) | value)
        elif at[0] != "dimension" and value is not None:
            self.set(at, value)

    def add_value(self, at: KeyPath) -> None:
        """A copy of the last named value. The plan refuses the repeat until it is edited."""
        named = self.mapping(at)
        free = next(f"value{n}" for n in count(len(named) + 1) if f"value{n}" not in named)
        named[free] = deepcopy(list(named.values())[-1])


def values_of(parameter: Parameter, given: Any) -> dict[Any, Any] | list[Any]:
    """The values that a factor's entry means."""
    if given is None:
        return list(parameter.declared_values)
    return given if isinstance(given, list | dict) and not is_component(given) else [given]


def _in_full(data: Any) -> dict[str, Any]:
    """One spelling for each thing, so that a field has one path."""

    def spelled_out(value: Any, main_key: str = "id") -> Any:
        return {main_key: str(value)} if isinstance(value, str | int | float) else value

    if not isinstance(data, dict):
        raise AdgtkError("a blueprint is lines of `key: value`, such as `agent: chat`")
    try:
        given = deepcopy(Blueprint.from_shorthand(data))
    except ValueError as error:
        raise AdgtkError(str(error)) from None
    keys = {key: value for key, value in given.items() if value is not None}
    keys |= {key: spelled_out(keys[key], main) for key, main in _MAIN_KEYS.items() if key in keys}
    if isinstance(as_list(keys.get("evaluators")), list):
        keys["evaluators"] = list(map(spelled_out, as_list(keys["evaluators"])))
    return keys


def _shortest(data: Any) -> dict[str, Any]:
    """As `Blueprint` spells it, if it fits the schema."""
    try:
        return Blueprint.parse(_in_full(data)).to_dict()
    except AdgtkError:
        return _in_full(data)
