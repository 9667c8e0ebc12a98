"""Tables for the terminal."""

from collections.abc import Sequence
from pathlib import Path

from ..blueprint.files.yaml_files import read_document
from ..blueprint.schema.codes import FileError
from ..blueprint.schema.values import as_text
from ..definition_files import NOUNS, Folder, definition_names, find_definition


def print_table(header: list[str], rows: Sequence[Sequence[object]]) -> None:
    """One line for each row."""
    lines = [[" ".join(as_text(cell).split()) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_definitions(root: Path, folder: Folder) -> None:
    def description(name: str) -> str:
        try:
            data = read_document(find_definition(root, folder, name)).data
        except FileError as error:
            return f"(unreadable: {error.message})"
        return str(data.get("description") or "") if isinstance(data, dict) else ""

    names = definition_names(root, folder)
    if names:
        print_table([NOUNS[folder], "description"], [[name, description(name)] for name in names])
    else:
        print(f"{root / folder} holds no {NOUNS[folder]}.")
