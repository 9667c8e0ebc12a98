"""A field, and the input that suits it and its value. What no simpler input can hold is edited as YAML."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import ipywidgets as w

from ..blueprint.files.yaml_files import parse_document
from ..blueprint.files.yaml_scalars import dump_yaml, scalar
from ..blueprint.schema.codes import KeyPath
from ..blueprint.schema.parameter import MISSING, Parameter
from ..errors import AdgtkError
from ..studies.display_names import value_name
from .controls import Box, on_change, styled
from .draft import DIMENSIONS, values_of
from .html_elements import caption

# Takes a function that gives the new value, or raises AdgtkError if what was typed has none.
Emit = Callable[[Callable[[], Any]], None]
TEXT = Parameter("", str)


@dataclass(frozen=True)
class Field:
    """One line of the form."""

    at: KeyPath
    label: str
    parameter: Parameter = TEXT
    options: tuple[Any, ...] = ()
    example: str = ""  # shown while it has no value and no default
    id_key: str = ""  # if each of its values is a mapping, the key under which it holds the option
    kind: str = ""  # the `name` or the `text` of a factor's named value, or `other` for any other key
    section: str = ""
    actions: Mapping[str, Callable[[], None]] = field(default_factory=dict)  # its buttons
    locked: str = ""  # why nothing can be typed here
    rare: bool = False  # shown only under All fields, unless it has a value or a finding
    ask: str = ""  # what to say if the plan is refused because it is empty
    needed: bool = False  # to run, though the plan would do without it
    note: str = ""  # HTML below it

    @property
    def varied(self) -> bool:
        return self.at[:-1] == DIMENSIONS

    @property
    def choices(self) -> tuple[Any, ...]:
        return self.options or self.parameter.declared_values

    @property
    def placeholder(self) -> str:
        default = self.parameter.default
        return caption(value_name(default)) if isinstance(default, str | int | float) else self.example

    def name_of(self, value: Any) -> str:
        """An option as text, the same for each way to spell it."""
        if self.id_key:
            return str(value.get(self.id_key) if isinstance(value, dict) else value)
        with suppress(ValueError):
            value = self.parameter.coerce(value)
        return value_name(value)


def editor(field: Field, value: Any, emit: Emit) -> w.Widget:
    kind = field.parameter.kind
    if field.locked:
        return w.Text(placeholder=field.locked, tooltip=field.locked, disabled=True)
    if field.varied or kind == "list":
        return _list_editor(field, value, emit) or _yaml_editor(field, value, emit)
    if field.choices:
        return _dropdown(field, value, emit)
    if kind == "str" and (value is MISSING or isinstance(value, str | None)):
        return _text_editor(field, value, emit)
    if kind in ("int", "float") and not isinstance(value, list | dict | None):
        line = w.Text("" if value is MISSING else _inline(value), placeholder=field.placeholder)
        return _typed(line, emit, lambda text: scalar(text.strip()))
    return _yaml_editor(field, value, emit)


def _typed(box: w.Widget, emit: Emit, read: Callable[[str], Any], blank: Any = MISSING) -> w.Widget:
    return on_change(box, lambda: emit(lambda: read(box.value) if box.value.strip() else blank))


def _text_area(text: str, placeholder: str) -> w.Textarea:
    return w.Textarea(text, placeholder=placeholder, rows=min(8, text.count("\n") + 1))


def _text_editor(field: Field, value: Any, emit: Emit) -> w.Widget:
    """An empty box means the default, unless it came as an empty text or a null. A named value stays."""
    default = field.parameter.default
    blank = value if value in ("", None) else MISSING
    if field.kind == "text" and blank is MISSING:
        blank = None if default is None else ""
    text = value if isinstance(value, str) else ""
    if field.parameter.multiline or "\n" in text:
        text = default if value is MISSING and isinstance(default, str) else text
        return _typed(_text_area(text, field.placeholder if blank is MISSING else "(none)"), emit, str, blank)
    line = w.Text(text, placeholder=field.placeholder, continuous_update=field.kind != "name")
    return _typed(line, emit, _one_address if field.at[-1] == "base_url" else str, blank)


def _one_address(text: str) -> str:
    if re.search(r"[,;\s]", text.strip()):
        raise AdgtkError("give one address; for a second server, press Vary or Add a value")
    return text.strip()


def _yaml_editor(field: Field, value: Any, emit: Emit) -> w.Widget:
    text = "" if value is MISSING else dump_yaml(value).removesuffix("...\n")
    text = text if "|" in text else text.removesuffix("\n")  # the line end may belong to a block of text
    area = styled(_text_area(text, field.placeholder or "YAML"), "code")
    area.continuous_update = field.kind != "other"  # such a field goes once it is empty
    return _typed(area, emit, _read_yaml, [] if field.varied and field.kind != "other" else MISSING)


def _read_yaml(text: str) -> Any:
    if text.strip() in ("null", "~"):
        return None
    value = parse_document(text).data
    is_unquoted_text = isinstance(value, str) and value and text.strip().startswith(value)
    return text.strip() if is_unquoted_text else value  # with what follows a `#` in it


def _list_editor(field: Field, value: Any, emit: Emit) -> w.Widget | None:
    parameter = field.parameter
    if value is MISSING:
        value = parameter.default if isinstance(parameter.default, list) else []
    items = values_of(parameter, value)
    is_nested = not field.id_key and any(isinstance(item, list | dict) for item in items)
    if isinstance(items, dict) or is_nested or (field.varied and parameter.kind == "list"):
        return None
    if field.choices or field.id_key:
        return _ticks(field, items, emit) if len(set(map(field.name_of, items))) == len(items) else None
    line = w.Text(", ".join(map(_inline, items)), placeholder="values, with commas between them")
    of_texts = parameter.kind == "str" or "list[str]" in str(parameter.annotation)
    return _typed(line, emit, lambda text: _split(text, of_texts), [] if field.varied else MISSING)


def _inline(value: Any) -> str:
    """As it is typed between commas."""
    with suppress(AdgtkError):
        if isinstance(value, str) and parse_document(f"[{value}]").data == [value]:
            return value
    return json.dumps(value, ensure_ascii=False)


def _split(text: str, of_texts: bool) -> list[Any]:
    document = parse_document(text if re.fullmatch(r"\s*\[.*\]\s*", text) else f"[{text}]")
    if not isinstance(document.data, list):
        raise AdgtkError("put quotes around a value that holds brackets")
    pairs = zip(document.data, document.place.inside, strict=True)
    # The model 1.10 is not the number 1.1.
    return [place.inside if of_texts and isinstance(value, int | float) else value for value, place in pairs]


def _dropdown(field: Field, value: Any, emit: Emit) -> w.Widget:
    """The first entry leaves the key out. A value that is no option is listed too."""
    chosen = "" if value is MISSING else field.name_of(value)
    options = {"": MISSING} | {field.name_of(each): each for each in field.choices} | {chosen: value}
    nothing = f"({field.placeholder or 'none'})"
    dropdown = w.Dropdown(options=[(caption(name or nothing), name) for name in options], value=chosen)
    return on_change(dropdown, lambda: emit(lambda: options[dropdown.value]))


def _ticks(field: Field, items: list[Any], emit: Emit) -> w.Widget:
    """The value is always what is ticked, in the order that is shown."""
    ticked = {field.name_of(item): item for item in items}
    options = {field.name_of(each): {field.id_key: each} if field.id_key else each for each in field.choices}
    in_order = list(ticked) == [name for name in options if name in ticked]
    options = options | ticked if in_order else ticked | options | ticked
    toggles = {name: w.ToggleButton(name in ticked, description=caption(name, 40)) for name in options}

    def read() -> Any:
        values = [options[name] for name, toggle in toggles.items() if toggle.value]
        return values if values or field.varied or field.parameter.default_in_code else MISSING

    return Box("ticks", *(on_change(toggle, lambda: emit(read)) for toggle in toggles.values()))
