"""The widgets' time in the kernel against the plain calls beneath them, at two sizes.

Run with `python benchmarks/widgets.py`.
"""

import json
import statistics
from collections.abc import Callable, Iterator
from itertools import count

import ipywidgets as w
from common import print_header, project_folder, timed

from adgtk_nb import Composer, Project, RunBrowser

SCENARIO = """
from adgtk_nb import ObservationWriter, current_run
run = current_run()
ObservationWriter("agent").agent_turn("word " * 60, "word " * 20, "small", 60, 20)
run.finish(run.evaluate("word " * 20))
"""


def seconds(action: Callable[[], object], rounds: int) -> float:
    return statistics.median(timed(action) for _ in range(rounds))


def inputs(widget: w.Widget) -> Iterator[w.Text]:
    if isinstance(widget, w.Text):
        yield widget
    for child in getattr(widget, "children", ()):
        yield from inputs(child)


def composer_times(lab: Project, variants: int) -> tuple[float, float]:
    dimensions = {"a": list(range(10)), "b": list(range(variants // 100)), "c": list(range(10))}
    keys = {"factory_id": "bench", "factors": {"dimensions": dimensions}, "timeout_seconds": 60}
    composer = Composer(lab, keys)
    field = next(box for box in inputs(composer) if box.value.startswith("0, 1"))
    start, numbers = field.value.removesuffix("9"), count(100)
    ours = seconds(lambda: setattr(field, "value", f"{start}{next(numbers)}"), 21)
    assert composer.plan.counts["variants"] == variants
    assert composer.blueprint.factors.dimensions["a"][-1] == 120
    return seconds(lambda: lab.plan(keys), 21), ours


def browser_times(lab: Project, runs: int) -> tuple[float, float]:
    """The manifests are copies of a real one."""
    name = f"runs-{runs}"
    lab.start(lab.plan({"factory_id": "bench"}, name=name)).wait()
    file = lab.root / f"results/1.{name}/runs.jsonl"
    real = json.loads(file.read_text("utf-8").splitlines()[-1])
    copies = [real | {"run_id": str(run), "task_id": f"task-{run}"} for run in range(1, runs + 1)]
    file.write_text("".join(f"{json.dumps(copy)}\n" for copy in copies), "utf-8")
    assert len(RunBrowser(lab, name).runs) == runs
    return seconds(lambda: lab.runs(name), 3), seconds(lambda: RunBrowser(lab, name), 3)


def main() -> None:
    print_header("Action", "Plain call", "Widget", "Ratio")
    cases = [
        *((f"a keystroke in the composer, {n:,} variants", composer_times, n) for n in (1_000, 10_000)),
        *((f"opening the browser, {n:,} runs", browser_times, n) for n in (1_000, 10_000)),
    ]
    for action, measure, size in cases:
        with project_folder("a = 0\nb = 0\nc = 0", SCENARIO) as root:
            plain, ours = measure(Project(root), size)
        print(f"| {action} | {plain * 1000:,.0f} ms | {ours * 1000:,.0f} ms | {ours / plain:.1f} |")


if __name__ == "__main__":
    main()
