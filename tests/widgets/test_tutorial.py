import nbformat
import pytest
from nbclient import NotebookClient
from support import manifests, new_project

from adgtk_nb import Project, compare


@pytest.mark.slow
def test_the_first_tutorial_runs_in_a_new_project_and_costs_nothing_twice(tmp_path):
    new_project(tmp_path)
    path = tmp_path / "notebooks" / "01-first-experiment.ipynb"
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code)
    notebook.cells = code + [nbformat.v4.new_code_cell(cell.source) for cell in code]
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": path.parent}}).execute()

    assert [run["outcome"] for run in manifests(tmp_path)] == ["completed"] * 96
    shown = nbformat.writes(notebook)
    assert "image/png" in shown
    assert "adg-message adg-bad" not in shown

    # What its text says of the results.
    runs = Project(tmp_path).runs("spelling")
    gains = compare(runs, "passed", by=["max_edits", "swaps"])
    assert (gains["difference"] > 0).all()
    assert gains["difference"].idxmax() == gains.index[-1]
    assert "the" in set(runs.loc[runs["task_id"] == "taht", "output"])
