"""Datasets in CSV and TSV files."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import Path

from ..blueprint.schema.codes import FileError
from ..formatting import brief, count
from .cells import MAX_BYTES, RawTask, format_of, is_blank, read_text
from .grids import HEADER_SEARCH, GridRow, count_filled, find_header, first_naming, rows_below, top_rows

MAX_COLUMNS = 16_384  # Excel's
_UNCLOSED = re.compile(r'"(?<![^\t\n]")(?!(?:[^"\t\n]|"")*+" *(?![^\t\n]))')  # at the start of a cell


def read_csv(
    path: Path, input_column: str, encoding: str | None, header_row: int | None, delimiter: str | None
) -> Iterator[RawTask]:
    """The tasks of a CSV or TSV file."""
    text = read_text(path, encoding)
    # The default, 128 KB a cell, is less than a long prompt. It can only be set for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    choices = _delimiters(delimiter, path)
    if choices[0] == "\t" and _has_stray_quotes(text):
        text = re.sub(r'(?<![^\t\n])"[^\t\n]*', lambda cell: '"' + cell[0].replace('"', '""') + '"', text)
    samples = {choice: _sample(text, choice, header_row) for choice in choices}
    delimiter = max(choices, key=lambda choice: _fit(samples[choice], input_column, header_row))
    top = top_rows(samples[delimiter] or _rows(text, delimiter), header_row)
    line, names = header = find_header(top, input_column)
    # Spaces after the header's delimiters show that the file is laid out by hand, and are not data.
    padded = len(names) > 1 and next(_lines(text, max(line, 1))).count(delimiter + " ") >= len(names) - 1
    rows = _rows(text, delimiter, padded=padded, start=line + 1)
    return rows_below(_check_widths(rows, header, delimiter), header)


def _lines(text: str, start: int = 1) -> Iterator[str]:
    """Not splitlines, which also breaks at form feeds and the like, and makes all lines at once."""
    return islice((line[0] for line in re.finditer(r".*\n|.+", text)), start - 1, None)


def _has_stray_quotes(text: str) -> bool:
    """Whether it is a TSV file that quotes nothing: each line is a whole row, and a cell opens a quote."""
    if "\t" not in text or not _UNCLOSED.search(text):
        return False
    rows = dropwhile(lambda line: "\t" not in line, filter(str.strip, _lines(text)))
    first = next(rows, "")
    if first.startswith('"') and not _UNCLOSED.match(first):
        return False
    return all(row.count("\t") == first.count("\t") and not row.startswith("\t") for row in rows)


def _delimiters(given: str | None, path: Path) -> list[str]:
    """Those to try, with the likeliest first."""
    if not given:
        return list("\t,;|" if format_of(path) == ".tsv" else ",;\t|")
    delimiter = {"tab": "\t", "\\t": "\t"}.get(given, given)
    if len(delimiter) != 1 or delimiter in '"\r\n ':
        raise FileError(f"dataset.delimiter must be one character, such as ';', or 'tab', not {brief(given)}")
    return [delimiter]


def _sample(text: str, delimiter: str, header_row: int | None) -> list[GridRow]:
    """The first rows, as far as they can be read: a wrong delimiter may well misplace the quotes."""
    sample: list[GridRow] = []
    with suppress(FileError):
        sample.extend(islice(_rows(text, delimiter, start=header_row or 1), HEADER_SEARCH))
    return sample


def _fit(sample: list[GridRow], input_column: str, header_row: int | None) -> tuple[int, ...]:
    """The best delimiter gives the earliest header, then the widest. Failing that, most rows of one width."""
    header = first_naming(top_rows(sample, header_row), input_column)
    if header and header_row != 0:
        return 1, -header[0], len(header[1])
    widths = Counter(len(cells) for _, cells in sample if len(cells) > 1)
    return 0, max(widths.values(), default=0)


def _rows(text: str, delimiter: str, *, padded: bool = True, start: int = 1) -> Iterator[GridRow]:
    rest = _lines(text, start)
    if padded:  # the csv module skips spaces before an opening quote, but not after a closing one
        closing = re.compile(f'(?<!")((?:"")*+") ++(?={re.escape(delimiter)}|$)')
        rest = (closing.sub(r"\1", line) for line in rest)
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = start
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                raise FileError(f"this row has over {MAX_COLUMNS:,} cells, the limit", line=line)
            if any(map(str.strip, cells)):
                yield line, [cell.strip(" ") for cell in cells] if padded else cells
            line = start + reader.line_num
    except csv.Error:
        advice = 'put quotes around the whole cell and double those inside it, as in "say ""hi"""'
        raise FileError(f"a cell starts with a quote but ends without one; {advice}", line=line) from None


def _check_widths(rows: Iterator[GridRow], header: GridRow, delimiter: str) -> Iterator[GridRow]:
    """The rows, if none is ragged. A delimiter may end the header, or every row."""
    width = max(index for index, name in enumerate(header[1], 1) if not is_blank(name))
    first_width = None
    for line, cells in rows:
        first_width = first_width or len(cells)
        spills_over = len(cells) > width and count_filled(cells[width:])
        if len(cells) < width or len(cells) != first_width or spills_over:
            advice = f"put quotes around text with {delimiter!r} or a line break, and make rows equally long"
            raise FileError(f"this row has {count(len(cells), 'cell')}, not {width}; {advice}", line=line)
        yield line, cells
