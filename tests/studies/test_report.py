import csv
import pickle
import re
import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from recorded import Results

from adgtk_nb import AdgtkError, Project

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The report on ADGTK's own results, whose bootstrap.py cannot be imported here."""
    root = shutil.copytree(CASES / "adgtk-project", tmp_path_factory.mktemp("report") / "exp{a} é")
    return Project(root).study("labellers").report()


@pytest.fixture
def root(tmp_path):
    Results(tmp_path).add()
    return tmp_path


def save(path, *cells):
    path.parent.mkdir(exist_ok=True)
    nbformat.write(new_notebook(cells=list(cells)), path)


def report(root, **keys):
    return Project(root).study({"name": "s", "experiments": ["exp"], **keys}).report()


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_csv_gives_the_values_that_adgtk_gave(page):
    expected = read_csv(CASES / "adgtk-project" / "expected_study_results.csv")
    rows = read_csv(page.with_name("study_results.csv"))
    assert [{name: row[name] for name in expected[0]} for row in rows] == expected


def test_the_page_opens_with_the_finding_and_refers_to_nothing_outside_it(page):
    html = page.read_text(encoding="utf-8")
    assert page.parts[-3:] == ("study-results", "labellers", "study_report.html")
    assert (
        html.index("Does handling negation help?")
        < html.index("for 'negation' against 'plain'")
        < html.index("<table")
    )
    assert {source[:22] for source in re.findall(r'(?:src|href)="([^"]*)', html)} == {
        "data:image/png;base64,"
    }
    assert not re.search(r"<script|<link|url\(|@import|Project\(", html)


def test_the_path_shows_the_finding_and_a_link_and_is_a_path_all_the_same(page, monkeypatch):
    monkeypatch.setattr("IPython.get_ipython", lambda: None)
    monkeypatch.chdir(page.parents[3])
    html = page._repr_html_()
    assert "<strong>No difference shown" in html
    assert 'href="exp%7Ba%7D%20%C3%A9/study-results/labellers/study_report.html"' in html
    assert isinstance(page, Path) and {page, pickle.loads(pickle.dumps(page))} == {Path(str(page))}
    assert page.parent._repr_html_() is None


def test_the_markdown_has_the_tables_and_its_pictures_lie_beside_it(page):
    text = page.with_name("study_report.md").read_text(encoding="utf-8")
    assert text.startswith("# labellers\n") and "**No difference shown" in text
    assert "| plain | 0.600 | baseline |" in text
    picture, _ = re.findall(r"!\[.*\]\((.*)\)", text)
    assert (page.parent / picture).read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow  # its kernel must start cold, as in Jupyter
def test_the_notebook_runs_again_where_it_lies_even_in_a_moved_project(page, tmp_path):
    folder = shutil.copytree(page.parents[2], tmp_path / "moved") / "study-results" / "labellers"
    shutil.rmtree(tmp_path / "moved" / "results" / "plain" / "2")
    notebook = nbformat.read(folder / "study_report.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}).execute()
    assert "This rests on 4 runs." in nbformat.writes(notebook)


def test_a_report_is_of_the_runs_as_they_are_now(tmp_path):
    save(tmp_path / "own.ipynb", new_markdown_cell("Quick"))
    results = Results(tmp_path)
    results.add(task="a")
    study = Project(tmp_path).study({"experiments": "exp", "template": "own.ipynb"})
    assert "100%" in study.finding
    results.add(task="b", passed=False)
    assert "was 50%" in study.report()._repr_html_() and "was 50%" in study.finding


def test_a_template_that_fails_names_its_error_and_keeps_the_notebook(root):
    save(root / "own.ipynb", new_code_cell("1 / 0"))
    with pytest.raises(AdgtkError, match=r"(?s)ZeroDivisionError.*study_report\.ipynb"):
        report(root, template="own.ipynb")
    assert [path.name for path in (root / "study-results" / "s").iterdir()] == ["study_report.ipynb"]


@pytest.mark.parametrize(
    ("text", "message"), [(None, "no such file"), ("# a", "not a notebook"), ("[]", "not a notebook")]
)
def test_a_template_that_cannot_be_read_is_a_clear_error(root, text, message):
    if text:
        (root / "own.ipynb").write_text(text)
    with pytest.raises(AdgtkError, match=f"own.ipynb.*{message}"):
        report(root, template="own.ipynb")


def test_a_folder_that_cannot_be_written_is_a_clear_error(root):
    (root / "study-results").write_text("a file")
    with pytest.raises(AdgtkError, match="cannot be written"):
        report(root)


def test_an_edited_report_is_what_is_executed_and_an_unedited_one_follows_the_template(
    root, tmp_path_factory
):
    (root / "study-results").symlink_to(tmp_path_factory.mktemp("scratch"))  # `project` must still be right
    template = root / "notebooks" / "report_template.ipynb"
    for word in ("First", "Second"):
        save(template, new_code_cell(f"import glob; print('{word}', len(glob.glob(project + '/results/*')))"))
        page = report(root)
    notebook = nbformat.read(page.with_suffix(".ipynb"), 4)
    notebook.cells.append(new_markdown_cell("My own words."))
    nbformat.write(notebook, page.with_suffix(".ipynb"))
    Results(root).add("other")
    for _ in range(2):
        assert re.search("Second 2.*My own words", report(root).read_text(encoding="utf-8"), re.DOTALL)


def test_anybodys_table_gets_a_report_and_its_study_can_be_saved(tmp_path):
    frame = pd.DataFrame(
        {"q": [*range(9)] * 2, "model": [*"a" * 9, *"b" * 9], "ok": [False] * 9 + [True] * 8 + [None]}
    )
    lab = Project(tmp_path)
    study = lab.study(frame.set_index("q"), name="theirs", by="model", metrics="ok", task="q")
    save(tmp_path / "notebooks" / "report_template.ipynb", new_markdown_cell("Quick"))
    assert "100 points higher for model=b" in study.report()._repr_html_()
    assert lab.study(lab.save(study, "theirs")).finding == study.finding
