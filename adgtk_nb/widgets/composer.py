"""The composer: a form for a blueprint, with its plan beside it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as w

from .. import definition_files, frontend
from ..errors import AdgtkError
from ..planning.plan import Plan
from ..project import Project, Source
from ..schema.blueprint import DEFAULT_SCENARIO, Blueprint
from ..schema.codes import FileError
from ..schema.yaml_files import parse_document, read_document
from ..schema.yaml_scalars import dump_yaml
from . import draft_edits
from .controls import View, box, button, html, on_change, set_visible, styled
from .draft import Draft
from .form_fields import Field, Form
from .form_view import UNREADABLE, FormView
from .html_elements import div
from .plan_viewer import PlanPanel
from .save_controls import SaveControls

if TYPE_CHECKING:
    from ..running.execution import Execution


class Composer(View):
    """A form for a blueprint. The plan beside it follows each change, and can be run from there.

    Args:
        lab: the project.
        blueprint: what to start from: a name, a path, a `Blueprint` or a mapping of its keys.

    Example:
        composer = Composer(lab, "spelling")
        composer            # then, in a later cell: composer.blueprint, composer.plan
    """

    def __init__(self, lab: Project, blueprint: Source | None = None) -> None:
        super().__init__()
        name, data = _load(lab, blueprint)
        self._lab, self._draft, self._name = lab, Draft(data), name
        self._saver = SaveControls(lab, "blueprints", name, lambda: self.blueprint, self._guard)
        self._form = FormView(self._guard(self._edit), self._guard(self._toggle))
        self._yaml, self._yaml_note = styled(w.Textarea(rows=24), "code"), html("note")
        self._yaml_written, self._yaml_error = "", ""
        self._source = box("stack hidden", self._yaml_note, self._yaml)
        self._panel = PlanPanel(lab, self._replan, self._guard)
        self._undo_button = button("Undo", self._guard(self._undo_change), "button quiet")
        self._mode = styled(w.ToggleButtons(options=["Form", "YAML"]), "tabs")
        on_change(self._mode, self._guard(self._redraw))
        on_change(self._yaml, self._guard(self._edit_yaml))
        on_change(self._saver.name_box, self._guard(self._replan))
        self._lay_out(
            box("line toolbar", *self._saver.controls, self._undo_button, self._mode),
            self._saver.question,
            self._notice,
            box("panes", box("stack form", self._form, self._source), self._panel),
        )
        self._replan()

    @property
    def blueprint(self) -> Blueprint:
        """What the form holds. It raises while a value does not fit the schema."""
        if unreadable := self._unreadable():
            raise AdgtkError(unreadable)
        return Blueprint.parse(self._draft.data)

    @property
    def plan(self) -> Plan:
        """The plan that is shown, valid or not."""
        return self._panel.plan

    @property
    def execution(self) -> "Execution | None":
        """What the Run button last started."""
        return self._panel.execution

    def _unreadable(self) -> str:
        labels = ["the YAML"] if self._yaml_error else self._form.unreadable
        return f"what is typed in {labels[0]} cannot be read; fix that first" if labels else ""

    def _replan(self) -> None:
        try:
            self._name, problem = self._saver.name, ""
        except AdgtkError as error:
            problem = str(error)
        plan = self._lab.plan(self._draft.data, name=self._name)
        form = Form(self._draft, frontend.factory(self._lab), plan.findings)
        self._form.update(form, self._draft, plan.findings)
        self._panel.update(plan, problem or self._unreadable())
        self._undo_button.disabled = not self._draft.can_undo

    def _changed(self) -> None:
        self._saver.changed()
        self._replan()

    def _edit(self, field: Field, value: Any) -> None:
        if value is not UNREADABLE:
            self._draft.checkpoint(None if field.choices else field.at)
            draft_edits.set_value(self._draft, frontend.factory(self._lab), field, value)
        self._changed()

    def _toggle(self, field: Field) -> None:
        self._draft.checkpoint()
        if field.varied:
            draft_edits.fix(self._draft, field)
        else:
            draft_edits.vary(self._draft, field)
        self._changed()

    def _undo_change(self) -> None:
        self._draft.undo()
        self._saver.changed()
        self._redraw()

    def _redraw(self) -> None:
        """Show the draft again, as a form or as YAML. Text that could not be read is discarded."""
        try:
            data = Blueprint.parse(self._draft.data).to_dict()
        except AdgtkError:
            data = self._draft.data
        self._yaml_error = self._yaml_note.value = ""
        self._yaml.value = self._yaml_written = dump_yaml(data)
        self._form.discard_unreadable()
        set_visible(self._form, self._mode.value == "Form")
        set_visible(self._source, self._mode.value == "YAML")
        self._replan()

    def _edit_yaml(self) -> None:
        if self._yaml.value == self._yaml_written:
            return
        self._yaml_written, self._yaml_error = self._yaml.value, ""
        try:
            data = parse_document(self._yaml.value).data
            self._draft.checkpoint("yaml")
            self._draft.replace(data)
        except AdgtkError as error:
            line = error.line if isinstance(error, FileError) else None
            self._yaml_error = f"line {line}: {error}" if line else str(error)
        self._yaml_note.value = div("message bad", self._yaml_error)
        self._changed()


def _load(lab: Project, source: Source | None) -> tuple[str, Any]:
    """The experiment's name and the blueprint's keys."""
    if source is None:
        own = [id for id in frontend.factory(lab).ids("scenario") if id != DEFAULT_SCENARIO]
        source = ({"factory_id": own[0]} if own else {"agent": "chat"}) | {"timeout_seconds": 300}
    if isinstance(source, Blueprint | Mapping):
        return "draft", source.to_dict() if isinstance(source, Blueprint) else dict(source)
    if not isinstance(source, str | Path):
        raise AdgtkError(f"give a blueprint or its name, not a {type(source).__name__}")
    path = definition_files.find(lab.root, "blueprints", source)
    return path.stem, read_document(path).data
