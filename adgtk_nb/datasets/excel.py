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
from .grids import HEADER_SEARCH, GridRow, count_filled, ends_in_header, find_header, rows_below, top_rows


def read_workbook(path: Path, input_column: str, header_row: int | None, sheet: str | None) -> list[RawTask]:
    """The tasks of the sheet named, or of the only one that has the input column."""
    from openpyxl import load_workbook

    check_file(path, MAX_BYTES)
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which do not matter here
            archive = zipfile.ZipFile(file)
            check_size(path, size=sum(entry.file_size for entry in archive.infolist()))
            book = load_workbook(file, read_only=True, keep_links=False, data_only=True)
            page, top = _choose_sheet(book.worksheets, input_column, header_row, sheet, path)
            header = find_header(top, input_column, header_row, path)
            # In read-only mode openpyxl tells neither merged cells nor, publicly, a sheet's file.
            xml = archive.read(page._worksheet_path)
            check_size(path, tasks=xml.count(b"</row>") - HEADER_SEARCH)  # parsing them would take minutes
            if re.search(rb"[<:]f[ >]", xml):  # one reading gives either formulas or their results
                formulas = load_workbook(file, read_only=True, keep_links=False)[page.title]
                _check_results(page, formulas, header[0], path)
            rows = {line: cells for line, cells in _rows(page) if line > header[0]}
            _fill_merged(rows, xml)
            return list(rows_below(rows.items(), header, path))
    except (AdgtkError, PermissionError):
        raise
    except Exception as error:  # a damaged workbook raises whatever zipfile, the XML parser or openpyxl meet
        advice = "save it again as one, with no password"
        raise FileError(f"this is not a readable .xlsx workbook ({brief(error)}); {advice}", path) from None


def _check_results(page: Any, formulas: Any, header_line: int, path: Path) -> None:
    """Refuse a formula that was never calculated, as in a workbook that a program wrote."""
    formulas.reset_dimensions()
    rows = zip(page.iter_rows(header_line + 1), formulas.iter_rows(header_line + 1), strict=True)
    for results, typed in rows:
        for result, cell in zip(results, typed, strict=True):
            if cell.data_type == "f" and result.value is None and result.data_type == "n":
                message = f"cell {cell.coordinate} is a formula with no stored result"
                raise FileError(f"{message}; open the workbook in a spreadsheet and save it", path, cell.row)


def _fill_merged(rows: dict[int, list[Any]], xml: bytes) -> None:
    """A cell merged over several rows, as a category often is, belongs to each of them."""
    from openpyxl.utils import range_boundaries

    for area in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml):
        column, top, _, bottom = range_boundaries(area.decode())
        if len(rows.get(top, [])) >= column:
            for cells in filter(None, map(rows.get, range(top + 1, bottom + 1))):
                cells += [None] * (column - len(cells))
                cells[column - 1] = rows[top][column - 1]


def _choose_sheet(
    worksheets: list[Any], input_column: str, header_row: int | None, sheet: str | None, path: Path
) -> tuple[Any, list[GridRow]]:
    """The sheet named, else the only visible one that has the input column; and its `top_rows`."""
    if sheet is None:
        pages = [page for page in worksheets if page.sheet_state == "visible"] or worksheets
    else:
        pages = [page for page in worksheets if column_key(page.title) == column_key(sheet)][:1]
        if not pages:
            hint = suggest(sheet, [page.title for page in worksheets])
            raise FileError(f"dataset.sheet: there is no sheet {brief(sheet)}; {hint}", path)
    tops = {page: top_rows(_rows(page), input_column, header_row) for page in pages}
    fitting = [page for page in pages if ends_in_header(tops[page], input_column)]
    candidates = fitting or [page for page in pages if tops[page]] or pages[:1]
    if len(candidates) > 1:
        cause = f"{'several sheets have' if fitting else 'no sheet has'} a column {input_column!r}"
        raise FileError(f"{cause}; set dataset.sheet to {one_of(page.title for page in candidates)}", path)
    return candidates[0], tops[candidates[0]]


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
