"""Finding, reading and writing datasets."""

import gc
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from ..errors import AdgtkError
from ..formatting import brief, one_of, suggest
from ..schema.codes import FileError
from ..schema.project_files import check_name, composed, files_named, only, unreadable, visible
from ..schema.task import Task
from .cells import MAX_TASKS, Record, as_text, check_size, folded, is_blank, label, plain
from .delimited import no_column, read_delimited
from .excel import read_workbook
from .parquet import read_parquet
from .records import read_folder, read_json, read_yaml

if TYPE_CHECKING:
    from pandas import DataFrame

SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".yaml", ".yml", ".xlsx", ".parquet")
COLUMNS = ("id", "input", "expected", "category", "difficulty")
_OPTIONS = {
    "encoding": (".csv", ".tsv", ".json", ".jsonl", ""),
    "header_row": (".csv", ".tsv", ".xlsx"),
    "delimiter": (".csv", ".tsv"),
    "sheet": (".xlsx",),
}


def dataset_names(root: Path) -> list[str]:
    """The names of a project's datasets, in order."""
    entries = [
        path for path in visible(root / "datasets") if path.is_dir() or path.suffix.lower() in SUFFIXES
    ]
    return sorted({composed(path.name if path.is_dir() else path.stem) for path in entries})


def find_dataset(root: Path, name: str) -> Path:
    """The file or folder under `datasets/` that `name` means."""
    folder = root / "datasets"
    if found := only(_named(folder, name), name):
        return found
    for path in visible(folder):
        if composed(name) in (composed(path.stem), composed(path.name)) and path.is_file():
            raise _unknown_format(path)
    advice = suggest(name, dataset_names(root), f"add one, such as datasets/{name}.csv")
    raise FileError(f"there is no dataset {brief(name)} in datasets/; {advice}")


def _named(folder: Path, name: str) -> list[Path]:
    files = files_named(folder, name, SUFFIXES)
    return files + [
        path for path in visible(folder) if composed(path.name) == composed(name) and path.is_dir()
    ]


def _unknown_format(path: Path) -> FileError:
    return FileError(f"a dataset cannot be read from this kind of file; save it as {one_of(SUFFIXES)}", path)


def read_tasks(
    path: Path,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
) -> list[Task]:
    """The tasks of a dataset file or folder, in its order.

    Args:
        columns: our names to the file's, as in `{"input": "Question"}`.
        encoding: of CSV, TSV, JSON and `description.md`; UTF-8 by default.
        header_row: the line or row of a table's header, from 1; by default the first to name the input.
        delimiter: of CSV and TSV; by default the one that the header uses.
        sheet: of a workbook; by default the only one with the input column.
    """
    if header_row is not None and header_row < 1:
        raise FileError(f"dataset.header_row counts from 1, so it cannot be {header_row}", path)
    records: Iterable[Record]
    options = {"encoding": encoding, "header_row": header_row, "delimiter": delimiter, "sheet": sheet}
    with _faults_of(path), _no_collection():
        suffix = "" if path.is_dir() else path.suffix.lower()
        for key, value in options.items():
            if value is not None and suffix not in _OPTIONS[key]:
                raise FileError(
                    f"dataset.{key} means nothing for a {suffix or 'folder'} dataset; remove it", path
                )
        mapped = _mapped(columns or {}, path)
        names = {ours: mapped.get(ours, ours) for ours in COLUMNS}
        wanted = names["input"]
        if path.is_dir():
            records = read_folder(path, names, encoding)
        elif suffix in (".csv", ".tsv"):
            records = read_delimited(path, wanted, encoding, header_row, delimiter)
        elif suffix in (".json", ".jsonl"):
            records = read_json(path, wanted, encoding)
        elif suffix in (".yaml", ".yml"):
            records = read_yaml(path, wanted)
        elif suffix == ".xlsx":
            records = read_workbook(path, wanted, header_row, sheet)
        elif suffix == ".parquet":
            records = read_parquet(path)
        else:
            raise _unknown_format(path)
        return _tasks(records, mapped, path)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Tasks hold no cycles, and looking for some takes a third of the time of reading many."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def _faults_of(path: Path) -> Iterator[None]:
    """Gives the file to faults that were raised without one."""
    try:
        yield
    except FileError:
        raise
    except AdgtkError as error:
        raise FileError(str(error), path) from None
    except OSError as error:
        raise unreadable(path, error) from None


def _mapped(columns: Mapping[str, str], path: Path) -> dict[str, str]:
    """`dataset.columns` from our names to theirs, whichever way round it was written."""
    pairs = list(columns.items())
    for _ in range(2):
        if all(folded(ours) in COLUMNS and label(theirs) for ours, theirs in pairs):
            mapped = {folded(ours): label(theirs) for ours, theirs in pairs}
            if len(mapped) < len(pairs):
                raise FileError("dataset.columns gives two columns the same meaning; keep one", path)
            return mapped
        pairs = [(theirs, ours) for ours, theirs in pairs]
    wrong = next((key for key in columns if folded(key) not in COLUMNS), None)
    if wrong is None:
        raise FileError("dataset.columns needs a column's name for each key, as in {input: Question}", path)
    raise FileError(f"dataset.columns cannot map {brief(wrong)}; {suggest(wrong, COLUMNS)}", path)


def _tasks(records: Iterable[Record], mapped: dict[str, str], path: Path) -> list[Task]:
    filled = (record for record in records if not all(map(is_blank, record.cells.values())))
    kept = list(islice(filled, MAX_TASKS + 1))
    check_size(path, tasks=len(kept))
    if not kept:
        hint = "; each task is a folder that holds description.md or task.yaml" if path.is_dir() else ""
        raise FileError(f"there are no tasks in it{hint}", path)

    # Rows of one file nearly always have the same keys, so each set of keys is worked out once.
    layouts: dict[tuple[Any, ...], tuple[dict[str, Any], dict[Any, str]]] = {}
    for index, record in enumerate(kept):
        if (keys := tuple(record.cells)) not in layouts:
            try:
                layouts[keys] = _layout(keys, mapped)
            except AdgtkError as error:
                raise _fault(str(error), kept, index) from None
    for ours, theirs in ({"input": "input"} | mapped).items():
        if not any(ours in known for known, _ in layouts.values()):
            raise FileError(no_column(ours, theirs, map(label, kept[0].cells)), path)

    tasks = []
    for index, record in enumerate(kept):
        try:
            tasks.append(_task(record, *layouts[tuple(record.cells)]))
        except AdgtkError as error:
            raise _fault(str(error), kept, index) from None
    if all(task.id is None for task in tasks):
        return _with_ids(tasks)
    _check_ids(tasks, kept)
    return tasks


def _fault(message: str, records: list[Record], index: int) -> FileError:
    record = records[index]
    shares_line = len(records) > 1 and records[0].line == records[-1].line and not record.folder
    return FileError(f"task {index + 1}: {message}" if shares_line else message, record.file, record.line)


def _layout(keys: tuple[Any, ...], mapped: dict[str, str]) -> tuple[dict[str, Any], dict[Any, str]]:
    """The key of each column that we know, and the field name of each other key."""
    known: dict[str, Any] = {}
    taken = {folded(theirs) for theirs in mapped.values()}
    for ours in COLUMNS:
        if ours in mapped or ours not in taken:
            matches = [key for key in keys if folded(key) == folded(mapped.get(ours, ours))]
            if len(matches) > 1:
                matches = [key for key in matches if label(key) == mapped.get(ours)] or matches
            if len(matches) > 1:
                raise AdgtkError(f"the {ours} could be {one_of(matches)}; say which with dataset.columns")
            if matches:
                known[ours] = matches[0]
    others = {key: label(key) for key in keys if key not in known.values()}
    if len(set(others.values())) < len(others):
        raise AdgtkError("two columns have the same name but for spaces; rename one")
    return known, others


def _task(record: Record, known: dict[str, Any], others: dict[Any, str]) -> Task:
    values: dict[str, Any] = {}
    fields = {}
    try:
        for ours, key in known.items():
            cell = record.cells[key]
            if ours == "expected" and isinstance(cell, list):
                values[ours] = [text for text in map(as_text, cell) if text is not None] or None
            else:
                text = as_text(cell)
                # Spaces around a prompt or an answer may be meant; around a label they never are.
                values[ours] = text if text is None or ours in ("input", "expected") else text.strip()
        for key, name in others.items():
            fields[name] = plain(record.cells[key])
    except AdgtkError as error:
        raise AdgtkError(f"column {brief(key)}: {error}") from None
    if values.get("input") is None:
        raise AdgtkError("this task has no input; fill it in, or remove the task")
    return Task(**values, fields=fields, folder=record.folder)


def _check_ids(tasks: list[Task], records: list[Record]) -> None:
    first: dict[str, int] = {}
    for index, task in enumerate(tasks):
        if task.id is None:
            raise _fault(
                "this task has no id, though others do; give every task one, or none", records, index
            )
        earlier = first.setdefault(task.id, index)
        if earlier != index:
            _, file, line, folder = records[earlier]
            where = f"on line {line}" if line != records[index].line else f"that of task {earlier + 1}"
            where = f"in {folder.name}/{file.name}" if folder else where
            raise _fault(f"duplicate id {brief(task.id)}: it is also {where}; change one", records, index)


def _with_ids(tasks: list[Task]) -> list[Task]:
    """Ids from the content, since resuming and pairing need them to outlast inserting and reordering rows."""
    ids = ["t-" + _digest(task.input, 12) for task in tasks]
    for group in _repeats(ids):
        # `expected` is left out: mending it must not make another task.
        rest = [_digest([tasks[i].category, tasks[i].difficulty, tasks[i].fields], 6) for i in group]
        if len(set(rest)) > 1:
            for index, digest in zip(group, rest, strict=True):
                ids[index] += "-" + digest
    for group in _repeats(ids):
        for number, index in enumerate(sorted(group, key=lambda i: str(tasks[i].expected))[1:], 2):
            ids[index] += f"-{number}"
    return [replace(task, id=id_) for task, id_ in zip(tasks, ids, strict=True)]


def _repeats(ids: list[str]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, id_ in enumerate(ids):
        groups[id_].append(index)
    return [group for group in groups.values() if len(group) > 1]


def _digest(value: Any, length: int) -> str:
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def write_dataset(frame: "DataFrame", root: Path, name: str) -> Path:
    """Write a table as `datasets/NAME.jsonl`, in place of an earlier one, and return the path.

    A dataset of that name in another format is refused, not replaced: it is somebody's original.
    """
    folder = root / "datasets"
    stem = check_name(name).removesuffix(".jsonl")
    if Path(stem).suffix.lower() in SUFFIXES:
        raise FileError(f"a table is saved as JSON Lines; name it {Path(stem).stem!r}, with no suffix")
    existing = _named(folder, stem)
    for other in existing:
        if other.suffix.lower() != ".jsonl" or other.is_dir():
            raise FileError(f"there is already a dataset {stem!r}; remove it, or choose another name", other)
    path = existing[0] if existing else folder / f"{stem}.jsonl"
    with _faults_of(path):
        content = _json_lines(frame, path)
    draft = folder / f".{uuid4().hex}.tmp"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise FileError(f"cannot be written: {error.strerror or error}", path) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    return path


def _json_lines(frame: "DataFrame", path: Path) -> bytes:
    """A table as JSON Lines. Its columns may have any names, since a blueprint can map them."""
    check_size(path, tasks=len(frame), cells=frame.size)
    if frame.empty:
        raise FileError("the table is empty", path)
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(level=levels)
    names = [label(str(name)) for name in frame.columns]
    if len(set(names)) < len(names):
        raise FileError("two columns have the same name; rename one", path)
    # One empty cell turns a column of integers into floats, and 42 must not come back as "42.0".
    floats = frame.select_dtypes("float")
    gapped = floats.loc[:, floats.isna().any() & (floats.abs().fillna(0) < 2**53).all()]
    frame = frame.astype(gapped.convert_dtypes().dtypes.to_dict())
    records = []
    for line, row in enumerate(frame.itertuples(index=False, name=None), 1):
        cells = {}
        for name, cell in zip(names, row, strict=True):
            try:
                value = plain(cell)
                is_text = folded(name) in COLUMNS and not isinstance(value, dict | list)
            except AdgtkError as error:
                raise FileError(f"column {brief(name)}: {error}", path, line) from None
            cells[name] = as_text(cell) if is_text else value
        records.append(Record(cells, path, line))
    if "input" in map(folded, names):
        _tasks(records, {}, path)  # what could not be read back must not replace a good file
    content = "".join(json.dumps(record.cells, ensure_ascii=False) + "\n" for record in records).encode()
    check_size(path, size=len(content))
    return content
