"""A name and a Save button that asks before it overwrites."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets as w

from ..definition_files import Folder, existing, without_suffix
from ..project import Project
from ..schema.project_files import check_name
from .controls import box, button, html, labelled, on_change, set_visible
from .html_elements import fragment


class SaveControls:
    """`controls` go in a toolbar, and `question` below it. `current` gives what `Project.save` takes."""

    def __init__(
        self, lab: Project, folder: Folder, name: str, current: Callable[[], Any], guard: Callable[..., Any]
    ) -> None:
        self._lab, self._folder, self._current = lab, folder, current
        self._written: tuple[Path, bytes] | None = None
        self.name_box = on_change(w.Text(name), self.changed)
        self._status, self._question_text = html("help status"), html("grow")
        self.controls = [labelled("Name", self.name_box), button("Save", guard(self._save)), self._status]
        self.question = box(
            "line message warn hidden",
            self._question_text,
            button("Overwrite", guard(self._write)),
            button("Keep the file", self.changed),
        )

    @property
    def name(self) -> str:
        return check_name(without_suffix(self.name_box.value.strip()))

    def changed(self) -> None:
        self._status.value = "Not saved"
        set_visible(self.question, False)

    def _save(self) -> None:
        self._current()  # raises if there is nothing valid to save, before any question
        path = existing(self._lab.root, self._folder, self.name)
        if path is None or (path, content := path.read_bytes()) == self._written:
            self._write()
            return
        loss = " Its comments would be lost." if b"# " in content else ""
        self._question_text.value = fragment(f"{self._folder}/{path.name} exists.{loss}")
        set_visible(self.question, True)

    def _write(self) -> None:
        self.changed()
        path = self._lab.save(self._current(), self.name)
        self._written = path, path.read_bytes()
        self._status.value = fragment(f"Saved as {self._folder}/{path.name}")
