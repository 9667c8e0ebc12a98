"""`stop_early` from the blueprint to the table, with an agent that gives prepared answers."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import command, processes_in, until, write

from adgtk_nb import AdgtkError, Blueprint, Project, compare

TASKS = 60
AGENT = """
from adgtk_nb import register_to_factory

@register_to_factory(group="agent")
def guesser(task, skill: float = 0.5):
    return "right" if float(task.input) < skill else "wrong"

@register_to_factory(group="evaluator")
def length(task, answer):
    return {"loss": float(task.input) + (answer == "wrong")}
"""


def prepared(root):
    write(root, "bootstrap.py", AGENT)
    hardness = np.random.default_rng(3).random(TASKS)
    tasks = pd.DataFrame({"id": range(TASKS), "input": hardness, "expected": "right"})
    write(root, "datasets/q.csv", tasks.to_csv(index=False))
    return Project(root)


@pytest.fixture
def lab(tmp_path):
    return prepared(tmp_path)


@pytest.fixture(scope="module")
def on_one_worker(tmp_path_factory):
    """The runs that a race makes."""
    return made(prepared(tmp_path_factory.mktemp("race")).run(race(0.1, 0.7, 0.95), name="one"))


def race(*skills, **keys):
    usual = {"evaluators": ["exact_match"], "stop_early": "best", "isolation": {"process": "shared"}}
    return Blueprint(
        agent="guesser", dataset="q", factors={"dimensions": {"agent.skill": list(skills)}}, **usual | keys
    )


def tasks_of(runs):
    return runs.groupby("factor_agent.skill").task_id.nunique().to_dict()


def made(runs):
    return sorted(zip(runs["factor_agent.skill"], runs.task_id, strict=True))


def test_best_drops_the_same_on_any_workers_and_the_rest_can_be_made_later(lab, on_one_worker, capsys):
    runs = lab.run(race(0.1, 0.7, 0.95), name="race", workers=4)

    assert made(runs) == on_one_worker
    reached = tasks_of(runs)
    assert reached[0.1] == 24 < reached[0.7] == reached[0.95] < TASKS
    said = "".join(capsys.readouterr())
    assert f"{3 * TASKS - len(runs)} saved by stopping early" in said
    assert "agent.skill=0.1 was dropped after 24 tasks: clearly worse than agent.skill=0.95" in said
    assert "agent.skill=0.95 is the best" in said
    assert compare(runs, baseline=0.95).p_adjusted.max() < 0.05
    assert compare(runs).method.str.contains("allows for the looks").all()

    assert lab.plan(race(0.1, 0.7, 0.95), name="race").outlook.to_run == 0
    assert len(lab.run(race(0.1, 0.7, 0.95), name="race")) == len(lab.runs()) == len(runs)

    whole = lab.run(race(0.1, 0.7, 0.95, stop_early=None), name="race")
    assert len(whole) == len(lab.runs()) == 3 * TASKS
    pd.testing.assert_frame_equal(compare(whole), compare(whole.drop(columns="planned_tasks")))


@pytest.mark.slow
def test_the_decisions_are_the_same_after_a_kill(lab, on_one_worker):
    slowed = AGENT.replace('    return "right"', '    import time; time.sleep(0.03)\n    return "right"')
    write(lab.root, "bootstrap.py", slowed)
    lab.save(race(0.1, 0.7, 0.95), "killed")
    process = command(lab.root, "run", "killed", "--workers", 3, stdout=subprocess.DEVNULL)
    until(lambda: len(lab.runs()) > 3 * 24 or process.poll() is not None)
    process.kill()
    process.wait()
    until(lambda: not processes_in(lab.root), 30)

    assert 3 * 24 < len(lab.runs()) < len(on_one_worker)
    resumed = lab.run("killed", workers=2)

    assert made(resumed) == on_one_worker


def test_progress_shows_what_was_saved_and_calls_no_winner_dropped(lab):
    execution = lab.start(race(0.1, 0.95, 0.949, stop_early="difference"), name="race")
    assert until(lambda: execution.progress.total) == 3 * TASKS
    execution.wait()

    last = execution.progress
    assert (last.state, last.finished, last.total, last.saved) == ("done", 72, 72, 3 * TASKS - 72)
    assert not last.dropped
    assert last.message.endswith("0.95 and agent.skill=0.949 are clearly better than agent.skill=0.1")


def test_an_added_variant_or_a_regrade_resumes_what_is_now_needed_and_a_tie_is_told(lab):
    assert tasks_of(lab.run(race(0.1, 0.95), name="race")) == {0.1: 24, 0.95: 24}

    execution = lab.start(race(0.1, 0.95, 0.96), name="race")
    assert tasks_of(execution.wait()) == {0.1: 24, 0.95: TASKS, 0.96: TASKS}
    assert list(execution.progress.dropped) == ["agent.skill=0.1"]
    assert execution.progress.message.startswith(
        "after all 60 tasks: agent.skill=0.95 and agent.skill=0.96 are still tied"
    )

    anything = [{"id": "regex", "config": {"pattern": "."}}]
    runs = lab.run(race(0.1, 0.95, 0.96, evaluators=anything), name="race")
    assert len(runs) == len(lab.runs()) == 3 * TASKS


def test_a_metric_can_be_continuous_and_better_when_lower(lab):
    write(lab.root, "registry/loss.yaml", "{kind: metric, id: loss, direction: lower_is_better}")
    keys = {"evaluators": ["length"], "metrics": ["loss"], "stop_early": {"goal": "best", "metric": "loss"}}
    execution = lab.start(race(0.1, 0.9, repetitions=2, **keys), name="race")

    assert len(execution.wait()) == 2 * 2 * 38
    assert list(execution.progress.dropped) == ["agent.skill=0.1"]


def test_a_metric_that_no_run_has_ends_the_execution_at_the_first_look(lab):
    keys = {"evaluators": ["length"], "stop_early": {"goal": "best", "metric": "los"}}
    with pytest.raises(AdgtkError, match=r"`stop_early` cannot decide.*did you mean 'loss'"):
        lab.run(race(0.1, 0.9, **keys), name="race")
    assert len(lab.runs()) == 2 * 24


def test_the_runner_loads_no_statistics_until_a_blueprint_stops_early():
    code = "import adgtk_nb.running.execution, sys; print(*sys.modules)"
    assert {"pandas", "scipy"}.isdisjoint(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )


@pytest.mark.slow
def test_dask_makes_the_same_decisions(lab, on_one_worker):
    from distributed import Client

    with Client(
        n_workers=1, threads_per_worker=3, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        runs = lab.run(race(0.1, 0.7, 0.95), name="dask", executor=client)
    assert made(runs) == on_one_worker
