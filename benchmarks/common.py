"""What the benchmarks share. A kB is 1,000 bytes and an MB is 1,000 kB, as in the package's limits.

A process whose memory is measured imports this file, so it imports little.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any


def timed(action: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    """Seconds, by default of processor time, which other work on the machine hardly changes."""
    began = clock()
    action()
    return clock() - began


def in_fresh_process(function: Callable[..., Any], *arguments: str | int) -> tuple[Any, float]:
    """What a script's function returns in a new process, and that process's peak memory in MB."""
    call = json.dumps([Path(function.__code__.co_filename).stem, function.__name__, arguments])
    return tuple(json.loads(subprocess.check_output([sys.executable, __file__, call])))


def _peak_megabytes() -> float:
    """Linux writes "kB" for 1,024 bytes. `ru_maxrss` would include the parent's memory."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def disk_kilobytes(folder: Path) -> float:
    """A file that runs share as hard links counts once."""
    blocks = {status.st_ino: status.st_blocks for status in map(Path.stat, folder.rglob("*"))}
    return sum(blocks.values()) * 512 / 1000


@contextmanager
def project_folder(*cells: str) -> Iterator[Path]:
    """A temporary project with the scenario `bench`, whose first cell holds its parameters."""
    import nbformat

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in cells])
    notebook.cells[0].metadata.tags = ["parameters"]
    notebook.metadata.kernelspec = {"name": "python3", "language": "python", "display_name": "Python 3"}
    with tempfile.TemporaryDirectory() as folder:
        for name in ("blueprints", "datasets", "notebooks/scenarios"):
            Path(folder, name).mkdir(parents=True)
        nbformat.write(notebook, Path(folder, "notebooks/scenarios/bench.ipynb"))
        yield Path(folder)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*names: str) -> None:
    """Begin a Markdown table."""
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


if __name__ == "__main__":
    script, name, arguments = json.loads(sys.argv[1])
    result = getattr(import_module(script), name)(*arguments)
    print(json.dumps([result, _peak_megabytes()]))
