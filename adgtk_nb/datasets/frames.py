"""Datasets in DataFrames and Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..blueprint.schema.object_ids import is_frame
from ..errors import AdgtkError
from ..formatting import brief
from .cells import RawTask, cell_text, check_distinct, column_key, column_name, field_value
from .column_mapping import COLUMNS

BATCH_ROWS = 50  # a text is stored once however many rows have it, so a small file can unpack to gigabytes


def read_frame(frame: Any) -> Iterator[RawTask]:
    """The rows as JSON can hold them, so that they give the same tasks once saved."""
    if not is_frame(frame):
        raise AdgtkError(f"a dataset is a name or a DataFrame, not a {type(frame).__name__}")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(level=levels)
    names = [column_name(str(name)) for name in frame.columns]
    check_distinct(names)
    # One empty cell turns a column of integers into floats, and 42 must not come back as "42.0".
    floats = frame.select_dtypes("float")
    gapped = floats.loc[:, floats.isna().any() & (floats.abs().fillna(0) < 2**53).all()]
    frame = frame.astype(gapped.convert_dtypes().dtypes.to_dict())
    for number, row in enumerate(frame.itertuples(index=False, name=None), 1):
        cells = {}
        for name, cell in zip(names, row, strict=True):
            try:
                value = field_value(cell)
            except AdgtkError as error:
                raise AdgtkError(f"task {number}: column {brief(name)}: {error}") from None
            is_text = column_key(name) in COLUMNS and not isinstance(value, dict | list)
            cells[name] = cell_text(cell) if is_text else value
        yield RawTask(cells)


def read_parquet(path: Path) -> Iterator[RawTask]:
    """The tasks of a Parquet file."""
    import pyarrow.parquet

    with path.open("rb") as file:
        try:
            table = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
            names = [name for name in table.schema_arrow.names if not name.startswith("__index_level_")]
            check_distinct(names)
            for batch in table.iter_batches(BATCH_ROWS, use_threads=False):
                yield from map(RawTask, batch.select(names).to_pylist())
        except (pyarrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
            raise AdgtkError(f"this is not a readable Parquet file: {brief(str(error), 120)}") from None
