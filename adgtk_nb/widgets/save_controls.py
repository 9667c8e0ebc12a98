"""A name, a Save button that asks before it overwrites, and the offer of edits that were never saved."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import ipywidgets as w

from .. import definition_files
from ..blueprint.files.project_files import check_name
from ..project import Project
from .controls import Box, Guard, button, html, labelled, on_change, set_children, set_visible
from .html_elements import fragment


class Question(Box):
    """A line that asks something, with a button for each answer. It shows until one is pressed."""

    def __init__(self, guard: Guard) -> None:
        super().__init__("line message warn hidden")
        self._guard = guard

    def ask(self, text: str, answers: Mapping[str, Callable[[], None] | None]) -> None:
        buttons = [button(label, self._guard(partial(self._answer, it))) for label, it in answers.items()]
        set_children(self, [html("grow", fragment(text)), *buttons])
        set_visible(self, True)

    def _answer(self, action: Callable[[], None] | None) -> None:
        set_visible(self, False)
        if action:
            action()


class SaveControls:
    """`controls` go in a toolbar, and `questions` below it.

    Args:
        current: gives what `Project.save` takes, or the file's text. It raises if that is not valid.
        loss: says what saving would lose.
        saved: is called once the file is written.
    """

    _last_edited: ClassVar[dict[object, "SaveControls"]] = {}

    def __init__(
        self,
        lab: Project,
        folder: definition_files.Folder,
        name: str,
        guard: Guard,
        current: Callable[[], Any],
        loss: Callable[[], str] = lambda: "",
        saved: Callable[[], None] = lambda: None,
    ) -> None:
        self._lab, self._folder = lab, folder
        self._current, self._loss, self._saved = current, loss, saved
        self.file: tuple[Path, bytes] | None = None  # what was last opened or written, as it was then
        self.unsaved = False
        self.name_box = on_change(w.Text(name), self._mark_unsaved)
        self._status = html("help status")
        self.controls = [labelled("Name", self.name_box), button("Save", guard(self._save)), self._status]
        self._offer, self.question = Question(guard), Question(guard)
        self.questions = [self._offer, self.question]

    @property
    def name(self) -> str:
        return check_name(definition_files.without_suffix(self.name_box.value.strip()))

    def offer_unsaved(self, opened: object, restore: Callable[[Any], None]) -> None:
        """Offer the edits of an earlier widget that `opened` the same, as when its cell is run again."""
        self._origin = self._lab.root, self._folder, repr(opened)
        earlier = self._last_edited.get(self._origin)
        if not (earlier and earlier.unsaved):
            return

        def take_over() -> None:
            self.file, self.name_box.value = earlier.file, earlier.name_box.value
            restore(deepcopy(earlier.state))

        def forget() -> None:
            if self._last_edited.get(self._origin) is earlier:
                del self._last_edited[self._origin]

        answers = {"Restore them": take_over, "Start afresh": forget}
        self._offer.ask("An earlier run of this cell has unsaved edits.", answers)

    def edited(self, state: Any) -> None:
        """`state` is what a later widget's `restore` gets."""
        self.state, self._last_edited[self._origin] = state, self
        self._mark_unsaved()

    def _mark_unsaved(self) -> None:
        self._status.value, self.unsaved = "Not saved", True
        set_visible(self.question, False)

    def matches(self, path: Path, status: str = "") -> None:
        """The widget now holds what this file does."""
        self.file, self.unsaved = (path, path.read_bytes()), False
        self._status.value = fragment(status)

    def _save(self) -> None:
        is_text = isinstance(self._current(), str)
        path = definition_files.existing(self._lab.root, self._folder, self.name)
        loss = self._loss()
        if path is None or ((path, content := path.read_bytes()) == self.file and not loss):
            self._write()
            return
        if not is_text and b"# " in content:
            loss = "Its comments would be lost."
        state = "has changed on disk" if self.file and self.file[0] == path and not loss else "exists"
        answers = {"Overwrite": self._write, "Keep the file": None}
        self.question.ask(f"{self._folder}/{path.name} {state}. {loss}", answers)

    def _write(self) -> None:
        self._mark_unsaved()
        if isinstance(current := self._current(), str):
            path = definition_files.write(self._lab.root, self._folder, self.name, current)
        else:
            path = self._lab.save(current, self.name)
        self.matches(path, f"Saved as {self._folder}/{path.name}")
        self._saved()
