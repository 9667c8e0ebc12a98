import re

import pytest
from jupyterlab_driver import jupyterlab
from playwright.sync_api import expect
from support import new_project, scenario, write

from adgtk_nb import Project

pytestmark = pytest.mark.browser

SHEET = """
Question,Answer
What color is the sky?,blue
What color is grass?,green
<img src=x onerror=alert(1)> Is $x^2$ a square?,yes
"""


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    root = tmp_path_factory.mktemp("composer")
    new_project(root)
    write(root, "datasets/sheet.csv", SHEET)
    scenario(root, "endless", "import time; time.sleep(600)")
    with jupyterlab(root, tmp_path_factory.mktemp("jupyter")) as served:
        yield served


def choose_sheet(nb):
    for label, option in {
        "Dataset": "sheet",
        "Input column": "Question",
        "Expected column": "Answer",
    }.items():
        nb.field(label).locator("select").select_option(option)
    expect(nb.widget.locator(".adg-tile b").first).to_have_text("3")


def test_typing_is_not_disturbed_and_only_the_edit_is_saved(jupyter):
    file = jupyter.root / "blueprints/spelling.yaml"
    before = file.read_text()
    with jupyter.notebook("Composer(lab, 'spelling')") as nb:
        values = nb.field("max_edits").locator("input")
        values.press("End")
        values.press_sequentially(", three")
        expect(nb.field("max_edits")).to_contain_text("'three' should be")
        expect(nb.button("Run")).to_be_disabled()
        values.fill("1, 2, 3")
        expect(nb.button("Run 144 missing")).to_be_enabled()

        nb.button("YAML").click()
        source = nb.widget.locator(".adg-code textarea:visible")
        expect(source).to_have_value(re.compile(r"\[1, 2, 3\]"))
        source.press("Control+End")
        source.press_sequentially("seed: [")
        nb.button("Form").click()
        expect(nb.widget).to_contain_text("Fix it, or press Undo")
        expect(nb.button("YAML")).to_have_class(re.compile("mod-active"))
        source.press("Backspace")
        source.press_sequentially("4  # lucky")
        nb.button("Save").click()
        expect(nb.widget).to_contain_text("Saved as")
    assert file.read_text() == before.replace("[1, 2]", "[1, 2, 3]") + "seed: 4  # lucky"


def test_a_cell_that_is_run_again_shows_the_execution_and_offers_the_edits(jupyter):
    with jupyter.notebook("Composer(lab, {'factory_id': 'endless'})") as nb:
        nb.control("Name").fill("long")
        nb.field("Repetitions").locator("input").fill("3")
        nb.button("Run 3 missing").click()
        expect(nb.widget.locator(".adg-progress")).to_contain_text("running")
        nb.run(0)
        nb.button("Restore them").click()
        expect(nb.control("Name")).to_have_value("long")
        expect(nb.widget.locator(".adg-progress")).to_contain_text("running")
        expect(nb.button("Run").first).to_be_disabled()


def test_the_rows_and_the_request_are_text_and_fit(jupyter):
    with jupyter.notebook("Composer(lab)") as nb:
        choose_sheet(nb)
        nb.field("system").locator("textarea").fill("<img src=x> $y$ #1 " + "x" * 300)
        expect(nb.widget.locator(".adg-request")).to_contain_text("<img src=x> $y$ #1")
        expect(nb.field("Dataset")).to_contain_text("<img src=x onerror=alert(1)> Is $x^2$")
        expect(nb.widget.locator("img, mjx-container")).to_have_count(0)
        assert nb.overflowing(nb.widget) == []


@pytest.mark.model
def test_a_blueprint_made_in_the_form_runs_against_the_local_server(jupyter):
    with jupyter.notebook("Composer(lab)") as nb:
        nb.control("Name").fill("colors")
        nb.field("Runtime").locator("select").select_option("local-router")
        nb.field("model").first.locator("input").fill("google/flan-t5-small")
        choose_sheet(nb)
        nb.button("Vary", nb.field("prompt")).click()
        nb.button("Add a value").click()
        nb.field("prompt").locator("textarea").nth(1).fill("Answer in one word: {input}")
        nb.button("Save").click()
        nb.button("Run 6 missing").click()
        expect(nb.button("All done")).to_be_visible(timeout=600_000)
    lab = Project(jupyter.root)
    runs = lab.runs("colors")
    assert list(runs["outcome"]) == ["completed"] * 6
    assert runs["passed"].any()
    assert lab.plan("colors").outlook.done == 6
