"""A name, and a Save button that asks before anything is lost."""

import json
from collections.abc import Callable
from pathlib import Path

import ipywidgets as w

from ..blueprint.files.project_files import check_name
from ..definition_files import Folder, existing_definition, without_suffix, write_definition
from ..formatting import brief, join
from .controls import Box, Guard, button, html, labelled, on_change, set_children
from .html_elements import fragment
from .yaml_edits import lost_comments


class SaveControls:
    """`controls` go in a toolbar, and `question` below it. `text` gives what to write, or raises."""

    def __init__(self, root: Path, folder: Folder, name: str, guard: Guard, text: Callable[[], str]) -> None:
        self._root, self._folder, self._guard, self._text = root, folder, guard, text
        self.path: Path | None = None  # what was last opened or written
        self._content = b""  # as it was then
        self.name_box, self.status = w.Text(name), html("help status")
        on_change(self.name_box, lambda: set_children(self.question, []))
        name_line = labelled({"Name": self.name_box}, "line")
        self.controls = name_line, button("Save", guard(self._save)), self.status
        self.question = Box("line message warn")

    @property
    def name(self) -> str:
        return check_name(without_suffix(self.name_box.value.strip()))

    def open(self, path: Path) -> str:
        """The text of a file, which the widget holds from now on."""
        self.path, self._content = path, path.read_bytes()
        return self._content.decode(json.detect_encoding(self._content)).replace("\r\n", "\n")

    def ask(self, text: str, label: str, action: Callable[[], None]) -> None:
        def agree() -> None:
            set_children(self.question, [])
            action()

        yes, no = button(label, self._guard(agree)), button("No", lambda: set_children(self.question, []))
        set_children(self.question, [html("grow", fragment(text)), yes, no])

    def _save(self) -> None:
        text, path = self._text(), existing_definition(self._root, self._folder, self.name)
        doubt = ""
        if path and (path, path.read_bytes()) != (self.path, self._content):
            doubt = "has changed on disk" if path == self.path else "exists"
        elif path:
            lost = lost_comments(self.open(path), text)
            doubt = f"would lose {join(map(brief, lost), most=3)}" if lost else ""
        if doubt:
            self.ask(f"{self._folder}/{self.name} {doubt}.", "Overwrite", self._write)
        else:
            self._write()

    def _write(self) -> None:
        text = self._text().replace("\n", "\r\n" if b"\r\n" in self._content else "\n")
        path = write_definition(self._root, self._folder, self.name, text)
        self.open(path)
        self.status.value = fragment(f"Saved as {self._folder}/{path.name}")
