"""A run's executed notebook is a record: it says whose it is, and cannot be saved over."""

import os
import stat

import nbformat
import pytest
from support import scenario

ECHO = "from adgtk_nb import solve_tasks\nsolve_tasks(lambda task: task.input)"


def run(lab, process):
    scenario(lab.root, "echo", ECHO, parameters="tone = 'a'")
    factors = {"dimensions": {"tone": ["<b>*dry*"]}}
    keys = {"factory_id": "echo", "dataset": "capitals", "factors": factors}
    runs = lab.run(keys | {"isolation": {"process": process}}, name="e")
    return {it.task_id: lab.root / f"results/{it.run_id}.e/scenario.ipynb" for it in runs.itertuples()}


def heading(path):
    return nbformat.read(path, 4).cells[0].source


def test_a_notebook_is_headed_with_its_run_variant_and_task(lab):
    for task, path in run(lab, "run").items():
        assert f"Run {path.parent.stem} of e" in heading(path)
        assert f"task {task}" in heading(path)
        assert "tone=&#60;b&#62;&#42;dry&#42;" in heading(path)


def test_a_shared_notebook_claims_no_single_run_and_leads_to_their_lines(lab):
    run(lab, "shared")
    [path] = lab.root.glob("results/*/scenario.ipynb")
    assert "Runs of e" in heading(path) and "tone=" in heading(path) and "(runs.jsonl)" in heading(path)


@pytest.mark.skipif(os.name != "posix", reason="Windows could not replace or delete it")
@pytest.mark.parametrize("process", ["run", "shared"])
def test_a_notebook_is_read_only(lab, process):
    run(lab, process)
    modes = {stat.filemode(path.stat().st_mode) for path in lab.root.glob("results/*/scenario.ipynb")}
    assert modes == {"-r--r--r--"}


def test_a_long_question_is_stored_whole_and_a_huge_one_is_marked_as_cut(empty):
    questions = ["why " * 250 + "END", "how " * 10_000]
    (empty.root / "datasets").mkdir()
    (empty.root / "datasets/long.csv").write_text("\n".join(["input", *questions]))
    scenario(empty.root, "echo", ECHO)
    short, huge = sorted(empty.run({"factory_id": "echo", "dataset": "long"})["input"], key=len)
    assert short == questions[0]
    assert huge == questions[1][:19_999] + "…"
