"""What a user's own synchronous function costs, beside another release.

python benchmarks/own_code.py [further] [waiting] [--old PYTHON] [--scale FRACTION]

PYTHON is the interpreter of an environment that has the release to compare with.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from statistics import median

import questions
from common import print_header, print_row
from questions import measure, project

ROUNDS, FEW, MANY = 3, 50, 3050
REQUESTS, VARIANTS, WORKERS = 320, 4, 32

TRIVIAL = """
import sys
from adgtk_nb import Blueprint, Project
def answer(task):
    return "Lima"
n, workers = map(int, sys.argv[1:])
draft = Blueprint(agent=answer, dataset="q", evaluators=["includes"], limits={"max_runs": n})
assert Project().start(draft, workers=workers).wait().passed.sum() == n
"""
OWN_CLIENT = """
import sys
from openai import OpenAI
from adgtk_nb import Blueprint, Project
url, variants, workers = sys.argv[1], *map(int, sys.argv[2:])
client = OpenAI(base_url=url, api_key="none")
def answer(task, model="m"):
    reply = client.chat.completions.create(model=model, messages=[{"role": "user", "content": task.input}])
    return reply.choices[0].message.content
factors = {"dimensions": {"agent.model": [f"m{number}" for number in range(variants)]}}
draft = Blueprint(agent=answer, dataset="q", evaluators=["includes"], factors=factors)
assert Project().start(draft, workers=workers).wait().passed.all()
"""


def further(home: str, pythons: dict[str, str], scale: float) -> None:
    sizes = FEW, FEW + round(scale * (MANY - FEW))
    print_header("A further run of a trivial function", "Workers", "ms", "Range", "Of this release")
    for workers in (1, 4):
        costs = defaultdict(list)
        for _ in range(ROUNDS):
            for name, python in pythons.items():
                few, many = (measure(python, TRIVIAL, project(home, n), n, workers)["seconds"] for n in sizes)
                costs[name].append(1000 * (many - few) / (sizes[1] - sizes[0]))
        for name, ms in costs.items():
            ratio = median(ms) / median(costs["this release"])
            print_row(name, workers, f"{median(ms):.2f}", f"{min(ms):.2f}–{max(ms):.2f}", f"{ratio:.2f}")


def waiting(home: str, pythons: dict[str, str], scale: float) -> None:
    tasks, workers = round(scale * REQUESTS / VARIANTS), round(scale * WORKERS)
    command = [sys.executable, questions.__file__, "--serve", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, folder = server.stdout.readline().strip(), project(home, tasks)
            took = measure(sys.executable, OWN_CLIENT, folder, url, VARIANTS, workers, sample=True)
        finally:
            server.terminate()
    work = f"{tasks * VARIANTS} one-second requests in {VARIANTS} variants on {workers} workers"
    print(f"\n{work}: {took['seconds']:.1f} s, {took['total']:.0f} MB in all")


def main() -> None:
    parts = {"further": further, "waiting": waiting}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--old", metavar="PYTHON")
    parser.add_argument("--scale", type=float, default=1, help="below 1, for a quick trial")
    options = parser.parse_args()
    pythons = {"this release": sys.executable} | ({"the other": options.old} if options.old else {})
    for part in options.parts:
        with tempfile.TemporaryDirectory() as home:
            parts[part](home, pythons, options.scale)


if __name__ == "__main__":
    main()
