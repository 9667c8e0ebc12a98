"""What only a page can show: typing, keys, links, layout, and a kernel that goes away."""

import re
import shutil

import pytest
from jupyterlab_driver import jupyterlab
from playwright.sync_api import expect
from support import CASES, scenario, write

from adgtk_nb import Project

pytestmark = pytest.mark.browser

HOSTILE = "<img src=x onerror=alert(1)> $x^2$"


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    root = shutil.copytree(CASES / "lab", tmp_path_factory.mktemp("browser") / "exp{a} é")
    fragile = f"""
        from adgtk_nb import RunResult, current_run
        run = current_run()
        if careless and run.task.id == "NA":
            raise KeyError("no such country")
        run.evaluate({HOSTILE!r})
        run.finish(RunResult(metrics={{"length": len(run.task.input)}}, verdict="pass"))
    """
    scenario(root, "endless", "import time; time.sleep(600)")
    scenario(root, "fragile", fragile, parameters="careless = False")
    keys = "{factory_id: fragile, dataset: capitals, factors: {dimensions: {careless: [off, on]}}}"
    write(root, "blueprints/fragile.yaml", keys)
    write(root, "datasets/sheet.csv", f"input,expected,A,B,C,D\n{HOSTILE},A,w,x,y,z\n")
    Project(root).run("fragile", workers=2)
    with jupyterlab(root, tmp_path_factory.mktemp("jupyter")) as served:
        yield served


def test_an_experiment_is_composed_with_second_thoughts(jupyter):
    with jupyter.notebook("Composer(lab, name='quiz')", width=1400) as nb:
        nb.field("Agent").locator("select").select_option("multiple-choice")
        nb.field("Dataset").locator("select").select_option("sheet")
        for name in "ABCDAA":
            nb.button(re.compile(f"{name}$"), nb.field("Choices column")).click()
        address = nb.field("Server").locator("input")
        address.press_sequentially("http://127.0.0.1:9/v1,")
        expect(nb.field("Server")).to_contain_text("give one address")
        nb.page.keyboard.press("Backspace")
        expect(nb.button("Run 1 missing")).to_be_enabled()

        nb.button("Vary", nb.field("prompt")).click()
        nb.button("Add a value").click()
        expect(nb.field("prompt")).to_contain_text("repeats")
        nb.field("name").locator("input").nth(1).fill("terse")
        nb.field("text").locator("textarea").nth(1).press("Control+End")
        nb.page.keyboard.type(" No more.", delay=30)
        expect(nb.button("Run 2 missing")).to_be_enabled()
        expect(nb.widget.locator(".adg-matrix")).to_contain_text("terse")
        expect(nb.widget.locator(".adg-plan")).to_contain_text(HOSTILE)
        expect(nb.widget.locator("img, mjx-container")).to_have_count(0)
        assert nb.overflowing(nb.widget) == []
        expect(nb.field("text").locator("textarea").nth(1)).to_be_focused()
        nb.button("Save").click()
        expect(nb.widget).to_contain_text("Saved as")
    saved = Project(jupyter.root).plan("quiz").blueprint
    assert saved.dataset.columns["choices"] == list("ABCD")
    assert saved.factors.dimensions["agent.prompt"]["terse"].endswith("choice. No more.")


def test_after_a_restart_the_monitor_does_not_claim_to_be_live(jupyter):
    with jupyter.notebook("RunMonitor(lab.start({'factory_id': 'endless'}))") as nb:
        running, silent = nb.widget.get_by_text("running"), nb.widget.locator(".adg-silent")
        expect(running).to_be_visible()
        nb.page.wait_for_timeout(6000)  # longer than the page waits for a redraw
        assert running.is_visible() and not silent.is_visible()
        nb.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        expect(running).to_be_hidden()
        expect(silent).to_be_visible()


def test_enter_twice_or_a_double_click_gives_one_label(jupyter):
    with jupyter.notebook("Labeller(lab, 'fragile')") as nb:
        nb.button("Pass").focus()
        for _ in range(2):
            nb.page.keyboard.press("Enter", delay=60)
        nb.page.wait_for_timeout(2000)  # as long as reading takes
        expect(nb.widget).to_contain_text("1 of 3 answers labelled")
        nb.button("Skip").dblclick(delay=40)
        nb.button("Back").click()
        expect(nb.widget.locator(".adg-primary")).to_have_text("Skip")
        expect(nb.widget).to_contain_text("1 of 3 answers labelled, 1 skipped")


def test_links_open_a_failed_runs_notebook_and_the_report(jupyter):
    with jupyter.notebook(
        "RunBrowser(lab, 'fragile')", "StudyBuilder(lab, {'experiments': 'fragile'})"
    ) as nb:
        builder = nb.run(1)
        nb.control("Name", builder).fill("care")
        nb.button("Write the report", builder).click()
        with nb.page.context.expect_page() as tab:
            builder.locator("a[href*='/files/']", has_text="Open the report").click()
        expect(tab.value.locator("h1")).to_have_text("care")

        nb.control("Verdict").select_option("scenario_error (1)")
        nb.control("Compare with").select_option("careless=off")
        failed, other = (nb.widget.locator(".adg-run").nth(nth) for nth in range(2))
        expect(other).to_contain_text(HOSTILE)
        expect(nb.widget.locator("img, mjx-container")).to_have_count(0)
        opened = nb.follow("Open the executed notebook", failed)
        expect(opened).to_contain_text("no such country")
        expect(opened.locator(".jp-Toolbar").first).to_contain_text("read-only")


def test_every_widget_fits_900_pixels_and_follows_a_dark_theme(jupyter):
    cell = """
wide = {"factory_id": "score", "agent": "chat", "factors": {"dimensions": {"note": ["x" * 300, "y " * 300]}}}
views = [Composer(lab, wide), PlanViewer(lab, wide), RunMonitor(lab.start("fragile"))]
display(*views, RunBrowser(lab, "fragile"), StudyBuilder(lab, {"experiments": "fragile"}))"""
    with jupyter.notebook(cell, theme="dark", width=900) as nb:
        expect(nb.page.locator(".adg-study")).to_be_attached()
        expect(nb.page.locator(".adg")).to_have_count(5)
        nb.field("Timeout (s)").scroll_into_view_if_needed()
        expect(nb.widget.locator(".adg-summary")).to_be_in_viewport()
        for widget in nb.page.locator(".adg").all():
            assert nb.overflowing(widget) == []
            expect(widget).to_have_css("background-color", re.compile(r"\(33, "))
