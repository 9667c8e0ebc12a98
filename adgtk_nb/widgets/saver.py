"""A name and a Save button that asks before it overwrites."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets as w

from ..project import Project
from ..schema.yaml_files import YAML_SUFFIXES, check_name, find_file
from .controls import box, button, html, labelled, on_change, show
from .elements import text


class Saver:
    """`controls` go in a toolbar, and `question` below it. `thing` gives what `Project.save` takes."""

    def __init__(
        self, lab: Project, folder: str, name: str, thing: Callable[[], Any], guard: Callable[..., Any]
    ) -> None:
        self._lab, self._folder, self._thing = lab, folder, thing
        self._written: tuple[Path, bytes] | None = None
        self.name_box = on_change(w.Text(name), self.changed)
        self._status, self._asked = html("help status"), html("grow")
        self.controls = [labelled("Name", self.name_box), button("Save", guard(self._save)), self._status]
        self.question = box(
            "line message warn hidden",
            self._asked,
            button("Overwrite", guard(self._write)),
            button("Keep the file", self.changed),
        )

    @property
    def name(self) -> str:
        name = self.name_box.value.strip()
        return check_name(name.rpartition(".")[0] if name.lower().endswith(YAML_SUFFIXES) else name)

    def changed(self) -> None:
        self._status.value = "Not saved"
        show(self.question, False)

    def _save(self) -> None:
        self._thing()
        path = find_file(self._lab.root / self._folder, self.name, YAML_SUFFIXES)
        if path is None or (path, content := path.read_bytes()) == self._written:
            self._write()
            return
        loss = " Its comments would be lost." if b"# " in content else ""
        self._asked.value = text(f"{self._folder}/{path.name} exists.{loss}")
        show(self.question, True)

    def _write(self) -> None:
        self.changed()
        path = self._lab.save(self._thing(), self.name)
        self._written = path, path.read_bytes()
        self._status.value = text(f"Saved as {self._folder}/{path.name}")
