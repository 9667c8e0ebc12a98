"""What planning and starting up cost: `python benchmarks/planning.py`.

Each case runs in a fresh process, and the best of three counts. Times are CPU seconds. Linux only.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

from common import in_fresh_process, print_header, project_folder

ROOMY = {"max_runs": 1_000_000}


def crossed(factors: int, values: int) -> dict[str, object]:
    return {"dimensions": {f"p{n}": list(range(values)) for n in range(factors)}}


PROMPTS = {"agent.prompt": [f"{n}: {{input}}" for n in range(1000)]}
# What is planned, and how many runs that gives.
CASES: dict[str, tuple[dict[str, object], int | None]] = {
    "40 two-valued factors, refused": ({"factors": crossed(40, 2)}, 2**40),
    "100 tasks × 1,000 variants": ({"factors": crossed(3, 10), "dataset": "100", "limits": ROOMY}, 100_000),
    "100 tasks × 1,000 prompts": (
        {"agent": "chat", "factors": {"dimensions": PROMPTS}, "dataset": "100", "limits": ROOMY},
        100_000,
    ),
    "10 factors of 5 values, pairwise": ({"factors": crossed(10, 5) | {"strategy": "pairwise"}}, None),
    "10,000 tasks × 10 variants": ({"factors": crossed(1, 10), "dataset": "10000", "limits": ROOMY}, 100_000),
    "1 task × 100,000 variants": ({"factors": crossed(5, 10), "limits": ROOMY}, 100_000),
    "100,000 tasks × 1 variant": ({"dataset": "100000", "limits": ROOMY}, 100_000),
}
STARTS = {
    "import pandas": ["-c", "import pandas"],
    "import adgtk_nb": ["-c", "import adgtk_nb"],
    "adgtk-nb --help": ["-m", "adgtk_nb", "--help"],
}


def write_datasets(root: Path) -> None:
    for tasks in (100, 10_000, 100_000):
        rows = (f"q{n},What is {n} plus one?,{n + 1}\n" for n in range(tasks))
        (root / f"datasets/{tasks}.csv").write_text("id,input,expected\n" + "".join(rows))


def plan_twice(root: str, case: str) -> list[float]:
    from adgtk_nb import Project

    lab = Project(root)
    lab.plan({"factory_id": "bench"})._repr_html_()  # imports and the factory are paid for once
    keys, runs = CASES[case]
    seconds = []
    for repetitions in (1, 2):  # the second is an edit in the composer
        start = time.process_time()
        plan = lab.plan({"factory_id": "bench", "repetitions": repetitions, **keys})
        plan._repr_html_()
        seconds.append(time.process_time() - start)
        assert plan.valid == (runs != 2**40) and (not runs or plan.counts["runs"] == runs * repetitions), plan
    return seconds


def process_seconds(arguments: list[str]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    print_header("Plan", "Planned and shown (s)", "Again after an edit (s)", "Peak (MB)")
    with project_folder("\n".join(f"p{n}: int = 0" for n in range(40))) as root:
        write_datasets(root)
        for case in CASES:
            trials = [in_fresh_process(plan_twice, str(root), case) for _ in range(3)]
            times, peaks = zip(*trials, strict=True)
            first, again = map(min, zip(*times, strict=True))
            print(f"| {case} | {first:.3f} | {again:.3f} | {min(peaks):.0f} |", flush=True)
    print_header("Start", "Seconds", "Of importing pandas")
    seconds = {name: min(process_seconds(words) for _ in range(3)) for name, words in STARTS.items()}
    for name, cost in seconds.items():
        print(f"| `{name}` | {cost:.3f} | {cost / seconds['import pandas']:.0%} |")


if __name__ == "__main__":
    main()
