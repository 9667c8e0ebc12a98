"""Datasets in which each task is a folder."""

from collections.abc import Iterator
from pathlib import Path

from ..blueprint.files.project_files import find_file, normalize_accents, visible
from ..blueprint.files.yaml_files import YAML_SUFFIXES, read_documents
from ..blueprint.schema.codes import FileError
from .cells import RawTask, column_key, is_blank, read_text
from .json_yaml import keep_typed_numbers


def read_folder(path: Path, id_column: str, input_column: str, encoding: str | None) -> Iterator[RawTask]:
    """One task for each folder inside."""
    for folder in visible(path):
        if not folder.is_dir():
            continue
        file = find_file(folder, "task", YAML_SUFFIXES)
        description = find_file(folder, "description", [".md"])
        documents = read_documents(file) if file else []
        if len(documents) > 1 or (documents and not isinstance(documents[0].data, dict)):
            raise FileError("this must be one mapping, such as 'expected: 42'", file, documents[-1].line())
        cells = keep_typed_numbers(documents[0].data, documents[0].place) if documents else {}
        keys = {column_key(str(key)): key for key in cells}
        id_key, input_key = (keys.get(column_key(name), name) for name in (id_column, input_column))
        if is_blank(cells.get(id_key)):
            cells[id_key] = normalize_accents(folder.name)
        if is_blank(cells.get(input_key)):
            if description is None:
                raise FileError("this task has no description.md, and no 'input' in a task.yaml", folder)
            cells[input_key] = read_text(description, encoding)
        elif description:
            message = f"both {input_key!r} and description.md give this task's input; keep one"
            raise FileError(message, file, documents[0].line((input_key,)))
        yield RawTask(cells, file or description or folder, None, folder.absolute())
