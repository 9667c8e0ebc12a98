"""Finding the header of a CSV file or a sheet, and naming the cells below it."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ..formatting import brief
from ..schema.codes import FileError
from .cells import RawTask, column_key, column_name, is_blank
from .column_mapping import no_column_message

GridRow = tuple[int, list[Any]]  # its line, and its cells

HEADER_SEARCH = 50  # rows that are not empty


class NoHeader(FileError):
    """No row names the input column. `names` are the cells of the row that is most like a header."""

    def __init__(self, input_column: str, names: list[str], path: Path, line: int) -> None:
        message = no_column_message("input", input_column, names)
        if line:
            message += "; if this is not the header, set dataset.header_row, to 0 if the file has none"
        super().__init__(message, path, line or None)
        self.names = names


def count_filled(cells: list[Any]) -> int:
    """How many cells are not blank."""
    return sum(not is_blank(cell) for cell in cells)


def header_candidates(rows: Iterable[GridRow], header_row: int | None) -> Iterator[GridRow]:
    """The rows that could be the header. A file with none gets a row 0 that numbers its columns."""
    rows = (row for row in rows if row[0] >= (header_row or 1) and count_filled(row[1]))
    if header_row == 0:
        width = max((len(cells) for _, cells in islice(rows, HEADER_SEARCH)), default=0)
        return iter([(0, [str(number + 1) for number in range(width)])] if width else [])
    return islice(rows, 1 if header_row else HEADER_SEARCH)


def header_among(top: list[GridRow], input_column: str) -> GridRow | None:
    """The first row that names the input column."""
    name = column_key(input_column)
    return next((row for row in top if name in map(column_key, row[1])), None)


def find_header(top: list[GridRow], input_column: str, header_row: int | None, path: Path) -> GridRow:
    """The header, which may be below a title."""
    if header_row and not (top and top[0][0] == header_row):
        raise FileError(f"dataset.header_row is {header_row}, but that row is empty", path, header_row)
    if not top:
        raise FileError("there are no tasks: the file is empty", path)
    header = header_among(top, input_column)
    if header is None:
        line, cells = max(top, key=lambda row: count_filled(row[1]))
        raise NoHeader(input_column, [column_name(cell) for cell in cells if not is_blank(cell)], path, line)
    # A title is narrower than the table. Otherwise the match may be a mere cell that says "input".
    for line, cells in top:
        if line < header[0] and count_filled(cells) >= count_filled(header[1]):
            message = f"the header may be this row or row {header[0]}, which has {input_column!r}"
            raise FileError(f"{message}; set dataset.header_row", path, line)
    return header


def rows_below(rows: Iterable[GridRow], header: GridRow, path: Path) -> Iterator[RawTask]:
    """The rows below the header, by column name."""
    names = [column_name(cell) for cell in header[1]]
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
        if line <= header[0] or (cells == header[1] and len(named) > 1 and header[0]):
            continue
        if len(cells) == len(named) == width and "" not in cells:  # nearly every row
            yield RawTask(dict(zip(names, cells, strict=True)), path, line)
            continue
        cells += [None] * (width - len(cells))
        # Unnamed columns on the left are a margin, or the row numbers that pandas and R write.
        for index in gaps if len(cells) == width else (*gaps, *range(width, len(cells))):
            if not is_blank(cells[index]):
                message = f"column {index + 1} holds {brief(cells[index])} but has no name in the header"
                raise FileError(f"{message}; name it or clear it", path, line)
        yield RawTask({name: None if cells[i] == "" else cells[i] for i, name in named.items()}, path, line)
