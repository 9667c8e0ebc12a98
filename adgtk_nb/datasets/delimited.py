"""Datasets laid out as a grid: finding the header, and reading CSV and TSV."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ..formatting import brief, count, one_of
from ..schema.codes import FileError
from ..schema.project_files import MB
from .cells import MAX_BYTES, MAX_CELLS, MAX_TASKS, Record, check_size, folded, is_blank, label, read_text

Row = tuple[int, list[Any]]  # its line, and its cells

HEADER_SEARCH = 50  # rows that are not empty
MAX_COLUMNS = 16_384  # Excel's
DELIMITERS = (",", ";", "\t", "|")


def filled(cells: list[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def top_rows(rows: Iterable[Row], header_row: int | None) -> Iterator[Row]:
    """The rows that could be the header."""
    rows = (row for row in rows if row[0] >= (header_row or 1) and filled(row[1]))
    return islice(rows, 1 if header_row else HEADER_SEARCH)


def header_among(top: list[Row], wanted: str) -> Row | None:
    """The first row that names the input column."""
    name = folded(wanted)
    return next((row for row in top if name in map(folded, row[1])), None)


def find_header(top: list[Row], wanted: str, header_row: int | None, path: Path) -> Row:
    """The header, which may stand below a title."""
    if header_row and not (top and top[0][0] == header_row):
        raise FileError(f"dataset.header_row is {header_row}, but that row is empty", path, header_row)
    if not top:
        raise FileError("there are no tasks: the file is empty", path)
    header = header_among(top, wanted)
    if header is None:
        line, cells = max(top, key=lambda row: filled(row[1]))
        message = no_column("input", wanted, [label(cell) for cell in cells if not is_blank(cell)])
        raise FileError(f"{message}; if this is not the header, set dataset.header_row", path, line)
    # A title is narrower than the table. Otherwise the match may be a mere cell that says "input".
    for line, cells in top:
        if line < header[0] and filled(cells) >= filled(header[1]):
            message = f"the header may be this row or row {header[0]}, which has {wanted!r}"
            raise FileError(f"{message}; set dataset.header_row", path, line)
    return header


def no_column(ours: str, theirs: str, names: Iterable[str]) -> str:
    return (
        f"there is no column {brief(theirs)}; say which of {one_of(names) or 'its columns'} "
        f"is the {ours} with dataset.columns, as in {{{ours}: NAME}}"
    )


def records(rows: Iterable[Row], header: Row, path: Path) -> Iterator[Record]:
    """The rows below the header, by column name."""
    names = [label(cell) for cell in header[1]]
    named = {index: name for index, name in enumerate(names) if name}
    seen: set[str] = set()
    for name in named.values():
        if name in seen:
            raise FileError(f"two columns are named {brief(name)}; rename one", path, header[0])
        seen.add(name)
    first, width = min(named), len(names)
    gaps = [index for index in range(first, width) if index not in named]
    for line, cells in rows:
        # A header is repeated where files were joined.
        if line <= header[0] or (len(named) > 1 and cells == header[1]):
            continue
        cells += [None] * (width - len(cells))
        # Unnamed columns on the left are a margin, or the row numbers that pandas and R write.
        for index in gaps if len(cells) == width else (*gaps, *range(width, len(cells))):
            if not is_blank(cells[index]):
                message = f"column {index + 1} holds {brief(cells[index])} but has no name in the header"
                raise FileError(f"{message}; name it or clear it", path, line)
        yield Record({name: None if cells[i] == "" else cells[i] for i, name in named.items()}, path, line)


def read_delimited(
    path: Path, wanted: str, encoding: str | None, header_row: int | None, delimiter: str | None
) -> Iterator[Record]:
    """The records of a CSV or TSV file. Its delimiter is the one that splits a header out of it."""
    text = read_text(path, encoding)
    # The default, 128 KB a cell, is less than a long prompt. It can only be set for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    usual = "\t" if path.suffix.lower() == ".tsv" else ","
    choices = [_delimiter(delimiter, path)] if delimiter else list(dict.fromkeys([usual, *DELIMITERS]))
    tops: dict[str, list[Row]] = {}
    head = text[:MB]
    for choice in choices:
        tops[choice] = []
        with suppress(FileError):  # a wrong delimiter may well leave the quotes in disorder
            for row in top_rows(_rows(head, choice, path, padded=True), header_row):
                tops[choice].append(row)
                if header_among([row], wanted):
                    break

    def merit(choice: str) -> tuple[bool, int, int]:
        header = header_among(tops[choice][-1:], wanted)
        widths = [len(cells) for _, cells in tops[choice]] or [0]
        return (True, -header[0], len(header[1])) if header else (False, 0, sorted(widths)[len(widths) // 2])

    delimiter = max(choices, key=merit)
    _check_counts(text, delimiter, path)
    if not tops[delimiter]:
        next(top_rows(_rows(text, delimiter, path, padded=True), header_row), None)  # raises what was hidden
    line, names = header = find_header(tops[delimiter], wanted, header_row, path)
    # Spaces after the header's delimiters show that the file is laid out by hand, and are not data.
    typed = next(islice(_lines(text), line - 1, None))
    padded = len(names) > 1 and typed.count(delimiter + " ") >= len(names) - 1
    rows = _rows(text, delimiter, path, padded=padded, start=line + 1)
    return records(_even(rows, header, delimiter, path), header, path)


def _delimiter(given: str, path: Path) -> str:
    delimiter = {"tab": "\t", "\\t": "\t"}.get(given, given)
    if len(delimiter) != 1 or delimiter in '"\r\n ':
        message = f"dataset.delimiter must be one character, such as ';', or 'tab', not {brief(given)}"
        raise FileError(message, path)
    return delimiter


def _lines(text: str) -> Iterator[str]:
    # Not splitlines, which also breaks at form feeds and the like, and holds a second copy of the file.
    return map(re.Match.group, re.finditer(r"[^\n]*\n|[^\n]+", text))


def _check_counts(text: str, delimiter: str, path: Path) -> None:
    """Refuse a file that is past a limit before any row is built."""
    if text.count("\n") > MAX_TASKS or text.count(delimiter) > MAX_CELLS:
        check_size(path, cells=text.count('"') // 4)  # taking the quoted text out must be quick too
        bare = re.sub(r'(?<![^\n,;\t|])"(?:[^"]++|"")*+"', "", text)
        check_size(path, tasks=bare.count("\n") - HEADER_SEARCH, cells=bare.count(delimiter))


def _rows(text: str, delimiter: str, path: Path, *, padded: bool, start: int = 1) -> Iterator[Row]:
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


def _even(rows: Iterator[Row], header: Row, delimiter: str, path: Path) -> Iterator[Row]:
    """The rows, if none is ragged. A delimiter may end the header, or every row."""
    width = max(index for index, name in enumerate(header[1], 1) if not is_blank(name))
    usual = None
    for line, cells in rows:
        usual = usual or len(cells)
        if len(cells) < width or len(cells) != usual or (usual > width and filled(cells[width:])):
            if len(cells) == width and usual > width:
                mend = f"the rows above end with a spare {delimiter!r}; remove it, or quote their text"
            elif len(cells) > width:
                mend = f"put quotes around text that holds {delimiter!r}"
            else:
                mend = f"add {delimiter!r} for each empty cell, and put quotes around text with line breaks"
            message = f"this row has {count(len(cells), 'cell')} and the header has {width}; {mend}"
            raise FileError(message, path, line)
        yield line, cells
