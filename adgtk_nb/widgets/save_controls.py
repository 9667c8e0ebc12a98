"""A name, a Save button that asks before it overwrites, and the offer of edits that were never saved."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import ipywidgets as w

from .. import definition_files
from ..project import Project
from ..schema.project_files import check_name
from .controls import button, html, labelled, on_change, set_children, set_visible, styled
from .html_elements import fragment


class Question(w.Box):
    """A line that asks something, with a button for each answer. It shows until one is pressed."""

    def __init__(self, guard: Callable[..., Any]) -> None:
        super().__init__()
        self._guard = guard
        styled(self, "line message warn hidden")

    def ask(self, text: str, answers: Mapping[str, Callable[[], None] | None]) -> None:
        buttons = [button(label, self._guard(partial(self._answer, it))) for label, it in answers.items()]
        set_children(self, [html("grow", fragment(text)), *buttons])
        set_visible(self, True)

    def _answer(self, action: Callable[[], None] | None) -> None:
        set_visible(self, False)
        if action:
            action()


class SaveControls:
    """`controls` go in a toolbar, and `question` below it.

    `current` gives what `Project.save` takes, or the file's text. `loss` says what saving would lose.
    """

    def __init__(
        self,
        lab: Project,
        folder: definition_files.Folder,
        name: str,
        current: Callable[[], Any],
        guard: Callable[..., Any],
        loss: Callable[[], str] = str,
    ) -> None:
        self._lab, self._folder, self._current, self._loss = lab, folder, current, loss
        self.file: tuple[Path, bytes] | None = None  # what was last opened or written, as it was then
        self.unsaved = False
        self.saved: Callable[[], None] = lambda: None
        self.name_box = on_change(w.Text(name), self.changed)
        self._status, self.question = html("help status"), Question(guard)
        self.controls = [labelled("Name", self.name_box), button("Save", guard(self._save)), self._status]

    @property
    def name(self) -> str:
        return check_name(definition_files.without_suffix(self.name_box.value.strip()))

    def changed(self) -> None:
        self._status.value, self.unsaved = "Not saved", True
        set_visible(self.question, False)

    def matches(self, path: Path, status: str = "") -> None:
        """The widget now holds what this file does."""
        self.file, self.unsaved = (path, path.read_bytes()), False
        self._status.value = fragment(status)

    def _save(self) -> None:
        is_text = isinstance(self._current(), str)  # it raises if there is nothing valid to save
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
        self.changed()
        if isinstance(current := self._current(), str):
            path = definition_files.write(self._lab.root, self._folder, self.name, current)
        else:
            path = self._lab.save(current, self.name)
        self.matches(path, f"Saved as {self._folder}/{path.name}")
        self.saved()


class UnsavedEdits(Question):
    """Offers what an earlier widget on the same `origin` left unsaved, as when its cell is run again."""

    _last_edited: ClassVar[dict[object, tuple[Any, SaveControls]]] = {}

    def __init__(
        self, origin: object, restore: Callable[[Any], None], saver: SaveControls, guard: Callable[..., Any]
    ) -> None:
        super().__init__(guard)
        self._origin, self._saver = origin, saver
        state, earlier = self._last_edited.get(origin, (None, None))
        if not (earlier and earlier.unsaved):
            return

        def take_over() -> None:
            saver.file, saver.name_box.value = earlier.file, earlier.name_box.value
            restore(deepcopy(state))

        def forget() -> None:
            if self._last_edited.get(origin, (None, None))[1] is earlier:
                del self._last_edited[origin]

        answers = {"Restore them": take_over, "Start afresh": forget}
        self.ask("An earlier run of this cell has unsaved edits.", answers)

    def remember(self, state: Any) -> None:
        self._last_edited[self._origin] = state, self._saver
