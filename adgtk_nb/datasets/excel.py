"""Datasets in Excel workbooks."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import closing
from itertools import islice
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
    check_file(path, MAX_BYTES)
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which do not matter here
            has_formulas, merges = _scan_archive(file, path)
            with _open_workbook(file, data_only=True) as book:
                worksheet, top = _choose_sheet(book.worksheets, input_column, header_row, sheet, path)
                header = find_header(top, input_column, header_row, path)
                formulas = _formula_cells(file, worksheet.title, header[0], path) if has_formulas else ()
                # In read-only mode openpyxl tells neither merged cells nor, publicly, a sheet's file.
                merged = merges.get(getattr(worksheet, "_worksheet_path", ""), [])
                rows = _fill_merged(_rows(worksheet, path, formulas), merged, header[0])
                return list(rows_below(rows, header, path))
    except (AdgtkError, PermissionError):
        raise
    except Exception as error:  # a damaged workbook raises whatever zipfile, the XML parser or openpyxl meet
        raise FileError(
            f"this is not a readable .xlsx workbook ({brief(error)}); save it again as one, with no password",
            path,
        ) from None


def _open_workbook(file: Any, *, data_only: bool) -> closing[Any]:
    import openpyxl

    return closing(openpyxl.load_workbook(file, read_only=True, keep_links=False, data_only=data_only))


def _formula_cells(file: Any, title: str, below: int, path: Path) -> set[str]:
    """Those below a row. One reading of a workbook gives either its formulas or their results."""
    with _open_workbook(file, data_only=False) as book:
        rows = islice(_cells(book[title], path), below, None)
        return {cell.coordinate for row in rows for cell in row if cell.data_type == "f"}


def _scan_archive(file: Any, path: Path) -> tuple[bool, dict[str, list[bytes]]]:
    """Whether there are formulas, and each sheet's merged ranges. Checks the limits, as parsing is slow."""
    has_formulas, merges = False, {}
    with zipfile.ZipFile(file) as archive:
        # zipfile never unpacks more than an entry declares.
        check_size(path, size=sum(entry.file_size for entry in archive.infolist()))
        for entry in archive.infolist():
            if entry.filename.endswith(".xml"):
                xml = archive.read(entry)
                cells = xml.count(b"<c ") + xml.count(b"<c>") + xml.count(b"<si>")
                check_size(path, tasks=xml.count(b"</row>") - HEADER_SEARCH, cells=cells)
                has_formulas = has_formulas or bool(re.search(rb"[<:]f[ >]", xml))
                merges[entry.filename] = re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml)
    return has_formulas, merges


def _fill_merged(rows: Iterator[GridRow], ranges: list[bytes], below: int) -> Iterator[GridRow]:
    """A cell merged over several rows, as a category often is, belongs to each of them."""
    from openpyxl.utils import range_boundaries

    starts = defaultdict(list)  # by the first line of a range: its column and its last line
    for area in ranges:
        left, top, _, bottom = range_boundaries(area.decode())
        if top > below:
            starts[top].append((left - 1, bottom))
    carried: dict[int, tuple[int, Any]] = {}  # by column: the last line and the value
    for line, cells in rows:
        carried = {column: merge for column, merge in carried.items() if merge[0] >= line}
        for column, (_, value) in carried.items():
            cells += [None] * (column + 1 - len(cells))
            cells[column] = value
        carried |= {
            column: (end, cells[column]) for column, end in starts.get(line, ()) if column < len(cells)
        }
        yield line, cells


def _choose_sheet(
    worksheets: list[Any], input_column: str, header_row: int | None, sheet: str | None, path: Path
) -> tuple[Any, list[GridRow]]:
    """The sheet named, else the only visible one that has the input column; and its `top_rows`."""
    if sheet is None:
        sheets = [it for it in worksheets if it.sheet_state == "visible"] or worksheets
    else:
        sheets = [it for it in worksheets if column_key(it.title) == column_key(sheet)][:1]
        if not sheets:
            hint = suggest(sheet, [it.title for it in worksheets])
            raise FileError(f"dataset.sheet: there is no sheet {brief(sheet)}; {hint}", path)
    tops = {it: list(top_rows(_rows(it, path), input_column, header_row)) for it in sheets}
    fitting = [it for it in sheets if ends_in_header(tops[it], input_column)]
    candidates = fitting or [it for it in sheets if tops[it]] or sheets[:1]
    if len(candidates) > 1:
        cause = f"{'several sheets have' if fitting else 'no sheet has'} a column {input_column!r}"
        raise FileError(f"{cause}; set dataset.sheet to {one_of(it.title for it in candidates)}", path)
    return candidates[0], tops[candidates[0]]


def _cells(worksheet: Any, path: Path) -> Iterator[tuple[Any, ...]]:
    worksheet.reset_dimensions()  # some programs declare too few rows, and openpyxl would stop there
    cells = 0
    for row in worksheet.iter_rows():
        cells += len(row) or 1
        check_size(path, cells=cells)
        yield row


def _rows(worksheet: Any, path: Path, formulas: Container[str] = ()) -> Iterator[GridRow]:
    """The rows that are not empty. The cells in `formulas` must have a result."""
    size = 0
    for line, row in enumerate(_cells(worksheet, path), 1):
        values = [_value(cell) for cell in row]
        # A text is stored once, however many cells show it.
        size += sum(len(value) for value in values if isinstance(value, str))
        check_size(path, size=size)
        for cell in row:
            uncalculated = cell.value is None and cell.data_type == "n"
            if uncalculated and getattr(cell, "coordinate", None) in formulas:
                message = f"cell {cell.coordinate} is a formula with no stored result"
                raise FileError(f"{message}; open the workbook in a spreadsheet and save it", path, line)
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
