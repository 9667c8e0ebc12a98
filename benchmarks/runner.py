"""What a run in a fresh process costs beside plain papermill, and whether that stays flat.

python benchmarks/runner.py [overhead] [flat] [scale]
"""

import json
import logging
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any

import nbformat
import papermill
from nbformat.v4 import new_code_cell, new_notebook

from adgtk_nb import Blueprint, Project

ROUNDS = 7
CELLS = [
    "rows = 10",
    "import numpy as np\nimport pandas as pd",
    "table = pd.DataFrame({'group': np.arange(rows) % 3, 'x': np.random.rand(rows)})\nprint(table.x.sum())",
    "table.groupby('group').mean()",
]
MEASURED = """
import sys, time
from adgtk_nb import Project
began = time.perf_counter()
assert len(Project().start("small").wait()) == int(sys.argv[1])
peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]  # ru_maxrss would include the parent's
print(time.perf_counter() - began, int(peak) / 1024)
"""


@contextmanager
def project() -> Iterator[Project]:
    notebook = new_notebook(cells=[new_code_cell(source) for source in CELLS])
    notebook.cells[0].metadata.tags = ["parameters"]
    notebook.metadata.kernelspec = {"name": "python3", "language": "python", "display_name": "Python 3"}
    with tempfile.TemporaryDirectory() as folder:
        for name in ("blueprints", "notebooks/scenarios"):
            Path(folder, name).mkdir(parents=True)
        nbformat.write(notebook, Path(folder, "notebooks/scenarios/small.ipynb"))
        yield Project(folder)


def small(runs: int, kernel: str = "warm") -> Blueprint:
    return Blueprint(
        factory_id="small", init_config={"rows": 100}, repetitions=runs, isolation={"kernel": kernel}
    )


def timed(action: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


def execute(blueprint: Blueprint, workers: int = 1, parts: dict[str, list[float]] | None = None) -> float:
    """Seconds from planning to the table, in a new project."""
    with project() as lab:
        seconds = timed(lambda: lab.start(blueprint, workers=workers).wait())
        runs = lab.runs()
        assert set(runs.outcome) == {"completed"}
        for number in range(2, len(runs)) if parts is not None else ():
            for name, part in parts_of(
                lab.root / f"results/{number}.draft", runs.timestamp_start[number]
            ).items():
                parts[name].append(part)
        return seconds


def parts_of(folder: Path, next_start: datetime) -> dict[str, float]:
    manifest = json.loads((folder / "conclusion/run.manifest.json").read_text())
    cells = [cell.metadata.papermill for cell in nbformat.read(folder / "scenario.ipynb", 4).cells[1:]]
    moments = [manifest["timestamp_start"], cells[0].start_time, cells[-2].start_time, cells[-1].end_time]
    marks = [*map(datetime.fromisoformat, [*moments, manifest["timestamp_end"]]), next_start]
    names = [
        "Taking a forked kernel, first save, connecting, seeding",
        "Three cells that only assign and import",
        "Two cells of pandas",
        "Exit hooks, end of the process, last save",
        "Manifest, derived files, next folder and workspace",
    ]
    return {
        name: (end - start).total_seconds() for name, start, end in zip(names, marks, marks[1:], strict=False)
    }


def overhead() -> None:
    costs, parts, fixed = defaultdict(list), defaultdict(list), []
    execute(small(1))
    with project() as lab:
        paths = lab.root / "notebooks/scenarios/small.ipynb", lab.root / "out.ipynb"
        for _ in range(ROUNDS):
            plain = [
                timed(papermill.execute_notebook, *paths, {"rows": 100}, progress_bar=False) for _ in range(3)
            ]
            costs["plain papermill"].append(median(plain))
            costs["cold kernel"].append((execute(small(4, "cold")) - execute(small(1, "cold"))) / 3)
            fixed.append(execute(small(1)))
            costs["warm kernel"].append((execute(small(61), parts=parts) - fixed[-1]) / 60)
    print("| Each further run | ms | Range | Of papermill's |\n| --- | --- | --- | --- |")
    for name, seconds in costs.items():
        ratio = median(base / cost for base, cost in zip(costs["plain papermill"], seconds, strict=True))
        spread = f"{min(seconds) * 1000:,.0f}–{max(seconds) * 1000:,.0f}"
        print(f"| {name} | {median(seconds) * 1000:,.0f} | {spread} | 1/{ratio:.1f} |")
    print("\n| Part of a warm run | ms |\n| --- | --- |")
    for name, seconds in parts.items():
        print(f"| {name} | {median(seconds) * 1000:.0f} |")
    print(f"\nAn execution of one warm run, with its fork server's start, takes {median(fixed):.1f} s.")


def flat() -> None:
    print("| Runs | ms a run | Runner's peak (MB) |\n| --- | --- | --- |")
    for runs in (200, 2000):
        with project() as lab:
            lab.save(small(runs), "small")
            said = subprocess.check_output(
                [sys.executable, "-c", MEASURED, str(runs)], cwd=lab.root, text=True
            )
        seconds, megabytes = map(float, said.split())
        print(f"| {runs:,} | {seconds / runs * 1000:.0f} | {megabytes:.0f} |")


def scale(runs: int = 300) -> None:
    """What each run costs the one process that a cluster cannot multiply."""
    from distributed import Client

    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": "127.0.0.1:0"}
    with project() as lab, Client(host="127.0.0.1", **options) as client:
        lab.start(small(1), executor=client).wait()
        began = time.process_time()
        lab.start(small(runs), executor=client).wait()
        print(f"Client and scheduler: {(time.process_time() - began) / runs * 1000:.1f} ms of CPU a run.")
        paths = list((lab.root / "results").rglob("*"))
        size = sum(path.stat().st_blocks for path in paths) * 512 / runs / 1000
        print(f"Disk: {len(paths) / runs:.0f} files and folders, {size:.0f} kB a run.")
        plan = lab.plan(small(runs))
        seconds = timed(lambda: plan.outlook)
        tracemalloc.start()
        assert plan.outlook.done == runs
        peak = tracemalloc.get_traced_memory()[1]
        print(f"Resume: {seconds / runs * 1000:.2f} ms and {peak / runs / 1000:.1f} kB for each earlier run.")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for name in sys.argv[1:] or ["overhead", "flat", "scale"]:
        globals()[name]()
        print()
