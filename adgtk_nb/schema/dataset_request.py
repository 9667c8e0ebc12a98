"""A blueprint's `dataset` key: which file, how to read it, and which of its tasks."""

from pydantic import PositiveInt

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
    columns: dict[str, str] = {}
    """Our name for a column, to the table's: `{input: Question}`."""
    encoding: str | None = None
    """The text encoding, if it is not UTF-8."""
    header_row: PositiveInt | None = None
    """The row that holds the column names, counted from 1."""
    delimiter: str | None = None
    """The character between cells."""
    sheet: str | None = None
    """The sheet of a workbook."""
