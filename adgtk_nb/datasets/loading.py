"""Finding, reading and writing datasets."""

import gc
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..atomic_files import write_text
from ..blueprint.files.project_files import (
    check_name,
    files_named,
    normalize_accents,
    single_match,
    unreadable,
    visible,
)
from ..blueprint.schema.codes import FileError
from ..blueprint.schema.dataset_request import DatasetRequest
from ..blueprint.schema.object_ids import is_frame
from ..blueprint.schema.task import Task
from ..errors import AdgtkError
from ..formatting import brief, one_of, suggest
from .cells import RawTask, cell_text, check_distinct, check_size, column_key, column_name, field_value
from .column_mapping import COLUMNS, Mapped, column_mapping, dotted
from .csv_files import read_csv
from .excel import read_workbook
from .grids import NoHeader
from .json_yaml import read_json, read_yaml
from .parquet import read_parquet
from .task_building import build_tasks
from .task_folders import read_folder

if TYPE_CHECKING:
    from pandas import DataFrame

SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".yaml", ".yml", ".xlsx", ".parquet")
GRID_SUFFIXES = (".csv", ".tsv", ".xlsx")
_FORMATS_BY_KEY = {
    "encoding": (".csv", ".tsv", ".json", ".jsonl", "folder"),
    "header_row": GRID_SUFFIXES,
    "delimiter": (".csv", ".tsv"),
    "sheet": (".xlsx",),
}
READING_KEYS = {"columns", "expected_pattern", *_FORMATS_BY_KEY}
_NO_KEYS = DatasetRequest(id="any")


def dataset_names(root: Path) -> list[str]:
    """The names of a project's datasets, in order."""
    entries = [
        path for path in visible(root / "datasets") if path.is_dir() or path.suffix.lower() in SUFFIXES
    ]
    return sorted({normalize_accents(path.name if path.is_dir() else path.stem) for path in entries})


def find_dataset(root: Path, name: str) -> Path:
    """The file or folder under `datasets/` that `name` means."""
    folder = root / "datasets"
    if found := single_match(_datasets_named(folder, name), name):
        return found
    any_suffix = [path.suffix.lower() for path in visible(folder)]
    if unsupported := files_named(folder, name, any_suffix):
        raise _unknown_format(unsupported[0])
    advice = suggest(name, dataset_names(root), f"add one, such as datasets/{name}.csv")
    raise FileError(f"there is no dataset {brief(name)} in datasets/; {advice}")


def _datasets_named(folder: Path, name: str) -> list[Path]:
    folders = [path for path in visible(folder) if path.is_dir()]
    named = [path for path in folders if normalize_accents(path.name) == normalize_accents(name)]
    return files_named(folder, name, SUFFIXES) + named


def _unknown_format(path: Path) -> FileError:
    return FileError(f"a dataset cannot be read from this kind of file; save it as {one_of(SUFFIXES)}", path)


def read_tasks(path: Path, request: DatasetRequest = _NO_KEYS) -> list[Task]:
    """The tasks of a dataset file or folder, in its order. Of the request, only `READING_KEYS` count."""
    with _errors_in(path), _collector_paused():
        mapped = column_mapping(request.columns)
        return build_tasks(_read_rows(path, mapped, request), mapped, path, request.expected_pattern)


def read_first_rows(path: Path, request: DatasetRequest) -> list[dict[str, Any]]:
    """Three rows under the file's own column names, also when none is known to be the input."""
    with _errors_in(path):
        try:
            rows = _read_rows(path, column_mapping(request.columns), request)
        except NoHeader as error:
            rows = _read_rows(path, {"input": error.names}, request)
        return [dotted(field_value(raw.cells)) for raw in islice(rows, 3)]


def _read_rows(path: Path, mapped: Mapped, request: DatasetRequest) -> Iterable[RawTask]:
    kind = "folder" if path.is_dir() else path.suffix.lower()
    _check_keys(request, kind, path)
    id_column, input_column = (mapped.get(ours, [ours])[0] for ours in ("id", "input"))
    match kind:
        case "folder":
            return read_folder(path, id_column, input_column, request.encoding)
        case ".csv" | ".tsv":
            return read_csv(path, input_column, request.encoding, request.header_row, request.delimiter)
        case ".json" | ".jsonl":
            return read_json(path, input_column, request.encoding)
        case ".yaml" | ".yml":
            return read_yaml(path, input_column)
        case ".xlsx":
            return read_workbook(path, input_column, request.header_row, request.sheet)
        case ".parquet":
            return read_parquet(path)
    raise _unknown_format(path)


def _check_keys(request: DatasetRequest, kind: str, path: Path | None) -> None:
    for key, kinds in _FORMATS_BY_KEY.items():
        if getattr(request, key) is not None and kind not in kinds:
            raise FileError(f"dataset.{key} means nothing for a {kind} dataset; remove it", path)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Tasks hold no cycles, and searching them for some adds a fifth to the time of reading many."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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


def write_dataset(frame: "DataFrame", root: Path, name: str) -> Path:
    """Write a table as `datasets/NAME.jsonl`, in place of an earlier one, and return the path.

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
        content = _json_lines(frame, path)
    try:
        write_text(path, content)
    except OSError as error:
        raise FileError(f"cannot be written: {error.strerror or error}", path) from None
    return path


def frame_tasks(frame: "DataFrame", request: DatasetRequest) -> list[Task]:
    """The tasks of a DataFrame: the same as if it had been saved and read again."""
    if not is_frame(frame):
        raise FileError(f"a dataset is a name or a DataFrame, not a {type(frame).__name__}")
    _check_keys(request, "DataFrame", None)
    path = Path("DataFrame")
    try:
        with _errors_in(path):
            mapped = column_mapping(request.columns)
            return build_tasks(_frame_rows(frame, path), mapped, path, request.expected_pattern)
    except FileError as error:
        row = f"row {error.line} of " if error.line else ""
        raise FileError(f"{row}the DataFrame: {error.message}") from None


def _json_lines(frame: "DataFrame", path: Path) -> str:
    """A table as JSON Lines. Its columns may have any names, since a blueprint can map them."""
    raw_tasks = _frame_rows(frame, path)
    inputs = [cell for name, cell in raw_tasks[0].cells.items() if column_key(name) == "input"]
    if inputs and not isinstance(inputs[0], dict):  # a mapping waits for a dotted path
        build_tasks(raw_tasks, {}, path)  # what could not be read back must not replace a good file
    content = "".join(json.dumps(raw.cells, ensure_ascii=False) + "\n" for raw in raw_tasks)
    check_size(path, size=len(content.encode()))
    return content


def _frame_rows(frame: "DataFrame", path: Path) -> list[RawTask]:
    check_size(path, tasks=len(frame), cells=frame.size)
    if frame.empty:
        raise FileError("the table is empty", path)
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(level=levels)
    names = [column_name(str(name)) for name in frame.columns]
    check_distinct(names, path)
    # One empty cell turns a column of integers into floats, and 42 must not come back as "42.0".
    floats = frame.select_dtypes("float")
    gapped = floats.loc[:, floats.isna().any() & (floats.abs().fillna(0) < 2**53).all()]
    frame = frame.astype(gapped.convert_dtypes().dtypes.to_dict())
    raw_tasks = []
    for line, row in enumerate(frame.itertuples(index=False, name=None), 1):
        cells = {}
        for name, cell in zip(names, row, strict=True):
            try:
                value = field_value(cell)
                is_text = column_key(name) in COLUMNS and not isinstance(value, dict | list)
            except AdgtkError as error:
                raise FileError(f"column {brief(name)}: {error}", path, line) from None
            cells[name] = cell_text(cell) if is_text else value
        raw_tasks.append(RawTask(cells, path, line))
    return raw_tasks
