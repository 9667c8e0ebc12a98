import pytest
from jupyterlab_driver import jupyterlab
from labelled_runs import add_run, record
from playwright.sync_api import expect

from adgtk_nb import Project

pytestmark = pytest.mark.browser

HOSTILE = "<img src=x onerror=alert(1)> $x^2$"


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    root = tmp_path_factory.mktemp("labelled")
    (root / "blueprints").mkdir()
    results = record(Project(root), tasks=12)
    for task in range(4):
        add_run(results, task, "brief", experiment="marked-up", output=f"{HOSTILE} {task}")
    with jupyterlab(root, tmp_path_factory.mktemp("jupyter")) as served:
        yield served


def test_each_click_is_saved_and_labelling_carries_on_after_a_restart(jupyter):
    lab = Project(jupyter.root)
    answers = list(lab.to_label("marked-up")["output"])

    def labels():
        return lab.runs("marked-up").dropna(subset="label").set_index("output")["label"].to_dict()

    with jupyter.notebook('Labeller(lab, "marked-up")') as nb:
        expect(nb.widget.locator(".adg-text").last).to_have_text(answers[0])
        nb.button("Pass").dblclick(delay=40)
        expect(nb.widget).to_contain_text("1 of 4 answers labelled")
        assert labels() == {answers[0]: 1}
        nb.button("Fail").click()
        expect(nb.widget).to_contain_text("2 of 4 answers labelled")
        assert labels() == {answers[0]: 1, answers[1]: 0}
        assert not nb.widget.locator("img, mjx-container").count() and not nb.overflowing(nb.widget)

    with jupyter.notebook('Labeller(lab, "marked-up")') as nb:  # in a new kernel
        expect(nb.widget.locator(".adg-text").last).to_have_text(answers[2])
        track, done = (nb.widget.locator(it).bounding_box()["width"] for it in (".adg-bar", ".adg-bar > div"))
        assert done == pytest.approx(track / 2, abs=1)
        nb.button("Back").click()
        expect(nb.widget.locator(".adg-primary")).to_have_text("Fail")
        nb.button("Pass").click()
        expect(nb.widget.locator(".adg-text").last).to_have_text(answers[2])
        nb.button("Skip").click()
        expect(nb.widget).to_contain_text("1 skipped")
        nb.button("Fail").click()
        expect(nb.widget).to_contain_text("Done")
        assert labels() == {answers[0]: 1, answers[1]: 1, answers[3]: 0}


def test_the_builders_link_shows_the_new_report_while_the_old_one_is_open(jupyter):
    with jupyter.notebook('StudyBuilder(lab, {"experiments": "styles"})') as nb:
        for question in ("The first question?", "The second question?"):
            nb.field("Question").locator("input").fill(question)
            expect(nb.widget.get_by_text("Open the report")).to_have_count(0)
            nb.button("Write the report").click()
            link = nb.widget.locator("a[href*='/files/']", has_text="Open the report")
            with nb.page.context.expect_page() as tab:
                link.click()
            expect(tab.value.locator(".question")).to_have_text(question)
