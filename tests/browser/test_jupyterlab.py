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
    # Only the first run ends by itself, so there is always one to cancel.
    patient = """
        import time
        from adgtk_nb import RunResult, current_run
        run = current_run()
        if (run.project_root / "begun").exists():
            time.sleep(600)
        (run.project_root / "begun").touch()
        run.finish(RunResult(verdict="pass"))
    """
    fragile = f"""
        from adgtk_nb import ObservationWriter, RunResult, current_run
        run = current_run()
        ObservationWriter("agent").agent_turn(run.task.input, {HOSTILE!r})
        if careless and run.task.id == "NA":
            raise KeyError("no such country")
        run.finish(RunResult(metrics={{"length": len(run.task.input)}}, verdict="pass"))
    """
    scenario(root, "patient", patient)
    scenario(root, "endless", "import time; time.sleep(600)")
    scenario(root, "fragile", fragile, parameters="careless = False")
    keys = "{factory_id: fragile, dataset: capitals, factors: {dimensions: {careless: [off, on]}}}"
    write(root, "blueprints/fragile.yaml", keys)
    Project(root).run("fragile", workers=2)
    with jupyterlab(root, tmp_path_factory.mktemp("jupyter")) as served:
        yield served


def counts(notebook):
    return notebook.widget.locator(".adg-tile b")


def test_the_counts_follow_two_factors_and_a_refusal_is_fixed(jupyter):
    with jupyter.notebook("form = Composer(lab)\nform", "print(form.blueprint, form.plan.counts)") as nb:
        nb.field("Scenario").locator("select").select_option("score")
        nb.field("Dataset").locator("select").select_option("capitals")
        expect(counts(nb)).to_have_text(["3", "1", "1", "3"])
        nb.button("Vary", nb.field("depth")).click()
        values = nb.field("depth").get_by_placeholder("values, with commas")
        values.press("End")
        values.press_sequentially(", 2, 4")
        expect(counts(nb)).to_have_text(["3", "3", "1", "9"])
        nb.button("Vary", nb.field("tone")).click()
        expect(counts(nb)).to_have_text(["3", "9", "1", "27"])

        values.fill("1, deep")
        expect(nb.field("depth")).to_contain_text("'deep' should be")
        expect(nb.widget.locator(".adg-plan")).to_contain_text("factor_unusable")
        expect(nb.button("Run")).to_be_disabled()
        values.fill("1, 8")
        expect(nb.button("Run 18 missing")).to_be_enabled()
        expect(nb.field("depth")).not_to_contain_text("should be")
        expect(nb.run(1)).to_contain_text("depth: [1, 8]")


def test_save_run_and_cancel_while_the_kernel_stays_free(jupyter):
    cells = "Composer(lab, {'factory_id': 'patient', 'repetitions': 3})", "print(6 * 7)"
    with jupyter.notebook(*cells) as nb:
        nb.control("Name").fill("depth")
        nb.button("Save").click()
        expect(nb.widget.get_by_text("blueprints/depth.yaml exists")).to_be_visible()
        nb.button("Keep the file").click()
        nb.control("Name").fill("patience")
        nb.button("Save").click()
        expect(nb.widget).to_contain_text("Saved as blueprints/patience.yaml")
        assert Project(jupyter.root).plan("patience").counts["runs"] == 3

        nb.button("Run 3 missing").click()
        progress = nb.widget.locator(".adg-progress")
        expect(progress).to_contain_text("1 of 3 runs")
        expect(nb.run(1)).to_contain_text("42")
        nb.button("Cancel").click()
        expect(progress.locator(".adg-title")).to_contain_text("cancelled")
        expect(nb.button("Run 2 missing")).to_be_enabled()
    outcomes = [it["outcome"] for it in manifests(jupyter.root) if it["experiment_name"] == "patience"]
    assert outcomes in (["completed"], ["completed", "cancelled"])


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
        failed, other = nb.widget.locator(".adg-run").all()
        expect(failed).to_contain_text("no such country")
        expect(failed).to_contain_text(HOSTILE)
        expect(nb.widget.locator("img, mjx-container")).to_have_count(0)
        nb.control("Compare with").select_option("careless=off")
        expect(other).to_be_visible()
        expect(other).to_contain_text("Capital of Namibia?")
        assert failed.bounding_box()["y"] == other.bounding_box()["y"]

        failed.get_by_text("Open the executed notebook").click()
        expect(nb.page.locator(".lm-TabBar-tab.jp-mod-current")).to_contain_text("scenario.ipynb")
        expect(nb.page.get_by_role("tabpanel", name="scenario.ipynb")).to_contain_text("no such country")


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
        expect(nb.widget.locator(".adg-finding")).to_have_text(saved.finding)
        expect(nb.widget.locator(".adg-plot")).not_to_have_js_property("naturalWidth", 0)

        nb.button("Write the report").click()
        nb.widget.get_by_text("Open the report").click()
        expect(nb.page.frame_locator(".jp-HTMLViewer iframe").locator("h1")).to_have_text("care")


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
