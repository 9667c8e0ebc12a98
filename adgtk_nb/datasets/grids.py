"""Finding the header of a CSV file or a sheet, and naming the cells below it."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ..blueprint.schema.codes import FileError
from ..formatting import brief
from .cells import RawTask, check_distinct, column_key, column_name, is_blank
from .column_mapping import no_column_message

GridRow = tuple[int, list[Any]]  # its line, and its cells

HEADER_SEARCH = 50  # rows that are not empty


class NoHeader(FileError):
    """No row names the input column. `names` are the cells of the row that is most like a header."""

    def __init__(self, input_column: str, names: list[str], line: int) -> None:
        hint = "if this is not the header, set dataset.header_row, to 0 if the file has none"
        super().__init__(f"{no_column_message('input', input_column, names)}; {hint}", line=line or None)
        self.names = names


def count_filled(cells: list[Any]) -> int:
    """How many cells are not blank."""
    return sum(not is_blank(cell) for cell in cells)


def top_rows(rows: Iterable[GridRow], header_row: int | None) -> list[GridRow]:
    """The rows that could be the header. With no header, a row 0 numbers the columns."""
    rows = (row for row in rows if row[0] >= (header_row or 1))
    top = list(islice(rows, 1 if header_row else HEADER_SEARCH))
    if header_row == 0 and top:
        return [(0, [str(number + 1) for number in range(max(len(cells) for _, cells in top))])]
    return top


def first_naming(top: list[GridRow], input_column: str) -> GridRow | None:
    """The first row that names the input column."""
    return next((row for row in top if column_key(input_column) in map(column_key, row[1])), None)


def find_header(top: list[GridRow], input_column: str) -> GridRow:
    """The header among the `top_rows`. It may be below a title."""
    if not top:
        raise FileError("there are no tasks: the file is empty, or ends before dataset.header_row")
    header = first_naming(top, input_column)
    if header is None:
        line, cells = max(top, key=lambda row: count_filled(row[1]))
        raise NoHeader(input_column, [column_name(cell) for cell in cells if not is_blank(cell)], line)
    # A title is narrower than the table. Otherwise the match may be a mere cell that says "input".
    for line, cells in top:
        if line < header[0] and count_filled(cells) >= count_filled(header[1]):
            message = f"the header may be this row or row {header[0]}, which has {input_column!r}"
            raise FileError(f"{message}; set dataset.header_row", line=line)
    return header


def rows_below(rows: Iterable[GridRow], header: GridRow) -> Iterator[RawTask]:
    """The rows below the header, by column name."""
    header_line, header_cells = header
    names = {index: name for index, name in enumerate(map(column_name, header_cells)) if name}
    check_distinct(names.values(), header_line)
    first = min(names)  # unnamed columns on the left are a margin, or the row numbers that pandas and R write
    for line, cells in rows:
        # A header is repeated where files were joined.
        if line <= header_line or (cells == header_cells and len(names) > 1 and header_line):
            continue
        cells += [None] * (len(header_cells) - len(cells))
        for index in range(first, len(cells)):
            if index not in names and not is_blank(cells[index]):
                message = f"column {index + 1} holds {brief(cells[index])} but has no name in the header"
                raise FileError(f"{message}; name it or clear it", line=line)
        yield RawTask({name: None if cells[i] == "" else cells[i] for i, name in names.items()}, line)
