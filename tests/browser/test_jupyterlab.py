import re
import shutil

import pytest
from jupyterlab_driver import jupyterlab
from playwright.sync_api import expect
from support import CASES, manifests, scenario, write

from adgtk_nb import Project

pytestmark = pytest.mark.browser

HOSTILE = "<img src=x onerror=alert(1)> $x^2$"


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    root = shutil.copytree(CASES / "lab", tmp_path_factory.mktemp("browser") / "exp{a} é")
    fragile = f"""
        from adgtk_nb import ObservationWriter, RunResult, current_run
        run = current_run()
        ObservationWriter("agent").agent_turn(run.task.input, {HOSTILE!r})
        if careless and run.task.id == "NA":
            raise KeyError("no such country")
        run.finish(RunResult(metrics={{"length": len(run.task.input)}}, verdict="pass"))
    """
    scenario(root, "endless", "import time; time.sleep(600)")
    scenario(root, "fragile", fragile, parameters="careless = False")
    keys = "{factory_id: fragile, dataset: capitals, factors: {dimensions: {careless: [off, on]}}}"
    write(root, "blueprints/fragile.yaml", keys)
    Project(root).run("fragile", workers=2)
    with jupyterlab(root, tmp_path_factory.mktemp("jupyter")) as served:
        yield served


def test_a_monitor_whose_cell_is_run_again_cancels_the_running_execution(jupyter):
    start = "RunMonitor(lab.start({'factory_id': 'endless', 'repetitions': 2}, name='twice', resume=True))"
    with jupyter.notebook(start) as nb:
        expect(nb.widget.locator(".adg-title")).to_contain_text("running")
        nb.run(0)
        expect(nb.widget).to_contain_text("1 more execution will follow")
        expect(nb.widget).to_contain_text("0 of 2 runs")
        nb.button("Cancel").click()
        expect(nb.widget.locator(".adg-title")).to_contain_text("stopping")
        nb.button("End started runs").click()
        expect(nb.widget.locator(".adg-title")).to_contain_text("cancelled")
    outcomes = [it["outcome"] for it in manifests(jupyter.root) if it["experiment_name"] == "twice"]
    assert outcomes == ["cancelled"]


def test_the_monitor_says_how_to_cancel_while_a_cell_waits(jupyter):
    start = "execution = lab.start(lab.plan({'factory_id': 'endless'}, name='long'))\nRunMonitor(execution)"
    with jupyter.notebook(start, "print('waiting')\nexecution.wait()") as nb:
        expect(nb.run(1)).to_contain_text("waiting")
        expect(nb.widget).to_contain_text("interrupt the kernel")
        nb.button("Interrupt the kernel", nb.page).click()
        expect(nb.widget.locator(".adg-title")).to_contain_text("cancelled")
        expect(nb.widget).not_to_contain_text("interrupt the kernel")


def test_a_failed_run_is_inspected_down_to_its_notebook(jupyter):
    with jupyter.notebook("RunBrowser(lab, 'fragile')") as nb:
        nb.control("Outcome").select_option("scenario_error")
        failed, other = (nb.widget.locator(".adg-run").nth(it) for it in range(2))
        expect(failed).to_contain_text("no such country")
        expect(failed).to_contain_text(HOSTILE)
        expect(nb.widget.locator("img, mjx-container")).to_have_count(0)
        nb.control("Compare with").select_option("careless=off")
        expect(other).to_contain_text("Capital of Namibia?")
        assert failed.bounding_box()["y"] == other.bounding_box()["y"]

        records = {path: path.read_bytes() for path in jupyter.root.glob("results/*.fragile/scenario.ipynb")}
        opened = nb.follow("Open the executed notebook", failed)
        for words in ("no such country", "of fragile", "careless=true", "task NA"):
            expect(opened).to_contain_text(words)
        expect(opened.locator(".jp-Toolbar").first).to_contain_text("read-only")
        nb.page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")
        nb.page.evaluate("jupyterapp.shell.currentWidget.context.save().catch(() => {}), 0")
        expect(nb.page.locator(".jp-Dialog")).to_be_visible()
        assert records == {path: path.read_bytes() for path in records}


def test_a_click_on_a_disagreement_sets_the_answers_side_by_side(jupyter):
    with jupyter.notebook("RunBrowser(lab, 'fragile')") as nb:
        nb.button("Tasks by variants").click()
        expect(nb.widget).to_contain_text("1 of 3 tasks")
        nb.control("Tasks").select_option("all")
        nb.widget.locator(".adg-row:visible", has=nb.page.get_by_text("is", exact=True)).click()
        panes = nb.widget.locator(".adg-run:visible")
        expect(panes).to_contain_text(["task is", "task is"])
        expect(panes).to_contain_text(["careless=off", "careless=on"])
        assert panes.first.bounding_box()["y"] == panes.last.bounding_box()["y"]
        assert nb.overflowing(nb.widget) == []


def test_a_study_is_built_saved_and_reported(jupyter):
    with jupyter.notebook("StudyBuilder(lab)") as nb:
        nb.button("fragile").click()
        expect(nb.widget).to_contain_text("Tick an experiment.")
        nb.button("fragile").click()
        expect(nb.widget.locator(".adg-finding")).to_contain_text("pass rate")
        nb.control("Metric").select_option("length")
        nb.control("Baseline").select_option("careless=on")
        nb.control("Name").fill("care")
        nb.button("Save").click()
        expect(nb.widget).to_contain_text("Saved as studies/care.yaml")
        saved = Project(jupyter.root).study("care")
        assert (saved.spec.metrics, saved.spec.baseline) == (["length"], {"careless": True})
        expect(nb.widget.locator(".adg-finding")).to_have_text(saved.finding, use_inner_text=True)
        expect(nb.widget.locator(".adg-plot")).not_to_have_js_property("naturalWidth", 0)

        nb.button("Write the report").click()
        with nb.page.context.expect_page() as tab:
            nb.widget.locator("a[href*='/files/']", has_text="Open the report").click()
        expect(tab.value.locator("h1")).to_have_text("care")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_widget_fits_1000_pixels_and_follows_the_theme(jupyter, theme):
    cell = """
wide = {"factory_id": "score", "agent": "chat", "factors": {"dimensions": {"note": ["x" * 300, "y " * 300]}}}
views = [Composer(lab, wide), PlanViewer(lab, wide), RunMonitor(lab.start("fragile", resume=True))]
display(*views, RunBrowser(lab, "fragile"), StudyBuilder(lab, {"experiments": "fragile"}))"""
    with jupyter.notebook(cell, theme=theme) as nb:
        expect(nb.page.locator(".adg-finding")).to_be_attached()
        expect(nb.page.locator(".adg")).to_have_count(5)
        form, plan = (nb.widget.locator(it).bounding_box() for it in (".adg-form", ".adg-plan"))
        assert plan["x"] >= form["x"] + form["width"]
        nb.page.evaluate("jupyterapp.shell.expandLeft()")
        nb.field("Timeout (s)").scroll_into_view_if_needed()
        expect(nb.widget.locator(".adg-summary")).to_be_in_viewport()
        paper, ink = {"light": (255, 0), "dark": (33, 255)}[theme]
        for widget in nb.page.locator(".adg").all():
            assert nb.overflowing(widget) == []
            expect(widget).to_have_css("background-color", re.compile(rf"\({paper}, "))
            expect(widget).to_have_css("color", re.compile(rf"\({ink}, "))
