"""How reading a dataset scales, and how quickly input past each limit is refused.

    python benchmarks/datasets.py [scaling | limits]

Each file is read in a fresh process whose memory is capped. Times are CPU seconds. Linux only.
"""

import json
import os
import resource
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from common import in_fresh_process, print_header

from adgtk_nb.blueprint.files import yaml_files
from adgtk_nb.blueprint.files.yaml_scalars import dump_yaml
from adgtk_nb.blueprint.schema.codes import FileError
from adgtk_nb.blueprint.schema.dataset_request import DatasetRequest
from adgtk_nb.datasets import cells
from adgtk_nb.datasets.loading import all_tasks

CAP = 1_000_000_000
LAZY_IMPORTS = {".xlsx": ["openpyxl"], ".parquet": ["pyarrow.parquet", "pandas"]}


def read(file: str) -> tuple[int | str, float]:
    """The number of tasks or the refusal, and the seconds that it took."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    for module in LAZY_IMPORTS.get(Path(file).suffix, []):
        import_module(module)  # a fixed cost would flatter the ratio
    start = time.process_time()
    try:
        result: int | str = len(all_tasks(Path(file).parents[1], DatasetRequest(id=Path(file).name)))
    except FileError as error:
        result = error.message
    return result, time.process_time() - start


def write_tasks(path: Path, count: int) -> None:
    import pandas

    rows = [
        {"id": f"q{n}", "input": f"What is {n} plus {n + 1}, in digits?", "expected": str(2 * n + 1), "n": n}
        for n in range(count)
    ]
    frame = pandas.DataFrame(rows)
    writers: dict[str, Callable[[], object]] = {
        ".csv": lambda: frame.to_csv(path, index=False),
        ".jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        ".json": lambda: frame.to_json(path, orient="records"),
        ".yaml": lambda: path.write_text(dump_yaml(rows)),
        ".xlsx": lambda: frame.to_excel(path, index=False),
        ".parquet": lambda: frame.to_parquet(path),
    }
    writers[path.suffix]()


def scaling(folder: Path) -> None:
    print_header("Format", "10,000 tasks (s)", "100,000 tasks (s)", "Ratio", "Peak (MB)")
    for suffix in [".csv", ".jsonl", ".json", ".yaml", ".xlsx", ".parquet"]:
        path, seconds = folder / f"tasks{suffix}", []
        for count in (10_000, 100_000):
            write_tasks(path, count)
            (result, cost), peak = min(in_fresh_process(read, str(path)) for _ in range(2))
            assert result == count, result
            seconds.append(cost)
        small, large = seconds
        print(f"| `{suffix}` | {small:.2f} | {large:.2f} | {large / small:.1f} | {peak:.0f} |")


def text(make: Callable[[], str]) -> Callable[[Path], object]:
    return lambda path: path.write_text(make())


def oversized(limit: int) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        path.touch()
        os.truncate(path, limit + 1)

    return write


def sheet(row: str, count: int) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        write_tasks(small := path.with_stem("small"), 1)
        with zipfile.ZipFile(small) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
            for name in old.namelist():
                before, end, after = old.read(name).partition(b"</sheetData>")
                new.writestr(name, before + (row.encode() * count if end else b"") + end + after)

    return write


def parquet(cell: str, count: int) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        import pyarrow.parquet

        column = pyarrow.DictionaryArray.from_arrays([0] * count, [cell])
        pyarrow.parquet.write_table(pyarrow.table({"input": column}), path, store_schema=False)

    return write


def limits(folder: Path) -> None:
    many = cells.MAX_TASKS + 10_000
    aliases = "0: &0 x\n" + "".join(f"{n + 1}: &{n + 1} [{f'*{n}, ' * 10}]\n" for n in range(12))
    wide_header = ",".join(["input", *map(str, range(99))])
    long_row = f'<row><c t="inlineStr"><is><t>{"x" * 30_000}</t></is></c></row>'
    cases = [
        ("file size", ".yaml", oversized(yaml_files.MAX_BYTES)),
        ("nesting", ".yaml", text(lambda: "[" * 100 + "]" * 100)),
        ("aliases for 10^12 values", ".yaml", text(lambda: aliases)),
        ("values", ".yaml", text(lambda: "- 1\n" * 7_000_000)),
        ("digits", ".yaml", text(lambda: "9" * 10_000_000)),
        ("file size", ".csv", oversized(cells.MAX_BYTES)),
        ("tasks", ".csv", text(lambda: "input\n" + "x\n" * many)),
        ("cells", ".csv", text(lambda: wide_header + ("\nx" + ",x" * 99) * 110_000)),
        ("tasks", ".jsonl", text(lambda: '{"input": "x"}\n' * many)),
        ("tasks", ".json", text(lambda: json.dumps([{"input": "x"}] * many))),
        ("cells", ".json", text(lambda: json.dumps([{"input": "x", "list": ["x"] * 100}] * 110_000))),
        ("nesting", ".json", text(lambda: "[" * 1_000_000 + "]")),
        ("tasks", ".xlsx", sheet("<row><c><v>1</v></c></row>", many)),
        ("unpacks to 300 MB", ".xlsx", sheet(long_row, 10_000)),
        ("tasks", ".parquet", parquet("x", many)),
        ("unpacks to 100 GB", ".parquet", parquet("x" * 1_000_000, 100_000)),
    ]
    print_header("Past the limit", "Format", "File (MB)", "Refused in (s)", "Peak (MB)")
    for name, suffix, write in cases:
        write(path := folder / f"past{suffix}")
        (result, seconds), peak = in_fresh_process(read, str(path))
        assert "limit" in str(result), result
        print(f"| {name} | `{suffix}` | {path.stat().st_size / 1e6:.1f} | {seconds:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    # Arrow's own allocator reserves a gigabyte that it never touches, and the cap would count that.
    os.environ.update(ARROW_DEFAULT_MEMORY_POOL="system", OPENBLAS_NUM_THREADS="1")
    for part in sys.argv[1:] or ["scaling", "limits"]:
        with tempfile.TemporaryDirectory() as scratch:
            datasets = Path(scratch, "datasets")
            datasets.mkdir()
            globals()[part](datasets)
