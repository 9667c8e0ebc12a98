"""Datasets in Parquet files."""

from collections.abc import Iterator
from pathlib import Path

from ..blueprint.schema.codes import FileError
from ..formatting import brief
from .cells import RawTask, check_distinct, check_size

BATCH_ROWS = 50  # a text is stored once however many rows have it, so a small file can unpack to gigabytes


def read_parquet(path: Path) -> Iterator[RawTask]:
    """The tasks of a Parquet file, with rows counted from 1."""
    import pyarrow.parquet

    with path.open("rb") as file:
        try:
            table = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
            check_size(path, tasks=table.metadata.num_rows)
            names = [name for name in table.schema_arrow.names if not name.startswith("__index_level_")]
            check_distinct(names, path)
            batches = table.iter_batches(BATCH_ROWS, use_threads=False)
            rows = (row for batch in batches for row in batch.select(names).to_pylist())
            yield from (RawTask(row, path, line) for line, row in enumerate(rows, 1))
        except (pyarrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
            raise FileError(f"this is not a readable Parquet file: {brief(str(error), 120)}", path) from None
