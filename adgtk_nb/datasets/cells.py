"""What all dataset formats share: the limits, the text of a file, and the value of a cell."""

import ast
import datetime
import gzip
import io
import json
import math
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from ..blueprint.files.project_files import MB, check_file, normalize_accents
from ..blueprint.files.yaml_files import MAX_DEPTH, TOO_DEEP
from ..blueprint.files.yaml_scalars import SURROGATE
from ..blueprint.schema.codes import FileError
from ..blueprint.schema.digests import digest_text
from ..errors import AdgtkError
from ..formatting import brief

MAX_BYTES = 250 * MB
MAX_TASKS = 1_000_000
MAX_CELLS = 10_000_000

_ITEM = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|-?\d[\d.e+-]*+"""
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM})\s*+,?\s*+)*+\]")  # a numpy array has no commas between its items


class RawTask(NamedTuple):
    """One task as its file has it. `line` is a line or a row, where the format tells."""

    cells: dict[Any, Any]
    line: int | None = None
    file: Path | None = None  # of a folder task
    folder: Path | None = None


class TypedNumber(NamedTuple):
    """A number and how it was written: 1.10 is 1.1 in a field, but "1.10" as an id or an answer."""

    value: Any
    text: str


class ErrorCell(str):
    """A spreadsheet's error value, such as #REF!. A field may hold it, but it is no question or answer."""


def check_size(size: int) -> None:
    """Refuse a dataset that has too many bytes, once unpacked."""
    if size > MAX_BYTES:
        raise FileError(f"the data unpack to over {MAX_BYTES // MB} MB, the limit; save a sample")


def within_limits(raw_tasks: Iterable[RawTask]) -> Iterator[RawTask]:
    """The rows that are not empty, counted as they are read, so that reading stops at a limit."""
    tasks = cells = size = 0
    for raw in raw_tasks:
        values = list(raw.cells.values())
        if all(map(is_blank, values)):
            continue
        for value in values:  # nested values join the list
            if isinstance(value, str):
                size += len(value)
            elif isinstance(value, dict | list):
                values.extend(value.values() if isinstance(value, dict) else value)
        tasks += 1
        cells += len(values)
        if tasks > MAX_TASKS or cells > MAX_CELLS:
            excess = f"{MAX_TASKS:,} tasks" if tasks > MAX_TASKS else f"{MAX_CELLS:,} cells"
            raise FileError(f"there are over {excess}, the limit; save a sample")
        check_size(size)
        yield raw


def format_of(path: Path) -> str:
    """A file's suffix, leaving out `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, encoding: str | None) -> str:
    """A file's text, with no byte-order mark and one kind of line end."""
    check_file(path, MAX_BYTES)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FileError(f"this is not a whole gzip file ({error}); download or pack it again", path) from None
    check_size(len(content))
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding or "utf-8").read().removeprefix("\ufeff")
    except (LookupError, ValueError):
        advice = "save it as UTF-8, or set dataset.encoding: likely cp1252 (Excel's CSV) or utf-16"
        raise FileError(f"this is not {encoding or 'UTF-8'} text; {advice}", path) from None


def column_name(name: Any) -> str:
    """A column's name without the spaces and invisible marks around it."""
    text = str(name) if isinstance(name, ErrorCell) else cell_text(name)
    return normalize_accents(text or "").strip(" \t\r\n\xa0\u3000\u200b\ufeff")


def column_key(name: Any) -> str:
    """A column's name for comparing: 'Task ID' is 'task_id'."""
    return " ".join(column_name(name).casefold().replace("_", " ").split())


def check_distinct(names: Iterable[str], line: int | None = None) -> None:
    """Refuse columns that share a name."""
    for name, times in Counter(names).items():
        if times > 1:
            raise FileError(f"two columns are named {brief(name)}; rename one", line=line)


def short_digest(value: Any, length: int = 12) -> str:
    """For the ids of tasks and clusters, which stored runs depend on."""
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return digest_text(text).removeprefix("sha256:")[:length]


def is_blank(cell: Any) -> bool:
    """Whether a cell is empty or holds only spaces."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def cell_text(cell: Any) -> str | None:
    """A cell as text, or None if it is empty."""
    if isinstance(cell, TypedNumber):
        return cell.text
    if isinstance(cell, ErrorCell):
        raise AdgtkError(f"the cell shows the error {cell}; fix its formula, or type it as '{cell}")
    if isinstance(cell, Decimal) and cell.is_finite():
        return f"{cell:f}"
    value = field_value(cell)
    if value is None or isinstance(value, str):
        return value if value and not value.isspace() else None
    if isinstance(value, dict | list):
        raise AdgtkError(f"text is needed, not {brief(value)}")
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))  # one empty cell turns a column of integers into floats
    return str(value).lower()


def list_items(cell: str, *, numbers: bool) -> list[str] | None:
    """The items of a list that pandas or numpy wrote into a cell, or None if it is no list.

    Without `numbers` only lists of texts count, since an answer such as `[0, 1]` may be an interval.
    """
    items = re.findall(_ITEM, cell) if _LIST.fullmatch(cell) else None
    if items is None or not (numbers or all(item[0] in "'\"" for item in items)):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # of an escape that Python does not know
            return [ast.literal_eval(item) if item[0] in "'\"" else item for item in items]
    except (SyntaxError, ValueError):
        return None


def field_value(cell: Any, depth: int = 1) -> Any:
    """A cell as a value of `task.fields`.

    Task hashes cover the result, so it cannot be `to_json`: NaN is None but infinity is
    "inf", and dates, which a blueprint refuses, are ISO text.
    """
    if isinstance(cell, str):
        if SURROGATE.search(cell):
            raise AdgtkError(f"{brief(cell)} holds half of a character (a lone surrogate); remove it")
        return str.__str__(cell)
    if cell is None or isinstance(cell, int):
        return cell
    if isinstance(cell, TypedNumber):
        return field_value(cell.value)
    if isinstance(cell, float | Decimal):
        number = float(cell)
        if math.isnan(number):
            return None
        return str(number) if math.isinf(number) else number
    if isinstance(cell, Mapping | list | tuple):
        if depth > MAX_DEPTH:
            raise AdgtkError(TOO_DEEP)
        if isinstance(cell, Mapping):
            return {_key(key): field_value(item, depth + 1) for key, item in cell.items()}
        return [field_value(item, depth + 1) for item in cell]
    kind = type(cell)
    if kind.__name__ in ("NAType", "NaTType"):  # by name, so that a CSV file needs no pandas
        return None
    if kind.__module__ == "numpy":
        native = cell.astype("datetime64[us]").tolist() if cell.dtype.kind == "M" else cell.tolist()
        return field_value(native, depth)
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat().removesuffix("T00:00:00")  # spreadsheets have no date without a time
    if isinstance(cell, datetime.timedelta | UUID | Path) or kind.__name__ in ("Interval", "Period"):
        return str(cell)
    raise AdgtkError(f"a task holds text, numbers, dates, lists and mappings, not {kind.__name__}")


def _key(key: Any) -> str:
    return field_value(key) if isinstance(key, str) else cell_text(key) or "null"
