"""Datasets in Parquet files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..blueprint.files.project_files import check_file
from ..blueprint.schema.codes import FileError
from ..errors import AdgtkError
from ..formatting import brief
from .cells import MAX_BYTES, RawTask, check_distinct, check_size


def read_parquet(path: Path) -> Iterator[RawTask]:
    """The tasks of a Parquet file, with rows counted from 1."""
    import pyarrow

    check_file(path, MAX_BYTES)
    try:
        with path.open("rb") as file:
            rows = [row for batch in _batches(file, path) for row in batch.to_pylist()]
    except (AdgtkError, PermissionError):
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise FileError(f"this is not a readable Parquet file: {brief(str(error), 120)}", path) from None
    return (RawTask(row, path, line) for line, row in enumerate(rows, 1))


def _batches(file: Any, path: Path) -> list[Any]:
    """The whole table, once it is known to be within the limits."""
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(file, pre_buffer=False)
    metadata, names = table.metadata, table.schema_arrow.names
    check_distinct(names, path)
    names = [name for name in names if not name.startswith("__index_level_")]
    groups = {index: metadata.row_group(index) for index in range(metadata.num_row_groups)}
    groups = {index: group for index, group in groups.items() if group.num_rows > 0}
    check_size(path, tasks=metadata.num_rows, size=sum(group.total_byte_size for group in groups.values()))

    chunks = []
    for index, group in groups.items():
        # On a damaged footer, group.column() aborts the process, whereas reading a row raises.
        next(table.iter_batches(1, [index], use_threads=False), None)
        chunks += [group.column(column) for column in range(metadata.num_columns)]
    check_size(path, cells=sum(chunk.num_values for chunk in chunks))

    # A text is stored once, however many rows have it, so it stays packed until it is measured.
    packed = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
    deltas = {chunk.path_in_schema for chunk in chunks if "DELTA_BYTE_ARRAY" in chunk.encodings}
    table = ParquetFile(file, metadata=metadata, read_dictionary=sorted(packed - deltas), pre_buffer=False)
    batches, size = [], 0
    for index, group in groups.items():
        # Each batch carries the whole dictionary, so few are best; but deltas unpack when read.
        step = 128 if deltas else max(1024, group.num_rows // 8)
        for batch in table.iter_batches(step, [index], use_threads=False):
            batch.validate(full=True)
            size += sum(map(_unpacked_size, batch.columns))
            check_size(path, size=size)
            batches.append(batch.select(names))
    return batches


def _unpacked_size(array: Any) -> int:
    import pyarrow
    import pyarrow.compute as compute

    if isinstance(array, pyarrow.DictionaryArray) and re.search("string|binary", str(array.type)):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_unpacked_size, array.flatten()))
    if isinstance(array, pyarrow.MapArray):
        return _unpacked_size(array.values)
    return _unpacked_size(array.flatten()) if hasattr(array, "flatten") else array.nbytes
