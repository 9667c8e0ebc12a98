"""Writing a table as CSV, JSON or Parquet."""

import json
import math
import re
import sys
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ..formatting import encodable

_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def export(table: pd.DataFrame, format: Literal["csv", "json", "parquet"], output: Path | None) -> None:
    """Write `table` to the file `output`, or to standard output."""
    data = {"csv": _csv, "json": _json, "parquet": _parquet}[format](table)
    if output is None:
        sys.stdout.buffer.write(data)
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(data)


def escape_formula(cell: str) -> str:
    """A leading apostrophe makes a spreadsheet show a cell that it would otherwise compute."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _text(value: Any) -> str:
    return encodable(json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value))


def _csv(table: pd.DataFrame) -> bytes:
    cells = {}
    for name, column in table.items():
        if isinstance(column.dtype, pd.DatetimeTZDtype):  # a spreadsheet takes a time with an offset for text
            column = column.dt.tz_convert("tzlocal()").dt.tz_localize(None)
        elif not pd.api.types.is_numeric_dtype(column):
            column = column.astype(object).map(lambda value: escape_formula(_text(value)), na_action="ignore")
        cells[escape_formula(str(name))] = column
    # Only with both characters as the line end is a cell that holds either of them quoted.
    return pd.DataFrame(cells).to_csv(index=False, lineterminator="\r\n").encode("utf-8", "backslashreplace")


def _json(table: pd.DataFrame) -> bytes:
    """pandas' own writer rounds numbers."""
    rows = table.astype(object).mask(table.isna() | table.isin([math.inf, -math.inf]), None)
    text = json.dumps(rows.to_dict("records"), ensure_ascii=False, indent=2, default=pd.Timestamp.isoformat)
    return f"{encodable(text)}\n".encode()


def _parquet(table: pd.DataFrame) -> bytes:
    """A Parquet column has one type, so one that holds several becomes text."""
    table = table.copy()
    for name, column in table.items():
        values = column.cat.categories if column.dtype == "category" else column
        if pd.api.types.infer_dtype(values) in ("mixed", "mixed-integer"):
            table[name] = column.astype(object).map(_text, na_action="ignore")
    return table.to_parquet(index=False)
