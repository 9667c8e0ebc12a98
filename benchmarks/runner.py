"""What a run in a fresh process costs beside plain papermill, and whether that stays flat.

python benchmarks/runner.py [overhead] [flat] [scale]
"""

import json
import logging
import sys
import time
import tracemalloc
from collections import defaultdict
from datetime import datetime
from functools import partial
from pathlib import Path
from statistics import median

from common import disk_kilobytes, in_fresh_process, print_header, project_folder, timed

from adgtk_nb import Blueprint, Project

ROUNDS = 7
CELLS = [
    "rows = 10",
    "import numpy as np\nimport pandas as pd",
    "table = pd.DataFrame({'group': np.arange(rows) % 3, 'x': np.random.rand(rows)})\nprint(table.x.sum())",
    "table.groupby('group').mean()",
]

wall_seconds = partial(timed, clock=time.perf_counter)


def small(runs: int, kernel: str = "warm") -> Blueprint:
    return Blueprint(
        factory_id="bench", init_config={"rows": 100}, repetitions=runs, isolation={"kernel": kernel}
    )


def execute(blueprint: Blueprint, parts: dict[str, list[float]] | None = None) -> float:
    """Seconds from planning to the table, in a new project. `parts` gathers those of each step of a run."""
    with project_folder(*CELLS) as root:
        lab = Project(root)
        seconds = wall_seconds(lambda: lab.start(blueprint).wait())
        runs = lab.runs()
        assert set(runs.outcome) == {"completed"}
        if parts is not None:
            for number in range(2, len(runs)):
                for name, part in parts_of(root / f"results/{number}.draft", runs.timestamp_start[number]):
                    parts[name].append(part)
        return seconds


def parts_of(folder: Path, next_start: datetime) -> list[tuple[str, float]]:
    manifest = json.loads((folder / "conclusion/run.manifest.json").read_text())
    notebook = json.loads((folder / "scenario.ipynb").read_text())
    cells = [cell["metadata"]["papermill"] for cell in notebook["cells"][1:]]
    starts = [manifest["timestamp_start"], cells[0]["start_time"], cells[-2]["start_time"]]
    ends = [cells[-1]["end_time"], manifest["timestamp_end"]]
    marks = [*map(datetime.fromisoformat, starts + ends), next_start]
    names = [
        "Taking a forked kernel, first save, connecting, seeding",
        "Three cells that only assign and import",
        "Two cells of pandas",
        "Exit hooks, end of the process, last save",
        "Manifest, derived files, next folder and workspace",
    ]
    return [(name, (marks[n + 1] - marks[n]).total_seconds()) for n, name in enumerate(names)]


def overhead() -> None:
    import papermill  # here, so that `flat` measures only what the runner imports

    costs, parts, fixed = defaultdict(list), defaultdict(list), []
    execute(small(1))
    with project_folder(*CELLS) as root:
        paths = root / "notebooks/scenarios/bench.ipynb", root / "out.ipynb"
        plain = partial(papermill.execute_notebook, *paths, {"rows": 100}, progress_bar=False)
        for _ in range(ROUNDS):
            costs["plain papermill"].append(median(wall_seconds(plain) for _ in range(3)))
            costs["cold kernel"].append((execute(small(4, "cold")) - execute(small(1, "cold"))) / 3)
            fixed.append(execute(small(1)))
            costs["warm kernel"].append((execute(small(61), parts=parts) - fixed[-1]) / 60)
    print_header("Each further run", "ms", "Range", "Of papermill's")
    for name, seconds in costs.items():
        ratio = median(base / cost for base, cost in zip(costs["plain papermill"], seconds, strict=True))
        spread = f"{min(seconds) * 1000:,.0f}–{max(seconds) * 1000:,.0f}"
        print(f"| {name} | {median(seconds) * 1000:,.0f} | {spread} | 1/{ratio:.1f} |")
    print_header("Part of a warm run", "ms")
    for name, seconds in parts.items():
        print(f"| {name} | {median(seconds) * 1000:.0f} |")
    print(f"\nAn execution of one warm run, with its fork server's start, takes {median(fixed):.1f} s.")


def make_runs(root: str, runs: int) -> float:
    began = time.perf_counter()
    assert len(Project(root).start(small(runs)).wait()) == runs
    return time.perf_counter() - began


def flat() -> None:
    print_header("Runs", "ms a run", "Runner's peak (MB)")
    for runs in (200, 2000):
        with project_folder(*CELLS) as root:
            seconds, megabytes = in_fresh_process(make_runs, str(root), runs)
        print(f"| {runs:,} | {seconds / runs * 1000:.0f} | {megabytes:.0f} |")


def scale(runs: int = 300) -> None:
    """What each run costs the one process that a cluster cannot multiply."""
    from distributed import Client

    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": "127.0.0.1:0"}
    with project_folder(*CELLS) as root, Client(host="127.0.0.1", **options) as client:
        lab = Project(root)
        lab.start(small(1), executor=client).wait()
        seconds = timed(lambda: lab.start(small(runs), executor=client).wait())
        print(f"\nClient and scheduler: {seconds / runs * 1000:.1f} ms of CPU a run.")
        files, size = len(list(root.glob("results/**/*"))), disk_kilobytes(root / "results")
        print(f"Disk: {files / runs:.0f} files and folders, {size / runs:.0f} kB a run.")
        plan = lab.plan(small(runs))
        seconds = wall_seconds(lambda: plan.outlook)
        tracemalloc.start()
        assert plan.outlook.done == runs
        peak = tracemalloc.get_traced_memory()[1]
        print(f"Resume: {seconds / runs * 1000:.2f} ms and {peak / runs / 1000:.1f} kB for each earlier run.")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for name in sys.argv[1:] or ["overhead", "flat", "scale"]:
        globals()[name]()
