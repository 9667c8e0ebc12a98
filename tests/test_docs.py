"""The code in the manual runs, page by page, each in a new project.

A block that starts with a comment naming a file is written to that file. Other Python blocks run in order,
with a loopback server in place of any that they name, and so do the `adgtk-nb` lines of shell blocks that
follow `<!-- run -->`. A block after `<!-- model -->` needs the local model, and one after
`<!-- not run: REASON -->` is left out.
"""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import scenario, write

from adgtk_nb import Project
from adgtk_nb.cli.starter import copy_examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n+)?```(\w*)\n(.*?)^```$", re.M | re.S)
SERVERS = re.compile(r"https://api\.openai\.com/v1|http://(localhost|127\.0\.0\.1):\d+/v1")
# The other pages run whole experiments, and what they start would outlive the test in this process.
QUICK_PAGES = {"blueprints", "evaluators", "statistics"}
BEGIN = "import pathlib, subprocess, sys\n"


def steps(page, model):
    for mark, language, text in BLOCK.findall(page.read_text("utf-8")):
        if mark.startswith("not run") or (mark == "model" and not model):
            continue
        if named := re.match(r"# ([\w./-]+\.\w+)\n", text):
            path, content = f"pathlib.Path({named[1]!r})", text[named.end() :]
            yield f"{path}.parent.mkdir(parents=True, exist_ok=True); {path}.write_text({content!r}, 'utf-8')"
        elif language == "python":
            yield text
        elif mark in ("run", "model"):
            for line in re.findall(r"^adgtk-nb (.*)", text, re.M):
                words = shlex.split(line, comments=True)
                yield f"subprocess.run([sys.executable, '-m', 'adgtk_nb', *{words!r}], check=True)"


def cases():
    for page in PAGES:
        plain, with_model = (list(steps(page, model)) for model in (False, True))
        if plain:
            marks = () if page.stem in QUICK_PAGES else pytest.mark.slow
            yield pytest.param(page.stem, plain, id=page.stem, marks=marks)
        if with_model != plain:
            yield pytest.param(page.stem, with_model, id=f"{page.stem}-model", marks=pytest.mark.model)


def give_the_readers_files(project):
    """The notebook, the program and the spreadsheet that the manual takes its reader to have."""
    ending = "from adgtk_nb import RunResult, current_run\n"
    ending += re.search(r"`(current_run\(\)\.finish.*?)`", (ROOT / "docs/scenarios.md").read_text("utf-8"))[1]
    code = "accuracy = len(open('data.csv').read()) * rate * depth + scale"
    scenario(project, "train", code, ending, parameters="rate = 0.1\ndepth = 2\nscale = False")
    write(project, "data.csv", "x\n1")
    write(project, "my_agent.py", "print('Lima')")
    questions = pd.DataFrame({"Question": ["1 + 1?", "Capital of Peru?"], "Answer": [2, "Lima"]})
    questions.to_excel(project / "datasets/questions.xlsx", index=False)


@pytest.fixture(scope="module")
def readers_project(tmp_path_factory):
    project = tmp_path_factory.mktemp("docs") / "project"
    copy_examples(project)
    give_the_readers_files(project)
    return project


@pytest.mark.filterwarnings("ignore:the pilot is too small")
@pytest.mark.parametrize(("page", "code"), list(cases()))
def test_a_pages_code_runs(page, code, readers_project, tmp_path, server, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_project, tmp_path / "project"))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-docs")
    monkeypatch.setenv("MPLBACKEND", "agg")
    script = tmp_path / "page.py"
    script.write_text(SERVERS.sub(server.url, "\n".join([BEGIN, *code])), "utf-8")
    if page in QUICK_PAGES:  # here the libraries are loaded, and executions share a fork server
        runpy.run_path(str(script), run_name="__main__")
    else:
        subprocess.run([sys.executable, script], check=True)
    assert set(Project().runs().outcome) <= {"completed"}


def anchors(page):
    headings = re.findall("^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or anchor in anchors(path)


def test_the_files_that_the_architecture_names_exist():
    names = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert names and [name for name in names if not any((ROOT / "adgtk_nb").rglob(name))] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []
