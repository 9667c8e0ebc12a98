"""The tutorials run in a new project, and what their text says of the results is so."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from adgtk_nb import agreement, compare, pass_at_k, summarize

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def execute(project, name):
    path = project.root / "notebooks" / name
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": str(path.parent)}}).execute()
    return nbformat.writes(notebook)


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("**/[!.]*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_without_outputs(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, as_version=4).cells)


@pytest.mark.slow
def test_writing_a_scenario(project):
    shown = execute(project, "02-writing-a-scenario.ipynb")
    assert "did you mean" in shown and "gave up after 10 guesses" in shown and "image/png" in shown
    runs = project.runs("my-budgets")
    assert runs["outcome"].tolist() == ["completed"] * 18
    few, _, many = summarize(runs, by="budget")["mean"]
    assert few < 0.4 and many > 0.8
    new = nbformat.read(project.root / "notebooks/scenarios/my-guesser.ipynb", as_version=4)
    assert new.metadata.kernelspec.name == "python3"  # or Jupyter asks which kernel to start
    assert re.search(r"after \d+ guesses", execute(project, "scenarios/my-guesser.ipynb"))


@pytest.mark.slow
def test_from_dataframe_to_conclusion(project):
    shown = execute(project, "03-from-dataframe-to-conclusion.ipynb")
    assert "points lower for strategy=improve" in shown and "the pilot is too small" in shown
    runs = project.runs("make-24")
    fresh, improve = summarize(runs, by="strategy").to_dict("records")
    assert fresh["ci_low"] < improve["ci_high"]
    assert pass_at_k(runs, 3, by="strategy")["pass_at_k"].tolist() == [1, 0.5]
    assert compare(runs, "guesses")["p_value"].item() > 0.05
    assert (project.root / "study-results" / "strategies" / "study_report.html").is_file()
    assert "../study-results/strategies/study_report.html" in shown and "Open the report" in shown


@pytest.mark.slow
def test_a_study_in_cells(project):
    shown = execute(project, "04-a-study-in-cells.ipynb")
    assert "evaluator_lenient" in shown and "saved by stopping early" in shown and "image/png" in shown
    runs = project.runs("roots")
    assert len(runs) < 200
    assert compare(runs, "passed", by="agent.steps")["p_value"].item() < 0.05
    assert agreement(runs, "passed", "label")["false_pass"].item() == 6 / 20
    report = (project.root / "study-results/roots/study_report.md").read_text("utf-8")
    assert "Do four steps" in report and "points higher" in report and "corrected by" in report
    assert "Bold is not clearly worse" in shown and len(project.runs("small", "medium", "large")) == 180
