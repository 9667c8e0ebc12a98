"""Datasets in Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..blueprint.files.project_files import check_file
from ..blueprint.schema.codes import FileError
from ..errors import AdgtkError
from ..formatting import brief, one_of, suggest
from .cells import MAX_BYTES, ErrorCell, RawTask, TypedNumber, check_size, column_key
from .grids import GridRow, count_filled, find_header, first_naming, rows_below, top_rows

# A cell with a formula and no value. A formula that gave an empty text has the type "str".
_UNCALCULATED = rb'<c(?![^>]*"str")[^>]* r="([A-Z]+(\d+))"[^>]*><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>'


def read_workbook(path: Path, input_column: str, header_row: int | None, sheet: str | None) -> list[RawTask]:
    """The tasks of the sheet named, or of the only one that has the input column."""
    from openpyxl import load_workbook

    check_file(path, MAX_BYTES)
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which do not matter here
            archive = zipfile.ZipFile(file)
            check_size(sum(entry.file_size for entry in archive.infolist()))
            book = load_workbook(file, read_only=True, keep_links=False, data_only=True)
            page = _choose_sheet(book.worksheets, input_column, header_row, sheet)
            rows = dict(_rows(page))
            # In read-only mode openpyxl tells neither merged cells nor, publicly, a sheet's file.
            xml = re.sub(rb"(</?)\w+:", rb"\1", archive.read(page._worksheet_path))  # without namespaces
    except (AdgtkError, PermissionError):
        raise
    except Exception as error:  # a damaged workbook raises whatever zipfile, the XML parser or openpyxl meet
        advice = "save it again as one, with no password"
        raise FileError(f"this is not a readable .xlsx workbook ({brief(error)}); {advice}") from None
    header = find_header(top_rows(rows.items(), header_row), input_column)
    for cell, line in re.findall(_UNCALCULATED, xml):  # as in a workbook that a program wrote
        if int(line) > header[0]:
            message = f"cell {cell.decode()} is a formula with no stored result"
            raise FileError(f"{message}; open the workbook in a spreadsheet and save it", line=int(line))
    below = {line: cells for line, cells in rows.items() if line > header[0]}
    _fill_merged(below, xml)
    return list(rows_below(below.items(), header))


def _fill_merged(rows: dict[int, list[Any]], xml: bytes) -> None:
    """A cell merged over several rows, as a category often is, belongs to each of them."""
    from openpyxl.utils import range_boundaries

    for area in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml):
        column, top, _, bottom = range_boundaries(area.decode())
        if len(rows.get(top, [])) >= column:
            for cells in filter(None, map(rows.get, range(top + 1, bottom + 1))):
                cells += [None] * (column - len(cells))
                cells[column - 1] = rows[top][column - 1]


def _choose_sheet(pages: list[Any], input_column: str, header_row: int | None, sheet: str | None) -> Any:
    """The sheet named, else the only visible one that has the input column."""
    if sheet is not None:
        named = [page for page in pages if column_key(page.title) == column_key(sheet)]
        if not named:
            hint = suggest(sheet, [page.title for page in pages])
            raise FileError(f"dataset.sheet: there is no sheet {brief(sheet)}; {hint}")
        return named[0]
    tops = {page: top_rows(_rows(page), header_row) for page in pages if page.sheet_state == "visible"}
    fitting = [page for page, top in tops.items() if first_naming(top, input_column)]
    candidates = fitting or [page for page, top in tops.items() if top] or pages[:1]
    if len(candidates) > 1:
        cause = f"{'several sheets have' if fitting else 'no sheet has'} a column {input_column!r}"
        raise FileError(f"{cause}; set dataset.sheet to {one_of(page.title for page in candidates)}")
    return candidates[0]


def _rows(page: Any) -> Iterator[GridRow]:
    """The rows that are not empty."""
    page.reset_dimensions()  # some programs declare too few rows, and openpyxl would stop there
    for line, row in enumerate(page.iter_rows(), 1):
        values = [_value(cell) for cell in row]
        if count_filled(values):
            yield line, values


def _value(cell: Any) -> Any:
    """A cell's value. What was typed as 007, 50% or TRUE is stored as a number and a format."""
    value = cell.value
    if cell.data_type == "e" and value:
        return ErrorCell(value)
    if isinstance(value, str):
        # Excel escapes a carriage return, and openpyxl leaves the escape in.
        return re.sub(r"(?:_x000D_|\r)\n?", "\n", value)
    if isinstance(value, bool):
        return TypedNumber(value, str(value).upper())
    if isinstance(value, int | float):
        shown = cell.number_format
        if re.fullmatch(r"0(\.0+)?%", shown):
            return TypedNumber(value, f"{value * 100:.15g}%")
        if re.fullmatch("00+", shown) and isinstance(value, int):
            return f"{value:0{len(shown)}d}"
        if isinstance(value, float):
            return TypedNumber(value, f"{value:.15g}")  # Excel's precision: 0.1 + 0.2 shows as 0.3
    return value
