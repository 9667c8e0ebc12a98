"""What differs on Windows, simulated on this system."""

import io
import os
import pickle
import pickletools
import sys

import pytest
from support import write

from adgtk_nb import Blueprint
from adgtk_nb.running.jobs import run_job


@pytest.mark.parametrize("process", ["shared", "run"])
def test_a_file_that_is_held_for_a_moment_is_replaced_after_it(lab, monkeypatch, process):
    replace, held = os.replace, set()

    def held_once(draft, path):
        if path not in held and "results" in str(path):
            held.add(path)
            raise PermissionError(13, "Access is denied")
        replace(draft, path)

    monkeypatch.setattr(os, "replace", held_once)
    keys = {"dataset": "capitals", "evaluators": ["includes"], "isolation": {"process": process}}
    runs = lab.run(Blueprint(agent="reference", **keys))
    assert held and runs.passed.tolist() == [1, 1, 1]


def test_a_python_child_prints_utf_8_whatever_the_locale(empty, monkeypatch):
    for name, value in {"LC_ALL": "POSIX", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}.items():
        monkeypatch.setenv(name, value)
    write(empty.root, "datasets/q.csv", "input,expected\ncity?,Kraków\n")
    agent = {"id": "command", "config": {"command": [sys.executable, "-c", r"print('Krak\xf3w')"]}}
    assert empty.run(Blueprint(agent=agent, dataset="q", evaluators=["includes"])).passed.tolist() == [1]


def test_no_path_of_this_system_travels_to_a_dask_worker(empty):
    write(empty.root, "datasets/repairs/one/task.yaml", "input: Fix it\n")
    write(empty.root, "datasets/repairs/one/workspace/a.py", "")
    experiment = empty.plan(Blueprint(agent="noop", dataset="repairs"))._experiment
    job = run_job(experiment, experiment.variants[0]).on(task=experiment.tasks[0]).portable()
    words = {argument for _, argument, _ in pickletools.genops(io.BytesIO(pickle.dumps(job)))}
    assert "PurePosixPath" in words and not words & {"PosixPath", "WindowsPath"}
