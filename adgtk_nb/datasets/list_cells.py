"""Lists that pandas or numpy wrote into the cells of a CSV file or a sheet."""

import ast
import re
import warnings
from typing import Any

from .cells import RawTask

_TEXT = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_ITEM = rf"{_TEXT}|-?\d[\d.e+-]*+"
# A numpy array has no commas between its items.
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM})\s*+,?\s*+)*+\]")


def unpack_lists(rows: list[RawTask], column: Any, *, numbers: bool) -> None:
    """Turn the column's cells into lists, if most of them are lists.

    Without `numbers` only lists of texts count, since an answer such as `[0, 1]` may be an interval.
    """
    texts = [row for row in rows if isinstance(row.cells.get(column), str)]
    lists = [(row, list_items(row.cells[column].strip(), numbers=numbers)) for row in texts]
    if 2 * sum(items is not None for _, items in lists) > len(texts):
        for row, items in lists:
            if items is not None:
                row.cells[column] = items


def list_items(cell: str, *, numbers: bool) -> list[str] | None:
    """None if the cell is no list."""
    if not _LIST.fullmatch(cell):
        return None
    items = re.findall(_ITEM, cell)
    if not numbers and not all(item[0] in "'\"" for item in items):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # of an escape that Python does not know
            return [ast.literal_eval(item) if item[0] in "'\"" else item for item in items]
    except (SyntaxError, ValueError):
        return None
