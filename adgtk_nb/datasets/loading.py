"""Finding, reading and writing datasets."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any

from ..atomic_files import write_text
from ..blueprint.files.project_files import check_file, check_name, normalize_accents, single_match, visible
from ..blueprint.schema.codes import FileError
from ..blueprint.schema.dataset_request import DatasetRequest
from ..blueprint.schema.digests import digest_path
from ..blueprint.schema.object_ids import ObjectId
from ..blueprint.schema.task import Task
from ..errors import AdgtkError
from ..formatting import brief, suggest
from .cells import MAX_BYTES, RawTask, check_size, column_key, field_value, format_of, within_limits
from .choice_keys import with_readings
from .clusters import with_clusters
from .column_mapping import Mapped, column_mapping, dotted
from .csv_files import read_csv
from .excel import read_workbook
from .frames import read_frame, read_parquet
from .grids import NoHeader
from .json_yaml import read_folder, read_json, read_yaml
from .task_building import build_tasks

SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".yaml", ".yml", ".xlsx", ".parquet")
GRID_SUFFIXES = (".csv", ".tsv", ".xlsx")
_SUFFIX = re.compile(r"(?i)\.(?:(?:csv|tsv|jsonl?)(?:\.gz)?|ya?ml|xlsx|parquet)\Z")
_SELECTING_KEYS = {"categories", "difficulties", "task_ids", "sample"}
Reader = Callable[[Path, DatasetRequest], list[Any]]


def _datasets(root: Path) -> dict[Path, str]:
    """The files and folders that are datasets, with their names."""
    paths = [path for path in visible(root / "datasets") if path.is_dir() or _SUFFIX.search(path.name)]
    return {path: normalize_accents(_SUFFIX.sub("", path.name)) for path in paths}


def dataset_names(root: Path) -> list[str]:
    """The names of a project's datasets, in order."""
    return sorted(set(_datasets(root).values()))


def _dataset_named(root: Path, name: str) -> Path | None:
    """With or without its suffix. A `.gz` file counts only if it has not been unpacked beside it."""
    name = normalize_accents(check_name(name))
    named = [path for path, stem in _datasets(root).items() if name in (stem, normalize_accents(path.name))]
    return single_match([path for path in named if path.suffix.lower() != ".gz"] or named, name)


def find_dataset(root: Path, name: str) -> Path:
    """The file or folder under `datasets/` that `name` means."""
    if "/" in name or "\\" in name:
        stem = _SUFFIX.sub("", PureWindowsPath(name).name)
        raise FileError(f"{brief(name)} is a path; keep it in datasets/, and give its name, {brief(stem)}")
    found = _dataset_named(root, name)
    if found is None:
        advice = suggest(name, dataset_names(root), f"add one, such as datasets/{name}.csv")
        raise FileError(f"there is no dataset {brief(name)} in datasets/ ({' '.join(SUFFIXES)}); {advice}")
    return found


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
    rows = _read_rows(path, mapped, request)
    tasks = build_tasks(rows, mapped, request.expected_pattern, text_cells=format_of(path) in GRID_SUFFIXES)
    key_column = column_key(mapped.get("expected", ["expected"])[0])
    is_text = key_column in map(column_key, mapped.get("choices", []))
    tasks = with_readings(tasks, request.expected_as, is_text=is_text)
    return with_clusters(tasks, guess="cluster" not in mapped | request.columns)


def _first_rows(path: Path, request: DatasetRequest) -> list[dict[str, Any]]:
    try:
        rows = _read_rows(path, column_mapping(request.columns), request)
    except NoHeader as error:
        rows = _read_rows(path, {"input": error.names}, request)
    return [dotted(field_value(raw.cells)) for raw in islice(rows, 3)]


def _read_rows(path: Path, mapped: Mapped, request: DatasetRequest) -> Iterable[RawTask]:
    if isinstance(request.id, ObjectId):
        return read_frame(request.id.value)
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
    except FileError as error:
        raise FileError(error.message, error.file or path, error.line) from None
    except (AdgtkError, OSError) as error:
        raise FileError(str(error), path) from None


def write_dataset(frame: Any, root: Path, name: str) -> Path:
    """Write a DataFrame as `datasets/NAME.jsonl`, in place of an earlier one, and return the path.

    A dataset of that name in another format is refused, not replaced: it is somebody's original.
    """
    stem = check_name(name).removesuffix(".jsonl")
    if _SUFFIX.search(stem):
        raise FileError(f"a table is saved as JSON Lines; name it {_SUFFIX.sub('', stem)!r}, with no suffix")
    path = _dataset_named(root, stem) or root / "datasets" / f"{stem}.jsonl"
    with _errors_in(path):
        if path.suffix.lower() != ".jsonl":
            raise AdgtkError(f"there is already a dataset {stem!r}; remove it, or choose another name")
        # What could not be read back must not replace a good file. Other columns wait for `dataset.columns`.
        rows = list(within_limits(read_frame(frame)))
        if not rows or any(column_key(key) == "input" for key in dotted(rows[0].cells)):
            build_tasks(rows, {})
        content = "".join(json.dumps(raw.cells, ensure_ascii=False) + "\n" for raw in rows)
        check_size(len(content.encode()))
        write_text(path, content)
    return path
