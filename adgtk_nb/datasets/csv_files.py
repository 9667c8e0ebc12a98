"""Datasets in CSV and TSV files."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median_high

from ..blueprint.files.project_files import MB
from ..blueprint.schema.codes import FileError
from ..formatting import brief, count
from .cells import MAX_BYTES, MAX_CELLS, MAX_TASKS, RawTask, check_size, is_blank, read_text
from .grids import HEADER_SEARCH, GridRow, count_filled, ends_in_header, find_header, rows_below, top_rows

MAX_COLUMNS = 16_384  # Excel's
DELIMITERS = (",", ";", "\t", "|")


def read_csv(
    path: Path, input_column: str, encoding: str | None, header_row: int | None, delimiter: str | None
) -> Iterator[RawTask]:
    """The tasks of a CSV or TSV file."""
    text = read_text(path, encoding)
    # The default, 128 KB a cell, is less than a long prompt. It can only be set for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    if delimiter:
        delimiter = _parse_delimiter(delimiter, path)
    else:
        delimiter = _find_delimiter(text[:MB], input_column, header_row, path)
    _check_counts(text, delimiter, path)
    top = _top(text, delimiter, input_column, header_row, path)
    line, names = header = find_header(top, input_column, header_row, path)
    # Spaces after the header's delimiters show that the file is laid out by hand, and are not data.
    typed = next(islice(_lines(text), max(line - 1, 0), None))
    padded = len(names) > 1 and typed.count(delimiter + " ") >= len(names) - 1
    rows = _rows(text, delimiter, path, padded=padded, start=line + 1)
    return rows_below(_check_widths(rows, header, delimiter, path), header, path)


def _find_delimiter(text: str, input_column: str, header_row: int | None, path: Path) -> str:
    """The one that gives the earliest header, then the widest. If none gives a header, the widest rows."""
    usual = "\t" if path.suffix.lower() == ".tsv" else ","
    choices = list(dict.fromkeys([usual, *DELIMITERS]))
    if header_row == 0:
        return next((choice for choice in choices if _is_regular(text, choice, path)), usual)

    def score(delimiter: str) -> tuple[bool, int, int]:
        try:
            top = _top(text, delimiter, input_column, header_row, path)
        except FileError:  # a wrong delimiter may well misplace the quotes
            top = []
        if ends_in_header(top, input_column):
            line, names = top[-1]
            return True, -line, len(names)
        return False, 0, median_high([len(cells) for _, cells in top] or [0])

    return max(choices, key=score)


def _top(text: str, delimiter: str, input_column: str, header_row: int | None, path: Path) -> list[GridRow]:
    """The `top_rows`, as far as they can be read: a header without the input column is the earlier fault."""
    top = []
    try:
        for row in top_rows(_rows(text, delimiter, path, padded=True), input_column, header_row):
            top.append(row)
    except FileError:
        if not top:
            raise
    return top


def _is_regular(text: str, delimiter: str, path: Path) -> bool:
    """Whether the first rows all split into the same number of cells, and not just one."""
    try:
        rows = islice(_rows(text, delimiter, path, padded=True), HEADER_SEARCH)
        widths = {len(cells) for _, cells in rows}
    except FileError:
        return False
    return len(widths) == 1 and widths != {1}


def _parse_delimiter(given: str, path: Path) -> str:
    delimiter = {"tab": "\t", "\\t": "\t"}.get(given, given)
    if len(delimiter) != 1 or delimiter in '"\r\n ':
        message = f"dataset.delimiter must be one character, such as ';', or 'tab', not {brief(given)}"
        raise FileError(message, path)
    return delimiter


def _lines(text: str) -> Iterator[str]:
    # Not splitlines, which also breaks at form feeds and the like, and holds a second copy of the file.
    return map(re.Match.group, re.finditer(r"[^\n]*\n|[^\n]+", text))


def _check_counts(text: str, delimiter: str, path: Path) -> None:
    """Refuse a file that is past a limit before building its rows, which takes seconds and 500 MB."""
    if text.count("\n") > MAX_TASKS or text.count(delimiter) > MAX_CELLS:
        check_size(path, cells=text.count('"') // 4)  # bounds the time that removing quoted cells takes
        unquoted = re.sub(r'(?<![^\n,;\t|])"(?:[^"]++|"")*+"', "", text)
        check_size(path, tasks=unquoted.count("\n") - HEADER_SEARCH, cells=unquoted.count(delimiter))


def _rows(text: str, delimiter: str, path: Path, *, padded: bool, start: int = 1) -> Iterator[GridRow]:
    lines: Iterator[str] = islice(_lines(text), start - 1, None)
    if padded:  # the csv module skips spaces before an opening quote, but not after a closing one
        closing = re.compile(f'(?<!")((?:"")*+") ++(?={re.escape(delimiter)}|$)')
        lines = (closing.sub(r"\1", line) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = start
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                raise FileError(f"this row has over {MAX_COLUMNS:,} cells, the limit", path, line)
            if any(map(str.strip, cells)):
                yield line, [cell.strip(" ") for cell in cells] if padded else cells
            line = start + reader.line_num
    except csv.Error:
        raise FileError(
            "a cell of this row starts with a quote but does not end with one; "
            'put quotes around the whole cell and double those inside it, as in "say ""hi"""',
            path,
            line,
        ) from None


def _check_widths(rows: Iterator[GridRow], header: GridRow, delimiter: str, path: Path) -> Iterator[GridRow]:
    """The rows, if none is ragged. A delimiter may end the header, or every row."""
    width = max(index for index, name in enumerate(header[1], 1) if not is_blank(name))
    other = "the header" if header[0] else "the widest"
    first_width = None
    for line, cells in rows:
        first_width = first_width or len(cells)
        spills_over = len(cells) > width and count_filled(cells[width:])
        if len(cells) < width or len(cells) != first_width or spills_over:
            if len(cells) == width:
                advice = f"the rows above end with a spare {delimiter!r}; remove it, or quote their text"
            else:
                advice = f"put quotes around text with {delimiter!r} or a line break, and keep empty cells"
            message = f"this row has {count(len(cells), 'cell')} and {other} has {width}; {advice}"
            raise FileError(message, path, line)
        yield line, cells
