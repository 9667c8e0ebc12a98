"""The input that suits a field and its present value. What no simpler input can hold is edited as YAML."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, TypeGuard

import ipywidgets as w

from ..blueprint.files.yaml_files import parse_document
from ..blueprint.files.yaml_scalars import dump_yaml, scalar
from ..blueprint.schema.codes import Finding
from ..blueprint.schema.parameter import MISSING
from ..errors import AdgtkError
from ..formatting import brief
from .controls import Box, button, html, on_change, set_children, set_role, styled
from .form_fields import Field, id_of, values_of
from .html_elements import caption, finding_message, format_value, fragment

# Takes a function that gives the new value, or raises AdgtkError if what was typed has none.
Emit = Callable[[Callable[[], Any]], None]

_MAX_TOGGLES = 24


def key_of(field: Field, value: Any) -> str:
    """A value as text, the same for each way to spell it."""
    with suppress(ValueError):
        value = field.parameter.coerce(value)
    try:
        return format_value(value)
    except TypeError:  # no value, or a default that is no plain data
        return repr(value)


def editor(field: Field, value: Any, emit: Emit) -> w.Widget:
    if field.locked:
        return w.Text(placeholder=field.locked, tooltip=field.locked, disabled=True)
    simple = _list_editor(field, value, emit) if field.many else _single_editor(field, value, emit)
    return simple or _yaml_editor(field, value, emit)


def _single_editor(field: Field, value: Any, emit: Emit) -> w.Widget | None:
    if field.choices or field.id_key:
        return _dropdown(field, value, emit)
    if field.parameter.kind == "str" and (value in (MISSING, None) or isinstance(value, str)):
        return _text_editor(field, value, emit)
    if field.parameter.kind in ("int", "float") and not isinstance(value, list | dict | None):
        line = w.Text("" if value is MISSING else _inline(value), placeholder=_placeholder(field))
        return _emit_on_typing(line, emit, lambda typed: scalar(typed.strip()))
    return None


def _list_editor(field: Field, value: Any, emit: Emit) -> w.Widget | None:
    parameter = field.parameter
    if field.varied:
        items = values_of(field, value)
    elif value in (MISSING, None):
        items = []
    else:
        items = [value] if isinstance(value, str) else value
    if field.varied and _are_named_texts(field, items):
        return NamedTexts(field, items, emit)
    if not _is_flat_list(items, field):
        return None
    if 0 < len(field.choices) <= _MAX_TOGGLES or (field.id_key and (field.choices or items)):
        default = parameter.default if value is MISSING and isinstance(parameter.default, list) else items
        return _toggles(field, default, emit)
    of_texts = parameter.kind == "str" or "list[str]" in str(parameter.annotation)
    if field.of_component and of_texts and not field.varied:
        return _lines_editor(field, items, emit)
    hint = "" if field.varied else _placeholder(field)
    line = w.Text(", ".join(map(_inline, items)), placeholder=hint or "values, with commas between them")
    return _emit_on_typing(line, emit, lambda typed: _split(typed, of_texts), [] if field.varied else MISSING)


def _are_named_texts(field: Field, items: dict[Any, Any] | list[Any]) -> bool:
    """Whether a factor's values are texts that have names, or are so long that they should."""
    values = items.values() if isinstance(items, dict) else items
    are_texts = field.parameter.kind == "str" and all(isinstance(it, str | None) for it in values)
    return are_texts and (field.parameter.multiline or isinstance(items, dict))


def _is_flat_list(items: Any, field: Field) -> TypeGuard[list[Any]]:
    """Whether each item is a scalar or a component's id, and no other kind is wanted."""
    wants_lists = field.varied and field.parameter.kind == "list"
    if wants_lists or "dict" in str(field.parameter.annotation) or not isinstance(items, list):
        return False
    ids = [id_of(it, field.id_key) for it in items]
    return not any(isinstance(it, list | dict) or it is MISSING for it in ids)


def _lines_editor(field: Field, items: list[Any], emit: Emit) -> w.Widget | None:
    """One text on each line, since such texts as a command's arguments hold commas and braces."""
    if not all(isinstance(it, str) and it.splitlines() == [it] for it in items):
        return None
    lines = _text_area("\n".join(items), _placeholder(field) or "one on each line")
    return _emit_on_typing(lines, emit, lambda typed: [line for line in typed.splitlines() if line])


def _emit_on_typing(
    widget: w.Widget, emit: Emit, read: Callable[[str], Any], blank: Any = MISSING
) -> w.Widget:
    return on_change(widget, lambda: emit(lambda: read(widget.value) if widget.value.strip() else blank))


def _text_area(value: str, placeholder: str = "") -> w.Textarea:
    return w.Textarea(value, placeholder=placeholder, rows=min(8, value.count("\n") + 1))


def _placeholder(field: Field) -> str:
    default = field.parameter.default
    if default is MISSING or default is None:
        return field.example or ("required" if field.parameter.required else "")
    return caption(key_of(field, default))


def _text_editor(field: Field, value: Any, emit: Emit) -> w.Widget:
    """An empty box means the default, unless the blueprint came with an empty text or a null."""
    default, text = field.parameter.default, value if isinstance(value, str) else ""
    blank = value if value in ("", None) else MISSING
    placeholder = _placeholder(field) if blank is MISSING else json.dumps(blank)
    if field.parameter.multiline or "\n" in text or field.at == ("description",):
        if value is MISSING and isinstance(default, str):
            text = default
        return _emit_on_typing(_text_area(text, placeholder), emit, str, blank)
    read = str.strip if field.at[0] == "runtime" else str  # a pasted address often has a space after it
    return _emit_on_typing(w.Text(text, placeholder=placeholder), emit, read, blank)


def _yaml_editor(field: Field, value: Any, emit: Emit) -> w.Widget:
    start = "" if value is MISSING else dump_yaml(value).removesuffix("...\n")
    start = start if "|" in start else start.removesuffix("\n")  # it may belong to a block of text
    area = styled(_text_area(start, _placeholder(field) or "YAML"), "code")
    return _emit_on_typing(area, emit, _read_yaml, [] if field.varied else MISSING)


def _read_yaml(typed: str) -> Any:
    if typed.strip() in ("null", "~"):
        return None
    value = parse_document(typed).data
    is_unquoted_text = isinstance(value, str) and value and typed.strip().startswith(value)
    return typed.strip() if is_unquoted_text else value  # with what follows a `#` in it


def _inline(value: Any) -> str:
    """As it is typed between commas."""
    with suppress(AdgtkError):
        if isinstance(value, str) and parse_document(f"[{value}]").data == [value]:
            return value
    return json.dumps(value, ensure_ascii=False)


def _split(typed: str, of_texts: bool) -> list[Any]:
    in_brackets = re.fullmatch(r"\s*\[.*\]\s*", typed)
    document = parse_document(typed if in_brackets else f"[{typed}]")
    if not isinstance(document.data, list):
        raise AdgtkError("put quotes around a value that holds brackets")
    # The model 1.10 is not the number 1.1.
    pairs = zip(document.data, document.place.inside, strict=True)
    return [place.inside if of_texts and isinstance(it, int | float) else it for it, place in pairs]


def _dropdown(field: Field, value: Any, emit: Emit) -> w.Widget:
    options = {key_of(field, it): it for it in field.choices}
    default, present = field.parameter.default, id_of(value, field.id_key)
    if default is MISSING or key_of(field, default) not in options:
        options = {"": MISSING} | options
    elif present is MISSING:
        present = default
    chosen = "" if present is MISSING else key_of(field, present)
    options.setdefault(chosen, present)
    nothing = field.example or "(none)"
    dropdown = w.Dropdown(options=[(caption(key or nothing), key) for key in options], value=chosen)
    return on_change(dropdown, lambda: emit(lambda: _wrapped(field, options[dropdown.value])))


def _wrapped(field: Field, option: Any) -> Any:
    return {field.id_key: option} if field.id_key and option is not MISSING else option


def _toggles(field: Field, items: list[Any], emit: Emit) -> w.Widget:
    def key(item: Any) -> str:
        return key_of(field, id_of(item, field.id_key))

    options = {key(it): _wrapped(field, it) for it in field.choices} | {key(it): it for it in items}
    present = list(items)

    def tick(name: str) -> w.ToggleButton:
        def read() -> Any:
            # A ticked entry keeps its place and its settings.
            present[:] = [it for it in present if key(it) != name]
            if toggle.value:
                present.append(options[name])
            return list(present) if present or field.varied or field.parameter.default_in_code else MISSING

        toggle = w.ToggleButton(
            name in map(key, items), description=caption(name, 40), tooltip=caption(name, 400)
        )
        return on_change(toggle, lambda: emit(read))

    return Box("ticks", *map(tick, options))


class NamedTexts(Box):
    """A factor's long texts, each under its name in tables and plots."""

    def __init__(self, field: Field, items: dict[Any, str | None] | list[str | None], emit: Emit) -> None:
        super().__init__("stack")
        self._emit = emit
        pairs = list(items.items()) if isinstance(items, dict) else [("", it) for it in items]
        # An empty box is the same variant as leaving the parameter out, so its earlier runs are reused.
        is_optional = field.parameter.default is None and all(text != "" for _, text in pairs)
        self._blank = None if is_optional else ""
        add = button("Add a value", self._add, "button quiet")
        self.children = (*(self._entry(str(name), value or "") for name, value in pairs), add)

    def _entry(self, name: str, value: str) -> w.Box:
        def remove() -> None:
            set_children(self, [it for it in self.children if it is not entry])
            self._changed()

        name_box = on_change(w.Text(name, placeholder="name"), self._changed)
        cross = button("×", remove, "button quiet", tooltip="Remove this value")
        text = on_change(_text_area(value, "(none)"), self._changed)
        entry = Box("named", name_box, cross, text, html("note"))
        return entry

    def mark(self, findings: list[Finding], depth: int) -> list[Finding]:
        """Show each finding at the text that its key names at `depth`. Returns the others."""
        for index, (entry, (name, _)) in enumerate(zip(self.children, self._pairs(), strict=False)):
            own = [it for it in findings if it.at[depth : depth + 1] == (name or index,)]
            entry.children[3].value = fragment(*(finding_message(it, with_code=False) for it in own[:3]))
            set_role(entry, "wrong", any(it.severity == "error" for it in own))
            findings = [it for it in findings if it not in own]
        return findings

    def _pairs(self) -> list[tuple[str, str]]:
        return [(it.children[0].value.strip(), it.children[2].value) for it in self.children[:-1]]

    def _add(self) -> None:
        """A copy of the last value. It joins the blueprint when it is edited, so as not to be a repeat."""
        *entries, add = self.children
        pairs = self._pairs()
        last_name, last_text = pairs[-1] if pairs else ("first", "")
        free = next(name for n in count(len(pairs) + 1) if (name := f"value{n}") not in dict(pairs))
        self.children = (*entries, self._entry(last_name and free, last_text), add)

    def _changed(self) -> None:
        self._emit(self._read)

    def _read(self) -> Any:
        pairs = [(name, text or self._blank) for name, text in self._pairs()]
        names = [name for name, _ in pairs]
        if not any(names):
            return [value for _, value in pairs]
        if not all(names):
            raise AdgtkError("give every value a name, or none")
        if twice := [name for name in names if names.count(name) > 1]:
            raise AdgtkError(f"two values have the name {brief(twice[0])}; rename one")
        return dict(pairs)
