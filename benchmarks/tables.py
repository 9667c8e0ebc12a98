"""Loading runs against a bare json.loads loop: time at two sizes, and memory.

Run with `python benchmarks/tables.py`.
"""

import json
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from common import print_header, timed

from adgtk_nb.store.tables import runs_table

DIGEST = "sha256:" + "0" * 64
TIME = "2026-03-02T12:00:00.250+01:00"
TURN = {"timestamp": TIME, "kind": "agent_turn", "prompt": "word " * 60, "response": "word " * 20, "tags": []}


def write_runs(root: Path, runs: int, turns: int) -> Path:
    for run in range(runs):
        manifest = {
            "format_version": 1,
            "experiment_name": "bench",
            "run_id": str(run + 1),
            "execution_id": "e-1",
            "task_id": f"task-{run // 4}",
            "variant_id": f"v-{run % 4}",
            "repetition": 1,
            "baseline": run % 4 == 0,
            "timestamp_start": TIME,
            "timestamp_end": TIME,
            "duration_seconds": 1.25,
            "status": "complete",
            "outcome": "completed",
            "verdict": "pass" if run % 3 else "fail",
            "seed": run,
            "config_hash": f"{DIGEST}{run % 4}",
            "setup_hash": DIGEST,
            "pins": {"scenario:agent-task": DIGEST, "agent:chat": DIGEST, "dataset:airports": DIGEST},
            "factors": {"model": f"org/model-{run % 2}", "depth": run % 4 // 2},
            "observed": {"model": f"org/model-{run % 2}"},
            "output": f"answer {run}",
            "tags": {"team": "search"},
            "run_metrics": {"input_tokens": 60, "output_tokens": 20, "total_tokens": 80},
            "result_metrics": {"score": run / runs},
            "metric_summaries": {"loss": {"n": 5, "mean": 0.5, "std": 0.1, "min": 0.0, "max": 1.0}},
            "observations": [TURN] * turns,
        }
        folder = root / "results" / f"{run + 1}.bench" / "conclusion"
        folder.mkdir(parents=True)
        (folder / "run.manifest.json").write_text(json.dumps(manifest, indent=1))
    return root


def bare(root: Path) -> pd.DataFrame:
    paths = root.glob("results/*/conclusion/run.manifest.json")
    return pd.DataFrame([json.loads(path.read_bytes()) for path in paths])


def peak_allocated(load: Callable[[], object]) -> float:
    """In MB. Unlike the process's peak, it leaves out what was there before."""
    tracemalloc.start()
    load()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    peaks = "Peak, bare", "Peak, ours"
    print_header("Runs", "Observations", "Bare loop", "`lab.runs`", "Ratio", "For each run", *peaks)
    for runs, turns in [(2_000, 1), (20_000, 1), (2_000, 50)]:
        with tempfile.TemporaryDirectory() as folder:
            root = write_runs(Path(folder), runs, turns)
            assert len(runs_table(root)) == len(bare(root)) == runs
            load_bare, load_ours = partial(bare, root), partial(runs_table, root)
            rounds = [(timed(load_bare), timed(load_ours)) for _ in range(3)]
            floor, ours = map(min, zip(*rounds, strict=True))
            print(
                f"| {runs:,} | {turns} | {floor:.2f} s | {ours:.2f} s | {ours / floor:.2f} "
                f"| {ours / runs * 1e6:.0f} µs | {peak_allocated(load_bare):.0f} MB "
                f"| {peak_allocated(load_ours):.0f} MB |"
            )


if __name__ == "__main__":
    main()
