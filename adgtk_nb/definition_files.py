"""Listing, finding and writing the YAML files in a project's `blueprints/` and `studies/`."""

from os import PathLike
from pathlib import Path
from typing import Any, Literal

from .atomic_files import write_text
from .blueprint.files.project_files import check_name, find_file, relative, visible
from .blueprint.files.yaml_files import YAML_SUFFIXES
from .blueprint.files.yaml_scalars import dump_yaml
from .blueprint.schema.codes import FileError
from .blueprint.schema.object_ids import object_ids
from .errors import AdgtkError
from .formatting import brief, join, suggest

Folder = Literal["blueprints", "studies"]
NOUNS: dict[Folder, str] = {"blueprints": "blueprint", "studies": "study"}


def definition_names(root: Path, folder: Folder) -> list[str]:
    return sorted({path.stem for path in visible(root / folder) if _is_yaml(path)})


def without_suffix(name: str) -> str:
    """Users also give `depth.yaml` for the name `depth`."""
    return name.rpartition(".")[0] if _is_yaml(Path(name)) else name


def existing_definition(root: Path, folder: Folder, name: str) -> Path | None:
    return find_file(root / folder, name, YAML_SUFFIXES)


def find_definition(root: Path, folder: Folder, name: str | PathLike[str]) -> Path:
    """A name's file in `folder`, or the file at a path. If there is none, the error suggests one."""
    path = Path(name)
    found = existing_definition(root, folder, path.name) if path.name == name else None
    if found:
        return found
    for candidate in (path.resolve(), root / path):
        if _is_yaml(path) and candidate.is_file():
            return candidate
    if_empty = f"{root / folder} holds none; `adgtk-nb init DIR` makes a project with examples"
    advice = suggest(path.stem if _is_yaml(path) else name, definition_names(root, folder), if_empty)
    raise FileError(f"there is no {NOUNS[folder]} {brief(str(name), 200)}; {advice}")


def write_definition(root: Path, folder: Folder, name: str, data: dict[str, Any] | str) -> Path:
    """Text is written as it is."""
    check_no_objects(data)
    path = existing_definition(root, folder, check_name(name)) or root / folder / f"{name}.yaml"
    try:
        write_text(path, data if isinstance(data, str) else dump_yaml(data))
    except OSError as error:
        raise AdgtkError(f"{relative(root, path)} cannot be written: {error.strerror}") from None
    return path


def check_no_objects(data: Any) -> None:
    held = object_ids(data)
    if held:
        raise AdgtkError(
            f"a file cannot hold Python objects, so give names for {join(map(brief, held))}. Save a table "
            'with `lab.save(frame, "NAME")`. Move code to a module that bootstrap.py imports, and decorate '
            'it with `@register_to_factory` (with `group="agent"` or `"tool"` for such a function)'
        )


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES
