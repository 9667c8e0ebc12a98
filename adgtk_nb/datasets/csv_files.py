"""Datasets in CSV and TSV files."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import median_high

from ..formatting import brief, count
from ..schema.codes import FileError
from ..schema.project_files import MB
from .cells import MAX_BYTES, MAX_CELLS, MAX_TASKS, RawTask, check_size, is_blank, read_text
from .grids import (
    HEADER_SEARCH,
    GridRow,
    count_filled,
    find_header,
    header_among,
    header_candidates,
    rows_below,
)

MAX_COLUMNS = 16_384  # Excel's
DELIMITERS = (",", ";", "\t", "|")


def read_csv(
    path: Path, input_column: str, encoding: str | None, header_row: int | None, delimiter: str | None
) -> Iterator[RawTask]:
    """The tasks of a CSV or TSV file. Its delimiter is the one that gives a header with the input column."""
    text = read_text(path, encoding)
    # The default, 128 KB a cell, is less than a long prompt. It can only be set for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    usual = "\t" if path.suffix.lower() == ".tsv" else ","
    choices = [_parse_delimiter(delimiter, path)] if delimiter else list(dict.fromkeys([usual, *DELIMITERS]))
    tops: dict[str, list[GridRow]] = {}
    head = text[:MB]
    if header_row == 0:
        choices = [next((choice for choice in choices if _is_regular(head, choice, path)), choices[0])]
    for choice in choices:
        tops[choice] = []
        with suppress(FileError):  # a wrong delimiter may well misplace the quotes
            for row in header_candidates(_rows(head, choice, path, padded=True), header_row):
                tops[choice].append(row)
                if header_among([row], input_column):
                    break

    def score(choice: str) -> tuple[bool, int, int]:
        """Best is the earliest header, then the widest. With no header, the widest rows."""
        if header := header_among(tops[choice][-1:], input_column):
            return True, -header[0], len(header[1])
        return False, 0, median_high([len(cells) for _, cells in tops[choice]] or [0])

    delimiter = max(choices, key=score)
    _check_counts(text, delimiter, path)
    if not tops[delimiter]:
        next(
            header_candidates(_rows(text, delimiter, path, padded=True), header_row), None
        )  # raises the error suppressed above
    line, names = header = find_header(tops[delimiter], input_column, header_row, path)
    # Spaces after the header's delimiters show that the file is laid out by hand, and are not data.
    typed = next(islice(_lines(text), max(line - 1, 0), None))
    padded = len(names) > 1 and typed.count(delimiter + " ") >= len(names) - 1
    rows = _rows(text, delimiter, path, padded=padded, start=line + 1)
    return rows_below(_check_widths(rows, header, delimiter, path), header, path)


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
    usual = None
    for line, cells in rows:
        usual = usual or len(cells)
        if len(cells) < width or len(cells) != usual or (usual > width and count_filled(cells[width:])):
            if len(cells) == width and usual > width:
                advice = f"the rows above end with a spare {delimiter!r}; remove it, or quote their text"
            elif len(cells) > width:
                advice = f"put quotes around text that holds {delimiter!r}"
            else:
                advice = f"add {delimiter!r} for each empty cell, and put quotes around text with line breaks"
            other = "the header" if header[0] else "the widest"
            message = f"this row has {count(len(cells), 'cell')} and {other} has {width}; {advice}"
            raise FileError(message, path, line)
        yield line, cells
