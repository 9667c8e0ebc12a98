"""The composer: a form for a blueprint, with its plan beside it."""

from collections import deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import ipywidgets as w

from ..blueprint.files.yaml_files import read_document
from ..blueprint.schema.blueprint import Blueprint
from ..blueprint.schema.codes import Finding
from ..definition_files import check_no_objects, find_definition
from ..errors import AdgtkError
from ..project import Project, Source
from .controls import Box, button, on_change, set_role, styled, tabs
from .draft import Draft
from .form_fields import Form
from .form_view import FormView, place_findings
from .plan_viewer import PlanPanel
from .save_controls import SaveControls

_NOT_SAVED = "Not saved"
_NEW = {"agent": "chat", "evaluators": ["includes"], "timeout_seconds": 300}
_last_edited: dict[str, tuple[SaveControls, Draft]] = {}  # by what the composer was opened on


class Composer(PlanPanel):
    """A form for a blueprint. The plan beside it follows each change, and can be run from there.

    Args:
        lab: the project.
        blueprint: what to start from: a name, a path, a `Blueprint` or a mapping of its keys.
            By default, a new experiment with the agent `chat`.
        name: what to save and run it as; by default the file's stem, else `draft`.

    Example:
        composer = Composer(lab, "spelling")
        composer            # then, in a later cell: composer.blueprint, composer.plan, composer.execution
    """

    def __init__(self, lab: Project, blueprint: Source | None = None, *, name: str | None = None) -> None:
        super().__init__(lab, self._refresh)
        guard, path = self._guard, None
        if not isinstance(blueprint, Blueprint | Mapping | None):
            path = find_definition(lab.root, "blueprints", blueprint)
        self._name = name or (path.stem if path else "draft")
        self._saver = SaveControls(lab.root, "blueprints", self._name, guard, self._text_to_save)
        keys: Any = blueprint.to_dict() if isinstance(blueprint, Blueprint) else blueprint or _NEW
        self._draft = Draft(read_document(path).data, self._saver.open(path)) if path else Draft(dict(keys))
        self._history: deque[Draft] = deque(maxlen=100)
        self._typing_in: object = None
        on_change(self._saver.name_box, guard(self._changed))
        self._form = FormView(guard(self._edit))
        self._yaml = on_change(styled(w.Textarea(rows=24), "code hidden"), guard(self._edit_yaml))
        self._undo = button("Undo", guard(lambda: self._replace_draft(self._history.pop())), "quiet")
        self._mode = tabs(["Form", "All fields", "YAML"], guard(self._redraw))
        toolbar = Box("line toolbar", *self._saver.controls, self._undo, self._mode)
        panes = Box("panes", Box("stack form", self._form, self._yaml), self._panel)
        self.children += toolbar, self._saver.question, self._notice, panes
        self._replan()
        self._origin = repr([lab.root, self._name, path or self._draft.data])
        saver, draft = _last_edited.get(self._origin, (self._saver, self._draft))
        if saver.status.value == _NOT_SAVED:
            restore = partial(self._restore, saver.name_box.value, draft)
            self._saver.ask("An earlier run of this cell has unsaved edits.", "Restore them", restore)

    @property
    def blueprint(self) -> Blueprint:
        """What the form holds. It raises while a value does not fit the schema."""
        if self._errors:
            raise AdgtkError(self._errors[0])
        return Blueprint.parse(self._draft.data)

    @property
    def _errors(self) -> list[str]:
        """Why something that was typed is not in the draft."""
        errors = [f"{line.field.label}: {line.error}" for line in self._form.lines.values() if line.error]
        return [f"YAML, {self._draft.error}"] if self._draft.error else errors

    def _text_to_save(self) -> str:
        check_no_objects(self.blueprint.to_dict())
        return self._draft.text

    def _replan(self) -> None:
        errors = []
        try:
            self._name = self._saver.name
        except AdgtkError as error:
            errors.append(f"Name: {error}")
        plan = self._lab.plan(self._draft.data, name=self._name)
        fields = Form(self._draft, self._lab.factory).fields
        placed = place_findings(plan.findings, fields, self._draft)
        self._form.update(fields, self._draft, placed, self._mode.value == "All fields")
        typed = [Finding("", error) for error in errors + self._errors]
        self._show(plan, typed + [finding for _, finding in placed])
        self._undo.disabled = not self._history

    def _changed(self) -> None:
        self._saver.status.value, _last_edited[self._origin] = _NOT_SAVED, (self._saver, self._draft)
        self._replan()

    def _edit(self, change: Callable[[], None], typing_in: object) -> None:
        """Successive keystrokes in one box are undone together."""
        if typing_in is None or typing_in != self._typing_in:
            self._history.append(deepcopy(self._draft))
        self._typing_in = typing_in
        change()
        self._changed()

    def _edit_yaml(self) -> None:
        if self._yaml.value != self._draft.text:  # `_redraw` fills the box too
            self._edit(partial(self._draft.read, self._yaml.value), "YAML")

    def _replace_draft(self, draft: Draft) -> None:
        self._draft, self._typing_in = deepcopy(draft), None
        self._redraw()
        self._changed()

    def _restore(self, name: str, draft: Draft) -> None:
        self._saver.name_box.value = name
        self._replace_draft(draft)

    def _redraw(self) -> None:
        """Show the draft as a form or as YAML. The form cannot show YAML that has a mistake."""
        if self._draft.error:
            self._mode.value = "YAML"
        if self._mode.value == "YAML":
            self._yaml.value = self._draft.text
        set_role(self._form, "hidden", self._mode.value == "YAML")
        set_role(self._yaml, "hidden", self._mode.value != "YAML")
        self._form.lines = {}
        self._replan()

    def _refresh(self) -> None:
        """The file is read again, unless there are edits."""
        path = self._saver.path
        if path and path.is_file() and self._saver.status.value != _NOT_SAVED:
            self._draft.read(self._saver.open(path))
            self._redraw()
        else:
            self._replan()
