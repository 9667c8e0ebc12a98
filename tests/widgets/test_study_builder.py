import shutil
import threading

import ipywidgets as w
import pytest
from recorded import Results
from support import CASES, until, write
from widget_user import buttons, control, enter, links, markup, options, parts, press, words

from adgtk_nb import Project, StudyBuilder


@pytest.fixture
def project(empty):
    results = Results(empty.root)
    for task in range(12):
        for hint in (False, True):
            keys = {
                "task": f"t{task}",
                "result_metrics": {"length": task + 5 * hint + task % 2 * hint, "by": "x"},
            }
            results.add("hints", factors={"hint": hint}, baseline=not hint, passed=hint or task < 2, **keys)
        results.add("plain", task=f"t{task}", passed=task < 1, result_metrics={"length": task})
    return empty


@pytest.fixture
def no_plot(monkeypatch):
    """For tests of the controls. Drawing the plot takes half the time of each choice."""
    monkeypatch.setattr("adgtk_nb.widgets.study_builder._MAX_PLOTTED", 0)


def picture(builder):
    return next(bytes(part.value) for part in parts(builder) if isinstance(part, w.Image))


def test_the_finding_and_the_plot_follow_the_choices(project):
    builder = StudyBuilder(project)
    first, finding = picture(builder), builder.study.sentences[0]
    assert first.startswith(b"\x89PNG") and finding in words(builder)
    enter(builder, "Baseline", "hint=on")
    assert builder.study.spec.baseline == {"hint": True} and finding not in words(builder)
    assert options(builder, "Metric") == ["passed", "length", "duration_seconds"]
    enter(builder, "Metric", "length")
    assert "length" in builder.study.sentences[0] and builder.study.sentences[0] in words(builder)
    assert picture(builder) != first


def test_every_grouping_and_baseline_on_offer_can_be_used_and_saved(project, no_plot):
    builder = StudyBuilder(project)
    press(builder, "plain")
    assert options(builder, "Compare by") == ["(automatic)", "experiment", "hint"]
    for by in options(builder, "Compare by"):
        enter(builder, "Compare by", by)
        for baseline in options(builder, "Baseline")[1:]:
            enter(builder, "Baseline", baseline)
            assert "This rests on" in words(builder)
    press(builder, "Save")
    assert project.study("draft").sentences[0] in words(builder)


def test_an_opened_study_keeps_its_comments_and_has_its_margin_only_for_its_metric(project, no_plot):
    text = "name: mine\nexperiments: [hints]  # not plain\nmargin: 0.1\n"
    file = write(project.root, "studies/mine.yaml", text)
    builder = StudyBuilder(project, "mine")
    enter(builder, "Metric", "length")
    press(builder, "Save")
    assert file.read_text() == text.replace("margin: 0.1", "metrics: [length]")
    enter(builder, "Metric", "passed")
    assert builder.study.spec.margin == 0.1


def test_a_baseline_that_the_runs_lack_is_an_error_that_can_be_taken_back(project, no_plot):
    builder = StudyBuilder(project, {"experiments": ["hints"], "baseline": {"hint": "maybe"}})
    assert control(builder, "Baseline").label == "hint=maybe" and "maybe" in words(builder)
    enter(builder, "Baseline", "(automatic)")
    assert builder.study.sentences[0] in words(builder)


def test_the_link_is_only_to_the_report_of_what_is_shown(project, no_plot, monkeypatch):
    builder, may_end = StudyBuilder(project), threading.Event()
    page = project.root / "page.html"
    monkeypatch.setattr(type(builder.study), "report", lambda study: may_end.wait() and page)
    press(builder, "Write the report")
    enter(builder, "Metric", "length")
    may_end.set()
    until(lambda: not buttons(builder).get("Write the report", w.Button(disabled=True)).disabled)
    assert not links(builder)
    press(builder, "Write the report")
    assert until(lambda: links(builder)) == [str(page)]
    enter(builder, "Name", "other")
    assert not links(builder)


def test_several_benchmarks_show_as_a_leaderboard(empty):
    results = Results(empty.root)
    for benchmark in ("sums", "words"):
        for task in range(6):
            for model in ("<b>small", "large"):
                keys = {"factors": {"model": model}, "passed": model == "large" or task < 2}
                results.add(benchmark, task=f"{benchmark}{task}", **keys)
    builder = StudyBuilder(empty, {"experiments": ["sums", "words"]})
    assert words(builder).count("sums words average") == 1 and "<b>small" not in markup(builder)


def test_it_compares_adgtks_results(tmp_path):
    builder = StudyBuilder(Project(shutil.copytree(CASES / "adgtk-project", tmp_path / "ported")))
    assert builder.study.sentences[0] in words(builder)


def test_with_no_runs_there_is_nothing_to_save(lab):
    builder = StudyBuilder(lab)
    press(builder, "Save")
    assert "needs an experiment" in words(builder) and not lab.studies
