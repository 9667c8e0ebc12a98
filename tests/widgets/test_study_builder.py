import shutil
from pathlib import Path

import pytest
from labelled_runs import filled, record
from recorded import Results
from support import CASES, until, write
from widget_user import buttons, control, enter, having, links, options, press, words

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


def test_the_finding_and_the_plot_follow_the_choices(project):
    builder = StudyBuilder(project)
    assert control(builder, "Baseline").label == "hint=off"
    assert "raised the pass rate" in words(builder)
    first = bytes(having(builder, "plot")[0].value)
    assert first.startswith(b"\x89PNG")
    enter(builder, "Baseline", "hint=on")
    assert "lowered the pass rate" in words(builder)
    assert bytes(having(builder, "plot")[0].value) != first
    assert options(builder, "Metric") == ["passed", "length", "duration_seconds"]
    enter(builder, "Metric", "length")
    assert builder.study.finding in words(builder)
    assert "length" in builder.study.finding


def test_a_saved_study_gives_the_same_finding(project, no_plot):
    builder = StudyBuilder(project)
    press(builder, "plain")
    enter(builder, "Baseline", "plain")
    enter(builder, "Question", "Do hints help?")
    enter(builder, "Name", "both")
    press(builder, "Save")
    saved = project.study("both")
    assert (saved.spec.experiments, saved.spec.baseline) == (["hints", "plain"], "plain")
    assert saved.finding in words(builder)


def test_an_opened_study_keeps_its_other_keys(project, no_plot):
    write(
        project.root,
        "studies/s.yaml",
        "{experiments: [hints, gone], tags: [a], metrics: [passed, length], by: hint}",
    )
    builder = StudyBuilder(project, "s")
    assert builder.study.spec == project.study("s").spec
    assert "gone" in words(builder)
    enter(builder, "Metric", "length")
    assert builder.study.spec == project.study("s").spec.model_copy(update={"metrics": ["length", "passed"]})
    press(builder, "Save")
    assert "studies/s.yaml exists" in words(builder)


@pytest.mark.parametrize("fault", [{"by": "hnit"}, {"by": "hint", "baseline": "maybe"}])
def test_a_faulty_study_opens_with_its_error_and_can_be_fixed(project, fault):
    builder = StudyBuilder(project, {"experiments": ["hints"], **fault})
    assert words(having(builder, "notice")[0])
    enter(builder, "Compare by", "variant")
    assert not words(having(builder, "notice")[0])
    assert "raised the pass rate" in words(builder)


def test_a_folder_that_cannot_be_written_shows_in_the_widget(project, no_plot):
    for name in ("studies", "study-results"):
        (project.root / name).symlink_to(project.root / "unmounted" / name)
    builder = StudyBuilder(project)
    press(builder, "Save")
    assert "studies/draft.yaml cannot be written" in words(builder)
    press(builder, "Write the report")
    until(lambda: "study-results/draft cannot be written" in words(builder))
    assert not buttons(builder)["Write the report"].disabled


def test_it_compares_adgtks_results(tmp_path):
    old = Project(shutil.copytree(CASES / "adgtk-project", tmp_path / "old"))
    builder = StudyBuilder(old, "labellers")
    enter(builder, "Metric", "accuracy")
    assert options(builder, "Baseline") == ["plain", "negation"]
    assert builder.study.finding in words(builder)


def test_with_no_runs_there_is_nothing_to_save(lab):
    builder = StudyBuilder(lab)
    assert "There are no runs yet." in words(builder)
    press(builder, "Save")
    assert "a study needs an experiment" in words(builder)


def test_the_baseline_stays_while_the_ticked_experiments_have_it(project, no_plot):
    Results(project.root).add("third", task="t0")
    builder = StudyBuilder(project)
    enter(builder, "Baseline", "hint=on")
    press(builder, "plain")
    assert control(builder, "Baseline").label == "hints"
    press(builder, "plain")
    assert control(builder, "Baseline").label == "hint=on"
    press(builder, "plain")
    enter(builder, "Baseline", "plain")
    press(builder, "third")
    assert control(builder, "Baseline").label == builder.study.spec.baseline == "plain"
    press(builder, "plain")
    assert (control(builder, "Baseline").label, builder.study.spec.baseline) == ("hints", None)
    assert not words(having(builder, "notice")[0])


def test_every_baseline_on_offer_is_the_one_that_is_used(project):
    builder = StudyBuilder(project, {"experiments": ["plain", "hints"], "by": ["experiment", "hint"]})
    offered = ["plain", "hints, hint=off", "hints, hint=on"]
    assert options(builder, "Baseline") == offered
    assert control(builder, "Baseline").index == builder.study.analysis.baseline_level
    for place in (2, 0, 1):
        enter(builder, "Baseline", offered[place])
        assert control(builder, "Baseline").index == builder.study.analysis.baseline_level == place


def test_the_metric_goes_with_the_last_experiment_that_has_it(project, no_plot):
    Results(project.root).add("third", task="t0")
    builder = StudyBuilder(project, {"experiments": ["hints", "plain", "third"], "by": "hint"})
    enter(builder, "Metric", "length")
    press(builder, "hints")
    assert control(builder, "Metric").label == "length" and builder.study.spec.by == []
    press(builder, "plain")
    assert control(builder, "Metric").label == "passed" and builder.study.spec.metrics == []
    press(builder, "third")
    assert options(builder, "Metric") == options(builder, "Baseline") == []


def test_a_margin_is_used_and_saved_or_else_refused(project, no_plot):
    builder = StudyBuilder(project)
    for typed in ("a bit", "-1"):
        enter(builder, "Margin", typed)
        assert "margin" in words(having(builder, "notice")[0])
    enter(builder, "Margin", "0.05")
    assert "5 points" in words(builder)
    press(builder, "Save")
    assert control(StudyBuilder(project, "draft"), "Margin").value == "0.05"
    enter(builder, "Margin", "")
    assert builder.study.spec.margin is None


def test_it_says_how_to_check_the_grader_and_then_uses_the_labels(empty):
    record(empty, tasks=20)
    builder = StudyBuilder(empty)
    assert "Labeller(lab, 'styles')" in words(builder)
    empty.label("styles", filled(empty.to_label("styles")))
    press(builder, "Refresh")
    assert "corrected by your labels" in words(builder) and "False passes" in words(builder)


def test_it_writes_a_report_and_asks_before_it_replaces_one_that_it_did_not_leave_so(project, no_plot):
    def write_report(builder, start="Write the report"):
        press(builder, start)
        until(lambda: links(builder) and "Write the report" in buttons(builder))

    notebook = write(project.root, "study-results/draft/study_report.ipynb", "another study's")
    builder = StudyBuilder(project)
    press(builder, "Write the report")
    assert "study-results/draft has a report already" in words(builder)
    press(builder, "Keep that report")
    assert notebook.read_text() == "another study's" and "Replace" not in buttons(builder)
    press(builder, "Write the report")
    write_report(builder, "Replace")
    press(builder, "plain")
    enter(builder, "Question", "Do hints help?")
    write_report(builder)  # its own, and untouched
    assert "Do hints help?" in Path(*links(builder)).read_text(encoding="utf-8")

    notebook.write_text("edited")
    press(builder, "Write the report")
    assert "was changed since it was written" in words(builder) and notebook.read_text() == "edited"


def test_running_the_cell_again_offers_the_unsaved_edits(project, no_plot):
    first = StudyBuilder(project)
    for label, text in {"Question": "Do hints help?", "Margin": "0.05", "Baseline": "hint=on"}.items():
        enter(first, label, text)
    second = StudyBuilder(project)
    press(second, "Restore them")
    assert second.study.spec == first.study.spec and second.study.spec.margin == 0.05
    assert control(second, "Baseline").label == "hint=on"
