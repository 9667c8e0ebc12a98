"""How soon three trivial tasks come back from a function in a cell: `python benchmarks/cell.py`.

Each trial starts a Jupyter kernel in an empty folder, and the median of five counts. Times are wall-clock
seconds, beside those of starting that kernel and importing pandas in it.
"""

import tempfile
import time
from statistics import median

from common import print_header
from jupyter_client.manager import start_new_kernel

TRIALS = 5
RUN = """
runs = Project().run(Blueprint(agent=shout, dataset=words, evaluators=["exact_match"]), resume=True)
assert runs.passed.tolist() == [True] * 3
"""
CELLS = {
    "Start a kernel and import pandas": """
import pandas as pd
words = pd.DataFrame({"input": ["a", "b", "c"], "expected": ["A", "B", "C"]})
""",
    "The first run, with importing adgtk_nb": "from adgtk_nb import Blueprint, Project\n"
    "def shout(task): return task.input.upper()" + RUN,
    "After an edit to the function": "def shout(task): return task.input.title()" + RUN,
    "With nothing left to run": RUN,
}


def trial() -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        seconds, began = [], time.perf_counter()
        manager, client = start_new_kernel(cwd=folder, extra_arguments=["--log-level=ERROR"])
        try:
            for cell in CELLS.values():
                reply = client.execute_interactive(cell, output_hook=lambda message: None)["content"]
                assert reply["status"] == "ok", reply["evalue"]
                seconds.append(time.perf_counter() - began)
                began = time.perf_counter()
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
    return seconds


def main() -> None:
    medians = [median(times) for times in zip(*(trial() for _ in range(TRIALS)), strict=True)]
    print_header("Step", "Seconds", "Of the first step")
    for step, seconds in zip(CELLS, medians, strict=True):
        print(f"| {step} | {seconds:.2f} | {seconds / medians[0]:.2f} |")


if __name__ == "__main__":
    main()
