"""The composer: a form for a blueprint, with its plan beside it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ipywidgets as w
import yaml

from .. import definition_files
from ..blueprint.files.yaml_files import read_document
from ..blueprint.planning.plan import Plan
from ..blueprint.schema.blueprint import Blueprint
from ..errors import AdgtkError
from ..formatting import brief, count, join
from ..project import Project, Source
from ..running.execution import Execution
from . import draft_edits
from .controls import Box, View, button, html, on_change, set_visible, styled, tabs
from .draft import Draft
from .form_fields import Field, Form
from .form_view import UNREADABLE, FormView
from .html_elements import div
from .plan_viewer import PlanPanel
from .save_controls import SaveControls
from .yaml_edits import comments

_NEW = {"agent": "chat", "evaluators": ["includes"], "timeout_seconds": 300}
_BACK_TO_FORM = "The form shows once this can be read. Fix it, or press Undo."


class Composer(View):
    """A form for a blueprint. The plan beside it follows each change, and can be run from there.

    Args:
        lab: the project.
        blueprint: what to start from: a name, a path, a `Blueprint` or a mapping of its keys.
            By default, a new experiment with the agent `chat`.
        name: what to save and run it as; by default the file's stem, else `draft`.

    Example:
        composer = Composer(lab, "spelling")
        composer            # then, in a later cell: composer.blueprint, composer.plan
    """

    def __init__(self, lab: Project, blueprint: Source | None = None, *, name: str | None = None) -> None:
        super().__init__()
        path, self._draft = _open(lab, _NEW if blueprint is None else blueprint)
        self._lab, self._name = lab, name or (path.stem if path else "draft")
        guard = self._guard
        self._saver = SaveControls(
            lab, "blueprints", self._name, guard, self._text_to_save, self._loss, self._saved
        )
        self._saver.offer_unsaved((self._name, path or self._draft.data), self._restore)
        on_change(self._saver.name_box, guard(self._replan))
        self._form = FormView(guard(self._edit), guard(self._toggle))
        self._yaml = on_change(styled(w.Textarea(rows=24), "code"), guard(self._edit_yaml))
        self._yaml_note = html("note")
        self._source = Box("stack hidden", self._yaml_note, self._yaml)
        self._panel = PlanPanel(lab, self._refresh, guard)
        self._undo_button = button("Undo", guard(self._undo), "button quiet")
        self._mode = tabs(["Form", "YAML"], guard(self._redraw))
        self._lay_out(
            Box("line toolbar", *self._saver.controls, self._undo_button, self._mode),
            *self._saver.questions,
            self._notice,
            Box("panes", Box("stack form", self._form, self._source), self._panel),
        )
        if path:
            self._saver.matches(path)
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
    def execution(self) -> Execution | None:
        """The execution that is shown: the one last started here, or found under way in this kernel."""
        return self._panel.execution

    def _unreadable(self) -> str:
        places = ["the YAML"] if self._draft.error else [f"the field {it}" for it in self._form.unreadable]
        return f"what is typed in {places[0]} cannot be read; fix that first" if places else ""

    def _text_to_save(self) -> str:
        definition_files.check_no_objects(self.blueprint.to_dict())
        had_crlf = self._saver.file and b"\r\n" in self._saver.file[1]
        return self._draft.text.replace("\n", "\r\n") if had_crlf else self._draft.text

    def _loss(self) -> str:
        source, edited = self._draft.source, self._draft.edited_source
        if edited is None:
            return "This edit rewrites it whole, without its comments and anchors." if source else ""
        lost = [brief(comment) for comment in comments(source) if comment not in edited]
        return f"This edit drops {count(len(lost), 'comment')}: {join(lost, most=3)}." if lost else ""

    def _saved(self) -> None:
        """Later edits, and what they would lose, start from the text that was written."""
        self._draft.read(self._draft.text)

    def _replan(self) -> None:
        try:
            self._name, problem = self._saver.name, ""
        except AdgtkError as error:
            problem = str(error)
        plan = self._lab.plan(self._draft.data, name=self._name)
        form = Form(self._draft, self._lab.factory, plan.findings)
        self._form.update(form, self._draft, plan.findings)
        self._panel.update(plan, problem or self._unreadable())
        self._undo_button.disabled = not self._draft.can_undo
        self._yaml_note.value = div("message bad", self._draft.error)

    def _changed(self) -> None:
        self._saver.edited(self._draft)
        self._replan()

    def _edit(self, field: Field, value: Any) -> None:
        self._draft.checkpoint(None if field.choices and value is not UNREADABLE else field.at)
        if value is not UNREADABLE:
            draft_edits.set_value(self._draft, self._lab.factory, field, value)
        self._changed()

    def _toggle(self, field: Field) -> None:
        self._draft.checkpoint()
        if field.varied:
            draft_edits.fix(self._draft, field)
        else:
            draft_edits.vary(self._draft, field)
        self._changed()

    def _edit_yaml(self) -> None:
        if self._yaml.value != self._draft.text:  # `_redraw` fills the box too
            self._draft.checkpoint("yaml")
            self._draft.read(self._yaml.value)
            self._changed()

    def _undo(self) -> None:
        self._form.discard_unreadable(self._draft.undo())
        self._changed()
        self._redraw()

    def _redraw(self) -> None:
        """Show the draft as a form or as YAML. The form cannot show YAML that has a mistake."""
        if self._draft.error and self._mode.value == "Form":
            self._mode.value = "YAML"
            self._notice.value = div("message warn", _BACK_TO_FORM)
        if self._mode.value == "YAML":
            self._yaml.value = self._draft.text
        set_visible(self._form, self._mode.value == "Form")
        set_visible(self._source, self._mode.value == "YAML")

    def _refresh(self) -> None:
        self._replan()
        if not self._saver.file:
            return
        path, content = self._saver.file
        if not path.is_file() or path.read_bytes() == content:
            return
        if self._saver.unsaved:
            answers = {"Load the file": lambda: self._load(path), "Keep my edits": None}
            self._saver.question.ask(f"{path.name} has changed on disk, and you have unsaved edits.", answers)
        else:
            self._load(path)

    def _load(self, path: Path) -> None:
        source = _open(self._lab, path)[1].source
        self._draft.checkpoint()
        self._draft.read(source)
        self._saver.matches(path, f"Loaded {path.name} again")
        self._replan()
        self._redraw()

    def _restore(self, draft: Draft) -> None:
        self._draft = draft
        self._changed()
        self._redraw()


def _open(lab: Project, source: Source) -> tuple[Path | None, Draft]:
    """The blueprint's file, if it has one, and its draft."""
    if isinstance(source, Blueprint | Mapping):
        return None, Draft(source.to_dict() if isinstance(source, Blueprint) else dict(source))
    if not isinstance(source, str | Path):
        raise AdgtkError(f"give a blueprint or its name, not a {type(source).__name__}")
    path = definition_files.find(lab.root, "blueprints", source)
    data, content = read_document(path).data, path.read_bytes()
    return path, Draft(data, content.decode(yaml.reader.Reader(content).encoding).replace("\r\n", "\n"))
