"""The form on screen. A line outlives each change, so that typing in it is never disturbed."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from ..blueprint.schema.codes import Finding, KeyPath
from ..blueprint.schema.parameter import MISSING
from ..errors import AdgtkError
from .controls import Box, button, html, set_children, set_role, styled
from .draft import Draft
from .field_editors import Field, editor
from .html_elements import caption, div, fragment
from .plan_viewer import finding_message

# Takes a function that changes the draft, and the path of the box that is typed in, if one is.
Edit = Callable[[Callable[[], None], KeyPath | None], None]
Placed = list[tuple[Field | None, Finding]]


class FormView(Box):
    """Empty `lines`, and the next update makes them anew."""

    def __init__(self, edit: Edit) -> None:
        super().__init__("stack")
        self._edit = edit
        self.lines: dict[Any, _Line] = {}

    def update(self, fields: list[Field], draft: Draft, placed: Placed, everything: bool) -> None:
        """A rare field shows once it has a value or a finding."""
        lines, uses = dict[Any, _Line](), Counter[str]()
        for field in fields:
            uses[field.label] += 1
            key = field.label, uses[field.label]  # not its path, which changes as a value is renamed
            findings = [finding for place, finding in placed if place is field]
            is_in_use = findings or key in self.lines or draft.get(field.at) is not MISSING
            if everything or is_in_use or not field.rare:
                is_first = not any(line.field.section == field.section for line in lines.values())
                lines[key] = self.lines.get(key) or _Line(self._edit)
                lines[key].update(field, draft, findings, field.section if is_first else "")
        self.lines = lines
        set_children(self, lines.values())


class _Line(Box):
    """`error` says why the text in its box gives no value."""

    def __init__(self, edit: Edit) -> None:
        super().__init__("field")
        self.error, self._edit, self._typing = "", edit, False
        self._shape = self._shown = ""  # what the editor was made for, and the value that it shows
        self._heading, self._label, self._note = html("heading"), html("label"), html("note")
        self._buttons = Box("actions")

    def update(self, field: Field, draft: Draft, findings: list[Finding], heading: str) -> None:
        self.field, self._draft = field, draft
        value = str(field.at[-1]) if field.kind == "name" else draft.get(field.at)
        shape = repr([field.choices, field.locked, field.placeholder, field.parameter, *field.actions])
        if shape != self._shape or (repr(value) != self._shown and not self._typing):
            self.error, box = "", styled(editor(field, deepcopy(value), self._emit), "editor")
            set_children(self._buttons, [button(name, partial(self._press, name)) for name in field.actions])
            set_children(self, [self._heading, self._label, box, self._buttons, self._note])
        self._shape, self._shown = shape, repr(value)
        self._heading.value, self._label.value = heading, fragment(caption(field.label))
        messages = fragment(*(finding_message(finding, with_code=False) for finding in findings[:3]))
        note = div("message bad", self.error) or messages or div("help", caption(field.parameter.help, 400))
        self._note.value = fragment(note, field.note)
        set_role(self, "wrong", self.error or any(finding.severity == "error" for finding in findings))
        set_role(self, "varied", field.varied)
        set_role(self, "inner", field.at[:2] == ("factors", "dimensions") and not field.varied)

    def _press(self, name: str) -> None:
        self._edit(self.field.actions[name], None)

    def _emit(self, read: Callable[[], Any]) -> None:
        def change() -> None:
            try:
                self.error = ""
                self._draft.store(self.field.at, read(), is_name=self.field.kind == "name")
            except AdgtkError as error:
                self.error = getattr(error, "message", str(error))

        self._typing = True
        self._edit(change, None if self.field.choices else self.field.at)
        self._typing = False


def place_findings(findings: list[Finding], fields: list[Field], draft: Draft) -> Placed:
    """Each finding with the field to mend. If that only needs filling in, the field's own words say so."""
    empty = [field for field in fields if field.ask and not field.locked and draft.get(field.at) is MISSING]
    asked, placed = {field.at: field for field in empty if field.needed}, Placed()
    for finding in findings:
        at, lacking = finding.at, [field for field in empty if _is_for_lack_of(field, finding)]
        around = [field for field in fields if at[: len(field.at)] == field.at and field.kind != "name"]
        within = [field for field in fields if at and field.at[: len(at)] == at]
        if lacking and finding.severity == "error":
            asked[lacking[0].at] = lacking[0]
        else:
            placed.append((around[-1] if around else next(iter(within), None), finding))
    return [*((field, Finding("", field.ask)) for field in asked.values()), *placed]


def _is_for_lack_of(field: Field, finding: Finding) -> bool:
    if field.at[:2] == ("dataset", "columns"):
        # The plan has these under the agent or the evaluator that needs the column.
        message = finding.message.replace("`", "'")
        return "dataset.columns" in message and f"'{field.at[2]}'" in message
    is_required = field.parameter.required or field.needed
    return is_required and finding.at in (field.at, field.at[:-1])
