"""Finding, reading and writing datasets."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from ..atomic_files import write_text
from ..blueprint.files.project_files import (
    check_file,
    check_name,
    files_named,
    normalize_accents,
    single_match,
    unreadable,
    visible,
)
from ..blueprint.schema.codes import FileError
from ..blueprint.schema.dataset_request import DatasetRequest
from ..blueprint.schema.digests import digest_path
from ..blueprint.schema.object_ids import ObjectId
from ..blueprint.schema.task import Task
from ..errors import AdgtkError
from ..formatting import brief, one_of, suggest
from .cells import MAX_BYTES, RawTask, check_size, column_key, field_value, format_of
from .choice_keys import with_readings
from .clusters import with_default_clusters, with_lone_clusters
from .column_mapping import Mapped, column_mapping, dotted
from .csv_files import read_csv
from .excel import read_workbook
from .frames import read_frame
from .grids import NoHeader
from .json_yaml import read_json, read_yaml
from .parquet import read_parquet
from .task_building import build_tasks
from .task_folders import read_folder

SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".yaml", ".yml", ".xlsx", ".parquet")
GRID_SUFFIXES = (".csv", ".tsv", ".xlsx")
_PACKED = (".csv.gz", ".tsv.gz", ".jsonl.gz", ".json.gz")
_SELECTING_KEYS = {"categories", "difficulties", "task_ids", "sample"}
Reader = Callable[[Path, DatasetRequest], list[Any]]


def dataset_names(root: Path) -> list[str]:
    """The names of a project's datasets, in order."""
    return sorted(set(filter(None, map(_dataset_name, visible(root / "datasets")))))


def _dataset_name(path: Path) -> str | None:
    """None for a file that is no dataset."""
    name = normalize_accents(path.name)
    if path.is_dir():
        return name
    return next(
        (name[: -len(suffix)] for suffix in SUFFIXES + _PACKED if name.lower().endswith(suffix)), None
    )


def find_dataset(root: Path, name: str) -> Path:
    """The file or folder under `datasets/` that `name` means."""
    folder = root / "datasets"
    found = single_match(_datasets_named(folder, name), name)
    if found:
        return found
    others = files_named(folder, name, [path.suffix.lower() for path in visible(folder)])
    if others:
        raise FileError(f"a dataset cannot be this kind of file; save it as {one_of(SUFFIXES)}", others[0])
    advice = suggest(name, dataset_names(root), f"add one, such as datasets/{name}.csv")
    raise FileError(f"there is no dataset {brief(name)} in datasets/; {advice}")


def _datasets_named(folder: Path, name: str) -> list[Path]:
    """With or without its suffix. A `.gz` file counts only if it has not been unpacked beside it."""
    name = normalize_accents(check_name(name))
    datasets = [path for path in visible(folder) if _dataset_name(path)]
    named = [path for path in datasets if name in (_dataset_name(path), normalize_accents(path.name))]
    return [path for path in named if path.suffix.lower() != ".gz"] or named


def all_tasks(root: Path, request: DatasetRequest) -> list[Task]:
    """Every task of the dataset, in its order, before filters and sampling."""
    return _read(_tasks, root, request)


def first_rows(root: Path, request: DatasetRequest) -> list[dict[str, Any]]:
    """Three rows under the file's own column names, also when none is known to be the input."""
    return _read(_first_rows, root, request)


def _read(reader: Reader, root: Path, request: DatasetRequest) -> list[Any]:
    is_table = isinstance(request.id, ObjectId)
    path = Path("DataFrame") if is_table else find_dataset(root, request.id)
    with _errors_in(path):
        if is_table or path.is_dir():
            return reader(path, request)
        check_file(path, MAX_BYTES)
        keys = request.model_dump_json(exclude=_SELECTING_KEYS, exclude_defaults=True)
        return _read_file(reader, path, keys, digest_path(path))


@lru_cache(maxsize=3)  # the composer asks for the tasks, the examples and the first rows at each keystroke
def _read_file(reader: Reader, path: Path, keys: str, content_digest: str) -> list[Any]:
    return reader(path, DatasetRequest.model_validate_json(keys))


def _tasks(path: Path, request: DatasetRequest) -> list[Task]:
    mapped = column_mapping(request.columns)
    rows, is_grid = _read_rows(path, mapped, request), format_of(path) in GRID_SUFFIXES
    tasks = build_tasks(rows, mapped, path, request.expected_pattern, text_cells=is_grid)
    key_column = column_key(mapped.get("expected", ["expected"])[0])
    is_text = key_column in map(column_key, mapped.get("choices", []))
    tasks = with_readings(tasks, request.expected_as, is_text=is_text)
    if "cluster" not in mapped and "cluster" not in request.columns:
        tasks = with_default_clusters(tasks)
    return with_lone_clusters(tasks)


def _first_rows(path: Path, request: DatasetRequest) -> list[dict[str, Any]]:
    try:
        rows = _read_rows(path, column_mapping(request.columns), request)
    except NoHeader as error:
        rows = _read_rows(path, {"input": error.names}, request)
    return [dotted(field_value(raw.cells)) for raw in islice(rows, 3)]


def _read_rows(path: Path, mapped: Mapped, request: DatasetRequest) -> Iterable[RawTask]:
    if isinstance(request.id, ObjectId):
        return read_frame(request.id.value, path)
    id_column, input_column = (mapped.get(ours, [ours])[0] for ours in ("id", "input"))
    if path.is_dir():
        return read_folder(path, id_column, input_column, request.encoding)
    match format_of(path):
        case ".csv" | ".tsv":
            return read_csv(path, input_column, request.encoding, request.header_row, request.delimiter)
        case ".json" | ".jsonl":
            return read_json(path, input_column, request.encoding)
        case ".yaml" | ".yml":
            return read_yaml(path, input_column)
        case ".xlsx":
            return read_workbook(path, input_column, request.header_row, request.sheet)
    return read_parquet(path)


@contextmanager
def _errors_in(path: Path) -> Iterator[None]:
    """Adds the file to errors that were raised without one."""
    try:
        yield
    except FileError:
        raise
    except AdgtkError as error:
        raise FileError(str(error), path) from None
    except OSError as error:
        raise unreadable(path, error) from None


def write_dataset(frame: Any, root: Path, name: str) -> Path:
    """Write a DataFrame as `datasets/NAME.jsonl`, in place of an earlier one, and return the path.

    A dataset of that name in another format is refused, not replaced: it is somebody's original.
    """
    folder = root / "datasets"
    stem = check_name(name).removesuffix(".jsonl")
    if Path(stem).suffix.lower() in SUFFIXES:
        raise FileError(f"a table is saved as JSON Lines; name it {Path(stem).stem!r}, with no suffix")
    existing = _datasets_named(folder, stem)
    for other in existing:
        if other.suffix.lower() != ".jsonl" or other.is_dir():
            raise FileError(f"there is already a dataset {stem!r}; remove it, or choose another name", other)
    path = existing[0] if existing else folder / f"{stem}.jsonl"
    with _errors_in(path):
        raw_tasks = list(read_frame(frame, path))
        first = raw_tasks[0].cells
        # What could not be read back must not replace a good file. Other columns wait for `dataset.columns`.
        if any(column_key(name) == "input" and not isinstance(cell, dict) for name, cell in first.items()):
            build_tasks(raw_tasks, {}, path)
        content = "".join(json.dumps(raw.cells, ensure_ascii=False) + "\n" for raw in raw_tasks)
        check_size(path, size=len(content.encode()))
    try:
        write_text(path, content)
    except OSError as error:
        raise FileError(f"cannot be written: {error.strerror or error}", path) from None
    return path
