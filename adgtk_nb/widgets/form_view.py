"""The form on screen. A line outlives each change, so that typing in it is never disturbed."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

from ..blueprint.schema.codes import Finding, KeyPath
from ..blueprint.schema.parameter import MISSING, Parameter
from ..blueprint.schema.values import as_text
from ..errors import AdgtkError
from .controls import Box, button, html, set_children, set_visible, styled
from .draft import Draft
from .field_editors import NamedTexts, editor
from .form_fields import Field, Form, column_names, id_of
from .html_elements import caption, css_classes, div, finding_message, fragment, table, tag

UNREADABLE: Any = object()  # passed as the value of a field whose text gives none
_COLUMNS_SHOWN = 12


class FormView(Box):
    """`edited(field, value)` is called for a new value, and `toggled(field)` for Vary and Fix."""

    def __init__(self, edited: Callable[[Field, Any], None], toggled: Callable[[Field], None]) -> None:
        super().__init__("stack")
        self._edited, self._toggled = edited, toggled
        self._sections: dict[str, _Section] = {}

    def _unreadable_lines(self) -> list["_Line"]:
        return [line for section in self._sections.values() for line in section.lines.values() if line.error]

    @property
    def unreadable(self) -> list[str]:
        """The labels of the fields whose text gives no value."""
        return [line.field.label for line in self._unreadable_lines()]

    def discard_unreadable(self, at: object) -> None:
        for line in self._unreadable_lines():
            if line.field.at == at:
                line.shown = None

    def update(self, form: Form, draft: Draft, findings: list[Finding]) -> None:
        findings_at = _findings_by_field(findings, form.fields, draft)
        for title, fields in form.sections.items():
            if title not in self._sections:
                self._sections[title] = _Section(title, lambda: _Line(self._edited, self._toggled))
            self._sections[title].update(fields, draft, findings_at)
        self.children = tuple(self._sections.values())


class _Section(Box):
    """A rare field shows while the section is unfolded, and once it has a value or a finding."""

    def __init__(self, title: str, new_line: Callable[[], "_Line"]) -> None:
        self.lines: dict[KeyPath, _Line] = {}
        self._new_line, self._unfolded = new_line, False
        self._fold, self._body = button("", self._toggle, "button quiet"), Box("stack")
        super().__init__("stack", Box("line heading", html("grow", fragment(title)), self._fold), self._body)

    def _toggle(self) -> None:
        self._unfolded = not self._unfolded
        self.update(*self._state, tidy=True)

    def update(
        self, fields: list[Field], draft: Draft, findings_at: dict[KeyPath, list[Finding]], tidy: bool = False
    ) -> None:
        self._state = fields, draft, findings_at
        lines = {}
        for field in fields:
            value = draft.get(field.at)
            key = ("factor", field.factor) if field.factor else field.at
            needed = not field.rare or value is not MISSING or field.at in findings_at
            if needed or self._unfolded or (key in self.lines and not tidy):
                lines[key] = self.lines.get(key) or self._new_line()
                lines[key].update(field, value, findings_at.get(field.at, []))
        self.lines = lines
        set_children(self._body, lines.values())
        hidden = len(fields) - len(lines)
        self._fold.description = "Fewer" if self._unfolded else f"{hidden} more"
        set_visible(self._fold, self._unfolded or hidden)
        set_visible(self, fields)


class _Line(Box):
    field: Field

    def __init__(self, edited: Callable[[Field, Any], None], toggled: Callable[[Field], None]) -> None:
        self.error = ""
        self.shown: Any = None  # what the editor was made for, and the value that it shows
        self._edited, self._typing = edited, False
        self._label, self._note = html("label"), html("note")
        self._switch = button("Vary", lambda: toggled(self.field), "button vary")
        super().__init__("field")

    def update(self, field: Field, value: Any, findings: list[Finding]) -> None:
        self.field = field
        parameter = field.parameter
        shape = repr([field.at, field.choices, field.locked, parameter.annotation, parameter.default])
        wanted = shape, repr(value if field.many else id_of(value, field.id_key))
        if wanted != self.shown and not (self._typing and shape == self.shown[0]):
            self.error = ""
            made = styled(editor(field, deepcopy(value), self._emit), "editor")
            set_children(self, [self._label, made, self._switch, self._note])
        self.shown = wanted
        self._label.value = fragment(caption(field.label))
        self._switch.description = "Fix" if field.varied else "Vary"
        self._switch.tooltip = "Keep one value" if field.varied else "Make it a factor with several values"
        set_visible(self._switch, field.factor)
        if isinstance(texts := self.children[1], NamedTexts):
            findings = texts.mark(findings, len(field.at))
        messages = [finding_message(it, with_code=False) for it in findings[:3]]
        note = div("message bad", self.error) or fragment(*messages) or _help(field.parameter)
        self._note.value = fragment(note, _first_rows(field.rows))
        roles = f"field depth{min(field.depth, 3)}"
        if field.varied:
            roles += " varied"
        if self.error or any(it.severity == "error" for it in findings):
            roles += " wrong"
        self._dom_classes = css_classes(roles)

    def _emit(self, read: Callable[[], Any]) -> None:
        try:
            value, self.error = read(), ""
        except AdgtkError as error:
            value, self.error = UNREADABLE, getattr(error, "message", str(error))
        self._typing = True
        try:
            self._edited(self.field, value)
        finally:
            self._typing = False


def _findings_by_field(
    findings: list[Finding], fields: list[Field], draft: Draft
) -> dict[KeyPath, list[Finding]]:
    """Each finding goes to the field that holds its key, else to one within the key or near it."""
    placed: dict[KeyPath, list[Finding]] = {}
    for finding in findings:
        at = finding.at
        around = sorted((it for it in fields if at[: len(it.at)] == it.at), key=lambda it: -len(it.at))
        within = [it for it in fields if at and it.at[: len(at)] == at]
        near = [it for it in fields if at and (it.fixed_at or it.at)[0] == at[0]]
        # A missing argument has no key, so its finding has that of the arguments as a whole.
        missing = [it for it in within if it.parameter.required and draft.get(it.at) is MISSING]
        unmarked = [it for it in missing if it.at not in placed and not it.locked]
        if candidates := [*unmarked, *around, *within, *near]:
            placed.setdefault(candidates[0].at, []).append(finding)
    return placed


def _first_rows(rows: Sequence[dict[str, Any]]) -> str:
    names = column_names(rows)[:_COLUMNS_SHOWN]
    cells = [[caption(as_text(row.get(name, "")), 60) for name in names] for row in rows]
    return table(names, cells, "rows")


def _help(parameter: Parameter) -> str:
    limits = {"at least": parameter.minimum, "at most": parameter.maximum}
    bounds = [f"{word} {limit:g}" for word, limit in limits.items() if limit is not None]
    text = parameter.help
    if bounds:
        text += f" {', '.join(bounds).capitalize()}."
    pieces = caption(text.strip(), 400).split("`")  # every second one was in backticks
    return div("help", *(tag("code", piece) if index % 2 else piece for index, piece in enumerate(pieces)))
