import shutil
from pathlib import Path

import pytest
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


def test_a_saved_study_gives_the_same_finding_and_a_report(project):
    builder = StudyBuilder(project)
    press(builder, "plain")
    enter(builder, "Baseline", "plain")
    enter(builder, "Question", "Do hints help?")
    enter(builder, "Name", "both")
    press(builder, "Save")
    saved = project.study("both")
    assert (saved.spec.experiments, saved.spec.baseline) == (["hints", "plain"], "plain")
    assert saved.finding in words(builder)
    press(builder, "Write the report")
    until(lambda: "Write the report" in buttons(builder))
    assert "Do hints help?" in Path(*links(builder)).read_text(encoding="utf-8")


def test_an_opened_study_keeps_its_other_keys(project):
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


def test_a_folder_that_cannot_be_written_shows_in_the_widget(project):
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
