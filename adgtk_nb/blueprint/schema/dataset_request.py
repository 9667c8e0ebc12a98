"""A blueprint's `dataset` key: which file, how to read it, and which of its tasks."""

import re
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt, field_validator

from .validation import Names, Reference


class DatasetRequest(Reference):
    id: str
    """The name of a table or folder in `datasets/`."""
    categories: Names = []
    """Keep only the tasks in these categories."""
    difficulties: Names = []
    """Keep only the tasks of these difficulties."""
    task_ids: Names = []
    """Keep only these tasks."""
    sample: PositiveInt | None = None
    """Then draw at most this many, by `seed`. A larger sample contains the smaller."""
    columns: dict[str, str | list[str] | None] = {}
    """Our name for a column, to the table's or to a dotted path: `{input: question.stem}`.
    `choices` is a column of lists, or a list of columns.
    `cluster` is what tasks share, or null for nothing."""
    expected_pattern: str | None = None
    """A regular expression. Each match in `expected`, or its group, is an accepted answer."""
    expected_as: Literal["letter", "text", "index0", "index1"] | None = None
    """How `expected` names the right choice, where the keys allow two readings."""
    encoding: str | None = None
    """The text encoding, if it is not UTF-8."""
    header_row: NonNegativeInt | None = None
    """The row that holds the column names, counted from 1. With 0 the columns are 1, 2 and so on."""
    delimiter: str | None = None
    """The character between cells."""
    sheet: str | None = None
    """The sheet of a workbook."""

    @field_validator("expected_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str) -> str:
        try:
            groups = re.compile(pattern).groups
        except (re.error, OverflowError) as error:
            raise ValueError(f"this is not a regular expression: {error}") from None
        if groups > 1:
            raise ValueError("keep one group, around the answer, and write the others as (?:…)")
        return pattern
