"""Many runs in one kernel: each still has its own record, deadline and errors."""

import json
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest
from support import command, manifests, processes_in, scenario, until, write

from adgtk_nb import Blueprint

SOLVER = """
import ctypes, os, time
from adgtk_nb import current_run, solve_tasks

run = current_run()
open(run.project_root / "loads", "a").write("x")

def solve(task):
    time.sleep(0.2)
    if task.input == "raises":
        raise KeyError("no such airport")
    if task.input == "exits":
        os._exit(3)
    if task.input == "hangs":
        time.sleep(999)
    if task.input == "blocks":
        ctypes.PyDLL(None).sleep(999)  # holds the interpreter's lock
    return f"{run.task.input} {run.seed} {os.getpid()}"

solve_tasks(solve)
"""


def questions(lab, *inputs):
    write(lab.root, "datasets/q.csv", "id,input,expected\n" + "".join(f"{it},{it},{it}\n" for it in inputs))


def solver(lab, process="shared", **keys):
    scenario(lab.root, "solver", SOLVER, "print('the last cell')", parameters="size = 1")
    keys |= {"isolation": {"process": process}}
    return Blueprint(factory_id="solver", dataset="q", evaluators=["includes"], **keys)


@pytest.mark.parametrize(("process", "kernels"), [("shared", 2), ("run", 6)])
def test_a_notebook_is_executed_once_for_each_variant_or_for_each_run(empty, process, kernels):
    questions(empty, "a", "b", "c")
    runs = empty.run(solver(empty, process, factors={"dimensions": {"size": [1, 2]}}), workers=3)
    assert runs.passed.tolist() == [1] * 6
    assert [it.split()[:2] for it in runs.output] == [[it.task_id, str(it.seed)] for it in runs.itertuples()]
    assert len((empty.root / "loads").read_text()) == len({it.split()[2] for it in runs.output}) == kernels
    notebooks = list(empty.root.glob("results/*/scenario.ipynb"))
    assert len(notebooks) == kernels
    assert [json.loads(it.read_text())["cells"][-1]["outputs"][0]["text"] for it in notebooks] == [
        "the last cell\n"
    ] * kernels
    assert [it for it in (empty.root / "results").rglob("*") if it.is_dir() and not any(it.iterdir())] == []


def test_the_process_type_is_in_no_hash(empty):
    questions(empty, "a")
    empty.run(solver(empty, "run"))
    assert empty.plan(solver(empty, "shared")).outlook.to_run == 0


@pytest.mark.parametrize(
    ("bad", "outcome"),
    [
        ("raises", "scenario_error"),
        ("exits", "scenario_error"),
        ("hangs", "timeout"),
        pytest.param("blocks", "timeout", marks=pytest.mark.slow),
    ],
)
def test_a_run_that_misbehaves_costs_only_itself(empty, bad, outcome):
    questions(empty, "a", "b", bad, "c", "d")
    runs = empty.run(solver(empty, timeout_seconds=3), workers=3)
    assert dict(zip(runs.task_id, runs.outcome, strict=True)) == dict.fromkeys("abcd", "completed") | {
        bad: outcome
    }
    assert list((empty.root / "results").rglob(".*")) == []


def test_an_error_before_solve_tasks_names_its_cell(empty):
    questions(empty, "a", "b")
    scenario(empty.root, "broken", "1 / 0", "from adgtk_nb import solve_tasks; solve_tasks(str)")
    runs = empty.run(Blueprint(factory_id="broken", dataset="q", isolation={"process": "shared"}), workers=2)
    assert runs.verdict_note.tolist() == ["cell 1 raised ZeroDivisionError: division by zero"] * 2


def test_async_runs_share_one_loop_and_keep_their_own_context(empty):
    questions(empty, "a", "b", "c")
    code = """
    import asyncio
    from adgtk_nb import current_run, solve_tasks

    all_here = asyncio.Barrier(3)

    async def solve(task):
        await all_here.wait()
        return current_run().task.input

    solve_tasks(solve)
    """
    scenario(empty.root, "waits", code)
    keys = {"isolation": {"process": "shared"}, "evaluators": ["exact_match"], "timeout_seconds": 60}
    assert empty.run(Blueprint(factory_id="waits", dataset="q", **keys), workers=3).passed.sum() == 3


def test_many_variants_keep_few_kernels_alive(empty, monkeypatch):
    monkeypatch.setattr("adgtk_nb.running.hosting.kernel_pool.MOST_IDLE", 1)
    monkeypatch.setattr("adgtk_nb.running.scheduler.MOST_IDLE", 1)
    questions(empty, "a", "b")
    code = """
    import os, psutil
    from adgtk_nb import solve_tasks
    solve_tasks(lambda task: f"{os.getpid()} {len(psutil.Process().parent().children())}")
    """
    scenario(empty.root, "counts", code, parameters="size = 0")
    keys = {"isolation": {"process": "shared"}, "factors": {"dimensions": {"size": list(range(6))}}}
    pids, alive = zip(
        *empty.run(Blueprint(factory_id="counts", dataset="q", **keys)).output.str.split(), strict=True
    )
    assert len(set(pids)) == 6
    assert max(map(int, alive)) <= 3  # its own, an idle one, and the fork server's spare


def test_wherever_it_stops_what_was_bought_is_paired(empty, server):
    questions(empty, *(f"t{n}" for n in range(200)))
    blueprint = Blueprint(
        agent={"id": "chat", "config": {"model": "m"}},
        runtime={"base_url": server.url},
        dataset="q",
        factors={"dimensions": {"agent.prompt": [f"{n} {{input}}" for n in range(3)]}},
        prices={"m": {"input": 100_000, "output": 0}},
        limits={"max_cost": 12},
    )
    assert list(Counter(empty.run(blueprint).task_id).values()) == [3] * 4


@pytest.mark.slow
def test_kills_lose_no_run_and_only_requests_in_flight_are_sent_again(empty, server):
    questions(empty, *(f"t{n}" for n in range(150)))
    factors = {"dimensions": {"agent.model": ["a", "b"]}}
    keys = {"runtime": {"base_url": server.url}, "evaluators": ["includes"]}
    empty.save(Blueprint(agent="chat", dataset="q", factors=factors, **keys), "long")
    echo, dice, kills, workers = server.reply, random.Random(14), 8, 4
    server.reply = lambda body: time.sleep(0.05) or echo(body)
    with tempfile.TemporaryDirectory() as temporary, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", temporary)
        for _ in range(kills):
            goal = len(server.calls) + dice.choice([1, 3, 10, 25])
            process = command(
                empty.root, "run", "long", "--resume", "--workers", workers, stdout=subprocess.DEVNULL
            )
            until(lambda: len(server.calls) >= goal)  # noqa: B023
            time.sleep(dice.uniform(0, 0.1))
            process.kill()
            process.wait()
            until(lambda: not processes_in(empty.root), 30)
        assert command(empty.root, "run", "long", "--resume", "--workers", workers).wait() == 0
        assert list(Path(temporary).iterdir()) == []
    completed = Counter(
        (it["task_id"], it["variant_id"]) for it in manifests(empty.root) if it["outcome"] == "completed"
    )
    assert list(completed.values()) == [1] * 300
    assert empty.runs().passed.tolist() == [1] * 300
    assert 300 <= len(server.calls) <= 300 + kills * workers
    assert list((empty.root / "results").rglob(".*")) == []
