"""Writing a table as CSV, JSON or Parquet."""

import json
import math
import re
import sys
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ..errors import AdgtkError
from ..formatting import encodable

_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def export(table: pd.DataFrame, format: Literal["csv", "json", "parquet"], output: Path | None) -> None:
    """Write `table` to the file `output`, or to standard output."""
    if output is None and format == "parquet" and sys.stdout.isatty():
        raise AdgtkError("Parquet is not text; name a file with --output")
    data = _WRITERS[format](table)
    if output is not None:
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_bytes(data)
        except OSError as error:
            raise AdgtkError(f"{output} cannot be written: {error.strerror}") from None
    else:
        sys.stdout.buffer.write(data)


def _csv(table: pd.DataFrame) -> bytes:
    cells = {}
    for name, column in table.items():
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            # A spreadsheet knows no time zones, and takes a time with an offset for text.
            column = pd.to_datetime(column.map(_local_time, na_action="ignore"))
        elif not pd.api.types.is_numeric_dtype(column):
            column = column.astype(object).map(lambda value: escape_formula(_text(value)), na_action="ignore")
        cells[escape_formula(str(name))] = column
    # Only with both characters as the line end is a cell that holds either of them quoted.
    return pd.DataFrame(cells).to_csv(index=False, lineterminator="\r\n").encode("utf-8", "backslashreplace")


def _local_time(time: pd.Timestamp) -> datetime:
    return time.to_pydatetime().astimezone().replace(tzinfo=None)


def escape_formula(cell: str) -> str:
    """A leading apostrophe makes a spreadsheet show a cell that it would otherwise compute."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _text(value: Any) -> str:
    return encodable(json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value))


def _json(table: pd.DataFrame) -> bytes:
    # pandas' own writer rounds to 15 digits.
    rows = (
        json.dumps(_json_value(row), ensure_ascii=False) for row in table.astype(object).to_dict("records")
    )
    return ("[\n" + ",\n".join(rows) + "\n]\n").encode("utf-8", "backslashreplace")


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_value(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_json_value(inner) for inner in value]
    if pd.isna(value) or (isinstance(value, float) and math.isinf(value)):
        return None
    return value.isoformat() if isinstance(value, datetime) else value


def _parquet(table: pd.DataFrame) -> bytes:
    """A Parquet column has one type, so one that holds several becomes text."""
    table = table.convert_dtypes(convert_string=False, convert_integer=False, convert_floating=False)
    for name, column in table.items():
        if column.dtype == object or (column.dtype == "category" and column.cat.categories.dtype == object):
            table[name] = column.astype(object).map(_text, na_action="ignore")
    return table.to_parquet(index=False)


_WRITERS = {"csv": _csv, "json": _json, "parquet": _parquet}
